//! Keeps values alive for the second return of `setjmp`.
//!
//! `longjmp` takes an edge that the allocator cannot see, after registers and spill slots may have been reused.

use hopt_ir::analysis::Dominators;
use hopt_ir::{
    Access, Block, Builder, EntityMap, Flags, Function, FunctionAttrs, InsertPoint, Op, Opcode, SymbolTable, Value,
};

pub(super) fn returns_twice(func: &Function, op: Op, symbols: &SymbolTable) -> bool {
    func.opcode(op) == Opcode::Call && func.call_attrs(op, symbols).contains(FunctionAttrs::RETURNS_TWICE)
}

/// Moves each value that may be live across one of the `calls` that return twice to a slot of its own, and says
/// whether there is such a call.
pub(super) fn give_values_slots(func: &mut Function, dominators: &Dominators, mut calls: Vec<Op>) -> bool {
    calls.retain(|&call| func.is_live(call));

    // Only a value whose definition dominates such a call can be live across it.
    let mut values = if calls.is_empty() { Vec::new() } else { func.params().to_vec() };
    let mut seen: EntityMap<Op, bool> = EntityMap::default();
    let last_of = |block: Block| dominators.immediate(block).map(|above| func.terminator(above));
    let before = |&op: &Op| func.previous_op(op).or_else(|| last_of(func.block_of(op)));
    for call in &calls {
        for op in std::iter::successors(before(call), before) {
            if std::mem::replace(&mut seen[op], true) {
                break;
            }
            if func.opcode(op) != Opcode::Alloca {
                values.extend(func.results(op));
            }
        }
    }
    values.into_iter().for_each(|value| give_slot(func, value));
    !calls.is_empty()
}

fn give_slot(func: &mut Function, value: Value) {
    let (ty, uses) = (func.ty(value), func.uses(value).to_vec());
    if uses.is_empty() {
        return;
    }
    let start = func.after_phis(func.entry());
    let defined = func.def_op(value).map_or(start, |op| func.after(op));
    let slot = Builder::at(func, start).alloca(ty.bytes().next_power_of_two(), 1);
    let store = Builder::at(func, defined).store(value, slot, Access::aligned(1));
    func.set_flags(store, Flags::VOLATILE);
    for used in uses {
        let needed = if func.is_phi(used.op) { func.terminator(func.use_block(used)) } else { used.op };
        let b = &mut Builder::at(func, InsertPoint::Before(needed));
        let reloaded = b.load(ty, slot, Access::aligned(1));
        b.flagged(reloaded, Flags::VOLATILE);
        func.set_operand(used.op, used.index as usize, reloaded);
    }
}
