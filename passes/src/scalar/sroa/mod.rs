//! Scalar replacement of aggregates: splits stack slots into one slot for each field, and promotes those.
//!
//! A slot is cut wherever an access to it starts or ends. An access that spans several pieces, such
//! as a copy of a structure or the integer that the ABI passes it in, is taken apart. The CFG does not change.

pub(crate) mod lent;
mod plan;
mod rewrite;

use super::{count, mem2reg};
use crate::Context;
use hopt_ir::{Function, Loc, Op};
use indexmap::IndexSet;
use plan::Plan;
use rustc_hash::FxBuildHasher;

/// Promoting a slot that held an address lets the next round split the slot that it pointed to.
const MAX_ROUNDS: usize = 4;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if !mem2reg::may_promote(func, cx) {
        return;
    }
    let dominators = cx.dominators(func);
    let (mut split, mut promoted) = (0, 0);
    for _ in 0..MAX_ROUNDS {
        split += split_slots(func);
        match mem2reg::promote(func, &dominators) {
            0 => break,
            more => promoted += more,
        }
    }
    let shadowed = if cx.is_on(&lent::SHADOW) { lent::add_shadows(func, cx) } else { 0 };
    if shadowed != 0 {
        mem2reg::promote(func, &dominators);
        cx.applied(func, Loc::UNKNOWN, format_args!("kept {} of lent slots in values", count(shadowed, "field")));
    }
    if split + promoted != 0 {
        let (split, promoted) = (count(split, "slot"), count(promoted, "slot"));
        cx.applied(func, Loc::UNKNOWN, format_args!("split {split} and promoted {promoted}"));
    }
    if cx.settings().remarks {
        explain_the_rest(func, cx);
    }
}

fn split_slots(func: &mut Function) -> usize {
    let mut pending: IndexSet<Op, FxBuildHasher> = mem2reg::slots(func).collect();
    let mut split = 0;
    while let Some(slot) = pending.pop() {
        if func.is_live(slot)
            && !mem2reg::is_promotable(func, slot)
            && let Ok(plan) = Plan::new(func, slot)
        {
            // The other side of a copy now has accesses that tell where its fields are.
            pending.extend(plan.copy_partners(func));
            rewrite::apply(func, &plan);
            split += 1;
        }
    }
    split
}

fn explain_the_rest(func: &Function, cx: &mut Context<'_>) {
    for slot in mem2reg::slots(func) {
        if let Err(reason) = Plan::new(func, slot) {
            let name = func.value_name(func.result(slot)).map_or("a slot".to_owned(), |name| format!("%{name}"));
            cx.declined(func, func.loc(slot), format_args!("{name} stays in memory: {reason}"));
        }
    }
}
