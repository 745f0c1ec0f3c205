//! Which bits of an integer are known, from a bounded look at how it is computed.
//!
//! The answer holds whenever the value is not poison.

use hopt_ir::{Flags, Function, Op, Opcode, Value, sign_extend, truncate};

const MAX_DEPTH: u32 = 5;
const MAX_PHI_INPUTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KnownBits {
    pub(crate) zeros: u128,
    pub(crate) ones: u128,
    pub(crate) width: u32,
}

impl KnownBits {
    pub(crate) fn of(func: &Function, value: Value) -> Self {
        Self::search(func, value, MAX_DEPTH)
    }

    fn new(zeros: u128, ones: u128, width: u32) -> Self {
        Self { zeros: truncate(zeros, width), ones: truncate(ones, width), width }
    }

    /// The bits of some number from zero to `max`, with at least `trailing` zeros at the bottom.
    fn at_most(max: u128, trailing: u32, width: u32) -> Self {
        Self::new(!truncate(u128::MAX, 128 - max.leading_zeros()) | truncate(u128::MAX, trailing), 0, width)
    }

    /// The bits that may be one, which is also the greatest unsigned value.
    pub(crate) fn possible(self) -> u128 {
        truncate(!self.zeros, self.width)
    }

    pub(crate) fn constant(self) -> Option<u128> {
        (self.ones == self.possible()).then_some(self.ones)
    }

    pub(crate) fn is_non_negative(self) -> bool {
        self.zeros >> (self.width - 1) == 1
    }

    pub(crate) fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// The least and greatest signed values.
    pub(crate) fn signed_bounds(self) -> (i128, i128) {
        let unknown_sign = (1 << (self.width - 1)) & !(self.zeros | self.ones);
        (sign_extend(self.ones | unknown_sign, self.width), sign_extend(self.possible() & !unknown_sign, self.width))
    }

    fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones, ..self }
    }

    fn not(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros, ..self }
    }

    /// A bit of the sum is known where both inputs are, and the least and greatest sums carry alike.
    fn plus(self, other: Self, carry: u128) -> Self {
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let most = self.possible().wrapping_add(other.possible()).wrapping_add(carry);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & !(least ^ most);
        Self::new(known & !least, known & least, self.width)
    }

    fn non_negative_if(self, condition: bool) -> Self {
        let sign = 1 << (self.width - 1);
        if condition { Self { zeros: self.zeros | sign, ones: self.ones & !sign, ..self } } else { self }
    }

    fn search(func: &Function, value: Value, depth: u32) -> Self {
        let ty = func.ty(value);
        if let Some(bits) = func.as_bits(value) {
            return Self::new(!bits, bits, ty.bits());
        }
        let op = func.def_op(value).filter(|_| depth != 0 && ty.is_int());
        op.and_then(|op| Self::transfer(func, op, ty.bits(), depth - 1)).unwrap_or(Self::new(0, 0, ty.element_bits()))
    }

    fn transfer(func: &Function, op: Op, width: u32, depth: u32) -> Option<Self> {
        use Opcode::*;
        let input = |index| Self::search(func, func.operand(op, index), depth);
        let signed = |bits, width| sign_extend(bits, width) as u128;
        Some(match func.opcode(op) {
            Trunc | ZExt => {
                let inner = input(0).non_negative_if(func.flags(op).contains(Flags::NNEG));
                Self::new(!inner.possible(), inner.ones, width)
            }
            SExt => {
                let inner = input(0);
                Self::new(signed(inner.zeros, inner.width), signed(inner.ones, inner.width), width)
            }
            Select => input(1).either(input(2)),
            Phi if func.operands(op).len() <= MAX_PHI_INPUTS => {
                func.operands(op).iter().map(|&input| Self::search(func, input, depth.min(2))).reduce(Self::either)?
            }
            Ctpop | Ctlz | Cttz => Self::at_most(width.into(), 0, width),
            Abs => Self::new(0, 0, width).non_negative_if(func.flags(op).contains(Flags::NSW)),
            opcode @ (Shl | LShr | AShr) => {
                let Self { zeros, ones, .. } = input(0);
                match (opcode, func.as_bits(func.operand(op, 1)).filter(|&amount| amount < width.into())) {
                    (Shl, Some(amount)) => Self::new(!(!zeros << amount), ones << amount, width),
                    (Shl, None) => Self::at_most(u128::MAX, zeros.trailing_ones(), width),
                    (LShr, Some(amount)) => Self::new(!(truncate(!zeros, width) >> amount), ones >> amount, width),
                    (LShr, None) => Self::at_most(truncate(!zeros, width), 0, width),
                    (_, amount) => {
                        let shift = |bits| (sign_extend(bits, width) >> amount.unwrap_or(0)) as u128;
                        let kept = if amount.is_some() { u128::MAX } else { 1 << (width - 1) };
                        Self::new(shift(zeros) & kept, shift(ones) & kept, width)
                    }
                }
            }
            opcode @ (And | Or | Xor | Add | Sub | Mul | UDiv | URem | SDiv | SRem | UMin | UMax | SMin | SMax) => {
                Self::binary(opcode, func.flags(op), input(0), input(1))
            }
            _ => return None,
        })
    }

    fn binary(opcode: Opcode, flags: Flags, left: Self, right: Self) -> Self {
        use Opcode::*;
        let width = left.width;
        let both_non_negative = left.is_non_negative() && right.is_non_negative();
        let stays_non_negative = both_non_negative && flags.contains(Flags::NSW);
        match opcode {
            And => Self::new(left.zeros | right.zeros, left.ones & right.ones, width),
            Or => Self::new(left.zeros & right.zeros, left.ones | right.ones, width),
            Xor => {
                let (same, differ) = (left.either(right), left.either(right.not()));
                Self::new(same.zeros | same.ones, differ.zeros | differ.ones, width)
            }
            Add => left.plus(right, 0).non_negative_if(stays_non_negative),
            Sub => left.plus(right.not(), 1),
            Mul => {
                let trailing = left.trailing_zeros() + right.trailing_zeros();
                Self::at_most(left.possible().saturating_mul(right.possible()), trailing, width)
                    .non_negative_if(stays_non_negative)
            }
            UDiv => Self::at_most(left.possible() / right.ones.max(1), 0, width),
            URem => Self::at_most(left.possible().min(right.possible().saturating_sub(1)), 0, width),
            UMin => Self::at_most(left.possible().min(right.possible()), 0, width),
            SDiv => Self::new(0, 0, width).non_negative_if(both_non_negative),
            SRem => Self::new(0, 0, width).non_negative_if(left.is_non_negative()),
            SMax => left.either(right).non_negative_if(left.is_non_negative() || right.is_non_negative()),
            _ => left.either(right),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use hopt_ir::eval::Operation;
    use hopt_ir::{Attr, Type};

    #[test]
    fn binary_operations_hold_for_every_three_bit_input() {
        use Opcode::*;
        let ty = Type::int(3);
        let states = || (0..8).flat_map(|zeros| (0..8).map(move |ones| KnownBits::new(zeros, ones, 3)));
        let members = |known: KnownBits| (0..8).filter(move |bits| bits & known.zeros == 0 && !bits & known.ones == 0);
        for opcode in [And, Or, Xor, Add, Sub, Mul, UDiv, URem, SDiv, SRem, UMin, UMax, SMin, SMax] {
            for flags in [Flags::NONE, Flags::NSW & opcode.allowed_flags()] {
                let operation = Operation::new(opcode, flags, Attr::None, ty, ty).unwrap();
                for (left, right) in states().flat_map(|left| states().map(move |right| (left, right))) {
                    let known = KnownBits::binary(opcode, flags, left, right);
                    for (a, b) in members(left).flat_map(|a| members(right).map(move |b| (a, b))) {
                        let result = operation.apply(&[&[Some(a)], &[Some(b)]]).ok().and_then(|lanes| lanes[0]);
                        assert!(result.is_none_or(|bits| members(known).any(|m| m == bits)), "{opcode} {a}, {b}");
                    }
                }
            }
        }
    }
}
