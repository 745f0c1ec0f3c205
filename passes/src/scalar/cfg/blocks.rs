//! Merging blocks, and bypassing empty ones.

use super::Shape;
use crate::scalar::{dce::is_dead, only_input};
use hopt_ir::{Block, Edge, Function, Opcode, SymbolTable, Value};
use smallvec::SmallVec;

/// Removes the phis of `block` that are unused or merge nothing.
pub(super) fn fold_phis(func: &mut Function, symbols: &SymbolTable, block: Block, shape: &Shape) {
    for phi in func.phi_list(block) {
        if is_dead(func, symbols, phi) {
            func.erase_op(phi);
        } else if let Some(value) = only_input(func, phi)
            // A header that has lost its entry is about to go, and may define its own input.
            && (!shape.is_header[block] || func.operands(phi).len() > 1 || func.def_block(value).is_none())
        {
            func.replace_op(phi, value);
        }
    }
}

/// Appends `block` to its predecessor, if control can only go from one to the other.
pub(super) fn merge_upward(func: &mut Function, block: Block) {
    if let [edge] = *func.predecessors(block)
        && func.opcode(edge.op) == Opcode::Jump
        && func.source(edge) != block
    {
        func.merge_into_predecessor(block);
    }
}

/// Sends the edges into a block that only jumps straight to its target.
pub(super) fn bypass_if_empty(func: &mut Function, block: Block, shape: &Shape) {
    let jump = func.terminator(block);
    let is_empty = func.opcode(jump) == Opcode::Jump && func.previous_op(jump).is_none_or(|op| func.is_phi(op));
    if !is_empty || block == func.entry() || shape.is_header[block] {
        return;
    }
    let exit = Edge { op: jump, index: 0 };
    let target = func.target(exit);
    // A loop keeps the one latch or preheader that it has.
    let joins_for_loop = shape.is_header[target] && func.predecessors(block).len() > 1;
    let stays_on_edge = |phi| {
        let mut uses = func.uses(func.result(phi)).iter();
        uses.all(|&used| func.is_phi(used.op) && func.use_block(used) == block)
    };
    if joins_for_loop || !func.phis(block).all(stays_on_edge) {
        return;
    }
    let carried = func.edge_args(exit);
    for edge in func.predecessors(block).to_vec().into_iter().rev() {
        let args: SmallVec<[Value; 8]> = carried.iter().map(|&value| along(func, edge, value)).collect();
        func.redirect_edge(edge, target, &args);
    }
    func.erase_blocks(&[block]);
}

/// What `value` is when its block is entered by `edge`.
pub(in crate::scalar) fn along(func: &Function, edge: Edge, value: Value) -> Value {
    let phi = func.defined_by(value, Opcode::Phi).filter(|&phi| func.block_of(phi) == func.target(edge));
    phi.map_or(value, |phi| func.incoming(phi, edge))
}
