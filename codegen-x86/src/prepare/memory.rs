//! Small block moves, and addresses that the hardware cannot form.

use hopt_ir::{Access, Attr, Builder, Flags, Function, Level, Op, Opcode, Type, Value};
use smallvec::SmallVec;

/// The most loads or stores that are better than a call.
const MAX_PIECES: u64 = 8;
const STACK_ALIGN: u32 = 16;

/// Whether the `memcpy`, `memmove` or `memset` `op` becomes loads and stores. The others must become calls.
pub(crate) fn is_inlined(func: &Function, op: Op, _level: Level) -> bool {
    func.as_bits(func.operand(op, 2)).is_some_and(|bytes| bytes <= u128::from(MAX_PIECES * 16))
}

/// Covers `bytes` bytes with pieces of at most `widest`, as offsets and sizes. The last may overlap the one before.
fn pieces(bytes: u64, widest: u64, may_overlap: bool) -> SmallVec<[(i64, u64); 8]> {
    let mut pieces = SmallVec::new();
    let mut done = 0;
    while done < bytes {
        let left = bytes - done;
        let overlaps = may_overlap && done > 0 && left < widest;
        let size = if overlaps { left.next_power_of_two() } else { widest.min(1 << left.ilog2()) };
        let offset = done.min(bytes - size);
        pieces.push((offset as i64, size));
        done = offset + size;
    }
    pieces
}

fn piece_type(size: u64) -> Type {
    if size > 8 { Type::I8.vector(size as u32) } else { Type::int(size as u32 * 8) }
}

pub(super) fn expand(func: &mut Function, op: Op, level: Level) {
    if !is_inlined(func, op, level) {
        return;
    }
    let [to, from, bytes] = func.operand_array(op);
    let bytes = func.as_bits(bytes).unwrap_or(0) as u64;
    let flags = func.flags(op);
    let opcode = func.opcode(op);
    let fill = func.as_bits(from).map(|byte| byte * 0x0101_0101_0101_0101);
    let widest = if opcode == Opcode::MemSet && fill.is_none() { 8 } else { 16 };
    let pieces = pieces(bytes, widest, !flags.contains(Flags::VOLATILE));
    let b = &mut Builder::before(func, op);
    let spread = (opcode == Opcode::MemSet && fill.is_none()).then(|| {
        let wide = b.cast(Opcode::ZExt, from, Type::I64);
        b.binary_int(Opcode::Mul, wide, 0x0101_0101_0101_0101)
    });
    // A `memmove` reads everything before it writes anything.
    for batch in pieces.chunks(if opcode == Opcode::MemMove { usize::MAX } else { 2 }) {
        let read = |&(offset, size): &(i64, u64)| match (spread, fill) {
            (Some(spread), _) => b.resize(spread, piece_type(size), false),
            (None, Some(fill)) if opcode == Opcode::MemSet => b.func.bits(piece_type(size), fill),
            _ => {
                let address = b.offset(from, offset);
                let value = b.load(piece_type(size), address, Access::aligned(1));
                b.flagged(value, flags)
            }
        };
        let values: SmallVec<[Value; 8]> = batch.iter().map(read).collect();
        for (&(offset, _), value) in batch.iter().zip(values) {
            let address = b.offset(to, offset);
            let store = b.store(value, address, Access::aligned(1));
            b.func.set_flags(store, flags);
        }
    }
    func.erase_op(op);
}

/// Leaves a variable index with a scale of 1, 2, 4 or 8.
pub(super) fn reduce_scale(func: &mut Function, op: Op) {
    let Some((base, index, scale)) = func.as_ptradd(func.result(op)) else { return };
    if matches!(scale, 1 | 2 | 4 | 8) || !func.ty(index).is_int() {
        return;
    }
    let (index, kept) = match func.as_int(index) {
        Some(steps) => (func.int(Type::I64, steps.wrapping_mul(scale)), 1),
        None => {
            // A power of two takes one shift either way, and an unscaled index makes the cheaper `lea`.
            let kept = if scale.count_ones() == 1 { 1 } else { 1 << scale.trailing_zeros().min(3) };
            (Builder::before(func, op).binary_int(Opcode::Mul, index, scale / kept), kept)
        }
    };
    func.rewrite_op(op, Opcode::PtrAdd, Attr::Scale(kept), &[base, index]);
}

/// Finds an over-aligned slot within a larger one, so that the frame itself needs no alignment.
pub(super) fn align_by_hand(func: &mut Function, op: Op) {
    let Attr::Slot { size, align } = *func.attr(op) else { return };
    if align <= STACK_ALIGN {
        return;
    }
    let slack = align - STACK_ALIGN;
    let b = &mut Builder::before(func, op);
    let attr = Attr::Slot { size: size.saturating_add(slack.into()), align: STACK_ALIGN };
    let slot = b.value(Opcode::Alloca, attr, &[], Type::PTR);
    let inside = b.offset(slot, slack.into());
    let bits = b.cast(Opcode::PtrToInt, inside, Type::I64);
    let rounded = b.binary_int(Opcode::And, bits, -i64::from(align));
    let aligned = b.cast(Opcode::IntToPtr, rounded, Type::PTR);
    func.replace_op(op, aligned);
}
