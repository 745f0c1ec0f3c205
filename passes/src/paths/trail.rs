//! What the edges taken so far say about the branches ahead.

use hopt_ir::profile::BranchPaths;
use hopt_ir::{Block, Edge, Function, Name, Op};
use std::sync::Arc;

/// The most edges that are followed back to find where control has come from.
const MAX_HISTORY: usize = 8;

/// The hot paths that agree with a walk which takes no back edge. With inlining, several functions have some.
#[derive(Clone, Default)]
pub(crate) struct Trail(Vec<(Name, Vec<u32>)>);

impl Trail {
    /// The walk of all that takes `edge`: that edge, and those that must come just before it.
    pub(crate) fn ending_with(func: &Function, edge: Edge) -> Self {
        let above = |&edge: &Edge| if let [only] = *func.predecessors(func.source(edge)) { Some(only) } else { None };
        let history: Vec<Edge> = std::iter::successors(Some(edge), above).take(MAX_HISTORY).collect();
        let mut trail = Self::default();
        history.into_iter().rev().for_each(|edge| trail.take(func, edge));
        trail
    }

    /// Walks on. Where all its paths have ended, those on `edge` take their place.
    pub(crate) fn take(&mut self, func: &Function, edge: Edge) {
        let Some(paths) = func.branch_paths(edge.op) else { return };
        let on_edge = &paths.edges[edge.index as usize];
        let labels = match self.reaching(paths) {
            Some(ours) => on_edge.iter().map(|path| path.0).filter(|label| ours.binary_search(label).is_ok()).collect(),
            None => on_edge.iter().map(|path| path.0).collect(),
        };
        self.0.retain(|entry| entry.0 != paths.function);
        self.0.push((paths.function.clone(), labels));
    }

    /// How often training went on along each edge of `terminator` after this walk. None if no hot path says.
    fn counts(&self, func: &Function, terminator: Op) -> Option<Vec<u64>> {
        let paths = func.branch_paths(terminator)?;
        let ours = self.reaching(paths)?;
        let count = |paths: &Vec<(u32, u64)>| {
            paths
                .iter()
                .filter(|path| ours.binary_search(&path.0).is_ok())
                .fold(0u64, |sum, path| sum.saturating_add(path.1))
        };
        Some(paths.edges.iter().map(count).collect::<Vec<_>>()).filter(|counts| counts.iter().any(|&count| count != 0))
    }

    /// The share of the walks that go on along `edge`, of those that reach its source.
    pub(crate) fn share(&self, func: &Function, edge: Edge) -> Option<f64> {
        let counts = self.counts(func, edge.op)?;
        Some(counts[edge.index as usize] as f64 / counts.iter().map(|&count| count as f64).sum::<f64>())
    }

    /// The edge out of `block` that most walks go on along, with their share.
    pub(crate) fn likeliest(&self, func: &Function, block: Block) -> Option<(Edge, f64)> {
        let (edge, _) = func.edges(block).zip(self.counts(func, func.terminator(block))?).max_by_key(|edge| edge.1)?;
        Some((edge, self.share(func, edge)?))
    }

    /// Moves its paths, with their weights, from `original` to the `copy` that the walk now enters. Says if it had any.
    pub(crate) fn move_to_copy(&self, func: &mut Function, original: Block, copy: Block) -> bool {
        let [original, copy] = [original, copy].map(|block| func.terminator(block));
        let Some((counts, paths)) = self.counts(func, original).zip(func.branch_paths(original).cloned()) else {
            return false;
        };
        for (edge, count) in func.edges_of(original).zip(counts) {
            // Only hot paths are listed, so an edge that ran stays possible in both.
            let (weight, least) = func.weight(edge).map_or((0, 1), |weight| (weight, weight.min(1)));
            func.set_weight(edge, Some(weight.saturating_sub(count).max(least)));
            func.set_weight(Edge { op: copy, ..edge }, Some(count.max(least)));
        }
        let ours = self.reaching(&paths).unwrap_or_default();
        for (terminator, is_ours) in [(original, false), (copy, true)] {
            let mut kept = BranchPaths::clone(&paths);
            kept.edges.iter_mut().for_each(|paths| paths.retain(|path| ours.binary_search(&path.0).is_ok() == is_ours));
            func.set_branch_paths(terminator, Some(Arc::new(kept)));
        }
        true
    }

    /// Its labels in the function of `paths`, if any of them is among those.
    fn reaching(&self, paths: &BranchPaths) -> Option<&[u32]> {
        let (_, ours) = self.0.iter().find(|entry| entry.0 == paths.function)?;
        paths.edges.iter().flatten().any(|path| ours.binary_search(&path.0).is_ok()).then_some(ours)
    }
}
