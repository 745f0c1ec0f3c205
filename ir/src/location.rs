//! Where an operation came from.

use crate::Name;
use std::fmt;

/// A compact source location, which [`Function::position`](crate::Function::position) spells out.
///
/// The line is relative to an [`Origin`], so that moving a function within its file changes no operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loc {
    /// One more than the index in the function's origins; zero if the location is unknown.
    pub(crate) origin: u16,
    pub(crate) column: u16,
    pub(crate) line_offset: i32,
}

impl Loc {
    /// No location.
    pub const UNKNOWN: Self = Self { origin: 0, column: 0, line_offset: 0 };

    /// Whether there is a location.
    pub fn is_known(self) -> bool {
        self.origin != 0
    }
}

/// The start of a source function: the one being compiled, or one inlined into it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The source file.
    pub file: Name,
    /// The line that locations are relative to.
    pub line: u32,
    /// Whether the file is the IR text that was read. Such locations serve messages, and are not printed.
    #[doc(hidden)]
    pub implicit: bool,
}

impl Origin {
    /// A place in a source program.
    pub fn source(file: Name, line: u32) -> Self {
        Self { file, line, implicit: false }
    }

    /// A place in the IR text that is being read.
    pub(crate) fn text(file: Name, line: u32) -> Self {
        Self { file, line, implicit: true }
    }
}

/// A place in a file. Lines and columns count from one; a zero column is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourcePosition {
    /// The file's name.
    pub file: Name,
    /// The line.
    pub line: u32,
    /// The column.
    pub column: u32,
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column != 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}
