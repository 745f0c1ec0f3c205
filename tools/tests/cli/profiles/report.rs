//! `hprof report`, as a browser shows it.

use super::views::two_runs;
use super::{HCC, HPROF};
use crate::browser::Browser;
use serde_json::json;

const NAMES: &str = "tbody .name div:first-child";
const LIT: &str = ".lit .number";

/// One test, since starting the browser takes most of the time.
#[test]
fn the_page_works_in_a_browser() {
    let sandbox = two_runs("-fprofile-paths");
    sandbox.tool(HCC, "-O2 -c -fprofile-use=short -fsave-optimization-record=remarks.json ./shapes.c").success();
    let markup = "</script><b>bold</b>";
    let remark = json!({"pass": "<i>", "kind": "declined", "file": "shapes.c", "line": 14, "message": markup});
    sandbox.write("more.json", format!("\u{feff}{remark}\r\n\r\n"));
    let messages = sandbox.tool(HPROF, "report -o report.html --remarks=remarks.json --remarks=more.json short");
    assert_eq!(messages.messages(0), "");
    let mut browser = Browser::open(&sandbox.path("report.html"));

    loops_show_their_lines_and_remarks(&mut browser, markup);
    paths_light_up(&mut browser);
    markup_stays_text(&mut browser, &sandbox.read("shapes.c"));
    the_keyboard_sorts_and_searches(&mut browser);
    browser.check_themes();
    assert_eq!(browser.console, Vec::<serde_json::Value>::new());
    browser.requests.retain(|url| !url.as_str().unwrap().starts_with("data:"));
    assert_eq!(browser.requests.len(), 1, "{:?}", browser.requests);
}

fn loops_show_their_lines_and_remarks(browser: &mut Browser, remark: &str) {
    assert_eq!(browser.texts(NAMES), ["row", "main"]);
    browser.click("tbody tr", "shapes.c:19");
    assert_eq!(browser.texts(LIT), ["19", "20"]);
    browser.click("tbody tr", "shapes.c:14");
    assert_eq!(browser.texts(LIT), ["14", "15"]);
    assert_eq!(browser.texts(".histogram .value"), ["50%", "50%"]);
    assert_eq!(browser.texts(".histogram text.mean"), ["mean 4"]);
    let middles = "[...document.querySelectorAll('.histogram :is(.bar, line.mean)')].map(it => it.getBBox())\
        .map(box => Math.round(box.x + box.width / 2))";
    let [mean, two, six]: [u32; 3] = serde_json::from_value(browser.eval(middles)).unwrap();
    assert_eq!(2 * mean, two + six);
    assert!(browser.texts(".applied dt").contains(&"copy-header".into()));
    assert!(browser.texts(".declined dt").contains(&"vectorize".into()));
    assert!(browser.texts(".declined dd").contains(&remark.into()));
}

fn paths_light_up(browser: &mut Browser) {
    browser.click("#tabs a", "Paths");
    for (route, lit, dark) in [("lines 5, 9", "9", "6"), ("lines 5–", "6", "9")] {
        browser.click("tbody tr", route);
        let lines = browser.texts(LIT);
        assert!(lines[..2] == ["5", lit] && !lines.contains(&dark.into()), "{route}: {lines:?}");
    }
}

fn markup_stays_text(browser: &mut Browser, source: &str) {
    assert_eq!(browser.texts(".line code"), source.lines().collect::<Vec<_>>()[3..11]);
    assert_eq!(
        browser.eval("[document.title, document.scripts.length, document.images.length]"),
        json!(["shapes.c · hopt profile", 2, 0])
    );
}

fn the_keyboard_sorts_and_searches(browser: &mut Browser) {
    browser.press(&["3", "s"]);
    assert_eq!(browser.texts(NAMES), ["clamp", "main", "row"]);
    browser.click("th button", "Function");
    assert_eq!(browser.texts(NAMES), ["row", "main", "clamp"]);
    browser.press(&["ArrowDown"]);
    assert_eq!(browser.texts("h2"), ["mainshapes.c:18"]);
    browser.press(&["/", "R", "o", "Enter"]);
    assert_eq!([browser.texts(NAMES), browser.texts("h2")], [["row"], ["rowshapes.c:13"]]);
    browser.click("#detail a", "line 14");
    assert_eq!(browser.texts(LIT), ["14", "15"]);
    browser.press(&["/", "z", "z"]);
    assert_eq!(browser.texts("#more"), ["Nothing matches."]);
    browser.press(&["Escape", "End"]);
    assert_eq!(browser.texts(LIT), ["19", "20"]);
}

#[test]
fn missing_sources_and_bad_remarks_are_reported() {
    let sandbox = two_runs("");
    std::fs::create_dir(sandbox.path("moved")).unwrap();
    std::fs::rename(sandbox.path("shapes.c"), sandbox.path("moved/shapes.c")).unwrap();
    assert!(sandbox.tool(HPROF, "report -o r.html short").messages(0).contains("cannot read the source \"shapes.c\""));
    sandbox.write("none.json", "");
    let messages = sandbox.tool(HPROF, "report -o r.html --sources=moved --remarks=none.json short").messages(0);
    assert_eq!(messages, "hprof: warning: no remark is about a line that is in the profile\n");
    let page = sandbox.read("r.html");
    assert!(page.contains("clamp(sign"));

    sandbox.write("bad.json", "\n--- !Passed\n");
    sandbox.tool(HPROF, "report -o r.html --remarks=bad.json short").failure(1, &["bad.json:2:", "expected a remark"]);
    sandbox.tool(HPROF, "report -o none.json --remarks=none.json short").failure(2, &["also an input"]);
    assert_eq!(sandbox.read("r.html"), page);
}
