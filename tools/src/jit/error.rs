//! Why there is no code, or no way into it.

use hopt_ir::{Diagnostic, Name, Signature};
use std::fmt;

/// A failure of a [`Compiler`](super::Compiler) or of its [`Code`](super::Code).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The module does not verify, or has constructors or destructors.
    Invalid(Diagnostic),
    /// A pass, the back end or the loader failed, as for an undefined symbol. The kind says whose fault it is.
    Compile(crate::Error),
    /// The module defines no function of this name, or only an internal one.
    NoSuchFunction(Name),
    /// The module and the host disagree on how a function is called.
    Signature {
        /// Its name.
        function: Name,
        /// What the module says.
        module: Box<Signature>,
        /// What the Rust type says.
        host: Box<Signature>,
    },
    /// A profile was asked of a build without counters.
    NoCounters,
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::Compile(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(flaw) => flaw.fmt(f),
            Self::Compile(error) => error.fmt(f),
            Self::NoSuchFunction(name) => write!(f, "the module exports no function @{name}"),
            Self::Signature { function, module, host } => {
                write!(f, "@{function} is `{module}` in the module, but `{host}` in the host")
            }
            Self::NoCounters => f.write_str("this code has no counters; `compile_with_counters` adds them"),
        }
    }
}

impl std::error::Error for Error {}
