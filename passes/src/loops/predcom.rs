//! Predictive commoning: a value that one iteration stores or loads reaches the loads of the next few in registers.

use super::execution::runs_each_iteration;
use super::licm::{Independent, LoopMemory, MAX_ACCESSES};
use super::pressure::{is_general, registers_needed};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::analysis::alias::Aliases;
use crate::analysis::scev::{Expander, Expr};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Access, Effects, Function, Op, Opcode, Type, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

static MAX_DISTANCE: Parameter =
    Parameter::number("predcom-max-distance", 4, [1, 16], "the most iterations for which a value is kept in registers");
static ONLY_RECURRENCES: Parameter = Parameter::switch(
    "only-recurrences",
    false,
    "pass on only what the iteration before has stored, as a running total does",
);
pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_DISTANCE, &ONLY_RECURRENCES, &MAX_ACCESSES, &FORCE];

/// Memory between two accesses of one object is readable. This keeps the stretch short.
const MAX_STEP: u64 = 256;

/// An access, and the address that it has in the first iteration, less the variable part.
#[derive(Clone, Copy)]
struct Member {
    op: Op,
    offset: i64,
}

/// Accesses of one type whose addresses differ by constants, and move by the same step.
struct Family {
    base: Expr,
    step: i64,
    ty: Type,
    members: Vec<Member>,
}

/// The loads that read what `leader` stored or loaded some iterations before.
struct Chain<'a> {
    family: &'a Family,
    leader: Member,
    followers: Vec<(Op, usize)>,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let aliases = Aliases::new(cx.symbols);
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let families = families(func, cx, site);
        if families.is_empty() {
            return Err(Declined::SILENTLY);
        }
        let memory = LoopMemory::new(func, cx, site, &aliases, Independent::default());
        let chains = families.iter().flat_map(|family| family.chains(func, cx.param(&MAX_DISTANCE)));
        let (mut chosen, mut obstacle, mut taken) = (Vec::new(), Declined::SILENTLY, 0);
        let is_recurrence = |chain: &Chain<'_>| is_store(func, chain.leader.op) && chain.length() == 1;
        for chain in chains.filter(|chain| !cx.is_on(&ONLY_RECURRENCES) || is_recurrence(chain)) {
            match chain.legal(func, site, &memory).and_then(|()| chain.pays(func, cx, site, taken)) {
                Ok(()) => {
                    taken += chain.length();
                    chosen.push(chain);
                }
                Err(declined) => obstacle = declined,
            }
        }
        chosen.iter().for_each(|chain| chain.rewrite(func, site));
        let loads: usize = chosen.iter().map(|chain| chain.followers.len()).sum();
        if loads == 0 {
            Err(obstacle)
        } else {
            Ok(format!("replaced {} by values of earlier iterations", crate::scalar::count(loads, "load")))
        }
    });
}

fn is_store(func: &Function, op: Op) -> bool {
    func.opcode(op) == Opcode::Store
}

fn families(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Vec<Family> {
    let scev = site.scev(func);
    let mut found = IndexMap::<(Expr, i64, Type), Vec<Member>, FxBuildHasher>::default();
    let accesses = site
        .loops
        .ops(func, site.lp)
        .take_while(|_| site.is_innermost())
        .filter(|&op| func.is_simple(op) && func.accessed(op).is_some());
    for op in accesses.take(cx.param(&MAX_ACCESSES) as usize) {
        let Some((address, ty)) =
            func.accessed(op).and_then(|(pointer, ty)| Some((scev.affine_value(pointer, site.lp)?, ty)))
        else {
            continue;
        };
        let step = address.step.as_constant().filter(|step| (ty.bytes()..=MAX_STEP).contains(&step.unsigned_abs()));
        let offset = address.start.offset();
        if let Some(step) = step.filter(|_| address.start.base_pointer(func).is_some() && i32::try_from(offset).is_ok())
        {
            found.entry((address.start.without_offset(), step, ty)).or_default().push(Member { op, offset });
        }
    }
    let families = found.into_iter().map(|((base, step, ty), members)| Family { base, step, ty, members });
    families.filter(|family| family.members.len() > 1).collect()
}

impl Family {
    /// How many iterations before `load` the access `other` touches the same element.
    fn lead(&self, other: Member, load: Member) -> Option<i64> {
        let bytes = other.offset - load.offset;
        (bytes % self.step == 0).then(|| bytes / self.step)
    }

    /// Whether the two ever touch parts of each other's elements.
    fn straddle(&self, first: Member, second: Member) -> bool {
        let (phase, size) = ((first.offset - second.offset).rem_euclid(self.step.abs()), self.ty.bytes() as i64);
        phase != 0 && (phase < size || phase + size > self.step.abs())
    }

    /// The last store to the element that `load` reads, or else the first load of it, with its lead.
    fn leader(&self, func: &Function, load: Member) -> Option<(Member, i64)> {
        let ahead = || {
            self.members.iter().filter_map(|&other| Some((other, self.lead(other, load)?))).filter(|entry| entry.1 >= 0)
        };
        let stores = || ahead().filter(|entry| is_store(func, entry.0.op));
        match stores().min_by_key(|entry| entry.1) {
            Some(last) => (stores().filter(|entry| entry.1 == last.1).count() == 1).then_some(last),
            None => ahead().rev().max_by_key(|entry| entry.1),
        }
    }

    fn chains(&self, func: &Function, max_distance: u64) -> Vec<Chain<'_>> {
        let mut chains = Vec::<Chain<'_>>::new();
        for &load in self.members.iter().filter(|member| !is_store(func, member.op)) {
            let Some((leader, lead)) =
                self.leader(func, load).filter(|entry| (1..=max_distance as i64).contains(&entry.1))
            else {
                continue;
            };
            match chains.iter_mut().find(|chain| chain.leader.op == leader.op) {
                Some(chain) => chain.followers.push((load.op, lead as usize)),
                None => chains.push(Chain { family: self, leader, followers: vec![(load.op, lead as usize)] }),
            }
        }
        chains
    }
}

