//! Running a pipeline.

use super::context::Cache;
use super::history::{History, Need};
use super::pass::Body;
use super::pipeline::Step;
use super::snapshot::{FunctionText, ModuleText};
use super::{Context, ModuleContext, Params, Pipeline, Remark, RemarkKind, Snapshot};
use crate::analysis::shape::Shape;
use hopt_ir::analysis::Dominators;
use hopt_ir::lower::{lower_dialects, lower_regions};
use hopt_ir::{Diagnostic, Function, FunctionAttrs, Module, Name, SymbolTable, Target, verify, verify_function};
use rayon::prelude::*;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Snapshots lay the lowering that a pass needs to the pass which does nothing else.
const LOWERING: &str = "lower-regions";

/// How to run a pipeline. The threads are those of the current rayon pool.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The machine to optimize for.
    pub target: Target,
    /// Parameters for every pass.
    pub params: Params,
    /// Whether to keep the remarks on what passes did and declined.
    pub remarks: bool,
    /// Whether to verify after every pass.
    pub verify_each: bool,
    /// The passes after which to list the IR.
    pub print_after: Vec<String>,
    /// Whether to keep the text before and after every pass that changes it, in [`Report::snapshots`].
    pub snapshots: bool,
    /// How many optimizations run before the rest are skipped. One pass on one function counts as one.
    pub bisect_limit: Option<u64>,
    /// The variants and the saved choices of `tune-loops`.
    pub loop_tuning: crate::LoopTuning,
}

/// What a run has to say.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Remarks, warnings and listings.
    pub remarks: Vec<Remark>,
    /// The time in each pass, summed over threads, in order of first use.
    pub times: Vec<(&'static str, Duration)>,
    /// How many optimizations a bisection has to choose from.
    pub optimizations: u64,
    /// What each pass did to each function, if the settings ask for that. Those of one function are in order.
    pub snapshots: Vec<Snapshot>,
}

impl Report {
    fn add_time(&mut self, pass: &'static str, time: Duration) {
        match self.times.iter_mut().find(|entry| entry.0 == pass) {
            Some(entry) => entry.1 += time,
            None => self.times.push((pass, time)),
        }
    }

    /// Adds what a later run had to say.
    pub fn absorb(&mut self, other: Self) {
        self.optimizations += other.optimizations;
        self.remarks.extend(other.remarks);
        self.snapshots.extend(other.snapshots);
        other.times.into_iter().for_each(|(pass, time)| self.add_time(pass, time));
    }
}

/// How a pass failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Failure {
    /// It cannot handle the input, and says why.
    Refused(Diagnostic),
    /// It left IR that the verifier rejects. That is a bug in the pass.
    Invalid(Diagnostic),
    /// It panicked with this message. That is a bug in the pass.
    Crashed(String),
}

/// Why a run stopped. The module is then in no useful state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PipelineError {
    /// The pass that failed.
    pub pass: &'static str,
    /// The function that it was working on, unless it works on the module.
    pub function: Option<Name>,
    /// How it failed.
    pub failure: Failure,
}

impl Display for PipelineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = self.pass;
        let function = self.function.as_ref().map(|name| format!(" on @{name}")).unwrap_or_default();
        match &self.failure {
            Failure::Refused(reason) => write!(f, "{reason}"),
            Failure::Invalid(reason) => write!(f, "the IR is invalid after pass `{pass}`{function}: {reason}"),
            Failure::Crashed(message) => write!(f, "pass `{pass}` crashed{function}: {message}"),
        }
    }
}

impl std::error::Error for PipelineError {}

impl Pipeline {
    /// Runs the passes on a module that verifies.
    pub fn run(&self, module: &mut Module, settings: &Settings) -> Result<Report, PipelineError> {
        let mut report = Report::default();
        let on_functions = |step: &Step| matches!(step.pass.body, Body::Function(_));
        for batch in self.steps.chunk_by(|first, second| on_functions(first) && on_functions(second)) {
            match batch[0].pass.body {
                Body::Function(_) => run_batch(batch, module, settings, &mut report)?,
                Body::Module(_) => run_on_module(&batch[0], module, settings, &mut report)?,
            }
        }
        Ok(report)
    }

    /// The same passes, for a pipeline that is ordered so as to give each the form that it needs.
    pub(crate) fn without_prerequisites(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.pass.prerequisites = "");
        self
    }

    /// Runs function passes on one function, as part of another pass.
    pub(crate) fn run_nested(
        &self,
        func: &mut Function,
        symbols: &SymbolTable,
        settings: &Settings,
    ) -> Result<Vec<Remark>, PipelineError> {
        Ok(run_on_function(&self.steps, func, symbols, settings, None)?.remarks)
    }
}

