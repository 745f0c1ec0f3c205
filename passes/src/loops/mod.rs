//! Loop transforms on the CFG, and the utilities that they share.

pub(crate) mod copy;
pub(crate) mod copy_header;
pub(crate) mod cost;
pub(crate) mod counted;
pub(crate) mod execution;
pub(crate) mod final_values;
pub(crate) mod form;
pub(crate) mod guard;
pub(crate) mod idiom;
pub(crate) mod iv_canon;
pub(crate) mod iv_opts;
pub(crate) mod licm;
pub(crate) mod lower_guards;
pub(crate) mod peel;
pub(crate) mod predcom;
pub(crate) mod prefetch;
pub(crate) mod pressure;
mod repeats;
pub(crate) mod site;
pub(crate) mod split;
pub(crate) mod trips;
pub(crate) mod unroll;
pub(crate) mod unswitch;
pub(crate) mod version;
pub(crate) mod version_hist;
pub(crate) mod version_licm;
pub(crate) mod version_stride;
