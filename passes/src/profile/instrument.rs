//! `instr` and `instr-paths`: choose what to count in each function, and lay the counters out.
//!
//! The counters are touched only by `prof.*` operations and the run time, so later passes may inline and copy them
//! freely. Counts of iterations and numbers of paths are SSA values, which keeps each activation's apart.

use super::calls::Calls;
use super::insert::{self, Cursor};
use super::survey::Survey;
use super::{CLOCK, COUNTERS, DESCRIPTION, SIZES, TARGETS, is_instrumented, runtime, targets, tree};
use crate::paths::instrument::{self as paths, MAX_ARRAY, MAX_PATHS};
use crate::{ModuleContext, Parameter};
use hopt_ir::profile::{CounterLayout, PathNumbering, PathStorage, Profile, Sections, Trips};
use hopt_ir::{
    Diagnostic, Function, FunctionAttrs, Initializer, Linkage, Loc, Module, Symbol, SymbolKind, SymbolTable, Variable,
};

const MAX_SIZE: u64 = Sections::MAX_SIZE as u64;
static LOOPS: Parameter = Parameter::switch("profile-loops", true, "record a histogram of each loop's count");
static KNOWN_LOOPS: Parameter = Parameter::switch(
    "profile-known-loops",
    false,
    "record a histogram even where the count is known, or the loop does I/O",
);
static VALUES: Parameter =
    Parameter::switch("profile-values", true, "record strides, divisors, sizes and the targets of calls");
static LINEAR: Parameter =
    Parameter::number("profile-histogram-size-lin", 16, [1, MAX_SIZE], "the counts that get a counter each");
static EXPONENTIAL: Parameter =
    Parameter::number("profile-histogram-size-exp", 16, [1, 64], "the counters for larger counts, by logarithm");
static MODULO: Parameter =
    Parameter::number("profile-histogram-size-mod", 32, [0, MAX_SIZE], "the counters for the count's residues");
static PATHS: Parameter = Parameter::switch("profile-paths", false, "count acyclic paths, as `instr-paths` does");
static CROSS_CALLS: Parameter =
    Parameter::switch("profile-paths-cross-calls", false, "let paths run on through calls that may not return");
static TRACE: Parameter = Parameter::switch("profile-trace", false, "count paths, and report each as it ends");
pub(crate) static PARAMETERS: &[&Parameter] = &[
    &LOOPS,
    &KNOWN_LOOPS,
    &VALUES,
    &LINEAR,
    &EXPONENTIAL,
    &MODULO,
    &PATHS,
    &CROSS_CALLS,
    &MAX_PATHS,
    &MAX_ARRAY,
    &TRACE,
];

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    instrument(module, cx, cx.is_on(&PATHS) || cx.is_on(&TRACE))
}

pub(crate) fn run_with_paths(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    instrument(module, cx, true)
}

fn instrument(module: &mut Module, cx: &mut ModuleContext<'_>, counts_paths: bool) -> Result<(), Diagnostic> {
    if is_instrumented(module) || module.symbols.get(COUNTERS).is_some() {
        return Err(Diagnostic::new("the module is instrumented already", None));
    }
    let (unit, calls) = (module.source_file.clone().unwrap_or_default(), Calls::new(module));
    let mut surveys: Vec<Survey> =
        module.functions.values_mut().map(|func| Survey::new(func, &module.symbols, &unit)).collect();
    for (func, survey) in module.functions.values().zip(&mut surveys) {
        for (&block, described) in survey.blocks.iter().zip(&mut survey.shape.blocks) {
            // One fake edge serves all the calls of a block, whether they return never or twice.
            described.is_open =
                described.edges.is_empty() || func.ops(block).any(|op| calls.may_leave(module, func, op));
        }
        tree::mark_derived_edges(func, survey);
        choose_counters(func, survey, &calls, cx);
        if counts_paths {
            choose_paths(func, &module.symbols, survey, &calls, cx);
        }
    }
    let mut profile = Profile::default();
    profile.functions = surveys.iter().map(|survey| survey.shape.clone()).collect();
    targets::define_table(module, &profile.functions);

    let layout = CounterLayout::of(&profile.functions);
    let mut cursor = Cursor::new(layout);
    define_variables(&mut module.symbols, profile.description(), layout, &cursor);
    for (func, survey) in module.functions.values_mut().zip(surveys) {
        survey.name_loops(func);
        insert::counters(func, &survey, &mut cursor, cx.is_on(&TRACE));
    }
    if layout.tables != 0 { runtime::link(module, &[runtime::PATH_COUNTER]) } else { Ok(()) }
}

fn define_variables(symbols: &mut SymbolTable, description: Vec<u8>, layout: CounterLayout, starts: &Cursor) {
    let targets = symbols.get(TARGETS).and_then(Symbol::variable).map_or(0, |table| table.size as usize);
    let sizes = [description.len(), 8 * starts.value, layout.bytes(), 8 * starts.first_run, 8 * starts.table, targets];
    define(symbols, COUNTERS, Variable::zeroed(layout.bytes() as u64));
    define(symbols, DESCRIPTION, constant(description));
    define(symbols, SIZES, constant(sizes.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect()));
    // Weak, so that all objects of a process share it.
    let mut clock = Symbol::new(CLOCK.into(), SymbolKind::Variable(Variable::zeroed(8)));
    (clock.linkage, clock.align) = (Linkage::Weak, 8);
    symbols.insert(clock);
}

fn choose_paths(
    func: &Function,
    symbols: &SymbolTable,
    survey: &mut Survey,
    calls: &Calls,
    cx: &mut ModuleContext<'_>,
) {
    for (&block, described) in survey.blocks.iter().zip(&mut survey.shape.blocks) {
        // After a second return, the number of the path that led to the call is long gone.
        let returns_twice =
            func.ops(block).any(|op| func.call_attrs(op, symbols).contains(FunctionAttrs::RETURNS_TWICE));
        // In a trace, the way to a call comes before the paths of its callee.
        described.ends_paths = returns_twice
            || (described.is_open && !cx.is_on(&CROSS_CALLS))
            || (cx.is_on(&TRACE) && calls.reenters(func, block));
    }
    paths::choose_counters(&mut survey.shape, cx.param(&MAX_PATHS), cx.param(&MAX_ARRAY));
    match survey.shape.paths.as_ref().zip(PathNumbering::new(&survey.shape)) {
        Some((paths, numbering)) => {
            let place = if paths.storage == PathStorage::Table { "a hash table" } else { "an array" };
            let paths = crate::scalar::count(numbering.total() as usize, "path");
            cx.applied(func, Loc::UNKNOWN, format_args!("counting {paths} in {place}"));
        }
        None => cx.declined(func, Loc::UNKNOWN, "its paths are too many to number"),
    }
}

fn choose_counters(func: &Function, survey: &mut Survey, calls: &Calls, cx: &mut ModuleContext<'_>) {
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
            _ if !cx.is_on(&KNOWN_LOOPS)
                && let Some(callee) = calls.dominant_io(func, (&survey.loops, &survey.dominators), lp) =>
            {
                cx.declined(func, loc, format_args!("no histogram: the loop's time goes to @{callee}"));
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
        survey.shape.blocks.iter_mut().flat_map(|block| &mut block.calls).for_each(|call| call.site = None);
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
