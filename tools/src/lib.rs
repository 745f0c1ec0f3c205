//! A loop optimizer that knows the distribution of each loop's trip count.
//!
//! This crate joins the IR, the passes, the interpreter and the back end, and its tools are thin binaries over it.
//! [`load`] reads a module, [`driver::optimize`] runs passes on it, [`driver::emit`] gives text or machine code, and
//! [`output::write`] stores that.

#[cfg(all(feature = "passes", feature = "x86"))]
mod asm;
#[cfg(feature = "tools")]
mod cc;
#[cfg(feature = "tools")]
pub mod commands;
#[cfg(all(feature = "passes", feature = "x86"))]
mod crash;
#[cfg(all(feature = "passes", feature = "x86"))]
mod dot;
#[cfg(all(feature = "passes", feature = "x86"))]
pub mod driver;
mod error;
#[cfg(feature = "tools")]
pub mod execute;
#[cfg(feature = "tools")]
mod lto;
#[cfg(feature = "tools")]
pub mod output;
#[cfg(feature = "tools")]
mod process;
#[cfg(feature = "tools")]
pub mod profile;
#[cfg(feature = "tools")]
pub mod reduce;
#[cfg(feature = "tools")]
mod remarks;
#[cfg(feature = "tools")]
mod report;
mod source;
#[cfg(feature = "tools")]
pub mod tune;

#[cfg(feature = "x86")]
pub use hopt_codegen_x86 as x86;
#[cfg(feature = "interp")]
pub use hopt_interp as interp;
pub use hopt_ir as ir;
#[cfg(feature = "passes")]
pub use hopt_passes as passes;

pub use error::{Error, ErrorKind};
pub use source::{Source, load};
