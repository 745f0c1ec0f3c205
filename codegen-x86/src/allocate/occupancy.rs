//! What is in each register at each point, as sets of bits.

use super::lifetimes::{Point, REGISTERS, Range, Register, before, early, inst_at, is_late, late, register_of};
use crate::abi::CALLEE_SAVED;
use crate::mir::Body;
use regalloc2::{OperandConstraint, OperandKind};
use rustc_hash::FxHashMap;
use std::ops::ControlFlow;

/// A long range starts afresh at each multiple of this, so that its owner is found nearby.
const RESTART_POINTS: Point = 2048;

/// One register at 64 points.
#[derive(Clone, Copy, Default)]
struct Word {
    /// A piece is in it.
    held: u64,
    /// A range of that piece starts.
    starts: u64,
    /// No value may be in it.
    clobbered: u64,
    /// An operand must be in it, so only that operand's value may be.
    fixed: u64,
}

pub(super) struct Occupancy<'a> {
    body: &'a Body,
    words: Vec<[Word; REGISTERS]>,
    /// The piece and the end of the range that starts in each register at each point.
    owners: FxHashMap<(Register, Point), (u32, Point)>,
}

/// The words that hold the points from `from` up to `to`, each with the bits of those points.
fn words(from: Point, to: Point) -> impl DoubleEndedIterator<Item = (usize, u64)> {
    let (first, end) = (from as usize / 64, to.div_ceil(64) as usize);
    (first..if from < to { end } else { first }).map(move |word| {
        let low = if word == first { u64::MAX << (from % 64) } else { u64::MAX };
        (word, if word + 1 == end { low & u64::MAX >> (to.wrapping_neg() % 64) } else { low })
    })
}

fn first_point(word: usize, bits: u64) -> Option<Point> {
    (bits != 0).then(|| 64 * word as Point + bits.trailing_zeros())
}

fn last_point(word: usize, bits: u64) -> Option<Point> {
    Some(64 * word as Point + bits.checked_ilog2()?)
}

impl<'a> Occupancy<'a> {
    /// What the instructions reserve. The blocks that are early may not use the registers that must be saved.
    pub(super) fn new(body: &'a Body, is_early: &[bool]) -> Self {
        let mut table = vec![[Word::default(); REGISTERS]; before(body.insts.len()) as usize / 64 + 1];
        for (position, inst) in body.insts.iter().enumerate() {
            for operand in &inst.operands {
                if let OperandConstraint::FixedReg(register) = operand.constraint() {
                    let point = if operand.kind() == OperandKind::Def { late(position) } else { early(position) };
                    table[point as usize / 64][usize::from(register_of(register))].fixed |= 1 << (point % 64);
                }
            }
            if inst.clobbers != 0 {
                for (register, word) in table[late(position) as usize / 64].iter_mut().enumerate() {
                    word.clobbered |= u64::from(inst.clobbers >> register & 1) << (late(position) % 64);
                }
            }
        }
        for (data, _) in body.blocks.iter().zip(is_early).filter(|(_, is_early)| **is_early) {
            for (word, bits) in words(before(data.insts.start), before(data.insts.end)) {
                CALLEE_SAVED.iter().for_each(|&register| table[word][usize::from(register)].clobbered |= bits);
            }
        }
        let owners = FxHashMap::with_capacity_and_hasher(body.insts.len(), Default::default());
        Self { body, words: table, owners }
    }

    pub(super) fn insert(&mut self, range: Range, register: Register, piece: usize) {
        let column = usize::from(register);
        words(range.from, range.to).for_each(|(word, bits)| self.words[word][column].held |= bits);
        let mut start = range.from;
        while start < range.to {
            self.words[start as usize / 64][column].starts |= 1 << (start % 64);
            self.owners.insert((register, start), (piece as u32, range.to));
            start = (start + 1).next_multiple_of(RESTART_POINTS);
        }
    }

    pub(super) fn remove(&mut self, range: Range, register: Register) {
        for (word, bits) in words(range.from, range.to) {
            let Word { held, starts, .. } = &mut self.words[word][usize::from(register)];
            (*held, *starts) = (*held & !bits, *starts & !bits);
        }
    }

    /// The points among `bits` at which an instruction keeps `value` out of `register`.
    #[inline]
    fn reserved(&self, word: usize, bits: u64, register: Register, value: u32) -> u64 {
        let Word { clobbered, fixed, .. } = self.words[word][usize::from(register)];
        let (mut reserved, mut fixed) = (clobbered & bits, fixed & bits);
        while let Some(point) = first_point(word, fixed) {
            let is_own = self.body.insts[inst_at(point)].operands.iter().any(|operand| {
                operand.vreg().vreg() == value as usize
                    && (operand.kind() == OperandKind::Def) == is_late(point)
                    && matches!(operand.constraint(), OperandConstraint::FixedReg(own) if register_of(own) == register)
            });
            reserved |= u64::from(!is_own) << (point % 64);
            fixed &= fixed - 1;
        }
        reserved
    }

    pub(super) fn is_free(&self, range: Range, register: Register) -> bool {
        words(range.from, range.to).all(|(word, bits)| {
            let Word { held, clobbered, .. } = self.words[word][usize::from(register)];
            (held | clobbered) & bits == 0 && self.reserved(word, bits, register, range.value) == 0
        })
    }

    /// Whether an instruction within `range` changes `register`.
    pub(super) fn is_clobbered(&self, range: Range, register: Register) -> bool {
        words(range.from, range.to).any(|(word, bits)| self.words[word][usize::from(register)].clobbered & bits != 0)
    }

    /// The first and last point of `range` at which `register` is not free for it.
    pub(super) fn taken(&self, range: Range, register: Register) -> Option<(Point, Point)> {
        let mut taken = None;
        for (word, bits) in words(range.from, range.to) {
            let Word { held, clobbered, fixed, .. } = self.words[word][usize::from(register)];
            if (held | clobbered | fixed) & bits != 0 {
                let bits = held & bits | self.reserved(word, bits, register, range.value);
                let first = taken.map(|(first, _)| first).or(first_point(word, bits));
                taken = first.zip(last_point(word, bits)).or(taken);
            }
        }
        taken
    }

    /// Shows `visit` the pieces in `register` that overlap `range`. Breaks if an instruction reserves the register.
    pub(super) fn visit_owners(
        &self,
        range: Range,
        register: Register,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if words(range.from, range.to).any(|(word, bits)| self.reserved(word, bits, register, range.value) != 0) {
            return ControlFlow::Break(());
        }
        let at = |word: usize| self.words[word][usize::from(register)];
        let mut from = range.from;
        while let Some(point) = words(from, range.to).find_map(|(word, bits)| first_point(word, at(word).held & bits)) {
            let start = words(0, point + 1).rev().find_map(|(word, bits)| last_point(word, at(word).starts & bits));
            let (piece, end) = self.owners[&(register, start.expect("a range has a start"))];
            visit(piece as usize)?;
            from = end;
        }
        ControlFlow::Continue(())
    }
}
