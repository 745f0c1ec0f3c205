//! `fuse`: runs loops that follow each other as one, so that each element is used while it is at hand.
//!
//! A loop that needs what an earlier one does in a later iteration is *shifted*: it trails by a constant. What falls
//! outside the range that all then share is peeled into short loops before and after.

mod legality;
mod neighbours;
mod rewrite;

use super::driver::{Root, for_each_nest};
use super::footprint::refetch_cycles;
use super::guard::NestGuard;
use super::pieces::normalized;
use super::roles::{Role, roles};
use super::traffic::{Stream, Surveyor};
use super::tree::For;
use crate::analysis::scev::{Atom, Expr, Sign};
use crate::loops::cost::recurrence;
use crate::loops::site::{Declined, Site, Verdict, require};
use crate::loops::trips::Evidence;
use crate::manager::FORCE;
use crate::scalar::count;
use crate::{Context, Parameter};
use hopt_ir::analysis::Carried;
use hopt_ir::{Function, LoopHints};

static MAX_LOOPS: Parameter = Parameter::number("max-fused-loops", 6, [2, 32], "how many loops may become one");
static MAX_SHIFT: Parameter = Parameter::number(
    "max-fuse-shift",
    8,
    [0, 1024],
    "by how many iterations a dependence may make a fused loop trail",
);
static MAX_CHECKS: Parameter =
    Parameter::number("max-fuse-alias-checks", 16, [0, 256], "how many pairs of arrays may be checked to fuse loops");
pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_LOOPS, &MAX_SHIFT, &MAX_CHECKS, &FORCE];

/// Shorter loops do not repay the checks, and have transforms of their own.
const MIN_MEAN: f64 = 32.0;
/// With more streams, their addresses no longer fit in registers.
const MAX_STREAMS: usize = 10;
/// The share of their time that fusing two nests must save.
const MIN_NEST_GAIN: f64 = 0.1;
/// Each try analyses the function anew. Its blocks are counted against this.
const ANALYSIS_BUDGET: usize = 1 << 21;

/// One of the loops to fuse.
struct Member {
    lp: For,
    count: Expr,
    mean: f64,
    is_measured: bool,
    /// For each carried value, its step if it is a counter with a constant one, and whether that counter cannot wrap.
    counters: Vec<Option<(i64, bool)>>,
    is_innermost: bool,
    /// The lanes of its vectors, unless its operations or carried values rule them out.
    lanes: Option<f64>,
    streams: Vec<Stream>,
    /// The cycles of an iteration, as scalar code.
    cycles: f64,
    /// The cycles of the slowest recurrence in its carried values.
    latency: f64,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut budget = ANALYSIS_BUDGET;
    for_each_nest(func, cx, neighbours::has_one, |func, root, cx| {
        let mut members = candidates(func, root, cx)?;
        budget = budget.checked_sub(func.block_capacity()).ok_or("the function has too many loops to fuse")?;
        let plan = legality::plan(func, cx, &members)?;
        members.truncate(plan.shifts.len());
        let guard = NestGuard::plan(func, root.site, plan.checks.predicates())?;
        let fused = rewrite::apply(func, &members, &plan, &guard);
        fused.ops(func).into_iter().filter(|&op| For::of(func, op).is_some()).for_each(|inner| root.revisit(inner));

        let mut done = format!("fused {} loops", members.len());
        if plan.shifts.iter().any(|&shift| shift != 0) {
            done += &format!(", shifted by {:?}", plan.shifts);
        }
        if !plan.forwarded.is_empty() {
            done += &format!(", saving {}", count(plan.forwarded.len(), "load"));
        }
        Ok(done + &guard.describe())
    });
}

/// The loop of `root` and those after it that would pay, moved next to each other.
fn candidates(func: &mut Function, root: Root<'_>, cx: &Context<'_>) -> Verdict<Vec<Member>> {
    let first = normalized(func, root.op).ok_or(Declined::SILENTLY)?;
    neighbours::next(func, first).ok_or(Declined::SILENTLY)?;
    let mut members = vec![Member::new(func, root.site, cx, first)?];
    while members.len() < cx.param(&MAX_LOOPS) as usize
        && let Some(next) = neighbours::next(func, members[members.len() - 1].lp)
        && let Some(lp) = root.site.loops.headed_by(next.body)
    {
        let joined = Member::new(func, root.site.at(lp), cx, next).and_then(|member| {
            if !cx.is_forced() {
                pays(cx, &members, &member)?;
            }
            neighbours::close_gap(func, cx, &members.iter().map(|member| member.lp.op).collect::<Vec<_>>(), next.op)?;
            Ok(member)
        });
        match joined {
            Ok(member) => members.push(member),
            Err(reason) if members.len() == 1 => return Err(reason),
            Err(_) => break,
        }
    }
    if members.len() > 1 { Ok(members) } else { Err(Declined::SILENTLY) }
}

