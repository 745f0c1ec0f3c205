//! Copies of loops: what they cost, when they are allowed, and making them.

use super::site::{Site, Verdict, require};
use crate::Context;
use hopt_ir::{Block, CloneMap, Function, FunctionAttrs, Op, Opcode};

/// About how many machine instructions `op` becomes.
pub(crate) fn op_size(func: &Function, op: Op) -> u64 {
    let is_address = |value| func.users(value).all(|user| func.accessed(user).is_some_and(|access| access.0 == value));
    match func.opcode(op) {
        Opcode::Phi | Opcode::Jump | Opcode::Trunc | Opcode::Freeze | Opcode::Guard | Opcode::Unreachable => 0,
        Opcode::PtrToInt | Opcode::IntToPtr => 0,
        Opcode::PtrAdd if is_address(func.result(op)) => 0,
        Opcode::ZExt | Opcode::SExt if func.defined_by(func.operand(op, 0), Opcode::Load).is_some() => 0,
        Opcode::Call => func.operands(op).len() as u64 + 1,
        Opcode::Switch => func.edges_of(op).len() as u64 + 2,
        Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet | Opcode::Asm => 4,
        _ => 1,
    }
}

/// About how many machine instructions `blocks` become.
pub(crate) fn size(func: &Function, blocks: &[Block]) -> u64 {
    blocks.iter().flat_map(|&block| func.ops(block)).map(|op| op_size(func, op)).sum()
}

/// Declines if `blocks` hold something that must exist only once.
pub(crate) fn require_copyable(func: &Function, cx: &Context<'_>, blocks: &[Block]) -> Verdict {
    let returns_twice =
        |op| func.opcode(op) == Opcode::Call && func.call_attrs(op, cx.symbols).contains(FunctionAttrs::RETURNS_TWICE);
    require(
        !blocks.iter().flat_map(|&block| func.ops(block)).any(returns_twice),
        "it calls a function that returns twice",
    )
}

/// The block of the loop that comes last in the function's order, near enough for placing copies after it.
pub(crate) fn last_block(func: &Function, site: Site<'_>) -> Block {
    let following = std::iter::successors(Some(site.latch(func)), |&block| func.next_block(block));
    following.take_while(|&block| site.contains(block)).last().unwrap_or(site.header)
}

/// Copies the whole loop to just after `anchor`. The copy leaves by the same exit blocks, and nothing enters it yet.
pub(crate) fn copy_loop(func: &mut Function, site: Site<'_>, anchor: Block) -> CloneMap {
    let mut copy = CloneMap::default();
    func.clone_blocks(site.blocks(), anchor, &mut copy);
    copy
}
