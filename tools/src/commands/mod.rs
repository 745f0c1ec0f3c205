//! The command-line tools, each as a function that can be the whole of a `main`.
//!
//! Unlike the rest of the library, these read the arguments of the process, print, and handle signals.

pub(crate) mod cli;
pub(crate) mod completions;
mod execute;
mod hopt;
mod hopt_reduce;
mod hprof;
mod hrun;
pub(crate) mod progress;
pub(crate) mod terminal;
pub(crate) mod tool;

pub use crate::cc::hcc;
pub use hopt::{hopt, hopt_with};
pub use hopt_reduce::hopt_reduce;
pub use hprof::hprof;
pub use hrun::hrun;
