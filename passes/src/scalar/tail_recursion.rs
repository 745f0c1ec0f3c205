//! Turns a function that ends by calling itself into a loop.
//!
//! The result of the call may first be combined with another value by one associative operation,
//! which then accumulates around the loop.

use super::{count, is_speculatable};
use crate::Context;
use hopt_ir::{Block, Builder, Edge, Function, Loc, Op, Opcode, ParamAttrs, Passing, Value};

/// The most operations between the call and the end of its block.
const MAX_TAIL: usize = 8;

/// A call of the function itself, after which only its result is worked on.
struct TailCall {
    call: Op,
    /// The operation that combines the result with another value.
    combine: Option<Op>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut calls: Vec<TailCall> = func.blocks().filter_map(|block| tail_call(func, cx, block)).collect();
    let accumulation = calls.iter().find_map(|tail| tail.combine).map(|op| func.opcode(op));
    calls.retain(|tail| tail.combine.is_none_or(|op| Some(func.opcode(op)) == accumulation));
    let Some(loc) = calls.first().map(|tail| func.loc(tail.call)) else { return };
    match check_legal(func, cx) {
        Err(reason) => cx.declined(func, loc, reason),
        Ok(()) => {
            if let Some(entries) = func.entry_count() {
                let frequencies = cx.frequencies(func);
                let recursive: f64 = calls.iter().filter_map(|tail| frequencies.count(func.block_of(tail.call))).sum();
                func.set_entry_count(Some(entries.saturating_sub(recursive.round() as u64).max(entries.min(1))));
            }
            form_loop(func, &calls, accumulation, loc);
            cx.applied(func, loc, format_args!("made a loop of {}", count(calls.len(), "call")));
        }
    }
}

fn tail_call(func: &Function, cx: &Context<'_>, block: Block) -> Option<TailCall> {
    let last = func.terminator(block);
    let call = func
        .ops_reversed(block)
        .skip(1)
        .take(MAX_TAIL)
        .find(|&op| func.opcode(op) == Opcode::Call || !is_speculatable(func, cx.symbols, op))?;
    let types = |values: &[Value]| values.iter().map(|&value| func.ty(value)).collect::<Vec<_>>();
    (func.callee(call)? == func.name() && types(&func.operands(call)[1..]) == types(func.params())).then_some(())?;
    let returned = returned_values(func, last)?;
    if returned == func.results(call) {
        return Some(TailCall { call, combine: None });
    }
    let (&[returned], &[result]) = (&returned[..], func.results(call)) else { return None };
    let combine =
        func.def_op(returned).filter(|&op| func.opcode(op).is_associative() && identity(func.opcode(op)).is_some())?;
    (func.users(result).eq([combine]) && func.block_of(combine) == block)
        .then_some(TailCall { call, combine: Some(combine) })
}

/// What the function returns straight after the terminator `last`.
fn returned_values(func: &Function, last: Op) -> Option<Vec<Value>> {
    match func.opcode(last) {
        Opcode::Return => Some(func.operands(last).to_vec()),
        Opcode::Jump => {
            let edge = Edge { op: last, index: 0 };
            let exit = func
                .ops(func.target(edge))
                .find(|&op| !func.is_phi(op))
                .filter(|&op| func.opcode(op) == Opcode::Return)?;
            Some(func.operands(exit).iter().map(|&value| super::cfg::along(func, edge, value)).collect())
        }
        _ => None,
    }
}

fn identity(opcode: Opcode) -> Option<i64> {
    match opcode {
        Opcode::Add | Opcode::Or | Opcode::Xor => Some(0),
        Opcode::Mul => Some(1),
        Opcode::And => Some(-1),
        _ => None,
    }
}

fn check_legal(func: &Function, cx: &Context<'_>) -> Result<(), &'static str> {
    use Opcode::*;
    let is_special = |param: &hopt_ir::Param| {
        param.attrs.contains(ParamAttrs::NO_ALIAS) || matches!(param.passing, Passing::ByValue { .. })
    };
    let has_frame = |op| matches!(func.opcode(op), Alloca | DynamicAlloca | ReturnAddress | FrameAddress | VaStart);
    if cx.symbols.get(func.name()).is_none_or(|symbol| symbol.is_replaceable()) {
        Err("the linker may replace the function")
    } else if func.signature().params.iter().any(is_special) {
        Err("a parameter is `restrict` or passed by value, which holds for one call")
    } else if func.all_ops().into_iter().any(has_frame) || crate::analysis::alias::calls_returns_twice(func, cx.symbols)
    {
        Err("each call needs a frame of its own")
    } else {
        Ok(())
    }
}

fn form_loop(func: &mut Function, calls: &[TailCall], accumulation: Option<Opcode>, loc: Loc) {
    let entry = func.entry();
    let header = func.split_block_before(func.first_op(entry).expect("a block has a terminator"));
    func.loop_attrs_mut(header).loc = loc;
    let mut initial = func.params().to_vec();
    for &param in &initial {
        let phi = func.add_phi(header, func.ty(param));
        func.set_value_name(func.result(phi), func.value_name(param).cloned());
        func.replace_uses(param, func.result(phi));
    }
    let total = accumulation.map(|opcode| {
        let ty = func.signature().results[0].ty;
        initial.extend(identity(opcode).map(|start| func.int(ty, start)));
        let phi = func.add_phi(header, ty);
        (opcode, func.result(phi))
    });
    Builder::at_end(func, entry).located(loc).jump(header, &initial);
    for tail in calls {
        let (last, mut args) = (func.terminator(func.block_of(tail.call)), func.operands(tail.call)[1..].to_vec());
        let other = tail.combine.map(|op| func.operand(op, usize::from(func.operand(op, 0) == func.result(tail.call))));
        let mut builder = Builder::before(func, last);
        args.extend(total.map(|(opcode, total)| other.map_or(total, |other| builder.binary(opcode, total, other))));
        builder.jump(header, &args);
        [last].into_iter().chain(tail.combine).chain([tail.call]).for_each(|op| func.erase_op(op));
    }
    func.remove_unreachable_blocks();
    let Some((opcode, total)) = total else { return };
    for exit in func.all_ops().into_iter().filter(|&op| func.opcode(op) == Opcode::Return).collect::<Vec<_>>() {
        let returned = func.operand(exit, 0);
        let combined = Builder::before(func, exit).binary(opcode, total, returned);
        func.set_operand(exit, 0, combined);
    }
}
