//! The whole job on `examples/row-sums.hir`: profile it, optimize it with and without its histograms, and time both.

use hopt::ir::Module;
use hopt::passes::{OptLevel, Pipeline, PipelineOptions, RemarkKind, Settings};
use hopt::profile::{Training, to_text, train};
use hopt::x86::{Jit, Options};
use std::error::Error;
use std::time::{Duration, Instant};

const SOURCE: &str = include_str!("row-sums.hir");
const KERNEL: &str = "sum_rows";
const RUNS: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let (options, mut settings) = (Options::host(), Settings::default());
    (settings.target, settings.remarks) = (options.target.clone(), true);
    let mut plain = hopt::ir::text::parse("examples/row-sums.hir", SOURCE)?;
    Pipeline::preparation().run(&mut plain, &settings)?;

    let mut instrumented = plain.clone();
    Pipeline::parse("instr")?.run(&mut instrumented, &settings)?;
    let mut training = Training::default();
    training.args.push("train".into());
    let mut profile = train(&instrumented, &training)?.profile;
    let mut profiled = plain.clone();
    hopt::passes::profile::attach(&mut profiled, &profile);
    profile.functions.retain(|function| function.name.as_str() == KERNEL);
    println!("== The histograms of a training run in the interpreter\n\n{}", to_text(&profile));

    println!("== What the optimizer makes of them\n");
    let pipeline = Pipeline::optimization(&PipelineOptions::new(OptLevel::O3));
    pipeline.run(&mut plain, &settings)?;
    for remark in pipeline.run(&mut profiled, &settings)?.remarks {
        let is_decision = ["version-hist", "peel-hist", "vectorize", "unroll"].contains(&remark.pass);
        if is_decision && remark.kind == RemarkKind::Applied && remark.function.as_deref() == Some(KERNEL) {
            println!("{}: {}\n", remark.pass, remark.message.replace("; ", "\n    "));
        }
    }

    println!("== The best of {RUNS} runs as native code\n");
    let ((before, expected), (after, checksum)) = (best_time(&plain, &options)?, best_time(&profiled, &options)?);
    assert_eq!(checksum, expected, "the two builds compute the same");
    println!("-O3                  {:6.1} ms", 1e3 * before.as_secs_f64());
    println!(
        "-O3 with histograms  {:6.1} ms, {:.1}x as fast",
        1e3 * after.as_secs_f64(),
        before.div_duration_f64(after)
    );
    Ok(())
}

/// The shortest run, and the program's checksum.
fn best_time(module: &Module, options: &Options) -> Result<(Duration, i32)> {
    let (mut best, mut checksum) = (Duration::MAX, 0);
    for _ in 0..RUNS {
        let (mut jit, start) = (Jit::new(module, options)?, Instant::now());
        // SAFETY: the example stays within its arrays, as the interpreter has just checked.
        checksum = unsafe { jit.run_main(&["row-sums"]) }?;
        best = best.min(start.elapsed());
    }
    Ok((best, checksum))
}
