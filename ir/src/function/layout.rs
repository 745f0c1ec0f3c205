//! Regions, and the blocks in them.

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
}
