//! What the tools report when they fail.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use hopt_ir::{Diagnostic, SourcePosition};
use std::fmt::{self, Display};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

/// How much of a long line is shown on each side of the place of an error, in characters.
const CONTEXT: usize = 60;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input is wrong, or a file cannot be read or written.
    Input,
    /// The command line is wrong.
    Usage,
    /// A bug in hopt.
    Internal,
}

/// A failure, ready to be shown to the user: `file:line:col: error: message`, the source line, and notes.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    source_line: Option<String>,
    notes: Vec<String>,
}

impl Error {
    fn new(kind: ErrorKind, diagnostic: Diagnostic) -> Self {
        Self { kind, diagnostic, source_line: None, notes: Vec::new() }
    }

    /// Bad input that has no place. For one that has, convert a [`Diagnostic`].
    pub fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, Diagnostic::new(message.to_string(), None))
    }

    /// Bad input whose line is not fit to be shown.
    pub(crate) fn unquoted(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Input, diagnostic)
    }

    /// A bad command line.
    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, Diagnostic::new(message.to_string(), None))
    }

    /// A bug in hopt.
    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, Diagnostic::new(message.to_string(), None))
    }

    /// A failure to `verb` the file at `path`.
    pub fn io(verb: &str, path: &Path, error: io::Error) -> Self {
        Self::input(format_args!("cannot {verb} {}: {error}", path.display()))
    }

    /// Adds a line of explanation or advice.
    pub fn with_note(mut self, note: impl Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    /// Makes the notes that give a command line of `hopt` name `tool` instead.
    #[cfg(feature = "tools")]
    pub(crate) fn for_tool(mut self, tool: &str) -> Self {
        self.notes.iter_mut().for_each(|note| *note = note.replacen(": hopt --", &format!(": {tool} --"), 1));
        self
    }

    /// Takes the source line from `text`, if the error lies in `file`.
    pub(crate) fn with_source(mut self, file: &str, text: &str) -> Self {
        if let Some(position) = self.position().filter(|position| position.file.as_str() == file) {
            let line = text.split('\n').nth((position.line as usize).wrapping_sub(1));
            self.source_line = line.map(str::to_owned);
        }
        self
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The one sentence that says what is wrong.
    pub fn message(&self) -> &str {
        &self.diagnostic.message
    }

    /// Where it is wrong.
    pub fn position(&self) -> Option<&SourcePosition> {
        self.diagnostic.position.as_ref()
    }

    /// The exit status of a tool that fails this way: 1 for bad input, 2 for bad usage, 70 for a bug.
    pub fn status(&self) -> u8 {
        match self.kind {
            ErrorKind::Input => 1,
            ErrorKind::Usage => 2,
            ErrorKind::Internal => 70,
        }
    }
}

/// The source line comes from the file that the diagnostic names, if that can be read.
impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        let source_line = diagnostic.position.as_ref().and_then(read_line);
        Self { source_line, ..Self::new(ErrorKind::Input, diagnostic) }
    }
}

#[cfg(feature = "passes")]
impl From<hopt_passes::UsageError> for Error {
    fn from(error: hopt_passes::UsageError) -> Self {
        Self::usage(error)
    }
}

fn read_line(position: &SourcePosition) -> Option<String> {
    // Reading a pipe or a device again could block.
    let path = Some(Path::new(position.file.as_str())).filter(|path| path.is_file())?;
    let mut lines = BufReader::new(std::fs::File::open(path).ok()?).split(b'\n');
    let line = lines.nth(position.line.checked_sub(1)? as usize)?.ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.kind == ErrorKind::Internal { "internal error" } else { "error" };
        self.position().map_or(Ok(()), |position| write!(f, "{position}: "))?;
        write!(f, "{severity}: {}", self.message())?;
        if let Some((position, line)) = self.position().zip(self.source_line.as_ref()) {
            write!(f, "\n{}", excerpt(line, position))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

impl std::error::Error for Error {}

/// The part of `line` around `position`, with the word there underlined.
fn excerpt(line: &str, position: &SourcePosition) -> String {
    let line = line.trim_start_matches('\u{feff}').trim_end();
    let column = match position.column {
        0 => line.chars().take_while(|c| c.is_whitespace()).count(),
        column => column as usize - 1,
    };
    let skipped = column.saturating_sub(CONTEXT);
    let mut characters = line.chars().skip(skipped);
    let mut shown = String::from(if skipped > 0 { "..." } else { "" });
    shown.extend(characters.by_ref().take(column - skipped));
    let start = shown.len();
    shown.extend(characters.by_ref().take(CONTEXT));
    let mut word = shown[start..].char_indices().skip(1);
    let length =
        word.find(|&(_, c)| !c.is_alphanumeric() && !"_.".contains(c)).map_or(shown.len() - start, |end| end.0);
    shown.push_str(if characters.next().is_some() { "..." } else { "" });
    let snippet = Snippet::source(&shown).line_start(position.line as usize);
    let group = Group::with_level(Level::ERROR)
        .element(snippet.annotation(AnnotationKind::Primary.span(start..start + length)));
    Renderer::plain().term_width(4 * CONTEXT).render(&[group])
}
