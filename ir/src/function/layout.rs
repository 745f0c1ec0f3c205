//! The order of operations in blocks, and of blocks in regions.

use super::values::Source;
use super::{Edge, Function, LoopAttrs};
use crate::{Block, Entity, Name, Op, Region, Type, Value};
use smallvec::SmallVec;
use std::iter::successors;

#[derive(Clone, Debug, Default)]
pub(super) struct BlockData {
    pub(super) args: Vec<Value>,
    pub(super) predecessors: SmallVec<[Edge; 2]>,
    pub(super) loop_attrs: Option<Box<LoopAttrs>>,
    name: Option<Name>,
    pub(super) first: Option<Op>,
    pub(super) last: Option<Op>,
    /// None once erased.
    region: Option<Region>,
    pub(super) previous: Option<Block>,
    pub(super) next: Option<Block>,
}

#[derive(Clone, Debug)]
pub(super) struct RegionData {
    pub(super) owner: Option<Op>,
    pub(super) first: Option<Block>,
    pub(super) last: Option<Block>,
}

/// A place between operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InsertPoint {
    /// Just before this operation.
    Before(Op),
    /// After everything in this block.
    End(Block),
}

/// The gap in `order` between appended operations, which leaves room for later insertions.
const ORDER_STRIDE: u64 = 1 << 24;

impl Function {
    /// The outermost region.
    #[inline]
    pub fn body(&self) -> Region {
        Region::new(0)
    }

    /// The block where the function starts. No edge leads to it.
    #[inline]
    pub fn entry(&self) -> Block {
        self.region_entry(self.body())
    }

    /// The first block of `region`, which holds its arguments. No edge leads to it.
    #[inline]
    pub fn region_entry(&self, region: Region) -> Block {
        self.regions[region].first.expect("a live region has an entry block")
    }

    /// The operation that owns `region`; none for the body.
    #[inline]
    pub fn region_owner(&self, region: Region) -> Option<Op> {
        self.regions[region].owner
    }

    /// Whether any `for`, `while` or `if` remains.
    #[inline]
    pub fn has_regions(&self) -> bool {
        self.nested_regions != 0
    }

    /// Gives `op` one more region, with an entry block that takes `args`.
    pub fn add_region(&mut self, op: Op, args: &[Type]) -> Region {
        let region = self.create_region(Some(op), args);
        self.ops[op].extra_mut().regions.push(region);
        self.nested_regions += 1;
        region
    }

    pub(super) fn create_region(&mut self, owner: Option<Op>, args: &[Type]) -> Region {
        let region = self.regions.push(RegionData { owner, first: None, last: None });
        let entry = self.append_block(region);
        for &ty in args {
            self.add_block_arg(entry, ty);
        }
        region
    }

    pub(super) fn erase_region(&mut self, region: Region) {
        let blocks: Vec<Block> = self.region_blocks(region).collect();
        self.erase_blocks(&blocks);
        self.nested_regions -= 1;
    }

    /// The blocks directly in `region`, in order.
    #[inline]
    pub fn region_blocks(&self, region: Region) -> impl Iterator<Item = Block> {
        successors(self.regions[region].first, |&block| self.blocks[block].next)
    }

