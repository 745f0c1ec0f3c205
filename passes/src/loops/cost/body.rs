//! What one iteration of a scalar loop costs, and what surrounds the loop.

use super::work::{Work, recurrence};
use crate::analysis::scev::{Atom, Expr};
use crate::loops::copy::size;
use crate::loops::counted::Counted;
use crate::loops::site::Site;
use hopt_ir::{Function, Op, Opcode, Target, Type};

/// How much of a chain of dependent operations runs in the shadow of the code around the loop.
const OVERLAPPED_CYCLES: f64 = 24.0;

/// One iteration of a loop.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    /// What every copy of it does: all but the counters, and a test of the count.
    pub(crate) work: Work,
    /// The cycles of its slowest recurrence other than the counters.
    pub(crate) latency: f64,
    /// The branches that it takes, besides the back edge.
    pub(crate) taken_branches: f64,
    /// The branches within it that are mispredicted if their outcomes come in random order.
    pub(crate) misses: f64,
    /// The values that it only passes from one register to the next. An unrolled loop does that once for all its bodies.
    pub(crate) moves: f64,
    /// About how many instructions it has.
    pub(crate) size: f64,
}

impl Body {
    pub(super) fn new(func: &Function, site: Site<'_>, target: &Target, counted: Option<&Counted>) -> Self {
        let scev = site.scev(func);
        let carried = site.loops.carried(func, site.lp).unwrap_or_default();
        let (counters, chains): (Vec<_>, Vec<_>) =
            carried.into_iter().partition(|carried| scev.affine_value(carried.current, site.lp).is_some());
        let count_test = counted.and_then(|counted| func.def_op(func.operand(counted.exit.op, 0)));
        // These end up in addressing modes, or in the one counter that is costed apart.
        let is_free = |op: Op| match *func.results(op) {
            [result] if counters.iter().any(|counter| counter.next == result) => true,
            [result] if func.ty(result).bits() == Type::I64.bits() => scev.affine_value(result, site.lp).is_some(),
            _ => Some(op) == count_test,
        };
        let moves = chains.iter().filter(|chain| chains.iter().any(|other| other.current == chain.next)).count();
        let chains = chains.iter().map(|carried| (carried.current, carried.next));
        let mut body = Self {
            work: Work::default(),
            latency: recurrence(func, site.blocks(), chains, target.costs()),
            taken_branches: 0.0,
            misses: 0.0,
            moves: moves as f64,
            size: size(func, site.blocks()) as f64,
        };
        for &block in site.blocks() {
            let share = site.share_of(block).min(1.0);
            let ops = func.ops(block).filter(|&op| !is_free(op));
            body.work = body.work + ops.map(|op| Work::of(func, op, target)).sum::<Work>() * share;
            let inside = func.edges(block).filter(|&edge| site.contains(func.target(edge)));
            if inside.clone().count() > 1 {
                let unlikely = 1.0 - inside.map(|edge| site.frequencies.probability(edge)).fold(0.0, f64::max);
                body.taken_branches += 2.0 * share * unlikely;
                body.misses += share * unlikely;
            }
        }
        body
    }

    /// The cycles of `bodies` bodies whose operations could issue in `cycles`.
    pub(super) fn bound_by_latency(&self, bodies: u64, cycles: f64) -> f64 {
        cycles.max(bodies as f64 * self.latency - OVERLAPPED_CYCLES)
    }
}

/// How many entries in a row share the value of `expr`, because it is invariant in the loops around `site`.
pub(crate) fn entries_sharing(func: &Function, site: Site<'_>, expr: &Expr) -> f64 {
    let is_invariant = |&outer: &_| {
        !expr.any_atom(&|atom| matches!(*atom, Atom::Value(value, _) if !site.loops.is_invariant(func, outer, value)))
    };
    let outermost = site.loops.ancestors(site.lp).take_while(is_invariant).last().unwrap_or(site.lp);
    (site.entries() / site.at(outermost).entries().max(f64::MIN_POSITIVE)).max(1.0)
}

/// Whether the loop around `site` looks as if it could be vectorized once `site` is straight-line code.
pub(super) fn frees_outer_loop(func: &Function, site: Site<'_>) -> bool {
    let Some(outer) = site.parent().filter(|outer| outer.loops.children(outer.lp).count() == 1) else { return false };
    let scev = outer.scev(func);
    let is_regular = |op| match func.accessed(op) {
        Some((address, _)) => {
            let first = scev.of(address).substitute(&|atom| (*atom == Atom::Iteration(site.lp)).then(Expr::default));
            func.is_simple(op) && scev.affine(&first, outer.lp).is_some()
        }
        None => !matches!(func.opcode(op), Opcode::Call | Opcode::Asm | Opcode::Switch),
    };
    scev.trip_count(outer.lp).is_some() && outer.loops.ops(func, outer.lp).all(is_regular)
}
