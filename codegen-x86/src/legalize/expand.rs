//! Expresses an operation by simpler ones, which may need expanding in turn. The formulas serve vectors too.

use super::fold::{Fold, uniform};
use super::support::is_register;
use super::{atomic, float, vector};
use hopt_ir::IntPredicate::{Eq, Ne, Sgt, Slt, Ugt, Ult};
use hopt_ir::Opcode::*;
use hopt_ir::{Attr, Builder, Function, Level, Op, Opcode, Shape, Type, Value, sign_extend};
use smallvec::SmallVec;

pub(super) fn operation(func: &mut Function, op: Op, level: Level) {
    let (opcode, operands) = (func.opcode(op), SmallVec::<[Value; 3]>::from_slice(func.operands(op)));
    let ty = func.ty(operands[0]);
    let b = &mut Builder::before(func, op);
    let value = match (opcode, opcode.shape()) {
        (Load | Store | CmpXchg | AtomicRmw, _) => return atomic::expand(func, op),
        (MemCpy | MemMove | MemSet, _) => return call_memory_function(b, op),
        (Switch, _) => return narrow_switch(b, op),
        (Reduce, _) => vector::expand_reduction(b, op),
        (_, Shape::Cast) => float::expand_cast(b, op),
        (_, Shape::FloatUnary | Shape::FloatBinary | Shape::FloatTernary) => float::expand(b, op),
        _ if ty.is_vector() && vector::is_better_widened(b.func, op, level) => widen(b, op, &operands),
        (Fshl | Fshr, _) => funnel_shift(b, opcode, &operands),
        _ if ty.is_vector() => by_formula(b, opcode, &operands),
        (SAddSat | UAddSat | SSubSat | USubSat | BitReverse, _) if is_register(ty) => by_formula(b, opcode, &operands),
        (Ctpop, _) if matches!(ty, Type::I32 | Type::I64) => by_formula(b, opcode, &operands),
        _ if ty == Type::I128 => by_halves(b, opcode, &operands),
        _ => widen(b, op, &operands),
    };
    func.replace_op(op, value);
}

/// Calls a function of the C runtime that takes and returns numbers.
pub(super) fn call_library(b: &mut Builder, name: &str, args: &[Value], result: Type) -> Value {
    let call = b.call_named(name.into(), args, &[result]);
    b.func.result(call)
}

fn call_memory_function(b: &mut Builder, op: Op) {
    let (opcode, [to, mut from, bytes]) = (b.func.opcode(op), b.func.operand_array(op));
    if opcode == MemSet {
        from = b.fit(from, 32, false);
    }
    b.call_named(opcode.name().into(), &[to, from, bytes], &[]);
    b.func.erase_op(op);
}

/// Switches on a register: on the value extended, or on the number of its case if it is too wide.
fn narrow_switch(b: &mut Builder, op: Op) {
    let (value, Attr::Cases(cases)) = (b.func.operand(op, 0), b.func.attr(op).clone()) else { return };
    let bits = b.func.ty(value).bits();
    let key = if bits <= 64 {
        b.fit(value, container(bits), false)
    } else {
        *b.func.attr_mut(op) = Attr::Cases((0..cases.len() as u128).collect());
        cases.iter().zip(0..).fold(b.int(Type::I32, -1), |otherwise, (&case, number)| {
            let (found, number) = (b.test_bits(Eq, value, case), b.int(Type::I32, number));
            b.choose(found, number, otherwise)
        })
    };
    b.func.set_operand(op, 0, key);
}

/// The width at which to compute with integers of `bits` bits.
pub(super) fn container(bits: u32) -> u32 {
    bits.next_power_of_two().max(32)
}

