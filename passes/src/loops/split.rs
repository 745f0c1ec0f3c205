//! Splits a loop in two at the iteration in which a comparison of its counter changes its answer.

use super::copy::{copy_loop, require_copyable, size};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::{ExitOdds, MIN_HOT_COUNT, scale_histograms, update_histogram, weigh_branch};
use super::unswitch::specialize;
use crate::analysis::scev::{Affine, Atom, Comparison, Expander, Expr, Scev, Sign};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::profile::Histogram;
use hopt_ir::{Builder, CloneMap, Edge, Function, IntPredicate, LoopHints, Op, Opcode, Type, Value};
use std::cmp::Ordering;

static MAX_SIZE: Parameter =
    Parameter::number("max-split-insns", 80, [0, 1 << 20], "the size of the largest loop that is split");
static MIN_CROSSING: Parameter = Parameter::number(
    "split-crossing-prcnt",
    50,
    [0, 100],
    "the share of a loop's runs that must cross the split point",
);
pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_SIZE, &MIN_CROSSING, &MIN_HOT_COUNT, &FORCE];

/// The mean count that pays for computing the split point, and for leaving a second loop.
const MIN_MEAN: f64 = 12.0;
/// The most comparisons of one loop that are looked at.
const MAX_COMPARISONS: usize = 16;

/// A comparison that has one answer up to some iteration, and the other from then on.
struct Turn {
    condition: Value,
    /// The branch or select on it.
    user: Op,
    /// The answer in the early iterations: those in which `counter PREDICATE bound`.
    early: bool,
    counter: Affine,
    predicate: IntPredicate,
    bound: Expr,
}

/// The latch's exit, and the count that it imposes.
struct End {
    exit: Edge,
    count: Expr,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let (turn, end) = legal(func, cx, site)?;
        pays(func, cx, site, &turn)?;
        split(func, site, &turn, &end);
        Ok("split the loop where a test of its counter turns".to_owned())
    });
}

