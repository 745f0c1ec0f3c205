//! Outlines a loop as `(frame, first, bodies)`, and calls the run time in its place.

use super::{LOCK, Plan, RUN};
use crate::Context;
use crate::analysis::scev::Expander;
use crate::loops::counted::advanced;
use crate::loops::guard::build_checks;
use crate::loops::site::{Site, Verdict};
use crate::loops::trips::{scale_histograms, update_histogram};
use crate::nests::roles::Role;
use crate::nests::tree::{For, loop_bodies};
use crate::outline::{Frame, Outline, Slot};
use hopt_ir::analysis::Carried;
use hopt_ir::lower::lower_regions;
use hopt_ir::profile::ValueProfile;
use hopt_ir::{
    Attr, Builder, Flags, Function, InsertPoint, IntPredicate, LoopHints, Name, Opcode, Signature, Type, Value,
};

/// The entries over which a guessed share is spread.
const GUESSED_ENTRIES: f64 = 1024.0;

/// How a carried value crosses to the threads and back.
#[derive(Clone, Copy)]
enum Crossing {
    /// Each thread computes where it starts from this step.
    Counter(Value),
    /// Each thread starts from nothing, and combines its result with the slot under the lock.
    Reduction(Opcode, Slot),
    /// The thread with the last iteration writes the slot.
    Last(Slot),
}

/// Returns the outlined function.
pub(super) fn apply(
    func: &mut Function,
    site: Site<'_>,
    cx: &Context<'_>,
    plan: &Plan,
    name: Name,
) -> Verdict<Function> {
    let (lp, mut frame) = (plan.lp, Frame::default());
    let (count, carried) = (func.operand(lp.op, 1), lp.carried(func));
    let (mut crossings, mut wanted) = (Vec::new(), Vec::new());
    for (role, carried) in plan.roles.iter().zip(&carried) {
        crossings.push(match role {
            Role::Counter(affine) => {
                let step = Expander::new(func, InsertPoint::Before(lp.op)).int(&affine.step);
                wanted.extend([carried.initial, step]);
                Crossing::Counter(step)
            }
            Role::Reduction(reduction) => Crossing::Reduction(reduction.opcode, frame.slot(func.ty(carried.current))),
            Role::Last | Role::Recurrence => {
                wanted.push(count);
                Crossing::Last(frame.slot(func.ty(carried.current)))
            }
        });
    }
    let outline = Outline::plan(func, cx.symbols, &[lp.body], &wanted, frame)?;
    let mut outlined = outlined(func, plan, &outline, &crossings, name.clone());
    let shared = share_histograms(func, site, plan, &mut outlined);

    let mut expander = Expander::new(func, InsertPoint::Before(lp.op));
    let checks = build_checks(&mut expander, &plan.predicates);
    let passes = expander.builder.unary(Opcode::Guard, checks);
    let in_threads = |builder: &mut Builder<'_>| {
        let frame = outline.fill_frame(builder);
        for (crossing, carried) in crossings.iter().zip(&carried) {
            if let Crossing::Reduction(_, slot) = crossing {
                slot.store(builder, frame, carried.initial);
            }
        }
        let [threads, pieces] = [plan.threads, plan.pieces].map(|number| builder.int(Type::I64, number as i64));
        let code = builder.func.address(name, 0);
        builder.call_named(RUN.into(), &[code, frame, count, threads, pieces], &[]);
        let result = |(crossing, carried): (&Crossing, &Carried)| match *crossing {
            Crossing::Counter(step) => advanced(builder, carried.initial, step, count),
            Crossing::Reduction(_, slot) | Crossing::Last(slot) => slot.load(builder, frame),
        };
        crossings.iter().zip(&carried).map(result).collect()
    };
    let choice = expander.builder.if_else(passes, in_threads, |_| Vec::new());
    let (serial, results) = (func.terminator(func.region_entry(func.regions(choice)[1])), func.results(lp.op).to_vec());
    for (&old, new) in results.iter().zip(func.results(choice).to_vec()) {
        func.replace_uses(old, new);
    }
    func.move_op(lp.op, InsertPoint::Before(serial));
    func.set_operands(serial, &results);
    // The serial loop is never called cold: another input may well be small.
    let taken = (shared * GUESSED_ENTRIES).clamp(1.0, GUESSED_ENTRIES * 0.9) as u64;
    let outcomes = vec![(1, taken), (0, GUESSED_ENTRIES as u64 - taken)];
    func.set_value_profile(choice, Some(ValueProfile::new(outcomes, GUESSED_ENTRIES as u64).into()));
    lower_regions(&mut outlined);
    Ok(outlined)
}

