//! What is known or guessed about a loop's count, and keeping a loop's weights in line with it.

use super::cost::COST_MODEL;
use super::site::{Declined, Site, Verdict, require};
use crate::{Context, Parameter};
use hopt_ir::profile::{Bucket, Histogram};
use hopt_ir::{Block, CloneMap, Edge, Function, LoopHints, Op};
use smallvec::SmallVec;

pub(crate) static MIN_HOT_COUNT: Parameter = Parameter::number(
    "hot-loop-count",
    1,
    [0, u64::MAX],
    "how often training must have run a loop for it to be copied",
);

/// The entries that a guessed histogram is spread over.
const GUESSED_ENTRIES: f64 = 1024.0;
/// The guess for a loop of which nothing is known: ranges of counts, each with its share of the entries.
const USUAL_COUNTS: [(u64, u64, f64); 5] =
    [(0, 3, 0.2), (4, 15, 0.3), (16, 63, 0.25), (64, 255, 0.2), (256, 1023, 0.05)];

/// Where a distribution of counts comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The count is a constant.
    Proved,
    /// The loop has a histogram.
    Histogram,
    /// Edge counts give the mean alone.
    Mean,
    /// There is no profile, or training never came here.
    Guess,
}

/// The distribution that decisions about one loop go by. It has at least one entry.
#[derive(Clone, Debug)]
pub(crate) struct Trips {
    pub(crate) histogram: Histogram,
    pub(crate) evidence: Evidence,
}

impl Site<'_> {
    /// The loop's own histogram, if training entered the loop.
    pub(crate) fn histogram<'f>(&self, func: &'f Function) -> Option<&'f Histogram> {
        func.loop_attrs(self.header)?.trips.as_ref().filter(|trips| trips.entries() != 0)
    }

    /// The histogram for a pass that needs one. In a pipeline, a build without a profile is worth no remark.
    pub(crate) fn require_histogram(&self, func: &Function, cx: &Context<'_>) -> Verdict<Histogram> {
        match (self.histogram(func), func.loop_attrs(self.header).and_then(|attrs| attrs.trips.as_ref())) {
            (Some(trips), _) => Ok(trips.clone()),
            _ if cx.is_forced() => Ok(self.trips(func).histogram),
            (_, Some(_)) => Err("training never entered it".into()),
            _ if cx.is_on(&COST_MODEL) => Err(Declined::SILENTLY),
            _ => Err("it has no histogram".into()),
        }
    }

    /// The mean count by the edge counts, if training entered the loop.
    pub(crate) fn measured_mean(&self, func: &Function) -> Option<f64> {
        let is_counted =
            |exit: &Edge| func.edges_of(exit.op).any(|edge| func.weight(edge).is_some_and(|count| count != 0));
        let measured = self.frequencies.count(self.header).is_none_or(|count| count >= 0.5)
            && self.exit_edges(func).iter().any(is_counted);
        measured.then(|| self.frequencies.iterations(self.lp) - 1.0)
    }

    /// The best that is known of the loop's count.
    pub(crate) fn trips(&self, func: &Function) -> Trips {
        let has_only_edge_counts =
            func.entry_count().is_some() && func.loop_attrs(self.header).is_none_or(|attrs| attrs.trips.is_none());
        let scev = self.scev(func);
        let (histogram, evidence) = if let Some(count) = scev.constant_trip_count(self.lp) {
            (Histogram::constant(count, self.histogram(func).map_or(1, Histogram::entries)), Evidence::Proved)
        } else if let Some(histogram) = self.histogram(func) {
            (histogram.clone(), Evidence::Histogram)
        } else if let Some(mean) = self.measured_mean(func).filter(|_| has_only_edge_counts) {
            (Histogram::constant(mean.round() as u64, 1).approximate(), Evidence::Mean)
        } else {
            (guess(scev.max_trip_count(self.lp).unwrap_or(u64::MAX)), Evidence::Guess)
        };
        Trips { histogram, evidence }
    }

    /// Declines to spend code on a loop that hardly ever runs.
    pub(crate) fn require_hot(&self, func: &Function, cx: &Context<'_>) -> Verdict {
        let is_marked_cold = || {
            cx.symbols.get(func.name()).is_some_and(|own| own.function_attrs().contains(hopt_ir::FunctionAttrs::COLD))
        };
        let is_hot = match self.frequencies.count(self.header) {
            Some(count) => count + 0.5 >= cx.param(&MIN_HOT_COUNT) as f64,
            None => !(is_marked_cold() || self.frequencies.is_cold(self.header)) || self.histogram(func).is_some(),
        };
        // What peeling leaves of a hot loop may be hot on another input.
        require(is_hot || self.hints(func).contains(LoopHints::PEELED) || cx.is_forced(), "the loop is cold")
    }
}

/// Whether [`Site::require_histogram`] would decline every loop of `func` without a remark.
pub(crate) fn lacks_histograms(func: &Function, cx: &Context<'_>) -> bool {
    let has_one = |block| func.loop_attrs(block).is_some_and(|attrs| attrs.trips.is_some());
    cx.is_on(&COST_MODEL) && !cx.is_forced() && !func.blocks().any(has_one)
}

