//! Bad input gets a clear error with its place and the right status, and leaves the output alone.

use crate::sandbox::{HOPT, HRUN, Sandbox};

const GOOD: &str = "func @main() -> i32 {\n  return 0\n}\n";

#[track_caller]
fn check(name: &str, contents: impl AsRef<[u8]>, options: &[&str], status: i32, words: &[&str]) {
    let sandbox = Sandbox::with(name, contents);
    sandbox.write("out", "earlier");
    let ran = sandbox.run(HOPT, &[&[name, "-o", "out"], options].concat());
    ran.failure(status, words);
    assert!(ran.stderr.len() < 4096, "the error is {} bytes long", ran.stderr.len());
    assert_eq!((sandbox.read("out").as_str(), sandbox.file_count()), ("earlier", 2));
    sandbox.run(HRUN, &[&[name], options].concat()).failure(status, words);
}

#[test]
fn a_syntax_error() {
    let text = "func @f(%a: i32) {\n  %x = add %a 1\n  return\n}\n";
    check("a.hir", text, &[], 1, &["a.hir:2:15: error: expected", "2 |   %x = add %a 1", "^"]);
}

#[test]
fn an_error_on_standard_input_shows_its_line() {
    let sandbox = Sandbox::with("a.hir", "func @f() {\n  retrun\n}\n");
    for args in [&[][..], &["-"]] {
        sandbox
            .feed("a.hir", HOPT, args)
            .failure(1, &["<stdin>:2:3: error: unknown operation `retrun`", "2 |   retrun"]);
    }
}

#[test]
fn an_undefined_value() {
    check(
        "a.hir",
        "func @f() -> i32 {\n  return %x\n}\n",
        &[],
        1,
        &["a.hir:2:10:", "`%x` is not defined", "return %x"],
    );
}

#[test]
fn a_use_that_its_definition_does_not_dominate() {
    let text = "func @f(%c: i1) -> i1 source(\"f.c\":40) {
  br %c, ^then, ^join
^then:
  %x = xor %c, true
  jump ^join
^join:
  return %x loc(44:3)
}";
    check("a.hir", text, &[], 1, &["a.hir:7:10:", "`%x`", "does not dominate"]);
}

#[test]
fn unknown_names_list_the_valid_ones() {
    check("a.hir", GOOD, &["--passes=dce,pele"], 2, &["column 5", "unknown pass `pele`", "lower-regions"]);
    check("a.hir", GOOD, &["--print-after=pele"], 2, &["unknown pass `pele`", "lower-regions"]);
    check("a.hir", GOOD, &["--passes=instr{size=3}"], 2, &["`size`", "profile-histogram-size-lin"]);
    check("a.hir", GOOD, &["--param", "size=3"], 2, &["`size`", "profile-histogram-size-lin"]);
    check("a.hir", GOOD, &["--march=arm"], 2, &["x86-64-v3"]);
    check("a.hir", GOOD, &["-O7"], 2, &["0, 1, 2, 3"]);
    check("a.hir", GOOD, &["--remarks=xml"], 2, &["json"]);
    check("a.hir", GOOD, &["--remraks"], 2, &["--remraks", "--remarks"]);
    check("a.hir", GOOD, &["-j0"], 2, &["from 1 to"]);
}

#[test]
fn files_that_are_not_text() {
    for name in ["a.ll", "a.bc", "a.hir"] {
        check(name, b"BC\xc0\xde\x35\x14\0\0", &[], 1, &[&format!("{name}:1:1:"), "bitcode", "llvm-dis"]);
    }
    check("a.hir", b"\xff\xfef\0u\0", &[], 1, &["UTF-16"]);
    check("a.hir", b"// one\n// caf\xe9\n", &[], 1, &["a.hir:2:7:", "UTF-8"]);
}

#[test]
fn text_in_another_language() {
    check("a.hir", "define void @f() {\n  ret void\n}\n", &[], 1, &["a.hir:1:1:", "ends in .ll"]);
    check("a.c", "int main(void) {}\n", &[], 1, &["hcc"]);
}

#[test]
fn a_newer_version_of_the_format() {
    check("a.hir", "hir 2\nsomething new\n", &[], 1, &["a.hir:1:5:", "version 2", "version 1"]);
}

#[test]
fn a_million_open_brackets() {
    for bracket in ["{", "(", "[", "<", "{\n"] {
        let run = bracket.repeat(1_000_000);
        for start in ["", "func @f() ", "func @f() {\n  return ", "global @g = "] {
            check("a.hir", format!("{start}{run}"), &[], 1, &["a.hir:"]);
        }
        for start in ["", "@g = global ", "define void @f() "] {
            check("a.ll", format!("{start}{run}"), &[], 1, &["a.ll:"]);
        }
    }
    check(
        "a.hir",
        format!("func @f() {{\n{}", "if true {\n".repeat(1_000_000)),
        &[],
        1,
        &["a.hir:258:1:", "limit of 256"],
    );
}

#[test]
fn files_that_cannot_be_read_or_written() {
    let sandbox = Sandbox::with("a.hir", GOOD);
    sandbox.run(HOPT, &["missing.hir"]).failure(1, &["cannot read missing.hir"]);
    sandbox.run(HOPT, &["."]).failure(1, &["cannot read ."]);
    sandbox.run(HOPT, &["a.hir", "-o", "missing/out"]).failure(1, &["cannot write missing/out"]);
    sandbox.run(HOPT, &["a.hir", "-o", "."]).failure(1, &["cannot write ."]);
    sandbox.run(HOPT, &["a.hir", "-o", "/dev/full"]).failure(1, &["cannot write /dev/full"]);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let sandbox = Sandbox::with("a.hir", "");
    std::fs::File::create(sandbox.path("a.hir")).unwrap().set_len(2 << 30).unwrap();
    sandbox.run(HOPT, &["a.hir"]).failure(1, &["limit of 1024 MiB"]);
}
