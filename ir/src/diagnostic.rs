//! Errors in the input, with their places.

use crate::SourcePosition;
use std::fmt;

/// What is wrong with a program or its text, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// One sentence, in lower case and without a full stop.
    pub message: String,
    /// The place, if it is known.
    pub position: Option<SourcePosition>,
}

impl Diagnostic {
    /// An error at `position`.
    pub fn new(message: impl Into<String>, position: Option<SourcePosition>) -> Self {
        Self { message: message.into(), position }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
