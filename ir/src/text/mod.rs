//! The `.hir` text: [`parse`] reads it, and `Display` on a [`Module`] or a [`Function`](crate::Function) writes it.
//!
//! Printing what was parsed from printed text gives the same text again. `docs/ir.md` has the syntax.

mod defaults;
#[doc(hidden)]
pub mod editing;
mod names;
mod parse;
mod print;
#[doc(hidden)]
pub mod saved;
#[cfg(test)]
mod tests;
mod typing;

pub use names::Names;

use crate::dialect::Dialects;
use crate::{Diagnostic, Module};

/// The version of the format that is written, and the newest that is read.
pub const VERSION: u32 = 1;

/// The longest text that is read, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 30;

/// The most bytes that the variables of one text may spell out, not counting the zeros at the end of each.
pub const MAX_DATA_BYTES: u64 = 1 << 30;

/// Reads and verifies a module. `file` names the text in errors and in the locations of its operations.
///
/// ```
/// let text = "func @next(%x: i32) -> i32 {\n  %y = add %x, 1\n  return %y\n}\n";
/// let module = hopt_ir::text::parse("next.hir", text)?;
/// assert_eq!(module.functions["next"].to_string(), text);
/// # Ok::<(), hopt_ir::Diagnostic>(())
/// ```
pub fn parse(file: &str, text: &str) -> Result<Module, Diagnostic> {
    parse_with(file, text, &Dialects::default())
}

/// Like [`parse`], for a text that may use the operations of `dialects`.
pub fn parse_with(file: &str, text: &str, dialects: &Dialects) -> Result<Module, Diagnostic> {
    saved::refuse_utf16(file, text.as_bytes())?;
    parse::module(file.into(), &saved::normalized(text), dialects)
}
