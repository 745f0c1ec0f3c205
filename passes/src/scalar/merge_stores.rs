//! `merge-stores`: neighbouring narrow stores become one, if they write numbers, or the bytes of one value in either
//! order. The CFG does not change.

use super::count;
use crate::Context;
use crate::analysis::alias::Address;
use hopt_ir::{Access, Builder, Effects, Function, Loc, Op, Opcode, SymbolTable, Type, Value};
use smallvec::SmallVec;

/// The most stores that are considered together.
const MAX_RUN: usize = 16;
/// The most operations between a value and the part of it that is stored.
const MAX_STEPS: usize = 6;

/// A store of a run.
#[derive(Clone, Copy)]
struct Piece {
    store: Op,
    /// From the run's first store.
    offset: i64,
    size: i64,
}

type Run = SmallVec<[Piece; MAX_RUN]>;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let runs: Vec<Run> = func.blocks().flat_map(|block| runs(func, cx.symbols, func.ops(block))).collect();
    let mut merged = 0;
    for mut run in runs {
        run.sort_by_key(|piece| piece.offset);
        let mut rest = &run[..];
        while !rest.is_empty() {
            let taken = [8, 4, 2].into_iter().find_map(|size| merge(func, leading(rest, size)?, size));
            merged += taken.unwrap_or(0);
            rest = &rest[taken.unwrap_or(1)..];
        }
    }
    if merged != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("merged {}", count(merged, "store")));
    }
}

/// The groups of stores that are known distances apart and do not overlap, with no other effect in between.
fn runs(func: &Function, symbols: &SymbolTable, ops: impl Iterator<Item = Op>) -> Vec<Run> {
    let (mut runs, mut run) = (Vec::new(), Run::new());
    let address = |store| Address::new(func, symbols, func.operand(store, 1));
    for op in ops.filter(|&op| func.effects(op, symbols).without(Effects::TRAPS) != Effects::NONE) {
        let is_narrow = |ty: &Type| ty.is_int() && matches!(ty.bits(), 8 | 16 | 32);
        let is_store = func.opcode(op) == Opcode::Store && func.is_simple(op);
        let size = is_store.then(|| func.ty(func.operand(op, 0))).filter(is_narrow).map(|ty| ty.bytes() as i64);
        let next = size.zip(run.first()).and_then(|(size, first)| {
            let offset = i32::try_from(address(op).distance_from(&address(first.store))?).ok()?.into();
            let is_apart = |other: &Piece| offset + size <= other.offset || other.offset + other.size <= offset;
            (run.len() < MAX_RUN && run.iter().all(is_apart)).then_some(Piece { store: op, offset, size })
        });
        if next.is_none() {
            runs.extend((run.len() > 1).then(|| run.clone()));
            run.clear();
        }
        run.extend(next.or(size.map(|size| Piece { store: op, offset: 0, size })));
    }
    runs
}

/// The first few of `pieces`, if they fill exactly `size` bytes.
fn leading(pieces: &[Piece], size: i64) -> Option<&[Piece]> {
    let last = pieces.iter().position(|piece| piece.offset + piece.size == pieces[0].offset + size)?;
    Some(&pieces[..=last]).filter(|group| last != 0 && group.iter().map(|piece| piece.size).sum::<i64>() == size)
}

/// Replaces `pieces` by one store in the place of the last to run, and counts them.
fn merge(func: &mut Function, pieces: &[Piece], size: i64) -> Option<usize> {
    let stored = |piece: &Piece| func.operand(piece.store, 0);
    let position = |piece: &Piece| 8 * (piece.offset - pieces[0].offset) as u32;
    let number: Option<u128> = pieces.iter().map(|piece| Some(func.as_bits(stored(piece))? << position(piece))).sum();
    let ty = Type::int(8 * size as u32);
    // One value, how far down it is shifted, and whether its bytes are reversed.
    let slice = [false, true].into_iter().filter(|_| number.is_none()).find_map(|is_reversed| {
        let bits = |piece: &Piece| if is_reversed { ty.bits() - 8 - position(piece) } else { position(piece) };
        let source =
            |piece| origin(func, stored(piece)).and_then(|(whole, low)| Some((whole, low.checked_sub(bits(piece))?)));
        let first = source(&pieces[0])?;
        let agrees = |piece| source(piece) == Some(first) && (!is_reversed || piece.size == 1);
        pieces.iter().all(agrees).then_some((first.0, first.1, is_reversed))
    });
    let stores = pieces.iter().map(|piece| piece.store);
    let last = stores.clone().reduce(|one, other| if func.comes_before(one, other) { other } else { one })?;
    let pointer = func.operand(pieces[0].store, 1);
    let mut builder = Builder::before(func, last);
    let value = match (number, slice) {
        (Some(number), _) => builder.func.bits(ty, number),
        (None, slice) => {
            let (whole, amount, is_reversed) = slice?;
            let lowered = if amount == 0 { whole } else { builder.binary_int(Opcode::LShr, whole, amount.into()) };
            let value = builder.resize(lowered, ty, false);
            if is_reversed { builder.unary(Opcode::Bswap, value) } else { value }
        }
    };
    builder.store(value, pointer, Access::aligned(1));
    stores.for_each(|store| func.erase_op(store));
    Some(pieces.len())
}

/// The earliest value that `part` is a run of bits of, and the lowest of those bits.
fn origin(func: &Function, part: Value) -> Option<(Value, u32)> {
    let width = func.ty(part).bits();
    let inner = |&(value, low): &(Value, u32)| {
        let op = func.def_op(value)?;
        let low = match func.opcode(op) {
            Opcode::Trunc | Opcode::ZExt | Opcode::SExt => low,
            Opcode::LShr | Opcode::AShr => low.checked_add(func.as_bits(func.operand(op, 1))?.try_into().ok()?)?,
            _ => return None,
        };
        Some((func.operand(op, 0), low)).filter(|&(inner, _)| low.saturating_add(width) <= func.ty(inner).bits())
    };
    std::iter::successors(Some((part, 0)), inner).take(MAX_STEPS).last().filter(|found| func.ty(found.0).bits() <= 64)
}
