//! Instruction selection.
//!
//! Operations are visited from the last to the first, so each is seen after all its users. One whose result nobody
//! asked for has been folded into its users, or is dead, and gets no instructions.
//!
//! An integer narrower than its register may have anything above it, unless [`extension`] knows better. An `i1` is a
//! byte that is 0 or 1. Nothing that fetches an operand changes the flags.

mod address;
mod bits;
mod call;
mod condition;
mod constant;
mod extension;
mod flags;
mod float;
mod integer;
mod memory;
mod simd;
mod stack;
mod x87;

use crate::abi::class_of;
use crate::code::{JumpTable, Referent, RelocationKind};
use crate::compile::Context;
use crate::isa::{Size, form};
use crate::mir::{Address, Base, BlockData, Body, Inst, Kind, Reference, Source};
use crate::prepare::{Shape, heads_fallback};
use hopt_ir::{Block, Diagnostic, EntityMap, Function, Op, Opcode, Type, Value};
use regalloc2::{Operand, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A block is rare below this share of the runs of the loop or function around it.
const RARE: f64 = 0.02;

/// Why an operation cannot be selected.
type Refusal = String;

pub(crate) fn select(func: &Function, shape: &Shape, cx: Context) -> Result<Body, Diagnostic> {
    let mut selector = Selector::new(func, shape, cx);
    selector.plan_frame().map_err(|message| selector.error(message))?;
    let mut code = Vec::with_capacity(shape.order.len());
    for &block in shape.order.iter().rev() {
        code.push(selector.select_block(block).map_err(|message| selector.error(message))?);
    }
    Ok(selector.finish(code.into_iter().rev()))
}

struct Selector<'a> {
    func: &'a Function,
    shape: &'a Shape,
    cx: Context<'a>,
    body: Body,
    /// The place of each block in the order.
    positions: EntityMap<Block, u32>,
    /// The register of each value that has been asked for.
    registers: EntityMap<Value, Option<VReg>>,
    /// The register that stands in for one that was handed out before its value was selected.
    aliases: Vec<Option<VReg>>,
    /// Operations of one block have the same number if nothing between them changes memory.
    epochs: EntityMap<Op, u32>,
    /// The values whose registers may have ones above their type's width.
    unextended: EntityMap<Value, bool>,
    constants: constant::Constants,
    stack: stack::Slots,
    references: FxHashMap<(RelocationKind, Referent), Reference>,
    block: Block,
    /// The operation being selected, where everything folded into it takes effect.
    root: Op,
    /// Its instructions so far.
    pending: Vec<Inst>,
}

impl<'a> Selector<'a> {
    fn new(func: &'a Function, shape: &'a Shape, cx: Context<'a>) -> Self {
        let (mut positions, mut epochs, mut epoch) = (EntityMap::default(), EntityMap::default(), 0);
        for (position, &block) in shape.order.iter().enumerate() {
            positions[block] = position as u32;
            for op in func.ops(block) {
                epochs[op] = epoch;
                epoch += u32::from(func.effects(op, cx.symbols).is_observable() || func.opcode(op) == Opcode::Call);
            }
        }
        let blocks = shape.order.iter().map(|_| BlockData::default()).collect();
        Self {
            func,
            shape,
            cx,
            body: Body { blocks, ..Body::default() },
            positions,
            registers: EntityMap::default(),
            aliases: Vec::new(),
            epochs,
            unextended: extension::unextended_values(func, &shape.order),
            constants: constant::Constants::new(func, shape),
            stack: stack::Slots::default(),
            references: FxHashMap::default(),
            block: func.entry(),
            root: func.terminator(func.entry()),
            pending: Vec::new(),
        }
    }

    fn error(&self, message: Refusal) -> Diagnostic {
        let position = self.func.position(self.func.loc(self.root));
        Diagnostic::new(format!("cannot compile `{}`: {message}", self.func.name()), position)
    }

    fn unsupported(&self, op: Op) -> Refusal {
        let typed = self.func.results(op).iter().chain(self.func.operands(op)).next();
        let ty = typed.map_or(String::new(), |&value| format!(" of `{}`", self.func.ty(value)));
        format!("no instruction for `{}`{ty}", self.func.opcode(op))
    }

