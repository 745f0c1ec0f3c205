//! The cycles that one entry to a nest takes under a schedule: its work, its recurrences, and its cache misses.

use super::body::{Body, Kept, Place, Spot};
use super::extents::{Extents, Runs, Sample};
use super::traffic::{Around, Traffic, families, step};
use super::{Kind, Level, Node, instances};
use crate::analysis::dependence::system::{Linear, Solver};
use crate::loops::cost::{Work, latency};
use crate::nests::model::{Carrier, Model};
use crate::nests::tree::with_nested_ops;
use hopt_ir::{Function, LoopHints, Op, Opcode, Target, Value};
use rustc_hash::FxHashMap;

/// The cycles of entering an innermost loop, apart from its addresses and the values that it keeps.
const ENTRY_CYCLES: f64 = 8.0;
/// The share of the shorter of work and waiting that the longer does not hide.
const EXPOSED: f64 = 0.4;
/// The operations of a loop's own counting, after the unrolling that follows.
const COUNTING_OPS: f64 = 1.5;
/// The integer registers that are left for the addresses of separate rows.
const ADDRESS_REGISTERS: f64 = 11.0;
/// The longest count whose exit a branch predictor learns.
const PREDICTED_COUNT: f64 = 64.0;

/// What one run of a statement takes, apart from its references.
struct Effort {
    work: Work,
    /// Its operations and those within them.
    ops: Vec<Op>,
    branches: f64,
    widest_bytes: u64,
    /// Whether vectors can do all its operations.
    has_vector_form: bool,
}

/// Prices the schedules of one nest.
pub(super) struct Costing<'a> {
    pub(super) model: &'a Model,
    pub(super) extents: &'a Extents,
    pub(super) target: &'a Target,
    pub(super) families: Vec<usize>,
    func: &'a Function,
    solver: &'a Solver,
    may_vectorize: bool,
    efforts: Vec<Effort>,
}

/// What a walk over one schedule adds up, for each statement.
pub(super) struct Bill {
    pub(super) runs: Vec<f64>,
    working: Vec<f64>,
    waiting: Vec<f64>,
    traffic: Traffic,
    loops: usize,
}

impl Bill {
    /// The cycles, if the statements run as often as in `reference`. That takes out the error of sampling.
    pub(super) fn cycles(&self, reference: &Self) -> f64 {
        let of_statement = |statement: usize| {
            let (working, waiting) = (self.working[statement], self.waiting[statement]);
            let correction =
                if self.runs[statement] > 0.0 { reference.runs[statement] / self.runs[statement] } else { 1.0 };
            correction * (working.max(waiting) + EXPOSED * working.min(waiting))
        };
        (0..self.runs.len()).map(of_statement).sum()
    }
}

impl<'a> Costing<'a> {
    pub(super) fn new(
        model: &'a Model,
        func: &'a Function,
        extents: &'a Extents,
        target: &'a Target,
        solver: &'a Solver,
        may_vectorize: bool,
    ) -> Self {
        let effort = |statement: usize| {
            let ops: Vec<Op> =
                model.statements[statement].ops.iter().flat_map(|&op| with_nested_ops(func, op)).collect();
            let computing = || {
                use Opcode::*;
                ops.iter().copied().filter(|&op| !matches!(func.opcode(op), Load | Store | If | Yield | PtrAdd))
            };
            let is_scalar_only = |op: Op| match func.opcode(op) {
                Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem => func.as_int(func.operand(op, 1)).is_none(),
                opcode => matches!(opcode, Opcode::Call | Opcode::FRem),
            };
            let results = computing().flat_map(|op| func.results(op)).map(|&result| func.ty(result));
            let types = results.chain(model.references_of(statement).map(|entry| entry.1.ty));
            Effort {
                work: computing().map(|op| Work::of(func, op, target)).sum(),
                branches: ops.iter().filter(|&&op| func.opcode(op) == Opcode::If).count() as f64,
                widest_bytes: types.map(|ty| ty.bytes()).fold(1, u64::max),
                has_vector_form: !computing().any(is_scalar_only),
                ops,
            }
        };
        let efforts = (0..model.statements.len()).map(effort).collect();
        Self { model, extents, target, families: families(model), func, solver, may_vectorize, efforts }
    }

