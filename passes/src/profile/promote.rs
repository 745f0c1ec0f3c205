//! `promote-counters`: takes the counters of an innermost loop out of memory, and adds them up at its exits.
//!
//! One that every iteration passes follows from the loop's count. A few others are kept in registers. A loop with a
//! call that may not return is left alone, since what it had counted would be lost.

use super::COUNTERS;
use super::iterations::IterationCounter;
use super::points::EdgePoints;
use crate::loops::form;
use crate::scalar::count;
use crate::ssa::SsaUpdater;
use crate::{Context, Parameter};
use hopt_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use hopt_ir::{Attr, Builder, Edge, Effects, Function, Op, Opcode, Type, Value};

static REGISTERS: Parameter =
    Parameter::number("max-counter-registers", 2, [0, 16], "the most counters that one loop keeps in registers");
pub(crate) static PARAMETERS: &[&Parameter] = &[&REGISTERS];

/// Each exit gets code for each counter.
const MAX_EXITS: usize = 8;
/// A larger loop has no registers to spare.
const MAX_SIZE_FOR_REGISTERS: usize = 48;

/// A `prof.count` that every iteration passes.
struct Steady {
    op: Op,
    /// If a phi of the header indexes the counter, as for the only path of a loop: the first and all later indexes.
    indexes: Option<[Value; 2]>,
}

struct Plan {
    lp: Loop,
    exits: Vec<Edge>,
    /// The induction variable that gives the count, if the loop has one.
    counter: Option<IterationCounter>,
    steady: Vec<Steady>,
    conditional: Vec<Op>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if cx.symbols.get(COUNTERS).is_none() {
        return;
    }
    drop_inlined_stamps(func);
    form::add_preheaders_and_latches(func, cx);
    let (loops, dominators, frequencies) = (cx.loops(func), cx.dominators(func), cx.frequencies(func));
    let mut plans = Vec::new();
    for lp in loops.iter().filter(|&lp| loops.is_innermost(lp)) {
        let loc = loops.loc(func, lp);
        match check_legal(func, cx, lp).and_then(|exits| choose(func, cx, &frequencies, lp, exits)) {
            Ok(plan) => {
                let (derived, kept) = (count(plan.steady.len(), "counter"), plan.conditional.len());
                cx.applied(func, loc, format_args!("derived {derived} from the count, and kept {kept} in registers"));
                plans.push(plan);
            }
            Err(reason) => cx.declined(func, loc, reason),
        }
    }
    // The analyses go stale once an edge is split, so all that is inside the loops comes first.
    let flushes: Vec<_> = plans.iter().map(|plan| rewrite_inside(func, &loops, &dominators, plan)).collect();
    let mut points = EdgePoints::default();
    for flush in flushes.into_iter().flatten() {
        let point = points.on(func, flush.exit);
        flush.build(&mut Builder::at(func, point));
    }
}

/// The order of first calls serves to place functions, so only that of the function's own copy matters.
fn drop_inlined_stamps(func: &mut Function) {
    let stamps: Vec<Op> = func.all_ops().into_iter().filter(|&op| func.opcode(op) == Opcode::ProfFirst).collect();
    let own = stamps.first().map(|&op| func.operand(op, 0));
    for op in stamps {
        if Some(func.operand(op, 0)) != own {
            func.erase_op(op);
        }
    }
}

