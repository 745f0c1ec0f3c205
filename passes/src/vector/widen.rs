//! Generates one step: the vector code for several iterations of a kernel.

use super::Vectorizer;
use super::chains::Scan;
use super::idioms::saturation;
use super::kernel::{Id, Kind, Sequence};
use super::narrow::is_number;
use super::prefix::Prefix;
use crate::loops::counted::advanced;
use hopt_ir::{Attr, Block, Builder, Constant, Function, InsertPoint, IntPredicate, Op, Opcode, Shape, Type, Value};
use rustc_hash::FxHashMap;

/// The values from outside the loop, in the function that code is generated into.
pub(super) struct Inputs {
    /// The start and the `i64` step of each stream.
    pub(super) streams: Vec<(Value, Value)>,
    /// Whether the function is a scratch one, where placeholders stand for the loop's invariants.
    pub(super) is_scratch: bool,
}

/// The state of generating one step. Nodes are generated when first needed, except that accesses keep their order.
pub(super) struct Step<'a> {
    pub(super) vectorizer: &'a Vectorizer,
    pub(super) inputs: &'a Inputs,
    pub(super) builder: Builder<'a>,
    pub(super) lanes: u32,
    /// The iteration of the first lane.
    pub(super) position: Value,
    /// The lanes that may touch memory, if not all, as a mask and as a number.
    pub(super) active: Option<(Value, Prefix)>,
    /// The block for what the iterations of a vector loop share, and the first position. It has no terminator yet.
    pub(super) setup: Option<(Block, Value)>,
    /// The vector counters that a loop needs: each phi, with its first and its next value.
    pub(super) counters: Vec<(Op, Value, Value)>,
    /// For each chain that holds a previous value, the lanes of the step before.
    pub(super) previous: FxHashMap<Id, (Value, Id)>,
    /// For each chain that holds a running total, that total before the step, in every lane.
    pub(super) totals: FxHashMap<Id, (Value, Scan)>,
    /// For each member of a group of loads, the vectors that the group has read.
    pub(super) chunks: FxHashMap<Id, Vec<Value>>,
    pub(super) vectors: FxHashMap<(Id, u32), Value>,
    pub(super) scalars: FxHashMap<Id, Value>,
}

/// The constant whose lanes are 0, 1, 2 and so on, times `step`.
pub(super) fn iota(func: &mut Function, ty: Type, step: i64) -> Value {
    let lane = |index: u32| hopt_ir::truncate(step.wrapping_mul(index.into()) as u128, ty.element_bits());
    func.constant(ty, Constant::Lanes((0..ty.lanes()).map(lane).collect()))
}

pub(super) fn splat(builder: &mut Builder<'_>, scalar: Value, lanes: u32) -> Value {
    let ty = builder.func.ty(scalar).vector(lanes);
    match builder.func.as_bits(scalar) {
        Some(bits) => builder.func.bits(ty, bits),
        None => builder.value(Opcode::Splat, Attr::None, &[scalar], ty),
    }
}

pub(super) fn extract(builder: &mut Builder<'_>, vector: Value, lane: u32) -> Value {
    let (index, ty) = (builder.int(Type::I64, lane.into()), builder.func.ty(vector).element());
    builder.value(Opcode::ExtractElement, Attr::None, &[vector, index], ty)
}

pub(super) fn shuffle(builder: &mut Builder<'_>, sources: [Value; 2], picks: impl IntoIterator<Item = u32>) -> Value {
    let picks: std::sync::Arc<[u32]> = picks.into_iter().collect();
    let ty = builder.func.ty(sources[0]).element().vector(picks.len() as u32);
    builder.value(Opcode::ShuffleVector, Attr::Shuffle(picks), &sources, ty)
}

