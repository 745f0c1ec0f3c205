//! How likely each edge of a terminator is: from its weights, or else from a static estimate.

use super::{Dominators, Loops};
use crate::{Attr, Block, Edge, EntityMap, FloatPredicate, Function, IntPredicate, Opcode};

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
        let mut doomed = EntityMap::with_capacity(func.block_capacity());
        for &block in dominators.reverse_postorder().iter().rev() {
            doomed[block] = match func.opcode(func.terminator(block)) {
                Opcode::Unreachable | Opcode::Trap => true,
                _ => func.successors(block).len() != 0 && func.successors(block).all(|next| doomed[next]),
            };
        }
        Self { func, loops, doomed }
    }

    /// Adds the probabilities of the edges that leave `block` to `all`.
    pub(super) fn append_probabilities(&self, block: Block, all: &mut Vec<f64>) {
        let (edges, start) = (self.func.edges(block), all.len());
        if edges.len() == 1 {
            return all.push(1.0);
        }
        all.extend(edges.clone().map_while(|edge| Some(self.func.weight(edge)? as f64)));
        if all.len() - start != edges.len() || all[start..].iter().all(|&weight| weight == 0.0) {
            all.truncate(start);
            all.extend(edges.map(|edge| self.estimate(block, edge)));
        }
        let total: f64 = all[start..].iter().sum();
        all[start..].iter_mut().for_each(|weight| *weight /= total);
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
