//! What the branches that lead to a block say about expressions.

use super::{Atom, Comparison, Expr, Scev, Sign, Term, remembered};
use hopt_ir::{Block, Function, IntPredicate, Opcode, Type};
use std::cell::OnceCell;
use std::iter::successors;
use std::rc::Rc;

/// How many dominators are searched for branches.
const MAX_DOMINATORS: usize = 32;
/// How many conditions are taken apart.
const MAX_CONDITIONS: usize = 64;

/// The lowest and highest value of an expression, read as signed.
pub(crate) type Range = (i128, i128);

const ANY: Range = (i64::MIN as i128, i64::MAX as i128);

/// Comparisons that hold, unless what they speak of is poison.
#[derive(Clone)]
pub(crate) struct Facts<'a> {
    func: &'a Function,
    known: Vec<Rc<Fact>>,
}

/// One comparison, with what follows from it once that has been asked for.
struct Fact {
    /// Without `>` and `>=`.
    comparison: Comparison,
    difference: OnceCell<Expr>,
    /// The ranges that it gives to its left side, its right side and their difference.
    bounds: OnceCell<[Option<Range>; 3]>,
}

impl Fact {
    /// The right side less the left.
    fn difference(&self) -> &Expr {
        self.difference.get_or_init(|| &self.comparison.right - &self.comparison.left)
    }

    fn mentions(&self, term: &Term) -> bool {
        let Comparison { left, right, .. } = &self.comparison;
        [left, right].into_iter().any(|side| side.terms().iter().any(|own| own.atoms == term.atoms))
    }
}

impl<'a> Scev<'a> {
    /// What is known on entry to `block`.
    pub(crate) fn facts(&self, block: Block) -> Facts<'a> {
        remembered(&self.facts, block, || self.gather_facts(block))
    }

    fn gather_facts(&self, block: Block) -> Facts<'a> {
        let func = self.func;
        let mut pending = Vec::new();
        for dominator in successors(Some(block), |&block| self.dominators.immediate(block)).take(MAX_DOMINATORS) {
            // A finished loop may have been transformed since the dominators were computed.
            if self.loops.loop_of(dominator).is_none_or(|lp| self.loops.contains(lp, block))
                && let [edge] = *func.predecessors(dominator)
                && func.opcode(edge.op) == Opcode::Branch
            {
                pending.push((func.operand(edge.op, 0), edge.index == 0));
            }
        }
        let mut facts = Facts { func, known: Vec::new() };
        for position in 0..MAX_CONDITIONS {
            let Some(&(condition, holds)) = pending.get(position) else { break };
            let Some(op) = func.def_op(condition) else { continue };
            match (func.opcode(op), holds) {
                (Opcode::And | Opcode::Guard, true) | (Opcode::Or, false) => {
                    pending.extend(func.operands(op).iter().map(|&part| (part, holds)));
                }
                _ => {
                    let Some(comparison) = self.comparison(block, condition) else { continue };
                    if comparison.predicate.is_equality() {
                        let side = |index| self.seen_from(block, func.operand(op, index), Some(Sign::Unsigned));
                        facts.assume_as(holds, Comparison::new(side(0), comparison.predicate, side(1)));
                    }
                    facts.assume_as(holds, comparison);
                }
            }
        }
        facts
    }
}

fn is_strict(predicate: IntPredicate) -> bool {
    matches!(predicate, IntPredicate::Slt | IntPredicate::Ult)
}

