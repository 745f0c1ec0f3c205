//! What is decided for the whole program. Each function gets a partition of its own, so no decision is a local one.

use super::{Project, says};

const APART: &str = "-O3 -flto -flto-partition=max --verify-each main.c library.c -o program";

#[test]
fn facts_cross_partitions() {
    let library = "#define APART __attribute__((noinline))
        int scale = 3, last_seen, changing = 1, unused_table[100] = {1};
        int unused(void) { return unused_table[1]; }
        APART int square(int x) { return x * x; }
        APART int divide(int x, int by) { return x / by; }
        APART void change(void) { changing++; }
        APART int apply(int (*f)(int), int x) { return f(x) + f(x + 1); }
        int small(int x) { last_seen = x; return x * scale; }";
    let main = r#"#include <stdio.h>
        extern int changing;
        int square(int), divide(int, int), small(int), apply(int (*)(int), int);
        void change(void);
        __attribute__((noinline)) int fourth(int x) { return square(square(x)); }
        __attribute__((noinline)) int share(int x, int by) { return divide(x, by); }
        static int next(int x) { return x + 1; }
        int main(int n, char **v) {
            int before = changing;
            fourth(n + 7), change();
            printf("%d %d %d ", before, changing, small(n) + small(fourth(n + 1)));
            printf("%d %d %d\n", share(70 * n, 7) + share(7 * n, 7), apply(next, n), apply(square, n));
        }"#;
    let project = Project::new(&[("main.c", main), ("library.c", library)]);
    let expected = [
        "@unused of library.c is removed",
        "@unused_table of library.c is removed",
        "@square of library.c is internalized",
        "@main of main.c stays global",
        "@scale of library.c is never written",
        "@last_seen of library.c is never read",
        "@fourth of main.c is noread, nowrite, willreturn",
        "@divide of library.c has constant arguments: parameter 2 = 7",
        "imports @small of library.c to inline it",
        "inlined @small",
        "clones @apply for parameter 1 = @next",
        "does not import @change for @main: it cannot be inlined",
    ];
    says(&project.explained(APART), &expected);
    assert_eq!(project.run("program"), "1 2 51 11 5 5\n");
    let symbols = project.tool("nm", "program");
    assert!(["unused", "small", "last_seen"].iter().all(|name| !symbols.contains(name)), "{symbols}");
    let code = |function| project.tool("objdump", &format!("--disassemble={function} program"));
    assert!(code("divide").contains("imul") && !code("divide").contains("idiv"));
    assert_eq!(code("main").matches("<fourth>").count(), 1);
    says(&code("main"), &["<apply.constprop."]);
}

#[test]
fn profiles_cross_partitions() {
    let library = "void bump(int *p, int n) {
            for (int i = 0; i < n && p[i] >= 0; i++) p[i] += i + 1;
        }
        static int triple(int x) { return 3 * x; }
        int (*volatile hook)(int) = triple;";
    let main = r#"#include <stdio.h>
        void bump(int *, int);
        extern int (*volatile hook)(int);
        int cells[64], sum;
        int main(void) {
            for (int round = 0; round < 9000; round++) bump(cells, round % 100 ? 1 + round % 2 : 40), sum += hook(round & 1);
            printf("%d %d\n", cells[0], sum);
        }"#;
    let project = Project::new(&[("main.c", main), ("library.c", library)]);
    project.hcc(&format!("{APART} -fprofile-generate=runs"));
    project.run("program");
    let remarks = project.explained(&format!("{APART} -fprofile-use=runs"));
    says(
        &remarks,
        &[
            "imports @bump",
            "library.c:2:13: applied: peel-hist in @main",
            "may be promoted to @triple",
            "inlined @triple",
        ],
    );
    assert_eq!(project.run("program"), "9000 13500\n");
}

#[test]
fn units_keep_their_options() {
    let sum = |name| format!("\nint {name}(int *p, int n) {{ int s = 0; while (n--) s += *p++; return s; }}");
    let main = "int wide(int *, int), plain(int *, int), a[99]; int main(int n, char **v) { return wide(a, n) + plain(a, n); }";
    let project = Project::new(&[("wide.c", &sum("wide")), ("plain.c", &sum("plain")), ("main.c", main)]);
    project.hcc("-O3 -march=x86-64-v3 -flto -c wide.c");
    project.hcc("-O2 -g -flto -c plain.c main.c");
    project.hcc("main.o wide.o plain.o -o program");
    let code = |function| project.tool("objdump", &format!("-l --disassemble={function} program"));
    assert!(code("wide").contains("ymm") && !code("main").contains("ymm"));
    says(&code("main"), &["main.c:1", &format!("{}:2", project.path("plain.c").display())]);
    project.hcc("main.o wide.o plain.o -fno-tree-vectorize -o program");
    assert!(!code("wide").contains("ymm"));
}

#[test]
fn the_language_survives_partitioning() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/language");
    let project = Project::new(&[]);
    for name in ["calls", "control", "library", "symbols", "threads"] {
        let printed = ["-O0", "-O2 -flto -flto-partition=max"].map(|options| {
            super::succeeds(project.command(super::HCC, options).args([
                "-w",
                "-pthread",
                &format!("{directory}/{name}.c"),
            ]));
            project.run("a.out")
        });
        assert_eq!(printed[0], printed[1], "{name}");
    }
}
