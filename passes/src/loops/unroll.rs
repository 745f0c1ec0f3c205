//! `unroll`: runs several bodies in each iteration.
//!
//! A loop whose count is known on entry loses the tests between the bodies, and the original loop
//! runs what is left over. Any other loop keeps its exits in every body.

use super::copy::{copy_loop, last_block, require_copyable, size};
use super::copy_header;
use super::cost::{Model, Plan, Remainder, Stage};
use super::counted::{Bypass, Counted};
use super::peel::complete::Limit;
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::{ExitOdds, scale_histograms, update_histogram, weigh_open_branch};
use crate::loops::trips::MIN_HOT_COUNT;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::profile::{ExitTest, Histogram};
use hopt_ir::{Block, Builder, CloneMap, Edge, Function, IntPredicate, LoopHints, Opcode, Type, Value};

pub(crate) static MAX_UNROLLED_SIZE: Parameter =
    Parameter::number("max-unrolled-insns", 64, [0, 1 << 16], "the size of a loop after unrolling");
pub(crate) static MAX_FACTOR: Parameter =
    Parameter::number("max-unroll-times", 8, [1, 64], "the most bodies in one iteration of an unrolled loop");
pub(crate) static FACTOR: Parameter =
    Parameter::number("unroll-factor", 0, [0, 64], "unroll every loop this many times; 0 leaves it to the cost model");

/// What a pragma may ask for.
const MAX_REQUESTED_SIZE: u64 = 16_384;
/// The factor for a pragma that names none.
const REQUESTED_FACTOR: u64 = 4;

pub(crate) static PARAMETERS: &[&Parameter] = &[&FACTOR, &MAX_FACTOR, &MAX_UNROLLED_SIZE, &MIN_HOT_COUNT, &FORCE];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    copy_header::rotate_where(func, cx, |func, site, cx| site.is_innermost() && legal(func, site, cx).is_ok());
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        legal(func, site, cx)?;
        let counted = Counted::of(func, site).ok();
        let (factor, remainder, reasons) = pays(func, site, cx)?;
        let form = match (counted, remainder) {
            (Some(counted), Remainder::Loop | Remainder::Copies) => {
                with_remainder(func, site, &counted, factor, remainder)
            }
            _ => {
                keeping_exits(func, site, factor);
                "keeping its exits"
            }
        };
        Ok(format!("unrolled {factor} times, {form}{reasons}"))
    });
}

fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict {
    if site.hints(func).intersects(LoopHints::NO_UNROLL | LoopHints::REMAINDER | LoopHints::VECTORIZED) {
        return Err(Declined::SILENTLY);
    }
    require_copyable(func, cx, site.blocks())
}

fn pays(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<(u64, Remainder, String)> {
    let requested = (func.loop_attrs(site.header).and_then(|attrs| attrs.unroll_count).map(u64::from))
        .or(site.hints(func).contains(LoopHints::UNROLL).then_some(REQUESTED_FACTOR))
        .or(Some(cx.param(&FACTOR)).filter(|&factor| factor != 0 && site.is_innermost()));
    if let Some(factor) = requested {
        require(factor > 1, "a factor of 1 was asked for")?;
        require(factor * size(func, site.blocks()).max(1) <= MAX_REQUESTED_SIZE, "it is too large to unroll as asked")?;
        return Ok((factor, Remainder::Loop, ", as asked".to_owned()));
    }
    if !site.is_innermost() {
        return Err(Declined::SILENTLY);
    }
    site.require_hot(func, cx)?;
    let choice = Model::new(func, site, cx, Stage::Unrolling).choose();
    match choice.plan {
        Plan::Unroll { factor, remainder } => Ok((factor, remainder, format!("; {choice}"))),
        _ => Err(choice.to_string().into()),
    }
}

/// Makes `count` copies of the loop after `anchor`, and joins them into one loop.
fn ring_of_copies(func: &mut Function, site: Site<'_>, anchor: Block, count: u64) -> Vec<CloneMap> {
    let (back, last) = (site.back_edge(func), *site.blocks().last().expect("a loop has a header"));
    let mut copies: Vec<CloneMap> = Vec::new();
    for _ in 0..count {
        copies.push(copy_loop(func, site, copies.last().map_or(anchor, |copy| copy.block(last))));
    }
    for (copy, next) in copies.iter().zip(copies.iter().cycle().skip(1)) {
        let carried = func.edge_args(copy.edge(back));
        func.redirect_edge(copy.edge(back), next.block(site.header), &carried);
        scale_histograms(func, site.blocks()[1..].iter().map(|&block| copy.block(block)), 1.0 / count as f64);
    }
    for copy in &copies[1..] {
        func.take_loop_attrs(copy.block(site.header));
    }
    func.loop_attrs_mut(copies[0].block(site.header)).hints |= LoopHints::NO_UNROLL | LoopHints::NO_VECTORIZE;
    copies
}

/// Removes the phis that only pass values from one body to the next.
fn fuse_bodies(func: &mut Function, site: Site<'_>, copies: &[CloneMap]) {
    for copy in &copies[1..] {
        for phi in func.phi_list(copy.block(site.header)) {
            func.replace_op(phi, func.operand(phi, 0));
        }
    }
}

fn keeping_exits(func: &mut Function, site: Site<'_>, factor: u64) {
    let (odds, trips, entry) = (ExitOdds::new(func, site), site.histogram(func).cloned(), site.entry_edge(func));
    let copies = ring_of_copies(func, site, last_block(func, site), factor);
    let (header, initial) = (copies[0].block(site.header), func.edge_args(entry));
    func.redirect_edge(entry, header, &initial);
    fuse_bodies(func, site, &copies);
    update_histogram(func, header, |trips| trips.div(factor));
    if let Some(trips) = trips {
        let (residues, rounds) = (trips.rem(factor), trips.div(factor).iterations());
        for (index, copy) in (0..).zip(&copies) {
            odds.apply(func, copy, rounds + residues.entries_in(index..), residues.entries_in(index..=index));
        }
    }
}

/// Returns the form of the remainder, in words.
fn with_remainder(
    func: &mut Function,
    site: Site<'_>,
    counted: &Counted,
    factor: u64,
    form: Remainder,
) -> &'static str {
    let (odds, bodies) = (ExitOdds::new(func, site), site.trips(func).histogram.bodies(ExitTest::Bottom));
    let (back, exit) = (site.back_edge(func), counted.exit);
    let anchor = site.preheader(func);
    let copies = ring_of_copies(func, site, anchor, factor);
    let bypass = Bypass::open(func, site, counted, (factor, u64::MAX), &[], bodies.share(factor..));
    let (header, last) = (copies[0].block(site.header), &copies[factor as usize - 1]);
    let initial: Vec<Value> = counted.carried.iter().map(|carried| carried.0.initial).collect();
    let mut builder = Builder::at_end(func, bypass.start);
    let limit = whole_steps(&mut builder, bypass.count, factor);
    builder.jump(header, &initial);
    for copy in &copies[..factor as usize - 1] {
        func.fold_to_edge(copy.edge(back));
    }

    // The last body's own test moves behind the loop, where it finds whether anything is left over.
    let (test, carried) = (last.op(exit.op), func.edge_args(last.edge(back)));
    let (latch, loc) = (func.block_of(test), func.loc(test));
    let after = func.split_block_before(test);
    func.redirect_edge(last.edge(back), bypass.resume, &carried);
    let counter = func.add_phi(header, Type::I64);
    let (done, zero) = (func.result(counter), func.zero(Type::I64));
    func.set_operand(counter, 0, zero);
    let mut builder = Builder::at_end(func, latch).located(loc);
    let next = builder.binary_int(Opcode::Add, done, factor as i64);
    let goes_on = builder.icmp(IntPredicate::Ne, next, limit);
    let [again, _] = builder.branch(goes_on, header, after);
    func.set_edge_args(again, &[&carried[..], &[next]].concat());
    fuse_bodies(func, site, &copies);

    let entered = bodies.only(factor..);
    let rounds = entered.div(factor).mean().max(1.0);
    weigh_open_branch(func, again, 1.0 - 1.0 / rounds, Some(entered.div(factor).iterations()));
    weigh_open_branch(func, last.edge(exit), entered.rem(factor).share(0..=0), Some(entered.entries() as f64));
    share_histogram(func, [header, site.header], factor, is_certain(func, bypass.start));
    scale_histograms(func, site.blocks()[1..].iter().copied(), 0.0);
    odds.fit(func, &CloneMap::default(), site.header);
    func.loop_attrs_mut(site.header).hints |= LoopHints::REMAINDER;
    finish_remainder(func, site, counted, factor, form, (bypass.start, last.edge(exit)))
}

