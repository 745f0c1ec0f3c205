//! Changes to a pipeline that name its passes, and so still make sense when the rest of it changes.

use super::{Pipeline, UsageError};
use crate::PASSES;
use std::fmt;
use std::str::FromStr;

/// One change to the order of passes, written `skip PASS`, or `move` or `add`, a pass, `before` or `after`, and another.
///
/// `skip` takes out every run of a pass. Elsewhere a name means its last run. An edit has no effect on a pipeline
/// that lacks a pass which it refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Edit {
    pass: &'static str,
    action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Action {
    Skip,
    Move(Place),
    Add(Place),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Place {
    anchor: &'static str,
    is_after: bool,
}

impl Pipeline {
    /// Makes one change to the order of the passes.
    #[doc(hidden)]
    pub fn edit(&mut self, edit: Edit) {
        match edit.action {
            Action::Skip => self.steps.retain(|step| step.pass.name != edit.pass),
            Action::Move(place) => {
                if let Some((from, to)) = self.last_run(edit.pass).zip(self.position(place)) {
                    let step = self.steps.remove(from);
                    self.steps.insert(if from < to { to - 1 } else { to }, step);
                }
            }
            Action::Add(place) => {
                let Some(to) = self.position(place) else { return };
                // Another run keeps the options of the last, such as its trust in the cost model.
                let repeated = self.last_run(edit.pass).map(|last| self.steps[last].clone());
                let step = repeated.or_else(|| Self::parse(edit.pass).ok()?.steps.pop());
                self.steps.splice(to..to, step);
            }
        }
    }

    fn last_run(&self, pass: &str) -> Option<usize> {
        self.steps.iter().rposition(|step| step.pass.name == pass)
    }

    fn position(&self, place: Place) -> Option<usize> {
        Some(self.last_run(place.anchor)? + usize::from(place.is_after))
    }
}

impl FromStr for Edit {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let (pass, action) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["skip", pass] => (pass, Action::Skip),
            [verb @ ("move" | "add"), pass, side @ ("before" | "after"), anchor] => {
                let place = Place { anchor: optimization(anchor)?, is_after: side == "after" };
                (pass, if verb == "move" { Action::Move(place) } else { Action::Add(place) })
            }
            _ => {
                let forms = "`skip PASS`, `move PASS before|after PASS` or `add PASS before|after PASS`";
                return Err(UsageError::new(format!("expected {forms}")));
            }
        };
        Ok(Self { pass: optimization(pass)?, action })
    }
}

/// Lowerings and instrumentation have their places for a reason, so no edit names them.
fn optimization(name: &str) -> Result<&'static str, UsageError> {
    let names = || PASSES.iter().filter(|pass| pass.optimizes).map(|pass| pass.name);
    names().find(|&known| known == name).ok_or_else(|| UsageError::unknown("optimization", name, names()))
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, place) = match self.action {
            Action::Skip => return write!(f, "skip {}", self.pass),
            Action::Move(place) => ("move", place),
            Action::Add(place) => ("add", place),
        };
        write!(f, "{verb} {} {} {}", self.pass, if place.is_after { "after" } else { "before" }, place.anchor)
    }
}
