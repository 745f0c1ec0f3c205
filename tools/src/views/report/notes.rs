//! The optimizer's remarks, by the lines that they are about.

use crate::views::remarks::{SavedRemark, VERSION};
use crate::{Error, Source};
use hopt_ir::profile::FunctionProfile;
use hopt_ir::{Diagnostic, SourcePosition};
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

/// A line that was inlined in many places has a remark for each.
const MAX_PER_LINE: usize = 60;

/// Each distinct remark that has a line, in the order in which they were made.
pub(super) struct Notes(HashMap<u32, Vec<SavedRemark>>);

impl Notes {
    /// None if there are no `files`.
    pub(super) fn load(files: &[PathBuf]) -> Result<Option<Self>, Error> {
        let (mut by_line, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for file in files {
            let source = Source::read(Some(file))?;
            let lines = (1..).zip(source.text().lines());
            for (number, text) in lines.filter(|(_, text)| !text.trim().is_empty()) {
                let remark = read(text).map_err(|(message, column)| {
                    let place = SourcePosition { file: source.name().into(), line: number, column };
                    source.explain(Diagnostic::new(message, Some(place)).into())
                })?;
                if let Some(line) = remark.line.filter(|_| seen.insert(remark.clone())) {
                    by_line.entry(line).or_default().push(remark);
                }
            }
        }
        Ok((!files.is_empty()).then_some(Self(by_line)))
    }

    /// Those about `line` of the file that `function` is in. Some may be about copies of it in its callers.
    pub(super) fn at(&self, function: &FunctionProfile, line: u32) -> Vec<&SavedRemark> {
        let remarks = self.0.get(&line).into_iter().flatten();
        let is_here = |remark: &&SavedRemark| remark.file.as_ref().is_some_and(|file| ends_alike(file, &function.file));
        let mut remarks: Vec<_> = remarks.filter(is_here).collect();
        remarks.sort_by_key(|remark| remark.function.as_deref() != Some(&function.name));
        remarks.truncate(MAX_PER_LINE);
        remarks
    }
}

/// One line of a file of remarks. The error has a column, if that is known.
fn read(text: &str) -> Result<SavedRemark, (String, u32)> {
    let unreadable = |error: serde_json::Error| {
        let message = "expected a remark, as `hcc -fsave-optimization-record` writes one on each line";
        (message.to_owned(), error.column() as u32)
    };
    let json: serde_json::Value = serde_json::from_str(text).map_err(unreadable)?;
    match json["version"].as_u64() {
        Some(version) if version > VERSION => {
            Err((format!("this remark is of version {version}, and this hopt reads only up to {VERSION}"), 0))
        }
        _ => serde_json::from_value(json).map_err(unreadable),
    }
}

/// Whether two builds may mean one file by these paths.
fn ends_alike(one: &str, other: &str) -> bool {
    let names = |path| Path::components(Path::new(path)).rev().take_while(|name| matches!(name, Component::Normal(_)));
    !other.is_empty() && names(one).zip(names(other)).all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("version-1.opt.json");

    #[test]
    fn version_1_is_still_read() {
        let remarks: Vec<_> = SAMPLE.lines().map(|line| read(line).unwrap()).collect();
        let whole = SavedRemark {
            pass: "peel-hist".into(),
            kind: "applied".into(),
            function: Some("größe".into()),
            file: Some("src/a b.c".into()),
            line: Some(14),
            column: Some(3),
            message: "peeled 2 iterations".into(),
        };
        assert_eq!(remarks[0], whole);
        assert_eq!((&*remarks[1].kind, &*remarks[2].kind, remarks[2].line), ("declined", "warning", None));
    }

    #[test]
    fn a_later_version_is_named() {
        assert!(read(r#"{"version": 99, "other": []}"#).unwrap_err().0.contains("version 99"));
    }
}
