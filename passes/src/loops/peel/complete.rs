//! `peel-complete`: replaces a loop whose count is known, or has a small bound, by copies of its body.

use super::{MAX_TIMES, bodies, peel_copies, weigh_copies};
use crate::loops::copy::{require_copyable, size};
use crate::loops::copy_header;
use crate::loops::cost::MAY_VECTORIZE;
use crate::loops::cost::{COST_MODEL, Model, Stage};
use crate::loops::repeats::if_changed;
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::loops::trips::ExitOdds;
use crate::loops::trips::MIN_HOT_COUNT;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Edge, Function, LoopHints};

pub(crate) static MAX_COMPLETE_SIZE: Parameter =
    Parameter::number("max-completely-peeled-insns", 200, [0, 1 << 16], "the size of the copies that replace a loop");

/// What a pragma may ask for.
const MAX_REQUESTED_SIZE: u64 = 16_384;
/// The step, the comparison and the branch, which fold away in every copy.
const CONTROL_SIZE: u64 = 3;

/// An exit that ends the loop after `count` back edges at the latest.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) exit: Edge,
    pub(crate) count: u64,
    /// Whether that exit is never taken earlier.
    pub(crate) is_exact: bool,
}

pub(crate) static PARAMETERS: &[&Parameter] =
    &[&MAX_COMPLETE_SIZE, &MAX_TIMES, &COST_MODEL, &MAY_VECTORIZE, &MIN_HOT_COUNT, &FORCE];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    copy_header::rotate_where(func, cx, |func, site, cx| {
        legal(func, site, cx).is_ok_and(|limit| limit.is_exact && limit.count != 0)
    });
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        if_changed(func, site, cx, "peel", |func| {
            let limit = legal(func, site, cx)?;
            pays(func, site, cx, limit)?;
            limit.unroll(func, site);
            Ok(format!("replaced the loop by {}", bodies(limit.count + 1)))
        })
    });
}

fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<Limit> {
    let scev = site.scev(func);
    let limit = |exit| {
        let trips = scev.exit_count(site.lp, exit).filter(|trips| trips.preconditions.is_empty())?;
        let count = scev.entry_facts(site.lp).unsigned_max(&trips.count);
        Some(Limit { exit, count, is_exact: trips.as_constant().is_some() })
    };
    let tightest = site.exit_edges(func).into_iter().filter_map(limit).min_by_key(|limit| limit.count);
    let limit =
        tightest.filter(|limit| limit.is_exact || limit.count < cx.param(&MAX_TIMES)).ok_or(Declined::SILENTLY)?;
    require_copyable(func, cx, site.blocks())?;
    Ok(limit)
}

fn pays(func: &Function, site: Site<'_>, cx: &Context<'_>, limit: Limit) -> Verdict {
    let (hints, copies) = (site.hints(func), limit.count.saturating_add(1));
    let grown = limit.size(func, site);
    if limit.count == 0 {
        return Ok(());
    }
    require(!hints.contains(LoopHints::NO_UNROLL), "a pragma forbids unrolling it")?;
    let asked_count = func.loop_attrs(site.header).and_then(|attrs| attrs.unroll_count);
    if hints.intersects(LoopHints::UNROLL | LoopHints::UNROLL_FULLY)
        || asked_count.is_some_and(|asked| u64::from(asked) >= copies)
    {
        return require(grown <= MAX_REQUESTED_SIZE, "it is too large to unroll as its pragma asks");
    }
    let may_be_vectorized =
        cx.is_on(&COST_MODEL) && limit.is_exact && site.is_innermost() && copies <= cx.param(&MAX_TIMES);
    if may_be_vectorized && Model::new(func, site, cx, Stage::Peeling).prefers_vectors(copies) {
        return Err("it is better vectorized".into());
    }
    if copies > cx.param(&MAX_TIMES) {
        return Err(format!("its {} are more than max-peel-times", bodies(copies)).into());
    }
    if grown <= size(func, site.blocks()) {
        return Ok(());
    }
    require(grown <= cx.param(&MAX_COMPLETE_SIZE), "the copies would be larger than max-completely-peeled-insns")?;
    if cx.is_forced() {
        return Ok(());
    }
    require(site.is_innermost(), "it holds another loop")?;
    require(limit.is_exact, "only a bound of its count is known, so every copy would keep its test")?;
    let calls = site.ops(func).into_iter().any(|op| func.call_site(op).is_some());
    require(!calls, "its calls cost more than the loop around them")?;
    site.require_hot(func, cx)
}

impl Limit {
    /// The size of the copies that would replace the loop.
    pub(crate) fn size(self, func: &Function, site: Site<'_>) -> u64 {
        let body = size(func, site.blocks()).saturating_sub(if self.is_exact { CONTROL_SIZE } else { 0 });
        body.max(1).saturating_mul(self.count.saturating_add(1))
    }

    /// Replaces the loop by `count + 1` bodies, of which its own blocks are the last.
    pub(crate) fn unroll(self, func: &mut Function, site: Site<'_>) {
        let odds = ExitOdds::new(func, site);
        let copies = peel_copies(func, site, self.count);
        weigh_copies(func, site, &odds, &copies);
        for copy in copies.iter().filter(|_| self.is_exact) {
            func.fold_to_edge(copy.edge(Edge { op: self.exit.op, index: 1 - self.exit.index }));
        }
        func.fold_to_edge(self.exit);
        func.take_loop_attrs(site.header);
    }
}
