//! Simplifies the control-flow graph.
//!
//! A loop keeps its header, and with it its attributes and its count, for as long as it can iterate:
//! no header is bypassed, copied or merged into another. Nothing here depends on names or locations.

mod blocks;
pub(crate) mod branches;
mod chains;
pub(crate) mod copies;
mod selects;
pub(crate) mod threading;

pub(super) use crate::analysis::shape::Shape;
pub(super) use blocks::along;

use super::changes::Focus;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Function, Loc};

pub(crate) static PARAMETERS: [&Parameter; 2] = [&SELECTS, &FORCE];
static SELECTS: Parameter = Parameter::switch("form-selects", true, "turn small branches into selects and logic");

/// One change often enables another in the next round. Real programs settle in a few.
const MAX_ROUNDS: usize = 24;
/// After this many, changes are evidently travelling far, and every block is looked at.
const FOCUSED_ROUNDS: usize = 8;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let before = (func.revision(), func.block_count());
    let mut since = cx.last_run();
    for round in 0..MAX_ROUNDS {
        let (start, focus) = (func.revision(), Focus::new(func, since.filter(|_| round < FOCUSED_ROUNDS)));
        tidy_within(func, cx, &focus);
        // A branch on a phi of constants is better skipped than made a branch on a select.
        if threading::thread_edges(func, cx, 0, &focus) == 0 || !cx.is_on(&SELECTS) {
            if cx.is_on(&SELECTS) {
                chains::merge_tests(func, cx, &focus);
                selects::flatten_branches(func, cx, &focus);
            }
            since = Some(start);
        }
        if func.revision().control_flow == start.control_flow {
            break;
        }
    }
    if func.revision() != before.0 {
        let (before, after) = (before.1, func.block_count());
        cx.applied(func, Loc::UNKNOWN, format_args!("blocks went from {before} to {after}"));
    }
}

/// Folds branches, merges blocks and removes empty ones. Each is one sweep, in the order that makes it linear.
pub(super) fn tidy(func: &mut Function, cx: &Context<'_>) {
    tidy_within(func, cx, &Focus::Everywhere);
}

fn tidy_within(func: &mut Function, cx: &Context<'_>, focus: &Focus) {
    let (shape, start) = (cx.analysis::<Shape>(func), func.revision());
    for &block in &shape.order {
        if !focus.covers(func, block) {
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
        if focus.covers(func, block) {
            blocks::bypass_if_empty(func, block, &shape);
        }
    }
}
