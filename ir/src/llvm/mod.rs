//! LLVM's text form: the way in for C and Rust.

mod import;

pub use import::import;
