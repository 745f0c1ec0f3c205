//! The stack frame.
//!
//! From the top down it holds the return address, the saved registers, the variables, the spill slots and the
//! arguments of calls. A small frame of a function that makes no calls lies in the red zone. With a frame pointer
//! the spill slots come before the variables, so that either way short offsets reach them.

use crate::abi::CALLEE_SAVED;
use crate::allocate::Allocation;
use crate::code::UnwindStep;
use crate::compile::Context;
use crate::isa::{Alu, Cond, Encoded, Memory, Place, R11, RAX, RBP, RSP, Size, form};
use crate::mir::{Body, Inst, clobber_bit, general};
use dynasmrt::{DynasmApi, SimpleAssembler};
use regalloc2::SpillSlot;
use smallvec::SmallVec;

const RED_ZONE: u32 = 128;
/// The least that a stack's guard may be.
const PAGE: u32 = 4096;
const MAX_SPILL_BYTES: usize = 64 << 20;

/// One step of a prologue or epilogue.
pub(super) enum Step {
    Code(Encoded),
    Unwind(UnwindStep),
    /// Lowers `rsp` to this register, a page at a time.
    Probe(u8),
}

pub(super) struct Frame {
    /// In the order in which they are pushed.
    saved: SmallVec<[u8; 6]>,
    /// What `rsp` goes down by after the pushes.
    adjustment: u32,
    /// How far the spill slots and the variables start below the frame address.
    spills_below: u32,
    locals_below: u32,
    frame_pointer: bool,
    call_align: u32,
    probes: bool,
}

impl Frame {
    pub(super) fn new(body: &Body, allocation: &Allocation, cx: Context) -> Result<Self, String> {
        let needs = body.frame;
        let (written, spill_bytes) = (allocation.written(body), allocation.output.num_spillslots * 8);
        let is_saved =
            |&register: &u8| written & clobber_bit(general(register)) != 0 || needs.frame_pointer && register == RBP;
        let saved: SmallVec<[u8; 6]> = CALLEE_SAVED.into_iter().filter(is_saved).collect();
        if spill_bytes > MAX_SPILL_BYTES {
            return Err(format!("it needs more than {} MiB of spill slots", MAX_SPILL_BYTES >> 20));
        }

        let uses_stack = body.insts.iter().any(Inst::may_call);
        let pushed = 8 + 8 * saved.len() as u32;
        let below =
            |above: u32, bytes: u32, align| if bytes == 0 { above } else { (above + bytes).next_multiple_of(align) };
        let locals = |above| below(above, needs.local_bytes, 16);
        let spills = |above| below(above, spill_bytes as u32, body.vector_bytes.min(16).into());
        let (locals_below, spills_below) = match needs.frame_pointer {
            true => (locals(spills(pushed)), spills(pushed)),
            false => (locals(pushed), spills(locals(pushed))),
        };
        let bottom = locals_below.max(spills_below);
        let adjustment = match uses_stack || needs.frame_pointer {
            true => (bottom + needs.outgoing_bytes).next_multiple_of(16) - pushed,
            false if bottom - pushed <= RED_ZONE => 0,
            false => bottom - pushed,
        };
        Ok(Self {
            saved,
            adjustment,
            spills_below,
            locals_below,
            frame_pointer: needs.frame_pointer,
            call_align: needs.call_align,
            probes: cx.options.probe_stack && adjustment >= PAGE,
        })
    }

    fn pushed(&self) -> u32 {
        8 + 8 * self.saved.len() as u32
    }

    /// Whether there is no prologue.
    pub(super) fn is_empty(&self) -> bool {
        self.saved.is_empty() && self.adjustment == 0
    }

    /// Whether the prologue changes no register but `rsp`, and so can run after other code.
    pub(super) fn can_wait(&self) -> bool {
        !self.probes
    }

    /// The place `offset` bytes above the frame address, which is that of the first argument on the stack.
    pub(super) fn incoming(&self, offset: i32) -> Memory {
        match self.frame_pointer {
            true => Memory::at(RBP, 16 + offset),
            false => Memory::at(RSP, (self.pushed() + self.adjustment) as i32 + offset),
        }
    }

    pub(super) fn local(&self, offset: i32) -> Memory {
        self.incoming(offset - self.locals_below as i32)
    }

