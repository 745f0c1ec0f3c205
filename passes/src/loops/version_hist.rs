//! `version-hist`: gives a loop's dominant counts straight-line code of their own, under a test of the count.
//!
//! The guard goes outside the enclosing loops in which the count is invariant. Other loops there that
//! depend on the same value then have constant counts, and so are covered by the one guard.

use super::copy::require_copyable;
use super::copy_header;
use super::cost::{COST_MODEL, Model, Plan, Stage};
use super::guard::Predicate;
use super::peel::bodies;
use super::peel::complete::{Limit, MAX_COMPLETE_SIZE};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::ExitOdds;
use super::version::Guard;
use super::version::MAX_VERSIONED_SIZE;
use crate::analysis::scev::{Comparison, TripCount};
use crate::loops::cost::{MAY_UNROLL, MAY_VECTORIZE};
use crate::loops::trips::{MIN_HOT_COUNT, lacks_histograms};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::profile::Histogram;
use hopt_ir::{Block, Edge, Function, IntPredicate, LoopHints};
use rustc_hash::FxHashMap;

pub(crate) static PERCENT: Parameter = Parameter::number(
    "loop-versioning-histogram-prcnt",
    90,
    [0, 100],
    "the percentage of the entries that the versioned counts must have",
);
pub(crate) static MAX_COUNTS: Parameter =
    Parameter::number("max-version-counts", 1, [1, 8], "how many counts of one loop may get a version");

/// No loop is replaced by more bodies than this, however small they are.
const MAX_BODIES: u64 = 64;

#[derive(Default)]
struct Decision {
    /// The count to version on.
    dominant: u64,
    /// Whether the fast version stays a loop, for the vectorizer.
    keeps_loop: bool,
    /// What the remark adds about the choice.
    reasons: String,
}

pub(crate) static PARAMETERS: &[&Parameter] = &[
    &PERCENT,
    &MAX_COUNTS,
    &MAX_COMPLETE_SIZE,
    &MAX_VERSIONED_SIZE,
    &COST_MODEL,
    &MAY_VECTORIZE,
    &MAY_UNROLL,
    &MIN_HOT_COUNT,
    &FORCE,
];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if lacks_histograms(func, cx) {
        return;
    }
    copy_header::rotate_where(func, cx, |func, site, _| site.histogram(func).is_some());
    // The fallback of one count is the loop that the next count versions. Each has a share that is still to be covered.
    let mut wanting: Option<FxHashMap<Block, f64>> = None;
    for counts_left in (1..=cx.param(&MAX_COUNTS)).rev() {
        let mut fallbacks = FxHashMap::default();
        for_each_loop(func, cx, Order::InnerFirstLookingOut, |func, site, cx| {
            let wanted = match &wanting {
                None => cx.param(&PERCENT) as f64 / 100.0,
                Some(wanting) => *wanting.get(&site.header).ok_or(Declined::SILENTLY)?,
            };
            let trips = site.require_histogram(func, cx)?;
            let (exit, count) = legal(func, site, cx)?;
            let Decision { dominant, keeps_loop, reasons } = pays(func, site, cx, &trips, wanted, counts_left)?;
            let share = trips.share(dominant..=dominant);
            let guard = Guard::plan(func, site, cx, &count_is(&count, dominant), share)?;
            let done = format!(
                "versioned on {}, which {:.0}% of the {} run, {}{reasons}",
                bodies(dominant + 1),
                100.0 * share,
                if wanting.is_some() { "other entries" } else { "entries" },
                guard.describe(site)
            );
            let fallback = version(func, site, &guard, &trips, dominant);
            if !keeps_loop {
                Limit { exit, count: dominant, is_exact: true }.unroll(func, site);
            }
            if let Some(fallback) = fallback
                && (share < wanted || (asks_model(cx) && share < 1.0))
            {
                fallbacks.insert(fallback, (wanted - share) / (1.0 - share));
            }
            Ok(done)
        });
        if fallbacks.is_empty() {
            break;
        }
        wanting = Some(fallbacks);
    }
}

/// Whoever sets the thesis's percentage wants its rule.
fn asks_model(cx: &Context<'_>) -> bool {
    cx.is_on(&COST_MODEL) && cx.given(&PERCENT).is_none()
}