fn pays(cx: &Context<'_>, group: &[Member], next: &Member) -> Verdict {
    let (first, target) = (&group[0], cx.target());
    let mut streams: Vec<Stream> = Vec::new();
    for stream in group.iter().flat_map(|member| &member.streams) {
        streams.extend((!stream.is_among(&streams)).then(|| stream.clone()));
    }
    let (shared, new): (Vec<&Stream>, Vec<&Stream>) = next.streams.iter().partition(|stream| stream.is_among(&streams));
    require(!shared.is_empty(), "the next loop walks through other arrays")?;
    require(first.is_innermost == next.is_innermost, "only one of it and the next loop is a nest")?;
    let is_measured = first.is_measured && next.is_measured;
    let is_similar = is_measured && first.mean.min(next.mean) >= 0.75 * first.mean.max(next.mean);
    require(
        first.count == next.count || is_similar,
        "the next loop has another range, and no profile says that it is similar",
    )?;

    let bytes = |lines: fn(&Stream) -> f64| {
        streams.iter().chain(new.iter().copied()).map(lines).sum::<f64>() * f64::from(target.cache_line_bytes())
    };
    let refetch = refetch_cycles(target, bytes(|stream| stream.lines))
        - refetch_cycles(target, bytes(|stream| stream.lines_per_iteration));
    let saved = refetch * shared.iter().map(|stream| stream.lines_per_iteration).sum::<f64>();
    if !next.is_innermost {
        // Their inner loops are taken to become vectors of about four lanes.
        let cycles = (first.cycles + next.cycles) / 4.0;
        require(is_measured, "no profile says that the arrays of these nests outgrow the cache")?;
        return require(saved >= MIN_NEST_GAIN * cycles, "the nests would save little of their time on cache misses");
    }
    require(first.mean.min(next.mean) >= MIN_MEAN, "the loops are too short")?;
    require(streams.len() + new.len() <= MAX_STREAMS, "the fused loop would walk through too many arrays")?;
    let keeps_width = first.lanes.zip(next.lanes).is_none_or(|(one, other)| one.max(other) <= 2.0 * one.min(other));
    require(keeps_width, "the next loop has elements of a very different width")
}

impl Member {
    fn new(func: &Function, site: Site<'_>, cx: &Context<'_>, lp: For) -> Verdict<Self> {
        let has_counts = func
            .loop_attrs(lp.body)
            .is_some_and(|attrs| attrs.unroll_count.or(attrs.vector_width).or(attrs.tune_chunks).is_some());
        let pragmas = LoopHints::UNROLL | LoopHints::UNROLL_FULLY | LoopHints::VECTORIZE;
        require(!has_counts && !site.hints(func).intersects(pragmas), "a pragma asks for something else")?;
        let (surveyor, ops, trips) = (Surveyor::new(func, site, cx.target()), lp.ops(func), site.trips(func));
        let (scev, roles) = (&surveyor.scev, roles(func, &surveyor.scev, site.lp, lp));
        let counter = |(role, carried): (&Role, Carried)| {
            let Role::Counter(affine) = role else { return None };
            let is_narrow = func.ty(carried.current).is_int() && func.ty(carried.current).bits() < 64;
            let is_exact = is_narrow && scev.affine(&scev.extended(carried.current, Sign::Signed), site.lp).is_some();
            Some((affine.step.as_constant()?, is_exact))
        };
        let is_serial = roles.iter().any(|role| matches!(role, Role::Recurrence))
            || site.hints(func).contains(LoopHints::NO_VECTORIZE);
        let chains = lp.carried(func).into_iter().map(|carried| (carried.current, carried.next));
        Ok(Self {
            lp,
            count: scev.trip_count(site.lp).ok_or("its count is not known on entry")?.count,
            mean: trips.histogram.mean(),
            is_measured: trips.evidence != Evidence::Guess,
            counters: roles.iter().zip(lp.carried(func)).map(counter).collect(),
            is_innermost: site.is_innermost(),
            lanes: surveyor.lanes(cx.symbols, &ops).filter(|_| !is_serial),
            streams: surveyor.streams(&ops),
            latency: recurrence(func, &[lp.body], chains, cx.target().costs()),
            cycles: surveyor.work(&ops).cycles(cx.target().costs()),
        })
    }

    /// By how much its count usually exceeds that of `other`, if the bounds say so.
    fn excess_over(&self, other: &Self) -> Option<i64> {
        let unclamped = |atom: &Atom| match atom {
            Atom::Max(_, pair) => pair.iter().find(|side| side.as_constant().is_none()).cloned(),
            _ => None,
        };
        self.count.substitute(&unclamped).distance_from(&other.count.substitute(&unclamped))
    }
}
