//! Partially dead stores: one that the hot path overwrites moves into the exits from that path.

use crate::Context;
use crate::analysis::alias::{Alias, Aliases, Location};
use hopt_ir::analysis::Frequencies;
use hopt_ir::{CloneMap, Edge, Effects, Function, Op, Opcode};
use smallvec::SmallVec;

/// The most operations between a store and the one that overwrites it.
const MAX_DISTANCE: usize = 64;
const MAX_EXITS: usize = 3;
/// The least share of a store's executions that must be overwritten.
const MIN_SAVING: f64 = 0.7;
/// How often training must have run the store.
const MIN_COUNT: f64 = 100.0;

type Exits = SmallVec<[Edge; MAX_EXITS]>;

/// Says how many stores moved.
pub(super) fn sink_stores(func: &mut Function, cx: &Context<'_>) -> usize {
    if func.entry_count() <= Some(0) && !cx.is_forced() {
        return 0;
    }
    let (frequencies, aliases) = (cx.frequencies(func), Aliases::new(cx.symbols));
    let is_hot = |&block: &_| cx.is_forced() || frequencies.count(block) >= Some(MIN_COUNT);
    let is_store = |&op: &Op| func.opcode(op) == Opcode::Store && func.is_simple(op);
    let stores: Vec<Op> = func.blocks().filter(is_hot).flat_map(|block| func.ops(block)).filter(is_store).collect();
    let mut moved = 0;
    for store in stores {
        let Some(exits) = exits_before_overwrite(func, cx, &aliases, &frequencies, store) else { continue };
        for edge in exits {
            let is_own = func.predecessors(func.target(edge)).len() == 1;
            let block = if is_own { func.target(edge) } else { func.split_edge(edge) };
            func.clone_op(store, func.after_phis(block), &mut CloneMap::default());
        }
        func.erase_op(store);
        moved += 1;
    }
    moved
}

/// The edges that leave the likeliest path from `store` to a store of the same bytes. Nothing else on that path
/// touches them, and no other path joins it.
fn exits_before_overwrite(
    func: &Function,
    cx: &Context<'_>,
    aliases: &Aliases<'_>,
    frequencies: &Frequencies,
    store: Op,
) -> Option<Exits> {
    let location = Location::of(func, store)?;
    let (mut exits, mut between) = (Exits::new(), SmallVec::<[Op; 16]>::new());
    let (mut op, mut reach) = (store, 1.0);
    for _ in 0..MAX_DISTANCE {
        op = func.next_op(op).or_else(|| {
            let likeliest = |a: &Edge, b: &Edge| frequencies.probability(*a).total_cmp(&frequencies.probability(*b));
            let onward = func.edges_of(op).max_by(likeliest).filter(|_| func.opcode(op) != Opcode::Switch)?;
            reach *= frequencies.probability(onward);
            exits.extend(func.edges_of(op).filter(|&edge| edge != onward));
            let is_alone = func.predecessors(func.target(onward)).len() == 1;
            (is_alone && exits.len() <= MAX_EXITS && (reach >= MIN_SAVING || cx.is_forced())).then_some(())?;
            func.first_op(func.target(onward))
        })?;
        let effects = func.effects(op, cx.symbols);
        if func.opcode(op).is_terminator() {
            continue;
        } else if effects.intersects(Effects::DIVERGES | Effects::PINNED) {
            return None;
        } else if func.opcode(op) == Opcode::Store
            && aliases.alias(func, &location, &Location::of(func, op)?) == Alias::Must
        {
            let interferes = |&op: &Op| {
                aliases.effects_on(func, op, &location).contains(Effects::READS)
                    || aliases.effects_on(func, op, &location.clone().untyped()).contains(Effects::WRITES)
            };
            return (!between.iter().any(interferes)).then_some(exits);
        }
        between.extend(effects.intersects(Effects::READS | Effects::WRITES).then_some(op));
    }
    None
}
