//! Builds the benchmarks with hcc and its peers, checks what they print, and times them side by side.

pub(crate) mod compile_time;
mod recipe;
mod report;

use crate::Outcome;
use crate::process::{check_all, install_hcc};
use crate::programs::{Program, find_programs};
use indicatif::ProgressBar;
use recipe::Recipe;
use report::{Results, Row};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const PEERS: [&str; 4] = ["gcc-O3", "gcc-pgo", "clang-O3", "clang-pgo"];

#[derive(clap::Args)]
#[command(
    after_help = "A build is hcc, gcc or clang, then -O2, -O3 or -pgo, then any options: 'hcc-pgo -fno-profile-loops'.\n\
    The variables GCC and CLANG name the peers."
)]
pub(crate) struct Args {
    /// Take only the programs whose path holds one of these
    #[arg(default_value = "bench/skewed")]
    filters: Vec<String>,
    /// The build whose speed-up is reported
    #[arg(long, default_value = "hcc-pgo")]
    subject: Recipe,
    /// The builds whose fastest it is compared with; by default -O3 and -pgo of the peers that are installed
    #[arg(long, value_delimiter = ',')]
    against: Vec<Recipe>,
    /// More builds to time and show
    #[arg(long, value_delimiter = ',')]
    also: Vec<Recipe>,
    /// How often each is run; the shortest run counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also print the size of each build's code and constants
    #[arg(long)]
    sizes: bool,
    /// Write the speed-ups as a chart to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let mut baselines = args.against.clone();
    if baselines.is_empty() {
        baselines =
            PEERS.iter().filter_map(|name| name.parse().ok()).filter(|peer: &Recipe| peer.version().is_ok()).collect();
    }
    if baselines.is_empty() {
        return Err("no peer is installed: name one in GCC or CLANG".into());
    }
    let recipes = [std::slice::from_ref(&args.subject), &args.also, &baselines].concat();
    let (scratch, mut programs) = (tempfile::tempdir()?, find_programs(&args.filters)?);
    programs.retain(|program| program.source.components().any(|part| part.as_os_str() == "bench"));
    let hcc = install_hcc(scratch.path())?;
    let folder = |program: usize, recipe: usize| scratch.path().join(format!("{program}-{recipe}"));
    let builds: Vec<(usize, usize)> =
        (0..programs.len()).flat_map(|program| (0..recipes.len()).map(move |recipe| (program, recipe))).collect();
    check_all(&builds, "builds", |&(program, recipe)| {
        recipes[recipe].build(&hcc, &programs[program], &folder(program, recipe))
    })?;

    let progress = ProgressBar::new(builds.len() as u64 * u64::from(args.runs));
    let mut rows = Vec::new();
    for (index, program) in programs.iter().enumerate() {
        let mut times = vec![Duration::MAX; recipes.len()];
        // Taking turns spreads the machine's moods evenly over the builds.
        for recipe in (0..args.runs).flat_map(|_| 0..recipes.len()) {
            times[recipe] = times[recipe].min(time(&folder(index, recipe).join(recipe::PROGRAM), program)?);
            progress.inc(1);
        }
        rows.push(Row { name: program.source.file_stem().unwrap_or_default().to_string_lossy().into_owned(), times });
    }
    progress.finish_and_clear();
    let results = Results { first_baseline: recipes.len() - baselines.len(), recipes, rows, runs: args.runs };
    print!("{}", results.table());
    if args.sizes {
        let names: String = results.recipes.iter().map(|recipe| format!(" `{recipe}` |")).collect();
        println!("\n| Text, KiB |{names}\n|---|{}", "--:|".repeat(results.recipes.len()));
        for (index, row) in results.rows.iter().enumerate() {
            let cell = |recipe| Ok(format!(" {} |", text_bytes(&folder(index, recipe).join(recipe::PROGRAM))? >> 10));
            println!("| {} |{}", row.name, (0..results.recipes.len()).map(cell).collect::<Outcome<String>>()?);
        }
    }
    args.chart.iter().try_for_each(|path| Ok(hopt::output::write(Some(path), results.chart().as_bytes())?))
}

/// What `size` counts as text.
fn text_bytes(binary: &Path) -> Outcome<u64> {
    let table = crate::process::output(Command::new("size").arg(binary))?;
    Ok(table.lines().nth(1).and_then(|line| line.split_whitespace().next()).unwrap_or_default().parse()?)
}

/// The processor time of one run on the `ref` input.
fn time(binary: &Path, program: &Program) -> Outcome<Duration> {
    let expected = fs::read_to_string(program.source.with_extension("expected"))?;
    let before = children_time();
    let checked = crate::process::expect_output(Command::new(binary).arg("ref"), &expected);
    checked.map_err(|error| format!("{}: {error}", program.source.display()))?;
    Ok(children_time() - before)
}

fn children_time() -> Duration {
    // SAFETY: all-zero bytes are a valid `rusage`, and `getrusage` writes to nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    processor_time(&usage)
}

fn processor_time(usage: &libc::rusage) -> Duration {
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32))
        .sum()
}
