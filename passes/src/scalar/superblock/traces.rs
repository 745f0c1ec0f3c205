//! Trace selection on the weighted CFG: from the hottest block that is in no trace yet, along the likeliest edges in
//! both directions.

use crate::paths::Trail;
use crate::scalar::cfg::Shape;
use crate::scalar::cfg::copies::Flow;
use hopt_ir::{Block, Edge, EntityMap, Function};

/// The most edges that a trace grows by in each direction.
const MAX_LENGTH: usize = 24;

/// A path without cycles. Only its first block may be a loop header.
pub(crate) struct Trace {
    pub(crate) edges: Vec<Edge>,
}

/// Gives one trace after the other, hottest first. The function may change in between.
pub(super) struct Selector<'a> {
    shape: &'a Shape,
    min_share: f64,
    min_frequency: f64,
    /// The hottest is last.
    seeds: Vec<Block>,
    is_taken: EntityMap<Block, bool>,
}

impl<'a> Selector<'a> {
    pub(super) fn new(shape: &'a Shape, flow: &Flow, min_share: f64, min_frequency: f64) -> Self {
        let mut seeds: Vec<Block> =
            shape.order.iter().rev().copied().filter(|&block| flow.block(block) >= min_frequency).collect();
        seeds.sort_by(|&first, &second| flow.block(first).total_cmp(&flow.block(second)));
        Self { shape, min_share, min_frequency, seeds, is_taken: EntityMap::default() }
    }

    pub(super) fn next(&mut self, func: &Function, flow: &Flow) -> Option<Trace> {
        let seed = std::iter::from_fn(|| self.seeds.pop()).find(|&seed| !self.is_taken[seed])?;
        self.is_taken[seed] = true;
        let mut edges = self.grow_backward(func, flow, seed);
        self.grow_forward(func, flow, seed, &mut edges);
        Some(Trace { edges })
    }

    /// It ends with the edge from another trace, whose condition is worth knowing.
    fn grow_backward(&mut self, func: &Function, flow: &Flow, seed: Block) -> Vec<Edge> {
        let (mut edges, mut block) = (Vec::<Edge>::new(), seed);
        while edges.len() < MAX_LENGTH
            && !self.shape.is_header[block]
            && let Some(edge) = self.likeliest(func, flow, func.predecessors(block).iter().copied(), 0.0)
        {
            edges.push(edge);
            block = func.source(edge);
            if std::mem::replace(&mut self.is_taken[block], true) {
                break;
            }
        }
        edges.reverse();
        edges
    }

    /// It runs on through other traces, of whose blocks it may get copies of its own.
    fn grow_forward(&mut self, func: &Function, flow: &Flow, mut block: Block, edges: &mut Vec<Edge>) {
        let mut trail = Trail::default();
        edges.iter().for_each(|&edge| trail.take(func, edge));
        for _ in 0..MAX_LENGTH {
            // Paths know where those that came this way go next. Weights only know where all go.
            let next = match trail.likeliest(func, block) {
                Some((edge, share)) => (share >= self.min_share).then_some(edge),
                None => self.likeliest(func, flow, func.edges(block), self.min_share * flow.block(block)),
            };
            let Some(edge) = next.filter(|&edge| !self.shape.is_header[func.target(edge)]) else { return };
            trail.take(func, edge);
            edges.push(edge);
            block = func.target(edge);
            self.is_taken[block] = true;
        }
    }

    /// The most frequent of `edges`, if it is hot and taken at least `floor` times in a call.
    fn likeliest(&self, func: &Function, flow: &Flow, edges: impl Iterator<Item = Edge>, floor: f64) -> Option<Edge> {
        // The frequency of one edge costs a look at all its siblings.
        const MAX_EDGES: usize = 64;
        let narrow = edges.take(MAX_EDGES).filter(|edge| func.edges_of(edge.op).len() <= MAX_EDGES);
        let (edge, frequency) = narrow.map(|edge| (edge, flow.edge(func, edge))).max_by(|a, b| a.1.total_cmp(&b.1))?;
        (frequency >= floor.max(self.min_frequency)).then_some(edge)
    }
}
