//! Analyses of values and memory. Those of control flow are in `hopt_ir::analysis`.

pub(crate) mod alias;
pub(crate) mod dependence;
pub(crate) mod print;
pub(crate) mod scev;
pub(crate) mod shape;
