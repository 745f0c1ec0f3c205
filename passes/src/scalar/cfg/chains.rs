//! Merges consecutive tests of one value against constants into a range check or a `switch`.

use super::branches::{Route, are_alike, cases, is_within, replace_by_switch, replace_terminator};
use super::{Focus, Shape};
use crate::Context;
use crate::scalar::conditions::comparison;
use crate::scalar::range::{Range, is_tracked};
use hopt_ir::{Attr, Block, Builder, Edge, Function, IntPredicate, Op, Opcode, Value};

/// The fewest comparisons that become a `switch`.
const MIN_CASES: usize = 4;

pub(super) fn merge_tests(func: &mut Function, cx: &Context<'_>, focus: &Focus) {
    for &block in &cx.analysis::<Shape>(func).order {
        if focus.covers(func, block) && form_switch(func, block).is_none() {
            func.edges(block).take(2).find_map(|onward| form_range_check(func, onward));
        }
    }
}

/// The terminator of the target of `edge`, if nothing else leads there and the block holds only its test.
fn lone_test(func: &Function, edge: Edge) -> Option<Op> {
    let block = Some(func.target(edge)).filter(|&block| func.predecessors(block).len() == 1)?;
    let last = Some(func.terminator(block)).filter(|&op| matches!(func.opcode(op), Opcode::Branch | Opcode::Switch))?;
    let is_test = |op| func.opcode(op) == Opcode::ICmp && func.users(func.result(op)).all(|user| user == last);
    (block != func.source(edge) && func.ops(block).all(|op| op == last || is_test(op))).then_some(last)
}

/// The comparison with a number that holds on an edge of a `br`.
fn test_on(func: &Function, edge: Edge) -> Option<(IntPredicate, Value, u128)> {
    let branch = Some(edge.op).filter(|&op| func.opcode(op) == Opcode::Branch)?;
    let (predicate, value, bound) = comparison(func, func.operand(branch, 0), edge.index == 0)?;
    Some((predicate, value, func.as_bits(bound)?)).filter(|_| func.ty(value).is_int())
}

fn sibling(edge: Edge) -> Edge {
    Edge { index: 1 - edge.index, ..edge }
}

/// `low <= x && x <= high` needs one branch.
fn form_range_check(func: &mut Function, onward: Edge) -> Option<()> {
    let (first, value, first_bound) = test_on(func, onward)?;
    let next = lone_test(func, onward).filter(|&next| func.opcode(next) == Opcode::Branch)?;
    let inside = func.edges_of(next).find(|&edge| are_alike(func, sibling(edge), sibling(onward)))?;
    let (second, tested, second_bound) = test_on(func, inside)?;
    let width = func.ty(value).bits();
    if tested != value
        || !is_tracked(func.ty(value))
        || first.is_equality()
        || second.is_equality()
        || first.is_signed() != second.is_signed()
    {
        return None;
    }
    // A header's test of its counter gives the loop a count.
    func.defined_by(value, Opcode::Phi).is_none_or(|phi| func.loop_attrs(func.block_of(phi)).is_none()).then_some(())?;
    let range = Range::full(width).given(first, Range::constant(first_bound, width));
    let range = range.given(second, Range::constant(second_bound, width));
    let (low, high) = if first.is_signed() { range.signed } else { range.unsigned };
    let [low, high] = [low, high].map(|end| hopt_ir::truncate(end as u128, width));
    let passes = |end| first.holds(end, first_bound, width) && second.holds(end, second_bound, width);
    (passes(low) && passes(high)).then_some(())?;

    let (mut inside, mut outside) = (rescaled(func, inside, onward), Route::of(func, sibling(onward)));
    outside.weight = outside
        .weight
        .zip(func.weight(onward))
        .zip(inside.weight)
        .map(|((own, more), kept)| own.saturating_add(more.saturating_sub(kept)));
    inside.weight = inside.weight.filter(|_| outside.weight.is_some());
    let dead = func.block_of(next);
    let condition = is_within(&mut Builder::before(func, onward.op), value, low, high);
    replace_terminator(func, onward.op, (Opcode::Branch, Attr::None), condition, [inside, outside]);
    func.erase_blocks(&[dead]);
    Some(())
}

/// The route of `edge`, with its weight as a share of the weight of `above`, which leads to it.
fn rescaled(func: &Function, edge: Edge, above: Edge) -> Route {
    let total: Option<u128> = func.edges_of(edge.op).map(|edge| func.weight(edge).map(u128::from)).sum();
    let mut route = Route::of(func, edge);
    let weights = route.weight.zip(func.weight(above)).zip(total);
    route.weight = weights.map(|((own, above), total)| (u128::from(own) * u128::from(above) / total.max(1)) as u64);
    route
}

/// The case of a `br` on equality with a number, and the edge for all other numbers.
fn equality(func: &Function, op: Op) -> Option<(Value, (u128, Edge), Edge)> {
    func.edges_of(op).take(2).find_map(|edge| match test_on(func, edge)? {
        (IntPredicate::Eq, value, case) => Some((value, (case, edge), sibling(edge))),
        _ => None,
    })
}

/// Only without a profile: with one, the tests that were measured are kept.
fn form_switch(func: &mut Function, block: Block) -> Option<()> {
    let first = func.terminator(block);
    let (value, case, mut default) = equality(func, first).filter(|test| func.weight(test.2).is_none())?;
    let (mut all, mut dead) = (vec![case], Vec::new());
    while let Some(next) = lone_test(func, default).filter(|&next| next != first) {
        if let Some((_, case, otherwise)) = equality(func, next).filter(|test| test.0 == value) {
            all.push(case);
            default = otherwise;
        } else if func.opcode(next) == Opcode::Switch && func.operand(next, 0) == value {
            all.extend(cases(func, next));
            default = Edge { op: next, index: 0 };
        } else {
            break;
        }
        dead.push(func.block_of(next));
    }
    // The sort is stable, so of two tests for one number the first stays.
    all.sort_by_key(|case| case.0);
    all.dedup_by_key(|case| case.0);
    let is_run = all.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0 && are_alike(func, pair[0].1, pair[1].1));
    if all.len() < if is_run { 2 } else { MIN_CASES } {
        return None;
    }
    let route = |edge| {
        let mut route = Route::of(func, edge);
        route.weight = None;
        route
    };
    let (default, routes) = (route(default), all.into_iter().map(|(case, edge)| (case, route(edge))).collect());
    replace_by_switch(func, first, value, default, routes);
    func.erase_blocks(&dead);
    Some(())
}
