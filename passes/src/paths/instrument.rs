//! Ball and Larus's path counters: where paths end, how their counts are stored, and the code that numbers them.
//!
//! A path's number is summed in SSA values. The likeliest edge into each block forms a spanning tree whose edges need
//! no code, since their values are carried along as constants. The chords add what they differ by.

use crate::Parameter;
use crate::profile::points::{EdgePoints, start_of};
use hopt_ir::analysis::Frequencies;
use hopt_ir::profile::{FunctionProfile, PathNumbering, PathProfile, PathStart, PathStorage};
use hopt_ir::{Block, Builder, Edge, Function, InsertPoint, Opcode, Type, Value};
use rustc_hash::FxHashMap;

pub(crate) static MAX_PATHS: Parameter =
    Parameter::number("profile-paths-max", 1024, [1, 1 << 40], "the most paths that lead on from one block");
pub(crate) static MAX_ARRAY: Parameter = Parameter::number(
    "profile-paths-array",
    32768,
    [0, 1 << 24],
    "the most paths that a function counts in an array, rather than a hash table",
);

/// Cuts the paths of `shape` wherever they would get too many or too long, besides where it says that they end.
///
/// If they end in all open blocks, no run abandons one. An array then gives the counts of the edges as well.
pub(crate) fn choose_counters(shape: &mut FunctionProfile, max_paths: u64, max_array: u64) {
    let mut onward = vec![(1u64, 1); shape.blocks.len()];
    for (source, block) in shape.blocks.iter_mut().enumerate().rev().filter(|(_, block)| !block.is_last_of_path()) {
        let ways = block
            .edges
            .iter()
            .map(|edge| if edge.target as usize > source { onward[edge.target as usize] } else { (1, 0) });
        let (paths, length) = ways.fold((0u64, 0), |sum, way| (sum.0.saturating_add(way.0), sum.1.max(way.1)));
        block.ends_paths = paths > max_paths || length >= PathNumbering::MAX_LENGTH;
        if !block.ends_paths {
            onward[source] = (paths, length + 1);
        }
    }
    let Some(total) = PathNumbering::new(shape).map(|numbering| numbering.total()) else { return };
    let storage = match shape.blocks.iter().all(|block| !block.is_open || block.is_last_of_path()) {
        _ if total > max_array => PathStorage::Table,
        true => PathStorage::ArrayForEdges,
        false => PathStorage::Array,
    };
    if storage == PathStorage::ArrayForEdges {
        shape.blocks.iter_mut().flat_map(|block| &mut block.edges).for_each(|edge| edge.is_derived = true);
    }
    shape.paths = Some(PathProfile::new(storage));
}

/// The number of the current path so far: a value, if there is one, plus a constant.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sum {
    pub(crate) variable: Option<Value>,
    pub(crate) constant: i64,
}

impl Sum {
    pub(crate) fn plus(self, value: u64) -> Self {
        Self { constant: self.constant.wrapping_add_unsigned(value), ..self }
    }

    pub(crate) fn build(self, build: &mut Builder<'_>) -> Value {
        match self.variable {
            None => build.int(Type::I64, self.constant),
            Some(variable) if self.constant == 0 => variable,
            Some(variable) => build.binary_int(Opcode::Add, variable, self.constant),
        }
    }
}

/// Adds the code that numbers paths, and returns where each ends, with its number. No edge may have been split.
pub(crate) fn number_paths(
    func: &mut Function,
    blocks: &[Block],
    numbering: &PathNumbering<'_>,
    frequencies: &Frequencies,
    points: &mut EdgePoints,
) -> Vec<(InsertPoint, Sum)> {
    let starts: FxHashMap<PathStart, u64> = numbering.starts().iter().copied().collect();
    let start = |start| Sum::default().plus(starts[&start]);
    let numbers: FxHashMap<Block, u32> = blocks.iter().copied().zip(0..).collect();
    let mut sums = vec![start(PathStart::Entry); blocks.len()];
    let (mut last_blocks, mut back_edges) = (Vec::new(), Vec::new());
    for (number, &block) in (0..).zip(blocks) {
        let mut arrivals = Vec::new();
        for &edge in func.predecessors(block) {
            let source = numbers[&func.source(edge)];
            let sum = match numbering.edge_values(source).get(edge.index as usize) {
                None => start(PathStart::After(source, edge.index)),
                Some(&value) if source >= number => {
                    back_edges.push((edge, source, value));
                    start(PathStart::Again(number))
                }
                Some(&value) => sums[source as usize].plus(value),
            };
            arrivals.push((edge, sum));
        }
        if !arrivals.is_empty() {
            sums[number as usize] = merge(func, block, &arrivals, frequencies, points);
        }
        if numbering.edge_values(number).is_empty() {
            last_blocks.push((start_of(func, block), sums[number as usize]));
        }
    }
    let on_edge = |(edge, source, value): (Edge, u32, u64)| (points.on(func, edge), sums[source as usize].plus(value));
    last_blocks.into_iter().chain(back_edges.into_iter().map(on_edge)).collect()
}

/// The sum on entering `block`, given that on each edge into it.
fn merge(
    func: &mut Function,
    block: Block,
    arrivals: &[(Edge, Sum)],
    frequencies: &Frequencies,
    points: &mut EdgePoints,
) -> Sum {
    if arrivals.iter().all(|arrival| arrival.1 == arrivals[0].1) {
        return arrivals[0].1;
    }
    // A constant costs the same whatever it is.
    let variable = arrivals.iter().filter(|arrival| arrival.1.variable.is_some());
    let tree_edge = variable.max_by(|a, b| frequencies.edge(func, a.0).total_cmp(&frequencies.edge(func, b.0)));
    let constant = tree_edge.map_or(0, |arrival| arrival.1.constant);
    let phi = func.add_phi(block, Type::I64);
    func.set_value_name(func.result(phi), Some("path".into()));
    for &(mut edge, sum) in arrivals {
        let chord = Sum { constant: sum.constant.wrapping_sub(constant), ..sum };
        // Before a branch, a wasted addition is cheaper than a block. Before a switch there would be many.
        if chord.variable.is_some() && chord.constant != 0 && func.edges_of(edge.op).len() > 2 {
            points.on(func, edge);
            edge = Edge { op: func.terminator(func.target(edge)), index: 0 };
        }
        let value = chord.build(&mut Builder::before(func, edge.op));
        func.set_incoming(phi, edge, value);
    }
    Sum { variable: Some(func.result(phi)), constant }
}
