//! Integers of more than 128 bits: large `_BitInt`s, and what Clang makes of overflow checks on `__int128`.
//!
//! Such a value is several of the IR, lowest first: `i64`s, and one that holds the bits left over.

use super::body::{Body, Values};
use super::types::Ty;
use super::{Error, Result};
use crate::{Access, Attr, Builder, IntPredicate, Op, Opcode, Type, Value};

/// An integer as `i64`s, lowest first.
type Limbs = Vec<Value>;

/// The types of the values that hold an integer of `bits` bits.
pub(super) fn part_types(bits: u32) -> impl Iterator<Item = Type> {
    let step = if bits <= Type::MAX_INT_BITS { bits } else { 64 };
    (0..bits).step_by(step as usize).map(move |start| Type::int(step.min(bits - start)))
}

/// The limbs of a decimal number, wrapped to `bits` bits.
pub(super) fn parse_limbs(text: &str, bits: u32) -> Option<Vec<u128>> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let mut limbs = vec![0u128; bits.div_ceil(64) as usize];
    let mut scale_and_add = |scale: u128, flip: u64, mut carry: u128| {
        for limb in &mut limbs {
            carry += u128::from(*limb as u64 ^ flip) * scale;
            (*limb, carry) = ((carry as u64).into(), carry >> 64);
        }
    };
    for digit in digits.chars() {
        scale_and_add(10, 0, digit.to_digit(10)?.into());
    }
    if digits.len() < text.len() {
        scale_and_add(1, u64::MAX, 1);
    }
    let parts = limbs.into_iter().zip(part_types(bits)).map(|(limb, ty)| crate::truncate(limb, ty.bits()));
    (!digits.is_empty()).then(|| parts.collect())
}

impl Body<'_, '_> {
    fn width(&self, parts: &[Value]) -> u32 {
        parts.iter().map(|&part| self.ty(part).bits()).sum()
    }

    /// Any integer, extended or cut to `count` limbs.
    fn limbs(&mut self, parts: &[Value], count: usize, signed: bool) -> Limbs {
        let (b, mut limbs) = (&mut self.builder, Limbs::new());
        for &part in parts {
            limbs.push(b.resize(part, Type::I64, signed));
            if b.func.ty(part).bits() > 64 {
                let high = b.binary_int(if signed { Opcode::AShr } else { Opcode::LShr }, part, 64);
                limbs.push(b.resize(high, Type::I64, signed));
            }
        }
        let fill = self.fill(&limbs, signed);
        limbs.resize(count, fill);
        limbs
    }

    /// The limb that extends `limbs`.
    fn fill(&mut self, limbs: &[Value], signed: bool) -> Value {
        match limbs.last() {
            Some(&top) if signed => self.builder.binary_int(Opcode::AShr, top, 63),
            _ => self.builder.int(Type::I64, 0),
        }
    }

    /// The low `bits` bits of `limbs`, which has as many.
    fn parts(&mut self, limbs: &[Value], bits: u32) -> Values {
        let b = &mut self.builder;
        if let 65..=Type::MAX_INT_BITS = bits {
            let [low, high] = [0, 1].map(|index| b.resize(limbs[index], Type::int(bits), false));
            let high = b.binary_int(Opcode::Shl, high, 64);
            return Values::from_slice(&[b.binary(Opcode::Or, low, high)]);
        }
        part_types(bits).zip(limbs).map(|(ty, &limb)| b.resize(limb, ty, false)).collect()
    }

    pub(super) fn wide_binary(&mut self, opcode: Opcode, left: &[Value], right: &[Value]) -> Result<Values> {
        let (bits, signed) = (self.width(left), matches!(opcode, Opcode::AShr | Opcode::SDiv | Opcode::SRem));
        let [left, right] = [left, right].map(|parts| self.limbs(parts, parts.len(), signed));
        let result = match opcode {
            Opcode::And | Opcode::Or | Opcode::Xor => {
                left.iter().zip(right).map(|(&left, right)| self.builder.binary(opcode, left, right)).collect()
            }
            Opcode::Add | Opcode::Sub | Opcode::Mul => self.limb_arithmetic(opcode, &left, &right),
            Opcode::Shl | Opcode::LShr | Opcode::AShr => self.shift(opcode, left, right[0]),
            Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem => {
                let [left_sign, right_sign] = [&left, &right].map(|limbs| self.fill(limbs, signed));
                let (dividend, divisor) = (self.negate_if(left_sign, &left), self.negate_if(right_sign, &right));
                let (quotient, remainder) = self.divide(&dividend, divisor);
                if matches!(opcode, Opcode::URem | Opcode::SRem) {
                    self.negate_if(left_sign, &remainder)
                } else {
                    let sign = self.builder.binary(Opcode::Xor, left_sign, right_sign);
                    self.negate_if(sign, &quotient)
                }
            }
            _ => return Err(Error::malformed(format!("`{opcode}` does not take integers"))),
        };
        Ok(self.parts(&result, bits))
    }

