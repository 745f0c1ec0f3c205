//! Splits a piece that gets no register.
//!
//! The edges that leave one branch, or enter one join, are a junction, where the piece is either in the register or
//! not. For each register, the junctions vote by frequency on a region to keep in it. What is left over is tried again,
//! and in the end cut down to the uses within each block.

use super::COPY_COST;
use super::assign::Assignment;
use super::lifetimes::{Point, Range, Register, Use, before, early, is_late};
use rustc_hash::FxHashMap;
use std::ops::ControlFlow;

/// How often the parts of a bundle are split by region again.
const MAX_GENERATIONS: u8 = 5;
/// How often each junction may change its mind, on average.
const MAX_VOTES: usize = 8;
/// The cost of a store that can be done once, where the value is defined.
const SHARED_STORE: f32 = 0.1;

/// The part of a piece in one block.
struct Span {
    from: Point,
    to: Point,
    /// The point after which no move fits into the block.
    last_move: Point,
    /// The junctions at which it enters and leaves.
    ends: [Option<usize>; 2],
    /// Its positions in the piece's uses.
    uses: std::ops::Range<usize>,
    frequency: f32,
    store_cost: f32,
}

/// A piece, block by block.
struct Outline {
    spans: Vec<Span>,
    uses: Vec<Use>,
    /// The spans without uses that lead from each junction to another.
    links: Vec<Vec<(usize, usize)>>,
}

/// A choice of junctions for one register.
struct Region {
    register: Register,
    inside: Vec<bool>,
    /// The first and last point of each span at which the register is taken.
    taken: Vec<Option<(Point, Point)>>,
    cost: f32,
}

