//! `vectorize`: runs the iterations of an innermost loop side by side.
//!
//! The body becomes a [`Kernel`], a graph without control flow. A plan is a row of stages, each a
//! loop of whole steps or one masked or overlapping step; an interleaved loop is one with more lanes
//! than a register has. The scalar loop stays behind the stages, for the bodies and the entries
//! that they leave. The cost model chooses among all plans by the histogram.

mod apply;
mod chains;
mod idioms;
mod kernel;
mod memory;
mod narrow;
mod partial;
mod plans;
mod prefix;
mod regroup;
mod safety;
pub(crate) mod slp;
mod stages;
mod widen;

pub(crate) use stages::VectorPlan;

use crate::analysis::scev::{Comparison, Expr};
use crate::loops::copy::size;
use crate::loops::copy_header;
use crate::loops::cost::{self, Model, Plan};
use crate::loops::counted::Counted;
use crate::loops::guard::Predicate;
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::loops::trips::MIN_HOT_COUNT;
use crate::loops::version::Guard;
use crate::loops::version::MAX_VERSIONED_SIZE;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use chains::{Role, Roles};
use hopt_ir::{Block, Function, IntPredicate, LoopHints, Opcode};
use idioms::{FoldedSum, folded_sum};
use kernel::Kernel;
use narrow::Widths;
use plans::StageCost;
use rustc_hash::{FxHashMap, FxHashSet};
use safety::{Freedom, Safety};
use stages::{Left, Stage};
use std::cell::RefCell;

pub(crate) static MAX_CHECKS: Parameter =
    Parameter::number("max-vector-alias-checks", 10, [0, 256], "how many pairs of arrays may be checked for overlap");

/// A larger body is not looked at. This also bounds the recursion over its graph.
const MAX_BODY_OPS: usize = 600;
/// How many plans may be put in front of one loop, each for its own counts.
const MAX_DISPATCHES: usize = 3;
/// The share of the entries that are taken to pass the checks.
const PASSING: f64 = 0.98;
/// Checks of whole ranges fail where an array is updated in place, so they must be this much cheaper to be preferred.
const RANGE_CHECK_PENALTY: f64 = 0.5;

/// A loop that can be vectorized, with all that its plans are made from.
pub(crate) struct Vectorizer {
    counted: Counted,
    kernel: Kernel,
    roles: Roles,
    widths: Widths,
    /// For each chain, the idiom that it sums.
    folded: Vec<Option<FoldedSum>>,
    safety: Safety,
    /// For each result of the loop, its value after the last iteration if it is affine.
    last_values: Vec<Option<Expr>>,
    /// Whether the scalar loop must run the last iteration, to compute some other result.
    keeps_last: bool,
    /// The bounds on the count that narrow iteration numbers need.
    limits: Vec<Predicate>,
    /// Whether arrays are checked to be apart altogether, and not just far enough.
    checks_ranges: bool,
    /// The operations that the checks take for each entry.
    check_ops: f64,
    widest_bits: u32,
    narrowest_bits: u32,
    /// The width and the interleaving that the source asks for.
    pragmas: (Option<u32>, Option<u32>),
    stage_costs: RefCell<FxHashMap<(Stage, Left), StageCost>>,
}

pub(crate) static PARAMETERS: &[&Parameter] =
    &[&MAX_CHECKS, &MAX_VERSIONED_SIZE, &cost::MAY_UNROLL, &MIN_HOT_COUNT, &FORCE];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    copy_header::rotate_where(func, cx, |_, site, _| site.is_innermost());
    let mut left_behind: Option<FxHashSet<Block>> = None;
    for _ in 0..MAX_DISPATCHES {
        let mut dispatched = FxHashSet::default();
        for_each_loop(func, cx, Order::InnerFirstLookingOut, |func, site, cx| {
            let is_due = left_behind.as_ref().is_none_or(|headers| headers.contains(&site.header));
            if !is_due || !site.is_innermost() || site.hints(func).contains(LoopHints::REMAINDER) {
                return Err(Declined::SILENTLY);
            }
            let done = vectorize(func, site, cx)?;
            dispatched.insert(site.header);
            Ok(done)
        });
        if dispatched.is_empty() {
            break;
        }
        left_behind = Some(dispatched);
    }
}

