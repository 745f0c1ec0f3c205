//! Splits a piece that gets no register.
//!
//! The best [region](super::region) of any register stays in that register. What is left over is tried again, and in
//! the end cut down to the uses within each block.

use super::COPY_COST;
use super::assign::Assignment;
use super::lifetimes::{Point, Range, Register, Use};
use super::outline::{Outline, end_of};
use super::region::{Problem, Region};
use crate::isa::RAX;
use smallvec::SmallVec;

/// How often the parts of a bundle are split by region again.
pub(super) const MAX_GENERATIONS: u8 = 5;
/// The spans to look at for one piece before no more registers are tried: while it has no region, and once it has.
const PATIENCE: [usize; 2] = [4000, 2000];
/// Another register must bring the cost below this share, which ends most searches early.
const REAL_GAIN: f32 = 0.97;

impl<'a> Assignment<'a> {
    pub(super) fn split(&mut self, piece: usize) {
        let mut outline = Outline::new(self.body, self.lifetimes, &self.pieces[piece]);
        match self.best_region(piece, &mut outline, None) {
            Some(region) => self.split_region(piece, &outline, region),
            None => self.split_blocks(piece, &outline),
        }
    }

    /// Splits `piece` if the moves cost less than `limit`, which is the price of one more saved register.
    pub(super) fn split_for_less(&mut self, piece: usize, limit: f32) -> bool {
        let mut outline = Outline::new(self.body, self.lifetimes, &self.pieces[piece]);
        if let Some(region) = self.best_region(piece, &mut outline, Some(limit)) {
            self.gone_without += region.cost;
            self.split_region(piece, &outline, region);
            return true;
        }
        let cost: f32 = outline.uses.iter().map(Use::spill_cost).sum();
        if cost < limit {
            self.gone_without += cost;
            self.split_blocks(piece, &outline);
        }
        cost < limit
    }

    /// The cheapest region, if any is better than none and within the `limit`.
    fn best_region(&mut self, piece: usize, outline: &mut Outline<'a>, limit: Option<f32>) -> Option<Region> {
        if self.pieces[piece].generation >= MAX_GENERATIONS || outline.junction_count() == 0 {
            return None;
        }
        // Of about equal regions, take the one in the register that its uses want.
        const HINT_WORTH: f32 = COPY_COST as f32 / 4.0;
        let (hints, limit) = (self.hints(piece), limit.unwrap_or(f32::INFINITY));
        let rank = |cost: f32, register: Register| cost - hints[usize::from(register)].min(cost) * HINT_WORTH;
        let mut hopefuls = SmallVec::<[(f32, Register); 16]>::new();
        for register in self.candidates(piece) {
            let price = self.opening_cost(piece, register);
            let problem = Problem { search: &mut self.search, outline, occupancy: &self.occupancy, register };
            let bound = (price < limit).then(|| problem.bound()).flatten().map(|bound| bound + price);
            hopefuls.extend(bound.filter(|&bound| bound < limit).map(|bound| (rank(bound, register), register)));
        }
        // The register that it has just lost is likely to be free for most of it.
        let is_other = |register| Some(register) != self.last[self.pieces[piece].bundle];
        hopefuls.sort_by(|a, b| is_other(a.1).cmp(&is_other(b.1)).then(a.0.total_cmp(&b.0)));
        let (mut best, mut best_rank, start) = (None, f32::INFINITY, self.search.steps);
        for (bound, register) in hopefuls {
            if bound >= best_rank || self.search.steps - start > PATIENCE[usize::from(best.is_some())] {
                break;
            }
            let (hint, price) = (hints[usize::from(register)], self.opening_cost(piece, register));
            let problem = Problem { search: &mut self.search, outline, occupancy: &self.occupancy, register };
            let to_beat = (best_rank + hint * HINT_WORTH).min(best_rank / (1.0 - HINT_WORTH)) * REAL_GAIN;
            if let Some(region) = problem.solve(price, to_beat.min(limit)) {
                (best_rank, best) = (rank(region.cost, register), Some(region));
            }
        }
        best
    }

    fn split_region(&mut self, piece: usize, outline: &Outline, mut region: Region) {
        region.spans.sort_unstable_by_key(|&(span, ..)| outline.spans[span].from);
        let mut windows = Vec::new();
        for (span, taken, [enters, leaves]) in region.spans {
            let span = &outline.spans[span];
            if taken.is_none() && (enters || span.ends[0].is_none()) && (leaves || span.ends[1].is_none()) {
                windows.push((span.from, span.to));
                continue;
            }
            let (head, tail) = outline.served(span, taken);
            if enters {
                windows.push((span.from, head.iter().map(end_of).max().unwrap_or(span.from + 1)));
            }
            if leaves {
                windows
                    .push((tail.first().map_or(span.last_move, |used| used.range.from).min(span.last_move), span.to));
            }
        }
        windows.dedup_by(|next, window| (next.0 == window.1).then(|| window.1 = next.1).is_some());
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
        for span in &outline.spans[..outline.used_spans] {
            let uses = &outline.uses[span.uses.clone()];
            let is_whole = outline.bounds() == (span.from, span.to) && stretch(uses) == Some((span.from, span.to));
            if !is_whole {
                self.keep_stretch(piece, uses);
                continue;
            }
            // The widest gap between uses is the likeliest place of the conflict, unless there is a call.
            let rank = |&at: &usize| {
                let gap = Range { from: uses[at - 1].range.to, to: uses[at].range.from, value: u32::MAX };
                (self.occupancy.is_clobbered(gap, RAX), gap.to.saturating_sub(gap.from), at.min(uses.len() - at))
            };
            self.search.steps += uses.len();
            let apart = (1..uses.len()).filter(|&at| uses[at - 1].range.from < uses[at].range.from);
            let (first, second) = uses.split_at(apart.max_by_key(rank).unwrap_or(0));
            if !first.is_empty() {
                self.keep_stretch(piece, first);
                self.keep_stretch(piece, second);
            }
        }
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
