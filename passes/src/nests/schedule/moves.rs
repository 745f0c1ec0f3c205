//! Sinking, tiling, skewing and splitting. Each keeps the set of iterations, and none asks whether it is legal.

use super::{Kind, Level, Node};
use crate::analysis::dependence::distinct;
use crate::analysis::dependence::system::{Linear, Solver, System};
use crate::nests::model::Space;

/// Bounds with larger coefficients are given up, so that neither the forms nor the code overflow.
const MAX_COEFFICIENT: u64 = 1 << 16;
const MAX_BOUNDS: usize = 24;

/// Replaces each loop that `change` is given, inner ones first, by what it returns. Jammed loops are kept whole.
pub(super) fn rewrite(nodes: Vec<Node>, change: &mut impl FnMut(Level) -> Option<Vec<Node>>) -> Option<Vec<Node>> {
    let mut rewritten = Vec::new();
    for node in nodes {
        match node {
            Node::Loop(mut level) if !matches!(level.kind, Kind::Lanes | Kind::Unrolled { .. }) => {
                level.body = rewrite(level.body, change)?;
                rewritten.extend(change(level)?);
            }
            other => rewritten.push(other),
        }
    }
    Some(rewritten)
}

/// [`rewrite`] for the loops that count through `source`.
pub(super) fn rewrite_source(
    nodes: Vec<Node>,
    source: usize,
    mut change: impl FnMut(Level) -> Option<Vec<Node>>,
) -> Option<Vec<Node>> {
    rewrite(nodes, &mut |level| match level.kind {
        Kind::Counter if level.source == source => change(level),
        _ => Some(vec![Node::Loop(level)]),
    })
}

/// Moves `level` inside the loops in it that it `passes`, and those in them. The code between them gets copies of it.
pub(super) fn sink(mut level: Level, passes: &impl Fn(&Level) -> bool) -> Option<Vec<Node>> {
    let (mut sunk, mut staying) = (Vec::new(), Vec::new());
    let enclosed = |level: &Level, body: Vec<Node>| (!body.is_empty()).then(|| Node::Loop(level.around(body)));
    for node in std::mem::take(&mut level.body) {
        match node {
            Node::Loop(inner) if passes(&inner) => {
                sunk.extend(enclosed(&level, std::mem::take(&mut staying)));
                let both = [&level.bounds[..], &inner.bounds].concat();
                let (outer_bounds, bounds) = separate(both, inner.variable, level.variable)?;
                let body = sink(Level { bounds, ..level.around(inner.body) }, passes)?;
                sunk.push(Node::Loop(Level { bounds: outer_bounds, body, ..inner }));
            }
            other => staying.push(other),
        }
    }
    sunk.extend(enclosed(&level, staying));
    Some(sunk)
}

/// The bounds of two loops, one directly around the other, that run over the points of `rows`.
fn separate(rows: Vec<Linear>, outer: usize, inner: usize) -> Option<(Vec<Linear>, Vec<Linear>)> {
    let mut shadow = System(rows.clone());
    shadow.eliminate(inner);
    let naming = |rows: Vec<Linear>, variable| {
        let rows = distinct(rows.into_iter().filter(|row| row.coefficient(variable) != 0).collect());
        let is_small = rows.iter().flat_map(Linear::terms).all(|term| term.1.unsigned_abs() < MAX_COEFFICIENT);
        let has_side = |sign| rows.iter().any(|row| row.coefficient(variable).signum() == sign);
        (is_small && rows.len() <= MAX_BOUNDS && has_side(1) && has_side(-1)).then_some(rows)
    };
    naming(shadow.0, outer).zip(naming(rows, inner))
}

/// Cuts `level` into tiles of `size`. Returns the loop over the tiles, without a body, and the loop within a tile.
pub(super) fn cut(space: &Space, mut level: Level, size: i64, top: usize) -> Option<(Level, Level)> {
    let (counter, tile) = (Linear::variable(level.variable), space.width() + level.variable);
    let is_fixed = |origin: &Linear| origin.terms().all(|term| space.is_parameter(term.0));
    let origin = level.origin().filter(is_fixed).unwrap_or_default();
    level.substitute(level.variable, &(&(&origin + &counter) + &(&Linear::variable(tile) * size)));
    let within = [&-&counter + i128::from(size - 1), counter];
    let (tiles, bounds) = separate([&level.bounds[..], &within].concat(), tile, level.variable)?;
    let kind = Kind::Tiles { top };
    Some((
        Level { variable: tile, bounds: tiles, body: Vec::new(), source: level.source, kind },
        Level { bounds, ..level },
    ))
}

/// Adds `by`, a form in outer variables, to the variable of `level`.
pub(super) fn skew(level: &mut Level, by: &Linear) {
    level.substitute(level.variable, &(&Linear::variable(level.variable) - by));
}

/// Three loops: up to the iteration `at`, that one, and the rest.
pub(super) fn split(level: Level, at: &Linear) -> Vec<Node> {
    let past = &Linear::variable(level.variable) - at;
    let parts = [vec![&-&past + -1], vec![-&past, past.clone()], vec![&past + -1]];
    parts.map(|rows| Node::Loop(Level { bounds: [level.bounds.clone(), rows].concat(), ..level.clone() })).into()
}

/// Drops the bounds that others imply, where `context` holds.
pub(super) fn prune(nodes: &mut [Node], context: &mut Vec<Linear>, solver: &Solver) {
    for node in nodes {
        let Node::Loop(level) = node else { continue };
        let outer = context.len();
        // The simplest bounds are tried last, so that they stay.
        level.bounds.sort_by_key(|bound| bound.terms().count());
        for index in (0..level.bounds.len()).rev() {
            let bound = level.bounds.remove(index);
            let has_rival = level.side(bound.coefficient(level.variable).signum()).next().is_some();
            if !(has_rival && solver.implies(&[&context[..], &level.bounds].concat(), &bound)) {
                level.bounds.insert(index, bound);
            }
        }
        context.extend_from_slice(&level.bounds);
        prune(&mut level.body, context, solver);
        context.truncate(outer);
    }
}
