//! `-flto`: its options, and what hcc does for it before the linker runs.

use super::compile::Log;
use super::inputs::Input;
use super::options::Options;
use super::{programs, response};
use crate::commands::{progress, tool};
use crate::lto::{self, Job, Link, LinkLine, Parallelism, Recipe};
use crate::{Error, output};
use hopt_passes::Remark;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Stands for the user's inputs when the system's driver is asked how it would link.
const PLACEHOLDER: &str = "--hopt-inputs";
/// More words than this go to the system's driver in a file.
const MAX_WORDS: usize = 500;

#[derive(Debug, Default)]
pub(super) struct LtoOptions {
    pub(super) is_on: bool,
    /// Whether objects must also serve a link without hcc.
    pub(super) is_fat: bool,
    pub(super) jobs: Option<NonZeroUsize>,
    /// The plan of the one job that this run is for.
    pub(super) plan: Option<PathBuf>,
    pub(super) link: lto::Options,
}

impl LtoOptions {
    /// Says whether `argument` is one of these options.
    pub(super) fn take(&mut self, argument: &OsStr) -> Result<bool, Error> {
        let mut sides = argument.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let (name, value) =
            (sides.next().and_then(OsStr::to_str).unwrap_or_default(), sides.next().unwrap_or_default());
        let invalid = |valid: &str| Error::usage(format!("`{name}` takes {valid}, not `{}`", value.display()));
        let path = |what| if value.is_empty() { Err(invalid(what)) } else { Ok(Some(PathBuf::from(value))) };
        match (name, value.to_str().unwrap_or("?")) {
            ("-flto", "" | "auto" | "jobserver" | "thin" | "full") => (self.is_on, self.jobs) = (true, None),
            ("-flto", jobs) => {
                let jobs = jobs.parse().map_err(|_| invalid("a number above zero, auto, jobserver, thin or full"))?;
                (self.is_on, self.jobs) = (true, Some(jobs));
            }
            ("-fno-lto", "") => self.is_on = false,
            ("-ffat-lto-objects" | "-fno-fat-lto-objects", "") => self.is_fat = !name.starts_with("-fno-"),
            ("-flto-partition", kind) => {
                self.link.max_partition_size = match kind {
                    "balanced" | "1to1" => lto::Options::default().max_partition_size,
                    "one" | "none" => u64::MAX,
                    "max" => 1,
                    _ => return Err(invalid("balanced, one, none or max")),
                }
            }
            ("-flto-cache", _) => self.link.cache = path("a directory")?,
            ("-flto-cache-size", size) => {
                self.link.max_cache_bytes = bytes(size).ok_or_else(|| invalid("a size such as 500M"))?;
            }
            ("-fwpa", "") => self.link.plans_only = true,
            ("-fthinlto-index", _) => self.plan = path("a file")?,
            ("-fthinlto-distributor", _) => self.link.distributor.program = path("a program")?,
            ("-fthinlto-remote-compiler", _) => self.link.distributor.compiler = path("a program")?,
            ("-Xthinlto-distributor", _) => self.link.distributor.arguments.extend(split_at_commas(value)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The same for the `assignment` after `--param`.
    pub(super) fn take_parameter(&mut self, assignment: &str) -> Result<bool, Error> {
        let Some(value) = assignment.strip_prefix("lto-max-partition=") else { return Ok(false) };
        let invalid = || Error::usage(format!("`lto-max-partition` takes a number above zero, not `{value}`"));
        self.link.max_partition_size = value.parse().ok().filter(|&size| size != 0).ok_or_else(invalid)?;
        Ok(true)
    }
}

fn bytes(size: &str) -> Option<u64> {
    let unit = |(suffix, shift)| Some((size.strip_suffix([suffix, char::to_ascii_lowercase(&suffix)])?, shift));
    let (number, shift) = [('K', 10), ('M', 20), ('G', 30)].into_iter().find_map(unit).unwrap_or((size, 0));
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

fn split_at_commas(list: &OsStr) -> impl Iterator<Item = OsString> {
    list.as_bytes().split(|&byte| byte == b',').map(|word| OsStr::from_bytes(word).into())
}

/// The options that an object keeps for the link.
pub(super) fn recorded(options: &Options) -> Vec<String> {
    let fixed = [format!("-{:?}", options.pipeline.level), format!("-march={}", options.settings.target.level)];
    fixed.into_iter().chain(options.code_words()).collect()
}

/// Whether a recorded option sets parameters or passes of another release. Those only steer, so the link can go on.
fn is_outdated(word: &str) -> bool {
    (word.starts_with("--param=") || word.starts_with("--tuning-text=")) && Options::parse(vec![word.into()]).is_err()
}

/// How to compile with `words`. What is checked and reported is up to the `current` command.
fn recipe(words: impl Iterator<Item = String>, current: &Options) -> Result<Recipe, Error> {
    let mut options = Options::parse(words.map(OsString::from).collect())?;
    let (settings, asked) = (&mut options.settings, &current.settings);
    (settings.remarks, settings.verify_each) = (asked.remarks, asked.verify_each);
    settings.snapshots = asked.snapshots;
    settings.print_after.clone_from(&asked.print_after);
    let words = recorded(&options).into_iter().chain(options.pic.then(|| "-fPIC".into())).collect();
    let mut codegen = options.codegen();
    // Where a job runs must make no difference.
    codegen.source_directory = Some(".".into());
    Ok(Recipe { words, codegen, pipeline: options.pipeline, settings: options.settings })
}

/// Compiles one partition, as a distributor has asked.
pub(super) fn run_job(options: &Options, plan: &Path) -> Result<Vec<Remark>, Error> {
    let ([Input::File(bodies)], Some(object)) = (&options.inputs[..], &options.output) else {
        return Err(Error::usage("`-fthinlto-index` needs the bodies of one job, and `-o`"));
    };
    let (job, texts) = Job::read(plan, bodies)?;
    tool::start_threads(options.jobs.or(Some(NonZeroUsize::MIN)));
    let (bytes, report) = lto::compile(&job, texts, &recipe(job.options.iter().cloned(), options)?)?;
    output::write(Some(object), &bytes).map(|()| report.remarks)
}

/// The linker's own line, if any of `inputs` may be a unit. Those are arguments for the system's driver.
pub(super) fn link_line(options: &Options, inputs: &[OsString]) -> Result<Option<LinkLine>, Error> {
    let (mut own, mut rest) = (Vec::new(), inputs.iter());
    while let Some(input) = rest.next() {
        match input.as_bytes().strip_prefix(b"-Wl,") {
            Some(list) => own.extend(split_at_commas(OsStr::from_bytes(list))),
            None if input == "-Xlinker" => own.extend(rest.next().cloned()),
            None => own.push(input.clone()),
        }
    }
    let own = response::expand(own)?;
    let between = |before: &[OsString], after: &[OsString]| LinkLine {
        words: [before, &own, after].concat(),
        own: before.len()..before.len() + own.len(),
    };
    if !options.lto.is_on && !between(&options.linker, &[]).has_units() {
        return Ok(None);
    }
    let (driver, mut printed) = (programs::find_linker()?, String::new());
    let mut question = Command::new(&driver);
    question.arg("-###").args(&options.linker).arg(format!("-Wl,{PLACEHOLDER}"));
    programs::capture(&mut question, options.verbose, &mut printed)
        .map_err(|error| error.with_note(printed.trim_end()))?;
    let commands = printed.lines().filter(|line| line.starts_with(' ')).map(|line| response::split(line.as_bytes()));
    let mut lines = commands.filter_map(|words| {
        let position = words.iter().position(|word| word == PLACEHOLDER)?;
        Some(between(words.get(1..position)?, &words[position + 1..]))
    });
    let silent =
        || Error::input(format!("-flto needs to know how `{}` links, which `-###` does not say", driver.display()));
    lines.next().map(Some).ok_or_else(silent)
}

/// Optimizes the units on `line`, and returns the inputs for the system's driver.
pub(super) fn optimize(
    options: &Options,
    line: &LinkLine,
    parallelism: &Parallelism,
    [product, scratch]: [&Path; 2],
    log: &mut Log,
) -> Result<Vec<OsString>, Error> {
    let level = options.has_level.then(|| format!("-{:?}", options.pipeline.level));
    let recipe = |unit: &[String], is_shared: bool| {
        let overriding = level.iter().cloned().chain(options.code_words()).chain(is_shared.then(|| "-fPIC".into()));
        let (outdated, kept): (Vec<_>, Vec<_>) = unit.iter().cloned().partition(|word| is_outdated(word));
        for word in outdated {
            let word = word.escape_debug();
            tool::say(format_args!("hcc: warning: an -flto object has the setting `{word}`, which this hcc lacks"));
        }
        recipe(kept.into_iter().chain(overriding), options)
    };
    let wants_remarks = options.settings.remarks;
    let link = Link { line, options: &options.lto.link, parallelism, recipe: &recipe, wants_remarks, product, scratch };
    let (words, report) = match options.lto.link.distributor.program {
        // That has the terminal to itself.
        Some(_) => lto::link(&link)?,
        None => progress::during("analysing the whole program", || lto::link(&link))?,
    };
    log.take(report, options);
    let arguments: Vec<OsString> = words.into_iter().flat_map(|word| ["-Xlinker".into(), word]).collect();
    if arguments.len() <= MAX_WORDS {
        return Ok(arguments);
    }
    let file = scratch.join("inputs");
    output::write(Some(&file), &response::join(&arguments))?;
    Ok(vec![OsString::from_iter(["@".as_ref(), file.as_os_str()])])
}
