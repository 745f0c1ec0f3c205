//! Where each value is live and how it is used, and the bundles of values that can share one place.
//!
//! An instruction has three points. Moves run between its [`before`] and [`early`] points, and between its [`late`]
//! point and the next instruction. An operand with a fixed register, or one that is overwritten, is copied by those
//! moves, so it asks nothing of where its value lives.

use super::{COPY_COST, SIZE_WEIGHT};
use crate::mir::{Body, Inst, clobber_bit};
use regalloc2::{OperandConstraint, OperandKind, OperandPos, PReg, RegClass, VReg};
use smallvec::SmallVec;

/// The blocks that all values together may be live in, for each instruction and at least.
const LIVE_BLOCKS_PER_INST: usize = 60;
const MIN_BUDGET: usize = 200_000;
/// The moves on one edge are ordered in quadratic time.
const MAX_PARAMS: usize = 256;
/// Bundles are not merged past this many ranges.
const MAX_BUNDLE_RANGES: usize = 4096;

/// Hotter blocks all count alike, so that sums of frequencies keep the digits of the cold ones.
const MAX_FREQUENCY: f64 = 1e8;
const EARLY_STORE_COST: f32 = 8.0;

pub(super) type Point = u32;
/// A register of either class, by its bit in [`Inst::clobbers`].
pub(super) type Register = u8;
pub(super) const REGISTERS: usize = 32;

pub(super) fn before(inst: usize) -> Point {
    3 * inst as Point
}

pub(super) fn early(inst: usize) -> Point {
    before(inst) + 1
}

pub(super) fn late(inst: usize) -> Point {
    before(inst) + 2
}

pub(super) fn inst_at(point: Point) -> usize {
    point as usize / 3
}

pub(super) fn is_late(point: Point) -> bool {
    point % 3 == 2
}

pub(super) fn register_of(register: PReg) -> Register {
    clobber_bit(register).ilog2() as Register
}

/// The points from `from` up to but without `to`, at which `value` is live.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub(super) from: Point,
    pub(super) to: Point,
    pub(super) value: u32,
}

/// What a value is copied from or to.
#[derive(Clone, Copy, Debug)]
pub(super) enum Partner {
    None,
    Fixed(Register),
    /// This one of [`Lifetimes::uses`].
    Use(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    /// The least range that serves it.
    pub(super) range: Range,
    pub(super) frequency: f32,
    pub(super) needs_register: bool,
    pub(super) is_def: bool,
    pub(super) partner: Partner,
}

/// Values that are copied to each other and never live together.
#[derive(Debug, Default)]
pub(super) struct Bundle {
    /// In order.
    pub(super) ranges: SmallVec<[Range; 2]>,
    /// Indexes in [`Lifetimes::uses`], in order, without the copies within the bundle that no instruction makes.
    pub(super) uses: SmallVec<[u32; 4]>,
    pub(super) is_vector: bool,
    /// What it costs to store every value as it enters the bundle.
    pub(super) store_cost: f32,
    /// The instruction that can make its only value again at any point.
    pub(super) repeatable: Option<usize>,
}

pub(super) struct Lifetimes {
    pub(super) uses: Vec<Use>,
    /// Indexed by value. That of a value that joined another is empty.
    pub(super) bundles: Vec<Bundle>,
    pub(super) bundle_of: Vec<u32>,
    /// The block of each instruction.
    pub(super) blocks: Vec<u32>,
    pub(super) frequencies: Vec<f32>,
    /// Whether each block should run without the frame.
    pub(super) is_early: Vec<bool>,
    /// The sum of the frequencies of all points before each instruction.
    elapsed: Vec<f64>,
}

/// A use that is copied to a definition, and whether that happens on an edge.
struct Copy(u32, u32, bool);

impl Lifetimes {
    pub(super) fn new(body: &Body, is_early: Vec<bool>) -> Option<Self> {
        if body.blocks.iter().any(|data| data.params.len() > MAX_PARAMS) {
            return None;
        }
        let values = body.register_bytes.len();
        let mut this = Self {
            uses: Vec::with_capacity(3 * body.insts.len()),
            bundles: std::iter::repeat_with(Bundle::default).take(values).collect(),
            bundle_of: (0..values as u32).collect(),
            blocks: body
                .blocks
                .iter()
                .zip(0..)
                .flat_map(|(data, block)| data.insts.clone().map(move |_| block))
                .collect(),
            frequencies: body
                .blocks
                .iter()
                .map(|data| (data.frequency + SIZE_WEIGHT).min(MAX_FREQUENCY) as f32)
                .collect(),
            is_early,
            elapsed: Vec::new(),
        };
        let times = this.blocks.iter().map(|&block| 3.0 * f64::from(this.frequencies[block as usize]));
        this.elapsed = times.scan(0.0, |sum, time| Some(std::mem::replace(sum, *sum + time))).collect();
        let mut copies = Vec::new();
        for (block, data) in body.blocks.iter().enumerate() {
            for position in data.insts.clone() {
                this.record_operands(position, &body.insts[position], &mut copies)?;
            }
            let (frequency, end) = (this.frequencies[block], late(data.insts.end - 1));
            for (index, &arg) in data.args.iter().enumerate() {
                let target = &body.blocks[data.successors[0].index()];
                let start = before(target.insts.start);
                let from = this.record(arg, end..end + 1, frequency, false, false);
                let to = this.record(target.params[index], start..start + 1, frequency, false, true);
                copies.push(Copy(from, to, true));
            }
        }
        this.find_ranges(body)?;
        this.merge_copies(copies);
        Some(this)
    }

