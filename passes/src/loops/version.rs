//! The one way to version a loop under run-time predicates.
//!
//! The guard goes as far out of the nest as its checks can be made, joins a guard that is there
//! already, and leaves out what is known. The original blocks become the fast version, so handles
//! into the loop stay good; the copy is the fallback.

use super::copy::{copy_loop, last_block, require_copyable, size};
use super::guard::{ByteRange, Predicate, build_checks};
use super::site::{Site, Verdict, require};
use super::trips::{scale_histograms, weigh_open_branch};
use crate::analysis::scev::{Atom, Comparison, Expander, Expr, Scev, is_analysed};
use crate::{Context, Parameter};
use hopt_ir::{Block, Builder, CloneMap, Edge, Function, InsertPoint, LoopHints, Op, Opcode, Value};
use std::iter::successors;

pub(crate) static MAX_VERSIONED_SIZE: Parameter =
    Parameter::number("max-version-insns", 300, [0, 1 << 20], "the size of the largest loop or nest that is versioned");

/// How many dominators are searched for guards.
const MAX_DOMINATORS: usize = 32;
/// Checks that pass less often than this get a guard of their own, so as not to spoil another's.
const SHARING_THRESHOLD: f64 = 0.9;

/// Where some checks will be made. Planning changes nothing.
pub(crate) struct Guard<'a> {
    /// The loop in front of which they are made: the visited one, or one around it.
    pub(crate) level: Site<'a>,
    /// What is left to check there.
    pub(crate) predicates: Vec<Predicate>,
    /// The `guard` operation that they join, in which case nothing is copied.
    shared: Option<Op>,
    /// The share of the entries that are expected to pass.
    passing: f64,
}

impl<'a> Guard<'a> {
    /// Plans to check `predicates`, which are invariant in the loop and hold on about `passing` of its entries.
    pub(crate) fn plan(
        func: &Function,
        site: Site<'a>,
        cx: &Context<'_>,
        predicates: &[Predicate],
        passing: f64,
    ) -> Verdict<Self> {
        let mut predicates = unknown_among(func, site, predicates)?;
        let mut level = site;
        let mut shared = sharable_guard(func, level, &predicates).filter(|_| passing >= SHARING_THRESHOLD);
        while let Some(outer) = level.parent().filter(|_| !predicates.is_empty() && shared.is_none()) {
            let Some(hoisted) = hoist(func, level, outer, &predicates) else { break };
            let Ok(hoisted) = unknown_among(func, outer, &hoisted) else { break };
            shared = sharable_guard(func, outer, &hoisted).filter(|_| passing >= SHARING_THRESHOLD);
            let is_rarer = outer.entries() < level.entries() || cx.is_forced();
            if shared.is_none() && !(is_rarer && require_versionable(func, outer, cx).is_ok()) {
                break;
            }
            (level, predicates) = (outer, hoisted);
        }
        // What a guard further out has checked is known in all the loops that it stands in front of.
        while let Some(outer) =
            level.parent().filter(|outer| shared.is_some_and(|guard| !outer.contains(func.block_of(guard))))
        {
            level = outer;
        }
        let guard = Self { level, predicates, shared, passing };
        if guard.copies() {
            require_versionable(func, level, cx)?;
        }
        Ok(guard)
    }

    /// Whether [`Self::apply`] will copy [`Self::level`].
    pub(crate) fn copies(&self) -> bool {
        self.shared.is_none() && !self.predicates.is_empty()
    }

    /// The operations that the checks take for each entry of `site`.
    pub(crate) fn cost_per_entry(&self, site: Site<'_>) -> f64 {
        let checks: u32 = self.predicates.iter().map(Predicate::cost).sum();
        f64::from(checks + u32::from(self.copies()))
            * (self.level.entries() / site.entries().max(f64::MIN_POSITIVE)).min(1.0)
    }

