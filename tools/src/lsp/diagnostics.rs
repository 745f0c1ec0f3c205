//! The errors of the parser and the verifier. They have a place but no length, which is found here.

use super::Span;
use super::document::Document;
use super::tokens::Kind;
use lsp_types::{Diagnostic, DiagnosticSeverity};

pub(super) fn of(document: &Document<'_>) -> Vec<Diagnostic> {
    let convert = |error: &hopt_ir::Diagnostic| {
        let start = error.position.as_ref().map_or(0, |position| document.lines.offset_of_error(position));
        Diagnostic {
            range: document.lines.range(&culprit(document, start, &error.message)),
            severity: Some(DiagnosticSeverity::ERROR),
            source: Some("hopt".into()),
            message: error.message.clone(),
            ..Diagnostic::default()
        }
    };
    document.parsed().1.iter().map(convert).collect()
}

/// The token at `start`. At the start of a statement that is its whole line, unless `message` names the token.
fn culprit(document: &Document<'_>, start: usize, message: &str) -> Span {
    let outline = document.outline();
    let Some(first) = outline.token_over(start) else { return start..start };
    let statement = &outline.statements[outline.statement_of(first)].tokens;
    let last = match outline.tokens[first].kind {
        _ if first == statement.start && !message.contains(&format!("`{}`", document.spelling(first))) => {
            statement.end - 1
        }
        Kind::Punct('-') => (first + 1).min(statement.end - 1),
        _ => first,
    };
    start..outline.tokens[last].span.end.min(document.lines.line_around(start).end)
}
