//! What taking an edge tells about values.

use super::range::{Range, is_tracked};
use hopt_ir::{Attr, Edge, Function, IntPredicate, Opcode, Value};
use smallvec::{SmallVec, smallvec};

/// The most truth values that one branch condition is taken apart into.
const MAX_PARTS: usize = 8;

/// The truth values that follow from taking `edge` of a `br`. None of them is poison.
pub(super) fn truths(func: &Function, edge: Edge) -> SmallVec<[(Value, bool); MAX_PARTS]> {
    if func.opcode(edge.op) != Opcode::Branch {
        return SmallVec::new();
    }
    let mut known: SmallVec<[(Value, bool); MAX_PARTS]> = smallvec![(func.operand(edge.op, 0), edge.index == 0)];
    let mut next = 0;
    while let Some(&(value, holds)) = known.get(next).filter(|_| known.len() + 2 <= MAX_PARTS) {
        next += 1;
        let Some(op) = func.def_op(value) else { continue };
        let is = |value, truth: bool| func.as_bits(value) == Some(truth.into());
        match (func.opcode(op), func.operands(op), holds) {
            (Opcode::Guard, &[checks], true) => known.push((checks, true)),
            (Opcode::And, &[first, second], true) | (Opcode::Or, &[first, second], false) => {
                known.extend([(first, holds), (second, holds)]);
            }
            (Opcode::Xor, &[inner, mask], _) if is(mask, true) => known.push((inner, !holds)),
            (Opcode::Select, &[test, arm, other], _) if is(other, !holds) => known.extend([(test, true), (arm, holds)]),
            (Opcode::Select, &[test, other, arm], _) if is(other, !holds) => {
                known.extend([(test, false), (arm, holds)])
            }
            _ => {}
        }
    }
    known
}

/// The value and the number that it equals, on an edge of a `switch` other than the default.
pub(super) fn case_of(func: &Function, edge: Edge) -> Option<(Value, u128)> {
    (func.opcode(edge.op) == Opcode::Switch).then_some(())?;
    let Attr::Cases(cases) = func.attr(edge.op) else { return None };
    Some((func.operand(edge.op, 0), cases[edge.index.checked_sub(1)? as usize]))
}

/// A comparison with its operands.
pub(super) type Comparison = (IntPredicate, Value, Value);

/// The comparison that holds when `condition` is `holds`.
pub(super) fn comparison(func: &Function, condition: Value, holds: bool) -> Option<Comparison> {
    let (predicate, left, right) = func.as_icmp(condition)?;
    Some((if holds { predicate } else { predicate.inverse() }, left, right))
}

/// What `asked` gives where `known` holds.
pub(super) fn implied(func: &Function, known: Comparison, asked: Comparison) -> Option<bool> {
    let (predicate, left, right) = asked;
    let known = if known.1 == right { (known.0.swapped(), known.2, known.1) } else { known };
    if known.1 != left {
        return None;
    }
    if known.2 == right {
        return implied_predicate(known.0, predicate);
    }
    let ty = Some(func.ty(left)).filter(|&ty| is_tracked(ty))?;
    let constant = |value| Some(Range::constant(func.as_bits(value)?, ty.bits()));
    Range::full(ty.bits()).given(known.0, constant(known.2)?).decides(predicate, constant(right)?)
}

/// What `asked` gives for operands of which `known` holds.
pub(super) fn implied_predicate(known: IntPredicate, asked: IntPredicate) -> Option<bool> {
    use std::cmp::Ordering::*;
    let comparable = known.is_equality() || asked.is_equality() || known.is_signed() == asked.is_signed();
    let mut outcomes =
        [Less, Equal, Greater].into_iter().filter(|&order| known.accepts(order)).map(|order| asked.accepts(order));
    let first = outcomes.next().filter(|_| comparable)?;
    outcomes.all(|outcome| outcome == first).then_some(first)
}
