//! Integer arithmetic at any width. Operands and results are zero-extended.

use super::{Lane, Undefined};
use crate::{Flags, Opcode, sign_extend, truncate};

fn fits_signed(value: i128, width: u32) -> bool {
    sign_extend(value as u128, width) == value
}

fn signed_min(width: u32) -> u128 {
    1 << (width - 1)
}

pub(super) fn unary(opcode: Opcode, flags: Flags, width: u32, a: u128) -> Lane {
    let unused = 128 - width;
    Some(match opcode {
        Opcode::Abs if flags.contains(Flags::NSW) && a == signed_min(width) => return None,
        Opcode::Abs => sign_extend(a, width).unsigned_abs(),
        Opcode::Ctpop => a.count_ones().into(),
        Opcode::Ctlz | Opcode::Cttz if flags.contains(Flags::NONZERO) && a == 0 => return None,
        Opcode::Ctlz => (a.leading_zeros() - unused).into(),
        Opcode::Cttz => a.trailing_zeros().min(width).into(),
        Opcode::Bswap => a.swap_bytes() >> unused,
        Opcode::BitReverse => a.reverse_bits() >> unused,
        _ => unreachable!("{opcode} is not a unary integer operation"),
    })
}

/// Every binary operation but division.
pub(super) fn binary(opcode: Opcode, flags: Flags, width: u32, a: u128, b: u128) -> Lane {
    use Opcode::*;
    let (signed_a, signed_b) = (sign_extend(a, width), sign_extend(b, width));
    let wraps = |signed, unsigned| {
        (flags.contains(Flags::NSW) && overflows(signed, width, a, b))
            || (flags.contains(Flags::NUW) && overflows(unsigned, width, a, b))
    };
    let signed_max = (signed_min(width) - 1) as i128;
    let clamp = |value: i128| value.clamp(!signed_max, signed_max) as u128;
    let bits = match opcode {
        Add if wraps(SAddOverflow, UAddOverflow) => return None,
        Sub if wraps(SSubOverflow, USubOverflow) => return None,
        Mul if wraps(SMulOverflow, UMulOverflow) => return None,
        Or if flags.contains(Flags::DISJOINT) && a & b != 0 => return None,
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        UMulHigh => high_product(width, a, b),
        SMulHigh => {
            let correction = |sign: i128, other: u128| if sign < 0 { other } else { 0 };
            high_product(width, a, b).wrapping_sub(correction(signed_a, b)).wrapping_sub(correction(signed_b, a))
        }
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl | LShr | AShr => shift(opcode, flags, width, a, b)?,
        SMin => signed_a.min(signed_b) as u128,
        SMax => signed_a.max(signed_b) as u128,
        UMin => a.min(b),
        UMax => a.max(b),
        SAddSat => clamp(signed_a.saturating_add(signed_b)),
        SSubSat => clamp(signed_a.saturating_sub(signed_b)),
        UAddSat => a.saturating_add(b).min(truncate(u128::MAX, width)),
        USubSat => a.saturating_sub(b),
        _ => unreachable!("{opcode} is not a binary integer operation"),
    };
    Some(truncate(bits, width))
}

fn high_product(width: u32, a: u128, b: u128) -> u128 {
    let (low, high) = a.carrying_mul(b, 0);
    low.unbounded_shr(width) | high << (128 - width)
}

fn shift(opcode: Opcode, flags: Flags, width: u32, a: u128, amount: u128) -> Lane {
    let amount = u32::try_from(amount).ok().filter(|&amount| amount < width)?;
    if opcode == Opcode::Shl {
        let shifted = truncate(a << amount, width);
        let wraps = (flags.contains(Flags::NUW) && shifted >> amount != a)
            || (flags.contains(Flags::NSW) && sign_extend(shifted, width) >> amount != sign_extend(a, width));
        return (!wraps).then_some(shifted);
    }
    let shifted = if opcode == Opcode::LShr { a >> amount } else { (sign_extend(a, width) >> amount) as u128 };
    (!flags.contains(Flags::EXACT) || truncate(a, amount) == 0).then_some(shifted)
}

pub(super) fn divide(opcode: Opcode, flags: Flags, width: u32, a: Lane, b: Lane) -> Result<Lane, Undefined> {
    let b = b.ok_or(Undefined::PoisonDivision)?;
    if b == 0 {
        return Err(Undefined::DivisionByZero);
    }
    let signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
    if signed && sign_extend(b, width) == -1 && a.ok_or(Undefined::PoisonDivision)? == signed_min(width) {
        return Err(Undefined::DivisionOverflow);
    }
    let Some(a) = a else { return Ok(None) };
    let (quotient, remainder) = if signed {
        let (a, b) = (sign_extend(a, width), sign_extend(b, width));
        ((a / b) as u128, (a % b) as u128)
    } else {
        (a / b, a % b)
    };
    let bits = if matches!(opcode, Opcode::UDiv | Opcode::SDiv) { quotient } else { remainder };
    Ok((!flags.contains(Flags::EXACT) || remainder == 0).then_some(truncate(bits, width)))
}

pub(super) fn funnel_shift(opcode: Opcode, width: u32, high: u128, low: u128, amount: u128) -> u128 {
    let amount = (amount % u128::from(width)) as u32;
    let left = if opcode == Opcode::Fshl { amount } else { width - amount };
    truncate(high.unbounded_shl(left) | low.unbounded_shr(width - left), width)
}

pub(super) fn overflows(opcode: Opcode, width: u32, a: u128, b: u128) -> bool {
    let (signed_a, signed_b) = (sign_extend(a, width), sign_extend(b, width));
    let signed = |exact: Option<i128>| exact.is_none_or(|exact| !fits_signed(exact, width));
    let unsigned = |exact: Option<u128>| exact.is_none_or(|exact| truncate(exact, width) != exact);
    match opcode {
        Opcode::SAddOverflow => signed(signed_a.checked_add(signed_b)),
        Opcode::SSubOverflow => signed(signed_a.checked_sub(signed_b)),
        Opcode::SMulOverflow => signed(signed_a.checked_mul(signed_b)),
        Opcode::UAddOverflow => unsigned(a.checked_add(b)),
        Opcode::USubOverflow => a < b,
        Opcode::UMulOverflow => unsigned(a.checked_mul(b)),
        _ => unreachable!("{opcode} is not a test for overflow"),
    }
}
