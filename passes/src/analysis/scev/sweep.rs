//! The values that an expression takes while a loop runs.

use super::facts::Range;
use super::{Atom, Comparison, Expr, Facts, Scev, Sign};
use hopt_ir::analysis::Loop;
use hopt_ir::{Block, IntPredicate};

/// The most exits whose counts are tried.
const MAX_EXITS: usize = 4;

/// The iterations in which one block of a loop may run.
pub(crate) struct Sweep<'s, 'a> {
    scev: &'s Scev<'a>,
    lp: Loop,
    /// What is known whenever the block runs.
    pub(crate) facts: Facts<'a>,
    /// Numbers, read as unsigned, that the iteration does not exceed.
    limits: Vec<Expr>,
}

impl<'a> Scev<'a> {
    /// The iterations of the natural loop `lp` in which `block` may run.
    pub(crate) fn sweep(&self, lp: Loop, block: Block) -> Sweep<'_, 'a> {
        let (mut facts, mut limits) = (self.facts(block), Vec::new());
        for exit in self.loops.exit_edges(self.func, lp).take(MAX_EXITS) {
            let Some(trips) = self.exit_count(lp, exit).filter(|trips| trips.preconditions.is_empty()) else {
                continue;
            };
            let test = self.func.source(exit);
            if test != block && self.dominators.dominates(test, block) {
                facts.assume(Comparison::new(trips.count.clone(), IntPredicate::Ne, 0));
                limits.push(&trips.count + -1);
            } else {
                limits.push(trips.count);
            }
        }
        Sweep { scev: self, lp, facts, limits }
    }
}

impl Sweep<'_, '_> {
    /// Pairs of invariants, the lower first, between which `expr` stays in the order of `sign`.
    fn extremes(&self, expr: &Expr, sign: Sign) -> Vec<[Expr; 2]> {
        if self.scev.is_invariant(expr, self.lp) {
            return vec![[expr.clone(), expr.clone()]];
        }
        let Some(affine) = self.scev.affine(expr, self.lp) else { return Vec::new() };
        let Some(step) = affine.step.as_constant() else { return Vec::new() };
        let between = |limit: &Expr| {
            let (first, last) = (affine.start.clone(), affine.at(limit));
            let [low, high] = if step > 0 { [first, last] } else { [last, first] };
            // A walk of less than the whole circle that ends above its start has not wrapped.
            let is_short = self.facts.unsigned_max(limit).checked_mul(step.unsigned_abs()).is_some();
            let is_small = |expr: &Expr| self.facts.range(expr).0 > -(1 << 61) && self.facts.range(expr).1 < 1 << 61;
            let far_from_wrapping = || {
                self.facts.unsigned_max(limit).saturating_mul(step.unsigned_abs()) < 1 << 61
                    && is_small(&affine.start)
                    && (sign == Sign::Signed || self.facts.range(&low).0 >= 0)
            };
            let in_order = || self.facts.proves(&Comparison::new(low.clone(), sign.at_most(), high.clone()));
            (far_from_wrapping() || (is_short && in_order())).then_some([low, high])
        };
        self.limits.iter().filter_map(between).collect()
    }

    /// Whether `expr` only rises, or only falls, in the order of `sign`.
    pub(crate) fn is_monotone(&self, expr: &Expr, sign: Sign) -> bool {
        !self.extremes(expr, sign).is_empty()
    }

    /// The lowest and highest value of `expr`, read as signed.
    pub(crate) fn range(&self, expr: &Expr) -> Range {
        let swept = self.extremes(expr, Sign::Signed).into_iter();
        let swept = swept.map(|[low, high]| (self.facts.range(&low).0, self.facts.range(&high).1));
        swept.fold(self.facts.range(expr), |known, more| (known.0.max(more.0), known.1.min(more.1)))
    }

    /// Whether `comparison` holds in every iteration, or in none.
    pub(crate) fn decide(&self, comparison: &Comparison) -> Option<bool> {
        let holds = |outcome: &bool| self.proves(if *outcome { comparison.clone() } else { comparison.inverse() });
        [true, false].into_iter().find(holds)
    }

    fn proves(&self, goal: Comparison) -> bool {
        let Comparison { predicate, left, right } = goal.ascending();
        let varies = |expr: &Expr| expr.any_atom(&|atom| *atom == Atom::Iteration(self.lp));
        match predicate {
            IntPredicate::Eq => false,
            IntPredicate::Ne => [IntPredicate::Slt, IntPredicate::Sgt]
                .into_iter()
                .any(|strict| self.proves(Comparison::new(left.clone(), strict, right.clone()))),
            _ if !varies(&left) && !varies(&right) => false,
            _ => {
                let (lefts, rights) =
                    (self.extremes(&left, Sign::of(predicate)), self.extremes(&right, Sign::of(predicate)));
                let below =
                    |high: &Expr, low: &Expr| self.facts.proves(&Comparison::new(high.clone(), predicate, low.clone()));
                lefts.iter().any(|[_, high]| rights.iter().any(|[low, _]| below(high, low)))
            }
        }
    }
}
