//! The wall time of loops that run on threads, and of loops that tune themselves.

use crate::Outcome;
use crate::process::{install_hcc, output};
use crate::programs::ROOT;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often each build runs; the median counts
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

/// Builds one program of `tests/bench/outlined` in several ways.
struct Workshop {
    scratch: tempfile::TempDir,
    hcc: PathBuf,
    source: String,
}

impl Workshop {
    fn new(program: &str) -> Outcome<Self> {
        let scratch = tempfile::tempdir()?;
        Ok(Self { hcc: install_hcc(scratch.path())?, scratch, source: format!("{ROOT}/bench/outlined/{program}.c") })
    }

    fn build(&self, name: &str, options: &[&str]) -> Outcome<PathBuf> {
        let mut hcc = Command::new(&self.hcc);
        hcc.current_dir(&self.scratch).args(["-O3", "-march=native", "-ffp-contract=off", &format!("-I{ROOT}/bench")]);
        output(hcc.args(options).args([&self.source, "-o", name]))?;
        Ok(self.scratch.path().join(name))
    }
}

fn command(program: &Path, input: &str, threads: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(input).env("OMP_NUM_THREADS", threads);
    command
}

/// The median milliseconds of each command, run in turns. All must print the same.
fn race(commands: &mut [Command], runs: u32) -> Outcome<Vec<f64>> {
    let (mut times, mut expected) = (vec![Vec::new(); commands.len()], None);
    for _ in 0..runs {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            let start = Instant::now();
            let printed = output(command)?;
            times.push(start.elapsed().as_secs_f64() * 1000.0);
            if *expected.get_or_insert_with(|| printed.clone()) != printed {
                return Err(format!("{command:?} prints something else").into());
            }
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    Ok(times.iter().map(|times| times[times.len() / 2]).collect())
}

pub(crate) fn threads(args: &Args) -> Outcome {
    let workshop = Workshop::new("gravity")?;
    let (serial, threaded) =
        (workshop.build("serial", &[])?, workshop.build("threaded", &["-ftree-parallelize-loops=2"])?);
    println!("| Input | `-O3` | One thread | Two threads | Speed-up |\n|---|--:|--:|--:|--:|");
    for input in ["large", "small"] {
        let builds = [(&serial, "1"), (&threaded, "1"), (&threaded, "2")];
        let times = race(&mut builds.map(|(program, threads)| command(program, input, threads)), args.runs)?;
        println!(
            "| {input} | {:.0} | {:.0} | {:.0} | {:.2}x |",
            times[0],
            times[1],
            times[2],
            times[0].min(times[1]) / times[2]
        );
    }
    Ok(())
}

pub(crate) fn self_tuning(args: &Args) -> Outcome {
    let workshop = Workshop::new("outliers")?;
    let tuned = workshop.build("tuned", &["-floop-tune"])?;
    let code = std::fs::read_to_string(workshop.build("tuned.hir", &["-floop-tune", "--emit=hir"])?)?;
    let variants = code.lines().filter_map(|line| line.strip_prefix("func @soften.tuned.0.as.")?.split('(').next());
    let variants: Vec<&str> = variants.collect();
    let saved = workshop.scratch.path().join("saved");
    output(command(&tuned, "mixed", "1").env("HOPT_TUNING_OUT", &saved))?;
    let choices = std::fs::read_to_string(&saved)?;
    let mut programs = vec![tuned];
    for variant in &variants {
        let keys = choices.lines().filter_map(|line| line.strip_prefix("loop ")?.split(' ').next());
        std::fs::write(
            &saved,
            keys.fold("hopt-tuning 1\n".to_owned(), |text, key| text + &format!("loop {key} {variant}\n")),
        )?;
        programs.push(workshop.build(variant, &["-ftuning=saved"])?);
    }
    let names: String = variants.iter().map(|variant| format!(" `{variant}` |")).collect();
    println!("| Input | Self-tuning |{names} Over the best |\n|---|{}", "--:|".repeat(programs.len() + 1));
    for input in ["rare", "mixed"] {
        let times =
            race(&mut programs.iter().map(|program| command(program, input, "1")).collect::<Vec<_>>(), args.runs)?;
        let best = times[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let cells: String = times.iter().map(|time| format!(" {time:.0} |")).collect();
        println!("| {input} |{cells} {:+.1}% |", 100.0 * (times[0] / best - 1.0));
    }
    Ok(())
}