/// Computes in wider integers. Where overflow matters, the operands go to the top of them.
fn widen(b: &mut Builder, op: Op, operands: &[Value]) -> Value {
    let (opcode, attr, bits) = (b.func.opcode(op), b.func.attr(op).clone(), b.func.ty(operands[0]).element_bits());
    let signed = matches!(opcode, SDiv | SRem | AShr | SMin | SMax | Abs | SMulHigh | SMulOverflow)
        || matches!(attr, Attr::IntPredicate(predicate) if predicate.is_signed());
    let spare = u128::from(container(bits) - bits);
    let mut wide: SmallVec<[Value; 2]> = operands.iter().map(|&value| b.fit(value, container(bits), signed)).collect();
    let raised = match opcode {
        UMulHigh | SMulHigh | UMulOverflow | SMulOverflow | Bswap | BitReverse => 1,
        SAddSat | UAddSat | SSubSat | USubSat | SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow => 2,
        _ => 0,
    };
    for value in &mut wide[..raised] {
        *value = b.calc_bits(Shl, *value, spare);
    }
    if opcode == Cttz {
        wide[0] = b.calc_bits(Or, wide[0], 1 << bits);
    }
    if matches!(opcode.shape(), Shape::Overflow | Shape::Compare) {
        return b.value(opcode, attr, &wide, b.func.ty(b.func.result(op)));
    }
    let result = b.value(opcode, attr, &wide, b.func.ty(wide[0]));
    let result = match opcode {
        Ctlz => b.calc_bits(Sub, result, spare),
        SAddSat | UAddSat | SSubSat | USubSat => b.calc_bits(LShr, result, spare),
        _ => result,
    };
    b.fit(result, bits, false)
}

fn funnel_shift(b: &mut Builder, opcode: Opcode, operands: &[Value]) -> Value {
    let (high, low, ty) = (operands[0], operands[1], b.func.ty(operands[0]));
    let bits = u128::from(ty.element_bits());
    let amount = if bits.is_power_of_two() {
        b.calc_bits(And, operands[2], bits - 1)
    } else {
        b.calc_bits(URem, operands[2], bits)
    };
    let width = b.func.bits(ty, bits);
    let rest = b.calc(Sub, width, amount);
    let (up, down, unshifted) = if opcode == Fshl { (amount, rest, high) } else { (rest, amount, low) };
    let (high, low) = (b.calc(Shl, high, up), b.calc(LShr, low, down));
    let (none, joined) = (b.test_bits(Eq, amount, 0), b.calc(Or, high, low));
    b.choose(none, unshifted, joined)
}

/// The operations on `i128` that come down to a few on its halves, or to a call.
fn by_halves(b: &mut Builder, opcode: Opcode, operands: &[Value]) -> Value {
    let (x, y) = (operands[0], operands[operands.len() - 1]);
    match opcode {
        UDiv | URem | SDiv | SRem if uniform(b.func, y).is_some_and(|d| d.is_power_of_two() && d >> 127 == 0) => {
            divide_by_constant(b, opcode, x, y)
        }
        UDiv => call_library(b, "__udivti3", operands, Type::I128),
        SDiv => call_library(b, "__divti3", operands, Type::I128),
        URem => call_library(b, "__umodti3", operands, Type::I128),
        SRem => call_library(b, "__modti3", operands, Type::I128),
        Ctpop | Ctlz | Cttz => {
            let [low, high] = halves(b, x);
            let (first, second) = if opcode == Ctlz { (high, low) } else { (low, high) };
            let (count, more) = (b.unary(opcode, first), b.unary(opcode, second));
            let (empty, total) = (b.test_bits(Eq, first, 0), b.calc(Add, count, more));
            let count = if opcode == Ctpop { total } else { b.choose(empty, total, count) };
            b.fit(count, 128, false)
        }
        Bswap | BitReverse => {
            let [high, low] = halves(b, x).map(|half| b.unary(opcode, half));
            join(b, low, high)
        }
        UMulHigh => {
            let [[x0, x1], [y0, y1]] = [x, y].map(|value| halves(b, value).map(|half| b.fit(half, 128, false)));
            let lowest = b.calc(Mul, x0, y0);
            let mut column = |x, y, below| {
                let (product, carry) = (b.calc(Mul, x, y), b.calc_bits(LShr, below, 64));
                b.calc(Add, product, carry)
            };
            let middle = column(x1, y0, lowest);
            let top = column(x1, y1, middle);
            let (cross, middle) = (b.calc(Mul, x0, y1), b.calc_bits(And, middle, u64::MAX.into()));
            let cross = b.calc(Add, cross, middle);
            let carry = b.calc_bits(LShr, cross, 64);
            b.calc(Add, top, carry)
        }
        _ => by_formula(b, opcode, operands),
    }
}

