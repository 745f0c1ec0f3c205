//! Running compilers and the programs that they build.

use crate::Outcome;
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A link to this binary that is named `hcc` acts as hcc, so that a campaign never tests a stale build.
pub(crate) fn is_hcc() -> bool {
    std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with("hcc"))
}

/// Makes such a link in `directory`.
pub(crate) fn install_hcc(directory: &Path) -> Outcome<PathBuf> {
    let link = std::path::absolute(directory.join("hcc"))?;
    std::os::unix::fs::symlink(std::env::current_exe()?, &link)?;
    Ok(link)
}

/// A command that the kernel ends after `seconds` of processor time, however busy the machine is.
pub(crate) fn limited(program: &Path, seconds: u32) -> Command {
    let mut command = Command::new("prlimit");
    command.arg(format!("--cpu={seconds}")).args(["--core=0", "--"]).arg(program);
    command
}

/// What `command` prints. If it fails, the error has the command and the end of its output.
pub(crate) fn output(command: &mut Command) -> Outcome<String> {
    const SHOWN_LINES: usize = 30;
    let ran = command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if ran.status.success() {
        return Ok(stdout.into_owned());
    }
    let lines: Vec<&str> = stdout.lines().chain(stderr.lines()).collect();
    let end = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
    Err(format!("{command:?} ended with {}\n{end}", ran.status).into())
}

/// Fails unless `command` succeeds and prints `expected`.
pub(crate) fn expect_output(command: &mut Command, expected: &str) -> Outcome {
    let printed = output(command)?;
    if printed == expected { Ok(()) } else { Err(format!("it printed {printed:?}, not {expected:?}").into()) }
}

/// Checks all `cases` in parallel, and reports each failure as it happens.
pub(crate) fn check_all<T: Sync>(cases: &[T], what: &str, check: impl Fn(&T) -> Outcome + Sync) -> Outcome {
    let progress = ProgressBar::new(cases.len() as u64);
    let fails = |case: &&T| {
        let outcome = check(case).inspect_err(|error| progress.suspend(|| eprintln!("FAILED {error}")));
        progress.inc(1);
        outcome.is_err()
    };
    // Not rayon's threads: one that waits for a case's passes would start further cases on top of its stack.
    let next = AtomicUsize::new(0);
    let work = || std::iter::from_fn(|| cases.get(next.fetch_add(1, Ordering::Relaxed))).filter(fails).count();
    let failures: usize = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap_or(1)).sum()
    });
    progress.finish_and_clear();
    match (failures, cases.len()) {
        (_, 0) => Err(format!("there are no such {what}").into()),
        (0, _) => Ok(()),
        (_, count) => Err(format!("{failures} of {count} {what} failed").into()),
    }
}
