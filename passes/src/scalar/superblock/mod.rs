//! Forms superblocks: a hot trace gets its own copy of its tail, so that no other path enters it.
//!
//! The passes that follow then optimize along the trace without regard to the side entries, and `sink` and `dse` move
//! work into its exits. A tail is copied only as far as they can be expected to gain from it. Loop headers are never
//! copied.

mod gains;
pub(crate) mod traces;

use super::cfg::Shape;
use super::cfg::copies::{Flow, REPAIR_PER_BLOCK, brings_outside_values, copy_for_edges, repair_ssa};
use super::{count, is_copyable, size_of};
use crate::manager::FORCE;
use crate::paths::Trail;
use crate::{Context, Parameter, Pipeline};
use gains::{Forecast, forecast};
use hopt_ir::{Block, Edge, Function, Loc};
use traces::Selector;

static GROWTH: Parameter =
    Parameter::number("superblock-growth-prcnt", 20, [0, 1000], "how much superblocks may add to a function");
static SHARE: Parameter = Parameter::number(
    "superblock-trace-prcnt",
    60,
    [50, 100],
    "the least share of a block's executions that must follow the trace for it to go on",
);
static MIN_COUNT: Parameter =
    Parameter::number("superblock-min-count", 1000, [0, u64::MAX], "how often training must have run a trace");
static CLEAN: Parameter =
    Parameter::switch("clean-up", false, "run the scalar passes on a function with new superblocks");
pub(crate) static PARAMETERS: [&Parameter; 5] = [&GROWTH, &SHARE, &MIN_COUNT, &CLEAN, &FORCE];

const CLEAN_UP: &str = "simplify,simplify-cfg,gvn,ranges,simplify,simplify-cfg,thread-jumps,gvn,ranges,simplify,dse";

/// What a function of any size may grow by.
const SPARE_GROWTH: usize = 48;
/// The most operations that are copied for each one that is saved.
const MAX_COPIED_PER_GAIN: f64 = 10.0;
/// A trace must run at least this share as often as the function's hottest block.
const MIN_HEAT: f64 = 0.005;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let calls = match func.entry_count() {
        _ if cx.is_forced() => 1,
        Some(calls @ 1..) => calls,
        _ if cx.is_on(&CLEAN) => return,
        _ => return cx.declined(func, Loc::UNKNOWN, "training never called the function"),
    };
    let (shape, frequencies) = (cx.analysis::<Shape>(func), cx.frequencies(func));
    let hottest = func.blocks().map(|block| frequencies.block(block)).fold(0.0, f64::max);
    let min_frequency = (cx.param(&MIN_COUNT) as f64 / calls as f64).max(hottest * MIN_HEAT);
    let (min_share, min_frequency) =
        if cx.is_forced() { (0.0, 0.0) } else { (cx.param(&SHARE) as f64 / 100.0, min_frequency) };
    if hottest < min_frequency {
        return;
    }
    let size: usize = func.blocks().map(|block| block_size(func, block)).sum();
    let mut budget = size * cx.param(&GROWTH) as usize / 100 + SPARE_GROWTH;
    let mut flow = Flow::new(func, &frequencies);
    let mut selector = Selector::new(&shape, &flow, min_share, min_frequency);
    let (mut formed, mut copied, mut repair) = (0, 0, 0);
    while let Some(trace) = selector.next(func, &flow).filter(|_| repair <= REPAIR_PER_BLOCK * shape.order.len()) {
        let Some(tail) = Tail::plan(func, cx, &flow, &trace.edges, budget) else { continue };
        (formed, copied, budget) = (formed + 1, copied + tail.blocks(), budget - tail.size);
        repair += tail.duplicate(func, &mut flow);
    }
    match formed {
        0 => cx.declined(func, Loc::UNKNOWN, "no hot trace would gain enough from its own copy of a join"),
        _ => {
            let (formed, copied) = (count(formed, "superblock"), count(copied, "block"));
            cx.applied(func, Loc::UNKNOWN, format_args!("formed {formed} by copying {copied}"));
        }
    }
    if formed != 0 && cx.is_on(&CLEAN) {
        clean_up(func, cx);
    }
}

