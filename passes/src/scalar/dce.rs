//! Deletes operations that nothing observable depends on, cycles of phis included. The CFG does not change.

use super::count;
use crate::Context;
use hopt_ir::{Entity, Function, Loc, Op, SymbolTable};

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let deleted = delete_dead_code(func, cx.symbols);
    if deleted != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("deleted {}", count(deleted, "operation")));
    }
}

/// Says how many operations went.
pub(crate) fn delete_dead_code(func: &mut Function, symbols: &SymbolTable) -> usize {
    let mut ops = func.all_ops();
    let mut needed = vec![false; func.op_capacity()];
    let mut pending: Vec<Op> = ops.iter().copied().filter(|&op| func.effects(op, symbols).is_observable()).collect();
    pending.iter().for_each(|op| needed[op.index()] = true);
    while let Some(op) = pending.pop() {
        let inputs = func.operands(op).iter().filter_map(|&operand| func.def_op(operand));
        pending.extend(inputs.filter(|input| !std::mem::replace(&mut needed[input.index()], true)));
    }
    ops.retain(|op| !needed[op.index()]);
    ops.iter().rev().for_each(|&op| func.erase_op(op));
    ops.len()
}

/// Whether `op` can go as it is.
pub(super) fn is_dead(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    !func.results(op).iter().any(|&result| func.is_used(result)) && !func.effects(op, symbols).is_observable()
}