    fn select_block(&mut self, block: Block) -> Result<Vec<Inst>, Refusal> {
        let func = self.func;
        let mut reversed = Vec::new();
        self.block = block;
        self.root = func.terminator(block);
        let tail_call = self.tail_call(block);
        self.emit_hoisted_constants();
        match tail_call {
            Some(call) => self.call(call, true)?,
            None => self.terminator(self.root)?,
        }
        reversed.extend(self.pending.drain(..).rev());
        for op in func.ops_reversed(block).skip(1 + usize::from(tail_call.is_some())).take_while(|&op| !func.is_phi(op))
        {
            // Even a pure function writes its results, if the legalizer has sent them through memory.
            let stays = func.opcode(op) == Opcode::Call || func.effects(op, self.cx.symbols).is_observable();
            if stays || func.results(op).iter().any(|&result| self.is_wanted(result)) {
                self.root = op;
                self.operation(op)?;
                reversed.extend(self.pending.drain(..).rev());
            }
        }
        if block == func.entry() {
            self.root = func.first_op(block).unwrap_or(self.root);
            self.receive_parameters();
            reversed.extend(self.pending.drain(..).rev());
        }
        reversed.reverse();
        self.share_constants(&mut reversed);
        self.describe_block(block);
        Ok(reversed)
    }

    fn operation(&mut self, op: Op) -> Result<(), Refusal> {
        use Opcode::*;
        let func = self.func;
        let typed = || func.results(op).iter().chain(func.operands(op)).map(|&value| func.ty(value));
        let result = match func.opcode(op) {
            Call => return self.call(op, false),
            Asm => return self.inline_assembly(op),
            Dialect => return self.simd(op),
            Store | CmpXchg | Fence | Prefetch => {
                self.memory_effect(op);
                return Ok(());
            }
            AtomicRmw => return self.atomic_update(op),
            VaStart | StackRestore => return self.stack_effect(op),
            Load => self.load(op),
            Alloca | PtrAdd => self.address_value(op),
            DynamicAlloca | StackSave | FrameAddress | ReturnAddress => self.stack_value(op)?,
            TlsAddress => self.thread_local_address(op)?,
            Freeze | Guard | PtrToInt | IntToPtr => self.reg(func.operand(op, 0)),
            Bitcast => self.bitcast(op),
            Select if !func.ty(func.operand(op, 0)).is_vector() => self.select_value(op),
            _ if typed().any(Type::is_vector) => return Err(self.unsupported(op)),
            ICmp | FCmp | SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow => {
                let cond = self.test_of(op);
                self.set_byte(cond)
            }
            _ if typed().any(|ty| ty == Type::F80) => self.extended(op)?,
            _ if typed().any(Type::is_float) => self.float(op)?,
            _ => self.integer(op)?,
        };
        self.define(func.result(op), result);
        Ok(())
    }

    fn terminator(&mut self, op: Op) -> Result<(), Refusal> {
        let func = self.func;
        let inst = match func.opcode(op) {
            Opcode::Jump => {
                let args = func.edges_of(op).flat_map(|edge| func.edge_args(edge));
                let args = args.map(|arg| self.edge_argument(arg)).collect();
                self.body.blocks[self.positions[self.block] as usize].args = args;
                Inst::of(Kind::Jump)
            }
            Opcode::Branch => Inst::of(Kind::Branch).reading(self.condition(func.operand(op, 0))),
            Opcode::Switch => self.jump_through_table(op),
            Opcode::Return => self.return_values(op)?,
            Opcode::Trap => Inst::of(Kind::Trap),
            Opcode::Unreachable => Inst::of(Kind::Unreachable),
            _ => return Err(self.unsupported(op)),
        };
        self.emit(inst);
        Ok(())
    }

    fn jump_through_table(&mut self, op: Op) -> Inst {
        let targets = self.func.edges_of(op).skip(1).map(|edge| self.machine_block(self.func.target(edge))).collect();
        let reference =
            self.reference(RelocationKind::Relative, Referent::JumpTable(self.body.jump_tables.len() as u32));
        // Addresses save two instructions, and cost the loader some time.
        let is_absolute = self.prefers_speed() && self.shape.loops.loop_of(self.block).is_some();
        self.body.jump_tables.push(JumpTable { targets, is_absolute });
        let index = self.reg(self.func.operand(op, 0));
        let table = self.lea(Size::Quad, Address::new(Base::Reference(reference), 0));
        if is_absolute {
            return Inst::of(Kind::JumpIndirect).rm(Address {
                base: Base::Register(table),
                index: Some((index, 3)),
                offset: 0,
            });
        }
        let entry = Address { base: Base::Register(table), index: Some((index, 2)), offset: 0 };
        let distance = self.compute(form::MOVSXD, entry);
        let target = self.add_registers(Size::Quad, distance, Source::Register(table));
        Inst::of(Kind::JumpIndirect).rm(Source::Register(target))
    }

