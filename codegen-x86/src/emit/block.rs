//! Encodes the instructions of each block, with the moves that the allocator put among them.

use super::frame::{Frame, Step, probe};
use super::upper_halves::UpperHalves;
use super::{Chunk, Exit, Mark};
use crate::allocate::{Role, Wrapping};
use crate::code::{CodeRelocation, Referent, RelocationKind, UnwindStep};
use crate::compile::Context;
use crate::isa::{Alu, Encoded, Form, Memory, Place, RSP, Size, form};
use crate::mir::{Address, Base, Body, FlagsRule, Inst, Kind, Reference, Rm};
use dynasmrt::{DynasmApi, SimpleAssembler, dynasm};
use hopt_ir::Loc;
use regalloc2::{Allocation, Edit, InstOrEdit, OperandKind, RegClass};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The bytes of an address or displacement that a relocation fills in.
const FIELD: usize = 4;

/// A chunk for each block, then one for each copy of a block that runs without the frame.
pub(super) fn encode_blocks(
    body: &Body,
    allocation: &crate::allocate::Allocation,
    frame: &Frame,
    cx: Context,
) -> Vec<Chunk> {
    let upper = UpperHalves::new(body);
    let wrapping =
        (cx.prefers_speed() && !frame.is_empty() && frame.can_wait()).then(|| allocation.wrapping(body)).flatten();
    let Wrapping { roles, .. } = wrapping.unwrap_or_else(|| Wrapping::none(body));
    let encode = |block: usize, role: Role| {
        let mut encoder = Encoder {
            body,
            frame,
            has_frame: role != Role::Bare && !frame.is_empty(),
            repeated: &allocation.repeated,
            cx,
            out: SimpleAssembler::new(),
            marks: Vec::new(),
            loc: Loc::UNKNOWN,
            vector_bytes: if upper.live[block] { 32 } else { body.vector_bytes.min(16) },
            dirty: upper.dirty[block],
        };
        if role == Role::Opening {
            encoder.locate(body.insts_of(block)[0].loc);
            encoder.steps(frame.prologue());
        }
        if upper.clears[block][0] {
            dynasm!(encoder.out; .arch x64; vzeroupper);
        }
        let items: SmallVec<[_; 32]> =
            allocation.output.block_insts_and_edits(body, regalloc2::Block::new(block)).collect();
        // The register and the slot of a store that has just been made.
        let (mut rest, mut stored) = (&items[..], None);
        while let [item, ..] = rest {
            if let Some([first, second]) = as_swap(rest, allocation.cycle_slot) {
                encoder.write(Encoded::new(
                    form::XCHG.sized(Size::Quad),
                    number(first),
                    Place::Register(number(second)),
                ));
                (rest, stored) = (&rest[3..], None);
                continue;
            }
            match *item {
                InstOrEdit::Inst(inst) => encoder.inst(&body.insts[inst.index()], allocation.output.inst_allocs(inst)),
                InstOrEdit::Edit(&Edit::Move { from, to }) => match stored {
                    Some((register, slot)) if slot == from && register == to => {}
                    Some((register, slot)) if slot == from => encoder.copy(register, to),
                    _ => encoder.copy(from, to),
                },
            }
            stored = match *item {
                InstOrEdit::Edit(&Edit::Move { from, to }) if to.is_stack() => Some((from, to)),
                _ => None,
            };
            rest = &rest[1..];
        }
        if upper.clears[block][1] {
            dynasm!(encoder.out; .arch x64; vzeroupper);
        }
        let (data, insts) = (&body.blocks[block], body.insts_of(block));
        let exit = match &insts[insts.len() - 1] {
            Inst { kind: Kind::Jump, .. } => Exit::Jump,
            Inst { kind: Kind::JumpIndirect, .. } => Exit::Table,
            &Inst { cond: Some(cond), .. } => Exit::Branch(cond),
            _ => Exit::Leave,
        };
        Chunk {
            bytes: encoder.out.finalize(),
            marks: encoder.marks,
            exit,
            successors: data
                .successors
                .iter()
                .map(|next| next.index())
                .zip(data.edge_frequencies.iter().copied())
                .collect(),
            frequency: data.frequency,
            is_cold: data.is_cold,
            is_rare: data.is_rare,
            is_fallback: data.is_fallback,
            has_call: insts.iter().any(|inst| matches!(inst.kind, Kind::Call(_))),
            framed: [matches!(role, Role::Framed | Role::Either), role != Role::Bare],
        }
    };
    let mut chunks: Vec<Chunk> = roles.iter().enumerate().map(|(block, &role)| encode(block, role)).collect();
    // Bare blocks lead to copies of the ways out that they share with framed ones.
    let mut bare: Vec<usize> = (0..chunks.len()).filter(|&block| roles[block] == Role::Bare).collect();
    let mut copies = FxHashMap::default();
    while let Some(from) = bare.pop() {
        for edge in 0..chunks[from].successors.len() {
            let (block, frequency) = chunks[from].successors[edge];
            if roles.get(block) == Some(&Role::Either) {
                let copy = *copies.entry(block).or_insert_with(|| {
                    bare.push(chunks.len());
                    chunks.push(Chunk { frequency, ..encode(block, Role::Bare) });
                    chunks.len() - 1
                });
                chunks[from].successors[edge].0 = copy;
            }
        }
    }
    chunks
}

