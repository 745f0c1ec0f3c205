//! The order of the operations in a block.

use super::Function;
use crate::{Block, Op};
use std::iter::successors;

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
