//! Splits the live definitions into partitions of bounded size, cutting light edges.
//!
//! First the heaviest edges join definitions into clusters. Then the clusters, in the order of their sources, are
//! halved where the least weight crosses, until each part is small enough. Sizes and weights count only by their
//! powers of two, and ties go by hashes of names, so a small edit seldom moves anything.

use super::Analysis;
use crate::lto::index::{Call, Kind, Node};
use std::cmp::Reverse;
use xxhash_rust::xxh3::xxh3_64;

/// What any definition costs to load and emit, in operations.
const OVERHEAD: u64 = 4;
/// The bytes of a variable's text that cost as much as one operation.
const BYTES_PER_OPERATION: u64 = 128;
/// The rank of the edge to a definition that nothing else refers to. That of a hot call is the logarithm of its count.
const SOLE_RANK: u32 = 64;

/// An edge between the positions of two clusters, the lower first.
type Edge = (u32, u32, u64);

/// The definitions of each partition, in the order of the link. Each has the options of its first function's unit.
pub(super) fn partition(analysis: &Analysis<'_>, max_size: u64) -> Vec<Vec<Node>> {
    let Analysis { program, facts, .. } = analysis;
    let mut clusters = Clusters::new(analysis, max_size);
    let live = || program.nodes().filter(|&node| facts[node].is_live);
    let mut leaders: Vec<Node> = live().filter(|&node| clusters.leader(node) == node).collect();
    leaders.sort_by_key(|&node| analysis.recipe_number(node));
    let mut positions = vec![0; program.nodes().len()];
    (0..).zip(&leaders).for_each(|(position, &leader)| positions[leader as usize] = position);
    live().for_each(|node| positions[node as usize] = positions[clusters.leader(node) as usize]);

    let mut edges: Vec<Edge> = Vec::new();
    for node in live() {
        let used = program.uses(node).iter().filter_map(|used| Some((program.target(used.symbol)?, 1)));
        for (target, weight) in program.callees(node).map(|(call, callee)| (callee, weight(call))).chain(used) {
            let (from, to) = (positions[node as usize], positions[target as usize]);
            edges.extend((from != to).then_some((from.min(to), from.max(to), weight)));
        }
    }
    let mut ends = vec![0];
    leaders.iter().for_each(|&leader| ends.push(ends[ends.len() - 1] + clusters.sizes[leader as usize]));
    let line = Line { analysis, leaders, ends };

    let (mut numbers, mut count) = (vec![0; line.leaders.len()], 0);
    let mut pending = vec![(0, line.leaders.len(), edges)];
    while let Some((start, end, mut edges)) = pending.pop() {
        match line.best_cut(start, end, &edges, max_size) {
            Some(cut) => {
                let upper = edges.iter().copied().filter(|edge| edge.0 as usize >= cut).collect();
                edges.retain(|edge| (edge.1 as usize) < cut);
                pending.extend([(cut, end, upper), (start, cut, edges)]);
            }
            None => {
                numbers[start..end].fill(count);
                count += usize::from(start < end);
            }
        }
    }
    let mut partitions = vec![Vec::new(); count];
    live().for_each(|node| partitions[numbers[positions[node as usize] as usize]].push(node));
    partitions
}

/// What it costs to compile a definition, rounded up to a power of two.
pub(super) fn size(analysis: &Analysis<'_>, node: Node) -> u64 {
    let definition = analysis.program.definition(node);
    let text = u64::from(definition.body.length) / BYTES_PER_OPERATION;
    match definition.kind {
        Kind::Function => (definition.size.min(1 << 30) + OVERHEAD).next_power_of_two(),
        // Short literals come and go with edits, and are no more than the operations that use them.
        _ if text <= 1 && analysis.program.is_literal(node) => 0,
        _ => (text + OVERHEAD).next_power_of_two(),
    }
}

fn weight(call: &Call) -> u64 {
    match call.count {
        _ if call.is_cold => 1,
        Some(count) => 1 + count.min(1e9) as u64,
        None => 1 + (4.0 * call.frequency).min(64.0) as u64,
    }
}

fn name_hash(analysis: &Analysis<'_>, node: Node) -> u32 {
    xxh3_64(analysis.program.name(node).as_bytes()) as u32
}

/// A union-find structure. A cluster is led by its first function, or else by its first definition.
struct Clusters {
    parents: Vec<Node>,
    sizes: Vec<u64>,
}

