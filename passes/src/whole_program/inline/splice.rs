//! Replaces one call by a copy of its callee, and shares the callee's profile between the two.

use crate::loops::trips::scale_histograms;
use hopt_ir::{Attr, Block, Builder, CloneMap, Function, InsertPoint, Op, Opcode, Passing, Type, Value};

/// `calls` is how often training made the call. The `is_last` call of a callee takes its profile whole.
///
/// The copy has no `restrict` parameters, so none outlives its call.
pub(super) fn inline_call(func: &mut Function, call: Op, callee: &Function, calls: Option<f64>, is_last: bool) {
    let (head, loc) = (func.block_of(call), func.loc(call));
    let mut map = CloneMap::default();
    for (index, (&param, declared)) in callee.params().iter().zip(&callee.signature().params).enumerate() {
        let argument = func.operand(call, index + 1);
        map.substitute(param, pass(&mut Builder::before(func, call), argument, declared.passing));
    }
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
    if let Some((calls, total)) = calls.zip(callee.entry_count().filter(|&total| total != 0 && !is_last)) {
        scale_histograms(func, copies, (calls / total as f64).min(1.0));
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
