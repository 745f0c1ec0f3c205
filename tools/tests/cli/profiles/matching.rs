//! Which functions a profile is attached to.

use super::{HCC, Shown, programs};
use crate::sandbox::Sandbox;
use std::fs;

const WORK: &str = "hist<0: 1, 1: 2, 6: 1, 15: 1, 16..31: 2, 32..63: 1, 64..127: 1, 524288..: 1; mod 32";

fn trained(options: &str) -> Sandbox {
    let sandbox = programs();
    sandbox.tool(HCC, &format!("-fprofile-generate=counts -o program {options}")).success();
    sandbox.tool("./program", "");
    sandbox
}

/// The messages, and the module with its profile.
#[track_caller]
fn attached(sandbox: &Sandbox, source: &str) -> (String, String) {
    let warnings = sandbox.tool(HCC, &format!("-O0 -fprofile-use=counts --emit=hir -o out.hir {source}")).messages(0);
    (warnings, sandbox.read("out.hir"))
}

#[test]
fn a_profile_serves_any_level_and_any_spelling_of_the_path() {
    let sandbox = trained("-O3 ./by-hand.c");
    fs::create_dir(sandbox.path("moved")).unwrap();
    std::os::unix::fs::symlink("by-hand.c", sandbox.path("link.c")).unwrap();
    fs::copy(sandbox.path("work.h"), sandbox.path("moved/work.h")).unwrap();
    sandbox.write("moved/by-hand.c", format!("\n\n{}", sandbox.read("by-hand.c")));
    for source in
        ["by-hand.c", "moved/../by-hand.c", sandbox.path("by-hand.c").to_str().unwrap(), "link.c", "moved/by-hand.c"]
    {
        let (warnings, module) = attached(&sandbox, source);
        assert_eq!(warnings, "");
        for expected in [
            WORK,
            "hist<10: 1>",
            "count(10)",
            "weights = [524490, 10]",
            "top<8: 3, 20: 1; of 4>",
            "top<0: 3, 1: 1; of 4>",
        ] {
            assert!(module.contains(expected), "no `{expected}` for {source} in\n{module}");
        }
    }
}

#[test]
fn static_functions_of_one_name_stay_apart() {
    let sandbox = trained("linked.c library.c");
    assert!(attached(&sandbox, "linked.c").1.contains("hist<2: 1;"));
    assert!(attached(&sandbox, "library.c").1.contains("hist<5: 1;"));
}

#[test]
fn a_changed_loop_gets_a_warning_and_no_histogram() {
    let sandbox = trained("by-hand.c");
    sandbox.write("work.h", sandbox.read("work.h").replace("sink = i;", "if (i & 1) sink = i;"));
    let (warnings, module) = attached(&sandbox, "by-hand.c");
    for expected in ["work.h:4: warning: @work has changed since", "with 0 of 1 loops", "2 of 3 functions in full"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert!(!module.contains(WORK) && module.contains("hist<10: 1>"), "{module}");
}

/// A function with a nest and two loops that look alike, which run 3 by 5, 7 and 9 times.
const LOOPS: &str = "static volatile int sink, n = 1;
    static void loops(int a, int b, int c, int d) {
      /* start */
      for (int i = 0; i < a; i++) { /* outer */ for (int k = 0; k < b; k++) sink = i * k; }
      for (int i = 0; i < c; i++) sink = i;
      for (int i = 0; i < d; i++) sink = i;
    }
    int main(void) { loops(3 * n, 5 * n, 7 * n, 9 * n); return 0; }";

#[test]
fn unchanged_loops_of_a_changed_function_keep_their_histograms() {
    let sandbox = Sandbox::with("loops.c", LOOPS);
    sandbox.tool(HCC, "-fprofile-generate=counts -o program loops.c").success();
    sandbox.tool("./program", "").success();
    for (mark, edit, kept, said) in [
        ("/* start */", "\nif (sink < 0) return; while (n > 5) n /= 3;\n", &[3, 5, 7, 9][..], "with 4 of 4 loops"),
        ("/* outer */", "if (n > 1) sink++;", &[5, 7, 9], "with 3 of 4 loops"),
        // Now nothing tells which of the three are the old two.
        ("/* start */", "for (int i = 0; i < b; i++) sink = i;", &[3, 5], "with 2 of 4 loops"),
        ("loops(", "renamed(", &[], "1 of 2 functions in full"),
    ] {
        sandbox.write("loops.c", LOOPS.replace(mark, edit));
        let (warnings, module) = attached(&sandbox, "loops.c");
        let counts = module.split("hist<").skip(1).map(|rest| rest.split(':').next().unwrap().parse().unwrap());
        assert_eq!(counts.collect::<Vec<u32>>(), kept, "{edit}\n{warnings}{module}");
        assert!(warnings.contains(said) && warnings.contains("% of what ran in "), "{edit}\n{warnings}");
        assert_eq!(module.contains("weights = [15, 3]"), kept.contains(&5), "{module}");
        sandbox.tool(HCC, "-O3 --verify-each -fprofile-use=counts -o edited loops.c").success();
        sandbox.tool("./edited", "").success();
    }
}

#[test]
fn a_profile_that_matches_nothing_gets_a_warning() {
    let (warnings, module) = attached(&trained("by-hand.c"), "library.c");
    assert!(warnings.contains("warning: the profile matches no function of"), "{warnings}");
    assert!(!module.contains("count("), "{module}");
}

#[test]
fn without_loop_profiling_there_are_only_edge_counts() {
    let sandbox = trained("-fno-profile-loops by-hand.c");
    let shown = Shown::of(&sandbox, "counts");
    assert_eq!(shown.function("work")["loops"], serde_json::json!([]));
    assert_eq!(shown.function("work")["loops_without_histogram"][0]["iterations"], 524_490);
    let (_, module) = attached(&sandbox, "by-hand.c");
    assert!(module.contains("weights = [524490, 10]") && !module.contains("hist<"), "{module}");
}
