//! Giving some edges their own copy of the blocks that they lead to, with SSA form and frequencies kept right.

use crate::ssa::SsaUpdater;
use hopt_ir::analysis::Frequencies;
use hopt_ir::{Block, CloneMap, Edge, EntityMap, Function, InsertPoint, Op, Opcode, Use, Value};
use smallvec::SmallVec;

/// The blocks that repairing SSA form may visit in one sweep, for each block of the function.
pub(crate) const REPAIR_PER_BLOCK: usize = 256;

/// Whether `edge` and its values come from outside `blocks`. In an irreducible cycle they may not.
pub(in crate::scalar) fn brings_outside_values(func: &Function, edge: Edge, blocks: &[Block]) -> bool {
    let is_inside = |&arg: &Value| func.def_block(arg).is_some_and(|home| blocks.contains(&home));
    !blocks.contains(&func.source(edge)) && !func.edge_args(edge).iter().any(is_inside)
}

/// Sends `edges`, which enter the first of `blocks`, to a copy of them. [`repair_ssa`] must follow.
pub(in crate::scalar) fn copy_for_edges(func: &mut Function, blocks: &[Block], edges: &[Edge]) -> CloneMap {
    let mut map = CloneMap::default();
    func.clone_blocks(blocks, func.source(edges[0]), &mut map);
    for &edge in edges {
        let args = func.edge_args(edge);
        func.redirect_edge(edge, map.block(blocks[0]), &args);
    }
    map
}

/// Merges the values of `block` with those of its copies where they are used outside the `copied` blocks, and says
/// how many blocks that visited. Of several blocks, the last must be repaired first.
pub(in crate::scalar) fn repair_ssa<'a>(
    func: &mut Function,
    block: Block,
    copied: &[Block],
    copies: impl Iterator<Item = (Block, &'a CloneMap)> + Clone,
) -> usize {
    let values: Vec<Value> = func.ops_reversed(block).flat_map(|op| func.results(op)).copied().collect();
    let mut visited = 0;
    for value in values {
        let outside: SmallVec<[Use; 8]> =
            func.uses(value).iter().copied().filter(|&used| !copied.contains(&func.use_block(used))).collect();
        if outside.is_empty() {
            continue;
        }
        // A constant offset is free in the access that uses it, where a phi would take a register.
        if let Some(step) = func.defined_by(value, Opcode::PtrAdd)
            && func.as_constant(func.operand(step, 1)).is_some()
            && outside.iter().all(|used| !func.is_phi(used.op))
        {
            for used in outside {
                let copy = func.clone_op(step, InsertPoint::Before(used.op), &mut CloneMap::default());
                func.set_operand(used.op, used.index as usize, func.result(copy));
            }
            continue;
        }
        let mut updater = SsaUpdater::new(func, value);
        // Even if no edge enters the block any more, its own edges are still there.
        updater.define(block, value);
        copies.clone().for_each(|(copy, map)| updater.define(copy, map.value(value)));
        outside.into_iter().for_each(|used| updater.rewrite_use(func, used));
        visited += updater.blocks_visited();
    }
    visited
}

/// Block frequencies that follow the changes.
pub(crate) struct Flow(EntityMap<Block, f64>);

impl Flow {
    pub(crate) fn new(func: &Function, frequencies: &Frequencies) -> Self {
        let mut blocks = EntityMap::default();
        func.blocks().for_each(|block| blocks[block] = frequencies.block(block));
        Self(blocks)
    }

    fn total_weight(func: &Function, op: Op) -> Option<f64> {
        func.edges_of(op).map(|edge| Some(func.weight(edge)? as f64)).sum::<Option<f64>>().filter(|&total| total > 0.0)
    }

    pub(crate) fn block(&self, block: Block) -> f64 {
        self.0[block]
    }

    pub(crate) fn edge(&self, func: &Function, edge: Edge) -> f64 {
        let measured = Self::total_weight(func, edge.op).zip(func.weight(edge)).map(|(total, own)| own as f64 / total);
        self.0[func.source(edge)] * measured.unwrap_or(1.0 / func.edges_of(edge.op).len() as f64)
    }

    /// Records that `arriving` now goes through `copies` instead of `originals`. If all that reaches the last copy
    /// would have left along `taken`, that edge loses it.
    pub(in crate::scalar) fn share(
        &mut self,
        func: &mut Function,
        originals: &[Block],
        copies: &[Block],
        arriving: f64,
        taken: Option<Edge>,
    ) {
        for (index, (&block, &copy)) in originals.iter().zip(copies).enumerate() {
            let inflow = || func.predecessors(copy).iter().map(|&edge| self.edge(func, edge)).sum();
            let amount = if index == 0 { arriving } else { inflow() };
            if let Some(taken) = taken.filter(|&edge| func.source(edge) == block && self.0[block] > 0.0)
                && let Some((total, own)) = Self::total_weight(func, taken.op).zip(func.weight(taken))
            {
                func.set_weight(taken, Some(own.saturating_sub((total * amount / self.0[block]).round() as u64)));
            }
            self.0[copy] = amount;
            self.0[block] = (self.0[block] - amount).max(0.0);
        }
    }
}
