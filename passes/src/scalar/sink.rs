//! Moves operations down to colder blocks, so that paths that do not need them do not run them. The CFG does not change.

use super::{count, is_speculatable};
use crate::Context;
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Block, Effects, Function, Loc, Op, Opcode};

/// The most uses of a value that moves.
const MAX_USES: usize = 8;
/// The most levels of the dominator tree between a value and its uses.
const MAX_DISTANCE: u32 = 24;
/// A move must save at least this share of the executions.
const MIN_SAVING: f64 = 0.1;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let (dominators, loops, frequencies) = (cx.dominators(func), cx.loops(func), cx.frequencies(func));
    let places = Places { dominators: &dominators, loops: &loops, frequencies: &frequencies };
    let mut moved = 0;
    // Users move first, and their operands follow.
    for &block in dominators.reverse_postorder().iter().rev() {
        let (mut next, mut memory_changes) = (func.previous_op(func.terminator(block)), false);
        while let Some(op) = next {
            next = func.previous_op(op);
            let is_load = func.opcode(op) == Opcode::Load && func.is_simple(op) && !memory_changes;
            memory_changes |= func.effects(op, cx.symbols).intersects(Effects::WRITES | Effects::PINNED);
            if (is_load || is_speculatable(func, cx.symbols, op))
                && let Some(colder) = places.colder(func, op, is_load)
            {
                func.move_op(op, func.after_phis(colder));
                moved += 1;
            }
        }
    }
    if moved != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("moved {}", count(moved, "operation")));
    }
}

struct Places<'a> {
    dominators: &'a Dominators,
    loops: &'a Loops,
    frequencies: &'a Frequencies,
}

impl Places<'_> {
    /// The best block between `op` and its uses. A load goes no further than the start of a successor.
    fn colder(&self, func: &Function, op: Op, is_load: bool) -> Option<Block> {
        let (home, &[result]) = (func.block_of(op), func.results(op)) else { return None };
        let is_near =
            |block| block != home && self.dominators.depth(block) <= self.dominators.depth(home) + MAX_DISTANCE;
        let needed = || func.uses(result).iter().map(|&used| func.use_block(used));
        (func.uses(result).len() <= MAX_USES && needed().all(is_near)).then_some(())?;
        let lowest = needed().reduce(|first, second| self.dominators.common(first, second))?;
        let between = std::iter::successors(Some(lowest), |&block| self.dominators.immediate(block))
            .take_while(|&block| block != home);
        let enters_no_loop = |&block: &Block| self.loops.loop_of(block).is_none_or(|lp| self.loops.contains(lp, home));
        let sees_same_memory = |&block: &Block| !is_load || func.predecessor_blocks(block).eq([home]);
        let frequency = |&block: &Block| self.frequencies.block(block);
        let best = between
            .filter(enters_no_loop)
            .filter(sees_same_memory)
            .min_by(|a, b| frequency(a).total_cmp(&frequency(b)))?;
        (frequency(&best) <= frequency(&home) * (1.0 - MIN_SAVING)).then_some(best)
    }
}
