//! Generated programs through random pipelines.

use crate::Outcome;
use hopt_tests::differential::{Case, Engines, Search, Tally};
use indicatif::ProgressBar;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long one case may take before a pass counts as hung.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many programs to check
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The seed of the first; the others count up from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run this pipeline in place of random ones
    #[arg(long)]
    passes: Option<String>,
    /// Put this pass, forced, early into every random pipeline
    #[arg(long, value_name = "PASS", conflicts_with = "passes")]
    focus: Option<String>,
    /// Where the programs run
    #[arg(long, value_enum, default_value_t)]
    engines: Engines,
    /// The directory for failing cases
    #[arg(long, default_value = "target/failures")]
    keep: PathBuf,
    /// How many failing cases to shrink; the others are kept whole
    #[arg(long, default_value_t = 5)]
    shrink: usize,
    /// Print the program and pipeline of the seed, and check nothing
    #[arg(long)]
    print: bool,
}

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// Cases in .hir, each with its pipeline on the first line
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Where the programs run
    #[arg(long, value_enum, default_value_t)]
    engines: Engines,
}

/// The seeds that are being checked, and since when.
type Running = Arc<Mutex<BTreeMap<u64, Instant>>>;

pub(crate) fn run(args: &Args) -> Outcome {
    args.passes.as_deref().or(args.focus.as_deref()).map(hopt_passes::Pipeline::parse).transpose()?;
    let search = Search { passes: args.passes.clone(), focus: args.focus.clone(), engines: args.engines };
    if args.print {
        print!("{}", search.case_of(args.seed)?);
        return Ok(());
    }
    std::panic::set_hook(Box::new(|panic| {
        panic.location().into_iter().for_each(|place| eprintln!("panic at {place}"))
    }));
    let (progress, running) = (ProgressBar::new(args.count), Running::default());
    watch(Arc::clone(&running));
    let (tally, findings) = (Mutex::new(Tally::default()), Mutex::new(BTreeMap::new()));
    Search::for_each_seed(args.seed..args.seed.saturating_add(args.count), |seed| {
        running.lock().unwrap().insert(seed, Instant::now());
        match search.try_seed(seed) {
            Ok(counted) => tally.lock().unwrap().add(counted),
            Err(finding) => {
                let failure = finding.failure.to_string();
                progress.suspend(|| eprintln!("seed {seed}: {}", failure.lines().next().unwrap_or_default()));
                findings.lock().unwrap().insert(seed, finding);
            }
        }
        running.lock().unwrap().remove(&seed);
        progress.inc(1);
    });
    progress.finish_and_clear();
    println!("{}", tally.into_inner()?);

    std::panic::set_hook(Box::new(|_| {}));
    let findings = findings.into_inner()?;
    let failures = findings.len();
    for (number, (seed, finding)) in findings.into_iter().enumerate() {
        let finding = if number < args.shrink { search.shrink(seed, finding) } else { finding };
        let (path, failure) = (args.keep.join(format!("{seed}.hir")), finding.failure.to_string());
        fs::create_dir_all(&args.keep)?;
        fs::write(&path, format!("{}\n// {}\n", finding.case, failure.replace('\n', "\n// ")))?;
        if number < args.shrink {
            println!("{}: {}: {}", path.display(), finding.case.pipeline(), failure.lines().next().unwrap_or_default());
        }
    }
    if failures == 0 {
        Ok(())
    } else {
        Err(format!("{failures} programs fail; they are in {}", args.keep.display()).into())
    }
}

/// Ends the process if a case takes too long, since a pass cannot be interrupted.
fn watch(running: Running) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(PATIENCE / 10);
            if let Some((seed, _)) = running.lock().unwrap().iter().find(|(_, start)| start.elapsed() > PATIENCE) {
                eprintln!("error: seed {seed} hangs in a pass or in the back end; `--seed {seed} --print` shows it");
                std::process::exit(1);
            }
        }
    });
}

pub(crate) fn replay(args: &Replay) -> Outcome {
    let mut failures = 0;
    for path in &args.files {
        let name = path.display().to_string();
        let text = fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        if let Err(failure) = Case::parse(&name, &text)?.check(args.engines) {
            println!("{name}: {failure}");
            failures += 1;
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} of {} cases fail", args.files.len()).into()) }
}
