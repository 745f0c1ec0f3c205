//! The formats of `printf`.

use super::decimal::{Decimal, Magnitude, classify, hexadecimal};
use super::{Args, Process};
use crate::error::{ErrorKind, Fault, Result};
use crate::memory::Memory;
use crate::varargs::VaList;
use hopt_ir::{Passing, Type, sign_extend, truncate};

/// The widest field and the greatest precision.
const MAX_FIELD: usize = 1 << 24;

/// The variadic arguments of a library function.
pub(super) enum Rest<'a> {
    /// Those of the call itself.
    Direct(&'a [(Type, u128)]),
    List(VaList),
}

impl<'a> Rest<'a> {
    /// The arguments from number `first` on.
    pub(super) fn direct(args: &'a Args, first: usize) -> Self {
        Self::Direct(args.values.get(first..).unwrap_or_default())
    }

    /// The arguments in the `va_list` at `address`.
    pub(super) fn list(process: &Process<'_>, address: u64) -> Result<Self> {
        VaList::read(&process.memory, address).map(Self::List)
    }

    pub(super) fn next(&mut self, memory: &Memory, ty: Type) -> Result<u128> {
        match self {
            Self::List(list) => memory.read_number(list.advance(ty, Passing::Direct), ty.bytes()),
            Self::Direct(values) => match values.split_off_first() {
                Some(&(given, bits)) if given == ty || !given.is_float() && !ty.is_float() => {
                    Ok(truncate(bits, ty.bits()))
                }
                Some((given, _)) => Err(bad_format(format!("the format asks for {ty}, and the argument is {given}"))),
                None => Err(bad_format("the format asks for more arguments than there are")),
            },
        }
    }

    /// The argument with this number, counted from one, as in `%2$d`.
    fn numbered(&self, number: usize) -> Result<Self> {
        match self {
            Self::Direct(values) => Ok(Self::Direct(values.get(number - 1..).unwrap_or_default())),
            Self::List(_) => {
                Err(Fault::new(ErrorKind::Unsupported, "the interpreter lacks numbered arguments in a va_list"))
            }
        }
    }
}

pub(super) fn bad_format(message: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::Undefined, message)
}

/// Takes `byte` off the front of `text`, if it is there.
pub(super) fn eat(text: &mut &[u8], byte: u8) -> bool {
    text.first() == Some(&byte) && text.split_off_first().is_some()
}

/// Takes a decimal number off the front of `text`.
pub(super) fn take_number(text: &mut &[u8]) -> Option<usize> {
    let digits = text.split_off(..text.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
    let add = |sum: usize, digit: &u8| sum.saturating_mul(10).saturating_add(usize::from(digit - b'0'));
    (!digits.is_empty()).then(|| digits.iter().fold(0, add))
}

/// Takes the length modifier and the conversion off the front of `text`.
pub(super) fn take_conversion<'t>(text: &mut &'t [u8]) -> Result<(&'t [u8], u8)> {
    let length = text.split_off(..text.iter().take_while(|byte| b"hlqjztL".contains(byte)).count()).unwrap_or_default();
    Ok((length, *text.split_off_first().ok_or_else(|| bad_format("the format ends inside a conversion"))?))
}

/// The integer type that a length modifier stands for.
pub(super) fn integer_type(length: &[u8]) -> Type {
    match length {
        b"hh" => Type::I8,
        b"h" => Type::I16,
        b"" => Type::I32,
        _ => Type::I64,
    }
}

/// The flags, width and precision of a conversion.
#[derive(Default)]
struct Field {
    left: bool,
    zeros: bool,
    alternate: bool,
    /// What a number that is not negative starts with.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
}

impl Field {
    fn parse(text: &mut &[u8], rest: &mut Rest<'_>, memory: &Memory) -> Result<Self> {
        let flags =
            text.split_off(..text.iter().take_while(|byte| b"-+ #0'".contains(byte)).count()).unwrap_or_default();
        let mut amount = |text: &mut &[u8]| -> Result<i64> {
            if !eat(text, b'*') {
                return Ok(take_number(text).unwrap_or(0).min(MAX_FIELD + 1) as i64);
            }
            let bits = match take_position(text) {
                Some(number) => rest.numbered(number)?.next(memory, Type::I32),
                None => rest.next(memory, Type::I32),
            };
            Ok((bits? as i32).into())
        };
        let width = amount(text)?;
        let precision = if eat(text, b'.') { usize::try_from(amount(text)?).ok() } else { None };
        if precision.unwrap_or(0).max(width.unsigned_abs() as usize) > MAX_FIELD {
            return Err(Fault::new(ErrorKind::Unsupported, format!("a field of a format exceeds {MAX_FIELD} bytes")));
        }
        Ok(Self {
            left: flags.contains(&b'-') || width < 0,
            zeros: flags.contains(&b'0'),
            alternate: flags.contains(&b'#'),
            plus: ["+", " "].into_iter().find(|sign| flags.contains(&sign.as_bytes()[0])).unwrap_or(""),
            width: width.unsigned_abs() as usize,
            precision,
        })
    }

