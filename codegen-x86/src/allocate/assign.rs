//! Gives registers to pieces of bundles, in the manner of LLVM's greedy allocator.
//!
//! The longest piece goes first. It takes a free register, or evicts pieces that are worth less, or else waits until
//! all others have had their turn and is [split](super::split). What no piece covers is in the bundle's spill slot.

use super::SAVE_COST;
use super::lifetimes::{Lifetimes, Partner, Point, REGISTERS, Range, Register, clip};
use crate::abi::CALL_CLOBBERS;
use crate::isa::RBP;
use crate::mir::Body;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::ControlFlow;

/// The registers with short encodings come first, and those that must be saved last.
const GENERALS: [Register; 15] = [0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 5, 14, 15, 12, 13];
/// The ranges that may be looked at, for each instruction and at least.
const STEPS_PER_INST: usize = 1500;
const MIN_STEPS: usize = 1_000_000;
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
    /// For each register, the end and the piece of the range that starts at each point.
    occupied: [BTreeMap<Point, (Point, u32)>; REGISTERS],
    /// The register of the piece that holds each use.
    at_use: Vec<Option<Register>>,
    /// The register that each bundle had last.
    last: Vec<Option<Register>>,
    /// The registers that cost nothing more to use.
    paid_for: u32,
    queue: BinaryHeap<(bool, u32, Reverse<u32>)>,
    pub(super) steps: std::cell::Cell<usize>,
}