impl Chain<'_> {
    /// The registers that it takes.
    fn length(&self) -> usize {
        self.followers.iter().map(|follower| follower.1).max().unwrap_or(0)
    }

    fn legal(&self, func: &Function, site: Site<'_>, memory: &LoopMemory<'_>) -> Verdict {
        // The first values lie between what these two touch in the first iteration.
        let is_last = |&(load, lead): &(Op, usize)| lead == self.length() && memory.is_always_executed(load);
        let is_regular =
            memory.is_always_executed(self.leader.op) && runs_each_iteration(func, site, func.block_of(self.leader.op));
        require(
            is_regular && self.followers.iter().any(is_last),
            "the accesses that share values do not run in every iteration",
        )?;
        let family = self.family;
        let is_accounted_for = |writer: Op| {
            family.members.iter().any(|&member| member.op == writer && !family.straddle(member, self.leader))
        };
        let is_undisturbed = |&(load, _): &(Op, usize)| {
            let place = memory.place_of(func, load);
            memory
                .conflicts(func, load, &place, Effects::WRITES)
                .is_some_and(|mut writers| writers.all(is_accounted_for))
        };
        require(
            self.followers.iter().all(is_undisturbed),
            "another operation may write the values that iterations share",
        )
    }

    fn pays(&self, func: &Function, cx: &Context<'_>, site: Site<'_>, taken: usize) -> Verdict {
        if cx.is_forced() {
            return Ok(());
        }
        let needed = registers_needed(func, site, is_general(self.family.ty)) + taken + self.length();
        require(
            needed <= cx.target().registers() as usize,
            "there are too few registers for the values that iterations share",
        )?;
        require(
            site.trips(func).histogram.mean() >= 2.0 * self.length() as f64,
            "the loop is too short to reuse values",
        )?;
        // Passing a value on costs a move, which is no cheaper than a load unless that waits for a store.
        require(
            is_store(func, self.leader.op) || self.followers.len() >= self.length(),
            "it would take more moves than it saves loads",
        )
    }

    fn rewrite(&self, func: &mut Function, site: Site<'_>) {
        let (family, leader) = (self.family, self.leader.op);
        let (entry, back) = (site.entry_edge(func), site.back_edge(func));
        let mut newer = if is_store(func, leader) { func.operand(leader, 0) } else { func.result(leader) };
        let mut earlier: Vec<Value> = Vec::new();
        let mut expander = Expander::new(func, site.before(func));
        let base = expander.value(&family.base, Type::PTR);
        let builder = &mut expander.builder;
        for lead in 1..=self.length() as i64 {
            let address = builder.offset(base, self.leader.offset - lead * family.step);
            let first = builder.load(family.ty, address, Access::aligned(1));
            let phi = builder.func.add_phi(site.header, family.ty);
            builder.func.set_incoming(phi, entry, first);
            builder.func.set_incoming(phi, back, newer);
            newer = builder.func.result(phi);
            builder.func.set_value_name(newer, Some("earlier".into()));
            earlier.push(newer);
        }
        self.followers.iter().for_each(|&(load, lead)| func.replace_op(load, earlier[lead - 1]));
    }
}
