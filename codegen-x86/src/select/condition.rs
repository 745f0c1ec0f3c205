//! Comparisons, and what reads their outcome from the flags.

use super::Selector;
use crate::isa::{Alu, Cond, Size, form};
use crate::isa::{RAX, RDX};
use crate::mir::{Inst, Kind, Source, general};
use hopt_ir::{Attr, FloatPredicate, IntPredicate, Op, Opcode, Shape, Type, Value};
use regalloc2::VReg;

/// How many uses of an operand to search for the sum that an overflow test belongs to.
const SIBLING_SEARCH: usize = 8;

pub(super) fn cond_of(predicate: IntPredicate) -> Cond {
    match predicate {
        IntPredicate::Eq => Cond::EQUAL,
        IntPredicate::Ne => Cond::NOT_EQUAL,
        IntPredicate::Slt => Cond::LESS,
        IntPredicate::Sle => Cond::LESS_EQUAL,
        IntPredicate::Sgt => Cond::GREATER,
        IntPredicate::Sge => Cond::GREATER_EQUAL,
        IntPredicate::Ult => Cond::BELOW,
        IntPredicate::Ule => Cond::BELOW_EQUAL,
        IntPredicate::Ugt => Cond::ABOVE,
        IntPredicate::Uge => Cond::ABOVE_EQUAL,
    }
}

