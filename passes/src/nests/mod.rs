//! Loops as regions, the form in which a nest is a tree.

mod conditionals;
pub(crate) mod raise;