fn outlined(func: &Function, plan: &Plan, outline: &Outline, crossings: &[Crossing], name: Name) -> Function {
    let (lp, carried) = (plan.lp, plan.lp.carried(func));
    let mut new = outline.begin(func, name, Signature::new(&[Type::PTR, Type::I64, Type::I64], &[]));
    let (entry, &[frame, first, bodies]) = (new.func.entry(), new.func.params()) else {
        unreachable!("it has three parameters")
    };
    let mut initial = Vec::new();
    for (crossing, carried) in crossings.iter().zip(&carried) {
        let ty = func.ty(carried.current);
        initial.push(match *crossing {
            Crossing::Counter(step) => {
                let [start, step] = [carried.initial, step].map(|value| new.value(func, value));
                advanced(&mut Builder::at_end(&mut new.func, entry), start, step, first)
            }
            Crossing::Reduction(opcode, _) => new.func.bits(ty, identity(opcode, ty.bits())),
            Crossing::Last(_) => new.func.poison(ty),
        });
    }
    let range = [new.func.zero(Type::I64), bodies, new.func.int(Type::I64, 1)];
    let types: Vec<Type> = initial.iter().map(|&value| new.func.ty(value)).collect();
    let op =
        Builder::at_end(&mut new.func, entry).op(Opcode::For, Attr::None, &[&range[..], &initial].concat(), &types);
    let region = new.func.add_region(op, &[&[Type::I64], &types[..]].concat());
    let body = new.func.region_entry(region);
    let args = new.func.block_args(body).to_vec();
    let index = Builder::at_end(&mut new.func, body).binary_with(Opcode::Add, Flags::NSW, args[0], first);
    new.map.substitute(lp.index(func), index);
    carried.iter().zip(&args[1..]).for_each(|(carried, &arg)| new.map.substitute(carried.current, arg));
    outline.copy_blocks(func, &mut new, body);
    let copy = new.map.block(lp.body);
    Builder::at_end(&mut new.func, body).jump(copy, &[]);
    let mut attrs = new.func.take_loop_attrs(copy).unwrap_or_default();
    attrs.hints |= LoopHints::INDEPENDENT;
    new.func.set_loc(op, attrs.loc);
    new.func.merge_into_predecessor(copy);
    *new.func.loop_attrs_mut(body) = attrs;
    // A partial sum may overflow where the whole does not.
    for role in &plan.roles {
        if let Role::Reduction(reduction) = role {
            reduction.steps.iter().for_each(|&step| new.func.set_flags(new.map.op(step), Flags::NONE));
        }
    }

    let count = new.value(func, func.operand(lp.op, 1));
    let (results, builder) = (new.func.results(op).to_vec(), &mut Builder::at_end(&mut new.func, entry));
    let has_reductions = crossings.iter().any(|crossing| matches!(crossing, Crossing::Reduction(..)));
    let lock = |builder: &mut Builder<'_>, function: &str| {
        has_reductions.then(|| builder.call_named(function.into(), &[], &[]))
    };
    lock(builder, LOCK[0]);
    for (&crossing, result) in crossings.iter().zip(results) {
        match crossing {
            Crossing::Counter(_) => {}
            Crossing::Reduction(opcode, slot) => {
                let others = slot.load(builder, frame);
                let all = builder.binary(opcode, others, result);
                slot.store(builder, frame, all);
            }
            Crossing::Last(slot) => {
                let end = builder.binary(Opcode::Add, first, bodies);
                let is_last = builder.icmp(IntPredicate::Eq, end, count);
                let keep = |builder: &mut Builder<'_>| {
                    slot.store(builder, frame, result);
                    Vec::new()
                };
                builder.if_else(is_last, keep, |_| Vec::new());
            }
        }
    }
    lock(builder, LOCK[1]);
    builder.ret(&[]);
    new.func
}

/// The bits of the number that `opcode` leaves every other unchanged with.
fn identity(opcode: Opcode, bits: u32) -> u128 {
    let ones = u128::MAX >> (128 - bits);
    match opcode {
        Opcode::Mul => 1,
        Opcode::And | Opcode::UMin => ones,
        Opcode::SMin => ones >> 1,
        Opcode::SMax => ones ^ ones >> 1,
        _ => 0,
    }
}

/// Gives the long entries to the outlined loop, in chunks, and returns their share of all entries.
///
/// If there are no short ones, the serial loop keeps the shape of the long ones, as the best guess that there is.
fn share_histograms(func: &mut Function, site: Site<'_>, plan: &Plan, outlined: &mut Function) -> f64 {
    let Some(trips) = site.histogram(func).cloned() else { return 0.5 };
    let (long, chunks) = (trips.only(plan.least..), plan.threads * plan.pieces);
    let long_share = (long.iterations() / trips.iterations().max(1.0)).min(1.0);
    let copy = outlined.ops(outlined.entry()).find_map(|op| For::of(outlined, op)).expect("it has the loop");
    let in_chunks = long.div(chunks).scaled(chunks as f64).approximate();
    outlined.set_entry_count(func.entry_count().map(|_| in_chunks.entries().max(1)));
    outlined.loop_attrs_mut(copy.body).trips = Some(in_chunks);
    scale_histograms(outlined, loop_bodies(outlined, &copy.ops(outlined)), long_share);
    let short = Some(trips.only(..plan.least)).filter(|short| short.entries() != 0);
    let short_share = if short.is_some() { 1.0 - long_share } else { 1.0 };
    update_histogram(func, plan.lp.body, |_| short.as_ref().unwrap_or(&trips).approximate());
    scale_histograms(func, loop_bodies(func, &plan.lp.ops(func)), short_share);
    trips.share(plan.least..)
}
