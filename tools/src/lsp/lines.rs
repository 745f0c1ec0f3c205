//! A text whose places are counted in bytes here, in UTF-16 units by the client, and in characters by the parser.

use super::Span;
use hopt_ir::SourcePosition;
use lsp_types::{Position, Range};

pub(super) struct Lines {
    pub(super) text: String,
    starts: Vec<usize>,
    /// For each character outside ASCII: where it ends, and the bytes up to there less the UTF-16 units.
    surplus: Vec<(usize, usize)>,
}

impl Lines {
    pub(super) fn new(text: String) -> Self {
        let (mut starts, mut surplus, mut total) = (vec![0], Vec::new(), 0);
        for (offset, c) in text.char_indices() {
            if c == '\n' || c == '\r' && !text[offset..].starts_with("\r\n") {
                starts.push(offset + 1);
            } else if !c.is_ascii() {
                total += c.len_utf8() - c.len_utf16();
                surplus.push((offset + c.len_utf8(), total));
            }
        }
        Self { text, starts, surplus }
    }

    /// Without its line end. Past the last, it is the end of the text.
    fn line(&self, number: u32) -> Span {
        let [start, end] = [0, 1].map(|next| *self.starts.get(number as usize + next).unwrap_or(&self.text.len()));
        start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len()
    }

    /// How the first line ends.
    pub(super) fn line_end(&self) -> &str {
        self.starts.get(1).map_or("\n", |&second| &self.text[self.line(0).end..second])
    }

    /// The span of the line that `offset` is in.
    pub(super) fn line_around(&self, offset: usize) -> Span {
        self.line(self.position(offset).line)
    }

    /// A position beyond the end of its line is that end, and one inside a character is its start.
    pub(super) fn offset(&self, position: Position) -> usize {
        let (line, mut units) = (self.line(position.line), 0);
        let found = self.text[line.clone()].char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > position.character as usize
        });
        found.map_or(line.end, |(offset, _)| line.start + offset)
    }

    /// The parser does not count byte-order marks.
    pub(super) fn offset_of_error(&self, position: &SourcePosition) -> usize {
        let line = self.line(position.line.saturating_sub(1));
        let mut characters = self.text[line.clone()].char_indices().skip_while(|&(_, c)| c == '\u{feff}');
        characters.nth(position.column.saturating_sub(1) as usize).map_or(line.end, |(offset, _)| line.start + offset)
    }

    fn position(&self, offset: usize) -> Position {
        let units = |offset: usize| {
            let before = &self.surplus[..self.surplus.partition_point(|entry| entry.0 <= offset)];
            offset - before.last().map_or(0, |entry| entry.1)
        };
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        Position::new(line as u32, (units(offset) - units(self.starts[line])) as u32)
    }

    pub(super) fn range(&self, span: &Span) -> Range {
        Range::new(self.position(span.start), self.position(span.end))
    }
}
