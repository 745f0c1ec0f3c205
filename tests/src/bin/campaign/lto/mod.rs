//! Measures and checks link-time optimization.

mod lua;
mod scale;

use crate::Outcome;
use crate::process::install_hcc;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Check {
    /// Time and memory of whole-program analysis, on a generated program and on one of a tenth its size
    Analysis,
    /// The peak memory of whole links, on a tenth and a hundredth of that size
    Memory,
    /// Lua file by file through a static library, with and without a profile
    Lua,
    /// Links of Lua: two jobs against one, and a warm cache against a cold one
    Times,
    /// How many of Lua's partitions are compiled again after an edit of one function
    Edits,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to check [default: all]
    checks: Vec<Check>,
    /// The functions, and calls, of the generated program
    #[arg(long, default_value_t = 1_000_000)]
    size: u32,
    /// Build in this directory, and use the objects that are there from an earlier run
    #[arg(long)]
    keep: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let scratch = tempfile::tempdir()?;
    let root = std::path::absolute(args.keep.as_deref().unwrap_or(scratch.path()))?;
    let workshop = Workshop { hcc: install_hcc(scratch.path())?, root };
    let checks = if args.checks.is_empty() { clap::ValueEnum::value_variants() } else { &args.checks[..] };
    checks.iter().try_for_each(|check| match check {
        Check::Analysis => scale::analysis(&workshop, args.size),
        Check::Memory => scale::memory(&workshop, args.size / 10),
        Check::Lua => lua::builds(&workshop),
        Check::Times => lua::times(&workshop),
        Check::Edits => lua::edits(&workshop),
    })
}

struct Workshop {
    hcc: PathBuf,
    root: PathBuf,
}

impl Workshop {
    fn directory(&self, name: &str) -> Outcome<PathBuf> {
        std::fs::create_dir_all(self.root.join(name))?;
        Ok(self.root.join(name))
    }

    /// `options` are split at spaces.
    fn hcc(&self, directory: &Path, options: &str) -> Command {
        let mut command = Command::new(&self.hcc);
        command.args(options.split_whitespace()).current_dir(directory);
        command
    }
}

/// What a command and its children took.
#[derive(Clone, Copy)]
struct Usage {
    seconds: f64,
    processor_seconds: f64,
    /// That of the largest process.
    peak_megabytes: f64,
}

/// Also returns the command's messages.
fn measure(command: &mut Command) -> Outcome<(Usage, String)> {
    let (mut log, mut messages, start) = (tempfile::tempfile()?, String::new(), Instant::now());
    let child = command.stdin(Stdio::null()).stderr(log.try_clone()?).spawn()?.id() as libc::pid_t;
    let mut status = -1;
    // SAFETY: `rusage` is plain numbers, for which zeros are valid, and the call writes only to it and to `status`.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child, &mut status, 0, &mut usage);
        usage
    };
    let seconds = start.elapsed().as_secs_f64();
    log.rewind()?;
    log.read_to_string(&mut messages)?;
    require(status == 0, &format!("{command:?} failed\n{messages}"))?;
    let processor_seconds =
        [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    Ok((Usage { seconds, processor_seconds, peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6 }, messages))
}

fn require(holds: bool, failure: &str) -> Outcome {
    if holds { Ok(()) } else { Err(failure.into()) }
}
