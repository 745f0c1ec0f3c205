//! Integer arithmetic.

use super::Refusal;
use super::Selector;
use super::address::{MAX_OFFSET, Sum};
use crate::isa::{Alu, Cond, RAX, RDX, Shift, Size, form};
use crate::mir::{Address, Base, Inst, Kind, Source, general};
use hopt_ir::{Flags, IntPredicate, Op, Opcode, Type, Value};
use regalloc2::VReg;

impl Selector<'_> {
    pub(super) fn integer(&mut self, op: Op) -> Result<VReg, Refusal> {
        use Opcode::*;
        let func = self.func;
        let (&[result], &[first, ..]) = (func.results(op), func.operands(op)) else { return Err(self.unsupported(op)) };
        let (ty, opcode) = (func.ty(result), func.opcode(op));
        if [result, first].iter().any(|&value| !matches!(func.ty(value).bits(), 1 | 8 | 16 | 32 | 64)) {
            return Err(self.unsupported(op));
        }
        let size = Size::of(ty).widened();
        let second = func.operands(op).get(1).copied().unwrap_or(first);
        Ok(match opcode {
            Trunc if ty == Type::I1 => {
                let bits = self.reg(first);
                self.alu_constant(Alu::And, size, bits, 1)
            }
            Trunc => self.reg(first),
            ZExt => self.zero_extended(first),
            SExt => self.sign_extended(first, size),
            Add => self.add(size, first, second),
            Or if func.flags(op).contains(Flags::DISJOINT)
                && ty != Type::I1
                && self.or_is_better_added(first, second) =>
            {
                self.add(size, first, second)
            }
            Sub => self.subtract(size, first, second),
            Mul => self.multiply(size, first, second),
            UMulHigh | SMulHigh if ty.bits() >= 32 => self.multiply_high(size, opcode == SMulHigh, first, second),
            UDiv | SDiv | URem | SRem => self.divide(size, opcode, first, second),
            And => self.and(size, first, second),
            Or => self.bitwise(Alu::Or, size, first, second),
            Xor if ty == Type::I1 && func.as_bits(second) == Some(1) && self.is_sole_test(first) => {
                let cond = self.condition(result);
                self.set_byte(cond)
            }
            Xor => self.bitwise(Alu::Xor, size, first, second),
            Shl => self.shift(Shift::Shl, first, second),
            LShr => self.shift(Shift::Shr, first, second),
            AShr => self.shift(Shift::Sar, first, second),
            Fshl | Fshr => self.funnel_shift(op),
            SMin => self.extreme(IntPredicate::Sgt, first, second),
            SMax => self.extreme(IntPredicate::Slt, first, second),
            UMin => self.extreme(IntPredicate::Ugt, first, second),
            UMax => self.extreme(IntPredicate::Ult, first, second),
            Abs => {
                let value = self.sign_extended(first, size);
                let negated = self.general(|result| Inst::new(form::NEG.sized(size)).rm_update(result, value));
                self.move_if(ty, Cond::SIGN, negated, Source::Any(value))
            }
            Ctpop if self.cx.has_v3() => {
                let value = self.widened(first, size, false);
                self.compute(form::POPCNT.sized(size), Source::Any(value))
            }
            Ctlz => self.leading_zeros(first, func.flags(op).contains(Flags::NONZERO)),
            Cttz => self.trailing_zeros(first, func.flags(op).contains(Flags::NONZERO)),
            Bswap => self.swap_bytes(first),
            _ => return Err(self.unsupported(op)),
        })
    }

    pub(super) fn alu(&mut self, alu: Alu, size: Size, left: VReg, right: Source) -> VReg {
        self.general(|result| Inst::new(alu.reg_rm(size)).reg_update(result, left).rm(right))
    }

    pub(super) fn alu_constant(&mut self, alu: Alu, size: Size, left: VReg, right: i32) -> VReg {
        self.general(|result| Inst::new(alu.rm_imm(size, right)).rm_update(result, left).imm(right))
    }

    pub(super) fn add_constant(&mut self, size: Size, left: VReg, right: i32) -> VReg {
        self.general(|result| Inst::of(Kind::Add(size)).reg_def(result).vvvv_use(left).imm(right))
    }

    pub(super) fn add_registers(&mut self, size: Size, left: VReg, right: Source) -> VReg {
        match right {
            Source::Memory(_) => self.alu(Alu::Add, size, left, right),
            _ => self.general(|result| Inst::of(Kind::Add(size)).reg_def(result).vvvv_use(left).rm(right)),
        }
    }

    pub(super) fn add_values(&mut self, size: Size, left: Value, right: Value) -> VReg {
        let (left, right) = (self.reg(left), self.source_at(right, size));
        self.add_registers(size, left, right)
    }

    /// As a sum it may take in a shift, or spare a copy.
    fn or_is_better_added(&self, left: Value, right: Value) -> bool {
        self.immediate(right).is_some() || [left, right].iter().any(|&term| self.as_scaled(term, 3).is_some())
    }

    fn add(&mut self, size: Size, left: Value, right: Value) -> VReg {
        for (value, bit) in [(left, right), (right, left)] {
            if let Some(result) = self.add_carry(size, value, bit, false) {
                return result;
            }
        }
        let (left, right) = self.commuted(left, right);
        let small =
            |this: &Self, value| this.immediate(value).map(i64::from).filter(|offset| offset.abs() < MAX_OFFSET / 2);
        let (mut terms, mut offset) = ([left, right], 0);
        if let Some(constant) = self.immediate(right) {
            let inner =
                self.sole(left, Opcode::Add).filter(|terms| terms.iter().all(|&term| self.is_in_register(term)));
            match (inner, self.as_scaled(left, 3), small(self, right)) {
                (Some(inner), _, Some(constant)) => (terms, offset) = (inner, constant),
                (_, Some((index, shift @ 1..)), _) => return self.scale(size, index, shift, constant),
                _ => {
                    let left = self.reg(left);
                    return self.add_constant(size, left, constant);
                }
            }
        } else if !self.is_in_register(right) {
            return self.add_values(size, left, right);
        }
        for term in &mut terms {
            if offset == 0
                && let Some([inner, constant]) = self.sole(*term, Opcode::Add)
                && let Some(constant) = small(self, constant)
            {
                (*term, offset) = (inner, constant);
            }
        }
        let [left, right] = terms;
        let (base, index) = match (self.as_scaled(right, 3), self.as_scaled(left, 3)) {
            (Some(index), _) => (left, index),
            (_, Some(index)) => (right, index),
            _ => (left, (right, 0)),
        };
        self.sum_value(size, Sum { base, index: Some(index), offset })
    }

    fn is_in_register(&self, value: Value) -> bool {
        self.func.as_constant(value).is_none() && (self.size(value) < Size::Long || self.foldable_load(value).is_none())
    }

    /// `(index << shift) + offset`
    fn scale(&mut self, size: Size, index: Value, shift: u8, offset: i32) -> VReg {
        let index = self.reg(index);
        let (base, shift) = if shift == 1 { (Base::Register(index), 0) } else { (Base::Zero, shift) };
        self.lea(size, Address { base, index: Some((index, shift)), offset })
    }

    /// `value` plus or minus `bit`, if that is the outcome of a test.
    fn add_carry(&mut self, size: Size, value: Value, bit: Value, subtracts: bool) -> Option<VReg> {
        let [truth] = self.sole(bit, Opcode::ZExt)?;
        let test = self.sole_def(truth).filter(|&op| self.is_test(op))?;
        let is_unsigned = |(predicate, _, _): (IntPredicate, _, _)| !predicate.is_signed() && !predicate.is_equality();
        let carries = matches!(self.func.opcode(test), Opcode::UAddOverflow | Opcode::USubOverflow);
        if !carries && !self.func.as_icmp(truth).is_some_and(is_unsigned) {
            return None;
        }
        let (with, against) = if subtracts { (Alu::Sbb, Alu::Adc) } else { (Alu::Adc, Alu::Sbb) };
        let value = self.owned(value);
        let cond = self.test_of(test);
        let (alu, constant) = match cond {
            Cond::BELOW => (with, 0),
            Cond::ABOVE_EQUAL => (against, -1),
            _ => {
                let byte = self.set_byte(cond);
                let bit = self.zero_extend(Size::Byte, Source::Any(byte));
                return Some(self.alu(if subtracts { Alu::Sub } else { Alu::Add }, size, value, Source::Any(bit)));
            }
        };
        Some(self.general(|result| {
            Inst::new(alu.rm_imm(size, constant)).reading(cond).rm_update(result, value).imm(constant)
        }))
    }

    fn subtract(&mut self, size: Size, left: Value, right: Value) -> VReg {
        if let Some(result) = self.add_carry(size, left, right, true) {
            return result;
        }
        if let Some(negated) = self.immediate(right).and_then(i32::checked_neg) {
            let left = self.reg(left);
            return self.add_constant(size, left, negated);
        }
        if let Some(constant @ (0 | -1)) = self.immediate(left) {
            let (right, form) = (self.reg(right), if constant == 0 { form::NEG } else { form::NOT });
            return self.general(|result| Inst::new(form.sized(size)).rm_update(result, right));
        }
        let (left, right) = (self.owned(left), self.source_at(right, size));
        self.alu(Alu::Sub, size, left, right)
    }

    fn multiply(&mut self, size: Size, left: Value, right: Value) -> VReg {
        let (left, right) = self.commuted(left, right);
        if let Some(result) =
            self.func.as_bits(right).and_then(|factor| self.multiply_by_shifts(size, left, factor as u64))
        {
            return result;
        }
        if let Some(factor) = self.immediate(right) {
            let form = if i8::try_from(factor).is_ok() { form::IMUL_IMM8 } else { form::IMUL_IMM };
            let source = self.source_at(left, size);
            return self.general(|result| Inst::new(form.sized(size)).reg_def(result).rm(source).imm(factor));
        }
        let (left, right) = (self.reg(left), self.source_at(right, size));
        self.general(|result| Inst::new(form::IMUL.sized(size)).reg_update(result, left).rm(right))
    }

    /// Multiplies in at most two steps of one cycle, where `imul` takes three.
    fn multiply_by_shifts(&mut self, size: Size, value: Value, factor: u64) -> Option<VReg> {
        let is_step = |factor: u64| factor > 1 && factor.is_power_of_two() || matches!(factor, 3 | 5 | 9);
        let step = |this: &mut Self, value: VReg, factor: u64| match factor {
            3 | 5 | 9 => this.lea(
                size,
                Address { base: Base::Register(value), index: Some((value, factor.ilog2() as u8)), offset: 0 },
            ),
            _ => this.shift_by(Shift::Shl, size, value, factor.ilog2()),
        };
        if let Some(field) = factor.is_power_of_two().then(|| self.scaled_field(value, factor.ilog2())).flatten() {
            return Some(field);
        }
        if is_step(factor) {
            let value = self.reg(value);
            return Some(step(self, value, factor));
        }
        if !self.prefers_speed() || !(6..1 << 31).contains(&factor) {
            return None;
        }
        if let Some(first) =
            [3, 5, 9].into_iter().find(|&first| factor.is_multiple_of(first) && is_step(factor / first))
        {
            let value = self.reg(value);
            let partial = step(self, value, first);
            return Some(step(self, partial, factor / first));
        }
        let (power, alu) =
            [(factor - 1, Alu::Add), (factor + 1, Alu::Sub)].into_iter().find(|near| near.0.is_power_of_two())?;
        let value = self.reg(value);
        let shifted = step(self, value, power);
        Some(match alu {
            Alu::Add => self.add_registers(size, shifted, Source::Any(value)),
            _ => self.alu(alu, size, shifted, Source::Any(value)),
        })
    }

    fn multiply_high(&mut self, size: Size, signed: bool, left: Value, right: Value) -> VReg {
        let func = self.func;
        let is_low_half = |&op: &Op| func.opcode(op) == Opcode::Mul && func.operands(op) == [left, right];
        let product = func.previous_op(self.root).filter(is_low_half).filter(|_| size == Size::Quad);
        let (left, right) =
            if self.func.as_constant(right).is_some() { (right, left) } else { self.commuted(left, right) };
        let (left, right, low) = (self.owned(left), self.source(right), self.fresh(Type::I64));
        if let Some(product) = product {
            // The instruction gives both halves, so the `mul` just before needs none of its own.
            self.define(func.result(product), low);
            self.registers[func.result(product)] = None;
        }
        let inst = Inst::new(if signed { form::IMUL_WIDE } else { form::MUL_WIDE }.sized(size)).rm(right);
        self.general(|high| {
            inst.fixed_use(left, general(RAX)).fixed_def(low, general(RAX)).fixed_def(high, general(RDX))
        })
    }

    fn divide(&mut self, size: Size, opcode: Opcode, dividend: Value, divisor: Value) -> VReg {
        let signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
        let divisor = if self.size(divisor) == size {
            self.source(divisor)
        } else {
            Source::Any(self.widened(divisor, size, signed))
        };
        let low = self.widened(dividend, size, signed);
        let (low, high) = if signed {
            // It gives back the low half, which then need not be kept anywhere else.
            let (same, extend) = (self.fresh(Type::I64), Inst::new(form::CDQ.sized(size)).fixed_use(low, general(RAX)));
            (same, self.general(|high| extend.fixed_def(same, general(RAX)).fixed_def(high, general(RDX))))
        } else {
            (low, self.number(0))
        };
        let (quotient, remainder) = (self.fresh(Type::I64), self.fresh(Type::I64));
        let inst = Inst::new(if signed { form::IDIV } else { form::DIV }.sized(size)).rm(divisor);
        let inst = inst.fixed_use(low, general(RAX)).fixed_use(high, general(RDX));
        self.emit(inst.fixed_def(quotient, general(RAX)).fixed_def(remainder, general(RDX)));
        if matches!(opcode, Opcode::UDiv | Opcode::SDiv) { quotient } else { remainder }
    }

    /// The minimum or maximum: one operand, replaced by the other if `replaces` holds of the two.
    fn extreme(&mut self, replaces: IntPredicate, left: Value, right: Value) -> VReg {
        let (ty, size) = (self.func.ty(left), self.size(left));
        let (kept, other) = self.commuted(left, right);
        let (kept, other) = (self.reg(kept), self.reg(other));
        let (cond, first, second) = match replaces {
            IntPredicate::Ugt => (Cond::BELOW, other, kept),
            _ => (super::condition::cond_of(replaces), kept, other),
        };
        self.emit(Inst::new(Alu::Cmp.reg_rm(size)).reg_use(first).rm(Source::Any(second)));
        self.move_if(ty, cond, kept, Source::Any(other))
    }
}
