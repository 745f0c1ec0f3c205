//! Whether a schedule keeps every dependence: the set of the pairs that it reverses must be empty.

use super::{Node, Placed, instances};
use crate::analysis::dependence::system::{Linear, Solver, System};
use crate::nests::model::{Dependence, Model, Space};

/// What whole strips leave over keeps the order from before it was jammed, so that schedule must pass as well.
pub(super) fn keeps_dependences(model: &Model, nodes: &[Node], solver: &Solver) -> bool {
    let placed = instances(nodes, false);
    let of = |statement| placed.iter().enumerate().filter(move |entry| entry.1.instance.statement == statement);
    model.dependences.iter().all(|dependence| {
        let mut pairs = of(dependence.source).flat_map(|source| of(dependence.sink).map(move |sink| (source, sink)));
        pairs.all(|(source, sink)| keeps(&model.space, dependence, [source.1, sink.1], source.0 <= sink.0, solver))
    })
}

/// `is_in_order` says whether the source's code comes first.
fn keeps(
    space: &Space,
    dependence: &Dependence,
    [source, sink]: [&Placed<'_>; 2],
    is_in_order: bool,
    solver: &Solver,
) -> bool {
    let common = source.common_depth(sink);
    if common == 0 && is_in_order {
        return true;
    }
    let sink_counters: Vec<Linear> = sink.instance.counters.iter().map(|counter| space.second(counter)).collect();
    let counter = |variable: usize| match variable.checked_sub(space.variables()) {
        Some(depth) => sink_counters.get(depth),
        None => source.instance.counters.get(variable),
    };
    let pairs = dependence.rows.iter().map(|row| row.substituted(counter));
    let domains = source.domain().cloned().chain(sink.domain().map(|bound| space.second(bound)));
    let mut rows: Vec<Linear> = pairs.chain(domains).chain(space.context.iter().cloned()).collect();
    for level in &source.path[..common] {
        let distance = space.distance(level.variable);
        if !rows.contains(&distance) && !solver.implies(&rows, &distance) {
            return false;
        }
        if rows.contains(&(&distance + -1)) {
            return true;
        }
        rows.extend([-&distance, distance]);
    }
    is_in_order || solver.is_empty(System(rows))
}
