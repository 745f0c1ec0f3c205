//! Which operations go on to the later steps as they are.

use super::integers::is_odd;
use super::vector;
use hopt_ir::{Attr, Function, Level, Op, Opcode, RmwOperator, Shape, Type};

/// Whether `op` needs no expansion: selection takes it, or will once its types are lowered.
pub(super) fn is_direct(func: &Function, op: Op, level: Level) -> bool {
    use Opcode::*;
    let Some(&first) = func.operands(op).first() else { return true };
    let (opcode, ty, v3) = (func.opcode(op), func.ty(first), level >= Level::V3);
    if ty.is_vector() {
        return !vector::has_expansion(func, op, level);
    }
    match opcode {
        And | Or | Xor | Guard | Trunc | ZExt | SExt => true,
        Add | Sub | Mul | Shl | LShr | AShr => is_register(ty) || ty == Type::I128,
        ICmp if ty == Type::I1 => matches!(func.attr(op), Attr::IntPredicate(predicate) if predicate.is_equality()),
        ICmp => !is_odd(ty) || ty == Type::I128,
        UMulHigh | SMulHigh | UMulOverflow | SMulOverflow => matches!(ty, Type::I32 | Type::I64),
        SAddSat | UAddSat | SSubSat | USubSat | BitReverse | FRem | MinNum | MaxNum => false,
        Ctpop => v3 && is_register(ty),
        Floor | Ceil | FTrunc | Rint | Fma => v3 && ty != Type::F80,
        CopySign => ty != Type::F80,
        Switch | SiToFp => is_register(ty),
        UiToFp => is_register(ty) && ty != Type::I64,
        FpToSi => is_register(func.ty(func.result(op))),
        FpToUi => matches!(func.ty(func.result(op)), Type::I8 | Type::I16 | Type::I32),
        Bitcast => {
            let to = func.ty(func.result(op));
            to.is_vector() || to != ty && to != Type::F80 && ty != Type::F80
        }
        Load | Store => {
            let atomic = func.access(op).is_some_and(|access| access.ordering.is_some());
            !atomic || func.accessed(op).is_none_or(|(_, ty)| ty != Type::I128)
        }
        CmpXchg => func.ty(func.operand(op, 1)) != Type::I128,
        AtomicRmw => is_direct_update(func, op),
        MemCpy | MemMove | MemSet => crate::prepare::is_inlined(func, op, level),
        _ => {
            let on_integers =
                matches!(opcode.shape(), Shape::IntUnary | Shape::IntBinary | Shape::IntTernary | Shape::Overflow);
            !on_integers || is_register(ty)
        }
    }
}

/// Whether `ty` is an integer as wide as some register.
pub(super) fn is_register(ty: Type) -> bool {
    matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64)
}

fn is_direct_update(func: &Function, op: Op) -> bool {
    use RmwOperator::*;
    let ty = func.ty(func.result(op));
    (is_register(ty) || ty.is_ptr())
        && match func.attr(op) {
            Attr::Rmw(Exchange | Add | Sub, _) => true,
            Attr::Rmw(And | Or | Xor, _) => !func.is_used(func.result(op)),
            _ => false,
        }
}
