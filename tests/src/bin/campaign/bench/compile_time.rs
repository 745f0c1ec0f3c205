//! What compiling costs beside a peer: processor time, memory and the size of the code.

use super::recipe::Recipe;
use super::report::{markdown_row, setting};
use crate::Outcome;
use crate::process::install_hcc;
use crate::programs::{Program, find_programs};
use indicatif::ProgressBar;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "A build is hcc, gcc or clang, then -O2 or -O3, then any options: 'hcc-O2 --jobs=1'.\n\
    The variables GCC and CLANG name the peers.")]
pub(crate) struct Args {
    /// Take only the programs whose path holds one of these
    #[arg(default_value = "bench/real")]
    filters: Vec<String>,
    /// The build that is measured
    #[arg(long, default_value = "hcc-O2")]
    subject: Recipe,
    /// The build that it is compared with
    #[arg(long, default_value = "clang-O2")]
    against: Recipe,
    /// How often each compiles; the shortest time counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

/// What it takes to compile some sources, one after the other.
#[derive(Clone, Copy, Default)]
struct Cost {
    time: Duration,
    peak_bytes: u64,
    text_bytes: u64,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let recipes = [args.subject.clone(), args.against.clone()];
    if let Some(trained) = recipes.iter().find(|recipe| recipe.is_trained()) {
        return Err(format!("`{trained}` needs training; take a build with -O2 or -O3").into());
    }
    let (scratch, programs) = (tempfile::tempdir()?, find_programs(&args.filters)?);
    if programs.is_empty() {
        return Err("there are no such programs".into());
    }
    let (hcc, object) = (install_hcc(scratch.path())?, scratch.path().join("unit.o"));
    let progress = ProgressBar::new(2 * programs.len() as u64 * u64::from(args.runs));
    let mut rows = Vec::new();
    for program in &programs {
        let mut best = [Cost { time: Duration::MAX, ..Cost::default() }; 2];
        for _ in 0..args.runs {
            for (recipe, best) in recipes.iter().zip(&mut best) {
                let cost = compile(recipe, &hcc, program, &object)?;
                *best =
                    Cost { time: cost.time.min(best.time), peak_bytes: cost.peak_bytes.max(best.peak_bytes), ..cost };
                progress.inc(1);
            }
        }
        rows.push((program.source.file_stem().unwrap_or_default().to_string_lossy().into_owned(), best));
    }
    progress.finish_and_clear();
    print!("{}", table(&recipes, &rows, args.runs));
    Ok(())
}

/// Compiles the library that `program` calls, or else the program itself.
fn compile(recipe: &Recipe, hcc: &Path, program: &Program, object: &Path) -> Outcome<Cost> {
    let (mut sources, options): (Vec<&OsString>, Vec<&OsString>) =
        program.library.iter().partition(|word| Path::new(word).extension().is_some_and(|extension| extension == "c"));
    let own = program.source.clone().into_os_string();
    if sources.is_empty() {
        sources.push(&own);
    }
    let mut total = Cost::default();
    for source in sources {
        let mut command = recipe.compiler(hcc);
        command.args(&options).arg("-c").arg(source).arg("-o").arg(object);
        let (time, peak_bytes) = resources(&mut command)?;
        total.time += time;
        total.peak_bytes = total.peak_bytes.max(peak_bytes);
        total.text_bytes += super::text_bytes(object)?;
    }
    Ok(total)
}

/// The processor time of `command` with all its threads and children, and the most memory that one of these processes held.
fn resources(command: &mut Command) -> Outcome<(Duration, u64)> {
    let child = command.stdin(Stdio::null()).spawn().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let mut status = 0;
    // SAFETY: all-zero bytes are a valid `rusage`, and `wait4` writes only to it and to `status`.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage), usage)
    };
    if waited < 0 {
        return Err(format!("cannot wait for {command:?}: {}", std::io::Error::last_os_error()).into());
    } else if status != 0 {
        return Err(format!("{command:?} ended with {}", ExitStatus::from_raw(status)).into());
    }
    Ok((super::processor_time(&usage), 1024 * usage.ru_maxrss as u64))
}

/// Markdown. Each figure of the subject stands beside the peer's.
fn table(recipes: &[Recipe; 2], rows: &[(String, [Cost; 2])], runs: u32) -> String {
    let [subject, peer] = recipes.each_ref().map(|recipe| format!("`{recipe}`"));
    let titles = ["Seconds", "Peak MB", "Text KB"].map(|unit| format!("{unit}: {subject} | {peer} | Ratio"));
    let mut table = markdown_row("Program", &titles) + &format!("|---|{}\n", "--:|".repeat(9));
    for (name, costs) in rows {
        let cells = |digits: usize, figure: fn(Cost) -> f64| {
            let [own, other] = costs.map(figure);
            format!("{own:.digits$} | {other:.digits$} | {:.2}", own / other)
        };
        let time = cells(2, |cost| cost.time.as_secs_f64());
        let sizes = [cells(0, |cost| cost.peak_bytes as f64 / 1e6), cells(1, |cost| cost.text_bytes as f64 / 1e3)];
        table += &markdown_row(name, &[[time].as_slice(), &sizes].concat());
    }
    format!("{table}\nSeconds of processor time, {}\n", setting(recipes, runs))
}
