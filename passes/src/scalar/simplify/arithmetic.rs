//! Sums, products, quotients, minima and maxima of integers.

use super::rules::{Rules, all_ones, sign_bit};
use crate::scalar::range::{Range, is_tracked};
use hopt_ir::eval::Operation;
use hopt_ir::{Attr, Flags, IntPredicate, Opcode, Type, Value, sign_extend};

/// The result of a binary operation on numbers; none for poison.
pub(super) fn compute(opcode: Opcode, flags: Flags, ty: Type, left: u128, right: u128) -> Option<u128> {
    Operation::new(opcode, flags, Attr::None, ty, ty)?.apply(&[&[Some(left)], &[Some(right)]]).ok()?[0]
}

impl Rules<'_> {
    pub(super) fn arithmetic(&mut self) -> Option<Value> {
        use Opcode::*;
        let [left, right] = self.operand_array(self.op);
        match self.opcode(self.op) {
            Add => self.add(left, right),
            Sub => self.subtract(left, right),
            Mul => self.multiply(left, right),
            UDiv | SDiv | URem | SRem => self.divide(left, right),
            SMin | SMax | UMin | UMax => self.extreme(left, right),
            _ => None,
        }
    }

    /// `(x op a) op b` is `x op (a op b)`, for an associative operation and numbers.
    pub(super) fn gather_numbers(&mut self, left: Value, right: Value) -> Option<Value> {
        let (opcode, ty) = (self.opcode(self.op), self.result_type());
        let (second, (inner, first)) = (self.as_bits(right)?, self.with_number(left, opcode)?);
        let mut flags = self.flags(self.op) & self.flags_of(left);
        for flag in [Flags::NSW, Flags::NUW] {
            if flags.contains(flag) && compute(opcode, flag, ty, first, second).is_none() {
                flags = flags.without(flag);
            }
        }
        let gathered = compute(opcode, Flags::NONE, ty, first, second)?;
        Some(self.binary_number(opcode, flags, inner, gathered))
    }

    /// `(x op a) op y` is `(x op y) op a`, which may meet another number. It would cost `nsw` and `nuw`.
    pub(super) fn lift_number(&mut self, left: Value, right: Value) -> Option<Value> {
        let opcode = self.opcode(self.op);
        let (inner, number, other) = [(left, right), (right, left)].into_iter().find_map(|(one, other)| {
            let (inner, number) = self.with_number(one, opcode)?;
            let meets_another = self.with_number(other, opcode).is_some_and(|_| self.is_used_once(other))
                || matches!(*self.uses(self.result(self.op)), [only] if self.opcode(only.op) == opcode && self.as_bits(self.operand(only.op, 1)).is_some());
            let keeps_promises = !(self.flags(self.op) & self.flags_of(one)).contains(Flags::NSW);
            (self.is_used_once(one) && self.as_constant(other).is_none() && meets_another && keeps_promises).then_some((inner, number, other))
        })?;
        let variable = self.binary(opcode, inner, other);
        Some(self.binary_number(opcode, Flags::NONE, variable, number))
    }

    fn add(&mut self, left: Value, right: Value) -> Option<Value> {
        let ty = self.result_type();
        if ty == Type::I1 {
            return Some(self.binary(Opcode::Xor, left, right));
        }
        if let Some(number) = self.as_bits(right) {
            if number == 0 {
                return Some(left);
            }
            let minuend =
                self.parts(left, Opcode::Sub).and_then(|(first, second)| Some((self.as_bits(first)?, second)));
            if let Some((minuend, inner)) = minuend.or_else(|| Some((all_ones(ty), self.complemented(left)?))) {
                let minuend = self.number(minuend.wrapping_add(number));
                return Some(self.binary(Opcode::Sub, minuend, inner));
            }
            if let Some((inner, bits)) =
                self.with_number(left, Opcode::Or).filter(|_| self.flags_of(left).contains(Flags::DISJOINT))
            {
                let sum = self.binary_number(Opcode::Add, Flags::NO_WRAP, inner, bits);
                return Some(self.build.binary_with(Opcode::Add, self.build.func.flags(self.op), sum, right));
            }
            return self.gather_numbers(left, right);
        }
        for (one, other) in [(left, right), (right, left)] {
            if let Some(inner) = self.negated(other) {
                return Some(self.binary(Opcode::Sub, one, inner));
            }
            if let Some((minuend, _)) = self.parts(one, Opcode::Sub).filter(|parts| parts.1 == other) {
                return Some(minuend);
            }
        }
        self.common_factor(left, right)
            .or_else(|| self.rotation(left, right))
            .or_else(|| self.gather_bytes())
            .or_else(|| self.lift_number(left, right))
    }

    /// `value` as something times a number.
    fn as_multiple(&self, value: Value) -> (Value, u128) {
        let shifted = || self.shifted(value, Opcode::Shl).map(|(inner, amount)| (inner, 1 << amount));
        self.with_number(value, Opcode::Mul).or_else(shifted).filter(|_| self.is_used_once(value)).unwrap_or((value, 1))
    }

    /// `x * a + x * b` is `x * (a + b)`, and likewise for a difference.
    fn common_factor(&mut self, left: Value, right: Value) -> Option<Value> {
        let ((first, a), (second, b)) = (self.as_multiple(left), self.as_multiple(right));
        let (opcode, ty) = (self.opcode(self.op), self.result_type());
        (first == second && ty.bits() > 2).then_some(())?;
        let holds_throughout =
            [left, right].iter().all(|&term| term == first || self.flags_of(term).contains(Flags::NSW));
        let is_exact = holds_throughout && (a | b) < sign_bit(ty) && compute(opcode, Flags::NSW, ty, a, b).is_some();
        let flags = if is_exact { self.flags(self.op) & Flags::NSW } else { Flags::NONE };
        Some(self.binary_number(Opcode::Mul, flags, first, compute(opcode, Flags::NONE, ty, a, b)?))
    }

    fn subtract(&mut self, left: Value, right: Value) -> Option<Value> {
        let (ty, flags) = (self.result_type(), self.flags(self.op));
        if left == right {
            return Some(self.number(0));
        }
        if ty == Type::I1 {
            return Some(self.binary(Opcode::Xor, left, right));
        }
        if let Some(number) = self.as_bits(right) {
            let flags = if number == sign_bit(ty) { Flags::NONE } else { flags & Flags::NSW };
            return Some(self.binary_number(Opcode::Add, flags, left, number.wrapping_neg()));
        }
        if let Some(inner) = self.negated(right) {
            return Some(self.binary(Opcode::Add, left, inner));
        }
        if let Some((_, inner)) = self.parts(right, Opcode::Sub).filter(|parts| parts.0 == left) {
            return Some(inner);
        }
        if let Some((_, inner)) = self.parts(left, Opcode::Sub).filter(|parts| parts.0 == right) {
            return Some(self.negate(inner));
        }
        if let Some((minuend, (inner, number))) = self.as_bits(left).zip(self.with_number(right, Opcode::Add)) {
            let is_exact = (flags & self.flags_of(right)).contains(Flags::NSW)
                && compute(Opcode::Sub, Flags::NSW, ty, minuend, number).is_some();
            let minuend = self.number(minuend.wrapping_sub(number));
            return Some(self.build.binary_with(
                Opcode::Sub,
                if is_exact { Flags::NSW } else { Flags::NONE },
                minuend,
                inner,
            ));
        }
        if let Some((first, second)) =
            self.parts(right, Opcode::Sub).filter(|_| self.as_bits(left) == Some(0) && self.is_used_once(right))
        {
            return Some(self.binary(Opcode::Sub, second, first));
        }
        if let Some((first, second)) = self.inner(left, Opcode::PtrToInt).zip(self.inner(right, Opcode::PtrToInt)) {
            return self.pointer_difference(first, second);
        }
        self.cancel_terms(left, right).or_else(|| self.common_factor(left, right))
    }

    /// `(x + a) - (x + b)` is `a - b`, where `a` or `b` may be missing.
    fn cancel_terms(&mut self, left: Value, right: Value) -> Option<Value> {
        let readings = |value| {
            let sums = self.parts(value, Opcode::Add).map(|(a, b)| [(a, Some(b)), (b, Some(a))]);
            [(value, None)].into_iter().chain(sums.into_iter().flatten())
        };
        let (a, b) =
            readings(left).find_map(|(x, a)| readings(right).find(|other| other.0 == x).map(|other| (a, other.1)))?;
        Some(match (a, b) {
            (Some(a), Some(b)) => self.binary(Opcode::Sub, a, b),
            (None, Some(b)) => self.negate(b),
            (a, None) => a?,
        })
    }

    fn pointer_difference(&mut self, first: Value, second: Value) -> Option<Value> {
        if let Some(((one, a), (other, b))) = self.as_address(first).zip(self.as_address(second)) {
            return (one == other).then_some(a.wrapping_sub(b)).map(|distance| self.number(distance as u128));
        }
        let readings = |pointer| {
            [(pointer, None)]
                .into_iter()
                .chain(self.as_ptradd(pointer).map(|(base, index, scale)| (base, Some((index, scale)))))
        };
        let steps =
            readings(first).find_map(|(x, a)| readings(second).find(|other| other.0 == x).map(|other| [a, other.1]))?;
        let [a, b] = steps.map(|step| match step {
            Some((index, scale)) => self.binary_number(Opcode::Mul, Flags::NONE, index, scale as u128),
            None => self.number(0),
        });
        Some(self.binary(Opcode::Sub, a, b))
    }

    fn multiply(&mut self, left: Value, right: Value) -> Option<Value> {
        let (ty, flags) = (self.result_type(), self.flags(self.op));
        let Some(number) = self.as_bits(right) else { return self.lift_number(left, right) };
        Some(match number {
            0 => right,
            1 => left,
            _ if number == all_ones(ty) => {
                let negation = self.negate(left);
                self.build.flagged(negation, flags & Flags::NSW)
            }
            _ if self.with_number(left, Opcode::Mul).is_some() => self.gather_numbers(left, right)?,
            _ if number.is_power_of_two() => {
                let flags = if number == sign_bit(ty) { flags.without(Flags::NSW) } else { flags };
                self.binary_number(Opcode::Shl, flags, left, number.ilog2().into())
            }
            _ => {
                let (inner, amount) = self.shifted(left, Opcode::Shl)?;
                let is_exact = compute(Opcode::Shl, Flags::NSW, ty, number, amount.into()).is_some();
                let flags = if is_exact { flags & self.flags_of(left) & Flags::NSW } else { Flags::NONE };
                self.binary_number(Opcode::Mul, flags, inner, number << amount)
            }
        })
    }

    fn divide(&mut self, left: Value, right: Value) -> Option<Value> {
        use Opcode::*;
        let (opcode, ty, flags) = (self.opcode(self.op), self.result_type(), self.flags(self.op));
        let (is_signed, is_quotient) = (matches!(opcode, SDiv | SRem), matches!(opcode, UDiv | SDiv));
        if is_signed && self.known(left).is_non_negative() && self.known(right).is_non_negative() {
            return Some(self.build.binary_with(if is_quotient { UDiv } else { URem }, flags, left, right));
        }
        let Some(divisor) = self.as_bits(right) else {
            let (_, amount) = self.parts(right, Shl).filter(|parts| !is_signed && self.as_bits(parts.0) == Some(1))?;
            if is_quotient {
                return Some(self.binary(LShr, left, amount));
            }
            let mask = self.binary_number(Add, Flags::NONE, right, u128::MAX);
            return Some(self.binary(And, left, mask));
        };
        let exponent = (divisor.is_power_of_two() && (!is_signed || divisor != sign_bit(ty))).then(|| divisor.ilog2());
        let is_multiple = self.with_number(left, Mul).filter(|&(_, factor)| {
            factor == divisor
                && divisor != 0
                && self.flags_of(left).contains(if is_signed { Flags::NSW } else { Flags::NUW })
        });
        Some(match (opcode, exponent) {
            (UDiv | SDiv, Some(0)) => left,
            (URem | SRem, Some(0)) => self.number(0),
            (UDiv, Some(exponent)) => self.binary_number(LShr, flags, left, exponent.into()),
            (URem, Some(_)) => self.binary_number(And, Flags::NONE, left, divisor - 1),
            (SDiv, Some(exponent)) if flags.contains(Flags::EXACT) => {
                self.binary_number(AShr, flags, left, exponent.into())
            }
            (SDiv, _) if sign_extend(divisor, ty.bits()) == -1 => self.negate(left),
            (UDiv | SDiv, _) => is_multiple?.0,
            _ => is_multiple.map(|_| self.number(0))?,
        })
    }

    fn extreme(&mut self, left: Value, right: Value) -> Option<Value> {
        let opcode = self.opcode(self.op);
        let picks_left = match opcode {
            Opcode::SMin => IntPredicate::Sle,
            Opcode::SMax => IntPredicate::Sge,
            Opcode::UMin => IntPredicate::Ule,
            _ => IntPredicate::Uge,
        };
        for (one, other) in [(left, right), (right, left)] {
            let includes_other = self.parts(one, opcode).is_some_and(|parts| parts.0 == other || parts.1 == other);
            let wins = || {
                is_tracked(self.ty(one))
                    && Range::of(self, one).decides(picks_left, Range::of(self, other)) == Some(true)
            };
            if one == other || includes_other || wins() {
                return Some(one);
            }
        }
        self.gather_numbers(left, right).or_else(|| {
            let ((kind, first), (other_kind, second)) = (self.extension(left)?, self.extension(right)?);
            (kind == other_kind && self.ty(first) == self.ty(second) && self.ty(first) != Type::I1).then_some(())?;
            let narrow = match (kind, opcode) {
                (Opcode::ZExt, Opcode::SMin) => Opcode::UMin,
                (Opcode::ZExt, Opcode::SMax) => Opcode::UMax,
                _ => opcode,
            };
            let result = self.binary(narrow, first, second);
            Some(self.resize(result, kind == Opcode::SExt))
        })
    }

    pub(super) fn unary(&mut self) -> Option<Value> {
        let operand = self.operand(self.op, 0);
        match self.opcode(self.op) {
            Opcode::Bswap => self.inner(operand, Opcode::Bswap),
            _ if self.known(operand).is_non_negative() || self.inner(operand, Opcode::Abs).is_some() => Some(operand),
            _ => self.negated(operand).map(|inner| self.build.unary(Opcode::Abs, inner)),
        }
    }
}
