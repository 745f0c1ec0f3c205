//! The analyses of control flow that passes and back ends share.

mod dominators;
mod loops;

pub use dominators::{Dominators, PostDominators};
pub use loops::{Carried, Loop, Loops};
