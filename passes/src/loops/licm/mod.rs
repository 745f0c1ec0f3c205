//! Loop-invariant code motion: hoisting, sinking, and promotion of memory to registers.
//!
//! Five facts are kept apart. An operation is *invariant* if its operands are and nothing in the
//! loop writes what it reads. It may move in front of the loop if it *cannot trap*, if it loads
//! *readable* memory, or if it is *always executed*. A store may move behind the loop if it is
//! always executed, if the memory is *writable* and private, or else under a flag.

mod hoist;
mod memory;
mod promote;
mod regroup;
mod sink;

pub(super) use memory::{Independent, LoopMemory};

use super::repeats::if_changed;
use super::site::{Declined, Order, Site, Verdict, for_each_loop, summarize};
use crate::analysis::alias::Aliases;
use crate::{Context, Parameter};
use hopt_ir::Function;
use promote::WriteBack;

pub(crate) static MAX_ACCESSES: Parameter = Parameter::number(
    "licm-max-accesses",
    250,
    [0, 10_000],
    "the most memory accesses that one load or store of a loop is compared with",
);

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    move_invariants(func, cx, |_| Some(Independent::default()));
}

/// Runs on the loops for which `independent` gives the accesses that a guard has shown not to overlap.
pub(super) fn move_invariants(
    func: &mut Function,
    cx: &mut Context<'_>,
    independent: impl Fn(Site<'_>) -> Option<Independent>,
) {
    let aliases = Aliases::new(cx.symbols);
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let independent = independent(site).ok_or(Declined::SILENTLY)?;
        if_changed(func, site, cx, "move", |func| {
            let memory = LoopMemory::new(func, cx, site, &aliases, independent);
            move_operations(func, cx, site, &memory)
        })
    });
    // From the outside in, so that a cell stays in its register for as long as it can.
    let mut write_backs = Vec::<WriteBack>::new();
    for_each_loop(func, cx, Order::OuterFirst, |func, site, cx| {
        let independent = independent(site).filter(|_| promote::has_cells(func, site)).ok_or(Declined::SILENTLY)?;
        if_changed(func, site, cx, "promote", |func| {
            let memory = LoopMemory::new(func, cx, site, &aliases, independent).frozen(func);
            promote::promote(func, cx, site, &memory, &mut write_backs)
        })
    });
    write_backs.into_iter().for_each(|write_back| write_back.emit(func));
}

fn move_operations(func: &mut Function, cx: &Context<'_>, site: Site<'_>, memory: &LoopMemory<'_>) -> Verdict<String> {
    let hoisted = hoist::hoist(func, cx, site, memory);
    let done = [
        ("hoisted", *hoisted.as_ref().unwrap_or(&0), "operation"),
        ("sank", sink::sink(func, site, memory), "operation"),
        ("regrouped", regroup::regroup(func, cx, site), "expression"),
    ];
    summarize(&done).map_err(|nothing| hoisted.err().unwrap_or(nothing))
}
