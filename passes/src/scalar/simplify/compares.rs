//! Comparisons of integers and addresses.

use super::arithmetic::compute;
use super::rules::{Rules, all_ones, sign_bit};
use crate::scalar::range::{Range, is_tracked};
use hopt_ir::IntPredicate::{self, *};
use hopt_ir::{Flags, Opcode, Type, Value, sign_extend, truncate};
use std::cmp::Ordering;

fn unsigned(predicate: IntPredicate) -> IntPredicate {
    match predicate {
        Slt => Ult,
        Sle => Ule,
        Sgt => Ugt,
        Sge => Uge,
        other => other,
    }
}

/// The flag under which adding the same to both sides keeps the outcome.
fn no_wrap(predicate: IntPredicate) -> Flags {
    match predicate {
        Eq | Ne => Flags::NONE,
        _ if predicate.is_signed() => Flags::NSW,
        _ => Flags::NUW,
    }
}

impl Rules<'_> {
    pub(super) fn compare(&mut self) -> Option<Value> {
        let (predicate, left, right) = self.as_icmp(self.result(self.op))?;
        if left == right {
            return Some(self.number(predicate.accepts(Ordering::Equal).into()));
        }
        if self.ty(left).is_ptr() {
            return self.compare_addresses(predicate, left, right);
        }
        match self.as_bits(right) {
            Some(number) => self
                .decide(predicate, left, number)
                .or_else(|| self.canonical(predicate, left, number))
                .or_else(|| self.look_inside(predicate, left, number)),
            None => self.strip_both(predicate, left, right),
        }
    }

    fn decide(&mut self, predicate: IntPredicate, left: Value, number: u128) -> Option<Value> {
        let (known, ty) = (self.known(left), self.ty(left));
        let holds = if predicate.is_equality() && (number & known.zeros != 0 || !number & known.ones != 0) {
            predicate == Ne
        } else {
            is_tracked(ty).then_some(())?;
            Range::from_bits(known).decides(predicate, Range::constant(number, ty.bits()))?
        };
        Some(self.number(holds.into()))
    }

    fn canonical(&mut self, predicate: IntPredicate, left: Value, number: u128) -> Option<Value> {
        let ty = self.ty(left);
        let (least, most) = if predicate.is_signed() { (sign_bit(ty), sign_bit(ty) - 1) } else { (0, all_ones(ty)) };
        let (predicate, number) = match (predicate, number) {
            (Eq | Ne, _) if ty == Type::I1 => {
                return Some(if (predicate == Eq) == (number == 1) { left } else { self.not(left) });
            }
            (Sle | Ule, _) if number != most => (predicate.inverse().swapped(), number.wrapping_add(1)),
            (Sge | Uge, _) if number != least => (predicate.inverse().swapped(), number.wrapping_sub(1)),
            (Ult, 1) => (Eq, 0),
            (Ugt, 0) => (Ne, 0),
            (Ult, _) if number == sign_bit(ty) => (Sgt, u128::MAX),
            (Ugt, _) if number == sign_bit(ty) - 1 => (Slt, 0),
            (Eq | Ne, _) if number.is_power_of_two() && self.known(left).possible() == number => {
                (predicate.inverse(), 0)
            }
            _ => return None,
        };
        Some(self.compare_number(predicate, left, number))
    }

    /// Compares an operand of `left` instead.
    fn look_inside(&mut self, predicate: IntPredicate, left: Value, number: u128) -> Option<Value> {
        use Opcode::*;
        let (op, ty) = (self.def_op(left)?, self.ty(left));
        let (&inner, flags) = (self.operands(op).first()?, self.flags(op));
        let other = self.operands(op).get(1).copied();
        let constant = other.and_then(|other| self.as_bits(other));
        let is_zero_test = predicate.is_equality() && number == 0;
        let (predicate, value, number) = match (self.opcode(op), constant) {
            (ZExt, _) if number <= all_ones(self.ty(inner)) => (unsigned(predicate), inner, number),
            (SExt, _) if sign_extend(number, ty.bits()) == sign_extend(number, self.ty(inner).bits()) => {
                (predicate, inner, number)
            }
            // A counter and its next value would both stay live.
            (Add, Some(addend))
                if flags.contains(no_wrap(predicate)) && !self.users(left).any(|user| self.is_phi(user)) =>
            {
                (predicate, inner, compute(Sub, no_wrap(predicate), ty, number, addend)?)
            }
            (Xor, Some(bits)) if predicate.is_equality() && self.is_used_once(left) => {
                (predicate, inner, number ^ bits)
            }
            (Sub | Xor, None) if is_zero_test && self.is_used_once(left) => {
                return Some(self.build.icmp(predicate, inner, other?));
            }
            (Sub, None)
                if predicate.is_signed() && number == 0 && flags.contains(Flags::NSW) && self.is_used_once(left) =>
            {
                return Some(self.build.icmp(predicate, inner, other?));
            }
            (Shl, _) if is_zero_test && flags.intersects(Flags::NO_WRAP) => (predicate, inner, 0),
            (LShr | AShr | SDiv | UDiv, _) if is_zero_test && flags.contains(Flags::EXACT) => (predicate, inner, 0),
            (Abs | Bswap | Ctpop, _) if is_zero_test => (predicate, inner, 0),
            (And, Some(mask)) if is_zero_test && mask == sign_bit(ty) => {
                (if predicate == Eq { Sge } else { Slt }, inner, 0)
            }
            (And, Some(mask)) if predicate.is_equality() && self.is_used_once(left) => {
                return self.masked_test(predicate, inner, mask, number);
            }
            (SRem, Some(divisor)) if is_zero_test && divisor.is_power_of_two() && self.is_used_once(left) => {
                (predicate, self.binary_number(And, Flags::NONE, inner, divisor - 1), 0)
            }
            (PtrToInt, _) if is_zero_test => (predicate, inner, 0),
            _ => return None,
        };
        Some(self.compare_number(predicate, value, number))
    }

    /// Tests the bits where they are, without shifting or extending them first.
    fn masked_test(&mut self, predicate: IntPredicate, value: Value, mask: u128, number: u128) -> Option<Value> {
        let (inner, mask, number) = match self.shifted(value, Opcode::LShr) {
            Some((inner, amount)) => {
                let moved = mask << amount;
                (moved >> amount == mask && moved < 1 << 31 && moved <= all_ones(self.ty(inner))).then_some((
                    inner,
                    moved,
                    number << amount,
                ))?
            }
            None if let Some((inner, amount)) = self.shifted(value, Opcode::Shl) => (mask.trailing_zeros() >= amount
                && number & !mask == 0)
                .then_some((inner, mask >> amount, number >> amount))?,
            None => self
                .inner(value, Opcode::ZExt)
                .filter(|&inner| mask <= all_ones(self.ty(inner)))
                .map(|inner| (inner, mask, number))?,
        };
        (self.is_used_once(value) && number & !mask == 0).then_some(())?;
        let masked = self.binary_number(Opcode::And, Flags::NONE, inner, mask);
        Some(self.compare_number(predicate, masked, truncate(number, self.ty(inner).bits())))
    }

    /// Undoes what was done to both sides.
    fn strip_both(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        if let Some(((kind, first), (other_kind, second))) = self.extension(left).zip(self.extension(right)) {
            let is_signed = |kind, value| kind == Opcode::SExt || self.flags_of(value).contains(Flags::NNEG);
            let predicate = match (kind, other_kind) {
                _ if self.ty(first) != self.ty(second) => return None,
                _ if is_signed(kind, left) && is_signed(other_kind, right) => predicate,
                (Opcode::ZExt, Opcode::ZExt) => unsigned(predicate),
                _ => return None,
            };
            return Some(self.build.icmp(predicate, first, second));
        }
        if let Some((first, second)) = self.inner(left, Opcode::PtrToInt).zip(self.inner(right, Opcode::PtrToInt)) {
            return (!predicate.is_signed()).then(|| self.build.icmp(predicate, first, second));
        }
        let readings = |value| {
            let sum = self.parts(value, Opcode::Add).filter(|_| self.flags_of(value).contains(no_wrap(predicate)));
            [(value, None)].into_iter().chain(sum.into_iter().flat_map(|(a, b)| [(a, Some(b)), (b, Some(a))]))
        };
        let (shared, rests) = readings(left)
            .find_map(|(x, a)| readings(right).find(|other| other.0 == x).map(|other| (x, [a, other.1])))?;
        // Dropping a shared number keeps the old values live beside the sums.
        (self.as_bits(shared).is_none() || (self.is_used_once(left) && self.is_used_once(right))).then_some(())?;
        let [a, b] = rests.map(|rest| rest.unwrap_or_else(|| self.build.func.zero(self.build.func.ty(left))));
        Some(self.build.icmp(predicate, a, b))
    }

    fn compare_addresses(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Option<Value> {
        let is_inbounds = |pointer| self.flags_of(pointer).contains(Flags::INBOUNDS);
        if self.as_bits(right) == Some(0) && predicate.is_equality() {
            let object = self.as_ptradd(left).filter(|_| is_inbounds(left)).map_or(left, |step| step.0);
            if self.defined_by(object, Opcode::Alloca).is_some() {
                return Some(self.number((predicate == Ne).into()));
            }
            return self.inner(left, Opcode::IntToPtr).map(|bits| self.compare_number(predicate, bits, 0));
        }
        let readings = |pointer| {
            let step = self.as_ptradd(pointer).filter(|_| predicate.is_equality() || is_inbounds(pointer));
            let fixed = step.and_then(|(base, index, scale)| Some((base, self.as_int(index)?.checked_mul(scale)?)));
            [(pointer, 0)].into_iter().chain(fixed)
        };
        let order = readings(left)
            .find_map(|(x, a)| readings(right).find(|other| other.0 == x).map(|other| a.cmp(&other.1)))?;
        (!predicate.is_signed()).then(|| self.number(predicate.accepts(order).into()))
    }
}
