//! What passes say about their work.

use hopt_ir::{Name, SourcePosition};
use std::fmt;

/// What kind of thing a remark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The pass changed something. Kept only on request.
    Applied,
    /// Why the pass left something alone. Kept only on request.
    Declined,
    /// Something that the user should hear about.
    Warning,
    /// Text that the user asked for, by a `print-` pass or a printing option. It may have many lines.
    Listing,
}

impl RemarkKind {
    /// The spelling in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Declined => "declined",
            Self::Warning => "warning",
            Self::Listing => "listing",
        }
    }
}

/// One statement of one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// Who says it.
    pub pass: &'static str,
    /// What kind of statement it is.
    pub kind: RemarkKind,
    /// The function that it is about, unless it is about the module.
    pub function: Option<Name>,
    /// The place that it is about.
    pub position: Option<SourcePosition>,
    /// The statement.
    pub message: String,
}

impl Remark {
    /// A statement about a whole module or program.
    #[doc(hidden)]
    pub fn new(pass: &'static str, kind: RemarkKind, message: String) -> Self {
        Self { pass, kind, function: None, position: None, message }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == RemarkKind::Listing {
            return f.write_str(self.message.trim_end());
        }
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        write!(f, "{}: {}", self.kind.name(), self.pass)?;
        if let Some(function) = &self.function {
            write!(f, " in @{function}")?;
        }
        write!(f, ": {}", self.message)
    }
}
