//! Decides whether and where a slot is cut.

use crate::scalar::mem2reg::is_plain_access;
use crate::scalar::reinterpret::{can_extract, can_repeat, is_splittable};
use hopt_ir::{Attr, Function, Op, Opcode, Type, Use, Value};
use std::ops::Range;

/// The most bytes without a load or store of their own, such as padding, that become integers.
const MAX_UNTYPED_BYTES: u64 = 32;
/// Splitting may multiply the accesses by this, and add [`SPARE_ACCESSES`].
const MAX_GROWTH: usize = 8;
const SPARE_ACCESSES: usize = 96;

/// One load, store, copy or fill of a known part of the slot.
pub(super) struct Slice {
    /// The address operand.
    pub(super) used: Use,
    pub(super) bytes: Range<u64>,
}

/// A part of the slot that no access starts or ends inside of.
pub(super) struct Piece {
    pub(super) bytes: Range<u64>,
    /// None if it is only copied and filled, and stays in memory.
    pub(super) ty: Option<Type>,
}

pub(super) struct Plan {
    pub(super) slot: Op,
    pub(super) align: u32,
    /// The `ptradd`s into the slot, each after its base.
    pub(super) addresses: Vec<Op>,
    /// Its `lifetime.start` and `lifetime.end`.
    pub(super) markers: Vec<Op>,
    pub(super) slices: Vec<Slice>,
    pub(super) pieces: Vec<Piece>,
}

impl Plan {
    pub(super) fn new(func: &Function, slot: Op) -> Result<Self, &'static str> {
        let Attr::Slot { size, align } = *func.attr(slot) else { return Err("it is not a slot") };
        let mut plan =
            Self { slot, align, addresses: Vec::new(), markers: Vec::new(), slices: Vec::new(), pieces: Vec::new() };
        plan.find_slices(func, size)?;
        plan.cut();
        plan.choose_types(func)?;
        plan.check_types(func)?;
        Ok(plan)
    }

    /// The indexes of the pieces that make up `slice`.
    pub(super) fn pieces_of(&self, slice: &Slice) -> Range<usize> {
        let first_from = |offset| self.pieces.partition_point(|piece| piece.bytes.start < offset);
        first_from(slice.bytes.start)..first_from(slice.bytes.end)
    }

    /// The other slots that this one is copied to or from.
    pub(super) fn copy_partners(&self, func: &Function) -> impl Iterator<Item = Op> {
        let copies = self.slices.iter().filter(|slice| is_copy(func, slice.used.op));
        copies.filter_map(|slice| slot_of(func, func.operand(slice.used.op, 1 - slice.used.index as usize)))
    }

    fn find_slices(&mut self, func: &Function, size: u64) -> Result<(), &'static str> {
        const OUTSIDE: &str = "it is accessed out of bounds";
        let mut pending = vec![(func.result(self.slot), 0i64)];
        while let Some((pointer, offset)) = pending.pop() {
            for &used in func.uses(pointer) {
                if let Attr::Scale(scale) = *func.attr(used.op) {
                    let index = func.as_int(func.operand(used.op, 1)).ok_or("it is indexed by a variable")?;
                    self.addresses.push(used.op);
                    pending.push((func.result(used.op), offset.wrapping_add(index.wrapping_mul(scale))));
                    continue;
                }
                if matches!(func.opcode(used.op), Opcode::LifetimeStart | Opcode::LifetimeEnd) {
                    self.markers.push(used.op);
                    continue;
                }
                let (length, start) = (accessed_bytes(func, used)?, u64::try_from(offset).map_err(|_| OUTSIDE)?);
                let end = start.checked_add(length).filter(|&end| end <= size).ok_or(OUTSIDE)?;
                self.slices.push(Slice { used, bytes: start..end });
            }
        }
        self.slices.sort_unstable_by_key(|slice| slice.used.op);
        let copies_within = self.slices.windows(2).any(|pair| pair[0].used.op == pair[1].used.op);
        if copies_within { Err("it is copied into itself") } else { Ok(()) }
    }

    fn cut(&mut self) {
        let ends = self.slices.iter().flat_map(|slice| [(slice.bytes.start, 1), (slice.bytes.end, -1)]);
        let mut ends: Vec<(u64, i64)> = ends.collect();
        ends.sort_unstable();
        let mut open = 0;
        for pair in ends.windows(2) {
            open += pair[0].1;
            if open > 0 && pair[0].0 < pair[1].0 {
                self.pieces.push(Piece { bytes: pair[0].0..pair[1].0, ty: None });
            }
        }
    }

    fn choose_types(&mut self, func: &Function) -> Result<(), &'static str> {
        let accesses: usize = self.slices.iter().map(|slice| self.pieces_of(slice).len()).sum();
        if accesses > self.slices.len() * MAX_GROWTH + SPARE_ACCESSES {
            return Err("its copies would fall into too many pieces");
        }
        for slice in &self.slices {
            let Some((_, ty)) = func.accessed(slice.used.op) else { continue };
            let covered = self.pieces_of(slice);
            for index in covered.clone() {
                let piece = &mut self.pieces[index];
                if covered.len() == 1 && piece.ty.is_none_or(Type::is_int) {
                    piece.ty = Some(ty);
                } else if piece.ty.is_none() && piece.len() <= 16 {
                    piece.ty = Some(Type::int(piece.len() as u32 * 8));
                }
            }
        }
        // A slot that is only copied waits for the other side to tell where its fields are.
        if self.pieces.iter().all(|piece| piece.ty.is_none()) && self.is_read(func) {
            return Err("it is only copied whole");
        }
        if self.is_read(func) {
            self.pieces = std::mem::take(&mut self.pieces).into_iter().flat_map(Piece::into_words).collect();
        }
        Ok(())
    }

    /// Whether anything looks at what is written to the slot.
    pub(super) fn is_read(&self, func: &Function) -> bool {
        let reads = |used: Use| func.opcode(used.op) == Opcode::Load || (is_copy(func, used.op) && used.index == 1);
        self.slices.iter().any(|slice| reads(slice.used))
    }

    fn check_types(&self, func: &Function) -> Result<(), &'static str> {
        let fits = |slice: &Slice| {
            let (op, pieces) = (slice.used.op, &self.pieces[self.pieces_of(slice)]);
            match (func.accessed(op), pieces) {
                (Some((_, ty)), [piece]) => piece.ty.is_some_and(|whole| can_extract(whole, 0, ty)),
                (Some((_, ty)), _) => {
                    is_splittable(ty) && pieces.iter().all(|piece| piece.ty.is_some_and(is_splittable))
                }
                // A copy must keep the bits that a type such as `i1` leaves out.
                _ if is_copy(func, op) => {
                    pieces.iter().flat_map(|piece| piece.ty).all(|ty| ty.bits().is_multiple_of(8))
                }
                _ => pieces.iter().flat_map(|piece| piece.ty).all(|ty| can_repeat(func, func.operand(op, 1), ty)),
            }
        };
        if self.slices.iter().all(fits) { Ok(()) } else { Err("it is accessed as types that do not convert cheaply") }
    }
}

