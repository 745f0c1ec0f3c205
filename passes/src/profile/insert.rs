//! Puts the counters that were chosen into one function.

use super::exits::DeadEnds;
use super::iterations::IterationCounter;
use super::points::{EdgePoints, start_of};
use super::runtime::PATH_COUNTER;
use super::sites::{Measure, Site};
use super::survey::Survey;
use super::{CLOCK, COUNTERS};
use crate::analysis::scev::Expander;
use crate::paths::instrument::{Sum, number_paths};
use hopt_ir::analysis::{Frequencies, Loop};
use hopt_ir::profile::{CounterLayout, PathNumbering, PathProfile, PathStorage, Trips, ValueProfile};
use hopt_ir::{Attr, Builder, Edge, Function, InsertPoint, Opcode, Type, Value};
use rustc_hash::FxHashMap;

/// The number of the next counter of each kind, in the order of [`CounterLayout`].
pub(super) struct Cursor {
    sum: usize,
    pub(super) value: usize,
    pub(super) first_run: usize,
    pub(super) table: usize,
}

impl Cursor {
    pub(super) fn new(layout: CounterLayout) -> Self {
        let first_run = layout.sums + layout.values;
        Self { sum: 0, value: layout.sums, first_run, table: first_run + layout.first_runs }
    }
}

/// Reserves `count` counters, and returns the number of the first.
fn take(next: &mut usize, count: usize) -> usize {
    std::mem::replace(next, *next + count)
}

/// What is needed to record something at the end of each run of a loop.
struct Run {
    counter: IterationCounter,
    exits: Vec<Edge>,
}

pub(super) fn counters(func: &mut Function, survey: &Survey, next: &mut Cursor, traces: bool) {
    // The analyses go stale once an edge is split, so they are asked first.
    let runs = count_iterations(func, survey);
    let entries = survey.loops.iter().filter_map(|lp| Some((lp, survey.loops.entry_edge(func, lp)?))).collect();
    let mut inserter = Inserter { func, survey, next, points: EdgePoints::default() };
    let start = start_of(inserter.func, inserter.func.entry());
    let numbering = survey.shape.paths.as_ref().and_then(|_| PathNumbering::new(&survey.shape));
    let path_ends = numbering.as_ref().map_or(Vec::new(), |numbering| {
        let frequencies = Frequencies::new(inserter.func, &survey.dominators, &survey.loops);
        number_paths(inserter.func, &survey.blocks, numbering, &frequencies, &mut inserter.points)
    });
    inserter.count_calls(start);
    inserter.count_edges();
    inserter.record_histograms(&runs);
    if let Some(numbering) = numbering {
        inserter.count_paths(&path_ends, numbering.total(), traces);
    }
    survey.sites.iter().for_each(|site| inserter.record_values(site, &runs, &entries));
}

/// Finds or makes a counter of back edges for each loop that needs one.
fn count_iterations(func: &mut Function, survey: &Survey) -> FxHashMap<Loop, Run> {
    let (loops, dead_ends) = (&survey.loops, DeadEnds::new(func, &survey.dominators));
    let described = loops.iter().zip(&survey.shape.loops);
    let counted = described.filter(|(_, described)| matches!(described.trips, Trips::Counted(..))).map(|(lp, _)| lp);
    let crossed = |site: &Site| if let Measure::Crossing(lp, _) = site.measure { Some(lp) } else { None };
    let mut runs = FxHashMap::default();
    for lp in counted.chain(survey.sites.iter().filter_map(crossed)) {
        runs.entry(lp).or_insert_with(|| {
            let existing = IterationCounter::find(func, loops, &survey.dominators, lp);
            let counter = existing.unwrap_or_else(|| IterationCounter::add(func, loops, lp));
            Run { counter, exits: dead_ends.completing_exits(func, loops, lp) }
        });
    }
    runs
}

struct Inserter<'a> {
    func: &'a mut Function,
    survey: &'a Survey,
    next: &'a mut Cursor,
    points: EdgePoints,
}