    /// About how many operations the schedule's code has.
    pub(super) fn size(&self, nodes: &[Node]) -> u64 {
        let size = |placed: super::Placed<'_>| {
            let copies =
                placed.path.iter().map(|level| if let Kind::Unrolled { copies } = level.kind { copies } else { 1 });
            copies.product::<i64>() as u64 * (self.efforts[placed.instance.statement].ops.len() as u64 + 1)
        };
        instances(nodes, true).into_iter().map(size).sum()
    }

    pub(super) fn bill(&self, nodes: &[Node]) -> Bill {
        let zeros = vec![0.0; self.efforts.len()];
        let mut bill =
            Bill { runs: zeros.clone(), working: zeros.clone(), waiting: zeros, traffic: Traffic::default(), loops: 0 };
        self.visit(nodes, &self.extents.samples(), &mut Vec::new(), &mut bill);
        bill.traffic.charge(self.target, &mut bill.waiting);
        bill
    }

    fn visit<'s>(&self, nodes: &'s [Node], samples: &[Sample], path: &mut Vec<Around<'s>>, bill: &mut Bill) {
        for node in nodes {
            let level = match node {
                Node::Loop(level) => level,
                Node::Run(instance) => {
                    let (statement, runs) = (instance.statement, samples.iter().map(|it| it.weight).sum::<f64>());
                    bill.runs[statement] += runs;
                    bill.traffic.add(self, instance, path, runs);
                    if !path.iter().any(|around| around.level.is_leaf()) {
                        let references = Work::load() * self.model.statements[statement].references.len() as f64;
                        bill.working[statement] +=
                            runs * (self.efforts[statement].work + references).cycles(self.target.costs());
                    }
                    continue;
                }
            };
            for (level, runs) in Runs::with_rest(level, samples).into_iter().filter(|entry| entry.1.entries() > 0.0) {
                if level.is_leaf() {
                    let bounds = path.iter().flat_map(|around| &around.level.bounds);
                    let context: Vec<Linear> = self.model.space.context.iter().chain(bounds).cloned().collect();
                    let body = Body::of_loop(self.model, level, &context, self.solver);
                    bill.working[body.copies[0].statement] += self.leaf(level, &body, &runs);
                }
                bill.loops += 1;
                path.push(Around { level, number: bill.loops, count: runs.typical_count().max(1.0) });
                self.visit(&level.body, &runs.inside, path, bill);
                path.pop();
            }
        }
    }

    /// The cycles of all runs of an innermost loop, when its data are at hand.
    fn leaf(&self, level: &Level, body: &Body, runs: &Runs) -> f64 {
        let costs = self.target.costs();
        let efforts = || body.copies.iter().map(|copy| &self.efforts[copy.statement]);
        let branches: f64 = efforts().map(|effort| effort.branches).sum();
        let kept = body.places.iter().filter(|place| place.kept == Kept::ForTheLoop).count() as f64;
        let rows = self.rows(level, body);
        let common =
            efforts().map(|effort| effort.work).sum::<Work>() + self.spills(body, rows) + Work::plain(COUNTING_OPS);
        let accesses = body.places.iter().map(|place| self.accesses(place));
        let scalar =
            (common + accesses.sum() + Work::plain(branches)).cycles(costs).max(costs.taken_branch * (0.5 + branches));
        let point = &runs.inside[0].point;
        let scalar = scalar.max(self.recurrence(level, body, point));

        let lanes =
            (u64::from(self.target.vector_bytes()) / efforts().map(|it| it.widest_bytes).fold(1, u64::max)).max(1);
        let vector = self
            .vector_step(level, body, lanes as f64)
            .map(|work| (common + work).cycles(costs).max(costs.taken_branch));
        let lanes = lanes as i64;
        let run = |&(count, weight): &(i64, f64)| {
            let in_vectors =
                vector.map(|step| (count / lanes) as f64 * step + (count % lanes).min(3) as f64 * scalar + 4.0);
            weight * in_vectors.unwrap_or(f64::INFINITY).min(count as f64 * scalar)
        };
        let is_regular =
            runs.counts.iter().all(|run| run.0 == runs.counts[0].0) && runs.typical_count() <= PREDICTED_COUNT;
        let entry = ENTRY_CYCLES + kept + rows + costs.branch_miss * if is_regular { 0.0 } else { 0.5 };
        runs.counts.iter().map(run).sum::<f64>() + runs.entries() * entry
    }

    /// The loads and stores of a place in one iteration.
    fn accesses(&self, place: &Place) -> Work {
        let (loads, stores) = match place.kept {
            Kept::ForTheLoop => (0, 0),
            Kept::ForAnIteration => {
                (usize::from(!self.model.references[place.references[0]].writes), place.stores.min(1))
            }
            Kept::Never => (place.references.len() - place.stores, place.stores),
        };
        Work::load() * loads as f64 + Work::store() * stores as f64
    }

    /// How many addresses the loop needs that are no constant apart.
    fn rows(&self, level: &Level, body: &Body) -> f64 {
        let row = |place: &Place| match &place.spot {
            Spot::Memory(address) if place.spot.moves_with(level.variable) => {
                let parts = address.iter().map(|(factor, form)| match self.model.factors[*factor].as_constant() {
                    Some(_) => (*factor, form + -form.constant),
                    None => (*factor, form.clone()),
                });
                Some(parts.filter(|part| part.1 != Linear::default()).collect::<Vec<_>>())
            }
            _ => None,
        };
        crate::analysis::dependence::distinct(body.places.iter().filter_map(row).collect()).len() as f64
    }

    /// The accesses to the stack for want of registers.
    fn spills(&self, body: &Body, rows: f64) -> Work {
        let held = |test: &dyn Fn(&Place) -> bool| body.places.iter().filter(|place| test(place)).count() as f64;
        let sums = held(&|place| place.kept == Kept::ForTheLoop && place.stores != 0);
        let constants = held(&|place| place.kept == Kept::ForTheLoop && place.stores == 0);
        // Of the values that several copies share, those of the inner of two jammed loops are all live at once.
        let shared = held(&|place| place.kept == Kept::ForAnIteration && place.references.len() > 1);
        let free = f64::from(self.target.registers()) - (shared / 2.0).ceil();
        let (lost_sums, lost) = ((sums - free).max(0.0), (sums + constants - free).max(0.0));
        Work::load() * (lost + 2.0 * (rows - ADDRESS_REGISTERS).max(0.0)) + Work::store() * (2.0 * lost_sums)
    }

    /// The accesses of one step of the vector loop, if the vectorizer can make one.
    fn vector_step(&self, level: &Level, body: &Body, lanes: f64) -> Option<Work> {
        let hints = self.func.loop_attrs(self.model.space.loops[level.source].view.body).map(|attrs| attrs.hints);
        let is_allowed = self.may_vectorize && !hints.is_some_and(|hints| hints.contains(LoopHints::NO_VECTORIZE));
        let has_form = body.copies.iter().all(|copy| self.efforts[copy.statement].has_vector_form);
        (is_allowed && has_form && body.is_independent).then_some(())?;
        let costs = self.target.costs();
        let of_place = |place: &Place| {
            let bytes = place.ty.bytes() as f64;
            let (step, accesses) = (step(self.extents, &place.spot, level.variable, bytes), self.accesses(place));
            let is_masked =
                |&&it: &&usize| self.model.references[it].writes && self.model.references[it].is_conditional;
            let masked = place.references.iter().filter(is_masked).count() as f64;
            match place.kept {
                Kept::ForTheLoop => (place.stores == 0 || place.ty.is_int()).then_some(accesses),
                _ if step == bytes => Some(accesses + Work::plain(masked * costs.masked_store)),
                _ if step == -bytes => Some(accesses * 2.0),
                _ => Some(accesses * (2.0 * lanes)),
            }
        };
        body.places.iter().map(of_place).sum()
    }

    /// The cycles by which each iteration must trail the one before, found by following a few of them.
    fn recurrence(&self, level: &Level, body: &Body, point: &[i64]) -> f64 {
        const SETTLING: i64 = 8;
        const MEASURED: i64 = 4;
        if body.is_independent && !body.places.iter().any(|place| place.kept == Kept::ForTheLoop && place.stores != 0) {
            return 0.0;
        }
        let (func, costs, mut point) = (self.func, self.target.costs(), point.to_vec());
        let (mut stored, mut ready) =
            (FxHashMap::<(Option<usize>, i64), f64>::default(), FxHashMap::<Value, f64>::default());
        let (mut latest, mut settled) = (0.0, 0.0);
        for iteration in 0..SETTLING + MEASURED {
            point[level.variable] += 1;
            settled = if iteration <= SETTLING { latest } else { settled };
            for copy in &body.copies {
                let references: Vec<_> =
                    self.model.references_of(copy.statement).map(|it| it.1).zip(&copy.places).collect();
                let mut access = |index: usize, ready: &mut FxHashMap<Value, f64>| {
                    let (reference, place) = (references[index].0, &body.places[*references[index].1]);
                    let key = match &place.spot {
                        Spot::Memory(address) => (None, self.extents.sum(address, |form| form.at(&point))),
                        Spot::Cell(cell, slot) => (Some(*cell), slot.at(&point)),
                        Spot::Unknown => return,
                    };
                    let value = match reference.carrier {
                        Carrier::Cell(_, value) => value,
                        Carrier::Memory(op) if reference.writes => func.operand(op, 0),
                        Carrier::Memory(op) => func.result(op),
                    };
                    if reference.writes {
                        let time = ready.get(&value).copied().unwrap_or(0.0);
                        stored.insert(key, time + if place.kept == Kept::Never { costs.load_latency } else { 0.0 });
                        latest = time.max(latest);
                    } else {
                        ready.insert(value, stored.get(&key).copied().unwrap_or(0.0));
                    }
                };
                let cells = |writes| {
                    (0..references.len()).filter({
                        let references = &references;
                        move |&index| references[index].0.cell().is_some() && references[index].0.writes == writes
                    })
                };
                cells(false).for_each(|index| access(index, &mut ready));
                for &op in &self.efforts[copy.statement].ops {
                    match references.iter().position(|entry| entry.0.carrier == Carrier::Memory(op)) {
                        Some(index) => access(index, &mut ready),
                        None => {
                            let start = func
                                .operands(op)
                                .iter()
                                .filter_map(|it| ready.get(it))
                                .fold(0.0, |all, &one| one.max(all));
                            ready.extend(
                                func.results(op).iter().map(|&result| (result, start + latency(func, op, costs))),
                            );
                        }
                    }
                }
                cells(true).for_each(|index| access(index, &mut ready));
            }
        }
        (latest - settled) / MEASURED as f64
    }
}
