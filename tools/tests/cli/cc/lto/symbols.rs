//! Symbols must resolve as they do without `-flto`.

use super::{Project, says};

/// Builds by `steps` with and without `-flto`, where `hcc` stands for the compiler, and compares what is printed.
#[track_caller]
fn same_as_without(files: &[(&str, &str)], steps: &[&str], expected: &str) -> Project {
    let project = Project::new(files);
    for options in ["", "-flto", "-flto -flto-partition=max"] {
        for step in steps {
            match step.split_once(' ').unwrap() {
                ("hcc", arguments) => project.hcc(&format!("-O2 -w --verify-each {arguments} {options}")),
                (program, arguments) => project.tool(program, arguments),
            };
        }
        assert_eq!(project.run("a.out"), expected, "with `{options}`");
    }
    project
}

#[test]
fn weak_common_and_static_symbols() {
    let main = r#"#include <stdio.h>
        #define WEAK __attribute__((weak))
        WEAK int strong_later(void) { return 1; }
        WEAK int native_wins(void) { return 1; }
        WEAK int first_weak(void) { return 1; }
        WEAK const int limit = 1;
        WEAK int missing(void);
        int pool[2], shared_with_native, set_elsewhere;
        static int count;
        __attribute__((noinline)) static int own(void) { return ++count; }
        int other(void), fill(void), second_name(void), bump_shared(void);
        int main(void) {
            own(), other(), fill(), bump_shared();
            printf("%d %d %d %d %d ", strong_later(), native_wins(), first_weak(), limit, missing == 0);
            printf("%d %d %d %d %d\n", own(), second_name(), pool[1], shared_with_native, set_elsewhere);
        }"#;
    let other = "int strong_later(void) { return 2; } __attribute__((weak)) int first_weak(void) { return 2; }
        int limit = 2, pool[5000], set_elsewhere = 8;
        static int count = 10; __attribute__((noinline)) static int own(void) { return ++count; }
        int other(void) { return own(); } int second_name(void) __attribute__((alias(\"own\")));
        int fill(void) { for (int i = 0; i < 5000; i++) pool[i] = i + 5; return 0; }";
    let native =
        "int native_wins(void) { return 3; } int shared_with_native; void bump_shared(void) { shared_with_native++; }";
    let files = [("main.c", main), ("other.c", other), ("native.c", native)];
    let steps = ["gcc -fcommon -c native.c", "hcc -fcommon main.c other.c native.o"];
    same_as_without(&files, &steps, "2 3 1 2 1 2 12 6 1 8\n");
}

#[test]
fn archives_give_only_what_is_wanted() {
    let start = |name| {
        format!("int puts(const char *); __attribute__((constructor)) static void start(void) {{ puts(\"{name}\"); }}")
    };
    let main = "int printf(const char *, ...), first(void), side(void); __attribute__((weak)) int unwanted(void);
        int dead(void) { return side(); } int main(void) { printf(\"%d %d\\n\", first(), unwanted == 0); }";
    let files = [
        ("main.c", main),
        ("first.c", "int native(void); int first(void) { return native() + 1; }"),
        ("native.c", "int back(void); int native(void) { return back() + 10; }"),
        ("back.c", "int last(void); int back(void) { return last() + 100; }"),
        ("a-member-with-a-long-name.c", "int last(void) { return 1000; }"),
        ("unwanted.c", &format!("{} int unwanted(void) {{ return 0; }} int main;", start("unwanted"))),
        ("side.c", &format!("{} int side(void) {{ return 0; }}", start("side"))),
    ];
    let steps = [
        "gcc -c native.c side.c",
        "hcc -c main.c first.c back.c a-member-with-a-long-name.c unwanted.c",
        "ar rc libone.a unwanted.o a-member-with-a-long-name.o native.o first.o",
        "ar rc libtwo.a back.o",
        "ar rc libside.a side.o",
        "hcc main.o -L. -Wl,--start-group -lone -l two -Wl,--end-group -lside",
    ];
    same_as_without(&files, &steps, "side\n1111 1\n");
}

#[test]
fn an_archive_does_not_serve_the_objects_after_it() {
    let files = [
        (
            "main.c",
            "int printf(const char *, ...), outer(void), own(void); int main(void) { printf(\"%d\\n\", outer() + own()); }",
        ),
        ("outer.c", "int inner(void); int outer(void) { return inner(); }"),
        ("own.c", "int own(void) { return 10; }"),
        ("early.c", "int inner(void) { return 1; }"),
        ("late.c", "int inner(void) { return 2; }"),
    ];
    let steps = [
        "gcc -c own.c early.c late.c",
        "ar rc libearly.a own.o early.o",
        "ar rc liblate.a late.o",
        "hcc main.c libearly.a outer.c liblate.a",
    ];
    same_as_without(&files, &steps, "12\n");
}

#[test]
fn an_archive_serves_the_calls_that_compiling_adds() {
    let main = "int printf(const char *, ...); double floor(double); int main(int n, char **v) { printf(\"%g\\n\", floor(n * 1.5)); }";
    let files = [("main.c", main), ("floor.c", "double floor(double x) { return 42; }")];
    same_as_without(&files, &["hcc -c floor.c", "ar rc libown.a floor.o", "hcc main.c libown.a"], "42\n");
}

#[test]
fn excluded_archives_export_nothing() {
    let outer = "int inner(void); int outer(void) { return inner(); }";
    let project = Project::new(&[("outer.c", outer), ("inner.c", "int inner(void) { return 1; }")]);
    project.hcc("-O2 -flto -fPIC -c outer.c inner.c");
    project.tool("ar", "rc libinner.a inner.o");
    for (excluded, exported) in [("ALL", "outer\n"), ("libinner.a", "outer\n"), ("libother.a", "inner\nouter\n")] {
        project.hcc(&format!("-flto -shared outer.o libinner.a -Wl,--exclude-libs,{excluded} -o out.so"));
        assert_eq!(project.tool("nm", "-Dj --defined-only out.so"), exported);
    }
}

#[test]
fn partial_links_of_namesakes_link_together() {
    let project = Project::new(&[("main.c", "int one(void), two(void); int main(void) { return one() - two(); }")]);
    for name in ["one", "two"] {
        let shared = "static int calls; __attribute__((noinline)) static int count(void) { return ++calls; }";
        let users =
            format!("int {name}(void) {{ return count(); }} int {name}_more(void) {{ return count() + calls; }}");
        project.write("util.c", format!("{shared} {users}"));
        project.hcc(&format!("-O2 -flto -flto-partition=max -r util.c -o {name}.o"));
    }
    project.hcc("main.c one.o two.o");
    assert_eq!(project.run("a.out"), "");
}

#[test]
fn shared_libraries_see_and_are_overridden() {
    let main = r#"#include <dlfcn.h>
        #include <stdio.h>
        int flag, entry(void);
        int callback(void) { return 1; }
        int replaced(void) { return 20; }
        int looked_up(void) { return 0; }
        int main(void) { int sum = entry(); printf("%d %d %d\n", sum, flag, dlsym(0, "looked_up") != 0); }"#;
    let entry = "extern int flag; int callback(void), replaced(void), inner(void);
        int entry(void) { flag = 5; return callback() + replaced() + inner(); }";
    let inner =
        "int replaced(void) { return 90; } __attribute__((visibility(\"hidden\"))) int inner(void) { return 300; }";
    let files = [("main.c", main), ("entry.c", entry), ("inner.c", inner)];
    let steps = ["hcc -shared -fPIC entry.c inner.c -o libentry.so", "hcc main.c -L. -lentry -Wl,-rpath,$ORIGIN"];
    let project = same_as_without(&files, &steps, "321 5 0\n");
    assert!(!project.tool("nm", "libentry.so").contains("inner\n"));
    project.hcc("-O2 -flto -rdynamic main.c -L. -lentry -Wl,-rpath,$ORIGIN");
    assert_eq!(project.run("a.out"), "321 5 1\n");
}

#[test]
fn the_linker_may_wrap_require_and_collect() {
    let common = r#"#include <stdio.h>
        #define ITEM(n) __attribute__((used, section("items"))) static const int item##n = n;
        #define START(n) __attribute__((constructor)) static void start(void) { printf("%d ", n); }
    "#;
    let main = r#"ITEM(1) START(1)
        extern const int __start_items[], __stop_items[];
        extern _Thread_local int local;
        int value(void), __real_value(void), assigned(void), from_assembly(void);
        int __wrap_value(void) { return __real_value() + 1; }
        int main(void) {
            for (const int *item = __start_items; item < __stop_items; item++) printf("%d", *item);
            printf(" %d %d %d %d\n", value(), assigned(), from_assembly(), ++local);
        }"#;
    let other = "ITEM(2) START(2) _Thread_local int local = 4; int value(void) { return 6; }
        int original(void) { return 8; } int required(void) { return 0; } int target(void) { return 9; }";
    let assembly = r#"__asm__(".text\n.globl from_assembly\nfrom_assembly: jmp target");"#;
    let files =
        [("main.c", &*format!("{common}{main}")), ("other.c", &format!("{common}{other}")), ("assembly.c", assembly)];
    let link = "hcc main.c other.c assembly.c -Wl,--wrap=value,--defsym=assigned=original -u required";
    says(&same_as_without(&files, &[link], "1 2 12 7 8 9 5\n").tool("nm", "a.out"), &["T required"]);
}

#[test]
fn duplicates_name_both_files() {
    let project = Project::new(&[("main.c", "int twin = 1; int main(void) {}"), ("twin.c", "int twin = 2;")]);
    project.hcc("-flto -c main.c twin.c");
    project.refuses("-flto main.o twin.o", &["duplicate symbol `twin`", "`main.o` and `twin.o`"]);
    project.hcc("-flto main.o twin.o -z muldefs");
    project.hcc("-c twin.c");
    project.refuses("-flto twin.o main.o", &["duplicate symbol `twin`", "`twin.o` and `main.o`"]);
}
