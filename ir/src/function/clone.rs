//! The one cloner. It copies blocks within a function or from another, with their phis, regions,
//! names, locations and profile data.

use super::{Edge, Function, InsertPoint};
use crate::{Block, Loc, Op, Opcode, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What each original became. Whatever was not copied stands for itself.
#[derive(Clone, Debug, Default)]
pub struct CloneMap {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
    ops: FxHashMap<Op, Op>,
}

impl CloneMap {
    /// Makes copies use `replacement` where the originals use `original`.
    pub fn substitute(&mut self, original: Value, replacement: Value) {
        self.values.insert(original, replacement);
    }

    /// Makes the copies of the edges into `original`, which is not copied, go to `replacement`.
    pub fn substitute_block(&mut self, original: Block, replacement: Block) {
        self.blocks.insert(original, replacement);
    }

    /// The copy of `value`.
    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    /// The copy of `block`.
    pub fn block(&self, block: Block) -> Block {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    /// The copy of `op`.
    pub fn op(&self, op: Op) -> Op {
        self.ops.get(&op).copied().unwrap_or(op)
    }

    /// The copy of `edge`.
    pub fn edge(&self, edge: Edge) -> Edge {
        Edge { op: self.op(edge.op), index: edge.index }
    }
}

impl Function {
    /// Copies `blocks`, which share a region, to just after `anchor`.
    ///
    /// An edge between them is copied between the copies. An edge that leaves them is copied to the
    /// same target, and carries the copies of its values. No edge enters the copies yet.
    pub fn clone_blocks(&mut self, blocks: &[Block], anchor: Block, map: &mut CloneMap) {
        Cloner::new(self, None, map).blocks(blocks, anchor);
    }

    /// Copies the whole body of `from` to just after `anchor`. `map` must substitute its parameters.
    pub fn clone_body_from(&mut self, from: &Function, anchor: Block, map: &mut CloneMap) {
        Cloner::new(self, Some(from), map).blocks(&from.blocks().collect::<Vec<_>>(), anchor);
    }

    /// Copies `blocks` of `from` to just after `anchor`. `map` must substitute the other values and blocks that they use.
    pub fn clone_blocks_from(&mut self, from: &Function, blocks: &[Block], anchor: Block, map: &mut CloneMap) {
        Cloner::new(self, Some(from), map).blocks(blocks, anchor);
    }

    /// Copies `op`, which is not a phi, with its regions and edges.
    pub fn clone_op(&mut self, op: Op, at: InsertPoint, map: &mut CloneMap) -> Op {
        let mut cloner = Cloner::new(self, None, map);
        let copy = cloner.shell(op, at);
        cloner.finish();
        copy
    }
}

/// Copies in two rounds, shells and then operands and edges, so that blocks may come in any order.
struct Cloner<'a> {
    into: &'a mut Function,
    /// None when the originals are in `into`.
    foreign: Option<&'a Function>,
    map: &'a mut CloneMap,
    unfilled: Vec<Block>,
    unlinked: Vec<(Op, Op)>,
}

impl<'a> Cloner<'a> {
    fn new(into: &'a mut Function, foreign: Option<&'a Function>, map: &'a mut CloneMap) -> Self {
        Self { into, foreign, map, unfilled: Vec::new(), unlinked: Vec::new() }
    }

    fn from(&self) -> &Function {
        self.foreign.unwrap_or(self.into)
    }

    fn blocks(mut self, blocks: &[Block], mut anchor: Block) {
        for &block in blocks {
            anchor = self.into.insert_block_after(anchor);
            self.pair_blocks(block, anchor);
        }
        self.finish();
    }

    fn pair_blocks(&mut self, original: Block, copy: Block) {
        self.map.blocks.insert(original, copy);
        self.into.set_block_name(copy, self.from().block_name(original).cloned());
        if let Some(mut attrs) = self.from().loop_attrs(original).cloned() {
            attrs.loc = self.loc(attrs.loc);
            *self.into.loop_attrs_mut(copy) = attrs;
        }
        self.unfilled.push(original);
    }

    fn pair_values(&mut self, original: Value, copy: Value) {
        self.map.values.insert(original, copy);
        self.into.set_value_name(copy, self.from().value_name(original).cloned());
    }

    fn shell(&mut self, op: Op, at: InsertPoint) -> Op {
        let from = self.from();
        let results = SmallVec::<[Value; 2]>::from_slice(from.results(op));
        let types: SmallVec<[Type; 2]> = results.iter().map(|&result| from.ty(result)).collect();
        let (opcode, attr, flags, loc) = (from.opcode(op), from.attr(op).clone(), from.flags(op), from.loc(op));
        let (profile, paths) = (from.value_profile(op).cloned(), from.branch_paths(op).cloned());
        let copy = self.into.insert_op(at, opcode, attr, &[], &types);
        let loc = self.loc(loc);
        self.into.set_flags(copy, flags);
        self.into.set_loc(copy, loc);
        self.into.set_value_profile(copy, profile);
        self.into.set_branch_paths(copy, paths);
        for (index, &result) in results.iter().enumerate() {
            self.pair_values(result, self.into.results(copy)[index]);
        }
        for region in self.from().regions(op).to_vec() {
            let blocks: Vec<Block> = self.from().region_blocks(region).collect();
            let region_copy = self.into.add_region(copy, &[]);
            let entry = self.into.region_entry(region_copy);
            for arg in self.from().block_args(blocks[0]).to_vec() {
                let arg_copy = self.into.add_block_arg(entry, self.from().ty(arg));
                self.pair_values(arg, arg_copy);
            }
            self.pair_blocks(blocks[0], entry);
            for &block in &blocks[1..] {
                let block_copy = self.into.append_block(region_copy);
                self.pair_blocks(block, block_copy);
            }
        }
        self.map.ops.insert(op, copy);
        self.unlinked.push((op, copy));
        copy
    }

    fn finish(mut self) {
        let mut filled = 0;
        while let Some(&block) = self.unfilled.get(filled) {
            filled += 1;
            let mut next = self.from().first_op(block);
            while let Some(op) = next {
                next = self.from().next_op(op);
                self.shell(op, InsertPoint::End(self.map.block(block)));
            }
        }
        for (op, copy) in std::mem::take(&mut self.unlinked) {
            if self.from().opcode(op) != Opcode::Phi {
                for index in 0..self.from().operands(op).len() {
                    let operand = self.value(self.from().operand(op, index));
                    self.into.push_operand(copy, operand);
                }
            }
            for edge in self.from().edges_of(op) {
                let args: SmallVec<[Value; 8]> =
                    self.from().edge_args(edge).iter().map(|&arg| self.value(arg)).collect();
                let edge_copy = self.into.add_edge(copy, self.map.block(self.from().target(edge)));
                self.into.set_edge_args(edge_copy, &args);
                self.into.set_weight(edge_copy, self.from().weight(edge));
            }
        }
    }

    fn value(&mut self, value: Value) -> Value {
        match self.foreign.and_then(|from| Some((from.ty(value), from.as_constant(value)?))) {
            Some((ty, constant)) => self.into.constant(ty, constant.clone()),
            None => self.map.value(value),
        }
    }

    fn loc(&mut self, loc: Loc) -> Loc {
        match self.foreign.and_then(|from| from.origin(loc)) {
            Some(origin) => {
                self.into.locate(origin, origin.line.wrapping_add_signed(loc.line_offset), loc.column.into())
            }
            None => loc,
        }
    }
}
