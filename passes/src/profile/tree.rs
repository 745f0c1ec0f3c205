//! Chooses the edges that need no counter.

use super::survey::Survey;
use hopt_ir::Function;
use hopt_ir::analysis::Frequencies;
use petgraph::unionfind::UnionFind;

/// A counter on a critical edge costs a block and a jump as well.
const CRITICAL_EDGE_COST: f64 = 1.5;

/// Marks the edges of a maximum spanning tree as derived, so that the counters go where they cost least.
///
/// The fake edges cannot have counters, so the tree starts with them: they join all open blocks into one node.
pub(super) fn mark_derived_edges(func: &Function, survey: &mut Survey) {
    let frequencies = Frequencies::new(func, &survey.dominators, &survey.loops);
    let outside = survey.blocks.len();
    let mut joined = UnionFind::new(outside + 1);
    let mut candidates = Vec::new();
    for (source, &block) in survey.blocks.iter().enumerate() {
        if survey.shape.blocks[source].is_open {
            joined.union(source, outside);
        }
        for edge in func.edges(block) {
            let critical = func.edges(block).len() > 1 && func.predecessors(func.target(edge)).len() > 1;
            let cost = frequencies.edge(func, edge) * if critical { CRITICAL_EDGE_COST } else { 1.0 };
            candidates.push((cost, source, edge.index as usize));
        }
    }
    candidates.sort_by(|first, second| second.0.total_cmp(&first.0));
    for (_, source, index) in candidates {
        let edge = &mut survey.shape.blocks[source].edges[index];
        edge.is_derived = joined.union(source, edge.target as usize);
    }
}
