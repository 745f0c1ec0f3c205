//! The function's own frame: its slots, its parameters, and the operations that see the stack.

use super::{Refusal, Selector};
use crate::abi::{Arguments, GENERAL_ARGUMENTS, Location, VECTOR_ARGUMENTS};
use crate::isa::{Alu, RBP, RSP, Size, form};
use crate::mir::{Address, Base, Inst, Kind, Source, general, vector};
use hopt_ir::{Attr, EntityMap, Op, Opcode, Passing, Type, Value};
use regalloc2::VReg;

/// The most bytes of variables, and of arguments. With offsets added, a place in the frame still fits in 32 bits.
const MAX_AREA: u64 = 768 << 20;
const MAX_FRAME_DEPTH: u128 = 1024;
/// Where the vector registers start in the area that a variadic function saves its arguments to, and where they end.
const SAVED_GENERALS: i32 = 8 * GENERAL_ARGUMENTS.len() as i32;
const SAVED_BYTES: i32 = SAVED_GENERALS + 16 * VECTOR_ARGUMENTS as i32;

#[derive(Default)]
pub(super) struct Slots {
    /// Where each `alloca` and each parameter passed by value is.
    addresses: EntityMap<Value, Option<Address>>,
    /// Where `va_arg` finds the arguments that came in registers.
    saved_arguments: Option<Address>,
    /// Whether a callee may be given an address in the frame other than that of a slot.
    pub(super) is_addressed: bool,
}

