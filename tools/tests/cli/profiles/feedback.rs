//! Profiles in hopt, hrun and hprof.

use super::{HCC, HPROF, Shown, nonzero, programs};
use crate::sandbox::{HOPT, HRUN, Sandbox};
use serde_json::json;
use std::fs;

const KERNEL: &str = "\
global @sink size(8) = zero

func @work(%count: i64) noinline {
  for %i = 0 to %count {
    store volatile %i, @sink
  }
  return
}
";

/// Calls `@work` with the number of its arguments, and prints a line.
const MAIN: &str = "
global @line constant = \"from the program\\0\"
func @puts(ptr) -> i32

func @main(%argc: i32, %argv: ptr) -> i32 {
  %count = sext %argc to i64
  call @work(%count)
  %printed = call @puts(@line)
  return 0
}
";

fn kernels() -> Sandbox {
    let endless = "func @main() -> i32 {\n  jump ^again\n^again:\n  jump ^again\n}\n";
    let annotated = KERNEL.replace("  }\n", "  } {trips = hist<2: 100>}\n");
    let sandbox = Sandbox::with("whole.hir", [KERNEL, MAIN].concat());
    sandbox.write("kernel.hir", KERNEL);
    sandbox.write("annotated.hir", annotated);
    sandbox.write("endless.hir", endless);
    sandbox
}

/// The standard output and the messages of a run of hopt that succeeds.
#[track_caller]
fn hopt(sandbox: &Sandbox, arguments: &[&str]) -> (String, String) {
    let ran = sandbox.run(HOPT, arguments);
    (ran.stdout.clone(), ran.messages(0))
}

#[test]
fn the_interpreter_the_jit_and_a_native_program_count_alike() {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-generate=native -o program by-hand.c").success();
    sandbox.tool("./program", "").success();
    sandbox.tool(HCC, "-O0 -g --emit=hir -o by-hand.hir by-hand.c").success();
    sandbox.tool(HRUN, "by-hand.hir --engine=interp --profile-out=interp.hprof").success();
    sandbox.tool(HRUN, "by-hand.hir --engine=jit -O2 --profile-out=jit.hprof").success();
    for profile in ["native", "interp.hprof", "jit.hprof"] {
        let shown = Shown::of(&sandbox, profile);
        let work = &shown.function("work")["loops"][0];
        let sections = ["linear", "exponential", "modulo"].map(|section| &work[section]);
        assert_eq!(sections.map(|section| section.as_array().unwrap().len()), [16, 16, 32]);
        assert_eq!(nonzero(sections[0]), [(0, 1), (1, 2), (6, 1), (15, 1)], "{profile}");
        assert_eq!(nonzero(sections[1]), [(0, 2), (1, 1), (2, 1), (15, 1)], "{profile}");
        assert_eq!(nonzero(sections[2]), [(0, 3), (1, 2), (4, 1), (6, 1), (15, 1), (16, 1), (31, 1)], "{profile}");
        assert_eq!([&work["line"], &work["iterations"]], [5, 524_490]);
        assert_eq!(shown.function("main")["loops_without_histogram"][0]["count"], 10);
        let values = &shown.function("strided")["values"];
        assert_eq!([&values[0]["kind"], &values[1]["kind"]], ["crossing", "stride"]);
        assert_eq!(values[0]["common"], json!([{"value": 0, "count": 3}, {"value": 1, "count": 1}]), "{profile}");
        assert_eq!(values[1]["common"], json!([{"value": 8, "count": 3}, {"value": 20, "count": 1}]), "{profile}");
    }
}

#[test]
fn a_pass_that_needs_a_profile_trains_on_main() {
    let (module, said) =
        hopt(&kernels(), &["--passes=instr,peel-hist", "--train=a b", "--bisect-limit=0", "whole.hir"]);
    assert!(said.contains("trained on `@main` in the interpreter"), "{said}");
    assert!(module.contains("hist<3: 1;") && !module.contains("prof.") && !module.contains("__hopt"), "{module}");
    assert!(module.starts_with("hir 1\n"), "the program's output is kept out of\n{module}");
}

