//! What build systems expect of `CC`.

use super::{HCC, Project, messages, succeeds};
use std::fs::File;

const MAIN: (&str, &str) =
    ("main.c", "#include <stdio.h>\n#include \"part.h\"\nint main(void) { printf(\"%d\\n\", part(20)); }\n");
const HEADER: (&str, &str) = ("part.h", "int part(int);\n");
const PART: (&str, &str) =
    ("lib/part.c", "_Thread_local int calls = 1;\nint part(int n) { return 2 * n + ++calls; }\n");

#[test]
fn links_inputs_of_every_kind() {
    let project = Project::new(&[
        (
            "main.c",
            "int a(void), b(void), c(void), d(void), e(void);\nint main(void) { return a() + b() + c() + d() + e() - 15; }",
        ),
        ("a.ll", "define i32 @a() {\n  ret i32 1\n}\n"),
        ("b.hir", "func @b() -> i32 {\n  return 2\n}\n"),
        ("c.s", ".globl c\nc: movl $3, %eax\n ret\n"),
        ("d.S", ".globl d\nd: movl $FOUR, %eax\n ret\n"),
        ("e.txt", "int e(void) { return 5; }"),
        ("the arguments", "a.ll 'b.hir'\nc.s -x c e.txt -x none"),
    ]);
    succeeds(project.command(HCC, "-Os -DFOUR=4 -Wa,--noexecstack main.c").args(["@the arguments", "d.S"]));
    project.run("a.out");
}

#[test]
fn builds_and_uses_libraries() {
    let project = Project::new(&[MAIN, HEADER, PART]);
    project.hcc("-O2 -fPIC -c main.c lib/part.c");
    succeeds(&mut project.command("ar", "rcs libarchive.a part.o"));
    project.hcc("-shared lib/part.c -Wl,-soname,libshared.so -o libshared.so");
    for options in
        ["libarchive.a", "-static -pthread -L . -larchive", "-L. -lshared -Wl,-rpath,$ORIGIN", "-no-pie part.o"]
    {
        project.hcc(&format!("main.o {options} -o program"));
        assert_eq!(project.run("program"), "42\n", "{options}");
    }
}

#[test]
fn every_form_of_output_can_be_compiled_further() {
    let project = Project::new(&[MAIN, HEADER, PART]);
    for (options, file) in
        [("-S", "main.s"), ("-S -emit-llvm", "main.ll"), ("--emit=hir", "main.hir"), ("-E -o main.i", "main.i")]
    {
        project.hcc(&format!("-O2 {options} main.c"));
        project.hcc(&format!("{file} lib/part.c"));
        assert_eq!(project.run("a.out"), "42\n", "{options}");
    }
}

#[test]
fn reads_and_writes_the_standard_streams() {
    let project = Project::new(&[PART]);
    let source = || File::open(project.path(PART.0)).unwrap();
    assert!(succeeds(project.command(HCC, "-x c - -S -o -").stdin(source())).contains("part:"));
    assert!(succeeds(project.command(HCC, "-E -Dcalls=count -").stdin(source())).contains("++count"));
    project.hcc("-c lib/part.c -o /dev/null");
    project.hcc("-fsyntax-only lib/part.c");
    assert_eq!(project.files(), ["lib"]);
}

#[test]
fn writes_dependencies_for_make() {
    let project = Project::new(&[MAIN, HEADER, PART]);
    assert_eq!(project.hcc("-MM main.c"), "main.o: main.c part.h\n");
    project.hcc("-MMD -c main.c -o lib/other.o");
    assert_eq!(project.read("lib/other.d"), "lib/other.o: main.c part.h\n");
    project.hcc("-MT goal -MMD -MP -MF deps -c main.c");
    assert!(project.read("deps").starts_with("goal: main.c part.h\n") && project.read("deps").contains("part.h:"));
    project.hcc("-Wp,-MD,all -c main.c");
    assert!(project.read("all").starts_with("main.o: main.c") && project.read("all").contains("stdio.h"));
}

#[test]
fn answers_the_questions_of_configure() {
    let project = Project::new(&[]);
    assert!(project.hcc("--version").starts_with("hcc "));
    assert!(messages(&mut project.command(HCC, "-v"), 0).starts_with("hcc "));
    assert!(project.hcc("--help").contains("-fprofile-use"));
    assert!(project.hcc("-dumpmachine").starts_with("x86_64"));
    assert!(project.hcc("-dumpversion").starts_with(|first: char| first.is_ascii_digit()));
    assert!(project.hcc("-print-search-dirs").contains("libraries:"));
    assert!(project.hcc("-Wl,--version").contains("ld"));
}