impl Step<'_> {
    /// Generates code that is the same in every iteration of a vector loop.
    pub(super) fn outside<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let cursor = self.builder.cursor;
        self.builder.cursor = self.setup.map_or(cursor, |(block, _)| InsertPoint::End(block));
        let generated = generate(self);
        self.builder.cursor = cursor;
        generated
    }

    /// The value of a node in one lane.
    pub(super) fn lane(&mut self, id: Id, lane: u32) -> Value {
        let node = &self.vectorizer.kernel[id];
        if let Some(&known) = self.scalars.get(&id) {
            return known;
        }
        let value = match &node.kind {
            Kind::Constant(constant) => self.builder.func.constant(node.ty, constant.clone()),
            Kind::Outside(_) if self.inputs.is_scratch => self.builder.func.placeholder(node.ty),
            Kind::Outside(value) => *value,
            Kind::Induction(sequence) => self.sequence_at(*sequence, node.ty, self.position, lane.into()),
            Kind::Load(_) if node.is_uniform => self.load_lane(id, 0),
            Kind::Pure(opcode, attr, flags)
                if node.is_uniform || matches!(opcode, Opcode::PtrAdd | Opcode::ZExt | Opcode::SExt) =>
            {
                let operands: Vec<Value> = node.operands.iter().map(|&operand| self.lane(operand, lane)).collect();
                let value = self.builder.value(*opcode, attr.clone(), &operands, node.ty);
                self.builder.flagged(value, *flags)
            }
            _ => {
                let vector = self.vector(id);
                extract(&mut self.builder, vector, lane)
            }
        };
        self.scalars.extend(node.is_uniform.then_some((id, value)));
        value
    }

    /// An affine value `ahead` iterations after `position`.
    pub(super) fn sequence_at(&mut self, sequence: Sequence, ty: Type, position: Value, ahead: i64) -> Value {
        let (start, step) = self.inputs.streams[sequence.stream];
        let (position, offset) = match self.builder.func.as_int(step) {
            Some(step) => (position, sequence.offset.wrapping_add(step.wrapping_mul(ahead))),
            None => (self.builder.binary_int(Opcode::Add, position, ahead), sequence.offset),
        };
        let stands_still = self.builder.func.as_int(step) == Some(0) || self.builder.func.as_int(position) == Some(0);
        let value = if stands_still { start } else { advanced(&mut self.builder, start, step, position) };
        if ty.is_ptr() {
            return self.builder.offset(value, offset);
        }
        let value = if offset == 0 { value } else { self.builder.binary_int(Opcode::Add, value, offset) };
        self.builder.resize(value, ty, true)
    }

    /// The lanes of a node, at the width of its type.
    pub(super) fn vector(&mut self, id: Id) -> Value {
        self.at_width(id, self.vectorizer.kernel[id].ty.bits())
    }

    /// The lanes of a node, truncated or extended to `bits`.
    pub(super) fn at_width(&mut self, id: Id, bits: u32) -> Value {
        let (node, widths) = (&self.vectorizer.kernel[id], &self.vectorizer.widths);
        let bits = if is_number(node.ty) { bits } else { node.ty.bits() };
        if let Some(&known) = self.vectors.get(&(id, bits)) {
            return known;
        }
        let element = if is_number(node.ty) { Type::int(bits) } else { node.ty };
        let value = if node.is_uniform {
            self.broadcast(id, element)
        } else if bits == widths.bits[id] || self.vectorizer.kernel.is_extended_bit(id) {
            let outer = self.builder.loc;
            self.builder.loc = if node.loc.is_known() { node.loc } else { outer };
            let value = self.generate(id, element.vector(self.lanes));
            self.builder.loc = outer;
            value
        } else {
            let own = self.at_width(id, widths.bits[id]);
            self.builder.resize(own, element.vector(self.lanes), widths.is_signed(id))
        };
        self.vectors.insert((id, bits), value);
        value
    }

    fn broadcast(&mut self, id: Id, element: Type) -> Value {
        let node = &self.vectorizer.kernel[id];
        if let Some(constant) = node.as_int() {
            return self.builder.func.bits(element.vector(self.lanes), constant as u128);
        }
        let generate = |step: &mut Self| {
            let scalar = step.lane(id, 0);
            let scalar = if is_number(element) { step.builder.resize(scalar, element, true) } else { scalar };
            splat(&mut step.builder, scalar, step.lanes)
        };
        if matches!(node.kind, Kind::Outside(_) | Kind::Constant(_)) { self.outside(generate) } else { generate(self) }
    }

    fn generate(&mut self, id: Id, ty: Type) -> Value {
        let node = &self.vectorizer.kernel[id];
        match &node.kind {
            Kind::Induction(sequence) if !node.ty.is_ptr() => self.counter(ty, Some(*sequence)),
            Kind::Induction(_) | Kind::Pure(Opcode::PtrAdd, ..) => self.gather(ty, |step, lane| step.lane(id, lane)),
            Kind::Load(_) => self.load(id),
            Kind::Carried if let Some(&(before, scan)) = self.totals.get(&id) => self.running_totals(before, scan),
            Kind::Carried => {
                let (before, next) = self.previous[&id];
                let now = self.vector(next);
                shuffle(&mut self.builder, [before, now], self.lanes - 1..2 * self.lanes - 1)
            }
            Kind::Pure(opcode, attr, flags) => {
                let value = self.operation(id, *opcode, attr.clone(), ty);
                if *flags != hopt_ir::Flags::NONE { self.builder.flagged(value, *flags) } else { value }
            }
            Kind::Constant(_) | Kind::Outside(_) | Kind::Store(_) => unreachable!("it is uniform, or has no value"),
        }
    }

    /// A vector that is put together lane by lane.
    pub(super) fn gather(&mut self, ty: Type, mut lane_value: impl FnMut(&mut Self, u32) -> Value) -> Value {
        let mut vector = self.builder.func.poison(ty);
        for lane in 0..self.lanes {
            let operands = [vector, lane_value(self, lane), self.builder.int(Type::I64, lane.into())];
            vector = self.builder.value(Opcode::InsertElement, Attr::None, &operands, ty);
        }
        vector
    }

    /// The lanes of an affine value, or else their iteration numbers. In a loop it is stepped, not computed afresh.
    pub(super) fn counter(&mut self, ty: Type, sequence: Option<Sequence>) -> Value {
        let position = self.setup.map_or(self.position, |(_, first)| first);
        let (first, stride) = self.outside(|this| {
            let (start, step) = match sequence {
                Some(sequence) => {
                    (this.sequence_at(sequence, ty.element(), position, 0), this.inputs.streams[sequence.stream].1)
                }
                None => (this.builder.resize(position, ty.element(), true), this.builder.int(Type::I64, 1)),
            };
            let (builder, lanes) = (&mut this.builder, i64::from(ty.lanes()));
            let (offsets, stride) = match builder.func.as_int(step) {
                Some(step) => (iota(builder.func, ty, step), builder.int(ty, step.wrapping_mul(lanes))),
                None => {
                    let step = builder.resize(step, ty.element(), true);
                    let (steps, numbers) = (splat(builder, step, ty.lanes()), iota(builder.func, ty, 1));
                    (builder.binary(Opcode::Mul, steps, numbers), builder.binary_int(Opcode::Mul, steps, lanes))
                }
            };
            let starts = splat(builder, start, ty.lanes());
            (builder.binary(Opcode::Add, starts, offsets), stride)
        });
        if self.setup.is_none() {
            return first;
        }
        let phi = self.builder.func.add_phi(self.builder.block(), ty);
        let current = self.builder.func.result(phi);
        self.counters.push((phi, first, self.builder.binary(Opcode::Add, current, stride)));
        current
    }

    fn operation(&mut self, id: Id, opcode: Opcode, attr: Attr, ty: Type) -> Value {
        use Opcode::*;
        let Vectorizer { kernel, widths, .. } = self.vectorizer;
        let (node, first) = (&kernel[id], kernel[id].operands[0]);
        if let Some(clamped) = saturation(kernel, &widths.ranges, id) {
            let [left, right] = clamped.operands.map(|operand| self.at_width(operand, clamped.bits));
            let narrow = self.builder.binary(clamped.opcode, left, right);
            return self.builder.resize(narrow, ty, matches!(clamped.opcode, SAddSat | SSubSat));
        }
        let on_numbers = is_number(kernel[first].ty);
        let (mut opcode, mut attr, mut bits) = (opcode, attr, ty.element_bits());
        let is_narrowed = bits < node.ty.bits();
        match opcode {
            ZExt | SExt | Trunc if on_numbers && is_number(node.ty) => return self.at_width(first, bits),
            ICmp if on_numbers => {
                let (common, is_signed) = widths.common(kernel, &node.operands, (0, 0));
                bits = common.min(kernel[first].ty.bits());
                if let Attr::IntPredicate(predicate) = &mut attr {
                    let are_natural = node.operands.iter().all(|&operand| !widths.is_signed(operand));
                    *predicate = if are_natural { with_sign(*predicate, is_signed) } else { *predicate };
                }
            }
            // Natural numbers may fill the top bit of a narrow lane.
            SMin | SMax | AShr | SDiv | Abs
                if is_narrowed && node.operands.iter().all(|&operand| !widths.is_signed(operand)) =>
            {
                opcode = match opcode {
                    SMin => UMin,
                    SMax => UMax,
                    AShr => LShr,
                    SDiv => UDiv,
                    _ => return self.at_width(first, bits),
                };
            }
            SiToFp | UiToFp if on_numbers && !widths.is_signed(first) && widths.ranges[first].1 <= i32::MAX.into() => {
                (opcode, bits) = (SiToFp, 32);
            }
            _ if matches!(opcode.shape(), Shape::Cast | Shape::Compare | Shape::Overflow) => {
                bits = kernel[first].ty.bits()
            }
            _ => {}
        }
        let operands: Vec<Value> = node.operands.iter().map(|&operand| self.at_width(operand, bits)).collect();
        self.builder.value(opcode, attr, &operands, ty)
    }
}

/// The same comparison of numbers that are not negative, as a signed or an unsigned one.
fn with_sign(predicate: IntPredicate, signed: bool) -> IntPredicate {
    use IntPredicate::*;
    let pair = [(Slt, Ult), (Sle, Ule), (Sgt, Ugt), (Sge, Uge)]
        .into_iter()
        .find(|pair| pair.0 == predicate || pair.1 == predicate);
    pair.map_or(predicate, |pair| if signed { pair.0 } else { pair.1 })
}
