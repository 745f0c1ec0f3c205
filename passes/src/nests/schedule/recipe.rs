//! The moves that make a schedule, as a small value that a search can vary.

use super::moves::{cut, prune, rewrite, rewrite_source, sink, skew, split};
use super::{Kind, Level, Node, jam, original};
use crate::analysis::dependence::system::{Linear, Solver};
use crate::nests::model::Model;
use hopt_ir::Function;

/// Each move names a loop of the source. They are made in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    /// Loops that are cut in three at one iteration.
    pub(super) splits: Vec<(usize, Linear)>,
    /// Loops to whose counters a form in the outer ones is added.
    pub(super) skews: Vec<(usize, Linear)>,
    pub(super) tiles: Vec<Tile>,
    /// Loops that become innermost, one after the other.
    pub(crate) sinks: Vec<usize>,
    /// Loops that are unrolled and jammed, with their factors.
    pub(super) jams: Vec<(usize, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tile {
    pub(super) source: usize,
    pub(super) size: i64,
    /// The depth of the outermost loop that goes inside the loop over these tiles.
    pub(super) top: usize,
}

impl Recipe {
    /// The schedule before any jamming. None if a move cannot be made.
    pub(super) fn order(&self, model: &Model, solver: &Solver) -> Option<Vec<Node>> {
        let (space, mut nodes) = (&model.space, original(model));
        for (source, at) in &self.splits {
            nodes = rewrite_source(nodes, *source, |level| Some(split(level, at)))?;
        }
        for (source, by) in &self.skews {
            nodes = rewrite_source(nodes, *source, |mut level| {
                skew(&mut level, by);
                Some(vec![Node::Loop(level)])
            })?;
        }
        nodes = rewrite(nodes, &mut |level| {
            let depth = level.variable;
            let goes_inside = |inner: &Level| matches!(inner.kind, Kind::Tiles { top } if top <= depth);
            let Some(tile) = self.tiles.iter().find(|tile| tile.source == level.source) else {
                return sink(level, &goes_inside);
            };
            let (tiles, within) = cut(space, level, tile.size, tile.top)?;
            Some(vec![Node::Loop(Level { body: sink(within, &goes_inside)?, ..tiles })])
        })?;
        for &source in &self.sinks {
            prune(&mut nodes, &mut space.context.clone(), solver);
            nodes = rewrite_source(nodes, source, |level| sink(level, &|_| true))?;
        }
        prune(&mut nodes, &mut space.context.clone(), solver);
        Some(nodes)
    }

    /// The moves in words.
    pub(crate) fn describe(&self, model: &Model, func: &Function) -> String {
        let name = |source: usize| {
            let view = model.space.loops[source].view;
            let line = func.loop_attrs(view.body).and_then(|attrs| func.position(attrs.loc)).map(|place| place.line);
            line.map_or(format!("loop {}", source + 1), |line| format!("the loop at line {line}"))
        };
        let splits = self.splits.iter().map(|split| format!("split {} at one iteration", name(split.0)));
        let skews = self.skews.iter().map(|skew| format!("skewed {}", name(skew.0)));
        let tiles = self.tiles.iter().map(|tile| format!("tiled {} by {}", name(tile.source), tile.size));
        let sinks = self.sinks.iter().map(|&source| format!("moved {} innermost", name(source)));
        let jams =
            self.jams.iter().map(|&(source, factor)| format!("unrolled and jammed {} by {factor}", name(source)));
        splits.chain(skews).chain(tiles).chain(sinks).chain(jams).collect::<Vec<_>>().join(", ")
    }
}

/// Jams the loops of `source` that hold other loops. None if there are none, or one of them cannot be jammed.
pub(super) fn jam_source(
    model: &Model,
    nodes: Vec<Node>,
    (source, factor): (usize, i64),
    solver: &Solver,
) -> Option<Vec<Node>> {
    let mut is_jammed = false;
    let mut nodes = rewrite_source(nodes, source, |level| {
        is_jammed |= !level.is_leaf();
        Some(vec![Node::Loop(if level.is_leaf() { level } else { jam::jam(&model.space, level, factor)? })])
    })?;
    is_jammed.then_some(())?;
    prune(&mut nodes, &mut model.space.context.clone(), solver);
    Some(nodes)
}
