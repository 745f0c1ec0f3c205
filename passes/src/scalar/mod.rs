//! Scalar passes: they see loops only as far as they must to leave them intact.

pub(crate) mod dce;

/// `number` and `noun`, for remarks: "1 slot", "2 slots".
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = if noun.ends_with(['s', 'h']) { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { ending })
}
