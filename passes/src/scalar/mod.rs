//! Scalar passes: they see loops only as far as they must to leave them intact.

pub(crate) mod cfg;
mod changes;
mod conditions;
pub(crate) mod constant_tests;
pub(crate) mod dce;
pub(crate) mod dse;
pub(crate) mod fold;
pub(crate) mod gvn;
pub(crate) mod known_bits;
pub(crate) mod mem2reg;
mod memory;
pub(crate) mod merge_stores;
mod range;
pub(crate) mod ranges;
pub(crate) mod reassociate;
mod reinterpret;
pub(crate) mod sccp;
pub(crate) mod simplify;
pub(crate) mod sink;
pub(crate) mod sroa;
pub(crate) mod superblock;
pub(crate) mod tail_recursion;

use hopt_ir::analysis::Dominators;
use hopt_ir::{Block, Effects, Function, FunctionAttrs, Op, Opcode, SymbolTable, Value};

/// `number` and `noun`, for remarks: "1 slot", "2 slots".
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = if ["s", "ch", "sh"].iter().any(|end| noun.ends_with(end)) { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { ending })
}

/// About how many machine instructions `op` becomes.
pub(crate) fn size_of(func: &Function, op: Op) -> usize {
    use Opcode::*;
    match func.opcode(op) {
        Phi | Alloca | Trunc | Bitcast | PtrToInt | IntToPtr | Freeze | Guard | Jump | Return | Unreachable => 0,
        IsConstant | Scope | Restrict | LifetimeStart | LifetimeEnd => 0,
        PtrAdd if func.users(func.result(op)).next().is_some_and(|user| func.opcode(user) == ProfCount) => 0,
        PtrAdd => usize::from(func.as_constant(func.operand(op, 1)).is_none()),
        Call | MemCpy | MemMove | MemSet => func.operands(op).len() + 2,
        Switch => func.edges_of(op).len() + 2,
        Asm => 8,
        // So that a training build inlines and copies what a plain one does, and runs nearly as fast.
        ProfCount | ProfTrips | ProfValue | ProfFirst => 0,
        _ => 1,
    }
}

/// Whether `op` may run where it did not before.
fn is_speculatable(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    !matches!(func.opcode(op), Opcode::Phi | Opcode::Alloca | Opcode::Dialect)
        && func.effects(op, symbols) == Effects::NONE
}

/// Whether paths that share `op` may get a copy each. Assembly may define labels.
fn is_copyable(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    match func.opcode(op) {
        Opcode::Alloca | Opcode::Guard | Opcode::Asm => false,
        Opcode::Call => !func.call_attrs(op, symbols).contains(FunctionAttrs::RETURNS_TWICE),
        _ => true,
    }
}

/// Makes `kept` promise no more than `other`, which it is about to stand for.
fn merge_promises(func: &mut Function, kept: Op, other: Op) {
    let common = func.flags(kept) & func.flags(other);
    if common != func.flags(kept) {
        func.set_flags(kept, common);
    }
}

/// The one value that `phi` gets, apart from its own.
fn only_input(func: &Function, phi: Op) -> Option<Value> {
    let mut inputs = func.operands(phi).iter().copied().filter(|&input| input != func.result(phi));
    let first = inputs.next()?;
    inputs.all(|input| input == first).then_some(first)
}

/// The dominator tree in preorder. A block comes after its predecessors, except along back edges.
fn preorder(func: &Function, dominators: &Dominators) -> Vec<Block> {
    let (mut order, mut pending) = (Vec::new(), vec![func.entry()]);
    while let Some(block) = pending.pop() {
        order.push(block);
        pending.extend(dominators.children(block).rev());
    }
    order
}

/// The number of bytes of a `memcpy`, `memmove` or `memset`, if it is a constant.
fn constant_length(func: &Function, op: Op) -> Option<u64> {
    func.as_bits(func.operand(op, 2)).map(|bytes| bytes as u64)
}
