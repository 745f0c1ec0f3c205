//! Runs a pipeline that records, trains on or reads a profile.

use super::{Training, TrainingRun, load, train};
use crate::commands::cli::Plan;
use crate::commands::{progress, tool};
use crate::views::remarks::{self, Style};
use crate::{Error, driver};
use hopt_ir::profile::Profile;
use hopt_ir::{Module, SourcePosition};
use hopt_passes::profile::{self, Attachment};
use hopt_passes::{Pipeline, Remark, RemarkKind, Report, Settings};
use std::path::{Path, PathBuf};

const HOW_TO_PROFILE: &str = "put `instr` first to train on `@main`, give --profile what `hrun --profile-out` or a \
    program built with `hcc -fprofile-generate` recorded, or write `{trips = hist<1: 90, 4: 10>}` on a loop";

/// Where the passes get a profile from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Profiles")]
pub(crate) struct FeedbackOptions {
    /// Attach the profile in this .hprof file or directory
    #[arg(long, value_name = "FILE|DIR")]
    profile: Option<PathBuf>,
    /// Train by interpreting @main with these arguments, separated by spaces
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true, conflicts_with = "profile")]
    train: Option<String>,
    /// Give up on a training run after this many steps
    #[arg(long, value_name = "STEPS", default_value_t = Training::DEFAULT_FUEL)]
    train_fuel: u64,
}

impl FeedbackOptions {
    /// Runs the passes of `plan` with the profile that they need. Says on standard error where that came from.
    pub(crate) fn optimize(&self, plan: &Plan, module: &mut Module) -> Result<Report, Error> {
        progress::now("optimizing");
        let mut run = Run { settings: &plan.settings, report: Report::default() };
        let Split { before, counting, after, is_named } = Split::of(plan)?;
        let is_asked_for = self.profile.is_some() || self.train.is_some();
        if !(is_asked_for || is_named && after.passes().any(|pass| pass.needs_profile)) {
            let needy = plan.named.passes().find(|pass| pass.needs_profile);
            if let Some(pass) = needy.filter(|_| !profile::has_profile(module)) {
                tell(
                    plan,
                    RemarkKind::Warning,
                    None,
                    format!("`{}` has no profile to go by; {HOW_TO_PROFILE}", pass.name),
                );
            }
            return driver::optimize(&plan.pipeline(), module, &plan.settings);
        }
        if let Some(path) = &self.profile {
            let recorded = load(path)?;
            let unprepared = (!is_named).then(|| module.clone());
            run.passes(&before, module)?;
            warn(plan, run.attach_where_it_fits(module, unprepared, &recorded)?);
        } else {
            run.passes(&before, module)?;
            self.train(&counting, module, plan)?;
        }
        progress::now("optimizing by the profile");
        run.passes(&after, module)?;
        Ok(run.report)
    }

    /// Runs the passes of `plan`, and leaves counters in the module.
    pub(crate) fn instrument(&self, plan: &Plan, module: &mut Module) -> Result<Report, Error> {
        if self.profile.is_some() || self.train.is_some() {
            return Err(Error::usage("--profile-out cannot be used with --profile or --train"));
        }
        progress::now("optimizing");
        let Split { before: mut pipeline, counting, after, .. } = Split::of(plan)?;
        pipeline.append(counting);
        pipeline.append(after);
        driver::optimize(
            &if profile::is_instrumented(module) { plan.pipeline() } else { pipeline },
            module,
            &plan.settings,
        )
    }

