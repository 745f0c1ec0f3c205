//! `interchange`, `tile`, `unroll-jam` and `optimize-nests`: one search for a schedule, with different moves allowed.

use super::driver::{Root, for_each_nest};
use super::guard::NestGuard;
use super::model::{Model, return_to_memory};
use super::schedule::{Extents, Freedom, Recipe, Search, emit};
use crate::analysis::dependence::system::Solver;
use crate::analysis::scev::Comparison;
use crate::loops::cost::MAY_VECTORIZE;
use crate::loops::guard::Predicate;
use crate::loops::site::{Declined, Verdict, require};
use crate::loops::trips::MIN_HOT_COUNT;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::analysis::{Loop, Loops};
use hopt_ir::{Function, IntPredicate};

static BUDGET: Parameter = Parameter::number(
    "max-schedule-steps",
    150_000,
    [0, 1 << 40],
    "the steps of the solver that the search for one nest's schedule may take",
);
static MAX_SIZE: Parameter =
    Parameter::number("max-nest-insns", 400, [0, 1 << 20], "the size of the largest code that a nest may become");
static MIN_COUNT: Parameter = Parameter::number(
    "min-nest-count",
    17,
    [0, 1 << 20],
    "the count of an innermost loop below which its nest keeps its order",
);
static INTERCHANGE: Parameter = Parameter::switch("may-interchange", true, "a schedule may change the order of loops");
static TILE: Parameter = Parameter::switch("may-tile", true, "a schedule may tile, skew and split loops");
static JAM: Parameter = Parameter::switch("may-jam", true, "a schedule may unroll and jam loops");

pub(crate) static PARAMETERS: &[&Parameter] = &[&BUDGET, &MAX_SIZE, &MIN_COUNT, &MAY_VECTORIZE, &MIN_HOT_COUNT, &FORCE];
pub(crate) static ALL_PARAMETERS: &[&Parameter] =
    &[&INTERCHANGE, &TILE, &JAM, &BUDGET, &MAX_SIZE, &MIN_COUNT, &MAY_VECTORIZE, &MIN_HOT_COUNT, &FORCE];

/// How much faster a schedule must be expected to be.
const MIN_GAIN: f64 = 1.2;
/// The cycles of one check of the guard.
const CHECK_CYCLES: f64 = 3.0;
/// A loop that becomes innermost is checked to run this often, if it is expected to.
const MIN_SUNK_COUNT: u64 = 8;
/// Short loops around each other are short as a whole up to this many times `min-nest-count`.
const MAX_WINDOW: f64 = 4.0;

pub(crate) fn interchange(func: &mut Function, cx: &mut Context<'_>) {
    run(func, cx, [true, false, false]);
}

pub(crate) fn tile(func: &mut Function, cx: &mut Context<'_>) {
    run(func, cx, [true, true, false]);
}

pub(crate) fn unroll_jam(func: &mut Function, cx: &mut Context<'_>) {
    run(func, cx, [false, false, true]);
}

pub(crate) fn optimize(func: &mut Function, cx: &mut Context<'_>) {
    run(func, cx, [&INTERCHANGE, &TILE, &JAM].map(|switch| cx.is_on(switch)));
}

fn run(func: &mut Function, cx: &mut Context<'_>, [interchange, tile, jam]: [bool; 3]) {
    let (may_vectorize, max_size) = (cx.is_on(&MAY_VECTORIZE), cx.param(&MAX_SIZE));
    let freedom = Freedom { interchange, tile, jam, may_vectorize, max_size };
    let is_nest = |_: &Function, loops: &Loops, lp: Loop| !loops.is_innermost(lp);
    for_each_nest(func, cx, is_nest, |func, root, cx| reschedule(func, root, cx, freedom));
}

fn reschedule(func: &mut Function, root: Root<'_>, cx: &Context<'_>, freedom: Freedom) -> Verdict<String> {
    if root.site.is_innermost() {
        return Err(Declined::SILENTLY);
    }
    root.site.require_hot(func, cx)?;
    return_to_memory(func, root, cx);
    let solver = Solver::new(cx.param(&BUDGET));
    let within_budget = || require(!solver.is_exhausted(), "the search takes more steps than max-schedule-steps");
    let model = Model::new(func, root.site, cx.symbols, &solver);
    within_budget()?;
    let model = model?;

    let extents = Extents::new(&model, func);
    let mut search = Search::new(&model, func, &extents, cx.target(), &solver, freedom);
    let statement = search.hottest_statement().ok_or(Declined::SILENTLY)?;
    let hottest = *model.statements[statement].loops.last().ok_or(Declined::SILENTLY)?;
    let min_count = cx.param(&MIN_COUNT);
    require(cx.is_forced() || !is_short(&model, &extents, statement, min_count as f64), "its innermost loop is short")?;
    let found = if cx.is_forced() { search.any(func.all_ops().len()) } else { search.best() };
    let Some(choice) = found else {
        within_budget()?;
        require(!search.met_dependence, "each schedule that is better reverses a dependence")?;
        return Err("no schedule is better than its own".into());
    };

    let mut predicates = model.predicates.clone();
    if !cx.is_forced() {
        predicates.extend(count_checks(&model, &extents, &choice.recipe, (hottest, min_count)));
    }
    let guard = NestGuard::plan(func, root.site, &predicates)?;
    let gain = search.baseline() / (choice.cycles + CHECK_CYCLES * guard.predicates.len() as f64);
    if !cx.is_forced() && gain < MIN_GAIN {
        within_budget()?;
        return Err(format!("the best schedule would be only {gain:.2} times as fast").into());
    }

    let moves = choice.recipe.describe(&model, func);
    guard.apply(func, &[root.op]);
    emit(func, root, &model, &extents, &choice);
    let expectation = if cx.is_forced() { String::new() } else { format!("; expected to be {gain:.1} times as fast") };
    Ok(format!("{moves}{}{expectation}", guard.describe()))
}

/// Whether the statement is better left to `version-hist` and the vectorizer.
///
/// A floating-point sum over a large window of short loops is not: they can neither flatten nor reorder it.
fn is_short(model: &Model, extents: &Extents, statement: usize, min_count: f64) -> bool {
    let counts = || model.statements[statement].loops.iter().rev().map(|&source| extents.counts[source]);
    let window: f64 = counts().take_while(|&count| count < min_count).product();
    let is_float = model.references_of(statement).any(|(_, reference)| reference.writes && reference.ty.is_float());
    let is_large_window = is_float && window > MAX_WINDOW * min_count && counts().any(|count| count >= min_count);
    counts().next().is_some_and(|count| count < min_count) && !is_large_window
}

/// The checks that send the entries with short loops to the source's order, which later passes fit to such counts.
fn count_checks(model: &Model, extents: &Extents, recipe: &Recipe, hottest: (usize, u64)) -> Vec<Predicate> {
    let sunk = recipe.sinks.iter().map(|&source| (source, MIN_SUNK_COUNT));
    let check = |(source, least): (usize, u64)| {
        let source = &model.space.loops[source];
        let longest = model.space.highest(&(&(&source.last - &source.first) + 1), &source.path)?;
        Some(Predicate::Compare(Comparison::new(longest, IntPredicate::Sge, least as i64)))
    };
    let expected = sunk.chain([hottest]).filter(|&(source, least)| extents.counts[source] >= least as f64);
    expected.filter_map(check).collect()
}
