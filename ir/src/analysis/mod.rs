//! The analyses of control flow that passes and back ends share.

mod dominators;
mod frequencies;
mod loops;
mod probabilities;

pub use dominators::{Dominators, PostDominators};
pub use frequencies::Frequencies;
pub use loops::{Carried, Loop, Loops};