/// The low and high `i64` of an `i128`.
pub(super) fn halves(b: &mut Builder, value: Value) -> [Value; 2] {
    [value, b.calc_bits(LShr, value, 64)].map(|half| b.fit(half, 64, false))
}

pub(super) fn join(b: &mut Builder, low: Value, high: Value) -> Value {
    let [low, high] = [low, high].map(|half| b.fit(half, 128, false));
    let high = b.calc_bits(Shl, high, 64);
    b.calc(Or, low, high)
}

/// For widths that are powers of two.
fn by_formula(b: &mut Builder, opcode: Opcode, operands: &[Value]) -> Value {
    let (x, y) = (operands[0], operands[operands.len() - 1]);
    let bits = b.func.ty(x).element_bits();
    match opcode {
        SMin | SMax | UMin | UMax => {
            let predicate = [Slt, Sgt, Ult, Ugt][opcode as usize - SMin as usize];
            let first = b.test(predicate, x, y);
            b.choose(first, x, y)
        }
        Abs => {
            let sign = b.sign_of(x);
            let flipped = b.calc(Xor, x, sign);
            b.calc(Sub, flipped, sign)
        }
        UAddSat => {
            let room = b.calc_bits(Xor, y, !0);
            let x = b.calc(UMin, x, room);
            b.calc(Add, x, y)
        }
        USubSat => {
            let x = b.calc(UMax, x, y);
            b.calc(Sub, x, y)
        }
        SAddSat | SSubSat => {
            let (wrapping, test) = if opcode == SAddSat { (Add, SAddOverflow) } else { (Sub, SSubOverflow) };
            let (sign, result, overflows) = (b.sign_of(x), b.calc(wrapping, x, y), b.calc(test, x, y));
            let limit = b.calc_bits(Xor, sign, (1 << (bits - 1)) - 1);
            b.choose(overflows, limit, result)
        }
        SMulHigh => [(x, y), (y, x)].into_iter().fold(b.calc(UMulHigh, x, y), |high, (negative, other)| {
            let sign = b.sign_of(negative);
            let excess = b.calc(And, sign, other);
            b.calc(Sub, high, excess)
        }),
        UDiv | URem | SDiv | SRem => divide_by_constant(b, opcode, x, y),
        Ctpop | Ctlz | Cttz => count_bits(b, opcode, x),
        BitReverse => [4, 2, 1].into_iter().fold(if bits > 8 { b.unary(Bswap, x) } else { x }, |x, step| {
            let mask = u128::MAX / ((1 << step) + 1);
            let (down, low) = (b.calc_bits(LShr, x, step), b.calc_bits(And, x, mask));
            let (down, up) = (b.calc_bits(And, down, mask), b.calc_bits(Shl, low, step));
            b.calc(Or, down, up)
        }),
        _ => overflows(b, opcode, x, y),
    }
}

fn overflows(b: &mut Builder, opcode: Opcode, x: Value, y: Value) -> Value {
    match opcode {
        UAddOverflow => {
            let sum = b.calc(Add, x, y);
            b.test(Ult, sum, x)
        }
        USubOverflow => b.test(Ult, x, y),
        SAddOverflow | SSubOverflow => {
            let result = b.calc(if opcode == SAddOverflow { Add } else { Sub }, x, y);
            let other = b.calc(Xor, y, if opcode == SAddOverflow { result } else { x });
            let changed = b.calc(Xor, x, result);
            let both = b.calc(And, changed, other);
            b.test_bits(Slt, both, 0)
        }
        UMulOverflow => {
            let high = b.calc(UMulHigh, x, y);
            b.test_bits(Ne, high, 0)
        }
        SMulOverflow => {
            let (high, low) = (b.calc(SMulHigh, x, y), b.calc(Mul, x, y));
            let sign = b.sign_of(low);
            b.test(Ne, high, sign)
        }
        _ => unreachable!("`{opcode}` has no expansion"),
    }
}

