//! Peeling without branches, for loops whose count is short and hard to predict.
//!
//! All the copies always run. Those beyond the count repeat the last iteration: copy `j` runs
//! iteration `min(j, count)`. So nothing is speculated, and no new address is touched. That is
//! right if running an iteration twice leaves memory as running it once does.
//!
//! Accumulators do run on past the count. Each copy writes them to a table in the frame, from
//! which the entry for the count is read back. That takes no conditional move, which floats lack.

use crate::Context;
use crate::analysis::alias::{Alias, Aliases, Location};
use crate::analysis::scev::Expander;
use crate::loops::counted::{Bypass, Counted, advanced};
use crate::loops::guard::{Predicate, disjoint_sweeps};
use crate::loops::site::{Site, Verdict, require};
use crate::loops::trips::{ExitOdds, update_histogram};
use hopt_ir::{
    Access, Builder, CloneMap, Effects, Function, InsertPoint, IntPredicate, LoopHints, Op, Opcode, Type, Value,
};
use rustc_hash::FxHashSet;

/// More run-time checks than this cost more than a mispredicted branch.
const MAX_CHECKS: usize = 3;

/// A loop whose last iteration can be repeated.
pub(crate) struct Replay {
    counted: Counted,
    body: Vec<Op>,
    /// The results of the loop that depend on its accumulators.
    pub(crate) accumulated: Vec<Value>,
    /// What makes its stores independent of its loads.
    pub(crate) checks: Vec<Predicate>,
}

impl Replay {
    pub(crate) fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<Self> {
        let counted = Counted::of(func, site)?;
        let goes_straight = |&block: &_| func.terminator(block) == counted.exit.op || func.edges(block).len() == 1;
        require(site.blocks().iter().all(goes_straight), "its body has branches")?;
        let is_in_body =
            |&op: &Op| !(func.opcode(op).is_terminator() || func.is_phi(op) && func.block_of(op) == site.header);
        let body: Vec<Op> = site.loops.ops(func, site.lp).filter(is_in_body).collect();
        let accumulators = counted.carried.iter().filter(|carried| carried.1.is_none());
        let mut running_on: FxHashSet<Value> = accumulators.map(|carried| carried.0.current).collect();
        for &op in &body {
            let effects = func.effects(op, cx.symbols);
            let is_access = func.accessed(op).is_some() && func.is_simple(op);
            require(is_access || Effects::TRAPS.contains(effects), "it has an effect that cannot be repeated")?;
            if func.operands(op).iter().any(|operand| running_on.contains(operand)) {
                require(effects == Effects::NONE, "an accumulator decides what it reads or writes")?;
                running_on.extend(func.results(op));
            }
        }
        let mut accumulated = counted.results(func);
        accumulated.retain(|result| running_on.contains(result));
        require(accumulated.iter().all(|&value| is_tabled(func.ty(value))), "an accumulator has an unusual type")?;
        let checks = independence(func, site, cx, &counted, &body)?;
        Ok(Self { counted, body, accumulated, checks })
    }

