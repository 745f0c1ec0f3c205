//! Schedules of an affine nest: trees of loops over integer sets, with the model's statements as their leaves.
//!
//! A [`Recipe`] says which moves lead from the source's order to a schedule. The moves only
//! rearrange sets, and [`legality`] then decides whether the result keeps every dependence.

mod body;
mod cost;
mod emit;
mod extents;
mod jam;
mod legality;
mod moves;
mod recipe;
mod search;
mod storage;
#[cfg(test)]
mod tests;
mod traffic;

pub(super) use emit::emit;
pub(super) use extents::Extents;
pub(super) use recipe::Recipe;
pub(super) use search::{Freedom, Search};

use super::model::Model;
use crate::analysis::dependence::system::Linear;

/// A part of a schedule.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Loop(Level),
    Run(Instance),
}

/// A statement at one place in a schedule.
#[derive(Clone, Debug)]
pub(super) struct Instance {
    statement: usize,
    /// The counters of the source, in terms of the variables of the loops around it.
    counters: Vec<Linear>,
    /// The element of each cell's buffer that it uses.
    slots: Vec<(usize, Linear)>,
}

/// A loop of a schedule. Its variable rises through the integers for which no bound is negative.
#[derive(Clone, Debug)]
pub(super) struct Level {
    variable: usize,
    /// Each names the variable, and at least one bounds it on either side.
    bounds: Vec<Linear>,
    body: Vec<Node>,
    /// The loop of the source that it stems from.
    source: usize,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    /// The source's loop, or its part in one tile.
    Counter,
    /// Steps from tile to tile. The loops from depth `top` on go inside it.
    Tiles { top: usize },
    /// Steps from one whole strip of jammed iterations to the next.
    Strips(Box<Strips>),
    /// The iterations of one strip, where loops lie within them.
    Lanes,
    /// The iterations of one strip, as straight code.
    Unrolled { copies: i64 },
}

#[derive(Clone, Debug)]
struct Strips {
    factor: i64,
    /// The counter in the first iteration.
    origin: Linear,
    /// The loop as it was. It runs what the whole strips leave.
    rest: Level,
}

/// An instance, with the loops around it.
struct Placed<'s> {
    instance: &'s Instance,
    path: Vec<&'s Level>,
}

/// The order of the source.
fn original(model: &Model) -> Vec<Node> {
    let mut top = Vec::new();
    for (statement, code) in model.statements.iter().enumerate() {
        let mut nodes = &mut top;
        for (variable, &source) in code.loops.iter().enumerate() {
            if !matches!(nodes.last(), Some(Node::Loop(level)) if level.source == source) {
                let bounds = model.space.loops[source].bounds.to_vec();
                nodes.push(Node::Loop(Level { variable, bounds, body: Vec::new(), source, kind: Kind::Counter }));
            }
            let Some(Node::Loop(level)) = nodes.last_mut() else { unreachable!("a loop has just been put there") };
            nodes = &mut level.body;
        }
        let counters = (0..code.loops.len()).map(Linear::variable).collect();
        nodes.push(Node::Run(Instance { statement, counters, slots: Vec::new() }));
    }
    top
}

/// The instances in the order of the code. Those in what strips leave over are included only `with_rests`.
fn instances(nodes: &[Node], with_rests: bool) -> Vec<Placed<'_>> {
    fn visit<'s>(nodes: &'s [Node], with_rests: bool, path: &mut Vec<&'s Level>, found: &mut Vec<Placed<'s>>) {
        for node in nodes {
            match node {
                Node::Run(instance) => found.push(Placed { instance, path: path.clone() }),
                Node::Loop(level) => {
                    for level in [Some(level), level.rest().filter(|_| with_rests)].into_iter().flatten() {
                        path.push(level);
                        visit(&level.body, with_rests, path, found);
                        path.pop();
                    }
                }
            }
        }
    }
    let mut found = Vec::new();
    visit(nodes, with_rests, &mut Vec::new(), &mut found);
    found
}

impl Placed<'_> {
    /// The bounds of the loops around it.
    fn domain(&self) -> impl Iterator<Item = &Linear> {
        self.path.iter().flat_map(|level| &level.bounds)
    }

    /// How many loops it shares with `other`.
    fn common_depth(&self, other: &Self) -> usize {
        self.path.iter().zip(&other.path).take_while(|(ours, theirs)| std::ptr::eq(**ours, **theirs)).count()
    }
}

impl Node {
    /// The loop that this is, unless it becomes straight code.
    fn rolled(&self) -> Option<&Level> {
        match self {
            Self::Loop(level) if !matches!(level.kind, Kind::Unrolled { .. }) => Some(level),
            _ => None,
        }
    }

    /// Puts `form` in the place of `variable` throughout. Nothing here has been jammed by that variable's loop.
    fn substitute(&mut self, variable: usize, form: &Linear) {
        match self {
            Self::Run(instance) => instance.counters.iter_mut().for_each(|it| *it = it.with(variable, form)),
            Self::Loop(level) => level.substitute(variable, form),
        }
    }
}

impl Level {
    fn substitute(&mut self, variable: usize, form: &Linear) {
        self.bounds.iter_mut().for_each(|bound| *bound = bound.with(variable, form).tightened());
        self.body.iter_mut().for_each(|node| node.substitute(variable, form));
    }

    /// The same loop around other code.
    fn around(&self, body: Vec<Node>) -> Self {
        Self {
            variable: self.variable,
            bounds: self.bounds.clone(),
            body,
            source: self.source,
            kind: self.kind.clone(),
        }
    }

    fn rest(&self) -> Option<&Self> {
        match &self.kind {
            Kind::Strips(strips) => Some(&strips.rest),
            _ => None,
        }
    }

    /// Whether it becomes an innermost loop.
    fn is_leaf(&self) -> bool {
        !matches!(self.kind, Kind::Unrolled { .. }) && self.body.iter().all(|node| node.rolled().is_none())
    }

    /// The lower bounds for a `sign` of 1, and the upper ones for -1.
    fn side(&self, sign: i64) -> impl Iterator<Item = &Linear> {
        self.bounds.iter().filter(move |bound| bound.coefficient(self.variable).signum() == sign)
    }

    /// The first value of the variable, if one form gives it.
    fn origin(&self) -> Option<Linear> {
        let [lower] = self.side(1).collect::<Vec<_>>()[..] else { return None };
        (lower.coefficient(self.variable) == 1).then(|| -&lower.without(self.variable))
    }

    /// The first value of the variable and the one past its last, at `point`.
    fn range(&self, point: &[i64]) -> (i64, i64) {
        let solve = |bound: &Linear| {
            let coefficient = bound.coefficient(self.variable);
            bound.at(point).wrapping_sub(coefficient.wrapping_mul(point[self.variable])).div_euclid(coefficient.abs())
        };
        let (first, last) = (self.side(1).map(|bound| -solve(bound)).max(), self.side(-1).map(solve).min());
        (first.unwrap_or(0), last.map_or(0, |last| last + 1))
    }
}
