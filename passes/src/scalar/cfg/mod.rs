//! Simplifies the control-flow graph.
//!
//! A loop keeps its header, and with it its attributes and its count, for as long as it can iterate:
//! no header is bypassed, copied or merged into another. Nothing here depends on names or locations.

mod blocks;
pub(crate) mod branches;
mod chains;
mod selects;
pub(crate) mod threading;

pub(super) use blocks::along;

use crate::manager::FORCE;
use crate::{Analysis, Context, Parameter};
use hopt_ir::{Block, EntityMap, Function, Loc, Revision};

pub(crate) static PARAMETERS: [&Parameter; 2] = [&SELECTS, &FORCE];
static SELECTS: Parameter = Parameter::switch("form-selects", true, "turn small branches into selects and logic");

/// One change often enables another in the next round. Real programs settle in a few.
const MAX_ROUNDS: usize = 24;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let before = (func.revision(), func.blocks().count());
    for _ in 0..MAX_ROUNDS {
        let start = func.revision();
        tidy(func, cx);
        // A branch on a phi of constants is better skipped than made a branch on a select.
        if threading::thread_edges(func, cx, 0) == 0 && cx.is_on(&SELECTS) {
            chains::merge_tests(func, cx);
            selects::flatten_branches(func, cx);
        }
        if func.revision().control_flow == start.control_flow {
            break;
        }
    }
    if func.revision() != before.0 {
        let (before, after) = (before.1, func.blocks().count());
        cx.applied(func, Loc::UNKNOWN, format_args!("blocks went from {before} to {after}"));
    }
}

/// Folds branches, merges blocks and removes empty ones. Each is one sweep, in the order that makes it linear.
pub(super) fn tidy(func: &mut Function, cx: &Context<'_>) {
    let (shape, start) = (cx.analysis::<Shape>(func), func.revision());
    for &block in &shape.order {
        if !func.is_block_live(block) {
            continue;
        }
        if block != func.entry() && func.predecessors(block).is_empty() {
            func.erase_blocks(&[block]);
            continue;
        }
        if !shape.is_header[block] && func.loop_attrs(block).is_some() {
            func.take_loop_attrs(block);
        }
        blocks::fold_phis(func, cx.symbols, block, &shape);
        branches::simplify_terminator(func, cx.symbols, block);
        blocks::merge_upward(func, block);
    }
    if func.revision().control_flow != start.control_flow {
        func.remove_unreachable_blocks();
    }
    for &block in shape.order.iter().rev() {
        if func.is_block_live(block) {
            blocks::bypass_if_empty(func, block, &shape);
        }
    }
}

/// What one depth-first search tells.
pub(super) struct Shape {
    /// The reachable blocks in reverse postorder.
    pub(super) order: Vec<Block>,
    /// Every loop header, and an entry of every irreducible cycle.
    pub(super) is_header: EntityMap<Block, bool>,
}

impl Analysis for Shape {
    fn survives(then: Revision, now: Revision) -> bool {
        then.control_flow == now.control_flow
    }

    fn compute(func: &Function, _: &Context<'_>) -> Self {
        let (mut order, mut is_header) = (Vec::new(), EntityMap::default());
        // Whether a block is still on the stack, once it has been seen.
        let mut open = EntityMap::<Block, Option<bool>>::default();
        let mut stack = vec![(func.entry(), func.edges(func.entry()))];
        while let Some((block, edges)) = stack.last_mut() {
            match edges.next_back().map(|edge| func.target(edge)) {
                Some(next) if open[next].is_none() => {
                    open[next] = Some(true);
                    stack.push((next, func.edges(next)));
                }
                Some(next) => is_header[next] |= open[next] == Some(true),
                None => {
                    open[*block] = Some(false);
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        Self { order, is_header }
    }
}
