//! A piece, block by block.
//!
//! The edges that leave one branch, or enter one join, are a junction, where the piece is either in a register or not.
//! A long piece has few uses, so the other blocks are looked at only when a search comes to them.

use super::assign::Piece;
use super::lifetimes::{Lifetimes, Point, Range, Use, before, early, is_late};
use crate::mir::Body;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The cost of a store that can be done once, where the value is defined.
const SHARED_STORE: f32 = 0.1;

/// The first and last point of a span at which a register is taken.
pub(super) type Taken = Option<(Point, Point)>;

/// The part of a piece in one block.
pub(super) struct Span {
    pub(super) from: Point,
    pub(super) to: Point,
    /// The point after which no move fits into the block.
    pub(super) last_move: Point,
    /// The junctions at which it enters and leaves.
    pub(super) ends: [Option<usize>; 2],
    /// Its positions in the piece's uses and ranges.
    pub(super) uses: std::ops::Range<usize>,
    ranges: std::ops::Range<usize>,
    pub(super) frequency: f32,
    pub(super) store_cost: f32,
}

struct Junction {
    /// The block that branches or joins.
    block: usize,
    is_join: bool,
    /// Its positions in [`Outline::members`], once they have been found.
    members: Option<std::ops::Range<usize>>,
}

pub(super) struct Outline<'a> {
    body: &'a Body,
    lifetimes: &'a Lifetimes,
    ranges: SmallVec<[Range; 2]>,
    /// What it costs to store the value where it is defined.
    store_cost: f32,
    pub(super) uses: Vec<Use>,
    /// Those with uses come first, in order.
    pub(super) spans: Vec<Span>,
    pub(super) used_spans: usize,
    span_of: FxHashMap<usize, usize>,
    junctions: Vec<Junction>,
    junction_of: FxHashMap<(usize, bool), usize>,
    /// The spans that meet at junctions, each with which of its ends does.
    pub(super) members: Vec<(usize, usize)>,
}

impl<'a> Outline<'a> {
    pub(super) fn new(body: &'a Body, lifetimes: &'a Lifetimes, piece: &Piece) -> Self {
        let mut this = Self {
            body,
            lifetimes,
            ranges: piece.ranges.clone(),
            store_cost: lifetimes.bundles[piece.bundle].store_cost,
            uses: lifetimes.uses_of(&piece.uses).copied().collect(),
            spans: Vec::new(),
            used_spans: 0,
            span_of: FxHashMap::default(),
            junctions: Vec::new(),
            junction_of: FxHashMap::default(),
            members: Vec::new(),
        };
        for used in lifetimes.uses_of(&piece.uses) {
            this.span(lifetimes.block_at(used.range.from));
        }
        this.used_spans = this.spans.len();
        this
    }

    /// The first point of the piece, and the one after its last.
    pub(super) fn bounds(&self) -> (Point, Point) {
        (self.ranges[0].from, self.ranges[self.ranges.len() - 1].to)
    }

    pub(super) fn junction_count(&self) -> usize {
        self.junctions.len()
    }

    fn span(&mut self, block: usize) -> Option<usize> {
        if let Some(&known) = self.span_of.get(&block) {
            return Some(known);
        }
        let data = &self.body.blocks[block];
        let (start, end) = (before(data.insts.start), before(data.insts.end));
        let first = self.ranges.partition_point(|range| range.to <= start);
        let ranges = first..first + self.ranges[first..].iter().take_while(|range| range.from < end).count();
        let from = self.ranges[ranges.clone()].first()?.from.max(start);
        let to = self.ranges[ranges.end - 1].to.min(end);
        let entry = data.predecessors.first().filter(|_| from == start).map(|one| self.junction(one.index(), block));
        let exit = data.successors.first().filter(|_| to == end).map(|one| self.junction(block, one.index()));
        let uses_before = |point| self.uses.partition_point(|used| used.range.from < point);
        let frequency = self.lifetimes.frequencies[block];
        self.spans.push(Span {
            from,
            to,
            last_move: early(data.insts.end - 1),
            ends: [entry, exit],
            uses: if self.used_spans == 0 { uses_before(from)..uses_before(to) } else { 0..0 },
            ranges,
            frequency,
            store_cost: frequency * if self.store_cost < frequency { SHARED_STORE } else { 1.0 },
        });
        self.span_of.insert(block, self.spans.len() - 1);
        Some(self.spans.len() - 1)
    }

    /// The junction of the edge from `earlier` to `later`.
    fn junction(&mut self, earlier: usize, later: usize) -> usize {
        let is_join = self.body.blocks[later].predecessors.len() > 1;
        let block = if is_join { later } else { earlier };
        *self.junction_of.entry((block, is_join)).or_insert_with(|| {
            self.junctions.push(Junction { block, is_join, members: None });
            self.junctions.len() - 1
        })
    }

    /// The positions in [`Self::members`] of the spans that meet at `junction`.
    #[inline]
    pub(super) fn open(&mut self, junction: usize) -> std::ops::Range<usize> {
        self.junctions[junction].members.clone().unwrap_or_else(|| self.find_members(junction))
    }

    fn find_members(&mut self, junction: usize) -> std::ops::Range<usize> {
        let Junction { block, is_join, .. } = self.junctions[junction];
        let (data, first) = (&self.body.blocks[block], self.members.len());
        let others = if is_join { &data.predecessors } else { &data.successors };
        let ends = others.iter().map(|other| (other.index(), usize::from(is_join)));
        for (block, end) in ends.chain([(block, usize::from(!is_join))]) {
            if let Some(span) = self.span(block).filter(|&span| self.spans[span].ends[end] == Some(junction)) {
                self.members.push((span, end));
            }
        }
        self.junctions[junction].members.insert(first..self.members.len()).clone()
    }

    /// The ranges that overlap `span`.
    pub(super) fn ranges_of(&self, span: &Span) -> &[Range] {
        &self.ranges[span.ranges.clone()]
    }

    /// The uses of `span` that come before the register is taken, and those that come after.
    pub(super) fn served(&self, span: &Span, taken: Taken) -> (&[Use], &[Use]) {
        let uses = &self.uses[span.uses.clone()];
        let Some((first, last)) = taken else { return (uses, uses) };
        (
            &uses[..uses.iter().take_while(|used| end_of(used) <= first).count()],
            &uses[uses.partition_point(|used| used.range.from <= last)..],
        )
    }

    /// What each end of `span` gains by being in the register, and the loads and stores that are needed anyway.
    pub(super) fn gains(&self, span: &Span, taken: Taken) -> ([f32; 2], f32) {
        let (head, tail) = self.served(span, taken);
        let entry = match taken {
            Some((first, _)) if first == span.from => f32::NEG_INFINITY,
            _ if head.is_empty() => -span.store_cost,
            _ => span.frequency,
        };
        let exit = match taken {
            Some((_, last)) if last >= span.last_move => f32::NEG_INFINITY,
            _ if tail.is_empty() => -span.frequency,
            _ if tail.iter().any(|used| used.is_def) => span.store_cost,
            _ => span.store_cost * SHARED_STORE,
        };
        let at_conflict = taken.map_or(0.0, |_| {
            let loads = span.uses.len() - head.len() - tail.len() + usize::from(!tail.is_empty());
            span.frequency * loads as f32 + if head.is_empty() { 0.0 } else { span.store_cost }
        });
        ([entry, exit], at_conflict)
    }
}

/// The first point after `used` where a move can go.
pub(super) fn end_of(used: &Use) -> Point {
    used.range.to + Point::from(is_late(used.range.to))
}