    /// Where the checks are, in words for a remark.
    pub(crate) fn describe(&self, site: Site<'_>) -> String {
        let checks = match self.predicates.len() {
            0 => return "with no new check".to_owned(),
            1 => "1 check".to_owned(),
            count => format!("{count} checks"),
        };
        let guard = if self.shared.is_some() { "an existing guard" } else { "a guard" };
        match site.loops.depth(site.lp) - site.loops.depth(self.level.lp) {
            0 => format!("with {checks} in {guard}"),
            1 => format!("with {checks} in {guard} outside the enclosing loop"),
            levels => format!("with {checks} in {guard} outside {levels} enclosing loops"),
        }
    }

    /// Makes the checks, and returns the fallback if there is a new one.
    ///
    /// The histograms of both versions are shared out and marked approximate. The exit blocks are then
    /// shared with the fallback, so a transform that needs its own splits the exit edges.
    pub(crate) fn apply(&self, func: &mut Function) -> Option<CloneMap> {
        let level = self.level;
        let constants = self.implied_constants(func);
        let fallback = match self.shared {
            _ if self.predicates.is_empty() => None,
            Some(guard) => {
                self.join(func, guard);
                None
            }
            None => {
                let mut expander = Expander::new(func, level.before(func));
                let checks = build_checks(&mut expander, &self.predicates);
                let passes = expander.builder.unary(Opcode::Guard, checks);
                let fallback = branch_to_copy(func, level, passes, self.passing);
                for inner in level.blocks().iter().filter(|&&block| level.loops.headed_by(block).is_some()) {
                    func.loop_attrs_mut(fallback.block(*inner)).hints |= LoopHints::FALLBACK;
                }
                Some(fallback)
            }
        };
        // Copying has reordered the operands of the header's phis.
        for (op, operand, constant) in constants {
            let constant = func.int(func.ty(operand), constant);
            let index = func.operands(op).iter().position(|&other| other == operand);
            index.into_iter().for_each(|index| func.set_operand(op, index, constant));
        }
        fallback
    }

    fn join(&self, func: &mut Function, guard: Op) {
        let old = func.operand(guard, 0);
        let mut expander = Expander::new(func, InsertPoint::Before(guard));
        let new = build_checks(&mut expander, &self.predicates);
        let both = expander.builder.binary(Opcode::And, old, new);
        func.set_operand(guard, 0, both);
        // Entries may now go the other way, so no count on either side is exact any more.
        let branches: Vec<Op> =
            func.users(func.result(guard)).filter(|&op| func.opcode(op) == Opcode::Branch).collect();
        let mut pending: Vec<Block> = branches.iter().map(|&op| func.target(Edge { op, index: 0 })).collect();
        while let Some(block) = pending.pop() {
            scale_histograms(func, [block], 1.0);
            pending.extend(self.level.dominators.children(block));
        }
    }

    /// The operands in the fast version whose values the checks fix.
    fn implied_constants(&self, func: &Function) -> Vec<(Op, Value, i64)> {
        let solve = |predicate: &Predicate| match predicate {
            Predicate::Compare(comparison) => comparison.solve(),
            Predicate::Disjoint(..) => None,
        };
        let solved: Vec<(Atom, i64)> = self.predicates.iter().filter_map(solve).collect();
        if solved.is_empty() {
            return Vec::new();
        }
        let known = |atom: &Atom| match (atom, solved.iter().find(|entry| same_value(&entry.0, atom))?) {
            (&Atom::Value(value, sign), &(_, constant)) => Some(sign.extend(constant, func.ty(value).bits()).into()),
            (_, &(_, constant)) => Some(Expr::from(constant)),
        };
        let (level, scev) = (self.level, self.level.scev(func));
        let mut constants = Vec::new();
        for op in level.loops.ops(func, level.lp) {
            for &operand in func.operands(op) {
                let ty = func.ty(operand);
                if let Some(Comparison { predicate, left, right }) = scev.comparison(level.header, operand) {
                    let sides = left.substitute(&known).as_constant().zip(right.substitute(&known).as_constant());
                    let holds = |(left, right)| predicate.holds((left as u64).into(), (right as u64).into(), 64);
                    constants.extend(sides.map(|sides| (op, operand, i64::from(holds(sides)))));
                    continue;
                }
                let is_candidate = ty.is_int() && is_analysed(ty) && func.as_constant(operand).is_none();
                if is_candidate && level.loops.is_invariant(func, level.lp, operand) {
                    constants
                        .extend(scev.of(operand).substitute(&known).as_constant().map(|value| (op, operand, value)));
                }
            }
        }
        constants
    }
}

