//! `scev-const`: computes what a loop leaves behind without running it, and deletes loops that then do nothing.

use super::execution::{has_irreducible_cycle, is_finite, may_stall, runs_each_iteration};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require, summarize};
use crate::analysis::scev::{Affine, Expander, Expr, Scev, is_analysed};
use crate::{Context, Parameter};
use hopt_ir::{Block, Builder, Edge, Function, InsertPoint, Op, Opcode, Type, Value};

pub(crate) static MAX_COST: Parameter = Parameter::number(
    "scev-const-max-cost",
    4,
    [0, 1000],
    "the most operations spent on a final value of a loop that has to run anyway",
);

/// What a value is when the loop ends after `count` back edges.
enum Final {
    /// It is affine.
    Linear(Affine),
    /// It is `initial` plus the affine `term` of every iteration before the last, or of every one.
    Series { initial: Value, term: Affine, includes_last: bool },
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    run_on(func, cx, |_| true);
}

/// Runs on the loops whose headers are `wanted`.
pub(super) fn run_on(func: &mut Function, cx: &mut Context<'_>, wanted: impl Fn(Block) -> bool) {
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        wanted(site.header).then_some(()).ok_or(Declined::SILENTLY)?;
        let is_idle = is_idle(func, cx, site);
        let replaced = replace_final_values(func, cx, site, is_idle.is_ok());
        match is_idle.and_then(|()| way_out(func, site)) {
            Ok(exit) => {
                bypass(func, site, exit);
                Ok(summarize(&[("computed", replaced, "final value")])
                    .map_or("deleted the loop".to_owned(), |done| done + " and deleted the loop"))
            }
            Err(declined) => summarize(&[("computed", replaced, "final value")]).map_err(|_| declined),
        }
    });
}

/// Declines unless the loop has no effect and ends.
fn is_idle(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Verdict {
    let is_branch = |op| matches!(func.opcode(op), Opcode::Jump | Opcode::Branch | Opcode::Switch | Opcode::Guard);
    let acts = |op| may_stall(func, cx.symbols, op) || (func.effects(op, cx.symbols).is_observable() && !is_branch(op));
    if site.loops.ops(func, site.lp).any(acts) {
        return Err(Declined::SILENTLY);
    }
    let mut nest = site.blocks().iter().filter_map(|&block| site.loops.headed_by(block));
    let ends = !has_irreducible_cycle(func, site) && nest.all(|lp| is_finite(func, site.at(lp)));
    require(ends, "the loop has no effect, but may run forever")
}

/// An exit that is as good as any other, if the loop passes none of its own values on.
fn way_out(func: &Function, site: Site<'_>) -> Verdict<Edge> {
    let exits = site.exit_edges(func);
    let &first = exits.first().ok_or(Declined::SILENTLY)?;
    let passed = func.edge_args(first);
    let is_alike = |&exit: &Edge| func.target(exit) == func.target(first) && func.edge_args(exit) == passed;
    let is_unneeded = |(phi, &value): (Op, &Value)| site.is_invariant(func, value) || !func.is_used(func.result(phi));
    let is_useless = exits.iter().all(is_alike) && func.phis(func.target(first)).zip(&passed).all(is_unneeded);
    if is_useless { Ok(first) } else { Err(Declined::SILENTLY) }
}

/// Leads the preheader to the exit. The driver erases the loop.
fn bypass(func: &mut Function, site: Site<'_>, exit: Edge) {
    let target = func.target(exit);
    func.phi_list(target)
        .into_iter()
        .filter(|&phi| !func.is_used(func.result(phi)))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|phi| func.erase_op(phi));
    let passed = func.edge_args(exit);
    func.redirect_edge(site.entry_edge(func), target, &passed);
}