/// Whether the entries that reach `start` are decided by their count alone.
fn is_certain(func: &Function, start: Block) -> bool {
    let test = func.predecessors(start)[0].op;
    func.defined_by(func.operand(test, 0), Opcode::Guard).is_none()
}

/// The bodies that whole steps of `factor` cover, where `count` is one less than all the bodies.
fn whole_steps(builder: &mut Builder<'_>, count: Value, factor: u64) -> Value {
    if factor.is_power_of_two() {
        let bodies = builder.binary_int(Opcode::Add, count, 1);
        return builder.binary_int(Opcode::And, bodies, -(factor as i64));
    }
    // The number of bodies may not fit in 64 bits.
    let after_first = builder.binary_int(Opcode::Add, count, 1 - factor as i64);
    let left_over = builder.binary_int(Opcode::URem, after_first, factor as i64);
    let bodies = builder.binary_int(Opcode::Add, count, 1);
    builder.binary(Opcode::Sub, bodies, left_over)
}

/// Splits the histogram of the loop at `remainder` between it and the one at `main`, which runs `factor` bodies at a time.
fn share_histogram(func: &mut Function, [main, remainder]: [Block; 2], factor: u64, is_exact: bool) {
    let Some(trips) = func.loop_attrs(remainder).and_then(|attrs| attrs.trips.clone()) else { return };
    let unrolled = trips.unrolled(factor, ExitTest::Bottom);
    let settle = |trips: Histogram| Some(if is_exact { trips } else { trips.approximate() });
    func.loop_attrs_mut(main).trips = settle(unrolled.main);
    func.loop_attrs_mut(remainder).trips = settle(unrolled.remainder);
}

fn finish_remainder(
    func: &mut Function,
    site: Site<'_>,
    counted: &Counted,
    factor: u64,
    form: Remainder,
    (start, leave): (Block, Edge),
) -> &'static str {
    // An entry that a guard turns away brings its whole count to the original loop.
    if !is_certain(func, start) {
        return "with a remainder loop";
    }
    let exit = counted.exit;
    match counted.count.as_constant().map(|count| count as u64).filter(|&count| count >= factor - 1) {
        Some(count) => {
            func.fold_to_edge(func.predecessors(start)[0]);
            let left_over = (count - (factor - 1)) % factor;
            if left_over == 0 {
                func.fold_to_edge(leave);
                return "which divides its count";
            }
            func.fold_to_edge(Edge { op: leave.op, index: 1 - leave.index });
            Limit { exit, count: left_over - 1, is_exact: true }.unroll(func, site);
        }
        None if form == Remainder::Copies || factor == 2 => {
            Limit { exit, count: factor - 2, is_exact: false }.unroll(func, site);
        }
        None => return "with a remainder loop",
    }
    "with its remainder peeled"
}
