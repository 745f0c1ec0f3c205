//! The optimizer's remarks, by the lines that they are about.

use crate::remarks::SavedRemark;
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
                let remark: SavedRemark = serde_json::from_str(text).map_err(|error| {
                    let place =
                        SourcePosition { file: source.name().into(), line: number, column: error.column() as u32 };
                    let message = "expected a remark, as `hcc -fsave-optimization-record` writes one on each line";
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

/// Whether two builds may mean one file by these paths.
fn ends_alike(one: &str, other: &str) -> bool {
    let names = |path| Path::components(Path::new(path)).rev().take_while(|name| matches!(name, Component::Normal(_)));
    !other.is_empty() && names(one).zip(names(other)).all(|(one, other)| one == other)
}
