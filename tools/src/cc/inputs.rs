//! The files on the command line, and their languages.

use crate::Error;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Header,
    Preprocessed,
    Llvm,
    Hir,
    Assembly,
    AssemblyWithCpp,
}

/// Each language with its name after `-x` and its extension.
const LANGUAGES: [(Language, &str, &str); 7] = [
    (Language::C, "c", "c"),
    (Language::Header, "c-header", "h"),
    (Language::Preprocessed, "cpp-output", "i"),
    (Language::Llvm, "ir", "ll"),
    (Language::Hir, "hir", "hir"),
    (Language::Assembly, "assembler", "s"),
    (Language::AssemblyWithCpp, "assembler-with-cpp", "S"),
];

impl Language {
    pub(super) fn name(self) -> &'static str {
        LANGUAGES[self as usize].1
    }

    /// The language that `-x` calls `name`.
    pub(super) fn named(name: &OsStr) -> Result<Self, Error> {
        LANGUAGES.iter().find(|known| name == known.1).map(|known| known.0).ok_or_else(|| {
            let valid = LANGUAGES.map(|known| known.1).join(", ");
            Error::usage(format!("unknown language `{}`; the valid ones are: {valid}", name.display()))
        })
    }

    /// None for a file that goes to the linker.
    pub(super) fn of_file(path: &Path) -> Result<Option<Self>, Error> {
        Ok(match path.extension().and_then(OsStr::to_str).unwrap_or("") {
            "cc" | "cpp" | "cxx" | "c++" | "C" | "ii" | "m" | "mm" => {
                return Err(Error::input(format!("`{}` is not C, and hcc compiles only C", path.display())));
            }
            "bc" => Some(Self::Llvm),
            "sx" => Some(Self::AssemblyWithCpp),
            extension => LANGUAGES.iter().find(|known| known.2 == extension).map(|known| known.0),
        })
    }
}

#[derive(Debug)]
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) language: Language,
}

impl Source {
    /// Whether it can be read more than once.
    pub(super) fn is_file(&self) -> bool {
        self.path != Path::new("-") && self.path.is_file()
    }
}

#[derive(Debug)]
pub(super) enum Input {
    Source(Source),
    /// An object or library.
    File(PathBuf),
    /// An option whose place among the files matters.
    LinkerOption(OsString),
}

impl Input {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Source(Source { path, .. }) | Self::File(path) => Some(path),
            Self::LinkerOption(_) => None,
        }
    }
}
