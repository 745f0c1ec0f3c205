//! An estimate of the registers that a loop needs.

use super::site::Site;
use hopt_ir::{Function, Op, Type, Value};
use rustc_hash::FxHashSet;

/// The registers that are left for values that live within one iteration.
pub(crate) const TEMPORARIES: usize = 3;

/// Whether values of this type live in the general registers.
pub(crate) fn is_general(ty: Type) -> bool {
    ty.is_int() || ty.is_ptr()
}

/// The values from outside the loop that its `counted` operations hold in registers throughout.
pub(crate) fn live_through(func: &Function, site: Site<'_>, counted: impl Fn(Op) -> bool) -> FxHashSet<Value> {
    let users = site.loops.ops(func, site.lp).filter(|&op| !func.is_phi(op) && counted(op));
    let operands = users.flat_map(|op| func.operands(op).iter().copied());
    operands.filter(|&value| func.as_constant(value).is_none() && site.is_invariant(func, value)).collect()
}

/// About how many general registers, or else vector registers, the loop needs.
pub(crate) fn registers_needed(func: &Function, site: Site<'_>, general: bool) -> usize {
    let carried = func.phis(site.header).map(|phi| func.result(phi));
    let held = live_through(func, site, |_| true).into_iter().chain(carried);
    held.filter(|&value| is_general(func.ty(value)) == general).count() + TEMPORARIES
}
