//! Tuning files.

use crate::{Error, Source};
use hopt_ir::{Diagnostic, SourcePosition};
use hopt_passes::{Edit, Params};
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

const MAGIC: &str = "hopt-tuning";
const VERSION: u32 = 1;
/// Each edit may add a pass, so this bounds the pipeline too.
const MAX_CHANGES: usize = 10_000;

/// One way to depart from the standard pipeline, and one line of a tuning file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A value for a parameter.
    Param(&'static str, u64),
    /// Another order of passes.
    Order(Edit),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name, value) => write!(f, "param {name}={value}"),
            Self::Order(edit) => edit.fmt(f),
        }
    }
}

/// What a tuning file holds. It displays as one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The changes, in the order in which they are made.
    pub changes: Vec<Change>,
    /// The variants that self-tuning loops have chosen, by the key of each loop.
    pub loops: BTreeMap<String, String>,
}

impl Tuning {
    /// Reads the files at `paths`, as if they were one.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut tuning = Self::default();
        for path in paths {
            let source = Source::read(Some(path.as_ref()))?;
            tuning.read(source.name(), source.text()).map_err(|diagnostic| source.explain(diagnostic.into()))?;
        }
        Ok(tuning)
    }

    /// Reads what another tuning was displayed as.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut tuning = Self::default();
        tuning.read("<tuning>", text).map(|()| tuning).map_err(Error::unquoted)
    }

    fn read(&mut self, file: &str, text: &str) -> Result<(), Diagnostic> {
        let at = |line, message| Diagnostic::new(message, Some(SourcePosition { file: file.into(), line, column: 0 }));
        let not_ours = || format!("this is not a tuning file: those start with `{MAGIC} {VERSION}`");
        let mut has_header = false;
        for (number, line) in (1..).zip(text.lines()) {
            let line = line.split('#').next().unwrap_or(line).trim();
            let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            // Files may be joined end to end, each with its header.
            has_header |= keyword == MAGIC;
            let outcome = match keyword {
                "" => Ok(()),
                _ if has_header => self.read_line(keyword, rest.trim()),
                _ => Err(not_ours()),
            };
            outcome.map_err(|message| at(number, message))?;
        }
        if has_header { Ok(()) } else { Err(at(1, not_ours())) }
    }

    fn read_line(&mut self, keyword: &str, rest: &str) -> Result<(), String> {
        if self.changes.len() >= MAX_CHANGES {
            return Err(format!("a tuning may make at most {MAX_CHANGES} changes"));
        }
        match keyword {
            MAGIC if rest.parse() == Ok(VERSION) => {}
            MAGIC => return Err(format!("this hopt reads tuning files of version {VERSION}, not `{rest}`")),
            "param" => {
                let mut params = Params::default();
                params.assign(rest).map_err(|error| error.message)?;
                params.iter().for_each(|(name, value)| self.add(Change::Param(name, value)));
            }
            "skip" | "move" | "add" => {
                let edit = format!("{keyword} {rest}").parse::<Edit>().map_err(|error| error.message)?;
                self.add(Change::Order(edit));
            }
            "loop" => {
                let [key, variant] = rest.split_whitespace().collect::<Vec<_>>()[..] else {
                    return Err("expected `loop KEY VARIANT`".to_owned());
                };
                self.loops.insert(key.to_owned(), variant.to_owned());
            }
            _ => {
                return Err(format!(
                    "expected `param`, `skip`, `move`, `add` or `loop`, not `{}`",
                    keyword.escape_debug()
                ));
            }
        }
        Ok(())
    }

    /// Adds a change, which takes the place of an earlier value of the same parameter.
    pub fn add(&mut self, change: Change) {
        if let Change::Param(name, _) = change {
            self.changes.retain(|earlier| !matches!(earlier, Change::Param(other, _) if *other == name));
        }
        self.changes.push(change);
    }

    /// Sets the parameters that `params` leaves open, and returns the changes to the order of passes.
    pub fn apply(&self, params: &mut Params) -> Result<Vec<Edit>, Error> {
        let mut edits = Vec::new();
        for &change in &self.changes {
            match change {
                Change::Param(name, _) if params.iter().any(|given| given.0 == name) => {}
                Change::Param(name, value) => params.assign(&format!("{name}={value}"))?,
                Change::Order(edit) => edits.push(edit),
            }
        }
        Ok(edits)
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{MAGIC} {VERSION}")?;
        self.changes.iter().try_for_each(|change| writeln!(f, "{change}"))?;
        self.loops.iter().try_for_each(|(key, variant)| writeln!(f, "loop {key} {variant}"))
    }
}
