//! Floating-point arithmetic, in software, so that no result depends on the host.

use crate::{Flags, Opcode, Scalar, Type};
use rustc_apfloat::{Float, Round};
use std::cmp::Ordering;

/// Evaluates `$body` with `$format` naming the software float for the lanes of `$ty`.
macro_rules! with_format {
    ($ty:expr, $format:ident => $body:expr) => {
        match $ty.scalar() {
            $crate::Scalar::F32 => {
                type $format = rustc_apfloat::ieee::Single;
                $body
            }
            $crate::Scalar::F64 => {
                type $format = rustc_apfloat::ieee::Double;
                $body
            }
            _ => {
                type $format = rustc_apfloat::ieee::X87DoubleExtended;
                $body
            }
        }
    };
}
pub(super) use with_format;

/// Whether an operand or result is one that `nnan` and `ninf` allow.
pub(super) fn keeps_promises(bits: u128, ty: Type, flags: Flags) -> bool {
    if !flags.intersects(Flags::NNAN | Flags::NINF) || matches!(ty.scalar(), Scalar::Int(_) | Scalar::Ptr) {
        return true;
    }
    let (nan, infinite) = with_format!(ty, F => (F::from_bits(bits).is_nan(), F::from_bits(bits).is_infinite()));
    !(nan && flags.contains(Flags::NNAN) || infinite && flags.contains(Flags::NINF))
}

pub(super) fn compare(ty: Type, a: u128, b: u128) -> Option<Ordering> {
    with_format!(ty, F => F::from_bits(a).partial_cmp(&F::from_bits(b)))
}

pub(super) fn arithmetic(opcode: Opcode, ty: Type, operands: [u128; 3]) -> u128 {
    // These three touch the sign bit alone, even of an encoding that is no number.
    let sign = 1 << (ty.element_bits() - 1);
    match opcode {
        Opcode::FNeg => operands[0] ^ sign,
        Opcode::FAbs => operands[0] & !sign,
        Opcode::CopySign => operands[0] & !sign | operands[1] & sign,
        _ => with_format!(ty, F => rounded(opcode, operands.map(F::from_bits)).to_bits()),
    }
}

fn rounded<F: Float>(opcode: Opcode, [a, b, c]: [F; 3]) -> F {
    match opcode {
        Opcode::FAdd => (a + b).value,
        Opcode::FSub => (a - b).value,
        Opcode::FMul => (a * b).value,
        Opcode::FDiv => (a / b).value,
        Opcode::FRem => a.c_fmod(b).value,
        Opcode::MinNum | Opcode::MaxNum if a.is_nan() => b,
        Opcode::MinNum if b < a => b,
        Opcode::MaxNum if b > a => b,
        Opcode::MinNum | Opcode::MaxNum => a,
        Opcode::Sqrt => sqrt(a),
        Opcode::Floor => a.round_to_integral(Round::TowardNegative).value,
        Opcode::Ceil => a.round_to_integral(Round::TowardPositive).value,
        Opcode::FTrunc => a.round_to_integral(Round::TowardZero).value,
        Opcode::Rint => a.round_to_integral(Round::NearestTiesToEven).value,
        Opcode::Fma => a.mul_add(b, c).value,
        _ => unreachable!("{opcode} is not a floating-point operation"),
    }
}

fn sqrt<F: Float>(value: F) -> F {
    if value.is_nan() {
        return (value + value).value;
    }
    if value.is_negative() && !value.is_zero() {
        return F::NAN;
    }
    if !value.is_finite_non_zero() {
        return value;
    }
    // Scale by an even power of two to an integer of 2p - 1 or 2p bits, whose root has all p.
    let scale = (2 * F::PRECISION as i32 - 1 - value.ilogb()) & !1;
    let square = value.scalbn(scale).to_u128(128).value;
    let root = square.isqrt();
    // (root + 1/2)^2 is no integer, so there are no ties.
    let nearest = root + u128::from(square - root * root > root);
    F::from_u128(nearest).value.scalbn(-scale / 2)
}