impl Assignment<'_> {
    pub(super) fn split(&mut self, piece: usize) {
        let outline = self.outline(piece);
        match self.best_region(piece, &outline, true) {
            Some(region) => self.split_region(piece, &outline, &region),
            None => self.split_blocks(piece, &outline),
        }
    }

    /// Splits `piece` if the moves cost less than `limit`, which is the price of one more saved register.
    pub(super) fn split_for_less(&mut self, piece: usize, limit: f32) -> bool {
        let outline = self.outline(piece);
        if let Some(region) = self.best_region(piece, &outline, false).filter(|region| region.cost < limit) {
            self.split_region(piece, &outline, &region);
            return true;
        }
        let is_cheap = outline.uses.iter().map(Use::spill_cost).sum::<f32>() < limit;
        if is_cheap {
            self.split_blocks(piece, &outline);
        }
        is_cheap
    }

    fn outline(&self, piece: usize) -> Outline {
        let (data, lifetimes, blocks) = (&self.pieces[piece], self.lifetimes, &self.body.blocks);
        let uses: Vec<Use> = lifetimes.uses_of(&data.uses).copied().collect();
        let mut junctions = FxHashMap::default();
        let mut junction = |earlier: usize, later: usize| {
            let (key, next) =
                (if blocks[later].predecessors.len() > 1 { 2 * later } else { 2 * earlier + 1 }, junctions.len());
            *junctions.entry(key).or_insert(next)
        };
        let mut spans: Vec<Span> = Vec::new();
        let mut last_block = None;
        for range in &data.ranges {
            let (first, last) = (lifetimes.block_at(range.from), lifetimes.block_at(range.to - 1));
            for (block, data) in (first..).zip(&blocks[first..=last]) {
                let frequency = lifetimes.frequencies[block];
                let (start, end) = (before(data.insts.start), before(data.insts.end));
                let (from, to) = (range.from.max(start), range.to.min(end));
                if last_block.replace(block) != Some(block) {
                    let entry = data
                        .predecessors
                        .first()
                        .filter(|_| from == start)
                        .map(|earlier| junction(earlier.index(), block));
                    let first = uses.partition_point(|used| used.range.from < from);
                    let is_shared = lifetimes.bundles[self.pieces[piece].bundle].store_cost < frequency;
                    let store_cost = frequency * if is_shared { SHARED_STORE } else { 1.0 };
                    spans.push(Span {
                        from,
                        to,
                        last_move: early(data.insts.end - 1),
                        ends: [entry, None],
                        uses: first..first,
                        frequency,
                        store_cost,
                    });
                }
                let Some(span) = spans.last_mut() else { continue };
                span.to = to;
                span.ends[1] =
                    data.successors.first().filter(|_| to == end).map(|later| junction(block, later.index()));
                span.uses.end = uses.partition_point(|used| used.range.from < to);
            }
        }
        let mut links = vec![Vec::new(); junctions.len()];
        for (index, span) in spans.iter().enumerate().filter(|(_, span)| span.uses.is_empty()) {
            if let [Some(entry), Some(exit)] = span.ends {
                links[entry].push((index, exit));
                links[exit].push((index, entry));
            }
        }
        Outline { spans, uses, links }
    }

    /// The cheapest region, if any is better than none.
    fn best_region(&self, piece: usize, outline: &Outline, may_open: bool) -> Option<Region> {
        if self.pieces[piece].generation >= MAX_GENERATIONS || outline.links.is_empty() {
            return None;
        }
        let hints = self.hints(piece);
        let registers =
            self.candidates(piece).into_iter().filter(|&register| may_open || self.opening_cost(register) == 0.0);
        let regions = registers.filter_map(|register| {
            self.steps.set(self.steps.get() + outline.spans.len());
            let taken = self.taken(piece, outline, register);
            let inside = outline.vote(&taken);
            let cost = outline.cost(&taken, |junction| inside[junction]) + self.opening_cost(register);
            (cost < outline.cost(&taken, |_| false)).then_some(Region { register, inside, taken, cost })
        });
        // Of equal regions, take the one in the register that its uses want.
        let rank = |region: &Region| {
            region.cost - hints[usize::from(region.register)].min(region.cost) * COPY_COST as f32 / 4.0
        };
        regions.min_by(|a, b| rank(a).total_cmp(&rank(b)))
    }

    fn taken(&self, piece: usize, outline: &Outline, register: Register) -> Vec<Option<(Point, Point)>> {
        let spans = &outline.spans;
        let mut taken: Vec<Option<(Point, Point)>> = vec![None; spans.len()];
        for &range in &self.pieces[piece].ranges {
            _ = self.conflicts(range, register, |first, last, _| {
                let start = spans.partition_point(|span| span.to <= first);
                for (span, taken) in
                    spans[start..].iter().zip(&mut taken[start..]).take_while(|(span, _)| span.from <= last)
                {
                    let (first, last) = (first.max(span.from), last.min(span.to - 1));
                    *taken = Some(taken.map_or((first, last), |(a, b)| (a.min(first), b.max(last))));
                }
                ControlFlow::Continue(())
            });
        }
        taken
    }

    fn split_region(&mut self, piece: usize, outline: &Outline, region: &Region) {
        let mut windows = Vec::new();
        for (span, &taken) in outline.spans.iter().zip(&region.taken) {
            let [enters, leaves] = span.ends.map(|end| end.is_some_and(|junction| region.inside[junction]));
            let (head, tail) = outline.served(span, taken);
            if taken.is_none()
                && (enters || leaves)
                && (enters || span.ends[0].is_none())
                && (leaves || span.ends[1].is_none())
            {
                windows.push((span.from, span.to));
                continue;
            }
            if enters {
                windows.push((span.from, head.iter().map(end_of).max().unwrap_or(span.from + 1)));
            }
            if leaves {
                windows
                    .push((tail.first().map_or(span.last_move, |used| used.range.from).min(span.last_move), span.to));
            }
        }
        let starts = [0].into_iter().chain(windows.iter().map(|window| window.1));
        let gaps: Vec<_> = starts.zip(windows.iter().map(|window| window.0).chain([Point::MAX])).collect();
        if let Some(kept) = self.carve(piece, windows) {
            self.occupy(kept, region.register);
        }
        if let Some(rest) = self.carve(piece, gaps).filter(|&rest| !self.pieces[rest].uses.is_empty()) {
            self.enqueue(rest);
        }
    }

    /// Leaves `piece` in its slot, but for the stretches from one use to another within a block.
    fn split_blocks(&mut self, piece: usize, outline: &Outline) {
        for span in &outline.spans {
            let uses = &outline.uses[span.uses.clone()];
            let is_whole = outline.spans.len() == 1 && stretch(uses) == Some((span.from, span.to));
            if !is_whole {
                self.keep_stretch(piece, uses);
                continue;
            }
            // The widest gap between uses is the likeliest place of the conflict, unless there is a call.
            let rank = |&at: &usize| {
                let gap = Range { from: uses[at - 1].range.to, to: uses[at].range.from, value: u32::MAX };
                (self.is_clobbered(gap), gap.to.saturating_sub(gap.from), at.min(uses.len() - at))
            };
            self.steps.set(self.steps.get() + uses.len());
            let apart = (1..uses.len()).filter(|&at| uses[at - 1].range.from < uses[at].range.from);
            let (first, second) = uses.split_at(apart.max_by_key(rank).unwrap_or(0));
            if !first.is_empty() {
                self.keep_stretch(piece, first);
                self.keep_stretch(piece, second);
            }
        }
    }

    /// Whether a call lies in `gap`.
    fn is_clobbered(&self, gap: Range) -> bool {
        let calls = &self.lifetimes.reserved[usize::from(crate::isa::R11)];
        calls.get(calls.partition_point(|call| call.0 < gap.from)).is_some_and(|call| call.0 < gap.to)
    }

    fn keep_stretch(&mut self, piece: usize, uses: &[Use]) {
        if let Some(part) = self.carve(piece, stretch(uses)) {
            self.enqueue(part);
        }
    }
}

