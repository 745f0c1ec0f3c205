//! `lower-is-constant`: settles `is.constant` once inlining has had its chance to make the operand a number.
//!
//! The code that a test guards often compiles only for numbers, so it goes at every level of optimization.

use super::{count, fold};
use crate::Context;
use hopt_ir::lower::lower_hint;
use hopt_ir::{Entity, Function, Loc, Op, Opcode};

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let is_test = |&op: &Op| func.opcode(op) == Opcode::IsConstant && func.is_live(op);
    let tests: Vec<Op> = (0..func.op_capacity()).map(Op::new).filter(is_test).collect();
    if tests.is_empty() {
        return;
    }
    let mut pending: Vec<Op> = tests.iter().flat_map(|&test| func.users(func.result(test))).collect();
    tests.iter().for_each(|&test| _ = lower_hint(func, test));
    while let Some(op) = pending.pop() {
        if func.is_live(op)
            && let Some(value) = fold::fold(func, cx.symbols, op)
        {
            pending.extend(func.users(func.result(op)));
            func.replace_op(op, value);
        }
    }
    super::cfg::tidy(func, cx);
    cx.applied(func, Loc::UNKNOWN, format_args!("settled {}", count(tests.len(), "test")));
}
