//! Loads and stores of vectors. None touches a byte outside its vector, or one whose lane is off.

use super::super::parts::{Lowering, Parts, load_piece, store_piece};
use super::super::simd::Mnemonic::*;
use super::super::simd::Simd;
use super::lanes::regroup;
use super::machine::{Machine, XMM, YMM, register_type};
use super::{Vectors, is_packed};
use hopt_ir::{Access, Op, Opcode, Type, Value};

/// The offsets and types of accesses that cover a packed vector exactly.
fn pieces(m: &Machine, ty: Type) -> (impl Iterator<Item = u64> + use<>, Type) {
    let size = (1 << ty.bytes().trailing_zeros()).min(m.register_bytes(ty));
    let piece = [Type::I8, Type::I16, Type::F32, Type::F64, XMM, YMM][size.ilog2() as usize];
    ((0..ty.bytes()).step_by(size as usize), piece)
}

/// The offset and width of the integers that cover a vector that is not packed.
fn words(ty: Type) -> impl Iterator<Item = (u64, u32)> {
    (0..ty.bytes()).step_by(8).map(move |offset| (offset, 8 * (ty.bytes() - offset).min(8) as u32))
}

impl Vectors {
    pub(super) fn load(&mut self, m: &mut Machine, op: Op) {
        let result = m.b.func.result(op);
        let ty = m.b.func.ty(result);
        if !is_packed(ty) {
            let words: Vec<Value> =
                words(ty).map(|(offset, bits)| load_piece(m.b, op, offset, Type::int(bits))).collect();
            return self.set_words(m, result, &words);
        }
        let (offsets, piece) = pieces(m, ty);
        let registers = offsets.map(|offset| {
            let loaded = load_piece(m.b, op, offset, piece);
            if piece.is_int() { m.register_with(loaded) } else { loaded }
        });
        let registers = registers.collect();
        self.set(result, ty, m.concatenate(registers, piece.bytes(), ty));
    }

    pub(super) fn store(&mut self, m: &mut Machine, op: Op) {
        let value = m.b.func.operand(op, 0);
        let ty = m.b.func.ty(value);
        if !is_packed(ty) {
            let lanes = self.words(m, value);
            for ((offset, _), word) in words(ty).zip(regroup(m.b, &lanes, words(ty).map(|word| word.1).collect())) {
                store_piece(m.b, op, offset, word);
            }
            return;
        }
        let (parts, (offsets, piece)) = (self.parts(m, value, ty), pieces(m, ty));
        for offset in offsets {
            let stored = match piece {
                YMM => parts[offset as usize / 32],
                XMM => m.sixteen_at(&parts, offset),
                _ => m.scalar_at(&parts, offset, piece),
            };
            let stored = m.reinterpret(stored, piece);
            store_piece(m.b, op, offset, stored);
        }
    }

    /// Lowers a masked load or store, and says whether it could.
    pub(super) fn masked_access(&mut self, m: &mut Machine, op: Op) -> bool {
        let (stored, address, mask) = match *m.b.func.operands(op) {
            [address, mask] => (None, address, mask),
            _ => (Some(m.b.func.operand(op, 0)), m.b.func.operand(op, 1), m.b.func.operand(op, 2)),
        };
        let value = stored.unwrap_or_else(|| m.b.func.result(op));
        let ty = m.b.func.ty(value);
        if self.v3 && matches!(ty.element_bits(), 32 | 64) {
            self.masked_registers(m, value, stored.is_some(), address, mask);
        } else if ty.element_bits().is_multiple_of(8) {
            self.masked_lanes(m, value, stored.is_some(), address, mask);
        } else {
            return false;
        }
        true
    }

    fn masked_registers(&mut self, m: &mut Machine, value: Value, stores: bool, address: Value, mask: Value) {
        let ty = m.b.func.ty(value);
        let (size, double) = (m.register_bytes(ty), usize::from(ty.element_bits() == 64));
        let mut masks = self.parts(m, mask, ty);
        if let (Some(last), used @ 1..) = (masks.last_mut(), ty.bytes() % size) {
            let real_lanes = m.constant(&(0..size).map(|at| if at < used { 0xff } else { 0 }).collect::<Vec<_>>());
            *last = m.and(*last, real_lanes);
        }
        let places = masks.into_iter().zip((0..).step_by(size as usize));
        let places: Vec<_> = places.map(|(mask, offset)| [m.b.offset(address, offset), mask]).collect();
        let wide = size == 32;
        if stores {
            let store = Simd { mnemonic: [VpmaskmovdOut, VpmaskmovqOut][double], wide, immediate: None };
            for ([address, mask], part) in places.into_iter().zip(self.parts(m, value, ty)) {
                m.b.op(Opcode::Dialect, store.attr(), &[address, mask, part], &[]);
            }
        } else {
            let load =
                |place: &[Value; 2]| m.emit([Vpmaskmovd, Vpmaskmovq][double], wide, None, place, register_type(wide));
            self.set(value, ty, places.iter().map(load).collect::<Parts>());
        }
    }

    /// Needs no branches, since a lane that is off goes to a slot in the frame instead.
    fn masked_lanes(&mut self, m: &mut Machine, value: Value, stores: bool, address: Value, mask: Value) {
        let element = m.b.func.ty(value).element();
        let (slot, access) = (m.b.alloca(16, 16), Access::aligned(1));
        let bits = self.words(m, mask);
        let conditions = regroup(m.b, &bits, vec![1; m.b.func.ty(value).lanes() as usize]);
        let stored = if stores { self.scalars(m, value) } else { vec![m.b.func.zero(element)] };
        if !stores {
            m.b.store(stored[0], slot, access.clone());
        }
        let mut loaded = Vec::new();
        for (index, on) in conditions.into_iter().enumerate() {
            let own = m.b.offset(address, index as i64 * element.bytes() as i64);
            let place = m.b.select(on, own, slot);
            if stores {
                m.b.store(stored[index], place, access.clone());
            } else {
                loaded.push(Some(m.b.load(element, place, access.clone())));
            }
        }
        if !stores {
            self.set_scalars(m, value, &loaded);
        }
    }
}
