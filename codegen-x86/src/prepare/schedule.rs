//! Orders operations so that fewer values are live at once.

use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Block, Function, InsertPoint, Op, Opcode, Value};

/// Steps with more uses than this stay where they are.
const MAX_USES: usize = 16;
/// An edge that is taken less often than this can afford a jump.
const UNLIKELY_EDGE: f64 = 0.45;

/// Moves arithmetic that only a phi uses from before a branch to the edge that leads to the phi.
pub(super) fn sink_into_edges(func: &mut Function, loops: &Loops, frequencies: &Frequencies) {
    use Opcode::*;
    for block in func.blocks().collect::<Vec<_>>() {
        let (jump, &[way_in]) = (func.terminator(block), func.predecessors(block)) else { continue };
        let Some(edge) = func.edges_of(jump).next().filter(|_| func.opcode(jump) == Jump) else { continue };
        let (target, source) = (func.target(edge), func.source(way_in));
        let is_unlikely = frequencies.probability(way_in) < UNLIKELY_EDGE;
        if !is_unlikely && (func.predecessors(target).len() < 4 || loops.headed_by(target).is_some()) {
            continue;
        }
        for value in func.edge_args(edge) {
            let is_cheap = |&op: &Op| {
                matches!(func.opcode(op), Add | Sub | PtrAdd)
                    && func.as_constant(func.operand(op, 1)).is_some()
                    && func.uses(func.operand(op, 0)).len() > 1
            };
            let own = func.def_op(value).filter(|&op| func.block_of(op) == source && func.uses(value).len() == 1);
            if let Some(op) = own.filter(is_cheap) {
                func.move_op(op, InsertPoint::Before(jump));
            }
        }
    }
}

/// Moves each addition of a constant that goes to a phi down its block, past the other uses of the old value.
pub(super) fn sink_steps(func: &mut Function) {
    let phis = func.blocks().flat_map(|block| func.phis(block));
    let is_step = |&op: &Op| {
        matches!(func.opcode(op), Opcode::Add | Opcode::PtrAdd)
            && func.as_constant(func.operand(op, 1)).is_some()
            && func.uses(func.operand(op, 0)).len() > 1
            && func.uses(func.result(op)).len() <= MAX_USES
    };
    let steps: Vec<Op> =
        phis.flat_map(|phi| func.operands(phi)).filter_map(|&new| func.def_op(new)).filter(is_step).collect();
    for step in steps {
        let (block, old) = (func.block_of(step), func.operand(step, 0));
        let place = first_user(func, func.result(step), block, final_test(func, block, old));
        func.move_op(step, InsertPoint::Before(place));
    }
}

/// Steps each induction variable as late as possible, so that its old and new values can share a register.
pub(super) fn sink_increments(func: &mut Function, dominators: &Dominators, loops: &Loops) {
    for lp in loops.iter() {
        let Some(back_edge) = loops.back_edge(func, lp) else { continue };
        let mut phis = func.phi_list(loops.header(lp));
        let is_compared = |value| func.users(value).take(MAX_USES).any(|op| func.opcode(op) == Opcode::ICmp);
        phis.sort_by_key(|&phi| !is_compared(func.incoming(phi, back_edge)));
        for phi in phis {
            let (old, new) = (func.result(phi), func.incoming(phi, back_edge));
            let Some(step) = func.def_op(new) else { continue };
            let is_step = matches!(func.opcode(step), Opcode::Add | Opcode::Sub | Opcode::PtrAdd)
                && func.operand(step, 0) == old
                && loops.is_invariant(func, lp, func.operand(step, 1));
            if !is_step || func.uses(new).len() > MAX_USES || loops.loop_of(func.block_of(step)) != Some(lp) {
                continue;
            }
            let needed_in = func.uses(new).iter().map(|&used| func.use_block(used));
            let Some(mut block) = needed_in.reduce(|a, b| dominators.common(a, b)) else { continue };
            // A block that holds nothing else costs a jump, which only pays if the old value lives that long.
            if func.first_op(block) == func.last_op(block)
                && let Some(above) = dominators.immediate(block)
                && !branch_reads(func, above, old)
            {
                block = above;
            }
            if loops.loop_of(block) == Some(lp) && dominators.dominates(func.block_of(step), block) {
                func.move_op(step, InsertPoint::Before(first_user(func, new, block, final_test(func, block, old))));
            }
        }
    }
}

/// Whether `block` ends in a branch on a comparison of `value`.
fn branch_reads(func: &Function, block: Block, value: Value) -> bool {
    let condition = func.operands(func.terminator(block)).first();
    condition.and_then(|&condition| func.as_icmp(condition)).is_some_and(|(_, a, b)| a == value || b == value)
}

/// The start of the step, comparison and branch that end `block`, which fuse if nothing comes between them. It stops
/// short of any use of `value`.
fn final_test(func: &Function, block: Block, value: Value) -> Op {
    let feeder = |&op: &Op| {
        let is_link = |&earlier: &Op| matches!(func.opcode(earlier), Opcode::ICmp | Opcode::Add | Opcode::Sub);
        let earlier = func.previous_op(op).filter(is_link)?;
        (func.operands(op).contains(&func.result(earlier)) && !func.operands(earlier).contains(&value))
            .then_some(earlier)
    };
    std::iter::successors(Some(func.terminator(block)), feeder).take(3).last().unwrap_or(func.terminator(block))
}

/// The first operation in `block` that needs `value`, or `end` if that is earlier.
fn first_user(func: &Function, value: Value, block: Block, end: Op) -> Op {
    let users = func.users(value).filter(|&op| func.block_of(op) == block && !func.is_phi(op));
    users.fold(end, |first, op| if func.comes_before(op, first) { op } else { first })
}
