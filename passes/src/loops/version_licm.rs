//! Versions a loop on checks that its invariant accesses overlap none of the others, and then
//! hoists and promotes them in the version that passes. After Nema, *Loop Versioning For LICM*.
//!
//! A bound or base pointer that the loop loads is read once in front of it, and the ranges are
//! computed as if it stayed the same. If they show that no store reaches it, then by induction it does.

use super::execution::runs_each_iteration;
use super::guard::{ByteRange, Predicate};
use super::licm::{self, Independent, LoopMemory};
use super::repeats::if_changed;
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::MIN_HOT_COUNT;
use super::version::{Guard, MAX_VERSIONED_SIZE};
use crate::analysis::alias::Aliases;
use crate::analysis::scev::{Affine, Atom, Expr, Facts, Scev, TripCount};
use crate::manager::FORCE;
use crate::scalar::dce::delete_dead_code;
use crate::{Context, Parameter};
use hopt_ir::{Attr, Block, CloneMap, Edge, Effects, Function, LoopHints, Op, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

static INVARIANT_PERCENT: Parameter = Parameter::number(
    "version-licm-invariant-prcnt",
    25,
    [0, 100],
    "the share of a loop's loads and stores that must become invariant",
);
static MAX_CHECKS: Parameter =
    Parameter::number("version-licm-max-checks", 8, [0, 256], "the most pairs of ranges that are compared");

pub(crate) static PARAMETERS: &[&Parameter] =
    &[&INVARIANT_PERCENT, &MAX_CHECKS, &licm::MAX_ACCESSES, &MAX_VERSIONED_SIZE, &MIN_HOT_COUNT, &FORCE];

/// How often the ranges are expected to be apart.
const PASSING: f64 = 0.97;
/// What an iteration saves by one load, in operations.
const LOAD_SAVING: f64 = 1.0;
/// The same for a store, which also puts its cell's forwarding delay between iterations.
const STORE_SAVING: f64 = 3.0;
/// What an entry saves, on average, once its count is known on entry.
const COUNT_SAVING: f64 = 16.0;
/// An index that is not affine is still bounded if it can span no more bytes than this.
const MAX_TABLE_BYTES: i128 = 1 << 20;

/// What versioning would achieve, and what it must check.
struct Plan {
    /// The loads and stores that would leave the loop.
    freed: Vec<Op>,
    /// The accesses that the checks tell apart.
    pairs: Vec<[Op; 2]>,
    /// The operations that are invariant if the checks pass, each after its operands.
    assumed: Vec<Op>,
    predicates: Vec<Predicate>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let aliases = Aliases::new(cx.symbols);
    let mut versioned = FxHashMap::<Block, Independent>::default();
    let before = cx.changes(func);
    for_each_loop(func, cx, Order::InnerFirstLookingOut, |func, site, cx| {
        if !site.is_innermost() || site.hints(func).contains(LoopHints::FALLBACK) {
            return Err(Declined::SILENTLY);
        }
        if_changed(func, site, cx, "version", |func| {
            let plan = legal(func, cx, site, &aliases)?;
            let saving = is_promising(func, cx, site, &plan)?;
            let predicates = preload(func, site, &plan);
            let guard = Guard::plan(func, site, cx, &predicates, PASSING)?;
            require(
                cx.is_forced() || saving > guard.cost_per_entry(site),
                "the loop is too short to pay for the checks",
            )?;
            let place = guard.describe(site);
            guard.apply(func);
            versioned.insert(site.header, plan.pairs.into_iter().collect());
            Ok(format!("versioned to make {} of its loads and stores invariant, {place}", plan.freed.len()))
        })
    });
    if !versioned.is_empty() {
        licm::move_invariants(func, cx, |site| versioned.get(&site.header).cloned());
    }
    if cx.changes(func) != before {
        delete_dead_code(func, cx.symbols);
    }
}

fn legal(func: &Function, cx: &Context<'_>, site: Site<'_>, aliases: &Aliases<'_>) -> Verdict<Plan> {
    let memory = LoopMemory::new(func, cx, site, aliases, Independent::default());
    let mut rejected = FxHashSet::default();
    let mut obstacle = Declined::SILENTLY;
    // Giving up on one load may make the addresses of others unknown.
    loop {
        let assumed = assumed_invariant(func, site, &memory, &rejected);
        let values: Vec<Value> = assumed.iter().map(|&op| func.result(op)).collect();
        let is_invariant = |pointer| site.is_invariant(func, pointer) || values.contains(&pointer);
        let is_candidate = |&op: &Op| match func.accessed(op) {
            Some((pointer, _)) if func.opcode(op) == Opcode::Store => {
                is_invariant(pointer) && func.is_simple(op) && memory.may_run_early(func, op) && !rejected.contains(&op)
            }
            Some(_) => assumed.contains(&op),
            None => false,
        };
        let candidates: Vec<Op> = site.ops(func).into_iter().filter(is_candidate).collect();
        if candidates.is_empty() {
            return Err(obstacle);
        }
        let ranges = Ranges::new(func, site, site.scev(func).assuming_invariant(values.clone()));
        let mut plan = Plan { freed: Vec::new(), pairs: Vec::new(), assumed, predicates: Vec::new() };
        let known = rejected.len();
        for &access in &candidates {
            match rivals(func, &memory, &ranges, access) {
                Ok(rivals) if rivals.is_empty() => {}
                Ok(rivals) => {
                    plan.freed.push(access);
                    plan.pairs.extend(rivals.into_iter().map(|rival| [access, rival]));
                }
                Err(declined) => {
                    obstacle = declined;
                    rejected.insert(access);
                }
            }
        }
        if rejected.len() == known {
            plan.predicates = ranges.separate(&plan.pairs);
            return if plan.freed.is_empty() { Err(obstacle) } else { Ok(plan) };
        }
    }
}

/// The most operations that are taken to be invariant.
const MAX_ASSUMED: usize = 48;

/// The operations that are invariant unless a store reaches one of their loads, and that may run in front of the loop.
fn assumed_invariant(func: &Function, site: Site<'_>, memory: &LoopMemory<'_>, rejected: &FxHashSet<Op>) -> Vec<Op> {
    let mut assumed = Vec::new();
    // For each result, whether reading it early is sure to give what the first iteration sees.
    let mut is_current = FxHashMap::<Value, bool>::default();
    let mut earlier = FxHashSet::default();
    for op in site.loops.ops(func, site.lp) {
        earlier.insert(op);
        let inputs = || func.operands(op).iter().filter(|&&operand| !site.is_invariant(func, operand));
        if rejected.contains(&op)
            || assumed.len() == MAX_ASSUMED
            || !inputs().all(|input| is_current.contains_key(input))
        {
            continue;
        }
        let mut current = inputs().all(|input| is_current[input]);
        let is_load = func.opcode(op) == Opcode::Load && func.is_simple(op);
        let is_safe = memory.cannot_trap(func, op) || (current && memory.may_run_early(func, op));
        if !is_safe || !(is_load || memory.is_pure(func, op)) {
            continue;
        }
        if is_load {
            let place = memory.place_of(func, op);
            let writers = memory.conflicts(func, op, &place, Effects::WRITES);
            let writers: Option<Vec<Op>> = writers.map(Iterator::collect);
            // A load of a cell that the loop updates is promoted with it, and is no invariant.
            let is_updated = |writers: &[Op]| writers.iter().any(|&writer| is_same_cell(func, memory, op, writer));
            let Some(writers) = writers.filter(|writers| !is_updated(writers)) else { continue };
            current &= !writers.iter().any(|writer| earlier.contains(writer));
        }
        assumed.push(op);
        is_current.insert(func.result(op), current);
    }
    assumed
}

fn is_same_cell(func: &Function, memory: &LoopMemory<'_>, first: Op, second: Op) -> bool {
    let address = |op| memory.place_of(func, op).address;
    let ty = |op| func.accessed(op).filter(|_| func.is_simple(op)).map(|access| access.1);
    ty(second).is_some() && ty(first) == ty(second) && address(first).distance_from(&address(second)) == Some(0)
}

/// The accesses that `access` must be told apart from: the writes, and for a store also the reads.
fn rivals(func: &Function, memory: &LoopMemory<'_>, ranges: &Ranges<'_>, access: Op) -> Verdict<Vec<Op>> {
    let place = memory.place_of(func, access);
    let effects = [Effects::WRITES, Effects::READS];
    let mut rivals = Vec::new();
    for &effect in &effects[..if func.opcode(access) == Opcode::Store { 2 } else { 1 }] {
        let others =
            memory.conflicts(func, access, &place, effect).ok_or("it has more than licm-max-accesses accesses")?;
        for other in others.filter(|&other| !is_same_cell(func, memory, access, other)) {
            require(func.accessed(other).is_some(), "a call or block operation may touch what is invariant")?;
            require(func.is_simple(other), "a volatile or atomic access may touch what is invariant")?;
            let (own, theirs) = (ranges.of(access)?.0, ranges.of(other)?.0);
            let fails = |comparison| ranges.facts.decide(comparison) == Some(false);
            require(
                !Predicate::Disjoint(own, theirs).alternatives().iter().all(fails),
                "the accesses are known to overlap",
            )?;
            rivals.push(other);
        }
    }
    Ok(rivals)
}

/// The bytes that accesses touch over one run of the loop.
struct Ranges<'a> {
    func: &'a Function,
    site: Site<'a>,
    scev: Scev<'a>,
    facts: Facts<'a>,
    /// A count that the loop does not exceed.
    trips: Option<TripCount>,
}

