//! What is sure to run, and what is sure to end.

use super::site::Site;
use hopt_ir::{Attr, Block, Effects, Flags, Function, LoopHints, Op, SymbolTable};
use rustc_hash::FxHashSet;

/// Whether control may fail to go on after `op`, or may be meant to wait at it.
pub(crate) fn may_stall(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    func.effects(op, symbols).contains(Effects::DIVERGES)
        || func.flags(op).contains(Flags::VOLATILE)
        || matches!(func.attr(op), Attr::Rmw(..) | Attr::Ordering(_))
        || !func.is_simple(op)
}

/// Whether the loop holds a cycle that is not a loop.
pub(crate) fn has_irreducible_cycle(func: &Function, site: Site<'_>) -> bool {
    let dominators = site.dominators;
    let retreats = |from, to| dominators.rank(to) <= dominators.rank(from) && !dominators.dominates(to, from);
    site.blocks().iter().any(|&from| func.successors(from).any(|to| site.contains(to) && retreats(from, to)))
}

/// Whether the loop cannot take its own back edge forever, given that nothing in it may stall.
pub(crate) fn is_finite(func: &Function, site: Site<'_>) -> bool {
    site.hints(func).contains(LoopHints::MUST_PROGRESS) || site.scev(func).max_trip_count(site.lp).is_some()
}

/// The operations that run in the first iteration whenever the loop is entered.
pub(crate) fn always_executed(func: &Function, symbols: &SymbolTable, site: Site<'_>) -> FxHashSet<Op> {
    let mut certain = FxHashSet::default();
    let blocks = if has_irreducible_cycle(func, site) { &site.blocks()[..1] } else { site.blocks() };
    // Every block that can run before one that dominates the latches around it comes before it in this order.
    for &block in blocks {
        let around = site.loops.loop_of(block).into_iter().flat_map(|lp| site.loops.ancestors(lp));
        let mut around = around.take_while(|&lp| site.loops.encloses(site.lp, lp));
        let on_every_path = around.all(|lp| site.dominators.dominates(block, site.at(lp).latch(func)));
        for op in func.ops(block) {
            certain.extend(on_every_path.then_some(op));
            if may_stall(func, symbols, op) {
                return certain;
            }
        }
        let inner = site.loops.headed_by(block).filter(|&lp| lp != site.lp);
        if func.successors(block).any(|to| !site.contains(to)) || inner.is_some_and(|lp| !is_finite(func, site.at(lp)))
        {
            break;
        }
    }
    certain
}

/// Whether `block` runs exactly once in each iteration that reaches the back edge.
pub(crate) fn runs_each_iteration(func: &Function, site: Site<'_>, block: Block) -> bool {
    site.loops.loop_of(block) == Some(site.lp) && site.dominators.dominates(block, site.latch(func))
}
