//! The operations that go between vectors and scalars.

use super::super::fold::Fold;
use super::super::parts::{Lowering, Parts};
use super::super::simd::Mnemonic::*;
use super::expansion::summed_bytes;
use super::machine::{Machine, by_width};
use super::{Vectors, is_mask, is_packed, with_bits};
use hopt_ir::Opcode::*;
use hopt_ir::{Access, Builder, Constant, Function, IntPredicate, Op, Type, Value};
use smallvec::smallvec;

impl Vectors {
    fn scalar(&self, m: &mut Machine, vector: Value, index: u32) -> Value {
        let element = m.b.func.ty(vector).element();
        match (&self.held[vector], m.b.func.as_constant(vector)) {
            (Some((layout, parts)), _) if is_packed(*layout) => {
                let lane = m.scalar_at(parts, u64::from(index) * layout.element().bytes(), layout.element());
                if is_mask(element) { m.b.fit(lane, 1, false) } else { lane }
            }
            (Some((_, parts)), _) => parts[index as usize],
            (_, Some(Constant::Lanes(lanes))) => m.b.func.bits(element, lanes[index as usize]),
            _ => m.b.func.zero(element),
        }
    }

    /// The lanes of `value`. A scalar is its own.
    pub(super) fn scalars(&self, m: &mut Machine, value: Value) -> Vec<Value> {
        match m.b.func.ty(value) {
            ty if ty.is_vector() => (0..ty.lanes()).map(|index| self.scalar(m, value, index)).collect(),
            _ => vec![value],
        }
    }

    /// The parts of a vector with these lanes. A missing one is arbitrary.
    fn build(m: &mut Machine, layout: Type, lanes: &[Option<Value>]) -> Parts {
        if !is_packed(layout) {
            return lanes.iter().map(|lane| lane.unwrap_or_else(|| m.b.func.zero(layout.element()))).collect();
        }
        let lanes: Vec<_> = lanes.iter().map(|lane| lane.map(|lane| as_lane(m.b, lane, layout))).collect();
        m.build(layout, &lanes)
    }

    /// Gives `result`, which may be a scalar, these lanes.
    pub(super) fn set_scalars(&mut self, m: &mut Machine, result: Value, lanes: &[Option<Value>]) {
        match (m.b.func.ty(result), lanes) {
            (ty, &[Some(scalar)]) if !ty.is_vector() => m.b.func.replace_uses(result, scalar),
            (ty, _) => self.set(result, self.layout(ty), Self::build(m, self.layout(ty), lanes)),
        }
    }

    fn splat_parts(&self, m: &mut Machine, scalar: Value, layout: Type) -> Parts {
        let part = if !is_packed(layout) {
            scalar
        } else {
            let lane = as_lane(m.b, scalar, layout);
            if let Some(bits) = m.b.func.as_bits(lane) {
                return m.constants(layout, &[bits]);
            }
            let register = m.register_with(lane);
            m.broadcast(register, layout.element_bits(), m.register_bytes(layout) == 32)
        };
        smallvec![part; self.part_types(layout).len()]
    }

    pub(super) fn splat(&mut self, m: &mut Machine, op: Op) {
        let (scalar, result) = (m.b.func.operand(op, 0), m.b.func.result(op));
        let layout = self.layout(m.b.func.ty(result));
        load_as_float(m.b.func, scalar);
        self.set(result, layout, self.splat_parts(m, scalar, layout));
    }

    pub(super) fn extract(&mut self, m: &mut Machine, op: Op) {
        let ([vector, index], result) = (m.b.func.operand_array(op), m.b.func.result(op));
        let ty = m.b.func.ty(vector);
        let last = m.b.int(Type::I64, (ty.lanes() - 1).into());
        let index = m.b.calc(UMin, index, last);
        let scalar = if let Some(index) = m.b.func.as_bits(index) {
            self.scalar(m, vector, index as u32)
        } else {
            let layout = self.own_layout(m.b.func, vector);
            let parts = self.get(m.b, vector, layout);
            let stride = m.b.func.ty(parts[0]).natural_align();
            let slot = m.b.alloca(u64::from(stride) * parts.len() as u64, 16);
            for (part, offset) in parts.into_iter().zip((0..).step_by(stride as usize)) {
                let address = m.b.offset(slot, offset);
                m.b.store(part, address, Access::aligned(1));
            }
            let address = m.b.ptradd(slot, index, layout.element().natural_align().into());
            let lane = m.b.load(layout.element(), address, Access::aligned(1));
            if is_mask(ty) { m.b.fit(lane, 1, false) } else { lane }
        };
        m.b.func.replace_uses(result, scalar);
    }

