//! The one cost model for the shape of a loop.
//!
//! It lists the plans that are legal, costs each as its expected cycles for one entry over the
//! histogram, with mispredictions, checks and code size counted, and ranks them. Versioning, peeling,
//! vectorizing and unrolling run in that order. Each asks about the plans still open, and acts only
//! if the cheapest is its own.

mod body;
mod counts;
mod plan;
mod scalar;
mod work;

pub(crate) use body::{Body, entries_sharing};
pub(crate) use counts::Counts;
pub(crate) use plan::{Choice, Plan, Remainder};
pub(crate) use work::{Work, latency, recurrence};

use super::counted::Counted;
use super::site::{Site, Verdict};
use super::trips::Evidence;
use crate::vector::Vectorizer;
use crate::{Context, Parameter};
use hopt_ir::{Costs, Function, LoopHints};

pub(crate) static COST_MODEL: Parameter =
    Parameter::switch("cost-model", false, "act only where the cost model ranks this transform first");
pub(crate) static MAY_VECTORIZE: Parameter =
    Parameter::switch("may-vectorize", true, "let the cost model count on a later vectorize");
pub(crate) static MAY_UNROLL: Parameter =
    Parameter::switch("may-unroll", true, "let the cost model count on a later unroll");

/// The part of the mispredictions of a random order of entries that real orders are assumed to cause.
const RANDOMNESS: f64 = 0.8;
/// The same without a histogram, where the spread of the counts is the guess's and not the loop's.
const GUESSED_RANDOMNESS: f64 = 0.2;
/// The cycles on every entry that an added instruction must save, for the room it takes in the caches.
const CYCLES_PER_INSTRUCTION: f64 = 0.004;
/// The cycles over the whole training run that it must save besides.
const TRAINED_CYCLES_PER_INSTRUCTION: f64 = 200.0;
/// The cycles on every entry that it must save where nothing says how hot the loop is.
const GUESSED_CYCLES_PER_INSTRUCTION: f64 = 0.2;
/// A plan must beat leaving the loop alone by this factor, which is about the error of the model.
const MARGIN: f64 = 0.96;
/// A count with less than this share is not worth moving the end of a window for.
const NOTABLE_SHARE: f64 = 0.02;
/// Straight-line code is not considered for more bodies than this.
const MAX_WINDOW: u64 = 128;

/// The passes that ask the model, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Versioning,
    Peeling,
    Vectorizing,
    Unrolling,
}

/// All that the plans for one innermost loop are costed from.
pub(crate) struct Model<'a> {
    pub(crate) func: &'a Function,
    pub(crate) site: Site<'a>,
    pub(crate) cx: &'a Context<'a>,
    pub(crate) costs: &'a Costs,
    pub(crate) body: Body,
    pub(crate) evidence: Evidence,
    /// The most bodies that the loop can run.
    pub(crate) max_bodies: u64,
    /// The cycles that a misprediction by [`Counts`] is taken to cost.
    pub(crate) miss: f64,
    /// The cycles for each entry that an added instruction is taken to cost.
    pub(crate) instruction: f64,
    pub(crate) vectorizer: Verdict<Vectorizer>,
    counted: Option<Counted>,
    counts: Counts,
    stage: Stage,
}

impl<'a> Model<'a> {
    pub(crate) fn new(func: &'a Function, site: Site<'a>, cx: &'a Context<'a>, stage: Stage) -> Self {
        let (trips, counted, costs) = (site.trips(func), Counted::of(func, site).ok(), cx.target().costs());
        let max_count = site.scev(func).max_trip_count(site.lp).unwrap_or(u64::MAX);
        let randomness = if trips.evidence == Evidence::Histogram { RANDOMNESS } else { GUESSED_RANDOMNESS };
        let repeats = counted.as_ref().map_or(1.0, |counted| entries_sharing(func, site, &counted.count));
        let trained = (func.entry_count().map(|calls| calls as f64 * site.entries()))
            .or(site.histogram(func).map(|trips| trips.entries() as f64))
            .map(|entries| CYCLES_PER_INSTRUCTION + TRAINED_CYCLES_PER_INSTRUCTION / entries.max(1.0));
        let guessed = GUESSED_CYCLES_PER_INSTRUCTION / site.entries().clamp(1.0, 4.0);
        let instruction = match trained {
            // What is left of a hot loop is as hot as ever on an input with other counts.
            Some(trained) if site.hints(func).contains(LoopHints::PEELED) => trained.min(guessed),
            _ => trained.unwrap_or(guessed),
        };
        let may_vectorize = stage == Stage::Vectorizing || (stage < Stage::Vectorizing && cx.is_on(&MAY_VECTORIZE));
        Self {
            func,
            site,
            cx,
            costs,
            body: Body::new(func, site, cx.target(), counted.as_ref()),
            evidence: trips.evidence,
            max_bodies: max_count.saturating_add(1),
            miss: costs.branch_miss * randomness / repeats,
            instruction,
            vectorizer: if may_vectorize {
                Vectorizer::legal(func, site, cx)
            } else {
                Err("vectorizing is off".into())
            },
            counted,
            counts: Counts::new(&trips, max_count),
            stage,
        }
    }

