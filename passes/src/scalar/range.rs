//! The values that an integer may have, as one signed and one unsigned interval.
//!
//! A range holds whenever the value is not poison. Addresses count as 64-bit integers.

use super::known_bits::KnownBits;
use hopt_ir::{Flags, Function, IntPredicate, Opcode, Type, Value, sign_extend, truncate};

/// The least and the greatest value.
pub(super) type Interval = (i128, i128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub(super) signed: Interval,
    pub(super) unsigned: Interval,
    width: u32,
}

/// Whether values of this type have ranges.
pub(super) fn is_tracked(ty: Type) -> bool {
    (ty.is_int() || ty.is_ptr()) && ty.bits() <= 64
}

pub(super) fn meet(first: Interval, second: Interval) -> Interval {
    (first.0.max(second.0), first.1.min(second.1))
}

fn hull(first: Interval, second: Interval) -> Interval {
    (first.0.min(second.0), first.1.max(second.1))
}

fn is_within(inner: Interval, outer: Interval) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

/// The outcome of comparing any number of `left` with any of `right`, if it is always the same.
pub(super) fn compare(predicate: IntPredicate, left: Interval, right: Interval) -> Option<bool> {
    use std::cmp::Ordering::*;
    let may_meet = left.0 <= right.1 && right.0 <= left.1;
    let orders = [(left.0 < right.1, Less), (may_meet, Equal), (left.1 > right.0, Greater)];
    let mut outcomes = orders.into_iter().filter(|order| order.0).map(|order| predicate.accepts(order.1));
    let first = outcomes.next()?;
    outcomes.all(|outcome| outcome == first).then_some(first)
}

/// The part of `left` that stands in this relation to some number of `right`.
pub(super) fn restrict(left: Interval, predicate: IntPredicate, right: Interval) -> Interval {
    use IntPredicate::*;
    match predicate {
        Eq => meet(left, right),
        Ne => (left.0 + i128::from(right == (left.0, left.0)), left.1 - i128::from(right == (left.1, left.1))),
        Slt | Ult => (left.0, left.1.min(right.1 - 1)),
        Sle | Ule => (left.0, left.1.min(right.1)),
        Sgt | Ugt => (left.0.max(right.0 + 1), left.1),
        Sge | Uge => (left.0.max(right.0), left.1),
    }
}

impl Range {
    pub(super) fn full(width: u32) -> Self {
        let half = 1 << (width - 1);
        Self { signed: (-half, half - 1), unsigned: (0, 2 * half - 1), width }
    }

    pub(super) fn constant(bits: u128, width: u32) -> Self {
        let (signed, unsigned) = (sign_extend(bits, width), bits as i128);
        Self { signed: (signed, signed), unsigned: (unsigned, unsigned), width }
    }

    /// What the known bits of `value`, which must be tracked, say.
    pub(super) fn of(func: &Function, value: Value) -> Self {
        Self::from_bits(KnownBits::of(func, value))
    }

    pub(super) fn from_bits(known: KnownBits) -> Self {
        let unsigned = (known.ones as i128, known.possible() as i128);
        Self { signed: known.signed_bounds(), unsigned, width: known.width }
    }

    /// Lets each interval tighten the other. Code in which a range is empty never runs, so any range will do there.
    fn new(signed: Interval, unsigned: Interval, width: u32) -> Self {
        let full = Self::full(width);
        let (mut signed, mut unsigned) = (meet(signed, full.signed), meet(unsigned, full.unsigned));
        let modulus = 1 << width;
        let (low, high) = (meet(meet(signed, (0, modulus)), unsigned), meet(signed, (-modulus, -1)));
        let high = meet(high, (unsigned.0 - modulus, unsigned.1 - modulus));
        match (low.0 <= low.1, high.0 <= high.1) {
            (true, true) => (signed, unsigned) = ((high.0, low.1), (low.0, high.1 + modulus)),
            (true, false) => (signed, unsigned) = (low, low),
            (false, true) => (signed, unsigned) = (high, (high.0 + modulus, high.1 + modulus)),
            (false, false) => return full,
        }
        Self { signed, unsigned, width }
    }

    pub(super) fn with_signed(self, signed: Interval) -> Self {
        Self::new(meet(self.signed, signed), self.unsigned, self.width)
    }

