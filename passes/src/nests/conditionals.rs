//! Turns the diamonds and triangles of a region into `if`, and merges what is then straight.

use hopt_ir::profile::ValueProfile;
use hopt_ir::{Attr, Block, Builder, Edge, Function, InsertPoint, Opcode, Region, Type, Value};

/// Raises what it can of `region`, whose blocks each come after their dominators.
pub(super) fn raise(func: &mut Function, region: Region) {
    for block in func.region_blocks(region).collect::<Vec<_>>().into_iter().rev() {
        while func.is_block_live(block) && (merge_successor(func, block) || raise_branch(func, block)) {}
    }
}

pub(super) fn merge_successor(func: &mut Function, block: Block) -> bool {
    let is_jump = func.opcode(func.terminator(block)) == Opcode::Jump;
    let next = func.successors(block).next().filter(|&next| is_jump && func.predecessors(next).len() == 1);
    next.inspect(|&next| func.merge_into_predecessor(next)).is_some()
}

/// One side of a branch: its block, if it has one, and the edge by which it reaches the join.
fn arm(func: &Function, edge: Edge) -> (Option<Block>, Edge) {
    let block = func.target(edge);
    let is_arm = func.predecessors(block).len() == 1 && func.opcode(func.terminator(block)) == Opcode::Jump;
    if is_arm { (Some(block), Edge { op: func.terminator(block), index: 0 }) } else { (None, edge) }
}

fn raise_branch(func: &mut Function, block: Block) -> bool {
    let branch = func.terminator(block);
    if func.opcode(branch) != Opcode::Branch {
        return false;
    }
    let edges = [0, 1].map(|index| Edge { op: branch, index });
    let arms = edges.map(|edge| arm(func, edge));
    let join = func.target(arms[0].1);
    if func.target(arms[1].1) != join {
        return false;
    }
    for phi in arms.iter().filter_map(|arm| arm.0).flat_map(|arm| func.phi_list(arm)).collect::<Vec<_>>() {
        func.replace_op(phi, func.operand(phi, 0));
    }
    let types: Vec<Type> = func.phis(join).map(|phi| func.ty(func.result(phi))).collect();
    let (condition, weights) = (func.operand(branch, 0), edges.map(|edge| func.weight(edge)));
    let op = Builder::before(func, branch).op(Opcode::If, Attr::None, &[condition], &types);
    if let [Some(taken), Some(other)] = weights {
        let outcomes = ValueProfile::new(vec![(1, taken), (0, other)], taken.saturating_add(other));
        func.set_value_profile(op, Some(outcomes.into()));
    }
    for (arm, onward) in arms {
        let region = func.add_region(op, &[]);
        let (inside, yielded) = (func.region_entry(region), func.edge_args(onward));
        let moved: Vec<_> = arm.into_iter().flat_map(|arm| func.ops(arm)).filter(|&moved| moved != onward.op).collect();
        moved.into_iter().for_each(|moved| func.move_op(moved, InsertPoint::End(inside)));
        Builder::at_end(func, inside).op(Opcode::Yield, Attr::None, &yielded, &[]);
    }
    let results: Vec<Value> = func.results(op).to_vec();
    Builder::before(func, branch).jump(join, &results);
    func.erase_op(branch);
    func.erase_blocks(&arms.iter().filter_map(|arm| arm.0).collect::<Vec<_>>());
    true
}
