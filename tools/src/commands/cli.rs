//! The options that `hopt` and `hrun` share.

use super::tool;
use crate::Error;
use crate::remarks::{self, Style};
use crate::tune::Tuning;
use hopt_codegen_x86::Options;
use hopt_ir::{Level, Target};
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Report, Settings};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

/// More threads than this would only exhaust the process's address space.
const MAX_JOBS: usize = 1024;

const LEVELS: [(&str, OptLevel); 5] =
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
    /// Show the IR after each pass that changes it
    #[arg(long, help_heading = "Reports, on standard error")]
    print_changed: bool,

    /// Verify the IR after every pass, and check the register allocation
    #[arg(long, help_heading = "Finding bugs")]
    verify_each: bool,
    /// Run only the first N optimizations, where one pass on one function counts as one
    #[arg(long, value_name = "N", help_heading = "Finding bugs")]
    bisect_limit: Option<u64>,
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
            named.append(Pipeline::parse(text)?);
        }
        let mut settings = Settings::default();
        self.params.iter().try_for_each(|assignment| settings.params.assign(assignment))?;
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
            settings.print_after.extend(Pipeline::parse(name)?.passes().map(|pass| pass.name.to_owned()));
        }
        settings.target = Target::new(self.march.unwrap_or(machine));
        settings.remarks = self.remarks.is_some();
        settings.verify_each = self.verify_each;
        settings.print_changed = self.print_changed;
        settings.bisect_limit = self.bisect_limit;
        let mut codegen = Options::new(settings.target.clone());
        codegen.optimize = self.level != Some(OptLevel::O0);
        // The reader and the driver have verified the module.
        codegen.verify = false;
        codegen.check_allocation = self.verify_each;
        tool::start_threads(self.jobs);
        Ok(Plan { named, standard, settings, codegen })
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

    /// Shows on standard error what the options ask to see of `report`, and its warnings.
    pub(crate) fn show(&self, report: &Report) {
        let mut text = remarks::render(&report.remarks, self.remarks.unwrap_or(Style::Text));
        if self.time_passes {
            text += &remarks::times(report);
        }
        if self.bisect_limit.is_some() {
            text += &format!("// bisect: there are {} optimizations\n", report.optimizations);
        }
        text.strip_suffix('\n').into_iter().for_each(tool::say);
    }
}