/// The predicates under which the loop takes exactly `dominant` back edges.
fn count_is(trips: &TripCount, dominant: u64) -> Vec<Predicate> {
    let equality = Comparison::new(trips.count.clone(), IntPredicate::Eq, dominant as i64);
    trips.preconditions.iter().cloned().chain([equality]).map(Predicate::Compare).collect()
}

fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<(Edge, TripCount)> {
    let exit = site.loops.exit_edge(func, site.lp).ok_or("it does not have a single exit")?;
    let count = site.scev(func).exit_count(site.lp, exit).ok_or("its count is not known on entry")?;
    require(count.count.as_constant().is_none(), "its count is a constant")?;
    require(!site.hints(func).contains(LoopHints::NO_UNROLL), "a pragma forbids unrolling it")?;
    require_copyable(func, cx, site.blocks())?;
    Ok((exit, count))
}

/// The highest count for which the loop can be replaced by its bodies, if there is any.
pub(super) fn max_count(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Option<u64> {
    let one = Limit { exit: site.back_edge(func), count: 0, is_exact: true }.size(func, site);
    (cx.param(&MAX_COMPLETE_SIZE) / one).min(MAX_BODIES).checked_sub(1)
}

fn pays(
    func: &Function,
    site: Site<'_>,
    cx: &Context<'_>,
    trips: &Histogram,
    wanted: f64,
    counts: u64,
) -> Verdict<Decision> {
    site.require_hot(func, cx)?;
    require(site.is_innermost() || cx.is_forced(), "it holds another loop")?;
    let highest = max_count(func, site, cx).ok_or("its body is larger than max-completely-peeled-insns")?;
    if asks_model(cx) {
        let model = Model::new(func, site, cx, Stage::Versioning);
        let choice = model.choose();
        return match choice.plan {
            Plan::Version(bodies) => Ok(Decision {
                dominant: bodies - 1,
                keeps_loop: model.prefers_vectors(bodies),
                reasons: format!("; {choice}"),
            }),
            _ => Err(choice.to_string().into()),
        };
    }
    let refined = trips.refined();
    let mut singles: Vec<_> = refined.buckets().iter().filter(|bucket| bucket.low == bucket.high).collect();
    singles.sort_by_key(|bucket| std::cmp::Reverse(bucket.entries));
    if cx.is_forced() {
        return Ok(Decision {
            dominant: singles.first().map_or(1, |bucket| bucket.low).min(highest),
            ..Decision::default()
        });
    }
    singles.truncate(counts as usize);
    let covered = singles.iter().map(|bucket| bucket.entries as f64).sum::<f64>() / trips.entries() as f64;
    if singles.is_empty() || covered + 1e-9 < wanted {
        let subject = if counts == 1 { "count has".to_owned() } else { format!("{counts} counts have") };
        return Err(format!("its commonest {subject} only {:.0}% of the entries", 100.0 * covered).into());
    }
    match singles.iter().find(|bucket| bucket.low > highest) {
        Some(bucket) => Err(format!("{} would be too large", bodies(bucket.low.saturating_add(1))).into()),
        None => Ok(Decision { dominant: singles[0].low, ..Decision::default() }),
    }
}

/// Returns the header of the loop that runs the other counts, if there is a new one.
fn version(func: &mut Function, site: Site<'_>, guard: &Guard<'_>, trips: &Histogram, count: u64) -> Option<Block> {
    let (odds, level) = (ExitOdds::new(func, site), guard.level);
    let headers = level.blocks().iter().filter(|&&block| level.loops.headed_by(block).is_some());
    let hints: Vec<(Block, LoopHints)> =
        headers.map(|&header| (header, func.loop_attrs(header).map_or(LoopHints::NONE, |attrs| attrs.hints))).collect();
    let fallback = guard.apply(func).map(|copy| {
        // No check on memory has failed here, so other passes may still version these loops.
        for &(header, hints) in &hints {
            func.loop_attrs_mut(copy.block(header)).hints = hints | LoopHints::PEELED;
        }
        func.loop_attrs_mut(copy.block(site.header)).trips = Some(trips.without(count).approximate());
        odds.fit(func, &copy, site.header);
        copy.block(site.header)
    });
    func.loop_attrs_mut(site.header).trips = Some(trips.only(count..=count));
    fallback
}