/// Returns the exits.
fn check_legal(func: &Function, cx: &Context<'_>, lp: Loop) -> Result<Vec<Edge>, &'static str> {
    let (loops, dominators) = (cx.loops(func), cx.dominators(func));
    if loops.ops(func, lp).any(|op| func.effects(op, cx.symbols).contains(Effects::DIVERGES)) {
        return Err("the loop has a call that may not return");
    }
    let goes_back = |&block| {
        let is_inner = |next| next != loops.header(lp) && loops.contains(lp, next);
        func.successors(block).any(|next| is_inner(next) && dominators.rank(next) <= dominators.rank(block))
    };
    if loops.blocks(lp).iter().any(goes_back) {
        return Err("the loop holds a cycle with several entries");
    }
    match loops.exit_edges(func, lp).collect::<Vec<_>>() {
        exits if exits.is_empty() => Err("the loop has no exit"),
        exits if exits.len() > MAX_EXITS => Err("the loop has too many exits"),
        exits => Ok(exits),
    }
}

fn choose(
    func: &Function,
    cx: &Context<'_>,
    frequencies: &Frequencies,
    lp: Loop,
    exits: Vec<Edge>,
) -> Result<Plan, &'static str> {
    let (loops, dominators) = (cx.loops(func), cx.dominators(func));
    let (entry, back) = loops.entry_edge(func, lp).zip(loops.back_edge(func, lp)).ok_or("the loop has no preheader")?;
    let is_counter = |address| func.as_address(address).is_some_and(|(name, _)| name.as_str() == COUNTERS);
    let indexes = |address| {
        let (_, index, _) = func.as_ptradd(address).filter(|&(base, _, scale)| is_counter(base) && scale == 8)?;
        let phi = func.defined_by(index, Opcode::Phi).filter(|&phi| func.block_of(phi) == loops.header(lp))?;
        func.as_int(func.incoming(phi, back)).map(|_| [entry, back].map(|edge| func.incoming(phi, edge)))
    };
    let (mut steady, mut conditional) = (Vec::new(), Vec::new());
    for op in loops.ops(func, lp).filter(|&op| func.opcode(op) == Opcode::ProfCount) {
        let [address, amount] = func.operand_array(op);
        let is_steady = func.as_int(amount) == Some(1) && dominators.dominates(func.block_of(op), func.source(back));
        match indexes(address) {
            indexes if is_steady && (indexes.is_some() || is_counter(address)) => steady.push(Steady { op, indexes }),
            _ if is_counter(address) => conditional.push(op),
            _ => {}
        }
    }
    conditional.sort_by(|&a, &b| frequencies.block(func.block_of(b)).total_cmp(&frequencies.block(func.block_of(a))));
    let has_room = loops.ops(func, lp).count() <= MAX_SIZE_FOR_REGISTERS;
    conditional.truncate(if has_room { cx.param(&REGISTERS) as usize } else { 0 });
    if steady.is_empty() && conditional.is_empty() {
        return Err("no counter is worth a register");
    }
    Ok(Plan { lp, exits, counter: IterationCounter::find(func, &loops, &dominators, lp), steady, conditional })
}

/// What one exit adds to one counter.
struct Flush {
    exit: Edge,
    address: Value,
    amount: Amount,
}

enum Amount {
    Sum(Value),
    /// The back edges, and one more if the last iteration got as far as the counter.
    Iterations {
        counter: IterationCounter,
        in_last: bool,
        indexes: Option<[Value; 2]>,
    },
}

impl Flush {
    fn build(self, build: &mut Builder<'_>) {
        let add = |build: &mut Builder<'_>, index: Option<Value>, amount| {
            let address = index.map_or(self.address, |index| build.ptradd(self.address, index, 8));
            build.op(Opcode::ProfCount, Attr::None, &[address, amount], &[]);
        };
        match self.amount {
            Amount::Sum(sum) => add(build, None, sum),
            Amount::Iterations { counter, in_last, indexes } => {
                let taken = counter.build(build);
                let runs = if in_last { build.binary_int(Opcode::Add, taken, 1) } else { taken };
                let Some([first, later]) = indexes else { return add(build, None, runs) };
                let once = if in_last { build.int(Type::I64, 1) } else { build.binary_int(Opcode::UMin, runs, 1) };
                let rest = if in_last { taken } else { build.binary(Opcode::Sub, runs, once) };
                add(build, Some(first), once);
                add(build, Some(later), rest);
            }
        }
    }
}

fn rewrite_inside(func: &mut Function, loops: &Loops, dominators: &Dominators, plan: &Plan) -> Vec<Flush> {
    let (mut flushes, mut counter) = (Vec::new(), plan.counter);
    for &Steady { op, indexes } in &plan.steady {
        let counter = *counter.get_or_insert_with(|| IterationCounter::add(func, loops, plan.lp));
        let address = func.operand(op, 0);
        let address = func.as_ptradd(address).map_or(address, |(base, ..)| base);
        flushes.extend(plan.exits.iter().map(|&exit| {
            let in_last = dominators.dominates(func.block_of(op), func.source(exit));
            Flush { exit, address, amount: Amount::Iterations { counter, in_last, indexes } }
        }));
        func.erase_op(op);
    }
    for &op in &plan.conditional {
        let ([address, amount], block) = (func.operand_array(op), func.block_of(op));
        let zero = func.int(Type::I64, 0);
        let sum = Builder::before(func, op).binary(Opcode::Add, zero, amount);
        func.set_value_name(sum, Some("count".into()));
        let mut updater = SsaUpdater::new(func, sum);
        updater.define(loops.preheader(func, plan.lp).expect("the loop has a preheader"), zero);
        updater.define(block, sum);
        let before = updater.value_at_start(func, block);
        func.set_operand(func.def_op(sum).expect("it was just built"), 0, before);
        for &exit in &plan.exits {
            let source = func.source(exit);
            let sum = if source == block { sum } else { updater.value_at_start(func, source) };
            flushes.push(Flush { exit, address, amount: Amount::Sum(sum) });
        }
        func.erase_op(op);
    }
    flushes
}