    /// Adds or subtracts, and returns the limb and the `i64` carry.
    fn with_carry(&mut self, opcode: Opcode, operands: [Value; 3]) -> (Value, Value) {
        let b = &mut self.builder;
        let wide = operands.map(|operand| b.resize(operand, Type::I128, false));
        let partial = b.binary(opcode, wide[0], wide[1]);
        let total = b.binary(opcode, partial, wide[2]);
        let high = b.binary_int(Opcode::LShr, total, 64);
        let high = b.resize(high, Type::I64, false);
        (
            b.resize(total, Type::I64, false),
            if opcode == Opcode::Sub { b.binary_int(Opcode::And, high, 1) } else { high },
        )
    }

    fn limb_arithmetic(&mut self, opcode: Opcode, left: &[Value], right: &[Value]) -> Limbs {
        let zero = self.builder.int(Type::I64, 0);
        let mut result = vec![zero; left.len()];
        if opcode != Opcode::Mul {
            let mut carry = zero;
            for (index, limb) in result.iter_mut().enumerate() {
                (*limb, carry) = self.with_carry(opcode, [left[index], right[index], carry]);
            }
        } else {
            for (position, &factor) in right.iter().enumerate() {
                let mut carry = zero;
                for (limb, &other) in result[position..].iter_mut().zip(left) {
                    let [low, high] =
                        [Opcode::Mul, Opcode::UMulHigh].map(|half| self.builder.binary(half, factor, other));
                    (*limb, carry) = self.with_carry(Opcode::Add, [*limb, low, carry]);
                    carry = self.builder.binary(Opcode::Add, carry, high);
                }
            }
        }
        result
    }

    /// `sign` is a limb of all zeros or all ones.
    fn negate_if(&mut self, sign: Value, limbs: &[Value]) -> Limbs {
        let flipped: Limbs = limbs.iter().map(|&limb| self.builder.binary(Opcode::Xor, limb, sign)).collect();
        self.limb_arithmetic(Opcode::Sub, &flipped, &vec![sign; limbs.len()])
    }

    /// Unsigned long division: a loop that shifts the dividend into the remainder, and the quotient in behind it.
    fn divide(&mut self, dividend: &[Value], mut divisor: Limbs) -> (Limbs, Limbs) {
        let count = dividend.len();
        let [zero, one, steps] = [0, 1, 64 * count as i64].map(|number| self.builder.int(Type::I64, number));
        divisor.push(zero);
        let initial = [&[steps], dividend, &vec![zero; count + 1]].concat();
        let before = self.builder.block();
        self.continue_in_new_block();
        let head = self.builder.block();
        let phis: Vec<Op> = initial.iter().map(|_| self.builder.func.add_phi(head, Type::I64)).collect();
        Builder::at_end(self.builder.func, before).jump(head, &initial);

        let state: Limbs = phis.iter().map(|&phi| self.builder.func.result(phi)).collect();
        let mut shifted = self.shift(Opcode::Shl, state[1..].to_vec(), one);
        let (quotient, remainder) = shifted.split_at_mut(count);
        let reduced = self.limb_arithmetic(Opcode::Sub, remainder, &divisor);
        let b = &mut self.builder;
        let fits = b.icmp_int(IntPredicate::Sge, reduced[count], 0);
        remainder.iter_mut().zip(reduced).for_each(|(limb, reduced)| *limb = b.select(fits, reduced, *limb));
        let digit = b.resize(fits, Type::I64, false);
        quotient[0] = b.binary(Opcode::Or, quotient[0], digit);
        let steps_left = b.binary(Opcode::Sub, state[0], one);
        let goes_on = b.icmp_int(IntPredicate::Ne, steps_left, 0);

        self.continue_in_new_block();
        let after = self.builder.block();
        let [back, _] = Builder::at_end(self.builder.func, head).branch(goes_on, head, after);
        self.builder.func.set_edge_args(back, &[&[steps_left], &shifted[..]].concat());
        (shifted[..count].to_vec(), shifted[count..2 * count].to_vec())
    }

