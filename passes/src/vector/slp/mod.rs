//! `slp`: turns like operations in straight-line code into vector ones.
//!
//! It starts from stores to consecutive addresses, or from the terms of a long sum, and packs their
//! operands for as long as those are alike. The vector code goes where the last of the seeds is. It is
//! generated first and costed after, against the scalar operations that it makes unnecessary.

mod pack;
mod seeds;

use crate::analysis::alias::{Aliases, Location};
use crate::loops::cost::Work;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Attr, Builder, Effects, Function, Op, Opcode, Value};
use pack::{Packer, vector_access};
use rustc_hash::FxHashSet;
use seeds::Reduction;

pub(crate) static PARAMETERS: &[&Parameter] = &[&FORCE];

/// No access is moved over more operations than this.
const MAX_DISTANCE: usize = 256;
/// The operations that packing must save. A vector load may stall on scalar stores, which cannot be seen from here.
const MIN_SAVING: f64 = 1.5;
/// Fewer terms do not pay for combining the lanes.
const MIN_TERMS: usize = 4;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let (frequencies, aliases) = (cx.frequencies(func), Aliases::new(cx.symbols));
    let is_hot = |&block: &_| cx.is_forced() || (!frequencies.is_cold(block) && func.entry_count() != Some(0));
    for block in func.blocks().filter(is_hot).collect::<Vec<_>>() {
        for run in seeds::store_runs(func, cx.symbols, block) {
            pack_run(func, cx, &aliases, &run);
        }
        for root in seeds::reduction_roots(func, block) {
            let Some(reduction) = Reduction::at(func, root).filter(|found| found.terms.len() >= MIN_TERMS) else {
                continue;
            };
            let (loc, terms) = (func.loc(root), reduction.terms.len());
            match pack_reduction(func, cx, &aliases, &reduction) {
                Ok(lanes) => cx.applied(func, loc, format_args!("combined {terms} terms in vectors of {lanes}")),
                Err(reason) => cx.declined(func, loc, reason),
            }
        }
    }
}

/// The most values like `value` that one register holds, and no more than `available`.
fn widest(func: &Function, cx: &Context<'_>, value: Value, available: usize) -> usize {
    1 << available.min((u64::from(cx.target().vector_bytes()) / func.ty(value).bytes()) as usize).max(1).ilog2()
}

/// Packs as much as it can of stores that ascend by one element, the widest vectors first.
fn pack_run(func: &mut Function, cx: &mut Context<'_>, aliases: &Aliases<'_>, mut run: &[Op]) {
    while run.len() >= 2 {
        let (loc, mut lanes) = (func.loc(run[0]), widest(func, cx, func.operand(run[0], 0), run.len()));
        let outcome = loop {
            match pack_stores(func, cx, aliases, &run[..lanes]) {
                Err(_) if lanes > 2 => lanes /= 2,
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(()) => cx.applied(func, loc, format_args!("packed {lanes} stores")),
            Err(reason) => cx.declined(func, loc, reason),
        }
        run = &run[lanes..];
    }
}

fn pack_stores(
    func: &mut Function,
    cx: &Context<'_>,
    aliases: &Aliases<'_>,
    stores: &[Op],
) -> Result<(), &'static str> {
    let last = stores.iter().copied().reduce(|last, store| if func.comes_before(last, store) { store } else { last });
    let last = last.expect("there are stores");
    let can_wait = |&store: &Op| can_move_down(func, cx, aliases, store, last, stores);
    stores.iter().all(can_wait).then_some(()).ok_or("something between the stores may touch the same memory")?;

    let mark = func.previous_op(last);
    let values: Vec<Value> = stores.iter().map(|&store| func.operand(store, 0)).collect();
    let (address, access) = (func.operand(stores[0], 1), vector_access(func, stores));
    let mut packer = Packer::new(Builder::before(func, last), cx, aliases, last, stores);
    let vector = packer.pack(&values, 0);
    packer.builder.store(vector, address, access);
    settle(func, cx, mark, last, stores).map(|unneeded| unneeded.into_iter().for_each(|op| func.erase_op(op)))
}