/// [`USUAL_COUNTS`], cut off at `max`.
pub(crate) fn guess(max: u64) -> Histogram {
    let reachable = USUAL_COUNTS.iter().filter(|range| range.0 <= max);
    let bucket = |&(low, high, share): &(u64, u64, f64)| Bucket {
        low,
        high: high.min(max),
        entries: (share * GUESSED_ENTRIES) as u64,
        exact: false,
    };
    Histogram::new(reachable.map(bucket).collect(), None).expect("the ranges ascend")
}

/// Replaces the histogram of the loop at `header`, if it has one.
pub(crate) fn update_histogram(func: &mut Function, header: Block, update: impl FnOnce(&Histogram) -> Histogram) {
    if let Some(updated) = func.loop_attrs(header).and_then(|attrs| attrs.trips.as_ref()).map(update) {
        func.loop_attrs_mut(header).trips = Some(updated);
    }
}

/// Says that the loops among `blocks` get about `share` of the entries that they had.
pub(crate) fn scale_histograms(func: &mut Function, blocks: impl IntoIterator<Item = Block>, share: f64) {
    for block in blocks {
        update_histogram(func, block, |trips| trips.scaled(share).approximate());
    }
}

/// Weighs the edges of a two-way branch: `taken` gets `share` of `total`.
pub(crate) fn weigh_branch(func: &mut Function, taken: Edge, share: f64, total: f64) {
    let total = total.max(1.0).round();
    let count = (share.clamp(0.0, 1.0) * total).round();
    func.set_weight(taken, Some(count as u64));
    func.set_weight(Edge { op: taken.op, index: 1 - taken.index }, Some((total - count) as u64));
}

/// Weighs a new branch by a prediction. Neither side is called dead, since another input may well take it.
pub(crate) fn weigh_open_branch(func: &mut Function, taken: Edge, share: f64, runs: Option<f64>) {
    let total = runs.unwrap_or(0.0).max(GUESSED_ENTRIES);
    let least = 1.0 / total;
    weigh_branch(func, taken, share.clamp(least, 1.0 - least), total);
}

/// The probability of each edge of a terminator, and whether that edge leaves the loop.
type EdgeOdds = SmallVec<[(f64, bool); 2]>;

/// The odds of a loop's exits before a transform, from which those of its copies are derived.
pub(crate) struct ExitOdds {
    /// Each terminator that can leave the loop.
    terminators: Vec<(Op, EdgeOdds)>,
    /// The chance that an iteration reaches the back edge.
    staying: f64,
}

impl ExitOdds {
    pub(crate) fn new(func: &Function, site: Site<'_>) -> Self {
        let mut exits = site.exit_edges(func);
        exits.dedup_by_key(|exit| exit.op);
        let describe = |edge| (site.frequencies.probability(edge), !site.contains(func.target(edge)));
        Self {
            terminators: exits.iter().map(|exit| (exit.op, func.edges_of(exit.op).map(describe).collect())).collect(),
            staying: 1.0 - 1.0 / site.frequencies.iterations(site.lp),
        }
    }

    /// Weighs the exits of one copy of the body, which runs `runs` times and is left `leaving` times.
    ///
    /// Each exit's chance of not being taken is raised to one power, which keeps their order of likelihood.
    pub(crate) fn apply(&self, func: &mut Function, copy: &CloneMap, runs: f64, leaving: f64) {
        if runs <= 0.0 {
            // Training says nothing of a copy that it would never have run.
            let edges: Vec<Edge> = self.terminators.iter().flat_map(|exit| func.edges_of(copy.op(exit.0))).collect();
            edges.into_iter().for_each(|edge| func.set_weight(edge, None));
            return;
        }
        let staying = (1.0 - leaving / runs).clamp(0.0, 1.0);
        let is_informative = self.terminators.len() > 1 && self.staying > 0.0 && self.staying < 1.0;
        for (op, edges) in &self.terminators {
            let sum = |leaves: bool| edges.iter().filter(|edge| edge.1 == leaves).map(|edge| edge.0).sum::<f64>();
            let ways = |leaves: bool| edges.iter().filter(|edge| edge.1 == leaves).count() as f64;
            let passing = if is_informative {
                sum(false).powf(staying.ln() / self.staying.ln())
            } else {
                staying.powf(1.0 / self.terminators.len() as f64)
            };
            for (edge, &(probability, leaves)) in func.edges_of(copy.op(*op)).zip(edges) {
                let within = if sum(leaves) > 0.0 { probability / sum(leaves) } else { 1.0 / ways(leaves) };
                let share = within * if leaves { 1.0 - passing } else { passing };
                func.set_weight(edge, Some((share * runs).round() as u64));
            }
        }
    }

    /// Weighs the exits of a copy of the loop by that copy's histogram, if it has one.
    pub(crate) fn fit(&self, func: &mut Function, copy: &CloneMap, header: Block) {
        if let Some(trips) = func.loop_attrs(copy.block(header)).and_then(|attrs| attrs.trips.as_ref()) {
            let entries = trips.entries() as f64;
            self.apply(func, copy, trips.iterations() + entries, entries);
        }
    }
}
