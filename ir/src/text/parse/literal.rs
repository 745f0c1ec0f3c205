//! Reads names, strings, numbers, types and constants.

use super::syntax::{Node, NodeExt, Place, Result, Rule};
use crate::{Constant, Name, Scalar, Type, truncate};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;
use std::borrow::Cow;

/// Decimal `f80`s take time quadratic in their length to convert.
const MAX_EXTENDED_DIGITS: usize = 128;

/// The bytes that a string, with its quotes, stands for.
pub(super) fn bytes(quoted: &str) -> Result<Vec<u8>> {
    let mut rest = &quoted[1..quoted.len() - 1];
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (plain, escape) = rest.split_at(start);
        let hex = || escape.get(2..4).filter(|digits| !digits.starts_with('+'));
        let (byte, length) = match escape.as_bytes().get(1) {
            Some(b'n') => (b'\n', 2),
            Some(b't') => (b'\t', 2),
            Some(b'r') => (b'\r', 2),
            Some(b'0') => (0, 2),
            Some(&byte @ (b'"' | b'\\')) => (byte, 2),
            Some(b'x') if let Some(Ok(byte)) = hex().map(|digits| u8::from_str_radix(digits, 16)) => (byte, 4),
            _ => {
                return Place::of(escape)
                    .error(r#"unknown escape; the valid ones are \n, \t, \r, \0, \", \\ and \xHH"#);
            }
        };
        bytes.extend(plain.bytes().chain([byte]));
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    Ok(bytes)
}

/// A word, or the text of a string.
pub(super) fn text(spelling: &str) -> Result<Cow<'_, str>> {
    if !spelling.starts_with('"') {
        return Ok(spelling.into());
    }
    String::from_utf8(bytes(spelling)?).map(Cow::from).or_else(|_| Place::of(spelling).error("this text is not UTF-8"))
}

pub(super) fn string(node: &Node<'_>) -> Result<String> {
    if node.as_rule() == Rule::string { Ok(text(node.as_str())?.into_owned()) } else { node.error("expected a string") }
}

/// What follows the `%`, `^` or `@`.
pub(super) fn name<'t>(node: &Node<'t>) -> Result<Cow<'t, str>> {
    text(&node.as_str()[1..])
}

pub(super) fn address(node: Node<'_>) -> Result<(Name, i64)> {
    let mut parts = node.parts();
    Ok((Name::from(&*name(&parts.required())?), parts.next().map_or(Ok(0), |offset| number(&offset))?))
}

/// Whether an integer is negative, and its magnitude if that fits.
fn sign_and_magnitude(spelling: &str) -> (bool, Option<u128>) {
    let digits = spelling.trim_start_matches(['-', '+']);
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u128::from_str_radix(hex, 16));
    (spelling.starts_with('-'), magnitude.ok())
}

pub(super) fn number<T: TryFrom<i128>>(node: &Node<'_>) -> Result<T> {
    if !matches!(node.as_rule(), Rule::integer | Rule::offset) {
        return node.error("expected an integer");
    }
    let (is_negative, magnitude) = sign_and_magnitude(node.as_str());
    let value = magnitude.and_then(|magnitude| i128::try_from(magnitude).ok());
    let value = value.and_then(|value| T::try_from(if is_negative { -value } else { value }).ok());
    value.map_or_else(|| node.error("this number is out of range"), Ok)
}

pub(super) fn alignment(node: &Node<'_>) -> Result<u32> {
    let align: u32 = number(node)?;
    if align.is_power_of_two() { Ok(align) } else { node.error("an alignment must be a power of two") }
}

pub(super) fn ty(node: Node<'_>) -> Result<Type> {
    let mut parts = node.parts();
    let lanes = parts.optional(Rule::integer);
    let scalar = parts.required();
    let element = match scalar.as_str() {
        "ptr" => Type::PTR,
        "f32" => Type::F32,
        "f64" => Type::F64,
        "f80" => Type::F80,
        other => match other.strip_prefix('i').map(str::parse) {
            Some(Ok(bits @ 1..=Type::MAX_INT_BITS)) => Type::int(bits),
            _ => return scalar.error("unknown type; the scalar types are i1 to i128, f32, f64, f80 and ptr"),
        },
    };
    let Some(lanes) = lanes else { return Ok(element) };
    match number(&lanes)? {
        count @ 1..=Type::MAX_LANES => Ok(element.vector(count)),
        _ => lanes.error(format!("a vector has 1 to {} lanes", Type::MAX_LANES)),
    }
}

