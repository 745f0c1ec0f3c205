//! `loop-idiom`: replaces the stores of a loop that fills or copies a range by `memset`, `memcpy` or `memmove`.

use super::execution::{has_irreducible_cycle, may_stall, runs_each_iteration};
use super::final_values;
use super::guard::Predicate;
use super::licm::{Independent, LoopMemory, MAX_ACCESSES};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::MIN_HOT_COUNT;
use super::version::{Guard, MAX_VERSIONED_SIZE};
use crate::analysis::alias::Aliases;
use crate::analysis::scev::{Affine, Comparison, Expander, Expr, Scev};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Attr, Effects, Function, FunctionAttrs, IntPredicate, LoopHints, Op, Opcode, Type, Value};
use rustc_hash::FxHashSet;

static CALL_COST: Parameter = Parameter::number(
    "loop-idiom-call-cost",
    24,
    [0, 1 << 20],
    "what a call of memset or memcpy costs, in iterations of the loop",
);
pub(crate) static PARAMETERS: &[&Parameter] =
    &[&CALL_COST, &MAX_ACCESSES, &MAX_VERSIONED_SIZE, &final_values::MAX_COST, &MIN_HOT_COUNT, &FORCE];

/// The bytes that the library moves while the loop runs one iteration.
const BYTES_PER_ITERATION: f64 = 32.0;
/// How often the source and destination of a copy are expected to be in a harmless order.
const PASSING: f64 = 0.85;

/// A store that walks through memory without gaps.
struct Idiom {
    store: Op,
    to: Affine,
    size: i64,
    source: Source,
}

enum Source {
    /// The byte that every stored value repeats.
    Byte(Byte),
    /// The load that feeds the store, with its addresses, and whether those may overlap the store's.
    Memory { load: Op, from: Affine, may_overlap: bool },
}

#[derive(Clone, Copy)]
enum Byte {
    Constant(u8),
    Variable(Value),
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let attrs = cx.symbols.get(func.name()).map(|symbol| symbol.function_attrs()).unwrap_or_default();
    // The library's own loops must not become calls of themselves.
    if attrs.contains(FunctionAttrs::NO_BUILTIN) || ["memset", "memcpy", "memmove"].contains(&&**func.name()) {
        return;
    }
    let aliases = Aliases::new(cx.symbols);
    let mut emptied = FxHashSet::default();
    for_each_loop(func, cx, Order::InnerFirstLookingOut, |func, site, cx| {
        let (idioms, count) = legal(func, cx, site, &aliases)?;
        pays(func, cx, site, &idioms)?;
        let predicates: Vec<Predicate> = idioms.iter().filter_map(|idiom| idiom.order_check(&count)).collect();
        let guard = Guard::plan(func, site, cx, &predicates, PASSING)?;
        if guard.copies() {
            require(!site.hints(func).contains(LoopHints::FALLBACK), "it is a fallback, and the copy may overlap")?;
            require(
                site.histogram(func).is_some() || cx.is_forced(),
                "the copy may overlap, and no profile says that it is long",
            )?;
            site.require_hot(func, cx)?;
        }
        let place = if predicates.is_empty() { String::new() } else { format!(", {}", guard.describe(site)) };
        guard.apply(func);
        emptied.insert(site.header);
        let calls: Vec<&str> = idioms.iter().map(|idiom| idiom.replace(func, site, &count).name()).collect();
        Ok(format!("replaced its stores by {}{place}", calls.join(" and ")))
    });
    if !emptied.is_empty() {
        final_values::run_on(func, cx, |header| emptied.contains(&header));
    }
}

/// The stores that can be done all at once in front of the loop, and the loop's count.
fn legal(func: &Function, cx: &Context<'_>, site: Site<'_>, aliases: &Aliases<'_>) -> Verdict<(Vec<Idiom>, Expr)> {
    let scev = site.scev(func);
    let ops = if site.is_innermost() { site.ops(func) } else { Vec::new() };
    let mut idioms: Vec<Idiom> = ops.iter().filter_map(|&op| Idiom::recognize(func, site, &scev, op)).collect();
    if idioms.is_empty() {
        return Err(Declined::SILENTLY);
    }
    let trips =
        site.bottom_exit(func).and_then(|_| scev.trip_count(site.lp)).filter(|trips| trips.preconditions.is_empty());
    let count = trips.ok_or("its count is not known on entry")?.count;
    let may_stop = ops.iter().any(|&op| may_stall(func, cx.symbols, op)) || has_irreducible_cycle(func, site);
    require(!may_stop, "it may stop before its count is reached")?;
    let memory = LoopMemory::new(func, cx, site, aliases, Independent::default());
    let conflicts = |access, effect| {
        let mut place = memory.place_of(func, access);
        // The stores move in front of every other access, and may change the type of what those touch.
        place.tag.take_if(|_| func.opcode(access) == Opcode::Store);
        memory.conflicts(func, access, &place, effect).map(Iterator::collect::<Vec<Op>>)
    };
    idioms.retain_mut(|idiom| {
        let only = |others: Option<Vec<Op>>, own: Option<Op>| {
            others.is_some_and(|others| others.iter().all(|&other| Some(other) == own))
        };
        let readers = conflicts(idiom.store, Effects::READS);
        only(conflicts(idiom.store, Effects::WRITES), Some(idiom.store))
            && match &mut idiom.source {
                Source::Byte(_) => only(readers, None),
                Source::Memory { load, from, may_overlap } => {
                    // Accesses to one object that interleave without meeting still make ranges that overlap.
                    *may_overlap = readers.as_ref().is_some_and(|readers| !readers.is_empty())
                        || from.start.base_pointer(func) == idiom.to.start.base_pointer(func);
                    only(readers, Some(*load)) && only(conflicts(*load, Effects::WRITES), Some(idiom.store))
                }
            }
    });
    require(!idioms.is_empty(), "another access may touch the range")?;
    Ok((idioms, count))
}

