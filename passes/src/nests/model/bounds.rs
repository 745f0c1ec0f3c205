//! Reads the count of a raised loop as affine bounds of a counter.

use super::space::{MAX_COEFFICIENT, OFFSET_BITS, Space};
use crate::analysis::dependence::system::{Linear, Solver};
use crate::analysis::scev::{Atom, Expr, Scev, Sign, Term};
use crate::nests::tree::For;
use hopt_ir::analysis::Loop;
use hopt_ir::{Function, Opcode, Value};

/// Reads the bounds of a loop that lies in the loops of `path`.
pub(super) struct Reader<'r, 'a> {
    pub(super) space: &'r mut Space,
    pub(super) func: &'r Function,
    pub(super) scev: &'r Scev<'a>,
    pub(super) solver: &'r Solver,
    pub(super) root: Loop,
    pub(super) path: &'r [usize],
}

impl Reader<'_, '_> {
    /// The first and last counter, the stride, and the two bounds.
    pub(super) fn range(&mut self, view: For, lp: Loop) -> Option<(Expr, Expr, i64, [Linear; 2])> {
        let [lower, upper, step] = *self.func.operands(view.op).first_chunk()?;
        (self.func.as_int(lower) == Some(0) && self.func.as_int(step) == Some(1)).then_some(())?;
        let count = self.space.in_counters(&self.scev.seen_from(view.body, upper, Some(Sign::Signed)));
        let (span, stride) = self.span(&count, 1, false)?;
        let first = if stride == 1 { self.start(view, lp) } else { Expr::default() };
        let last = &(&first + &span) + -stride;
        let counter = Linear::variable(self.path.len());
        let (low, high) = (self.space.linear(&first, self.path)?, self.space.linear(&last, self.path)?);
        let bounds = [&counter - &low, &high - &(&counter * stride)].map(Linear::tightened);
        let is_small = bounds.iter().flat_map(Linear::terms).all(|term| term.1.unsigned_abs() < MAX_COEFFICIENT);
        is_small.then_some((first, last, stride, bounds))
    }

    /// Where the source's own counter starts, if that moves with an outer one. Subscripts are simplest in its terms.
    fn start(&self, view: For, lp: Loop) -> Expr {
        let func = self.func;
        let computed = view.ops(func).into_iter().flat_map(|op| func.results(op).to_vec());
        let values = func.block_args(view.body)[1..].iter().copied().chain(computed.take(8));
        let start = |value: Value| {
            let affine = self.scev.affine(&self.scev.extended(value, Sign::Signed), lp)?;
            let step = affine.step.as_constant().filter(|step| step.unsigned_abs() == 1)?;
            let start = self.space.in_counters(&(&affine.start * step));
            let is_counter = |term: &&Term| {
                matches!(&term.atoms[..], [atom] if self.space.counter(atom, self.path).is_some())
                    && term.coefficient.unsigned_abs() <= 2
            };
            Some(Expr::sum(start.terms().iter().filter(is_counter).cloned(), 0)).filter(|start| *start != 0.into())
        };
        // A counter of 64 bits is an addition to a multiple of the index, and subscripts come after it.
        let is_counter = |&value: &Value| {
            let scaled_index = |op| func.operand(op, 0) == view.index(func);
            let advanced = func.defined_by(value, Opcode::Add).map(|op| func.operand(op, 1));
            func.ty(value).is_int()
                && (func.def_op(value).is_none()
                    || advanced.and_then(|step| func.defined_by(step, Opcode::Mul)).is_some_and(scaled_index))
        };
        values.filter(is_counter).find_map(start).unwrap_or_default()
    }

    /// A span and a stride whose quotient, if it is positive, is `count / divisor`.
    fn span(&mut self, count: &Expr, divisor: i64, is_unsigned: bool) -> Option<(Expr, i64)> {
        let whole = count.as_linear().filter(|linear| linear.1 == 1 && count.offset() == 0).map(|linear| linear.0);
        match whole {
            Some(Atom::Min(Sign::Unsigned, pair)) if is_no_limit(&pair[1]) => {
                return self.span(&pair[0], divisor, true);
            }
            Some(Atom::Quotient(pair)) if divisor == 1 => {
                let stride = pair[1].as_constant().filter(|stride| (1..MAX_COEFFICIENT as i64).contains(stride));
                if let Some(span) = stride.and_then(|stride| self.span(&pair[0], stride, true)) {
                    return Some(span);
                }
            }
            _ => {}
        }
        let span = match self.unclamped(count, divisor) {
            Some(span) => span,
            None => {
                let span = self.resolve(count)?;
                if is_unsigned {
                    self.space.ensure(std::slice::from_ref(&span), self.path, self.solver)?;
                }
                span
            }
        };
        Some((span, divisor))
    }

