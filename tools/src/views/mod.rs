//! What the tools show of a compilation and of a profile, as text and as HTML pages.

pub(crate) mod changes;
mod html;
pub(crate) mod remarks;
pub(crate) mod report;