impl Clusters {
    fn new(analysis: &Analysis<'_>, max_size: u64) -> Self {
        let Analysis { program, facts, .. } = analysis;
        let sizes = program.nodes().map(|node| size(analysis, node)).collect();
        let mut this = Self { parents: program.nodes().collect(), sizes };
        let (mut heavy, mut first_in_section) = (Vec::new(), None);
        for node in program.nodes().filter(|&node| facts[node].is_live) {
            let definition = program.definition(node);
            let used = program.uses(node).iter().filter_map(|used| program.target(used.symbol));
            match definition.kind {
                Kind::Alias => used.clone().for_each(|target| this.join(analysis, node, target, u64::MAX)),
                // Programs walk through such sections, and expect the order of the link.
                Kind::Variable if definition.has_section => {
                    this.join(analysis, node, *first_in_section.get_or_insert(node), u64::MAX);
                }
                _ => {}
            }
            let called = program.callees(node).map(|(call, callee)| (callee, Some(call)));
            for (target, call) in called.chain(used.map(|target| (target, None))) {
                let hot = call.filter(|call| analysis.is_hot(node, call)).map(|call| weight(call).ilog2());
                let sole = (facts[target].references == 1 && !facts[target].is_root).then_some(SOLE_RANK);
                let rank = match call {
                    Some(call) if !call.is_cold => sole.map(|rank| rank + hot.unwrap_or(0)).or(hot),
                    _ => sole.map(|_| 0),
                };
                heavy.extend(rank.map(|rank| (Reverse(rank), name_hash(analysis, target), node, target)));
            }
        }
        heavy.sort_unstable();
        for (_, _, node, target) in heavy {
            if analysis.recipe_number(node) == analysis.recipe_number(target) {
                // A function that fills a partition by itself still gets some of what it inlines.
                let room = (2 * size(analysis, node)).clamp(max_size, max_size.saturating_mul(4));
                this.join(analysis, node, target, room);
            }
        }
        this
    }

    fn leader(&mut self, mut node: Node) -> Node {
        while self.parents[node as usize] != node {
            self.parents[node as usize] = self.parents[self.parents[node as usize] as usize];
            node = self.parents[node as usize];
        }
        node
    }

    fn join(&mut self, analysis: &Analysis<'_>, first: Node, second: Node, room: u64) {
        let mut pair = [self.leader(first), self.leader(second)];
        let size = self.sizes[pair[0] as usize] + self.sizes[pair[1] as usize];
        if pair[0] != pair[1] && size <= room {
            pair.sort_by_key(|&node| (analysis.program.definition(node).kind != Kind::Function, node));
            (self.parents[pair[1] as usize], self.sizes[pair[0] as usize]) = (pair[0], size);
        }
    }
}

/// The clusters in a row.
struct Line<'a> {
    analysis: &'a Analysis<'a>,
    leaders: Vec<Node>,
    /// The size of all clusters before each position.
    ends: Vec<u64>,
}

impl Line<'_> {
    /// Where to cut the clusters from `start` to `end`, among which `edges` run, unless they may stay together.
    fn best_cut(&self, start: usize, end: usize, edges: &[Edge], max_size: u64) -> Option<usize> {
        let (analysis, ends) = (self.analysis, &self.ends);
        let recipe = |&node: &Node| analysis.recipe_number(node);
        let first = recipe(self.leaders[start..end].first()?);
        let alike = start + self.leaders[start..end].partition_point(|node| recipe(node) == first);
        let size = ends[end] - ends[start];
        if alike < end || size <= max_size {
            return (alike < end).then_some(alike);
        }
        let mut changes = vec![0i128; end - start + 1];
        for &(from, to, weight) in edges {
            changes[from as usize + 1 - start] += i128::from(weight);
            changes[to as usize + 1 - start] -= i128::from(weight);
        }
        let mut crossing = 0;
        (start + 1..end).min_by_key(|&cut| {
            crossing += changes[cut - start];
            let smaller_side = (ends[cut] - ends[start]).min(ends[end] - ends[cut]);
            let (before, after) = (self.leaders[cut - 1], self.leaders[cut]);
            let is_in_unit = analysis.program.unit_number(before) == analysis.program.unit_number(after);
            match (size / 3).saturating_sub(smaller_side) {
                0 => (0, crossing.checked_ilog2(), is_in_unit, name_hash(analysis, after)),
                imbalance => (imbalance, None, false, 0),
            }
        })
    }
}
