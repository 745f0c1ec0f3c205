//! Seeing what happened: diffs, the page of passes, graphs, and how the tools behave in a shell.

mod changes;
mod completions;
mod graphs;
mod page;
mod terminal;

use crate::sandbox::Sandbox;

const HCC: &str = env!("CARGO_BIN_EXE_hcc");
const HPROF: &str = env!("CARGO_BIN_EXE_hprof");

/// `@main` calls `@count` ten times, with 1 and 3 in turn.
const PROGRAM: &str = "\
func @count(%n: i32) -> i32 internal {
  %unused = mul %n, 99
  %total = for %i = 0 to %n carry(%sum = 0 : i32) {
    %next = add %sum, %i
    yield %next
  }
  return %total
}

func @main() -> i32 {
  for %round = 0 : i32 to 10 {
    %bit = and %round, 1
    %two = shl %bit, 1
    %n = add %two, 1
    %ignored = call @count(%n)
  }
  return 0
}

func @idle() internal {
  return
}
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("a.hir", PROGRAM);
    sandbox.write("a.c", "int main(void) { int kept = 0; return kept; }\n");
    sandbox
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}
