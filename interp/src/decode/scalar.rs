//! Picks the quick instruction for a pure operation, where it has one.

use crate::cell::{Place, cells};
use crate::code::{Arithmetic, Inst, Operands};
use hopt_ir::{Attr, Flags, IntPredicate, Opcode, Type};

pub(super) fn select(opcode: Opcode, flags: Flags, attr: &Attr, operands: &[Place], result: Place) -> Option<Inst> {
    let is_small = |place: &Place| cells(place.ty) == 1 && !place.ty.is_vector();
    if !operands.iter().all(is_small) || !is_small(&result) || flags.intersects(Flags::NNAN | Flags::NINF) {
        return None;
    }
    let (to, a, b) = (result.reg, operands[0].reg, operands.get(1).unwrap_or(&operands[0]).reg);
    let (from, double) = (a, operands[0].ty == Type::F64);
    let [unused, unused_after] = [operands[0], result].map(|place| (64 - place.ty.bits()) as u8);
    let signed = flags.intersects(Flags::NSW | Flags::EXACT | Flags::DISJOINT);
    let ints = Operands { to, a, b, unused, signed, unsigned: flags.contains(Flags::NUW) };
    let float =
        |operation| if double { Inst::Double { operation, to, a, b } } else { Inst::Single { operation, to, a, b } };
    Some(match (opcode, attr) {
        (Opcode::Add, _) => Inst::Add(ints),
        (Opcode::Sub, _) => Inst::Sub(ints),
        (Opcode::Mul, _) => Inst::Mul(ints),
        (Opcode::And, _) => Inst::And(ints),
        (Opcode::Or, _) => Inst::Or(ints),
        (Opcode::Xor, _) => Inst::Xor(ints),
        (Opcode::Shl, _) => Inst::Shl(ints),
        (Opcode::LShr, _) => Inst::LShr(ints),
        (Opcode::AShr, _) => Inst::AShr(ints),
        (Opcode::UDiv, _) => Inst::UDiv(ints),
        (Opcode::URem, _) => Inst::URem(ints),
        (Opcode::SDiv, _) => Inst::SDiv(ints),
        (Opcode::SRem, _) => Inst::SRem(ints),
        (Opcode::SMin, _) => Inst::SMin(ints),
        (Opcode::SMax, _) => Inst::SMax(ints),
        (Opcode::UMin, _) => Inst::UMin(ints),
        (Opcode::UMax, _) => Inst::UMax(ints),
        (Opcode::FAdd, _) => float(Arithmetic::Add),
        (Opcode::FSub, _) => float(Arithmetic::Sub),
        (Opcode::FMul, _) => float(Arithmetic::Mul),
        (Opcode::FDiv, _) => float(Arithmetic::Div),
        (Opcode::FNeg, _) => float(Arithmetic::Neg),
        (Opcode::FAbs, _) => float(Arithmetic::Abs),
        (Opcode::Sqrt, _) => float(Arithmetic::Sqrt),
        (_, &Attr::IntPredicate(predicate)) => compare(predicate, ints),
        (_, &Attr::FloatPredicate(predicate)) => Inst::FCmp { predicate, double, to, a, b },
        (_, &Attr::Scale(scale)) => {
            let inbounds = flags.contains(Flags::INBOUNDS);
            Inst::PtrAdd { to, base: a, index: b, scale: scale.try_into().ok()?, inbounds }
        }
        (Opcode::Select, _) => Inst::Select { to, condition: a, if_true: b, if_false: operands[2].reg },
        (Opcode::Trunc | Opcode::PtrToInt, _) => Inst::Trunc(ints, unused_after),
        (Opcode::ZExt, _) if flags.contains(Flags::NNEG) => Inst::ZExt(ints),
        (Opcode::ZExt | Opcode::Bitcast | Opcode::IntToPtr, _) => Inst::Move { to, from },
        (Opcode::SExt, _) => Inst::SExt { to, from, unused_before: unused, unused_after },
        (Opcode::SiToFp, _) => Inst::SiToFp { to, from, unused, double: result.ty == Type::F64 },
        (Opcode::FpExt, _) => Inst::FpExt { to, from },
        (Opcode::FpTrunc, _) => Inst::FpTrunc { to, from },
        _ => return None,
    })
}

fn compare(predicate: IntPredicate, operands: Operands) -> Inst {
    let swapped = Operands { a: operands.b, b: operands.a, ..operands };
    match predicate {
        IntPredicate::Eq => Inst::Eq(operands),
        IntPredicate::Ne => Inst::Ne(operands),
        IntPredicate::Slt => Inst::Slt(operands),
        IntPredicate::Sle => Inst::Sle(operands),
        IntPredicate::Sgt => Inst::Slt(swapped),
        IntPredicate::Sge => Inst::Sle(swapped),
        IntPredicate::Ult => Inst::Ult(operands),
        IntPredicate::Ule => Inst::Ule(operands),
        IntPredicate::Ugt => Inst::Ult(swapped),
        IntPredicate::Uge => Inst::Ule(swapped),
    }
}
