//! Writes the hottest recorded paths onto the branches that they pass.

use hopt_ir::profile::{BranchPaths, FunctionProfile};
use hopt_ir::{Block, Function};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most paths that are kept for one function.
const MAX_PATHS: usize = 128;

/// `blocks` are the function's, in the order of the `records`, which all have its shape.
pub(crate) fn attach_paths(func: &mut Function, blocks: &[Block], records: &[&FunctionProfile]) {
    let mut counts = BTreeMap::<Vec<(u32, u32)>, u64>::new();
    for record in records {
        for (_, mut path, count) in record.executed_paths() {
            path.edges.retain(|&(block, _)| record.blocks[block as usize].edges.len() > 1);
            let sum = counts.entry(path.edges).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let mut hottest: Vec<_> = counts.into_iter().filter(|(decisions, _)| !decisions.is_empty()).collect();
    // With one decision on each, paths say no more than the weights do.
    if hottest.iter().all(|(decisions, _)| decisions.len() == 1) {
        return;
    }
    hottest.sort_by_key(|path| std::cmp::Reverse(path.1));
    let mut branches = BTreeMap::<u32, Vec<Vec<(u32, u64)>>>::new();
    for (label, (decisions, count)) in (0..).zip(hottest).take(MAX_PATHS) {
        for (block, edge) in decisions {
            let edges =
                branches.entry(block).or_insert_with(|| vec![Vec::new(); func.edges(blocks[block as usize]).len()]);
            edges[edge as usize].push((label, count));
        }
    }
    for (block, edges) in branches {
        let paths = BranchPaths::new(func.name().clone(), edges);
        func.set_branch_paths(func.terminator(blocks[block as usize]), Some(Arc::new(paths)));
    }
}
