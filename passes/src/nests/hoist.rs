//! Takes invariants out of a nest before it is raised, so that its bounds and strides are plain symbols.

use crate::Context;
use crate::analysis::alias::{Aliases, Location};
use hopt_ir::{Block, Effects, Function, Op, Opcode};
use rustc_hash::FxHashSet;

/// Hoists what is safe to compute early out of the loops with these headers, each as far as it will go.
pub(crate) fn invariants(func: &mut Function, cx: &Context<'_>, headers: &FxHashSet<Block>) {
    let (loops, aliases) = (cx.loops(func), Aliases::new(cx.symbols));
    for lp in loops.iter().filter(|&lp| headers.contains(&loops.header(lp))) {
        let Some(before) = loops.before(func, lp) else { continue };
        let ops: Vec<Op> = loops.ops(func, lp).collect();
        let writes = |&op: &Op| func.effects(op, cx.symbols).contains(Effects::WRITES);
        let writers: Vec<Op> = ops.iter().copied().filter(writes).collect();
        for op in ops {
            let is_invariant = |value| loops.is_invariant(func, lp, value);
            let is_fixed = |location: Location| {
                let changes =
                    |&writer| aliases.effects_in_loop(func, writer, &location, is_invariant).contains(Effects::WRITES);
                let is_readable = |size| aliases.is_readable(func, location.pointer, size);
                (func.block_of(op) == loops.header(lp) || location.size.is_some_and(is_readable))
                    && !writers.iter().any(changes)
            };
            let has_constant_divisor = || func.as_int(func.operand(op, 1)).is_some_and(|divisor| divisor > 0);
            let may_move = func.operands(op).iter().all(|&operand| is_invariant(operand))
                && match func.opcode(op) {
                    Opcode::Phi => false,
                    Opcode::Load => Location::of(func, op).is_some_and(is_fixed),
                    Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem => has_constant_divisor(),
                    _ => func.effects(op, cx.symbols) == Effects::NONE,
                };
            if may_move {
                func.move_op(op, before);
            }
        }
    }
}
