//! Dead-store elimination: a write goes if, on every path, its bytes are overwritten or die before anything reads them.
//!
//! A copy of a copy first reads from the original, which often leaves the first copy dead, and a short copy of fresh
//! stores is made field by field. The CFG does not change.

use super::memory::{Memory, Span, Touch, address_blocks};
use super::{constant_length, count};
use crate::Context;
use crate::analysis::alias::{calls_returns_twice, derived_uses};
use hopt_ir::{Access, Attr, Block, Builder, Effects, Function, Loc, Opcode, Type, Use};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The accesses and blocks that the walk from one write may visit.
const FUEL: usize = 160;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut removed = remove_unread_slots(func);
    let mut memory = Memory::new(func, cx.symbols);
    let mut writes = Vec::new();
    let mut writers = FxHashMap::<u32, u32>::default();
    let (mut forwarded, mut copies) = (0, Vec::new());
    for block in func.all_blocks() {
        for position in 0..memory.lists[block].len() {
            let op = memory.lists[block][position];
            if matches!(func.opcode(op), Opcode::Store | Opcode::MemSet | Opcode::MemCpy | Opcode::MemMove) {
                forwarded += usize::from(forward_copy(func, &mut memory, block, position).is_some());
                copies.extend((func.opcode(op) == Opcode::MemCpy).then_some((block, position)));
                if let Some(span) = memory.touch(func, op).and_then(|touch| touch.span) {
                    *writers.entry(span.base).or_default() += 1;
                    writes.push((op, position));
                }
            }
        }
    }
    let frame_dies = !writes.is_empty() && !calls_returns_twice(func, cx.symbols);
    for (op, position) in writes.into_iter().rev() {
        let Some(touch) = memory.touch(func, op) else { continue };
        let Some(span) = touch.span else { continue };
        let dies = frame_dies && memory.aliases.is_in_frame(func, touch.place());
        let mut walk = Walk { write: &touch, span, dies, fuel: FUEL };
        if (dies || writers[&span.base] > 1) && walk.is_dead(func, &mut memory, func.block_of(op), position) {
            func.erase_op(op);
            removed += 1;
        }
    }
    for (block, position) in copies {
        forwarded += usize::from(split_copy(func, &mut memory, block, position).is_some());
    }
    if removed + forwarded != 0 {
        let (removed, forwarded) = (count(removed, "write"), count(forwarded, "copy source"));
        cx.applied(func, Loc::UNKNOWN, format_args!("removed {removed} and forwarded {forwarded}"));
    }
}

/// Whether `used` is the destination of a plain write.
pub(crate) fn is_plain_write(func: &Function, used: Use) -> bool {
    use Opcode::*;
    matches!((func.opcode(used.op), used.index), (Store, 1) | (MemSet | MemCpy | MemMove, 0)) && func.is_simple(used.op)
}

/// The uses of `pointer`, if every address computed from it is in the same object.
pub(crate) fn own_uses(func: &Function, pointer: hopt_ir::Value) -> Option<Vec<Use>> {
    let is_own = |used: &Use| {
        let mut bases =
            std::iter::successors(Some(func.operand(used.op, used.index as usize)), |&at| Some(func.as_ptradd(at)?.0));
        bases.by_ref().take(16).any(|base| base == pointer)
    };
    derived_uses(func, pointer).filter(|uses| uses.iter().all(is_own))
}

fn remove_unread_slots(func: &mut Function) -> usize {
    let mut removed = 0;
    for slot in super::mem2reg::slots(func).collect::<Vec<_>>() {
        let writes =
            own_uses(func, func.result(slot)).filter(|uses| uses.iter().all(|&used| is_plain_write(func, used)));
        for write in writes.unwrap_or_default() {
            func.erase_op(write.op);
            removed += 1;
        }
    }
    removed
}

/// Makes the copy at `position` read what an earlier copy or fill in the block put into its source.
fn forward_copy(func: &mut Function, memory: &mut Memory<'_>, block: Block, position: usize) -> Option<()> {
    let copy =
        Some(memory.lists[block][position]).filter(|&op| func.opcode(op) == Opcode::MemCpy && func.is_simple(op))?;
    let (length, own) = (constant_length(func, copy)?, memory.touch(func, copy)?);
    let source = &own.footprint.places[1].0;
    let writes = |memory: &mut Memory<'_>, at: usize, place| {
        let touch = memory.touch(func, memory.lists[block][at]);
        touch.is_some_and(|touch| memory.aliases.touches(func, &touch.footprint, Effects::WRITES, place, &|_| true))
    };
    let at = (position.saturating_sub(FUEL)..position).rev().find(|&at| writes(memory, at, source))?;
    let earlier =
        Some(memory.lists[block][at]).filter(|&op| matches!(func.opcode(op), Opcode::MemCpy | Opcode::MemSet))?;
    let first = memory.touch(func, earlier)?;
    let offset = u64::try_from(source.address.distance_from(&first.place().address)?).ok()?;
    (offset.checked_add(length)? <= first.span?.size).then_some(())?;
    let ([to, _, bytes], origin) = (func.operand_array(copy), func.operand(earlier, 1));
    if func.opcode(earlier) == Opcode::MemSet {
        func.rewrite_op(copy, Opcode::MemSet, Attr::None, &[to, origin, bytes]);
    } else {
        let original = &first.footprint.places[1].0;
        if (at + 1..position).any(|between| writes(memory, between, original)) {
            return None;
        }
        let opcode = if writes(memory, position, original) { Opcode::MemMove } else { Opcode::MemCpy };
        // A move is slower, which pays only if the first copy can then go.
        (opcode == Opcode::MemCpy || (length <= 64 && memory.aliases.is_in_frame(func, source))).then_some(())?;
        let from = Builder::before(func, copy).offset(origin, offset as i64);
        func.rewrite_op(copy, opcode, Attr::None, &[to, from, bytes]);
    }
    memory.refresh(copy);
    Some(())
}

