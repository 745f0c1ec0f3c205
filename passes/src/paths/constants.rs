//! `path-const`: Ammons and Larus's qualified data-flow analysis.
//!
//! Each hot path is analysed as if nothing else entered its blocks, which finds the values that are constant or
//! repeated on that path alone. The stretch of it that gains is given its own copies of the joins, and the rest is
//! folded back onto the shared blocks before it is ever copied. Paths that start alike share their copies.

use crate::analysis::shape::Shape;
use crate::manager::FORCE;
use crate::scalar::cfg::copies::{Flow, REPAIR_PER_BLOCK};
use crate::scalar::count;
use crate::scalar::superblock::{Tail, block_size, clean_up};
use crate::{Context, Parameter};
use hopt_ir::{Block, Edge, Function, Loc, Name};
use rustc_hash::FxHashSet;

static GROWTH: Parameter = Parameter::number(
    "path-const-growth-prcnt",
    20,
    [0, 1000],
    "how much the copies of hot paths may add to a function",
);
static MIN_COUNT: Parameter =
    Parameter::number("path-const-min-count", 1000, [0, u64::MAX], "how often training must have run a path");
pub(crate) static PARAMETERS: &[&Parameter] = &[&GROWTH, &MIN_COUNT, &FORCE];

/// What a function of any size may grow by.
const SPARE_GROWTH: usize = 48;
/// The most edges of a path that are analysed at once.
const MAX_LENGTH: usize = 32;
/// The most paths that are tried in one function.
const MAX_PATHS: usize = 256;
/// A path must run at least this share as often as the function's hottest block.
const MIN_HEAT: f64 = 0.01;
/// Through a branch that has no record of a path, as in inlined code, it follows an edge with this share.
const LIKELY: f64 = 0.7;

/// A recorded path, in one of the places where its function has been inlined.
struct HotPath {
    function: Name,
    label: u32,
    first: Edge,
    frequency: f64,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if func.entry_count().is_none() && !cx.is_forced()
        || !func.blocks().any(|block| func.branch_paths(func.terminator(block)).is_some())
    {
        return;
    }
    let shape = cx.analysis::<Shape>(func);
    let mut flow = Flow::new(func, &cx.frequencies(func));
    let hottest = func.blocks().map(|block| flow.block(block)).fold(0.0, f64::max);
    let trained = cx.param(&MIN_COUNT) as f64 / func.entry_count().unwrap_or(0) as f64;
    let min_frequency = if cx.is_forced() { 0.0 } else { trained.max(hottest * MIN_HEAT) };
    let size: usize = func.blocks().map(|block| block_size(func, block)).sum();
    let mut budget = size * cx.param(&GROWTH) as usize / 100 + SPARE_GROWTH;
    let (mut qualified, mut copied, mut repair) = (0, 0, 0);
    for path in hot_paths(func, &shape, &flow, min_frequency) {
        if repair > REPAIR_PER_BLOCK * shape.order.len() {
            break;
        }
        let Some(stretch) = best_stretch(func, cx, &flow, &path.edges(func, &shape, &flow), budget) else { continue };
        (qualified, copied, budget) = (qualified + 1, copied + stretch.blocks(), budget - stretch.size);
        repair += stretch.duplicate(func, &mut flow);
    }
    if qualified == 0 {
        return cx.declined(func, Loc::UNKNOWN, "no hot path has enough that is constant or repeated on it alone");
    }
    let (qualified, copied) = (count(qualified, "path"), count(copied, "block"));
    cx.applied(func, Loc::UNKNOWN, format_args!("specialized {qualified} by copying {copied}"));
    cx.quietly(|cx| clean_up(func, cx));
}

/// Hottest first.
fn hot_paths(func: &Function, shape: &Shape, flow: &Flow, min_frequency: f64) -> Vec<HotPath> {
    let (mut hot, mut passed) = (Vec::new(), FxHashSet::<(Edge, u32)>::default());
    for &block in shape.order.iter().filter(|&&block| flow.block(block) >= min_frequency) {
        let Some(paths) = func.branch_paths(func.terminator(block)) else { continue };
        let total: f64 = paths.edges.iter().flatten().map(|path| path.1 as f64).sum();
        for (first, &(label, count)) in
            func.edges(block).zip(&paths.edges).flat_map(|(edge, paths)| paths.iter().map(move |path| (edge, path)))
        {
            let frequency = flow.block(block) * count as f64 / total.max(1.0);
            if frequency >= min_frequency && !passed.contains(&(first, label)) {
                let path = HotPath { function: paths.function.clone(), label, first, frequency };
                passed.extend(path.edges(func, shape, flow).into_iter().map(|edge| (edge, label)));
                hot.push(path);
            }
        }
    }
    hot.sort_by(|first, second| second.frequency.total_cmp(&first.frequency));
    hot.truncate(MAX_PATHS);
    hot
}

impl HotPath {
    /// Its edges as they are now, which may lead through the copies of hotter paths.
    fn edges(&self, func: &Function, shape: &Shape, flow: &Flow) -> Vec<Edge> {
        let edges = std::iter::successors(Some(self.first), |&edge| self.leaving(func, flow, func.target(edge)));
        edges.take(MAX_LENGTH).take_while(|&edge| !shape.is_header[func.target(edge)]).collect()
    }

    fn leaving(&self, func: &Function, flow: &Flow, block: Block) -> Option<Edge> {
        let mut edges = func.edges(block);
        match func.branch_paths(func.terminator(block)).filter(|paths| paths.function == self.function) {
            Some(paths) => edges.find(|edge| paths.edges[edge.index as usize].iter().any(|path| path.0 == self.label)),
            None if edges.len() > 2 => None,
            None => edges.find(|&edge| flow.edge(func, edge) >= LIKELY * flow.block(block)),
        }
    }
}

/// The blocks to copy that gain most for their size. They may start at any join of the path.
fn best_stretch(func: &mut Function, cx: &Context<'_>, flow: &Flow, edges: &[Edge], budget: usize) -> Option<Tail> {
    let (mut best, mut after_join) = (None::<Tail>, 0);
    for (index, &edge) in edges.iter().enumerate() {
        if func.predecessors(func.target(edge)).len() > 1 {
            // What was learnt since the join before holds without any copy of that.
            let tail = Tail::plan(func, cx, flow, &edges[after_join..], budget);
            best =
                best.into_iter().chain(tail).reduce(|best, other| if other.worth > best.worth { other } else { best });
            after_join = index + 1;
        }
    }
    best
}
