//! Rewrites of the IR that make selection a matter of local patterns.
//!
//! Afterwards every `ptradd` has a scale that an address can hold, every `switch` is a complete jump table, no static
//! slot is aligned to more than the stack is, and no edge is critical.

mod branches;
mod dispatch;
mod division;
mod fields;
mod library;
mod memory;
mod schedule;
mod setjmp;
mod slots;
mod switch;
mod warmth;

pub(crate) use memory::{is_fresh, is_inlined};
pub(crate) use warmth::heads_fallback;

use crate::compile::Context;
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Block, Entity, EntityMap, Function, Op, Opcode};

/// The control flow of a prepared function.
pub(crate) struct Shape {
    pub(crate) dominators: Dominators,
    pub(crate) loops: Loops,
    pub(crate) frequencies: Frequencies,
    /// Every block, each after its dominators, with each loop in one piece.
    pub(crate) order: Vec<Block>,
    /// Whether it calls a function such as `setjmp`.
    pub(crate) returns_twice: bool,
    /// Whether the address of a slot may have got out by the end of each block.
    pub(crate) exposed: EntityMap<Block, bool>,
}

pub(crate) fn prepare(func: &mut Function, cx: Context) -> Shape {
    func.remove_unreachable_blocks();
    let mut ops = func.all_ops();
    let is_marker = |op: &mut Op| matches!(func.opcode(*op), Opcode::LifetimeStart | Opcode::LifetimeEnd);
    let markers: Vec<Op> = ops.extract_if(.., is_marker).collect();
    let second_returns: Vec<Op> =
        ops.iter().copied().filter(|&op| setjmp::returns_twice(func, op, cx.symbols)).collect();
    if second_returns.is_empty() {
        slots::share(func, &markers);
    }
    markers.into_iter().for_each(|op| func.erase_op(op));
    let warm = cx.is_trained.then(|| warmth::warm_blocks(func));
    let prefers_size =
        |func: &Function, op| cx.prefers_size || warm.as_ref().is_some_and(|warm| !warm[func.block_of(op)]);
    let (mut switches, mut roots) = (Vec::new(), Vec::new());
    for op in ops {
        match func.opcode(op) {
            _ if !func.is_live(op) => {}
            Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem => {
                division::rewrite(func, op, prefers_size(func, op))
            }
            Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet => memory::expand(func, op, cx.options.target.level),
            Opcode::And => _ = fields::skip_other_parts(func, op),
            Opcode::Mul => memory::split_factor(func, op),
            Opcode::PtrAdd => memory::reduce_scale(func, op),
            Opcode::Alloca => memory::align_by_hand(func, op),
            Opcode::Switch => switches.push((op, prefers_size(func, op))),
            Opcode::Call if cx.prefers_speed() && library::is_square_root(func, op, cx.symbols) => roots.push(op),
            _ => {}
        }
    }
    roots.into_iter().rev().for_each(|call| library::inline_square_root(func, call));
    for (op, prefers_size) in switches {
        let op = dispatch::bypass_table(func, op, cx.symbols).unwrap_or(op);
        switch::lower(func, op, prefers_size);
    }
    func.remove_unreachable_blocks();
    branches::remove_lone_phis(func);
    if cx.options.optimize {
        branches::split_conditions(func);
        branches::expose_tail_calls(func);
        branches::reuse_compared_values(func);
    }
    branches::split_critical_edges(func);

    let dominators = Dominators::new(func);
    let loops = Loops::new(func, &dominators);
    if cx.options.optimize && !cx.is_trained {
        branches::doubt_calls(func, &loops);
    }
    let frequencies = Frequencies::new(func, &dominators, &loops);
    if cx.options.optimize {
        schedule::sink_into_edges(func, &loops, &frequencies);
        schedule::sink_steps(func);
        schedule::sink_increments(func, &dominators, &loops);
    }
    let returns_twice = setjmp::give_values_slots(func, &dominators, second_returns);
    let order = loop_order(&dominators, &loops);
    Shape { dominators, loops, frequencies, order, returns_twice, exposed: slots::exposed_blocks(func) }
}

/// Reverse postorder, with the blocks of each loop pulled up to its header.
fn loop_order(dominators: &Dominators, loops: &Loops) -> Vec<Block> {
    let outside = loops.iter().len();
    let mut members = vec![Vec::new(); outside + 1];
    for &block in dominators.reverse_postorder().iter().rev() {
        let around = loops.headed_by(block).map_or(loops.loop_of(block), |lp| loops.parent(lp));
        members[around.map_or(outside, Entity::index)].push(block);
    }
    let mut order = Vec::with_capacity(dominators.reverse_postorder().len());
    let mut stack = std::mem::take(&mut members[outside]);
    while let Some(block) = stack.pop() {
        order.push(block);
        if let Some(lp) = loops.headed_by(block) {
            stack.append(&mut members[lp.index()]);
        }
    }
    order
}
