//! Changes to the shape of the control flow.

use hopt_ir::analysis::Loops;
use hopt_ir::{Block, Builder, Edge, Function, InsertPoint, IntPredicate, Op, Opcode, Value};
use smallvec::SmallVec;

/// How many phis of a block to search for a constant.
const MAX_PHIS: usize = 16;
/// How much of a condition follows its branch into a new block.
const MAX_MOVED_TESTS: usize = 16;

/// Replaces the phis of blocks that have one predecessor.
pub(super) fn remove_lone_phis(func: &mut Function) {
    for block in func.blocks().collect::<Vec<_>>() {
        if func.predecessors(block).len() == 1 {
            for phi in func.phi_list(block) {
                func.replace_op(phi, func.operand(phi, 0));
            }
        }
    }
}

pub(super) fn split_critical_edges(func: &mut Function) {
    for block in func.blocks().collect::<Vec<_>>() {
        if func.opcode(func.terminator(block)) == Opcode::Branch {
            for edge in func.edges(block) {
                if func.predecessors(func.target(edge)).len() > 1 {
                    func.split_edge(edge);
                }
            }
        }
    }
}

/// Turns a branch on the `and` or `or` of two comparisons into two branches, each of which fuses with its comparison.
pub(super) fn split_conditions(func: &mut Function) {
    let mut work: Vec<Block> = func.blocks().collect();
    while let Some(block) = work.pop() {
        let branch = func.terminator(block);
        if func.opcode(branch) != Opcode::Branch {
            continue;
        }
        // A register is never poison.
        let is_copy = |&op: &Op| matches!(func.opcode(op), Opcode::Freeze | Opcode::Guard);
        if let Some(copy) = own_op(func, func.operand(branch, 0), block).filter(is_copy) {
            func.replace_op(copy, func.operand(copy, 0));
        }
        let Some(join) = own_op(func, func.operand(branch, 0), block) else { continue };
        let Some((first, second, decided)) = as_connective(func, join) else { continue };
        let is_test = |value| own_op(func, value, block).is_some_and(|op| is_condition(func, op));
        if !is_test(first) && !is_test(second) {
            continue;
        }
        // The second test keeps the branch, and the first leaves early along a copy of the edge `decided`.
        let edges: SmallVec<[_; 2]> = func.edges_of(branch).collect();
        let (early, args) = (func.target(edges[decided]), func.edge_args(edges[decided]));
        let weights = func.weight(edges[decided]).zip(func.weight(edges[1 - decided]));
        let (moved, loc) = (own_op(func, second, block).filter(|_| is_test(second)), func.loc(branch));
        let rest = func.split_block_before(branch);
        func.set_operand(branch, 0, second);
        func.erase_op(join);
        let mut tests: SmallVec<[(Op, Op); 4]> = moved.map(|test| (test, branch)).into_iter().collect();
        for _ in 0..MAX_MOVED_TESTS {
            let Some((test, user)) = tests.pop() else { break };
            if !reads_memory(func, test) {
                func.move_op(test, InsertPoint::Before(user));
                let inner = as_connective(func, test).into_iter().flat_map(|(first, second, _)| [first, second]);
                let inner = inner.filter_map(|value| own_op(func, value, block)).filter(|&op| is_condition(func, op));
                tests.extend(inner.map(|op| (op, test)));
            }
        }
        let targets = if decided == 0 { [early, rest] } else { [rest, early] };
        let new = Builder::at_end(func, block).located(loc).branch(first, targets[0], targets[1]);
        func.set_edge_args(new[decided], &args);
        if let Some((leaving, staying)) = weights {
            func.set_weight(new[decided], Some(leaving - leaving / 2));
            func.set_weight(new[1 - decided], Some(staying.saturating_add(leaving / 2)));
            func.set_weight(edges[decided], Some(leaving / 2));
        }
        work.extend([block, rest]);
    }
}

fn is_condition(func: &Function, op: Op) -> bool {
    matches!(func.opcode(op), Opcode::ICmp | Opcode::FCmp) || as_connective(func, op).is_some()
}

fn reads_memory(func: &Function, op: Op) -> bool {
    func.operands(op)
        .iter()
        .any(|&operand| func.defined_by(operand, Opcode::Load).is_some() && func.uses(operand).len() == 1)
}

/// The operation in `block` that computes `value`, if `value` has one use.
fn own_op(func: &Function, value: Value, block: Block) -> Option<Op> {
    func.def_op(value).filter(|&op| func.block_of(op) == block && func.uses(value).len() == 1)
}

