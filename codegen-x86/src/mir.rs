//! Machine instructions on virtual registers, in SSA form with block parameters.
//!
//! Most are one [`Form`] with its fields filled in. The flags are not a value: a reader follows its writer in the same
//! block, and the allocator puts only moves between them.

use crate::code::{JumpTable, Referent, RelocationKind};
use crate::isa::{Cond, Form, Size, form};
use hopt_ir::Loc;
use regalloc2::{Block, InstRange, Operand, OperandConstraint, OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg};
use smallvec::SmallVec;

/// An index in [`Body::references`].
pub(crate) type Reference = u32;

/// What an address is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base<R> {
    Zero,
    Register(R),
    /// The start of the function's own variables.
    Locals,
    /// The first argument that the caller put on the stack.
    Incoming,
    /// The first argument that a callee finds on the stack: `rsp`.
    Outgoing,
    /// A relocated address, which takes no index.
    Reference(Reference),
}

/// `base + (index << shift) + offset`, with registers of type `R`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address<R = VReg> {
    pub(crate) base: Base<R>,
    pub(crate) index: Option<(R, u8)>,
    pub(crate) offset: i32,
}

impl<R> Address<R> {
    pub(crate) fn new(base: Base<R>, offset: i32) -> Self {
        Self { base, index: None, offset }
    }

    pub(crate) fn plus(self, bytes: i32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// An operand that may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A value that is read from its spill slot if it is there.
    Any(VReg),
    /// A value that must be in a register.
    Register(VReg),
    Memory(Address),
}

impl From<Address> for Source {
    fn from(address: Address) -> Self {
        Self::Memory(address)
    }
}

/// What fills the `r/m` field. Numbers are positions in [`Inst::operands`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rm {
    None,
    Operand(u8),
    /// A register that is not allocated, by its number in the encoding.
    Fixed(u8),
    Memory(Address<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One instruction of this form.
    Plain(Form),
    /// `reg = vvvv + (r/m or imm)`: an `add` if the result shares a register with an operand, else a `lea`.
    Add(Size),
    /// `reg = imm`, in the fewest bytes.
    Constant,
    /// Copies the vector register `r/m`, of `imm` bytes, to `reg` if the condition holds.
    MoveIf,
    /// Defines the parameters.
    Entry,
    /// Calls the reference, or else `r/m`.
    Call(Option<Reference>),
    /// Leaves the address of a thread-local variable in `reg`.
    ThreadLocal(Reference),
    /// Opaque code, which may change the flags and [`Inst::clobbers`].
    Bytes(Box<[u8]>),
    /// Lowers `rsp` to `reg`, touching each page on the way.
    Probe,
    /// Goes to the block's only successor.
    Jump,
    /// Goes to the first successor if the condition holds, else to the second.
    Branch,
    /// Goes to the address in `r/m`, which is one of the successors.
    JumpIndirect,
    Return,
    /// Leaves the frame and goes to the reference, or else to `r/m`.
    TailCall(Option<Reference>),
    Trap,
    Unreachable,
}

/// What an [`Kind::Add`] or [`Kind::Constant`] must do about the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FlagsRule {
    Free,
    Keep,
    Set,
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub(crate) kind: Kind,
    pub(crate) operands: SmallVec<[Operand; 4]>,
    /// The positions in `operands` of the registers in these fields of the encoding.
    pub(crate) reg: Option<u8>,
    pub(crate) vvvv: Option<u8>,
    /// The register in the upper half of the immediate.
    pub(crate) is4: Option<u8>,
    pub(crate) rm: Rm,
    pub(crate) imm: i64,
    /// What it reads from the flags.
    pub(crate) cond: Option<Cond>,
    pub(crate) flags: FlagsRule,
    /// The other registers that it changes: a bit for each general one, then a bit for each vector one.
    pub(crate) clobbers: u32,
    /// Whether it has no operand but its result, and gives the same wherever it runs.
    pub(crate) is_repeatable: bool,
    pub(crate) loc: Loc,
}

pub(crate) const fn general(register: u8) -> PReg {
    PReg::new(register as usize, RegClass::Int)
}

pub(crate) const fn vector(register: u8) -> PReg {
    PReg::new(register as usize, RegClass::Float)
}

/// The bit of `register` in [`Inst::clobbers`].
pub(crate) const fn clobber_bit(register: PReg) -> u32 {
    1 << (register.hw_enc() + 16 * register.class() as usize)
}