    /// Moves whole limbs by each bit of the amount in turn, and then the bits within them.
    fn shift(&mut self, opcode: Opcode, mut limbs: Limbs, amount: Value) -> Limbs {
        let fill = self.fill(&limbs, opcode == Opcode::AShr);
        let b = &mut self.builder;
        if opcode == Opcode::Shl {
            limbs.reverse();
        }
        for distance in (0..limbs.len().next_power_of_two().trailing_zeros()).map(|bit| 1usize << bit) {
            let bit = b.binary_int(Opcode::And, amount, 64 * distance as i64);
            let moves = b.icmp_int(IntPredicate::Ne, bit, 0);
            for index in 0..limbs.len() {
                limbs[index] = b.select(moves, limbs.get(index + distance).copied().unwrap_or(fill), limbs[index]);
            }
        }
        for index in 0..limbs.len() {
            let (own, next) = (limbs[index], limbs.get(index + 1).copied().unwrap_or(fill));
            let (funnel, pair) =
                if opcode == Opcode::Shl { (Opcode::Fshl, [own, next]) } else { (Opcode::Fshr, [next, own]) };
            limbs[index] = b.value(funnel, Attr::None, &[pair[0], pair[1], amount], Type::I64);
        }
        if opcode == Opcode::Shl {
            limbs.reverse();
        }
        limbs
    }

    /// The bits of `values` as other types, by way of memory.
    fn regroup(&mut self, values: &[Value], types: impl Iterator<Item = Type>) -> Values {
        let slot = self.builder.alloca(u64::from(self.width(values)).div_ceil(8), 8);
        let b = &mut self.builder;
        for (index, &value) in (0i64..).zip(values) {
            let address = b.offset(slot, 8 * index);
            b.store(value, address, Access::aligned(8));
        }
        let load = |(index, ty): (i64, Type)| {
            let address = b.offset(slot, 8 * index);
            b.load(ty, address, Access::aligned(8))
        };
        (0..).zip(types).map(load).collect()
    }

    /// The highest parts that differ decide.
    pub(super) fn wide_comparison(&mut self, predicate: IntPredicate, left: &[Value], right: &[Value]) -> Value {
        let b = &mut self.builder;
        let unsigned = IntPredicate::from_name(&predicate.name().replace('s', "u")).unwrap_or(predicate);
        let if_equal = b.func.bool(predicate.accepts(std::cmp::Ordering::Equal));
        (0..left.len()).fold(if_equal, |lower, index| {
            let own = b.icmp(if index + 1 == left.len() { predicate } else { unsigned }, left[index], right[index]);
            let are_equal = b.icmp(IntPredicate::Eq, left[index], right[index]);
            b.select(are_equal, lower, own)
        })
    }

    /// A conversion from or to a wide integer.
    pub(super) fn wide_cast(&mut self, opcode: Opcode, values: &[Value], from: &Ty, to: &Ty) -> Result<Values> {
        let signed = matches!(opcode, Opcode::SExt | Opcode::SiToFp | Opcode::FpToSi);
        let float = |ty: &Ty| ty.single().ok().filter(|ty| ty.is_float());
        let total_bits = to.parts()?.iter().map(|part| part.0.bits()).sum::<u32>();
        let limbs = match (opcode, from.int_bits(), to.int_bits()) {
            (Opcode::Trunc | Opcode::ZExt | Opcode::SExt, Some(_), Some(bits)) => {
                self.limbs(values, bits.div_ceil(64) as usize, signed)
            }
            (Opcode::FpToSi | Opcode::FpToUi, _, Some(bits)) if float(from).is_some() => {
                self.float_to_limbs(values[0], bits.div_ceil(64) as usize)
            }
            (Opcode::SiToFp | Opcode::UiToFp, ..) if let Some(ty) = float(to) => {
                let limbs = self.limbs(values, values.len(), signed);
                return Ok(Values::from_slice(&[self.limbs_to_float(&limbs, signed, ty)]));
            }
            (Opcode::Bitcast, ..) if total_bits == self.width(values) => {
                return Ok(self.regroup(values, to.parts()?.into_iter().map(|part| part.0)));
            }
            _ => return Err(Error::unsupported(format_args!("this `{opcode}` of an integer of more than 128 bits"))),
        };
        Ok(self.parts(&limbs, total_bits))
    }

    /// Shifts the significand of a `long double` into place, from a limb below the point.
    fn float_to_limbs(&mut self, value: Value, count: usize) -> Limbs {
        const BIAS: i64 = 16383;
        let extended =
            if self.ty(value) == Type::F80 { value } else { self.builder.cast(Opcode::FpExt, value, Type::F80) };
        let bits = self.reinterpret(extended, Type::int(80));
        let fields = self.limbs(&[bits], 2, true);
        let (sign, b) = (self.fill(&fields, true), &mut self.builder);
        let exponent = b.binary_int(Opcode::And, fields[1], 0x7fff);
        let amount = b.binary_int(Opcode::Sub, exponent, BIAS - 1);
        let amount = b.binary_int(Opcode::SMax, amount, 0);
        let significand = self.limbs(&fields[..1], count + 1, false);
        let magnitude = self.shift(Opcode::Shl, significand, amount);
        self.negate_if(sign, &magnitude[1..])
    }

