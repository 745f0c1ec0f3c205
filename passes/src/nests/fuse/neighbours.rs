//! Finds the loop that follows another, and moves away what stands between them.

use crate::Context;
use crate::analysis::alias::{Aliases, Location};
use crate::loops::execution::may_stall;
use crate::loops::site::{Verdict, require};
use crate::nests::pieces::normalized;
use crate::nests::tree::{For, with_nested_ops};
use hopt_ir::analysis::{Loop, Loops};
use hopt_ir::{Block, Effects, Function, InsertPoint, Op, Opcode};
use std::iter::successors;

/// How many blocks, and how many operations, may lie between two loops.
const MAX_GAP_BLOCKS: usize = 4;
const MAX_GAP_OPS: usize = 64;

/// Whether straight code leads from the natural loop `lp` to a sibling, or from a sibling to it.
pub(super) fn has_one(func: &Function, loops: &Loops, lp: Loop) -> bool {
    let is_sibling = |block: Block| {
        loops.headed_by(block).is_some_and(|other| other != lp && loops.parent(other) == loops.parent(lp))
    };
    let is_jump = |block| func.opcode(func.terminator(block)) == Opcode::Jump;
    let onward = |&block: &Block| {
        func.successors(block).next().filter(|_| is_jump(block) && func.predecessors(block).len() == 1)
    };
    let back = |&block: &Block| match *func.predecessors(block) {
        [edge] if is_jump(block) => Some(func.source(edge)),
        _ => None,
    };
    let is_in_sibling = |block| loops.loop_of(block).is_some_and(|other| is_sibling(loops.header(other)));
    let after = loops.exit_edge(func, lp).map(|exit| func.target(exit));
    let before = loops.entry_edge(func, lp).map(|entry| func.source(entry));
    successors(after, onward).take(MAX_GAP_BLOCKS).any(is_sibling)
        || successors(before, back).take(MAX_GAP_BLOCKS).any(is_in_sibling)
}

/// The next loop in the block of `lp`.
pub(super) fn next(func: &Function, lp: For) -> Option<For> {
    let mut following = successors(func.next_op(lp.op), |&op| func.next_op(op)).take(MAX_GAP_OPS);
    normalized(func, following.find(|&op| func.opcode(op) == Opcode::For)?)
}

/// Moves the operations between the adjacent loops `group` and the loop `next` in front of all, or else behind.
pub(super) fn close_gap(func: &mut Function, cx: &Context<'_>, group: &[Op], next: Op) -> Verdict {
    let gap: Vec<Op> =
        successors(func.next_op(group[group.len() - 1]), |&op| func.next_op(op)).take_while(|&op| op != next).collect();
    let aliases = Aliases::new(cx.symbols);
    let (mut passed, mut raised, mut sunk) = (group.to_vec(), Vec::new(), Vec::new());
    for op in gap {
        let is_fixed = |op| may_stall(func, cx.symbols, op) || func.effects(op, cx.symbols).contains(Effects::PINNED);
        require(
            !with_nested_ops(func, op).into_iter().any(is_fixed),
            "a call or the like stands before the next loop",
        )?;
        if passed.iter().any(|&earlier| must_follow(func, cx, &aliases, op, earlier)) {
            passed.push(op);
            sunk.push(op);
        } else {
            raised.push(op);
        }
    }
    let needs_result = group.iter().any(|&earlier| uses_result(func, next, earlier));
    let is_held_back = sunk.iter().any(|&earlier| must_follow(func, cx, &aliases, next, earlier));
    require(!needs_result && !is_held_back, "the next loop needs what is known only after this one")?;
    raised.into_iter().for_each(|op| func.move_op(op, InsertPoint::Before(group[0])));
    sunk.into_iter().rev().for_each(|op| func.move_op(op, func.after(next)));
    Ok(())
}

fn uses_result(func: &Function, user: Op, producer: Op) -> bool {
    let mut operands = with_nested_ops(func, user).into_iter().flat_map(|op| func.operands(op));
    operands.any(|operand| func.results(producer).contains(operand))
}

fn must_follow(func: &Function, cx: &Context<'_>, aliases: &Aliases<'_>, later: Op, earlier: Op) -> bool {
    let accesses = |op| -> Vec<(Op, Effects)> {
        let plain = with_nested_ops(func, op).into_iter().filter(|&op| !func.opcode(op).is_structured());
        let all = plain.map(|op| (op, func.effects(op, cx.symbols)));
        all.filter(|access| access.1.intersects(Effects::READS | Effects::WRITES)).collect()
    };
    // A value within a loop differs from one iteration to the next.
    let region = func.region_of(func.block_of(later));
    let is_stable = |value| func.def_block(value).is_none_or(|block| func.region_of(block) == region);
    let conflict = |&(first, does): &(Op, Effects), &(second, too): &(Op, Effects)| {
        let locations = Location::of(func, first).zip(Location::of(func, second));
        (does | too).contains(Effects::WRITES)
            && locations.is_none_or(|(one, other)| aliases.may_alias_in_loop(func, &one.untyped(), &other, is_stable))
    };
    let ours = accesses(later);
    uses_result(func, later, earlier)
        || (!ours.is_empty() && accesses(earlier).iter().any(|theirs| ours.iter().any(|own| conflict(own, theirs))))
}
