//! Constants: as immediates, made where they are used, or kept in a register around a loop.

use super::Selector;
use super::address::MAX_OFFSET;
use crate::code::{Referent, RelocationKind};
use crate::isa::{Size, form};
use crate::mir::{Address, Base, Inst, Kind, Rm, Source};
use crate::options::is_local;
use crate::prepare::Shape;
use hopt_ir::analysis::Loop;
use hopt_ir::{Block, Constant, EntityMap, Function, Opcode, Type, Value};
use regalloc2::{OperandKind, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A constant leaves a loop if that makes it this many times rarer.
const HOIST_GAIN: f64 = 1.5;
/// A loop with more operations is likely to need its registers for other things.
const MAX_LOOP_OPS: u32 = 400;
/// How many instructions apart two uses may be and still share a register.
const SHARING_WINDOW: usize = 40;
/// An edge that is taken this often gets its constants before the branch, which saves it a jump.
const LIKELY_EDGE: f64 = 0.25;

#[derive(Default)]
pub(super) struct Constants {
    /// Whether each loop is small and makes no calls that run often.
    has_room: EntityMap<Loop, bool>,
    /// What to make at the end of each block, for the blocks that it dominates.
    hoisted: FxHashMap<Block, Vec<(Value, VReg)>>,
    registers: FxHashMap<(Block, Value), VReg>,
    pool: FxHashMap<Box<[u8]>, u32>,
}

impl Constants {
    pub(super) fn new(func: &Function, shape: &Shape) -> Self {
        let Shape { loops, frequencies, .. } = shape;
        let mut sizes: EntityMap<Loop, u32> = EntityMap::default();
        for &block in &shape.order {
            if let Some(lp) = loops.loop_of(block).filter(|_| !frequencies.is_cold(block)) {
                let weigh = |op| if func.opcode(op) == Opcode::Call { MAX_LOOP_OPS } else { 1 };
                sizes[lp] = func.ops(block).map(weigh).fold(sizes[lp], u32::saturating_add);
            }
        }
        let mut has_room = EntityMap::default();
        for lp in loops.iter().rev() {
            has_room[lp] = sizes[lp] < MAX_LOOP_OPS && !shape.returns_twice;
            if let Some(parent) = loops.parent(lp) {
                sizes[parent] = sizes[parent].saturating_add(sizes[lp]);
            }
        }
        Self { has_room, ..Self::default() }
    }
}

/// The bytes of a constant that is not an address, padded to a power of two.
fn bytes_of(ty: Type, constant: &Constant) -> SmallVec<[u8; 32]> {
    let width = ty.element().bytes() as usize;
    let mut bytes: SmallVec<[u8; 32]> = match constant {
        Constant::Bits(bits) => bits.to_le_bytes()[..width].into(),
        Constant::Lanes(lanes) => lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(width)).collect(),
        _ => SmallVec::new(),
    };
    bytes.resize(ty.bytes().next_power_of_two() as usize, 0);
    bytes
}

