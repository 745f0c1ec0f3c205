//! The iterations in which a block runs, and the bytes that an access sweeps in them.

use super::{Nest, exact};
use crate::analysis::scev::{Affine, Atom, Comparison, Expr, Facts, Sign, TripCount};
use crate::loops::guard::{ByteRange, Predicate};
use hopt_ir::analysis::Loop;
use hopt_ir::{Block, IntPredicate, Opcode, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::iter::successors;

/// How many dominators are searched for conditions.
const MAX_DOMINATORS: usize = 32;
/// How many conditions are taken apart.
const MAX_CONDITIONS: usize = 32;
/// The sweeps of all levels can be added up if each stays below this.
const MAX_SWEEP: i64 = 1 << 58;

/// What holds whenever a block runs.
pub(super) struct Domain<'a> {
    pub(super) block: Block,
    pub(super) facts: Facts<'a>,
    /// `first + margin <= second`, as integers.
    pub(super) inequalities: Vec<(Expr, i64, Expr)>,
    limits: Vec<Limit>,
    ranges: RefCell<FxHashMap<Vec<Atom>, (i128, i128)>>,
}

/// How far one of the loops around the block goes.
struct Limit {
    lp: Loop,
    trips: TripCount,
    /// One if the loop is left before the block, so that it does not run in iteration `trips`.
    margin: i64,
}

impl<'a> Domain<'a> {
    pub(super) fn new(nest: &Nest<'a>, block: Block, assumptions: &[Comparison]) -> Self {
        let mut facts = nest.scev.facts(block);
        assumptions.iter().for_each(|assumption| facts.assume(assumption.clone()));
        let limits = nest.loops_around(block).into_iter().filter_map(|lp| Limit::new(nest, lp, block)).collect();
        let mut domain = Self { block, facts, inequalities: Vec::new(), limits, ranges: RefCell::default() };
        domain.add_limits();
        domain.add_conditions(nest);
        domain
    }

    /// The lowest and highest value of a product.
    pub(super) fn range(&self, atoms: &[Atom]) -> (i128, i128) {
        *self.ranges.borrow_mut().entry(atoms.to_vec()).or_insert_with(|| exact::product_range(&self.facts, atoms))
    }

    /// The expressions that the loops' counts depend on.
    pub(super) fn counts(&self) -> impl Iterator<Item = &Expr> {
        self.limits.iter().map(|limit| &limit.trips.count)
    }

    fn add_limits(&mut self) {
        for Limit { lp, trips, margin } in &self.limits {
            let (low, high) = self.facts.range(&trips.count);
            if low < 0 || !trips.preconditions.iter().all(|precondition| self.facts.proves(precondition)) {
                continue;
            }
            let iteration = Expr::from(Atom::Iteration(*lp));
            if exact::fits(&self.facts, &trips.count) {
                self.inequalities.push((iteration.clone(), *margin, trips.count.clone()));
            }
            self.facts.assume(Comparison::new(iteration, IntPredicate::Sle, high.min(exact::MAX_ITERATIONS) as i64));
        }
    }

    fn add_conditions(&mut self, nest: &Nest<'a>) {
        let func = nest.func;
        let mut pending = Vec::new();
        for above in successors(Some(self.block), |&block| nest.dominators.immediate(block)).take(MAX_DOMINATORS) {
            let region = func.region_of(above);
            let owner = func.region_owner(region).filter(|_| func.region_entry(region) == above);
            match (func.predecessors(above), owner.map(|op| (op, func.opcode(op)))) {
                ([edge], _) if func.opcode(edge.op) == Opcode::Branch => {
                    pending.push((func.operand(edge.op, 0), edge.index == 0))
                }
                (_, Some((op, Opcode::If))) => pending.push((func.operand(op, 0), func.regions(op)[0] == region)),
                (_, Some((op, Opcode::For))) => {
                    self.add_comparison(nest, func.block_args(above)[0], IntPredicate::Slt, func.operand(op, 1));
                }
                _ => {}
            }
        }
        for position in 0..MAX_CONDITIONS {
            let Some(&(condition, holds)) = pending.get(position) else { break };
            if let Some((predicate, left, right)) = func.as_icmp(condition) {
                self.add_comparison(nest, left, if holds { predicate } else { predicate.inverse() }, right);
            } else if let Some(op) = func.def_op(condition)
                && matches!((func.opcode(op), holds), (Opcode::And | Opcode::Guard, true) | (Opcode::Or, false))
            {
                pending.extend(func.operands(op).iter().map(|&part| (part, holds)));
            }
        }
    }