impl Facts<'_> {
    pub(crate) fn assume(&mut self, comparison: Comparison) {
        let comparison = comparison.ascending();
        if !self.holds_as_it_is(&comparison) {
            self.known.push(Rc::new(Fact { comparison, difference: OnceCell::new(), bounds: OnceCell::new() }));
        }
    }

    fn holds_as_it_is(&self, comparison: &Comparison) -> bool {
        self.known.iter().any(|fact| fact.comparison == *comparison)
    }

    fn assume_as(&mut self, holds: bool, comparison: Comparison) {
        self.assume(if holds { comparison } else { comparison.inverse() });
    }

    /// Whether `comparison` is known to hold, or known not to.
    pub(crate) fn decide(&self, comparison: &Comparison) -> Option<bool> {
        [true, false]
            .into_iter()
            .find(|&holds| self.proves(&if holds { comparison.clone() } else { comparison.inverse() }))
    }

    pub(crate) fn proves(&self, goal: &Comparison) -> bool {
        let goal = goal.clone().ascending();
        if self.holds_as_it_is(&goal) {
            return true;
        }
        let difference = &goal.right - &goal.left;
        let gap = self.range(&difference);
        if goal.predicate.is_equality() {
            let differs = |fact: &Rc<Fact>| {
                (fact.comparison.predicate == IntPredicate::Ne || is_strict(fact.comparison.predicate))
                    && (difference == *fact.difference()
                        || difference.distance_from_negated(fact.difference()) == Some(0))
            };
            return match goal.predicate {
                IntPredicate::Eq => gap == (0, 0),
                _ => gap.0 > 0 || gap.1 < 0 || self.known.iter().any(differs),
            };
        }
        let (left, right) = (self.range(&goal.left), self.range(&goal.right));
        let margin = i128::from(is_strict(goal.predicate));
        let reads_as_signed = goal.predicate.is_signed() || (left.0 >= 0 && right.0 >= 0);
        let cannot_wrap = right.0 - left.1 >= ANY.0 && right.1 - left.0 <= ANY.1;
        let lowest = if goal.predicate.is_signed() { ANY.0 } else { 0 };
        (reads_as_signed && (right.0 - left.1 >= margin || (cannot_wrap && gap.0 >= margin)))
            || (margin == 0 && (gap == (0, 0) || left == (lowest, lowest)))
            || (!goal.predicate.is_signed() && left.0 >= 0 && right.1 < 0)
            || self.known.iter().any(|fact| follows_by_a_step(&goal, &fact.comparison))
    }

    /// The value of `expr`, if only one is possible.
    pub(crate) fn constant(&self, expr: &Expr) -> Option<i64> {
        let (low, high) = self.range(expr);
        (low == high).then_some(low as i64)
    }

    /// The highest value of `expr`, read as unsigned.
    pub(crate) fn unsigned_max(&self, expr: &Expr) -> u64 {
        let (low, high) = self.range(expr);
        if low >= 0 || high < 0 { high as u64 } else { u64::MAX }
    }

    pub(crate) fn range(&self, expr: &Expr) -> Range {
        let atom_range = |atom: &Atom| {
            let own = self.narrow(&atom.clone().into(), self.atom_range(atom, &|part| self.range(part)));
            self.range_by_other_sign(atom).map_or(own, |other| (own.0.max(other.0), own.1.min(other.1)))
        };
        let range = polynomial_range(expr, &atom_range);
        self.narrow(expr, self.range_by_cases(expr, range).unwrap_or(range))
    }

    /// A narrow value whose top bit is clear is the same number whichever way it is extended.
    fn range_by_other_sign(&self, atom: &Atom) -> Option<Range> {
        let Atom::Value(value, sign) = *atom else { return None };
        let bits = Some(self.func.ty(value).bits()).filter(|&bits| bits < 64)?;
        let other = if sign == Sign::Signed { Sign::Unsigned } else { Sign::Signed };
        let range = self.narrow(&Atom::Value(value, other).into(), self.value_range(value, other));
        lies_in(range, (0, Sign::Signed.limits(bits).1)).then_some(range)
    }

    /// Takes a sum with one maximum or minimum apart, so that `max(a, b) - b` is seen not to be negative.
    fn range_by_cases(&self, expr: &Expr, known: Range) -> Option<Range> {
        let mut choices = expr.atoms().filter(|atom| matches!(atom, Atom::Max(..) | Atom::Min(..)));
        let choice = choices.next().filter(|_| choices.next().is_none() && expr.terms().len() > 1)?;
        let (rest, factor) = expr.split(choice);
        let factor = factor.as_constant().filter(|factor| factor.unsigned_abs() < 1 << 16)?;
        let lowest =
            if matches!(choice, Atom::Max(Sign::Signed, _) | Atom::Min(Sign::Signed, _)) { -(1 << 44) } else { 0 };
        let is_small = choice.parts().iter().all(|part| lies_in(self.plain_range(part), (lowest, 1 << 44)));
        (is_small && lies_in(self.plain_range(&rest), (-(1 << 60), 1 << 60))).then_some(())?;
        let [first, second] = [0, 1].map(|index| {
            let case = &rest + &(&choice.parts()[index] * factor);
            self.narrow(&case, self.plain_range(&case))
        });
        let pick = if matches!(choice, Atom::Max(..)) == (factor > 0) { i128::max } else { i128::min };
        Some((known.0.max(pick(first.0, second.0)), known.1.min(pick(first.1, second.1))))
    }

    /// The range that types alone allow.
    fn plain_range(&self, expr: &Expr) -> Range {
        polynomial_range(expr, &|atom| self.atom_range(atom, &|part| self.plain_range(part)))
    }

    fn atom_range(&self, atom: &Atom, range: &dyn Fn(&Expr) -> Range) -> Range {
        let part = |index: usize| range(&atom.parts()[index]);
        match *atom {
            Atom::Value(value, sign) => self.value_range(value, sign),
            Atom::Iteration(_) => (0, ANY.1),
            Atom::Extend(sign, bits, _) => {
                Some(part(0)).filter(|&inner| lies_in(inner, sign.limits(bits))).unwrap_or(sign.limits(bits))
            }
            Atom::Max(sign, _) | Atom::Min(sign, _) => match (atom, part(0), part(1)) {
                (_, first, second) if sign == Sign::Unsigned && first.0.min(second.0) < 0 => ANY,
                (Atom::Max(..), first, second) => (first.0.max(second.0), first.1.max(second.1)),
                (_, first, second) => (first.0.min(second.0), first.1.min(second.1)),
            },
            Atom::Quotient(_) => match (part(0), part(1)) {
                (dividend @ (0.., _), divisor @ (0.., _)) => {
                    (dividend.0 / divisor.1.max(1), dividend.1 / divisor.0.max(1))
                }
                (_, divisor @ (2.., _)) => (0, i128::from(u64::MAX) / divisor.0),
                _ => ANY,
            },
        }
    }

    fn value_range(&self, value: hopt_ir::Value, sign: Sign) -> Range {
        let func = self.func;
        let limits = sign.limits(func.ty(value).bits().min(Type::I64.bits()));
        let Some(op) = func.def_op(value).filter(|&op| func.operands(op).len() == 2) else { return limits };
        match (func.opcode(op), func.as_int(func.operand(op, 1)).map(i128::from)) {
            (Opcode::And | Opcode::UMin, Some(most @ 0..)) => (0, most),
            (Opcode::URem, Some(divisor @ 1..)) => (0, divisor - 1),
            (Opcode::LShr, Some(amount @ 1..64)) => (0, (limits.1 - limits.0) >> amount),
            _ => limits,
        }
    }

    /// Narrows the range of `expr` by the facts that are about it.
    fn narrow(&self, expr: &Expr, mut range: Range) -> Range {
        let is_about_it = |fact: &&Rc<Fact>| expr.terms().first().is_some_and(|term| fact.mentions(term));
        for fact in self.known.iter().filter(is_about_it) {
            let (Comparison { predicate, left, right }, difference) = (&fact.comparison, fact.difference());
            if *predicate == IntPredicate::Ne {
                let excluded =
                    expr.distance_from(difference).or_else(|| expr.distance_from_negated(difference)).map(i128::from);
                range =
                    (range.0 + i128::from(excluded == Some(range.0)), range.1 - i128::from(excluded == Some(range.1)));
                continue;
            }
            let bounds = fact.bounds.get_or_init(|| self.bounds(&fact.comparison));
            for (subject, bound) in [left, right, difference].into_iter().zip(bounds) {
                let Some((low, high)) = *bound else { continue };
                let shifted = expr.distance_from(subject).map(|by| (low + i128::from(by), high + i128::from(by)));
                let mirrored =
                    || expr.distance_from_negated(subject).map(|by| (i128::from(by) - high, i128::from(by) - low));
                if let Some(bound) = shifted.or_else(mirrored).filter(|&bound| lies_in(bound, ANY)) {
                    range = (range.0.max(bound.0), range.1.min(bound.1));
                }
            }
        }
        // Facts that contradict each other describe code that never runs.
        if range.0 <= range.1 { range } else { ANY }
    }

    /// [`Fact::bounds`] for any comparison but `!=`.
    fn bounds(&self, fact: &Comparison) -> [Option<Range>; 3] {
        if fact.predicate == IntPredicate::Eq {
            return [None, None, Some((0, 0))];
        }
        let (left, right) = (self.plain_range(&fact.left), self.plain_range(&fact.right));
        let margin = i128::from(is_strict(fact.predicate));
        let floor = if fact.predicate.is_signed() { left.0 } else { left.0.max(0) };
        let implied = [(floor, right.1 - margin), (floor + margin, right.1), (margin, right.1 - floor)];
        implied.map(|bound| ((fact.predicate.is_signed() || right.0 >= 0) && lies_in(bound, ANY)).then_some(bound))
    }
}

