//! Which exits of a loop complete an entry, and which abandon it to call `exit` or `longjmp`.

use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Block, Edge, EntityMap, Function, Opcode};

/// The blocks after which control neither returns nor meets a path that avoids them.
pub(super) struct DeadEnds(EntityMap<Block, bool>);

impl DeadEnds {
    pub(super) fn new(func: &Function, dominators: &Dominators) -> Self {
        // An edge leaves the subtree of a block exactly if it goes no deeper in the tree than that block.
        let mut shallowest = EntityMap::<Block, u32>::filled(u32::MAX);
        let mut is_dead_end = EntityMap::default();
        for &block in dominators.reverse_postorder().iter().rev() {
            let returns = func.opcode(func.terminator(block)) == Opcode::Return;
            let depths = func.successors(block).map(|next| dominators.depth(next)).chain(returns.then_some(0));
            let reach = depths.fold(shallowest[block], u32::min);
            is_dead_end[block] = func.predecessors(block).len() == 1 && reach > dominators.depth(block);
            if let Some(parent) = dominators.immediate(block) {
                shallowest[parent] = shallowest[parent].min(reach);
            }
        }
        Self(is_dead_end)
    }

    /// The exits on which `lp` records its count. Its own test is always one, whatever follows the loop.
    pub(super) fn completing_exits(&self, func: &Function, loops: &Loops, lp: Loop) -> Vec<Edge> {
        let leaves = |&block: &Block| func.successors(block).any(|next| !loops.contains(lp, next));
        let own_test = [Some(loops.header(lp)), loops.latch(func, lp)].into_iter().flatten().find(leaves);
        let abandons = |edge: Edge| self.0[func.target(edge)] && Some(func.source(edge)) != own_test;
        let (abandoning, completing): (Vec<Edge>, _) = loops.exit_edges(func, lp).partition(|&edge| abandons(edge));
        if completing.is_empty() { abandoning } else { completing }
    }
}
