//! `--html`, in a browser.

use super::{PROGRAM, sandbox, words};
use crate::browser::Browser;
use crate::sandbox::HOPT;

const ODD_NAME: &str = "</script><img src=x onerror=alert(1)>/* data */";

#[test]
fn the_page_steps_through_the_passes() {
    let sandbox = sandbox();
    sandbox.write("<b>.hir", PROGRAM.replace("@idle", &format!("@\"{ODD_NAME}\"")));
    let passes = "--passes=dce,instr,peel-hist{max-peel-times=0},global-dce";
    let ran = sandbox.run(HOPT, &["<b>.hir", passes, "--html=passes.html"]);
    assert!(!ran.stderr.contains("declined"), "remarks go to the page alone:\n{}", ran.stderr);
    ran.success();

    let mut browser = Browser::open(&sandbox.path("passes.html"));
    assert_eq!(browser.texts("#title"), ["<b>.hir"]);
    assert_eq!(browser.texts(".pass"), ["lower-regions", "dce", "attach profile", "peel-hist"]);
    assert!(browser.texts(".code.removed").concat().contains("for %i"));
    browser.press(&["ArrowRight"]);
    assert_eq!(
        [browser.texts(".code.removed"), browser.texts(".code.added")],
        [vec!["  %unused = mul %n, 99"], vec![]]
    );
    unchanged_lines_fold(&mut browser);
    browser.click("td .name", "%n");
    assert!(browser.texts(".followed").len() > 2 && browser.texts(".followed").iter().all(|name| name == "%n"));
    browser.click("#steps a", "attach profile");
    assert!(browser.texts(".code.added").concat().contains("hist<1: 5, 3: 5"));
    browser.press(&["End", "ArrowRight"]);
    assert_eq!(
        [browser.texts("[aria-current] .pass"), browser.texts(".kind")],
        [vec!["peel-hist"], vec!["applied", "declined"]]
    );

    keys_lead_to_changes(&mut browser);

    browser.press(&["]", "]"]);
    assert_eq!(browser.texts("option:checked"), [format!("@{ODD_NAME} (1)")]);
    assert!(browser.texts(".code.removed")[0].contains(ODD_NAME) && browser.texts("h2")[0].ends_with("removed"));
    assert_eq!(browser.eval("location.hash"), "#2/0");
    browser.eval("location.hash = '#0/1'");
    assert_eq!(browser.texts("#after"), ["After dce"]);
    browser.check_themes();
    assert!(browser.texts("img, b").is_empty() && browser.console.is_empty(), "{:?}", browser.console);
    assert!(
        browser.requests.iter().all(|url| url.as_str().unwrap().ends_with("passes.html")),
        "{:?}",
        browser.requests
    );

    sandbox.run(HOPT, &words("a.hir --html=empty.html")).success();
    browser.visit(&sandbox.path("empty.html"));
    assert_eq!(browser.texts("#empty"), ["No pass changed anything."]);
    assert!(browser.console.is_empty(), "{:?}", browser.console);
}

fn unchanged_lines_fold(browser: &mut Browser) {
    let shows_the_end = |browser: &mut Browser| browser.texts(".code").contains(&"}".into());
    assert!(!shows_the_end(browser));
    browser.press(&["w"]);
    assert!(shows_the_end(browser));
    browser.press(&["w"]);
    assert!(!shows_the_end(browser));
    browser.click(".fold button", "unchanged lines");
    assert!(shows_the_end(browser));
}

fn keys_lead_to_changes(browser: &mut Browser) {
    let low = serde_json::json!({"width": 1280, "height": 300, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", low);
    let mut after = |keys: &[&str]| {
        browser.press(keys);
        browser.eval("document.getElementById('scroller').scrollTop").as_f64().unwrap()
    };
    let [first, next, back] = [&["k"][..], &["n"], &["p"]].map(&mut after);
    assert!(first < next && back < next, "{first}, {next}, {back}");
}

#[test]
fn the_page_replaces_no_input_or_output() {
    let sandbox = sandbox();
    sandbox.run(HOPT, &words("a.hir --html=./a.hir")).failure(2, &["also an input"]);
    sandbox.run(HOPT, &words("a.hir --html=out -o out")).failure(2, &["or an output"]);
    sandbox.run(HOPT, &words("--html a.hir")).failure(2, &["equal sign"]);
    sandbox.run(HOPT, &words("a.hir --html=missing/a.html")).failure(1, &["cannot write missing/a.html"]);
    assert_eq!(sandbox.read("a.hir"), PROGRAM);
}
