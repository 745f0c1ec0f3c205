//! Connects the pieces of each value by moves, and stores each value where that is cheapest.

use super::Allocation;
use super::assign::Assignment;
use super::lifetimes::{Lifetimes, Point, Range, Register, before, early, inst_at, is_late, late, overwritten_value};
use crate::abi::CALL_CLOBBERS;
use crate::mir::{Body, general, vector};
use regalloc2::{Allocation as Place, Edit, OperandConstraint, OperandKind, OperandPos, Output, ProgPoint, SpillSlot};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Slots from this number on stand for repeated instructions.
const FIRST_REPEATED: usize = SpillSlot::MAX / 2;

/// The groups of moves around one instruction, in the order in which they run. Those of a group happen at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// On the edge from a branch.
    Entering,
    Before,
    /// Of values that the instruction is the last to have in a register.
    Stores,
    /// On the edge of a jump.
    Leaving,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Required,
    /// It takes the value to its slot, which is needless if the value was stored when it was defined.
    Spill,
    /// It stores the value when it is defined.
    Definition,
    /// It stores a value that comes from another bundle, for when all values of this one are stored.
    Arrival,
    /// It stores a block parameter, which is needless when all values of its bundle are stored.
    Parameter,
}

#[derive(Clone, Copy, Debug)]
struct Move {
    at: (usize, Stage),
    from: Place,
    to: Place,
    value: usize,
    purpose: Purpose,
}

struct Connector<'a> {
    body: &'a Body,
    lifetimes: &'a Lifetimes,
    assignment: &'a Assignment<'a>,
    /// Where each value is in a register, in order.
    held: Vec<SmallVec<[(Range, Register); 1]>>,
    /// The slot of each bundle that needs one.
    slots: Vec<Option<SpillSlot>>,
    slot_count: usize,
    /// Two slots for the moves that find no idle register.
    spare_slots: Option<[Place; 2]>,
    moves: Vec<Move>,
}

fn in_register(register: Register) -> Place {
    Place::reg(if register < 16 { general(register) } else { vector(register - 16) })
}

pub(super) fn connect(body: &Body, lifetimes: &Lifetimes, assignment: &Assignment) -> Allocation {
    let mut held = vec![SmallVec::<[_; 1]>::new(); lifetimes.bundles.len()];
    for (piece, register) in assignment.pieces.iter().filter_map(|piece| Some((piece, piece.register?))) {
        piece.ranges.iter().for_each(|&range| held[range.value as usize].push((range, register)));
    }
    held.iter_mut().for_each(|ranges| ranges.sort_unstable_by_key(|held| held.0.from));
    let slots = vec![None; held.len()];
    let mut this =
        Connector { body, lifetimes, assignment, held, slots, slot_count: 0, spare_slots: None, moves: Vec::new() };
    let repeated = this.assign_slots();
    let mut output = Output::default();
    for position in 0..body.insts.len() {
        output.inst_alloc_offsets.push(output.allocs.len() as u32);
        this.place_operands(position, &mut output.allocs);
    }
    lifetimes.bundles.iter().flat_map(|bundle| &bundle.ranges).for_each(|&range| this.follow_range(range));
    (0..body.blocks.len()).for_each(|block| this.pass_arguments(block));
    this.choose_stores();

    let mut moves = std::mem::take(&mut this.moves);
    moves.sort_by_key(|one| (one.at, lifetimes.bundles[this.bundle(one.value)].is_vector));
    for group in moves.chunk_by(|a, b| a.at == b.at) {
        let (inst, stage) = (regalloc2::Inst::new(group[0].at.0), group[0].at.1);
        let point = if stage == Stage::After { ProgPoint::after(inst) } else { ProgPoint::before(inst) };
        output.edits.extend(this.serialize(group).into_iter().map(|(from, to)| (point, Edit::Move { from, to })));
    }
    output.num_spillslots = this.slot_count;
    Allocation { output, repeated, cycle_slot: this.spare_slots.map(|slots| slots[0]) }
}

