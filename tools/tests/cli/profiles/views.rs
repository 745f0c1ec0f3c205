//! `hprof flat`, `graph`, `paths`, `diff`, and `merge` with weights.

use super::{HCC, HPROF, Shown, programs};
use crate::sandbox::Sandbox;
use hopt_ir::profile::{BlockProfile, CallProfile, FunctionProfile, Profile, SiteProfile, ValueProfile};

/// A function of one block. Its caller's arcs therefore have as many calls as it has entries, for each mention.
fn function(name: &str, entries: u64, instructions: u32, callees: &[&str]) -> FunctionProfile {
    let (mut function, mut block) = (FunctionProfile::default(), BlockProfile::default());
    (block.instructions, block.is_open) = (instructions, true);
    block.calls = callees.iter().map(|&callee| CallProfile::new(callee.into(), 0)).collect();
    (function.name, function.unit, function.entries, function.blocks) =
        (name.into(), "a.c".into(), entries, vec![block]);
    function
}

/// The output for `functions`, with single spaces and without places.
fn listed(functions: Vec<FunctionProfile>, command: &str) -> String {
    let mut profile = Profile::default();
    profile.functions = functions;
    let text = Sandbox::with("p.hprof", profile.to_bytes()).tool(HPROF, &format!("{command} p.hprof")).success();
    squeezed(&text.replace(" (a.c)", ""))
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[test]
fn callers_share_a_callee_by_their_calls() {
    let functions = || {
        vec![
            function("main", 1, 100, &["one", "three", "puts"]),
            function("one", 1, 50, &["leaf"]),
            function("three", 1, 50, &["leaf", "leaf", "leaf"]),
            function("leaf", 4, 200, &[]),
        ]
    };
    let flat = "80.0% 80.0% 800 4 200.0 80.0% leaf\n10.0% 90.0% 100 1 100.0 100.0% main\n... and 2 more";
    assert_has(&listed(functions(), "flat --top=2"), &["1000 instructions", flat]);
    let main =
        "1/1 <an unknown caller>\n100.0% 100 900 1 main\n50 600 1/1 three\n50 200 1/1 one\n1 puts <no profile>\n";
    assert_has(&listed(functions(), "graph"), &[main, "600 0 3/4 three\n200 0 1/4 one\n80.0% 800 0 4 leaf\n"]);
    assert!(!listed(functions(), "graph --function=leaf").contains("main"));
}

#[test]
fn recursion_counts_once() {
    let sandbox = Sandbox::with(
        "r.c",
        "static volatile int sink; static int odd(int);
         static int leaf(int n) { return sink = n; }
         static int even(int n) { return n == 0 ? leaf(1) : 1 + odd(n - 1); }
         static int odd(int n) { return n == 0 ? leaf(0) : 1 + even(n - 1); }
         static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
         int main(void) { sink = even(10) + even(7) + fib(5); return 0; }",
    );
    sandbox.tool(HCC, "-O2 -fprofile-generate=counts r.c").success();
    sandbox.tool("./a.out", "").success();
    let graph = squeezed(&sandbox.tool(HPROF, "graph counts").success());
    assert_has(&graph, &[" 2 <cycle 1 as a whole>", "\n9/9 odd (r.c:4) <cycle 1>\n", "\n14/15 fib (r.c:5)\n"]);
    let main = graph.lines().find(|line| line.ends_with(" 1 main (r.c:6)")).unwrap();
    let parts = main.split(' ').skip(1).take(2).map(|cost| cost.parse::<u64>().unwrap());
    assert!(graph.starts_with(&format!("{} instructions", parts.sum::<u64>())), "{graph}");
    sandbox.tool(HPROF, "graph --function=none counts").failure(1, &["no function called `none` ran"]);
}

#[test]
fn indirect_calls_follow_their_recorded_targets() {
    let (mut main, target) = (function("main", 4, 25, &[""]), function("target", 3, 100, &[]));
    let mut site = SiteProfile::new(SiteProfile::TARGET.into(), 0, 0);
    for key in [target.key(), target.key(), target.key(), 0] {
        ValueProfile::record(&mut site.counters, key as i64);
    }
    (main.blocks[0].calls[0].site, main.sites) = (Some(0), vec![site]);
    let expected = "100.0% 100 300 4 main\n300 0 3/3 target\n1 <through a pointer>\n";
    assert_has(&listed(vec![main.clone(), target.clone()], "graph"), &[expected]);
    assert_has(&listed(vec![main, target], "show"), &["target 3 75.0%"]);
}

/// Records `short` and `long`, the two runs of shapes.c.
pub(super) fn two_runs(options: &str) -> Sandbox {
    let sandbox = programs();
    sandbox.tool(HCC, &format!("-fprofile-generate=counts {options} shapes.c")).success();
    for (name, argument) in [("short", ""), ("long", "x")] {
        sandbox.tool("./a.out", argument).success();
        std::fs::rename(sandbox.path("counts"), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn weights_scale_what_is_merged() {
    let sandbox = two_runs("");
    sandbox.tool(HPROF, "merge -o all.hprof --weights=3,0.5 short long").success();
    assert_eq!(Shown::of(&sandbox, "all.hprof").counts("row"), [(2, 150), (6, 150), (12, 50)]);
    sandbox.tool(HPROF, "merge -o all.hprof --weights=3 short long").failure(2, &["a number for each profile"]);
    sandbox.tool(HPROF, "merge -o all.hprof --weights=1,nan short long").failure(2, &["a positive number"]);
}

#[test]
fn a_diff_shows_shapes_and_branches_but_not_scale() {
    let sandbox = two_runs("");
    let diff = squeezed(&sandbox.tool(HPROF, "diff short long").success());
    let shape = "shapes.c:14: loop in row: 100% of the entries moved; the mean was about 4.0, and is 12.0";
    let branch = "only A took:\n99.5% -> 0.0% clamp (shapes.c:4): the branch from line 5 to line 9";
    assert_has(&diff, &[shape, "14 | for (int k", "2 A 50.0% ########## B 0.0%\n", branch]);
    assert!(!diff.contains("loop in main"), "{diff}");

    sandbox.tool(HPROF, "merge -o more.hprof --weights=7 short").success();
    assert_has(&sandbox.tool(HPROF, "diff short more.hprof").success(), &["differs in more than scale"]);

    sandbox.write("shapes.c", sandbox.read("shapes.c").replace("int sign) {", "int sign) { if (sink > 99) return;"));
    sandbox.tool(HCC, "-fprofile-generate=edited shapes.c").success();
    sandbox.tool("./a.out", "x").success();
    assert_has(
        &sandbox.tool(HPROF, "diff short edited").success(),
        &[shape, "row (shapes.c:13): 1 of its 1 loops match"],
    );
}

#[test]
fn paths_are_ranked_and_compared() {
    let sandbox = two_runs("-fprofile-paths");
    let paths = squeezed(&sandbox.tool(HPROF, "paths short").success());
    let runs =
        |lines: &str| paths.lines().find(|line| line.contains("clamp") && line.contains(lines))?.split(' ').nth(1);
    assert_eq!([runs("lines 5, 9"), runs("lines 5-")], [Some("398"), Some("2")], "{paths}");
    let diff = squeezed(&sandbox.tool(HPROF, "diff short long").success());
    assert_has(&diff, &["only A took:\n99.5% -> 0.0% clamp (shapes.c:4) #", "0.5% -> 100.0% clamp (shapes.c:4) #"]);
    assert_eq!(Shown::of(&sandbox, "long").function("clamp")["paths"][0]["count"], 1200);
}

#[test]
fn runs_with_the_same_edges_differ_in_their_paths() {
    let sandbox = programs();
    sandbox.tool(HCC, "-fprofile-generate=counts -fprofile-paths survey.c").success();
    sandbox.tool("./a.out", "").success();
    std::fs::rename(sandbox.path("counts"), sandbox.path("first")).unwrap();
    sandbox.tool("./a.out", "x").success();
    let diff = squeezed(&sandbox.tool(HPROF, "diff first counts").success());
    assert_has(&diff, &["7.4% -> 0.0% route", "0.0% -> 7.4% route", "33.3% -> 40.7% route", "22.2% -> 14.8% route"]);
}

#[test]
fn every_view_opens_a_profile_of_version_1() {
    let sandbox = Sandbox::with("old.hprof", include_bytes!("../../../../ir/src/profile/format/version-1.hprof"));
    assert_has(&sandbox.tool(HPROF, "flat old.hprof").success(), &["each of its blocks counts as one"]);
    for command in ["graph", "paths", "diff old.hprof", "report -o -"] {
        assert_ne!(sandbox.tool(HPROF, &format!("{command} old.hprof")).success(), "");
    }
}
