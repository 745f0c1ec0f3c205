//! Peeling: running the first iterations of a loop in copies of its body.
//!
//! `k` copies absorb the entries whose count is below `k`. The three passes differ in how they choose `k`.

pub(crate) mod branch_free;
pub(crate) mod by_histogram;
pub(crate) mod by_mean;
pub(crate) mod complete;

use super::copy::{copy_loop, require_copyable, size};
use super::cost::COST_MODEL;
use super::site::{Site, Verdict, require};
use super::trips::{ExitOdds, scale_histograms, update_histogram};
use crate::{Context, Parameter};
use hopt_ir::{CloneMap, Function, LoopHints, Opcode};

pub(crate) static MAX_SIZE: Parameter =
    Parameter::number("max-peel-insns", 100, [1, 1 << 16], "the size of all the copies peeled from one loop");
pub(crate) static MAX_TIMES: Parameter =
    Parameter::number("max-peel-times", 16, [0, 1 << 10], "the most copies peeled from one loop");
pub(crate) static MAX_BRANCHES: Parameter =
    Parameter::number("max-peel-branches", 32, [0, 1 << 16], "the branches in all the copies peeled from one loop");

/// How many copies the parameters allow.
pub(super) fn max_copies(func: &Function, site: Site<'_>, cx: &Context<'_>) -> u64 {
    let branches = site.blocks().iter().filter(|&&block| func.opcode(func.terminator(block)) != Opcode::Jump).count();
    let by_size = cx.param(&MAX_SIZE) / size(func, site.blocks()).max(1);
    cx.param(&MAX_TIMES).min(by_size).min(cx.param(&MAX_BRANCHES) / branches.max(1) as u64)
}

/// What every kind of partial peeling asks of a loop.
fn require_peelable(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict {
    require_copyable(func, cx, site.blocks())?;
    require(!site.hints(func).contains(LoopHints::NO_UNROLL), "a pragma forbids unrolling it")?;
    require(!site.exit_edges(func).is_empty(), "it has no exit")?;
    if !cx.is_forced() {
        require(cx.is_on(&COST_MODEL) || !site.hints(func).contains(LoopHints::PEELED), "it has been peeled already")?;
        require(site.is_innermost(), "it holds another loop")?;
        require(cx.is_on(&COST_MODEL) || !site.hints(func).contains(LoopHints::VECTORIZED), "it is a vector loop")?;
    }
    site.require_hot(func, cx)
}

/// Puts `copies` copies of the body in front of the loop, and returns them in order. Profiles are left to the caller.
fn peel_copies(func: &mut Function, site: Site<'_>, copies: u64) -> Vec<CloneMap> {
    let (mut entry, back) = (site.entry_edge(func), site.back_edge(func));
    let mut peel_one = |_| {
        let anchor = func.previous_block(site.header).expect("a header is not the entry");
        let copy = copy_loop(func, site, anchor);
        let (first, onward) = (copy.block(site.header), copy.edge(back));
        let (arriving, leaving) = (func.edge_args(entry), func.edge_args(onward));
        func.redirect_edge(onward, site.header, &leaving);
        func.redirect_edge(entry, first, &arriving);
        for phi in func.phi_list(first) {
            func.replace_op(phi, func.operand(phi, 0));
        }
        func.take_loop_attrs(first);
        func.set_block_name(first, Some("peeled".into()));
        entry = onward;
        copy
    };
    (0..copies).map(&mut peel_one).collect()
}

/// Weighs each copy's exits by the loop's histogram, and shares out the histograms of inner loops.
fn weigh_copies(func: &mut Function, site: Site<'_>, odds: &ExitOdds, copies: &[CloneMap]) {
    let trips = site.histogram(func).cloned();
    let inner = &site.blocks()[1..];
    let mut left = 1.0;
    for (count, copy) in (0..).zip(copies) {
        let mut share = 1.0 / (copies.len() + 1) as f64;
        if let Some(trips) = &trips {
            odds.apply(func, copy, trips.entries_in(count..), trips.entries_in(count..=count));
            share = trips.share(count..) / (trips.mean() + 1.0);
        }
        scale_histograms(func, inner.iter().map(|&block| copy.block(block)), share);
        left -= share;
    }
    if !copies.is_empty() {
        scale_histograms(func, inner.iter().copied(), left.max(0.0));
    }
}

/// Peels `copies` iterations, and leaves the loop to run the rest.
fn peel(func: &mut Function, site: Site<'_>, copies: u64) {
    let odds = ExitOdds::new(func, site);
    let peeled = peel_copies(func, site, copies);
    weigh_copies(func, site, &odds, &peeled);
    update_histogram(func, site.header, |trips| trips.minus(copies));
    odds.fit(func, &CloneMap::default(), site.header);
    func.loop_attrs_mut(site.header).hints |= LoopHints::PEELED;
}

/// `1 body` or `6 bodies`.
pub(super) fn bodies(count: u64) -> String {
    if count == 1 { "1 body".to_owned() } else { format!("{count} bodies") }
}