impl<'a> Ranges<'a> {
    fn new(func: &'a Function, site: Site<'a>, scev: Scev<'a>) -> Self {
        let counts = site.exit_edges(func).into_iter().rev().take(4).filter_map(|exit| scev.exit_count(site.lp, exit));
        let trips = counts.min_by_key(|trips| trips.preconditions.len());
        Self { func, site, facts: scev.entry_facts(site.lp), scev, trips }
    }

    /// The range of a load or store, and what must hold for it to be right.
    fn of(&self, access: Op) -> Verdict<(ByteRange, Vec<Predicate>)> {
        let (pointer, ty) = self.func.accessed(access).expect("it is a load or store");
        let address = self.scev.seen_from(self.func.block_of(access), pointer, None);
        let fixed = |start: &Expr, bytes: i64| Ok((ByteRange { start: start.clone(), end: start + bytes }, Vec::new()));
        match self.scev.affine(&address, self.site.lp) {
            Some(Affine { start, step }) if step == 0.into() => fixed(&start, ty.bytes() as i64),
            Some(affine) => {
                let trips = self.trips.as_ref().ok_or("its count is not known on entry")?;
                let (range, mut needed) = ByteRange::swept(&affine, ty.bytes(), &trips.count, &self.facts);
                needed.extend(trips.preconditions.iter().cloned().map(Predicate::Compare));
                Ok((range, needed))
            }
            None => {
                let is_fixed = |term: &&_| self.scev.is_invariant(&Expr::sum([Clone::clone(*term)], 0), self.site.lp);
                let base = Expr::sum(address.terms().iter().filter(is_fixed).cloned(), address.offset());
                let (low, high) = self.facts.range(&(&address - &base));
                require(
                    -MAX_TABLE_BYTES < low && high < MAX_TABLE_BYTES,
                    "the range of an access is not known on entry",
                )?;
                fixed(&(&base + low as i64), (high - low) as i64 + ty.bytes() as i64)
            }
        }
    }