/// The numbers that a bisection gives to the optimizations of one function: `next`, and every `stride` after.
#[derive(Clone, Copy)]
struct Turns {
    next: u64,
    stride: u64,
}

fn run_batch(
    steps: &[Step],
    module: &mut Module,
    settings: &Settings,
    report: &mut Report,
) -> Result<(), PipelineError> {
    let (first, stride) = (report.optimizations + 1, module.functions.len() as u64);
    report.optimizations += stride * steps.iter().filter(|step| step.pass.optimizes).count() as u64;
    let functions: Vec<&mut Function> = module.functions.values_mut().collect();
    let run = |(index, func): (usize, &mut Function)| {
        let turns = Turns { next: first + index as u64, stride };
        compact_if_sparse(func, &steps[0])?;
        let report = run_on_function(steps, func, &module.symbols, settings, Some(turns))?;
        // Now the function is still in the cache, and the next one can use the memory.
        compact_if_sparse(func, &steps[steps.len() - 1]).map(|()| report)
    };
    let outcomes: Vec<_> = functions.into_par_iter().enumerate().with_max_len(4).map(run).collect();
    outcomes.into_iter().try_for_each(|outcome| outcome.map(|part| report.absorb(part)))
}

/// It fails only on invalid IR, which is then laid to the `nearest` step.
fn compact_if_sparse(func: &mut Function, nearest: &Step) -> Result<(), PipelineError> {
    if func.op_capacity() <= func.op_count() + func.op_count() / 2 {
        return Ok(());
    }
    let name = func.name().clone();
    guarded(|| func.compact()).map_err(|failure| PipelineError {
        pass: nearest.pass.name,
        function: Some(name),
        failure,
    })
}

fn run_on_function(
    steps: &[Step],
    func: &mut Function,
    symbols: &SymbolTable,
    settings: &Settings,
    mut turns: Option<Turns>,
) -> Result<Report, PipelineError> {
    let (mut report, cache) = (Report::default(), Cache::default());
    let mut history = History::default();
    let mut text = (settings.snapshots && turns.is_some()).then(|| FunctionText::of(func));
    let is_finished =
        symbols.get(func.name()).is_some_and(|own| own.function_attrs().contains(FunctionAttrs::OPTIMIZED));
    for (position, step) in steps.iter().enumerate().filter(|(_, step)| !(is_finished && step.pass.optimizes)) {
        let Body::Function(run) = step.pass.body else { continue };
        let said = report.remarks.len();
        let shared = ModuleContext { settings, step, remarks: &mut report.remarks };
        let mut cx = Context { symbols, cache: &cache, shared };
        if let Some(turns) = turns.as_mut().filter(|_| step.pass.optimizes) {
            turns.next += turns.stride;
            if !cx.has_turn(turns.next - turns.stride, Some(func.name())) {
                continue;
            }
        }
        let (before, changes) = (func.revision(), cx.changes(func));
        let need = history.need(step, &steps[position + 1..], before);
        let (mut outcome, mut time) = (Ok(()), Duration::ZERO);
        if need != Need::Skip {
            let start = Instant::now();
            cache.last_run.set(history.last_run(step));
            outcome = guarded(|| {
                if !step.pass.takes_regions {
                    let lowered = text.as_mut().filter(|_| func.has_regions() && step.pass.name != LOWERING);
                    keep_plain(func, &cx);
                    report.snapshots.extend(lowered.and_then(|text| text.update(LOWERING, func, &[])));
                }
                establish(step.pass.prerequisites, func, symbols, settings);
                run(func, &mut cx);
            });
            history.record(step, need == Need::Run && cx.changes(func) != changes, func.revision());
            time = start.elapsed();
        }
        if outcome.is_ok() && settings.verify_each && func.revision() != before {
            outcome = verify_function(func, symbols).map_err(Failure::Invalid);
        }
        outcome.map_err(|failure| PipelineError {
            pass: step.pass.name,
            function: Some(func.name().clone()),
            failure,
        })?;
        if turns.is_some() {
            cx.list_after(func);
        }
        if let Some(text) = text.as_mut().filter(|_| need != Need::Skip) {
            report.snapshots.extend(text.update(step.pass.name, func, &report.remarks[said..]));
        }
        report.add_time(step.pass.name, time);
    }
    Ok(report)
}

