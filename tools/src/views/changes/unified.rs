//! Changes in the form of `diff -u`.

use super::diff::{Edit, edits};
use hopt_passes::Snapshot;
use std::fmt::{Display, Write};
use std::ops::Range;

/// The unchanged lines on each side of an edit.
const CONTEXT: usize = 3;

// The parameters of the terminal's "select graphic rendition".
const BOLD: u8 = 1;
const RED: u8 = 31;
const GREEN: u8 = 32;
const CYAN: u8 = 36;

/// What the pass changed; empty if that is nothing.
pub(crate) fn unified(snapshot: &Snapshot, is_colored: bool) -> String {
    let [old, new] = [&snapshot.before, &snapshot.after].map(|text| text.lines().collect::<Vec<_>>());
    let edits = if old == new { Vec::new() } else { edits(&old, &new) };
    let mut out = Output { text: String::new(), is_colored };
    if !edits.is_empty() {
        let (subject, pass) = (super::subject(snapshot.function.as_ref()), snapshot.pass);
        out.line(Some(BOLD), format_args!("--- {subject} before {pass}"));
        out.line(Some(BOLD), format_args!("+++ {subject} after {pass}"));
    }
    for hunk in edits.chunk_by(|first, second| second.new.start - first.new.end <= 2 * CONTEXT) {
        out.hunk(hunk, &old, &new);
    }
    out.text
}

struct Output {
    text: String,
    is_colored: bool,
}

impl Output {
    fn hunk(&mut self, edits: &[Edit], old: &[&str], new: &[&str]) {
        let (first, last) = (&edits[0], &edits[edits.len() - 1]);
        let (above, below) = (CONTEXT.min(first.new.start), CONTEXT.min(new.len() - last.new.end));
        let span = |first: &Range<usize>, last: &Range<usize>| {
            let (start, length) = (first.start - above, last.end + below + above - first.start);
            format!("{},{length}", start + usize::from(length != 0))
        };
        self.line(Some(CYAN), format_args!("@@ -{} +{} @@", span(&first.old, &last.old), span(&first.new, &last.new)));
        let mut shown = first.new.start - above;
        for edit in edits {
            self.lines(None, ' ', &new[shown..edit.new.start]);
            self.lines(Some(RED), '-', &old[edit.old.clone()]);
            self.lines(Some(GREEN), '+', &new[edit.new.clone()]);
            shown = edit.new.end;
        }
        self.lines(None, ' ', &new[shown..shown + below]);
    }

    fn lines(&mut self, color: Option<u8>, sign: char, lines: &[&str]) {
        lines.iter().for_each(|line| self.line(color, format_args!("{sign}{line}")));
    }

    fn line(&mut self, color: Option<u8>, text: impl Display) {
        let _ = match color.filter(|_| self.is_colored) {
            Some(color) => writeln!(self.text, "\x1b[{color}m{text}\x1b[0m"),
            None => writeln!(self.text, "{text}"),
        };
    }
}