    pub(super) fn spill_slot(&self, slot: SpillSlot) -> Memory {
        self.incoming(8 * slot.index() as i32 - self.spills_below as i32)
    }

    fn saves(&self) -> impl DoubleEndedIterator<Item = (u8, u32)> {
        self.saved.iter().enumerate().map(|(position, &register)| (register, 16 + 8 * position as u32))
    }

    /// The rules that hold between the prologue and an epilogue.
    pub(super) fn description(&self) -> impl Iterator<Item = UnwindStep> {
        let Memory { base, offset, .. } = self.incoming(0);
        let address = UnwindStep::FrameAddress { register: base.unwrap_or(RSP), offset: offset as u32 };
        [address].into_iter().chain(self.saves().map(|(register, below)| UnwindStep::Saved { register, below }))
    }

    pub(super) fn prologue(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (register, below) in self.saves() {
            steps.push(Step::Code(Encoded::unary(form::PUSH, Place::Register(register), 0)));
            if !self.frame_pointer || register == RBP {
                steps.push(above_rsp(below));
            }
            steps.push(Step::Unwind(UnwindStep::Saved { register, below }));
            if self.frame_pointer && register == RBP {
                steps.push(Step::Code(Encoded::new(form::MOV.sized(Size::Quad), RBP, Place::Register(RSP))));
                steps.push(Step::Unwind(UnwindStep::FrameAddress { register: RBP, offset: below }));
            }
        }
        let depth = self.pushed() + self.adjustment;
        if self.probes {
            let bottom = Place::Memory(Memory::at(RSP, -(self.adjustment as i32)));
            steps.push(Step::Code(Encoded::new(form::LEA.sized(Size::Quad), R11, bottom)));
            let by_r11 = UnwindStep::FrameAddress { register: R11, offset: depth };
            steps.extend((!self.frame_pointer).then_some(Step::Unwind(by_r11)));
            steps.push(Step::Probe(R11));
        } else if self.adjustment != 0 {
            steps.push(change_rsp(Alu::Sub, self.adjustment as i32));
        }
        steps.extend((self.adjustment != 0 && !self.frame_pointer).then(|| above_rsp(depth)));
        if self.call_align > 16 {
            steps.push(change_rsp(Alu::And, -(self.call_align as i32)));
        }
        steps
    }

    /// A popped register keeps its rule, since the red zone preserves the copy.
    pub(super) fn epilogue(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.frame_pointer {
            let last_saved = Place::Memory(self.incoming(-(self.pushed() as i32)));
            steps.push(Step::Code(Encoded::new(form::LEA.sized(Size::Quad), RSP, last_saved)));
        } else if self.adjustment != 0 {
            steps.extend([change_rsp(Alu::Add, self.adjustment as i32), above_rsp(self.pushed())]);
        }
        for (register, below) in self.saves().rev() {
            steps.push(Step::Code(Encoded::unary(form::POP, Place::Register(register), 0)));
            if !self.frame_pointer || register == RBP {
                steps.push(above_rsp(below - 8));
            }
        }
        steps
    }
}

/// Lowers `rsp` to the register `bottom`, and reads each page on the way.
pub(super) fn probe(out: &mut SimpleAssembler, bottom: u8) {
    let (start, bottom) = (out.offset().0, Place::Register(bottom));
    let touch = Encoded::new(form::TEST, RAX, Place::Memory(Memory::at(RSP, 0)));
    touch.write(out);
    Encoded::unary(Alu::Sub.rm_imm(Size::Quad, PAGE as i32), Place::Register(RSP), PAGE.into()).write(out);
    Encoded::new(Alu::Cmp.reg_rm(Size::Quad), RSP, bottom).write(out);
    let back = start.wrapping_sub(out.offset().0 + 2) as u8;
    out.extend([super::assemble::SHORT_BRANCH | Cond::ABOVE.code(), back]);
    Encoded::new(form::MOV.sized(Size::Quad), RSP, bottom).write(out);
    touch.write(out);
}

fn above_rsp(offset: u32) -> Step {
    Step::Unwind(UnwindStep::FrameAddress { register: RSP, offset })
}

fn change_rsp(alu: Alu, operand: i32) -> Step {
    Step::Code(Encoded::unary(alu.rm_imm(Size::Quad, operand), Place::Register(RSP), operand.into()))
}
