//! The passes that list analyses.

use crate::Context;
use hopt_ir::Function;

pub(crate) fn dominators(func: &mut Function, cx: &mut Context<'_>) {
    cx.list(func, format!("{:?}", cx.dominators(func)));
}

pub(crate) fn loops(func: &mut Function, cx: &mut Context<'_>) {
    cx.list(func, format!("{:?}", cx.loops(func)));
}
