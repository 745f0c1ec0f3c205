//! Forms superblocks: where a hot path runs into a join, it gets its own copy of the join.
//!
//! The copy's successors become joins in turn, so a trace grows for as long as it stays likely. The
//! other passes then optimize it without regard to the side entries. Loop headers are never copied.

use super::cfg::Shape;
use super::cfg::threading::{Flow, REPAIR_PER_BLOCK, repair_ssa};
use super::{count, is_copyable, size_of};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Block, CloneMap, Edge, Function, Loc};

static GROWTH: Parameter =
    Parameter::number("superblock-growth-prcnt", 15, [0, 1000], "how much superblocks may add to a function");
static SHARE: Parameter = Parameter::number(
    "superblock-trace-prcnt",
    70,
    [50, 100],
    "the least share of a join's executions that its trace must bring",
);
static MIN_COUNT: Parameter =
    Parameter::number("superblock-min-count", 1000, [0, u64::MAX], "how often training must have run a trace");
pub(crate) static PARAMETERS: [&Parameter; 4] = [&GROWTH, &SHARE, &MIN_COUNT, &FORCE];

/// What a function of any size may grow by.
const SPARE_GROWTH: usize = 24;
/// The largest block that is copied.
const MAX_BLOCK_SIZE: usize = 32;
/// A join is worth copying only if it runs at least this share as often as the function's hottest block.
const MIN_HEAT: f64 = 0.05;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let Some(calls) = func.entry_count().or(cx.is_forced().then_some(1)) else {
        return cx.declined(func, Loc::UNKNOWN, "the function has no profile");
    };
    let (shape, frequencies) = (cx.analysis::<Shape>(func), cx.frequencies(func));
    let hottest = func.blocks().map(|block| frequencies.block(block)).fold(0.0, f64::max);
    let (min_share, min_frequency) = match cx.is_forced() {
        true => (0.0, 0.0),
        false => {
            (cx.param(&SHARE) as f64 / 100.0, (cx.param(&MIN_COUNT) as f64 / calls as f64).max(hottest * MIN_HEAT))
        }
    };
    let size: usize = func.blocks().map(|block| block_size(func, block)).sum();
    let mut budget = size * cx.param(&GROWTH) as usize / 100 + SPARE_GROWTH;
    let mut flow = Flow::new(func, &frequencies);
    let (mut copied, mut repair) = (0, 0);
    for &join in shape.order.iter().filter(|&&block| !shape.is_header[block]) {
        let Some((edge, frequency)) = trace_edge(func, &flow, join, min_share).filter(|trace| trace.1 >= min_frequency)
        else {
            continue;
        };
        let size = block_size(func, join);
        if size > budget.min(MAX_BLOCK_SIZE)
            || repair > REPAIR_PER_BLOCK * shape.order.len()
            || !can_copy(func, cx, edge)
        {
            continue;
        }
        let (mut map, args) = (CloneMap::default(), func.edge_args(edge));
        func.clone_blocks(&[join], func.source(edge), &mut map);
        func.redirect_edge(edge, map.block(join), &args);
        flow.split(join, map.block(join), frequency);
        repair += repair_ssa(func, join, &[(map.block(join), map)]);
        (budget, copied) = (budget - size, copied + 1);
    }
    match copied {
        0 => cx.declined(func, Loc::UNKNOWN, "no hot path runs into a join that is small enough to copy"),
        _ => cx.applied(func, Loc::UNKNOWN, format_args!("copied {}", count(copied, "block"))),
    }
}

fn block_size(func: &Function, block: Block) -> usize {
    func.ops(block).map(|op| size_of(func, op)).sum::<usize>().max(1)
}

/// The edge into `join` that is the usual way both into it and out of its source, with its frequency.
fn trace_edge(func: &Function, flow: &Flow, join: Block, min_share: f64) -> Option<(Edge, f64)> {
    let edges = Some(func.predecessors(join)).filter(|edges| edges.len() > 1)?;
    let (edge, frequency) =
        edges.iter().map(|&edge| (edge, flow.edge(func, edge))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (frequency >= min_share * flow.block(join).max(flow.block(func.source(edge)))).then_some((edge, frequency))
}

fn can_copy(func: &Function, cx: &Context<'_>, edge: Edge) -> bool {
    let join = func.target(edge);
    // In an irreducible cycle, the block may carry values around to itself.
    func.edge_args(edge).iter().all(|&arg| func.def_block(arg) != Some(join))
        && func.ops(join).all(|op| is_copyable(func, cx.symbols, op))
}