    /// Appends `prefix` and `body`, filled to the width. Zeros, if they are allowed, go between the two.
    fn pad(&self, out: &mut Vec<u8>, prefix: &str, body: &[u8], allow_zeros: bool) {
        let fill = self.width.saturating_sub(prefix.len() + body.len());
        let [before, between, after] = match self.zeros && allow_zeros {
            _ if self.left => [0, 0, fill],
            true => [0, fill, 0],
            false => [fill, 0, 0],
        };
        out.extend(
            [&b" ".repeat(before), prefix.as_bytes(), &b"0".repeat(between), body, &b" ".repeat(after)].concat(),
        );
    }

    fn integer(&self, out: &mut Vec<u8>, conversion: u8, bits: u128, ty: Type) {
        let (bits, signed) = (truncate(bits, ty.bits()), sign_extend(bits, ty.bits()));
        let marked = |prefix| if self.alternate && bits != 0 { prefix } else { "" };
        let (prefix, digits) = match conversion {
            b'd' | b'i' => (if signed < 0 { "-" } else { self.plus }, signed.unsigned_abs().to_string()),
            b'o' => ("", format!("{bits:o}")),
            b'x' => (marked("0x"), format!("{bits:x}")),
            b'X' => (marked("0X"), format!("{bits:X}")),
            b'b' => (marked("0b"), format!("{bits:b}")),
            _ => ("", bits.to_string()),
        };
        let digits = digits.trim_start_matches('0');
        let zeros = self.precision.unwrap_or(1).saturating_sub(digits.len());
        let zeros = zeros.max(usize::from(conversion == b'o' && self.alternate));
        self.pad(out, prefix, ("0".repeat(zeros) + digits).as_bytes(), self.precision.is_none());
    }

    fn float(&self, out: &mut Vec<u8>, conversion: u8, bits: u128, ty: Type) {
        let (negative, magnitude) = classify(bits, ty);
        let mut prefix = if negative { "-" } else { self.plus }.to_owned();
        let mut body = match (magnitude, conversion.to_ascii_lowercase()) {
            (Magnitude::Infinite, _) => "inf".into(),
            (Magnitude::NotANumber, _) => "nan".into(),
            (Magnitude::Finite { significand, exponent, fraction_bits }, b'a') => {
                prefix += "0x";
                hexadecimal(significand, exponent, fraction_bits, self.precision, self.alternate)
            }
            (Magnitude::Finite { significand, exponent, .. }, style) => {
                Decimal::new(significand, exponent).format(style, self.precision.unwrap_or(6), self.alternate)
            }
        };
        if conversion.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            body.make_ascii_uppercase();
        }
        self.pad(out, &prefix, body.as_bytes(), matches!(magnitude, Magnitude::Finite { .. }));
    }
}

/// Takes an argument's number, as in `2$`, off the front of `text`.
fn take_position(text: &mut &[u8]) -> Option<usize> {
    let mut after = *text;
    let number = take_number(&mut after).filter(|&number| number > 0 && eat(&mut after, b'$'))?;
    *text = after;
    Some(number)
}

/// What `printf` prints for the format at `address`.
pub(super) fn format(process: &mut Process<'_>, address: u64, mut rest: Rest<'_>) -> Result<Vec<u8>> {
    let (format, mut out) = (process.string(address)?, Vec::new());
    let (text, memory) = (&mut &format[..], &mut process.memory);
    while let Some(&byte) = text.split_off_first() {
        if byte != b'%' || eat(text, b'%') {
            out.push(byte);
            continue;
        }
        let mut numbered = take_position(text).map(|number| rest.numbered(number)).transpose()?;
        let field = Field::parse(text, &mut rest, memory)?;
        let (length, conversion) = take_conversion(text)?;
        let mut next = |ty| numbered.as_mut().unwrap_or(&mut rest).next(memory, ty);
        match conversion {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' => {
                let ty = integer_type(length);
                field.integer(&mut out, conversion, next(ty)?, ty);
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                let ty = if matches!(length, b"L" | b"ll") { Type::F80 } else { Type::F64 };
                field.float(&mut out, conversion, next(ty)?, ty);
            }
            b'c' => field.pad(&mut out, "", &[next(Type::I32)? as u8], false),
            b's' if length.is_empty() => {
                let (address, limit) =
                    (next(Type::PTR)? as u64, field.precision.map_or(u64::MAX, |limit| limit as u64));
                let null: &[u8] = if limit < 6 { b"" } else { b"(null)" };
                field.pad(&mut out, "", if address == 0 { null } else { memory.until(address, 0, limit)? }, false);
            }
            b'p' => match next(Type::PTR)? {
                0 => field.pad(&mut out, "", b"(nil)", false),
                address => Field { alternate: true, ..field }.integer(&mut out, b'x', address, Type::I64),
            },
            b'n' => {
                let address = next(Type::PTR)? as u64;
                memory.write_number(address, integer_type(length).bytes() as usize, out.len() as u128)?;
            }
            _ => return Err(unknown_conversion(length, conversion)),
        }
    }
    process.fuel = process.fuel.saturating_sub(out.len() as u64);
    Ok(out)
}

pub(super) fn unknown_conversion(length: &[u8], conversion: u8) -> Fault {
    let spelling = format!("%{}{}", length.escape_ascii(), conversion.escape_ascii());
    Fault::new(ErrorKind::Unsupported, format!("the interpreter lacks the conversion `{spelling}`"))
}
