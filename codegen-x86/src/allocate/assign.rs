//! Gives registers to pieces of bundles, in the manner of LLVM's greedy allocator.
//!
//! The longest piece goes first. It takes a free register, or evicts pieces that are worth less, or else waits until
//! all others have had their turn and is [split](super::split). What no piece covers is in the bundle's spill slot.

use super::SAVE_COST;
use super::lifetimes::{Lifetimes, Partner, Point, REGISTERS, Range, Register, Use, before, clip};
use super::occupancy::Occupancy;
use super::region::Search;
use super::split::MAX_GENERATIONS;
use crate::abi::CALL_CLOBBERS;
use crate::isa::RBP;
use crate::mir::Body;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

/// The registers with short encodings come first, and those that must be saved last.
const GENERALS: [Register; 15] = [0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 5, 14, 15, 12, 13];
const VECTORS: [Register; 16] = [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31];
/// The ranges and spans that may be looked at, for each instruction and at least.
const STEPS_PER_INST: usize = 1500;
const MIN_STEPS: usize = 1_000_000;
const POINTS_PER_STEP: usize = 256;
/// The same for moving pieces aside. Many short pieces may each try that on one that spans the function.
const ASIDE_STEPS_PER_INST: usize = 50;
/// The most pieces that one evicts, and that move aside to save a copy.
const MAX_EVICTED: usize = 16;
const MAX_MOVED_ASIDE: usize = 3;

/// A piece weighs its uses over the time that it holds a register, in instructions run. This many are added, so that
/// chance does not rank the shortest, and the power a little under one favours the hotter of two equally dense pieces.
const SHORT_LIFE: f32 = 5.0;
const TIME_EXPONENT: f32 = 0.9;
/// The part of saving a register that its first user must earn. Others may follow.
const OPENER_SHARE: f32 = 0.6;

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub(super) bundle: usize,
    /// In order, and never empty.
    pub(super) ranges: SmallVec<[Range; 2]>,
    pub(super) uses: SmallVec<[u32; 4]>,
    /// How much it deserves a register. It is infinite for one that cannot be made smaller.
    weight: f32,
    /// How many splits it came from.
    pub(super) generation: u8,
    has_waited: bool,
    pub(super) register: Option<Register>,
}

pub(super) struct Assignment<'a> {
    pub(super) body: &'a Body,
    pub(super) lifetimes: &'a Lifetimes,
    pub(super) pieces: Vec<Piece>,
    pub(super) occupancy: Occupancy<'a>,
    pub(super) search: Search,
    /// The latest piece that held each use.
    at_use: Vec<u32>,
    /// The register that each bundle had last.
    pub(super) last: Vec<Option<Register>>,
    /// The registers that cost nothing more to use.
    paid_for: u32,
    /// The loads and stores that were accepted to save no more registers, since the last one was.
    pub(super) gone_without: f32,
    queue: BinaryHeap<(bool, u32, Reverse<u32>)>,
}

/// Fails if it takes too long, or an instruction needs more registers than there are.
pub(super) fn assign<'a>(body: &'a Body, lifetimes: &'a Lifetimes) -> Option<Assignment<'a>> {
    let mut this = Assignment {
        body,
        lifetimes,
        pieces: Vec::with_capacity(lifetimes.bundles.len()),
        occupancy: Occupancy::new(body, &lifetimes.is_early),
        search: Search::default(),
        at_use: vec![u32::MAX; lifetimes.uses.len()],
        last: vec![None; lifetimes.bundles.len()],
        paid_for: CALL_CLOBBERS,
        gone_without: 0.0,
        queue: BinaryHeap::new(),
    };
    for (bundle, data) in lifetimes.bundles.iter().enumerate().filter(|(_, data)| !data.ranges.is_empty()) {
        let piece = this.add_piece(bundle, SmallVec::from_slice(&data.ranges), SmallVec::from_slice(&data.uses), 0);
        this.enqueue(piece);
    }
    while let Some((_, _, Reverse(piece))) = this.queue.pop() {
        this.place(piece as usize)?;
        if this.search.steps > MIN_STEPS + STEPS_PER_INST * body.insts.len() {
            return None;
        }
    }
    let allowed = this.search.steps + MIN_STEPS + ASIDE_STEPS_PER_INST * body.insts.len();
    for piece in (0..this.pieces.len()).chain(0..this.pieces.len()) {
        this.follow_hints(piece, if this.search.steps < allowed { MAX_MOVED_ASIDE } else { 0 });
    }
    Some(this)
}

