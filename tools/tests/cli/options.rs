//! The options of `hopt` and `hrun`, and where their output goes.

use crate::sandbox::{HOPT, HRUN, Sandbox};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const PROGRAM: &str = r#"
global @format constant = "%s %d\n\0"
func @printf(ptr, ...) -> i32

func @main(%argc: i32, %argv: ptr) -> i32 {
  %unused = mul %argc, 99
  %sum = for %i = 0 to %argc carry(%so.far = 40 : i32) {
    %next = add %so.far, %i
    yield %next
  }
  %second = ptradd %argv, 8
  %word = load ptr, %second
  call @printf(@format, %word, %sum)
  return %sum
}
"#;

fn sandbox() -> Sandbox {
    Sandbox::with("a.hir", PROGRAM)
}

#[test]
fn standard_input_and_windows_text_give_the_same_output() {
    let sandbox = sandbox();
    let expected = sandbox.run(HOPT, &["a.hir"]).success();
    sandbox.write("windows.hir", format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n").replace("  ", "\t")));
    assert_eq!(sandbox.feed("a.hir", HOPT, &[]).success(), expected);
    assert_eq!(sandbox.run(HOPT, &["windows.hir", "-o", "-"]).success(), expected);
}

#[test]
fn both_engines_pass_on_arguments_output_and_status() {
    for engine in ["--engine=interp", "--engine=jit"] {
        for level in ["-O0", "-O2"] {
            let ran = sandbox().run(HRUN, &["a.hir", engine, level, "--", "-O3", "x"]);
            assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (43, "-O3 43\n", ""));
        }
    }
}

#[test]
fn the_interpreter_reports_where_a_program_goes_wrong() {
    let sandbox = Sandbox::with("a.hir", "func @main(%n: i32, %v: ptr) -> i32 {\n  %q = sdiv %n, 0\n  return %q\n}\n");
    sandbox.feed("a.hir", HRUN, &[]).failure(1, &["<stdin>:2:3:", "zero", "sdiv %n, 0"]);
    sandbox.write("endless.hir", "func @main() -> i32 {\n  jump ^again\n^again:\n  jump ^again\n}\n");
    sandbox.run(HRUN, &["endless.hir", "--fuel=1000"]).failure(1, &["endless.hir:4:3:"]);
    sandbox.write("empty.hir", "");
    sandbox.run(HRUN, &["empty.hir"]).failure(1, &["@main"]);
}

#[test]
fn every_format_is_emitted() {
    let sandbox = sandbox();
    for (format, mark) in [("hir", "for %i"), ("llvm", "define "), ("asm", "main:"), ("dot", "digraph")] {
        assert!(sandbox.run(HOPT, &["a.hir", "--emit", format]).success().contains(mark), "{format}");
    }
    sandbox.run(HOPT, &["a.hir", "-O2", "--emit=obj", "-o", "a.o"]).success();
    sandbox.run("cc", &["a.o", "-o", "a"]).success();
    assert_eq!(sandbox.run(sandbox.path("a").to_str().unwrap(), &["hello"]).stdout, "hello 41\n");
}

#[test]
fn names_stay_text_in_json() {
    let sandbox = Sandbox::with("a.hir", "func @\"a\\\"]; &lt;\\\\\"() {\n  return\n}\n");
    let remarks = sandbox.run(HOPT, &["a.hir", "--passes=print-dom", "--remarks=json"]).stderr;
    let remark: serde_json::Value = serde_json::from_str(remarks.lines().next().unwrap()).unwrap();
    assert_eq!((&remark["pass"], &remark["function"]), (&"print-dom".into(), &"a\"]; &lt;\\".into()));
}

#[test]
fn reports_go_to_standard_error() {
    let sandbox = sandbox();
    let quiet = sandbox.run(HOPT, &["a.hir", "--passes=dce,dce"]);
    assert_eq!(quiet.stderr, "");
    for (option, mark, times) in [
        ("--print-after=dce", "// after dce", 2),
        ("--print-changed", "+++ @main after dce", 1),
        ("--time-passes", "%  dce", 1),
    ] {
        let ran = sandbox.run(HOPT, &["a.hir", "--passes=dce,dce", "--verify-each", option]);
        assert_eq!((ran.stderr.matches(mark).count(), &ran.stdout), (times, &quiet.stdout), "{option}");
    }
}

