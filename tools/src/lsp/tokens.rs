//! Splits any text into tokens. Between two of them there are only blanks, line ends and comments.

use super::Span;
use hopt_ir::text::editing::is_letter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `%name`, `^name` or `@name`, with that sigil.
    Name(char),
    /// A keyword, a type or a number without its sign.
    Word,
    /// It ends with its line if it is not closed.
    String,
    Arrow,
    Punct(char),
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) span: Span,
    pub(super) starts_line: bool,
}

pub(super) const BLANKS: [char; 3] = [' ', '\t', '\u{feff}'];
const LINE_ENDS: [char; 2] = ['\n', '\r'];

pub(super) fn split(text: &str) -> Vec<Token> {
    let (mut tokens, mut rest, mut starts_line) = (Vec::new(), text, true);
    while let Some(first) = rest.chars().next() {
        let (kind, length) = match first {
            '\n' | '\r' => {
                starts_line = true;
                (None, 1)
            }
            _ if BLANKS.contains(&first) => (None, first.len_utf8()),
            '/' if rest.starts_with("//") => (None, rest.find(LINE_ENDS).unwrap_or(rest.len())),
            '-' if rest.starts_with("->") => (Some(Kind::Arrow), 2),
            '"' => (Some(Kind::String), string_length(rest)),
            '%' | '^' | '@' if rest[1..].starts_with('"') => (Some(Kind::Name(first)), 1 + string_length(&rest[1..])),
            '%' | '^' | '@' if word_length(&rest[1..]) > 0 => (Some(Kind::Name(first)), 1 + word_length(&rest[1..])),
            _ if is_letter(first) => (Some(Kind::Word), word_length(rest)),
            _ => (Some(Kind::Punct(first)), first.len_utf8()),
        };
        if let Some(kind) = kind {
            let start = text.len() - rest.len();
            tokens.push(Token { kind, span: start..start + length, starts_line: std::mem::take(&mut starts_line) });
        }
        rest = &rest[length..];
    }
    tokens
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_letter(c)).unwrap_or(text.len())
}

fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (offset, c) in text.char_indices().skip(1) {
        match c {
            '\n' | '\r' => return offset,
            '"' if !is_escaped => return offset + 1,
            _ => is_escaped = c == '\\' && !is_escaped,
        }
    }
    text.len()
}
