//! Slots that stay in memory because calls borrow their address. Their fields are still read from SSA values.
//!
//! Each store also goes to a shadow slot that can be promoted, and after each call the shadow is loaded afresh. That
//! pays where the calls are rarer than the reads, as for the result of a slow path or the state of a bit reader.

use crate::analysis::alias::{argument_attrs, captures};
use crate::scalar::mem2reg::{is_plain_access, slots};
use crate::{Context, Parameter};
use hopt_ir::{Access, Attr, Builder, Effects, Function, Op, Opcode, ParamAttrs, SymbolTable, Type, Value};
use smallvec::SmallVec;

pub(crate) static SHADOW: Parameter =
    Parameter::switch("shadow-lent-slots", false, "keep the fields of slots that calls borrow in SSA values as well");

/// The most uses of a slot that are looked at.
const MAX_USES: usize = 512;
const MAX_FIELDS: usize = 16;
/// The reads of a field must be this many times as frequent as its reloads.
const MIN_RATIO: f64 = 2.0;

/// A load or store at a known offset.
#[derive(Clone, Copy, PartialEq)]
struct Field {
    offset: i64,
    ty: Type,
}

impl Field {
    fn overlaps(self, other: Self) -> bool {
        self.offset < other.offset + other.ty.bytes() as i64 && other.offset < self.offset + self.ty.bytes() as i64
    }
}

/// All that reads a field of a slot or may write to it.
#[derive(Default)]
struct Uses {
    accesses: Vec<(Field, Op)>,
    /// They may write anywhere in it.
    borrowers: Vec<Op>,
}

/// Gives shadows to the fields for which that pays, and counts them.
pub(super) fn add_shadows(func: &mut Function, cx: &Context<'_>) -> usize {
    let mut added = 0;
    for slot in slots(func).collect::<Vec<_>>() {
        let Some(uses) = Uses::of(func, cx.symbols, slot) else { continue };
        let mut fields = SmallVec::<[Field; MAX_FIELDS]>::new();
        for &(field, op) in &uses.accesses {
            if func.opcode(op) == Opcode::Load && fields.len() < MAX_FIELDS && !fields.contains(&field) {
                fields.push(field);
            }
        }
        for field in fields {
            let (exact, writers) = uses.split(func, field);
            let loads = || exact.iter().filter(|&&op| func.opcode(op) == Opcode::Load);
            let frequencies = cx.frequencies(func);
            let runs = |&op: &Op| frequencies.block(func.block_of(op));
            let pays = loads().map(runs).sum::<f64>() > MIN_RATIO * writers.iter().map(runs).sum::<f64>()
                && writers.len() <= 4 * loads().count();
            if pays || cx.is_forced() {
                shadow(func, func.result(slot), field, &exact, &writers);
                added += 1;
            }
        }
    }
    added
}

impl Uses {
    /// None if the address escapes, or is computed in a way that is not followed.
    fn of(func: &Function, symbols: &SymbolTable, slot: Op) -> Option<Self> {
        let Attr::Slot { size, .. } = *func.attr(slot) else { return None };
        let (mut this, mut pending, mut seen) = (Self::default(), vec![(func.result(slot), 0i64)], 0);
        while let Some((pointer, offset)) = pending.pop() {
            seen = Some(seen + func.uses(pointer).len()).filter(|&seen| seen <= MAX_USES)?;
            for &used in func.uses(pointer) {
                let is_read_only =
                    || argument_attrs(func, symbols, used.op, used.index as usize - 1).contains(ParamAttrs::READ_ONLY);
                match func.opcode(used.op) {
                    Opcode::PtrAdd => {
                        let (_, index, scale) = func.as_ptradd(func.result(used.op))?;
                        pending
                            .push((func.result(used.op), offset.checked_add(func.as_int(index)?.checked_mul(scale)?)?));
                    }
                    _ if is_plain_access(func, used) => {
                        let ty = func.accessed(used.op)?.1;
                        (u64::try_from(offset).ok()? + ty.bytes() <= size).then_some(())?;
                        this.accesses.push((Field { offset, ty }, used.op));
                    }
                    _ if captures(func, symbols, used) || !func.is_simple(used.op) => return None,
                    Opcode::LifetimeEnd => {}
                    Opcode::MemCpy | Opcode::MemMove if used.index == 1 => {}
                    Opcode::Call if used.index == 0 || is_read_only() => {}
                    _ if func.effects(used.op, symbols).contains(Effects::WRITES) => this.borrowers.push(used.op),
                    _ => {}
                }
            }
        }
        Some(this)
    }

    /// The accesses of exactly `field`, and whatever else may write to it.
    fn split(&self, func: &Function, field: Field) -> (Vec<Op>, Vec<Op>) {
        let exact = self.accesses.iter().filter(|access| access.0 == field).map(|access| access.1);
        let in_part =
            |&&(other, op): &&(Field, Op)| other != field && other.overlaps(field) && func.opcode(op) == Opcode::Store;
        let partial = self.accesses.iter().filter(in_part).map(|access| access.1);
        (exact.collect(), partial.chain(self.borrowers.iter().copied()).collect())
    }
}

fn shadow(func: &mut Function, slot: Value, Field { offset, ty }: Field, exact: &[Op], writers: &[Op]) {
    let (access, start) = (Access::aligned(1), func.after_phis(func.entry()));
    let shadow = Builder::at(func, start).alloca(ty.bytes(), 1);
    func.set_value_name(shadow, func.value_name(slot).cloned());
    for &op in exact {
        if func.opcode(op) == Opcode::Load {
            func.set_operand(op, 0, shadow);
        } else {
            let value = func.operand(op, 0);
            Builder::before(func, op).store(value, shadow, access.clone());
        }
    }
    for &writer in writers {
        let (after, loc) = (func.after(writer), func.loc(writer));
        let mut builder = Builder::at(func, after).located(loc);
        let address = builder.offset(slot, offset);
        let value = builder.load(ty, address, access.clone());
        builder.store(value, shadow, access.clone());
    }
}