impl Connector<'_> {
    fn bundle(&self, value: usize) -> usize {
        self.lifetimes.bundle_of[value] as usize
    }

    fn new_slot(&mut self, is_vector: bool) -> SpillSlot {
        let size = if is_vector { usize::from(self.body.vector_bytes / 8) } else { 1 };
        self.slot_count = self.slot_count.next_multiple_of(size) + size;
        SpillSlot::new(self.slot_count - size)
    }

    /// Gives a slot to each bundle that is not always in a register. Bundles that lie apart share one.
    fn assign_slots(&mut self) -> FxHashMap<usize, usize> {
        let bundles = &self.lifetimes.bundles;
        let mut missing: Vec<u32> =
            bundles.iter().map(|bundle| bundle.ranges.iter().map(|range| range.to - range.from).sum()).collect();
        self.held
            .iter()
            .flatten()
            .for_each(|(range, _)| missing[self.bundle(range.value as usize)] -= range.to - range.from);
        let mut spilled: Vec<usize> = (0..bundles.len()).filter(|&bundle| missing[bundle] > 0).collect();
        spilled.sort_by_key(|&bundle| bundles[bundle].ranges[0].from);
        let mut repeated = FxHashMap::default();
        let mut in_use: [BinaryHeap<(Reverse<Point>, usize)>; 2] = Default::default();
        for bundle in spilled {
            let data = &bundles[bundle];
            if let Some(inst) = data.repeatable {
                self.slots[bundle] = Some(SpillSlot::new(FIRST_REPEATED + repeated.len()));
                repeated.insert(FIRST_REPEATED + repeated.len(), inst);
                continue;
            }
            let heap = &mut in_use[usize::from(data.is_vector)];
            let ended =
                heap.peek().is_some_and(|&(Reverse(end), _)| end < data.ranges[0].from).then(|| heap.pop()).flatten();
            let slot = ended.map_or_else(|| self.new_slot(data.is_vector), |(_, slot)| SpillSlot::new(slot));
            heap.push((Reverse(data.ranges[data.ranges.len() - 1].to), slot.index()));
            self.slots[bundle] = Some(slot);
        }
        repeated
    }

    fn slot(&self, value: usize) -> Option<Place> {
        self.slots[self.bundle(value)].map(Place::stack)
    }

    /// Where `value` is at `point`; nowhere if it is never used.
    fn place(&self, value: usize, point: Point) -> Option<Place> {
        let held = &self.held[value];
        let covering = held.get(held.partition_point(|held| held.0.to <= point)).filter(|held| held.0.from <= point);
        covering.map(|held| in_register(held.1)).or_else(|| self.slot(value))
    }

    fn add(&mut self, at: (usize, Stage), from: Option<Place>, to: Option<Place>, value: usize, purpose: Purpose) {
        if let (Some(from), Some(to)) = (from, to)
            && (from != to || purpose == Purpose::Parameter)
        {
            self.moves.push(Move { at, from, to, value, purpose });
        }
    }

    /// A move that keeps `value` alive.
    fn carry(&mut self, at: (usize, Stage), from: Option<Place>, to: Option<Place>, value: usize) {
        let purpose = if to.is_some_and(Place::is_stack) { Purpose::Spill } else { Purpose::Required };
        self.add(at, from, to, value, purpose);
    }

    fn place_operands(&mut self, position: usize, places: &mut Vec<Place>) {
        let inst = &self.body.insts[position];
        let (first, after) = ((position, Stage::Before), (position, Stage::After));
        let result = inst.operands.iter().find(|operand| matches!(operand.constraint(), OperandConstraint::Reuse(_)));
        let reused = result.and_then(|result| self.place(result.vreg().vreg(), early(position)));
        let overwritten = overwritten_value(inst);
        if let Some(value) = overwritten.map(|value| value.vreg()) {
            self.add(first, self.place(value, before(position)), reused, value, Purpose::Required);
        }
        for operand in &inst.operands {
            let value = operand.vreg().vreg();
            let place = match (operand.constraint(), operand.kind()) {
                (OperandConstraint::FixedReg(register), kind) => {
                    let fixed = Some(Place::reg(register));
                    match kind {
                        OperandKind::Use => {
                            self.add(first, self.place(value, before(position)), fixed, value, Purpose::Required)
                        }
                        OperandKind::Def => self.carry(after, fixed, self.place(value, before(position + 1)), value),
                    }
                    fixed
                }
                _ if Some(operand.vreg()) == overwritten && operand.pos() == OperandPos::Early => reused,
                _ => {
                    self.place(value, if operand.pos() == OperandPos::Early { early(position) } else { late(position) })
                }
            };
            if operand.kind() == OperandKind::Def {
                self.add(after, place, self.slot(value), value, Purpose::Definition);
            }
            places.push(place.expect("a live value has a register or a slot"));
        }
    }

    /// Adds the moves where the value of `range` changes its place, within blocks and on the edges into them.
    fn follow_range(&mut self, range: Range) {
        let (value, lifetimes) = (range.value as usize, self.lifetimes);
        let held = &self.held[value];
        if self.slot(value).is_none()
            && (held.len() == 1 || held.len() < 64 && held.iter().all(|one| one.1 == held[0].1))
        {
            return;
        }
        let inside = held[held.partition_point(|held| held.0.to <= range.from)..]
            .iter()
            .take_while(|held| held.0.from < range.to);
        let mut changes: Vec<Point> = inside.flat_map(|held| [held.0.from, held.0.to]).collect();
        changes.dedup();
        // The block in which the value was last seen in its slot, which then still holds it.
        let mut stored_in = None;
        for point in changes.into_iter().filter(|&point| range.from < point && point < range.to) {
            let (inst, block) = (inst_at(point), lifetimes.block_at(point));
            let (from, to) = (self.place(value, point - 1), self.place(value, point));
            if lifetimes.block_at(point - 1) != block {
                continue;
            }
            if from.is_some_and(Place::is_stack) {
                stored_in = Some(block);
            }
            let at = if is_late(point) {
                (inst, Stage::Stores)
            } else if point == early(inst) {
                (inst, Stage::Before)
            } else {
                (inst - 1, Stage::After)
            };
            if to.is_some_and(Place::is_reg) || stored_in != Some(block) {
                self.carry(at, from, to, value);
            }
        }
        for block in lifetimes.block_at(range.from)..=lifetimes.block_at(range.to - 1) {
            let data = &self.body.blocks[block];
            let start = before(data.insts.start);
            if start < range.from || start == range.from && data.params.iter().any(|param| param.vreg() == value) {
                continue;
            }
            for earlier in data.predecessors.iter().map(|earlier| &self.body.blocks[earlier.index()]) {
                let last = earlier.insts.end - 1;
                let at = if data.predecessors.len() > 1 {
                    (last, Stage::Leaving)
                } else {
                    (data.insts.start, Stage::Entering)
                };
                self.carry(at, self.place(value, late(last)), self.place(value, start), value);
            }
        }
    }

    fn pass_arguments(&mut self, block: usize) {
        let data = &self.body.blocks[block];
        let start = data.insts.start;
        for param in data.params.iter().map(|param| param.vreg()) {
            self.add(
                (start, Stage::Before),
                self.place(param, before(start)),
                self.slot(param),
                param,
                Purpose::Parameter,
            );
        }
        let Some(target) = data.successors.first().map(|target| &self.body.blocks[target.index()]) else { return };
        let last = data.insts.end - 1;
        let at =
            if target.predecessors.len() > 1 { (last, Stage::Leaving) } else { (target.insts.start, Stage::Entering) };
        for (arg, param) in data.args.iter().zip(&target.params).map(|(arg, param)| (arg.vreg(), param.vreg())) {
            let (from, to) = (self.place(arg, late(last)), self.place(param, before(target.insts.start)));
            if self.bundle(arg) == self.bundle(param) {
                self.carry(at, from, to, arg);
            } else {
                self.add(at, from, to, param, Purpose::Required);
                self.add(at, from, self.slot(param).filter(|&slot| Some(slot) != to), param, Purpose::Arrival);
            }
        }
    }

    /// Stores each value either once, where it is defined, or wherever it leaves a register. If all values of a bundle
    /// do the first, its block parameters find themselves stored.
    fn choose_stores(&mut self) {
        let values = self.held.len();
        let (mut spills, mut definitions, mut everything) = (vec![0.0; values], vec![0.0; values], vec![0.0; values]);
        for one in &self.moves {
            let cost = if one.from == one.to { 0.0 } else { self.lifetimes.store_cost_at(before(one.at.0)) };
            match one.purpose {
                Purpose::Spill => spills[one.value] += cost,
                Purpose::Definition | Purpose::Parameter => definitions[one.value] += cost,
                Purpose::Required | Purpose::Arrival => {}
            }
            if matches!(one.purpose, Purpose::Definition | Purpose::Arrival) {
                everything[self.bundle(one.value)] += cost;
            }
        }
        let mut separately = vec![0.0; values];
        (0..values).for_each(|value| separately[self.bundle(value)] += f32::min(spills[value], definitions[value]));
        self.moves.retain(|one| {
            let bundle = self.lifetimes.bundle_of[one.value] as usize;
            let stores_all = everything[bundle] <= separately[bundle];
            let stores_early = definitions[one.value] <= spills[one.value];
            match one.purpose {
                Purpose::Required => true,
                Purpose::Spill => !stores_all && !stores_early,
                Purpose::Definition => stores_all || stores_early,
                Purpose::Arrival => stores_all,
                Purpose::Parameter => !stores_all && stores_early && one.from != one.to,
            }
        });
    }

    /// Orders moves that happen at once so that each reads its source before another overwrites it.
    fn serialize(&mut self, group: &[Move]) -> Vec<(Place, Place)> {
        let mut pending: Vec<Move> = Vec::new();
        for one in group {
            pending.extend(pending.iter().all(|other| other.to != one.to).then_some(*one));
        }
        let mut ordered = Vec::new();
        while !pending.is_empty() {
            if let Some(ready) = pending.iter().position(|one| pending.iter().all(|other| other.from != one.to)) {
                let one = pending.remove(ready);
                self.copy(one, group, &pending, &mut ordered);
                continue;
            }
            // Only cycles are left. One source steps aside.
            let blocked = *pending.iter().find(|one| one.from.is_reg()).unwrap_or(&pending[0]);
            let aside = self.idle_register(blocked, group, &pending).unwrap_or_else(|| self.spare_slot(0));
            self.copy(Move { to: aside, ..blocked }, group, &[Move { from: aside, ..blocked }], &mut ordered);
            pending.iter_mut().filter(|one| one.from == blocked.from).for_each(|one| one.from = aside);
        }
        ordered
    }

    /// One move, through a register if it is from a slot to a slot.
    fn copy(&mut self, one: Move, group: &[Move], pending: &[Move], ordered: &mut Vec<(Place, Place)>) {
        if one.from.is_reg() || one.to.is_reg() {
            return ordered.push((one.from, one.to));
        }
        if let Some(idle) = self.idle_register(one, group, pending) {
            return ordered.extend([(one.from, idle), (idle, one.to)]);
        }
        let (borrowed, spare) = (in_register(self.first_register(one)), self.spare_slot(1));
        ordered.extend([(borrowed, spare), (one.from, borrowed), (borrowed, one.to), (spare, borrowed)]);
    }

    fn first_register(&self, one: Move) -> Register {
        if self.lifetimes.bundles[self.bundle(one.value)].is_vector { 16 } else { 0 }
    }

    fn idle_register(&self, one: Move, group: &[Move], pending: &[Move]) -> Option<Place> {
        let (inst, stage) = one.at;
        let points = match stage {
            Stage::Entering => [before(inst); 2],
            Stage::Before | Stage::Stores => [before(inst), early(inst)],
            Stage::Leaving => [late(inst); 2],
            Stage::After => [late(inst), before(inst + 1)],
        };
        let first = self.first_register(one);
        let idle = (first..first + 16)
            .filter(|&register| CALL_CLOBBERS >> register & 1 != 0 && self.assignment.is_idle(register, points));
        idle.map(in_register)
            .find(|&place| group.iter().chain(pending).all(|other| other.from != place && other.to != place))
    }

    fn spare_slot(&mut self, which: usize) -> Place {
        let slots = self.spare_slots.unwrap_or_else(|| [(); 2].map(|()| Place::stack(self.new_slot(true))));
        self.spare_slots.insert(slots)[which]
    }
}
