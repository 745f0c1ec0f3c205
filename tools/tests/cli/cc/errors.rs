//! What hcc says when it cannot compile, and what it leaves behind.

use super::{HCC, Project, messages};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

#[test]
fn names_the_construct_and_its_source_line() {
    for (source, options, construct) in [
        ("int f(void) {\n  asm goto(\"jmp %l0\" :::: out);\nout: return 1; }", "", "asm goto"),
        ("void f(void) {\n  __builtin_ia32_emms();\n}", "", "target intrinsic"),
        ("#include <emmintrin.h>\nvoid f(__m128i v, char *p) { _mm_maskmoveu_si128(v, v, p); }", "", "maskmov"),
        ("void g(void *); void f(void) { __attribute__((cleanup(g))) int x;\n  g(0);\n}", "-fexceptions", "exception"),
        ("void f(void) {\n  asm(\"call elsewhere\");\n}", "", "relocation"),
        ("\nint __seg_gs *variable;", "", "address space"),
        ("\n__attribute__((ms_abi)) void f(void) {}", "", "calling convention"),
        ("int f(void) {\n  return 1 +;\n}", "", "expected expression"),
    ] {
        let project = Project::new(&[("bad.c", source), ("bad.o", "older")]);
        let said = messages(&mut project.command(HCC, &format!("-O2 -c bad.c {options}")), 1);
        assert!(said.contains(construct) && said.contains("bad.c:2"), "{said}");
        assert!(said.contains(source.lines().nth(1).unwrap()), "{said}");
        assert_eq!((project.read("bad.o").as_str(), project.files().len()), ("older", 2));
    }
}

#[test]
fn refuses_bad_command_lines() {
    let project =
        Project::new(&[("a.c", "int main(void) {}"), ("b.c", ""), ("loop", "@loop"), ("a.bc", "BC\u{c0}\u{de}")]);
    for (arguments, status, complaint) in [
        ("", 2, "no input files"),
        ("a.c --frobnicate", 2, "unknown option `--frobnicate`"),
        ("a.c --param nonsense=1", 2, "max-peel-times"),
        ("a.c -march=pdp11", 2, "x86-64-v3"),
        ("a.c -m32", 2, "not supported"),
        ("a.c -o", 2, "needs a value"),
        ("-c a.c b.c -o both.o", 2, "several files"),
        ("a.c -o ./a.c", 2, "also an input"),
        ("@loop", 2, "include itself"),
        ("missing.c", 1, "missing.c"),
        ("a.cpp", 1, "only C"),
        ("-c a.bc", 1, "bitcode"),
        ("a.c -fprofile-use=nowhere", 1, "nowhere"),
        ("-c a.c -o nowhere/a.o", 1, "nowhere/a.o"),
    ] {
        let said = messages(&mut project.command(HCC, arguments), status);
        assert!(said.contains(complaint), "{arguments}: {said}");
    }
    assert_eq!(project.files(), ["a.bc", "a.c", "b.c", "loop"]);
}

#[test]
fn says_how_to_get_clang() {
    let project = Project::new(&[("a.c", "")]);
    for (variable, value) in [("PATH", "/nowhere"), ("HCC_CLANG", "gcc"), ("HCC_CLANG", "/nowhere/clang")] {
        let said = messages(project.command(HCC, "-c a.c").env_remove("HCC_CLANG").env(variable, value), 1);
        assert!(said.contains("apt install clang-"), "{said}");
    }
}

#[test]
fn a_failed_or_interrupted_link_leaves_the_old_program() {
    let linker = "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\necho half > \"$2\"\nkill $PPID\nexec sleep 1\n";
    let project =
        Project::new(&[("a.c", "int f(void); int main(void) { f(); }"), ("a.out", "older"), ("linker", linker)]);
    assert!(messages(&mut project.command(HCC, "a.c"), 1).contains("undefined reference"));

    std::fs::set_permissions(project.path("linker"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut interrupted = project.command(HCC, "a.c");
    let status = interrupted.env("HCC_LINKER", "./linker").env("TMPDIR", project.path("")).status().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGTERM));
    assert_eq!(project.files(), ["a.c", "a.out", "linker"]);
    assert_eq!(project.read("a.out"), "older");
}
