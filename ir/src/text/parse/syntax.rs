//! Steps through the text with pest, and words its errors.

use crate::{Diagnostic, Name, SourcePosition};
use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};

mod grammar {
    #![allow(missing_docs, unreachable_pub, reason = "pest generates a public enum of the rules")]

    #[derive(pest_derive::Parser)]
    #[grammar = "text/grammar.pest"]
    pub(super) struct Grammar;
}

pub(super) use grammar::Rule;

pub(super) type Node<'t> = pest::iterators::Pair<'t, Rule>;
pub(super) type Result<T> = std::result::Result<T, Error>;

/// A place in the text. It is the address of a byte, so any slice of the text knows its own.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place(usize);

impl Place {
    pub(super) fn of(slice: &str) -> Self {
        Self(slice.as_ptr().addr())
    }

    pub(super) fn error<T>(self, message: impl Into<String>) -> Result<T> {
        Err(Error { place: self, message: message.into() })
    }
}

#[derive(Debug)]
pub(super) struct Error {
    place: Place,
    message: String,
}

impl Error {
    pub(super) fn located(self, file: Name, text: &str) -> Diagnostic {
        let mut cursor = Cursor::new(text);
        cursor.advance(self.place.0.saturating_sub(Place::of(text).0).min(text.len()));
        Diagnostic::new(self.message, Some(SourcePosition { file, line: cursor.line, column: cursor.column }))
    }
}

pub(super) trait NodeExt<'t> {
    fn place(&self) -> Place;

    fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        self.place().error(message)
    }

    /// The children, without the punctuation.
    fn parts(self) -> Parts<'t>;
}

impl<'t> NodeExt<'t> for Node<'t> {
    fn place(&self) -> Place {
        Place::of(self.as_str())
    }

    fn parts(self) -> Parts<'t> {
        let mut parts = Parts { rest: self.into_inner(), upcoming: None };
        parts.next();
        parts
    }
}

pub(super) struct Parts<'t> {
    rest: pest::iterators::Pairs<'t, Rule>,
    upcoming: Option<Node<'t>>,
}

impl<'t> Parts<'t> {
    /// The next part, which the grammar requires.
    pub(super) fn required(&mut self) -> Node<'t> {
        self.next().expect("the grammar requires this part")
    }

    /// The next part, if it is a `rule`.
    pub(super) fn optional(&mut self, rule: Rule) -> Option<Node<'t>> {
        if self.upcoming.as_ref()?.as_rule() == rule { self.next() } else { None }
    }
}

impl<'t> Iterator for Parts<'t> {
    type Item = Node<'t>;

    fn next(&mut self) -> Option<Node<'t>> {
        let following = self.rest.find(|node| punctuation(node.as_rule()).is_none());
        std::mem::replace(&mut self.upcoming, following)
    }
}

/// The text that is still to be read, and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    rest: &'t str,
    pub(super) line: u32,
    pub(super) column: u32,
}

impl<'t> Cursor<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        Self { rest: text, line: 1, column: 1 }
    }

    pub(super) fn place(&self) -> Place {
        Place::of(self.rest)
    }

    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        if let Some((lines, last)) = passed.rsplit_once('\n') {
            self.line += 1 + lines.bytes().filter(|&byte| byte == b'\n').count() as u32;
            self.column = 1 + last.chars().count() as u32;
        } else {
            self.column += passed.chars().count() as u32;
        }
        self.rest = rest;
    }

    /// Skips blanks and comments, and says whether anything follows.
    pub(super) fn has_more(&mut self) -> bool {
        let mut rest = self.rest.trim_ascii_start();
        while rest.starts_with("//") {
            rest = rest[rest.find('\n').unwrap_or(rest.len())..].trim_ascii_start();
        }
        self.advance(self.rest.len() - rest.len());
        !rest.is_empty()
    }

    /// Reads one `rule`.
    pub(super) fn read(&mut self, rule: Rule) -> Result<Parts<'t>> {
        match grammar::Grammar::parse(rule, self.rest) {
            Ok(mut nodes) => {
                let node = nodes.next().expect("a rule that matches gives a node");
                self.advance(node.as_str().len());
                Ok(node.parts())
            }
            Err(error) => {
                let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
                let rest = &self.rest[offset..];
                Place::of(rest).error(match error.variant {
                    ErrorVariant::ParsingError { positives, .. } => unexpected(&positives, rest),
                    ErrorVariant::CustomError { message } => message,
                })
            }
        }
    }

    /// Moves past the brace that closes the one just read, or to the end of the text.
    pub(super) fn skip_braces(&mut self) {
        let bytes = self.rest.as_bytes();
        let (mut depth, mut offset, mut in_string) = (1usize, 0, false);
        while depth > 0 && offset < bytes.len() {
            match bytes[offset] {
                b'\n' => in_string = false,
                b'"' => in_string = !in_string,
                b'\\' if in_string => offset += 1,
                _ if in_string => {}
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'/' if bytes.get(offset + 1) == Some(&b'/') => {
                    offset += self.rest[offset..].find('\n').unwrap_or(bytes.len());
                }
                _ => {}
            }
            offset += 1;
        }
        self.advance(offset.min(bytes.len()));
    }
}

