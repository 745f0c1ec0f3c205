//! The options that `hopt` and `hrun` share.

use crate::remarks::{self, Style};
use crate::{Error, tool};
use hopt_codegen_x86::Options;
use hopt_ir::{Level, Target};
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Report, Settings};
use std::num::NonZeroUsize;

/// More threads than this would only exhaust the process's address space.
const MAX_JOBS: usize = 1024;

/// Which passes run, and what they report.
#[derive(Clone, Debug, clap::Args)]
pub struct PassOptions {
    /// Run these passes, as in `a,b{key=value},c`; `hopt --list-passes` shows them
    #[arg(long, value_name = "PIPELINE", help_heading = "Passes")]
    passes: Vec<String>,
    /// Run the standard pipeline of this level (0, 1, 2, 3 or s), after any --passes
    #[arg(short = 'O', value_name = "LEVEL", value_parser = level, overrides_with = "level", help_heading = "Passes")]
    level: Option<OptLevel>,
    /// Set a parameter for every pass that has it
    #[arg(long = "param", value_name = "NAME=VALUE", help_heading = "Passes")]
    params: Vec<String>,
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
    match text {
        "0" => Ok(OptLevel::O0),
        "1" => Ok(OptLevel::O1),
        "2" => Ok(OptLevel::O2),
        "3" => Ok(OptLevel::O3),
        "s" => Ok(OptLevel::Os),
        _ => Err("the levels are 0, 1, 2, 3 and s"),
    }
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
#[non_exhaustive]
pub struct Plan {
    /// The passes of `--passes`.
    pub named: Pipeline,
    /// The standard pipeline of `-O`, which follows them.
    pub standard: Option<PipelineOptions>,
    /// How to run both.
    pub settings: Settings,
    /// How to generate code.
    pub codegen: Options,
}

impl Plan {
    /// All the passes, for a run without a profile.
    pub fn pipeline(&self) -> Pipeline {
        let mut pipeline = self.named.clone();
        self.standard.iter().for_each(|options| pipeline.append(Pipeline::standard(options)));
        pipeline
    }
}

impl PassOptions {
    /// Checks the options and starts the threads. `machine` is the level if they name none.
    pub fn plan(&self, machine: Level) -> Result<Plan, Error> {
        let mut named = Pipeline::default();
        for text in &self.passes {
            named.append(Pipeline::parse(text)?);
        }
        let mut settings = Settings::default();
        self.params.iter().try_for_each(|assignment| settings.params.assign(assignment))?;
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
        codegen.check_allocation = self.verify_each;
        tool::start_threads(self.jobs);
        Ok(Plan { named, standard: self.level.map(PipelineOptions::new), settings, codegen })
    }

    /// Shows on standard error what the options ask to see of `report`, and its warnings.
    pub fn show(&self, report: &Report) {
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
