//! Places for new code: on an edge, at the start of a block, or under a test in the middle of one.

use hopt_ir::{Block, Builder, Edge, Function, InsertPoint, Op, Opcode, Value};
use rustc_hash::FxHashMap;

/// Where the code of each edge goes.
#[derive(Default)]
pub(crate) struct EdgePoints(FxHashMap<Edge, InsertPoint>);

impl EdgePoints {
    /// A place that control passes exactly when it takes `edge`.
    pub(crate) fn on(&mut self, func: &mut Function, edge: Edge) -> InsertPoint {
        *self.0.entry(edge).or_insert_with(|| {
            if func.edges_of(edge.op).len() == 1 {
                InsertPoint::Before(edge.op)
            } else if func.predecessors(func.target(edge)).len() == 1 {
                func.after_phis(func.target(edge))
            } else {
                let block = func.split_edge(edge);
                func.before_terminator(block)
            }
        })
    }
}

/// Before the first operation of `block` that does something.
pub(crate) fn start_of(func: &Function, block: Block) -> InsertPoint {
    let first = func.ops(block).find(|&op| !matches!(func.opcode(op), Opcode::Phi | Opcode::Alloca));
    InsertPoint::Before(first.expect("a block has a terminator"))
}

/// Two empty arms that meet again.
pub(super) struct Diamond {
    /// The jumps that end the arms: first the one that runs if the condition holds.
    pub(super) jumps: [Edge; 2],
    pub(super) join: Block,
}

/// Branches on `condition` just before `op`, which then starts the join.
///
/// It takes time for all that follows `op` in its block, so a caller with many works backwards.
pub(super) fn branch_before(func: &mut Function, op: Op, condition: Value, weights: [u64; 2]) -> Diamond {
    let (head, loc) = (func.block_of(op), func.loc(op));
    let join = func.split_block_before(op);
    for slot in func.ops(join).filter(|&op| func.opcode(op) == Opcode::Alloca).collect::<Vec<_>>() {
        func.move_op(slot, InsertPoint::End(head));
    }
    let arms = [(); 2].map(|()| func.insert_block_before(join));
    let edges = Builder::at_end(func, head).located(loc).branch(condition, arms[0], arms[1]);
    edges.into_iter().zip(weights).for_each(|(edge, weight)| func.set_weight(edge, Some(weight)));
    Diamond { jumps: arms.map(|arm| Builder::at_end(func, arm).located(loc).jump(join, &[])), join }
}