    /// Converts the highest 128 bits, the last of which says whether any lower one is set, and scales the result.
    fn limbs_to_float(&mut self, limbs: &[Value], signed: bool, ty: Type) -> Value {
        let (sign, low_limbs) = (self.fill(limbs, signed), limbs.len() - 2);
        let magnitude = self.negate_if(sign, limbs);
        let zeros = self.count_bits(Opcode::Ctlz, &magnitude);
        let mut normal = self.shift(Opcode::Shl, magnitude, zeros);
        let b = &mut self.builder;
        let dropped = normal[1..low_limbs].iter().fold(normal[0], |any, &limb| b.binary(Opcode::Or, any, limb));
        let sticky = b.binary_int(Opcode::UMin, dropped, 1);
        normal[low_limbs] = b.binary(Opcode::Or, normal[low_limbs], sticky);
        // Halved, so that rounding up cannot overflow a `float`.
        let top = self.parts(&normal[low_limbs..], 128)[0];
        let b = &mut self.builder;
        let (half, last) = (b.binary_int(Opcode::LShr, top, 1), b.binary_int(Opcode::And, top, 1));
        let top = b.binary(Opcode::Or, half, last);
        let (rounded, unshifted) = (b.cast(Opcode::SiToFp, top, ty), b.int(Type::I64, 64 * low_limbs as i64 + 1));
        let exponent = b.binary(Opcode::Sub, unshifted, zeros);
        let args = [rounded, b.resize(exponent, Type::I32, true)];
        let scaled = self.pure_call_by_lane(&self.library_name("ldexp", rounded), &args, ty);
        let b = &mut self.builder;
        let (is_negative, negated) = (b.icmp_int(IntPredicate::Ne, sign, 0), b.unary(Opcode::FNeg, scaled));
        b.select(is_negative, negated, scaled)
    }

    /// An intrinsic whose name ends in the type of `bits` bits.
    pub(super) fn wide_intrinsic(&mut self, stem: &str, bits: u32, args: &[Value]) -> Option<Values> {
        let (operand, rest) = args.split_at_checked(bits.div_ceil(64) as usize)?;
        let is_of_type = |parts: &[Value]| parts.iter().map(|&part| self.ty(part)).eq(part_types(bits));
        let (true, is_binary) = (is_of_type(operand), is_of_type(rest)) else { return None };
        let counter = match stem {
            "sadd.with.overflow" | "ssub.with.overflow" | "smul.with.overflow" | "uadd.with.overflow"
            | "usub.with.overflow" | "umul.with.overflow"
                if is_binary =>
            {
                return Some(self.checked_arithmetic(
                    Opcode::from_name(&stem[1..4])?,
                    stem.starts_with('s'),
                    operand,
                    rest,
                ));
            }
            "ctpop" | "ctlz" | "cttz" => Opcode::from_name(stem)?,
            _ => return None,
        };
        let count = self.count_bits(counter, operand);
        let limbs = self.limbs(&[count], operand.len(), false);
        Some(self.parts(&limbs, bits))
    }

    /// `ctpop`, `ctlz` or `cttz`, as an `i64`.
    fn count_bits(&mut self, counter: Opcode, parts: &[Value]) -> Value {
        // The part that is looked at last comes first.
        let ordered: Limbs = if counter == Opcode::Cttz { parts.iter().rev().copied().collect() } else { parts.into() };
        let b = &mut self.builder;
        ordered.into_iter().fold(b.int(Type::I64, 0), |beyond, part| {
            let own = b.unary(counter, part);
            let own = b.resize(own, Type::I64, false);
            let (total, is_zero) = (b.binary(Opcode::Add, own, beyond), b.icmp_int(IntPredicate::Eq, part, 0));
            if counter == Opcode::Ctpop { total } else { b.select(is_zero, total, own) }
        })
    }

    /// The wrapped result, and whether it differs from the exact one.
    fn checked_arithmetic(&mut self, opcode: Opcode, signed: bool, left: &[Value], right: &[Value]) -> Values {
        let (bits, count) = (self.width(left), if opcode == Opcode::Mul { 2 * left.len() } else { left.len() + 1 });
        let [left, right] = [left, right].map(|parts| self.limbs(parts, count, signed));
        let exact = self.limb_arithmetic(opcode, &left, &right);
        let mut results = self.parts(&exact, bits);
        let kept = self.limbs(&results, count, signed);
        results.push(self.wide_comparison(IntPredicate::Ne, &exact, &kept));
        results
    }
}