fn legal(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Verdict<(Turn, End)> {
    let scev = site.scev(func);
    let is_test = |&op: &Op| match func.opcode(op) {
        Opcode::Branch => func.edges_of(op).all(|edge| site.contains(func.target(edge))),
        opcode => opcode == Opcode::Select,
    };
    let mut tests = site.own_ops(func).into_iter().filter(is_test).take(MAX_COMPARISONS);
    let turn = tests.find_map(|user| turn(func, site, &scev, user)).ok_or(Declined::SILENTLY)?;
    let exit = func.edges(site.latch(func)).find(|&edge| !site.contains(func.target(edge)));
    let counted = |exit| {
        Some(End { exit, count: scev.exit_count(site.lp, exit).filter(|trips| trips.preconditions.is_empty())?.count })
    };
    let end = exit.and_then(counted).ok_or("it does not end in a test whose count is known on entry")?;
    let (counter, sign) = (turn.counter.at(&Atom::Iteration(site.lp).into()), Sign::of(turn.predicate));
    require(scev.sweep(site.lp, site.header).is_monotone(&counter, sign), "the counter that it tests may wrap")?;
    require_copyable(func, cx, site.blocks())?;
    Ok((turn, end))
}

fn turn(func: &Function, site: Site<'_>, scev: &Scev<'_>, user: Op) -> Option<Turn> {
    let condition = func.operand(user, 0);
    let Comparison { predicate, left, right } =
        scev.comparison(func.block_of(user), condition).filter(|test| !test.predicate.is_equality())?;
    let (predicate, counter, bound) =
        if scev.is_invariant(&left, site.lp) { (predicate.swapped(), right, left) } else { (predicate, left, right) };
    let counter = scev.affine(&counter, site.lp).filter(|_| scev.is_invariant(&bound, site.lp))?;
    let step = counter.step.as_constant().filter(|&step| step != 0 && step != i64::MIN)?;
    let early = predicate.accepts(if step > 0 { Ordering::Less } else { Ordering::Greater });
    Some(Turn {
        condition,
        user,
        early,
        counter,
        predicate: if early { predicate } else { predicate.inverse() },
        bound,
    })
}

fn pays(func: &Function, cx: &Context<'_>, site: Site<'_>, turn: &Turn) -> Verdict {
    require(size(func, site.blocks()) <= cx.param(&MAX_SIZE), "it is larger than max-split-insns")?;
    if cx.is_forced() {
        return Ok(());
    }
    if site.hints(func).contains(LoopHints::FALLBACK) {
        return Err(Declined::SILENTLY);
    }
    site.require_hot(func, cx)?;
    if let Some(crossing) = crossing_share(func, turn).filter(|&share| 100.0 * share < cx.param(&MIN_CROSSING) as f64) {
        return Err(format!("only {:.0}% of its runs cross the split point", 100.0 * crossing).into());
    }
    require(site.share_of(func.block_of(turn.user)) >= 0.5, "most iterations do not reach the test")?;
    require(site.trips(func).histogram.mean() >= MIN_MEAN, "the loop is too short")
}

/// The share of the runs in which training saw both answers.
fn crossing_share(func: &Function, turn: &Turn) -> Option<f64> {
    func.value_profile(turn.user).filter(|profile| profile.total != 0).map(|profile| profile.share(1))
}

/// Puts a copy for the early iterations in front of the loop, which goes on where the copy stops.
fn split(func: &mut Function, site: Site<'_>, turn: &Turn, end: &End) {
    let (entry, back) = (site.entry_edge(func), site.back_edge(func));
    let (preheader, initial, loc) = (func.source(entry), func.edge_args(entry), func.loc(back.op));
    let profile = Profile::new(func, site, turn);
    let (starts_early, early_bodies) = split_point(func, site, turn, end);
    let first = func.insert_block_after(preheader);
    let second = func.insert_block_after(first);
    let copy = copy_loop(func, site, first);
    let between = func.insert_block_before(second);
    for (block, name) in [(first, "early"), (between, "turn"), (second, "late")] {
        func.set_block_name(block, Some(name.into()));
    }
    let resume = |&value: &Value| {
        let phi = func.add_phi(second, func.ty(value));
        func.result(phi)
    };
    let resumed: Vec<Value> = initial.iter().map(resume).collect();
    func.erase_op(entry.op);
    Builder::at_end(func, first).located(loc).jump(copy.block(site.header), &initial);
    Builder::at_end(func, second).located(loc).jump(site.header, &resumed);
    let [to_early, to_late] = Builder::at_end(func, preheader).located(loc).branch(starts_early, first, second);
    func.set_edge_args(to_late, &initial);

    // The loop's own test, once more, says whether any iteration is left.
    let (exit, go_on) = (copy.edge(end.exit), copy.edge(back));
    let (target, results, carried, old_test) =
        (func.target(exit), func.edge_args(exit), func.edge_args(go_on), func.operand(exit.op, 0));
    let [if_true, if_false] = if exit.index == 0 { [target, second] } else { [second, target] };
    let edges = Builder::at_end(func, between).located(loc).branch(old_test, if_true, if_false);
    func.set_edge_args(edges[exit.index as usize], &results);
    func.set_edge_args(edges[go_on.index as usize], &carried);
    func.redirect_edge(exit, between, &[]);
    stop_after(func, go_on, early_bodies);

    profile.share_out(func, site, &copy, to_early, edges[go_on.index as usize]);
    let (ops, [early, late]) = (site.ops(func), [turn.early, !turn.early].map(|answer| func.bool(answer)));
    specialize(func, ops.iter().map(|&op| copy.op(op)), copy.value(turn.condition), early);
    specialize(func, ops, turn.condition, late);
}

/// Whether the first iteration is an early one, and if so how many iterations the early loop runs.
fn split_point(func: &mut Function, site: Site<'_>, turn: &Turn, end: &End) -> (Value, Value) {
    let mut expander = Expander::new(func, site.before(func));
    // The loop may never reach its test, and so may hold poison in these.
    let [start, bound] = [&turn.counter.start, &turn.bound].map(|expr| {
        let value = expander.int(expr);
        if expr.as_constant().is_some() { value } else { expander.builder.unary(Opcode::Freeze, value) }
    });
    let (count, builder) = (expander.int(&end.count), &mut expander.builder);
    let step = turn.counter.step.offset();
    let mut last =
        if step > 0 { builder.binary(Opcode::Sub, bound, start) } else { builder.binary(Opcode::Sub, start, bound) };
    if !turn.predicate.accepts(Ordering::Equal) {
        last = builder.binary_int(Opcode::Add, last, -1);
    }
    if step.abs() != 1 {
        last = builder.binary_int(Opcode::UDiv, last, step.abs());
    }
    let last = builder.binary(Opcode::UMin, last, count);
    (builder.icmp(turn.predicate, start, bound), builder.binary_int(Opcode::Add, last, 1))
}

/// Makes a loop leave by its latch after `bodies` iterations, where zero stands for 2^64.
fn stop_after(func: &mut Function, back: Edge, bodies: Value) {
    let header = func.target(back);
    let (phi, zero) = (func.add_phi(header, Type::I64), func.zero(Type::I64));
    let taken = func.result(phi);
    let mut builder = Builder::before(func, back.op);
    let next = builder.binary_int(Opcode::Add, taken, 1);
    let test = builder.icmp(if back.index == 0 { IntPredicate::Ne } else { IntPredicate::Eq }, next, bodies);
    func.set_operand(back.op, 0, test);
    func.set_value_name(taken, Some("taken".into()));
    for edge in func.predecessors(header).to_vec() {
        func.set_incoming(phi, edge, if edge == back { next } else { zero });
    }
}

/// What is known of the loop before the split. The split point is taken to be the same on every entry.
struct Profile {
    odds: ExitOdds,
    entries: Option<f64>,
    early_iterations: u64,
    crossing: f64,
}

impl Profile {
    fn new(func: &Function, site: Site<'_>, turn: &Turn) -> Self {
        let edge = Edge { op: turn.user, index: u32::from(!turn.early) };
        let early = if func.opcode(turn.user) == Opcode::Branch { site.frequencies.probability(edge) } else { 0.5 };
        Self {
            odds: ExitOdds::new(func, site),
            entries: site.frequencies.count(site.preheader(func)),
            early_iterations: ((early * site.frequencies.iterations(site.lp)).round() as u64).max(1),
            crossing: crossing_share(func, turn).unwrap_or(0.75),
        }
    }

    fn share_out(&self, func: &mut Function, site: Site<'_>, copy: &CloneMap, to_early: Edge, crosses: Edge) {
        let (early, entries) = (self.early_iterations, self.entries.unwrap_or(0.0).max(64.0));
        let starts_early = (1.0 + self.crossing) / 2.0;
        weigh_branch(func, to_early, starts_early, entries);
        weigh_branch(func, crosses, self.crossing / starts_early, entries * starts_early);
        let inner = || site.blocks()[1..].iter().copied();
        scale_histograms(func, inner().chain(inner().map(|block| copy.block(block))), 0.5);
        update_histogram(func, copy.block(site.header), |trips| {
            let cut_short = Histogram::constant(early - 1, trips.entries_in(early..).round() as u64);
            trips.only(..early).merged(&cut_short).approximate()
        });
        update_histogram(func, site.header, |trips| trips.minus(early).approximate());
        self.odds.fit(func, copy, site.header);
        self.odds.fit(func, &CloneMap::default(), site.header);
    }
}
