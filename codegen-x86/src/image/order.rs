//! Which section each function goes to, and in what order.
//!
//! Linkers gather `.text.unlikely` and `.text.hot`, and sort `.text.sorted.*` by name, across all objects. So hot code
//! shares its pages and cache sets with little else, and the rest is read from disk in the order in which it first runs.

use hopt_ir::{Function, FunctionAttrs, Symbol};
use std::borrow::Cow;
use std::cmp::Reverse;

pub(super) const COLD_SECTION: &str = ".text.unlikely";
/// A function is hot if training ran this many of its instructions.
const HOT_INSTRUCTIONS: f64 = 50_000.0;
/// This many functions that first ran one after the other share a section.
const RANKS_PER_SECTION: u64 = 4;

/// The section of a function of which training ran `heat` instructions.
pub(super) fn section_of<'s>(symbol: &'s Symbol, func: &Function, heat: f64) -> Cow<'s, str> {
    let attrs = symbol.function_attrs();
    match (symbol.section.as_deref(), func.first_run()) {
        (Some(own), _) => own.into(),
        _ if attrs.contains(FunctionAttrs::HOT) || heat >= HOT_INSTRUCTIONS => ".text.hot".into(),
        _ if attrs.contains(FunctionAttrs::COLD) || func.entry_count() == Some(0) => COLD_SECTION.into(),
        (_, Some(rank)) => format!(".text.sorted.{:010}", rank / RANKS_PER_SECTION).into(),
        _ => ".text".into(),
    }
}

/// The hottest come first, in steps of a factor of 16. Within a step, first runs keep callees near their callers.
pub(super) fn rank(func: &Function, heat: f64) -> impl Ord + use<> {
    let step = ((heat / HOT_INSTRUCTIONS) as u64).checked_ilog(16);
    (Reverse(step), func.first_run().unwrap_or(u64::MAX), Reverse(func.entry_count().and_then(u64::checked_ilog2)))
}
