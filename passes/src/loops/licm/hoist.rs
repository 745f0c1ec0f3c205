//! Moves invariant operations in front of their loop.

use super::LoopMemory;
use crate::Context;
use crate::loops::pressure::{is_general, registers_needed};
use crate::loops::site::{Declined, Site, Verdict};
use hopt_ir::{Attr, Block, Effects, Function, Op, Opcode, Value};
use rustc_hash::FxHashSet;

/// A block must run this often for each entry of the loop for its code to be better off in front of it.
const BREAK_EVEN: f64 = 0.99;
/// Below this many runs for each entry, hoisting saves next to nothing.
const MOSTLY_ONCE: f64 = 1.5;
/// Where registers are short, an operation must run in this share of the iterations to deserve one.
const DESERVES_REGISTER: f64 = 0.4;

/// Says how many operations moved.
pub(super) fn hoist(func: &mut Function, cx: &Context<'_>, site: Site<'_>, memory: &LoopMemory<'_>) -> Verdict<usize> {
    let (movable, obstacle) = legal(func, site, memory);
    let chosen = paying(func, cx, site, &movable);
    if chosen.is_empty() {
        return Err(if movable.is_empty() {
            obstacle
        } else {
            "what is invariant runs too rarely to pay for a register".into()
        });
    }
    for &op in &chosen {
        if !memory.is_always_executed(op)
            && let Attr::Access(access) = func.attr_mut(op)
        {
            // The alignment was promised only where the load ran.
            access.align = 1;
        }
        func.move_op(op, site.before(func));
    }
    Ok(chosen.len())
}

/// The operations that may move, each after its operands, and what keeps another in the loop.
fn legal(func: &Function, site: Site<'_>, memory: &LoopMemory<'_>) -> (Vec<Op>, Declined) {
    let mut obstacle = Declined::SILENTLY;
    let (mut movable, mut results) = (Vec::new(), FxHashSet::default());
    for op in site.loops.ops(func, site.lp) {
        let is_invariant = |&value: &_| site.is_invariant(func, value) || results.contains(&value);
        if !func.operands(op).iter().all(is_invariant) {
            continue;
        }
        if !memory.depends_on_operands_alone(func, op) {
            if func.opcode(op) == Opcode::Load && func.is_simple(op) && !is_cell(func, site, func.operand(op, 0)) {
                obstacle = "the loop may write what an invariant load reads".into();
            }
        } else if memory.may_run_early(func, op) {
            movable.push(op);
            results.insert(func.result(op));
        } else {
            obstacle = format!("an invariant {} may trap, and does not always run", func.opcode(op)).into();
        }
    }
    (movable, obstacle)
}

/// Whether the loop plainly stores to `pointer`, which makes its loads a matter for promotion.
fn is_cell(func: &Function, site: Site<'_>, pointer: Value) -> bool {
    func.users(pointer).take(16).any(|user| func.opcode(user) == Opcode::Store && site.contains(func.block_of(user)))
}

/// Those that are worth moving, with the operands that they need.
fn paying(func: &Function, cx: &Context<'_>, site: Site<'_>, movable: &[Op]) -> Vec<Op> {
    if cx.is_forced() || movable.is_empty() {
        return movable.to_vec();
    }
    let is_crowded =
        [false, true].map(|general| registers_needed(func, site, general) > cx.target().registers() as usize);
    let mut needed = FxHashSet::default();
    for &op in movable.iter().rev() {
        let (block, result) = (func.block_of(op), func.result(op));
        let runs = runs_per_entry(func, site, block);
        let rarely = runs < MOSTLY_ONCE || runs < DESERVES_REGISTER * runs_per_entry(func, site, site.header);
        // A spilled value is reloaded where it was computed, which is no cheaper than one simple operation.
        let only_adds_pressure =
            rarely && is_crowded[usize::from(is_general(func.ty(result)))] && is_cheap(func, cx, op);
        if needed.contains(&result) || (runs >= BREAK_EVEN && !only_adds_pressure) {
            needed.insert(result);
            needed.extend(func.operands(op));
        }
    }
    movable.iter().copied().filter(|&op| needed.contains(&func.result(op))).collect()
}

/// How often `block` runs for each entry of the loop. In a loop that training never entered, once if it dominates the latch.
pub(super) fn runs_per_entry(func: &Function, site: Site<'_>, block: Block) -> f64 {
    let entries = site.entries();
    if entries > 0.0 {
        site.frequencies.block(block) / entries
    } else {
        site.dominators.dominates(block, site.latch(func)).into()
    }
}

/// Whether code from `block` runs clearly less often in front of the loop.
pub(super) fn repeats(func: &Function, site: Site<'_>, block: Block) -> bool {
    runs_per_entry(func, site, block) >= MOSTLY_ONCE
}

fn is_cheap(func: &Function, cx: &Context<'_>, op: Op) -> bool {
    let may_trap = func.effects(op, cx.symbols).contains(Effects::TRAPS);
    func.opcode(op) == Opcode::Load
        || !(may_trap || matches!(func.opcode(op), Opcode::FDiv | Opcode::FRem | Opcode::Sqrt))
}
