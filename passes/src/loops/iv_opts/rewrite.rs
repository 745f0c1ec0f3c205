//! Builds the chosen counters, and meets the demands from them. What it builds carries no flags.

use super::candidates::{Candidates, Formula};
use super::demands::{Demand, Demands, Kind, is_scale};
use super::search::Solution;
use crate::analysis::scev::{Expander, Expr};
use crate::loops::site::Site;
use hopt_ir::{Builder, Flags, Function, InsertPoint, IntPredicate, Opcode, Type, Value};
use rustc_hash::FxHashMap;

/// A counter's value in this iteration, and in the next.
#[derive(Clone, Copy)]
struct Running {
    current: Value,
    next: Value,
}

struct Rewriter<'a, 'f> {
    site: Site<'a>,
    /// Inserts in front of the loop.
    expander: Expander<'f>,
    invariants: FxHashMap<(Expr, Type), Value>,
}

pub(super) fn rewrite(
    func: &mut Function,
    site: Site<'_>,
    demands: &Demands,
    candidates: &Candidates,
    solution: &Solution,
) {
    let mut rewriter =
        Rewriter { site, expander: Expander::new(func, site.before(func)), invariants: FxHashMap::default() };
    demands.extensions.iter().for_each(|(expr, value)| rewriter.expander.reuse(expr.clone(), *value));
    let mut running = FxHashMap::default();
    for (demand, (index, formula)) in
        demands.list.iter().zip(&solution.choices).filter_map(|(demand, choice)| Some((demand, choice.as_ref()?)))
    {
        let counter = *running.entry(*index).or_insert_with(|| rewriter.counter(demands, candidates, *index));
        rewriter.meet(demand, counter, &candidates.0[*index].affine.step, formula);
    }
    erase_unused(func, demands, solution);
}

/// Erases the old arithmetic, so that the loop around this one does not count it.
fn erase_unused(func: &mut Function, demands: &Demands, solution: &Solution) {
    for (_, counter) in demands.counters.iter().enumerate().filter(|(index, _)| solution.counters & 1 << index == 0) {
        let ops = counter.increments.iter().copied().chain(func.def_op(counter.carried.current));
        ops.for_each(|op| func.erase_op(op));
    }
    for &value in demands.affine.keys().rev() {
        if let Some(op) = func.def_op(value).filter(|&op| func.is_live(op) && !func.is_used(value)) {
            func.erase_op(op);
        }
    }
}

impl Rewriter<'_, '_> {
    fn func(&mut self) -> &mut Function {
        self.expander.builder.func
    }

    fn invariant(&mut self, expr: &Expr, ty: Type) -> Value {
        if let Some(constant) = expr.as_constant().filter(|_| ty.is_int()) {
            return self.func().int(ty, constant);
        }
        *self.invariants.entry((expr.clone(), ty)).or_insert_with(|| self.expander.value(expr, ty))
    }

    fn counter(&mut self, demands: &Demands, candidates: &Candidates, index: usize) -> Running {
        if let Some(counter) = demands.counters.get(index) {
            // Its new users may look at it after it has overflowed.
            counter.increments.iter().for_each(|&op| self.func().set_flags(op, Flags::NONE));
            return Running { current: counter.carried.current, next: counter.carried.next };
        }
        let (site, candidate) = (self.site, &candidates.0[index]);
        let ty = candidate.ty;
        let initial = self.invariant(&candidate.affine.start, ty);
        let step = self.invariant(&candidate.affine.step, if ty.is_ptr() { Type::I64 } else { ty });
        let func = self.func();
        let (phi, entry, back) = (func.add_phi(site.header, ty), site.entry_edge(func), site.back_edge(func));
        let current = func.result(phi);
        let mut builder = Builder::before(func, super::before_test(func, func.source(back)));
        let next =
            if ty.is_ptr() { builder.ptradd(current, step, 1) } else { builder.binary(Opcode::Add, current, step) };
        func.set_incoming(phi, entry, initial);
        func.set_incoming(phi, back, next);
        func.set_value_name(current, Some("iv".into()));
        func.set_value_name(next, Some("iv.next".into()));
        Running { current, next }
    }

