//! Where a function has changed, so that a pass that has been through it before need not look at the rest.

use hopt_ir::{Block, Entity, EntityMap, Function, Op, Revision};

/// How many operations lie between a change and the furthest user that is taken to be affected by it.
const USER_DEPTH: usize = 3;
/// How many edges away, in either direction, a block is taken to be affected by a change.
const BLOCK_DISTANCE: usize = 2;

/// The operations that have changed `since`, and those that are computed from them in a few steps.
pub(super) fn affected_ops(func: &Function, since: Revision) -> Vec<Op> {
    let all = (0..func.op_capacity()).map(Op::new);
    let mut affected: Vec<Op> = all.filter(|&op| func.has_changed_since(op, since) && func.is_live(op)).collect();
    let mut is_listed = EntityMap::<Op, bool>::with_capacity(func.op_capacity());
    affected.iter().for_each(|&op| is_listed[op] = true);
    let mut start = 0;
    for _ in 0..USER_DEPTH {
        let end = affected.len();
        for position in start..end {
            for &result in func.results(affected[position]) {
                affected.extend(func.users(result).filter(|&user| !std::mem::replace(&mut is_listed[user], true)));
            }
        }
        start = end;
    }
    affected
}

/// The blocks that are worth a look.
pub(super) enum Focus {
    Everywhere,
    Near { since: Revision, blocks: EntityMap<Block, bool> },
}

impl Focus {
    /// The blocks near what has changed `since`, or all if there is no such time.
    pub(super) fn new(func: &Function, since: Option<Revision>) -> Self {
        let Some(since) = since else { return Self::Everywhere };
        let mut blocks = EntityMap::<Block, bool>::with_capacity(func.block_capacity());
        let homes = affected_ops(func, since).into_iter().map(|op| func.block_of(op));
        let changed: Vec<Block> = homes.filter(|&block| !std::mem::replace(&mut blocks[block], true)).collect();
        for is_downward in [true, false] {
            let mut is_reached = EntityMap::<Block, bool>::with_capacity(func.block_capacity());
            let mut front = changed.clone();
            for _ in 0..BLOCK_DISTANCE {
                let mut next = Vec::with_capacity(2 * front.len());
                for block in front {
                    if is_downward {
                        next.extend(func.successors(block));
                    } else {
                        next.extend(func.predecessor_blocks(block));
                    }
                }
                next.retain(|&block| !std::mem::replace(&mut is_reached[block], true));
                next.iter().for_each(|&block| blocks[block] = true);
                front = next;
            }
        }
        Self::Near { since, blocks }
    }

    /// Whether `block` is alive and worth a look. It becomes so as soon as its edges or its test change.
    pub(super) fn covers(&self, func: &Function, block: Block) -> bool {
        let Self::Near { since, blocks } = self else { return func.is_block_live(block) };
        let is_new = |last: Op| {
            let test = func.operands(last).first().and_then(|&operand| func.def_op(operand));
            func.has_changed_since(last, *since) || test.is_some_and(|test| func.has_changed_since(test, *since))
        };
        func.last_op(block).is_some_and(|last| blocks[block] || is_new(last))
    }
}
