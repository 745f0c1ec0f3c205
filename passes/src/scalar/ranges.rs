//! Folds what dominating branches decide, and marks arithmetic that cannot wrap.
//!
//! One walk down the dominator tree keeps the range of each integer, and bounds on the differences
//! between the pairs that have been compared.

use super::cfg::branches::{Route, cases, replace_by_switch};
use super::conditions::{case_of, comparison, implied_predicate, truths};
use super::range::{self, Interval, Range, is_tracked};
use super::{count, preorder};
use crate::Context;
use crate::sparse::SparseMap;
use hopt_ir::analysis::Dominators;
use hopt_ir::{Attr, Block, Edge, EntityMap, Flags, Function, IntPredicate, Loc, Op, Opcode, Shape, Value};
use rustc_hash::FxHashMap;

/// A difference that nothing is known about.
const UNBOUNDED: Interval = (-1 << 70, 1 << 70);
/// The most inputs of a phi that are narrowed by the conditions on their edges.
const MAX_PHI_INPUTS: usize = 8;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let dominators = cx.dominators(func);
    let mut walk = Walk::default();
    let mut open: Vec<(Block, usize)> = Vec::new();
    for block in preorder(func, &dominators) {
        while let Some((_, mark)) = open.pop_if(|above| Some(above.0) != dominators.immediate(block)) {
            walk.facts.undo_to(mark);
        }
        open.push((block, walk.facts.log.len()));
        walk.visit(func, &dominators, block);
    }
    for (switch, range) in std::mem::take(&mut walk.switches) {
        let kept = cases(func, switch).into_iter().filter(|case| range.contains(case.0));
        let routes = kept.map(|(case, edge)| (case, Route::of(func, edge))).collect();
        replace_by_switch(
            func,
            switch,
            func.operand(switch, 0),
            Route::of(func, Edge { op: switch, index: 0 }),
            routes,
        );
        walk.folded += 1;
    }
    if walk.folded + walk.marked != 0 {
        let (folded, marked) = (count(walk.folded, "value"), count(walk.marked, "operation"));
        cx.applied(func, Loc::UNKNOWN, format_args!("folded {folded} and refined {marked}"));
    }
}

/// Two values, the lower handle first, and whether they are read as signed.
type Pair = (Value, Value, bool);

enum Change {
    Range(Value, Option<Range>),
    Difference(Pair, Interval),
    Relation((Value, Value), Option<IntPredicate>),
}

/// What holds at the current place.
#[derive(Default)]
struct Facts {
    ranges: SparseMap<Value, Option<Range>>,
    differences: FxHashMap<Pair, Interval>,
    /// The last comparison of each pair, for what intervals cannot say, such as `ne`.
    relations: FxHashMap<(Value, Value), IntPredicate>,
    log: Vec<Change>,
}

impl Facts {
    fn undo_to(&mut self, mark: usize) {
        for change in self.log.drain(mark..).rev() {
            match change {
                Change::Range(value, old) => self.ranges[value] = old,
                Change::Difference(pair, old) => drop(self.differences.insert(pair, old)),
                Change::Relation(pair, Some(old)) => drop(self.relations.insert(pair, old)),
                Change::Relation(pair, None) => drop(self.relations.remove(&pair)),
            }
        }
    }

    fn range(&self, func: &Function, value: Value) -> Range {
        let width = func.ty(value).bits();
        let constant = || Some(Range::constant(func.as_bits(value)?, width));
        self.ranges[value].or_else(constant).unwrap_or(Range::full(width))
    }

    /// Narrows `value`, and what it was computed from.
    fn narrow(&mut self, func: &Function, mut value: Value, mut range: Range) {
        for _ in 0..3 {
            if func.as_constant(value).is_some() {
                return;
            }
            range = range.intersect(self.range(func, value));
            self.log.push(Change::Range(value, self.ranges[value].replace(range)));
            let Some(op) = func.def_op(value) else { return };
            range = match func.opcode(op) {
                Opcode::ZExt | Opcode::SExt => range.resized(Opcode::Trunc, func.ty(func.operand(op, 0)).bits()),
                Opcode::Add if func.as_bits(func.operand(op, 1)).is_some() => {
                    range.binary(Opcode::Sub, func.flags(op), self.range(func, func.operand(op, 1)))
                }
                _ => return,
            };
            value = func.operand(op, 0);
        }
    }

