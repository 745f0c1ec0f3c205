//! What the text means where it says nothing. The printer leaves out exactly this.

use crate::{Function, Op, Opcode};

pub(super) const PRIORITY: u32 = 65535;
pub(super) const LOCALITY: u8 = 3;
const STACK_ALIGN: u32 = 16;

/// The alignment of a variable or a stack slot.
pub(super) fn object_align(size: u64) -> u32 {
    size.min(STACK_ALIGN.into()).next_power_of_two() as u32
}

/// The alignment in the `Attr::Access` of `op`.
pub(super) fn access_align(func: &Function, op: Op) -> u32 {
    let accessed = func.results(op).first().or(func.operands(op).first()).map(|&value| func.ty(value));
    match (func.opcode(op), accessed) {
        (Opcode::Load | Opcode::Store, Some(ty)) => ty.natural_align(),
        (Opcode::MaskedLoad | Opcode::MaskedStore, Some(ty)) => ty.element().natural_align(),
        _ => STACK_ALIGN,
    }
}