    fn meet(&mut self, demand: &Demand, counter: Running, step: &Expr, formula: &Formula) {
        let latch = self.site.latch(self.expander.builder.func);
        match (&demand.kind, formula) {
            (Kind::Test { exit, .. }, Formula::Until { last }) => {
                let (tested, bound) = if self.func().source(*exit) == latch {
                    (counter.next, last + step)
                } else {
                    (counter.current, last.clone())
                };
                let ty = self.func().ty(tested);
                let bound = self.invariant(&bound, ty);
                let func = self.func();
                let old = func.def_op(func.operand(exit.op, 0)).expect("the test is a comparison");
                let predicate = if exit.index == 0 { IntPredicate::Eq } else { IntPredicate::Ne };
                let test = Builder::before(func, exit.op).icmp(predicate, tested, bound);
                func.replace_op(old, test);
            }
            (Kind::Addresses(members), _) => {
                for &(used, offset) in members {
                    let address =
                        self.compute(InsertPoint::Before(used.op), counter.current, formula, &offset.into(), demand.ty);
                    self.func().set_operand(used.op, used.index as usize, address);
                }
            }
            (Kind::Value(old, uses), _) => {
                let func = self.func();
                let at = func.after(func.def_op(*old).expect("it is computed in the loop"));
                let value = self.compute(at, counter.current, formula, &0.into(), demand.ty);
                uses.iter().for_each(|used| self.func().set_operand(used.op, used.index as usize, value));
            }
            (Kind::After(phi), _) => {
                let func = self.func();
                let exit = func.block_of(*phi);
                let (at, has_stepped) = (func.after_phis(exit), func.predecessor_blocks(exit).eq([latch]));
                let value = if has_stepped && demand.affine.step.as_constant().is_some() {
                    self.compute(at, counter.next, formula, &-&demand.affine.step, demand.ty)
                } else {
                    self.compute(at, counter.current, formula, &0.into(), demand.ty)
                };
                self.func().replace_op(*phi, value);
            }
            (Kind::Test { .. }, _) => unreachable!("a test is met by a last value"),
        }
    }

    /// What `formula` gives for `counter`, plus `extra`, with the constant added last where an addressing mode takes it.
    fn compute(&mut self, at: InsertPoint, counter: Value, formula: &Formula, extra: &Expr, ty: Type) -> Value {
        let (Formula::Scaled { base: rest, .. } | Formula::Shifted { offset: rest }) = formula else {
            unreachable!("a last value meets only a test")
        };
        let rest = rest + extra;
        let held_as = if matches!(formula, Formula::Shifted { .. }) { Type::I64 } else { ty };
        let variable = rest.as_constant().is_none().then(|| self.invariant(&rest.without_offset(), held_as));
        let mut builder = Builder::at(self.func(), at);
        let sum = match (formula, variable) {
            (&Formula::Scaled { factor, .. }, Some(base)) if ty.is_ptr() && is_scale(factor) => {
                builder.ptradd(base, counter, factor)
            }
            (&Formula::Scaled { factor, .. }, Some(base)) if ty.is_ptr() => {
                let bytes = multiply(&mut builder, counter, factor);
                builder.ptradd(base, bytes, 1)
            }
            (&Formula::Scaled { factor, .. }, base) => {
                let narrow = builder.resize(counter, ty, true);
                let product = multiply(&mut builder, narrow, factor);
                base.map_or(product, |base| builder.binary(Opcode::Add, product, base))
            }
            (_, offset) => offset.map_or(counter, |offset| builder.ptradd(counter, offset, 1)),
        };
        match rest.offset() {
            offset if ty.is_ptr() || offset == 0 => builder.offset(sum, offset),
            offset => builder.binary_int(Opcode::Add, sum, offset),
        }
    }
}

fn multiply(builder: &mut Builder<'_>, value: Value, factor: i64) -> Value {
    let ty = builder.func.ty(value);
    match factor {
        1 => value,
        -1 => {
            let zero = builder.int(ty, 0);
            builder.binary(Opcode::Sub, zero, value)
        }
        _ if factor > 0 && factor.count_ones() == 1 && factor.ilog2() < ty.bits() => {
            builder.binary_int(Opcode::Shl, value, factor.ilog2().into())
        }
        _ => builder.binary_int(Opcode::Mul, value, factor),
    }
}