fn unexpected(wanted: &[Rule], rest: &str) -> String {
    let line = rest.lines().next().unwrap_or_default().trim_end();
    let is_word = |c: char| c.is_alphanumeric() || "_.%^@".contains(c);
    let word: String = line.chars().take_while(|&c| is_word(c)).take(40).collect();
    let found = match line.chars().next() {
        None if rest.is_empty() => "the end of the text".to_owned(),
        None => "the end of the line".to_owned(),
        Some('"') if !line[1..].contains('"') => return "this string is not closed on its line".to_owned(),
        Some(_) if !word.is_empty() => format!("`{word}`"),
        Some(first) => format!("`{}`", first.escape_debug()),
    };
    let mut choices: Vec<&str> = Vec::new();
    for choice in wanted.iter().filter_map(|&rule| punctuation(rule).or(description(rule))) {
        if !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    match &choices[..] {
        [] => format!("did not expect {found}"),
        [only] => format!("expected {only}, found {found}"),
        [others @ .., last] => format!("expected {} or {last}, found {found}", others.join(", ")),
    }
}

fn punctuation(rule: Rule) -> Option<&'static str> {
    Some(match rule {
        Rule::end | Rule::EOI => "the end of the line",
        Rule::comma => "`,`",
        Rule::colon => "`:`",
        Rule::equals => "`=`",
        Rule::open_paren => "`(`",
        Rule::close_paren => "`)`",
        Rule::open_bracket => "`[`",
        Rule::close_bracket => "`]`",
        Rule::open_angle => "`<`",
        Rule::close_angle => "`>`",
        Rule::open_brace => "`{`",
        Rule::close_brace => "`}`",
        Rule::to => "`to`",
        _ => return None,
    })
}

/// What to call a rule in an error. Rare continuations have no description, which keeps the lists short.
fn description(rule: Rule) -> Option<&'static str> {
    Some(match rule {
        Rule::item => "an item such as `func` or `global`",
        Rule::statement => "an operation, a label or `}`",
        Rule::operation | Rule::opcode => "an operation",
        Rule::operand | Rule::passed => "an operand",
        Rule::local | Rule::binding | Rule::region_arg => "a `%name`",
        Rule::label => "a `^label`",
        Rule::symbol | Rule::address => "a `@symbol`",
        Rule::ty | Rule::scalar_type | Rule::result => "a type",
        Rule::integer | Rule::float | Rule::bucket | Rule::sighting | Rule::case => "a number",
        Rule::string | Rule::origin | Rule::tag_step => "a string",
        Rule::params => "`(`",
        Rule::param => "a parameter",
        Rule::has_body => "`{`",
        Rule::key | Rule::entry => "an attribute",
        Rule::entry_value => "the attribute's value",
        Rule::residues => "`mod`",
        Rule::data | Rule::numbers => "data",
        Rule::step => "`step`",
        Rule::carry => "`carry`",
        _ => return None,
    })
}