impl Assignment<'_> {
    fn add_piece(
        &mut self,
        bundle: usize,
        ranges: SmallVec<[Range; 2]>,
        uses: SmallVec<[u32; 4]>,
        generation: u8,
    ) -> usize {
        let all = || self.lifetimes.uses_of(&uses);
        let (from, to) = (ranges[0].from, ranges[ranges.len() - 1].to);
        let cost: f32 = all().map(|used| used.spill_cost()).sum();
        let discount = if self.lifetimes.bundles[bundle].repeatable.is_some() { 0.5 } else { 1.0 };
        let weight = match all().any(|used| used.needs_register && used.range.from <= from && to <= used.range.to) {
            true => f32::INFINITY,
            false => {
                let time = ranges.iter().map(|&range| self.lifetimes.time_in(range)).sum::<f64>() as f32;
                let hottest = all().map(|used| used.frequency).fold(0.0, f32::max);
                discount * cost / (time + SHORT_LIFE * hottest).powf(TIME_EXPONENT)
            }
        };
        uses.iter().for_each(|&id| self.at_use[id as usize] = self.pieces.len() as u32);
        self.pieces.push(Piece {
            bundle,
            ranges,
            uses,
            weight,
            generation,
            has_waited: generation > 0,
            register: None,
        });
        self.pieces.len() - 1
    }

    /// The piece for the parts of `parent` within `windows`, if there are any.
    pub(super) fn carve(&mut self, parent: usize, windows: impl IntoIterator<Item = (Point, Point)>) -> Option<usize> {
        let Piece { bundle, ranges, uses, generation, .. } = &self.pieces[parent];
        let ranges = clip(ranges, windows);
        let start = |id: &u32| self.lifetimes.uses[*id as usize].range.from;
        let within = |range: &Range| {
            &uses[uses.partition_point(|id| start(id) < range.from)..uses.partition_point(|id| start(id) < range.to)]
        };
        let uses = ranges.iter().flat_map(within).copied().collect();
        (!ranges.is_empty())
            .then_some((*bundle, generation.saturating_add(1)))
            .map(|(bundle, generation)| self.add_piece(bundle, ranges, uses, generation))
    }

    pub(super) fn enqueue(&mut self, piece: usize) {
        let data = &self.pieces[piece];
        self.queue.push((!data.has_waited, length(&data.ranges), Reverse(piece as u32)));
    }

    pub(super) fn candidates(&self, piece: usize) -> impl Iterator<Item = Register> + use<> {
        let is_vector = self.lifetimes.bundles[self.pieces[piece].bundle].is_vector;
        let registers: &[Register] = if is_vector { &VECTORS } else { &GENERALS };
        let frame_pointer = self.body.frame.frame_pointer.then_some(RBP);
        registers.iter().copied().filter(move |&register| Some(register) != frame_pointer)
    }

    fn is_paid_for(&self, register: Register) -> bool {
        self.paid_for >> register & 1 != 0
    }

    /// What `piece` must gain to start using `register`. What others have lost by going without counts toward that.
    pub(super) fn opening_cost(&self, piece: usize, register: Register) -> f32 {
        let may_be_hot = |used: &Use| self.body.blocks[self.lifetimes.block_at(used.range.from)].may_be_hot;
        if self.is_paid_for(register) || self.lifetimes.uses_of(&self.pieces[piece].uses).any(may_be_hot) {
            return 0.0;
        }
        (SAVE_COST as f32 - self.gone_without).clamp(0.0, SAVE_COST as f32 * OPENER_SHARE)
    }

    /// The pieces that keep `piece` out of `register`, if there are at most `limit` and all are `movable`.
    fn obstacles(
        &self,
        piece: usize,
        register: Register,
        limit: usize,
        movable: impl Fn(&Piece) -> bool,
    ) -> Option<SmallVec<[usize; 4]>> {
        let mut found = SmallVec::new();
        let mut visit = |other: usize| {
            if !found.contains(&other) {
                if found.len() == limit || !movable(&self.pieces[other]) {
                    return ControlFlow::Break(());
                }
                found.push(other);
            }
            ControlFlow::Continue(())
        };
        let mut ranges = self.pieces[piece].ranges.iter();
        let outcome = ranges.try_for_each(|&range| self.occupancy.visit_owners(range, register, &mut visit));
        outcome.is_continue().then_some(found)
    }

    fn is_free(&self, piece: usize, register: Register) -> bool {
        self.pieces[piece].ranges.iter().all(|&range| self.occupancy.is_free(range, register))
    }

    /// How often each register would save `piece` a copy.
    pub(super) fn hints(&self, piece: usize) -> [f32; REGISTERS] {
        let mut hints = [0.0; REGISTERS];
        for used in self.lifetimes.uses_of(&self.pieces[piece].uses) {
            let register = match used.partner {
                Partner::Fixed(register) => Some(register),
                Partner::Use(other) if self.at_use[other as usize] != piece as u32 => {
                    self.pieces.get(self.at_use[other as usize] as usize).and_then(|other| other.register)
                }
                _ => None,
            };
            register.into_iter().for_each(|register| hints[usize::from(register)] += used.frequency);
        }
        hints
    }

    pub(super) fn occupy(&mut self, piece: usize, register: Register) {
        let data = &mut self.pieces[piece];
        data.register = Some(register);
        data.ranges.iter().for_each(|&range| self.occupancy.insert(range, register, piece));
        self.last[data.bundle] = Some(register);
        if !self.is_paid_for(register) {
            (self.paid_for, self.gone_without) = (self.paid_for | 1 << register, 0.0);
        }
    }

    fn vacate(&mut self, piece: usize) {
        let data = &mut self.pieces[piece];
        if let Some(register) = data.register.take() {
            data.ranges.iter().for_each(|&range| self.occupancy.remove(range, register));
        }
    }

    /// The candidates, with the most wanted first: those that are paid for, by their hints, and the bundle's last.
    fn preferences(&self, piece: usize) -> SmallVec<[Register; 16]> {
        let (hints, last) = (self.hints(piece), self.last[self.pieces[piece].bundle]);
        let key = |(position, register): (u64, Register)| {
            u64::from(!self.is_paid_for(register)) << 63
                | u64::from(!hints[usize::from(register)].to_bits()) << 17
                | u64::from(Some(register) != last) << 16
                | position << 8
                | u64::from(register)
        };
        let mut keys: SmallVec<[u64; 16]> = (0..).zip(self.candidates(piece)).map(key).collect();
        keys.sort_unstable();
        keys.iter().map(|&key| key as Register).collect()
    }

    fn place(&mut self, piece: usize) -> Option<()> {
        let registers = self.preferences(piece);
        let weight = self.pieces[piece].weight;
        self.search.steps += registers.len() * steps_along(&self.pieces[piece].ranges);
        if let Some(&register) = registers.iter().find(|&&register| self.is_free(piece, register)) {
            let cost = self.opening_cost(piece, register);
            if cost == 0.0 || weight.is_infinite() || !self.split_for_less(piece, cost) {
                self.occupy(piece, register);
            }
            return Some(());
        }
        let (mut best, mut limit) = (None, weight);
        for &register in &registers {
            if let Some(victims) = self.obstacles(piece, register, MAX_EVICTED, |other| other.weight < limit) {
                limit = victims.iter().map(|&victim| self.pieces[victim].weight).fold(0.0, f32::max);
                best = Some((register, victims));
            }
        }
        if let Some((register, victims)) = best {
            for victim in victims {
                self.vacate(victim);
                self.enqueue(victim);
            }
            self.occupy(piece, register);
        } else if weight.is_infinite() {
            return None;
        } else if std::mem::replace(&mut self.pieces[piece].has_waited, true) {
            if !self.make_room(piece) {
                self.split(piece);
            }
        } else {
            self.enqueue(piece);
        }
        Some(())
    }

    /// Gives `piece`, if it lies within one block, the register of a piece that only passes through. That one may be worth
    /// more as a whole, but loses little by being split around the block.
    fn make_room(&mut self, piece: usize) -> bool {
        let (data, lifetimes) = (&self.pieces[piece], self.lifetimes);
        let insts = &self.body.blocks[lifetimes.block_at(data.ranges[0].from)].insts;
        let (start, end) = (before(insts.start), before(insts.end));
        let is_local = data.ranges[data.ranges.len() - 1].to <= end && data.uses.len() > 1;
        if !is_local || lifetimes.bundles[data.bundle].repeatable.is_some() {
            return false;
        }
        let passes = |other: &Piece| {
            let at = |id: &u32| lifetimes.uses[*id as usize].range.from;
            let next_use = other.uses.get(other.uses.partition_point(|id| at(id) < start));
            other.generation < MAX_GENERATIONS && next_use.is_none_or(|id| at(id) >= end)
        };
        let choices = self
            .candidates(piece)
            .filter_map(|register| Some((register, *self.obstacles(piece, register, 1, passes)?.first()?)));
        let lightest = choices.min_by(|a, b| self.pieces[a.1].weight.total_cmp(&self.pieces[b.1].weight));
        let Some((register, victim)) = lightest else { return false };
        self.vacate(victim);
        self.occupy(piece, register);
        self.split(victim);
        true
    }

    /// Moves `piece` to a register that saves copies, if at most `max_others` there lose less by moving to free ones.
    fn follow_hints(&mut self, piece: usize, max_others: usize) {
        let Some(home) = self.pieces[piece].register else { return };
        // Pieces of one bundle that meet are better left together.
        if self.pieces[piece].generation > 0 && self.pieces[piece].ranges.len() > 1 {
            return;
        }
        let hints = self.hints(piece);
        if !hints.iter().fold(false, |better, &hint| better | (hint > hints[usize::from(home)])) {
            return;
        }
        self.vacate(piece);
        for register in self.preferences(piece) {
            let mut gain = hints[usize::from(register)] - hints[usize::from(home)];
            if gain <= 0.0 {
                break;
            }
            let Some(others) = self.obstacles(piece, register, max_others, |_| true) else { continue };
            let mut moved = 0;
            for &other in &others {
                self.search.steps += self.pieces[other].uses.len() + steps_along(&self.pieces[other].ranges);
                self.vacate(other);
                let is_open =
                    |&next: &Register| next != register && self.is_paid_for(next) && self.is_free(other, next);
                let next = self.preferences(other).into_iter().find(is_open).unwrap_or(register);
                let theirs = self.hints(other);
                gain += theirs[usize::from(next)] - theirs[usize::from(register)];
                moved += usize::from(next != register);
                self.occupy(other, next);
            }
            if moved == others.len() && gain > 0.0 {
                return self.occupy(piece, register);
            }
            for other in others {
                self.vacate(other);
                self.occupy(other, register);
            }
        }
        self.occupy(piece, home);
    }

    /// Whether nothing is in `register` at any of the points from `from` to `to`, both included.
    pub(super) fn is_idle(&self, register: Register, [from, to]: [Point; 2]) -> bool {
        let range = Range { from, to: to + 1, value: u32::MAX };
        self.occupancy.is_free(range, register)
    }
}

fn length(ranges: &[Range]) -> u32 {
    ranges.iter().map(|range| range.to - range.from).sum()
}

/// The steps that it takes to check one register over `ranges`.
fn steps_along(ranges: &[Range]) -> usize {
    ranges.len() + length(ranges) as usize / POINTS_PER_STEP
}
