//! Chooses the counters that a loop runs on, and rewrites addresses, values and exit tests in terms of them.
//!
//! This covers strength reduction, widening and the elimination of counters. Each *demand* for an
//! affine value can be met as it is now, or from any of several candidate counters. A local search
//! finds the set of counters that is cheapest in operations, addressing modes and registers, with
//! set-up code weighed against the loop's mean count. It runs last, since it hides what other passes look for.

mod candidates;
mod demands;
mod rewrite;
mod search;

use super::site::{Declined, Order, Site, Verdict, for_each_loop};
use crate::scalar::dce::delete_dead_code;
use crate::{Context, Parameter};
use candidates::Candidates;
use demands::Demands;
use hopt_ir::{Block, Edge, Function, InsertPoint, Op, Opcode};
use search::Model;

pub(crate) static MAX_DEMANDS: Parameter = Parameter::number(
    "iv-max-uses",
    48,
    [0, 1000],
    "the most distinct uses of counters in a loop whose counters are chosen anew",
);

/// A smaller gain for each iteration, in operations, is within the error of the model.
const MIN_GAIN: f64 = 0.15;
/// The most exits of one loop that get a block of their own.
const MAX_SPLIT_EXITS: usize = 16;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if cx.loops(func).iter().len() == 0 {
        return;
    }
    split_shared_exits(func, cx);
    for_each_loop(func, cx, Order::InnerFirst, choose_counters);
    delete_dead_code(func, cx.symbols);
    for_each_loop(func, cx, Order::InnerFirst, |func, site, _| {
        sink_increments(func, site);
        Err(Declined::SILENTLY)
    });
}

fn choose_counters(func: &mut Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<String> {
    let demands = Demands::new(func, cx, site)?;
    let candidates = Candidates::new(func, &demands);
    let model = Model::new(func, cx, site, &demands, &candidates);
    let (present, best) = (model.as_it_is(), model.search());
    if best.cost + MIN_GAIN > present.cost {
        return Err(Declined::SILENTLY);
    }
    rewrite::rewrite(func, site, &demands, &candidates, &best);
    let rewritten = best.choices.iter().flatten().count();
    let counters = |set: u64| crate::scalar::count(set.count_ones() as usize, "counter");
    Ok(format!(
        "rewrote {rewritten} of {} uses to run on {} in place of {}",
        demands.list.len(),
        counters(best.counters),
        present.counters.count_ones()
    ))
}

/// Gives each exit that passes a sum to a shared block a block of its own, where the sum can be computed instead.
fn split_shared_exits(func: &mut Function, cx: &Context<'_>) {
    let loops = cx.loops(func);
    let is_sum =
        |&value: &_| func.def_op(value).is_some_and(|op| matches!(func.opcode(op), Opcode::Add | Opcode::PtrAdd));
    let is_shared =
        |&exit: &Edge| func.predecessors(func.target(exit)).len() > 1 && func.edge_args(exit).iter().any(is_sum);
    let innermost = loops.iter().filter(|&lp| loops.is_innermost(lp));
    let exits: Vec<Edge> =
        innermost.flat_map(|lp| loops.exit_edges(func, lp).take(MAX_SPLIT_EXITS)).filter(is_shared).collect();
    for exit in exits {
        func.split_edge(exit);
    }
}

/// Moves each increment down to its first user, so that the old and the new value can share a register.
fn sink_increments(func: &mut Function, site: Site<'_>) {
    let back = site.back_edge(func);
    for phi in func.phi_list(site.header) {
        let next = func.incoming(phi, back);
        let is_increment = |&op: &_| {
            matches!(func.opcode(op), Opcode::Add | Opcode::PtrAdd)
                && func.operand(op, 0) == func.result(phi)
                && site.is_invariant(func, func.operand(op, 1))
        };
        let Some(increment) = func.def_op(next).filter(is_increment) else { continue };
        let (home, latch) = (func.block_of(increment), func.source(back));
        let only_after_latch = func.uses(next).iter().all(|&used| func.use_block(used) == latch);
        let block = if only_after_latch { latch } else { home };
        let users = func.users(next).filter(|&user| func.block_of(user) == block && !func.is_phi(user));
        let first = users
            .fold(before_test(func, block), |first, user| if func.comes_before(user, first) { user } else { first });
        if block != home || func.comes_before(increment, first) {
            func.move_op(increment, InsertPoint::Before(first));
        }
    }
}

/// The terminator of `block`, or the comparison just before it, so that the two stay together.
fn before_test(func: &Function, block: Block) -> Op {
    let terminator = func.terminator(block);
    func.previous_op(terminator).filter(|&op| func.opcode(op) == Opcode::ICmp).unwrap_or(terminator)
}
