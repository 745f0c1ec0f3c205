//! Bitwise operations, shifts and bit counts.

use super::Selector;
use crate::isa::{Alu, Cond, RCX, Shift, Size, form};
use crate::mir::{Address, Base, Inst, Source, general};
use hopt_ir::{IntPredicate, Op, Opcode, Type, Value};
use regalloc2::VReg;

impl Selector<'_> {
    fn is_all_ones(&self, value: Value) -> bool {
        self.func.as_int(value) == Some(-1) && self.func.ty(value) != Type::I1
    }

    pub(super) fn bitwise(&mut self, alu: Alu, size: Size, left: Value, right: Value) -> VReg {
        let (left, right) = self.commuted(left, right);
        let first = self.reg(left);
        if alu == Alu::Xor && self.is_all_ones(right) {
            return self.general(|result| Inst::new(form::NOT.sized(size)).rm_update(result, first));
        }
        if let Some(constant) = self.immediate(right) {
            return self.alu_constant(alu, size, first, constant);
        }
        let second = self.source_at(right, size);
        self.alu(alu, size, first, second)
    }

    /// The source, first bit and mask of `shifted & mask`, if the shift and the mask are constant.
    fn as_field(&self, shifted: Value, mask: Value) -> Option<(Value, u32, u64)> {
        let [bits, start] = self.sole(shifted, Opcode::LShr)?;
        let (width, start) = (self.func.ty(bits).bits(), self.immediate(start)? as u32);
        (width >= 32 && start < width).then_some(())?;
        Some((bits, start, self.func.as_bits(mask)? as u64 & u64::MAX >> (64 - width + start)))
    }

    /// `(bits >> start) & mask`, where the mask has 31 bits and leaves out what a rotation would bring in.
    fn field(&mut self, bits: Value, start: u32, mask: u64) -> VReg {
        let (size, survives) = (self.size(bits), !self.dies_here(bits));
        let whole = self.reg(bits);
        let shifted = match start {
            0 => whole,
            _ if survives && self.cx.has_v3() => self
                .general(|result| Inst::new(form::RORX.sized(size)).reg_def(result).rm(Source::Any(whole)).imm(start)),
            _ => self.shift_by(Shift::Shr, size, whole, start),
        };
        match mask {
            0xff => self.zero_extend(Size::Byte, Source::Any(shifted)),
            0xffff => self.zero_extend(Size::Word, Source::Any(shifted)),
            _ => self.alu_constant(Alu::And, Size::Long, shifted, mask as i32),
        }
    }

    /// `value << count` with one shift, if `value` is a field.
    pub(super) fn scaled_field(&mut self, value: Value, count: u32) -> Option<VReg> {
        let value = self.sole(value, Opcode::ZExt).map_or(value, |[narrow]| narrow);
        let [shifted, mask] = self.sole(value, Opcode::And)?;
        let (bits, start, mask) = self
            .as_field(shifted, mask)
            .filter(|&(_, start, mask)| count <= start.min(30) && mask < 1 << (31 - count))?;
        Some(self.field(bits, start - count, mask << count))
    }

    pub(super) fn and(&mut self, size: Size, left: Value, right: Value) -> VReg {
        if let Some((bits, start, mask @ ..0x8000_0000)) = self.as_field(left, right) {
            return self.field(bits, start, mask);
        }
        if let Some(mask) = self.func.as_bits(right).and_then(|mask| u32::try_from(mask).ok()) {
            let kept = match mask {
                0xff => Size::Byte,
                0xffff => Size::Word,
                0xffff_ffff => Size::Long,
                _ => {
                    let bits = self.reg(left);
                    return self.alu_constant(Alu::And, Size::Long, bits, mask as i32);
                }
            };
            let source = self.source(left);
            return self.zero_extend(kept, source);
        }
        if self.cx.has_v3() && self.size(left) == size {
            for (special, other) in [(left, right), (right, left)] {
                if let Some(result) = self.and_with_bmi(size, special, other) {
                    return result;
                }
            }
        }
        self.bitwise(Alu::And, size, left, right)
    }

    fn and_with_bmi(&mut self, size: Size, special: Value, other: Value) -> Option<VReg> {
        let func = self.func;
        let op = self.sole_def(special).filter(|&op| func.operands(op).len() == 2)?;
        let [first, second] = func.operand_array(op);
        let shifted =
            |bits| self.sole(first, Opcode::Shl).filter(|shift: &[Value; 2]| func.as_int(shift[0]) == Some(bits));
        let (form, extra) = match (func.opcode(op), self.is_all_ones(second)) {
            (Opcode::Add, true) if first == other => (form::BLSR, None),
            (Opcode::Sub, _) if func.as_bits(first) == Some(0) && second == other => (form::BLSI, None),
            (Opcode::Add, true) => (form::BZHI, Some(shifted(1)?[1])),
            (Opcode::Xor, true) if let Some([_, count]) = shifted(-1) => (form::BZHI, Some(count)),
            (Opcode::Xor, true) if self.immediate(other).is_none() => (form::ANDN, Some(first)),
            _ => return None,
        };
        let inst = Inst::new(form.sized(size)).rm(self.source(other));
        Some(match extra.map(|extra| self.reg(extra)) {
            Some(extra) => self.general(|result| inst.reg_def(result).vvvv_use(extra)),
            None => self.general(|result| inst.vvvv_def(result)),
        })
    }

    /// A `bzhi`, if the choice is between the low bits of a value and, for a byte that counts too many, all of it.
    pub(super) fn low_bits(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<VReg> {
        let func = self.func;
        let (predicate, count, limit) = func.as_icmp(condition).filter(|_| self.cx.has_v3())?;
        let (masked, whole, width) = match (predicate, func.as_int(limit)?) {
            (IntPredicate::Ult, width @ (32 | 64)) => (if_true, if_false, width),
            (IntPredicate::Ugt, last @ (31 | 63)) => (if_false, if_true, last + 1),
            _ => return None,
        };
        let [first, second] = self.sole(masked, Opcode::And).filter(|_| func.ty(whole) == Type::int(width as u32))?;
        let mask = if first == whole { second } else { (second == whole).then_some(first)? };
        let [shifted, ones] = self.sole(mask, Opcode::Xor)?;
        let [more_ones, amount] = self.sole(shifted, Opcode::Shl)?;
        let byte = match func.def_op(count).map(|op| (func.opcode(op), func.operands(op)))? {
            (Opcode::And, &[bits, low]) if func.as_bits(low) == Some(0xff) => bits,
            (Opcode::ZExt, &[byte]) if func.ty(byte) == Type::I8 => byte,
            _ => return None,
        };
        (amount == count && self.is_all_ones(ones) && self.is_all_ones(more_ones)).then_some(())?;
        let (form, whole, byte) = (form::BZHI.sized(self.size(whole)), self.reg(whole), self.reg(byte));
        Some(self.general(|result| Inst::new(form).reg_def(result).rm(Source::Any(whole)).vvvv_use(byte)))
    }

    /// A register whose low bits, as many as an instruction of `size` reads, are those of `count`.
    pub(super) fn shift_count(&mut self, mut count: Value, size: Size) -> VReg {
        let func = self.func;
        let needed = u128::from(size.widened().bits() - 1);
        while let Some(op) = func.def_op(count).filter(|_| !self.is_wanted(count)) {
            count = match (func.opcode(op), func.operands(op)) {
                (Opcode::ZExt, &[narrow]) => narrow,
                (Opcode::And, &[bits, mask]) if func.as_bits(mask).is_some_and(|mask| mask & needed == needed) => bits,
                _ => break,
            };
        }
        self.reg(count)
    }

    pub(super) fn shift_by(&mut self, shift: Shift, size: Size, value: VReg, count: u32) -> VReg {
        if shift == Shift::Shl && count == 1 {
            return self.add_registers(size, value, Source::Register(value));
        }
        self.general(|result| Inst::new(shift.by(size, count)).rm_update(result, value).imm(count))
    }

    pub(super) fn shift(&mut self, shift: Shift, value: Value, count: Value) -> VReg {
        let size = self.size(value).widened();
        let constant = self.immediate(count).map(|count| count as u32 % size.bits());
        if let Some(field) = constant.filter(|_| shift == Shift::Shl).and_then(|count| self.scaled_field(value, count))
        {
            return field;
        }
        let is_whole = shift == Shift::Shl || self.size(value) == size;
        if let Some(form) = shift.by_any().filter(|_| self.cx.has_v3() && constant.is_none()) {
            let source = if is_whole {
                self.source_at(value, size)
            } else {
                Source::Any(self.widened(value, size, shift == Shift::Sar))
            };
            let count = self.shift_count(count, size);
            return self.general(|result| Inst::new(form.sized(size)).reg_def(result).rm(source).vvvv_use(count));
        }
        let survives = !self.dies_here(value);
        let bits = if is_whole { self.owned(value) } else { self.widened(value, size, shift == Shift::Sar) };
        match constant {
            Some(count @ 2..=3) if shift == Shift::Shl && survives => {
                self.lea(size, Address { base: Base::Zero, index: Some((bits, count as u8)), offset: 0 })
            }
            Some(count) => self.shift_by(shift, size, bits, count),
            None => {
                let count = self.shift_count(count, size);
                self.shift_by_cl(shift, size, bits, count)
            }
        }
    }

    fn shift_by_cl(&mut self, shift: Shift, size: Size, value: VReg, count: VReg) -> VReg {
        self.general(|result| Inst::new(shift.by_cl(size)).rm_update(result, value).fixed_use(count, general(RCX)))
    }

    pub(super) fn funnel_shift(&mut self, op: Op) -> VReg {
        let [high, low, count] = self.func.operand_array(op);
        let (size, is_left) = (self.size(high), self.func.opcode(op) == Opcode::Fshl);
        let constant = self.func.as_bits(count).map(|count| count as u32 % size.bits());
        if high == low {
            return self.rotate(if is_left { Shift::Rol } else { Shift::Ror }, high, count, constant);
        }
        if size < Size::Long {
            // Both halves fit in one register.
            let (high, low, count) = (self.reg(high), self.zero_extended(low), self.reg(count));
            let raised = self.shift_by(Shift::Shl, Size::Long, high, size.bits());
            let both = self.alu(Alu::Or, Size::Long, raised, Source::Any(low));
            let count = self.alu_constant(Alu::And, Size::Long, count, size.bits() as i32 - 1);
            let shifted = self.shift_by_cl(if is_left { Shift::Shl } else { Shift::Shr }, Size::Long, both, count);
            return if is_left { self.shift_by(Shift::Shr, Size::Long, shifted, size.bits()) } else { shifted };
        }
        let (shifted, filler, by_constant, by_cl) = if is_left {
            (high, low, form::SHLD_IMM, form::SHLD_CL)
        } else {
            (low, high, form::SHRD_IMM, form::SHRD_CL)
        };
        let (shifted, filler, result) = (self.owned(shifted), self.reg(filler), self.fresh(Type::I64));
        let inst = match constant {
            Some(count) => Inst::new(by_constant.sized(size)).imm(count),
            None => Inst::new(by_cl.sized(size)).fixed_use(self.shift_count(count, size), general(RCX)),
        };
        self.emit(inst.rm_update(result, shifted).reg_use(filler));
        result
    }

    fn rotate(&mut self, direction: Shift, value: Value, count: Value, constant: Option<u32>) -> VReg {
        let size = self.size(value);
        match constant {
            Some(count) if self.cx.has_v3() && size >= Size::Long => {
                let count = if direction == Shift::Rol { (size.bits() - count) % size.bits() } else { count };
                let source = self.source(value);
                self.general(|result| Inst::new(form::RORX.sized(size)).reg_def(result).rm(source).imm(count))
            }
            Some(count) => {
                let bits = self.owned(value);
                self.shift_by(direction, size, bits, count)
            }
            None => {
                let (bits, count) = (self.owned(value), self.shift_count(count, size));
                self.shift_by_cl(direction, size, bits, count)
            }
        }
    }

    pub(super) fn swap_bytes(&mut self, value: Value) -> VReg {
        if self.cx.has_v3()
            && self.size(value) >= Size::Long
            && let Some(address) = self.folded_load(value)
        {
            return self.compute(form::MOVBE.sized(self.size(value)), address);
        }
        let bits = self.owned(value);
        match self.size(value) {
            Size::Word => self.shift_by(Shift::Rol, Size::Word, bits, 8),
            size => self.general(|result| Inst::new(form::BSWAP.sized(size)).rm_update(result, bits)),
        }
    }

    pub(super) fn leading_zeros(&mut self, value: Value, nonzero: bool) -> VReg {
        let (width, size) = (self.size(value).bits() as i32, self.size(value).widened());
        let bits = Source::Any(self.widened(value, size, false));
        if self.cx.has_v3() {
            let count = self.compute(form::LZCNT.sized(size), bits);
            return if width >= 32 { count } else { self.add_constant(size, count, width - 32) };
        }
        let for_zero = (!nonzero).then(|| self.number((2 * width - 1).into()));
        let mut highest = self.compute(form::BSR.sized(size), bits);
        if let Some(for_zero) = for_zero {
            highest = self.move_if(Type::I32, Cond::EQUAL, highest, Source::Any(for_zero));
        }
        self.alu_constant(Alu::Xor, Size::Long, highest, width - 1)
    }

    pub(super) fn trailing_zeros(&mut self, value: Value, nonzero: bool) -> VReg {
        let (width, size) = (self.size(value).bits(), self.size(value).widened());
        let mut bits = self.reg(value);
        if width < 32 {
            bits = self.alu_constant(Alu::Or, size, bits, 1 << width);
        }
        // Processors without `tzcnt` run it as `bsf`, which differs only for zero.
        if nonzero || width < 32 || self.cx.has_v3() {
            return self.compute(form::TZCNT.sized(size), Source::Any(bits));
        }
        let for_zero = self.number(width.into());
        let lowest = self.compute(form::BSF.sized(size), Source::Any(bits));
        self.move_if(Type::I32, Cond::EQUAL, lowest, Source::Any(for_zero))
    }
}
