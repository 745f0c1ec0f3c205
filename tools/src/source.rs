//! Reads a module from a file or from standard input.

use crate::Error;
use hopt_ir::dialect::Dialects;
use hopt_ir::text::{MAX_TEXT_BYTES, saved};
use hopt_ir::{Diagnostic, Module, SourcePosition};
use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

/// The starts of files that are given by mistake, and what to say about them.
const NOT_TEXT: &[(&[u8], &str)] = &[
    (b"BC\xc0\xde", "this is LLVM bitcode, not text; convert it with `llvm-dis`, or give clang `-S -emit-llvm`"),
    (b"\xde\xc0\x17\x0b", "this is LLVM bitcode, not text; convert it with `llvm-dis`, or give clang `-S -emit-llvm`"),
    (b"\x7fELF", "this is an object file or a program, not text"),
];

/// The text of a module: LLVM's if the name ends in `.ll`, and otherwise `.hir`.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

/// Reads and verifies the module in the `.hir` or `.ll` file at `path`.
pub fn load(path: &Path) -> Result<Module, Error> {
    Source::read(Some(path))?.parse()
}

impl Source {
    /// Reads the file at `path`. None, or `-`, is standard input.
    pub fn read(path: Option<&Path>) -> Result<Self, Error> {
        let path = path.filter(|path| *path != Path::new("-"));
        let shown = path.unwrap_or(Path::new("<stdin>"));
        let bytes = read_bytes(path).map_err(|error| Error::io("read", shown, error))?;
        let name = shown.display().to_string();
        let fail = |message: &str, valid: &[u8]| {
            let (line, column) = end_of(valid);
            Err(Error::unquoted(Diagnostic::new(
                message,
                Some(SourcePosition { file: name.as_str().into(), line, column }),
            )))
        };
        if let Some((_, message)) = NOT_TEXT.iter().find(|(magic, _)| bytes.starts_with(magic)) {
            return fail(message, &[]);
        }
        saved::refuse_utf16(&name, &bytes).map_err(Error::unquoted)?;
        match String::from_utf8(bytes) {
            Ok(text) if let Cow::Owned(text) = saved::normalized(&text) => Ok(Self { name, text }),
            Ok(text) => Ok(Self { name, text }),
            Err(error) => fail("this is not UTF-8 text", &error.as_bytes()[..error.utf8_error().valid_up_to()]),
        }
    }

    /// The name that errors give it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, with lines that end in LF and without a byte-order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The verified module.
    pub fn parse(&self) -> Result<Module, Error> {
        self.parse_with(&Dialects::default())
    }

    /// The verified module, which may use the operations of `dialects`.
    pub fn parse_with(&self, dialects: &Dialects) -> Result<Module, Error> {
        let extension = Path::new(&self.name).extension().map(|extension| extension.to_ascii_lowercase());
        let parsed = if extension.as_ref().is_some_and(|extension| extension == "ll") {
            hopt_ir::llvm::import(&self.text, &self.name)
        } else {
            hopt_ir::text::parse_with(&self.name, &self.text, dialects)
        };
        parsed.map_err(|diagnostic| {
            let error = self.explain(diagnostic.into());
            match extension.as_ref().and_then(|extension| extension.to_str()) {
                Some("c" | "h") => error.with_note("this tool reads .hir and .ll; `hcc` compiles C"),
                Some("ll") => error,
                _ if self.looks_like_llvm() => {
                    error.with_note("LLVM text is read only from a file whose name ends in .ll")
                }
                _ => error,
            }
        })
    }

    /// Gives an error in this text its source line. Only standard input and pipes need that.
    pub fn explain(&self, error: Error) -> Error {
        error.with_source(&self.name, &self.text)
    }

    fn looks_like_llvm(&self) -> bool {
        ["; ModuleID", "source_filename", "define ", "declare "]
            .iter()
            .any(|start| self.text.trim_start().starts_with(start))
    }
}

fn read_bytes(path: Option<&Path>) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20));
    let reader: Box<dyn Read> = match path.map(std::fs::File::open).transpose()? {
        Some(file) if file.metadata()?.len() > MAX_TEXT_BYTES as u64 => return Err(too_large()),
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_TEXT_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// The line and column just after `text`.
fn end_of(text: &[u8]) -> (u32, u32) {
    let last = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let lines = text.iter().filter(|&&byte| byte == b'\n').count();
    (lines as u32 + 1, String::from_utf8_lossy(last).chars().count() as u32 + 1)
}
