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

/// Whether these bytes are likely to have just been stored field by field. A wider load would wait for those stores.
pub(crate) fn is_fresh(func: &Function, address: Value, bytes: u64) -> bool {
    let base = func.as_ptradd(address).map_or(address, |(base, ..)| base);
    bytes <= 32 && func.defined_by(base, Opcode::Alloca).is_some()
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
    let by_words = if opcode == Opcode::MemSet { fill.is_none() } else { is_fresh(func, from, bytes) };
    let widest = if by_words { 8 } else { 16 };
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
    extend_first(func, op);
    let Some((base, index, scale)) = func.as_ptradd(func.result(op)) else { return };
    if !func.ty(index).is_int() || subtract(func, op) || matches!(scale, 1 | 2 | 4 | 8) {
        return;
    }
    let (index, kept) = match func.as_int(index) {
        Some(steps) => (func.int(Type::I64, steps.wrapping_mul(scale)), 1),
        None => {
            // Only a factor that one `lea` does gains by leaving some of the scale to the address.
            let kept = 1 << scale.trailing_zeros().min(3);
            let kept = if matches!(scale / kept, 3 | 5 | 9) { kept } else { 1 };
            (Builder::before(func, op).binary_int(Opcode::Mul, index, scale / kept), kept)
        }
    };
    func.rewrite_op(op, Opcode::PtrAdd, Attr::Scale(kept), &[base, index]);
}

/// Extends an index before rather than after a constant is added or shifted in, which the address then does for free.
fn extend_first(func: &mut Function, op: Op) -> Option<()> {
    let (base, index, scale) = func.as_ptradd(func.result(op))?;
    let own = |value| {
        func.def_op(value).filter(|&def| func.uses(value).len() == 1 && func.block_of(def) == func.block_of(op))
    };
    let extension = own(index).filter(|&def| func.opcode(def) == Opcode::SExt && func.ty(index) == Type::I64)?;
    let step = own(func.operand(extension, 0)).filter(|&def| func.flags(def).contains(Flags::NSW))?;
    let (&[narrow, constant], opcode) = (func.operands(step), func.opcode(step)) else { return None };
    let (offset, scale) = match (opcode, func.as_int(constant)?) {
        (Opcode::Add, steps @ -0x10000..0x10000) if matches!(scale, 1 | 2 | 4 | 8) => (steps, scale),
        (Opcode::Shl, count @ 1..=3) if matches!(scale.wrapping_shl(count as u32), 2 | 4 | 8) => (0, scale << count),
        _ => return None,
    };
    let b = &mut Builder::before(func, op);
    let wide = b.cast(Opcode::SExt, narrow, Type::I64);
    let index = if offset == 0 { wide } else { b.binary_int(Opcode::Add, wide, offset) };
    func.rewrite_op(op, Opcode::PtrAdd, Attr::Scale(scale), &[base, index]);
    func.erase_op(extension);
    func.erase_op(step);
    Some(())
}

/// Turns a product that is only added into one by 3, 5 or 9 and a shift, which the sum's `lea` can do.
pub(super) fn split_factor(func: &mut Function, op: Op) {
    let ([value, factor], product) = (func.operand_array(op), func.result(op));
    let (Some(factor @ 1..), &[used]) = (func.as_bits(factor), func.uses(product)) else { return };
    let shift = factor.trailing_zeros();
    if matches!((factor >> shift, shift), (3 | 5 | 9, 1..=3)) && func.opcode(used.op) == Opcode::Add {
        let b = &mut Builder::before(func, op);
        let odd = b.binary_int(Opcode::Mul, value, (factor >> shift) as i64);
        let shifted = b.binary_int(Opcode::Shl, odd, shift.into());
        func.replace_op(op, shifted);
    }
}

/// Turns the `ptradd` of a negated index into a subtraction, if that saves the negation. Says whether it did.
fn subtract(func: &mut Function, op: Op) -> bool {
    let Some((base, index, scale)) = func.as_ptradd(func.result(op)) else { return false };
    let is_own = |&negation: &Op| {
        func.as_bits(func.operand(negation, 0)) == Some(0)
            && func.uses(index).len() == 1
            && func.block_of(negation) == func.block_of(op)
    };
    let (steps, scale) = match func.defined_by(index, Opcode::Sub).filter(is_own) {
        Some(negation) if scale == 1 || scale > 8 => (func.operand(negation, 1), scale),
        None if (scale == -1 || scale < -8) && func.as_constant(index).is_none() => (index, scale.wrapping_neg()),
        _ => return false,
    };
    let b = &mut Builder::before(func, op);
    let bytes = if scale == 1 { steps } else { b.binary_int(Opcode::Mul, steps, scale) };
    let bits = b.cast(Opcode::PtrToInt, base, Type::I64);
    let difference = b.binary(Opcode::Sub, bits, bytes);
    let pointer = b.cast(Opcode::IntToPtr, difference, Type::PTR);
    func.replace_op(op, pointer);
    true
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
