//! Regroups associative operations in loops: invariant operands meet outside the loop, and an
//! accumulator joins last, which shortens the chain from one iteration to the next.
//!
//! Regrouping drops `nsw` and `nuw`, so it belongs after the passes that need them. The CFG does not change.

use super::count;
use crate::Context;
use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Attr, Builder, Flags, Function, Loc, Op, Opcode, Value};

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let (dominators, loops) = (cx.dominators(func), cx.loops(func));
    let mut regrouped = 0;
    for &block in dominators.reverse_postorder() {
        let Some(lp) = loops.loop_of(block) else { continue };
        for op in func.ops(block).collect::<Vec<_>>() {
            regrouped += usize::from(regroup(func, &dominators, &loops, lp, op).is_some());
        }
    }
    if regrouped != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("regrouped {}", count(regrouped, "operation")));
    }
}

fn is_associative(func: &Function, op: Op) -> bool {
    let may_regroup = func.flags(op).contains(Flags::REASSOC | Flags::NSZ);
    func.opcode(op).is_associative() || (matches!(func.opcode(op), Opcode::FAdd | Opcode::FMul) && may_regroup)
}

/// Turns `(last op first) op second` into `last op (first op second)`.
fn regroup(func: &mut Function, dominators: &Dominators, loops: &Loops, lp: Loop, op: Op) -> Option<()> {
    let opcode = Some(func.opcode(op)).filter(|_| is_associative(func, op))?;
    let either_way = |op| {
        let [left, right] = func.operand_array(op);
        [(left, right), (right, left)]
    };
    // A number costs no register where it is.
    let is_invariant = |value: Value| func.as_constant(value).is_none() && loops.is_invariant(func, lp, value);
    let is_accumulator = |value: Value| {
        let phi = func.defined_by(value, Opcode::Phi).filter(|&phi| func.block_of(phi) == loops.header(lp));
        phi.is_some_and(|_| {
            func.users(value).filter(|&user| loops.contains(lp, func.block_of(user))).take(2).count() == 1
        })
    };
    let (inner, [last, first, second]) = either_way(op).into_iter().find_map(|(nested, second)| {
        let is_own = |&inner: &Op| func.uses(nested).len() == 1 && func.block_of(inner) == func.block_of(op);
        let inner = func.defined_by(nested, opcode).filter(is_own).filter(|&inner| is_associative(func, inner))?;
        let pays = |&(last, first): &(Value, Value)| {
            (is_invariant(first) && is_invariant(second))
                || (is_accumulator(last) && !is_accumulator(first) && !is_accumulator(second))
        };
        either_way(inner).into_iter().find(pays).map(|(last, first)| (inner, [last, first, second]))
    })?;
    let outside = dominators.immediate(loops.header(lp)).filter(|_| is_invariant(first) && is_invariant(second));
    let (flags, loc) = (func.flags(op) & func.flags(inner) & Flags::FAST_MATH, func.loc(op));
    let anchor = outside.map_or(op, |block| func.terminator(block));
    let grouped = Builder::before(func, anchor).located(loc).binary_with(opcode, flags, first, second);
    func.rewrite_op(op, opcode, Attr::None, &[last, grouped]);
    func.set_flags(op, flags);
    func.erase_op(inner);
    Some(())
}
