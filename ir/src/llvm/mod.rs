//! LLVM's text form: the way in for C and Rust, and a way out to LLVM's tools and back ends.

mod export;
mod import;
#[cfg(test)]
mod tests;

pub use export::export;
pub use import::import;
