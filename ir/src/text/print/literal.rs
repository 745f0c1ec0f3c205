//! The spelling of names, strings, constants and profile data.

use crate::profile::{BranchPaths, Histogram, ValueProfile};
use crate::{Constant, Param, Passing, Scalar, Type, sign_extend};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;
use std::fmt::{self, Display, Formatter, Write};

/// `items`, with commas between them.
pub(super) fn list<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        for (position, item) in items.clone().into_iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    })
}

/// Whether a name may have `c` without being quoted. This is the grammar's `letter`.
pub fn is_letter(c: char) -> bool {
    c == '.' || c == '$' || pest::unicode::XID_CONTINUE(c)
}

fn escape(f: &mut Formatter<'_>, byte: u8) -> fmt::Result {
    match byte {
        b'"' | b'\\' => write!(f, "\\{}", byte as char),
        b'\n' => f.write_str("\\n"),
        b'\t' => f.write_str("\\t"),
        0 => f.write_str("\\0"),
        b' '..=b'~' => f.write_char(byte as char),
        _ => write!(f, "\\x{byte:02x}"),
    }
}

pub(super) fn quoted_bytes(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        bytes.iter().try_for_each(|&byte| escape(f, byte))?;
        f.write_char('"')
    })
}

/// The letters of every script stay readable.
pub(super) fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        text.chars().try_for_each(|c| match is_letter(c) {
            true => f.write_char(c),
            false => c.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| escape(f, byte)),
        })?;
        f.write_char('"')
    })
}

/// A name, in quotes if it needs them.
pub(super) fn identifier(name: &str) -> impl Display {
    let is_plain = !name.is_empty() && name.chars().all(is_letter);
    fmt::from_fn(move |f| if is_plain { f.write_str(name) } else { quoted(name).fmt(f) })
}

/// A name after its `%`, `^` or `@`.
pub(in crate::text) struct Sigil<'a>(pub char, pub &'a str);

impl Display for Sigil<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char(self.0)?;
        identifier(self.1).fmt(f)
    }
}

pub(super) fn address(symbol: &str, offset: i64) -> impl Display {
    fmt::from_fn(move |f| {
        Sigil('@', symbol).fmt(f)?;
        if offset == 0 { Ok(()) } else { write!(f, "{offset:+}") }
    })
}

/// What follows the type or value of a parameter, with a space before each word.
pub(super) fn param_words(param: &Param) -> impl Display {
    fmt::from_fn(move |f| {
        match param.passing {
            Passing::Direct => {}
            Passing::SignExtend => f.write_str(" signext")?,
            Passing::ZeroExtend => f.write_str(" zeroext")?,
            Passing::ByValue { size, align } => write!(f, " byval({size}, {align})")?,
            Passing::StructReturn => f.write_str(" sret")?,
        }
        param.attrs.names().try_for_each(|name| write!(f, " {name}"))
    })
}

pub(super) fn param(param: &Param) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{}{}", param.ty, param_words(param)))
}

/// ` -> i32`, or ` -> (i64, i64)` for any other number of results.
pub(super) fn arrow(results: &[Param]) -> impl Display {
    fmt::from_fn(move |f| match results {
        [only] => write!(f, " -> {}", param(only)),
        _ => write!(f, " -> ({})", list(results.iter().map(param))),
    })
}

/// A constant of a type, which is not written.
pub(in crate::text) struct Literal<'a>(pub Type, pub &'a Constant);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let lane = |&bits: &u128| scalar(self.0.element(), bits);
        match self.1 {
            Constant::Bits(bits) => lane(bits).fmt(f),
            Constant::Lanes(lanes) => match lanes.first() {
                Some(first) if lanes.iter().all(|other| other == first) => write!(f, "splat({})", lane(first)),
                _ => write!(f, "<{}>", list(lanes.iter().map(lane))),
            },
            Constant::Address(symbol, offset) => address(symbol, *offset).fmt(f),
            Constant::Poison => f.write_str("poison"),
        }
    }
}

pub(super) fn scalar(ty: Type, bits: u128) -> impl Display {
    fmt::from_fn(move |f| match ty.scalar() {
        Scalar::Int(1) => (bits != 0).fmt(f),
        Scalar::Int(width) => sign_extend(bits, width.into()).fmt(f),
        Scalar::Ptr if bits == 0 => f.write_str("null"),
        Scalar::F32 if bits == 0x7fc0_0000 => f.write_str("nan"),
        Scalar::F64 if bits == 0x7ff8 << 48 => f.write_str("nan"),
        Scalar::F32 if !f32::from_bits(bits as u32).is_nan() => write!(f, "{:?}", f32::from_bits(bits as u32)),
        Scalar::F64 if !f64::from_bits(bits as u64).is_nan() => write!(f, "{:?}", f64::from_bits(bits as u64)),
        Scalar::F80 if let Some(decimal) = extended_decimal(bits) => f.write_str(&decimal),
        _ => write!(f, "{bits:#x}"),
    })
}

/// The decimal form of a finite `f80`, if reading it gives the same bits.
fn extended_decimal(bits: u128) -> Option<String> {
    let number = Some(X87DoubleExtended::from_bits(bits)).filter(|number| number.is_finite())?;
    let text = number.to_string();
    let text = if text.contains('.') { text } else { text + ".0" };
    (text.parse::<X87DoubleExtended>().ok()?.to_bits() == bits).then_some(text)
}

pub(super) fn value_profile(profile: &ValueProfile) -> impl Display {
    let entry = |&(value, count): &(i64, u64)| format!("{value}: {count}");
    let targets = profile.targets.iter().map(|(name, count)| format!("{}: {count}", Sigil('@', name)));
    let entries: Vec<String> = profile.common.iter().map(entry).chain(targets).collect();
    fmt::from_fn(move |f| write!(f, "top<{}; of {}>", list(entries.iter()), profile.total))
}

pub(super) fn branch_paths(paths: &BranchPaths) -> impl Display {
    let entry = |&(label, count): &(u32, u64)| format!("{label}: {count}");
    let edge = move |paths: &Vec<(u32, u64)>| format!("[{}]", list(paths.iter().map(entry)));
    fmt::from_fn(move |f| write!(f, "of<{}, {}>", Sigil('@', &paths.function), list(paths.edges.iter().map(edge))))
}

/// The form in `.hir`: `hist<1: 410, 64..127: ~10, 128..: 2; mod 2 [10, 412]>`, where `~` marks what is approximate.
impl Display for Histogram {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mark = |exact| if exact { "" } else { "~" };
        f.write_str("hist<")?;
        for (position, bucket) in self.buckets().iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { ", " }, bucket.low)?;
            match bucket.high {
                u64::MAX => f.write_str("..")?,
                high if high != bucket.low => write!(f, "..{high}")?,
                _ => {}
            }
            write!(f, ": {}{}", mark(bucket.exact), bucket.entries)?;
        }
        if let Some(residues) = self.residues() {
            write!(f, "; mod {} {}[{}]", residues.entries.len(), mark(residues.exact), list(&residues.entries))?;
        }
        f.write_char('>')
    }
}