/// A number, `true`, `false` or `null`, before its type is known.
#[derive(Clone, Copy)]
pub(super) struct Token<'t>(Rule, &'t str);

impl<'t> Token<'t> {
    pub(super) fn new(node: &Node<'t>) -> Self {
        Self(node.as_rule(), node.as_str())
    }

    /// The step of a `for` that names none.
    pub(super) const ONE: Self = Self(Rule::integer, "1");

    /// Its encoding as the scalar `ty`. In hexadecimal, a float is written as its encoding.
    pub(super) fn bits(self, ty: Type) -> Result<u128> {
        let Self(rule, spelling) = self;
        let bits = match (rule, ty.scalar()) {
            (Rule::truth, Scalar::Int(1)) => Some((spelling == "true").into()),
            (Rule::null, Scalar::Ptr) => Some(0),
            (Rule::integer, Scalar::Int(_) | Scalar::Ptr) => integer_bits(spelling, ty.bits()),
            (Rule::integer, _) if spelling.starts_with("0x") => integer_bits(spelling, ty.bits()),
            (Rule::integer | Rule::float, Scalar::F32) => spelling.parse().ok().map(|x: f32| x.to_bits().into()),
            (Rule::integer | Rule::float, Scalar::F64) => spelling.parse().ok().map(|x: f64| x.to_bits().into()),
            (Rule::integer | Rule::float, Scalar::F80) => extended_bits(spelling),
            _ => None,
        };
        bits.map_or_else(|| Place::of(spelling).error(format!("`{spelling:.40}` is not a value of type {ty}")), Ok)
    }
}

/// An integer may be written signed or unsigned.
fn integer_bits(spelling: &str, width: u32) -> Option<u128> {
    match sign_and_magnitude(spelling) {
        (true, magnitude) => magnitude.filter(|&m| m <= 1 << (width - 1)).map(|m| truncate(m.wrapping_neg(), width)),
        (false, magnitude) => magnitude.filter(|&m| m == truncate(m, width)),
    }
}

fn extended_bits(spelling: &str) -> Option<u128> {
    let number = match spelling {
        "nan" => X87DoubleExtended::NAN,
        "-nan" => -X87DoubleExtended::NAN,
        _ if spelling.len() > MAX_EXTENDED_DIGITS || spelling.contains('x') => return None,
        _ => spelling.parse().ok()?,
    };
    Some(number.to_bits())
}

/// A constant before its type is known.
pub(super) enum Literal<'t> {
    Scalar(Token<'t>),
    Splat(Token<'t>),
    Lanes(Box<[Token<'t>]>),
    Address(Name, i64),
    Poison,
}

impl<'t> Literal<'t> {
    pub(super) fn read(node: Node<'t>) -> Result<Self> {
        Ok(match node.as_rule() {
            Rule::poison => Self::Poison,
            Rule::splat => Self::Splat(Token::new(&node.parts().required())),
            Rule::lanes => Self::Lanes(node.parts().map(|lane| Token::new(&lane)).collect()),
            Rule::address => address(node).map(|(symbol, offset)| Self::Address(symbol, offset))?,
            _ => Self::Scalar(Token::new(&node)),
        })
    }

    /// The only type that it can have.
    pub(super) fn own_type(&self) -> Option<Type> {
        match self {
            Self::Scalar(Token(Rule::truth, _)) => Some(Type::I1),
            Self::Scalar(Token(Rule::null, _)) | Self::Address(..) => Some(Type::PTR),
            _ => None,
        }
    }

    /// Its value as a `ty`. A number stands for itself in every lane.
    pub(super) fn constant(&self, ty: Type, place: Place) -> Result<Constant> {
        let (element, lanes) = (ty.element(), ty.lanes() as usize);
        Ok(match self {
            Self::Poison => Constant::Poison,
            Self::Address(symbol, offset) if ty.is_ptr() => Constant::Address(symbol.clone(), *offset),
            Self::Scalar(token) if !ty.is_vector() => Constant::Bits(token.bits(ty)?),
            Self::Scalar(token) | Self::Splat(token) if ty.is_vector() => {
                Constant::Lanes(vec![token.bits(element)?; lanes].into())
            }
            Self::Lanes(tokens) if ty.is_vector() && tokens.len() == lanes => {
                Constant::Lanes(tokens.iter().map(|token| token.bits(element)).collect::<Result<_>>()?)
            }
            _ => return place.error(format!("this constant is not a value of type {ty}")),
        })
    }
}
