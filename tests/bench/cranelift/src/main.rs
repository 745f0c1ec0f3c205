//! Times every kernel on every shape of table, through the tutorial's recompiled code and through Cranelift.
//!
//! An argument picks the kernels with that name, and shows the remarks and the assembly of hopt's code.

mod cranelift;
mod table;

use hopt_tutorial::syntax::Kernel;
use hopt_tutorial::{Engine, parse};
use std::error::Error;
use std::time::Instant;
use table::{ROWS, Shape, Table};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

macro_rules! kernels {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../kernels/", $name, ".rows")))),*] };
}
const KERNELS: [(&str, &str); 8] = kernels!["sum", "dot", "maximum", "count", "fill", "scale", "gather", "hash"];

/// Each figure is the least of this many.
const RUNS: usize = 40;
const COMPILATIONS: usize = if cfg!(debug_assertions) { 1 } else { 10 };
const TARGET: f64 = 2.0;

/// In seconds.
struct Times {
    cranelift: f64,
    hopt: f64,
    /// Cranelift's compilation, hopt's with counters, and hopt's recompilation.
    latencies: [f64; 3],
}

fn main() -> Result<()> {
    let only = std::env::args().nth(1);
    let picked: Vec<_> = KERNELS.iter().filter(|kernel| only.as_ref().is_none_or(|name| name == kernel.0)).collect();
    if picked.is_empty() {
        return Err(format!("the kernels are {}", KERNELS.map(|kernel| kernel.0).join(", ")).into());
    }
    println!("| Rows | Kernel | Cranelift, ns a row | hopt, ns a row | Speed-up |\n|---|---|--:|--:|--:|");
    let mut all = Vec::new();
    for (rows, shape) in Shape::ALL {
        let (mut training, timed, start) = (Table::new(shape, 1), Table::new(shape, 2), all.len());
        for (name, text) in &picked {
            let times = measure(&parse(&format!("{name}.rows"), text)?, &mut training, &timed, only.is_some())?;
            let [theirs, ours] = [times.cranelift, times.hopt].map(|time| 1e9 * time / ROWS as f64);
            println!("| {rows} | {name} | {theirs:.2} | {ours:.2} | {:.2}x |", theirs / ours);
            all.push(times);
        }
        println!("| {rows} | Geometric mean | | | {:.2}x |", mean(&all[start..], |times| times.cranelift / times.hopt));
    }
    let speed_up = mean(&all, |times| times.cranelift / times.hopt);
    println!("| All | Geometric mean | | | **{speed_up:.2}x** |\n");

    println!("| Compilation of one kernel | Geometric mean, ms | Longest, ms |\n|---|--:|--:|");
    for (index, label) in ["Cranelift", "hopt, with counters", "hopt, from the profile"].into_iter().enumerate() {
        let latency = |times: &Times| 1e3 * times.latencies[index];
        println!("| {label} | {:.2} | {:.2} |", mean(&all, latency), all.iter().map(latency).fold(0.0, f64::max));
    }
    if cfg!(debug_assertions) {
        println!("\nThe latencies are those of unoptimized compilers; build with --release.");
    }
    if only.is_none() && speed_up < TARGET {
        return Err(format!("the speed-up is below the target of {TARGET}x").into());
    }
    Ok(())
}

fn mean(all: &[Times], figure: impl Fn(&Times) -> f64) -> f64 {
    (all.iter().map(|times| figure(times).ln()).sum::<f64>() / all.len() as f64).exp()
}

/// Runs `work`, and lowers `best` to its time if that is less.
fn timed<T>(best: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *best = best.min(start.elapsed().as_secs_f64());
    result
}

fn measure(kernel: &Kernel, training: &mut Table, table: &Table, explains: bool) -> Result<Times> {
    let mut times = Times { cranelift: f64::MAX, hopt: f64::MAX, latencies: [f64::MAX; 3] };
    let mut compile = || -> Result<_> {
        let mut engine = timed(&mut times.latencies[1], || Engine::new(kernel))?;
        // SAFETY: here and below, the kernels subscript a table only by its rows, its bounds and its cells.
        unsafe { engine.run(ROWS, training.arrays()) }?;
        timed(&mut times.latencies[2], || engine.recompile())?;
        Ok((engine, timed(&mut times.latencies[0], || cranelift::Compiled::new(kernel))?))
    };
    (1..COMPILATIONS).try_for_each(|_| compile().map(drop))?;
    let (ours, theirs) = compile()?;
    if explains {
        ours.code.remarks().iter().for_each(|remark| eprintln!("{remark}"));
        eprintln!("{}", ours.code.assembly()?);
    }

    let (mut our_table, mut their_table) = (table.clone(), table.clone());
    // SAFETY: as above.
    unsafe {
        ours.run(ROWS, our_table.arrays())?;
        theirs.run(ROWS, their_table.arrays());
    }
    if our_table != their_table || our_table == *table {
        return Err(format!("the results of `{}` differ, or there are none", kernel.name.text).into());
    }
    // In turns, and on the same memory.
    for _ in 0..RUNS {
        // SAFETY: as above.
        unsafe {
            timed(&mut times.cranelift, || theirs.run(ROWS, our_table.arrays()));
            timed(&mut times.hopt, || ours.run(ROWS, our_table.arrays()))?;
        }
    }
    Ok(times)
}
