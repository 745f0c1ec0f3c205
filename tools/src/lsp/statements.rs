//! Groups tokens into items, operations, labels and the braces of regions. A mistake spoils little beyond its line.

use super::tokens::{Kind, Token};
use std::ops::Range;

/// The items that declare a symbol.
const DECLARATIONS: [&str; 4] = ["func", "global", "alias", "ifunc"];
/// The words that lead up to a region.
const REGION_HEADS: [&str; 6] = ["func", "for", "while", "if", "else", "do"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// An item such as `func @f(...)`.
    Declaration,
    Label,
    /// The `{` of a region.
    Open,
    /// The `}` of a region, with the attributes after it.
    Close,
    /// An operation, `else`, `do(...)`, or an item that declares nothing.
    Other,
}

#[derive(Debug)]
pub(super) struct Statement {
    pub(super) role: Role,
    pub(super) tokens: Range<usize>,
    /// The first token after `%results =`, or the last one if nothing follows that.
    pub(super) head: usize,
    /// The regions around it. Braces are outside their own.
    pub(super) depth: usize,
}

/// The statements, and whether all their brackets and regions are closed.
pub(super) fn group(text: &str, tokens: &[Token]) -> (Vec<Statement>, bool) {
    let mut reader = Reader { text, tokens, is_balanced: true };
    let (mut statements, mut depth, mut start) = (Vec::new(), 0, 0);
    while start < tokens.len() {
        let role = match tokens[start].kind {
            Kind::Punct('{') => Role::Open,
            Kind::Punct('}') => Role::Close,
            Kind::Name('^') => Role::Label,
            _ if reader.declares(start) => Role::Declaration,
            _ => Role::Other,
        };
        match role {
            Role::Declaration => reader.is_balanced &= std::mem::take(&mut depth) == 0,
            Role::Close if depth == 0 => reader.is_balanced = false,
            Role::Close => depth -= 1,
            _ => {}
        }
        let head = reader.after_results(start);
        let end = if role == Role::Open { start + 1 } else { reader.end(start, head, role) };
        statements.push(Statement { role, tokens: start..end, head: head.min(end - 1), depth });
        (start, depth) = (end, depth + usize::from(role == Role::Open));
    }
    (statements, reader.is_balanced && depth == 0)
}

struct Reader<'t> {
    text: &'t str,
    tokens: &'t [Token],
    is_balanced: bool,
}

impl Reader<'_> {
    fn is(&self, index: usize, kind: Kind) -> bool {
        self.tokens.get(index).is_some_and(|token| token.kind == kind)
    }

    fn is_among(&self, index: usize, words: &[&str]) -> bool {
        self.tokens.get(index).is_some_and(|token| words.contains(&&self.text[token.span.clone()]))
    }

    fn declares(&self, index: usize) -> bool {
        self.is_among(index, &DECLARATIONS)
            && self.is(index + 1, Kind::Name('@'))
            && !self.tokens[index + 1].starts_line
    }

    fn after_results(&self, start: usize) -> usize {
        let mut index = start;
        while self.is(index, Kind::Name('%')) && (index == start || !self.tokens[index].starts_line) {
            match self.tokens.get(index + 1).map(|token| token.kind) {
                Some(Kind::Punct('=')) => return index + 2,
                Some(Kind::Punct(',')) => index += 2,
                _ => break,
            }
        }
        start
    }

    fn end(&mut self, start: usize, head: usize, role: Role) -> usize {
        let (leads_to_region, mut open) = (self.is_among(head, &REGION_HEADS), Vec::new());
        let mut index = start + usize::from(role == Role::Close);
        while let Some(token) = self.tokens.get(index) {
            let is_over = match token.kind {
                _ if token.starts_line && !self.continues(index, role, open.last()) => true,
                Kind::Punct('{') => leads_to_region,
                Kind::Punct('}') => !open.contains(&'}'),
                Kind::Word => role == Role::Close && self.is_among(index, &["else", "do"]),
                _ => false,
            };
            if is_over && index > start {
                break;
            }
            index += 1;
            match token.kind {
                // The grammar nests no deeper, and a run of brackets must not take quadratic time.
                Kind::Punct(opener) if let Some(closer) = closer(opener) => {
                    open.extend((open.len() < 8).then_some(closer))
                }
                Kind::Punct(closer @ (')' | ']' | '}' | '>')) => self.is_balanced &= open.pop() == Some(closer),
                Kind::Punct(':') if role == Role::Label && open.is_empty() => break,
                _ => {}
            }
        }
        self.is_balanced &= open.is_empty();
        index
    }

    /// Whether the line that starts at `index` goes on with a statement that awaits `closer`.
    fn continues(&self, index: usize, role: Role, closer: Option<&char>) -> bool {
        let asks_for_more = match index.checked_sub(1).map(|last| self.tokens[last].kind) {
            Some(Kind::Punct(',' | ';' | '(' | '[' | '{')) => true,
            Some(Kind::Punct('=')) => role == Role::Declaration,
            _ => false,
        };
        let is_label = self.is(index, Kind::Name('^')) && self.is(index + 1, Kind::Punct(':'));
        let is_new = self.declares(index) || closer.is_none() && (is_label || self.after_results(index) > index);
        asks_for_more && !is_new || closer.is_some_and(|&closer| self.is(index, Kind::Punct(closer)))
    }
}

/// The bracket that closes `opener`, if that is one.
pub(super) fn closer(opener: char) -> Option<char> {
    ['(', '[', '{', '<'].into_iter().zip([')', ']', '}', '>']).find(|pair| pair.0 == opener).map(|pair| pair.1)
}
