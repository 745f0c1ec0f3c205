//! Division without the divide instruction: by constants (after Granlund and Montgomery), and a second time.

use hopt_ir::{Builder, Flags, Function, IntPredicate, Op, Opcode, Type, Value};

/// How far back to look for the quotient that goes with a remainder.
const PAIR_WINDOW: usize = 16;

pub(super) fn rewrite(func: &mut Function, op: Op, prefers_size: bool) {
    let [dividend, divisor] = func.operand_array(op);
    let opcode = func.opcode(op);
    let signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
    let wants_remainder = matches!(opcode, Opcode::URem | Opcode::SRem);
    let ty = func.ty(dividend);
    if !ty.is_int() || !matches!(ty.bits(), 8 | 16 | 32 | 64) {
        return;
    }
    let (Some(bits @ 1..), Some(value)) = (func.as_bits(divisor), func.as_int(divisor)) else {
        return share_division(func, op, signed, wants_remainder);
    };
    let exact = func.flags(op).contains(Flags::EXACT);
    if prefers_size && !exact && !value.unsigned_abs().is_power_of_two() {
        return;
    }
    let b = &mut Builder::before(func, op);
    let result = if opcode == Opcode::URem && bits.is_power_of_two() {
        b.binary_int(Opcode::And, dividend, (bits - 1) as i64)
    } else {
        let quotient = match signed {
            true if exact => exact_quotient(b, dividend, value, Opcode::AShr),
            true => signed_quotient(b, dividend, value),
            false if exact && value > 0 => exact_quotient(b, dividend, value, Opcode::LShr),
            false => unsigned_quotient(b, dividend, bits as u64),
        };
        if wants_remainder { remainder(b, dividend, divisor, quotient) } else { quotient }
    };
    func.replace_op(op, result);
}

/// Computes a remainder from the quotient of the same operands, if `op` is one of the two and the other precedes it.
fn share_division(func: &mut Function, op: Op, signed: bool, is_remainder: bool) {
    let [dividend, divisor] = func.operand_array(op);
    let pair = if signed { [Opcode::SDiv, Opcode::SRem] } else { [Opcode::UDiv, Opcode::URem] };
    let mut earlier = std::iter::successors(func.previous_op(op), |&op| func.previous_op(op)).take(PAIR_WINDOW);
    let wanted = pair[usize::from(!is_remainder)];
    let Some(first) = earlier.find(|&other| func.opcode(other) == wanted && func.operands(other) == func.operands(op))
    else {
        return;
    };
    drop(earlier);
    let (division, modulo) = if is_remainder { (first, op) } else { (op, first) };
    func.move_op(division, hopt_ir::InsertPoint::Before(first));
    let quotient = func.result(division);
    let result = remainder(&mut Builder::before(func, modulo), dividend, divisor, quotient);
    func.replace_op(modulo, result);
}

fn remainder(b: &mut Builder, dividend: Value, divisor: Value, quotient: Value) -> Value {
    let product = b.binary(Opcode::Mul, quotient, divisor);
    b.binary(Opcode::Sub, dividend, product)
}

fn shift(b: &mut Builder, opcode: Opcode, value: Value, count: u32) -> Value {
    if count == 0 { value } else { b.binary_int(opcode, value, count.into()) }
}

/// With no remainder, dividing by an odd number is multiplying by its inverse.
fn exact_quotient(b: &mut Builder, dividend: Value, divisor: i64, shift_right: Opcode) -> Value {
    let odd = divisor >> divisor.trailing_zeros();
    let inverse = (0..5).fold(odd, |x, _| x.wrapping_mul(2i64.wrapping_sub(odd.wrapping_mul(x))));
    let shifted = shift(b, shift_right, dividend, divisor.trailing_zeros());
    if odd == 1 { shifted } else { b.binary_int(Opcode::Mul, shifted, inverse) }
}

