//! One version of an open file. What is derived from its text is computed when it is first needed.

use super::lines::Lines;
use super::statements::{self, Role, Statement};
use super::tokens::{self, Kind, Token};
use super::{Span, names};
use hopt_ir::dialect::Dialects;
use hopt_ir::text::editing;
use hopt_ir::{Diagnostic, Module};
use lsp_types::{Location, TextDocumentContentChangeEvent, Uri};
use std::cell::OnceCell;

pub(super) struct Document<'d> {
    pub(super) uri: Uri,
    pub(super) version: i32,
    pub(super) lines: Lines,
    dialects: &'d Dialects,
    outline: OnceCell<Outline>,
    parsed: OnceCell<(Module, Vec<Diagnostic>)>,
}

/// What can be told of any text. Tokens are known by their indices.
pub(super) struct Outline {
    pub(super) tokens: Vec<Token>,
    pub(super) statements: Vec<Statement>,
    pub(super) is_balanced: bool,
    /// For each token that is a name, the one that defines it.
    pub(super) definitions: Vec<Option<usize>>,
}

impl<'d> Document<'d> {
    pub(super) fn new(uri: Uri, version: i32, text: String, dialects: &'d Dialects) -> Self {
        Self { uri, version, lines: Lines::new(text), dialects, outline: OnceCell::new(), parsed: OnceCell::new() }
    }

    /// Each change is to the text that the one before it left.
    pub(super) fn edited(&self, version: i32, changes: Vec<TextDocumentContentChangeEvent>) -> Self {
        let mut edited = Self::new(self.uri.clone(), version, self.text().into(), self.dialects);
        for TextDocumentContentChangeEvent { range, mut text, .. } in changes {
            if let Some(range) = range {
                let [start, end] = [range.start, range.end].map(|position| edited.lines.offset(position));
                text = [&edited.text()[..start], &text, &edited.text()[end.max(start)..]].concat();
            }
            edited.lines = Lines::new(text);
        }
        edited
    }

    pub(super) fn text(&self) -> &str {
        &self.lines.text
    }

    pub(super) fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let tokens = tokens::split(self.text());
            let (statements, is_balanced) = statements::group(self.text(), &tokens);
            let definitions = names::resolve(self.text(), &tokens, &statements);
            Outline { tokens, statements, is_balanced, definitions }
        })
    }

    /// The functions that are valid, and the errors of the rest.
    pub(super) fn parsed(&self) -> &(Module, Vec<Diagnostic>) {
        self.parsed.get_or_init(|| editing::parse_leniently(self.uri.as_str(), self.text(), self.dialects))
    }

    pub(super) fn spelling(&self, token: usize) -> &str {
        &self.text()[self.outline().tokens[token].span.clone()]
    }

    pub(super) fn range(&self, token: usize) -> lsp_types::Range {
        self.lines.range(&self.outline().tokens[token].span)
    }

    pub(super) fn location(&self, token: usize) -> Location {
        Location::new(self.uri.clone(), self.range(token))
    }
}

impl Outline {
    /// The token that has the byte at `offset`.
    pub(super) fn token_over(&self, offset: usize) -> Option<usize> {
        let index = self.tokens.partition_point(|token| token.span.end <= offset);
        self.tokens.get(index).filter(|token| token.span.contains(&offset)).map(|_| index)
    }

    /// The token that a cursor at `offset` means, which may be a name that ends there.
    pub(super) fn token_at(&self, offset: usize) -> Option<usize> {
        let over = self.token_over(offset);
        let mut touched = over.into_iter().chain(offset.checked_sub(1).and_then(|before| self.token_over(before)));
        touched.find(|&token| matches!(self.tokens[token].kind, Kind::Name(_))).or(over)
    }

    /// The index of the statement that `token` is in.
    pub(super) fn statement_of(&self, token: usize) -> usize {
        self.statements.partition_point(|statement| statement.tokens.end <= token)
    }

    /// The statements from the last declaration at or before `token` to the end of its body.
    pub(super) fn item_around(&self, token: usize) -> Option<&[Statement]> {
        let before = &self.statements[..=self.statement_of(token)];
        let item = &self.statements[before.iter().rposition(|statement| statement.role == Role::Declaration)?..];
        let is_part = |part: &&Statement| part.depth > 0 || matches!(part.role, Role::Open | Role::Close);
        Some(&item[..=item[1..].iter().take_while(is_part).count()])
    }

    /// From the first of `statements`, of which there is one at least, to the last.
    pub(super) fn span(&self, statements: &[Statement]) -> Span {
        let (first, last) = (statements[0].tokens.start, statements[statements.len() - 1].tokens.end - 1);
        self.tokens[first].span.start..self.tokens[last].span.end
    }

    pub(super) fn is_definition(&self, token: usize) -> bool {
        self.definitions[token] == Some(token)
    }
}
