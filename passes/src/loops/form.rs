//! The canonical form of a natural loop: a preheader, one back edge, exit blocks that only the
//! loop enters, and loop-closed SSA, in which its values reach the outside only through phis there.

use crate::Context;
use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Block, Edge, EntityMap, Function, Use, Value};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Puts every loop of a plain CFG into canonical form.
pub(crate) fn canonicalize(func: &mut Function, cx: &Context<'_>) {
    let (then, now) = (cx.in_loop_form().get(), func.revision());
    cx.reshape_loops(func, |func| {
        if then.is_none_or(|then| then.control_flow != now.control_flow) {
            let loops = cx.loops(func);
            let added = merge_entries_and_back_edges(func, &loops);
            dedicate_exits(func, &loops, &added);
        }
        if then != Some(now) {
            let (loops, dominators) = (cx.loops(func), cx.dominators(func));
            loops.iter().rev().for_each(|lp| close(func, &loops, &dominators, lp));
        }
    });
    cx.in_loop_form().set(Some(func.revision()));
}

/// Gives every loop a preheader and one back edge, which is all that scalar evolution needs.
pub(crate) fn add_preheaders_and_latches(func: &mut Function, cx: &Context<'_>) {
    cx.reshape_loops(func, |func| drop(merge_entries_and_back_edges(func, &cx.loops(func))));
}

/// The innermost loop of each block that is newer than the analysis.
type AddedBlocks = EntityMap<Block, Option<Loop>>;

/// [`add_preheaders_and_latches`] outside a function pass.
pub(crate) fn merge_entries_and_back_edges(func: &mut Function, loops: &Loops) -> AddedBlocks {
    let mut merges: Vec<(Vec<Edge>, &str, Option<Loop>)> = Vec::new();
    for lp in loops.iter().filter(|&lp| loops.op(lp).is_none()) {
        if loops.preheader(func, lp).is_none() {
            merges.push((loops.entry_edges(func, lp).collect(), "preheader", loops.parent(lp)));
        }
        if loops.back_edge(func, lp).is_none() {
            merges.push((loops.back_edges(func, lp).collect(), "latch", Some(lp)));
        }
    }
    let mut added = AddedBlocks::default();
    for (edges, name, home) in merges {
        let block = func.split_predecessors(&edges);
        func.set_block_name(block, Some(name.into()));
        added[block] = home;
        if name == "latch" {
            func.move_block_after(block, func.source(edges[edges.len() - 1]));
        }
    }
    added
}

/// Makes all edges into an exit block come from one loop, and directly from it.
fn dedicate_exits(func: &mut Function, loops: &Loops, added: &AddedBlocks) {
    let loop_of = |block| loops.loop_of(block).or(added[block]);
    let mut splits = Vec::new();
    for block in func.blocks().filter(|&block| loops.iter().len() != 0 && func.predecessors(block).len() > 1) {
        let is_outside = |&lp: &Loop| loop_of(block).is_none_or(|home| !loops.encloses(lp, home));
        let left = |edge: &Edge| loop_of(func.source(*edge)).filter(is_outside);
        let edges = func.predecessors(block);
        let first = left(&edges[0]);
        if edges[1..].iter().any(|edge| left(edge) != first) {
            let mut by_loop = IndexMap::<Loop, Vec<Edge>, FxBuildHasher>::default();
            edges
                .iter()
                .filter_map(|edge| left(edge).zip(Some(*edge)))
                .for_each(|(lp, edge)| by_loop.entry(lp).or_default().push(edge));
            splits.extend(by_loop.into_values());
        }
    }
    for edges in splits {
        let leads_to_header = loops.headed_by(func.target(edges[0])).is_some();
        let block = func.split_predecessors(&edges);
        func.set_block_name(block, Some("exit".into()));
        if leads_to_header {
            func.move_block_after(block, func.source(edges[0]));
        }
    }
}

/// Routes the outside uses of the values of `lp` through phis. Its inner loops are closed already.
fn close(func: &mut Function, loops: &Loops, dominators: &Dominators, lp: Loop) {
    let mut escaping: Vec<(Value, Vec<Use>)> = Vec::new();
    let own_blocks = loops.blocks(lp).iter().filter(|&&block| loops.loop_of(block) == Some(lp));
    for op in own_blocks.flat_map(|&block| func.ops(block)) {
        for &value in func.results(op) {
            let is_outside = |used: &Use| !loops.contains(lp, func.use_block(*used));
            if func.uses(value).iter().any(is_outside) {
                escaping.push((value, func.uses(value).iter().copied().filter(is_outside).collect()));
            }
        }
    }
    if escaping.is_empty() {
        return;
    }
    let mut exits: Vec<Block> = loops.exit_edges(func, lp).map(|edge| func.target(edge)).collect();
    exits.sort_unstable();
    exits.dedup();
    for (value, uses) in escaping {
        let mut router =
            Router { loops, dominators, lp, exits: &exits, value, at_end: FxHashMap::default(), unfilled: Vec::new() };
        for used in uses {
            let routed = router.at_end_of(func, func.use_block(used));
            func.set_operand(used.op, used.index as usize, routed);
        }
        router.fill_phis(func);
    }
}

/// Finds the stand-in for one value outside its loop.
struct Router<'a> {
    loops: &'a Loops,
    dominators: &'a Dominators,
    lp: Loop,
    exits: &'a [Block],
    value: Value,
    at_end: FxHashMap<Block, Value>,
    unfilled: Vec<hopt_ir::Op>,
}

impl Router<'_> {
    fn at_end_of(&mut self, func: &mut Function, block: Block) -> Value {
        if self.loops.contains(self.lp, block) {
            return self.value;
        }
        // Only a block that the loop dominates immediately can be an exit, or a meeting of paths from several.
        let mut top = block;
        if let [only] = *self.exits {
            top = only;
        }
        while let Some(above) = self.dominators.immediate(top).filter(|&above| !self.loops.contains(self.lp, above)) {
            top = above;
        }
        if let Some(&known) = self.at_end.get(&top) {
            return known;
        }
        let phi = func.add_phi(top, func.ty(self.value));
        func.set_value_name(func.result(phi), func.value_name(self.value).cloned());
        self.unfilled.push(phi);
        self.at_end.insert(top, func.result(phi));
        func.result(phi)
    }

    fn fill_phis(&mut self, func: &mut Function) {
        while let Some(phi) = self.unfilled.pop() {
            for edge in func.predecessors(func.block_of(phi)).to_vec() {
                let incoming = self.at_end_of(func, func.source(edge));
                func.set_incoming(phi, edge, incoming);
            }
        }
    }
}
