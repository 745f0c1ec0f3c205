//! `hprof`: shows, compares and merges profiles.

use super::completions::run_tool;
use super::{progress, terminal, tool};
use crate::views::report;
use crate::{Error, output, profile};
use clap::{CommandFactory, Parser, Subcommand};
use hopt_ir::profile::Profile;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  hcc -fprofile-generate=counts -o app app.c && ./app   record a profile
  hprof show counts                                     list its loops with their histograms
  hprof report -o app.html counts                       the same and more, as a web page
  hprof merge -o all.hprof counts other.hprof           add profiles up into one file

Exit status: 0 success, 1 bad input, 2 bad usage, 70 a bug in hopt.";

/// Show, compare and merge the profiles that `hcc -fprofile-generate` and `hrun --profile-out` record.
#[derive(Parser)]
#[command(name = "hprof", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the loops that ran, hottest first, with their source lines and histograms
    Show {
        /// Print every function, loop, edge and value as one JSON object
        #[arg(long)]
        json: bool,
        /// .hprof files, or directories of them; they are added up
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
    },
    /// List the functions by the instructions that they executed themselves
    Flat(Ranking),
    /// List the functions by their instructions with those of their callees, each between its callers and callees
    Graph {
        /// List only this function; may be repeated
        #[arg(long = "function", value_name = "NAME")]
        functions: Vec<String>,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// List the paths that -fprofile-paths recorded, by their instructions
    Paths(Ranking),
    /// Show the functions, loop shapes and paths in which two runs differ
    Diff {
        /// Cut each list to this many entries
        #[arg(long, value_name = "N", default_value_t = 20)]
        top: usize,
        /// A .hprof file, or a directory of them
        a: PathBuf,
        /// Another
        b: PathBuf,
    },
    /// Write a web page with the hot loops, paths and functions; it needs no network
    Report {
        /// The file to write; it is replaced only on success
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// Show what the optimizer did, from `hcc -fsave-optimization-record=FILE`; may be repeated
        #[arg(long, value_name = "FILE")]
        remarks: Vec<PathBuf>,
        /// Look for the sources here, if they have moved
        #[arg(long, value_name = "DIR")]
        sources: Option<PathBuf>,
        /// .hprof files, or directories of them; they are added up
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
    },
    /// Add profiles up into one file; no other tool needs this step
    Merge {
        /// The file to write; it is replaced only on success
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// Multiply the counts of each PROFILE by a number, as in `--weights=3,0.5`
        #[arg(long, value_name = "WEIGHT,...", value_delimiter = ',', value_parser = weight)]
        weights: Vec<f64>,
        /// .hprof files, or directories of them
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
    },
    /// Run a program, and save its profile with the sequence of all its paths
    Trace {
        /// The file to write; it is replaced only on success
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// A program built with `hcc -fprofile-trace`, or a .hir or .ll file to interpret; then its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<std::ffi::OsString>,
    },
    /// List the hot sequences of paths in what `trace` saved, across iterations and calls
    Subpaths {
        #[command(flatten)]
        options: profile::SubpathOptions,
        /// .hprof files, or directories of them; they are added up
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Ranking {
    /// List this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    top: usize,
    /// .hprof files, or directories of them; they are added up
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
}

fn weight(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|weight: &f64| weight.is_finite() && *weight > 0.0)
        .ok_or("expected a positive number")
}

/// Runs `hprof`.
pub fn hprof() -> ExitCode {
    run_tool(Arguments::command(), &[], |Arguments { command }| match command {
        // The traced program has the terminal. A closed pipe ends it, as it would have without us.
        Command::Trace { .. } => match run(&command) {
            Err(_) if terminal::is_output_closed() => Ok(128 + libc::SIGPIPE as u8),
            outcome => outcome.map(|()| 0),
        },
        _ => progress::during("working on the profile", || run(&command)).map(|()| 0),
    })
}

fn run(command: &Command) -> Result<(), Error> {
    match command {
        Command::Trace { output, command } => {
            output::write(Some(output), &profile::trace(command[0].as_ref(), &command[1..])?.to_bytes())
        }
        Command::Subpaths { options, profiles } => output::write(None, options.list(&sum(profiles)?)?.as_bytes()),
        Command::Show { json: true, profiles } => print(&profile::to_json(&sum(profiles)?)),
        Command::Show { json: false, profiles } => print(&profile::to_text(&sum(profiles)?)),
        Command::Flat(Ranking { top, profiles }) => print(&profile::to_flat(&sum(profiles)?, *top)),
        Command::Graph { functions, ranking } => graph(&sum(&ranking.profiles)?, functions, ranking.top),
        Command::Paths(Ranking { top, profiles }) => print(&profile::to_paths(&sum(profiles)?, *top)),
        Command::Diff { top, a, b } => print(&profile::to_diff(&profile::load(a)?, &profile::load(b)?, *top)),
        Command::Report { output, remarks, sources, profiles } => {
            let mut options = report::Options::default();
            (options.remarks, options.sources) = (remarks.clone(), sources.clone());
            write_report(output, profiles, &options)
        }
        Command::Merge { output, weights, profiles } => merge(output, profiles, weights),
    }
}

fn print(text: &str) -> Result<(), Error> {
    output::write(None, text.as_bytes())
}

fn graph(profile: &Profile, names: &[String], top: usize) -> Result<(), Error> {
    let ran = |name: &str| profile.functions.iter().any(|it| it.name.as_str() == name && it.entries != 0);
    match names.iter().find(|name| !ran(name)) {
        Some(name) => {
            Err(Error::input(format_args!("no function called `{name}` ran; `hprof flat` lists those that did")))
        }
        None => print(&profile::to_graph(profile, names, top)),
    }
}

fn write_report(out: &Path, profiles: &[PathBuf], options: &report::Options) -> Result<(), Error> {
    let is_out = |input: &PathBuf| out.is_file() && input.canonicalize().ok() == out.canonicalize().ok();
    if profiles.iter().chain(&options.remarks).any(is_out) {
        return Err(Error::usage(format_args!("the output `{}` is also an input", out.display())));
    }
    let page = report::render(&sum(profiles)?, options)?;
    page.warnings.iter().for_each(|warning| tool::say(format_args!("hprof: warning: {warning}")));
    output::write(Some(out), page.html.as_bytes())
}

fn merge(out: &Path, paths: &[PathBuf], weights: &[f64]) -> Result<(), Error> {
    if !weights.is_empty() && weights.len() != paths.len() {
        return Err(Error::usage(format_args!("--weights needs a number for each profile, and so {}", paths.len())));
    }
    let mut profiles = paths.iter().map(|path| profile::load(path)).collect::<Result<Vec<_>, _>>()?;
    profiles.iter_mut().zip(weights).for_each(|(profile, &weight)| profile.scale(weight));
    output::write(Some(out), &Profile::sum(profiles).to_bytes())
}

fn sum(paths: &[PathBuf]) -> Result<Profile, Error> {
    Ok(Profile::sum(paths.iter().map(|path| profile::load(path)).collect::<Result<Vec<_>, _>>()?))
}
