//! `raise-loops`: turns counted natural loops into `for`, and the conditionals in them into `if`.
//!
//! Every `for` counts bodies from zero. Addresses and 64-bit counters are computed from its index.
//! Narrower counters stay carried, which keeps their promises not to wrap.

use super::conditionals;
use crate::Context;
use crate::analysis::scev::{Expander, Sign};
use crate::loops::counted::advanced;
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::scalar::dce::delete_dead_code;
use hopt_ir::profile::ExitTest;
use hopt_ir::{Attr, Block, Builder, CloneMap, Edge, Effects, Function, InsertPoint, Op, Opcode, Type, Value};

/// A loop whose bounds have been computed in its preheader, and which is yet to be moved into a region.
struct Raisable {
    blocks: Vec<Block>,
    entry: Edge,
    back: Edge,
    exit: Edge,
    test: ExitTest,
    bodies: Value,
    /// Each phi of the header, with its step if it is computed from the index.
    phis: Vec<(Op, Option<Value>)>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    raise_where(func, cx, |_| true);
}

/// Raises the loops whose headers are wanted, and returns each header with its `for`, outer loops first.
pub(super) fn raise_where(
    func: &mut Function,
    cx: &mut Context<'_>,
    wanted: impl Fn(Block) -> bool,
) -> Vec<(Block, Op)> {
    let mut found = Vec::new();
    for_each_loop(func, cx, Order::OuterFirst, |func, site, cx| {
        wanted(site.header).then_some(()).ok_or(Declined::SILENTLY)?;
        found.push(prepare(func, site, cx)?);
        Ok("raised to a `for`".to_owned())
    });
    let raised: Vec<Op> = found.iter().map(|lp| raise(func, lp)).collect();
    for &op in raised.iter().rev() {
        conditionals::raise(func, func.regions(op)[0]);
    }
    if !raised.is_empty() {
        delete_dead_code(func, cx.symbols);
    }
    found.iter().map(|lp| lp.blocks[0]).zip(raised).collect()
}

/// Merges the straight code after `op` into its block, so that loops that follow each other share a block.
pub(super) fn join_what_follows(func: &mut Function, op: Op) {
    while conditionals::merge_successor(func, func.block_of(op)) {}
}

