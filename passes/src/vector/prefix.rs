//! Storing the first lanes of a vector, without a mask and without a branch.
//!
//! The last lane is stored alone. The number of those before it has a bit for each piece: one of half the lanes, one
//! of a quarter, and so on. A piece whose bit is clear goes to a slot in the frame. This works for lanes of any width,
//! and takes fewer cycles than a masked store does on AMD's cores.

use super::widen::{Step, extract, shuffle};
use hopt_ir::{Access, IntPredicate, Opcode, Type, Value};

/// How many of a step's lanes are on.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    /// An `i64`, which may be below zero or above the lanes.
    pub(super) remaining: Value,
    pub(super) may_be_empty: bool,
    pub(super) may_overflow: bool,
}

impl Step<'_> {
    /// Stores the lanes of `vector` that `prefix` covers. If `is_uniform`, they are all alike.
    pub(super) fn store_prefix(
        &mut self,
        vector: Value,
        is_uniform: bool,
        address: Value,
        access: &Access,
        prefix: Prefix,
    ) {
        let (lanes, b) = (i64::from(self.lanes), &mut self.builder);
        let (ty, vector) = (b.func.ty(vector), b.unary(Opcode::Freeze, vector));
        let (lane_bytes, sink) = (ty.element().bytes() as i64, b.alloca(ty.bytes(), 16));
        // Pieces at a variable lane are read back from memory.
        let staged = (!is_uniform && lanes > 1).then(|| {
            let staged = b.alloca(ty.bytes(), 16);
            b.store(vector, staged, Access::aligned(16));
            staged
        });

        let (mut last, mut address) = (b.binary_int(Opcode::Add, prefix.remaining, -1), address);
        if prefix.may_be_empty {
            let is_any_on = b.icmp_int(IntPredicate::Sge, last, 0);
            address = b.select(is_any_on, address, sink);
        }
        if prefix.may_overflow {
            last = b.binary_int(Opcode::SMin, last, lanes - 1);
        }
        if prefix.may_be_empty {
            last = b.binary_int(Opcode::And, last, lanes - 1);
        }

        let sizes = std::iter::successors(Some(lanes / 2), |size| Some(size / 2)).take_while(|&size| size != 0);
        for (size, is_last) in sizes.map(|size| (size, false)).chain([(1, true)]) {
            let is_first = 2 * size == lanes && !is_last;
            let lane = match (is_first, is_last) {
                (true, _) => b.int(Type::I64, 0),
                (_, true) => last,
                _ => b.binary_int(Opcode::And, last, lanes - 2 * size),
            };
            let piece = match staged {
                Some(staged) if !is_first => {
                    let (place, bits) = (b.ptradd(staged, lane, lane_bytes), size as u32 * ty.element_bits());
                    let piece_ty = match size {
                        _ if bits <= 64 && !ty.element().is_ptr() => Type::int(bits),
                        1 => ty.element(),
                        _ => ty.element().vector(size as u32),
                    };
                    b.load(piece_ty, place, Access::aligned(1))
                }
                _ if size == 1 => extract(b, vector, 0),
                _ => shuffle(b, [vector; 2], 0..size as u32),
            };
            // A single lane is never beyond the last, so at worst it is stored twice.
            let base = if size == 1 {
                address
            } else {
                let bit = b.binary_int(Opcode::And, last, size);
                let is_due = b.icmp_int(IntPredicate::Ne, bit, 0);
                b.select(is_due, address, sink)
            };
            let place = b.ptradd(base, lane, lane_bytes);
            b.store(piece, place, access.clone());
        }
    }
}