    /// Sends the entries that run from `least` to `most` bodies through `most` copies.
    pub(crate) fn apply(&self, func: &mut Function, site: Site<'_>, least: u64, most: u64) {
        let (counted, odds) = (&self.counted, ExitOdds::new(func, site));
        let share = site.trips(func).histogram.share(least - 1..most);
        let bypass = Bypass::open(func, site, counted, (least, most), &self.checks, share);
        func.set_block_name(bypass.start, Some("peeled".into()));
        let (results, end) = (counted.results(func), InsertPoint::End(bypass.start));
        let mut expander = Expander::new(func, end);
        let steps: Vec<Option<Value>> =
            counted.carried.iter().map(|carried| carried.1.as_ref().map(|affine| expander.int(&affine.step))).collect();
        let mut builder = expander.builder;
        builder.loc = builder.func.loc(counted.exit.op);
        let tables: Vec<Value> = self.accumulated.iter().map(|_| builder.alloca(8 * most, 8)).collect();

        // The position is the iteration number, or the counter itself if there is just a plain one.
        let lone_counter = match counted.carried.iter().filter(|carried| carried.1.is_some()).collect::<Vec<_>>()[..] {
            [(carried, Some(affine))] if affine.step.as_constant() == Some(1) => Some(carried.initial),
            _ => None,
        };
        let lone_counter = lone_counter.filter(|&initial| builder.func.ty(initial) == Type::I64);
        let origin = lone_counter.unwrap_or_else(|| builder.int(Type::I64, 0));
        let (mut position, mut copy) = (origin, CloneMap::default());
        for index in 0..most as i64 {
            if index as u64 >= least {
                let is_due = builder.icmp_int(IntPredicate::Ugt, bypass.count, index - 1);
                let increment = builder.cast(Opcode::ZExt, is_due, Type::I64);
                position = builder.binary(Opcode::Add, position, increment);
            } else if index != 0 {
                position = builder.binary_int(Opcode::Add, origin, index);
            }
            let previous = std::mem::take(&mut copy);
            for ((carried, _), step) in counted.carried.iter().zip(&steps) {
                let value = match *step {
                    _ if index == 0 => carried.initial,
                    Some(_) if lone_counter.is_some() => position,
                    Some(step) => advanced(&mut builder, carried.initial, step, position),
                    None => previous.value(carried.next),
                };
                copy.substitute(carried.current, value);
            }
            for &op in &self.body {
                if builder.func.is_phi(op) {
                    copy.substitute(builder.func.result(op), copy.value(builder.func.operand(op, 0)));
                } else {
                    builder.func.clone_op(op, end, &mut copy);
                }
            }
            for (&value, &table) in self.accumulated.iter().zip(&tables).filter(|_| index as u64 + 1 >= least) {
                let slot = builder.offset(table, 8 * index);
                builder.store(copy.value(value), slot, Access::aligned(8));
            }
        }
        for (&value, &table) in self.accumulated.iter().zip(&tables) {
            let slot = builder.ptradd(table, bypass.count, 8);
            copy.substitute(value, builder.load(builder.func.ty(value), slot, Access::aligned(8)));
        }
        let results: Vec<Value> = results.into_iter().map(|result| copy.value(result)).collect();
        let exit = func.target(counted.exit);
        Builder::at_end(func, bypass.start).jump(exit, &results);
        bypass.close(func);

        let is_exact = self.checks.is_empty() && counted.preconditions.is_empty();
        update_histogram(func, site.header, |trips| {
            let rest = trips.only(..least - 1).merged(&trips.only(most..));
            if is_exact { rest } else { rest.approximate() }
        });
        odds.fit(func, &CloneMap::default(), site.header);
        func.loop_attrs_mut(site.header).hints |= LoopHints::PEELED;
    }
}

/// A pointer that came back from memory would be taken not to lead to a variable whose address is never stored.
fn is_tabled(ty: Type) -> bool {
    !ty.is_vector() && !ty.is_ptr() && matches!(ty.bits(), 8 | 16 | 32 | 64)
}

/// The checks under which no store of an iteration changes what a load of the same iteration reads.
fn independence(
    func: &Function,
    site: Site<'_>,
    cx: &Context<'_>,
    counted: &Counted,
    body: &[Op],
) -> Verdict<Vec<Predicate>> {
    let with_opcode = |opcode| body.iter().copied().filter(move |&op| func.opcode(op) == opcode);
    let (aliases, scev) = (Aliases::new(cx.symbols), site.scev(func));
    let is_aligned = |op| {
        func.access(op).zip(func.accessed(op)).is_some_and(|(access, (_, ty))| u64::from(access.align) >= ty.bytes())
    };
    let mut checks = Vec::new();
    for store in with_opcode(Opcode::Store) {
        for load in with_opcode(Opcode::Load) {
            // Two walks may be one array that is converted in place.
            let walks = |op| func.accessed(op).is_some_and(|access| scev.affine_value(access.0, site.lp).is_some());
            let written = Location::of(func, store)
                .map(|written| if walks(store) && walks(load) { written.untyped() } else { written });
            let locations = written.zip(Location::of(func, load));
            // If a plain copy overwrites its own source, it does so with the same value.
            let is_copy = func.operand(store, 0) == func.result(load)
                && is_aligned(store)
                && is_aligned(load)
                && func.ty(func.result(load)).bytes().is_power_of_two();
            if is_copy || locations.is_some_and(|(written, read)| aliases.alias(func, &written, &read) == Alias::No) {
                continue;
            }
            let needed = disjoint_sweeps(func, site, &scev, [store, load], &counted.count);
            for check in needed.ok_or("it updates memory in place")? {
                if !checks.contains(&check) {
                    checks.push(check);
                }
            }
            require(checks.len() <= MAX_CHECKS, "its stores may alias too many loads")?;
        }
    }
    Ok(checks)
}