fn lies_in(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

fn polynomial_range(expr: &Expr, atom_range: &dyn Fn(&Atom) -> Range) -> Range {
    let mut sum = (i128::from(expr.offset()), i128::from(expr.offset()));
    for term in expr.terms() {
        let mut product = (i128::from(term.coefficient), i128::from(term.coefficient));
        for (low, high) in term.atoms.iter().map(atom_range) {
            let corners = [product.0 * low, product.0 * high, product.1 * low, product.1 * high];
            product =
                corners.iter().fold((i128::MAX, i128::MIN), |(low, high), &corner| (low.min(corner), high.max(corner)));
            if !lies_in(product, ANY) {
                return ANY;
            }
        }
        sum = (sum.0 + product.0, sum.1 + product.1);
    }
    if lies_in(sum, ANY) { sum } else { ANY }
}

/// `a < b` gives `a <= b`, `a + 1 <= b` and `a <= b - 1`, none of which can wrap. `a != 0` gives `1 <= a`, unsigned.
fn follows_by_a_step(goal: &Comparison, fact: &Comparison) -> bool {
    if fact.predicate == IntPredicate::Ne {
        let one_or_more = goal.left.as_constant() == Some(i64::from(goal.predicate == IntPredicate::Ule));
        return !goal.predicate.is_signed() && one_or_more && goal.right == &fact.left - &fact.right;
    }
    let steps = (goal.left.distance_from(&fact.left), goal.right.distance_from(&fact.right));
    is_strict(fact.predicate)
        && goal.predicate == Sign::of(fact.predicate).at_most()
        && matches!(steps, (Some(0), Some(0 | -1)) | (Some(1), Some(0)))
}
