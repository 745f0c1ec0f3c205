//! `-save-temps`: the forms that a source goes through, kept as files.

use super::inputs::{Language, Source};
use super::options::{Goal, Options};
use crate::Error;
use std::path::{Path, PathBuf};

/// Where the files go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keep {
    InCurrentDirectory,
    BesideOutput,
}

impl Keep {
    /// What `-save-temps=VALUE` asks for.
    pub(super) fn parse(value: &str) -> Option<Self> {
        match value {
            "cwd" => Some(Self::InCurrentDirectory),
            "" | "obj" => Some(Self::BesideOutput),
            _ => None,
        }
    }
}

/// One form of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Preprocessed,
    /// What Clang hands over.
    Parsed,
    Optimized,
    Assembly,
    Object,
}

impl Form {
    const ALL: [Self; 5] = [Self::Preprocessed, Self::Parsed, Self::Optimized, Self::Assembly, Self::Object];

    fn extension(self) -> &'static str {
        match self {
            Self::Preprocessed => "i",
            Self::Parsed => "clang.ll",
            Self::Optimized => "hir",
            Self::Assembly => "s",
            Self::Object => "o",
        }
    }

    /// Whether it lies strictly between `source` and `goal`.
    fn is_on_the_way(self, source: &Source, goal: Goal) -> bool {
        let is_c = matches!(source.language, Language::C | Language::Preprocessed);
        match self {
            // Only a file can be read a second time.
            Self::Preprocessed => source.language == Language::C && source.is_file(),
            Self::Parsed => is_c,
            Self::Optimized => (is_c || source.language == Language::Llvm) && goal > Goal::Hir,
            Self::Assembly => {
                (is_c || matches!(source.language, Language::Llvm | Language::Hir)) && goal > Goal::Assembly
            }
            Self::Object => goal > Goal::Object,
        }
    }
}

impl Options {
    /// The file for this form of `source`, if it is to be kept.
    fn temp_of(&self, source: &Source, form: Form) -> Option<PathBuf> {
        let keep = self.temps.filter(|_| form.is_on_the_way(source, self.goal))?;
        let output = self.output.as_deref().filter(|output| keep == Keep::BesideOutput && !output.starts_with("/dev"));
        let name = if source.path == Path::new("-") { Path::new("stdin") } else { source.path.file_name()?.as_ref() };
        Some(output.and_then(Path::parent).unwrap_or("".as_ref()).join(name.with_extension(form.extension())))
    }

    /// All files that `-save-temps` may write.
    pub(super) fn temp_files(&self) -> impl Iterator<Item = PathBuf> {
        self.sources().flat_map(move |source| Form::ALL.into_iter().filter_map(move |form| self.temp_of(source, form)))
    }

    /// Writes what `contents` gives, if this form of `source` is to be kept.
    pub(super) fn keep<B: AsRef<[u8]>>(
        &self,
        source: &Source,
        form: Form,
        contents: impl FnOnce() -> Result<B, Error>,
    ) -> Result<(), Error> {
        self.temp_of(source, form).map_or(Ok(()), |path| crate::output::write(Some(&path), contents()?.as_ref()))
    }
}