#[test]
fn a_bisection_skips_the_later_optimizations() {
    let sandbox = sandbox();
    assert!(sandbox.run(HOPT, &["a.hir", "--passes=dce", "--bisect-limit=0"]).success().contains("%unused"));
    let ran = sandbox.run(HOPT, &["a.hir", "--passes=dce", "--bisect-limit=1"]);
    assert!(ran.stderr.contains("optimization 1 is `dce` on @main"), "{}", ran.stderr);
    assert!(!ran.success().contains("%unused"));
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let copies =
        (0..40).map(|copy| PROGRAM.replace("@main", &format!("@f{copy}")).replace("func @printf(ptr, ...) -> i32", ""));
    let text: String =
        copies.enumerate().map(|(copy, text)| text.replace("@format", &format!("@format{copy}"))).collect();
    let sandbox = Sandbox::with("a.hir", text + "func @printf(ptr, ...) -> i32\n");
    let [one, many] = ["-j1", "-j7"].map(|jobs| sandbox.run(HOPT, &["a.hir", "-O3", "--remarks", "--emit=asm", jobs]));
    assert_eq!(one, many);
    one.success();
}

#[test]
fn passes_are_listed_with_their_parameters() {
    let list = sandbox().run(HOPT, &["--list-passes"]).success();
    assert!(list.contains("\nlower-regions ") && list.contains("profile-histogram-size-lin=16 (1 to "), "{list}");
}

#[test]
fn a_switch_reaches_the_passes_of_a_standard_pipeline() {
    let sandbox = Sandbox::with("a.hir", include_str!("../../../tests/passes/optimize-nests/matmul.hir"));
    let jams = |param: &str| {
        let ran = sandbox.run(HOPT, &["a.hir", "-O2", "--remarks", "--param", param]);
        assert!(ran.stderr.contains("applied: optimize-nests"), "{}", ran.stderr);
        ran.stderr.contains("unrolled and jammed")
    };
    assert_eq!(["may-jam=true", "may-jam=false"].map(jams), [true, false]);
}

#[test]
fn output_goes_through_links_and_keeps_its_permissions() {
    let sandbox = sandbox();
    let expected = sandbox.run(HOPT, &["a.hir"]).success();
    sandbox.write("target", "earlier");
    fs::set_permissions(sandbox.path("target"), fs::Permissions::from_mode(0o640)).unwrap();
    for (link, target) in [("link", "target"), ("dangling", "new")] {
        symlink(target, sandbox.path(link)).unwrap();
        sandbox.run(HOPT, &["a.hir", "-o", link]).success();
        assert!(sandbox.path(link).is_symlink());
        assert_eq!(sandbox.read(target), expected);
    }
    assert_eq!(fs::metadata(sandbox.path("target")).unwrap().permissions().mode() & 0o777, 0o640);
    sandbox.run(HOPT, &["a.hir", "-o", "a.hir"]).success();
    assert_eq!((sandbox.read("a.hir"), sandbox.file_count()), (expected, 5));
}

#[test]
fn output_goes_to_devices_and_descriptors() {
    let sandbox = sandbox();
    let expected = sandbox.run(HOPT, &["a.hir"]).success();
    assert_eq!(sandbox.run(HOPT, &["a.hir", "-o", "/dev/null"]).success(), "");
    assert_eq!(sandbox.run(HOPT, &["a.hir", "-o", "/dev/stdout"]).success(), expected);
    sandbox.write("log", "earlier\n");
    let log = fs::OpenOptions::new().append(true).open(sandbox.path("log")).unwrap();
    assert!(sandbox.command(HOPT, &["a.hir", "-o", "/dev/stdout"]).stdout(log).status().unwrap().success());
    assert_eq!(sandbox.read("log"), format!("earlier\n{expected}"));
}
