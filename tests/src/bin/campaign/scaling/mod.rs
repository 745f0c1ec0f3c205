//! Checks that time and memory grow about linearly with the input, and that no stack overflows.
//!
//! Each measurement is a process of its own, with one worker thread on Rust's default stack of 2 MiB. Times are
//! processor times, so they hold on a busy machine.

mod shapes;

use crate::{Outcome, process};
use clap::ValueEnum;
use hopt::driver::{self, Format};
use hopt_codegen_x86::Options;
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Settings};
use shapes::Shape;

const STACK_BYTES: usize = 2 << 20;
/// Stops a hang. The slowest shape takes less than half of it.
const CPU_LIMIT_SECONDS: u32 = 600;
/// How much more each block or function may cost in the large input. Caches explain up to this much; a quadratic
/// algorithm makes it ten.
const MAX_GROWTH: f64 = 3.0;
/// What is measured, and the amount below which its growth is noise.
const COLUMNS: [(&str, f64); 5] =
    [("parse s", 0.5), ("-O2 s", 0.5), ("print s", 0.5), ("codegen s", 0.5), ("peak MiB", 50.0)];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shapes of input [default: all]
    shapes: Vec<Shape>,
    /// The blocks or functions in the large input; the small one has a tenth
    #[arg(long, default_value_t = 100_000)]
    size: usize,
    /// Print the inputs of that size, to give them to hopt or a profiler
    #[arg(long)]
    print: bool,
    /// Measure that size in this process
    #[arg(long, hide = true)]
    measure: bool,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let shapes = if args.shapes.is_empty() { Shape::value_variants() } else { &args.shapes };
    if args.print {
        return shapes.iter().try_for_each(|shape| Ok(hopt::output::write(None, shape.text(args.size).as_bytes())?));
    }
    if args.measure {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build()?;
        println!("{}", serde_json::to_string(&pool.install(|| measure(shapes[0], args.size))?)?);
        return Ok(());
    }
    println!("{:12}{}", "", COLUMNS.map(|column| format!("{:>18}", column.0)).concat());
    let failures = shapes.iter().filter(|&&shape| {
        let name = shape.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        compare(&name, args.size).inspect_err(|error| eprintln!("FAILED {name}: {error}")).is_err()
    });
    match failures.count() {
        0 => Ok(()),
        count => Err(format!("{count} of {} shapes do not scale", shapes.len()).into()),
    }
}

fn compare(shape: &str, size: usize) -> Outcome {
    let in_child = |size: usize| -> Outcome<[f64; COLUMNS.len()]> {
        let mut command = process::limited(&std::env::current_exe()?, CPU_LIMIT_SECONDS);
        Ok(serde_json::from_str(&process::output(command.args([
            "scaling",
            "--measure",
            shape,
            &format!("--size={size}"),
        ]))?)?)
    };
    let pairs: Vec<(f64, f64)> = in_child(size / 10)?.into_iter().zip(in_child(size)?).collect();
    let cells = pairs.iter().map(|(small, large)| format!("{:>18}", format!("{small:.2} -> {large:.2}")));
    println!("{shape:12}{}", cells.collect::<String>());
    let mut columns = COLUMNS.iter().zip(pairs);
    match columns.find(|&(column, (small, large))| large > column.1 && large > 10.0 * MAX_GROWTH * small) {
        Some((column, (small, large))) => Err(format!("`{}` grows {:.0} times", column.0, large / small).into()),
        None => Ok(()),
    }
}

fn measure(shape: Shape, size: usize) -> Outcome<[f64; COLUMNS.len()]> {
    let text = shape.text(size);
    let mut last = usage().0;
    let mut lap = || {
        let start = std::mem::replace(&mut last, usage().0);
        last - start
    };
    let mut module = hopt_ir::text::parse("scaling.hir", &text)?;
    let parse = lap();
    driver::optimize(&Pipeline::standard(&PipelineOptions::new(OptLevel::O2)), &mut module, &Settings::default())?;
    let optimize = lap();
    let options = Options::new(Default::default());
    driver::emit(&mut module, Format::Hir, &options)?;
    let print = lap();
    driver::emit(&mut module, Format::Object, &options)?;
    Ok([parse, optimize, print, lap(), usage().1])
}

/// The processor seconds that this process has used, and its peak memory in MiB.
fn usage() -> (f64, f64) {
    // SAFETY: `rusage` is plain numbers, for which zeros are valid, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss as f64 / 1024.0)
}