fn same_value(first: &Atom, second: &Atom) -> bool {
    first == second || matches!((first, second), (Atom::Value(first, _), Atom::Value(second, _)) if first == second)
}

fn require_versionable(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict {
    require_copyable(func, cx, site.blocks())?;
    require(size(func, site.blocks()) <= cx.param(&MAX_VERSIONED_SIZE), "it is larger than max-version-insns")
}

/// Copies the loop, and enters the original where `condition` holds, which it does on `share` of the entries.
///
/// Each version gets a new preheader, and that share of the histograms.
pub(crate) fn branch_to_copy(func: &mut Function, site: Site<'_>, condition: Value, share: f64) -> CloneMap {
    let entry = site.entry_edge(func);
    let (preheader, initial, loc) = (func.source(entry), func.edge_args(entry), func.loc(entry.op));
    let entries = site.frequencies.count(preheader);
    let second = func.insert_block_after(last_block(func, site));
    let copy = copy_loop(func, site, second);
    let first = func.insert_block_after(preheader);
    func.erase_op(entry.op);
    for (block, header, name) in [(first, site.header, "guarded"), (second, copy.block(site.header), "fallback")] {
        func.set_block_name(block, Some(name.into()));
        Builder::at_end(func, block).located(loc).jump(header, &initial);
    }
    let [taken, _] = Builder::at_end(func, preheader).located(loc).branch(condition, first, second);
    weigh_open_branch(func, taken, share, entries);
    scale_histograms(func, site.blocks().iter().copied(), share);
    scale_histograms(func, site.blocks().iter().map(|&block| copy.block(block)), 1.0 - share);
    site.mark_changed();
    copy
}

/// The `guard` operations that have passed on entry to the loop, innermost first.
fn passed_guards(func: &Function, site: Site<'_>) -> Vec<Op> {
    let dominators = successors(site.dominators.immediate(site.header), |&block| site.dominators.immediate(block));
    let encloses = |block| site.loops.loop_of(block).is_none_or(|lp| site.loops.encloses(lp, site.lp));
    let guard = |block| match *func.predecessors(block) {
        [Edge { op, index: 0 }] if func.opcode(op) == Opcode::Branch => {
            func.defined_by(func.operand(op, 0), Opcode::Guard)
        }
        _ => None,
    };
    dominators.take(MAX_DOMINATORS).filter(|&block| encloses(block)).filter_map(guard).collect()
}

/// A guard of the loop at which `predicates` could be checked too.
fn sharable_guard(func: &Function, site: Site<'_>, predicates: &[Predicate]) -> Option<Op> {
    let guard = *passed_guards(func, site).first()?;
    let is_missing = |atom: &Atom| match *atom {
        Atom::Value(value, _) => {
            func.def_block(value).is_some_and(|block| !site.dominators.is_reachable(block))
                || !site.dominators.is_available(func, value, InsertPoint::Before(guard))
        }
        _ => false,
    };
    let is_usable = site.dominators.is_reachable(func.block_of(guard))
        && func.users(func.result(guard)).count() == 1
        && !predicates.iter().flat_map(Predicate::exprs).any(|expr| expr.any_atom(&is_missing));
    is_usable.then_some(guard)
}

/// Those of `predicates` that are not known to hold on entry to the loop.
pub(crate) fn unknown_among(func: &Function, site: Site<'_>, predicates: &[Predicate]) -> Verdict<Vec<Predicate>> {
    let scev = site.scev(func);
    let (facts, checked) = (scev.entry_facts(site.lp), checked_alternatives(func, site, &scev));
    let mut unknown = Vec::new();
    for predicate in predicates {
        let alternatives = predicate.alternatives();
        let outcomes: Vec<Option<bool>> = alternatives.iter().map(|comparison| facts.decide(comparison)).collect();
        require(outcomes.iter().any(|&outcome| outcome != Some(false)), "a check that it needs would always fail")?;
        let was_checked = checked.iter().any(|pair| pair.iter().all(|comparison| alternatives.contains(comparison)));
        if !outcomes.contains(&Some(true)) && !was_checked && !unknown.contains(predicate) {
            unknown.push(predicate.clone());
        }
    }
    Ok(unknown)
}

/// The pairs of comparisons of which an enclosing guard has found one to hold.
fn checked_alternatives(func: &Function, site: Site<'_>, scev: &Scev<'_>) -> Vec<[Comparison; 2]> {
    let as_address = |atom: &Atom| match *atom {
        Atom::Value(value, _) => func.defined_by(value, Opcode::PtrToInt).map(|cast| scev.of(func.operand(cast, 0))),
        _ => None,
    };
    let comparison = |condition| {
        let Comparison { predicate, left, right } = scev.comparison(site.header, condition)?;
        Some(Comparison::new(left.substitute(&as_address), predicate, right.substitute(&as_address)).ascending())
    };
    let (mut pending, mut pairs) = (passed_guards(func, site), Vec::new());
    for _ in 0..4 * MAX_DOMINATORS {
        let Some(op) = pending.pop() else { break };
        match (func.opcode(op), func.operands(op)) {
            (Opcode::Guard | Opcode::And, parts) => pending.extend(parts.iter().filter_map(|&part| func.def_op(part))),
            (Opcode::Or, &[first, second]) => {
                pairs.extend(comparison(first).zip(comparison(second)).map(<[_; 2]>::from))
            }
            _ => {}
        }
    }
    pairs
}

/// Predicates on entry to `outer` that imply `predicates` on every entry to `inner`, which lies directly in it.
fn hoist(func: &Function, inner: Site<'_>, outer: Site<'_>, predicates: &[Predicate]) -> Option<Vec<Predicate>> {
    let scev = outer.scev(func);
    let widen = |atom: &Atom| match *atom {
        Atom::Value(value, sign) => Some(scev.seen_from(inner.header, value, Some(sign))),
        _ => None,
    };
    let invariant = |expr: &Expr| Some(expr.substitute(&widen)).filter(|expr| scev.is_invariant(expr, outer.lp));
    let mut hoisted = Vec::new();
    // The bytes that a range covers over all iterations of the outer loop.
    let sweep = |range: &ByteRange, hoisted: &mut Vec<Predicate>| {
        if let (Some(start), Some(end)) = (invariant(&range.start), invariant(&range.end)) {
            return Some(ByteRange { start, end });
        }
        let trips = outer.exit_edges(func).into_iter().find_map(|exit| scev.exit_count(outer.lp, exit))?;
        hoisted.extend(trips.preconditions.into_iter().map(Predicate::Compare));
        let facts = scev.entry_facts(outer.lp);
        let mut swept = |end: &Expr| {
            let (range, needed) =
                ByteRange::swept(&scev.affine(&end.substitute(&widen), outer.lp)?, 0, &trips.count, &facts);
            hoisted.extend(needed);
            Some(range)
        };
        Some(ByteRange { start: swept(&range.start)?.start, end: swept(&range.end)?.end })
    };
    for predicate in predicates {
        let predicate = match predicate {
            Predicate::Compare(Comparison { predicate, left, right }) => {
                Predicate::Compare(Comparison::new(invariant(left)?, *predicate, invariant(right)?))
            }
            Predicate::Disjoint(first, second) => {
                // Parts of one array that are apart in each iteration are seldom apart over all of them.
                let base = |range: &ByteRange| range.start.substitute(&widen).base_pointer(func);
                let is_fixed = predicate.exprs().into_iter().all(|expr| invariant(expr).is_some());
                (is_fixed || base(first).zip(base(second)).is_some_and(|(first, second)| first != second))
                    .then_some(())?;
                Predicate::Disjoint(sweep(first, &mut hoisted)?, sweep(second, &mut hoisted)?)
            }
        };
        hoisted.push(predicate);
    }
    Some(hoisted)
}