    pub(super) fn block_at(&self, point: Point) -> usize {
        self.blocks[inst_at(point)] as usize
    }

    pub(super) fn frequency_at(&self, point: Point) -> f32 {
        self.frequencies[self.block_at(point)]
    }

    /// What a store at `point` costs. One in an early block brings the prologue with it.
    pub(super) fn store_cost_at(&self, point: Point) -> f32 {
        self.frequency_at(point) * if self.is_early[self.block_at(point)] { EARLY_STORE_COST } else { 1.0 }
    }

    /// The instructions' worth of time for which `range` is live.
    pub(super) fn time_in(&self, range: Range) -> f64 {
        let elapsed =
            |point: Point| self.elapsed[inst_at(point)] + f64::from(self.frequency_at(point)) * f64::from(point % 3);
        ((elapsed(range.to - 1) - elapsed(range.from)).max(0.0) + f64::from(self.frequency_at(range.from))) / 3.0
    }

    fn record(
        &mut self,
        value: VReg,
        at: std::ops::Range<Point>,
        frequency: f32,
        needs_register: bool,
        is_def: bool,
    ) -> u32 {
        let range = Range { from: at.start, to: at.end, value: value.vreg() as u32 };
        let bundle = &mut self.bundles[value.vreg()];
        bundle.is_vector = value.class() != RegClass::Int;
        bundle.uses.push(self.uses.len() as u32);
        self.uses.push(Use { range, frequency, needs_register, is_def, partner: Partner::None });
        self.uses.len() as u32 - 1
    }

