//! `hopt-reduce`: shrinks a module while a command keeps failing on it.

use super::completions::run_tool;
use super::{progress, tool};
use crate::reduce::{Ending, Probe, reduce};
use crate::{Error, Source, output};
use clap::{CommandFactory, Parser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const EXAMPLES: &str = "\
A candidate is kept if the command ends as it did for the original: with the same status or signal, or out of time.
Candidates verify, but may have undefined behaviour; to chase a wrong result, first check each with `hrun`.

Examples:
  hopt-reduce crash.hir --grep 'pass `licm` crashed' -- hopt --passes=licm
  hopt-reduce wrong.hir -o small.hir -- sh -c 'a=$(hrun {}) || exit 0; test \"$a\" = \"$(hrun -O2 {})\"'

Exit status: 0 success, 1 bad input or the command does not fail, 2 bad usage, 70 a bug in hopt.";

/// How much longer than the original a candidate may take, unless there is a --timeout.
const SLACK: u32 = 5;
const MIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Shrink a module while a command keeps failing on it.
#[derive(Parser)]
#[command(name = "hopt-reduce", version, after_help = EXAMPLES)]
struct Arguments {
    /// A .hir or .ll file; `-` reads .hir from standard input
    file: PathBuf,
    /// Write here instead of to standard output; after an interrupt too, with the smallest so far
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Keep only candidates for which the command prints this text; then it need not fail
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Stop the command after this long [default: five times as long as the original takes]
    #[arg(long, value_name = "SECONDS", value_parser = super::cli::seconds)]
    timeout: Option<Duration>,
    /// The command; `{}` stands for the candidate, which is otherwise its last argument
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Runs `hopt-reduce`.
pub fn hopt_reduce() -> ExitCode {
    run_tool(Arguments::command(), &[], |arguments| run(&arguments).map(|()| 0))
}

fn run(arguments: &Arguments) -> Result<(), Error> {
    let module = Source::read(Some(&arguments.file))?.parse()?;
    let probe = Probe::new(&arguments.command, tool::catch_interrupts());
    let is_matched = |log: &str| arguments.grep.as_ref().is_none_or(|text| log.contains(text));

    let (mut smallest, start) = (module.to_string(), Instant::now());
    let (wanted, log) = progress::during("running the command on the original", || {
        probe.run(&smallest, arguments.timeout.unwrap_or(Duration::MAX))
    })?;
    if !is_matched(&log) {
        return Err(Error::input("the command does not print the text of --grep for the original"));
    }
    if arguments.grep.is_none() && matches!(wanted, Ending::Exited(status) if status.success()) {
        return Err(Error::input("the command does not fail on the original, so there is nothing to keep"));
    }
    let timeout = arguments.timeout.unwrap_or(MIN_TIMEOUT.max(start.elapsed() * SLACK));

    let (lines, mut runs) = (smallest.lines().count(), 0);
    let is_kept = |candidate: &str| {
        let (ending, log) = probe.run(candidate, timeout)?;
        let is_kept = ending == wanted && is_matched(&log);
        if is_kept {
            candidate.clone_into(&mut smallest);
        }
        runs += 1;
        progress::now(format_args!("{} lines after {runs} runs", smallest.lines().count()));
        Ok(is_kept)
    };
    let reduced = progress::during(format_args!("{lines} lines"), || reduce(module, is_kept));
    let text = reduced.as_ref().map_or(smallest, ToString::to_string);
    output::write(arguments.output.as_deref(), text.as_bytes())?;
    tool::say(format_args!(
        "hopt-reduce: {lines} lines became {} in {runs} runs, keeping {wanted}",
        text.lines().count()
    ));
    reduced.map(drop)
}
