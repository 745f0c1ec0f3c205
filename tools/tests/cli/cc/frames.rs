//! Stack frames, and functions that a profile splits in two.

use super::{Project, succeeds};
use std::os::unix::process::ExitStatusExt;

/// Runs one function on a stack of 64 KiB, below which lie a guard page and then other memory.
const SMALL_STACK: &str = r#"
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#define KEEP __attribute__((noinline))
char *volatile last;
volatile int bytes = 200000;
KEEP static void use(char *p, int n) { last = p; *last = n; }
__attribute__((always_inline)) static void inlined(int n) { char cells[20000]; use(cells, n); }
KEEP static void scopes(void) {
  char outer[300];
  use(outer, 7);
  for (int n = 0; n < bytes / 100000; n++) {
    { char first[40000]; use(first, 1); }
    { _Alignas(64) char second[10000]; use(second, 2); inlined(3); putchar('0' + second[0]); }
    inlined(4);
  }
  putchar('0' + outer[0]);
}
KEEP static void fixed(void) { char cells[200000]; use(cells, 1); }
KEEP static void varying(void) { char cells[bytes]; use(cells, 1); }
int main(int argc, char **argv) {
  static ucontext_t here, there;
  char *memory = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + (1 << 19) - 4096, 4096, PROT_NONE);
  getcontext(&there);
  there.uc_stack = (stack_t){.ss_sp = memory + (1 << 19), .ss_size = 1 << 16};
  there.uc_link = &here;
  makecontext(&there, *argv[1] == 's' ? scopes : *argv[1] == 'f' ? fixed : varying, 0);
  return swapcontext(&here, &there);
}
"#;

#[test]
fn scopes_share_their_slots_and_no_frame_skips_the_guard_page() {
    const SIGSEGV: i32 = 11;
    let project = Project::new(&[("small.c", SMALL_STACK)]);
    project.hcc("-O2 small.c -o probed");
    project.hcc("-O2 -fno-stack-clash-protection small.c -o unprobed");
    assert_eq!(succeeds(&mut project.command(project.path("probed"), "scopes")), "227");
    for function in ["fixed", "varying"] {
        let signal = |program| project.command(project.path(program), function).status().unwrap().signal();
        assert_eq!([signal("probed"), signal("unprobed")], [Some(SIGSEGV), None], "{function}");
    }
}

const UNTRAINED: &str = r#"#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) int work(int n, int mode) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    switch (i % 5 + mode) {
      case 0: sum += rand() % 2 * 0; break;
      case 1: sum += 3; break;
      case 2: sum ^= i; break;
      case 3: sum -= i / 7; break;
      case 4: sum *= 3; break;
      case 5: printf("%d %d ", sum / 10, i); printf("%d %d\n", i % 3, n); sum++; break;
      case 6: abort();
    }
    sum &= 0xffff;
  }
  return sum;
}
int main(int argc, char **argv) {
  printf("%d\n", work(argc > 1 ? 10 : 100000, argc - 1));
}
"#;

#[test]
fn code_that_training_never_ran_goes_apart_and_still_unwinds() {
    let project = Project::new(&[("split.c", UNTRAINED)]);
    let run = |arguments| succeeds(&mut project.command(project.path("split"), arguments));
    project.hcc("-O0 split.c -o split");
    let expected = [run(""), run("cold")];
    project.hcc("-O2 -fprofile-generate=profile split.c -o split");
    run("");
    project.hcc("-O2 -g -fprofile-use=profile -S split.c");
    let listing = project.read("split.s");
    assert!([".text.hot", "work.cold:", ".text.sorted."].iter().all(|text| listing.contains(text)), "{listing}");
    for options in ["-O2 -g -fprofile-use=profile split.c", "split.s"] {
        project.hcc(&format!("{options} -o split"));
        assert_eq!([run(""), run("cold")], expected);
        let trace = succeeds(&mut project.command("gdb", "-nx -batch -ex run -ex backtrace --args ./split a b"));
        let mut frames = trace.lines().filter(|line| line.starts_with('#'));
        let found = ["split.c:13", "split.c:20"].map(|place| frames.any(|frame| frame.ends_with(place)));
        assert_eq!(found, [true; 2], "{options}:\n{trace}");
    }
}
