//! Partial redundancies: an operation in a join that all paths but one have computed moves onto that path.

use crate::scalar::cfg::along;
use crate::scalar::{fold, is_speculatable, merge_promises};
use hopt_ir::analysis::Dominators;
use hopt_ir::{CloneMap, Constant, Edge, Function, Op, Opcode, Shape, SymbolTable, Value};
use smallvec::SmallVec;

const MAX_EDGES: usize = 4;
/// The most users of an operand that are searched for the same operation.
const MAX_USERS: usize = 12;

/// What an edge knows of the operation.
enum Known {
    Computed(Op),
    Folded(Constant),
    Lacking,
}

/// Replaces `op` by a phi, if that takes it off some path and puts it on none.
pub(super) fn merge(func: &mut Function, symbols: &SymbolTable, dominators: &Dominators, op: Op) -> Option<()> {
    let block = func.block_of(op);
    ((2..=MAX_EDGES).contains(&func.predecessors(block).len()) && is_worth_a_register(func, op)).then_some(())?;
    let is_ready =
        |&operand: &Value| func.def_op(operand).is_none_or(|def| func.is_phi(def) || func.block_of(def) != block);
    let is_forward =
        |&edge: &Edge| dominators.rank(func.source(edge)).is_some_and(|rank| Some(rank) < dominators.rank(block));
    (func.operands(op).iter().all(is_ready) && func.predecessors(block).iter().all(is_forward)).then_some(())?;

    let look_up = |&edge: &Edge| {
        let known = twin(func, dominators, op, edge).map(Known::Computed);
        let folded = || fold::fold_with(func, symbols, op, |value| along(func, edge, value)).map(Known::Folded);
        (edge, known.or_else(folded).unwrap_or(Known::Lacking))
    };
    let edges: SmallVec<[(Edge, Known); MAX_EDGES]> = func.predecessors(block).iter().map(look_up).collect();
    let mut lacking = edges.iter().filter(|entry| matches!(entry.1, Known::Lacking));
    let has_room =
        lacking.next().is_none_or(|entry| func.opcode(entry.0.op) == Opcode::Jump) && lacking.next().is_none();
    let saves = edges.iter().any(|entry| matches!(entry.1, Known::Computed(_)));
    (has_room && saves && is_speculatable(func, symbols, op)).then_some(())?;

    let ty = func.ty(func.result(op));
    let phi = func.add_phi(block, ty);
    for (edge, known) in edges {
        let value = match known {
            Known::Folded(constant) => func.constant(ty, constant),
            Known::Computed(twin) => {
                merge_promises(func, twin, op);
                func.result(twin)
            }
            Known::Lacking => {
                let mut map = CloneMap::default();
                func.operands(op).iter().for_each(|&operand| map.substitute(operand, along(func, edge, operand)));
                let copy = func.clone_op(op, func.before_terminator(func.source(edge)), &mut map);
                func.result(copy)
            }
        };
        func.set_incoming(phi, edge, value);
    }
    func.set_value_name(func.result(phi), func.value_name(func.result(op)).cloned());
    func.replace_op(op, func.result(phi));
    Some(())
}

/// The reverse, for what is not worth a register: a phi of the same operation on every edge becomes that operation.
/// Copying blocks leaves many of them.
pub(super) fn recompute(func: &mut Function, phi: Op) -> Option<()> {
    let mut inputs =
        func.operands(phi).iter().filter(|&&input| input != func.result(phi)).map(|&input| func.def_op(input));
    let first = inputs.next()??;
    let is_cheap = match func.opcode(first) {
        Opcode::PtrAdd | Opcode::Add | Opcode::ICmp => func.as_constant(func.operand(first, 1)).is_some(),
        opcode => matches!(opcode, Opcode::Trunc | Opcode::ZExt | Opcode::PtrToInt),
    };
    let parts = |op| (func.opcode(op), func.attr(op), func.operands(op));
    let is_steady = || func.def_block(func.operand(first, 0)) != Some(func.block_of(phi));
    (is_cheap && is_steady()).then_some(())?;
    let common =
        |flags, input: Option<Op>| input.filter(|&op| parts(op) == parts(first)).map(|op| flags & func.flags(op));
    let flags = inputs.try_fold(func.flags(first), common)?;
    let copy = func.clone_op(first, func.after(phi), &mut CloneMap::default());
    func.set_flags(copy, flags);
    func.replace_op(phi, func.result(copy));
    Some(())
}

/// Conversions, tests and small offsets usually fold into their users, and a phi would keep one more value live.
fn is_worth_a_register(func: &Function, op: Op) -> bool {
    match func.opcode(op) {
        Opcode::Add | Opcode::And | Opcode::Shl => func.as_constant(func.operand(op, 1)).is_none(),
        opcode => matches!(opcode.shape(), Shape::IntBinary | Shape::FloatBinary | Shape::FloatUnary),
    }
}

/// An operation that has computed what `op` will, by the time that `edge` is taken.
fn twin(func: &Function, dominators: &Dominators, op: Op, edge: Edge) -> Option<Op> {
    let operands: SmallVec<[Value; 2]> = func.operands(op).iter().map(|&value| along(func, edge, value)).collect();
    let variable = *operands.iter().find(|&&operand| func.as_constant(operand).is_none())?;
    func.users(variable).take(MAX_USERS).find(|&user| {
        let is_swapped = || func.opcode(op).is_commutative() && func.operands(user).iter().eq(operands.iter().rev());
        func.opcode(user) == func.opcode(op)
            && (*func.operands(user) == *operands || is_swapped())
            && dominators.is_reachable(func.block_of(user))
            && dominators.dominates(func.block_of(user), func.source(edge))
    })
}
