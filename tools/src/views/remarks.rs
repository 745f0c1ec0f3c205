//! What a run of the passes has to say, for people and for programs.

use hopt_ir::SourcePosition;
use hopt_passes::{PASSES, Parameter, Pass, Remark, RemarkKind, Report};
use std::fmt::Write;
use std::time::Duration;

/// The form of remarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Style {
    /// `file:line:col: kind: pass in @function: message`
    Text,
    /// One object on each line, with the keys version, pass, kind, function, file, line, column and message
    Json,
}

/// The version of the JSON that is written, and the newest that is read. A new key does not change it.
pub(crate) const VERSION: u64 = 1;

/// A remark that is read back from its JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub(crate) struct SavedRemark {
    pub(crate) pass: String,
    pub(crate) kind: String,
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) column: Option<u32>,
    pub(crate) message: String,
}

/// The remark that this very program has rendered as `line`.
pub(crate) fn from_json(line: &str) -> Option<Remark> {
    let SavedRemark { pass, kind, function, file, line, column, message } = serde_json::from_str(line).ok()?;
    let kind =
        [RemarkKind::Applied, RemarkKind::Declined, RemarkKind::Warning].into_iter().find(|it| it.name() == kind)?;
    let mut remark = Remark::new(PASSES.iter().find(|known| known.name == pass)?.name, kind, message);
    remark.function = function.map(Into::into);
    remark.position =
        file.zip(line).map(|(file, line)| SourcePosition { file: file.into(), line, column: column.unwrap_or(0) });
    Some(remark)
}

/// `remarks`, each ending in a newline.
pub(crate) fn render(remarks: &[Remark], style: Style) -> String {
    let json = |remark: &Remark| {
        let position = remark.position.as_ref();
        serde_json::json!({
            "version": VERSION,
            "pass": remark.pass,
            "kind": remark.kind.name(),
            "function": remark.function.as_deref(),
            "file": position.map(|position| position.file.as_str()),
            "line": position.map(|position| position.line),
            "column": position.map(|position| position.column),
            "message": remark.message,
        })
    };
    let line = |remark| if style == Style::Json { format!("{}\n", json(remark)) } else { format!("{remark}\n") };
    remarks.iter().map(line).collect()
}

/// A table of the time in each pass, the slowest first.
pub(crate) fn times(report: &Report) -> String {
    let mut times = report.times.clone();
    times.sort_by_key(|entry| std::cmp::Reverse(entry.1));
    let total: Duration = times.iter().map(|entry| entry.1).sum();
    let mut table = String::from("   seconds   share  pass\n");
    for (pass, time) in times.into_iter().chain([("total, summed over threads", total)]) {
        let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
        let _ = writeln!(table, "{:10.4}  {share:5.1}%  {pass}", time.as_secs_f64());
    }
    table
}

/// Each of `passes`, with its parameters and their defaults.
pub(crate) fn pass_list(passes: &[Pass]) -> String {
    let width = passes.iter().map(|pass| pass.name.len()).max().unwrap_or(0);
    let mut list = String::new();
    for pass in passes {
        let _ = writeln!(list, "{:width$}  {}", pass.name, pass.summary);
        for &&Parameter { name, summary, default, min, max, .. } in pass.parameters {
            let _ = match max {
                1 => writeln!(list, "{:width$}    {name}={}: {summary}", "", default == 1),
                _ => writeln!(list, "{:width$}    {name}={default} ({min} to {max}): {summary}", ""),
            };
        }
    }
    list
}