impl Selector<'_> {
    /// `value` as the immediate of an instruction of its size.
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        match self.func.as_constant(value)? {
            _ if !self.is_general(value) => None,
            Constant::Poison => Some(0),
            &Constant::Bits(bit) if self.func.ty(value) == Type::I1 => Some(bit as i32),
            _ => self.func.as_int(value)?.try_into().ok(),
        }
    }

    /// The block before the outermost loop that a constant should be kept around.
    fn hoisting_place(&self) -> Option<Block> {
        let Shape { loops, frequencies, dominators, .. } = self.shape;
        let mut place = None;
        let innermost = loops.loop_of(self.block).filter(|_| self.cx.options.optimize)?;
        for lp in loops.ancestors(innermost).take_while(|&lp| self.constants.has_room[lp]) {
            let before = dominators.immediate(loops.header(lp))?;
            let here = frequencies.block(place.unwrap_or(self.block));
            if here < HOIST_GAIN * frequencies.block(before) || here < frequencies.block(loops.header(lp)) / 4.0 {
                break;
            }
            place = Some(before);
        }
        place
    }

    pub(super) fn constant_register(&mut self, value: Value) -> VReg {
        let Some(place) = self.hoisting_place() else { return self.materialize(value) };
        if let Some(&register) = self.constants.registers.get(&(place, value)) {
            return register;
        }
        let register = self.make_at_end_of(place, value);
        self.constants.registers.insert((place, value), register);
        register
    }

    fn make_at_end_of(&mut self, block: Block, value: Value) -> VReg {
        let register = self.fresh(self.func.ty(value));
        self.constants.hoisted.entry(block).or_default().push((value, register));
        register
    }

    pub(super) fn emit_hoisted_constants(&mut self) {
        for (value, register) in self.constants.hoisted.remove(&self.block).unwrap_or_default() {
            self.aliases[register.vreg()] = Some(self.materialize(value));
        }
    }

    /// The register for what this block's jump passes to a phi.
    pub(super) fn edge_argument(&mut self, value: Value) -> VReg {
        let func = self.func;
        if let &[edge] = func.predecessors(self.block)
            && func.as_constant(value).is_some()
            && func.first_op(self.block) == Some(self.root)
            && func.opcode(edge.op) == Opcode::Branch
            && self.shape.frequencies.probability(edge) >= LIKELY_EDGE
        {
            return self.make_at_end_of(func.source(edge), value);
        }
        self.owned(value)
    }

    /// Lets the allocator repeat the last instruction rather than spill its result, if it reads no register.
    pub(super) fn allow_repetition(&mut self) {
        if let Some(inst) = self.pending.last_mut() {
            inst.is_repeatable = inst.operands.len() == 1;
        }
    }

    /// Makes the constant `value` here.
    pub(super) fn materialize(&mut self, value: Value) -> VReg {
        let register = self.make_constant(value);
        self.allow_repetition();
        register
    }

    fn make_constant(&mut self, value: Value) -> VReg {
        let ty = self.func.ty(value);
        match self.func.as_constant(value) {
            Some(Constant::Address(name, offset)) => {
                if let Some(address) = self.symbol_address(value) {
                    return self.lea(Size::Quad, address);
                }
                let entry = self.reference(RelocationKind::Got, Referent::Symbol(name.clone()));
                let start = self.compute(form::MOV.sized(Size::Quad), Address::new(Base::Reference(entry), 0));
                self.displace(start, *offset)
            }
            _ if self.is_general(value) => self.number(self.func.as_bits(value).unwrap_or(0) as i64),
            constant => self.vector_constant(ty, &bytes_of(ty, constant.unwrap_or(&Constant::Poison))),
        }
    }

    /// `address + offset`, without touching the flags.
    pub(super) fn displace(&mut self, address: VReg, offset: i64) -> VReg {
        let mode = Address::new(Base::Register(address), 0);
        let mode = match i32::try_from(offset) {
            Ok(0) => return address,
            Ok(offset) => mode.plus(offset),
            Err(_) => Address { index: Some((self.number(offset), 0)), ..mode },
        };
        self.lea(Size::Quad, mode)
    }

    /// A general register that holds `bits`.
    pub(super) fn number(&mut self, bits: i64) -> VReg {
        self.general(|result| Inst::of(Kind::Constant).reg_def(result).imm(bits))
    }

    /// A vector register that starts with `bytes`, which are as many as a value of `ty` is loaded with.
    pub(super) fn vector_constant(&mut self, ty: Type, bytes: &[u8]) -> VReg {
        let idiom = match bytes.iter().all(|&byte| byte == bytes[0]).then_some(bytes[0]) {
            Some(0) => self.sse(form::XORPS, Type::F64),
            Some(0xff) => self.sse(form::PCMPEQD, ty),
            _ => {
                let address = self.pool(bytes);
                return self.load_vector_register(ty, address);
            }
        };
        self.produce(ty, |result| {
            let inst = Inst::new(idiom).reg_def(result);
            Inst { vvvv: inst.reg.filter(|_| idiom.has(form::VEX)), rm: Rm::Operand(0), ..inst }
        })
    }

    /// The address of read-only `bytes`, aligned to their size, which is a power of two.
    pub(super) fn pool(&mut self, bytes: &[u8]) -> Address {
        let body = &mut self.body;
        let offset = *self.constants.pool.entry(bytes.into()).or_insert_with(|| {
            let offset = body.constants.len().next_multiple_of(bytes.len());
            body.constants.resize(offset, 0);
            body.constants.extend(bytes);
            body.constant_align = body.constant_align.max(bytes.len() as u32);
            offset as u32
        });
        Address::new(Base::Reference(self.reference(RelocationKind::Relative, Referent::Constant(offset))), 0)
    }

    /// Where the constant float or vector `value` is in memory.
    pub(super) fn pooled(&mut self, value: Value) -> Option<Address> {
        let constant = self.func.as_constant(value).filter(|_| !self.is_general(value))?;
        Some(self.pool(&bytes_of(self.func.ty(value), constant)))
    }

    /// [`Self::pooled`], unless a register is the better place.
    pub(super) fn pooled_operand(&mut self, value: Value) -> Option<Address> {
        let constant = self.func.as_constant(value).filter(|_| !self.is_general(value))?;
        let is_zero = bytes_of(self.func.ty(value), constant).iter().all(|&byte| byte == 0);
        if is_zero || self.hoisting_place().is_some() { None } else { self.pooled(value) }
    }

    /// A 16-byte operand with `bits` in its low half.
    pub(super) fn mask(&mut self, bits: u64) -> Source {
        Source::Memory(self.pool(&u128::from(bits).to_le_bytes()))
    }

    /// The address that `value` is, if `rip` reaches it.
    pub(super) fn symbol_address(&mut self, value: Value) -> Option<Address> {
        let (name, offset) = self.func.as_address(value)?;
        let reachable = is_local(self.cx.symbols, name.as_str()) && (-MAX_OFFSET..MAX_OFFSET).contains(&offset);
        let reference = reachable.then(|| self.reference(RelocationKind::Relative, Referent::Symbol(name.clone())))?;
        Some(Address::new(Base::Reference(reference), offset as i32))
    }

    /// Makes a costly constant once for uses that are close together.
    pub(super) fn share_constants(&mut self, insts: &mut Vec<Inst>) {
        // What each recent constant is, its register, and where it was last wanted.
        let mut recent: Vec<(_, VReg, usize)> = Vec::new();
        let mut position = 0;
        insts.retain(|inst| {
            position += 1;
            recent.retain(|entry| position - entry.2 <= SHARING_WINDOW && inst.clobbers == 0);
            let is_costly = match (&inst.kind, inst.rm) {
                (Kind::Constant, _) => i32::try_from(inst.imm).is_err() && u32::try_from(inst.imm).is_err(),
                (&Kind::Plain(form), Rm::Memory(Address { base: Base::Reference(reference), .. })) => {
                    let (kind, referent) = &self.body.references[reference as usize];
                    let is_fixed = *kind == RelocationKind::Got || matches!(referent, Referent::Constant(_));
                    inst.operands.len() == 1 && (is_fixed || form == form::LEA.sized(Size::Quad))
                }
                _ => false,
            };
            let Some(result) = inst.registers(OperandKind::Def).next().filter(|_| is_costly) else { return true };
            let key = (inst.kind.clone(), inst.rm, inst.imm);
            let Some(entry) = recent.iter_mut().find(|entry| entry.0 == key) else {
                recent.push((key, result, position));
                return true;
            };
            (self.aliases[result.vreg()], entry.2) = (Some(entry.1), position);
            false
        });
    }
}