/// Takes a short copy apart along the stores that have just filled its source. One wide load of several such stores
/// would wait until they reach the cache.
fn split_copy(func: &mut Function, memory: &mut Memory<'_>, block: Block, position: usize) -> Option<()> {
    const MAX_LENGTH: u64 = 32;
    const MAX_PIECES: usize = 4;
    const MAX_DISTANCE: usize = 12;
    let copy = Some(memory.lists[block][position]).filter(|&op| func.is_live(op) && func.is_simple(op))?;
    let length = constant_length(func, copy).filter(|&length| length <= MAX_LENGTH)?;
    let source = memory.touch(func, copy)?.footprint.places[1].0.address.clone();
    let mut stored = SmallVec::<[(u64, Type); MAX_PIECES]>::new();
    for at in (position.saturating_sub(MAX_DISTANCE)..position).rev() {
        let op = memory.lists[block][at];
        if let Some(touch) = memory.touch(func, op).filter(|_| func.opcode(op) == Opcode::Store)
            && let Some(offset) = touch.place().address.distance_from(&source).and_then(|it| u64::try_from(it).ok())
            && let Some((_, ty)) =
                func.accessed(op).filter(|(_, ty)| !ty.is_vector() && matches!(ty.bits(), 8 | 16 | 32 | 64))
            && offset + ty.bytes() <= length
        {
            stored.push((offset, ty));
        }
    }
    (!stored.is_empty()).then_some(())?;
    let (mut pieces, mut offset) = (SmallVec::<[(u64, Type); MAX_PIECES]>::new(), 0);
    while offset < length {
        let next = stored.iter().map(|piece| piece.0).filter(|&start| start > offset).min().unwrap_or(length);
        let gap = (offset, Type::int(8 << (next - offset).ilog2().min(3)));
        let piece = stored.iter().copied().find(|piece| piece.0 == offset).unwrap_or(gap);
        (pieces.len() < MAX_PIECES).then(|| pieces.push(piece))?;
        offset += piece.1.bytes();
    }
    let [to, from, _] = func.operand_array(copy);
    let mut builder = Builder::before(func, copy);
    for (offset, ty) in pieces {
        let [to, from] = [to, from].map(|pointer| builder.offset(pointer, offset as i64));
        let value = builder.load(ty, from, Access::aligned(1));
        builder.store(value, to, Access::aligned(1));
    }
    func.erase_op(copy);
    Some(())
}

struct Walk<'a> {
    write: &'a Touch,
    span: Span,
    /// Whether the bytes die with the function's frame.
    dies: bool,
    fuel: usize,
}

impl Walk<'_> {
    fn is_dead(&mut self, func: &Function, memory: &mut Memory<'_>, home: Block, position: usize) -> bool {
        let stops = address_blocks(func, self.write);
        let (mut pending, mut visited) = (vec![(home, position + 1)], FxHashSet::default());
        while let Some((block, start)) = pending.pop() {
            match self.scan(func, memory, block, start) {
                Some(true) => continue,
                Some(false) => return false,
                None if func.successors(block).len() == 0 && !self.dies => return false,
                None => {}
            }
            for next in func.successors(block) {
                if self.fuel == 0 || stops.contains(&next) {
                    return false;
                }
                self.fuel -= 1;
                if visited.insert(next) {
                    pending.push((next, 0));
                }
            }
        }
        true
    }

    /// Whether the bytes are overwritten, or else may be read, in the rest of `block`; none if neither.
    fn scan(&mut self, func: &Function, memory: &mut Memory<'_>, block: Block, start: usize) -> Option<bool> {
        for position in start..memory.lists[block].len() {
            let Some(fuel) = self.fuel.checked_sub(1) else { return Some(false) };
            self.fuel = fuel;
            let Some(other) = memory.touch(func, memory.lists[block][position]) else { continue };
            let leaves = other.effects.contains(Effects::DIVERGES) && !self.dies;
            if leaves || memory.may(func, &other, Effects::READS, self.write) {
                return Some(false);
            }
            if other.effects.contains(Effects::WRITES)
                && other.span.is_some_and(|span| span.position_of(self.span).is_some())
            {
                return Some(true);
            }
        }
        None
    }
}
