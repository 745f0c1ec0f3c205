//! `instr`: adds counters for calls, edges, loop histograms and values.
//!
//! The counters are touched only by `prof.*` operations with constant addresses, so later passes may inline and
//! copy them freely. A loop counts its iterations in a phi, which keeps each activation's count apart.

use super::exits::DeadEnds;
use super::sites::{Measure, Site};
use super::survey::Survey;
use super::{COUNTERS, DESCRIPTION, is_instrumented, tree};
use crate::analysis::scev::Expander;
use crate::{ModuleContext, Parameter};
use hopt_ir::analysis::Loop;
use hopt_ir::profile::{CounterLayout, Profile, Sections, Trips, ValueProfile};
use hopt_ir::{
    Attr, Builder, Diagnostic, Edge, Function, Initializer, InsertPoint, Linkage, Module, Opcode, Symbol, SymbolKind,
    SymbolTable, Type, Value, Variable,
};
use rustc_hash::FxHashMap;

const MAX_SIZE: u64 = Sections::MAX_SIZE as u64;
static LOOPS: Parameter = Parameter::switch("profile-loops", true, "record a histogram of each loop's count");
static KNOWN_LOOPS: Parameter =
    Parameter::switch("profile-known-loops", false, "record a histogram even where the count is known");
static VALUES: Parameter = Parameter::switch("profile-values", true, "record strides and other values");
static LINEAR: Parameter =
    Parameter::number("profile-histogram-size-lin", 16, [1, MAX_SIZE], "the counts that get a counter each");
static EXPONENTIAL: Parameter =
    Parameter::number("profile-histogram-size-exp", 16, [1, 64], "the counters for larger counts, by logarithm");
static MODULO: Parameter =
    Parameter::number("profile-histogram-size-mod", 32, [0, MAX_SIZE], "the counters for the count's residues");
pub(crate) static PARAMETERS: &[&Parameter] = &[&LOOPS, &KNOWN_LOOPS, &VALUES, &LINEAR, &EXPONENTIAL, &MODULO];

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    if is_instrumented(module) || module.symbols.get(COUNTERS).is_some() {
        return Err(Diagnostic::new("the module is instrumented already", None));
    }
    let unit = module.source_file.clone().unwrap_or_default();
    let mut profile = Profile::default();
    let mut surveys = Vec::with_capacity(module.functions.len());
    for func in module.functions.values_mut() {
        let mut survey = Survey::new(func, &module.symbols, &unit);
        tree::mark_derived_edges(func, &mut survey);
        choose_counters(func, &mut survey, cx);
        profile.functions.push(survey.shape.clone());
        surveys.push(survey);
    }

    let layout = CounterLayout::of(&profile.functions);
    let (mut next_sum, mut next_value) = (0, layout.sums);
    for (func, survey) in module.functions.values_mut().zip(surveys) {
        survey.name_loops(func);
        let mut inserter = Inserter { func, next_sum, next_value, points: FxHashMap::default() };
        inserter.instrument(&survey);
        (next_sum, next_value) = (inserter.next_sum, inserter.next_value);
    }
    define(&mut module.symbols, COUNTERS, Variable::zeroed(layout.bytes() as u64));
    define(&mut module.symbols, DESCRIPTION, constant(profile.description()));
    Ok(())
}

fn choose_counters(func: &Function, survey: &mut Survey, cx: &mut ModuleContext<'_>) {
    let [linear, exponential, modulo] = [&LINEAR, &EXPONENTIAL, &MODULO].map(|size| cx.param(size) as u32);
    let sections = Sections { linear, exponential, modulo };
    for (lp, described) in survey.loops.iter().zip(&mut survey.shape.loops) {
        let loc = survey.loops.loc(func, lp);
        match described.trips {
            _ if !cx.is_on(&LOOPS) => described.trips = Trips::Uncounted,
            Trips::Known(count) if !cx.is_on(&KNOWN_LOOPS) => {
                cx.declined(func, loc, format_args!("no histogram: the count is always {count}"));
            }
            _ if survey.loops.exit_edges(func, lp).next().is_none() => {
                cx.declined(func, loc, "no histogram: the loop has no exit");
            }
            _ => {
                described.trips = Trips::Counted(sections, vec![0; sections.counters() as usize]);
                cx.applied(func, loc, "recording the loop's histogram");
            }
        }
    }
    if !cx.is_on(&VALUES) {
        survey.sites.clear();
        survey.shape.sites.clear();
    }
}

/// A read-only variable that holds `bytes`.
pub(super) fn constant(bytes: Vec<u8>) -> Variable {
    let mut variable = Variable::zeroed(bytes.len() as u64);
    let mut initializer = Initializer::default();
    initializer.bytes = bytes;
    (variable.constant, variable.initializer) = (true, Some(initializer));
    variable
}

/// Adds a variable that no pass may remove.
pub(super) fn define(symbols: &mut SymbolTable, name: &str, variable: Variable) {
    let mut symbol = Symbol::new(name.into(), SymbolKind::Variable(variable));
    (symbol.linkage, symbol.dso_local, symbol.used, symbol.align) = (Linkage::Internal, true, true, 8);
    symbols.insert(symbol);
}

/// Puts counters into one function, in the order of [`CounterLayout`].
struct Inserter<'f> {
    func: &'f mut Function,
    next_sum: usize,
    next_value: usize,
    /// Where the code of each edge goes.
    points: FxHashMap<Edge, InsertPoint>,
}

