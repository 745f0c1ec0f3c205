//! Why a run stopped early.

use hopt_ir::eval::Undefined;
use hopt_ir::{Diagnostic, Name, SourcePosition};
use std::fmt;

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An access lies outside the object that its pointer is based on.
    OutOfBounds,
    /// An access is to freed memory, or to the frame of a function that has returned.
    UseAfterFree,
    /// An access is misaligned or writes a constant, or `free` got what `malloc` did not give.
    InvalidAccess,
    /// Poison decides a branch, is used as an address or leaves the program.
    Poison,
    /// A division is by zero, or overflows.
    Arithmetic,
    /// Any other undefined behaviour, such as reaching `unreachable`.
    Undefined,
    /// The program called `abort`, failed an assertion or reached `trap`.
    Aborted,
    /// The program needs a function, variable or operation that the interpreter lacks.
    Unsupported,
    /// [`Limits::fuel`](crate::Limits::fuel) ran out.
    OutOfFuel,
    /// Calls nest deeper than [`Limits::depth`](crate::Limits::depth).
    StackOverflow,
    /// The variables or the stack need more than [`Limits::memory`](crate::Limits::memory).
    OutOfMemory,
    /// One of the caller's streams failed.
    Stream,
    /// The module does not verify.
    InvalidModule,
}

/// A call that had not returned when the run stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activation {
    /// The function.
    pub function: Name,
    /// The operation that it was executing, if that has a location.
    pub position: Option<SourcePosition>,
}

/// What stopped a run, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What kind of thing happened.
    pub kind: ErrorKind,
    /// One sentence, in lower case and without a full stop.
    pub message: String,
    /// The innermost known location.
    pub position: Option<SourcePosition>,
    /// The innermost calls, innermost first; at most [`Self::MAX_BACKTRACE`].
    pub backtrace: Vec<Activation>,
}

impl Error {
    /// The most calls in a backtrace.
    pub const MAX_BACKTRACE: usize = 32;

    pub(crate) fn invalid(flaw: Diagnostic) -> Self {
        Self { kind: ErrorKind::InvalidModule, message: flaw.message, position: flaw.position, backtrace: Vec::new() }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        match error.backtrace.first() {
            Some(innermost) => Self::new(format!("{}, in @{}", error.message, innermost.function), error.position),
            None => Self::new(error.message, error.position),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Diagnostic::from(self.clone()).fmt(f)
    }
}

impl std::error::Error for Error {}

/// An error that has no location yet. It is boxed to keep results small on the fast path.
#[derive(Debug)]
pub(crate) struct Fault(Box<(ErrorKind, String)>);

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    #[cold]
    pub(crate) fn poison(usage: &str) -> Self {
        Self::new(ErrorKind::Poison, format!("{usage} poison"))
    }

    #[cold]
    pub(crate) fn out_of_fuel() -> Self {
        Self::new(ErrorKind::OutOfFuel, "the program ran out of fuel, and may never end")
    }

    pub(crate) fn at(self, backtrace: Vec<Activation>) -> Error {
        let (kind, message) = *self.0;
        let position = backtrace.iter().find_map(|activation| activation.position.clone());
        Error { kind, message, position, backtrace }
    }
}

impl From<Undefined> for Fault {
    fn from(undefined: Undefined) -> Self {
        let kind = if undefined == Undefined::PoisonDivision { ErrorKind::Poison } else { ErrorKind::Arithmetic };
        Self::new(kind, undefined.to_string())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Stream, format!("a standard stream failed: {error}"))
    }
}
