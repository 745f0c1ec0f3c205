//! `peel-hist`: peels up to the knee of the histogram, by the rule of Kubánek's thesis or by the cost model.

use super::branch_free::Replay;
use super::{MAX_SIZE, bodies, max_copies, peel, require_peelable};
use crate::loops::copy::size;
use crate::loops::copy_header;
use crate::loops::cost::{COST_MODEL, Model, Plan, Stage};
use crate::loops::cost::{MAY_UNROLL, MAY_VECTORIZE};
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::loops::trips::{MIN_HOT_COUNT, lacks_histograms};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::profile::{Histogram, Sections};
use hopt_ir::{Function, LoopHints};

pub(crate) static PERCENT_PER_COPY: Parameter = Parameter::number(
    "profile-histogram-peel-prcnt",
    6,
    [0, 100],
    "the percentage of the entries that each peeled copy must absorb",
);
pub(crate) static PERCENT_OVERALL: Parameter = Parameter::number(
    "profile-histogram-peel-overall-prcnt",
    50,
    [0, 100],
    "the percentage of the entries that all peeled copies together must absorb",
);

static ONLY_VECTORIZED: Parameter =
    Parameter::switch("only-vectorized", false, "look only at the loops that vectorize made");

/// Keeps a share that equals its threshold from failing by a rounding error.
const SLACK: f64 = 1e-9;

pub(crate) static PARAMETERS: &[&Parameter] = &[
    &PERCENT_PER_COPY,
    &PERCENT_OVERALL,
    &MAX_SIZE,
    &super::MAX_TIMES,
    &super::MAX_BRANCHES,
    &COST_MODEL,
    &MAY_VECTORIZE,
    &MAY_UNROLL,
    &ONLY_VECTORIZED,
    &MIN_HOT_COUNT,
    &FORCE,
];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let is_wanted = |func: &Function, block| {
        func.loop_attrs(block).is_some_and(|attrs| attrs.hints.contains(LoopHints::VECTORIZED))
    };
    let takes_all = !cx.is_on(&ONLY_VECTORIZED);
    if lacks_histograms(func, cx) || !(takes_all || func.blocks().any(|block| is_wanted(func, block))) {
        return;
    }
    // With the test at the top, the last copy would be there only to find that the loop is over.
    copy_header::rotate_where(func, cx, |func, site, _| takes_all && site.histogram(func).is_some());
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        if !takes_all && !is_wanted(func, site.header) {
            return Err(Declined::SILENTLY);
        }
        let trips = site.require_histogram(func, cx)?;
        require_peelable(func, site, cx)?;
        let absorbed = |copies: u64| format!("{:.0}% of the entries", 100.0 * trips.share(..copies));
        // Whoever sets the thesis's percentages wants its rule.
        if !cx.is_on(&COST_MODEL) || cx.given(&PERCENT_PER_COPY).or(cx.given(&PERCENT_OVERALL)).is_some() {
            let copies = pays_by_thesis(func, site, cx, &trips)?;
            peel(func, site, copies);
            return Ok(format!("peeled {}, which absorb {}", bodies(copies), absorbed(copies)));
        }
        let choice = Model::new(func, site, cx, Stage::Peeling).choose();
        match choice.plan {
            Plan::Peel(copies) => {
                peel(func, site, copies);
                Ok(format!("peeled {}, which absorb {}; {choice}", bodies(copies), absorbed(copies)))
            }
            Plan::BranchFree { least, most } => {
                Replay::legal(func, site, cx)?.apply(func, site, least, most);
                Ok(format!(
                    "peeled {} without branches, for the entries that run {least} to {most}; {choice}",
                    bodies(most)
                ))
            }
            _ => Err(choice.to_string().into()),
        }
    });
}

pub(crate) fn overall_share(cx: &Context<'_>) -> f64 {
    if cx.is_forced() { 0.0 } else { cx.param(&PERCENT_OVERALL) as f64 / 100.0 }
}

fn pays_by_thesis(func: &Function, site: Site<'_>, cx: &Context<'_>, trips: &Histogram) -> Verdict<u64> {
    let (per_copy, allowed) = (cx.param(&PERCENT_PER_COPY) as f64 / 100.0, max_copies(func, site, cx));
    // The copies since the last candidate must earn their place on their own, whatever the earlier ones absorb.
    let earns = |from: u64, to: u64| {
        let share = trips.share(from..to);
        share > 0.0 && share + SLACK >= (to - from) as f64 * per_copy
    };
    let copies = (1..=allowed).fold(0, |last, copies| if earns(last, copies) { copies } else { last });
    if cx.is_forced() {
        return Ok(copies.max(1));
    }
    require(allowed != 0, "the limits allow no copy of its body")?;
    if copies == 0 {
        return Err(format!(
            "no peeling of up to {} absorbs {:.0}% of the entries for each",
            bodies(allowed),
            100.0 * per_copy
        )
        .into());
    }
    let absorbed = trips.share(..copies);
    let complaint =
        |why| format!("{} would absorb {:.0}% of the entries, {why}", bodies(copies), 100.0 * absorbed).into();
    if absorbed + SLACK < overall_share(cx) {
        return Err(complaint("less than profile-histogram-peel-overall-prcnt"));
    }
    // It must beat spending the whole size limit on the whole linear section, at the lowest rate allowed.
    let lowest_yield = (per_copy * f64::from(Sections::default().linear)).min(1.0) / cx.param(&MAX_SIZE) as f64;
    if absorbed + SLACK < lowest_yield * (copies * size(func, site.blocks())) as f64 {
        return Err(complaint("too few for their size"));
    }
    Ok(copies)
}
