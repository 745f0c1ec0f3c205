//! Spares a transform that runs several times in a pipeline the loops that it has already declined.

use super::site::{Declined, Site, Verdict};
use crate::Context;
use hopt_ir::{Block, Function, Op, Opcode, Value};
use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};
use std::iter::successors;

/// How many blocks above a loop are searched for the tests that lead to it.
const MAX_DOMINATORS: usize = 16;
/// How many of those tests count as part of it.
const MAX_TESTS: usize = 4;
/// How many exits in a row a value is followed back through.
const MAX_EXITS: usize = 4;

/// Runs `transform`, unless this `stage` of the pass has left the loop alone before and the loop has not changed since.
pub(crate) fn if_changed(
    func: &mut Function,
    site: Site<'_>,
    cx: &Context<'_>,
    stage: &'static str,
    transform: impl FnOnce(&mut Function) -> Verdict<String>,
) -> Verdict<String> {
    let subject = (stage, site.header, site.hints(func), fingerprint(func, site));
    cx.unless_in_vain(func, subject, transform).unwrap_or(Err(Declined::SILENTLY))
}

fn hash(parts: impl Hash) -> u64 {
    // The hash is close to linear, and sums of it must not cancel.
    let hash = FxBuildHasher.hash_one(parts);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A hash of the loop and the tests in front of it, which stays the same when the canonical form is undone and made again.
fn fingerprint(func: &Function, site: Site<'_>) -> u64 {
    let of_block = |&block: &Block| {
        let depth = site.loops.block_depth(block);
        let ops = func.ops(block).filter(|&op| func.opcode(op) != Opcode::Jump && !is_exit_phi(func, op));
        ops.map(|op| hash((op, depth, func.opcode(op), func.flags(op), of_operands(func, op))))
            .fold(0, u64::wrapping_add)
    };
    let above = successors(Some(site.header), |&block| site.dominators.immediate(block)).take(MAX_DOMINATORS);
    let ways_in = above.filter_map(|block| if let [edge] = *func.predecessors(block) { Some(edge) } else { None });
    let tests = ways_in.filter(|edge| func.opcode(edge.op) == Opcode::Branch).take(MAX_TESTS);
    let tests = tests.map(|edge| hash((edge, of_operands(func, edge.op))));
    site.blocks().iter().map(of_block).chain(tests).fold(0, u64::wrapping_add)
}

fn is_exit_phi(func: &Function, op: Op) -> bool {
    func.is_phi(op) && func.operands(op).len() == 1
}

fn of_operands(func: &Function, op: Op) -> u64 {
    let before_exit =
        |&value: &Value| func.def_op(value).filter(|&op| is_exit_phi(func, op)).map(|phi| func.operand(phi, 0));
    let source = |value| successors(Some(value), before_exit).take(MAX_EXITS).last();
    func.operands(op).iter().map(|&operand| hash(source(operand))).fold(0, u64::wrapping_add)
}
