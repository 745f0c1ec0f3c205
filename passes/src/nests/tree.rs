//! A `for` as a node of a tree: its bounds, its carried values, and the operations and loops of its body.

use hopt_ir::analysis::Carried;
use hopt_ir::{Block, Function, Op, Opcode, Value};

/// A `for` whose body is one block. The view holds no more than handles, so it follows changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct For {
    pub(crate) op: Op,
    /// It is also the loop's header, which holds its attributes.
    pub(crate) body: Block,
}

impl For {
    /// None for any other operation, and for a `for` with branches in its body.
    pub(crate) fn of(func: &Function, op: Op) -> Option<Self> {
        let body = (func.opcode(op) == Opcode::For).then(|| func.region_entry(func.regions(op)[0]))?;
        func.next_block(body).is_none().then_some(Self { op, body })
    }

    /// In a raised loop it is an `i64` that counts from zero in steps of one.
    pub(crate) fn index(self, func: &Function) -> Value {
        func.block_args(self.body)[0]
    }

    /// The carried values, in the order of the results.
    pub(crate) fn carried(self, func: &Function) -> Vec<Carried> {
        let (initial, next) = (&func.operands(self.op)[3..], func.operands(func.terminator(self.body)));
        let values = func.block_args(self.body)[1..].iter().zip(initial).zip(next);
        values.map(|((&current, &initial), &next)| Carried { current, initial, next }).collect()
    }

    /// The operations directly in the body, without the `yield`.
    pub(crate) fn ops(self, func: &Function) -> Vec<Op> {
        func.ops(self.body).filter(|&op| !func.opcode(op).is_terminator()).collect()
    }
}

/// `op` and all the operations in its regions, each owner before what it holds.
pub(crate) fn with_nested_ops(func: &Function, op: Op) -> Vec<Op> {
    let blocks = func.with_nested_blocks(func.regions(op).iter().flat_map(|&region| func.region_blocks(region)));
    std::iter::once(op).chain(blocks.into_iter().flat_map(|block| func.ops(block))).collect()
}

/// The bodies of the `for` operations among and within `ops`.
pub(crate) fn loop_bodies(func: &Function, ops: &[Op]) -> Vec<Block> {
    let all = ops.iter().flat_map(|&op| with_nested_ops(func, op)).filter(|&op| func.opcode(op) == Opcode::For);
    all.map(|op| func.region_entry(func.regions(op)[0])).collect()
}
