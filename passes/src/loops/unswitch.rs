//! Moves tests of invariant conditions in front of their loop, which is copied for each outcome.
//!
//! The loop may never have reached the test, so a condition that could be poison is frozen first.

use super::copy::{require_copyable, size};
use super::execution::always_executed;
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::{MIN_HOT_COUNT, update_histogram, weigh_branch};
use super::version::branch_to_copy;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::profile::Histogram;
use hopt_ir::{Attr, Block, Builder, Edge, Function, IntPredicate, LoopHints, Op, Opcode, Type, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

static MAX_SIZE: Parameter = Parameter::number(
    "max-unswitch-insns",
    80,
    [0, 1 << 20],
    "the size of the largest loop or nest that is unswitched",
);
static MAX_LEVEL: Parameter =
    Parameter::number("max-unswitch-level", 2, [0, 6], "how many times in a row a loop and its copies are unswitched");
pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_SIZE, &MAX_LEVEL, &MIN_HOT_COUNT, &FORCE];

/// The tests must run this often for each entry of the loop.
const MIN_RUNS: f64 = 3.0;
/// They must be this share of the work that the loop does.
const MIN_SHARE_OF_WORK: f64 = 0.04;
/// A `switch` is unswitched on a case that takes this share of its runs.
const DOMINANT_CASE: f64 = 0.6;
/// A test and what it selects or jumps over count as this many operations.
const TEST_COST: f64 = 2.0;

/// The tests of a loop that one invariant decides.
struct Tests {
    /// The invariant, and the bits that it has in the first version.
    subject: (Value, u128),
    ops: Vec<Op>,
    /// How often they run in one call, and how often they find those bits.
    runs: f64,
    hits: f64,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for level in 0..cx.param(&MAX_LEVEL) {
        let before = func.revision().control_flow;
        let mut copied = Vec::new();
        for_each_loop(func, cx, Order::OuterFirst, |func, site, cx| {
            let verdict = unswitch(func, site, cx, &mut copied);
            // The reasons were given the first time.
            verdict.map_err(|declined| if level == 0 { declined } else { Declined::SILENTLY })
        });
        if func.revision().control_flow == before {
            break;
        }
    }
}

/// `copied` holds the headers of the loops that this level has copied, with their nests.
fn unswitch(func: &mut Function, site: Site<'_>, cx: &Context<'_>, copied: &mut Vec<Block>) -> Verdict<String> {
    if let Some(exit) = leading_exit(func, cx, site) {
        hoist_exit(func, site, exit);
        return Ok("moved an invariant exit test in front of the loop".to_owned());
    }
    let tests =
        busiest_tests(func, site).filter(|_| copied.binary_search(&site.header).is_err()).ok_or(Declined::SILENTLY)?;
    require_copyable(func, cx, site.blocks())?;
    require(size(func, site.blocks()) <= cx.param(&MAX_SIZE), "it is larger than max-unswitch-insns")?;
    pays(func, cx, site, &tests)?;
    for &header in site.blocks().iter().filter(|&&block| site.loops.headed_by(block).is_some()) {
        copied.insert(copied.partition_point(|&other| other < header), header);
    }
    split_on(func, cx, site, &tests);
    Ok(format!("unswitched on {}", crate::scalar::count(tests.ops.len(), "invariant test")))
}

