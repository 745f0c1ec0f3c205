//! How likely each edge of a terminator is: from its weights, or else from a static estimate.

use super::{Dominators, Loops};
use crate::{Attr, Block, Edge, EntityMap, FloatPredicate, Function, IntPredicate, Opcode};
use smallvec::SmallVec;

/// How much likelier an edge is than one that leaves a loop.
const STAY_IN_LOOP: f64 = 15.0;
/// How much likelier an edge is than one that ends the program.
const STAY_ALIVE: f64 = 1e6;
/// How much likelier two values are to differ than to be equal, and a number to be positive than negative.
const USUAL_COMPARISON: f64 = 5.0 / 3.0;

pub(super) struct Estimator<'a> {
    func: &'a Function,
    loops: &'a Loops,
    /// The blocks from which every path ends in `unreachable` or `trap`, as after a call of `abort`.
    doomed: EntityMap<Block, bool>,
}

impl<'a> Estimator<'a> {
    pub(super) fn new(func: &'a Function, dominators: &Dominators, loops: &'a Loops) -> Self {
        let mut doomed = EntityMap::default();
        for &block in dominators.reverse_postorder().iter().rev() {
            doomed[block] = match func.opcode(func.terminator(block)) {
                Opcode::Unreachable | Opcode::Trap => true,
                _ => func.successors(block).len() != 0 && func.successors(block).all(|next| doomed[next]),
            };
        }
        Self { func, loops, doomed }
    }

    /// The probabilities of the edges that leave `block`.
    pub(super) fn probabilities(&self, block: Block) -> SmallVec<[f64; 2]> {
        let edges = self.func.edges(block);
        let measured: Option<SmallVec<[f64; 2]>> =
            edges.clone().map(|edge| Some(self.func.weight(edge)? as f64)).collect();
        let mut weights = measured
            .filter(|weights| weights.iter().any(|&weight| weight > 0.0))
            .unwrap_or_else(|| edges.map(|edge| self.estimate(block, edge)).collect());
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        weights
    }

    fn estimate(&self, block: Block, edge: Edge) -> f64 {
        let target = self.func.target(edge);
        let leaves_loop = self.loops.loop_of(block).is_some_and(|lp| !self.loops.contains(lp, target));
        if self.doomed[target] {
            1.0 / STAY_ALIVE
        } else if leaves_loop {
            1.0 / STAY_IN_LOOP
        } else if self.usual_outcome(edge) == Some(edge.index == 0) {
            USUAL_COMPARISON
        } else {
            1.0
        }
    }

    /// What the condition of a branch usually is.
    fn usual_outcome(&self, edge: Edge) -> Option<bool> {
        let func = self.func;
        let branch = Some(edge.op).filter(|&op| func.opcode(op) == Opcode::Branch)?;
        let compare = func.def_op(func.operand(branch, 0))?;
        let against_zero = || func.as_bits(func.operand(compare, 1)) == Some(0);
        match *func.attr(compare) {
            Attr::IntPredicate(IntPredicate::Eq) | Attr::FloatPredicate(FloatPredicate::Oeq | FloatPredicate::Uno) => {
                Some(false)
            }
            Attr::IntPredicate(IntPredicate::Ne) | Attr::FloatPredicate(FloatPredicate::Une | FloatPredicate::Ord) => {
                Some(true)
            }
            Attr::IntPredicate(IntPredicate::Slt | IntPredicate::Sle) if against_zero() => Some(false),
            Attr::IntPredicate(IntPredicate::Sgt | IntPredicate::Sge) if against_zero() => Some(true),
            _ => None,
        }
    }
}
