//! Unroll and jam: the iterations of a strip of an outer loop go through the inner loops together.
//!
//! Where the range of an inner loop differs between them, they share the part that they all have.
//! Each runs what comes before and after that part alone, next to its own statements. So a
//! triangular solve keeps its order: only the short ends wait for one another.

use super::{Kind, Level, Node, Strips, instances};
use crate::analysis::dependence::system::Linear;
use crate::nests::model::Space;

/// None if the loop has no single first iteration, or holds one that is jammed already.
pub(super) fn jam(space: &Space, level: Level, factor: i64) -> Option<Level> {
    let holds_strips = instances(&level.body, false).iter().flat_map(|it| &it.path).any(|inner| inner.rest().is_some());
    let origin = level.origin().filter(|_| !holds_strips)?;
    let (lane, strip) = (level.variable, space.width() + space.depth + level.variable);
    let first = &origin + &(&Linear::variable(strip) * factor);
    let fits = level.side(-1).map(|upper| upper.with(lane, &(&first + i128::from(factor - 1))).tightened());
    let bounds = fits.chain([Linear::variable(strip)]).collect();
    let mut body = level.body.clone();
    body.iter_mut().for_each(|node| node.substitute(lane, &(&first + &Linear::variable(lane))));
    let body = Jam { lane, factor, source: level.source }.nodes(body)?;
    let source = level.source;
    Some(Level {
        variable: strip,
        bounds,
        body,
        source,
        kind: Kind::Strips(Box::new(Strips { factor, origin, rest: level })),
    })
}

struct Jam {
    /// The variable that tells the iterations of a strip apart.
    lane: usize,
    factor: i64,
    source: usize,
}

impl Jam {
    fn nodes(&self, nodes: Vec<Node>) -> Option<Vec<Node>> {
        let (mut jammed, mut alone) = (Vec::new(), Vec::new());
        for node in nodes {
            let Some(inner) = node.rolled() else {
                alone.push(node);
                continue;
            };
            let [lower, upper] = [1, -1].map(|sign| self.shared_bound(inner, sign));
            let (lower, upper) = (lower?, upper?);
            let part = |more: Vec<Linear>| {
                Node::Loop(Level { bounds: [inner.bounds.clone(), more].concat(), ..inner.clone() })
            };
            alone.extend(lower.as_ref().map(|lower| part(vec![&-lower + -1])));
            jammed.extend(self.lanes(std::mem::take(&mut alone)));
            let fixed = inner.bounds.iter().filter(|bound| bound.coefficient(self.lane) == 0);
            let bounds = fixed.chain(&lower).chain(&upper).cloned().collect();
            jammed.push(Node::Loop(Level { bounds, ..inner.around(self.nodes(inner.body.clone())?) }));
            alone.extend(upper.map(|upper| part(lower.into_iter().chain([&-&upper + -1]).collect())));
        }
        jammed.extend(self.lanes(alone));
        Some(jammed)
    }

    /// If a bound on this side differs between the lanes, its tightest case. None if several do.
    fn shared_bound(&self, inner: &Level, sign: i64) -> Option<Option<Linear>> {
        let mut varying = inner.side(sign).filter(|bound| bound.coefficient(self.lane) != 0);
        let Some(bound) = varying.next() else { return Some(None) };
        let tightest = if bound.coefficient(self.lane) > 0 { 0 } else { self.factor - 1 };
        varying.next().is_none().then(|| Some(bound.with(self.lane, &Linear::constant(tightest.into())).tightened()))
    }

    /// `body` once for each lane.
    fn lanes(&self, body: Vec<Node>) -> Option<Node> {
        let lane = Linear::variable(self.lane);
        let bounds = vec![&-&lane + i128::from(self.factor - 1), lane];
        let has_loops = body.iter().any(|node| node.rolled().is_some());
        let kind = if has_loops { Kind::Lanes } else { Kind::Unrolled { copies: self.factor } };
        (!body.is_empty()).then_some(Node::Loop(Level { variable: self.lane, bounds, body, source: self.source, kind }))
    }
}
