//! The passes that list analyses.

use crate::Context;
use hopt_ir::Function;

pub(crate) fn dominators(func: &mut Function, cx: &mut Context<'_>) {
    let text = format!("{:?}", cx.dominators(func));
    cx.list(func, text);
}

pub(crate) fn loops(func: &mut Function, cx: &mut Context<'_>) {
    let text = format!("{:?}", cx.loops(func));
    cx.list(func, text);
}
