//! Loops as regions, the form in which a nest is a tree.

mod conditionals;
pub(crate) mod driver;
pub(crate) mod footprint;
pub(crate) mod guard;
mod hoist;
pub(crate) mod raise;
pub(crate) mod tree;
