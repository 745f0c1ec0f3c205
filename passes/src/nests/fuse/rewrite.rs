//! Replaces loops by their peeled starts, the fused loop, and their peeled ends.
//!
//! Iteration `i` of a member runs at time `i + shift`. The starts hold all that comes before the last member begins,
//! the fused loop goes on until the first member ends, and the ends hold the rest. Each of the three keeps the order of
//! the members, and no dependence leads back in time.

use super::Member;
use super::legality::Plan;
use crate::loops::counted::advanced;
use crate::loops::trips::scale_histograms;
use crate::nests::guard::NestGuard;
use crate::nests::pieces::{Piece, assemble};
use crate::nests::tree::{For, loop_bodies};
use hopt_ir::profile::Histogram;
use hopt_ir::{Builder, Flags, Function, LoopHints, Op, Opcode, Type, Value, sign_extend};

/// A peeled loop that is known to run no more iterations than this is not worth vectors or unrolling.
const MAX_REMAINDER: i64 = 8;

/// Returns the fused loop.
pub(super) fn apply(func: &mut Function, members: &[Member], plan: &Plan, guard: &NestGuard) -> For {
    let ops: Vec<Op> = members.iter().map(|member| member.lp.op).collect();
    guard.apply(func, &ops);
    if !guard.predicates.is_empty() && members[0].is_innermost {
        unmark_fallback(func, ops[0]);
    }
    let latest = plan.shifts.iter().copied().fold(0, i64::max);
    let leads: Vec<i64> = plan.shifts.iter().map(|shift| latest - shift).collect();
    let mut pieces: Vec<Piece> = members.iter().map(|member| Piece::whole(func, member.lp)).collect();

    let mut starts = Vec::new();
    for ((member, &lead), piece) in members.iter().zip(&leads).zip(&mut pieces) {
        let count = func.operand(member.lp.op, 1);
        starts.push((lead != 0).then(|| {
            let peeled = Builder::before(func, ops[0]).binary_int(Opcode::SMin, count, lead);
            peel(func, ops[0], member, piece, peeled, Some(lead), lead as f64);
            skip_constant(&mut Builder::before(func, ops[0]), member, piece, lead);
            peeled
        }));
    }
    let shared = shared_count(&mut Builder::before(func, ops[0]), members, &leads);
    let fused = assemble(func, ops[0], shared, &pieces);
    for &[(member, load), (holder, source)] in &plan.forwarded {
        let source = fused.copies[holder].op(source);
        let value = if func.opcode(source) == Opcode::Store { func.operand(source, 0) } else { func.result(source) };
        func.replace_op(fused.copies[member].op(load), value);
    }

    let reach = |position: usize| members[position].mean - leads[position] as f64;
    let shortest = (0..members.len()).min_by(|&one, &other| reach(one).total_cmp(&reach(other))).unwrap_or(0);
    let mut is_peeled = latest != 0;
    for (position, (member, piece)) in members.iter().zip(&mut pieces).enumerate() {
        piece.carried = fused.results[position].iter().copied().enumerate().collect();
        let ends_first = leads[position] == latest && members.iter().all(|other| other.count == member.count);
        if !ends_first || leads[position] != 0 {
            let builder = &mut Builder::before(func, ops[0]);
            let done =
                starts[position].map_or(shared, |start| builder.binary_with(Opcode::Add, Flags::NSW, start, shared));
            skip(builder, member, piece, done);
            if !ends_first {
                let left = builder.binary_with(Opcode::Sub, Flags::NSW, builder.func.operand(member.lp.op, 1), done);
                let excess = |other: usize| {
                    Some(member.excess_over(&members[other])?.saturating_add(leads[other] - leads[position]))
                };
                let known = (0..members.len()).try_fold(0, |most, other| Some(excess(other)?.max(most)));
                peel(func, ops[0], member, piece, left, known, reach(position) - reach(shortest));
                is_peeled = true;
            }
        }
        for (result, &(_, value)) in func.results(member.lp.op).to_vec().into_iter().zip(&piece.carried) {
            func.replace_uses(result, value);
        }
    }

    let mut attrs = func.loop_attrs(members[shortest].lp.body).cloned().unwrap_or_default();
    attrs.loc = func.loop_attrs(members[0].lp.body).map_or(attrs.loc, |first| first.loc);
    attrs.hints = attrs.hints.without(LoopHints::INDEPENDENT);
    for hints in members.iter().filter_map(|member| func.loop_attrs(member.lp.body)).map(|attrs| attrs.hints) {
        attrs.hints |= hints & (LoopHints::NO_UNROLL | LoopHints::NO_VECTORIZE);
    }
    if plan.is_independent {
        attrs.hints |= LoopHints::INDEPENDENT;
    }
    if is_peeled {
        attrs.trips = attrs.trips.map(|trips| trips.minus(leads[shortest] as u64).approximate());
        scale_histograms(func, loop_bodies(func, &fused.lp.ops(func)), 1.0);
    }
    *func.loop_attrs_mut(fused.lp.body) = attrs;
    ops.into_iter().for_each(|op| func.erase_op(op));
    fused.lp
}

