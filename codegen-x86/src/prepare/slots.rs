//! When stack slots are in use. Those whose lifetimes never meet share their memory.

use hopt_ir::{Attr, Block, EntityMap, Function, Op, Opcode, Value};
use std::collections::BTreeMap;
use std::ops::Range;

/// The operations that all searches together may visit, for each operation of the function.
const STEPS_PER_OP: usize = 64;
/// How many of the latest homes a slot tries.
const MAX_TRIES: usize = 64;

/// A slot that others have joined.
struct Home {
    slot: Op,
    /// The end of the stretch of operations that starts at each position.
    taken: BTreeMap<u32, u32>,
}

impl Home {
    fn has_room(&self, life: &[Range<u32>]) -> bool {
        life.iter().all(|part| self.taken.range(..part.end).next_back().is_none_or(|(_, &end)| end <= part.start))
    }
}

/// Merges slots by the `markers`, which are all the function's `lifetime.start` and `lifetime.end`.
pub(super) fn share(func: &mut Function, markers: &[Op]) {
    let mut starts: BTreeMap<Op, Vec<Op>> = BTreeMap::new();
    for &start in markers.iter().filter(|&&op| func.opcode(op) == Opcode::LifetimeStart) {
        // It might be the start of any slot.
        let Some(slot) = func.defined_by(func.operand(start, 0), Opcode::Alloca) else { return };
        starts.entry(slot).or_default().push(start);
    }
    if starts.len() < 2 {
        return;
    }
    let mut search = Search::new(func);
    let mut lives: Vec<_> = starts
        .into_iter()
        .filter_map(|(slot, starts)| Some((slot, search.life(func, func.result(slot), starts)?)))
        .collect();
    lives.sort_by_key(|&(slot, _)| std::cmp::Reverse(extent(func, slot).0));

    let mut homes: Vec<Home> = Vec::new();
    for (slot, life) in lives {
        let parts = life.iter().map(|part| (part.start, part.end));
        let Some(home) = homes.iter_mut().rev().take(MAX_TRIES).find(|home| home.has_room(&life)) else {
            homes.push(Home { slot, taken: parts.collect() });
            continue;
        };
        home.taken.extend(parts);
        let (size, align) = extent(func, home.slot);
        *func.attr_mut(home.slot) = Attr::Slot { size, align: align.max(extent(func, slot).1) };
        func.move_op(home.slot, func.after_phis(func.entry()));
        func.replace_op(slot, func.result(home.slot));
    }
}

/// The blocks by whose end something other than a plain load or store may have been given the address of a slot.
pub(super) fn exposed_blocks(func: &Function) -> EntityMap<Block, bool> {
    let slots = func.ops(func.entry()).filter(|&op| func.opcode(op) == Opcode::Alloca);
    let (mut addresses, mut work): (Vec<Value>, _) = (slots.map(|op| func.result(op)).collect(), Vec::new());
    while let Some(address) = addresses.pop() {
        for used in func.uses(address) {
            match (func.opcode(used.op), used.index) {
                (Opcode::Load, 0) | (Opcode::Store, 1) => {}
                (Opcode::PtrAdd, 0) => addresses.push(func.result(used.op)),
                _ => work.push(func.block_of(used.op)),
            }
        }
    }
    let mut exposed = EntityMap::default();
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut exposed[block], true) {
            work.extend(func.successors(block));
        }
    }
    exposed
}

/// The size and alignment of `slot`.
fn extent(func: &Function, slot: Op) -> (u64, u32) {
    if let Attr::Slot { size, align } = *func.attr(slot) { (size, align) } else { (0, 1) }
}

struct Search {
    positions: EntityMap<Op, u32>,
    /// The slot whose life was last found to reach the start of each block.
    entered: EntityMap<Block, Option<Value>>,
    budget: usize,
}

impl Search {
    fn new(func: &Function) -> Self {
        let (ops, mut positions) = (func.all_ops(), EntityMap::default());
        ops.iter().zip(0..).for_each(|(&op, position)| positions[op] = position);
        Self { positions, entered: EntityMap::default(), budget: STEPS_PER_OP * ops.len() }
    }

    /// The operations that `starts` lead to before an end of `slot`, as stretches that lie apart.
    fn life(&mut self, func: &Function, slot: Value, mut starts: Vec<Op>) -> Option<Vec<Range<u32>>> {
        let is_end = |op| func.opcode(op) == Opcode::LifetimeEnd && func.operand(op, 0) == slot;
        let mut life = Vec::new();
        while let Some(first) = starts.pop() {
            let mut last = first;
            while let Some(next) = func.next_op(last).filter(|_| !is_end(last)) {
                self.budget = self.budget.checked_sub(1)?;
                last = next;
            }
            life.push(self.positions[first]..self.positions[last] + 1);
            for next in func.edges_of(last).map(|edge| func.target(edge)) {
                self.budget = self.budget.checked_sub(1)?;
                if self.entered[next].replace(slot) != Some(slot) {
                    starts.extend(func.first_op(next));
                }
            }
        }
        life.sort_unstable_by_key(|part| part.start);
        life.dedup_by(|next, part| (next.start <= part.end).then(|| part.end = part.end.max(next.end)).is_some());
        Some(life)
    }
}
