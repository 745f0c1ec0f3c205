//! Which blocks of a function with a profile are compiled for speed.

use hopt_ir::{Block, EntityMap, Function, LoopHints};

/// A loop that training never reached is taken to be entered once in this many times.
const FALLBACK_ODDS: u64 = 64;

/// Whether `block` starts what is left of a loop that was fitted to its profile. Other inputs may run it for long.
pub(crate) fn heads_fallback(func: &Function, block: Block) -> bool {
    func.loop_attrs(block).is_some_and(|attrs| attrs.hints.intersects(LoopHints::VECTORIZED | LoopHints::PEELED))
}

/// The blocks that can be reached by edges that training took, after giving some weight to the ways into fallbacks.
pub(super) fn warm_blocks(func: &mut Function) -> EntityMap<Block, bool> {
    let warm = reached(func);
    let mut work: Vec<Block> = func.blocks().filter(|&block| !warm[block] && heads_fallback(func, block)).collect();
    if work.is_empty() {
        return warm;
    }
    let mut seen: EntityMap<Block, bool> = EntityMap::default();
    while let Some(block) = work.pop() {
        if std::mem::replace(&mut seen[block], true) {
            continue;
        }
        func.edges(block).for_each(|edge| func.set_weight(edge, None));
        for edge in func.predecessors(block).to_vec() {
            let source = func.source(edge);
            if !warm[source] {
                work.push(source);
            } else if let Some(usual) = func.edges(source).take(2).filter_map(|edge| func.weight(edge)).max() {
                func.set_weight(edge, Some((usual / FALLBACK_ODDS).max(1)));
            }
        }
    }
    reached(func)
}

fn reached(func: &Function) -> EntityMap<Block, bool> {
    let (mut reached, mut work) = (EntityMap::default(), vec![func.entry()]);
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut reached[block], true) {
            let is_measured = func.edges(block).any(|edge| func.weight(edge) > Some(0));
            let taken = func.edges(block).filter(|&edge| !is_measured || func.weight(edge) != Some(0));
            work.extend(taken.map(|edge| func.target(edge)));
        }
    }
    reached
}
