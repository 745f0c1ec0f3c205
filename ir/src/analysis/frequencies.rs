//! How often each block runs.
//!
//! Probability flows through each loop once, inner loops first. What comes back to the header gives
//! the loop's iterations, and the loop then acts as a single block within its parent.

use super::probabilities::Estimator;
use super::{Dominators, Loop, Loops};
use crate::{Block, Edge, Entity, EntityMap, Function, Op, Opcode};

/// The iterations assumed of a loop that is never left.
const ENDLESS: f64 = 1e6;
/// The iterations assumed of a `for` or `while` without a histogram.
const STRUCTURED_ITERATIONS: f64 = 16.0;
/// The times that flow is sent around a cycle that is not a loop.
const CYCLE_PASSES: usize = 16;
/// Deep nests would otherwise overflow.
const CEILING: f64 = 1e100;
/// Without a profile, a block is cold below this frequency.
const RARE: f64 = 1e-3;

/// The expected executions of each block and edge in one call of the function.
#[derive(Clone, Debug)]
pub struct Frequencies {
    blocks: EntityMap<Block, f64>,
    /// Where the edges of each terminator start in `probabilities`.
    first_edge: EntityMap<Op, Option<u32>>,
    probabilities: Vec<f64>,
    iterations: Vec<f64>,
    entry_count: Option<u64>,
}

impl Frequencies {
    /// Analyses `func`, by its weights where it has them and by static estimates elsewhere.
    pub fn new(func: &Function, dominators: &Dominators, loops: &Loops) -> Self {
        let mut this = Self {
            blocks: EntityMap::with_capacity(func.block_capacity()),
            first_edge: EntityMap::with_capacity(func.op_capacity()),
            probabilities: Vec::with_capacity(2 * func.block_count()),
            iterations: vec![1.0; loops.iter().len()],
            entry_count: func.entry_count(),
        };
        let estimator = Estimator::new(func, dominators, loops);
        // The blocks directly in each loop, with the headers of its children; the last list is for no loop.
        let mut members = vec![Vec::new(); loops.iter().len() + 1];
        for &block in dominators.reverse_postorder() {
            this.first_edge[func.terminator(block)] = Some(this.probabilities.len() as u32);
            estimator.append_probabilities(block, &mut this.probabilities);
            let around = loops.headed_by(block).map_or(loops.loop_of(block), |lp| loops.parent(lp));
            members[around.map_or(loops.iter().len(), Loop::index)].push(block);
        }
        let arriving = EntityMap::with_capacity(func.block_capacity());
        let mut flow = Flow { func, loops, arriving, exits: vec![Vec::new(); loops.iter().len()] };
        for lp in loops.iter().rev() {
            this.iterations[lp.index()] = flow.through_loop(&this, lp, &members[lp.index()]);
        }
        flow.arriving[func.entry()] = 1.0;
        flow.through_members(&this, None, &members[loops.iter().len()]);

        for &block in dominators.reverse_postorder() {
            let headed = loops.headed_by(block);
            let around = headed.map_or(loops.loop_of(block), |lp| loops.parent(lp));
            let scale = around.map_or(1.0, |lp| this.blocks[loops.header(lp)]);
            this.blocks[block] =
                (flow.arriving[block] * scale * headed.map_or(1.0, |lp| this.iterations(lp))).min(CEILING);
        }
        this.follow_other_cycles(func, dominators, loops);
        this
    }

    /// Sends the flow around the cycles that are not loops a few more times. Otherwise it ends at their edges back, and
    /// all that follows them looks cold.
    fn follow_other_cycles(&mut self, func: &Function, dominators: &Dominators, loops: &Loops) {
        let order = dominators.reverse_postorder();
        let entries = |block: Block| {
            let is_entry = move |edge: &&Edge| !dominators.dominates(block, func.source(**edge));
            func.predecessors(block).iter().filter(|edge| dominators.is_reachable(func.source(**edge))).filter(is_entry)
        };
        let closes_cycle = |&block: &Block| {
            let mut later =
                func.predecessor_blocks(block).filter(|&from| dominators.rank(from) > dominators.rank(block));
            func.predecessors(block).len() > 1 && later.any(|from| !dominators.dominates(block, from))
        };
        if func.has_regions() || !order.iter().any(closes_cycle) {
            return;
        }
        let mut sources: Vec<(Block, f64)> = Vec::new();
        let equation = |&block: &Block| {
            let first = sources.len();
            sources.extend(entries(block).map(|&edge| (func.source(edge), self.probability(edge))));
            (block, first..sources.len(), loops.headed_by(block).map_or(1.0, |lp| self.iterations(lp)))
        };
        let equations: Vec<_> = order[1..].iter().map(equation).collect();
        for (block, terms, iterations) in (0..CYCLE_PASSES).flat_map(|_| &equations) {
            let arriving: f64 = sources[terms.clone()].iter().map(|&(from, share)| self.blocks[from] * share).sum();
            self.blocks[*block] = (arriving * iterations).min(CEILING);
        }
    }

