//! Orders the chunks so that the likeliest edges need no jump (after Pettis and Hansen).
//!
//! Chains grow along the heaviest edges first. The lightest edge of each cycle is the one left to a jump, which is
//! what rotates a loop.

use super::{Chunk, Exit, Mark};
use crate::code::JumpTable;
use crate::compile::Context;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Falling through an unconditional edge also saves an instruction.
const UNCONDITIONAL_BONUS: f64 = 1.25;
/// Of edges that are about as heavy, the one that closes a loop should be the jump.
const BACK_EDGE_PENALTY: f64 = 0.85;
/// Cold code is set apart from this many bytes on. The branches to it get longer.
const MIN_COLD_PART: usize = 32;

/// Equal chunks are merged from this many bytes on, if they run in less than this share of the calls.
const MIN_MERGED: usize = 7;
const SELDOM: f64 = 0.1;

/// Returns the chunks that control can reach, in their final order.
pub(super) fn arrange(chunks: &mut Vec<Chunk>, tables: &mut [JumpTable<usize>], cx: Context) -> Vec<usize> {
    skip_empty_chunks(chunks, tables);
    if cx.options.optimize && merge_equal_chunks(chunks, cx) {
        skip_empty_chunks(chunks, tables);
    }
    let mut chains = chains(chunks, &reachable(chunks, tables));
    chains.sort_by_cached_key(|chain| {
        let all = |property: fn(&Chunk) -> bool| chain.iter().all(|&chunk| property(&chunks[chunk]));
        (
            chain[0] != 0,
            all(|chunk| chunk.is_cold),
            cx.is_trained && all(|chunk| chunk.is_rare),
            chain.iter().copied().min(),
        )
    });
    let mut order: Vec<usize> = chains.into_iter().flatten().collect();
    if cx.options.optimize {
        order = super::tails::copy_tails(chunks, &order, cx);
        let reachable = reachable(chunks, tables);
        order.retain(|&chunk| reachable[chunk]);
    }
    order
}

/// The position in `order` from which on the chunks go to a section for cold code.
pub(super) fn cold_part(chunks: &[Chunk], order: &[usize], cx: Context) -> usize {
    let start = order.iter().rposition(|&chunk| !chunks[chunk].is_cold).unwrap_or(0) + 1;
    let bytes: usize = order[start..].iter().map(|&chunk| chunks[chunk].bytes.len()).sum();
    if cx.is_trained && cx.prefers_speed() && !cx.has_own_section && bytes >= MIN_COLD_PART {
        start
    } else {
        order.len()
    }
}

/// Points every edge past the chunks that only jump.
fn skip_empty_chunks(chunks: &mut [Chunk], tables: &mut [JumpTable<usize>]) {
    let is_empty = |chunk: &Chunk| chunk.bytes.is_empty() && chunk.exit == Exit::Jump;
    let mut destinations: Vec<Option<usize>> = vec![None; chunks.len()];
    let mut path = Vec::new();
    for start in 0..chunks.len() {
        let mut chunk = start;
        // A chunk on the path stands for itself, which ends the walk around an empty loop.
        while destinations[chunk].is_none() {
            destinations[chunk] = Some(chunk);
            path.push(chunk);
            if is_empty(&chunks[chunk]) {
                chunk = chunks[chunk].successors[0].0;
            }
        }
        let end = destinations[chunk];
        path.drain(..).for_each(|passed| destinations[passed] = end);
    }
    let edges = chunks.iter_mut().flat_map(|chunk| &mut chunk.successors).map(|edge| &mut edge.0);
    edges
        .chain(tables.iter_mut().flat_map(|table| &mut table.targets))
        .for_each(|target| *target = destinations[*target].unwrap_or(*target));
    for chunk in chunks {
        if let (Exit::Branch(_), &[taken, other]) = (chunk.exit, &chunk.successors[..])
            && taken.0 == other.0
        {
            (chunk.exit, chunk.successors) = (Exit::Jump, [(taken.0, chunk.frequency)][..].into());
        }
    }
}

/// Empties each seldom run chunk that has an equal, into a jump to that one. Says whether there were any.
fn merge_equal_chunks(chunks: &mut [Chunk], cx: Context) -> bool {
    let mut firsts = FxHashMap::default();
    let mut merged = Vec::new();
    for (index, chunk) in chunks.iter().enumerate().skip(1) {
        if chunk.bytes.len() >= MIN_MERGED && chunk.exit != Exit::Table && (chunk.frequency < SELDOM || cx.prefers_size)
        {
            let targets: SmallVec<[usize; 2]> = chunk.successors.iter().map(|edge| edge.0).collect();
            // Lines do not count, so that asking for them changes no code.
            let marks: Vec<_> = chunk.marks.iter().filter(|mark| !matches!(mark.1, Mark::Line(_))).collect();
            let first =
                *firsts.entry((&chunk.bytes, marks, chunk.exit, targets, chunk.framed, chunk.is_cold)).or_insert(index);
            merged.extend((first != index).then_some((index, first)));
        }
    }
    drop(firsts);
    for &(index, first) in &merged {
        let chunk = &mut chunks[index];
        let edges = std::mem::replace(&mut chunk.successors, [(first, chunk.frequency)][..].into());
        (chunk.bytes, chunk.marks, chunk.exit) = (Vec::new(), Vec::new(), Exit::Jump);
        chunks[first].frequency += chunks[index].frequency;
        chunks[first].successors.iter_mut().zip(edges).for_each(|(edge, added)| edge.1 += added.1);
    }
    !merged.is_empty()
}

fn reachable(chunks: &[Chunk], tables: &[JumpTable<usize>]) -> Vec<bool> {
    let mut seen = vec![false; chunks.len()];
    let mut work: Vec<usize> = tables.iter().flat_map(|table| &table.targets).copied().chain([0]).collect();
    while let Some(chunk) = work.pop() {
        if !std::mem::replace(&mut seen[chunk], true) {
            work.extend(chunks[chunk].successors.iter().map(|edge| edge.0));
        }
    }
    seen
}

fn chains(chunks: &[Chunk], reachable: &[bool]) -> Vec<Vec<usize>> {
    let mut edges = Vec::new();
    for (from, chunk) in chunks.iter().enumerate().filter(|(from, chunk)| reachable[*from] && chunk.exit != Exit::Table)
    {
        for &(to, frequency) in chunk.successors.iter().filter(|edge| chunks[edge.0].is_cold == chunk.is_cold) {
            let bonus = if chunk.exit == Exit::Jump { UNCONDITIONAL_BONUS } else { 1.0 };
            // Rounding keeps noise in the last digits from deciding between equals.
            let weight = (frequency * bonus * if to <= from { BACK_EDGE_PENALTY } else { 1.0 }) as f32;
            edges.push((weight, from, to));
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.abs_diff(a.2).cmp(&b.1.abs_diff(b.2))));

    let (mut next, mut has_previous) = (vec![None; chunks.len()], vec![false; chunks.len()]);
    // For the first chunk of a chain its last, and the reverse.
    let mut other_end: Vec<usize> = (0..chunks.len()).collect();
    for (_, from, to) in edges {
        if next[from].is_none() && !has_previous[to] && other_end[from] != to {
            (next[from], has_previous[to]) = (Some(to), true);
            let (first, last) = (other_end[from], other_end[to]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let firsts = (0..chunks.len()).filter(|&chunk| reachable[chunk] && !has_previous[chunk]);
    firsts.map(|first| std::iter::successors(Some(first), |&chunk| next[chunk]).collect()).collect()
}
