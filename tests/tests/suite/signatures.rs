//! A short run of the campaign that calls random signatures between hcc and gcc.

use std::process::Command;

#[test]
fn calls_to_and_from_gcc_pass_every_value() {
    let mut campaign = Command::new(env!("CARGO_BIN_EXE_campaign"));
    campaign.args(["signatures", "--count=160", "--batch=40", "--keep", env!("CARGO_TARGET_TMPDIR")]);
    let output = campaign.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
