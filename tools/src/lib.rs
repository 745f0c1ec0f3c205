//! A loop optimizer that knows the distribution of each loop's trip count.
//!
//! This crate joins the IR, the passes, the interpreter and the back end, and its tools are thin binaries over it.
//! [`load`] reads a module, [`driver::optimize`] runs passes on it, [`driver::emit`] gives text or machine code, and
//! [`output::write`] stores that.

pub mod asm;
pub mod cc;
pub mod cli;
mod crash;
mod dot;
pub mod driver;
mod error;
pub mod execute;
mod lto;
pub mod output;
mod process;
pub mod profile;
pub mod reduce;
pub mod remarks;
pub mod report;
mod source;
pub mod tool;
pub mod tune;

pub use error::{Error, ErrorKind};
pub use source::{Source, load};
