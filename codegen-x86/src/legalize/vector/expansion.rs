//! The vector operations that are cheaper as other vector operations than lane by lane.

use super::super::fold::{Fold, uniform};
use super::{is_mask, is_packed, with_bits};
use hopt_ir::Opcode::*;
use hopt_ir::{Attr, Builder, Flags, Function, IntPredicate, Level, Op, Opcode, Type, Value};

/// Whether `op`, whose first operand is a vector, is to be expanded before vectors are lowered.
pub(in crate::legalize) fn has_expansion(func: &Function, op: Op, level: Level) -> bool {
    let (opcode, ty, v3) = (func.opcode(op), func.ty(func.operand(op, 0)), level >= Level::V3);
    let bits = ty.element_bits();
    match opcode {
        Reduce => summed_bytes(func, op).is_none(),
        SiToFp | UiToFp => (bits < 32 || bits == 32 && opcode == UiToFp) && is_packed(func.ty(func.result(op))),
        _ if !is_packed(ty) => false,
        FpToSi | FpToUi => match func.ty(func.result(op)).element_bits() {
            32 => opcode == FpToUi && bits == 32,
            to => to < 32,
        },
        SMin | SMax => {
            if v3 {
                bits == 64
            } else {
                bits != 16
            }
        }
        UMin | UMax => {
            if v3 {
                bits == 64
            } else {
                bits != 8
            }
        }
        Abs => !v3 || bits == 64,
        SAddSat | UAddSat | SSubSat | USubSat => bits > 16,
        UDiv | URem | SDiv | SRem => uniform(func, func.operand(op, 1))
            .is_some_and(|divisor| divisor.is_power_of_two() || divisor != 0 && bits < 64),
        SMulHigh if bits == 32 => !v3,
        UMulOverflow | SMulOverflow => bits < 64,
        Ctpop | Ctlz | Cttz | BitReverse | Fshl | Fshr | MinNum | MaxNum => true,
        SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow => true,
        _ => is_better_widened(func, op, level),
    }
}

/// Whether `op` has instructions only for wider lanes.
pub(in crate::legalize) fn is_better_widened(func: &Function, op: Op, level: Level) -> bool {
    let bits = func.ty(func.operand(op, 0)).element_bits();
    match func.opcode(op) {
        Shl | LShr | AShr => {
            let amount = func.operand(op, 1);
            let same_in_all_lanes =
                uniform(func, amount).is_some() || bits == 16 && func.defined_by(amount, Splat).is_some();
            level >= Level::V3 && bits < 32 && !same_in_all_lanes
        }
        UMulHigh | SMulHigh => bits == 8,
        _ => false,
    }
}

/// The vector of bytes that the reduction `op` adds up without loss, if it does.
pub(super) fn summed_bytes(func: &Function, op: Op) -> Option<Value> {
    let bytes = func.operand(func.defined_by(func.operand(op, 0), ZExt)?, 0);
    let ty = func.ty(bytes);
    let whole_registers = ty.lanes() >= 8 && ty.lanes().is_power_of_two();
    (*func.attr(op) == Attr::Reduction(Add) && ty.element() == Type::I8 && whole_registers).then_some(bytes)
}

pub(in crate::legalize) fn expand_reduction(b: &mut Builder, op: Op) -> Value {
    let (mut vector, &Attr::Reduction(opcode)) = (b.func.operand(op, 0), b.func.attr(op)) else {
        unreachable!("a reduction names its operation")
    };
    let (ty, flags) = (b.func.ty(vector), b.func.flags(op));
    if is_mask(ty) && matches!(opcode, And | Or) && ty.lanes() <= 64 {
        let bits = b.cast(Bitcast, vector, Type::int(ty.lanes()));
        return if opcode == Or {
            b.test_bits(IntPredicate::Ne, bits, 0)
        } else {
            b.test_bits(IntPredicate::Eq, bits, !0)
        };
    }
    if is_mask(ty) {
        vector = b.cast(SExt, vector, with_bits(ty, 8));
    }
    let regroups = opcode.is_associative() || flags.contains(Flags::REASSOC);
    while regroups && is_packed(b.func.ty(vector)) && b.func.ty(vector).lanes().is_multiple_of(2) {
        let half = b.func.ty(vector).lanes() / 2;
        let [low, high] = [0, half].map(|first| {
            let picks = Attr::Shuffle((first..first + half).collect());
            b.value(ShuffleVector, picks, &[vector, vector], b.func.ty(vector).vector(half))
        });
        vector = step(b, opcode, flags, low, high);
    }
    let lane = |b: &mut Builder, index: u32| {
        let index = b.int(Type::I64, index.into());
        b.value(ExtractElement, Attr::None, &[vector, index], b.func.ty(vector).element())
    };
    let total = (1..b.func.ty(vector).lanes()).fold(lane(b, 0), |total, index| {
        let next = lane(b, index);
        step(b, opcode, flags, total, next)
    });
    if is_mask(ty) { b.fit(total, 1, false) } else { total }
}

fn step(b: &mut Builder, opcode: Opcode, flags: Flags, left: Value, right: Value) -> Value {
    b.binary_with(opcode, flags & opcode.allowed_flags(), left, right)
}