fn pays(func: &Function, cx: &Context<'_>, site: Site<'_>, idioms: &[Idiom]) -> Verdict {
    let bodies = site.trips(func).histogram.mean() + 1.0;
    let calls =
        idioms.iter().map(|idiom| cx.param(&CALL_COST) as f64 + bodies * idiom.size as f64 / BYTES_PER_ITERATION);
    require(
        cx.is_forced() || calls.sum::<f64>() < bodies * idioms.len() as f64,
        "the loop is too short to pay for a call",
    )
}

impl Idiom {
    fn recognize(func: &Function, site: Site<'_>, scev: &Scev<'_>, store: Op) -> Option<Self> {
        let walk = |op: Op| {
            let (pointer, ty) = func
                .accessed(op)
                .filter(|_| func.is_simple(op) && runs_each_iteration(func, site, func.block_of(op)))?;
            let is_dense = |affine: &Affine| {
                affine.step.as_constant().is_some_and(|step| step.unsigned_abs() == ty.bytes() && ty.bits() % 8 == 0)
            };
            scev.affine_value(pointer, site.lp)
                .filter(|affine| affine.start.base_pointer(func).is_some())
                .filter(is_dense)
        };
        let to = Some(store).filter(|&op| func.opcode(op) == Opcode::Store).and_then(walk)?;
        let (value, size) = (func.operand(store, 0), to.step.offset().abs());
        let source = match func.as_bits(value) {
            Some(bits) => {
                let bytes = bits.to_le_bytes();
                bytes[..size as usize]
                    .iter()
                    .all(|&byte| byte == bytes[0])
                    .then_some(Source::Byte(Byte::Constant(bytes[0])))?
            }
            None if func.ty(value) == Type::I8 && site.is_invariant(func, value) => Source::Byte(Byte::Variable(value)),
            None => {
                let load = func.defined_by(value, Opcode::Load).filter(|_| func.uses(value).len() == 1)?;
                Source::Memory { load, from: walk(load).filter(|from| from.step == to.step)?, may_overlap: true }
            }
        };
        Some(Self { store, to, size, source })
    }

    fn bytes(&self, count: &Expr) -> Expr {
        &(count + 1) * self.size
    }

    /// A copy is a `memmove` unless its destination lies ahead of its source, within its length.
    fn order_check(&self, count: &Expr) -> Option<Predicate> {
        let Source::Memory { from, may_overlap: true, .. } = &self.source else { return None };
        let lead = &(&self.to.start - &from.start) * self.to.step.offset().signum();
        let trails = lead.as_constant().is_some_and(|lead| lead <= 0);
        (!trails).then(|| Predicate::Compare(Comparison::new(lead, IntPredicate::Uge, self.bytes(count))))
    }

    fn replace(&self, func: &mut Function, site: Site<'_>, count: &Expr) -> Opcode {
        let loc = func.loc(self.store);
        let mut expander = Expander::new(func, site.before(func));
        expander.builder.loc = loc;
        let lowest = |walk: &Affine| if walk.step.offset() > 0 { walk.start.clone() } else { walk.at(count) };
        let to = expander.value(&lowest(&self.to), Type::PTR);
        let (opcode, source) = match self.source {
            Source::Byte(Byte::Constant(byte)) => (Opcode::MemSet, expander.builder.int(Type::I8, byte.into())),
            Source::Byte(Byte::Variable(byte)) => (Opcode::MemSet, byte),
            Source::Memory { ref from, may_overlap, .. } => {
                (if may_overlap { Opcode::MemMove } else { Opcode::MemCpy }, expander.value(&lowest(from), Type::PTR))
            }
        };
        let bytes = expander.int(&self.bytes(count));
        expander.builder.op(opcode, Attr::None, &[to, source, bytes], &[]);
        func.erase_op(self.store);
        if let Source::Memory { load, .. } = self.source {
            func.erase_op(load);
        }
        opcode
    }
}
