//! What objects promise to linkers, loaders and debuggers.

use super::{Project, succeeds};

const LIBRARY: &str = r#"
#include <stdio.h>
__thread int per_thread = 10;
static __thread _Alignas(64) long zeroed[4];
int shared = 1, *const pointer = &shared;
int bump(void) { return (long)zeroed % 64 + ++per_thread + zeroed[1]++; }
__attribute__((weak)) int replaceable(void) { return 0; }
int call_replaceable(void) { return replaceable() + *pointer; }
__attribute__((visibility("hidden"))) int unseen(void) { return 3; }
__attribute__((visibility("protected"))) int guarded(void) { return unseen(); }
int other_name(void) __attribute__((alias("guarded")));
static int chosen(void) { return 4; }
static void *choose(void) { return chosen; }
int indirect(void) __attribute__((ifunc("choose")));
"#;

const PROGRAM: &str = r#"
#include <pthread.h>
#include <stdio.h>
extern __thread int per_thread;
extern int shared, __start_entries[], __stop_entries[];
int bump(void), call_replaceable(void), other_name(void), indirect(void), missing(void) __attribute__((weak));
int replaceable(void) { return 20; }
int tentative __attribute__((common));
char large[300 << 20];
__attribute__((section("entries"), used)) static int first = 5, second = 6;
__attribute__((constructor(200))) static void later(void) { printf("later "); }
__attribute__((constructor)) static void last(void) { printf("last "); }
__attribute__((constructor(101))) static void sooner(void) { printf("sooner "); }
__attribute__((destructor(101))) static void end(void) { printf("end\n"); }
__attribute__((destructor)) static void ending(void) { printf("ending "); }
static void *work(void *turns) {
  for (long turn = 1; turn < (long)turns; turn++) bump();
  long total = bump();
  return (void *)(total + per_thread);
}
int main(int argc, char **argv) {
  pthread_t threads[2];
  void *results[2];
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, (void *)(100l << i));
  for (long i = 0; i < 2; i++) pthread_join(threads[i], &results[i]);
  shared = 2, large[sizeof large - argc] = 7, tentative += large[sizeof large - 1];
  printf("%ld %ld %d ", (long)results[0], (long)results[1], per_thread);
  printf("%d %d %d %d %d ", call_replaceable(), other_name(), indirect(), !missing, tentative);
  printf("%d %d ", (int)(__stop_entries - __start_entries), __start_entries[0] + __start_entries[1]);
}
"#;

const EXPECTED: &str = "sooner later last 319 619 10 22 3 4 1 7 2 11 ending end\n";

#[test]
fn every_way_of_linking_gives_the_same_program() {
    let project = Project::new(&[("library.c", LIBRARY), ("program.c", PROGRAM)]);
    project.hcc("-O2 -fPIC -shared library.c -o library.so");
    project.hcc("-O2 -fPIC -c library.c");
    project.hcc("-O2 -g -S library.c program.c");
    let ways = [
        "-O0 program.c library.c",
        "-O2 -no-pie program.c library.o",
        "-O2 -fPIC -pie program.c library.o",
        "-O2 -static program.c library.c",
        "-O2 program.c ./library.so",
        "program.s library.s",
    ];
    for way in ways {
        project.hcc(&format!("{way} -pthread -Wl,--fatal-warnings -o program"));
        assert_eq!(project.run("program"), EXPECTED, "with {way}");
    }
    let headers = succeeds(&mut project.command("readelf", "--wide --segments --dynamic library.so"));
    assert!(!headers.contains("RWE") && !headers.contains("TEXTREL"), "{headers}");
}

#[test]
fn a_library_can_be_loaded_late_and_hides_what_it_should() {
    let loader = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
          for (int turn = 0; turn < 2; turn++) {
            void *library = dlopen("./library.so", RTLD_NOW);
            int (*bump)(void) = dlsym(library, "bump"), total = bump();
            total += bump();
            printf("%d %d %d ", total, *(int *)dlsym(library, "per_thread"), !dlsym(library, "unseen"));
            dlclose(library);
          }
        }"#;
    let project = Project::new(&[("library.c", LIBRARY), ("loader.c", loader)]);
    project.hcc("-O2 -fPIC -shared library.c -o library.so");
    project.hcc("-O2 loader.c -ldl -o loader");
    assert_eq!(project.run("loader"), "24 12 1 24 12 1 ");
}

/// Each frame has a different shape: a leaf, a variable size, an extra alignment, saved registers, a callback.
const DEEP: &str = "#include <stdlib.h>
#define KEEP __attribute__((noinline, disable_tail_calls))
volatile int sink;
KEEP static int leaf(int *p) {
  return *(volatile int *)0 + *p;
}
KEEP static int sized(int n) {
  int cells[n];
  cells[sink] = n;
  return leaf(cells) + cells[1];
}
KEEP int aligned(int n) {
  _Alignas(128) volatile int cell = n;
  return sized(cell) + cell;
}
KEEP int compare(const void *a, const void *b) {
  int x = sink, y = sink, z = sink;
  if (x) return y;
  return aligned(*(const int *)a) * x + y * z + *(const int *)b;
}
int main(void) {
  int numbers[] = {3, 2};
  qsort(numbers, 2, sizeof(int), compare);
  return numbers[0];
}
";

#[test]
fn gdb_shows_names_lines_and_whole_backtraces() {
    let project = Project::new(&[("deep.c", DEEP)]);
    let frames = [("leaf", 5), ("sized", 10), ("aligned", 14), ("compare", 19), ("main", 23)];
    project.hcc("-O2 -g -S deep.c");
    for options in ["-O0 -g deep.c", "-O2 -g deep.c", "deep.s", "-O2 deep.c"] {
        project.hcc(&format!("{options} -w -o deep"));
        let trace = succeeds(&mut project.command("gdb", "-nx -batch -ex run -ex backtrace ./deep"));
        let mut lines = trace.lines().filter(|line| line.starts_with('#'));
        for (name, line) in frames {
            let place = if options == "-O2 deep.c" { String::new() } else { format!(" at deep.c:{line}") };
            assert!(
                lines.any(|frame| frame.contains(&format!(" {name} (){place}"))),
                "{name} with {options}:\n{trace}"
            );
        }
    }
    project.hcc("-O0 -g -w deep.c -o deep");
    let mut gdb = project.command("gdb", "-nx -batch ./deep");
    let steps = succeeds(gdb.args(["-ex", "break deep.c:17", "-ex", "run", "-ex", "next"]));
    assert!(steps.contains("17\t  int x") && steps.contains("18\t  if (x)"), "{steps}");
}