    fn add_comparison(&mut self, nest: &Nest<'a>, left: Value, predicate: IntPredicate, right: Value) {
        use std::cmp::Ordering::{Equal, Greater, Less};
        let (ty, sign) = (nest.func.ty(left), Sign::of(predicate));
        let integer = |value| {
            let expr = (ty.is_int() && ty.bits() <= 64).then(|| nest.scev.extended(value, sign))?;
            (exact::never_wraps(nest, value) || exact::fits(&self.facts, &expr)).then_some(expr)
        };
        let (Some(left), Some(right)) = (integer(left), integer(right)) else { return };
        for (excluded, low, high) in [(Greater, &left, &right), (Less, &right, &left)] {
            let reads_as_signed = || sign == Sign::Signed || ty.bits() < 64 || self.facts.range(high).0 >= 0;
            if !predicate.accepts(excluded) && reads_as_signed() {
                self.inequalities.push((low.clone(), i64::from(!predicate.accepts(Equal)), high.clone()));
            }
        }
    }

    /// All that `bytes` at `address` touch in the nest, and what must hold on entry for that to be so.
    pub(super) fn sweep(&self, nest: &Nest<'a>, address: &Expr, bytes: u64) -> Option<(ByteRange, Vec<Predicate>)> {
        let on_entry = nest.scev.entry_facts(nest.root);
        let (mut base, mut sweeps, mut needed) = (address.clone(), Vec::new(), Vec::new());
        for Limit { lp, trips, margin } in &self.limits {
            let (rest, step) = base.split(&Atom::Iteration(*lp));
            if step != 0.into() {
                let moving = Affine { start: 0.into(), step };
                needed.extend(trips.preconditions.iter().cloned().map(Predicate::Compare));
                needed.extend(ByteRange::swept(&moving, 0, &trips.count, &on_entry).1);
                sweeps.push(ByteRange::swept(&moving, 0, &(&trips.count + -margin), &on_entry).0);
            }
            base = rest;
        }
        let mut range = ByteRange { end: &base + bytes as i64, start: base };
        for sweep in &sweeps {
            let bound = Comparison::new(&sweep.end - &sweep.start, IntPredicate::Sle, MAX_SWEEP);
            needed.extend((sweeps.len() > 1 && !on_entry.proves(&bound)).then_some(Predicate::Compare(bound)));
            range = ByteRange { start: &range.start + &sweep.start, end: &range.end + &sweep.end };
        }
        let mut exprs = needed.iter().flat_map(Predicate::exprs).chain([&range.start, &range.end]);
        exprs.all(|expr| nest.is_invariant(expr)).then(|| (range.clone(), needed.clone()))
    }
}

impl Limit {
    fn new(nest: &Nest<'_>, lp: Loop, block: Block) -> Option<Self> {
        if nest.loops.op(lp).is_some() {
            return Some(Self { lp, trips: nest.scev.trip_count(lp)?, margin: 1 });
        }
        nest.loops.exit_edges(nest.func, lp).find_map(|exit| {
            let test = nest.func.source(exit);
            let margin = i64::from(test != block && nest.dominators.dominates(test, block));
            Some(Self { lp, trips: nest.scev.exit_count(lp, exit)?, margin })
        })
    }
}