    fn record_operands(&mut self, position: usize, inst: &Inst, copies: &mut Vec<Copy>) -> Option<()> {
        let frequency = self.frequency_at(before(position));
        let (start, early, late, end) = (before(position), early(position), late(position), before(position + 1));
        let overwritten = overwritten_value(inst);
        for operand in &inst.operands {
            let (value, is_def) = (operand.vreg(), operand.kind() == OperandKind::Def);
            let is_usual = is_def == (operand.pos() == OperandPos::Late);
            match operand.constraint() {
                OperandConstraint::FixedReg(register) if is_usual => {
                    let at = if is_def { end } else { start };
                    let id = self.record(value, at..at + 1, frequency, false, is_def);
                    self.uses[id as usize].partner = Partner::Fixed(register_of(register));
                }
                OperandConstraint::Reuse(input) => {
                    let from = self.record(inst.operands[input].vreg(), start..early, frequency, false, false);
                    copies.push(Copy(from, self.record(value, early..end, frequency, true, true), false));
                }
                OperandConstraint::Reg | OperandConstraint::Any if is_usual && Some(value) == overwritten => {}
                constraint @ (OperandConstraint::Reg | OperandConstraint::Any) => {
                    let at = if !is_usual {
                        early..end
                    } else if is_def {
                        late..end
                    } else {
                        early..late
                    };
                    let repeatable = self.bundles[value.vreg()].repeatable.is_some();
                    self.record(
                        value,
                        at,
                        frequency,
                        constraint == OperandConstraint::Reg || repeatable || is_def,
                        is_def,
                    );
                    if is_def && inst.is_repeatable {
                        self.bundles[value.vreg()].repeatable = Some(position);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// A value is live on every path back from a use to its definition.
    fn find_ranges(&mut self, body: &Body) -> Option<()> {
        let mut budget = MIN_BUDGET + LIVE_BLOCKS_PER_INST * body.insts.len();
        let mut live_out = vec![u32::MAX; body.blocks.len()];
        let mut work: Vec<(usize, Point)> = Vec::new();
        let mut ranges = Vec::new();
        for (bundle, value) in self.bundles.iter_mut().zip(0..) {
            let uses = || bundle.uses.iter().map(|&id| &self.uses[id as usize]);
            let def = uses().find(|used| used.is_def)?;
            // Nothing need be copied out of a fixed register for nobody.
            if bundle.uses.len() == 1 && matches!(def.partner, Partner::Fixed(_)) {
                bundle.uses.clear();
                continue;
            }
            let block_at = |point| self.blocks[inst_at(point)] as usize;
            let home = block_at(def.range.from);
            ranges.clear();
            ranges.push(def.range);
            work.extend(uses().filter(|used| !used.is_def).map(|used| (block_at(used.range.from), used.range.to)));
            while let Some((block, to)) = work.pop() {
                budget = budget.checked_sub(1)?;
                if block == home {
                    ranges[0].to = ranges[0].to.max(to);
                    continue;
                }
                ranges.push(Range { from: before(body.blocks[block].insts.start), to, value });
                for earlier in body.blocks[block].predecessors.iter().map(|earlier| earlier.index()) {
                    if std::mem::replace(&mut live_out[earlier], value) != value {
                        work.push((earlier, before(body.blocks[earlier].insts.end)));
                    }
                }
            }
            ranges.sort_unstable_by_key(|range| range.from);
            ranges.dedup_by(|next, range| (next.from <= range.to).then(|| range.to = range.to.max(next.to)).is_some());
            bundle.ranges = SmallVec::from_slice(&ranges);
        }
        Some(())
    }

    /// Merges the bundles at the two ends of each copy, the most frequent first, unless they overlap.
    fn merge_copies(&mut self, mut copies: Vec<Copy>) {
        copies.sort_by(|a, b| self.uses[b.0 as usize].frequency.total_cmp(&self.uses[a.0 as usize].frequency));
        for &Copy(from, to, _) in &copies {
            let [mut small, mut large] = [from, to].map(|id| self.bundle_of_use(id));
            if self.bundles[small].ranges.len() > self.bundles[large].ranges.len() {
                (small, large) = (large, small);
            }
            let (few, many) = (&self.bundles[small].ranges, &self.bundles[large].ranges);
            let overlaps = |range: &Range| {
                many.get(many.partition_point(|other| other.to <= range.from))
                    .is_some_and(|other| other.from < range.to)
            };
            if small == large || few.len() + many.len() > MAX_BUNDLE_RANGES || few.iter().any(overlaps) {
                continue;
            }
            let merged = std::mem::take(&mut self.bundles[small]);
            let bundle = &mut self.bundles[large];
            for range in merged.ranges {
                self.bundle_of[range.value as usize] = large as u32;
                bundle.ranges.insert(bundle.ranges.partition_point(|other| other.from < range.from), range);
            }
            bundle.uses.extend(merged.uses);
            bundle.repeatable = None;
        }
        for Copy(from, to, is_edge) in copies {
            let is_inside = self.bundle_of_use(from) == self.bundle_of_use(to);
            for (id, other) in [(from, to), (to, from)] {
                let used = &mut self.uses[id as usize];
                used.partner = Partner::Use(other);
                used.frequency = if is_inside && is_edge { 0.0 } else { used.frequency };
            }
        }
        for bundle in &mut self.bundles {
            bundle.uses.retain(|&mut id| self.uses[id as usize].frequency > 0.0);
            bundle.uses.sort_unstable_by_key(|&id| self.uses[id as usize].range.from);
            let defs = bundle.uses.iter().map(|&id| &self.uses[id as usize]).filter(|used| used.is_def);
            bundle.store_cost = if bundle.repeatable.is_some() { 0.0 } else { defs.map(|def| def.frequency).sum() };
        }
    }

    fn bundle_of_use(&self, id: u32) -> usize {
        self.bundle_of[self.uses[id as usize].range.value as usize] as usize
    }

    pub(super) fn uses_of<'a>(&'a self, ids: &'a [u32]) -> impl DoubleEndedIterator<Item = &'a Use> + Clone {
        ids.iter().map(|&id| &self.uses[id as usize])
    }
}

impl Use {
    /// What it costs that the value is not in a register here.
    pub(super) fn spill_cost(&self) -> f32 {
        self.frequency * if self.needs_register { 1.0 } else { 1.0 - COPY_COST as f32 / 2.0 }
    }
}

/// The value whose register `inst` overwrites. Its other operands that read the value read it there.
pub(super) fn overwritten_value(inst: &Inst) -> Option<VReg> {
    inst.operands.iter().find_map(|operand| match operand.constraint() {
        OperandConstraint::Reuse(input) => Some(inst.operands[input].vreg()),
        _ => None,
    })
}

/// The parts of `ranges` within `windows`. Both are in order.
pub(super) fn clip(ranges: &[Range], windows: impl IntoIterator<Item = (Point, Point)>) -> SmallVec<[Range; 2]> {
    let mut parts: SmallVec<[Range; 2]> = SmallVec::new();
    for (from, to) in windows.into_iter().filter(|window| window.0 < window.1) {
        let inside =
            ranges[ranges.partition_point(|range| range.to <= from)..].iter().take_while(|range| range.from < to);
        parts.extend(inside.map(|range| Range { from: range.from.max(from), to: range.to.min(to), ..*range }));
    }
    parts
        .dedup_by(|next, part| (next.from == part.to && next.value == part.value).then(|| part.to = next.to).is_some());
    parts
}