    /// A run of insertions at constant places is done at once, by its last.
    pub(super) fn insert(&mut self, m: &mut Machine, op: Op) {
        let (func, result) = (&*m.b.func, m.b.func.result(op));
        if continues_run(func, op) {
            return;
        }
        if place(func, op).is_none() {
            return self.insert_anywhere(m, op);
        }
        let (mut lanes, mut base) = (vec![None; func.ty(result).lanes() as usize], result);
        while let Some(step) = func.def_op(base).filter(|&step| step == op || continues_run(func, step)) {
            lanes[place(func, step).expect("the run has constant places")].get_or_insert(func.operand(step, 1));
            base = func.operand(step, 0);
        }
        let layout = self.own_layout(func, base);
        let needs_base = lanes.contains(&None) && func.as_constant(base) != Some(&Constant::Poison);
        let mut parts = Self::build(m, layout, &lanes);
        if needs_base {
            let (old, per_part) = (self.parts(m, base, layout), lanes_per_part(m, layout));
            for ((part, old), lanes) in parts.iter_mut().zip(old).zip(lanes.chunks(per_part)) {
                let bytes = lanes.iter().flat_map(|lane| vec![Some(lane.is_some()); layout.element().bytes() as usize]);
                *part = m.merge(old, *part, &bytes.collect::<Vec<_>>());
            }
        }
        self.set(result, layout, parts);
    }

    fn insert_anywhere(&mut self, m: &mut Machine, op: Op) {
        let ([vector, scalar, index], result) = (m.b.func.operand_array(op), m.b.func.result(op));
        let layout = self.own_layout(m.b.func, vector);
        let bits = layout.element_bits();
        if !is_packed(layout) || bits == 8 && layout.lanes() > 256 {
            let lanes = self.scalars(m, vector).into_iter().zip(0..).map(|(old, place)| {
                let here = m.b.test_bits(IntPredicate::Eq, index, place);
                Some(m.b.choose(here, scalar, old))
            });
            let lanes: Vec<_> = lanes.collect();
            return self.set_scalars(m, result, &lanes);
        }
        let (index, numbers) = (m.b.fit(index, bits, false), with_bits(layout, bits));
        let places = m.constants(numbers, &(0..layout.lanes().into()).collect::<Vec<_>>());
        let (index, new) = (self.splat_parts(m, index, numbers)[0], self.splat_parts(m, scalar, layout)[0]);
        let parts = self.parts(m, vector, layout).into_iter().zip(places).map(|(old, places)| {
            let here = m.compare(IntPredicate::Eq, bits, index, places);
            m.blend(bits, here, new, old)
        });
        self.set(result, layout, parts.collect());
    }

    /// The reduction that [`summed_bytes`] knows.
    pub(super) fn sum_bytes(&mut self, m: &mut Machine, op: Op) {
        let (bytes, result) = (summed_bytes(m.b.func, op).expect("the others were expanded"), m.b.func.result(op));
        let ty = m.b.func.ty(bytes);
        let sums: Parts = self.parts(m, bytes, ty).into_iter().map(|part| m.op_bits(Psadbw, part, 8, 0)).collect();
        let mut sum = sums.into_iter().reduce(|x, y| m.op(Paddq, &[x, y])).expect("a vector has parts");
        for offset in
            [16, 8].into_iter().filter(|&offset| offset < m.register_bytes(ty).min(ty.bytes())).collect::<Vec<_>>()
        {
            let halves = [0, offset].map(|offset| m.bytes_from(&[sum], offset));
            sum = m.op(Paddq, &halves);
        }
        let total = m.scalar_at(&[sum], 0, Type::I32);
        let total = m.b.fit(total, m.b.func.ty(result).bits(), false);
        m.b.func.replace_uses(result, total);
    }

    pub(super) fn bitcast(&mut self, m: &mut Machine, op: Op) {
        let (source, result) = (m.b.func.operand(op, 0), m.b.func.result(op));
        let (from, to) = (m.b.func.ty(source), m.b.func.ty(result));
        match (from.is_vector(), to.is_vector()) {
            (true, true) if is_packed(from) && is_packed(to) => self.set(result, to, self.parts(m, source, from)),
            (false, true) if is_packed(from) && is_packed(to) => {
                self.set(result, to, smallvec![m.register_with(source)])
            }
            (true, false) if is_packed(from) && is_packed(to) => {
                let parts = self.parts(m, source, from);
                let scalar = m.scalar_at(&parts, 0, to);
                m.b.func.replace_uses(result, scalar);
            }
            (false, true) if is_mask(to) && from.is_int() && to.lanes() <= 32 => self.mask_from_bits(m, source, result),
            _ => {
                let words = self.words(m, source);
                self.set_words(m, result, &words);
            }
        }
    }

    fn mask_from_bits(&mut self, m: &mut Machine, source: Value, result: Value) {
        let ty = m.b.func.ty(result);
        let bits = ty.lanes().next_power_of_two().max(8);
        let (layout, word) = (with_bits(ty, bits), m.b.fit(source, bits, false));
        let (copies, places) = (self.splat_parts(m, word, layout)[0], (0..ty.lanes()).map(|lane| 1 << lane));
        let parts = m.constants(layout, &places.collect::<Vec<_>>()).into_iter().map(|places| {
            let own = m.op(Pand, &[copies, places]);
            m.compare(IntPredicate::Eq, bits, own, places)
        });
        self.set(result, layout, parts.collect());
    }

