//! Algebraic simplification and canonicalization, from a worklist. The CFG does not change.
//!
//! In canonical form constants are on the right, `sub` of a constant is `add`, comparisons with
//! constants are strict, products by powers of two are shifts, a constant offset is the outermost
//! step of an address, and minima, maxima, absolute values, rotations and byte swaps are single operations.

mod arithmetic;
mod bit_fields;
mod bitwise;
mod bytes;
mod calls;
mod casts;
mod compares;
mod floats;
mod memory;
mod rules;
mod selects;
#[cfg(test)]
mod tests;

use super::changes::affected_ops;
use super::dce::is_dead;
use super::{count, fold};
use crate::Context;
use crate::analysis::shape::Shape;
use hopt_ir::{Builder, Entity, EntityMap, Function, Loc, Op, SymbolTable, Value};
use rules::{Outcome, Rules};
use smallvec::SmallVec;

/// How often each operation may be rewritten, on average. Only rules that undo each other could reach this.
const FUEL_PER_OP: usize = 32;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut work = Worklist::new(func, cx);
    let (mut rewritten, fuel) = (0, FUEL_PER_OP * func.op_count());
    while let Some(op) = work.pop().filter(|_| rewritten < fuel) {
        if func.is_live(op) {
            rewritten += usize::from(visit(func, cx.symbols, op, &mut work));
        }
    }
    if rewritten != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("rewrote {}", count(rewritten, "operation")));
    }
}

struct Worklist {
    pending: Vec<Op>,
    is_pending: EntityMap<Op, bool>,
}

impl Worklist {
    /// What has changed since the pass last ran, or else everything, to be taken in reverse postorder.
    fn new(func: &Function, cx: &Context<'_>) -> Self {
        let mut is_pending = EntityMap::with_capacity(func.op_capacity());
        let mut has_pending = EntityMap::with_capacity(func.block_capacity());
        let is_first_run = cx.last_run().is_none();
        for op in cx.last_run().into_iter().flat_map(|since| affected_ops(func, since)) {
            (is_pending[op], has_pending[func.block_of(op)]) = (true, true);
        }
        let mut pending = Vec::with_capacity(func.op_count());
        for &block in cx.analysis::<Shape>(func).order.iter().rev().filter(|&&block| is_first_run || has_pending[block])
        {
            for op in func.ops_reversed(block) {
                if is_first_run || is_pending[op] {
                    is_pending[op] = true;
                    pending.push(op);
                }
            }
        }
        Self { pending, is_pending }
    }

    fn push(&mut self, op: Op) {
        if !std::mem::replace(&mut self.is_pending[op], true) {
            self.pending.push(op);
        }
    }

    fn pop(&mut self) -> Option<Op> {
        self.pending.pop().inspect(|&op| self.is_pending[op] = false)
    }

    /// Notes that `values` have lost a use, which may leave them dead or let their last user absorb them.
    fn release(&mut self, func: &Function, values: &[Value]) {
        for &value in values {
            match (func.def_op(value), func.uses(value)) {
                (Some(def), []) => self.push(def),
                (Some(_), [only]) => self.push(only.op),
                _ => {}
            }
        }
    }
}

fn visit(func: &mut Function, symbols: &SymbolTable, op: Op, work: &mut Worklist) -> bool {
    let first_new = func.op_capacity();
    let is_unused = is_dead(func, symbols, op);
    // A wide phi comes up once for each input that changes.
    let inputs = |func: &Function| SmallVec::<[Value; 4]>::from_slice(func.operands(op));
    let old_inputs = if func.is_phi(op) { SmallVec::new() } else { inputs(func) };
    let outcome = if is_unused {
        Some(Outcome::Erased)
    } else {
        let folded = fold::fold(func, symbols, op).map(Outcome::Value);
        folded.or_else(|| Rules { build: Builder::before(func, op), symbols, op }.apply())
    };
    let Some(outcome) = outcome else { return false };
    let last_inputs = inputs(func);
    func.results(op).iter().flat_map(|&result| func.users(result)).for_each(|user| work.push(user));
    match outcome {
        Outcome::Changed => work.push(op),
        Outcome::Erased => func.erase_op(op),
        Outcome::Value(value) => {
            if func.def_op(value).is_some_and(|def| def.index() >= first_new) {
                func.set_value_name(value, func.value_name(func.result(op)).cloned());
            }
            func.replace_op(op, value);
        }
    }
    (first_new..func.op_capacity()).rev().for_each(|index| work.push(Op::new(index)));
    work.release(func, &old_inputs);
    work.release(func, &last_inputs);
    !is_unused
}
