//! Undoes the forwarding of a stored sum to the next iteration.
//!
//! Of `c = 0; for (k) c += x`, earlier passes leave a carried value that is also stored in every
//! iteration. Read from memory again, it needs no cell of its own when loops move across it.

use crate::Context;
use crate::analysis::alias::{Aliases, Location};
use crate::nests::driver::Root;
use crate::nests::tree::{For, with_nested_ops};
use hopt_ir::analysis::Carried;
use hopt_ir::{Builder, Effects, Function, InsertPoint, Op, Opcode, Value};
use std::iter::successors;

pub(crate) fn return_to_memory(func: &mut Function, root: Root<'_>, cx: &Context<'_>) {
    let views: Vec<For> = with_nested_ops(func, root.op).into_iter().filter_map(|op| For::of(func, op)).collect();
    for view in views {
        for (carried, result) in view.carried(func).into_iter().zip(func.results(view.op).to_vec()) {
            let Some(store) = mirror(func, root, cx, view, carried) else { continue };
            let (address, ty) = (func.operand(store, 1), func.ty(result));
            let (access, loc) = (func.access(store).expect("it is a store").clone(), func.loc(store));
            let start = InsertPoint::Before(func.first_op(view.body).expect("a block has a terminator"));
            for (value, at) in [(carried.current, start), (result, func.after(view.op))] {
                if func.is_used(value) {
                    let loaded = Builder::at(func, at).located(loc).load(ty, address, access.clone());
                    func.replace_uses(value, loaded);
                }
            }
        }
    }
}

/// The store that keeps a copy of `carried` in memory, where its first value is to be found as well.
fn mirror(func: &Function, root: Root<'_>, cx: &Context<'_>, view: For, carried: Carried) -> Option<Op> {
    let (loops, aliases) = (root.site.loops, Aliases::new(cx.symbols));
    let lp = loops.headed_by(view.body).filter(|_| func.is_used(carried.current))?;
    let stores = |op: Op, value: Value| func.opcode(op) == Opcode::Store && func.operand(op, 0) == value;
    let is_invariant = |value| loops.is_invariant(func, lp, value);
    let store = view.ops(func).into_iter().find(|&op| stores(op, carried.next) && is_invariant(func.operand(op, 1)))?;
    let location = Location::of(func, store)?;
    let changes = |&op: &Op| match func.opcode(op) {
        Opcode::For | Opcode::If | Opcode::Yield => false,
        _ => aliases.effects_in_loop(func, op, &location, is_invariant).contains(Effects::WRITES),
    };
    (!with_nested_ops(func, view.op).iter().any(|op| *op != store && changes(op))).then_some(())?;

    let defines = |op: Op| func.opcode(op) == Opcode::Load && func.result(op) == carried.initial;
    let mut earlier = successors(func.previous_op(view.op), |&op| func.previous_op(op)).take(64);
    let last = earlier.find(|&op| defines(op) || func.opcode(op).is_structured() || changes(&op))?;
    let scev = root.site.scev(func);
    let is_same = |(address, _)| scev.of(address) == scev.of(location.pointer);
    ((defines(last) || stores(last, carried.initial)) && func.accessed(last).is_some_and(is_same)).then_some(store)
}
