//! `hopt --tune`.

use super::programs::{Builder, Programs, Recipe, joined};
use super::{Change, Fault, Limits, Outcome, changes_to_try, search};
use crate::commands::cli::{self, PassOptions, Plan};
use crate::commands::tool;
use crate::profile::FeedbackOptions;
use crate::views::remarks::SavedRemark;
use crate::{Error, Source, output};
use hopt_ir::Level;
use hopt_passes::{OptLevel, PASSES, Pipeline};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The options of `hopt --tune`.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Tuning")]
pub(crate) struct TuneOptions {
    /// Time the program under other parameters and orders of passes, and write a tuning file; FILE may be C
    #[arg(long, conflicts_with_all = ["emit", "shared", "tuning", "bisect_limit", "html"])]
    tune: bool,
    /// Spend at most this long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = cli::seconds, requires = "tune")]
    tune_budget: Duration,
    /// Try at most this many candidates
    #[arg(long, value_name = "N", requires = "tune")]
    tune_candidates: Option<std::num::NonZeroUsize>,
    /// Take a run that lasts this long to hang [default: ten times the original's, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = cli::seconds, requires = "tune")]
    tune_timeout: Option<Duration>,
    /// Give the program this file as its standard input
    #[arg(long, value_name = "FILE", requires = "tune")]
    tune_input: Option<PathBuf>,
    /// Build with this too: another file or a library, or for C any option of hcc
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true, requires = "tune")]
    tune_with: Vec<OsString>,
    /// The arguments of the program that is tuned
    #[arg(last = true, requires = "tune")]
    args: Vec<OsString>,
}

impl TuneOptions {
    /// Whether `--tune` was given.
    pub(crate) fn is_on(&self) -> bool {
        self.tune
    }

    /// Tunes the program in `file`, and writes a tuning file to `out`.
    ///
    /// This process must be `hopt`, since it builds candidates by running itself. It prints, and handles signals.
    pub(crate) fn run(
        &self,
        file: Option<&Path>,
        out: Option<&Path>,
        passes: &PassOptions,
        feedback: &FeedbackOptions,
    ) -> Result<(), Error> {
        let passes = passes.or_level(OptLevel::O2);
        let plan = passes.plan(Level::Baseline)?;
        self.check(&plan, file, out)?;
        let scratch = tempfile::Builder::new().prefix("hopt-tune-").tempdir();
        let scratch = scratch.map_err(|error| Error::io("write in", &std::env::temp_dir(), error))?;
        let (builder, mut options) = prepare(file, &passes, &plan, feedback, scratch.path())?;
        options.extend(passes.spelled(matches!(builder, Builder::C { .. })).into_iter().map(OsString::from));
        let (with, args, input) = (&self.tune_with, &self.args, self.tune_input.as_deref());
        let (timeout, budget) = (self.tune_timeout, self.tune_budget);
        let recipe = Recipe { builder, options, with, args, input, timeout, budget };

        let progress = progress_bar(budget);
        let mut bench = Programs::new(recipe, scratch.path(), &progress, tool::catch_interrupts());
        let (original, remarks) = bench.build_original()?;
        let limits = Limits { budget, candidates: self.tune_candidates.map_or(usize::MAX, usize::from) };
        let outcome = search(&mut bench, original, &changes(&plan, &remarks), limits).map_err(unfit)?;
        progress.finish_and_clear();
        if outcome.tried == 0 && !outcome.is_exhausted {
            let seconds = outcome.least_budget.as_secs() + 1;
            return Err(Error::input("the budget is too small to try a single candidate")
                .with_note(format_args!("give --tune-budget well over {seconds} seconds, or choose a shorter run")));
        }
        let summary = summary(&outcome);
        if !(outcome.is_interrupted && outcome.tuning.changes.is_empty()) {
            let built = passes.spelled(false).join(" ").replace(char::is_control, " ");
            output::write(out, format!("{}# Tuned with {built}: {summary}.\n", outcome.tuning).as_bytes())?;
        }
        tool::say(format_args!("hopt: {summary}"));
        if outcome.is_interrupted { Err(Error::input("interrupted")) } else { Ok(()) }
    }

