//! Regroups sums and addresses so that their invariant parts are computed in front of the loop.
//!
//! The new partial results may overflow where the old ones did not, so they carry no promises.

use super::hoist::repeats;
use crate::Context;
use crate::loops::site::Site;
use hopt_ir::{Attr, Builder, Flags, Function, Op, Opcode, Value};

/// How far a narrow sum is followed to see whether it is extended.
const MAX_DEPTH: u32 = 4;
/// A value with more uses is not looked at.
const MAX_USES: usize = 8;

/// Says how many expressions changed.
pub(super) fn regroup(func: &mut Function, cx: &Context<'_>, site: Site<'_>) -> usize {
    let own =
        |&&block: &&_| site.loops.loop_of(block) == Some(site.lp) && (cx.is_forced() || repeats(func, site, block));
    let ops: Vec<Op> = site.blocks().iter().filter(own).flat_map(|&block| func.ops(block)).collect();
    let rules = [chain, nested_address, summed_index];
    ops.into_iter().filter(|&op| func.is_live(op) && rules.iter().any(|rule| rule(func, site, op).is_some())).count()
}

/// The operands of a binary operation, the varying one first, if just one varies.
fn varying_and_invariant(func: &Function, site: Site<'_>, op: Op) -> Option<[Value; 2]> {
    let &[left, right] = func.operands(op) else { return None };
    match [left, right].map(|operand| site.is_invariant(func, operand)) {
        [false, true] => Some([left, right]),
        [true, false] => Some([right, left]),
        _ => None,
    }
}

fn in_front<'f>(func: &'f mut Function, site: Site<'_>, op: Op) -> Builder<'f> {
    let loc = func.loc(op);
    Builder::at(func, site.before(func)).located(loc)
}

fn erase_if_unused(func: &mut Function, op: Op) {
    if !func.is_used(func.result(op)) {
        func.erase_op(op);
    }
}

/// `(x + a) + b` becomes `x + (a + b)`, and likewise for every associative operation.
fn chain(func: &mut Function, site: Site<'_>, op: Op) -> Option<()> {
    let opcode = func.opcode(op);
    let is_float = matches!(opcode, Opcode::FAdd | Opcode::FMul);
    (opcode.is_associative() || is_float).then_some(())?;
    let [partial, second] = varying_and_invariant(func, site, op)?;
    let inner = func.defined_by(partial, opcode).filter(|_| func.uses(partial).len() == 1)?;
    let [varying, first] = varying_and_invariant(func, site, inner)?;
    let common = func.flags(op) & func.flags(inner);
    let allowed = !is_float || common.contains(Flags::REASSOC | Flags::NSZ);
    (allowed && !promise_is_needed(func, op, MAX_DEPTH)).then_some(())?;
    let flags = common & Flags::FAST_MATH.without(Flags::NNAN | Flags::NINF);
    let invariant = in_front(func, site, op).binary_with(opcode, flags, first, second);
    func.rewrite_op(op, opcode, Attr::None, &[varying, invariant]);
    func.set_flags(op, flags);
    func.erase_op(inner);
    Some(())
}

/// Whether widening or counting trips may rest on the promise of `op` not to wrap.
fn promise_is_needed(func: &Function, op: Op, depth: u32) -> bool {
    let result = func.result(op);
    let relies = |user: Op| match func.opcode(user) {
        Opcode::SExt | Opcode::ZExt | Opcode::Phi | Opcode::ICmp => true,
        _ => depth != 0 && func.results(user).len() == 1 && promise_is_needed(func, user, depth - 1),
    };
    func.flags(op).intersects(Flags::NO_WRAP | Flags::DISJOINT)
        && func.ty(result).bits() < 64
        && (func.uses(result).len() > MAX_USES || func.users(result).any(relies))
}

/// `(base + x) + a` becomes `(base + a) + x`.
fn nested_address(func: &mut Function, site: Site<'_>, op: Op) -> Option<()> {
    let (partial, invariant, outer_scale) = func.as_ptradd(*func.results(op).first()?)?;
    let (base, varying, scale) = func.as_ptradd(partial).filter(|_| func.uses(partial).len() == 1)?;
    let applies = site.is_invariant(func, base) && !site.is_invariant(func, partial);
    (applies && site.is_invariant_variable(func, invariant)).then_some(())?;
    let moved = in_front(func, site, op).ptradd(base, invariant, outer_scale);
    func.rewrite_op(op, Opcode::PtrAdd, Attr::Scale(scale), &[moved, varying]);
    erase_if_unused(func, func.def_op(partial)?);
    Some(())
}

/// `base[x + a]` becomes `(base + a)[x]`, if that will leave the sum without uses.
fn summed_index(func: &mut Function, site: Site<'_>, op: Op) -> Option<()> {
    let (base, index, scale) = func.as_ptradd(*func.results(op).first()?)?;
    let sum = func.defined_by(index, Opcode::Add).filter(|_| func.uses(index).len() <= MAX_USES)?;
    let [varying, invariant] = varying_and_invariant(func, site, sum)?;
    let indexes_an_invariant =
        |user| func.opcode(user) == Opcode::PtrAdd && site.is_invariant(func, func.operand(user, 0));
    (site.is_invariant_variable(func, invariant) && func.users(index).all(indexes_an_invariant)).then_some(())?;
    let moved = in_front(func, site, op).ptradd(base, invariant, scale);
    func.rewrite_op(op, Opcode::PtrAdd, Attr::Scale(scale), &[moved, varying]);
    erase_if_unused(func, sum);
    Some(())
}