/// The least `(m, p)` with `p >= from` for which `x * m >> p` is `x / divisor` for all `x` of `bits` bits, if `m` has
/// at most `limit` bits. The divisor is not a power of two.
fn magic(divisor: u64, bits: u32, from: u32, limit: u32) -> Option<(u64, u32)> {
    let divisor = u128::from(divisor);
    let candidates = (from..128).map(|p| ((1u128 << p).div_ceil(divisor), p)).take_while(|&(m, _)| m >> limit == 0);
    candidates.into_iter().find(|&(m, p)| m * divisor - (1 << p) <= 1 << (p - bits)).map(|(m, p)| (m as u64, p))
}

fn unsigned_quotient(b: &mut Builder, dividend: Value, divisor: u64) -> Value {
    let ty = b.func.ty(dividend);
    let bits = ty.bits();
    if divisor.is_power_of_two() {
        return shift(b, Opcode::LShr, dividend, divisor.ilog2());
    }
    if divisor >> (bits - 1) != 0 {
        let fits = b.icmp_int(IntPredicate::Uge, dividend, divisor as i64);
        return b.cast(Opcode::ZExt, fits, ty);
    }
    if bits < 64 {
        let wide = b.cast(Opcode::ZExt, dividend, Type::I64);
        let quotient = match magic(divisor, bits, bits, 32) {
            Some((m, p)) => {
                let product = b.binary_int(Opcode::Mul, wide, m as i64);
                shift(b, Opcode::LShr, product, p)
            }
            None => b.binary_int(Opcode::UMulHigh, wide, (u64::MAX / divisor + 1) as i64),
        };
        return b.cast(Opcode::Trunc, quotient, ty);
    }
    // Shifting out the divisor's factors of two leaves room for a smaller multiplier.
    for zeros in [0, divisor.trailing_zeros()] {
        if let Some((m, p)) = magic(divisor >> zeros, 64 - zeros, 64, 64) {
            let shifted = shift(b, Opcode::LShr, dividend, zeros);
            let high = b.binary_int(Opcode::UMulHigh, shifted, m as i64);
            return shift(b, Opcode::LShr, high, p - 64);
        }
    }
    // The multiplier has 65 bits, and its top bit adds the dividend.
    let log = divisor.ilog2();
    let high = b.binary_int(Opcode::UMulHigh, dividend, (1u128 << (65 + log)).div_ceil(divisor.into()) as i64);
    let difference = b.binary(Opcode::Sub, dividend, high);
    let half = shift(b, Opcode::LShr, difference, 1);
    let sum = b.binary(Opcode::Add, half, high);
    shift(b, Opcode::LShr, sum, log)
}

fn signed_quotient(b: &mut Builder, dividend: Value, divisor: i64) -> Value {
    let ty = b.func.ty(dividend);
    let (bits, magnitude) = (ty.bits(), divisor.unsigned_abs());
    let quotient = if magnitude == 1 {
        dividend
    } else if magnitude.is_power_of_two() {
        let log = magnitude.ilog2();
        let signs = shift(b, Opcode::AShr, dividend, if log == 1 { 0 } else { bits - 1 });
        let bias = shift(b, Opcode::LShr, signs, bits - log);
        let biased = b.binary(Opcode::Add, dividend, bias);
        shift(b, Opcode::AShr, biased, log)
    } else {
        let (m, p) = magic(magnitude, bits - 1, bits, bits).expect("a signed multiplier fits the dividend's width");
        let rounded_down = if bits < 64 {
            let wide = b.cast(Opcode::SExt, dividend, Type::I64);
            let product = b.binary_int(Opcode::Mul, wide, m as i64);
            let shifted = shift(b, Opcode::AShr, product, p);
            b.cast(Opcode::Trunc, shifted, ty)
        } else {
            let high = b.binary_int(Opcode::SMulHigh, dividend, m as i64);
            let high = if m >> 63 != 0 { b.binary(Opcode::Add, high, dividend) } else { high };
            shift(b, Opcode::AShr, high, p - 64)
        };
        let negative = shift(b, Opcode::LShr, dividend, bits - 1);
        b.binary(Opcode::Add, rounded_down, negative)
    };
    if divisor > 0 {
        return quotient;
    }
    let zero = b.int(ty, 0);
    b.binary(Opcode::Sub, zero, quotient)
}
