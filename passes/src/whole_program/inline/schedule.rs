//! The order in which functions are finished: callees first, and in a cycle of calls so that the likely ones can go.

use super::cost::Summary;
use crate::whole_program::call_graph::{CallGraph, components};
use hopt_ir::{FunctionAttrs, Op};

pub(super) struct Schedule {
    /// For each function, its level. It may inline those of lower levels.
    pub(super) heights: Vec<usize>,
    /// The functions of each level, which can be worked on together.
    pub(super) levels: Vec<Vec<usize>>,
}

impl Schedule {
    /// `likely_callees` gives the callees that a function has a chance to inline.
    pub(super) fn new(
        graph: &CallGraph,
        summaries: &[Summary],
        likely_callees: impl Fn(usize, &[(Op, usize)]) -> Vec<usize>,
    ) -> Self {
        // A function whose address is passed to an inlined callee may turn out to be called.
        let wanted = |index: usize| graph.calls[index].iter().map(|call| call.1).chain(graph.references[index].clone());
        let mut order = Vec::new();
        for cycle in components(summaries.len(), wanted) {
            match cycle[..] {
                [only] => order.push(only),
                _ => order.extend(untangle(cycle, summaries, |index| likely_callees(index, &graph.calls[index]))),
            }
        }
        let mut heights: Vec<Option<usize>> = vec![None; summaries.len()];
        let mut levels: Vec<Vec<usize>> = Vec::new();
        for index in order {
            let height = wanted(index).filter_map(|callee| heights[callee]).max().map_or(0, |height| height + 1);
            heights[index] = Some(height);
            levels.resize_with(levels.len().max(height + 1), Vec::new);
            levels[height].push(index);
        }
        Self { heights: heights.into_iter().flatten().collect(), levels }
    }
}

/// Orders functions that reach each other by their likely calls alone, and where those form cycles, by size.
fn untangle(mut members: Vec<usize>, summaries: &[Summary], callees: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    members.sort_unstable();
    let inside = |member: usize| callees(members[member]).into_iter().filter_map(|to| members.binary_search(&to).ok());
    let rank =
        |index: usize| (!summaries[index].attrs.contains(FunctionAttrs::ALWAYS_INLINE), summaries[index].size, index);
    let by_size = |mut cycle: Vec<usize>| {
        cycle.sort_by_key(|&member| rank(members[member]));
        cycle
    };
    components(members.len(), inside).into_iter().flat_map(by_size).map(|member| members[member]).collect()
}
