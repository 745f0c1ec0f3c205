//! Splits LLVM text into tokens on demand. Tokens borrow from the source.

use super::{Error, Result};

/// The class of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a number or a primitive type.
    Word,
    /// A word or string before a colon: a block's label, or a field of metadata.
    Label,
    /// `%name`.
    Local,
    /// `@name`.
    Global,
    /// `!name` or `!12`.
    Metadata,
    /// `#12`, or a debug record such as `#dbg_value`.
    Hash,
    /// Quoted text.
    String,
    /// Any other character.
    Punct(u8),
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'s> {
    pub(super) kind: Kind,
    /// Without sigil, quotes or colon, and still escaped.
    pub(super) text: &'s str,
    pub(super) offset: usize,
    /// Counted from where the lexer started.
    pub(super) line: u32,
    starts_line: bool,
}

/// A position in the source, with one token of lookahead.
#[derive(Clone)]
pub(super) struct Lexer<'s> {
    source: &'s str,
    end: usize,
    pub(super) token: Token<'s>,
}

const IS_WORD_BYTE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'+');
        byte += 1;
    }
    table
};

impl<'s> Lexer<'s> {
    pub(super) fn new(source: &'s str, offset: usize) -> Self {
        let token = Token { kind: Kind::End, text: "", offset, line: 1, starts_line: true };
        let mut lexer = Self { source, end: offset, token };
        lexer.next();
        lexer
    }

