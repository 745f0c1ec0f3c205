//! Brings counters into the form that the other loop passes want: with what is known about their
//! wrapping, as wide as the addresses that they index, each only once, and without tests that
//! always give the same answer. The CFG does not change.

mod no_wrap;
mod widen;

use super::repeats::if_changed;
use super::site::{Order, Site, for_each_loop, summarize};
use crate::Context;
use crate::analysis::scev::is_analysed;
use crate::scalar::dce::delete_dead_code;
use hopt_ir::{Attr, Function, InsertPoint, Op, Opcode, Value};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let before = cx.changes(func);
    // The flags of an outer counter give the ranges of the inner ones.
    for_each_loop(func, cx, Order::OuterFirst, |func, site, cx| {
        if_changed(func, site, cx, "facts", |func| {
            summarize(&[
                ("inferred", no_wrap::infer(func, site), "flag"),
                ("decided", decide_comparisons(func, site), "comparison"),
            ])
        })
    });
    // The extensions that this leaves in front of an inner loop are widened with the outer one.
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        if_changed(func, site, cx, "counters", |func| {
            let (counters, extensions) = widen::widen(func, site);
            summarize(&[
                ("widened", counters, "counter"),
                ("removed", extensions, "extension"),
                ("merged", merge_congruent(func, site), "counter"),
            ])
        })
    });
    if cx.changes(func) != before {
        delete_dead_code(func, cx.symbols);
    }
}

/// Makes one of the counters that start at the same value and step by the same amount.
fn merge_congruent(func: &mut Function, site: Site<'_>) -> usize {
    let (entry, back) = (site.entry_edge(func), site.back_edge(func));
    let mut seen = FxHashMap::<(Value, Opcode, Attr, Value), (Op, Op)>::default();
    let mut merged = 0;
    for phi in func.phi_list(site.header) {
        let Some(step) = func.def_op(func.incoming(phi, back)) else { continue };
        let (Opcode::Add | Opcode::Sub | Opcode::PtrAdd, &[from, amount]) = (func.opcode(step), func.operands(step))
        else {
            continue;
        };
        if from != func.result(phi) || !site.is_invariant(func, amount) {
            continue;
        }
        match seen.entry((func.incoming(phi, entry), func.opcode(step), func.attr(step).clone(), amount)) {
            Entry::Vacant(vacant) => drop(vacant.insert((phi, step))),
            // A narrow counter needs its flags to be widened.
            Entry::Occupied(kept) if func.ty(from).bits() < 64 && func.flags(kept.get().1) != func.flags(step) => {}
            Entry::Occupied(kept) => {
                let (kept_phi, kept_step) = *kept.get();
                func.set_flags(kept_step, func.flags(kept_step) & func.flags(step));
                func.replace_op(phi, func.result(kept_phi));
                // Both steps dominate the latch, so one dominates the other.
                if !site.dominators.op_dominates(func, kept_step, InsertPoint::Before(step)) {
                    func.move_op(kept_step, InsertPoint::Before(step));
                }
                func.replace_op(step, func.result(kept_step));
                merged += 1;
            }
        }
    }
    merged
}

/// The most operations of one loop whose ranges are worked out.
const MAX_QUERIES: usize = 64;

/// Replaces the comparisons of counters that come out the same in every iteration.
fn decide_comparisons(func: &mut Function, site: Site<'_>) -> usize {
    let scev = site.scev(func);
    let is_counter = |&value: &Value| scev.affine_value(value, site.lp).is_some_and(|affine| affine.step != 0.into());
    let is_candidate = |&op: &Op| {
        func.opcode(op) == Opcode::ICmp
            && is_analysed(func.ty(func.operand(op, 0)))
            && func.operands(op).iter().any(is_counter)
    };
    // An exit test that gives the count is decided only if that is zero, which is the peelers' business.
    let exits = site.exit_edges(func);
    let is_last_exit = |op: Op| matches!(exits[..], [exit] if func.operands(exit.op).contains(&func.result(op)));
    let decide = |op: Op| {
        let block = func.block_of(op);
        let comparison = scev.comparison(block, func.result(op))?;
        Some((op, scev.sweep(site.lp, block).decide(&comparison)?))
    };
    let candidates = site.own_ops(func).into_iter().filter(is_candidate).filter(|&op| !is_last_exit(op));
    let decided: Vec<(Op, bool)> = candidates.take(MAX_QUERIES).filter_map(decide).collect();
    for &(op, outcome) in &decided {
        let outcome = func.bool(outcome);
        func.replace_op(op, outcome);
    }
    decided.len()
}
