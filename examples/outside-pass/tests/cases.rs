//! Runs each file in `cases/`, and `my-opt` itself. `INSTA_UPDATE=always cargo test` accepts new results.

use std::process::Command;

#[test]
fn cases() {
    let registry = outside_pass::registry();
    insta::glob!("cases/*.hir", |path| insta::assert_snapshot!(hopt::testing::snapshot(path, &registry)));
}

/// The exit status, and both outputs.
fn my_opt(arguments: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_my-opt")).args(arguments.split(' ')).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_command_line_knows_the_pass() {
    let run = "tests/cases/scale.hir --passes=instr,reciprocal --remarks";
    for (arguments, status, expected) in [
        ("--list-passes", 0, "reciprocal-min-count=2"),
        ("--help", 0, "my-opt --passes="),
        ("--completions=bash", 0, "print-divisions"),
        ("--passes=reciprocals", 2, "my-opt: error: at column 1"),
        (run, 0, "applied: reciprocal in @scale"),
        (&format!("{run} --train="), 0, "trained on `@main`"),
        (&format!("{run} --train= --param reciprocal-min-count=9"), 0, "only 0% of the entries reach a count of 9"),
        (&format!("{run} --print-after=reciprocal"), 0, "// after reciprocal"),
    ] {
        let (code, text) = my_opt(arguments);
        assert!(code == Some(status) && text.contains(expected), "{arguments} gave {code:?}:\n{text}");
    }
}

#[test]
fn the_manual_quotes_this_crate() {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let sources = ["src/lib.rs", "src/main.rs", "src/divisions.rs", "src/reciprocal.rs", "tests/cases.rs"].map(read);
    let manual = read("../../docs/writing-passes.md");
    let quotes: Vec<&str> = manual.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!quotes.is_empty());
    quotes.iter().for_each(|quote| assert!(sources.iter().any(|source| source.contains(quote)), "{quote}"));
}