/// What is needed to record something at the end of each run of a loop.
struct Run {
    /// The back edges taken so far.
    count: Value,
    exits: Vec<Edge>,
}

impl Inserter<'_> {
    fn instrument(&mut self, survey: &Survey) {
        // The loop tree goes stale once an edge is split, so it is asked first.
        let runs = self.count_iterations(survey);
        let entry = |site: &Site| survey.loops.entry_edge(self.func, site.lp).expect("the loop has a preheader");
        let entries: Vec<Edge> = survey.sites.iter().map(entry).collect();

        self.count_edges(survey);
        for (lp, described) in survey.loops.iter().zip(&survey.shape.loops) {
            if let Trips::Counted(sections, _) = described.trips {
                let counter = take(&mut self.next_sum, sections.counters() as usize);
                for &exit in &runs[&lp].exits {
                    let point = self.point_on(exit);
                    self.emit(point, Opcode::ProfTrips, Attr::Sections(sections), counter, runs[&lp].count);
                }
            }
        }
        for (site, entry) in survey.sites.iter().zip(entries) {
            let counter = take(&mut self.next_value, ValueProfile::COUNTERS);
            match &site.measure {
                Measure::Stride(stride) => self.record_value(entry, counter, |expander| expander.int(stride)),
                Measure::Crossing(threshold) => {
                    for &exit in &runs[&site.lp].exits {
                        let in_last = site.precedes(self.func, &survey.dominators, self.func.source(exit));
                        self.record_value(exit, counter, |expander| {
                            let iterations =
                                expander.builder.binary_int(Opcode::Add, runs[&site.lp].count, in_last.into());
                            threshold.build_crossing(expander, iterations)
                        });
                    }
                }
            }
        }
    }

    /// Gives a phi that counts back edges to each loop that needs one.
    fn count_iterations(&mut self, survey: &Survey) -> FxHashMap<Loop, Run> {
        let (func, loops) = (&mut *self.func, &survey.loops);
        let dead_ends = DeadEnds::new(func, &survey.dominators);
        let described = loops.iter().zip(&survey.shape.loops);
        let counted =
            described.filter(|(_, described)| matches!(described.trips, Trips::Counted(..))).map(|(lp, _)| lp);
        let crossed =
            survey.sites.iter().filter(|site| matches!(site.measure, Measure::Crossing(_))).map(|site| site.lp);
        let mut runs = FxHashMap::default();
        for lp in counted.chain(crossed) {
            runs.entry(lp).or_insert_with(|| {
                let phi = func.add_phi(loops.header(lp), Type::I64);
                let (count, zero) = (func.result(phi), func.int(Type::I64, 0));
                func.set_value_name(count, Some("trips".into()));
                for edge in func.predecessors(loops.header(lp)).to_vec() {
                    let is_back_edge = loops.contains(lp, func.source(edge));
                    let next = is_back_edge.then(|| Builder::before(func, edge.op).binary_int(Opcode::Add, count, 1));
                    func.set_incoming(phi, edge, next.unwrap_or(zero));
                }
                Run { count, exits: dead_ends.completing_exits(func, loops, lp) }
            });
        }
        runs
    }

    fn count_edges(&mut self, survey: &Survey) {
        let (entry, one) = (self.func.entry(), self.func.int(Type::I64, 1));
        let start = self.func.ops(entry).find(|&op| self.func.opcode(op) != Opcode::Alloca);
        let counter = take(&mut self.next_sum, 1);
        self.emit(
            InsertPoint::Before(start.expect("a block has a terminator")),
            Opcode::ProfCount,
            Attr::None,
            counter,
            one,
        );
        for (&block, described) in survey.blocks.iter().zip(&survey.shape.blocks) {
            for (edge, _) in self.func.edges(block).zip(&described.edges).filter(|(_, edge)| !edge.is_derived) {
                let (point, counter) = (self.point_on(edge), take(&mut self.next_sum, 1));
                self.emit(point, Opcode::ProfCount, Attr::None, counter, one);
            }
        }
    }

    fn record_value(&mut self, edge: Edge, counter: usize, build: impl FnOnce(&mut Expander<'_>) -> Value) {
        let point = self.point_on(edge);
        let mut expander = Expander::new(self.func, point);
        let value = build(&mut expander);
        // The program may never use the value, which may then be poison.
        let value = expander.builder.unary(Opcode::Freeze, value);
        self.emit(point, Opcode::ProfValue, Attr::None, counter, value);
    }

    fn emit(&mut self, point: InsertPoint, opcode: Opcode, attr: Attr, counter: usize, value: Value) {
        let address = self.func.address(COUNTERS.into(), 8 * counter as i64);
        Builder::at(self.func, point).op(opcode, attr, &[address, value], &[]);
    }

    /// A place that control passes exactly when it takes `edge`.
    fn point_on(&mut self, edge: Edge) -> InsertPoint {
        let func = &mut *self.func;
        *self.points.entry(edge).or_insert_with(|| {
            if func.edges_of(edge.op).len() == 1 {
                InsertPoint::Before(edge.op)
            } else if func.predecessors(func.target(edge)).len() == 1 {
                func.after_phis(func.target(edge))
            } else {
                let block = func.split_edge(edge);
                func.before_terminator(block)
            }
        })
    }
}

/// Reserves `count` counters, and returns the number of the first.
fn take(next: &mut usize, count: usize) -> usize {
    std::mem::replace(next, *next + count)
}