    /// `count` without the maximum or minimum in it that only keeps it from being negative.
    fn unclamped(&mut self, count: &Expr, divisor: i64) -> Option<Expr> {
        let choice = count.atoms().find(|atom| matches!(atom, Atom::Max(..) | Atom::Min(..)))?;
        let (rest, factor) = count.split(choice);
        (factor.as_constant()? == if matches!(choice, Atom::Max(..)) { 1 } else { -1 }).then_some(())?;
        let case = |part: &Expr| &rest + &(&factor * part);
        let is_empty = |part: &Expr| case(part).as_constant().is_some_and(|span| (0..divisor).contains(&span));
        let kept = 1 - choice.parts().iter().position(is_empty)?;
        let part = &self.parts(choice)?[kept];
        Some(&self.resolve(&rest)? + &(&factor * part))
    }

    /// The two sides of a maximum or minimum, as integers.
    fn parts(&mut self, choice: &Atom) -> Option<[Expr; 2]> {
        let (Atom::Max(sign, pair) | Atom::Min(sign, pair)) = choice else { return None };
        let parts = [self.resolve(&pair[0])?, self.resolve(&pair[1])?];
        parts.iter().try_for_each(|part| self.space.linear(part, self.path).map(drop))?;
        if *sign == Sign::Unsigned {
            self.space.ensure(&parts, self.path, self.solver)?;
        }
        Some(parts)
    }

    /// `expr` as a polynomial in counters and symbols.
    fn resolve(&mut self, expr: &Expr) -> Option<Expr> {
        let mut sum = Expr::from(expr.offset());
        for term in expr.terms() {
            let factors = term.atoms.iter().map(|atom| self.resolve_atom(atom)).collect::<Option<Vec<Expr>>>()?;
            sum = &sum + &factors.iter().fold(term.coefficient.into(), |product: Expr, factor| &product * factor);
        }
        Some(sum)
    }

    fn resolve_atom(&mut self, atom: &Atom) -> Option<Expr> {
        let whole = Expr::from(atom.clone());
        let is_invariant = self.scev.is_invariant(&whole, self.root);
        match atom {
            Atom::Iteration(_) => Some(whole),
            Atom::Value(value, _) => {
                (is_invariant && self.func.ty(*value).is_int()).then(|| self.space.signed(self.func, &whole))
            }
            Atom::Min(Sign::Unsigned, pair) if is_no_limit(&pair[1]) => {
                let part = self.resolve(&pair[0])?;
                self.space.ensure(std::slice::from_ref(&part), self.path, self.solver).map(|()| part)
            }
            Atom::Max(..) | Atom::Min(..) => self.choose(atom, is_invariant).or(is_invariant.then_some(whole)),
            _ => is_invariant.then_some(whole),
        }
    }

    /// The side that a maximum or minimum is sure to take. A loop that is tested at its bottom is assumed to pass its test.
    fn choose(&mut self, choice: &Atom, is_invariant: bool) -> Option<Expr> {
        let [first, second] = self.parts(choice)?;
        let is_max = matches!(choice, Atom::Max(..));
        let lead = if is_max { &first - &second } else { &second - &first };
        if self.space.proves(&[-&lead], self.path, self.solver) {
            return Some(second);
        }
        let is_clamp = !is_invariant || second.as_constant().is_some_and(|limit| limit.unsigned_abs() <= 2);
        let holds = self.space.proves(std::slice::from_ref(&lead), self.path, self.solver)
            || (is_max && is_clamp && self.space.ensure(&[lead], self.path, self.solver).is_some());
        holds.then_some(first)
    }
}

/// Whether this is the bound with which raising keeps a count from turning negative.
fn is_no_limit(expr: &Expr) -> bool {
    expr.as_constant().is_some_and(|limit| limit >= 1 << OFFSET_BITS)
}