fn count_bits(b: &mut Builder, opcode: Opcode, mut x: Value) -> Value {
    let ty = b.func.ty(x);
    let (bits, steps) = (u128::from(ty.element_bits()), |from| (from..ty.element_bits().ilog2()).map(|log| 1 << log));
    let with_shifted = |b: &mut Builder, opcode, x, step| {
        let shifted = b.calc_bits(LShr, x, step);
        b.calc(opcode, x, shifted)
    };
    if opcode == Ctlz {
        x = steps(0).fold(x, |x, step| with_shifted(b, Or, x, step));
        x = b.calc_bits(Xor, x, !0);
    } else if opcode == Cttz {
        let (below, inverse) = (b.calc_bits(Add, x, !0), b.calc_bits(Xor, x, !0));
        x = b.calc(And, below, inverse);
    }
    let odd = b.calc_bits(LShr, x, 1);
    let odd = b.calc_bits(And, odd, u128::MAX / 3);
    let pairs = b.calc(Sub, x, odd);
    let [low, high] = [pairs, b.calc_bits(LShr, pairs, 2)].map(|pairs| b.calc_bits(And, pairs, u128::MAX / 5));
    let nibbles = b.calc(Add, low, high);
    let bytes = with_shifted(b, Add, nibbles, 4);
    let bytes = b.calc_bits(And, bytes, u128::MAX / 17);
    if ty.is_vector() {
        let sums = steps(3).fold(bytes, |x, step| with_shifted(b, Add, x, step));
        return b.calc_bits(And, sums, 0xff);
    }
    let sums = b.calc_bits(Mul, bytes, u128::MAX / 255);
    b.calc_bits(LShr, sums, bits - 8)
}

/// Granlund and Montgomery's method. The divisor is not zero, and is a power of two if it has over 32 bits.
fn divide_by_constant(b: &mut Builder, opcode: Opcode, x: Value, y: Value) -> Value {
    let (bits, divisor) = (b.func.ty(x).element_bits(), uniform(b.func, y).expect("the divisor is constant"));
    let signed = matches!(opcode, SDiv | SRem);
    let magnitude = if signed { sign_extend(divisor, bits).unsigned_abs() } else { divisor };
    let log = u128::from(magnitude.next_power_of_two().ilog2());
    let mut quotient = match (signed, magnitude.is_power_of_two()) {
        (false, true) if opcode == URem => return b.calc_bits(And, x, magnitude - 1),
        (false, true) => b.calc_bits(LShr, x, log),
        (true, true) => {
            let sign = b.sign_of(x);
            let bias = b.calc_bits(And, sign, magnitude - 1);
            let biased = b.calc(Add, x, bias);
            b.calc_bits(AShr, biased, log)
        }
        (false, false) => {
            let high = b.calc_bits(UMulHigh, x, (((1 << log) - magnitude) << bits) / magnitude + 1);
            let rest = b.calc(Sub, x, high);
            let rest = b.calc_bits(LShr, rest, 1);
            let sum = b.calc(Add, high, rest);
            b.calc_bits(LShr, sum, log - 1)
        }
        (true, false) => {
            let high = b.calc_bits(SMulHigh, x, (1 << (u128::from(bits) + log - 1)) / magnitude + 1);
            let sum = b.calc(Add, x, high);
            let (floor, sign) = (b.calc_bits(AShr, sum, log - 1), b.sign_of(x));
            b.calc(Sub, floor, sign)
        }
    };
    if signed && sign_extend(divisor, bits) < 0 {
        let zero = b.func.zero(b.func.ty(x));
        quotient = b.calc(Sub, zero, quotient);
    }
    if matches!(opcode, UDiv | SDiv) {
        return quotient;
    }
    let multiple = if divisor.is_power_of_two() { b.calc_bits(Shl, quotient, log) } else { b.calc(Mul, quotient, y) };
    b.calc(Sub, x, multiple)
}
