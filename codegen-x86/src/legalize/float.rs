//! Expands floating-point operations and conversions.

use super::expand::{call_library, container};
use super::fold::Fold;
use hopt_ir::Opcode::*;
use hopt_ir::{Access, Builder, Flags, FloatPredicate, IntPredicate, Op, Opcode, Type, Value};

const TWO_TO_63: f64 = (1u64 << 63) as f64;

pub(super) fn expand(b: &mut Builder, op: Op) -> Value {
    let (opcode, operands) = (b.func.opcode(op), b.func.operands(op).to_vec());
    let (x, y, ty) = (operands[0], operands[operands.len() - 1], b.func.ty(operands[0]));
    let name = match opcode {
        MinNum | MaxNum => {
            let better =
                if opcode == MinNum { b.fcmp(FloatPredicate::Olt, y, x) } else { b.fcmp(FloatPredicate::Ogt, y, x) };
            let ordered = b.select(better, y, x);
            if b.func.flags(op).contains(Flags::NNAN) {
                return ordered;
            }
            let missing = b.fcmp(FloatPredicate::Uno, x, x);
            return b.select(missing, y, ordered);
        }
        CopySign => {
            let bits = b.cast(Bitcast, y, Type::int(80));
            let top = b.calc_bits(LShr, bits, 79);
            let (sign, positive) = (b.fit(top, 1, false), b.unary(FAbs, x));
            let negative = b.unary(FNeg, positive);
            return b.select(sign, negative, positive);
        }
        FRem => "fmod",
        FTrunc => "trunc",
        _ => opcode.name(),
    };
    call_library(b, &format!("{name}{}", by_format(ty, ["f", "", "l"])), &operands, ty)
}

fn by_format(ty: Type, [single, double, extended]: [&str; 3]) -> &str {
    match ty {
        Type::F32 => single,
        Type::F64 => double,
        _ => extended,
    }
}

pub(super) fn expand_cast(b: &mut Builder, op: Op) -> Value {
    let (opcode, value, to) = (b.func.opcode(op), b.func.operand(op, 0), b.func.ty(b.func.result(op)));
    match opcode {
        Bitcast if b.func.ty(value) == to => value,
        Bitcast => {
            let slot = b.alloca(16, 16);
            b.store(value, slot, Access::aligned(16));
            b.load(to, slot, Access::aligned(16))
        }
        UiToFp if b.func.flags(op).contains(Flags::NNEG) => b.cast(SiToFp, value, to),
        UiToFp | SiToFp => from_integer(b, opcode, value, to),
        _ => to_integer(b, opcode, value, to),
    }
}

/// The part of libgcc's names that stands for a format.
fn mode(ty: Type) -> &'static str {
    by_format(ty, ["sf", "df", "xf"])
}

fn from_integer(b: &mut Builder, opcode: Opcode, x: Value, to: Type) -> Value {
    let (bits, signed) = (b.func.ty(x).element_bits(), opcode == SiToFp);
    if bits != container(bits) {
        let wide = b.fit(x, container(bits), signed);
        return b.cast(SiToFp, wide, to);
    }
    match (bits, to.element()) {
        (128, _) => call_library(b, &format!("__float{}ti{}", if signed { "" } else { "un" }, mode(to)), &[x], to),
        (32, Type::F32) => {
            // Both halves convert exactly, so only the sum rounds.
            let [high, low] =
                [b.calc_bits(LShr, x, 16), b.calc_bits(And, x, 0xffff)].map(|half| b.cast(SiToFp, half, to));
            let high = with_number(b, FMul, high, 65536.0);
            b.binary(FAdd, high, low)
        }
        (32, _) => {
            let centred = b.calc_bits(Xor, x, 1 << 31);
            let centred = b.cast(SiToFp, centred, to);
            with_number(b, FAdd, centred, f64::from(1u32 << 31))
        }
        (_, Type::F80) => {
            let (large, wrapped) = (b.test_bits(IntPredicate::Slt, x, 0), b.cast(SiToFp, x, to));
            let corrected = with_number(b, FAdd, wrapped, 2.0 * TWO_TO_63);
            b.choose(large, corrected, wrapped)
        }
        _ => {
            // A large number is halved first, and keeps its last bit so that it rounds the same way.
            let (large, half, odd) =
                (b.test_bits(IntPredicate::Slt, x, 0), b.calc_bits(LShr, x, 1), b.calc_bits(And, x, 1));
            let half = b.calc(Or, half, odd);
            let small = b.choose(large, half, x);
            let converted = b.cast(SiToFp, small, to);
            let doubled = b.binary(FAdd, converted, converted);
            b.choose(large, doubled, converted)
        }
    }
}

fn to_integer(b: &mut Builder, opcode: Opcode, x: Value, to: Type) -> Value {
    let (bits, from) = (to.element_bits(), b.func.ty(x));
    if bits != container(bits) {
        let wide = b.cast(FpToSi, x, to.with_element(Type::int(container(bits))));
        return b.fit(wide, bits, false);
    }
    if bits == 128 {
        return call_library(
            b,
            &format!("__fix{}{}ti", if opcode == FpToSi { "" } else { "uns" }, mode(from)),
            &[x],
            to,
        );
    }
    let limit = b.func.float(from, (1u64 << (bits - 1)) as f64);
    let (small, large) = (b.fcmp(FloatPredicate::Olt, x, limit), b.binary(FSub, x, limit));
    let reduced = b.select(small, x, large);
    let converted = b.cast(FpToSi, reduced, to);
    let restored = b.calc_bits(Xor, converted, 1 << (bits - 1));
    b.select(small, converted, restored)
}

fn with_number(b: &mut Builder, opcode: Opcode, x: Value, number: f64) -> Value {
    let number = b.func.float(b.func.ty(x), number);
    b.binary(opcode, x, number)
}