/// The points over which `uses` are worth a register. The first reads that can come from the slot do.
fn stretch(uses: &[Use]) -> Option<(Point, Point)> {
    let is_shared = uses.first().zip(uses.last()).is_some_and(|(first, last)| first.range.from < last.range.from);
    let first = uses.iter().position(|used| used.needs_register || used.is_def && is_shared)?;
    Some((uses[first].range.from, uses[first..].iter().map(|used| used.range.to).max()?))
}

/// The first point after `used` where a move can go.
fn end_of(used: &Use) -> Point {
    used.range.to + Point::from(is_late(used.range.to))
}

impl Outline {
    /// The uses of `span` that come before the register is taken, and those that come after.
    fn served(&self, span: &Span, taken: Option<(Point, Point)>) -> (&[Use], &[Use]) {
        let uses = &self.uses[span.uses.clone()];
        let Some((first, last)) = taken else { return (uses, uses) };
        (
            &uses[..uses.iter().take_while(|used| end_of(used) <= first).count()],
            &uses[uses.partition_point(|used| used.range.from <= last)..],
        )
    }

    /// What each end of `span` gains by being in the register, whatever the other end does.
    fn gains(&self, span: &Span, taken: Option<(Point, Point)>) -> [f32; 2] {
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
        if taken.is_none() && span.uses.is_empty() && span.ends.iter().all(Option::is_some) {
            [0.0; 2]
        } else {
            [entry, exit]
        }
    }

    /// Each junction follows the weighted majority of its own gains and of the neighbours that have decided.
    fn vote(&self, taken: &[Option<(Point, Point)>]) -> Vec<bool> {
        let mut bias = vec![0.0; self.links.len()];
        for (span, &taken) in self.spans.iter().zip(taken) {
            let ends = span.ends.into_iter().zip(self.gains(span, taken));
            ends.for_each(|(end, gain)| end.into_iter().for_each(|junction| bias[junction] += gain));
        }
        let sign = |sum: f32| i8::from(sum > 0.0) - i8::from(sum < 0.0);
        let mut votes: Vec<i8> = bias.iter().copied().map(sign).collect();
        if !votes.contains(&1) {
            return vec![false; votes.len()];
        }
        let mut waiting = vec![true; votes.len()];
        let mut work: std::collections::VecDeque<usize> = (0..votes.len()).collect();
        for _ in 0..MAX_VOTES * votes.len() {
            let Some(junction) = work.pop_front() else { break };
            waiting[junction] = false;
            let open = || self.links[junction].iter().filter(|link| taken[link.0].is_none());
            let pull: f32 = open().map(|&(span, other)| self.spans[span].frequency * f32::from(votes[other])).sum();
            let vote = sign(bias[junction] + pull);
            if std::mem::replace(&mut votes[junction], vote) != vote {
                work.extend(open().map(|link| link.1).filter(|&other| !std::mem::replace(&mut waiting[other], true)));
            }
        }
        votes.into_iter().map(|vote| vote > 0).collect()
    }

    /// The loads and stores of keeping the register at the junctions that are `inside`.
    fn cost(&self, taken: &[Option<(Point, Point)>], inside: impl Fn(usize) -> bool) -> f32 {
        let of_span = |(span, &taken): (&Span, &Option<(Point, Point)>)| {
            let held = span.ends.map(|end| end.map(&inside));
            if let (None, true, [Some(entry), Some(exit)]) = (taken, span.uses.is_empty(), held) {
                return if entry == exit {
                    0.0
                } else if entry {
                    span.store_cost
                } else {
                    span.frequency
                };
            }
            let of_end =
                |(held, gain): (Option<bool>, f32)| held.map_or(0.0, |held| if held { -gain } else { gain }.max(0.0));
            let (head, tail) = self.served(span, taken);
            let at_conflict = match taken {
                None => 0.0,
                Some(_) => {
                    let stored = if head.is_empty() { 0.0 } else { span.store_cost };
                    stored
                        + span.frequency
                            * (span.uses.len() - head.len() - tail.len() + usize::from(!tail.is_empty())) as f32
                }
            };
            at_conflict + held.into_iter().zip(self.gains(span, taken)).map(of_end).sum::<f32>()
        };
        self.spans.iter().zip(taken).map(of_span).sum()
    }
}