impl Piece {
    pub(super) fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Cuts a short piece without a type into aligned integers.
    fn into_words(self) -> Vec<Self> {
        if self.ty.is_some() || self.len() > MAX_UNTYPED_BYTES {
            return vec![self];
        }
        let (mut words, mut start) = (Vec::new(), self.bytes.start);
        while start < self.bytes.end {
            let size = 1 << (self.bytes.end - start).ilog2().min(start.trailing_zeros()).min(3);
            words.push(Self { bytes: start..start + size, ty: Some(Type::int(size as u32 * 8)) });
            start += size;
        }
        words
    }
}

fn is_copy(func: &Function, op: Op) -> bool {
    matches!(func.opcode(op), Opcode::MemCpy | Opcode::MemMove)
}

fn accessed_bytes(func: &Function, used: Use) -> Result<u64, &'static str> {
    match func.accessed(used.op) {
        _ if !func.is_simple(used.op) => Err("it is volatile or atomic"),
        Some((_, ty)) if is_plain_access(func, used) => Ok(ty.bytes()),
        _ if is_copy(func, used.op) || func.opcode(used.op) == Opcode::MemSet => {
            func.as_bits(func.operand(used.op, 2)).map(|bytes| bytes as u64).ok_or("a copy or fill has a variable size")
        }
        _ => Err("its address is used as a value"),
    }
}

fn slot_of(func: &Function, pointer: Value) -> Option<Op> {
    let bases = std::iter::successors(Some(pointer), |&pointer| Some(func.as_ptradd(pointer)?.0));
    bases.take(8).find_map(|base| func.defined_by(base, Opcode::Alloca))
}