    fn assume_edge(&mut self, func: &Function, edge: Edge) {
        if let Some((value, case)) = case_of(func, edge).filter(|case| is_tracked(func.ty(case.0))) {
            self.narrow(func, value, Range::constant(case, func.ty(value).bits()));
        }
        for (condition, holds) in truths(func, edge) {
            self.narrow(func, condition, Range::constant(holds.into(), 1));
            if let Some((predicate, left, right)) =
                comparison(func, condition, holds).filter(|known| is_tracked(func.ty(known.1)))
            {
                self.assume(func, predicate, left, right);
            }
        }
    }

    fn assume(&mut self, func: &Function, predicate: IntPredicate, left: Value, right: Value) {
        let (lefts, rights) = (self.range(func, left), self.range(func, right));
        self.narrow(func, left, lefts.given(predicate, rights));
        self.narrow(func, right, rights.given(predicate.swapped(), lefts));
        self.log.push(Change::Relation((left, right), self.relations.insert((left, right), predicate)));
        if func.as_constant(right).is_some() {
            return;
        }
        for signed in self.readings(func, predicate, left, right) {
            let (pair, predicate, bound) = as_difference(func, predicate, left, right, signed);
            let known = self.differences.entry(pair).or_insert(UNBOUNDED);
            self.log.push(Change::Difference(pair, *known));
            *known = range::restrict(*known, predicate, (bound, bound));
        }
    }

    /// Whether the comparison may be read as signed, as unsigned, or as both.
    fn readings(
        &self,
        func: &Function,
        predicate: IntPredicate,
        left: Value,
        right: Value,
    ) -> impl Iterator<Item = bool> + use<> {
        let either =
            predicate.is_equality() || [left, right].iter().all(|&side| self.range(func, side).is_non_negative());
        [true, false].into_iter().filter(move |&signed| either || signed == predicate.is_signed())
    }

    fn decides(&self, func: &Function, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        let by_difference = |signed| {
            let (pair, predicate, bound) = as_difference(func, predicate, left, right, signed);
            let known = if pair.0 == pair.1 { (0, 0) } else { *self.differences.get(&pair)? };
            range::compare(predicate, known, (bound, bound))
        };
        (self.range(func, left).decides(predicate, self.range(func, right)))
            .or_else(|| implied_predicate(*self.relations.get(&(left, right))?, predicate))
            .or_else(|| implied_predicate(self.relations.get(&(right, left))?.swapped(), predicate))
            .or_else(|| self.readings(func, predicate, left, right).find_map(by_difference))
    }

    fn compute(&self, func: &Function, op: Op, width: u32) -> Option<Range> {
        let opcode = func.opcode(op);
        let input =
            |index| Some(func.operand(op, index)).filter(|&v| is_tracked(func.ty(v))).map(|v| self.range(func, v));
        let full = Range::full(width);
        Some(match (opcode, func.attr(op)) {
            (_, &Attr::IntPredicate(predicate)) => {
                input(0)?;
                Range::constant(self.decides(func, predicate, func.operand(op, 0), func.operand(op, 1))?.into(), 1)
            }
            (Opcode::ZExt, _) if func.flags(op).contains(Flags::NNEG) => {
                input(0)?.with_signed((0, i128::MAX)).resized(opcode, width)
            }
            (Opcode::Trunc | Opcode::ZExt | Opcode::SExt, _) => input(0)?.resized(opcode, width),
            (Opcode::Select, _) => input(1)?.union(input(2)?),
            (Opcode::Ctpop | Opcode::Ctlz | Opcode::Cttz, _) => full.with_unsigned((0, width.into())),
            (Opcode::Abs, _) => {
                let (low, high) = input(0)?.signed;
                let size = full.with_unsigned((0, low.abs().max(high.abs())));
                if func.flags(op).contains(Flags::NSW) { size.with_signed((0, i128::MAX)) } else { size }
            }
            (Opcode::Alloca, _) => full.with_unsigned((1, i128::MAX)),
            _ if opcode.shape() == Shape::IntBinary => input(0)?.binary(opcode, func.flags(op), input(1)?),
            _ => return None,
        })
    }
}