    /// The value of `--profile`.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.profile.as_deref()
    }

    /// Whether `--train` was given.
    pub(crate) fn trains(&self) -> bool {
        self.train.is_some()
    }

    /// The profile that `--train` asks for, in a form that `--profile` takes.
    pub(crate) fn record(&self, plan: &Plan, module: Module) -> Result<Option<Profile>, Error> {
        let Split { before: mut pipeline, counting, .. } = Split::of(plan)?;
        pipeline.append(counting);
        self.trains().then(|| Ok(self.count(&pipeline, module, &plan.settings)?.profile)).transpose()
    }

    fn count(&self, counting: &Pipeline, mut module: Module, settings: &Settings) -> Result<TrainingRun, Error> {
        driver::optimize(counting, &mut module, settings)?;
        let args = self.train.iter().flat_map(|args| args.split_whitespace()).map(str::to_owned).collect();
        Ok(train(&module, &Training { args, fuel: self.train_fuel })?)
    }

    /// The counters go into a copy, so that there are none to remove.
    fn train(&self, counting: &Pipeline, module: &mut Module, plan: &Plan) -> Result<(), Error> {
        if !module.functions.contains_key("main") {
            if self.train.is_some() || !profile::has_profile(module) {
                return Err(
                    Error::input("a profile is needed, and there is no `@main` to train on").with_note(HOW_TO_PROFILE)
                );
            }
            let note = "there is no `@main` to train on, so the profile is the one in the text";
            tell(plan, RemarkKind::Listing, None, note.into());
            return Ok(());
        }
        progress::now("training on `@main` in the interpreter");
        let run = self.count(counting, module.clone(), &plan.settings)?;
        let loops: usize = run.profile.functions.iter().map(|function| function.loops.len()).sum();
        let note = format!(
            "trained on `@main` in the interpreter ({} steps, exit status {}), and attached the profile of {loops} {}",
            run.steps,
            run.status,
            if loops == 1 { "loop" } else { "loops" },
        );
        tell(plan, RemarkKind::Listing, None, note);
        warn(plan, profile::attach(module, &run.profile));
        Ok(())
    }
}

fn warn(plan: &Plan, attachment: Attachment) {
    attachment.warnings.into_iter().for_each(|it| tell(plan, RemarkKind::Warning, it.position, it.message));
}

/// Gives a warning or a note at once. Among remarks in JSON it is one of them, so that all lines can be read alike.
fn tell(plan: &Plan, kind: RemarkKind, position: Option<SourcePosition>, message: String) {
    if plan.style == Style::Json {
        let mut remark = Remark::new("profile", kind, message);
        remark.position = position;
        return tool::say(remarks::render(&[remark], Style::Json).trim_end());
    }
    let place = position.map(|position| format!("{position}: ")).unwrap_or_default();
    tool::say(format_args!("{place}{}: {message}", if kind == RemarkKind::Warning { "warning" } else { "note" }));
}

/// A pipeline, cut at the point where profiles are recorded and attached.
struct Split {
    before: Pipeline,
    /// `instr`, with its options.
    counting: Pipeline,
    after: Pipeline,
    /// Whether the point is that of an `instr` in `--passes`, rather than the standard one.
    is_named: bool,
}

impl Split {
    fn of(plan: &Plan) -> Result<Self, Error> {
        let Some(position) = plan.named.passes().position(|pass| matches!(pass.name, "instr" | "instr-paths")) else {
            let mut after = plan.named.clone();
            plan.standard.iter().for_each(|options| after.append(Pipeline::optimization(options)));
            return Ok(Self {
                before: Pipeline::preparation(),
                counting: Pipeline::parse("instr")?,
                after,
                is_named: false,
            });
        };
        let mut before = plan.pipeline();
        let after = before.split_off(position + 1);
        let counting = before.split_off(position);
        Ok(Self { before, counting, after, is_named: true })
    }
}

/// Several pipelines that report as one.
struct Run<'s> {
    settings: &'s Settings,
    report: Report,
}

impl Run<'_> {
    fn passes(&mut self, pipeline: &Pipeline, module: &mut Module) -> Result<(), Error> {
        let mut settings = self.settings.clone();
        settings.bisect_limit = settings.bisect_limit.map(|limit| limit.saturating_sub(self.report.optimizations));
        self.report.absorb(driver::optimize(pipeline, module, &settings)?);
        Ok(())
    }

    /// A file does not say whether it was recorded after the standard preparation or by a bare `instr`. So if it does
    /// not fit `module`, the other is tried: the `unprepared` module if there is one, and else `module` prepared.
    fn attach_where_it_fits(
        &mut self,
        module: &mut Module,
        unprepared: Option<Module>,
        recorded: &Profile,
    ) -> Result<Attachment, Error> {
        let is_prepared = unprepared.is_some();
        let mut other = unprepared.unwrap_or_else(|| module.clone());
        let attachment = profile::attach(module, recorded);
        if attachment.warnings.is_empty() {
            return Ok(attachment);
        }
        if !is_prepared {
            driver::optimize(&Pipeline::preparation(), &mut other, self.settings)?;
        }
        let alternative = profile::attach(&mut other, recorded);
        if alternative.functions <= attachment.functions {
            return Ok(attachment);
        }
        *module = other;
        if is_prepared {
            self.passes(&Pipeline::preparation(), module)?;
        }
        Ok(alternative)
    }
}
