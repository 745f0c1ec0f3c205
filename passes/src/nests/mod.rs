//! Loops as regions, the form in which a nest is a tree.

mod checks;
mod conditionals;
pub(crate) mod distribute;
pub(crate) mod driver;
pub(crate) mod footprint;
pub(crate) mod fuse;
pub(crate) mod guard;
pub(crate) mod hoist;
mod model;
pub(crate) mod parallelize;
mod pieces;
pub(crate) mod raise;
pub(crate) mod reschedule;
mod roles;
mod schedule;
mod traffic;
pub(crate) mod tree;
