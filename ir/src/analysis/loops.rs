//! The loop tree: one interface over natural loops, `for` and `while`.

use super::Dominators;
use crate::entity::entity;
use crate::{Block, Edge, Entity, EntityMap, Function, InsertPoint, Loc, Op, Opcode, Value};
use std::iter::successors;
use std::ops::Range;

entity!(
    /// A loop in a [`Loops`]. Handles are numbered in preorder, and mean nothing to a later analysis.
    Loop, "loop"
);

/// A value that changes from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// The header's phi or the region's argument.
    pub current: Value,
    /// What it is in the first iteration.
    pub initial: Value,
    /// What it will be in the next iteration.
    pub next: Value,
}

#[derive(Clone, Debug)]
struct LoopData {
    header: Block,
    op: Option<Op>,
    parent: Option<Loop>,
    depth: u32,
    /// One more than the index of its last descendant.
    end: u32,
    blocks: Range<u32>,
}

/// The loops of a function. A cycle with several entries is not a loop.
#[derive(Clone, Debug)]
pub struct Loops {
    loops: Vec<LoopData>,
    innermost: EntityMap<Block, Option<Loop>>,
    /// Ordered so that each loop is one slice.
    blocks: Vec<Block>,
}

impl Loops {
    /// Analyses `func`.
    pub fn new(func: &Function, dominators: &Dominators) -> Self {
        let Nesting { headers, enclosing } = Nesting::new(func, dominators);
        // What lies directly in each loop, as a linked list in postorder: its blocks and its children's headers.
        let [mut first_member, mut next_member] = [(); 2].map(|()| EntityMap::<Block, Option<Block>>::default());
        let mut pending = Vec::new();
        for &block in dominators.reverse_postorder() {
            match enclosing[block] {
                Some(header) => next_member[block] = first_member[header].replace(block),
                None if headers[block] => pending.push(Step::Visit(block, None)),
                None => {}
            }
        }
        pending.reverse();
        let mut this = Self { loops: Vec::new(), innermost: EntityMap::default(), blocks: Vec::new() };
        while let Some(step) = pending.pop() {
            match step {
                Step::Visit(block, mut inside) => {
                    if headers[block] {
                        let lp = this.open(func, block, inside);
                        inside = Some(lp);
                        pending.push(Step::Close(lp));
                        let members = successors(first_member[block], |&member| next_member[member]);
                        pending.extend(members.map(|member| Step::Visit(member, inside)));
                    }
                    this.innermost[block] = inside;
                    this.blocks.push(block);
                }
                Step::Close(lp) => {
                    this.loops[lp.index()].end = this.loops.len() as u32;
                    this.loops[lp.index()].blocks.end = this.blocks.len() as u32;
                }
            }
        }
        this
    }

    fn open(&mut self, func: &Function, header: Block, parent: Option<Loop>) -> Loop {
        let depth = parent.map_or(1, |parent| self.depth(parent) + 1);
        let start = self.blocks.len() as u32;
        self.loops.push(LoopData { header, op: loop_op(func, header), parent, depth, end: 0, blocks: start..start });
        Loop::new(self.loops.len() - 1)
    }

