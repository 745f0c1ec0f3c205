//! Turns a branch whose arms are cheap, and meet at once, into selects.

use super::blocks::merge_upward;
use super::{Focus, Shape};
use crate::Context;
use crate::analysis::alias::Aliases;
use crate::scalar::{is_copyable, is_speculatable, merge_promises, size_of};
use hopt_ir::{Block, Builder, Edge, Function, InsertPoint, Op, Opcode, Shape as OpShape, Type, Value};
use smallvec::SmallVec;

/// The most that the arms and the selects may cost together.
const MAX_COST: usize = 5;
/// The same, for a branch that training found to go either way.
const MAX_UNPREDICTABLE_COST: usize = 10;
/// A branch that takes its rarer edge less often than this is cheaper than any select.
const PREDICTABLE: f64 = 0.04;
/// A branch that takes its rarer edge more often than this is likely to be mispredicted.
const UNPREDICTABLE: f64 = 0.2;
/// The most operations of an arm that are looked at.
const MAX_ARM: usize = 16;

pub(super) fn flatten_branches(func: &mut Function, cx: &Context<'_>, focus: &Focus) {
    let shape = cx.analysis::<Shape>(func);
    let aliases = Aliases::new(cx.symbols);
    let mut joins = Vec::new();
    // Inner branches come first, and leave single blocks as the arms of outer ones.
    for &block in shape.order.iter().rev() {
        if !focus.covers(func, block) || func.opcode(func.terminator(block)) != Opcode::Branch {
            continue;
        }
        let branch = func.terminator(block);
        hoist_common(func, cx, branch);
        let Some(diamond) = Diamond::at(func, branch) else { continue };
        sink_common_store(func, &diamond);
        if diamond.pays(func, cx, &aliases) {
            let join = func.target(diamond.exits[0]);
            diamond.flatten(func);
            // Merging a long block again and again would take quadratic time.
            if func.ops(join).nth(MAX_ARM).is_none() { merge_upward(func, join) } else { joins.push(join) }
        }
    }
    for join in joins.into_iter().rev() {
        if func.is_block_live(join) {
            merge_upward(func, join);
        }
    }
}

fn body(func: &Function, block: Block) -> impl Iterator<Item = Op> {
    func.ops(block).filter(|&op| !func.opcode(op).is_terminator())
}

/// Moves what both successors start by doing in front of the branch.
fn hoist_common(func: &mut Function, cx: &Context<'_>, branch: Op) {
    let [left, right] = [0, 1].map(|index| func.target(Edge { op: branch, index }));
    let is_arm = |block| func.predecessors(block).len() == 1 && func.phis(block).next().is_none();
    if !is_arm(left) || !is_arm(right) {
        return;
    }
    // A load may move only if nothing before it has an effect.
    let candidates = |func: &Function, block| -> SmallVec<[Op; MAX_ARM]> {
        let mut is_first = true;
        let movable = |&op: &Op| {
            let effects = func.effects(op, cx.symbols);
            let may_move = is_first || effects == hopt_ir::Effects::NONE;
            is_first &= !effects.is_observable();
            may_move && is_copyable(func, cx.symbols, op) && !effects.is_observable()
        };
        body(func, block).take(MAX_ARM).filter(movable).collect()
    };
    let others = candidates(func, right);
    if others.is_empty() {
        return;
    }
    for op in candidates(func, left) {
        let is_twin = |&&other: &&Op| {
            func.is_live(other)
                && (func.opcode(op), func.attr(op), func.operands(op))
                    == (func.opcode(other), func.attr(other), func.operands(other))
                && matches!((func.results(op), func.results(other)), (&[a], &[b]) if func.ty(a) == func.ty(b))
        };
        if let Some(&twin) = others.iter().find(is_twin) {
            merge_promises(func, op, twin);
            func.move_op(op, InsertPoint::Before(branch));
            func.replace_op(twin, func.result(op));
        }
    }
}

/// A branch whose edges reach one block, each directly or through one block of its own.
struct Diamond {
    branch: Op,
    arms: [Option<Block>; 2],
    /// The edges into the join.
    exits: [Edge; 2],
}

impl Diamond {
    fn at(func: &Function, branch: Op) -> Option<Self> {
        let direct = [0, 1].map(|index| Edge { op: branch, index });
        let onward = direct.map(|edge| {
            let arm = func.target(edge);
            let is_arm = func.predecessors(arm).len() == 1 && func.opcode(func.terminator(arm)) == Opcode::Jump;
            if is_arm && func.phis(arm).next().is_none() { Edge { op: func.terminator(arm), index: 0 } } else { edge }
        });
        let arms = onward.map(|edge| (edge.op != branch).then(|| func.source(edge)));
        (func.target(onward[0]) == func.target(onward[1])).then_some(Self { branch, arms, exits: onward })
    }

    /// The phis of the join whose inputs differ, with those inputs.
    fn choices(&self, func: &Function) -> impl Iterator<Item = (Op, [Value; 2])> {
        let phis = func.phis(func.target(self.exits[0]));
        phis.map(|phi| (phi, self.exits.map(|edge| func.incoming(phi, edge))))
            .filter(|(_, inputs)| inputs[0] != inputs[1])
    }