    /// Whether to spend bytes on the speed of this block.
    fn prefers_speed(&self) -> bool {
        self.cx.prefers_speed() && !self.shape.frequencies.is_cold(self.block)
    }

    fn machine_block(&self, block: Block) -> regalloc2::Block {
        regalloc2::Block::new(self.positions[block] as usize)
    }

    /// Records the parameters, successors and frequency of `block`.
    fn describe_block(&mut self, block: Block) {
        let (func, Shape { loops, frequencies, .. }) = (self.func, self.shape);
        let params = func.phis(block).map(|phi| self.reg(func.result(phi))).collect();
        let mut edges: SmallVec<[_; 2]> = func
            .edges(block)
            .map(|edge| (self.machine_block(func.target(edge)), frequencies.edge(func, edge)))
            .collect();
        if func.opcode(func.terminator(block)) == Opcode::Switch {
            edges.sort_by_key(|edge| edge.0);
            edges.dedup_by(|next, edge| (next.0 == edge.0).then(|| edge.1 += next.1).is_some());
        }
        let around = loops.loop_of(block).map_or(1.0, |lp| frequencies.block(loops.header(lp)));
        let data = &mut self.body.blocks[self.positions[block] as usize];
        data.params = params;
        (data.successors, data.edge_frequencies) = edges.into_iter().unzip();
        data.frequency = frequencies.block(block);
        data.is_cold = frequencies.is_cold(block);
        data.is_rare = data.is_cold || data.frequency < RARE * around;
        data.may_be_hot = !self.cx.is_trained && !data.is_rare && loops.loop_of(block).is_some();
        data.is_fallback =
            self.cx.is_trained && loops.loop_of(block).is_some_and(|lp| heads_fallback(func, loops.header(lp)));
    }

    /// Joins the blocks' instructions, with the registers that remain numbered from zero.
    fn finish(mut self, code: impl Iterator<Item = Vec<Inst>>) -> Body {
        let mut body = std::mem::take(&mut self.body);
        let old_bytes = std::mem::take(&mut body.register_bytes);
        let mut numbers = vec![None; old_bytes.len()];
        let mut register_bytes = Vec::new();
        let mut rename = |register: VReg| {
            let register = self.resolve(register);
            *numbers[register.vreg()].get_or_insert_with(|| {
                register_bytes.push(old_bytes[register.vreg()]);
                VReg::new(register_bytes.len() - 1, register.class())
            })
        };
        for (position, mut insts) in code.enumerate() {
            let data = &mut body.blocks[position];
            data.params.iter_mut().chain(&mut data.args).for_each(|register| *register = rename(*register));
            for operand in insts.iter_mut().flat_map(|inst| &mut inst.operands) {
                *operand = Operand::new(rename(operand.vreg()), operand.constraint(), operand.kind(), operand.pos());
            }
            flags::reuse_flags(&mut insts);
            data.insts = body.insts.len()..body.insts.len() + insts.len();
            body.insts.append(&mut insts);
            for successor in data.successors.clone() {
                body.blocks[successor.index()].predecessors.push(regalloc2::Block::new(position));
            }
        }
        body.vector_bytes = register_bytes.iter().copied().max().unwrap_or(8);
        Body { register_bytes, ..body }
    }

    fn resolve(&mut self, register: VReg) -> VReg {
        let mut found = register;
        while let Some(next) = self.aliases[found.vreg()] {
            found = next;
        }
        let mut passed = register;
        while passed != found {
            passed = self.aliases[passed.vreg()].replace(found).unwrap_or(found);
        }
        found
    }

    fn emit(&mut self, inst: Inst) {
        self.pending.push(Inst { loc: self.func.loc(self.root), ..inst });
    }

    /// A new register for a value of type `ty`.
    fn fresh(&mut self, ty: Type) -> VReg {
        self.body.register_bytes.push(ty.bytes().next_power_of_two().clamp(8, 32) as u8);
        self.aliases.push(None);
        VReg::new(self.aliases.len() - 1, class_of(ty))
    }

    /// Emits the instruction that `build` makes for a new register of type `ty`, and returns that register.
    fn produce(&mut self, ty: Type, build: impl FnOnce(VReg) -> Inst) -> VReg {
        let result = self.fresh(ty);
        self.emit(build(result));
        result
    }

    /// [`Self::produce`] for a general register.
    fn general(&mut self, build: impl FnOnce(VReg) -> Inst) -> VReg {
        self.produce(Type::I64, build)
    }