/// Returns the lanes of the vectors.
fn pack_reduction(
    func: &mut Function,
    cx: &Context<'_>,
    aliases: &Aliases<'_>,
    reduction: &Reduction,
) -> Result<usize, &'static str> {
    let Reduction { root, opcode, flags, .. } = *reduction;
    let (alike, mut others) = reduction.alike_terms(func);
    let lanes = widest(func, cx, func.result(root), alike.len());
    (lanes >= MIN_TERMS).then_some(()).ok_or("too few of the terms are alike")?;

    let (mark, ty) = (func.previous_op(root), func.ty(func.result(root)));
    let mut packer = Packer::new(Builder::before(func, root), cx, aliases, root, &[]);
    let vectors: Vec<Value> = alike.chunks_exact(lanes).map(|terms| packer.pack(terms, 0)).collect();
    others.extend(alike.chunks_exact(lanes).remainder());
    let builder = &mut packer.builder;
    let all = vectors[1..].iter().fold(vectors[0], |all, &vector| builder.binary_with(opcode, flags, all, vector));
    let combined = builder.value(Opcode::Reduce, Attr::Reduction(opcode), &[all], ty);
    builder.flagged(combined, flags);
    let total = others.into_iter().fold(combined, |total, term| builder.binary_with(opcode, flags, total, term));
    let unneeded = settle(func, cx, mark, root, &[root])?;
    func.replace_uses(func.result(root), total);
    unneeded.into_iter().for_each(|op| func.erase_op(op));
    Ok(lanes)
}

/// Whether the access `op` may run just before `place` instead. The stores among `waiting` move there too.
fn can_move_down(func: &Function, cx: &Context<'_>, aliases: &Aliases<'_>, op: Op, place: Op, waiting: &[Op]) -> bool {
    let Some(location) = Location::of(func, op) else { return false };
    let is_store = func.opcode(op) == Opcode::Store;
    let obstructs = |other: Op| {
        let effects = func.effects(other, cx.symbols);
        if !effects.intersects(Effects::READS | Effects::WRITES | Effects::DIVERGES) || waiting.contains(&other) {
            return false;
        }
        aliases.effects_on(func, other, &location.clone().untyped()).contains(Effects::WRITES)
            || !func.is_simple(other)
            || effects.contains(Effects::PINNED)
            || (is_store
                && (aliases.effects_on(func, other, &location).contains(Effects::READS)
                    || effects.contains(Effects::DIVERGES)))
    };
    let mut way = std::iter::successors(Some(op), |&op| func.next_op(op)).take(MAX_DISTANCE);
    way.find(|&other| other == place || (other != op && obstructs(other))) == Some(place)
}

/// Weighs the new operations, which lie between `mark` and `place`, against those that go with `replaced`.
///
/// Returns the latter if the change pays, and otherwise takes the new ones out again.
fn settle(
    func: &mut Function,
    cx: &Context<'_>,
    mark: Option<Op>,
    place: Op,
    replaced: &[Op],
) -> Result<Vec<Op>, &'static str> {
    let new: Vec<Op> = std::iter::successors(func.previous_op(place), |&op| func.previous_op(op))
        .take_while(|&op| Some(op) != mark)
        .collect();
    let (mut unneeded, mut gone) = (replaced.to_vec(), FxHashSet::from_iter(replaced.iter().copied()));
    let mut position = 0;
    while let Some(&op) = unneeded.get(position) {
        position += 1;
        for source in func.operands(op).iter().filter_map(|&operand| func.def_op(operand)) {
            let is_removable = func.block_of(source) == func.block_of(place)
                && !func.is_phi(source)
                && !func.effects(source, cx.symbols).is_observable()
                && func.is_simple(source)
                && func.results(source).iter().all(|&result| func.users(result).all(|user| gone.contains(&user)));
            if is_removable && gone.insert(source) {
                unneeded.push(source);
            }
        }
    }
    let weight =
        |ops: &[Op]| ops.iter().map(|&op| Work::of(func, op, cx.target())).sum::<Work>().weight(cx.target().costs());
    if cx.is_forced() || weight(&new) + MIN_SAVING <= weight(&unneeded) {
        return Ok(unneeded);
    }
    new.into_iter().for_each(|op| func.erase_op(op));
    Err("the vector code would be no shorter")
}