#[test]
fn options_reach_the_preprocessor() {
    let project = Project::new(&[]);
    for (options, name, is_defined) in [
        ("-O0", "__OPTIMIZE__", false),
        ("-O3", "__OPTIMIZE__", true),
        ("-march=haswell", "__AVX2__", true),
        ("-march=x86-64-v3 -mno-avx", "__FMA__", false),
        ("-Ofast", "__FAST_MATH__", true),
        ("-fPIC", "__PIE__", false),
        ("-std=c99", "__STRICT_ANSI__", true),
    ] {
        let macros = project.hcc(&format!("{options} -dM -E -x c /dev/null"));
        assert_eq!(macros.contains(&format!("#define {name} ")), is_defined, "{options}");
    }
}

#[test]
fn old_c_gets_warnings_unless_errors_are_asked_for() {
    let project = Project::new(&[("old.c", "main() { exit(twice(0)); }\ntwice(n) { return 2 * n; }\n")]);
    assert!(messages(&mut project.command(HCC, "old.c"), 0).contains("warning: "));
    project.run("a.out");
    for strict in ["-Werror", "-Werror=implicit-function-declaration"] {
        messages(&mut project.command(HCC, &format!("{strict} old.c")), 1);
    }
}

#[test]
fn language_options_hold_the_optimizer_back() {
    let source = "__attribute__((noinline)) int grows(int n) { return n + 1 > n; }
        __attribute__((noinline)) int pun(int *i, float *f) { *i = 1; *f = 0; return *i; }
        int main(int argc, char **argv) { int cell; return grows(2147483646 + argc) + pun(&cell, (float *)&cell); }";
    let project = Project::new(&[("main.c", source)]);
    project.hcc("-O3 -fwrapv -fno-strict-aliasing main.c");
    project.run("a.out");
}

#[test]
fn a_profile_changes_what_is_done_to_a_loop() {
    let source = "volatile int three = 3, sink;
        __attribute__((noinline)) void kernel(int n) {
          for (int i = 0; i < n; i++) sink += i;
        }
        int main(void) { for (int i = 0; i < 100000; i++) kernel(three); return sink != 300000; }";
    let project = Project::new(&[("main.c", source)]);
    project.hcc("-O0 -fprofile-generate=runs -fprofile-update=atomic main.c");
    project.run("a.out");
    let applied = |options: &str| {
        let said =
            messages(&mut project.command(HCC, &format!("-O3 -fprofile-use=runs -fopt-info main.c {options}")), 0);
        project.run("a.out");
        said.lines().filter(|line| line.starts_with("main.c:3:") && line.contains("-hist")).count()
    };
    assert!(applied("-fsave-optimization-record=record.json") > 0);
    assert!(project.read("record.json").contains("\"kernel\""));
    assert_eq!(applied("-fno-use-histograms-in-peeling -fno-version-loops-using-histograms"), 0);
}

#[test]
fn keeps_the_forms_between_source_and_output() {
    let project = Project::new(&[MAIN, HEADER, PART]);
    project.hcc("-O2 -save-temps=cwd -c main.c -o lib/first.o");
    assert_eq!(project.files(), ["lib", "main.c", "main.clang.ll", "main.hir", "main.i", "main.s", "part.h"]);
    project.hcc("-O2 -save-temps lib/first.o lib/part.c -o lib/program");
    for [main, part] in [["main.i", "part.o"], ["main.clang.ll", "part.s"], ["main.hir", "part.i"]] {
        project.hcc(&format!("{main} lib/{part}"));
        assert_eq!(project.run("a.out"), "42\n", "{main} {part}");
    }
    let refusal = messages(&mut project.command(HCC, "-save-temps main.c main.s"), 2);
    assert!(refusal.contains("`main.s` is also an input"), "{refusal}");
}

#[test]
fn a_prefix_map_takes_the_directory_out_of_the_output() {
    let project = Project::new(&[
        ("main.c", "#include \"name.h\"\nint main(void) { return name()[1]; }"),
        ("name.h", "__attribute__((noinline)) const char *name(void) { return __FILE__; }"),
    ]);
    let directory = project.path("").canonicalize().unwrap().display().to_string();
    for options in ["-c", "-S", "-flto"] {
        project.hcc(&format!("-O2 -g {options} -ffile-prefix-map={directory}=/mapped {directory}/main.c -o out"));
        let written = String::from_utf8_lossy(&std::fs::read(project.path("out")).unwrap()).into_owned();
        assert!(written.contains("/mapped") && !written.contains(&directory), "{options}");
    }
}
