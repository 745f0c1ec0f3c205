//! Lays text out as the printer does. Only what lies between tokens is rewritten, and comments and line breaks stay.

use super::document::{Document, Outline};
use super::statements::{Role, Statement, closer};
use super::tokens::{BLANKS, Kind};
use hopt_ir::MAX_REGION_DEPTH;
use hopt_ir::text::saved;
use lsp_types::TextEdit;

const INDENT: &str = "  ";

/// What belongs in front of a token.
#[derive(Default)]
struct Layout {
    /// If it starts a line.
    indent: usize,
    /// That of the comments above it.
    comment_indent: usize,
    /// If it does not.
    is_spaced: bool,
}

/// None while a bracket or a region is left open, since the indentation of all below it would be wrong.
pub(super) fn edits(document: &Document<'_>) -> Option<Vec<TextEdit>> {
    let (outline, text) = (document.outline(), document.text());
    if !outline.is_balanced || outline.statements.iter().any(|statement| statement.depth > MAX_REGION_DEPTH + 1) {
        return None;
    }
    let layouts = outline.statements.iter().flat_map(|statement| lay_out(document, statement));
    let spans = outline.tokens.iter().map(|token| token.span.clone());
    let (mut edits, mut done) = (Vec::new(), 0);
    for (span, layout) in spans.zip(layouts).chain([(text.len()..text.len(), Layout::default())]) {
        let gap = std::mem::replace(&mut done, span.end)..span.start;
        let rewritten = rewrite(&text[gap.clone()], &layout, gap.start == 0, gap.end == text.len());
        let rewritten = rewritten.replace('\n', document.lines.line_end());
        if rewritten != text[gap.clone()] {
            edits.push(TextEdit::new(document.lines.range(&gap), rewritten));
        }
    }
    Some(edits)
}

fn lay_out(document: &Document<'_>, statement: &Statement) -> impl Iterator<Item = Layout> {
    let (outline, mut open) = (document.outline(), Vec::new());
    let &Statement { role, depth, .. } = statement;
    statement.tokens.clone().map(move |token| {
        let own = if role == Role::Label { depth.saturating_sub(1) } else { depth };
        let kind = outline.tokens[token].kind;
        let layout = if token == statement.tokens.start {
            Layout { indent: own, comment_indent: own + usize::from(role == Role::Close), is_spaced: true }
        } else {
            let closes = open.last().is_some_and(|&closer| kind == Kind::Punct(closer));
            let is_spaced = !closes && is_spaced(document, token, open.last());
            Layout { indent: own + usize::from(!closes), comment_indent: own + 1, is_spaced }
        };
        match kind {
            Kind::Punct(c) if open.last() == Some(&c) => _ = open.pop(),
            Kind::Punct(c) => open.extend(closer(c)),
            _ => {}
        }
        layout
    })
}

/// Whether a space goes before `token`, which is inside its statement and inside brackets that end with `closer`.
fn is_spaced(document: &Document<'_>, token: usize, closer: Option<&char>) -> bool {
    let outline @ Outline { tokens, .. } = document.outline();
    let starts_with =
        |token: usize, class: fn(char) -> bool| token < tokens.len() && document.spelling(token).starts_with(class);
    match (tokens[token - 1].kind, tokens[token].kind) {
        (Kind::Punct('(' | '[' | '{' | '<'), _)
        | (_, Kind::Punct(',' | ';'))
        | (Kind::Name('^') | Kind::Punct('}'), Kind::Punct(':')) => false,
        // `0 : i32`, but `%parameter: i32`.
        (_, Kind::Punct(':')) => {
            !outline.is_definition(token - 1) && starts_with(token + 1, |c| c.is_ascii_alphabetic() || c == '<')
        }
        // `loc(4:2)`, but `hist<4: 2>`.
        (Kind::Punct(':'), _) => closer != Some(&')') || !starts_with(token, |c| c.is_ascii_digit()),
        (Kind::Punct(',' | ';' | '=') | Kind::Arrow, _) | (_, Kind::Punct('=' | '{') | Kind::Arrow) => true,
        _ => tokens[token - 1].span.end < tokens[token].span.start,
    }
}

/// `gap` has blanks, line ends and comments. It may be at the start of the text, at its end, or both.
fn rewrite(gap: &str, layout: &Layout, is_first: bool, is_last: bool) -> String {
    let gap = saved::normalized(gap);
    let mut lines: Vec<&str> = gap.split('\n').collect();
    if !is_last {
        lines.pop();
    }
    if lines.is_empty() {
        return if layout.is_spaced && !is_first { " ".into() } else { String::new() };
    }
    let mut text = String::new();
    if !is_first {
        // A comment after code keeps its distance, which may line it up with others.
        let rest = lines.remove(0).trim_end();
        let comment = rest.trim_start_matches(BLANKS);
        let distance = if comment.is_empty() { 0 } else { (rest.len() - comment.len()).max(1) };
        text = format!("{}{comment}\n", " ".repeat(distance));
    }
    for comment in lines.iter().map(|line| line.trim_start_matches(BLANKS).trim_end()) {
        if !comment.is_empty() {
            text.extend([&INDENT.repeat(layout.comment_indent), comment, "\n"]);
        } else if !text.is_empty() && !text.ends_with("\n\n") {
            text.push('\n');
        }
    }
    if is_last && text.ends_with("\n\n") {
        text.pop();
    }
    text + &INDENT.repeat(layout.indent)
}