#[test]
fn instr_alone_prints_the_instrumented_module() {
    let (module, said) = hopt(&kernels(), &["--passes=instr", "whole.hir"]);
    assert!(module.contains("prof.trips") && said.is_empty(), "{said}{module}");
}

#[test]
fn without_main_the_profile_is_that_of_the_text_or_of_a_file() {
    let sandbox = kernels();
    assert!(hopt(&sandbox, &["--passes=instr,peel-hist", "annotated.hir"]).1.contains("the one in the text"));
    let refusal = sandbox.tool(HOPT, "--passes=instr,peel-hist kernel.hir").messages(1);
    assert!(refusal.contains("no `@main` to train on") && refusal.contains("--profile"), "{refusal}");
    assert!(hopt(&sandbox, &["--passes=peel-hist", "kernel.hir"]).1.contains("has no profile to go by"));

    sandbox.tool(HRUN, "whole.hir --profile-out=prepared.hprof -- a").success();
    hopt(&sandbox, &["--passes=instr", "whole.hir", "-o", "counting.hir"]);
    sandbox.tool(HRUN, "counting.hir --profile-out=bare.hprof -- a").success();
    for profile in ["--profile=prepared.hprof", "--profile=bare.hprof"] {
        for passes in ["--passes=instr,dce", "--passes=dce"] {
            sandbox.write("whole.hir", KERNEL);
            let (module, said) = hopt(&sandbox, &[profile, passes, "whole.hir"]);
            assert!(module.contains("hist<2: 1;") && said.is_empty(), "{profile} {passes}: {said}{module}");
        }
    }
}

#[test]
fn a_training_run_that_never_ends_is_an_error() {
    let sandbox = kernels();
    sandbox.write("out.hir", "untouched");
    let error = sandbox.tool(HOPT, "--passes=instr,peel-hist --train-fuel=100000 endless.hir -o out.hir").messages(1);
    assert!(error.starts_with("endless.hir:4:") && error.contains("did not end within 100000 steps"), "{error}");
    assert_eq!(sandbox.read("out.hir"), "untouched");
}

#[test]
fn a_bad_profile_is_an_error_in_every_tool() {
    let sandbox = kernels();
    sandbox.tool(HRUN, "whole.hir --profile-out=good.hprof").success();
    let mut bytes = fs::read(sandbox.path("good.hprof")).unwrap();
    sandbox.write("cut.hprof", &bytes[..100]);
    bytes[100] ^= 1;
    sandbox.write("corrupt.hprof", bytes);
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.write("out", "untouched");
    let cases = [
        ("cut.hprof", "cut.hprof: at byte 100: the profile is cut off"),
        ("corrupt.hprof", "its checksum does not match"),
        ("whole.hir", "whole.hir: at byte 0: not a profile"),
        ("/dev/zero", "not a profile"),
        ("missing.hprof", "No such file"),
        ("empty", "there is no .hprof file in empty"),
    ];
    for (profile, expected) in cases {
        for (tool, start) in [
            (HPROF, "show "),
            (HPROF, "merge -o out good.hprof "),
            (HOPT, "whole.hir -o out --profile="),
            (HCC, "-c whole.hir -o out -fprofile-use="),
        ] {
            let error = sandbox.tool(tool, &format!("{start}{profile}")).messages(1);
            assert!(error.contains(expected), "{error}");
            assert_eq!(sandbox.read("out"), "untouched");
        }
    }
}

#[test]
fn merged_profiles_are_shown_with_their_source_lines() {
    let sandbox = kernels();
    sandbox.tool(HRUN, "whole.hir --profile-out=one.hprof").success();
    sandbox.tool(HRUN, "whole.hir --profile-out=three.hprof -- a b").success();
    sandbox.tool(HPROF, "merge -o all.hprof one.hprof three.hprof three.hprof three.hprof").success();
    let expected = "\
2 of 2 functions and 1 of 1 loops ran

whole.hir:4: loop in work: 4 entries, 10 iterations, mean 2.50
     4 | for %i = 0 to %count {
           count      entries
               1            1   25.0% ##########
               3            3   75.0% ##############################

       calls  function
           4  work (whole.hir:3)
           4  main (whole.hir:13)
";
    assert_eq!(sandbox.tool(HPROF, "show all.hprof").success(), expected);
}
