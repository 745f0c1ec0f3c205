//! What the language server needs of the text, which is seldom valid while it is being edited.

pub use super::print::is_letter;

use super::{parse, print, saved};
use crate::dialect::Dialects;
use crate::{Diagnostic, Module};
use std::borrow::Cow;

/// The first error in each body, or else outside them, and a module that has the bodies without one.
pub fn parse_leniently(file: &str, text: &str, dialects: &Dialects) -> (Module, Vec<Diagnostic>) {
    parse::leniently(file.into(), &saved::normalized(text), dialects)
}

/// The name that `spelling`, a word or a whole string, stands for.
pub fn name(spelling: &str) -> Option<Cow<'_, str>> {
    let is_closed = !spelling.starts_with('"') || spelling[1..].ends_with('"');
    is_closed.then(|| parse::name(spelling))?
}

/// How `name` is written after `sigil`.
pub fn spelling(sigil: char, name: &str) -> String {
    print::Sigil(sigil, name).to_string()
}
