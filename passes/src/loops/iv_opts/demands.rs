//! The places where a loop needs an affine value, and what each costs as the code stands.

use crate::Context;
use crate::analysis::scev::{Affine, Atom, Expr, Increment, Scev, Sign};
use crate::loops::execution::{always_executed, may_stall, runs_each_iteration};
use crate::loops::site::{Declined, Site, Verdict, require};
use hopt_ir::analysis::Carried;
use hopt_ir::{Edge, Flags, Function, IntPredicate, Op, Opcode, Type, Use, Value};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The most counters that a loop may have to begin with.
const MAX_COUNTERS: usize = 24;
/// The most operations between a counter and one demand.
const MAX_CHAIN: usize = 256;
/// Offsets within this distance fit a displacement with room to spare.
pub(super) const MAX_OFFSET: i64 = 1 << 28;

/// A counter that the loop has already.
pub(super) struct Counter {
    pub(super) carried: Carried,
    pub(super) affine: Affine,
    pub(super) increments: Vec<Op>,
}

pub(super) enum Kind {
    /// The addresses of accesses, each at a constant offset from the demand's value.
    Addresses(Vec<(Use, i64)>),
    /// Any other uses of one value in the loop.
    Value(Value, Vec<Use>),
    /// The phi that passes a value on behind one exit.
    After(Op),
    /// An exit that is taken when a counter that steps by `unit` has moved by `distance`.
    Test { exit: Edge, distance: Expr, unit: i64, max_count: u64 },
}

pub(super) struct Demand {
    pub(super) kind: Kind,
    pub(super) affine: Affine,
    pub(super) ty: Type,
    /// How often it is computed in one iteration.
    pub(super) weight: f64,
    /// Whether the first iteration would be undefined if it were poison.
    pub(super) is_certain: bool,
    pub(super) present: Present,
}

/// What meeting a demand takes as the code stands.
#[derive(Default)]
pub(super) struct Present {
    /// A set of indexes into [`Demands::counters`].
    pub(super) counters: u64,
    /// The operations that no addressing mode absorbs, each with its cost in one iteration.
    pub(super) ops: Vec<(Op, f64)>,
    pub(super) invariants: Vec<Value>,
}

pub(super) struct Demands {
    pub(super) counters: Vec<Counter>,
    pub(super) list: Vec<Demand>,
    /// The values of the loop that move by a fixed step.
    pub(super) affine: IndexMap<Value, Affine, FxBuildHasher>,
    /// The extensions in front of the loop that it uses, and that are not poison unless their operands are.
    pub(super) extensions: Vec<(Expr, Value)>,
    /// The widest constant step of an access that every iteration makes, if only the exit test can end the loop.
    pub(super) walk: u64,
}

/// Whether `used` is the address of a memory access.
fn is_address(func: &Function, used: Use) -> bool {
    match func.opcode(used.op) {
        Opcode::Load | Opcode::MaskedLoad | Opcode::Prefetch => used.index == 0,
        Opcode::Store | Opcode::MaskedStore => used.index == 1,
        _ => false,
    }
}

