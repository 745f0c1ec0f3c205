//! `hopt --tune` and tuning files. No test depends on how long a program takes.

mod search;

use crate::sandbox::{HOPT, Sandbox};
use hopt::tune::Tuning;
use hopt_passes::Pipeline;
use std::os::unix::fs::PermissionsExt;

const HCC: &str = env!("CARGO_BIN_EXE_hcc");
const VERSION_1: &str = include_str!("version-1.tuning");
const ROW_SUMS: &str = include_str!("../../../../examples/row-sums.hir");
const SCALE: &str = "void scale(int *to, long n) { for (long i = 0; i < n; i++) to[i] *= 7; }\n";

#[test]
fn files_read_alike_however_they_were_saved() {
    let sandbox = Sandbox::with("clean", VERSION_1);
    let clean = Tuning::load(&[sandbox.path("clean")]).unwrap();
    assert_eq!(format!("{clean}# Tuned with -O2.\n"), VERSION_1);
    for variant in [
        format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n")),
        VERSION_1.replace('\n', "\r"),
        VERSION_1.replace('\n', "  # why\n\n\t").replace(' ', " \u{a0}").replace('=', " = "),
        format!("# A title\n\nhopt-tuning 1\nparam unroll-factor=2\n\u{feff}{}", VERSION_1.trim_end()),
    ] {
        sandbox.write("variant", &variant);
        assert_eq!(Tuning::load(&[sandbox.path("variant")]).unwrap(), clean, "{variant:?}");
    }
}

/// The sample names every parameter and optimization of the first release, and has choices as programs save them.
#[test]
fn every_name_of_version_1_is_still_read() {
    let sample = include_str!("version-1-names.tuning");
    let read = Tuning::load(&[Sandbox::with("t", sample).path("t")]).unwrap().to_string();
    let lines = |text| str::lines(text).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(lines(&read), lines(sample));
}

#[test]
fn bad_files_get_an_error_with_their_line() {
    let sandbox = Sandbox::with("a.hir", ROW_SUMS);
    for (text, expected) in [
        ("", "t:1: error: this is not a tuning file"),
        ("\nskip unroll", "t:2: error: this is not a tuning file"),
        ("hopt-tuning 2", "of version 1, not `2`"),
        ("hopt-tuning 1\nparam unroll-factor=999", "t:2: error: `unroll-factor` takes a number from 0 to 64"),
        ("hopt-tuning 1\nskip lower-guards", "unknown optimization `lower-guards`"),
        ("hopt-tuning 1\nmove licm near gvn", "`move PASS before|after PASS`"),
        ("hopt-tuning 1\nunroll 4", "not `unroll`"),
    ] {
        sandbox.write("t", text);
        sandbox.run(HOPT, &["a.hir", "-O2", "--tuning=t"]).failure(1, &[expected]);
    }
    sandbox.run(HCC, &["-c", "a.hir", "-ftuning=missing"]).failure(1, &["cannot read missing"]);
}

#[test]
fn edits_change_the_order_of_passes() {
    for (edit, expected) in [
        ("skip gvn", "licm,unroll{unroll-factor=2},dce"),
        ("move gvn before licm", "gvn,gvn,licm,unroll{unroll-factor=2},dce"),
        ("move licm after unroll", "gvn,unroll{unroll-factor=2},licm,gvn,dce"),
        ("move licm before gvn", "gvn,unroll{unroll-factor=2},licm,gvn,dce"),
        ("add unroll after dce", "gvn,licm,unroll{unroll-factor=2},gvn,dce,unroll{unroll-factor=2}"),
        ("add sink before licm", "gvn,sink,licm,unroll{unroll-factor=2},gvn,dce"),
        ("move licm after slp", "gvn,licm,unroll{unroll-factor=2},gvn,dce"),
    ] {
        let mut pipeline = Pipeline::parse("gvn,licm,unroll{unroll-factor=2},gvn,dce").unwrap();
        pipeline.edit(edit.parse().unwrap());
        assert_eq!(pipeline.to_string(), expected, "{edit}");
    }
}

#[test]
fn both_compilers_follow_a_file_and_the_command_line_wins() {
    let sandbox = Sandbox::with("t", VERSION_1);
    sandbox.write("scale.c", SCALE);
    sandbox.run(HCC, &["-O1", "--emit=hir", "scale.c"]).success();
    for (tool, common, option) in [(HCC, "--emit=hir", "-ftuning=t"), (HOPT, "-j1", "--tuning=t")] {
        let code =
            |more: &[&str]| sandbox.run(tool, &[&["-O2", common, "scale.hir", "-o", "-"], more].concat()).success();
        assert!(code(&[]).contains(" x i32>"));
        let (tuned, overridden) = (code(&[option]), code(&["--param=unroll-factor=5", option]));
        assert!(!tuned.contains(" x i32>") && tuned.contains(", 3\n"), "{tuned}");
        assert!(overridden != tuned && overridden.contains(", 5\n"), "{overridden}");
    }
}

#[test]
fn broken_candidates_are_survived_and_reported() {
    // A linker whose second to fifth programs each go wrong in another way.
    let linker = r#"#!/bin/sh
        for program; do :; done
        echo >>links
        case $(wc -l <links) in
            2) body='kill -KILL $$' ;;
            3) body='sleep 600' ;;
            4) body='echo wrong' ;;
            5) echo 'no such symbol' >&2; exit 1 ;;
            *) body='read line; test "$line $1" = "input argument" || kill -KILL $$; echo right' ;;
        esac
        printf '#!/bin/sh\n%s\n' "$body" >"$program"; chmod +x "$program""#;
    let sandbox = Sandbox::with("linker", linker);
    std::fs::set_permissions(sandbox.path("linker"), std::fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.write("a.hir", ROW_SUMS);
    sandbox.write("input", "input\n");
    let options =
        "a.hir --tune --passes=unroll --tune-budget=9999 --tune-timeout=2 --tune-input=input -o t -- argument";
    let mut command = sandbox.command(HOPT, &options.split(' ').collect::<Vec<_>>());
    let ran = command.env("HCC_LINKER", "./linker").output().unwrap();
    let messages = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{messages}");
    for expected in
        ["crashed: signal: 9", "did not end within 2.0s", "gave another output", "no such symbol", "4 failed"]
    {
        assert!(messages.contains(expected), "no `{expected}` in:\n{messages}");
    }
    Tuning::load(&[sandbox.path("t")]).unwrap();
    assert_eq!(sandbox.file_count(), 5, "the scratch directory is gone");
}

#[test]
fn a_program_whose_output_varies_is_refused() {
    let counting = "#include <stdio.h>\nint main(void) { FILE *f = fopen(\"runs\", \"a\"); fputc(0, f); printf(\"%ld\", ftell(f)); }";
    let sandbox = Sandbox::with("count.c", counting);
    let ran = sandbox.run(HOPT, &["--tune", "--tune-budget=9999", "count.c"]);
    ran.failure(1, &["without any tuning, the program gave another output"]);
}

#[test]
fn mistakes_show_before_the_search() {
    let sandbox = Sandbox::with("a.hir", ROW_SUMS);
    sandbox.run(HOPT, &["a.hir", "--tune", "-O0"]).failure(2, &["nothing to tune"]);
    sandbox.run(HOPT, &["a.hir", "--tune", "-o", "./a.hir"]).failure(2, &["would replace the program"]);
    sandbox.run(HOPT, &["a.hir", "--tune", "-o", "no/t"]).failure(1, &["cannot write no/t"]);
    sandbox.run(HOPT, &["a.hir", "--tune-budget=3"]).failure(2, &["--tune"]);
}