fn vectorize(func: &mut Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<String> {
    if !site.hints(func).contains(LoopHints::VECTORIZE) {
        site.require_hot(func, cx)?;
    }
    // Most loops fail here, and so need no model.
    Vectorizer::legal(func, site, cx)?;
    let model = Model::new(func, site, cx, cost::Stage::Vectorizing);
    let choice = model.choose();
    let (Plan::Vector(plan), Ok(vectorizer)) = (&choice.plan, model.vectorizer) else {
        return Err(choice.to_string().into());
    };

    let mut checks = vectorizer.checks(plan);
    let mut guarding = String::new();
    // Checks that stay at this loop need no copy of it: the scalar loop is their fallback.
    match Guard::plan(func, site, cx, &checks, PASSING) {
        _ if checks.is_empty() => {}
        Ok(guard) if guard.copies() && guard.level.lp == site.lp => {
            guarding = format!(", {}", guard.describe(site));
            checks = guard.predicates;
        }
        Ok(guard) => {
            guarding = format!(", {}", guard.describe(site));
            guard.apply(func);
            checks.clear();
        }
        Err(_) => {}
    }
    vectorizer.apply(func, site, plan, &checks);
    let counts = match (plan.least, plan.most) {
        (least, u64::MAX) => format!("{least} or more bodies"),
        (least, most) if least == most => format!("{least} bodies"),
        (least, most) => format!("{least} to {most} bodies"),
    };
    Ok(format!("vectorized for {counts}{guarding}, as: {plan}; {choice}"))
}

impl Vectorizer {
    pub(crate) fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<Self> {
        let hints = site.hints(func);
        require(!hints.contains(LoopHints::NO_VECTORIZE), "a pragma forbids it, or it is vectorized already")?;
        require(site.is_innermost(), "it holds another loop")?;
        require(site.loops.ops(func, site.lp).count() <= MAX_BODY_OPS, "its body is too large")?;
        let counted = Counted::of(func, site)?;
        let kernel = Kernel::new(func, site, cx, &counted)?;
        require(size(func, site.blocks()) != 0 && !kernel.nodes.is_empty(), "it only counts")?;
        let roles = Roles::new(&kernel)?;
        let safety = Safety::new(func, site, cx, &kernel, &counted)?;
        require(
            safety.checked_pairs() as u64 <= cx.param(&MAX_CHECKS),
            "it needs more checks than max-vector-alias-checks",
        )?;
        require(
            safety.checked_pairs() == 0 || !hints.contains(LoopHints::FALLBACK),
            "it runs only after a check has failed",
        )?;

        let (scev, widths) = (site.scev(func), Widths::new(&kernel));
        let results = counted.results(func);
        let is_inside = |value| !site.loops.is_invariant(func, site.lp, value);
        let last_value = |&value: &_| {
            let affine = scev.affine_value(value, site.lp).filter(|_| is_inside(value))?;
            Some(affine.at(&counted.count)).filter(|last| !func.ty(value).is_ptr() || last.base_pointer(func).is_some())
        };
        let last_values: Vec<Option<Expr>> = results.iter().map(last_value).collect();
        let is_chain = |value| kernel.chains.iter().any(|chain| counted.carried[chain.position].0.next == value);
        let keeps_last = results
            .iter()
            .zip(&last_values)
            .any(|(&value, last)| is_inside(value) && last.is_none() && !is_chain(value));
        let narrow_count = Comparison::new(counted.count.clone(), IntPredicate::Ult, i64::from(i32::MAX));
        let needs_limit = !roles.selections.is_empty() && !scev.entry_facts(site.lp).proves(&narrow_count);

        let is_sum = |role: &Role| matches!(role, Role::Reduction(Opcode::Add, _));
        let folded = (kernel.chains.iter().zip(&roles.of_chains))
            .map(|(&chain, role)| is_sum(role).then(|| folded_sum(&kernel, &widths.ranges, chain)).flatten())
            .collect();
        let lane_bits = || {
            let is_data = |&id: &usize| {
                !kernel[id].is_uniform
                    && kernel[id].ty.bits() > 1
                    && (!kernel[id].ty.is_ptr() || kernel[id].memory().is_some())
            };
            (0..kernel.nodes.len()).filter(is_data).map(|id| widths.bits[id])
        };
        let (narrowest_bits, widest_bits) = (lane_bits().min().unwrap_or(32), lane_bits().max().unwrap_or(32));
        let check_ops = |checks: Vec<Predicate>| {
            Guard::plan(func, site, cx, &checks, PASSING).map(|guard| guard.cost_per_entry(site))
        };
        let by_distance = check_ops(safety.distance_checks(&kernel, 2, Freedom::InOrder))?;
        let by_range = check_ops(safety.range_checks()).unwrap_or(f64::INFINITY);
        let attrs = func.loop_attrs(site.header);
        Ok(Self {
            limits: needs_limit.then_some(Predicate::Compare(narrow_count)).into_iter().collect(),
            checks_ranges: by_range + RANGE_CHECK_PENALTY < by_distance,
            check_ops: by_distance.min(by_range + RANGE_CHECK_PENALTY),
            pragmas: attrs.map_or((None, None), |attrs| (attrs.vector_width, attrs.interleave_count)),
            stage_costs: RefCell::default(),
            counted,
            kernel,
            roles,
            widths,
            folded,
            safety,
            last_values,
            keeps_last,
            widest_bits,
            narrowest_bits,
        })
    }
}
