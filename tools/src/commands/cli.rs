//! The options that `hopt` and `hrun` share.

use super::terminal::Color;
use super::{progress, tool};
use crate::tune::Tuning;
use crate::views::changes;
use crate::views::remarks::{self, Style};
use crate::{Error, Registry, Source, output};
use hopt_codegen_x86::Options;
use hopt_ir::{Level, Module, Target};
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Remark, RemarkKind, Report, Settings, Snapshot};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// More threads than this would only exhaust the process's address space.
const MAX_JOBS: usize = 1024;

pub(super) const LEVELS: [(&str, OptLevel); 5] =
    [("0", OptLevel::O0), ("1", OptLevel::O1), ("2", OptLevel::O2), ("3", OptLevel::O3), ("s", OptLevel::Os)];

/// Which passes run, and what they report.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct PassOptions {
    /// Run these passes, as in `a,b{key=value},c`; `hopt --list-passes` shows them
    #[arg(long, value_name = "PIPELINE", help_heading = "Passes")]
    passes: Vec<String>,
    /// Run the standard pipeline of this level (0, 1, 2, 3 or s), after any --passes
    #[arg(short = 'O', value_name = "LEVEL", value_parser = level, overrides_with = "level", help_heading = "Passes")]
    level: Option<OptLevel>,
    /// Set a parameter for every pass that has it
    #[arg(long = "param", value_name = "NAME=VALUE", help_heading = "Passes")]
    params: Vec<String>,
    /// Take parameters and the order of passes from a file that `hopt --tune` wrote; --param wins
    #[arg(long, value_name = "FILE", help_heading = "Passes")]
    tuning: Vec<PathBuf>,
    /// Optimize for x86-64, x86-64-v3 or native [default: x86-64, but native for hrun]
    #[arg(long, value_name = "LEVEL", value_parser = machine, help_heading = "Passes")]
    march: Option<Level>,
    /// Use this many threads; the output is the same for any number [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = jobs, help_heading = "Passes")]
    jobs: Option<NonZeroUsize>,

    /// Say what each pass did, and why it left things alone
    #[arg(long, value_name = "STYLE", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    #[arg(help_heading = "Reports, on standard error")]
    remarks: Option<Style>,
    /// Show the time in each pass
    #[arg(long, help_heading = "Reports, on standard error")]
    time_passes: bool,
    /// Show the IR after each run of this pass
    #[arg(long, value_name = "PASS", value_delimiter = ',', help_heading = "Reports, on standard error")]
    print_after: Vec<String>,
    /// Show what each pass changes, as a diff
    #[arg(long, help_heading = "Reports, on standard error")]
    print_changed: bool,
    /// Write a web page that steps through the passes, with their remarks; it needs no network
    #[arg(long, value_name = "FILE", require_equals = true)]
    html: Option<PathBuf>,
    /// Keep --print-changed and --html to this function; may be repeated
    #[arg(long = "print-function", value_name = "NAME", help_heading = "Reports, on standard error")]
    print_functions: Vec<String>,
    /// When to colour diffs
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = "Reports, on standard error")]
    color: Color,

    /// Verify the IR after every pass, and check the register allocation
    #[arg(long, help_heading = "Finding bugs")]
    verify_each: bool,
    /// Run only the first N optimizations, where one pass on one function counts as one
    #[arg(long, value_name = "N", help_heading = "Finding bugs")]
    bisect_limit: Option<u64>,

    /// What the options and the input may name.
    #[arg(skip)]
    pub(crate) registry: Registry,
}

fn level(text: &str) -> Result<OptLevel, &'static str> {
    LEVELS.iter().find(|known| known.0 == text).map(|known| known.1).ok_or("the levels are 0, 1, 2, 3 and s")
}

/// Reads the value of an option that takes a positive number of seconds.
pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number")
}

fn machine(text: &str) -> Result<Level, String> {
    let level = if text == "native" { Some(hopt_codegen_x86::host_level()) } else { Level::from_name(text) };
    let names = || Level::ALL.iter().map(|level| level.name()).collect::<Vec<_>>().join(", ");
    level.ok_or_else(|| format!("the levels are {} and native", names()))
}

fn jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("expected a number from 1 to {MAX_JOBS}"))
}

/// What the options ask for.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// The passes of `--passes`.
    pub(crate) named: Pipeline,
    /// The standard pipeline of `-O`, which follows them.
    pub(crate) standard: Option<PipelineOptions>,
    /// How to run both.
    pub(crate) settings: Settings,
    /// How to generate code.
    pub(crate) codegen: Options,
    /// The form of all that is said on the way.
    pub(crate) style: Style,
}

impl Plan {
    /// All the passes, for a run without a profile.
    pub(crate) fn pipeline(&self) -> Pipeline {
        let mut pipeline = self.named.clone();
        self.standard.iter().for_each(|options| pipeline.append(Pipeline::standard(options)));
        pipeline
    }
}