    pub(super) fn with_unsigned(self, unsigned: Interval) -> Self {
        Self::new(self.signed, meet(self.unsigned, unsigned), self.width)
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self::new(meet(self.signed, other.signed), meet(self.unsigned, other.unsigned), self.width)
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self { signed: hull(self.signed, other.signed), unsigned: hull(self.unsigned, other.unsigned), ..self }
    }

    pub(super) fn single(self) -> Option<u128> {
        (self.unsigned.0 == self.unsigned.1).then_some(self.unsigned.0 as u128)
    }

    pub(super) fn contains(self, bits: u128) -> bool {
        let point = Self::constant(bits, self.width);
        is_within(point.signed, self.signed) && is_within(point.unsigned, self.unsigned)
    }

    pub(super) fn is_non_negative(self) -> bool {
        self.signed.0 >= 0
    }

    /// The outcome of comparing with `other`, if it is always the same.
    pub(super) fn decides(self, predicate: IntPredicate, other: Self) -> Option<bool> {
        let signed = || compare(predicate, self.signed, other.signed);
        match predicate {
            _ if predicate.is_signed() => signed(),
            _ => compare(predicate, self.unsigned, other.unsigned)
                .or_else(|| signed().filter(|_| predicate.is_equality())),
        }
    }

    /// What is left once a comparison with `other` is known to hold.
    pub(super) fn given(self, predicate: IntPredicate, other: Self) -> Self {
        let (mut signed, mut unsigned) = (self.signed, self.unsigned);
        if predicate.is_signed() || predicate.is_equality() {
            signed = restrict(signed, predicate, other.signed);
        }
        if !predicate.is_signed() {
            unsigned = restrict(unsigned, predicate, other.unsigned);
        }
        Self::new(signed, unsigned, self.width)
    }