fn run_on_module(
    step: &Step,
    module: &mut Module,
    settings: &Settings,
    report: &mut Report,
) -> Result<(), PipelineError> {
    let Body::Module(run) = step.pass.body else { return Ok(()) };
    let said = report.remarks.len();
    let mut cx = ModuleContext { settings, step, remarks: &mut report.remarks };
    report.optimizations += u64::from(step.pass.optimizes);
    if step.pass.optimizes && !cx.has_turn(report.optimizations, None) {
        return Ok(());
    }
    let mut old_text = settings.snapshots.then(|| ModuleText::of(module));
    let start = Instant::now();
    let mut outcome = guarded(|| {
        module.functions.values_mut().filter(|_| !step.pass.takes_regions).for_each(make_plain);
        if let Some(text) = &mut old_text {
            let given = std::mem::replace(text, ModuleText::of(module));
            report.snapshots.extend(given.compare(LOWERING, text, &[]));
        }
        run(module, &mut cx).map_err(Failure::Refused)
    })
    .flatten();
    let time = start.elapsed();
    if outcome.is_ok() && settings.verify_each {
        outcome = verify(module).map_err(Failure::Invalid);
    }
    outcome.map_err(|failure| PipelineError { pass: step.pass.name, function: None, failure })?;
    cx.list_after(module);
    if let Some(old_text) = old_text {
        report.snapshots.extend(old_text.compare(step.pass.name, &ModuleText::of(module), &report.remarks[said..]));
    }
    report.add_time(step.pass.name, time);
    Ok(())
}

fn establish(prerequisites: &str, func: &mut Function, symbols: &SymbolTable, settings: &Settings) {
    if prerequisites.is_empty() {
        return;
    }
    let pipeline = Pipeline::parse(prerequisites).unwrap_or_else(|error| panic!("in its prerequisites, {error}"));
    let on_functions = pipeline.passes().all(|pass| matches!(pass.body, Body::Function(_)));
    assert!(on_functions, "its prerequisites include a pass over the module");
    let pipeline = pipeline.without_prerequisites();
    let quiet = Settings { target: settings.target.clone(), ..Settings::default() };
    if let Err(error) = pipeline.run_nested(func, symbols, &quiet) {
        panic!("{error}");
    }
}

/// Gives `func` the form that most passes take: a CFG in which every block is reachable.
pub(crate) fn make_plain(func: &mut Function) {
    func.remove_unreachable_blocks();
    lower_dialects(func);
    if lower_regions(func) {
        func.remove_unreachable_blocks();
    }
}

/// [`make_plain`], by way of an analysis that the next pass is likely to need.
fn keep_plain(func: &mut Function, cx: &Context<'_>) {
    let reachable = |func: &Function| match cx.cached::<Dominators>(func) {
        Some(dominators) => dominators.reverse_postorder().len(),
        None => cx.analysis::<Shape>(func).order.len(),
    };
    if func.has_regions() || reachable(func) != func.block_count() || lower_dialects(func) {
        make_plain(func);
    }
}

fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref::<&str>().copied());
        Failure::Crashed(message.unwrap_or("a panic without a message").to_owned())
    })
}

impl ModuleContext<'_> {
    /// Gives one function the form that this pass needs, by the function passes of `pipeline` and without remarks.
    pub(crate) fn prepare(&self, pipeline: &Pipeline, func: &mut Function, symbols: &SymbolTable) {
        let quiet = Settings { target: self.settings.target.clone(), ..Settings::default() };
        if let Err(error) = pipeline.run_nested(func, symbols, &quiet) {
            panic!("{error}");
        }
    }

    /// Lets a pass over the module work on one function as a function pass does.
    pub(crate) fn on_function<T>(&mut self, symbols: &SymbolTable, work: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let shared = ModuleContext { settings: self.settings, step: self.step, remarks: self.remarks };
        work(&mut Context { symbols, cache: &Cache::default(), shared })
    }

    /// Whether a bisection lets optimization number `turn` run. It names the last one that does.
    fn has_turn(&mut self, turn: u64, function: Option<&Name>) -> bool {
        if self.settings.bisect_limit == Some(turn) {
            let subject = function.map_or("the module".to_owned(), |name| format!("@{name}"));
            let message = format!("// bisect: optimization {turn} is `{}` on {subject}", self.step.pass.name);
            self.remark(RemarkKind::Listing, None, message);
        }
        self.settings.bisect_limit.is_none_or(|limit| turn <= limit)
    }

    fn list_after(&mut self, text: &impl Display) {
        let pass = self.step.pass.name;
        if self.settings.print_after.iter().any(|name| name == pass) {
            self.remark(RemarkKind::Listing, None, format_args!("// after {pass}\n{text}"));
        }
    }
}