    /// The blocks of the outermost region, in order: all of them, in a function without regions.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.region_blocks(self.body())
    }

    /// Every block, each before those in the regions of its operations.
    pub fn all_blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::with_capacity(self.live_blocks);
        blocks.extend(self.blocks());
        self.with_nested_blocks(blocks)
    }

    /// `blocks`, each followed by the blocks in the regions of its operations.
    pub fn with_nested_blocks(&self, blocks: impl IntoIterator<Item = Block>) -> Vec<Block> {
        let mut pending: Vec<Block> = blocks.into_iter().collect();
        if !self.has_regions() {
            return pending;
        }
        pending.reverse();
        let mut all = Vec::new();
        while let Some(block) = pending.pop() {
            all.push(block);
            let inner = pending.len();
            pending.extend(self.nested_regions(block).flat_map(|region| self.region_blocks(region)));
            pending[inner..].reverse();
        }
        all
    }

    /// The regions of the operations in `block`.
    #[inline]
    pub(crate) fn nested_regions(&self, block: Block) -> impl Iterator<Item = Region> {
        let first = if self.has_regions() { self.first_op(block) } else { None };
        successors(first, |&op| self.next_op(op)).flat_map(|op| self.regions(op).iter().copied())
    }

    /// Every operation, block by block. It is a snapshot, so the function may change while it is walked.
    pub fn all_ops(&self) -> Vec<Op> {
        let mut ops = Vec::with_capacity(self.live_ops);
        self.all_blocks().into_iter().for_each(|block| ops.extend(self.ops(block)));
        ops
    }

    /// Adds an empty block at the end of `region`.
    pub fn append_block(&mut self, region: Region) -> Block {
        let block = self.blocks.push(BlockData::default());
        self.link_block(block, region, self.regions[region].last);
        block
    }

    /// Adds an empty block just after `anchor`.
    pub fn insert_block_after(&mut self, anchor: Block) -> Block {
        let block = self.blocks.push(BlockData::default());
        self.link_block(block, self.region_of(anchor), Some(anchor));
        block
    }

    /// Adds an empty block just before `anchor`, which must not be an entry.
    pub fn insert_block_before(&mut self, anchor: Block) -> Block {
        self.insert_block_after(self.previous_block(anchor).expect("nothing goes before an entry block"))
    }

    /// Moves `block` to just after `anchor`, which may be in another region.
    pub fn move_block_after(&mut self, block: Block, anchor: Block) {
        if block != anchor {
            self.unlink_block(block);
            self.link_block(block, self.region_of(anchor), Some(anchor));
        }
    }

    /// Removes `blocks` with their operations. No edge may enter them from another block.
    pub fn erase_blocks(&mut self, blocks: &[Block]) {
        for &block in blocks {
            while let Some(op) = self.last_op(block) {
                self.erase_op(op);
            }
        }
        for &block in blocks {
            debug_assert!(self.predecessors(block).is_empty(), "an edge still enters {block:?}");
            for arg in std::mem::take(&mut self.blocks[block].args) {
                self.poison_uses(arg);
            }
            self.blocks[block].loop_attrs = None;
            self.unlink_block(block);
        }
    }

    fn link_block(&mut self, block: Block, region: Region, previous: Option<Block>) {
        self.revision.control_flow += 1;
        self.live_blocks += 1;
        let link = match previous {
            Some(previous) => &mut self.blocks[previous].next,
            None => &mut self.regions[region].first,
        };
        let next = link.replace(block);
        match next {
            Some(next) => self.blocks[next].previous = Some(block),
            None => self.regions[region].last = Some(block),
        }
        let data = &mut self.blocks[block];
        (data.region, data.previous, data.next) = (Some(region), previous, next);
    }

    fn unlink_block(&mut self, block: Block) {
        self.revision.control_flow += 1;
        self.live_blocks -= 1;
        let region = self.region_of(block);
        let data = &mut self.blocks[block];
        let (previous, next) = (data.previous.take(), data.next.take());
        data.region = None;
        match previous {
            Some(previous) => self.blocks[previous].next = next,
            None => self.regions[region].first = next,
        }
        match next {
            Some(next) => self.blocks[next].previous = previous,
            None => self.regions[region].last = previous,
        }
    }

    /// Whether `block` has not been erased.
    #[inline]
    pub fn is_block_live(&self, block: Block) -> bool {
        self.blocks[block].region.is_some()
    }

    /// The region that holds `block`.
    #[inline]
    pub fn region_of(&self, block: Block) -> Region {
        self.blocks[block].region.expect("the block was erased")
    }

    /// The block before `block` in its region.
    #[inline]
    pub fn previous_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].previous
    }

    /// The block after `block` in its region.
    #[inline]
    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].next
    }

    /// The arguments of `block`. Only the entry of a region has any.
    #[inline]
    pub fn block_args(&self, block: Block) -> &[Value] {
        &self.blocks[block].args
    }

    /// Gives the entry of a region one more argument.
    pub fn add_block_arg(&mut self, block: Block, ty: Type) -> Value {
        let arg = self.create_value(ty, Source::Argument(block));
        self.blocks[block].args.push(arg);
        arg
    }

    /// Detaches the arguments of `block`. The caller replaces their uses.
    pub fn take_block_args(&mut self, block: Block) -> Vec<Value> {
        std::mem::take(&mut self.blocks[block].args)
    }

    /// The name that `block` was given. Names need not be unique: the printer numbers repeats.
    #[inline]
    pub fn block_name(&self, block: Block) -> Option<&Name> {
        self.blocks[block].name.as_ref()
    }

    /// Names `block`.
    pub fn set_block_name(&mut self, block: Block, name: Option<Name>) {
        self.blocks[block].name = name;
    }

    /// The operations of `block`, in order.
    #[inline]
    pub fn ops(&self, block: Block) -> impl Iterator<Item = Op> {
        successors(self.first_op(block), |&op| self.next_op(op))
    }

    /// The operations of `block`, last first.
    #[inline]
    pub fn ops_reversed(&self, block: Block) -> impl Iterator<Item = Op> {
        successors(self.last_op(block), |&op| self.previous_op(op))
    }

    /// The first operation of `block`.
    #[inline]
    pub fn first_op(&self, block: Block) -> Option<Op> {
        self.blocks[block].first
    }

    /// The last operation of `block`.
    #[inline]
    pub fn last_op(&self, block: Block) -> Option<Op> {
        self.blocks[block].last
    }

    /// The last operation of a finished block.
    #[inline]
    pub fn terminator(&self, block: Block) -> Op {
        self.last_op(block).expect("a finished block ends in a terminator")
    }

    /// The operation after `op` in its block.
    #[inline]
    pub fn next_op(&self, op: Op) -> Option<Op> {
        self.ops[op].next
    }

    /// The operation before `op` in its block.
    #[inline]
    pub fn previous_op(&self, op: Op) -> Option<Op> {
        self.ops[op].previous
    }

    /// The block that holds `op`.
    #[inline]
    pub fn block_of(&self, op: Op) -> Block {
        self.ops[op].block.expect("the operation was erased")
    }

    /// The block that `point` is in.
    pub fn block_at(&self, point: InsertPoint) -> Block {
        match point {
            InsertPoint::Before(op) => self.block_of(op),
            InsertPoint::End(block) => block,
        }
    }

    /// Whether `first` comes before `second`, which is in the same block.
    #[inline]
    pub fn comes_before(&self, first: Op, second: Op) -> bool {
        debug_assert_eq!(self.block_of(first), self.block_of(second));
        self.op_details[first].order < self.op_details[second].order
    }

    /// The place after the phis of `block`.
    #[inline]
    pub fn after_phis(&self, block: Block) -> InsertPoint {
        self.ops(block).find(|&op| !self.is_phi(op)).map_or(InsertPoint::End(block), InsertPoint::Before)
    }

    /// The first place after `op` where an operation other than a phi may go.
    #[inline]
    pub fn after(&self, op: Op) -> InsertPoint {
        let next = successors(self.next_op(op), |&op| self.next_op(op)).find(|&op| !self.is_phi(op));
        next.map_or(InsertPoint::End(self.block_of(op)), InsertPoint::Before)
    }

    /// The place before the terminator of `block`.
    #[inline]
    pub fn before_terminator(&self, block: Block) -> InsertPoint {
        InsertPoint::Before(self.terminator(block))
    }

    /// Moves `op`, with its edges and regions.
    pub fn move_op(&mut self, op: Op, to: InsertPoint) {
        if to != InsertPoint::Before(op) {
            self.revision.control_flow += u64::from(self.opcode(op).is_terminator() || self.opcode(op).is_structured());
            self.unlink_op(op);
            self.link_op(op, to);
        }
    }

    /// Moves `op` and all that follows it into a new block, and leaves the old one without a terminator.
    pub fn split_block_before(&mut self, op: Op) -> Block {
        let tail = self.insert_block_after(self.block_of(op));
        let mut next = Some(op);
        while let Some(op) = next {
            next = self.next_op(op);
            self.move_op(op, InsertPoint::End(tail));
        }
        tail
    }

    pub(super) fn link_op(&mut self, op: Op, at: InsertPoint) {
        self.touch(op);
        let block = self.block_at(at);
        let next = if let InsertPoint::Before(next) = at { Some(next) } else { None };
        let link = match next {
            Some(next) => &mut self.ops[next].previous,
            None => &mut self.blocks[block].last,
        };
        let previous = link.replace(op);
        match previous {
            Some(previous) => self.ops[previous].next = Some(op),
            None => self.blocks[block].first = Some(op),
        }
        let data = &mut self.ops[op];
        (data.block, data.previous, data.next) = (Some(block), previous, next);
        self.assign_order(op);
    }

    /// Numbers a new operation. If there is no gap, it spreads out the shortest run after it that is
    /// sparse enough, as in Dietz and Sleator's list labelling.
    fn assign_order(&mut self, op: Op) {
        let floor = self.previous_op(op).map_or(0, |previous| self.op_details[previous].order);
        let (mut run, mut end) = (1, self.next_op(op));
        while let Some(next) = end.filter(|&next| self.op_details[next].order - floor <= run * run) {
            (run, end) = (run + 1, self.next_op(next));
        }
        let step = end.map_or(ORDER_STRIDE, |end| (self.op_details[end].order - floor) / (run + 1));
        let mut current = op;
        for position in 1..=run {
            self.op_details[current].order = floor + position * step;
            current = self.next_op(current).unwrap_or(current);
        }
    }

    pub(super) fn unlink_op(&mut self, op: Op) {
        let block = self.block_of(op);
        self.touch(self.terminator(block));
        let data = &mut self.ops[op];
        let (previous, next) = (data.previous.take(), data.next.take());
        data.block = None;
        match previous {
            Some(previous) => self.ops[previous].next = next,
            None => self.blocks[block].first = next,
        }
        match next {
            Some(next) => self.ops[next].previous = previous,
            None => self.blocks[block].last = previous,
        }
    }
}