impl Inst {
    pub(crate) fn new(form: Form) -> Self {
        Self::of(Kind::Plain(form))
    }

    pub(crate) fn of(kind: Kind) -> Self {
        Self {
            kind,
            operands: SmallVec::new(),
            reg: None,
            vvvv: None,
            is4: None,
            rm: Rm::None,
            imm: 0,
            cond: None,
            flags: FlagsRule::Free,
            clobbers: 0,
            is_repeatable: false,
            loc: Loc::UNKNOWN,
        }
    }

    fn add(&mut self, operand: Operand) -> u8 {
        self.operands.push(operand);
        (self.operands.len() - 1) as u8
    }

    fn add_update(&mut self, result: VReg, old: VReg) -> u8 {
        let input = self.add(Operand::reg_use(old));
        self.add(Operand::reg_reuse_def(result, input.into()))
    }

    pub(crate) fn reg_def(mut self, result: VReg) -> Self {
        self.reg = Some(self.add(Operand::reg_def(result)));
        self
    }

    pub(crate) fn reg_use(mut self, value: VReg) -> Self {
        self.reg = Some(self.add(Operand::reg_use(value)));
        self
    }

    /// The register in `reg` holds `old` before and `result` after.
    pub(crate) fn reg_update(mut self, result: VReg, old: VReg) -> Self {
        self.reg = Some(self.add_update(result, old));
        self
    }

    pub(crate) fn vvvv_def(mut self, result: VReg) -> Self {
        self.vvvv = Some(self.add(Operand::reg_def(result)));
        self
    }

    pub(crate) fn vvvv_use(mut self, value: VReg) -> Self {
        self.vvvv = Some(self.add(Operand::reg_use(value)));
        self
    }

    pub(crate) fn rm(mut self, source: impl Into<Source>) -> Self {
        self.rm = match source.into() {
            Source::Any(value) => Rm::Operand(self.add(Operand::any_use(value))),
            Source::Register(value) => Rm::Operand(self.add(Operand::reg_use(value))),
            Source::Memory(Address { base, index, offset }) => {
                let base = match base {
                    Base::Register(value) => Base::Register(self.add(Operand::reg_use(value))),
                    Base::Zero => Base::Zero,
                    Base::Locals => Base::Locals,
                    Base::Incoming => Base::Incoming,
                    Base::Outgoing => Base::Outgoing,
                    Base::Reference(reference) => Base::Reference(reference),
                };
                let index = index.map(|(value, shift)| (self.add(Operand::reg_use(value)), shift));
                Rm::Memory(Address { base, index, offset })
            }
        };
        self
    }

    pub(crate) fn rm_operand(mut self, operand: Operand) -> Self {
        self.rm = Rm::Operand(self.add(operand));
        self
    }

    pub(crate) fn rm_def(self, result: VReg) -> Self {
        self.rm_operand(Operand::reg_def(result))
    }

    /// The register in `r/m` holds `old` before and `result` after.
    pub(crate) fn rm_update(mut self, result: VReg, old: VReg) -> Self {
        self.rm = Rm::Operand(self.add_update(result, old));
        self
    }

    /// `r/m` is the spill slot of `value`.
    pub(crate) fn rm_slot(self, value: VReg, kind: OperandKind) -> Self {
        let position = if kind == OperandKind::Def { OperandPos::Late } else { OperandPos::Early };
        self.rm_operand(Operand::new(value, OperandConstraint::Stack, kind, position))
    }

    pub(crate) fn rm_fixed(self, register: u8) -> Self {
        Self { rm: Rm::Fixed(register), ..self }
    }

    pub(crate) fn imm(self, imm: impl Into<i64>) -> Self {
        Self { imm: imm.into(), ..self }
    }

    pub(crate) fn reading(self, cond: Cond) -> Self {
        Self { cond: Some(cond), ..self }
    }

    /// It reads `value` from `register`, which no field names.
    pub(crate) fn fixed_use(mut self, value: VReg, register: PReg) -> Self {
        self.add(Operand::reg_fixed_use(value, register));
        self
    }

    /// It leaves `result` in `register`, which no field names.
    pub(crate) fn fixed_def(mut self, result: VReg, register: PReg) -> Self {
        self.add(Operand::reg_fixed_def(result, register));
        self.clobbers &= !clobber_bit(register);
        self
    }

