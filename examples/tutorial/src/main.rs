//! Runs `brightness.rows` with counters, recompiles it, and runs it again.

use hopt::passes::RemarkKind;
use hopt_tutorial::{Engine, lower, parse};
use std::error::Error;
use std::time::Instant;

const ROWS: usize = 100_000;

fn main() -> Result<(), Box<dyn Error>> {
    let kernel = parse("brightness.rows", include_str!("brightness.rows"))?;
    println!("{}", lower(&kernel)?);

    let (mut first, mut cells) = table();
    let mut run = |engine: &Engine, label: &str| {
        let (mut totals, start) = (vec![0; ROWS], Instant::now());
        // SAFETY: `first` has a bound for each row and one more, and all of them lie within `cells`.
        let printed = unsafe { engine.run(ROWS, [&mut first, &mut cells, &mut totals, &mut []]) }?;
        println!("{label}: printed {printed:?} in {:.0?}", start.elapsed());
        Ok::<_, hopt::jit::Error>((printed, totals))
    };

    let mut engine = Engine::new(&kernel)?;
    let counted = run(&engine, "with counters")?;
    for lp in &engine.code.profile()?.functions[0].loops {
        if let Some(histogram) = lp.histogram() {
            println!("line {}: {histogram}", lp.line);
        }
    }

    engine.recompile()?;
    for remark in engine.code.remarks() {
        if remark.kind == RemarkKind::Applied && remark.pass == "vectorize" {
            println!("{remark}");
        }
    }
    assert!(run(&engine, "recompiled")? == counted, "a profile changes the speed, and never the result");
    Ok(())
}

/// Where each row starts, and the cells. Rows have 1 to 8 cells, and one in 200 has 500.
fn table() -> (Vec<i32>, Vec<i32>) {
    let mut state = 1u64;
    let mut below = |bound: i32| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as i32 % bound
    };
    let mut first = vec![0];
    for row in 0..ROWS {
        first.push(first[row] + if below(200) == 0 { 500 } else { 1 + below(8) });
    }
    let cells = (0..first[ROWS]).map(|_| below(400) - 50).collect();
    (first, cells)
}