/// The general registers that the first three of `items` exchange by way of `spare`.
fn as_swap(items: &[InstOrEdit], spare: Option<Allocation>) -> Option<[Allocation; 2]> {
    let (spare, &[InstOrEdit::Edit(a), InstOrEdit::Edit(b), InstOrEdit::Edit(c), ..]) = (spare?, items) else {
        return None;
    };
    let moves = [a, b, c].map(|&Edit::Move { from, to }| (from, to));
    let pair @ [first, second] = [moves[0].0, moves[1].0];
    let is_general = |place: &Allocation| place.as_reg().is_some_and(|register| register.class() == RegClass::Int);
    (moves == [(first, spare), (second, first), (spare, second)] && pair.iter().all(is_general)).then_some(pair)
}

struct Encoder<'a> {
    body: &'a Body,
    frame: &'a Frame,
    has_frame: bool,
    repeated: &'a FxHashMap<usize, usize>,
    cx: Context<'a>,
    out: SimpleAssembler,
    marks: Vec<(u32, Mark)>,
    loc: Loc,
    /// How much of a vector register a move must carry.
    vector_bytes: u8,
    /// Whether the upper half of a 256-bit register may be in use.
    dirty: bool,
}

fn number(allocation: Allocation) -> u8 {
    allocation.as_reg().expect("the operand was constrained to a register").hw_enc() as u8
}

