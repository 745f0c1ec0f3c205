//! Path profiles: counting paths, optimizing along the hot ones, and compressing the sequence of a whole run.

pub(crate) mod attach;
pub(crate) mod constants;
pub(crate) mod instrument;
mod sequitur;
mod subpaths;
#[cfg(test)]
mod tests;
mod trail;

pub use sequitur::Sequitur;
pub use subpaths::{Subpath, hot_subpaths, word_counts};
pub(crate) use trail::Trail;
