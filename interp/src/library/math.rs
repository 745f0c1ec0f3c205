//! `<math.h>`, and the routines that compilers call for complex numbers and integer powers.
//!
//! Functions with an exact result work at every precision. The others are the host's, for `float` and `double`.

use super::{Args, Builtin, Process, Reply};
use crate::error::Result;
use hopt_ir::eval::Operation;
use hopt_ir::{Attr, Flags, Opcode, Type};
use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended};
use rustc_apfloat::{Float, Round};
use smallvec::smallvec;

pub(super) fn function(name: &str) -> Option<Builtin> {
    approximate(name)
        .or_else(|| exact::<Double>(name))
        .or_else(|| exact::<Single>(name.strip_suffix('f')?))
        .or_else(|| exact::<X87DoubleExtended>(name.strip_suffix('l')?))
}

fn approximate(name: &str) -> Option<Builtin> {
    macro_rules! host {
        ($($text:literal $method:ident($($index:literal)?),)*) => {
            match name {
                $($text => return Some(|_, a| Ok(Reply::bits(a.double(0).$method($(a.double($index))?).to_bits()))),
                concat!($text, "f") => {
                    return Some(|_, a| Ok(Reply::bits(a.single(0).$method($(a.single($index))?).to_bits())));
                })*
                _ => {}
            }
        };
    }
    host! {
        "sin" sin(), "cos" cos(), "tan" tan(), "asin" asin(), "acos" acos(), "atan" atan(), "atan2" atan2(1),
        "sinh" sinh(), "cosh" cosh(), "tanh" tanh(), "asinh" asinh(), "acosh" acosh(), "atanh" atanh(),
        "exp" exp(), "exp2" exp2(), "expm1" exp_m1(), "log" ln(), "log2" log2(), "log10" log10(), "log1p" ln_1p(),
        "pow" powf(1), "cbrt" cbrt(), "hypot" hypot(1),
    }
    Some(match name {
        "__powidf2" => |_, a| Ok(Reply::bits(a.double(0).powi(a.int(1)).to_bits())),
        "__powisf2" => |_, a| Ok(Reply::bits(a.single(0).powi(a.int(1)).to_bits())),
        "cabs" => |_, a| Ok(Reply::bits(a.double(0).hypot(a.double(1)).to_bits())),
        "__muldc3" => multiply_complex::<Double>,
        "__mulxc3" => multiply_complex::<X87DoubleExtended>,
        "__divdc3" => divide_complex::<Double>,
        "__divxc3" => divide_complex::<X87DoubleExtended>,
        _ => return None,
    })
}