/// The operands of a logical `and` or `or`, and the successor that the first can decide on alone.
fn as_connective(func: &Function, op: Op) -> Option<(Value, Value, usize)> {
    match (func.opcode(op), func.operands(op)) {
        (Opcode::Or, &[first, second]) => Some((first, second, 0)),
        (Opcode::And, &[first, second]) => Some((first, second, 1)),
        (Opcode::Select, &[first, one, second]) if func.as_bits(one) == Some(1) => Some((first, second, 0)),
        (Opcode::Select, &[first, second, zero]) if func.as_bits(zero) == Some(0) => Some((first, second, 1)),
        _ => None,
    }
}

/// Guesses that a branch avoids a call that only one of its arms makes, where nothing better is known.
pub(super) fn doubt_calls(func: &mut Function, loops: &Loops) {
    for block in func.blocks().collect::<Vec<_>>() {
        let branch = func.terminator(block);
        if func.opcode(branch) != Opcode::Branch {
            continue;
        }
        let edges = [0, 1].map(|index| Edge { op: branch, index });
        let is_plain = |&edge: &Edge| {
            let ends = func.opcode(func.terminator(func.target(edge)));
            func.weight(edge).is_none()
                && loops.loop_of(func.target(edge)) == loops.loop_of(block)
                && !matches!(ends, Opcode::Unreachable | Opcode::Trap)
        };
        // A pointer is seldom null, whatever is done with it.
        let tests_number = func.as_icmp(func.operand(branch, 0)).is_some_and(|(_, left, _)| func.ty(left).is_int());
        if !tests_number || !edges.iter().all(is_plain) {
            continue;
        }
        let calls = edges.map(|edge| func.target(edge)).map(|arm| {
            func.predecessors(arm).len() == 1
                && func.opcode(func.terminator(arm)) == Opcode::Jump
                && func.ops(arm).any(|op| func.opcode(op) == Opcode::Call)
        });
        if calls[0] != calls[1] {
            edges
                .into_iter()
                .zip(calls)
                .for_each(|(edge, calls)| func.set_weight(edge, Some(if calls { 1 } else { 2 })));
        }
    }
}

/// Returns right after each call whose results only go to a shared `return`.
pub(super) fn expose_tail_calls(func: &mut Function) {
    let (exposed, before) = (super::slots::exposed_blocks(func), func.revision());
    for block in func.blocks().filter(|&block| !exposed[block]).collect::<Vec<_>>() {
        let jump = func.terminator(block);
        let Some(call) = func.previous_op(jump).filter(|&op| func.opcode(op) == Opcode::Call) else { continue };
        let Some(edge) = func.edges_of(jump).next().filter(|_| func.opcode(jump) == Opcode::Jump) else { continue };
        let target = func.target(edge);
        let exit = func.terminator(target);
        if func.opcode(exit) != Opcode::Return || func.previous_op(exit).is_some_and(|op| !func.is_phi(op)) {
            continue;
        }
        let incoming = |&value: &Value| match func.defined_by(value, Opcode::Phi) {
            Some(phi) if func.block_of(phi) == target => func.incoming(phi, edge),
            _ => value,
        };
        let values: SmallVec<[Value; 2]> = func.operands(exit).iter().map(incoming).collect();
        if values.is_empty() || values[..] == *func.results(call) {
            Builder::before(func, jump).ret(&values);
            func.erase_op(jump);
        }
    }
    if func.revision() != before {
        func.remove_unreachable_blocks();
        remove_lone_phis(func);
    }
}

/// Passes a phi the value that a branch has just found equal to a constant, rather than make that constant again.
pub(super) fn reuse_compared_values(func: &mut Function) {
    for block in func.blocks().collect::<Vec<_>>() {
        let branch = func.terminator(block);
        let compared = func.operands(branch).first().and_then(|&condition| func.as_icmp(condition));
        let Some((predicate, value, constant)) = compared.filter(|_| func.opcode(branch) == Opcode::Branch) else {
            continue;
        };
        // A load that is only compared needs no register.
        let is_held = func.defined_by(value, Opcode::Load).is_none() || func.uses(value).len() > 1;
        if predicate.is_equality() && func.as_bits(constant).is_some() && func.ty(value).bits() >= 32 && is_held {
            let edge = Edge { op: branch, index: u32::from(predicate == IntPredicate::Ne) };
            // An `and` that is only compared is a `test`.
            let phi = func.phis(func.target(edge)).take(MAX_PHIS).find(|&phi| func.incoming(phi, edge) == constant);
            if let Some(phi) = phi.filter(|_| func.defined_by(value, Opcode::And).is_none()) {
                func.set_incoming(phi, edge, value);
            }
        }
    }
}