    /// `form result, source`, into a general register.
    fn compute(&mut self, form: form::Form, source: impl Into<Source>) -> VReg {
        self.general(|result| Inst::new(form).reg_def(result).rm(source))
    }

    /// Says that `value` is in `register`.
    fn define(&mut self, value: Value, register: VReg) {
        if let Some(promised) = self.registers[value] {
            debug_assert_eq!(promised.class(), register.class());
            self.aliases[promised.vreg()] = Some(register);
        }
    }

    fn is_wanted(&self, value: Value) -> bool {
        self.registers[value].is_some()
    }

    /// The register that holds `value`.
    fn reg(&mut self, value: Value) -> VReg {
        if self.func.as_constant(value).is_some() {
            return self.constant_register(value);
        }
        if let Some(address) = self.frame_address(value) {
            return self.lea(Size::Quad, address);
        }
        let register = self.registers[value].unwrap_or_else(|| self.fresh(self.func.ty(value)));
        self.registers[value] = Some(register);
        register
    }

    /// [`Self::reg`] for a value that will be overwritten or moved, so that a constant is best made on the spot.
    fn owned(&mut self, value: Value) -> VReg {
        if self.func.as_constant(value).is_some() { self.materialize(value) } else { self.reg(value) }
    }

    /// `value` for an instruction that can read all of it, and no more, from memory.
    fn source(&mut self, value: Value) -> Source {
        if let Some(address) = self.folded_load(value).or_else(|| self.pooled_operand(value)) {
            return Source::Memory(address);
        }
        Source::Any(self.reg(value))
    }

    /// `value` for an instruction of `size`, which may be wider than it.
    fn source_at(&mut self, value: Value, size: Size) -> Source {
        if self.size(value) == size { self.source(value) } else { Source::Any(self.reg(value)) }
    }

    fn size(&self, value: Value) -> Size {
        Size::of(self.func.ty(value))
    }

    fn is_general(&self, value: Value) -> bool {
        class_of(self.func.ty(value)) == RegClass::Int
    }

    /// The operation that computes `value`, if it is in this block and has no other use.
    fn sole_def(&self, value: Value) -> Option<Op> {
        self.func.def_op(value).filter(|&op| self.func.uses(value).len() == 1 && self.func.block_of(op) == self.block)
    }

    /// The operands of the [`Self::sole_def`] of `value`, if it has this opcode.
    fn sole<const N: usize>(&self, value: Value, opcode: Opcode) -> Option<[Value; N]> {
        self.sole_def(value).filter(|&op| self.func.opcode(op) == opcode).map(|op| self.func.operand_array(op))
    }

    /// Whether `value` is computed in the same innermost loop as this block.
    fn is_local_to_loop(&self, value: Value) -> bool {
        let loops = &self.shape.loops;
        self.func.def_block(value).is_some_and(|block| loops.loop_of(block) == loops.loop_of(self.block))
    }

    /// Whether this looks like the last use of `value`, whose register can then be overwritten without a copy.
    fn dies_here(&self, value: Value) -> bool {
        !self.is_wanted(value) && self.is_local_to_loop(value)
    }

    /// Whether `value` and the result being selected meet in a phi, and so are best kept in one register.
    fn shares_a_phi(&self, value: Value) -> bool {
        const SEARCH: usize = 4;
        let func = self.func;
        let joins = |op: Op| {
            func.is_phi(op)
                && (func.result(op) == value || func.operands(op).iter().take(SEARCH).any(|&other| other == value))
        };
        func.results(self.root).iter().any(|&result| func.users(result).take(SEARCH).any(joins))
    }

    /// The operands of a commutative operation, with the one to overwrite first and the one to fold second.
    fn commuted(&self, left: Value, right: Value) -> (Value, Value) {
        let rank = |value| match self.func.as_constant(value) {
            Some(_) => 0,
            None if self.foldable_load(value).is_some() => 1,
            None if self.shares_a_phi(value) => 5,
            None if !self.dies_here(value) => 2,
            None if self.func.defined_by(value, Opcode::Phi).is_none() => 3,
            None => 4,
        };
        if rank(right) > rank(left) { (right, left) } else { (left, right) }
    }

    fn reference(&mut self, kind: RelocationKind, referent: Referent) -> Reference {
        *self.references.entry((kind, referent)).or_insert_with_key(|key| {
            self.body.references.push(key.clone());
            self.body.references.len() as Reference - 1
        })
    }
}
