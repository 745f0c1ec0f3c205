//! Where an operand gets its type from. The printer writes a type only where these rules give none.

use crate::{Function, Op, Opcode, Shape, Type, Value};

/// What an operation says about the type of one operand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It has this type.
    Fixed(Type),
    /// It has the type of the operation's other shared operands.
    Shared,
    /// It is one lane of the shared type.
    Lane,
    /// It is a mask for the shared type.
    Mask,
    /// Nothing.
    Free,
}

impl Role {
    /// The operand's type, given that of the shared operands.
    pub(super) fn ty(self, shared: Option<Type>) -> Option<Type> {
        match self {
            Self::Fixed(ty) => Some(ty),
            Self::Shared => shared,
            Self::Lane => shared.map(Type::element),
            Self::Mask => shared.map(|ty| ty.with_element(Type::I1)),
            Self::Free => None,
        }
    }
}

/// Whether operand `index` is [`Role::Shared`], which depends on the opcode alone.
pub(super) fn is_shared(opcode: Opcode, index: usize) -> bool {
    use Opcode::*;
    match opcode {
        Select | AtomicRmw | CmpXchg => index > 0,
        ExtractElement | InsertElement | MaskedStore => index == 0,
        Freeze | ShuffleVector | Reduce | MulAddPairs | SumAbsDiffs => true,
        For => index < 3,
        _ => !matches!(opcode.shape(), Shape::Cast | Shape::Terminator | Shape::Other),
    }
}

/// The role of operand `index` of `op`. It reads no operand, so the parser can ask before it has any.
pub(super) fn role(func: &Function, op: Op, index: usize) -> Role {
    use Opcode::*;
    let like = |value: Option<&Value>| value.map(|&value| func.ty(value));
    let result = like(func.results(op).first());
    let owner = || func.region_owner(func.region_of(func.block_of(op)));
    let fixed = match (func.opcode(op), index) {
        (opcode, _) if is_shared(opcode, index) => return Role::Shared,
        (InsertElement, 1) => return Role::Lane,
        (MaskedStore, 2) => return Role::Mask,
        (Phi, _) => result,
        (Splat, _) => result.map(Type::element),
        (MaskedLoad, 1) => result.map(|ty| ty.with_element(Type::I1)),
        (Return, _) => func.signature().results.get(index).map(|result| result.ty),
        (Yield, _) => owner().and_then(|owner| like(yield_targets(func, owner).get(index))),
        (Select | If | Branch | Condition, 0) => Some(Type::I1),
        (Condition, _) => owner().and_then(|owner| like(func.results(owner).get(index - 1))),
        (MemSet, 1) => Some(Type::I8),
        (ReturnAddress | FrameAddress, _) => Some(Type::I32),
        (PtrAdd | ExtractElement | ProfCount | ProfTrips | ProfValue | Restrict, 1)
        | (InsertElement | MemCpy | MemMove | MemSet | Restrict, 2)
        | (DynamicAlloca | IntToPtr | ProfTrace, _) => Some(Type::I64),
        (Store | MaskedStore | MemCpy | MemMove, 1)
        | (PtrAdd | Load | MaskedLoad | MemCpy | MemMove | MemSet | AtomicRmw | CmpXchg | Prefetch | Call, 0)
        | (Restrict | StackRestore | VaStart | ProfCount | ProfTrips | ProfValue, 0)
        | (ProfFirst | LifetimeStart | LifetimeEnd, _) => Some(Type::PTR),
        _ => None,
    };
    fixed.map_or(Role::Free, Role::Fixed)
}

/// The values whose types a `yield` in a region of `owner` must have.
fn yield_targets(func: &Function, owner: Op) -> &[Value] {
    match func.opcode(owner) {
        Opcode::While => func.block_args(func.region_entry(func.regions(owner)[0])),
        _ => func.results(owner),
    }
}
