//! A web page that steps through the passes, with the text before and after each side by side.

use super::diff::edits;
use crate::views::html::Page;
use hopt_ir::Name;
use hopt_passes::{Remark, Snapshot};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde_json::{Value, json};

/// Only that changes a function from one pass to the next.
const BETWEEN_PASSES: &str = "attach profile";

/// One entry in the list of a function.
struct Step<'s> {
    pass: &'s str,
    /// Its result. Its input is the result of the step before.
    text: &'s str,
    remarks: &'s [Remark],
}

/// The page on the `snapshots` of the module that `title` names.
pub(crate) fn page(title: &str, snapshots: &[&Snapshot]) -> String {
    // Most lines outlast many passes, so each is stored once.
    let mut lines = IndexSet::new();
    let mut subjects = Vec::new();
    for (function, (input, steps)) in histories(snapshots) {
        let texts: Vec<Vec<&str>> =
            [input].into_iter().chain(steps.iter().map(|step| step.text)).map(|text| text.lines().collect()).collect();
        let steps: Vec<Value> = steps.par_iter().zip(texts.par_windows(2)).map(describe).collect();
        let mut numbered = Vec::new();
        for (position, text) in texts.iter().enumerate() {
            let is_repeated = position > 0 && texts[position - 1] == *text;
            numbered.push((!is_repeated).then(|| Vec::from_iter(text.iter().map(|&line| lines.insert_full(line).0))));
        }
        subjects.push(json!({"name": super::subject(function), "texts": numbered, "steps": steps}));
    }
    let page = Page {
        frame: include_str!("page.html"),
        style: include_str!("style.css"),
        script: &[include_str!("steps.js")],
    };
    page.around(&json!({"title": title, "lines": Vec::from_iter(lines), "subjects": subjects}))
}

/// The first text and the steps of each function, and then of the rest of the module.
fn histories<'s>(snapshots: &[&'s Snapshot]) -> IndexMap<Option<&'s Name>, (&'s str, Vec<Step<'s>>)> {
    let mut histories = IndexMap::<_, (&str, Vec<Step<'_>>)>::new();
    for &Snapshot { pass, function, before, after, remarks, .. } in snapshots {
        let (_, steps) = histories.entry(function.as_ref()).or_insert((&**before, Vec::new()));
        if steps.last().is_some_and(|last| last.text != &**before) {
            steps.push(Step { pass: BETWEEN_PASSES, text: before, remarks: &[] });
        }
        steps.push(Step { pass, text: after, remarks });
    }
    histories.sort_by_key(|function, _| function.is_none());
    histories
}

fn describe((step, texts): (&Step<'_>, &[Vec<&str>])) -> Value {
    let edits = if texts[0] == texts[1] { Vec::new() } else { edits(&texts[0], &texts[1]) };
    let edits: Vec<_> = edits.iter().map(|it| [it.old.start, it.old.end, it.new.start, it.new.end]).collect();
    let remark = |remark: &Remark| {
        let place = remark.position.as_ref().map(ToString::to_string);
        json!({"kind": remark.kind.name(), "place": place, "message": remark.message})
    };
    json!({"pass": step.pass, "edits": edits, "remarks": Vec::from_iter(step.remarks.iter().map(remark))})
}