/// A comparison, restated as one of `pair.0 - pair.1` with a number.
fn as_difference(
    func: &Function,
    predicate: IntPredicate,
    left: Value,
    right: Value,
    signed: bool,
) -> (Pair, IntPredicate, i128) {
    let ((left, left_offset), (right, right_offset)) =
        (split_offset(func, left, signed), split_offset(func, right, signed));
    if left <= right {
        ((left, right, signed), predicate, right_offset - left_offset)
    } else {
        ((right, left, signed), predicate.swapped(), left_offset - right_offset)
    }
}

/// `value` as a base plus a number, in the integers.
fn split_offset(func: &Function, value: Value, signed: bool) -> (Value, i128) {
    let split = || {
        let sum = func.defined_by(value, Opcode::Add)?;
        let [base, offset] = func.operand_array(sum);
        let offset = if signed { func.as_int(offset)?.into() } else { func.as_bits(offset)? as i128 };
        func.flags(sum).contains(if signed { Flags::NSW } else { Flags::NUW }).then_some((base, offset))
    };
    split().unwrap_or((value, 0))
}

#[derive(Default)]
struct Walk {
    facts: Facts,
    visited: EntityMap<Block, bool>,
    /// For each phi, the union of the inputs from the blocks visited so far, as those blocks knew them.
    arriving: SparseMap<Op, Option<Range>>,
    /// The switches with cases outside the range of their operand.
    switches: Vec<(Op, Range)>,
    folded: usize,
    marked: usize,
}

impl Walk {
    fn visit(&mut self, func: &mut Function, dominators: &Dominators, block: Block) {
        let mut entries =
            func.predecessors(block).iter().filter(|&&edge| !dominators.dominates(block, func.source(edge)));
        if let (Some(&edge), None) = (entries.next(), entries.next()) {
            self.facts.assume_edge(func, edge);
        }
        let mut next = func.first_op(block);
        while let Some(op) = next {
            next = func.next_op(op);
            if func.is_phi(op) {
                self.facts.ranges[func.result(op)] = self.merged(func, op);
            } else {
                self.visit_op(func, op);
            }
        }
        self.visited[block] = true;
        func.edges(block).for_each(|edge| self.leave(func, edge));
    }

    fn leave(&mut self, func: &Function, edge: Edge) {
        let (target, mark) = (func.target(edge), self.facts.log.len());
        if self.visited[target] || func.phis(target).next().is_none() {
            return;
        }
        let is_variable = |phi| func.as_bits(func.incoming(phi, edge)).is_none();
        if func.predecessors(target).len() <= MAX_PHI_INPUTS && func.phis(target).any(is_variable) {
            self.facts.assume_edge(func, edge);
        }
        for phi in func.phis(target).filter(|&phi| is_tracked(func.ty(func.result(phi)))) {
            let range = self.facts.range(func, func.incoming(phi, edge));
            self.arriving[phi] = Some(self.arriving[phi].map_or(range, |earlier| earlier.union(range)));
        }
        self.facts.undo_to(mark);
    }

    /// Around a loop, a counter that cannot wrap keeps one of its first bounds.
    fn merged(&self, func: &Function, phi: Op) -> Option<Range> {
        let (first, own) = (self.arriving[phi]?, func.result(phi));
        let mut range = first;
        let full = Range::full(func.ty(own).bits());
        for &edge in func.predecessors(func.block_of(phi)).iter().filter(|&&edge| !self.visited[func.source(edge)]) {
            let next = func.incoming(phi, edge);
            let (low, high) = range.signed;
            range = range.union(match (split_offset(func, next, true), split_offset(func, next, false)) {
                ((base, 0..), _) if base == own => full.with_signed((low, i128::MAX)),
                ((base, _), _) if base == own => full.with_signed((i128::MIN, high)),
                (_, (base, _)) if base == own => full.with_unsigned((range.unsigned.0, i128::MAX)),
                _ => Range::of(func, next),
            });
        }
        // The bound that a step keeps must hold of everything that another back edge may bring.
        let back_edges = func.predecessor_blocks(func.block_of(phi)).filter(|&from| !self.visited[from]).count();
        let steps_alike = || {
            let step =
                |&input: &Value| Some(split_offset(func, input, true)).filter(|step| step.0 == own).map(|step| step.1);
            let steps: Vec<i128> = func.operands(phi).iter().filter_map(step).collect();
            steps.len() == back_edges && (steps.iter().all(|&step| step >= 0) || steps.iter().all(|&step| step <= 0))
        };
        (back_edges <= 1 || steps_alike()).then_some(range)
    }