    /// The signed and unsigned results of a sum, difference, product or shift, if nothing wrapped.
    fn exact(self, opcode: Opcode, other: Self) -> Option<[Interval; 2]> {
        let apply = |left: Interval, right: Interval| {
            let right = match opcode {
                Opcode::Add => return Some((left.0 + right.0, left.1 + right.1)),
                Opcode::Sub => return Some((left.0 - right.1, left.1 - right.0)),
                Opcode::Mul => right,
                Opcode::Shl if other.unsigned.1 < self.width.into() => (1 << other.unsigned.0, 1 << other.unsigned.1),
                _ => return None,
            };
            let corners = [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)];
            corners.into_iter().map(|(a, b)| a.saturating_mul(b)).map(|product| (product, product)).reduce(hull)
        };
        Some([apply(self.signed, other.signed)?, apply(self.unsigned, other.unsigned)?])
    }

    /// Which of `nsw` and `nuw` are true of the operation.
    pub(super) fn no_wrap(self, opcode: Opcode, other: Self) -> Flags {
        let (Some([signed, unsigned]), full) = (self.exact(opcode, other), Self::full(self.width)) else {
            return Flags::NONE;
        };
        let flag_if = |holds, flag| if holds { flag } else { Flags::NONE };
        flag_if(is_within(signed, full.signed), Flags::NSW) | flag_if(is_within(unsigned, full.unsigned), Flags::NUW)
    }

    pub(super) fn binary(self, opcode: Opcode, flags: Flags, other: Self) -> Self {
        use Opcode::*;
        let full = Self::full(self.width);
        if let Some([signed, unsigned]) = self.exact(opcode, other) {
            let flags = flags | self.no_wrap(opcode, other);
            let signed = if flags.contains(Flags::NSW) { signed } else { full.signed };
            return Self::new(signed, if flags.contains(Flags::NUW) { unsigned } else { full.unsigned }, self.width);
        }
        let ((a, b), (c, d)) = (self.unsigned, other.unsigned);
        let ((p, q), (r, s)) = (self.signed, other.signed);
        let (near, far) = (c.min(63) as u32, d.min(63) as u32);
        match opcode {
            And => full.with_unsigned((0, b.min(d))),
            Or | Xor => {
                let all = truncate(u128::MAX, 128 - (b | d).leading_zeros()) as i128;
                full.with_unsigned((if opcode == Or { a.max(c) } else { 0 }, all))
            }
            LShr => full.with_unsigned((a >> far, b >> near)),
            AShr => full.with_signed(((p >> near).min(p >> far), (q >> near).max(q >> far))),
            UDiv => full.with_unsigned((a / d.max(1), b / c.max(1))),
            URem => full.with_unsigned((0, b.min(d - 1))),
            SDiv if r > 0 => full.with_signed(((p / r).min(p / s), (q / r).max(q / s))),
            SRem => {
                let most = r.abs().max(s.abs()) - 1;
                full.with_signed((p.max(-most).min(0), q.min(most).max(0)))
            }
            UMin => full.with_unsigned((a.min(c), b.min(d))),
            UMax => full.with_unsigned((a.max(c), b.max(d))),
            SMin => full.with_signed((p.min(r), q.min(s))),
            SMax => full.with_signed((p.max(r), q.max(s))),
            _ => full,
        }
    }

    /// The range after a `trunc`, `zext` or `sext`.
    pub(super) fn resized(self, opcode: Opcode, width: u32) -> Self {
        let full = Self::full(width);
        let signed = if opcode != Opcode::ZExt && is_within(self.signed, full.signed) { self } else { full };
        let unsigned = if opcode != Opcode::SExt && is_within(self.unsigned, full.unsigned) { self } else { full };
        Self::new(signed.signed, unsigned.unsigned, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use hopt_ir::Attr;
    use hopt_ir::eval::Operation;

    /// Every range that is the hull of two three-bit numbers, with its members.
    fn ranges() -> Vec<(Range, Vec<u128>)> {
        let pairs = (0..8).flat_map(|a| (a..8).map(move |b| Range::constant(a, 3).union(Range::constant(b, 3))));
        let runs = (0..4).flat_map(|a| (a.max(4)..8).map(move |b| Range::full(3).with_unsigned((a, b))));
        pairs.chain(runs).map(|range| (range, (0..8).filter(|&bits| range.contains(bits)).collect())).collect()
    }

    fn for_each_pair(mut check: impl FnMut(Range, Range, &mut dyn Iterator<Item = (u128, u128)>)) {
        let ranges = ranges();
        for (left, lefts) in &ranges {
            for (right, rights) in &ranges {
                check(*left, *right, &mut lefts.iter().flat_map(|&a| rights.iter().map(move |&b| (a, b))));
            }
        }
    }

    #[test]
    fn arithmetic_holds_for_every_three_bit_input() {
        use Opcode::*;
        let ty = Type::int(3);
        for opcode in [Add, Sub, Mul, Shl, And, Or, Xor, LShr, AShr, UDiv, URem, SDiv, SRem, UMin, UMax, SMin, SMax] {
            let results = |flags| -> Vec<Option<u128>> {
                let operation = Operation::new(opcode, flags, Attr::None, ty, ty).unwrap();
                let result = |pair: u128| {
                    operation.apply(&[&[Some(pair / 8)], &[Some(pair % 8)]]).ok().and_then(|lanes| lanes[0])
                };
                (0..64).map(result).collect()
            };
            let tables = [Flags::NONE, Flags::NSW, Flags::NUW, Flags::NO_WRAP].map(|flags| (flags, results(flags)));
            let apply = |flags, a, b| tables.iter().find(|table| table.0 == flags).unwrap().1[(a * 8 + b) as usize];
            for flags in [Flags::NONE, Flags::NSW & opcode.allowed_flags(), Flags::NUW & opcode.allowed_flags()] {
                for_each_pair(|left, right, members| {
                    let (range, proved) = (left.binary(opcode, flags, right), left.no_wrap(opcode, right));
                    for (a, b) in members {
                        assert!(apply(flags, a, b).is_none_or(|bits| range.contains(bits)), "{opcode} {a}, {b}");
                        assert_eq!(apply(flags, a, b), apply(flags | proved, a, b), "{opcode} {a}, {b}");
                    }
                });
            }
        }
    }

    #[test]
    fn comparisons_hold_for_every_three_bit_input() {
        for &predicate in IntPredicate::ALL {
            for_each_pair(|left, right, members| {
                let (decided, narrowed) = (left.decides(predicate, right), left.given(predicate, right));
                for (a, b) in members {
                    let holds = predicate.holds(a, b, 3);
                    assert_ne!(decided, Some(!holds), "{predicate} {a}, {b}");
                    assert!(!holds || narrowed.contains(a), "{predicate} {a}, {b}");
                }
            });
        }
    }
}