    /// Every loop, each before those inside it, and siblings in program order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        (0..self.loops.len()).map(Loop::new)
    }

    /// The loops directly inside `lp`.
    #[inline]
    pub fn children(&self, lp: Loop) -> impl Iterator<Item = Loop> {
        let end = self.loops[lp.index()].end as usize;
        let within = move |index: usize| (index < end).then(|| Loop::new(index));
        successors(within(lp.index() + 1), move |child| within(self.loops[child.index()].end as usize))
    }

    /// Whether no loop lies inside `lp`.
    #[inline]
    pub fn is_innermost(&self, lp: Loop) -> bool {
        self.loops[lp.index()].end as usize == lp.index() + 1
    }

    /// The loop directly around `lp`.
    #[inline]
    pub fn parent(&self, lp: Loop) -> Option<Loop> {
        self.loops[lp.index()].parent
    }

    /// `lp` and the loops around it, from the inside out.
    #[inline]
    pub fn ancestors(&self, lp: Loop) -> impl Iterator<Item = Loop> {
        successors(Some(lp), |&lp| self.parent(lp))
    }

    /// One for an outermost loop.
    #[inline]
    pub fn depth(&self, lp: Loop) -> u32 {
        self.loops[lp.index()].depth
    }

    /// The block that starts each iteration, and holds the [`LoopAttrs`](crate::LoopAttrs).
    #[inline]
    pub fn header(&self, lp: Loop) -> Block {
        self.loops[lp.index()].header
    }

    /// The `for` or `while` that `lp` is; none for a natural loop.
    #[inline]
    pub fn op(&self, lp: Loop) -> Option<Op> {
        self.loops[lp.index()].op
    }

    /// The blocks of `lp` and its inner loops: the header first, and each block after its dominators.
    #[inline]
    pub fn blocks(&self, lp: Loop) -> &[Block] {
        let range = &self.loops[lp.index()].blocks;
        &self.blocks[range.start as usize..range.end as usize]
    }

    /// The operations in [`Self::blocks`].
    #[inline]
    pub fn ops(&self, func: &Function, lp: Loop) -> impl Iterator<Item = Op> {
        self.blocks(lp).iter().flat_map(|&block| func.ops(block))
    }

    /// The innermost loop that holds `block`.
    #[inline]
    pub fn loop_of(&self, block: Block) -> Option<Loop> {
        self.innermost[block]
    }

    /// The loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.loop_of(block).filter(|&lp| self.header(lp) == block)
    }

    /// How many loops hold `block`.
    #[inline]
    pub fn block_depth(&self, block: Block) -> u32 {
        self.loop_of(block).map_or(0, |lp| self.depth(lp))
    }

    /// Whether `inner` is `outer` or lies inside it.
    #[inline]
    pub fn encloses(&self, outer: Loop, inner: Loop) -> bool {
        (outer.index()..self.loops[outer.index()].end as usize).contains(&inner.index())
    }

    /// Whether `block` lies in `lp`.
    #[inline]
    pub fn contains(&self, lp: Loop, block: Block) -> bool {
        self.loop_of(block).is_some_and(|inner| self.encloses(lp, inner))
    }

    /// Whether `value` is defined outside `lp`.
    #[inline]
    pub fn is_invariant(&self, func: &Function, lp: Loop, value: Value) -> bool {
        func.def_block(value).is_none_or(|block| !self.contains(lp, block))
    }

    /// The edges from inside a natural loop to its header.
    #[inline]
    pub fn back_edges(&self, func: &Function, lp: Loop) -> impl Iterator<Item = Edge> {
        func.predecessors(self.header(lp)).iter().copied().filter(move |&edge| self.contains(lp, func.source(edge)))
    }

    /// The edges from outside a natural loop to its header.
    #[inline]
    pub fn entry_edges(&self, func: &Function, lp: Loop) -> impl Iterator<Item = Edge> {
        func.predecessors(self.header(lp)).iter().copied().filter(move |&edge| !self.contains(lp, func.source(edge)))
    }

    /// The edges that leave a natural loop, in the order of its blocks.
    #[inline]
    pub fn exit_edges(&self, func: &Function, lp: Loop) -> impl Iterator<Item = Edge> {
        let edges = self.blocks(lp).iter().flat_map(|&block| func.edges(block));
        edges.filter(move |&edge| !self.contains(lp, func.target(edge)))
    }

    /// The back edge, if there is just one.
    #[inline]
    pub fn back_edge(&self, func: &Function, lp: Loop) -> Option<Edge> {
        only(self.back_edges(func, lp))
    }

    /// The edge into the loop, if there is just one.
    #[inline]
    pub fn entry_edge(&self, func: &Function, lp: Loop) -> Option<Edge> {
        only(self.entry_edges(func, lp))
    }

    /// The edge out of the loop, if there is just one.
    #[inline]
    pub fn exit_edge(&self, func: &Function, lp: Loop) -> Option<Edge> {
        only(self.exit_edges(func, lp))
    }

    /// The block that ends each iteration: the source of the only back edge, or the only block that yields.
    #[inline]
    pub fn latch(&self, func: &Function, lp: Loop) -> Option<Block> {
        let Some(op) = self.op(lp) else { return self.back_edge(func, lp).map(|edge| func.source(edge)) };
        let blocks = func.region_blocks(*func.regions(op).last()?);
        only(blocks.filter(|&block| func.opcode(func.terminator(block)) == Opcode::Yield))
    }

    /// The block that does nothing but lead into a natural loop, if it is the only way in.
    #[inline]
    pub fn preheader(&self, func: &Function, lp: Loop) -> Option<Block> {
        self.entry_edge(func, lp).filter(|edge| func.opcode(edge.op) == Opcode::Jump).map(|edge| func.source(edge))
    }

    /// The place for code that runs once on each entry: the end of the preheader, or before the operation.
    #[inline]
    pub fn before(&self, func: &Function, lp: Loop) -> Option<InsertPoint> {
        self.op(lp).or_else(|| Some(func.terminator(self.preheader(func, lp)?))).map(InsertPoint::Before)
    }

    /// The values that `lp` carries, if it has one entry and one latch. The index of a `for` is not among them.
    pub fn carried(&self, func: &Function, lp: Loop) -> Option<Vec<Carried>> {
        let header = self.header(lp);
        let Some(op) = self.op(lp) else {
            let (entry, back) = (self.entry_edge(func, lp)?, self.back_edge(func, lp)?);
            let describe = |phi| Carried {
                current: func.result(phi),
                initial: func.incoming(phi, entry),
                next: func.incoming(phi, back),
            };
            return Some(func.phis(header).map(describe).collect());
        };
        let yielded = func.operands(func.terminator(self.latch(func, lp)?));
        let last = |values: &[Value], index: usize| values[values.len() - yielded.len() + index];
        let describe = |(index, &next)| Carried {
            current: last(func.block_args(header), index),
            initial: last(func.operands(op), index),
            next,
        };
        Some(yielded.iter().enumerate().map(describe).collect())
    }

    /// Where the loop is in the source.
    pub fn loc(&self, func: &Function, lp: Loop) -> Loc {
        let header = self.header(lp);
        let recorded = func.loop_attrs(header).map(|attrs| attrs.loc);
        let ops = self.op(lp).into_iter().chain(func.ops(header));
        recorded.into_iter().chain(ops.map(|op| func.loc(op))).find(|loc| loc.is_known()).unwrap_or_default()
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The `for` or `while` whose first region starts with `block`.
fn loop_op(func: &Function, block: Block) -> Option<Op> {
    let op = func.region_owner(func.region_of(block))?;
    (func.opcode(op) != Opcode::If && func.region_entry(func.regions(op)[0]) == block).then_some(op)
}

enum Step {
    Visit(Block, Option<Loop>),
    Close(Loop),
}

struct Nesting {
    headers: EntityMap<Block, bool>,
    /// The header of the innermost loop around each block, not counting the loop that the block heads.
    enclosing: EntityMap<Block, Option<Block>>,
}

impl Nesting {
    fn new(func: &Function, dominators: &Dominators) -> Self {
        let mut this = Self { headers: EntityMap::default(), enclosing: EntityMap::default() };
        // A union-find forest, in which the root of a block is the outermost header found around it so far.
        let mut outermost = EntityMap::<Block, Option<Block>>::default();
        let mut pending = Vec::new();
        for &header in dominators.reverse_postorder().iter().rev() {
            for from in func.predecessor_blocks(header).filter(|&from| dominators.dominates(header, from)) {
                pending.push(from);
            }
            if !pending.is_empty() || (func.has_regions() && loop_op(func, header).is_some()) {
                this.headers[header] = true;
            }
            while let Some(block) = pending.pop() {
                let root = successors(Some(block), |&block| outermost[block]).last().unwrap_or(block);
                let mut below = block;
                while below != root {
                    below = outermost[below].replace(root).unwrap_or(root);
                }
                if root != header {
                    (this.enclosing[root], outermost[root]) = (Some(header), Some(header));
                    pending.extend(func.predecessor_blocks(root).filter(|&from| dominators.is_reachable(from)));
                }
            }
        }
        if !func.has_regions() {
            return this;
        }
        // Whatever is in no natural loop of its own region is in the loop around that region.
        for &block in dominators.reverse_postorder() {
            let Some(owner) = func.region_owner(func.region_of(block)) else { continue };
            let (first, outside) = (func.region_entry(func.regions(owner)[0]), func.block_of(owner));
            let around = if this.headers[first] && block != first { first } else { outside };
            if this.enclosing[block].is_none() {
                this.enclosing[block] = if this.headers[around] { Some(around) } else { this.enclosing[around] };
            }
        }
        this
    }
}