impl Inserter<'_> {
    fn count_calls(&mut self, start: InsertPoint) {
        let (stamp, clock) = (take(&mut self.next.first_run, 1), self.func.address(CLOCK.into(), 0));
        self.emit(start, Opcode::ProfFirst, Attr::None, stamp, clock);
        let counter = take(&mut self.next.sum, 1);
        if self.storage() != Some(PathStorage::ArrayForEdges) {
            self.increment(start, counter);
        }
    }

    fn count_edges(&mut self) {
        for (&block, described) in self.survey.blocks.iter().zip(&self.survey.shape.blocks) {
            for (edge, _) in self.func.edges(block).zip(&described.edges).filter(|(_, edge)| !edge.is_derived) {
                let (point, counter) = (self.points.on(self.func, edge), take(&mut self.next.sum, 1));
                self.increment(point, counter);
            }
        }
    }

    fn record_histograms(&mut self, runs: &FxHashMap<Loop, Run>) {
        for (lp, described) in self.survey.loops.iter().zip(&self.survey.shape.loops) {
            if let Trips::Counted(sections, _) = described.trips {
                let counters = take(&mut self.next.sum, sections.counters() as usize);
                for &exit in &runs[&lp].exits {
                    let point = self.points.on(self.func, exit);
                    let count = runs[&lp].counter.build(&mut Builder::at(self.func, point));
                    self.emit(point, Opcode::ProfTrips, Attr::Sections(sections), counters, count);
                }
            }
        }
    }

    fn count_paths(&mut self, ends: &[(InsertPoint, Sum)], total: u64, traces: bool) {
        let is_hashed = self.storage() == Some(PathStorage::Table);
        let first = match is_hashed {
            true => take(&mut self.next.table, PathProfile::TABLE_COUNTERS),
            false => take(&mut self.next.sum, total as usize),
        };
        let trace_base = traces.then(|| self.survey.shape.trace_base());
        for &(point, number) in ends {
            let offset = first as i64 + if is_hashed { 0 } else { number.constant };
            let counters = self.func.address(COUNTERS.into(), 8 * offset);
            let build = &mut Builder::at(self.func, point);
            let counter = if is_hashed {
                let key = number.plus(1).build(build);
                let call = build.call_named(PATH_COUNTER.into(), &[counters, key], &[Type::PTR]);
                build.func.result(call)
            } else {
                number.variable.map_or(counters, |index| build.ptradd(counters, index, 8))
            };
            let one = build.int(Type::I64, 1);
            build.op(Opcode::ProfCount, Attr::None, &[counter, one], &[]);
            if let Some(base) = trace_base {
                let word = number.plus(base).build(build);
                build.op(Opcode::ProfTrace, Attr::None, &[word], &[]);
            }
        }
    }

    fn record_values(&mut self, site: &Site, runs: &FxHashMap<Loop, Run>, entries: &FxHashMap<Loop, Edge>) {
        let counters = take(&mut self.next.value, ValueProfile::COUNTERS);
        match &site.measure {
            Measure::Stride(lp, stride) => {
                let point = self.points.on(self.func, entries[lp]);
                self.record_value(point, counters, |expander| expander.int(stride));
            }
            Measure::Crossing(lp, threshold) => {
                for &exit in &runs[lp].exits {
                    let in_last = site.precedes(self.func, &self.survey.dominators, self.func.source(exit));
                    let point = self.points.on(self.func, exit);
                    self.record_value(point, counters, |expander| {
                        let taken = runs[lp].counter.build(&mut expander.builder);
                        let iterations = expander.builder.binary_int(Opcode::Add, taken, in_last.into());
                        threshold.build_crossing(expander, iterations)
                    });
                }
            }
            &Measure::Operand(position) => {
                let operand = self.func.operand(site.ops[0], position);
                let is_signed = matches!(self.func.opcode(site.ops[0]), Opcode::SDiv | Opcode::SRem);
                self.record_value(InsertPoint::Before(site.ops[0]), counters, |Expander { builder, .. }| match builder
                    .func
                    .ty(operand)
                    .is_ptr()
                {
                    true => builder.cast(Opcode::PtrToInt, operand, Type::I64),
                    false => builder.resize(operand, Type::I64, is_signed),
                });
            }
        }
    }

    fn record_value(&mut self, point: InsertPoint, counters: usize, build: impl FnOnce(&mut Expander<'_>) -> Value) {
        let mut expander = Expander::new(self.func, point);
        let value = build(&mut expander);
        // The program may never use the value, which may then be poison.
        let value = expander.builder.unary(Opcode::Freeze, value);
        self.emit(point, Opcode::ProfValue, Attr::None, counters, value);
    }

    fn storage(&self) -> Option<PathStorage> {
        self.survey.shape.paths.as_ref().map(|paths| paths.storage)
    }

    fn increment(&mut self, point: InsertPoint, counter: usize) {
        let one = self.func.int(Type::I64, 1);
        self.emit(point, Opcode::ProfCount, Attr::None, counter, one);
    }

    fn emit(&mut self, point: InsertPoint, opcode: Opcode, attr: Attr, counter: usize, value: Value) {
        let address = self.func.address(COUNTERS.into(), 8 * counter as i64);
        Builder::at(self.func, point).op(opcode, attr, &[address, value], &[]);
    }
}