    /// Integers that hold the bits of `value` from the lowest on, with none to spare.
    pub(super) fn words(&self, m: &mut Machine, value: Value) -> Vec<Value> {
        let ty = m.b.func.ty(value);
        if ty.is_vector() && is_mask(ty) {
            return self.mask_words(m, value);
        }
        if ty.is_vector() && is_packed(ty) {
            let (parts, word) = (self.parts(m, value, ty), word_type(ty));
            return (0..ty.bytes()).step_by(word.bytes() as usize).map(|at| m.scalar_at(&parts, at, word)).collect();
        }
        let lanes = self.scalars(m, value).into_iter();
        lanes
            .map(
                |lane| if ty.element().is_int() { lane } else { m.b.cast(Bitcast, lane, Type::int(ty.element_bits())) },
            )
            .collect()
    }

    fn mask_words(&self, m: &mut Machine, mask: Value) -> Vec<Value> {
        let mut layout = self.own_layout(m.b.func, mask);
        if layout.element_bits() == 16 {
            layout = with_bits(layout, 8);
        }
        let (mnemonic, per_part) =
            (by_width(layout.element_bits(), [Pmovmskb, Pmovmskb, Movmskps, Movmskpd]), lanes_per_part(m, layout));
        let words = self.parts(m, mask, layout).into_iter().zip((0..).step_by(per_part)).map(|(part, first)| {
            let signs = m.emit(mnemonic, m.is_wide(part), None, &[part], Type::I32);
            m.b.fit(signs, (layout.lanes() - first).min(per_part as u32), false)
        });
        words.collect()
    }

    /// Gives `result` the lowest bits of `words`.
    pub(super) fn set_words(&mut self, m: &mut Machine, result: Value, words: &[Value]) {
        let ty = m.b.func.ty(result);
        if ty.is_vector() && is_packed(ty) {
            let word = word_type(ty);
            let lanes: Vec<_> = regroup(m.b, words, vec![word.bits(); (ty.bits() / word.bits()) as usize]);
            let lanes: Vec<_> = lanes.into_iter().map(Some).collect();
            return self.set(result, ty, m.build(word.vector(lanes.len() as u32), &lanes));
        }
        let lanes = regroup(m.b, words, vec![ty.element_bits(); ty.lanes() as usize]).into_iter();
        let lanes: Vec<_> = lanes
            .map(|lane| Some(if ty.element().is_int() { lane } else { m.b.cast(Bitcast, lane, ty.element()) }))
            .collect();
        self.set_scalars(m, result, &lanes);
    }
}

/// The widest integer whose size divides that of a packed vector.
fn word_type(ty: Type) -> Type {
    Type::int(1 << ty.bits().trailing_zeros().min(6))
}

fn lanes_per_part(m: &Machine, layout: Type) -> usize {
    if is_packed(layout) { (m.register_bytes(layout) / layout.element().bytes()) as usize } else { 1 }
}

/// `scalar` as it is held in a lane of `layout`.
fn as_lane(b: &mut Builder, scalar: Value, layout: Type) -> Value {
    if is_mask(b.func.ty(scalar)) { b.fit(scalar, layout.element_bits(), true) } else { scalar }
}

/// Has an integer that is loaded for one use only go straight to a vector register.
fn load_as_float(func: &mut Function, scalar: Value) {
    if func.defined_by(scalar, Load).is_some_and(|load| func.is_simple(load)) && func.uses(scalar).len() == 1 {
        match func.ty(scalar) {
            Type::I32 => func.set_type(scalar, Type::F32),
            Type::I64 => func.set_type(scalar, Type::F64),
            _ => {}
        }
    }
}

/// The lane that `op` writes, if it inserts at a constant place.
fn place(func: &Function, op: Op) -> Option<usize> {
    let index = func.as_bits(*func.operands(op).get(2).filter(|_| func.opcode(op) == InsertElement)?)?;
    (index < func.ty(func.result(op)).lanes().into()).then_some(index as usize)
}

/// Whether `op` inserts at a constant place, for nothing but another such insertion in its block.
fn continues_run(func: &Function, op: Op) -> bool {
    place(func, op).is_some()
        && matches!(func.uses(func.result(op)), [next]
            if place(func, next.op).is_some() && func.block_of(next.op) == func.block_of(op))
}

/// Cuts the bits of `words`, followed by zeros, into integers of these widths.
pub(super) fn regroup(b: &mut Builder, words: &[Value], widths: Vec<u32>) -> Vec<Value> {
    let (mut words, mut used) = (words.iter().copied().peekable(), 0);
    let cut = |width: u32| {
        let (mut group, mut filled) = (b.func.zero(Type::int(width)), 0);
        while let Some(&word) = words.peek().filter(|_| filled < width) {
            let left = b.func.ty(word).bits() - used;
            let rest = b.calc_bits(LShr, word, used.into());
            let rest = b.fit(rest, width, false);
            let placed = b.calc_bits(Shl, rest, filled.into());
            group = b.calc(Or, group, placed);
            used += left.min(width - filled);
            filled += left;
            if filled <= width {
                (_, used) = (words.next(), 0);
            }
        }
        group
    };
    widths.into_iter().map(cut).collect()
}
