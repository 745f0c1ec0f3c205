//! `--print-changed` and `--remarks=json`.

use super::{HCC, HPROF, sandbox, words};
use crate::sandbox::{HOPT, HRUN};
use serde_json::Value;

#[test]
fn a_change_is_a_unified_diff() {
    let sandbox = sandbox();
    sandbox.write("b.hir", "func @f(%x: i32) -> i32 {\n  %unused = mul %x, 99\n  return %x\n}\n");
    let expected = "\
--- @f before dce
+++ @f after dce
@@ -1,4 +1,3 @@
 func @f(%x: i32) -> i32 {
-  %unused = mul %x, 99
   return %x
 }
";
    assert_eq!(sandbox.run(HOPT, &words("b.hir --passes=gvn,dce,dce --print-changed")).stderr, expected);
}

#[test]
fn a_pass_over_the_module_shows_only_what_it_touched() {
    let diffs = sandbox().run(HOPT, &words("a.hir --passes=global-dce --print-changed")).stderr;
    let removal = "--- @idle before global-dce\n+++ @idle after global-dce\n@@ -1,3 +0,0 @@\n-func @idle() {\n";
    assert!(diffs.contains(removal) && diffs.contains("+++ declarations and data after global-dce"), "{diffs}");
    assert!(diffs.contains("+++ @count after lower-regions"), "{diffs}");
    assert_eq!(diffs.matches("after global-dce").count(), 2, "{diffs}");
}

#[test]
fn one_function_can_be_chosen() {
    let sandbox = sandbox();
    let diffs = sandbox.run(HRUN, &words("a.hir -O2 --print-changed --print-function=@count")).stderr;
    assert!(diffs.contains("--- @count") && !diffs.contains("--- @main"), "{diffs}");
    sandbox.run(HOPT, &words("a.hir --print-changed --print-function=cuont")).failure(2, &["no `@cuont`"]);
    sandbox.run(HOPT, &words("a.hir --print-function=count")).failure(2, &["needs --print-changed"]);
}

#[test]
fn hcc_shows_changes_too() {
    for options in ["-c", "-flto"] {
        let ran = sandbox().run(HCC, &["a.c", "-O1", "--print-changed", options]);
        assert!(ran.stderr.lines().any(|line| line.starts_with('-') && line.contains("alloca")), "{}", ran.stderr);
        ran.success();
    }
}

#[test]
fn with_remarks_as_json_every_line_is_json() {
    let sandbox = sandbox();
    let options = "--remarks=json --print-changed --color=always --time-passes --bisect-limit=99";
    let ran = sandbox.run(HOPT, &words(&format!("a.hir --passes=instr,peel-hist,dce {options}")));
    let remarks: Vec<Value> = ran.stderr.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let says = |pass: &str, text: &str| {
        remarks.iter().any(|remark| remark["pass"] == pass && remark["message"].as_str().unwrap().contains(text))
    };
    assert!(says("profile", "trained on") && says("dce", "\n-  %unused") && says("time-passes", "dce"), "{remarks:?}");
    assert!(remarks.iter().any(|it| it["pass"] == "peel-hist" && it["function"] == "count" && it["line"] == 3));

    sandbox.write("remarks.json", ran.stderr);
    sandbox.run(HRUN, &words("a.hir --profile-out=a.hprof")).success();
    sandbox.run(HPROF, &words("report -o report.html --remarks=remarks.json a.hprof")).success();
}
