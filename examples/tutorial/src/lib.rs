//! A compiler for a small array language, which recompiles its code from the histograms of its loops.

mod dialect;
mod engine;
mod lower;
mod parse;
pub mod syntax;

pub use dialect::dialects;
pub use engine::Engine;
pub use lower::lower;
pub use parse::parse;