impl PassOptions {
    /// Checks the options and starts the threads. `machine` is the level if they name none.
    pub(crate) fn plan(&self, machine: Level) -> Result<Plan, Error> {
        let mut named = Pipeline::default();
        for text in &self.passes {
            named.append(self.registry.pipeline(text)?);
        }
        let mut settings = Settings::default();
        self.params
            .iter()
            .try_for_each(|assignment| settings.params.assign_with(assignment, self.registry.passes()))?;
        let tuning = Tuning::load(&self.tuning)?;
        let edits = tuning.apply(&mut settings.params)?;
        settings.loop_tuning.choices = tuning.loops;
        let mut standard = self.level.map(PipelineOptions::new);
        match &mut standard {
            Some(options) => options.edits = edits,
            None if self.passes.is_empty() && !self.tuning.is_empty() => {
                return Err(Error::usage(
                    "--tuning needs passes to tune; give -O2, or the options that the file names",
                ));
            }
            None => edits.into_iter().for_each(|edit| named.edit(edit)),
        }
        standard.iter().for_each(|options| settings.loop_tuning.options = options.clone());
        for name in &self.print_after {
            settings.print_after.extend(self.registry.pipeline(name)?.passes().map(|pass| pass.name.to_owned()));
        }
        settings.target = Target::new(self.march.unwrap_or(machine));
        settings.remarks = self.remarks.is_some() || self.html.is_some();
        settings.verify_each = self.verify_each;
        settings.snapshots = self.print_changed || self.html.is_some();
        if !settings.snapshots && !self.print_functions.is_empty() {
            return Err(Error::usage("--print-function needs --print-changed or --html"));
        }
        settings.bisect_limit = self.bisect_limit;
        let mut codegen = Options::new(settings.target.clone());
        codegen.optimize = self.level != Some(OptLevel::O0);
        // The reader and the driver have verified the module.
        codegen.verify = false;
        codegen.check_allocation = self.verify_each;
        tool::start_threads(self.jobs);
        Ok(Plan { named, standard, settings, codegen, style: self.remarks.unwrap_or(Style::Text) })
    }

    /// The same options, with `level` if they ask for no passes.
    pub(crate) fn or_level(&self, level: OptLevel) -> Self {
        Self { level: self.level.or(self.passes.is_empty().then_some(level)), ..self.clone() }
    }

    /// The options that decide the code, as words for `hopt` or for `hcc`.
    pub(crate) fn spelled(&self, is_for_hcc: bool) -> Vec<String> {
        let passes = self.passes.iter().map(|passes| format!("--passes={passes}"));
        let level = LEVELS.iter().find(|known| Some(known.1) == self.level).map(|known| format!("-O{}", known.0));
        let march = self.march.map(|march| format!("{}march={march}", if is_for_hcc { "-" } else { "--" }));
        let params = self.params.iter().map(|assignment| format!("--param={assignment}"));
        passes.chain(level).chain(march).chain(params).collect()
    }

    /// Refuses a page that would take the place of one of the tool's `other` files.
    pub(crate) fn check_page(&self, others: [&Option<PathBuf>; 2]) -> Result<(), Error> {
        let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        match &self.html {
            Some(page) if page == Path::new("-") => Err(Error::usage("--html needs a file, not standard output")),
            Some(page) if others.into_iter().flatten().any(|other| place(other) == place(page)) => {
                Err(Error::usage(format_args!("the page `{}` is also an input or an output", page.display())))
            }
            _ => Ok(()),
        }
    }

    fn printed_functions(&self) -> impl Iterator<Item = &str> {
        self.print_functions.iter().map(|name| name.strip_prefix('@').unwrap_or(name))
    }

    /// Refuses to show nothing because of a mistyped name.
    pub(crate) fn check_functions(&self, module: &Module) -> Result<(), Error> {
        match self.printed_functions().find(|&name| !module.functions.contains_key(name)) {
            Some(name) => Err(Error::usage(format_args!("--print-function: the module defines no `@{name}`"))),
            None => Ok(()),
        }
    }

    /// Shows what the options ask to see of the `report` on `source`, and its warnings.
    pub(crate) fn show(&self, source: &Source, report: &Report) -> Result<(), Error> {
        progress::now("writing the reports");
        let style = self.remarks.unwrap_or(Style::Text);
        let is_wanted = |snapshot: &&Snapshot| {
            self.print_functions.is_empty()
                || self.printed_functions().any(|name| snapshot.function.as_deref() == Some(name))
        };
        let snapshots: Vec<&Snapshot> = report.snapshots.iter().filter(is_wanted).collect();
        let listing = |pass, text| Remark::new(pass, RemarkKind::Listing, text);
        let mut said = Vec::new();
        for snapshot in snapshots.iter().filter(|_| self.print_changed) {
            let diff = changes::unified(snapshot, style == Style::Text && self.color.is_on());
            let mut remark = listing(snapshot.pass, diff);
            remark.function.clone_from(&snapshot.function);
            said.extend(Some(remark).filter(|remark| !remark.message.is_empty()));
        }
        let is_asked_for = |remark: &&Remark| {
            self.remarks.is_some() || !matches!(remark.kind, RemarkKind::Applied | RemarkKind::Declined)
        };
        said.extend(report.remarks.iter().filter(is_asked_for).cloned());
        if self.time_passes {
            said.push(listing("time-passes", remarks::times(report)));
        }
        if self.bisect_limit.is_some() {
            said.push(listing("bisect", format!("// bisect: there are {} optimizations", report.optimizations)));
        }
        remarks::render(&said, style).strip_suffix('\n').into_iter().for_each(tool::say);
        let write = |file: &Path| output::write(Some(file), changes::page(source.name(), &snapshots).as_bytes());
        self.html.as_deref().map_or(Ok(()), write)
    }
}
