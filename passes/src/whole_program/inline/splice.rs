//! Replaces one call by a copy of its callee, and shares the callee's profile between the two.

use super::restrict;
use crate::loops::trips::scale_histograms;
use hopt_ir::{Attr, Block, Builder, CloneMap, Function, InsertPoint, LoopHints, Op, Opcode, Passing, Type, Value};

/// `groups` are those of [`restrict::groups`]. The copy gets `share` of the callee's profile, or else all of it.
///
/// Returns the calls in the copy that were indirect in the callee.
pub(super) fn inline_call(
    func: &mut Function,
    call: Op,
    callee: &Function,
    groups: &[Option<u32>],
    share: Option<f64>,
) -> Vec<Op> {
    let (head, loc) = (func.block_of(call), func.loc(call));
    let mut arguments = func.operands(call)[1..].to_vec();
    for (argument, declared) in arguments.iter_mut().zip(&callee.signature().params) {
        *argument = pass(&mut Builder::before(func, call), *argument, declared.passing);
    }
    restrict::mark(&mut Builder::before(func, call), &mut arguments, groups);
    let mut map = CloneMap::default();
    callee.params().iter().zip(arguments).for_each(|(&param, argument)| map.substitute(param, argument));
    let grows_stack =
        callee.blocks().flat_map(|block| callee.ops(block)).any(|op| callee.opcode(op) == Opcode::DynamicAlloca);
    let mark = grows_stack.then(|| Builder::before(func, call).value(Opcode::StackSave, Attr::None, &[], Type::PTR));
    let tail = func.split_block_before(call);
    func.clone_body_from(callee, head, &mut map);
    Builder::at_end(func, head).located(loc).jump(map.block(callee.entry()), &[]);
    if let Some(mark) = mark {
        Builder::before(func, call).op(Opcode::StackRestore, Attr::None, &[mark], &[]);
    }
    for slot in callee.ops(callee.entry()).filter(|&op| callee.opcode(op) == Opcode::Alloca) {
        func.move_op(map.op(slot), func.after_phis(func.entry()));
    }

    for result in func.results(call).to_vec() {
        let phi = func.add_phi(tail, func.ty(result));
        func.set_value_name(func.result(phi), func.value_name(result).cloned());
        func.replace_uses(result, func.result(phi));
    }
    func.erase_op(call);
    let copies: Vec<Block> = callee.blocks().map(|block| map.block(block)).collect();
    for &block in &copies {
        let last = func.terminator(block);
        if func.opcode(last) == Opcode::Return {
            let values = func.operands(last).to_vec();
            Builder::at(func, InsertPoint::Before(last)).jump(tail, &values);
            func.erase_op(last);
        }
    }
    if let Some(share) = share {
        scale_histograms(func, copies, share);
    }
    let is_indirect = |&op: &Op| callee.opcode(op) == Opcode::Call && callee.callee(op).is_none();
    callee.blocks().flat_map(|block| callee.ops(block)).filter(is_indirect).map(|op| map.op(op)).collect()
}

/// Each call has a frame of its own, but the iterations of a loop share the slots of an inlined one.
pub(super) fn forget_independence(func: &mut Function) {
    for block in func.all_blocks() {
        if func.loop_attrs(block).is_some() {
            let hints = &mut func.loop_attrs_mut(block).hints;
            *hints = hints.without(LoopHints::INDEPENDENT);
        }
    }
}

/// What the callee sees of `argument`.
fn pass(builder: &mut Builder<'_>, argument: Value, passing: Passing) -> Value {
    let Passing::ByValue { size, align } = passing else { return argument };
    let (copy, bytes) = (builder.alloca(size, align), builder.int(Type::I64, size as i64));
    builder.op(Opcode::MemCpy, Attr::None, &[copy, argument, bytes], &[]);
    copy
}

/// Takes the calls that were inlined out of the profile of `func`. Weights are relative, so they stay.
pub(super) fn keep_remaining_calls(func: &mut Function, taken: f64) {
    let Some(total) = func.entry_count().filter(|&total| total != 0) else { return };
    let remaining = total.saturating_sub(taken.round() as u64);
    func.set_entry_count(Some(remaining));
    scale_histograms(func, func.all_blocks(), remaining as f64 / total as f64);
}