/// Fails if it takes too long, or an instruction needs more registers than there are.
pub(super) fn assign<'a>(body: &'a Body, lifetimes: &'a Lifetimes) -> Option<Assignment<'a>> {
    let mut this = Assignment {
        body,
        lifetimes,
        pieces: Vec::new(),
        occupied: Default::default(),
        at_use: vec![None; lifetimes.uses.len()],
        last: vec![None; lifetimes.bundles.len()],
        paid_for: CALL_CLOBBERS,
        queue: BinaryHeap::new(),
        steps: 0.into(),
    };
    for (bundle, data) in lifetimes.bundles.iter().enumerate().filter(|(_, data)| !data.ranges.is_empty()) {
        let piece = this.add_piece(bundle, data.ranges[..].into(), data.uses[..].into(), 0);
        this.enqueue(piece);
    }
    while let Some((_, _, Reverse(piece))) = this.queue.pop() {
        this.place(piece as usize)?;
        if this.steps.get() > MIN_STEPS + STEPS_PER_INST * body.insts.len() {
            return None;
        }
    }
    for piece in (0..this.pieces.len()).chain(0..this.pieces.len()) {
        this.follow_hints(piece);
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

    pub(super) fn candidates(&self, piece: usize) -> SmallVec<[Register; 16]> {
        match self.lifetimes.bundles[self.pieces[piece].bundle].is_vector {
            true => (16..32).collect(),
            false => {
                GENERALS.into_iter().filter(|&register| register != RBP || !self.body.frame.frame_pointer).collect()
            }
        }
    }

    /// What it costs to start using `register`.
    pub(super) fn opening_cost(&self, register: Register) -> f32 {
        if self.paid_for >> register & 1 != 0 { 0.0 } else { SAVE_COST as f32 * OPENER_SHARE }
    }

    /// Shows `visit` the first and last point of everything in `register` that overlaps `range`, and its piece.
    pub(super) fn conflicts(
        &self,
        range: Range,
        register: Register,
        mut visit: impl FnMut(Point, Point, Option<usize>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.steps.set(self.steps.get() + 1);
        let reserved = &self.lifetimes.reserved[usize::from(register)];
        let reserved = reserved[reserved.partition_point(|taken| taken.0 < range.from)..]
            .iter()
            .take_while(|taken| taken.0 < range.to);
        reserved.filter(|taken| taken.1 != Some(range.value)).try_for_each(|&(point, _)| visit(point, point, None))?;
        let mut others =
            self.occupied[usize::from(register)].range(..range.to).rev().take_while(|other| other.1.0 > range.from);
        others.try_for_each(|(&from, &(to, piece))| {
            visit(from.max(range.from), to.min(range.to) - 1, Some(piece as usize))
        })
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
        let mut visit = |_, _, other: Option<usize>| match other {
            Some(other) if found.contains(&other) => ControlFlow::Continue(()),
            Some(other) if found.len() < limit && movable(&self.pieces[other]) => {
                found.push(other);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(()),
        };
        let outcome =
            self.pieces[piece].ranges.iter().try_for_each(|&range| self.conflicts(range, register, &mut visit));
        outcome.is_continue().then_some(found)
    }

    fn is_free(&self, piece: usize, register: Register) -> bool {
        self.obstacles(piece, register, 0, |_| false).is_some()
    }

    /// How often each register would save `piece` a copy.
    pub(super) fn hints(&self, piece: usize) -> [f32; REGISTERS] {
        let mut hints = [0.0; REGISTERS];
        let data = &self.pieces[piece];
        for used in self.lifetimes.uses_of(&data.uses) {
            let register = match used.partner {
                Partner::None => None,
                Partner::Fixed(register) => Some(register),
                Partner::Use(other) => self.at_use[other as usize],
            };
            register.into_iter().for_each(|register| hints[usize::from(register)] += used.frequency);
        }
        hints
    }

    pub(super) fn occupy(&mut self, piece: usize, register: Register) {
        let data = &mut self.pieces[piece];
        data.register = Some(register);
        self.occupied[usize::from(register)]
            .extend(data.ranges.iter().map(|range| (range.from, (range.to, piece as u32))));
        data.uses.iter().for_each(|&id| self.at_use[id as usize] = Some(register));
        self.last[data.bundle] = Some(register);
        self.paid_for |= 1 << register;
    }

    fn vacate(&mut self, piece: usize) {
        let data = &mut self.pieces[piece];
        if let Some(register) = data.register.take() {
            data.ranges.iter().for_each(|range| _ = self.occupied[usize::from(register)].remove(&range.from));
            data.uses.iter().for_each(|&id| self.at_use[id as usize] = None);
        }
    }

    /// The candidates, with the most wanted first.
    fn preferences(&self, piece: usize) -> SmallVec<[Register; 16]> {
        let (mut registers, hints, last) =
            (self.candidates(piece), self.hints(piece), self.last[self.pieces[piece].bundle]);
        let key = |&register: &Register| {
            (self.opening_cost(register) > 0.0, Reverse(hints[usize::from(register)].to_bits()), Some(register) != last)
        };
        registers.sort_by_key(key);
        registers
    }

    fn place(&mut self, piece: usize) -> Option<()> {
        let registers = self.preferences(piece);
        let weight = self.pieces[piece].weight;
        if let Some(&register) = registers.iter().find(|&&register| self.is_free(piece, register)) {
            let cost = self.opening_cost(register);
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
            self.split(piece);
        } else {
            self.enqueue(piece);
        }
        Some(())
    }

    /// Moves `piece` to a register that saves copies, if the pieces there lose less by moving to free ones.
    fn follow_hints(&mut self, piece: usize) {
        let Some(home) = self.pieces[piece].register else { return };
        let has_partner =
            self.lifetimes.uses_of(&self.pieces[piece].uses).any(|used| !matches!(used.partner, Partner::None));
        // Pieces of one bundle that meet are better left together.
        if !has_partner || self.pieces[piece].generation > 0 && self.pieces[piece].ranges.len() > 1 {
            return;
        }
        self.vacate(piece);
        let hints = self.hints(piece);
        for register in self.preferences(piece) {
            let mut gain = hints[usize::from(register)] - hints[usize::from(home)];
            if gain <= 0.0 {
                break;
            }
            let Some(others) = self.obstacles(piece, register, MAX_MOVED_ASIDE, |_| true) else { continue };
            let mut moved = 0;
            for &other in &others {
                self.vacate(other);
                let is_open =
                    |&next: &Register| next != register && self.opening_cost(next) == 0.0 && self.is_free(other, next);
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
        self.conflicts(range, register, |_, _, _| ControlFlow::Break(())).is_continue()
    }
}

fn length(ranges: &[Range]) -> u32 {
    ranges.iter().map(|range| range.to - range.from).sum()
}