    fn visit_op(&mut self, func: &mut Function, op: Op) {
        for index in 0..func.operands(op).len() {
            let operand = func.operand(op, index);
            // An address that equals a number need not point into the same object, unless it is null.
            let is_usable = |&bits: &u128| bits == 0 || func.ty(operand).is_int();
            if let Some(bits) = self.facts.ranges[operand].and_then(Range::single).filter(is_usable) {
                let constant = func.bits(func.ty(operand), bits);
                func.set_operand(op, index, constant);
                self.folded += 1;
            }
        }
        if func.opcode(op) == Opcode::Switch
            && let Attr::Cases(cases) = func.attr(op)
            && let Some(range) = self.facts.ranges[func.operand(op, 0)]
            && !cases.iter().all(|&case| range.contains(case))
        {
            self.switches.push((op, range));
        }
        let [result] = *func.results(op) else { return };
        if !is_tracked(func.ty(result)) {
            return;
        }
        let range = self.facts.compute(func, op, func.ty(result).bits());
        if range.is_some() {
            self.facts.ranges[result] = range;
        }
        let simpler = match range.and_then(Range::single) {
            Some(bits) => Some(func.bits(func.ty(result), bits)),
            None => self.equal_operand(func, op),
        };
        if let Some(simpler) = simpler {
            func.replace_op(op, simpler);
            self.folded += 1;
        } else if func.operands(op).iter().all(|&operand| is_tracked(func.ty(operand))) {
            self.marked += usize::from(self.refine(func, op));
        }
    }

    /// The operand that `op` is known to give.
    fn equal_operand(&self, func: &Function, op: Op) -> Option<Value> {
        let &[left, right] = func.operands(op) else { return None };
        let picks_left = match func.opcode(op) {
            Opcode::SMin => IntPredicate::Sle,
            Opcode::SMax => IntPredicate::Sge,
            Opcode::UMin => IntPredicate::Ule,
            Opcode::UMax => IntPredicate::Uge,
            Opcode::URem => return self.facts.decides(func, IntPredicate::Ult, left, right)?.then_some(left),
            Opcode::And => {
                let mask = func.as_bits(right).filter(|mask| (mask + 1).is_power_of_two())?;
                return (self.facts.range(func, left).unsigned.1 <= mask as i128).then_some(left);
            }
            _ => return None,
        };
        let holds = |left, right| self.facts.decides(func, picks_left, left, right) == Some(true);
        holds(left, right).then_some(left).or_else(|| holds(right, left).then_some(right))
    }

    /// Adds the flags that the ranges prove, and makes signed operations on non-negative numbers unsigned.
    fn refine(&self, func: &mut Function, op: Op) -> bool {
        let (opcode, flags) = (func.opcode(op), func.flags(op));
        let input = |index| self.facts.range(func, func.operand(op, index));
        let refined = match opcode {
            Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl => {
                (opcode, flags | input(0).no_wrap(opcode, input(1)))
            }
            Opcode::SExt | Opcode::ZExt if input(0).is_non_negative() => (Opcode::ZExt, Flags::NNEG),
            Opcode::SDiv if input(0).is_non_negative() && input(1).is_non_negative() => (Opcode::UDiv, flags),
            Opcode::SRem if input(0).is_non_negative() && input(1).is_non_negative() => (Opcode::URem, flags),
            _ => return false,
        };
        if refined.0 != opcode {
            let operands = func.operands(op).to_vec();
            let profile = func.value_profile(op).cloned();
            func.rewrite_op(op, refined.0, Attr::None, &operands);
            func.set_value_profile(op, profile);
        }
        if refined != (opcode, flags) {
            func.set_flags(op, refined.1);
        }
        refined != (opcode, flags)
    }
}
