//! What each carried value of a `for` does.

use super::tree::For;
use crate::analysis::scev::{Affine, Scev};
use hopt_ir::analysis::Loop;
use hopt_ir::{Flags, Function, Op, Opcode, Use, Value};

#[derive(Clone, Debug)]
pub(super) enum Role {
    /// It moves by the same step in each iteration.
    Counter(Affine),
    /// It combines values by one associative operation, and nothing else in the loop sees it.
    Reduction(Reduction),
    /// No iteration reads it, so the result is what the last one yields.
    Last,
    /// An iteration needs what the one before computes.
    Recurrence,
}

#[derive(Clone, Debug)]
pub(super) struct Reduction {
    pub(super) opcode: Opcode,
    /// The operations that combine, in inner loops too.
    pub(super) steps: Vec<Op>,
}

/// The roles of the carried values of `lp`, which is the scope of `scev`.
pub(super) fn roles(func: &Function, scev: &Scev<'_>, scope: Loop, lp: For) -> Vec<Role> {
    let role = |(position, current): (usize, Value)| match scev.affine_value(current, scope) {
        Some(affine) => Role::Counter(affine),
        None if !func.is_used(current) => Role::Last,
        None => reduction(func, lp, position).map_or(Role::Recurrence, Role::Reduction),
    };
    lp.carried(func).iter().map(|carried| carried.current).enumerate().map(role).collect()
}

/// Follows the carried value forward. All that it reaches must be partial results that lead back to it.
fn reduction(func: &Function, lp: For, position: usize) -> Option<Reduction> {
    let carried = lp.carried(func)[position];
    let (mut partial, mut steps, mut required) = (vec![carried.current], Vec::new(), vec![carried.next]);
    let mut followed = 0;
    while let Some(&value) = partial.get(followed) {
        followed += 1;
        for &Use { op, index, .. } in func.uses(value) {
            let index = index as usize;
            let reached = match func.opcode(op) {
                Opcode::Yield if func.block_of(op) == lp.body => (index == position).then(Vec::new)?,
                Opcode::Yield => {
                    passed_through(func, func.region_owner(func.region_of(func.block_of(op)))?, index, &mut required)?
                }
                Opcode::For => passed_through(func, op, index.checked_sub(3)?, &mut required)?,
                Opcode::Select if index != 0 => {
                    required.extend(&func.operands(op)[1..]);
                    vec![func.result(op)]
                }
                _ => {
                    step_opcode(func, op, index)?;
                    steps.push((op, index));
                    vec![func.result(op)]
                }
            };
            for value in reached {
                partial.extend((!partial.contains(&value)).then_some(value));
            }
        }
    }
    let opcode = steps.first().and_then(|&(op, index)| step_opcode(func, op, index))?;
    let is_step = |&(op, index): &(Op, usize)| {
        step_opcode(func, op, index) == Some(opcode) && !partial.contains(&func.operand(op, 1 - index))
    };
    (steps.iter().all(is_step) && required.iter().all(|value| partial.contains(value)))
        .then(|| Reduction { opcode, steps: steps.iter().map(|step| step.0).collect() })
}

/// The values that stand for result `position` of a `for` or `if`. Whatever flows into them is added to `sources`.
fn passed_through(func: &Function, op: Op, position: usize, sources: &mut Vec<Value>) -> Option<Vec<Value>> {
    let result = func.results(op)[position];
    if let Some(inner) = For::of(func, op) {
        let carried = inner.carried(func)[position];
        sources.extend([carried.initial, carried.next]);
        return Some(vec![carried.current, result]);
    }
    (func.opcode(op) == Opcode::If).then_some(())?;
    for &region in func.regions(op) {
        let end = func.terminator(func.region_entry(region));
        sources.push((func.opcode(end) == Opcode::Yield).then(|| func.operand(end, position))?);
    }
    Some(vec![result])
}

/// The operation that `op` applies to a partial result, which is its operand `index`.
fn step_opcode(func: &Function, op: Op, index: usize) -> Option<Opcode> {
    use Opcode::*;
    match func.opcode(op) {
        Sub if index == 0 => Some(Add),
        opcode @ (Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax | MinNum | MaxNum) => Some(opcode),
        opcode @ (FAdd | FMul) if func.flags(op).contains(Flags::REASSOC) => Some(opcode),
        _ => None,
    }
}
