//! Calls to the C library that the machine can mostly do itself.

use hopt_ir::{Builder, FloatPredicate, Function, FunctionAttrs, InsertPoint, Linkage, Op, Opcode, SymbolTable, Type};

/// How much likelier the instruction is to do than the call.
const USUAL: u64 = 1 << 20;

/// Whether `call` is to the library's `sqrt` or `sqrtf`.
pub(super) fn is_square_root(func: &Function, call: Op, symbols: &SymbolTable) -> bool {
    let (Some(name), &[_, operand], &[result]) = (func.callee(call), func.operands(call), func.results(call)) else {
        return false;
    };
    let own_attrs = || symbols.get(func.name()).map(|symbol| symbol.function_attrs()).unwrap_or_default();
    matches!((name.as_str(), func.ty(operand)), ("sqrt", Type::F64) | ("sqrtf", Type::F32))
        && func.ty(result) == func.ty(operand)
        && symbols.get(name).is_some_and(|symbol| symbol.linkage == Linkage::External && !symbol.dso_local)
        && !(own_attrs() | func.call_attrs(call, symbols)).contains(FunctionAttrs::NO_BUILTIN)
        && name != func.name()
}

/// Leaves the call to the operands for which it must set `errno`.
pub(super) fn inline_square_root(func: &mut Function, call: Op) {
    let (operand, called, head, loc) = (func.operand(call, 1), func.result(call), func.block_of(call), func.loc(call));
    let (ty, rest) = (func.ty(operand), func.split_block_before(call));
    let phi = func.add_phi(rest, ty);
    func.replace_uses(called, func.result(phi));
    let (slow, zero) = (func.insert_block_after(head), func.zero(ty));
    func.move_op(call, InsertPoint::End(slow));
    Builder::at_end(func, slow).located(loc).jump(rest, &[called]);

    let b = &mut Builder::at_end(func, head).located(loc);
    let (is_negative, quick) = (b.fcmp(FloatPredicate::Olt, operand, zero), b.new_block());
    for (edge, weight) in b.branch(is_negative, slow, quick).into_iter().zip([1, USUAL]) {
        b.func.set_weight(edge, Some(weight));
    }
    b.switch_to(quick);
    let root = b.unary(Opcode::Sqrt, operand);
    b.jump(rest, &[root]);
}