    /// Consumes the current token and returns it.
    pub(super) fn next(&mut self) -> Token<'s> {
        let current = self.token;
        let (offset, line) = self.skip_blanks();
        let (kind, text) = self.scan(offset);
        self.token = Token { kind, text, offset, line, starts_line: line != current.line };
        current
    }

    #[inline]
    fn skip_blanks(&self) -> (usize, u32) {
        let (mut at, mut line) = (self.end, self.token.line);
        loop {
            match self.source.as_bytes().get(at) {
                Some(b' ' | b'\t' | b'\r') => at += 1,
                Some(b'\n') => (at, line) = (at + 1, line.saturating_add(1)),
                Some(b';') => at = self.line_end(at),
                _ => return (at, line),
            }
        }
    }

    fn line_end(&self, from: usize) -> usize {
        self.source[from..].find('\n').map_or(self.source.len(), |length| from + length)
    }

    #[inline]
    fn scan(&mut self, start: usize) -> (Kind, &'s str) {
        let bytes = self.source.as_bytes();
        let Some(&first) = bytes.get(start) else {
            self.end = start;
            return (Kind::End, "");
        };
        let found = match first {
            b'%' => self.name(start + 1).map(|text| (Kind::Local, text)),
            b'@' => self.name(start + 1).map(|text| (Kind::Global, text)),
            b'!' => self.word_at(start + 1).map(|text| (Kind::Metadata, text)),
            b'#' => self.word_at(start + 1).map(|text| (Kind::Hash, text)),
            _ => self.name(start).map(|text| {
                let is_label = bytes.get(self.end) == Some(&b':');
                self.end += usize::from(is_label);
                let plain = if first == b'"' { Kind::String } else { Kind::Word };
                (if is_label { Kind::Label } else { plain }, text)
            }),
        };
        found.unwrap_or_else(|| {
            self.end = self.source.ceil_char_boundary(start + 1);
            (Kind::Punct(first), &self.source[start..self.end])
        })
    }

    #[inline]
    fn name(&mut self, start: usize) -> Option<&'s str> {
        if self.source.as_bytes().get(start) != Some(&b'"') {
            return self.word_at(start);
        }
        let quoted = &self.source[start + 1..];
        let length = quoted.find('"')?;
        self.end = start + length + 2;
        Some(&quoted[..length])
    }

    #[inline(always)]
    fn word_at(&mut self, start: usize) -> Option<&'s str> {
        let length = self.source.as_bytes()[start..].iter().take_while(|&&byte| IS_WORD_BYTE[byte as usize]).count();
        self.end = start + length;
        (length > 0).then(|| &self.source[start..self.end])
    }

    /// Whether the current token is on the line of the one before.
    pub(super) fn on_same_line(&self) -> bool {
        !self.token.starts_line && self.token.kind != Kind::End
    }

    /// Skips the current token and the rest of its line.
    pub(super) fn skip_line(&mut self) {
        self.end = self.line_end(self.end);
        self.next();
    }

    /// Skips one token, or a bracketed group with all that it holds.
    pub(super) fn skip_group(&mut self) -> Result<()> {
        let mut depth = 0usize;
        loop {
            match self.token.kind {
                Kind::Punct(b'(' | b'[' | b'{' | b'<') => depth += 1,
                Kind::Punct(b')' | b']' | b'}' | b'>') => depth = depth.saturating_sub(1),
                Kind::End => return Err(self.expected("a closing bracket")),
                _ => {}
            }
            self.next();
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub(super) fn at(&self, punct: u8) -> bool {
        self.token.kind == Kind::Punct(punct)
    }

    #[inline]
    pub(super) fn eat(&mut self, punct: u8) -> bool {
        self.take(Kind::Punct(punct)).is_some()
    }

    pub(super) fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    /// Consumes a comma that continues an instruction, but not one that starts its metadata.
    pub(super) fn eat_operand_comma(&mut self) -> bool {
        self.at(b',') && self.source.as_bytes().get(self.skip_blanks().0) != Some(&b'!') && self.eat(b',')
    }

    /// Says whether a list that ends with `close` has another item, and consumes the comma or the end.
    pub(super) fn has_item(&mut self, close: u8, is_first: bool) -> Result<bool> {
        if self.eat(close) {
            return Ok(false);
        }
        if is_first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(&format!("`,` or `{}`", char::from(close))))
        }
    }

    /// The current token if it is a word, or else the empty string.
    pub(super) fn word(&self) -> &'s str {
        if self.token.kind == Kind::Word { self.token.text } else { "" }
    }

    #[inline]
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.word() == word && self.take(Kind::Word).is_some()
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Consumes the current word if `meaning` knows it.
    pub(super) fn keyword<T>(&mut self, meaning: impl FnOnce(&'s str) -> Option<T>) -> Option<T> {
        let found = meaning(self.word())?;
        self.next();
        Some(found)
    }

    /// Consumes the current token if it is of this kind.
    #[inline]
    pub(super) fn take(&mut self, kind: Kind) -> Option<&'s str> {
        (self.token.kind == kind).then(|| self.next().text)
    }

    pub(super) fn require(&mut self, kind: Kind, what: &str) -> Result<&'s str> {
        self.take(kind).ok_or_else(|| self.expected(what))
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        self.keyword(|word| word.parse().ok()).ok_or_else(|| self.expected("a number"))
    }

    pub(super) fn alignment(&mut self) -> Result<u32> {
        let align = self.keyword(|word| word.parse().ok().filter(|align: &u32| align.is_power_of_two()));
        align.ok_or_else(|| self.expected("a power of two below 2^32"))
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        match self.token.kind {
            Kind::End => self.error(format!("expected {what}, found the end of the file")),
            _ => {
                let found: String = self.source[self.token.offset..self.end].chars().take(40).collect();
                self.error(format!("expected {what}, found `{}`", found.escape_debug()))
            }
        }
    }

    /// Malformed text at the current token.
    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        Error::malformed(message).at(self.token.offset)
    }
}

/// The bytes that quoted text stands for.
pub(super) fn unescape(text: &str) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::with_capacity(text.len()));
    while let [first, tail @ ..] = rest {
        let (byte, length) = match (first, tail) {
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', [high, low, ..]) => digit(high).zip(digit(low)).map_or((b'\\', 1), |(h, l)| (h << 4 | l, 3)),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

/// Quoted text as a string, with what is not UTF-8 replaced.
pub(super) fn unescape_text(text: &str) -> String {
    String::from_utf8_lossy(&unescape(text)).into_owned()
}
