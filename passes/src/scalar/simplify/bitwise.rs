//! Logic, shifts and rotations.

use super::arithmetic::compute;
use super::rules::{Rules, all_ones};
use crate::scalar::conditions::{comparison, implied};
use crate::scalar::range::{Range, is_tracked};
use hopt_ir::{Attr, Flags, IntPredicate, Opcode, Type, Value, truncate};

impl Rules<'_> {
    pub(super) fn bitwise(&mut self) -> Option<Value> {
        let [left, right] = self.operand_array(self.op);
        if let Some(bits) = self.known(self.result(self.op)).constant() {
            return Some(self.number(bits));
        }
        match (self.opcode(self.op), self.as_bits(right)) {
            (Opcode::Shl | Opcode::LShr | Opcode::AShr, _) => self.shift(left, right),
            (Opcode::And, Some(mask)) => self.gather_numbers(left, right).or_else(|| self.mask(left, mask)),
            (_, Some(0)) => Some(left),
            (Opcode::Or, Some(bits)) if bits & !self.known(left).ones == 0 => Some(left),
            (Opcode::Xor, Some(bits)) if bits == all_ones(self.result_type()) => {
                self.gather_numbers(left, right).or_else(|| self.complement(left))
            }
            (_, Some(_)) => self.gather_numbers(left, right),
            (opcode, None) => self.logic(opcode, left, right),
        }
    }

    fn mask(&mut self, value: Value, mask: u128) -> Option<Value> {
        if self.known(value).possible() & !mask == 0 {
            return Some(value);
        }
        let simpler = self.for_bits(value, mask)?;
        Some(self.binary_number(Opcode::And, Flags::NONE, simpler, mask))
    }

    /// Something simpler that agrees with `value` in the bits of `mask`.
    pub(super) fn for_bits(&mut self, value: Value, mask: u128) -> Option<Value> {
        use Opcode::*;
        let (op, ty) = (self.def_op(value)?, self.ty(value));
        // Carries only go upward.
        let reach = truncate(u128::MAX, 128 - mask.leading_zeros());
        match (self.opcode(op), self.operands(op)) {
            (Load | LShr, _) => self.narrow_unit(value, mask),
            (Or | Xor, &[left, right]) if self.known(right).possible() & mask == 0 => Some(left),
            (Or | Xor, &[left, right]) if self.known(left).possible() & mask == 0 => Some(right),
            (And, &[left, right]) if !self.known(right).ones & mask == 0 => Some(left),
            (Add | Sub, &[left, right]) if self.known(right).possible() & reach == 0 => Some(left),
            (SExt, &[inner]) if mask <= all_ones(self.ty(inner)) && self.is_used_once(value) => {
                Some(self.build.cast(ZExt, inner, ty))
            }
            (AShr, &[inner, amount])
                if self.is_used_once(value) && mask <= all_ones(ty) >> self.shifted(value, AShr)?.1 =>
            {
                Some(self.binary(LShr, inner, amount))
            }
            _ => None,
        }
    }

    fn complement(&mut self, value: Value) -> Option<Value> {
        let op = self.def_op(value).filter(|_| self.is_used_once(value))?;
        match (self.attr(op), self.operands(op)) {
            (&Attr::IntPredicate(predicate), &[left, right]) => Some(self.build.icmp(predicate.inverse(), left, right)),
            (&Attr::FloatPredicate(predicate), &[left, right]) => {
                Some(self.build.fcmp(predicate.inverse(), left, right))
            }
            _ => {
                let (inner, number) = self.with_number(value, Opcode::Add)?;
                let minuend = self.number(!number);
                Some(self.binary(Opcode::Sub, minuend, inner))
            }
        }
    }

    fn logic(&mut self, opcode: Opcode, left: Value, right: Value) -> Option<Value> {
        use Opcode::*;
        if left == right {
            return Some(if opcode == Xor { self.number(0) } else { left });
        }
        for (one, other) in [(left, right), (right, left)] {
            if self.complemented(one) == Some(other) {
                return Some(self.number(if opcode == And { 0 } else { u128::MAX }));
            }
            let rest = |inner| {
                let (first, second) = self.parts(one, inner)?;
                (first == other).then_some(second).or((second == other).then_some(first))
            };
            match opcode {
                Xor if rest(Xor).is_some() => return rest(Xor),
                And | Or if rest(opcode).is_some() => return Some(one),
                And | Or if rest(if opcode == And { Or } else { And }).is_some() => return Some(other),
                _ => {}
            }
        }
        if opcode != And
            && let Some(value) = self.rotation(left, right).or_else(|| self.gather_bytes())
        {
            return Some(value);
        }
        if opcode != Xor
            && let Some(value) = self.both_tests(left, right, opcode == And, true)
        {
            return Some(value);
        }
        self.factor_out(opcode, left, right).or_else(|| self.lift_number(left, right))
    }

    /// Does the logic first, where both operands are extended or masked alike.
    fn factor_out(&mut self, opcode: Opcode, left: Value, right: Value) -> Option<Value> {
        (self.is_used_once(left) && self.is_used_once(right)).then_some(())?;
        if let Some(((first, a), (second, b))) =
            self.with_number(left, Opcode::And).zip(self.with_number(right, Opcode::And))
        {
            let mask = compute(opcode, Flags::NONE, self.result_type(), a, b).filter(|_| first == second)?;
            return Some(self.binary_number(Opcode::And, Flags::NONE, first, mask));
        }
        let ((kind, first), (other_kind, second)) = (self.extension(left)?, self.extension(right)?);
        (kind == other_kind && self.ty(first) == self.ty(second)).then_some(())?;
        let narrow = self.binary(opcode, first, second);
        Some(self.resize(narrow, kind == Opcode::SExt))
    }

    /// One test for `first && second`, or for `first || second`. Unless it is `strict`, `first` may hide poison in `second`.
    pub(super) fn both_tests(&mut self, first: Value, second: Value, is_and: bool, strict: bool) -> Option<Value> {
        let (one, other) = (comparison(self, first, is_and)?, comparison(self, second, is_and)?);
        match implied(self, one, other) {
            Some(true) => return Some(first),
            Some(false) => return Some(self.number((!is_and).into())),
            None if implied(self, other, one) == Some(true) && (strict || one.1 == other.1) => return Some(second),
            None => {}
        }
        let (value, ty) = (one.1, self.ty(one.1));
        (value == other.1 && ty.is_int() && is_tracked(ty) && self.is_used_once(first) && self.is_used_once(second))
            .then_some(())?;
        (!one.0.is_equality() && !other.0.is_equality() && one.0.is_signed() == other.0.is_signed()).then_some(())?;
        let tests = [(one.0, self.as_bits(one.2)?), (other.0, self.as_bits(other.2)?)];
        let range = tests
            .iter()
            .fold(Range::full(ty.bits()), |range, test| range.given(test.0, Range::constant(test.1, ty.bits())));
        let (low, high) = if one.0.is_signed() { range.signed } else { range.unsigned };
        let passes =
            |end: i128| tests.iter().all(|test| test.0.holds(truncate(end as u128, ty.bits()), test.1, ty.bits()));
        (passes(low) && passes(high)).then_some(())?;
        let distance = self.binary_number(Opcode::Sub, Flags::NONE, value, low as u128);
        Some(self.compare_number(
            if is_and { IntPredicate::Ule } else { IntPredicate::Ugt },
            distance,
            (high - low) as u128,
        ))
    }

    /// Two shifts of one value whose amounts add up to the width.
    pub(super) fn rotation(&mut self, left: Value, right: Value) -> Option<Value> {
        let (ty, width) = (self.result_type(), u128::from(self.result_type().bits()));
        let shifts = |(up, down)| Some((self.parts(up, Opcode::Shl)?, self.parts(down, Opcode::LShr)?));
        let ((value, up), (other, down)) = [(left, right), (right, left)].into_iter().find_map(shifts)?;
        (value == other && matches!(width, 8 | 16 | 32 | 64)).then_some(())?;
        let narrow =
            |amount| self.inner(amount, Opcode::ZExt).filter(|&inner| self.ty(inner).bits() >= 8).unwrap_or(amount);
        let unmasked =
            |amount| self.with_number(amount, Opcode::And).filter(|parts| parts.1 == width - 1).map(|parts| parts.0);
        // With masked amounts both shifts may be by zero, which only `or` forgives.
        let completes = |amount: Value, rest: Value| {
            let (amount, rest) = (narrow(amount), narrow(rest));
            let from_width =
                |rest| self.parts(rest, Opcode::Sub).and_then(|(whole, part)| Some((self.as_bits(whole)?, part)));
            let modulo = unmasked(rest).and_then(from_width).filter(|_| self.opcode(self.op) == Opcode::Or);
            from_width(rest) == Some((width, amount))
                || modulo.is_some_and(|(whole, part)| {
                    whole % width == 0 && (part == amount || Some(part) == unmasked(amount))
                })
        };
        let (opcode, amount) = match (self.as_bits(up), self.as_bits(down)) {
            (Some(a), Some(b)) if a + b == width => (Opcode::Fshl, up),
            _ if completes(up, down) => (Opcode::Fshl, up),
            _ if completes(down, up) => (Opcode::Fshr, down),
            _ => return None,
        };
        Some(self.build.value(opcode, Attr::None, &[value, value, amount], ty))
    }

    fn shift(&mut self, value: Value, by: Value) -> Option<Value> {
        use Opcode::*;
        let (opcode, ty, flags) = (self.opcode(self.op), self.result_type(), self.flags(self.op));
        if self.as_bits(value) == Some(0) || self.as_bits(by) == Some(0) {
            return Some(value);
        }
        if opcode == AShr && self.known(value).is_non_negative() {
            return Some(self.build.binary_with(LShr, flags, value, by));
        }
        let (_, amount) = self.shifted(self.result(self.op), opcode)?;
        let (width, inner_flags) = (ty.bits(), self.flags_of(value));
        if let Some((inner, first)) = self.shifted(value, opcode) {
            return Some(match first + amount {
                total if total < width => self.binary_number(opcode, flags & inner_flags, inner, total.into()),
                _ if opcode == AShr => self.binary_number(AShr, Flags::NONE, inner, (width - 1).into()),
                _ => self.number(0),
            });
        }
        if let Some((inner, first)) = self.shifted(value, Shl).filter(|shift| opcode == LShr && shift.1 < amount)
            && inner_flags.contains(Flags::NUW)
        {
            return Some(self.binary_number(LShr, Flags::NONE, inner, (amount - first).into()));
        }
        let undone = if opcode == Shl {
            self.shifted(value, LShr).or(self.shifted(value, AShr))
        } else {
            self.shifted(value, Shl)
        };
        if let Some((inner, _)) = undone.filter(|undone| undone.1 == amount) {
            return match opcode {
                _ if inner_flags.intersects(Flags::EXACT | if opcode == LShr { Flags::NUW } else { Flags::NSW }) => {
                    Some(inner)
                }
                Shl => Some(self.binary_number(And, Flags::NONE, inner, u128::MAX << amount)),
                LShr => Some(self.binary_number(And, Flags::NONE, inner, all_ones(ty) >> amount)),
                _ if matches!(width - amount, 8 | 16 | 32) && self.is_used_once(value) => {
                    let low = self.build.cast(Trunc, inner, Type::int(width - amount));
                    Some(self.resize(low, true))
                }
                _ => None,
            };
        }
        if opcode == Shl
            && let Some((inner, factor)) = self.with_number(value, Mul).filter(|_| self.is_used_once(value))
        {
            let is_exact = compute(Shl, Flags::NSW, ty, factor, amount.into()).is_some();
            let flags = if is_exact { flags & inner_flags & Flags::NSW } else { Flags::NONE };
            return Some(self.binary_number(Mul, flags, inner, factor << amount));
        }
        let needed = if opcode == Shl { all_ones(ty) >> amount } else { truncate(u128::MAX << amount, width) };
        let simpler = self.for_bits(value, needed)?;
        Some(self.binary(opcode, simpler, by))
    }
}
