//! Replaces a slot by its pieces.

use super::plan::{Piece, Plan, Slice};
use crate::scalar::reinterpret::{convert, extract, repeat_byte, to_int};
use hopt_ir::{Access, Attr, Builder, Flags, Function, Opcode, Type, Value};

/// A piece as one access sees it.
#[derive(Clone, Copy)]
struct Part<'a> {
    piece: &'a Piece,
    slot: Value,
    align: u32,
    /// The distance from the start of the access.
    offset: u64,
}

pub(super) fn apply(func: &mut Function, plan: &Plan) {
    if plan.is_read(func) {
        let slots: Vec<Value> = plan.pieces.iter().map(|piece| new_slot(func, plan, piece)).collect();
        for slice in &plan.slices {
            let part = |index: usize| {
                let piece = &plan.pieces[index];
                Part {
                    piece,
                    slot: slots[index],
                    align: align_of(plan, piece),
                    offset: piece.bytes.start - slice.bytes.start,
                }
            };
            rewrite(&mut Builder::before(func, slice.used.op), slice, plan.pieces_of(slice).map(part));
        }
    }
    let accesses = plan.slices.iter().map(|slice| slice.used.op).chain(plan.markers.iter().copied());
    accesses.chain(plan.addresses.iter().rev().copied()).chain([plan.slot]).for_each(|op| func.erase_op(op));
}

fn align_of(plan: &Plan, piece: &Piece) -> u32 {
    1 << plan.align.trailing_zeros().min(piece.bytes.start.trailing_zeros())
}

fn new_slot(func: &mut Function, plan: &Plan, piece: &Piece) -> Value {
    let attr = Attr::Slot { size: piece.len(), align: align_of(plan, piece) };
    let slot = Builder::before(func, plan.slot).value(Opcode::Alloca, attr, &[], Type::PTR);
    let name = func.value_name(func.result(plan.slot)).map(|name| match plan.pieces.len() {
        1 => name.clone(),
        _ => format!("{name}.at{}", piece.bytes.start).into(),
    });
    func.set_value_name(slot, name);
    slot
}

fn rewrite<'a>(builder: &mut Builder<'_>, slice: &Slice, parts: impl Iterator<Item = Part<'a>>) {
    let op = slice.used.op;
    match builder.func.opcode(op) {
        Opcode::Load => {
            let result = builder.func.result(op);
            let value = assemble(builder, builder.func.ty(result), parts);
            builder.func.replace_uses(result, value);
        }
        Opcode::Store => {
            for part in parts {
                let value = extract(builder, builder.func.operand(op, 0), part.offset, part.ty());
                part.store(builder, value);
            }
        }
        Opcode::MemSet => parts.for_each(|part| fill(builder, builder.func.operand(op, 1), part)),
        _ => {
            let is_source = slice.used.index == 1;
            let other = builder.func.operand(op, usize::from(!is_source));
            parts.for_each(|part| copy(builder, part, other, is_source));
        }
    }
}

fn assemble<'a>(builder: &mut Builder<'_>, ty: Type, parts: impl Iterator<Item = Part<'a>>) -> Value {
    let mut whole = None;
    for part in parts {
        let value = part.load(builder);
        if part.piece.len() == ty.bytes() {
            return convert(builder, value, ty);
        }
        let bits = to_int(builder, value);
        let wide = builder.resize(bits, Type::int(ty.bits()), false);
        whole = Some(whole.map_or(wide, |low| {
            let high = builder.binary_int(Opcode::Shl, wide, part.offset as i64 * 8);
            builder.binary_with(Opcode::Or, Flags::DISJOINT, high, low)
        }));
    }
    convert(builder, whole.expect("a load covers a piece"), ty)
}

fn fill(builder: &mut Builder<'_>, byte: Value, part: Part<'_>) {
    if let Some(ty) = part.piece.ty {
        let value = repeat_byte(builder, byte, ty);
        part.store(builder, value);
    } else {
        let bytes = builder.int(Type::I64, part.piece.len() as i64);
        builder.op(Opcode::MemSet, Attr::None, &[part.slot, byte, bytes], &[]);
    }
}

fn copy(builder: &mut Builder<'_>, part: Part<'_>, other: Value, is_source: bool) {
    let other = builder.offset(other, part.offset as i64);
    match part.piece.ty {
        Some(_) if is_source => {
            let value = part.load(builder);
            builder.store(value, other, Access::aligned(1));
        }
        Some(ty) => {
            let value = builder.load(ty, other, Access::aligned(1));
            part.store(builder, value);
        }
        None => {
            let bytes = builder.int(Type::I64, part.piece.len() as i64);
            let (to, from) = if is_source { (other, part.slot) } else { (part.slot, other) };
            builder.op(Opcode::MemCpy, Attr::None, &[to, from, bytes], &[]);
        }
    }
}

impl Part<'_> {
    fn ty(self) -> Type {
        self.piece.ty.expect("a piece that is loaded or stored has a type")
    }

    fn load(self, builder: &mut Builder<'_>) -> Value {
        builder.load(self.ty(), self.slot, Access::aligned(self.align))
    }

    fn store(self, builder: &mut Builder<'_>, value: Value) {
        builder.store(value, self.slot, Access::aligned(self.align));
    }
}