    /// How often `block` runs in one call.
    #[inline]
    pub fn block(&self, block: Block) -> f64 {
        self.blocks[block]
    }

    /// How often `edge` is taken in one call.
    #[inline]
    pub fn edge(&self, func: &Function, edge: Edge) -> f64 {
        self.block(func.source(edge)) * self.probability(edge)
    }

    /// The chance that the terminator of `edge` takes it.
    #[inline]
    pub fn probability(&self, edge: Edge) -> f64 {
        self.first_edge[edge.op].map_or(0.0, |first| self.probabilities[(first + edge.index) as usize])
    }

    /// How often the header of `lp` runs for each entry: one more than its mean count.
    #[inline]
    pub fn iterations(&self, lp: Loop) -> f64 {
        self.iterations[lp.index()]
    }

    /// How often training ran `block`; none without a profile.
    #[inline]
    pub fn count(&self, block: Block) -> Option<f64> {
        self.entry_count.map(|calls| calls as f64 * self.block(block))
    }

    /// Whether training called the function and never ran `block`, or else whether it looks like a path that is hardly taken.
    pub fn is_cold(&self, block: Block) -> bool {
        match self.entry_count {
            Some(calls @ 1..) => calls as f64 * self.block(block) < 0.25,
            _ => self.block(block) < RARE,
        }
    }
}

struct Flow<'a> {
    func: &'a Function,
    loops: &'a Loops,
    /// What reaches each block, for one pass through the header of the loop around it.
    arriving: EntityMap<Block, f64>,
    /// Where each finished loop sends its entries.
    exits: Vec<Vec<(Block, f64)>>,
}

impl Flow<'_> {
    /// Returns the iterations of `lp`.
    fn through_loop(&mut self, known: &Frequencies, lp: Loop, members: &[Block]) -> f64 {
        let header = self.loops.header(lp);
        let mut returning = self.leave_block(known, Some(lp), header, 1.0);
        if let Some(op) = self.loops.op(lp) {
            self.func.regions(op)[1..].iter().for_each(|&region| self.arriving[self.func.region_entry(region)] = 1.0);
            self.through_members(known, Some(lp), members);
            let trips = self.func.loop_attrs(header).and_then(|attrs| attrs.trips.as_ref());
            return trips.map_or(STRUCTURED_ITERATIONS, |trips| trips.mean());
        }
        returning += self.through_members(known, Some(lp), members);
        let exits = &mut self.exits[lp.index()];
        let leaving: f64 = exits.iter().map(|exit| exit.1).sum();
        let ways = exits.len() as f64;
        exits.iter_mut().for_each(|exit| exit.1 = if leaving > 0.0 { exit.1 / leaving } else { 1.0 / ways });
        if leaving > 0.0 { (1.0 + returning / leaving).min(CEILING) } else { ENDLESS }
    }

    /// Returns what comes back to the header of `lp`.
    fn through_members(&mut self, known: &Frequencies, lp: Option<Loop>, members: &[Block]) -> f64 {
        let mut returning = 0.0;
        for &block in members {
            let amount = self.arriving[block];
            let Some(inner) = self.loops.headed_by(block) else {
                returning += self.leave_block(known, lp, block, amount);
                continue;
            };
            for (target, share) in std::mem::take(&mut self.exits[inner.index()]) {
                returning += self.send(lp, target, amount * share);
            }
        }
        returning
    }

    fn leave_block(&mut self, known: &Frequencies, lp: Option<Loop>, block: Block, amount: f64) -> f64 {
        let func = self.func;
        for region in func.nested_regions(block) {
            let is_arm = func.region_owner(region).is_some_and(|op| func.opcode(op) == Opcode::If);
            let entry = func.region_entry(region);
            if is_arm || self.loops.headed_by(entry).is_some() {
                self.arriving[entry] = if is_arm { amount / 2.0 } else { amount };
            }
        }
        func.edges(block).map(|edge| self.send(lp, func.target(edge), amount * known.probability(edge))).sum()
    }

    /// Returns `amount` if it goes back to the header. In a cycle that is not a loop, each block is passed once.
    fn send(&mut self, lp: Option<Loop>, target: Block, amount: f64) -> f64 {
        match lp {
            Some(lp) if target == self.loops.header(lp) => return amount,
            Some(lp) if !self.loops.contains(lp, target) => self.exits[lp.index()].push((target, amount)),
            _ => self.arriving[target] += amount,
        }
        0.0
    }
}
