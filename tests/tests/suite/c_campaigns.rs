//! The campaigns over C programs, at a size for CI.

use std::process::Command;

#[track_caller]
fn campaign(arguments: &str) -> String {
    let ran = Command::new(env!("CARGO_BIN_EXE_campaign")).args(arguments.split(' ')).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8_lossy(&ran.stdout).into_owned()
}

#[test]
fn hazards_print_what_they_should() {
    campaign("programs hazards --clang=22 -- --verify-each -march=native");
    campaign("programs hazards --clang=19 --builds=o2");
}

#[test]
fn hazards_survive_threads_and_tuning() {
    let eager = "--param=min-parallel-work=0 --param=min-tuned-work=0 --param=tune-trial-ns=200";
    campaign(&format!("programs hazards --clang=22 --builds=o2 -- -ftree-parallelize-loops=2 {eager}"));
    campaign(&format!("programs trip-count-wraps phi-swap --clang=22 --builds=o2 -- -floop-tune {eager}"));
}

#[test]
fn benchmarks_print_what_they_should() {
    campaign("programs skewed short nests --clang=22 --builds=profile -- -march=native");
}

#[test]
fn bzip2_prints_what_it_should() {
    campaign("programs bzip2 --clang=19 --builds=profile");
}

#[test]
fn csmith_programs_agree_with_gcc() {
    campaign(concat!("csmith --count=6 --keep=", env!("CARGO_TARGET_TMPDIR"), " -- --verify-each"));
}

#[test]
fn the_benchmark_command_writes_its_chart() {
    let chart = concat!(env!("CARGO_TARGET_TMPDIR"), "/chart.svg");
    campaign(&format!("bench may-alias-sum --subject=hcc-O3 --against=clang-pgo --runs=1 --chart={chart}"));
    assert!(std::fs::read_to_string(chart).unwrap().contains(">may-alias-sum<"));
}

#[test]
fn the_compile_time_command_compares_two_compilers() {
    let table = campaign("compile-time may-alias-sum --runs=1");
    let row = table.lines().find(|line| line.starts_with("| may-alias-sum |")).unwrap();
    let figures: Vec<f64> = row.split('|').filter_map(|cell| cell.trim().parse().ok()).collect();
    assert!(figures.len() == 9 && figures[3..].iter().all(|&figure| figure > 0.0), "{table}");
}

#[test]
fn the_calibration_probes_run() {
    campaign("calibrate --iterations=10");
}

#[test]
fn a_variadic_function_takes_a_named_wide_vector_as_clang_does() {
    // The second batch is built for the host, and so with vectors of 32 bytes.
    campaign(concat!("signatures --seed=6109 --count=2 --batch=1 --keep=", env!("CARGO_TARGET_TMPDIR")));
}
