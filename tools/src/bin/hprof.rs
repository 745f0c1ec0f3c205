//! `hprof`: shows and merges profiles.

use clap::{Parser, Subcommand};
use hopt::{Error, output, profile, tool};
use hopt_ir::profile::Profile;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  hcc -fprofile-generate=counts -o app app.c && ./app   record a profile
  hprof show counts                                     list its loops with their histograms
  hprof merge -o all.hprof counts other.hprof           add profiles up into one file

Exit status: 0 success, 1 bad input, 2 bad usage, 70 a bug in hopt.";

/// Show and merge the profiles that `hcc -fprofile-generate` and `hrun --profile-out` record.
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
    /// Add profiles up into one file; no other tool needs this step
    Merge {
        /// The file to write; it is replaced only on success
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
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

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    tool::run("hprof", || run(&arguments.command).map(|()| 0))
}

fn run(command: &Command) -> Result<(), Error> {
    match command {
        Command::Trace { output, command } => {
            output::write(Some(output), &profile::trace(command[0].as_ref(), &command[1..])?.to_bytes())
        }
        Command::Subpaths { options, profiles } => output::write(None, options.list(&sum(profiles)?)?.as_bytes()),
        Command::Show { json: true, profiles } => output::write(None, profile::to_json(&sum(profiles)?).as_bytes()),
        Command::Show { json: false, profiles } => output::write(None, profile::to_text(&sum(profiles)?).as_bytes()),
        Command::Merge { output, profiles } => output::write(Some(output), &sum(profiles)?.to_bytes()),
    }
}

fn sum(paths: &[PathBuf]) -> Result<Profile, Error> {
    Ok(Profile::sum(paths.iter().map(|path| profile::load(path)).collect::<Result<Vec<_>, _>>()?))
}
