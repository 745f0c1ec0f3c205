//! Loop transforms on the CFG, and the utilities that they share.

pub(crate) mod form;
pub(crate) mod guard;