impl Encoder<'_> {
    fn mark(&mut self, mark: Mark) {
        self.marks.push((self.out.offset().0 as u32, mark));
    }

    fn locate(&mut self, loc: Loc) {
        if self.cx.options.debug_lines && loc.is_known() && std::mem::replace(&mut self.loc, loc) != loc {
            self.mark(Mark::Line(loc));
        }
    }

    fn write(&mut self, encoded: Encoded) {
        self.dirty |= encoded.form.has(form::YMM);
        encoded.write(&mut self.out);
    }

    fn steps(&mut self, steps: Vec<Step>) {
        for step in steps {
            match step {
                Step::Code(encoded) => self.write(encoded),
                Step::Probe(bottom) => probe(&mut self.out, bottom),
                Step::Unwind(step) => self.mark(Mark::Unwind(step)),
            }
        }
    }

    /// Relocates the field that ends `trailing` bytes before the end of the last instruction.
    fn relocate(&mut self, (kind, referent): (RelocationKind, Referent), offset: i32, trailing: usize) {
        let distance = if kind == RelocationKind::TlsLocalExec { 0 } else { (FIELD + trailing) as i64 };
        let relocation = CodeRelocation { offset: 0, kind, referent, addend: i64::from(offset) - distance };
        self.marks.push(((self.out.offset().0 - trailing - FIELD) as u32, Mark::Relocation(relocation)));
    }

    fn refer(&mut self, reference: Reference, offset: i32, trailing: usize) {
        self.relocate(self.body.references[reference as usize].clone(), offset, trailing);
    }

    fn place(&self, allocation: Allocation) -> Place {
        allocation
            .as_stack()
            .map_or_else(|| Place::Register(number(allocation)), |slot| Place::Memory(self.frame.spill_slot(slot)))
    }

    fn rm(&self, rm: Rm, allocs: &[Allocation]) -> Place {
        let register = |position: u8| number(allocs[usize::from(position)]);
        let Address { base, index, offset } = match rm {
            Rm::None => return Place::None,
            Rm::Operand(position) => return self.place(allocs[usize::from(position)]),
            Rm::Fixed(register) => return Place::Register(register),
            Rm::Memory(address) => address,
        };
        let memory = match base {
            Base::Zero => Memory { base: None, index: None, offset },
            Base::Register(position) => Memory::at(register(position), offset),
            Base::Locals => self.frame.local(offset),
            Base::Incoming => self.frame.incoming(offset),
            Base::Outgoing => Memory::at(RSP, offset),
            Base::Reference(_) => return Place::Relative,
        };
        Place::Memory(Memory { index: index.map(|(position, shift)| (register(position), shift)), ..memory })
    }

    fn plain(&mut self, form: Form, inst: &Inst, allocs: &[Allocation]) {
        let register = |position: Option<u8>| position.map(|position| number(allocs[usize::from(position)]));
        let imm = register(inst.is4).map_or(inst.imm, |register| i64::from(register) << 4);
        let encoded = Encoded {
            form,
            reg: register(inst.reg),
            vvvv: register(inst.vvvv).unwrap_or(0),
            rm: self.rm(inst.rm, allocs),
            imm,
        };
        self.write(encoded);
        if let Rm::Memory(Address { base: Base::Reference(reference), offset, .. }) = inst.rm {
            self.refer(reference, offset, encoded.trailing_bytes());
        }
    }

    fn inst(&mut self, inst: &Inst, allocs: &[Allocation]) {
        if !matches!(inst.kind, Kind::Jump | Kind::Constant) {
            self.locate(inst.loc);
        }
        match inst.kind {
            Kind::Plain(form) => self.plain(form, inst, allocs),
            Kind::Add(size) => self.add(size, inst, allocs),
            Kind::Constant => self.constant(number(allocs[0]), inst.imm, inst.flags),
            Kind::MoveIf => {
                let mut skipped = SimpleAssembler::new();
                let form = self.vector_form(form::MOVAPS, inst.imm as u8);
                Encoded::new(form, number(allocs[0]), self.rm(inst.rm, allocs)).write(&mut skipped);
                let cond = inst.cond.expect("a conditional move has a condition").inverse();
                self.out.extend([super::assemble::SHORT_BRANCH | cond.code(), skipped.ops.len() as u8]);
                self.plain(form, inst, allocs);
            }
            Kind::Call(callee) => {
                self.clear_upper_halves(inst);
                self.transfer(callee, 0xe8, form::CALL_INDIRECT, inst, allocs);
                self.dirty |= self.passes_wide(inst, OperandKind::Def);
            }
            Kind::ThreadLocal(variable) => self.thread_local(variable, number(allocs[0])),
            Kind::Bytes(ref bytes) => self.out.extend(bytes),
            Kind::Probe => probe(&mut self.out, number(allocs[0])),
            Kind::JumpIndirect => self.plain(form::JUMP_INDIRECT, inst, allocs),
            Kind::Return | Kind::TailCall(_) => self.leave(inst, allocs),
            Kind::Trap => dynasm!(self.out; .arch x64; ud2),
            // A return address must lie within its function, for the unwinder's sake.
            Kind::Unreachable => dynasm!(self.out; .arch x64; int3),
            Kind::Entry | Kind::Jump | Kind::Branch => {}
        }
    }

    fn transfer(&mut self, callee: Option<Reference>, opcode: u8, indirect: Form, inst: &Inst, allocs: &[Allocation]) {
        let Some(callee) = callee else { return self.plain(indirect, inst, allocs) };
        self.out.extend([opcode, 0, 0, 0, 0]);
        self.refer(callee, 0, 0);
    }

    fn leave(&mut self, inst: &Inst, allocs: &[Allocation]) {
        self.clear_upper_halves(inst);
        if self.has_frame {
            self.mark(Mark::Unwind(UnwindStep::Remember));
            self.steps(self.frame.epilogue());
        }
        match inst.kind {
            Kind::TailCall(callee) => {
                self.transfer(callee, super::assemble::NEAR_JUMP, form::JUMP_INDIRECT, inst, allocs)
            }
            _ => dynasm!(self.out; .arch x64; ret),
        }
        if self.has_frame {
            self.mark(Mark::Unwind(UnwindStep::Restore));
        }
    }

    fn passes_wide(&self, inst: &Inst, kind: OperandKind) -> bool {
        inst.registers(kind).any(|register| self.body.register_bytes[register.vreg()] == 32)
    }

    fn clear_upper_halves(&mut self, exit: &Inst) {
        if std::mem::take(&mut self.dirty) && !self.passes_wide(exit, OperandKind::Use) {
            dynasm!(self.out; .arch x64; vzeroupper);
        }
    }

    fn add(&mut self, size: Size, inst: &Inst, allocs: &[Allocation]) {
        let (result, mut left, mut right) = (number(allocs[0]), number(allocs[1]), self.rm(inst.rm, allocs));
        if right == Place::Register(result) {
            (left, right) = (result, Place::Register(left));
        }
        let by_lea = match inst.flags {
            FlagsRule::Free => result != left && !matches!(right, Place::Memory(_)),
            rule => rule == FlagsRule::Keep,
        };
        if by_lea {
            let index = if let Place::Register(right) = right { Some((right, 0)) } else { None };
            let sum = Memory { index, ..Memory::at(left, inst.imm as i32) };
            return self.write(Encoded::new(form::LEA.sized(size), result, Place::Memory(sum)));
        }
        if result != left {
            self.write(Encoded::new(form::MOV.sized(size), result, Place::Register(left)));
        }
        self.write(match right {
            // These are a byte shorter, and leave the carry alone.
            Place::None if inst.flags == FlagsRule::Free && inst.imm.abs() == 1 => Encoded::unary(
                if inst.imm == 1 { form::INC } else { form::DEC }.sized(size),
                Place::Register(result),
                0,
            ),
            Place::None => Encoded::unary(Alu::Add.rm_imm(size, inst.imm as i32), Place::Register(result), inst.imm),
            _ => Encoded::new(Alu::Add.reg_rm(size), result, right),
        });
    }

    fn constant(&mut self, result: u8, bits: i64, flags: FlagsRule) {
        let form = match bits {
            0 if flags == FlagsRule::Free => {
                return self.write(Encoded::new(Alu::Xor.reg_rm(Size::Long), result, Place::Register(result)));
            }
            0..=0xffff_ffff => form::MOV_IMM32,
            -0x8000_0000..0 => form::MOV_IMM.sized(Size::Quad),
            _ => form::MOV_IMM64,
        };
        self.write(Encoded::unary(form, Place::Register(result), bits));
    }

    /// The linker recognizes these sequences byte for byte.
    fn thread_local(&mut self, variable: Reference, result: u8) {
        let model = self.body.references[variable as usize].0;
        if model == RelocationKind::TlsGeneralDynamic {
            self.out.extend([0x66, 0x48, 0x8d, 0x3d, 0, 0, 0, 0]);
            self.refer(variable, 0, 0);
            self.out.extend([0x66, 0x66, 0x48, 0xe8, 0, 0, 0, 0]);
            return self.relocate((RelocationKind::Call, Referent::Symbol("__tls_get_addr".into())), 0, 0);
        }
        const FS: u8 = 0x64;
        self.out.push(FS);
        self.write(Encoded::new(
            form::MOV.sized(Size::Quad),
            result,
            Place::Memory(Memory { base: None, index: None, offset: 0 }),
        ));
        if model == RelocationKind::TlsInitialExec {
            self.write(Encoded::new(Alu::Add.reg_rm(Size::Quad), result, Place::Relative));
        } else {
            // A large offset selects the four-byte field.
            self.write(Encoded::new(form::LEA.sized(Size::Quad), result, Place::Memory(Memory::at(result, i32::MAX))));
            let end = self.out.ops.len();
            self.out.ops[end - FIELD..].fill(0);
        }
        self.refer(variable, 0, 0);
    }

    fn vector_form(&self, form: Form, bytes: u8) -> Form {
        form.with_if(self.cx.has_v3(), form::VEX).with_if(bytes == 32, form::YMM)
    }

    fn copy(&mut self, from: Allocation, to: Allocation) {
        let repeated = |place: Allocation| Some(&self.body.insts[*self.repeated.get(&place.as_stack()?.index())?]);
        match (repeated(from), repeated(to)) {
            (_, Some(_)) => return,
            (Some(&Inst { kind: Kind::Constant, imm, .. }), _) => {
                return self.constant(number(to), imm, FlagsRule::Keep);
            }
            (Some(inst @ &Inst { kind: Kind::Plain(form), .. }), _) => return self.plain(form, inst, &[to]),
            _ => {}
        }
        let register = to.as_reg().or(from.as_reg()).expect("the allocator never moves from memory to memory");
        let (loads, other) = if to.is_reg() { (true, from) } else { (false, to) };
        let form = match (register.class(), self.vector_bytes) {
            (RegClass::Int, _) => if loads { form::MOV } else { form::MOV_STORE }.sized(Size::Quad),
            (_, bytes) if other.is_reg() => self.vector_form(form::MOVAPS, bytes),
            (_, 8) => self.vector_form(if loads { form::MOVSS } else { form::MOVSS_STORE }.precision(true), 8),
            (_, bytes) => self.vector_form(if loads { form::MOVUPS } else { form::MOVUPS_STORE }, bytes),
        };
        self.write(Encoded::new(form, register.hw_enc() as u8, self.place(other)));
    }
}