impl Demands {
    pub(super) fn new(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Verdict<Self> {
        let scev = site.scev(func).with_opaque_invariants();
        let moves = |value| scev.affine_value(value, site.lp).filter(|affine| affine.step != 0.into());
        let counter = |carried: Carried| {
            let (affine, increments) = (moves(carried.current)?, scev.increments(carried, site.lp)?);
            // A dropped counter takes its increments along, so every use of those must be known.
            let is_plain = |increment: &Increment| {
                site.is_invariant(func, increment.amount) && moves(func.result(increment.op)).is_some()
            };
            increments.iter().all(is_plain).then_some(())?;
            Some(Counter { carried, affine, increments: increments.iter().map(|increment| increment.op).collect() })
        };
        let counters: Vec<Counter> =
            site.loops.carried(func, site.lp).into_iter().flatten().filter_map(counter).collect();
        if counters.is_empty() {
            return Err(Declined::SILENTLY);
        }
        require(counters.len() <= MAX_COUNTERS, "it has too many counters")?;
        let mut this =
            Self { counters, list: Vec::new(), affine: IndexMap::default(), extensions: Vec::new(), walk: 0 };
        this.affine.extend(this.counters.iter().map(|counter| (counter.carried.current, counter.affine.clone())));
        for op in site.own_ops(func).into_iter().filter(|&op| !func.is_phi(op)) {
            let is_known = |operand: &Value| this.affine.contains_key(operand) || site.is_invariant(func, *operand);
            if let (&[result], true) = (func.results(op), func.operands(op).iter().all(is_known)) {
                this.affine.extend(moves(result).map(|affine| (result, affine)));
            }
        }
        let certain = always_executed(func, cx.symbols, site);
        let tests = this.collect_tests(func, site, &scev, &certain);
        for index in 0..this.affine.len() {
            this.collect_uses(func, site, index, &tests, &certain);
            require(
                this.list.len() as u64 <= cx.param(&super::MAX_DEMANDS),
                "its counters have more than iv-max-uses uses",
            )?;
        }
        for index in 0..this.list.len() {
            this.list[index].present =
                this.present(func, site, &this.list[index].kind).ok_or("a use is too far from its counter")?;
        }
        this.extensions = this.reusable_extensions(func, site, &scev);
        this.walk = this.longest_walk(func, cx, site);
        Ok(this)
    }

    /// Finds the exits that any counter could control, and gives their comparisons.
    fn collect_tests(&mut self, func: &Function, site: Site<'_>, scev: &Scev<'_>, certain: &FxHashSet<Op>) -> Vec<Op> {
        let mut compares = Vec::new();
        for exit in site.exit_edges(func) {
            let is_regular =
                func.opcode(exit.op) == Opcode::Branch && runs_each_iteration(func, site, func.source(exit));
            let Some(condition) =
                is_regular.then(|| func.operand(exit.op, 0)).filter(|&value| func.uses(value).len() == 1)
            else {
                continue;
            };
            let Some((predicate, left, right)) = func.as_icmp(condition) else { continue };
            let (counter, bound) = if site.is_invariant(func, left) { (right, left) } else { (left, right) };
            let Some(affine) = self.affine.get(&counter).filter(|_| site.is_invariant(func, bound)).cloned() else {
                continue;
            };
            let leaves_on_equality = predicate == if exit.index == 0 { IntPredicate::Eq } else { IntPredicate::Ne };
            let trips = scev.exit_count(site.lp, exit).filter(|trips| trips.preconditions.is_empty());
            let max_count =
                trips.as_ref().map_or(u64::MAX, |trips| scev.entry_facts(site.lp).unsigned_max(&trips.count));
            let (distance, unit) = match (affine.step.as_constant(), trips) {
                (Some(step), _) if leaves_on_equality && func.ty(counter).bits() == 64 => {
                    (&scev.of(bound) - &affine.start, step)
                }
                (_, Some(trips)) => (trips.count, 1),
                _ => continue,
            };
            compares.extend(func.def_op(condition));
            let (kind, weight) = (Kind::Test { exit, distance, unit, max_count }, site.share_of(func.source(exit)));
            self.push(kind, affine, func.ty(counter), weight, certain.contains(&exit.op));
        }
        compares
    }

    fn push(&mut self, kind: Kind, affine: Affine, ty: Type, weight: f64, is_certain: bool) {
        self.list.push(Demand { kind, affine, ty, weight, is_certain, present: Present::default() });
    }

    fn collect_uses(&mut self, func: &Function, site: Site<'_>, index: usize, tests: &[Op], certain: &FxHashSet<Op>) {
        let (value, affine) =
            self.affine.get_index(index).map(|(&value, affine)| (value, affine.clone())).expect("it is in range");
        let (mut others, ty) = (Vec::new(), func.ty(value));
        for &used in func.uses(value) {
            let block = func.block_of(used.op);
            if tests.contains(&used.op)
                || func.results(used.op).first().is_some_and(|result| self.affine.contains_key(result))
                || is_dead(func, used.op)
            {
                continue;
            }
            if is_address(func, used) && site.loops.loop_of(block) == Some(site.lp) {
                let traps = certain.contains(&used.op) && func.accessed(used.op).is_some();
                self.add_address(used, &affine, site.share_of(block), traps);
            } else if !site.contains(block) && func.is_phi(used.op) && func.predecessors(block).len() == 1 {
                self.push(Kind::After(used.op), affine.clone(), ty, site.share_of(block), false);
            } else {
                others.push(used);
            }
        }
        if !others.is_empty() {
            let weight = site.share_of(func.def_block(value).expect("it is computed in the loop"));
            self.push(Kind::Value(value, others), affine, ty, weight, false);
        }
    }

    fn add_address(&mut self, used: Use, affine: &Affine, weight: f64, is_certain: bool) {
        for demand in self.list.iter_mut().filter(|demand| demand.affine.step == affine.step) {
            let offset = affine
                .start
                .distance_from(&demand.affine.start)
                .filter(|offset| (-MAX_OFFSET..MAX_OFFSET).contains(offset));
            if let (Kind::Addresses(members), Some(offset)) = (&mut demand.kind, offset) {
                members.push((used, offset));
                (demand.weight, demand.is_certain) = (demand.weight + weight, demand.is_certain || is_certain);
                return;
            }
        }
        self.push(Kind::Addresses(vec![(used, 0)]), affine.clone(), Type::PTR, weight, is_certain);
    }

    fn present(&self, func: &Function, site: Site<'_>, kind: &Kind) -> Option<Present> {
        let operand = |used: Use| func.operand(used.op, used.index as usize);
        // Each value comes with whether an addressing mode could still take an index for it.
        let mut pending: Vec<(Value, bool)> = match kind {
            Kind::Addresses(members) => members.iter().map(|member| (operand(member.0), true)).collect(),
            Kind::Value(value, _) => vec![(*value, false)],
            Kind::After(phi) => vec![(func.operand(*phi, 0), false)],
            Kind::Test { exit, .. } => {
                func.operands(func.def_op(func.operand(exit.op, 0))?).iter().map(|&side| (side, false)).collect()
            }
        };
        let (mut present, mut seen) = (Present::default(), FxHashSet::default());
        while let Some((value, in_address)) = pending.pop() {
            (seen.len() < MAX_CHAIN).then_some(())?;
            if !seen.insert(value) {
                continue;
            }
            let Some(op) = func.def_op(value).filter(|_| self.affine.contains_key(&value)) else {
                present.invariants.extend(func.as_bits(value).is_none().then_some(value));
                continue;
            };
            let belongs = |counter: &Counter| counter.carried.current == value || counter.increments.contains(&op);
            if let Some(index) = self.counters.iter().position(belongs) {
                present.counters |= 1 << index;
                continue;
            }
            let address = func.as_ptradd(value).filter(|_| in_address);
            let is_displacement = address.is_some_and(|(_, index, _)| func.as_int(index).is_some());
            if !is_displacement && !address.is_some_and(|(_, _, scale)| is_scale(scale)) {
                present.ops.push((op, op_cost(func, op) * site.share_of(func.block_of(op))));
            }
            pending.extend(func.operands(op).iter().map(|&operand| (operand, is_displacement)));
        }
        Some(present)
    }

    fn reusable_extensions(&self, func: &Function, site: Site<'_>, scev: &Scev<'_>) -> Vec<(Expr, Value)> {
        let invariants = self.list.iter().flat_map(|demand| &demand.present.invariants).copied();
        let reusable = |value| {
            let op = func.def_op(value).filter(|&op| matches!(func.opcode(op), Opcode::SExt | Opcode::ZExt))?;
            let expr = Some(value).filter(|&value| func.ty(value) == Type::I64).map(|value| scev.of(value))?;
            let is_defined = !func.flags(op).contains(Flags::NNEG) || scev.entry_facts(site.lp).range(&expr).0 >= 0;
            (is_defined && expr.offset() == 0 && scev.extended(func.operand(op, 0), Sign::Signed).offset() == 0)
                .then_some((expr, value))
        };
        invariants.chain(self.counters.iter().map(|counter| counter.carried.initial)).filter_map(reusable).collect()
    }

    /// The invariant `value` as the expressions of the demands name it.
    pub(super) fn name_of(&self, value: Value) -> Expr {
        let extension = self.extensions.iter().find(|entry| entry.1 == value);
        extension.map_or_else(|| Atom::Value(value, Sign::Signed).into(), |entry| entry.0.clone())
    }

    fn longest_walk(&self, func: &Function, cx: &Context<'_>, site: Site<'_>) -> u64 {
        let must_reach_exit = site.is_innermost()
            && site.loops.exit_edge(func, site.lp).is_some()
            && !site.loops.ops(func, site.lp).any(|op| may_stall(func, cx.symbols, op));
        let is_made = |&(used, _): &(Use, i64)| {
            func.accessed(used.op).is_some() && runs_each_iteration(func, site, func.block_of(used.op))
        };
        let stride = |demand: &Demand| match &demand.kind {
            Kind::Addresses(members) if must_reach_exit && members.iter().any(is_made) => {
                demand.affine.step.as_constant()
            }
            _ => None,
        };
        self.list.iter().filter_map(stride).map(i64::unsigned_abs).max().unwrap_or(0)
    }
}

/// Whether `op` is a phi or an address that the rewriting of an inner loop has left without uses.
fn is_dead(func: &Function, op: Op) -> bool {
    matches!(func.opcode(op), Opcode::Phi | Opcode::PtrAdd) && !func.is_used(func.result(op))
}

/// Whether an addressing mode can multiply an index by `factor`.
pub(super) fn is_scale(factor: i64) -> bool {
    matches!(factor, 1 | 2 | 4 | 8)
}

/// The cost of multiplying by a constant.
pub(super) fn product_cost(factor: i64) -> f64 {
    match factor {
        1 => 0.0,
        -1 | 3 | 5 | 9 => 1.0,
        _ if factor > 0 && factor.count_ones() == 1 => 1.0,
        _ => 2.0,
    }
}

fn op_cost(func: &Function, op: Op) -> f64 {
    match (func.opcode(op), func.as_ptradd(func.result(op))) {
        (Opcode::Trunc, _) => 0.0,
        (Opcode::Mul, _) => func.as_int(func.operand(op, 1)).map_or(2.0, product_cost),
        (_, Some((_, index, scale))) if !is_scale(scale) && func.as_int(index).is_none() => 1.0 + product_cost(scale),
        _ => 1.0,
    }
}
