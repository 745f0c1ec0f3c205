//! The places where values are recorded, and how each value is computed.

use super::specialize::profiled_operand;
use crate::analysis::scev::{Affine, Expander, Expr, Scev};
use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::profile::SiteProfile;
use hopt_ir::{Block, Builder, Function, IntPredicate, Op, Opcode, Type, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// One set of value counters.
pub(super) struct Site {
    /// The operations that get the values as their profile.
    pub(super) ops: Vec<Op>,
    pub(super) measure: Measure,
}

/// What a site records.
pub(super) enum Measure {
    /// On each entry, the bytes by which some accesses move in one iteration.
    Stride(Loop, Expr),
    /// After each run, whether a branch went both ways.
    Crossing(Loop, Threshold),
    /// The operand at this position, each time that the operation runs.
    Operand(usize),
}

/// The condition `counter PREDICATE bound`, which changes at most once in a run unless the counter wraps.
pub(super) struct Threshold {
    counter: Affine,
    predicate: IntPredicate,
    bound: Expr,
    ty: Type,
}

/// The divisions, copies, fills and calls of `block` whose divisor, size or target is not a constant.
pub(super) fn of_operands(func: &Function, block: Block) -> impl Iterator<Item = Site> {
    func.ops(block)
        .filter_map(|op| Some(Site { ops: vec![op], measure: Measure::Operand(profiled_operand(func, op)?) }))
}

/// The sites in `lp` itself, not in its inner loops.
pub(super) fn find(func: &Function, loops: &Loops, scev: &Scev<'_>, lp: Loop) -> Vec<Site> {
    let mut sites = Vec::new();
    let mut by_stride = IndexMap::<Expr, Vec<Op>, FxBuildHasher>::default();
    for &block in loops.blocks(lp).iter().filter(|&&block| loops.loop_of(block) == Some(lp)) {
        for op in func.ops(block) {
            let address = func.accessed(op).and_then(|(address, _)| scev.affine_value(address, lp));
            if let Some(address) = address.filter(|address| address.step.as_constant().is_none()) {
                by_stride.entry(address.step).or_default().push(op);
            }
        }
        if let Some(threshold) = Threshold::of(func, loops, scev, lp, block) {
            sites.push(Site { ops: vec![func.terminator(block)], measure: Measure::Crossing(lp, threshold) });
        }
    }
    sites.extend(by_stride.into_iter().map(|(stride, ops)| Site { ops, measure: Measure::Stride(lp, stride) }));
    sites
}

impl Site {
    /// The name of its kind in a profile.
    pub(super) fn kind(&self, func: &Function) -> &'static str {
        match (&self.measure, func.opcode(self.ops[0])) {
            (Measure::Stride(..), _) => "stride",
            (Measure::Crossing(..), _) => "crossing",
            (_, Opcode::Call) => SiteProfile::TARGET,
            (_, Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet) => "size",
            _ => "divisor",
        }
    }

    /// Whether its operation may have run in the iteration that leaves the loop from `exiting`.
    pub(super) fn precedes(&self, func: &Function, dominators: &Dominators, exiting: Block) -> bool {
        dominators.rank(func.block_of(self.ops[0])) < dominators.rank(exiting)
    }
}

impl Threshold {
    fn of(func: &Function, loops: &Loops, scev: &Scev<'_>, lp: Loop, block: Block) -> Option<Self> {
        let branch = func.terminator(block);
        let stays = func.successors(block).all(|next| loops.contains(lp, next));
        (stays && func.opcode(branch) == Opcode::Branch).then_some(())?;
        let (predicate, left, right) = func.as_icmp(func.operand(branch, 0))?;
        let ty = if func.ty(left).is_ptr() { Type::I64 } else { func.ty(left) };
        let (left, right) = (scev.affine_value(left, lp)?, scev.affine_value(right, lp)?);
        match [&left, &right].map(|side| side.step == 0.into()) {
            _ if predicate.is_equality() => None,
            [false, true] => Some(Self { counter: left, predicate, bound: right.start, ty }),
            [true, false] => Some(Self { counter: right, predicate: predicate.swapped(), bound: left.start, ty }),
            _ => None,
        }
    }

    /// One if the condition differs between the first and the last of `iterations`, and else zero.
    pub(super) fn build_crossing(&self, expander: &mut Expander<'_>, iterations: Value) -> Value {
        let [first, step, bound] =
            [&self.counter.start, &self.counter.step, &self.bound].map(|expr| expander.int(expr));
        let build: &mut Builder<'_> = &mut expander.builder;
        let steps = build.binary_int(Opcode::UMax, iterations, 1);
        let steps = build.binary_int(Opcode::Add, steps, -1);
        let moved = build.binary(Opcode::Mul, step, steps);
        let last = build.binary(Opcode::Add, first, moved);
        let [first, last, bound] = [first, last, bound].map(|value| build.resize(value, self.ty, true));
        let [at_first, at_last] = [first, last].map(|counter| build.icmp(self.predicate, counter, bound));
        let differ = build.binary(Opcode::Xor, at_first, at_last);
        build.cast(Opcode::ZExt, differ, Type::I64)
    }
}
