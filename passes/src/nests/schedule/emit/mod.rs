//! Builds the `for` regions of a schedule in the place of the nest, with their histograms.

mod statements;

use super::body::{Body, Kept};
use super::extents::{Extents, Runs, Sample, histogram};
use super::search::Choice;
use super::{Kind, Level, Node};
use crate::analysis::dependence::system::{Linear, Solver};
use crate::analysis::scev::{Atom, Expander, Expr, Sign};
use crate::nests::driver::Root;
use crate::nests::model::Model;
use hopt_ir::profile::{Histogram, ValueProfile};
use hopt_ir::{
    Access, Attr, Block, Builder, Function, InsertPoint, IntPredicate, Loc, LoopAttrs, LoopHints, Op, Opcode, Type,
    Value,
};

/// The steps that the solver has for the questions of one innermost loop. If they run out, accesses stay in memory.
const STEPS_PER_LOOP: u64 = 100_000;
/// The parts that an entry to the nest is counted in, so that the weights of the samples are not rounded away.
const SHARES: f64 = 1024.0;

struct Emitter<'a> {
    func: &'a mut Function,
    model: &'a Model,
    root: Root<'a>,
    at: InsertPoint,
    loc: Loc,
    /// What each variable is, where the code is being added.
    variables: Vec<Expr>,
    context: Vec<Linear>,
    buffers: Vec<Value>,
    /// How often training entered the nest.
    entries: Option<f64>,
}

/// Replaces the nest of `root` by the code of `choice`.
pub(crate) fn emit(func: &mut Function, root: Root<'_>, model: &Model, extents: &Extents, choice: &Choice) {
    let (space, loc, at) = (&model.space, func.loc(root.op), InsertPoint::Before(root.op));
    let buffer = |(cell, &elements): (&crate::nests::model::Cell, &i64)| {
        let bytes = cell.ty.bytes().next_power_of_two();
        Builder::at(func, at).alloca(bytes * elements as u64, bytes as u32)
    };
    let buffers = model.cells.iter().zip(&choice.elements).map(buffer).collect();
    let mut variables = vec![Expr::default(); space.variables()];
    variables[space.depth..space.width()].clone_from_slice(&space.parameters);
    let entries = histogram(model, func, 0).map(|trips| trips.entries() as f64);
    let mut emitter =
        Emitter { func, model, root, at, loc, variables, context: space.context.clone(), buffers, entries };
    emitter.nodes(&choice.nodes, &extents.samples());
    for &(result, cell) in &model.results {
        let (buffer, ty) = (emitter.buffers[cell], model.cells[cell].ty);
        let value = emitter.builder().load(ty, buffer, Access::aligned(1));
        emitter.func.replace_uses(result, value);
    }
    func.erase_op(root.op);
}