/// Takes out what the copies have made constant, repeated or dead.
pub(crate) fn clean_up(func: &mut Function, cx: &mut Context<'_>) {
    let clean_up = Pipeline::parse(CLEAN_UP).expect("these are built-in passes");
    // The manager reports a panic as a crash of this pass.
    let remarks = clean_up.run_nested(func, cx.symbols, cx.settings()).unwrap_or_else(|error| panic!("{error}"));
    cx.forward(remarks);
}

pub(crate) fn block_size(func: &Function, block: Block) -> usize {
    func.ops(block).map(|op| size_of(func, op)).sum::<usize>().max(1)
}

/// The part of a trace from its first side entry on.
pub(crate) struct Tail {
    /// The edges into the blocks to copy, and what is expected of those copies.
    steps: Vec<(Edge, Forecast)>,
    pub(crate) size: usize,
    /// The operations that it is expected to save each time, less a charge for its size.
    pub(crate) worth: f64,
}

impl Tail {
    /// The tail that gains most for its size, if any gains enough.
    pub(crate) fn plan(
        func: &mut Function,
        cx: &Context<'_>,
        flow: &Flow,
        trace: &[Edge],
        budget: usize,
    ) -> Option<Self> {
        let start = trace.iter().position(|&edge| func.predecessors(func.target(edge)).len() > 1)?;
        let forecasts = forecast(func, cx.symbols, trace);
        let mut steps: Vec<(Edge, Forecast)> = trace.iter().copied().zip(forecasts).skip(start).collect();
        let (mut size, mut worth, mut reach, mut best) = (0, 0.0, 1.0, None);
        let mut trail = Trail::ending_with(func, trace[start]);
        for (index, &(edge, forecast)) in steps.iter().enumerate() {
            let block = func.target(edge);
            size += block_size(func, block);
            let is_legal = brings_outside_values(func, edge, &[block])
                && func.ops(block).all(|op| is_copyable(func, cx.symbols, op));
            if size > budget || !is_legal {
                break;
            }
            if index != 0 && steps[index - 1].1.exit.is_none() {
                let by_edges = || flow.edge(func, edge) / flow.block(func.source(edge)).max(f64::MIN_POSITIVE);
                reach *= trail.share(func, edge).unwrap_or_else(by_edges);
            }
            trail.take(func, edge);
            worth += reach * forecast.saved as f64 - block_size(func, block) as f64 / MAX_COPIED_PER_GAIN;
            if cx.is_forced() || worth > best.map_or(0.0, |(_, _, worth)| worth) {
                best = Some((index + 1, size, worth));
            }
        }
        let (length, size, worth) = best?;
        steps.truncate(length);
        Some(Self { steps, size, worth })
    }

    /// How many blocks it copies.
    pub(crate) fn blocks(&self) -> usize {
        self.steps.len()
    }

    /// Copies the blocks one after the other, and says how many blocks the repair of SSA form visited.
    pub(crate) fn duplicate(self, func: &mut Function, flow: &mut Flow) -> usize {
        let (mut from, mut visited) = (func.source(self.steps[0].0), 0);
        for (Edge { index, .. }, forecast) in self.steps {
            let edge = Edge { op: func.terminator(from), index };
            let (block, arriving) = (func.target(edge), flow.edge(func, edge));
            if func.predecessors(block).len() == 1 || !brings_outside_values(func, edge, &[block]) {
                break;
            }
            let trail = Trail::ending_with(func, edge);
            let map = copy_for_edges(func, &[block], &[edge]);
            from = map.block(block);
            let has_paths = trail.move_to_copy(func, block, from);
            flow.share(func, &[block], &[from], arriving, forecast.exit.filter(|_| !has_paths));
            if let Some(exit) = forecast.exit {
                func.edges(from).for_each(|edge| func.set_weight(edge, Some((edge.index == exit.index).into())));
            }
            visited += repair_ssa(func, block, &[block], [(from, &map)].into_iter());
        }
        visited
    }
}
