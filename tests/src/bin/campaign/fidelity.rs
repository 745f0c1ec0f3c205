//! The histograms that reach code generation must be true, and cover nearly all iterations.

use crate::Outcome;
use crate::process::{check_all, install_hcc, limited, output};
use crate::programs::{CPU_SECONDS, Program, ROOT, find_programs};
use hopt::driver::{self, Format};
use hopt_ir::profile::Profile;
use hopt_ir::{LoopOrigin, Module};
use hopt_tests::fidelity::{self, Claims, Fidelity};
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

const MIN_COVERAGE: f64 = 0.95;
/// A program that hashes addresses or the time counts differently in each run. After a mismatch, up to this many runs may show that.
const TRAINING_RUNS: usize = 48;
/// How many of the loops without a histogram are listed.
const SHOWN_LOSSES: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take only the programs whose path holds one of these, such as `hazards` or `lua`
    #[arg(default_value = "bench/real")]
    filters: Vec<String>,
    /// Check this many generated programs instead, each after a random pipeline
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["filters", "options"])]
    generated: Option<u64>,
    /// The seed of the first generated program
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// More options for hcc, such as `-march=x86-64-v3`
    #[arg(last = true)]
    options: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    match args.generated {
        Some(count) => check_generated(&(args.seed..args.seed.saturating_add(count)).collect::<Vec<_>>()),
        None => check_programs(args),
    }
}

fn check_generated(seeds: &[u64]) -> Outcome {
    let total = Mutex::new(Fidelity::default());
    let outcome = check_all(seeds, "programs", |&seed| {
        let fidelity = fidelity::of_generated(seed).map_err(|error| format!("seed {seed}: {error}"))?;
        let mismatch = fidelity.mismatches.first().cloned();
        total.lock().expect("no thread panics while it adds").absorb(fidelity);
        mismatch.map_or(Ok(()), |mismatch| Err(mismatch.into()))
    });
    let total = total.into_inner()?;
    println!("{total}");
    if total.exact_buckets == 0 { Err("no exact bucket was compared".into()) } else { outcome }
}

fn check_programs(args: &Args) -> Outcome {
    let tools = tempfile::tempdir()?;
    let hcc = install_hcc(tools.path())?;
    check_all(&find_programs(&args.filters)?, "programs", |program| {
        let name = program.source.strip_prefix(ROOT)?.display();
        let mut fidelity = measure(&hcc, &args.options, program).map_err(|error| format!("{name}: {error}"))?;
        fidelity.lost.sort_by_key(|entry| std::cmp::Reverse(entry.0));
        let lost =
            fidelity.lost.iter().take(SHOWN_LOSSES).map(|(count, lp)| format!("{lp} has none, and runs {count}"));
        let details: String =
            fidelity.mismatches.iter().cloned().chain(lost).map(|line| format!("\n  {line}")).collect();
        let summary = format!("{name}: {fidelity}{details}");
        if !fidelity.mismatches.is_empty() || fidelity.coverage() < MIN_COVERAGE {
            return Err(summary.into());
        }
        println!("{summary}");
        Ok(())
    })
}

fn measure(hcc: &Path, options: &[String], program: &Program) -> Outcome<Fidelity> {
    let scratch = tempfile::tempdir()?;
    let [trainer, binary, counts, trained, text] =
        ["trainer", "program", "counts", "trained.hprof", "unit.hir"].map(|name| scratch.path().join(name));
    let is_source = |word: &&OsString| word.as_encoded_bytes().ends_with(b".c");
    let (mut sources, flags): (Vec<&OsString>, Vec<&OsString>) = program.library.iter().partition(is_source);
    let main = program.source.clone().into_os_string();
    sources.push(&main);
    let compiler = || {
        let mut command = limited(hcc, CPU_SECONDS);
        command.args(["-O3", "-w", &format!("-I{ROOT}/bench")]).args(options).args(&flags);
        command
    };
    let train = |binary: &Path| -> Outcome<Profile> {
        // Some of the hazards end with a status of their own.
        limited(binary, CPU_SECONDS).arg("train").output()?;
        let profile = hopt::profile::load(&counts)?;
        fs::remove_dir_all(&counts)?;
        Ok(profile)
    };

    let generate = format!("-fprofile-generate={}", counts.display());
    output(compiler().arg(generate).args(&sources).arg("-o").arg(&trainer).arg("-lm"))?;
    let mut runs = vec![train(&trainer)?];
    fs::write(&trained, runs[0].to_bytes())?;

    let (mut linker, mut units) = (compiler(), Vec::new());
    for (number, source) in sources.iter().enumerate() {
        let profile_use = format!("-fprofile-use={}", trained.display());
        output(compiler().args([&profile_use, "--emit=hir"]).arg(source).arg("-o").arg(&text))?;
        let (mut module, object) = (hopt::load(&text)?, scratch.path().join(format!("{number}.o")));
        units.push(Claims::instrument(&mut module)?);
        fs::write(&object, object_with_counters(&mut module, &counts, &object)?)?;
        linker.arg(object);
    }
    output(linker.arg("-o").arg(&binary).arg("-lm"))?;

    let counted = train(&binary)?;
    loop {
        let exempt = &varying_loops(&runs) | &fidelity::abandoned_loops(&runs[0]);
        let mut fidelity = Fidelity::default();
        units.iter().for_each(|unit| fidelity.absorb(unit.compare(&counted, &exempt)));
        if fidelity.mismatches.is_empty() || runs.len() == TRAINING_RUNS {
            return Ok(fidelity);
        }
        runs.push(train(&trainer)?);
    }
}

fn object_with_counters(module: &mut Module, counts: &Path, object: &Path) -> Outcome<Vec<u8>> {
    hopt::profile::link_runtime(module, counts, object)?;
    Ok(driver::emit(module, Format::Object, &hopt_codegen_x86::Options::host())?)
}

/// The loops of the functions that count differently from one run to the next.
fn varying_loops(runs: &[Profile]) -> HashSet<LoopOrigin> {
    let pairs = runs.iter().flat_map(|run| run.functions.iter().zip(&runs[0].functions));
    let varying = pairs.filter(|(ours, theirs)| ours != theirs).map(|pair| pair.0);
    varying
        .flat_map(|function| {
            (0..function.loops.len() as u32).map(|index| LoopOrigin { function: function.name.clone(), index })
        })
        .collect()
}