/// An exit on an invariant condition that the header takes before it has done or computed anything.
fn leading_exit(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Option<Edge> {
    let branch = func.terminator(site.header);
    (func.opcode(branch) == Opcode::Branch && site.is_invariant_variable(func, func.operand(branch, 0)))
        .then_some(())?;
    let exit = func.edges_of(branch).find(|&edge| !site.contains(func.target(edge)))?;
    let is_known = |&value: &Value| site.is_invariant(func, value) || func.defined_by(value, Opcode::Phi).is_some();
    let is_idle = func.ops(site.header).all(|op| op == branch || !func.effects(op, cx.symbols).is_observable());
    (is_idle && func.edge_args(exit).iter().all(is_known)).then_some(exit)
}

fn hoist_exit(func: &mut Function, site: Site<'_>, exit: Edge) {
    let (entry, condition, target) = (site.entry_edge(func), func.operand(exit.op, 0), func.target(exit));
    let initially = |&value: &Value| match func.def_op(value) {
        Some(phi) if func.block_of(phi) == site.header => func.incoming(phi, entry),
        _ => value,
    };
    let passed: Vec<Value> = func.edge_args(exit).iter().map(initially).collect();
    let leaving = (site.frequencies.edge(func, exit) / site.entries().max(f64::MIN_POSITIVE)).min(1.0);
    let (was_weighed, entries) = (func.weight(exit).is_some(), site.frequencies.count(func.source(entry)));
    let (preheader, inner) = (func.source(entry), func.split_edge(entry));
    func.erase_op(entry.op);
    let [if_true, if_false] = if exit.index == 0 { [target, inner] } else { [inner, target] };
    let loc = func.loc(exit.op);
    let early = Builder::at_end(func, preheader).located(loc).branch(condition, if_true, if_false)[exit.index as usize];
    func.set_edge_args(early, &passed);
    if was_weighed {
        weigh_branch(func, early, leaving, entries.unwrap_or(1024.0));
    }
    func.fold_to_edge(Edge { index: 1 - exit.index, ..exit });
    // The entries that left by this exit are among those of count zero.
    update_histogram(func, site.header, |trips| {
        let stayed = (trips.entries_in(0..1) - leaving * trips.entries() as f64).max(0.0).round() as u64;
        trips.without(0).merged(&Histogram::constant(0, stayed).approximate())
    });
}

/// The invariant that decides the most runs of tests.
fn busiest_tests(func: &Function, site: Site<'_>) -> Option<Tests> {
    let mut found = IndexMap::<(Value, u128), Tests, FxBuildHasher>::default();
    for op in site.loops.ops(func, site.lp) {
        let Some((subject, chance)) = test(func, site, op) else { continue };
        let tests = found.entry(subject).or_insert(Tests { subject, ops: Vec::new(), runs: 0.0, hits: 0.0 });
        let runs = site.frequencies.block(func.block_of(op));
        tests.ops.push(op);
        (tests.runs, tests.hits) = (tests.runs + runs, tests.hits + runs * chance);
    }
    found.into_values().rev().max_by(|first, second| first.runs.total_cmp(&second.runs))
}

/// The invariant that `op` tests, the bits to look for, and the chance of finding them.
fn test(func: &Function, site: Site<'_>, op: Op) -> Option<((Value, u128), f64)> {
    let is_subject = |value: &Value| site.is_invariant_variable(func, *value);
    let condition = *func.operands(op).first()?;
    match (func.opcode(op), func.attr(op)) {
        (Opcode::Branch, _) if is_subject(&condition) => {
            Some(((condition, 1), site.frequencies.probability(Edge { op, index: 0 })))
        }
        (Opcode::Branch, _) => {
            // One half of `a && b` or `a || b`.
            let both = func
                .def_op(condition)
                .filter(|&both| matches!(func.opcode(both), Opcode::And | Opcode::Or | Opcode::Select))?;
            Some(((func.operands(both).iter().copied().find(is_subject)?, 1), 0.5))
        }
        (Opcode::Select, _) if is_subject(&condition) && func.ty(condition) == Type::I1 => Some(((condition, 1), 0.5)),
        (Opcode::Switch, Attr::Cases(cases)) if is_subject(&condition) => {
            let mut chances = cases
                .iter()
                .zip(func.edges_of(op).skip(1))
                .map(|(&case, edge)| ((condition, case), site.frequencies.probability(edge)));
            chances.find(|entry| entry.1 >= DOMINANT_CASE)
        }
        _ => None,
    }
}

fn pays(func: &Function, cx: &Context<'_>, site: Site<'_>, tests: &Tests) -> Verdict {
    if cx.is_forced() {
        return Ok(());
    }
    if site.hints(func).contains(LoopHints::FALLBACK) {
        return Err(Declined::SILENTLY);
    }
    site.require_hot(func, cx)?;
    require(tests.runs >= MIN_RUNS * site.entries(), "its invariant test runs too few times for each entry")?;
    let work: f64 =
        site.blocks().iter().map(|&block| site.frequencies.block(block) * size(func, &[block]) as f64).sum();
    require(TEST_COST * tests.runs >= MIN_SHARE_OF_WORK * work, "its invariant test is too small a part of its work")
}

fn split_on(func: &mut Function, cx: &Context<'_>, site: Site<'_>, tests: &Tests) {
    let (subject, bits) = tests.subject;
    let certain = always_executed(func, cx.symbols, site);
    let is_branched_on =
        |&op: &Op| certain.contains(&op) && func.opcode(op).is_terminator() && func.operand(op, 0) == subject;
    let (is_defined, ty) = (tests.ops.iter().any(is_branched_on), func.ty(subject));
    let ops = site.ops(func);
    let expected = func.bits(ty, bits);
    let mut builder = Builder::at(func, site.before(func));
    let mut condition = if is_defined { subject } else { builder.unary(Opcode::Freeze, subject) };
    let is_flag = ty == Type::I1 && bits == 1;
    if !is_flag {
        condition = builder.icmp(IntPredicate::Eq, condition, expected);
    }
    let share = if tests.runs > 0.0 { tests.hits / tests.runs } else { 0.5 };
    let copy = branch_to_copy(func, site, condition, share);
    if is_flag {
        let no = func.bool(false);
        specialize(func, ops.iter().map(|&op| copy.op(op)), subject, no);
    }
    specialize(func, ops, subject, expected);
}

/// Puts `constant` in the place of `subject` in `ops`, and folds the tests that this decides.
pub(super) fn specialize(func: &mut Function, ops: impl IntoIterator<Item = Op>, subject: Value, constant: Value) {
    for op in ops {
        let is_test = matches!(func.opcode(op), Opcode::Branch | Opcode::Switch | Opcode::Select)
            && func.operand(op, 0) == subject;
        for index in 0..func.operands(op).len() {
            if func.operand(op, index) == subject {
                func.set_operand(op, index, constant);
            }
        }
        if is_test {
            fold(func, op);
        }
    }
}

/// Simplifies a test whose condition has become a constant.
fn fold(func: &mut Function, op: Op) {
    let Some(bits) = func.as_bits(func.operand(op, 0)) else { return };
    let index = match (func.opcode(op), func.attr(op)) {
        (Opcode::Select, _) => return func.replace_op(op, func.operand(op, 2 - bits as usize)),
        (_, Attr::Cases(cases)) => cases.iter().position(|&case| case == bits).map_or(0, |case| case + 1),
        _ => 1 - bits as usize,
    };
    func.fold_to_edge(Edge { op, index: index as u32 });
}