    fn pays(&self, func: &Function, cx: &Context<'_>, aliases: &Aliases<'_>) -> bool {
        let condition = func.operand(self.branch, 0);
        let mut cost = 0;
        for op in self.arms.iter().flatten().flat_map(|&arm| body(func, arm).take(MAX_ARM + 1)) {
            let is_safe_load = func.opcode(op) == Opcode::Load
                && func.is_simple(op)
                && func.access(op).is_some_and(|access| access.align <= 8)
                && aliases.is_readable(func, func.operand(op, 0), func.ty(func.result(op)).bytes());
            if !is_safe_load && !is_speculatable(func, cx.symbols, op) {
                return false;
            }
            cost += latency(func, op);
        }
        if self.arms.iter().flatten().any(|&arm| body(func, arm).nth(MAX_ARM).is_some())
            || func.defined_by(condition, Opcode::Guard).is_some()
        {
            return false;
        }
        let compare = func.def_op(condition).filter(|&op| func.opcode(op).shape() == OpShape::Compare);
        let mut only_extremes = cost == 0;
        for (_, inputs) in self.choices(func) {
            let is_extreme = compare.is_some_and(|op| inputs.iter().all(|input| func.operands(op).contains(input)));
            only_extremes &= is_extreme;
            cost += match func.ty(inputs[0]) {
                Type::F80 => MAX_UNPREDICTABLE_COST + 1,
                ty if is_extreme || (!ty.is_float() && ty.bits() <= 64) => 1,
                _ => 3,
            };
        }
        let weights = [0, 1].map(|index| func.weight(Edge { op: self.branch, index }).map(|weight| weight as f64));
        let rarer = weights[0].zip(weights[1]).filter(|(a, b)| a + b > 0.0).map(|(a, b)| a.min(b) / (a + b));
        match rarer {
            _ if cx.is_forced() || cost == 0 => true,
            // A minimum or maximum can be vectorized, which its branch cannot.
            Some(..PREDICTABLE) => only_extremes && cost == 1,
            Some(UNPREDICTABLE..) => cost <= MAX_UNPREDICTABLE_COST,
            _ => cost <= MAX_COST,
        }
    }

    fn flatten(self, func: &mut Function) {
        let arms: SmallVec<[Block; 2]> = self.arms.iter().flatten().copied().collect();
        for op in arms.iter().flat_map(|&arm| body(func, arm)).collect::<SmallVec<[Op; MAX_ARM]>>() {
            func.move_op(op, InsertPoint::Before(self.branch));
            // The branch may have been what made the load's type right.
            if let hopt_ir::Attr::Access(access) = func.attr_mut(op) {
                *access = hopt_ir::Access::aligned(1);
            }
        }
        let condition = func.operand(self.branch, 0);
        for (phi, [if_true, if_false]) in self.choices(func).collect::<SmallVec<[_; 4]>>() {
            let chosen = Builder::before(func, self.branch).select(condition, if_true, if_false);
            func.set_value_name(chosen, func.value_name(func.result(phi)).cloned());
            func.set_incoming(phi, self.exits[0], chosen);
        }
        let (join, args) = (func.target(self.exits[0]), func.edge_args(self.exits[0]));
        Builder::before(func, self.branch).jump(join, &args);
        func.erase_op(self.branch);
        func.erase_blocks(&arms);
    }
}

fn latency(func: &Function, op: Op) -> usize {
    use Opcode::*;
    match func.opcode(op) {
        UDiv | SDiv | URem | SRem => 4,
        FDiv | FRem | Sqrt | Floor | Ceil | FTrunc | Rint | Fma => MAX_UNPREDICTABLE_COST + 1,
        Load | FMul | FAdd | FSub => 2,
        _ => size_of(func, op),
    }
}

/// Makes one store in the join out of stores to one address at the ends of both arms.
fn sink_common_store(func: &mut Function, diamond: &Diamond) -> Option<()> {
    let join = Some(func.target(diamond.exits[0])).filter(|&join| func.predecessors(join).len() == 2)?;
    let last_store = |arm: Option<Block>| {
        func.previous_op(func.terminator(arm?)).filter(|&op| func.opcode(op) == Opcode::Store && func.is_simple(op))
    };
    let stores = [last_store(diamond.arms[0])?, last_store(diamond.arms[1])?];
    if func.accessed(stores[0]) != func.accessed(stores[1]) || func.attr(stores[0]) != func.attr(stores[1]) {
        return None;
    }
    let phi = func.add_phi(join, func.ty(func.operand(stores[0], 0)));
    for (store, exit) in stores.into_iter().zip(diamond.exits) {
        func.set_incoming(phi, exit, func.operand(store, 0));
    }
    func.move_op(stores[0], func.after_phis(join));
    func.set_operand(stores[0], 0, func.result(phi));
    func.erase_op(stores[1]);
    Some(())
}