    /// It changes these registers, but for those that later get a [`Self::fixed_def`].
    pub(crate) fn clobbering(self, clobbers: u32) -> Self {
        Self { clobbers, ..self }
    }

    pub(crate) fn form(&self) -> Option<Form> {
        if let Kind::Plain(form) = self.kind { Some(form) } else { None }
    }

    pub(crate) fn registers(&self, kind: OperandKind) -> impl Iterator<Item = VReg> {
        self.operands.iter().filter(move |operand| operand.kind() == kind).map(|operand| operand.vreg())
    }

    /// Whether it may push onto the stack, which must then be aligned. Inline assembly may, and so may the search for a
    /// thread-local variable that leaves its result in a fixed register.
    pub(crate) fn may_call(&self) -> bool {
        matches!(self.kind, Kind::Call(_) | Kind::Bytes(_))
            || matches!(self.kind, Kind::ThreadLocal(_)) && self.clobbers != 0
    }

    pub(crate) fn writes_flags(&self) -> bool {
        match self.kind {
            Kind::Plain(form) => form.has(form::FLAGS),
            Kind::Add(_) => self.flags == FlagsRule::Set,
            Kind::Call(_) | Kind::ThreadLocal(_) | Kind::Bytes(_) | Kind::Probe => true,
            _ => false,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct BlockData {
    /// Its instructions in [`Body::insts`], of which the last is a terminator.
    pub(crate) insts: std::ops::Range<usize>,
    pub(crate) params: Vec<VReg>,
    /// What a [`Kind::Jump`] passes to the parameters of its successor. No other terminator passes any.
    pub(crate) args: Vec<VReg>,
    /// No block is here twice, and no edge is critical.
    pub(crate) successors: SmallVec<[Block; 2]>,
    /// How often each successor is taken in one call.
    pub(crate) edge_frequencies: SmallVec<[f64; 2]>,
    pub(crate) predecessors: SmallVec<[Block; 2]>,
    pub(crate) frequency: f64,
    /// Whether it hardly ever runs, so that it belongs at the end of the function.
    pub(crate) is_cold: bool,
    /// Whether it runs much less often than the loop or function around it.
    pub(crate) is_rare: bool,
    /// Whether it is in a loop that must be fast on inputs unlike those of training.
    pub(crate) is_fallback: bool,
    /// Whether it is in a loop whose frequency is a guess, and may be far too low.
    pub(crate) may_be_hot: bool,
}

/// What a function asks of its frame, besides spill slots and saved registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FrameNeeds {
    pub(crate) local_bytes: u32,
    pub(crate) outgoing_bytes: u32,
    /// The alignment of `rsp` at calls, at least 16.
    pub(crate) call_align: u32,
    pub(crate) frame_pointer: bool,
}

/// One function. Its blocks are in an order that keeps each loop together and puts definitions before uses.
#[derive(Debug, Default)]
pub(crate) struct Body {
    pub(crate) insts: Vec<Inst>,
    pub(crate) blocks: Vec<BlockData>,
    /// The bytes in each virtual register: 8, 16 or 32.
    pub(crate) register_bytes: Vec<u8>,
    /// The largest of those, which is the size of a vector register's spill slot.
    pub(crate) vector_bytes: u8,
    pub(crate) references: Vec<(RelocationKind, Referent)>,
    pub(crate) constants: Vec<u8>,
    pub(crate) constant_align: u32,
    pub(crate) jump_tables: Vec<JumpTable<Block>>,
    pub(crate) frame: FrameNeeds,
}

impl Body {
    pub(crate) fn insts_of(&self, block: usize) -> &[Inst] {
        &self.insts[self.blocks[block].insts.clone()]
    }
}

impl regalloc2::Function for Body {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let range = &self.blocks[block.index()].insts;
        InstRange::new(regalloc2::Inst::new(range.start), regalloc2::Inst::new(range.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Return | Kind::TailCall(_) | Kind::Trap | Kind::Unreachable)
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Jump | Kind::Branch | Kind::JumpIndirect)
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.insts[inst.index()].operands
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        match self.insts[inst.index()].clobbers {
            0 => PRegSet::empty(),
            bits => (0..16).flat_map(|n| [general(n), vector(n)]).filter(|&reg| bits & clobber_bit(reg) != 0).collect(),
        }
    }

    fn num_vregs(&self) -> usize {
        self.register_bytes.len()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Int { 1 } else { usize::from(self.vector_bytes / 8) }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].is_rare
    }
}