    /// The checks that tell the `pairs` apart. Neighbouring ranges are checked together where that is enough.
    fn separate(&self, pairs: &[[Op; 2]]) -> Vec<Predicate> {
        let (mut checks, mut predicates) = (Vec::<[ByteRange; 2]>::new(), Vec::new());
        for pair in pairs {
            let [first, second] = pair.map(|access| {
                let (range, needed) = self.of(access).expect("the range was computed before");
                predicates.extend(needed);
                range
            });
            let widen = |check: &[ByteRange; 2], first, second| Some([check[0].union(first)?, check[1].union(second)?]);
            let joined = checks.iter().enumerate().find_map(|(index, check)| {
                let wider = widen(check, &first, &second).or_else(|| widen(check, &second, &first))?;
                let same_base = wider[0].start.base_pointer(self.func) == wider[1].start.base_pointer(self.func);
                (!same_base || wider == *check).then_some((index, wider))
            });
            match joined {
                Some((index, wider)) => checks[index] = wider,
                None => checks.push([first, second]),
            }
        }
        predicates.extend(checks.into_iter().map(|[first, second]| Predicate::Disjoint(first, second)));
        predicates
    }
}

/// Applies the thresholds, and gives the operations that an entry of the loop would save.
fn is_promising(func: &Function, cx: &Context<'_>, site: Site<'_>, plan: &Plan) -> Verdict<f64> {
    let checks = plan.predicates.iter().filter(|predicate| matches!(predicate, Predicate::Disjoint(..))).count();
    require(checks as u64 <= cx.param(&MAX_CHECKS), "it needs more than version-licm-max-checks checks")?;
    site.require_hot(func, cx)?;
    let accesses: Vec<Op> = site.ops(func).into_iter().filter(|&op| func.accessed(op).is_some()).collect();
    let leaves = |&&op: &&Op| plan.freed.iter().any(|&freed| freed == op || func.accessed(freed) == func.accessed(op));
    let invariant: Vec<Op> = accesses.iter().filter(leaves).copied().collect();
    // A bound in a register makes the count known on entry, which opens the loop to every other transform.
    let is_bound = |exit: &Edge| {
        let test = func.operands(exit.op).first().and_then(|&condition| func.def_op(condition));
        test.is_some_and(|test| {
            func.operands(test).iter().any(|&side| func.def_op(side).is_some_and(|op| plan.assumed.contains(&op)))
        })
    };
    let frees_count = site.bottom_exit(func).as_ref().is_some_and(is_bound);
    let enough = frees_count || 100 * invariant.len() as u64 >= cx.param(&INVARIANT_PERCENT) * accesses.len() as u64;
    require(enough || cx.is_forced(), "too few of its loads and stores would become invariant")?;
    let saving = |&op: &Op| {
        let share =
            if runs_each_iteration(func, site, func.block_of(op)) { 1.0 } else { site.share_of(func.block_of(op)) };
        share * if func.opcode(op) == Opcode::Store { STORE_SAVING } else { LOAD_SAVING }
    };
    // The first iteration's accesses only move.
    Ok(invariant.iter().map(saving).sum::<f64>() * site.trips(func).histogram.mean()
        + if frees_count { COUNT_SAVING } else { 0.0 })
}

/// Computes the assumed invariants in front of the loop, and gives the predicates in terms of those copies.
fn preload(func: &mut Function, site: Site<'_>, plan: &Plan) -> Vec<Predicate> {
    let mut early = CloneMap::default();
    for &op in &plan.assumed {
        let copy = func.clone_op(op, site.before(func), &mut early);
        if let Attr::Access(access) = func.attr_mut(copy) {
            access.align = 1;
        }
    }
    let moved = |atom: &Atom| match *atom {
        Atom::Value(value, sign) => Some(Atom::Value(early.value(value), sign).into()),
        _ => None,
    };
    plan.predicates.iter().map(|predicate| predicate.map(|expr| expr.substitute(&moved))).collect()
}