impl Selector<'_> {
    /// Whether `op` has its result in the flags.
    pub(super) fn is_test(&self, op: Op) -> bool {
        matches!(self.func.opcode(op).shape(), Shape::Compare | Shape::Overflow)
    }

    /// Whether `value` is the result of a test in this block, and has no other use.
    pub(super) fn is_sole_test(&self, value: Value) -> bool {
        self.sole_def(value).is_some_and(|op| self.is_test(op))
    }

    /// Sets the flags, and returns the condition under which the `i1` `value` is true.
    pub(super) fn condition(&mut self, mut value: Value) -> Cond {
        let func = self.func;
        let mut inverted = false;
        while let Some(op) = func.def_op(value) {
            match *func.operands(op) {
                [operand] if matches!(func.opcode(op), Opcode::Freeze | Opcode::Guard) => value = operand,
                [operand, one] if func.opcode(op) == Opcode::Xor && func.as_bits(one) == Some(1) => {
                    (value, inverted) = (operand, !inverted);
                }
                _ => break,
            }
        }
        let cond = match func.def_op(value) {
            Some(op) if self.is_test(op) && self.pays_to_test_here(op) => self.test_of(op),
            Some(op) if func.opcode(op) == Opcode::Trunc => {
                let source = self.source(func.operand(op, 0));
                self.emit(Inst::new(form::TEST_IMM.sized(Size::Byte)).rm(source).imm(1));
                Cond::NOT_EQUAL
            }
            _ => {
                self.compare_with_zero(value, true);
                Cond::NOT_EQUAL
            }
        };
        if inverted { cond.inverse() } else { cond }
    }

    /// A comparison is repeated where it is used, unless that would keep more values live than its result does.
    fn pays_to_test_here(&self, op: Op) -> bool {
        let func = self.func;
        let is_cheap = func.opcode(op) == Opcode::ICmp;
        let has_one_input = self.immediate(func.operand(op, 1)).is_some();
        func.block_of(op) == self.block || is_cheap && (has_one_input || self.is_local_to_loop(func.result(op)))
    }

    /// Sets the flags by a comparison or an overflow test.
    pub(super) fn test_of(&mut self, op: Op) -> Cond {
        let [left, right] = self.func.operand_array(op);
        match *self.func.attr(op) {
            Attr::IntPredicate(predicate) => self.compare(predicate, left, right),
            Attr::FloatPredicate(predicate) => self.compare_floats(predicate, left, right),
            _ => self.overflow(op, left, right),
        }
    }

    /// Unsigned comparisons come out as the carry where they can, which is the cheapest flag to use.
    pub(super) fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Cond {
        use IntPredicate::*;
        let size = self.size(left);
        let swaps = match (self.immediate(left), self.immediate(right)) {
            (None, None) => matches!(predicate, Ugt | Ule),
            (_, right) => right.is_none(),
        };
        let (predicate, left, right) =
            if swaps { (predicate.swapped(), right, left) } else { (predicate, left, right) };
        let Some(constant) = self.immediate(right) else {
            if self.foldable_load(right).is_none()
                && let Some(address) = self.folded_load(left)
            {
                let right = self.reg(right);
                self.emit(Inst::new(Alu::Cmp.rm_reg(size)).reg_use(right).rm(address));
            } else {
                let (left, right) = (self.reg(left), self.source(right));
                self.emit(Inst::new(Alu::Cmp.reg_rm(size)).reg_use(left).rm(right));
            }
            return cond_of(predicate);
        };
        let against_zero = match (predicate, constant) {
            (Eq | Ule, 0) | (Ult, 1) => Some(Cond::EQUAL),
            (Ne | Ugt, 0) | (Uge, 1) => Some(Cond::NOT_EQUAL),
            (Slt, 0) | (Sle, -1) => Some(Cond::SIGN),
            (Sge, 0) | (Sgt, -1) => Some(Cond::NO_SIGN),
            (Sgt, 0) | (Sge, 1) => Some(Cond::GREATER),
            (Sle, 0) | (Slt, 1) => Some(Cond::LESS_EQUAL),
            _ => None,
        };
        if let Some(cond) = against_zero {
            return self.test_bits(left, cond).unwrap_or_else(|| {
                self.compare_with_zero(left, cond == Cond::EQUAL || cond == Cond::NOT_EQUAL);
                cond
            });
        }
        let (predicate, constant) = match (predicate, constant) {
            (_, -1 | i32::MAX) => (predicate, constant),
            (Ugt, _) => (Uge, constant + 1),
            (Ule, _) => (Ult, constant + 1),
            unchanged => unchanged,
        };
        let left = self.source(left);
        self.emit(Inst::new(Alu::Cmp.rm_imm(size, constant)).rm(left).imm(constant));
        cond_of(predicate)
    }

    fn compare_with_zero(&mut self, value: Value, is_equality: bool) {
        let size = self.size(value);
        let inst = match self.folded_load(value) {
            Some(address) => Inst::new(Alu::Cmp.rm_imm(size, 0)).rm(address),
            // The instruction that computed the value may have set the flags for its whole register.
            None if is_equality && !self.unextended[value] => test_register(size.widened(), self.reg(value)),
            None => test_register(size, self.reg(value)),
        };
        self.emit(inst);
    }

    /// Compares `value` with zero without computing it, if it is an `and`.
    fn test_bits(&mut self, value: Value, cond: Cond) -> Option<Cond> {
        let func = self.func;
        let [left, right] = self.sole(value, Opcode::And)?;
        let size = self.size(value);
        if cond == Cond::EQUAL || cond == Cond::NOT_EQUAL {
            let by_carry = if cond == Cond::EQUAL { Cond::ABOVE_EQUAL } else { Cond::BELOW };
            if let Some((bits, position)) = self.as_bit_test(left, right).or_else(|| self.as_bit_test(right, left)) {
                let (bits, position) = (self.reg(bits), self.shift_count(position, size));
                self.emit(Inst::new(form::BT.sized(size.widened())).reg_use(position).rm(Source::Register(bits)));
                return Some(by_carry);
            }
            if let Some(mask @ 1..) = func.as_bits(right) {
                let byte = mask.trailing_zeros() / 8;
                let inst = if mask >> (8 * byte) < 256
                    && let Some(address) = self.folded_load(left)
                {
                    Inst::new(form::TEST_IMM.sized(Size::Byte))
                        .rm(address.plus(byte as i32))
                        .imm((mask >> (8 * byte)) as u8)
                } else if let Ok(mask) = u32::try_from(mask) {
                    let size = if mask < 256 { Size::Byte } else { Size::Long };
                    Inst::new(form::TEST_IMM.sized(size)).rm(self.source_at(left, size)).imm(mask)
                } else if mask.is_power_of_two() {
                    let bits = Source::Any(self.reg(left));
                    self.emit(Inst::new(form::BT_IMM.sized(size)).rm(bits).imm(mask.ilog2()));
                    return Some(by_carry);
                } else {
                    self.test_pair(size, left, right)
                };
                self.emit(inst);
                return Some(cond);
            }
        }
        let inst = self.test_pair(size, left, right);
        self.emit(inst);
        Some(cond)
    }

    fn test_pair(&mut self, size: Size, left: Value, right: Value) -> Inst {
        let (left, right) = self.commuted(left, right);
        match self.immediate(right) {
            Some(mask) => Inst::new(form::TEST_IMM.sized(size)).rm(self.source(left)).imm(mask),
            None => Inst::new(form::TEST.sized(size)).reg_use(self.reg(left)).rm(self.source(right)),
        }
    }

    /// The bits and position of `shifted & other`, if that picks one bit by a variable position.
    fn as_bit_test(&self, shifted: Value, other: Value) -> Option<(Value, Value)> {
        let is_one = |value| self.func.as_bits(value) == Some(1);
        let found = match (self.sole(shifted, Opcode::LShr), self.sole(shifted, Opcode::Shl)) {
            (Some([bits, position]), _) if is_one(other) => (bits, position),
            (_, Some([one, position])) if is_one(one) => (other, position),
            _ => return None,
        };
        self.func.as_constant(found.1).is_none().then_some(found)
    }

    fn overflow(&mut self, op: Op, left: Value, right: Value) -> Cond {
        let size = self.size(left);
        match self.func.opcode(op) {
            Opcode::USubOverflow => return self.compare(IntPredicate::Ult, left, right),
            Opcode::UAddOverflow if let Some(sum) = self.earlier_sum(op, left, right) => {
                return self.compare(IntPredicate::Ult, sum, left);
            }
            _ => {}
        }
        let (first, second) = (self.reg(left), self.reg(right));
        let inst = match self.func.opcode(op) {
            Opcode::SSubOverflow => Inst::new(Alu::Cmp.reg_rm(size)).reg_use(first),
            Opcode::SMulOverflow => Inst::new(form::IMUL.sized(size)).reg_update(self.fresh(Type::I64), first),
            Opcode::UMulOverflow => Inst::new(form::MUL_WIDE.sized(size))
                .fixed_use(first, general(RAX))
                .fixed_def(self.fresh(Type::I64), general(RAX))
                .fixed_def(self.fresh(Type::I64), general(RDX)),
            _ => Inst::new(Alu::Add.reg_rm(size)).reg_update(self.fresh(Type::I64), first),
        };
        self.emit(inst.rm(Source::Any(second)));
        if self.func.opcode(op) == Opcode::UAddOverflow { Cond::BELOW } else { Cond::OVERFLOW }
    }

    /// `left + right`, if this block computes it before the operation being selected.
    fn earlier_sum(&self, test: Op, left: Value, right: Value) -> Option<Value> {
        let func = self.func;
        let is_sum = |&op: &Op| func.opcode(op) == Opcode::Add && func.operands(op) == func.operands(test);
        let is_earlier = |&op: &Op| func.block_of(op) == self.block && func.comes_before(op, self.root);
        let variable = if func.as_constant(left).is_some() { right } else { left };
        func.users(variable).take(SIBLING_SEARCH).filter(is_sum).find(is_earlier).map(|op| func.result(op))
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Cond {
        use FloatPredicate::*;
        // An unordered outcome sets the zero, parity and carry flags, so only "above" is false for it.
        let swaps = matches!(predicate, Olt | Ole | Ugt | Uge);
        let (predicate, left, right) =
            if swaps { (predicate.swapped(), right, left) } else { (predicate, left, right) };
        if matches!(predicate, True | False) {
            let zero = self.number(0);
            self.emit(test_register(Size::Long, zero));
            return if predicate == True { Cond::EQUAL } else { Cond::NOT_EQUAL };
        }
        let ty = self.func.ty(left);
        if ty == Type::F80 {
            self.compare_extended(left, right);
        } else {
            let (left, right) = (self.reg(left), self.source(right));
            self.emit(Inst::new(self.scalar(form::UCOMISS, ty)).reg_use(left).rm(right));
        }
        match predicate {
            Ogt => Cond::ABOVE,
            Oge => Cond::ABOVE_EQUAL,
            Ult => Cond::BELOW,
            Ule => Cond::BELOW_EQUAL,
            One => Cond::NOT_EQUAL,
            Ueq => Cond::EQUAL,
            Uno => Cond::PARITY,
            Ord => Cond::PARITY.inverse(),
            Une => Cond::NOT_EQUAL_OR_PARITY,
            _ => Cond::NOT_EQUAL_OR_PARITY.inverse(),
        }
    }

    /// A register whose low byte says whether `cond` holds.
    pub(super) fn set_byte(&mut self, cond: Cond) -> VReg {
        if !cond.is_compound() {
            return self.general(|result| Inst::new(form::SET.when(cond)).reading(cond).rm_def(result));
        }
        let (tests, negated) = cond.alternatives();
        let bytes: Vec<VReg> = tests.map(|test| self.set_byte(if negated { test.inverse() } else { test })).collect();
        self.alu(if negated { Alu::And } else { Alu::Or }, Size::Long, bytes[0], Source::Any(bytes[1]))
    }

    /// A whole register that is 1 if the `i1` `value` is true, else 0.
    pub(super) fn truth(&mut self, value: Value) -> VReg {
        let zero = self.number(0);
        let cond = self.condition(value);
        self.set_low_byte(zero, cond)
    }

    /// Writes 0 or 1 into the register `zero`.
    pub(super) fn set_low_byte(&mut self, zero: VReg, cond: Cond) -> VReg {
        if cond.is_compound() {
            let byte = self.set_byte(cond);
            return self.zero_extend(Size::Byte, Source::Any(byte));
        }
        self.general(|result| Inst::new(form::SET.when(cond)).reading(cond).rm_update(result, zero))
    }

    pub(super) fn select_value(&mut self, op: Op) -> VReg {
        let [condition, if_true, if_false] = self.func.operand_array(op);
        let ty = self.func.ty(if_true);
        if let Some(result) =
            self.select_by_mask(condition, if_true, if_false).or_else(|| self.low_bits(condition, if_true, if_false))
        {
            return result;
        }
        let keeps_true = self.commuted(if_false, if_true).0 != if_false;
        // A constant is better made in the result than copied to it.
        let keeps_true = match (self.func.as_constant(if_true), self.func.as_constant(if_false)) {
            (Some(_), None) if !self.dies_here(if_false) => true,
            (None, Some(_)) if !self.dies_here(if_true) => false,
            _ => keeps_true,
        };
        let (kept, moved) = if keeps_true { (if_true, if_false) } else { (if_false, if_true) };
        let kept = self.owned(kept);
        let size = self.size(moved).widened();
        let moved =
            if self.is_general(moved) { self.source_at(moved, size) } else { Source::Register(self.reg(moved)) };
        let cond = self.condition(condition);
        self.move_if(ty, if keeps_true { cond.inverse() } else { cond }, kept, moved)
    }

    /// `moved` if `cond` holds, else `kept`.
    pub(super) fn move_if(&mut self, ty: Type, cond: Cond, kept: VReg, moved: Source) -> VReg {
        let is_general = kept.class() == regalloc2::RegClass::Int;
        let (tests, negated) = cond.alternatives();
        if negated {
            let moved = match moved {
                Source::Any(register) | Source::Register(register) => register,
                Source::Memory(address) => self.zero_extend(Size::of(ty), address.into()),
            };
            return self.move_if(ty, cond.inverse(), moved, Source::Register(kept));
        }
        tests.fold(kept, |kept, test| {
            let inst = match is_general {
                true => Inst::new(form::CMOV.when(test).sized(Size::of(ty).widened())),
                false => Inst::of(Kind::MoveIf).imm(ty.bytes() as u32),
            };
            self.produce(ty, |result| inst.reading(test).reg_update(result, kept).rm(moved))
        })
    }
}

/// `test value, value`
pub(super) fn test_register(size: Size, value: VReg) -> Inst {
    let inst = Inst::new(form::TEST.sized(size)).rm(Source::Register(value));
    Inst { reg: Some(0), ..inst }
}
