//! Loop transforms on the CFG, and the utilities that they share.

pub(crate) mod copy;
pub(crate) mod form;
pub(crate) mod guard;
pub(crate) mod site;
pub(crate) mod trips;
pub(crate) mod version;
