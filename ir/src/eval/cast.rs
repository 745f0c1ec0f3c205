//! Conversions between types, and between values and their bytes.

use super::float::with_format;
use super::{Lane, Lanes};
use crate::{Flags, Opcode, Type, sign_extend, truncate};
use rustc_apfloat::{Float, FloatConvert, Status};
use smallvec::{SmallVec, smallvec};

/// One lane of any cast but `bitcast`.
pub(super) fn convert(opcode: Opcode, flags: Flags, from: Type, to: Type, bits: u128) -> Lane {
    let width = to.element_bits();
    let signed = sign_extend(bits, from.element_bits());
    if flags.contains(Flags::NNEG) && signed < 0 {
        return None;
    }
    match opcode {
        Opcode::Trunc => {
            let narrow = truncate(bits, width);
            let wraps = (flags.contains(Flags::NUW) && narrow != bits)
                || (flags.contains(Flags::NSW) && sign_extend(narrow, width) != signed);
            (!wraps).then_some(narrow)
        }
        Opcode::ZExt | Opcode::PtrToInt | Opcode::IntToPtr => Some(bits),
        Opcode::SExt => Some(truncate(signed as u128, width)),
        Opcode::FpTrunc | Opcode::FpExt => {
            Some(with_format!(from, F => with_format!(to, T => resize::<F, T>(F::from_bits(bits)).to_bits())))
        }
        Opcode::FpToUi => {
            let converted = with_format!(from, F => F::from_bits(bits).to_u128(width as usize));
            (!converted.status.contains(Status::INVALID_OP)).then_some(converted.value)
        }
        Opcode::FpToSi => {
            let converted = with_format!(from, F => F::from_bits(bits).to_i128(128));
            let narrow = truncate(converted.value as u128, width);
            let fits = !converted.status.contains(Status::INVALID_OP) && sign_extend(narrow, width) == converted.value;
            fits.then_some(narrow)
        }
        Opcode::UiToFp => Some(with_format!(to, T => T::from_u128(bits).value.to_bits())),
        Opcode::SiToFp => Some(with_format!(to, T => T::from_i128(signed).value.to_bits())),
        _ => unreachable!("{opcode} is not a conversion"),
    }
}

fn resize<F: FloatConvert<T>, T: Float>(value: F) -> T {
    value.convert(&mut false).value
}

/// A lane of the result is poison if any of its bits comes from a lane that is.
pub(super) fn bitcast(lanes: &[Lane], from: Type, to: Type) -> Lanes {
    let (old, new) = (from.element_bits() as usize, to.element_bits() as usize);
    if old == new {
        return lanes.into();
    }
    let mut bytes: SmallVec<[u8; 64]> = smallvec![0; from.bytes() as usize];
    pack(lanes, from, &mut bytes);
    let defined = |index: usize| lanes[index * new / old..((index + 1) * new).div_ceil(old)].iter().all(Lane::is_some);
    unpack(&bytes, to).enumerate().map(|(index, bits)| defined(index).then_some(bits)).collect()
}

/// Writes a value of type `ty` to `bytes` as a store does. Poison and the unused bits of the last byte become zero.
#[doc(hidden)]
pub fn pack(lanes: &[Lane], ty: Type, bytes: &mut [u8]) {
    let width = ty.element_bits() as usize;
    bytes.fill(0);
    for (index, bits) in lanes.iter().map(|lane| lane.unwrap_or(0)).enumerate() {
        let start = index * width;
        if width.is_multiple_of(8) {
            bytes[start / 8..][..width / 8].copy_from_slice(&bits.to_le_bytes()[..width / 8]);
        } else {
            for bit in (0..width).filter(|bit| bits >> bit & 1 != 0) {
                bytes[(start + bit) / 8] |= 1 << ((start + bit) % 8);
            }
        }
    }
}

/// The bits of each lane that a load of type `ty` finds in `bytes`.
#[doc(hidden)]
pub fn unpack(bytes: &[u8], ty: Type) -> impl Iterator<Item = u128> {
    let width = ty.element_bits() as usize;
    (0..ty.lanes() as usize).map(move |index| {
        let start = index * width;
        if width.is_multiple_of(8) {
            bytes[start / 8..][..width / 8].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
        } else {
            (start..start + width).rfold(0, |bits, bit| bits << 1 | u128::from(bytes[bit / 8] >> (bit % 8) & 1))
        }
    })
}
