//! Room for the cells. When a loop moves into the life of a cell, each of its iterations needs an element of its own.

use super::{Level, Node, Placed, instances};
use crate::analysis::dependence::system::{Linear, System};
use crate::nests::model::Model;

/// The stack that the buffers of one nest may take.
const MAX_BYTES: i64 = 16 << 10;

/// Gives the instances their slots, and returns the elements of each cell's buffer. None if they have no small bound.
pub(super) fn allocate(model: &Model, nodes: &mut [Node]) -> Option<Vec<i64>> {
    let placed = instances(nodes, true);
    let mut slots = vec![Vec::new(); placed.len()];
    let mut elements = vec![1; model.cells.len()];
    for (cell, elements) in elements.iter_mut().enumerate() {
        let touches =
            |placed: &Placed<'_>| model.references_of(placed.instance.statement).any(|it| it.1.cell() == Some(cell));
        let users: Vec<usize> = (0..placed.len()).filter(|&index| touches(&placed[index])).collect();
        for (depth, group) in lives(&placed, &users) {
            let members: Vec<&Placed<'_>> = group.iter().map(|&index| &placed[index]).collect();
            let (forms, size) = lay_out(model, &members, depth, model.cells[cell].depth)?;
            group.into_iter().zip(forms).for_each(|(index, slot)| slots[index].push((cell, slot)));
            *elements = size.max(*elements);
        }
    }
    let bytes = elements.iter().zip(&model.cells).map(|(elements, cell)| elements * cell.ty.bytes() as i64);
    (bytes.sum::<i64>() <= MAX_BYTES).then_some(())?;
    assign(nodes, &mut slots.into_iter());
    Some(elements)
}

/// Groups the users of a cell by the loop within one iteration of which each of its values lives, and gives its depth.
///
/// That is the innermost loop that holds all the statements that use it, unless other users lie just outside.
fn lives(placed: &[Placed<'_>], users: &[usize]) -> Vec<(usize, Vec<usize>)> {
    let holds_all = |&(user, depth): &(usize, usize)| {
        let has_copy = |&other: &usize| {
            let is_inside = |&copy: &usize| placed[copy].common_depth(&placed[user]) >= depth;
            users
                .iter()
                .filter(|&&copy| placed[copy].instance.statement == placed[other].instance.statement)
                .any(is_inside)
        };
        users.iter().all(has_copy)
    };
    let own = |&user: &usize| (0..=placed[user].path.len()).rev().map(|depth| (user, depth)).find(holds_all);
    let mut scopes: Vec<(usize, usize)> = users.iter().filter_map(own).collect();
    scopes.sort_by_key(|scope| scope.1);
    let mut groups: Vec<(usize, Vec<usize>)> = Vec::new();
    for (user, depth) in scopes {
        match groups.iter_mut().find(|(outer, group)| placed[group[0]].common_depth(&placed[user]) >= *outer) {
            Some((_, group)) => group.push(user),
            None => groups.push((depth, vec![user])),
        }
    }
    groups
}

/// The slot of each member, and how many there are, for a cell that `counters` tell apart and that lives in `depth` loops.
fn lay_out(model: &Model, members: &[&Placed<'_>], depth: usize, counters: usize) -> Option<(Vec<Linear>, i64)> {
    let scope = &members[0].path[..depth];
    let is_fixed =
        |variable| model.space.is_parameter(variable) || scope.iter().any(|level| level.variable == variable);
    let (mut slots, mut size) = (vec![Linear::default(); members.len()], 1);
    // The counter that moves fastest gets adjacent elements.
    let mut order: Vec<usize> = (0..counters).collect();
    let deepest = members.iter().max_by_key(|member| member.path.len())?;
    let moves = |counter: usize, level: &Level| {
        let is_rolled = !matches!(level.kind, super::Kind::Unrolled { .. });
        is_rolled && deepest.instance.counters[counter].coefficient(level.variable) != 0
    };
    order.sort_by_key(|&counter| std::cmp::Reverse(deepest.path.iter().rposition(|level| moves(counter, level))));
    for counter in order {
        let origin =
            members[0].instance.counters[counter].renumbered(|variable| is_fixed(variable).then_some(variable));
        let offsets: Vec<Linear> = members.iter().map(|member| &member.instance.counters[counter] - &origin).collect();
        let range = |(member, offset): (&&Placed<'_>, &Linear)| match offset.as_constant() {
            Some(constant) => Some((constant, constant)),
            None => System(member.domain().chain(&model.space.context).cloned().collect()).range(offset),
        };
        let ranges = members.iter().zip(&offsets).filter_map(range);
        let (low, high) = ranges.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or_default();
        let extent = high.checked_sub(low).filter(|&span| span < i128::from(MAX_BYTES / size))? as i64 + 1;
        if extent > 1 {
            slots.iter_mut().zip(&offsets).for_each(|(slot, offset)| *slot = &*slot + &(&(offset + -low) * size));
            size *= extent;
        }
    }
    Some((slots, size))
}

/// Hands out `slots` in the order of [`instances`].
fn assign(nodes: &mut [Node], slots: &mut impl Iterator<Item = Vec<(usize, Linear)>>) {
    for node in nodes {
        match node {
            Node::Run(instance) => instance.slots = slots.next().expect("each instance has its slots"),
            Node::Loop(level) => {
                assign(&mut level.body, slots);
                if let super::Kind::Strips(strips) = &mut level.kind {
                    assign(&mut strips.rest.body, slots);
                }
            }
        }
    }
}