    /// Ranks the plans that are still open.
    pub(crate) fn choose(&self) -> Choice {
        let mut plans = self.loop_plans(&self.counts);
        if matches!(self.evidence, Evidence::Histogram | Evidence::Proved) || self.cx.is_forced() {
            plans.extend(self.front_plans());
        }
        let leaving = plans[0].1;
        plans.sort_by(|first, second| first.1.total_cmp(&second.1));
        let own: Vec<&Plan> =
            plans.iter().map(|entry| &entry.0).filter(|plan| plan.stage() == Some(self.stage)).collect();
        let is_demanded = self.stage == Stage::Vectorizing && self.site.hints(self.func).contains(LoopHints::VECTORIZE);
        let plan = match (&own[..], &plans[0]) {
            // Any plan will do, so take one that varies from loop to loop, and all get tested.
            ([_, ..], _) if self.cx.is_forced() => {
                own[(self.func.op_capacity() + leaving as usize % 97) % own.len()].clone()
            }
            ([best, ..], _) if is_demanded => (*best).clone(),
            (_, (best, cycles)) if *cycles < MARGIN * leaving => best.clone(),
            _ => Plan::Leave,
        };
        let mut ranking: Vec<(Plan, f64)> = Vec::new();
        for entry in plans {
            if !ranking.iter().any(|(ranked, _)| ranked.is_of_same_kind(&entry.0)) {
                ranking.push(entry);
            }
        }
        Choice { plan, ranking }
    }

    /// The plans that run every entry, of which leaving the loop is the first.
    fn loop_plans(&self, counts: &Counts) -> Vec<(Plan, f64)> {
        let mut plans = vec![(Plan::Leave, self.plain_loop(counts))];
        if self.stage == Stage::Unrolling || self.cx.is_on(&MAY_UNROLL) {
            plans.extend(self.unrolled_loops(counts));
        }
        plans.extend(self.vectorizer.iter().flat_map(|vectorizer| vectorizer.loop_plans(self, counts)));
        plans
    }

    /// The plans that take some entries in straight-line code, with the best loop for the others.
    fn front_plans(&self) -> Vec<(Plan, f64)> {
        let mut plans = Vec::new();
        if self.stage <= Stage::Versioning && self.evidence != Evidence::Proved {
            plans.extend(self.versions());
        }
        if self.stage <= Stage::Peeling && self.evidence != Evidence::Proved {
            plans.extend(self.peelings());
            plans.extend(self.branch_free_peelings());
        }
        if let Ok(vectorizer) = &self.vectorizer {
            plans.extend(
                self.windows().into_iter().flat_map(|window| vectorizer.step_plans(self, &self.counts, window)),
            );
        }
        plans
    }

    /// The cycles of the entries that a plan leaves to the loop.
    pub(crate) fn rest(&self, counts: &Counts) -> f64 {
        self.loop_plans(counts).into_iter().map(|entry| entry.1).fold(f64::INFINITY, f64::min)
    }

    /// The price of `size` more instructions that only the entries of `counts` run.
    pub(crate) fn code(&self, counts: &Counts, size: f64) -> f64 {
        self.instruction * size * counts.expect(|_| 1.0).min(1.0)
    }

    /// Ranges of bodies, `(least, most)`, that hold most entries and are worth straight-line code.
    fn windows(&self) -> Vec<(u64, u64)> {
        let is_notable = |&(bodies, share): &(u64, f64)| share >= NOTABLE_SHARE && bodies <= MAX_WINDOW;
        let notable = || self.counts.seen().filter(is_notable).map(|point| point.0);
        let windows = notable().take(2).flat_map(|least| notable().rev().take(4).map(move |most| (least, most)));
        let is_worthy = |&(least, most): &(u64, u64)| {
            self.cx.is_forced() || self.counts.split(|bodies| (least..=most).contains(&bodies)).0.share() >= 0.5
        };
        windows.filter(|window| window.0 <= window.1).filter(is_worthy).collect()
    }
}
