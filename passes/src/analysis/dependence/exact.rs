//! Whether a value is its polynomial as an integer. Scalar evolution promises that only modulo 2^64.

use super::Nest;
use crate::analysis::scev::{Atom, Expr, Facts};
use hopt_ir::{Attr, Flags, Op, Opcode, Value, ValueDef};

/// How many values are looked at.
const BUDGET: u32 = 96;
/// Coefficients below this did not wrap while the polynomial was built.
const MAX_COEFFICIENT: u64 = 1 << 60;
pub(super) const MAX_ITERATIONS: i128 = 1 << 48;

/// Whether the flags of the operations that compute `value` rule out wrapping.
pub(super) fn never_wraps(nest: &Nest<'_>, value: Value) -> bool {
    Walk { nest, budget: BUDGET }.magnitude(value, false).is_some()
}

/// Whether the ranges of its atoms keep `expr` within 64 signed bits.
pub(super) fn fits(facts: &Facts<'_>, expr: &Expr) -> bool {
    let terms = expr.terms().iter().map(|term| (term.coefficient, product_range(facts, &term.atoms)));
    sum_fits(expr.offset().into(), terms)
}

/// Whether `constant` plus multiples of numbers in these ranges stays within 64 signed bits.
pub(super) fn sum_fits(constant: i128, terms: impl Iterator<Item = (i64, (i128, i128))>) -> bool {
    let scaled = terms.map(|(coefficient, range)| multiply((coefficient.into(), coefficient.into()), range));
    let (low, high) = scaled.fold((constant, constant), |sum, term| (sum.0 + term.0, sum.1 + term.1));
    i64::try_from(low).is_ok() && i64::try_from(high).is_ok()
}

/// Stands for any product that is too large to matter.
pub(super) const HUGE: i128 = 1 << 100;

/// The lowest and highest value of a product, as an integer.
pub(super) fn product_range(facts: &Facts<'_>, atoms: &[Atom]) -> (i128, i128) {
    let range = |atom: &Atom| match (atom, facts.range(&atom.clone().into())) {
        (Atom::Iteration(_), (low, high)) => (low.max(0), high.min(MAX_ITERATIONS)),
        (_, range) => range,
    };
    atoms.iter().map(range).fold((1, 1), multiply)
}

fn multiply(left: (i128, i128), right: (i128, i128)) -> (i128, i128) {
    let corners = [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)];
    let products = corners.map(|(left, right)| left.saturating_mul(right).clamp(-HUGE, HUGE));
    products.iter().fold((HUGE, -HUGE), |(low, high), &product| (low.min(product), high.max(product)))
}

/// Follows the operations that scalar evolution follows.
struct Walk<'n, 'a> {
    nest: &'n Nest<'a>,
    budget: u32,
}

impl Walk<'_, '_> {
    /// A bound of the coefficients of the value's polynomial; none if it may wrap.
    fn magnitude(&mut self, value: Value, unsigned: bool) -> Option<u64> {
        let func = self.nest.func;
        self.budget = self.budget.checked_sub(1)?;
        let magnitude = match func.def(value) {
            ValueDef::Result(op) if !func.is_phi(op) => self.operation(op, unsigned)?,
            ValueDef::Result(_) | ValueDef::Argument(_) => self.recurrence(value, unsigned)?,
            _ if unsigned => func.as_bits(value).map_or(Some(1), |bits| bits.try_into().ok())?,
            _ => func.as_int(value).or(func.as_address(value).map(|address| address.1)).unwrap_or(1).unsigned_abs(),
        };
        Some(magnitude.max(1)).filter(|&magnitude| magnitude < MAX_COEFFICIENT)
    }

    fn operation(&mut self, op: Op, unsigned: bool) -> Option<u64> {
        let func = self.nest.func;
        let mut operand = |index, unsigned| self.magnitude(func.operand(op, index), unsigned);
        let magnitude = match (func.opcode(op), func.attr(op)) {
            (Opcode::Add | Opcode::Sub, _) => operand(0, unsigned)? + operand(1, unsigned)?,
            (Opcode::Mul, _) => operand(0, unsigned)?.saturating_mul(operand(1, unsigned)?),
            (Opcode::Shl, _) => match func.as_int(func.operand(op, 1)) {
                Some(amount @ 0..64) => operand(0, unsigned)?.saturating_mul(1 << amount),
                _ => return Some(1),
            },
            (Opcode::PtrAdd, Attr::Scale(scale)) => {
                operand(1, false)?.saturating_mul(scale.unsigned_abs()).saturating_add(operand(0, false)?)
            }
            (Opcode::Or | Opcode::Xor, _) => return Some(operand(0, unsigned)? + operand(1, unsigned)?),
            (Opcode::ZExt, _) => return operand(0, !func.flags(op).contains(Flags::NNEG)),
            (Opcode::SExt | Opcode::Trunc, _) => return operand(0, unsigned),
            _ => return Some(1),
        };
        self.keeps_value(op).then_some(magnitude)
    }

    fn recurrence(&mut self, value: Value, unsigned: bool) -> Option<u64> {
        let Nest { func, loops, scev, root, .. } = *self.nest;
        let header = func.def_block(value)?;
        let Some(lp) = loops.headed_by(header).filter(|&lp| loops.encloses(root, lp)) else { return Some(1) };
        if let Some(op) =
            loops.op(lp).filter(|&op| func.opcode(op) == Opcode::For && func.block_args(header)[0] == value)
        {
            return Some(
                self.magnitude(func.operand(op, 0), unsigned)? + self.magnitude(func.operand(op, 2), unsigned)?,
            );
        }
        let carried = loops.carried(func, lp)?.into_iter().find(|carried| carried.current == value)?;
        let Some(increments) = scev.increments(carried, lp) else { return Some(1) };
        increments.iter().try_fold(self.magnitude(carried.initial, unsigned)?, |sum, increment| {
            let amount = self.magnitude(increment.amount, unsigned).filter(|_| self.keeps_value(increment.op))?;
            Some(sum.saturating_add(amount.saturating_mul(increment.scale.unsigned_abs())))
        })
    }

    /// An extension goes into a narrow operation only if that cannot wrap.
    fn keeps_value(&self, op: Op) -> bool {
        let func = self.nest.func;
        func.ty(func.result(op)).bits() < 64 || func.flags(op).intersects(Flags::NSW | Flags::INBOUNDS)
    }
}
