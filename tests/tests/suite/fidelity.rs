//! Short runs of the campaign that counts loops again after the passes.

use std::process::Command;

#[track_caller]
fn check(arguments: &[&str]) {
    let output = Command::new(env!("CARGO_BIN_EXE_campaign")).arg("fidelity").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn exact_buckets_are_true_in_generated_programs() {
    check(&["--generated=200"]);
}

#[test]
fn histograms_reach_code_generation_in_the_small_programs() {
    check(&["bench/skewed", "bench/nests"]);
}