fn exact<F: Float>(name: &str) -> Option<Builtin> {
    Some(match name {
        "sqrt" => |_, a| operation::<F>(Opcode::Sqrt, a, 1),
        "fabs" => |_, a| operation::<F>(Opcode::FAbs, a, 1),
        "floor" => |_, a| operation::<F>(Opcode::Floor, a, 1),
        "ceil" => |_, a| operation::<F>(Opcode::Ceil, a, 1),
        "trunc" => |_, a| operation::<F>(Opcode::FTrunc, a, 1),
        "rint" | "nearbyint" | "roundeven" => |_, a| operation::<F>(Opcode::Rint, a, 1),
        "fmod" => |_, a| operation::<F>(Opcode::FRem, a, 2),
        "fmin" => |_, a| operation::<F>(Opcode::MinNum, a, 2),
        "fmax" => |_, a| operation::<F>(Opcode::MaxNum, a, 2),
        "copysign" => |_, a| operation::<F>(Opcode::CopySign, a, 2),
        "fma" => |_, a| operation::<F>(Opcode::Fma, a, 3),
        "round" => |_, a| reply(arg::<F>(a, 0).round_to_integral(Round::NearestTiesToAway).value),
        "lround" | "llround" => |_, a| to_long::<F>(a, Round::NearestTiesToAway),
        "lrint" | "llrint" => |_, a| to_long::<F>(a, Round::NearestTiesToEven),
        "remainder" => |_, a| reply(arg::<F>(a, 0).ieee_rem(arg(a, 1)).value),
        "fdim" => |_, a| reply(if arg::<F>(a, 0) <= arg(a, 1) { F::ZERO } else { (arg::<F>(a, 0) - arg(a, 1)).value }),
        "ldexp" | "scalbn" => |_, a| reply(arg::<F>(a, 0).scalbn(a.int(1))),
        "ilogb" => {
            |_, a| Ok(Reply::int(if arg::<F>(a, 0).is_zero() { i32::MIN } else { arg::<F>(a, 0).ilogb() }.into()))
        }
        "frexp" => |p, a| {
            let (number, mut exponent) = (arg::<F>(a, 0), 0);
            let fraction = if number.is_finite_non_zero() { number.frexp(&mut exponent) } else { number };
            p.memory.write(a[1], &exponent.to_le_bytes()).and_then(|()| reply(fraction))
        },
        "modf" => |p, a| {
            let number = arg::<F>(a, 0);
            let whole = number.round_to_integral(Round::TowardZero).value;
            p.memory.write_number(a[1], F::BITS / 8, whole.to_bits())?;
            reply(if number.is_infinite() { F::ZERO } else { (number - whole).value }.copy_sign(number))
        },
        "nextafter" => |_, a| match (arg::<F>(a, 0), arg::<F>(a, 1)) {
            (from, to) if from < to => reply(from.next_up().value),
            (from, to) if from > to => reply(from.next_down().value),
            (from, to) => reply(if from.is_nan() { from } else { to }),
        },
        "nan" => |_, _| reply(F::NAN),
        _ => return None,
    })
}

fn arg<F: Float>(args: &Args, index: usize) -> F {
    F::from_bits(hopt_ir::truncate(args.bits(index), F::BITS as u32))
}

fn reply<F: Float>(number: F) -> Result<Reply> {
    Ok(Reply::bits(number.to_bits()))
}

fn operation<F: Float>(opcode: Opcode, args: &Args, count: usize) -> Result<Reply> {
    let ty = [Type::F32, Type::F64].into_iter().find(|ty| ty.bits() as usize == F::BITS).unwrap_or(Type::F80);
    if (opcode, ty) == (Opcode::Sqrt, Type::F64) {
        return Ok(Reply::bits(args.double(0).sqrt().to_bits()));
    }
    let operands = [0, 1, 2].map(|index| [Some(arg::<F>(args, index).to_bits())]);
    let operation = Operation::new(opcode, Flags::NONE, Attr::None, ty, ty).expect("these opcodes are pure");
    Ok(Reply::bits(operation.apply(&operands.each_ref().map(|lane| &lane[..])[..count])?[0].unwrap_or(0)))
}

fn to_long<F: Float>(args: &Args, round: Round) -> Result<Reply> {
    Ok(Reply::int(arg::<F>(args, 0).to_i128_r(64, round, &mut false).value as i64))
}

fn multiply_complex<F: Float>(_: &mut Process<'_>, args: &Args) -> Result<Reply> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| arg::<F>(args, index));
    let (real, imaginary) = ((a * c).value - (b * d).value, (a * d).value + (b * c).value);
    Ok(Reply::Values(smallvec![real.value.to_bits(), imaginary.value.to_bits()]))
}

/// Smith's method, as in libgcc.
fn divide_complex<F: Float>(_: &mut Process<'_>, args: &Args) -> Result<Reply> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| arg::<F>(args, index));
    // Multiplying both numbers by -i makes the real part of the divisor the greater.
    let [a, b, c, d] = if c.abs() < d.abs() { [b, -a, d, -c] } else { [a, b, c, d] };
    let ratio = (d / c).value;
    let combine = |scaled: F, other: F| ((scaled * ratio).value + other).value;
    let parts = [combine(b, a), combine(-a, b)].map(|part| (part / combine(d, c)).value.to_bits());
    Ok(Reply::Values(parts.into()))
}