fn prepare(func: &mut Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<Raisable> {
    let exit = site.loops.exit_edge(func, site.lp).ok_or("it does not have a single exit")?;
    let test = if site.bottom_exit(func).is_some() { ExitTest::Bottom } else { ExitTest::Top };
    if test == ExitTest::Top {
        require(func.source(exit) == site.header, "it is left from the middle of its body")?;
        // The header runs once more than the body.
        let only_tests = |op| {
            op == exit.op
                || !func.effects(op, cx.symbols).intersects(Effects::WRITES | Effects::DIVERGES | Effects::PINNED)
        };
        require(func.ops(site.header).all(only_tests), "its header does more than test")?;
    }
    let scev = site.scev(func);
    let trips = scev.exit_count(site.lp, exit).filter(|trips| trips.preconditions.is_empty());
    let count = trips.ok_or("its count is not known on entry")?.count;
    // The index is signed. No program lives to see the iterations that this cuts off.
    let last = i64::from(test == ExitTest::Bottom);
    let fits = scev.entry_facts(site.lp).unsigned_max(&count) <= (i64::MAX - last) as u64;
    let bodies = &if fits { count } else { count.lesser(Sign::Unsigned, (i64::MAX - last).into()) } + last;
    let step =
        |phi: Op| scev.affine_value(func.result(phi), site.lp).filter(|_| func.ty(func.result(phi)).bits() == 64);
    let steps: Vec<_> = func.phis(site.header).map(|phi| (phi, step(phi))).collect();
    let may_miss_test =
        site.loops.ops(func, site.lp).any(|op| func.effects(op, cx.symbols).contains(Effects::DIVERGES));

    let (entry, back) = (site.entry_edge(func), site.back_edge(func));
    let mut expander = Expander::new(func, InsertPoint::Before(entry.op));
    let phis = steps.into_iter().map(|(phi, affine)| (phi, affine.map(|affine| expander.int(&affine.step)))).collect();
    let bodies = expander.int(&bodies);
    let bodies = if may_miss_test { expander.builder.unary(Opcode::Freeze, bodies) } else { bodies };
    Ok(Raisable { blocks: site.blocks().to_vec(), entry, back, exit, test, bodies, phis })
}

/// Moves the loop into a new `for` at the end of its preheader. No value is erased, so the other loops' records stay good.
fn raise(func: &mut Function, lp: &Raisable) -> Op {
    let (header, loc) = (lp.blocks[0], func.loc(lp.exit.op));
    let carried: Vec<Op> = lp.phis.iter().filter(|phi| phi.1.is_none()).map(|phi| phi.0).collect();
    // The value that each phi has when the loop is left.
    let at_exit = |phi: Op| if lp.test == ExitTest::Top { func.result(phi) } else { func.incoming(phi, lp.back) };
    let finals: Vec<Value> = lp.phis.iter().map(|phi| at_exit(phi.0)).collect();
    let results = func.edge_args(lp.exit);
    let extras: Vec<Value> = results
        .iter()
        .copied()
        .filter(|&value| is_defined_inside(func, lp, value) && !finals.contains(&value))
        .collect();
    // What the header of a loop that is tested at the top computes in its last run is computed again afterwards.
    let repeats_header = lp.test == ExitTest::Top && !extras.is_empty();
    let extras = if repeats_header { Vec::new() } else { extras };

    let mut initial: Vec<Value> = carried.iter().map(|&phi| func.incoming(phi, lp.entry)).collect();
    let yielded: Vec<Value> =
        carried.iter().map(|&phi| func.incoming(phi, lp.back)).chain(extras.iter().copied()).collect();
    initial.extend(extras.iter().map(|&extra| func.poison(func.ty(extra))));
    let types: Vec<Type> = initial.iter().map(|&value| func.ty(value)).collect();
    let range = [func.zero(Type::I64), lp.bodies, func.int(Type::I64, 1)];
    let op = Builder::before(func, lp.entry.op).op(Opcode::For, Attr::None, &[&range[..], &initial].concat(), &types);
    let region = func.add_region(op, &[&[Type::I64], &types[..]].concat());
    let start = func.region_entry(region);
    let (args, outcomes) = (func.block_args(start).to_vec(), func.results(op).to_vec());

    let (mut currents, mut afters, mut kept) = (Vec::new(), Vec::new(), args[1..].iter().zip(&outcomes));
    for &(phi, step) in &lp.phis {
        let first = func.incoming(phi, lp.entry);
        let (current, after) = match step {
            Some(step) => (
                advanced(&mut Builder::at_end(func, start).located(loc), first, step, args[0]),
                advanced(&mut Builder::before(func, lp.entry.op), first, step, lp.bodies),
            ),
            None => kept.next().map(|(&arg, &outcome)| (arg, outcome)).expect("each carried value has an argument"),
        };
        func.set_value_name(current, func.value_name(func.result(phi)).cloned());
        currents.push(current);
        afters.push(after);
    }
    let mut last_run = CloneMap::default();
    if repeats_header {
        finals.iter().zip(&afters).for_each(|(&current, &after)| last_run.substitute(current, after));
        for op in func.ops(header).filter(|&op| !func.is_phi(op) && op != lp.exit.op).collect::<Vec<_>>() {
            func.clone_op(op, InsertPoint::Before(lp.entry.op), &mut last_run);
        }
    }
    let handed_on = |value: &Value| {
        let mut known = finals.iter().zip(&afters).chain(extras.iter().zip(&outcomes[carried.len()..]));
        known
            .find(|entry| entry.0 == value && is_defined_inside(func, lp, *value))
            .map_or(last_run.value(*value), |entry| *entry.1)
    };
    let results: Vec<Value> = results.iter().map(handed_on).collect();
    func.redirect_edge(lp.entry, func.target(lp.exit), &results);

    if lp.test == ExitTest::Top {
        func.fold_to_edge(Edge { op: lp.exit.op, index: 1 - lp.exit.index });
    }
    let latch_end = func.terminator(func.source(lp.back));
    Builder::before(func, latch_end).op(Opcode::Yield, Attr::None, &yielded, &[]);
    func.erase_op(latch_end);
    Builder::at_end(func, start).located(loc).jump(header, &currents);
    lp.blocks.iter().fold(start, |anchor, &block| {
        func.move_block_after(block, anchor);
        block
    });
    if let Some(mut attrs) = func.take_loop_attrs(header) {
        attrs.trips = attrs.trips.map(|trips| trips.bodies(lp.test));
        *func.loop_attrs_mut(start) = attrs;
    }
    op
}

fn is_defined_inside(func: &Function, lp: &Raisable, value: Value) -> bool {
    func.def_block(value).is_some_and(|block| lp.blocks.contains(&block))
}