impl Selector<'_> {
    /// Lays out the slots, and makes room for the arguments of every call.
    pub(super) fn plan_frame(&mut self) -> Result<(), Refusal> {
        let func = self.func;
        let (mut slots, mut outgoing, mut call_align) = (Vec::new(), 0, 16);
        for op in self.shape.order.iter().flat_map(|&block| func.ops(block)) {
            match (func.opcode(op), func.attr(op)) {
                (_, &Attr::Slot { size, align }) if func.is_used(func.result(op)) => {
                    slots.push((size, align, Some(func.result(op))))
                }
                (_, Attr::Call(site)) => {
                    let arguments = Arguments::new(&site.signature);
                    (outgoing, call_align) =
                        (outgoing.max(arguments.stack_bytes), call_align.max(arguments.stack_align));
                }
                (Opcode::VaStart, _) => self.stack.saved_arguments = Some(Address::new(Base::Locals, 0)),
                (Opcode::DynamicAlloca | Opcode::StackRestore | Opcode::FrameAddress, _) => {
                    self.body.frame.frame_pointer = true
                }
                (Opcode::ReturnAddress, _) => {
                    self.body.frame.frame_pointer |= func.as_bits(func.operand(op, 0)) != Some(0)
                }
                _ => {}
            }
        }
        slots.extend(self.stack.saved_arguments.map(|_| (SAVED_BYTES as u64, 16, None)));
        // Small slots come first, where a one-byte displacement reaches them.
        slots.sort_by_key(|slot| slot.0);
        let too_large =
            || format!("its variables, or the arguments of a call, take more than {} MiB of stack", MAX_AREA >> 20);
        let mut end = 0u64;
        for &(size, align, value) in &slots {
            let start = end.next_multiple_of(u64::from(align).max(size.clamp(1, 8).next_power_of_two()));
            end = start.checked_add(size.max(1)).filter(|&end| end <= MAX_AREA).ok_or_else(too_large)?;
            let address = Some(Address::new(Base::Locals, start as i32));
            *value.map_or(&mut self.stack.saved_arguments, |value| &mut self.stack.addresses[value]) = address;
        }
        let incoming = self.own_arguments();
        if outgoing.max(incoming.stack_bytes).max(call_align.into()) > MAX_AREA {
            return Err(too_large());
        }
        self.stack.is_addressed = self.stack.saved_arguments.is_some() || self.body.frame.frame_pointer;
        for ((&value, param), location) in func.params().iter().zip(&func.signature().params).zip(incoming.locations) {
            if let (Passing::ByValue { .. }, Location::Stack(offset)) = (param.passing, location) {
                self.stack.addresses[value] = Some(Address::new(Base::Incoming, offset as i32));
            }
        }
        let frame = &mut self.body.frame;
        (frame.local_bytes, frame.call_align) = (end as u32, call_align);
        frame.outgoing_bytes = (outgoing as u32).next_multiple_of(16);
        frame.frame_pointer |= call_align > 16;
        Ok(())
    }

    fn own_arguments(&self) -> Arguments {
        Arguments::new(self.func.signature())
    }

    pub(super) fn slot_address(&self, value: Value) -> Option<Address> {
        self.stack.addresses[value]
    }

    pub(super) fn receive_parameters(&mut self) {
        let func = self.func;
        let arguments = self.own_arguments();
        let wanted: Vec<_> =
            func.params().iter().zip(&arguments.locations).filter(|(value, _)| self.is_wanted(**value)).collect();
        let mut entry = Inst::of(Kind::Entry);
        for &(&value, &location) in &wanted {
            if let Location::Register(register) = location {
                entry = entry.fixed_def(self.reg(value), register);
            }
        }
        let mut unnamed = Vec::new();
        if let Some(area) = self.stack.saved_arguments {
            let generals = (arguments.general_registers..GENERAL_ARGUMENTS.len() as u8)
                .map(|n| (general(GENERAL_ARGUMENTS[usize::from(n)]), Type::I64, 8 * i32::from(n)));
            let vectors = (arguments.vector_registers..VECTOR_ARGUMENTS)
                .map(|n| (vector(n), Type::I64.vector(2), SAVED_GENERALS + 16 * i32::from(n)));
            for (register, ty, offset) in generals.chain(vectors) {
                let value = self.fresh(ty);
                entry = entry.fixed_def(value, register);
                unnamed.push((ty, value, area.plus(offset)));
            }
        }
        self.emit(entry);
        unnamed.into_iter().for_each(|(ty, value, address)| self.store_register(ty, value, address));
        for (&value, &location) in wanted {
            if let Location::Stack(offset) = location {
                let register = self.load_from(func.ty(value), Address::new(Base::Incoming, offset as i32));
                if func.ty(value) != Type::F80 {
                    self.allow_repetition();
                }
                self.define(value, register);
            }
        }
    }

    /// A `va_start` or `stackrestore`.
    pub(super) fn stack_effect(&mut self, op: Op) -> Result<(), Refusal> {
        let operand = self.func.operand(op, 0);
        if self.func.opcode(op) == Opcode::StackRestore {
            let mark = self.reg(operand);
            self.emit(Inst::new(form::MOV_STORE.sized(Size::Quad)).reg_use(mark).rm_fixed(RSP));
            return Ok(());
        }
        let saved = self.stack.saved_arguments.ok_or_else(|| self.unsupported(op))?;
        let (list, named) = (self.address(operand), self.own_arguments());
        let used = [8 * i32::from(named.general_registers), SAVED_GENERALS + 16 * i32::from(named.vector_registers)];
        for (field, offset) in [0, 4].into_iter().zip(used) {
            self.emit(Inst::new(form::MOV_IMM).rm(list.plus(field)).imm(offset));
        }
        for (field, area) in [(8, Address::new(Base::Incoming, named.stack_bytes as i32)), (16, saved)] {
            let pointer = self.lea(Size::Quad, area);
            self.store_register(Type::PTR, pointer, list.plus(field));
        }
        Ok(())
    }

    /// An `alloca.dynamic`, `stacksave`, `frameaddress` or `returnaddress`.
    pub(super) fn stack_value(&mut self, op: Op) -> Result<VReg, Refusal> {
        let copy = |register| move |result| Inst::new(form::MOV.sized(Size::Quad)).reg_def(result).rm_fixed(register);
        let opcode = self.func.opcode(op);
        match opcode {
            Opcode::DynamicAlloca => return Ok(self.grow_stack(op)),
            Opcode::StackSave => return Ok(self.general(copy(RSP))),
            _ => {}
        }
        let depth = self.func.as_bits(self.func.operand(op, 0)).filter(|&depth| depth <= MAX_FRAME_DEPTH);
        let depth = depth.ok_or_else(|| format!("`{opcode}` needs a constant depth of at most {MAX_FRAME_DEPTH}"))?;
        if opcode == Opcode::ReturnAddress && depth == 0 {
            return Ok(self.load_from(Type::PTR, Address::new(Base::Incoming, -8)));
        }
        let own = self.general(copy(RBP));
        let frame = (0..depth).fold(own, |frame, _| self.load_from(Type::PTR, Address::new(Base::Register(frame), 0)));
        Ok(if opcode == Opcode::FrameAddress {
            frame
        } else {
            self.load_from(Type::PTR, Address::new(Base::Register(frame), 8))
        })
    }

    /// The new memory lies above the arguments of calls, which stay at the top of the stack.
    fn grow_stack(&mut self, op: Op) -> VReg {
        let frame = self.body.frame;
        let align = self.func.access(op).map_or(16, |access| i64::from(access.align).max(16));
        let bytes = self.reg(self.func.operand(op, 0));
        let padded = self.displace(bytes, align - 16 + i64::from(frame.call_align) - 1);
        let rounded = self.alu_constant(Alu::And, Size::Quad, padded, -(frame.call_align as i32));
        if self.cx.options.probe_stack {
            let top = self.general(|top| Inst::new(form::MOV.sized(Size::Quad)).reg_def(top).rm_fixed(RSP));
            let bottom = self.alu(Alu::Sub, Size::Quad, top, Source::Any(rounded));
            self.emit(Inst::of(Kind::Probe).reg_use(bottom).rm_fixed(RSP));
        } else {
            self.emit(Inst::new(Alu::Sub.rm_reg(Size::Quad)).reg_use(rounded).rm_fixed(RSP));
        }
        let start = self.lea(Size::Quad, Address::new(Base::Outgoing, frame.outgoing_bytes as i32));
        if align == 16 {
            return start;
        }
        let (inside, mask) = (self.displace(start, align - 16), self.number(-align));
        self.alu(Alu::And, Size::Quad, inside, Source::Any(mask))
    }
}