/// Says how many values are now computed from the count.
fn replace_final_values(func: &mut Function, cx: &Context<'_>, site: Site<'_>, is_idle: bool) -> usize {
    let Some(exit) = site.loops.exit_edge(func, site.lp) else { return 0 };
    let is_live_out = |&phi: &Op| func.is_used(func.result(phi)) && !site.is_invariant(func, func.incoming(phi, exit));
    let phis: Vec<Op> = func.phis(func.target(exit)).filter(is_live_out).collect();
    let scev = site.scev(func);
    let trips = phis.first().and_then(|_| scev.trip_count(site.lp)).filter(|trips| trips.preconditions.is_empty());
    let Some(count) = trips.map(|trips| trips.count) else { return 0 };
    let describe = |&phi: &Op| Some((phi, describe(func, site, &scev, func.incoming(phi, exit))?));
    let mut finals: Vec<(Op, Final)> = phis.iter().filter_map(describe).collect();
    let kills_loop = is_idle && finals.len() == phis.len();
    finals.retain(|(_, last)| match last {
        _ if kills_loop || cx.is_forced() => true,
        Final::Linear(affine) => u64::from(affine.at(&count).expansion_cost()) <= cx.param(&MAX_COST),
        Final::Series { .. } => false,
    });
    let start: InsertPoint = func.after_phis(func.target(exit));
    let mut expander = Expander::new(func, start);
    for (phi, last) in &finals {
        let ty = expander.builder.func.ty(expander.builder.func.result(*phi));
        let value = expand(&mut expander, last, &count, ty);
        expander.builder.func.replace_op(*phi, value);
    }
    finals.len()
}

fn describe(func: &Function, site: Site<'_>, scev: &Scev<'_>, value: Value) -> Option<Final> {
    if let Some(affine) = scev.affine_value(value, site.lp) {
        return Some(Final::Linear(affine));
    }
    let carried = site
        .loops
        .carried(func, site.lp)?
        .into_iter()
        .find(|carried| [carried.current, carried.next].contains(&value))?;
    let add = func
        .defined_by(carried.next, Opcode::Add)
        .filter(|&add| runs_each_iteration(func, site, func.block_of(add)))?;
    let term = match func.operand_array(add) {
        [sum, term] | [term, sum] if sum == carried.current && is_analysed(func.ty(term)) => {
            scev.affine_value(term, site.lp)?
        }
        _ => return None,
    };
    Some(Final::Series { initial: carried.initial, term, includes_last: value == carried.next })
}

fn expand(expander: &mut Expander<'_>, last: &Final, count: &Expr, ty: Type) -> Value {
    match last {
        Final::Linear(affine) if affine.step.as_constant().is_some() => expander.value(&affine.at(count), ty),
        Final::Linear(affine) => {
            let (start, count) = (expander.value(&affine.start, ty), expander.int(count));
            let walked = times(expander, &affine.step, count);
            if ty.is_ptr() {
                expander.builder.ptradd(start, walked, 1)
            } else {
                add_low_bits(&mut expander.builder, start, walked)
            }
        }
        Final::Series { initial, term, includes_last } => {
            // The sum of the numbers below `count`, with the even factor halved first so that no bit is lost.
            let (count, before) = (expander.int(count), expander.int(&(count + -1)));
            let builder = &mut expander.builder;
            let (half, odd) = (builder.binary_int(Opcode::LShr, count, 1), builder.binary_int(Opcode::Or, before, 1));
            let (mut terms, mut steps) = (count, builder.binary(Opcode::Mul, half, odd));
            if *includes_last {
                (terms, steps) = (builder.binary_int(Opcode::Add, count, 1), builder.binary(Opcode::Add, steps, count));
            }
            let (flat, rising) = (times(expander, &term.start, terms), times(expander, &term.step, steps));
            let total = expander.builder.binary(Opcode::Add, flat, rising);
            add_low_bits(&mut expander.builder, *initial, total)
        }
    }
}

/// `amount * repeats`. An amount that is never added may be poison.
fn times(expander: &mut Expander<'_>, amount: &Expr, repeats: Value) -> Value {
    let mut factor = expander.int(amount);
    if amount.as_constant().is_none() {
        factor = expander.builder.unary(Opcode::Freeze, factor);
    }
    expander.builder.binary(Opcode::Mul, repeats, factor)
}

fn add_low_bits(builder: &mut Builder<'_>, value: Value, wide: Value) -> Value {
    let narrow = builder.resize(wide, builder.func.ty(value), true);
    builder.binary(Opcode::Add, value, narrow)
}
