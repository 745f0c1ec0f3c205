//! The order of a plain CFG's blocks, for passes that need no dominators.

use crate::{Analysis, Context};
use hopt_ir::{Block, EntityMap, Function, Revision};

/// What one depth-first search tells.
pub(crate) struct Shape {
    /// The reachable blocks in reverse postorder.
    pub(crate) order: Vec<Block>,
    /// Every loop header, and an entry of every irreducible cycle.
    pub(crate) is_header: EntityMap<Block, bool>,
}

impl Analysis for Shape {
    fn survives(then: Revision, now: Revision) -> bool {
        then.control_flow == now.control_flow
    }

    fn compute(func: &Function, _: &Context<'_>) -> Self {
        let (mut order, mut is_header) = (Vec::with_capacity(func.block_count()), EntityMap::default());
        // Whether a block is still on the stack, once it has been seen.
        let mut open = EntityMap::<Block, Option<bool>>::with_capacity(func.block_capacity());
        let mut stack = vec![(func.entry(), func.edges(func.entry()))];
        while let Some((block, edges)) = stack.last_mut() {
            match edges.next_back().map(|edge| func.target(edge)) {
                Some(next) if open[next].is_none() => {
                    open[next] = Some(true);
                    stack.push((next, func.edges(next)));
                }
                Some(next) if open[next] == Some(true) => is_header[next] = true,
                Some(_) => {}
                None => {
                    open[*block] = Some(false);
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        Self { order, is_header }
    }
}