    /// Finds what would otherwise show only after the budget is spent.
    fn check(&self, plan: &Plan, file: Option<&Path>, out: Option<&Path>) -> Result<(), Error> {
        if plan.standard.as_ref().is_some_and(|options| options.level == OptLevel::O0) {
            return Err(Error::usage("-O0 has nothing to tune"));
        }
        if plan.settings.target.level > hopt_codegen_x86::host_level() {
            return Err(Error::usage(format_args!("this machine cannot run code for {}", plan.settings.target.level)));
        }
        if let Some(input) = &self.tune_input
            && !input.metadata().map_err(|error| Error::io("read", input, error))?.is_file()
        {
            return Err(Error::usage("--tune-input takes a regular file, since every run reads it"));
        }
        let Some(out) = out else { return Ok(()) };
        if out.canonicalize().is_ok_and(|out| file.and_then(|file| file.canonicalize().ok()) == Some(out)) {
            return Err(Error::usage(format_args!("the tuning file would replace the program, {}", out.display())));
        }
        let directory = out.parent().filter(|parent| !parent.as_os_str().is_empty());
        directory.map_or(Ok(()), |parent| parent.metadata().map(drop)).map_err(|error| Error::io("write", out, error))
    }
}

/// Chooses the compiler, and gives it its source and its profile.
fn prepare(
    file: Option<&Path>,
    passes: &PassOptions,
    plan: &Plan,
    feedback: &FeedbackOptions,
    scratch: &Path,
) -> Result<(Builder, Vec<OsString>), Error> {
    let hopt = std::env::current_exe().map_err(|error| Error::io("find", Path::new("hopt"), error))?;
    if let Some(file) = file.filter(|file| file.extension().is_some_and(|extension| extension == "c")) {
        if plan.named.passes().len() > 0 || feedback.trains() {
            return Err(Error::usage("C is built by hcc, which takes neither --passes nor --train"));
        }
        let profile = feedback.file().map(|profile| joined("-fprofile-use=", profile));
        let source = Path::new(".").join(file).into();
        return Ok((Builder::C { hcc: hopt.with_file_name("hcc") }, [source].into_iter().chain(profile).collect()));
    }
    let source = Source::read(file)?;
    let module = source.parse_with(passes.registry.dialects())?;
    // Standard input and pipes can be read only once.
    let path = match file.filter(|file| file.is_file()) {
        Some(file) => Path::new(".").join(file),
        None => saved(scratch.join("input.hir"), module.to_string().as_bytes())?,
    };
    let profile = match feedback.record(plan, module).map_err(|error| source.explain(error))? {
        Some(profile) => Some(saved(scratch.join("training.hprof"), &profile.to_bytes())?),
        None => feedback.file().map(Path::to_owned),
    };
    let options = [path.into()].into_iter().chain(profile.map(|profile| joined("--profile=", &profile))).collect();
    Ok((Builder::Module { hopt, linker: crate::cc::find_linker()? }, options))
}

fn saved(path: PathBuf, bytes: &[u8]) -> Result<PathBuf, Error> {
    output::write(Some(&path), bytes).map(|()| path)
}

/// What to try, given the `remarks` on the original.
fn changes(plan: &Plan, remarks: &str) -> Vec<Change> {
    let remarks: Vec<SavedRemark> = remarks.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let passes_that = |kind: &str| {
        let mut names: Vec<&str> = remarks.iter().filter(|it| it.kind == kind).map(|it| it.pass.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    };
    let standard = plan.standard.as_ref().map(Pipeline::optimization);
    let pipeline = standard.as_ref().unwrap_or(&plan.named);
    let mut changes =
        changes_to_try(pipeline, &plan.settings.params, &passes_that("applied"), &passes_that("declined"));
    // A tuning file names only what is built in.
    let is_built_in = |name| PASSES.iter().flat_map(|pass| pass.parameters).any(|parameter| parameter.name == name);
    changes.retain(|change| !matches!(*change, Change::Param(name, _) if !is_built_in(name)));
    changes
}

/// It shows only on a terminal.
fn progress_bar(budget: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {percent:>3}% {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    ProgressBar::new(budget.as_millis() as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// What it means that the original has this fault.
fn unfit(fault: Fault) -> Error {
    let error = Error::input(format_args!("without any tuning, the program {fault}"));
    match fault {
        Fault::WrongOutput => error.with_note("candidates are checked by their output; print times to standard error"),
        Fault::Hung(_) => error.with_note("choose a shorter run, or allow more with --tune-budget and --tune-timeout"),
        _ => error,
    }
}

fn summary(outcome: &Outcome) -> String {
    let verdict = match &outcome.comparison {
        _ if outcome.tuning.changes.is_empty() => "no change gains more than the noise".to_owned(),
        None => "the gain is not confirmed".to_owned(),
        Some(race) => {
            let ([before, after], gain, noise) = (race.times(), 100.0 * race.gain(), 100.0 * race.noise());
            format!("{before:.1?} became {after:.1?}, which saves {gain:.1}% with noise of {noise:.1}%")
        }
    };
    let (tried, timed, failed) = (outcome.tried, outcome.timed, outcome.failures.len());
    let rest = if outcome.is_exhausted { "none left" } else { "more left" };
    format!("{verdict} (candidates: {tried} tried, {timed} timed, {failed} failed, {rest})")
}
