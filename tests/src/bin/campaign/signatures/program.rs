//! The C source for a set of signatures.
//!
//! It is compiled twice, with `SELF` and `PEER` exchanged. Each side has a callee and a caller for every signature,
//! and calls the other side's callee. Every call runs in a process of its own, which prints the seed if it fails.

use super::types::{Sample, Types};
use proptest::test_runner::{RngAlgorithm, TestRng};

const PRELUDE: &str = "\
#include <stdarg.h>
void _exit(int);
int fork(void), wait(int *), dprintf(int, const char *, ...);
unsigned alarm(unsigned);
#define PASTE(side, name) side##name
#define NAME(side, name) PASTE(side, name)
#define CHECK(condition) if (!(condition)) _exit(1);
static void run(void (*caller)(void), const char *seed) {
  int status;
  if (!fork()) alarm(20), caller(), _exit(0);
  if (wait(&status) < 0 || status) dprintf(1, \"%s\\n\", seed);
}
";

/// The whole program for these seeds.
pub(super) fn source(seeds: &[u64], widest_vector: u32) -> String {
    let signatures: String = seeds.iter().map(|&seed| signature(seed, widest_vector)).collect();
    let runs: String = seeds.iter().map(|seed| format!("  run(caller{seed}, \"{seed}\");\n")).collect();
    format!(
        "{PRELUDE}{signatures}\nvoid NAME(SELF, _all)(void) {{\n{runs}}}\n\
         #ifdef MAIN\nvoid NAME(PEER, _all)(void);\nint main(void) {{ NAME(SELF, _all)(); NAME(PEER, _all)(); }}\n#endif\n"
    )
}

fn declare(sample: &Sample, name: &str) -> String {
    let assignments: String =
        sample.leaves.iter().map(|leaf| format!(" {} = {};", leaf.of(name), leaf.value)).collect();
    format!("  {} {name};{assignments}\n", sample.ty)
}

fn check(sample: &Sample, name: &str) -> String {
    sample.leaves.iter().map(|leaf| format!("  CHECK({} == {})\n", leaf.of(name), leaf.value)).collect()
}

fn signature(seed: u64, widest_vector: u32) -> String {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, [seed.to_le_bytes(); 4].as_flattened());
    let mut types = Types { random, id: seed, widest_vector, definitions: String::new() };
    let (bias, count) = (types.below(10), 1 + types.below(14));
    let named = if types.below(4) == 0 { 1 + types.below(count) } else { count } as usize;
    let arguments = (0..count as usize).map(|index| (types.sample(bias, index >= named), format!("a{index}")));
    let arguments: Vec<(Sample, String)> = arguments.collect();
    let result = types.sample(6, false);

    let mut params: Vec<String> =
        arguments[..named].iter().map(|(sample, name)| format!("{} {name}", sample.ty)).collect();
    let mut fetches = String::new();
    if named < arguments.len() {
        params.push("...".into());
        fetches = format!("  va_list rest;\n  va_start(rest, a{});\n", named - 1);
        fetches.extend(
            arguments[named..].iter().map(|(Sample { ty, .. }, name)| format!("  {ty} {name} = va_arg(rest, {ty});\n")),
        );
        fetches += "  va_end(rest);\n";
    }
    let head = |side: &str| format!("{} NAME({side}, _callee{seed})({})", result.ty, params.join(", "));
    let each = |line: fn(&Sample, &str) -> String| {
        arguments.iter().map(|(sample, name)| line(sample, name)).collect::<String>()
    };
    let names: Vec<&str> = arguments.iter().map(|argument| argument.1.as_str()).collect();
    format!(
        "\n{}{};\n{} {{\n{fetches}{}{}  return r;\n}}\n\
         static void caller{seed}(void) {{\n{}  {} r = NAME(PEER, _callee{seed})({});\n{}}}\n",
        types.definitions,
        head("PEER"),
        head("SELF"),
        each(check),
        declare(&result, "r"),
        each(declare),
        result.ty,
        names.join(", "),
        check(&result, "r"),
    )
}