impl Emitter<'_> {
    fn builder(&mut self) -> Builder<'_> {
        Builder::at(self.func, self.at).located(self.loc)
    }

    fn expr(&self, form: &Linear) -> Expr {
        let add = |sum: Expr, (variable, coefficient): (usize, i64)| &sum + &(&self.variables[variable] * coefficient);
        form.terms().fold((form.constant as i64).into(), add)
    }

    fn expand(&mut self, expr: &Expr, ty: Type) -> Value {
        let mut expander = Expander::new(self.func, self.at);
        expander.builder = expander.builder.located(self.loc);
        expander.value(expr, ty)
    }

    fn int(&mut self, form: &Linear) -> Value {
        self.expand(&self.expr(form), Type::I64)
    }

    fn nodes(&mut self, nodes: &[Node], samples: &[Sample]) {
        for node in nodes {
            let Some(level) = node.rolled() else {
                let body = Body::plain(self.model, std::slice::from_ref(node));
                self.body(&body, &mut vec![None; body.places.len()]);
                continue;
            };
            let mut runs = Runs::with_rest(level, samples).into_iter().map(|entry| entry.1);
            let range = [self.first(level), self.end(level)];
            self.level(level, range, &runs.next().expect("a loop runs"), None);
            if let (Kind::Strips(strips), Some(runs)) = (&level.kind, runs.next()) {
                let whole = Expr::from(Atom::Value(range[1], Sign::Signed)).greater(Sign::Signed, 0.into());
                let first = self.expand(&(&self.expr(&strips.origin) + &(&whole * strips.factor)), Type::I64);
                let end = self.end(&strips.rest);
                self.level(&strips.rest, [first, end], &runs, Some(strips.factor));
            }
        }
    }

    fn first(&mut self, level: &Level) -> Value {
        let first = |bound: &Linear| {
            let divisor = bound.coefficient(level.variable);
            (&-&bound.without(level.variable) + i128::from(divisor - 1), divisor)
        };
        self.extreme(level.side(1).map(first).collect(), Opcode::SMax)
    }

    fn end(&mut self, level: &Level) -> Value {
        let end = |bound: &Linear| {
            let divisor = -bound.coefficient(level.variable);
            (&bound.without(level.variable) + i128::from(divisor), divisor)
        };
        self.extreme(level.side(-1).map(end).collect(), Opcode::SMin)
    }

    /// The maximum or minimum of some quotients, each rounded down.
    fn extreme(&mut self, quotients: Vec<(Linear, i64)>, choice: Opcode) -> Value {
        let quotient = |(dividend, divisor): (Linear, i64)| {
            let dividend = self.int(&dividend);
            let mut builder = self.builder();
            match divisor.count_ones() {
                _ if divisor == 1 => dividend,
                1 => builder.binary_int(Opcode::AShr, dividend, divisor.ilog2().into()),
                _ => {
                    let sign = builder.binary_int(Opcode::AShr, dividend, 63);
                    let magnitude = builder.binary(Opcode::Xor, dividend, sign);
                    let quotient = builder.binary_int(Opcode::UDiv, magnitude, divisor);
                    builder.binary(Opcode::Xor, quotient, sign)
                }
            }
        };
        let values: Vec<Value> = quotients.into_iter().map(quotient).collect();
        let both = |first, second| self.builder().binary(choice, first, second);
        values.into_iter().reduce(both).expect("a loop is bounded on both sides")
    }

    /// `left_by` is the factor of the strips whose rest this is.
    fn level(&mut self, level: &Level, range: [Value; 2], runs: &Runs, left_by: Option<i64>) {
        let (outside, outer) = (self.at, self.context.len());
        let mut attrs = self.attrs(level, runs, left_by);
        if level.is_leaf() {
            let body = Body::of_loop(self.model, level, &self.context, &Solver::new(STEPS_PER_LOOP));
            if body.is_independent {
                attrs.hints |= LoopHints::INDEPENDENT;
            }
            self.leaf(level, range, &body, attrs);
        } else {
            let (_, block) = self.open_loop(level, range, &[], attrs);
            self.context.extend_from_slice(&level.bounds);
            self.nodes(&level.body, &runs.inside);
            self.close(block, &[]);
        }
        self.context.truncate(outer);
        self.at = outside;
    }

    /// An innermost loop, between the loads and the stores of the values that it keeps in registers.
    fn leaf(&mut self, level: &Level, range: [Value; 2], body: &Body, mut attrs: LoopAttrs) {
        let kept: Vec<usize> = (0..body.places.len()).filter(|&it| body.places[it].kept == Kept::ForTheLoop).collect();
        let arm = (!kept.is_empty()).then(|| self.open_test(range, &mut attrs));
        let mut values = vec![None; body.places.len()];
        kept.iter().for_each(|&place| values[place] = Some(self.load(&body.places[place])));
        let carried: Vec<usize> = kept.into_iter().filter(|&place| body.places[place].stores != 0).collect();
        let current = |values: &[Option<Value>]| carried.iter().filter_map(|&place| values[place]).collect::<Vec<_>>();
        let outside = self.at;
        let (op, block) = self.open_loop(level, range, &current(&values), attrs);
        carried.iter().zip(&self.func.block_args(block)[1..]).for_each(|(&place, &arg)| values[place] = Some(arg));
        self.body(body, &mut values);
        self.close(block, &current(&values));
        self.at = outside;
        for (&place, result) in carried.iter().zip(self.func.results(op).to_vec()) {
            self.store(&body.places[place], result);
        }
        arm.into_iter().for_each(|arm| self.close(arm, &[]));
    }

    /// Goes into an `if` that is taken when `range` is not empty. The loop in it loses its empty runs.
    fn open_test(&mut self, [first, end]: [Value; 2], attrs: &mut LoopAttrs) -> Block {
        let runs = self.builder().icmp(IntPredicate::Slt, first, end);
        let op = self.builder().op(Opcode::If, Attr::None, &[runs], &[]);
        if let Some(trips) = &mut attrs.trips {
            let all = trips.entries();
            *trips = trips.only(1..);
            let outcomes = vec![(1, trips.entries()), (0, all.saturating_sub(trips.entries()))];
            self.func.set_value_profile(op, Some(ValueProfile::new(outcomes, all).into()));
        }
        let [taken, skipped] = [(); 2].map(|()| {
            let region = self.func.add_region(op, &[]);
            self.func.region_entry(region)
        });
        self.close(skipped, &[]);
        self.at = InsertPoint::End(taken);
        taken
    }

    fn open_loop(&mut self, level: &Level, range: [Value; 2], initial: &[Value], attrs: LoopAttrs) -> (Op, Block) {
        let types: Vec<Type> = initial.iter().map(|&value| self.func.ty(value)).collect();
        let operands = [&range[..], &[self.func.int(Type::I64, 1)], initial].concat();
        self.loc = self.func.loc(self.model.space.loops[level.source].view.op);
        let op = self.builder().op(Opcode::For, Attr::None, &operands, &types);
        let region = self.func.add_region(op, &[&[Type::I64], &types[..]].concat());
        let block = self.func.region_entry(region);
        *self.func.loop_attrs_mut(block) = attrs;
        self.variables[level.variable] = Atom::Value(self.func.block_args(block)[0], Sign::Signed).into();
        self.at = InsertPoint::End(block);
        (op, block)
    }

    fn close(&mut self, block: Block, yielded: &[Value]) {
        Builder::at_end(self.func, block).located(self.loc).op(Opcode::Yield, Attr::None, yielded, &[]);
    }

    /// Each loop keeps the identity of its source. Only the one that counts through it keeps its pragmas.
    fn attrs(&self, level: &Level, runs: &Runs, left_by: Option<i64>) -> LoopAttrs {
        let source = self.func.loop_attrs(self.model.space.loops[level.source].view.body).cloned().unwrap_or_default();
        let mut attrs = LoopAttrs::default();
        (attrs.origin, attrs.loc) = (source.origin.clone(), source.loc);
        if matches!(level.kind, Kind::Counter) {
            attrs = source;
            attrs.hints = attrs.hints.without(LoopHints::INDEPENDENT);
        }
        attrs.trips = self.entries.map(|entries| self.histogram(level, runs, left_by, entries));
        attrs
    }

    /// A loop over the whole range of its source inherits that distribution. Any other gets that of the samples.
    fn histogram(&self, level: &Level, runs: &Runs, left_by: Option<i64>, nest_entries: f64) -> Histogram {
        let (space, counting) = (&self.model.space, level.rest().unwrap_or(level));
        let own = &space.loops[level.source].bounds;
        let is_whole = counting.bounds.len() == 2
            && own.iter().all(|bound| counting.bounds.contains(bound))
            && own.iter().flat_map(Linear::terms).all(|term| term.0 == counting.variable || space.is_parameter(term.0));
        let Some(source) = histogram(self.model, self.func, level.source).filter(|_| is_whole) else {
            let piece = |&(count, weight): &(i64, f64)| Histogram::constant(count as u64, (weight * SHARES) as u64);
            let all = runs.counts.iter().map(piece).fold(Histogram::default(), |all, piece| all.merged(&piece));
            return all.scaled(nest_entries / SHARES).approximate();
        };
        let trips = match (&level.kind, left_by) {
            (Kind::Strips(strips), _) => source.div(strips.factor as u64),
            (_, Some(factor)) => source.rem(factor as u64),
            _ => source.clone(),
        };
        trips.scaled(runs.entries() * nest_entries / source.entries() as f64).approximate()
    }
}