/// Arrays that are updated in place fail the checks, and the vectorizer's own, weaker ones may still pass for them.
fn unmark_fallback(func: &mut Function, guarded: Op) {
    let choice = func.region_owner(func.region_of(func.block_of(guarded))).expect("a guard is an `if`");
    let copies: Vec<Op> = func.ops(func.region_entry(func.regions(choice)[1])).collect();
    for body in loop_bodies(func, &copies) {
        let attrs = func.loop_attrs_mut(body);
        attrs.hints = attrs.hints.without(LoopHints::FALLBACK);
    }
}

/// The iterations that every member has after its lead.
fn shared_count(builder: &mut Builder<'_>, members: &[Member], leads: &[i64]) -> Value {
    let mut least = None;
    for (position, (member, &lead)) in members.iter().zip(leads).enumerate() {
        let is_shorter =
            |other: usize| members[other].count == member.count && (leads[other], position) > (lead, other);
        if !(0..members.len()).any(is_shorter) {
            let mut rest = builder.func.operand(member.lp.op, 1);
            if lead != 0 {
                let (enough, lead) = (builder.binary_int(Opcode::SMax, rest, lead), builder.int(Type::I64, lead));
                rest = builder.binary_with(Opcode::Sub, Flags::NSW, enough, lead);
            }
            least = Some(least.map_or(rest, |least| builder.binary(Opcode::SMin, least, rest)));
        }
    }
    least.expect("some member is the shortest")
}

/// Runs `count` iterations of `piece` as a loop of its own, after which it has that loop's results.
///
/// The count is usually `known`, or else about `mean`.
fn peel(
    func: &mut Function,
    before: Op,
    member: &Member,
    piece: &mut Piece,
    count: Value,
    known: Option<i64>,
    mean: f64,
) {
    let peeled = assemble(func, before, count, std::slice::from_ref(piece));
    piece.carried = peeled.results[0].iter().copied().enumerate().collect();
    let mean = known.map_or(mean, |known| known as f64);
    let mut attrs = func.loop_attrs(member.lp.body).cloned().unwrap_or_default();
    attrs.trips = attrs.trips.map(|trips| Histogram::constant(mean.round() as u64, trips.entries()).approximate());
    if known.is_some_and(|known| known <= MAX_REMAINDER) {
        attrs.hints |= LoopHints::REMAINDER | LoopHints::NO_UNROLL;
    }
    *func.loop_attrs_mut(peeled.lp.body) = attrs;
    scale_histograms(func, loop_bodies(func, &peeled.lp.ops(func)), (mean / member.mean.max(1.0)).min(1.0));
}

/// Makes `piece` start at iteration `done`. Its counters are computed, so that analyses need not see through a loop.
fn skip(builder: &mut Builder<'_>, member: &Member, piece: &mut Piece, done: Value) {
    piece.first = Some(done);
    for ((counter, carried), own) in member.counters.iter().zip(member.lp.carried(builder.func)).zip(&mut piece.carried)
    {
        if let Some((step, _)) = *counter {
            let step = builder.int(Type::I64, step);
            own.1 = advanced(builder, carried.initial, step, done);
        }
    }
}

/// [`skip`] for the fused loop, whose counters keep their promise not to wrap. It runs only if they reach these values.
fn skip_constant(builder: &mut Builder<'_>, member: &Member, piece: &mut Piece, lead: i64) {
    let done = builder.int(Type::I64, lead);
    skip(builder, member, piece, done);
    for ((counter, carried), own) in member.counters.iter().zip(member.lp.carried(builder.func)).zip(&mut piece.carried)
    {
        let (Some((step, true)), ty) = (*counter, builder.func.ty(carried.initial)) else { continue };
        let distance = sign_extend(step as u128, ty.bits()) * i128::from(lead);
        if sign_extend(distance as u128, ty.bits()) == distance {
            let distance = builder.int(ty, distance as i64);
            own.1 = builder.binary_with(Opcode::Add, Flags::NSW, carried.initial, distance);
        }
    }
}
