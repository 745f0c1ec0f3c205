//! `hopt-reduce`.

use crate::sandbox::{HRUN, REDUCE, Sandbox};

const PROGRAM: &str = r#"
global @table = i32 [5, 4, 3, 2, 1, 0]
global @greeting constant = "hello\0"
func @puts(ptr) -> i32

func @greet() internal {
  call @puts(@greeting)
  return
}

func @main() -> i32 {
  call @greet()
  %sum = for %i = 0 to 6 carry(%so.far = 0 : i32) {
    %cell = ptradd inbounds @table, %i, 4
    %divisor = load i32, %cell
    %late = icmp sgt %i, 2
    %term = if %late {
      %quotient = sdiv 100, %divisor
      yield %quotient
    } else {
      yield %divisor
    }
    %next = add nsw %so.far, %term
    yield %next
  } {trips = hist<6: 1>}
  return %sum
}
"#;

#[test]
fn only_the_failing_operation_is_left() {
    let sandbox = Sandbox::with("a.hir", PROGRAM);
    sandbox
        .run(REDUCE, &["a.hir", "-o", "small.hir", "--grep", "by zero", "--timeout=600", "--", HRUN, "--fuel=10000"])
        .success();
    assert_eq!(
        sandbox.read("small.hir"),
        "hir 1\n\nfunc @main() -> i32 {\n  %quotient = sdiv 100 : i32, 0\n  return 0\n}\n"
    );
    assert_eq!((sandbox.read("a.hir").as_str(), sandbox.file_count()), (PROGRAM, 2));
}

#[test]
fn braces_stand_for_the_candidate() {
    let reduced = Sandbox::with("a.hir", PROGRAM)
        .run(REDUCE, &["a.hir", "--timeout=600", "sh", "-c", "! grep -q hello {}"])
        .success();
    assert_eq!(reduced, "hir 1\n\nglobal @greeting size(6) constant = \"hello\"\n");
}

#[test]
fn a_hang_is_a_failure_to_keep() {
    let sandbox = Sandbox::with("a.hir", "global @kept size(1) = zero\n");
    let ran = sandbox.run(REDUCE, &["a.hir", "--timeout=0.2", "--", "sh", "-c", "sleep 600"]);
    assert!(ran.stderr.contains("keeping a timeout"), "{}", ran.stderr);
    assert_eq!(ran.success(), "hir 1\n");
}

#[test]
fn a_command_that_does_not_fail_is_refused() {
    let sandbox = Sandbox::with("a.hir", PROGRAM);
    sandbox.run(REDUCE, &["a.hir", "--", "true"]).failure(1, &["does not fail"]);
    sandbox.run(REDUCE, &["a.hir", "--grep=absent", "--", "false"]).failure(1, &["--grep"]);
    sandbox.run(REDUCE, &["a.hir", "--", "./missing"]).failure(1, &["cannot run ./missing"]);
    sandbox.run(REDUCE, &["a.hir"]).failure(2, &["COMMAND"]);
}
