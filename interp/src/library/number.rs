//! Reads numbers as `strtol` and `strtod` do.

use super::ctype::is_space;
use hopt_ir::Type;
use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended};
use rustc_apfloat::{Float, Round, Status};

/// The number at the start of a text.
#[derive(Default)]
pub(super) struct Parsed {
    pub(super) bits: u128,
    /// The bytes that it took, with the space before it; zero if there is no number.
    pub(super) length: usize,
    pub(super) out_of_range: bool,
}

/// Whether there is a minus sign, and where the digits start.
fn sign(text: &[u8]) -> (bool, usize) {
    let spaces = text.iter().take_while(|&&byte| is_space(byte)).count();
    (text.get(spaces) == Some(&b'-'), spaces + usize::from(matches!(text.get(spaces), Some(b'-' | b'+'))))
}

fn count_digits(text: &[u8], base: u32) -> usize {
    text.iter().take_while(|&&byte| char::from(byte).is_digit(base)).count()
}

fn starts_with(text: &[u8], prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// A 64-bit integer. With a zero `base`, the prefix decides.
pub(super) fn parse_integer(text: &[u8], base: u32, signed: bool) -> Parsed {
    let (negative, mut start) = sign(text);
    let base = match base {
        0 | 16 if starts_with(&text[start..], "0x") && count_digits(&text[start + 2..], 16) > 0 => {
            start += 2;
            16
        }
        0 if starts_with(&text[start..], "0") => 8,
        0 => 10,
        2..=36 => base,
        _ => return Parsed::default(),
    };
    let count = count_digits(&text[start..], base);
    let digits = text[start..start + count].iter().filter_map(|&byte| char::from(byte).to_digit(base));
    let magnitude = digits.fold(0i128, |sum, digit| (sum * i128::from(base) + i128::from(digit)).min(1 << 64));
    let value = if negative { -magnitude } else { magnitude };
    let clamped = match magnitude >> 64 {
        _ if signed => value.clamp(i64::MIN.into(), i64::MAX.into()),
        0 => value,
        _ => u64::MAX.into(),
    };
    let length = if count == 0 { 0 } else { start + count };
    Parsed { bits: (clamped as u64).into(), length, out_of_range: clamped != value }
}

pub(super) fn parse_float(text: &[u8], ty: Type) -> Parsed {
    let parsed = match ty {
        Type::F32 => parse_as::<Single>(text),
        Type::F64 => parse_as::<Double>(text),
        _ => parse_as::<X87DoubleExtended>(text),
    };
    parsed.unwrap_or_default()
}

fn parse_as<F: Float>(text: &[u8]) -> Option<Parsed> {
    let (negative, start) = sign(text);
    let text = &text[start..];
    let words = [("infinity", F::INFINITY), ("inf", F::INFINITY), ("nan", F::NAN)];
    let (value, length, status) = match words.into_iter().find(|word| starts_with(text, word.0)) {
        Some((word, value)) => (value, word.len(), Status::OK),
        None => {
            let hexadecimal = starts_with(text, "0x").then(|| extent(&text[2..], 16, "p")).flatten();
            let (length, has_exponent) =
                hexadecimal.map(|(length, p)| (length + 2, p)).or_else(|| extent(text, 10, "e"))?;
            let missing_exponent = if hexadecimal.is_some() && !has_exponent { "p0" } else { "" };
            let literal = String::from_utf8_lossy(&text[..length]) + missing_exponent;
            let rounded = F::from_str_r(&literal, Round::NearestTiesToEven).ok()?;
            (rounded.value, length, rounded.status)
        }
    };
    let bits = if negative { -value } else { value }.to_bits();
    Some(Parsed { bits, length: start + length, out_of_range: status.intersects(Status::OVERFLOW | Status::UNDERFLOW) })
}

/// The length of the digits, point and exponent that `text` starts with, and whether there is an exponent.
fn extent(text: &[u8], base: u32, marker: &str) -> Option<(usize, bool)> {
    let whole = count_digits(text, base);
    let fraction = (text.get(whole) == Some(&b'.')).then(|| count_digits(&text[whole + 1..], base));
    if whole + fraction.unwrap_or(0) == 0 {
        return None;
    }
    let end = whole + fraction.map_or(0, |digits| digits + 1);
    let digits = end + 1 + usize::from(matches!(text.get(end + 1), Some(b'-' | b'+')));
    let count = if starts_with(&text[end..], marker) { count_digits(&text[digits..], 10) } else { 0 };
    Some(if count == 0 { (end, false) } else { (digits + count, true) })
}
