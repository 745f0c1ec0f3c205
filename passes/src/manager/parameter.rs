//! The numbers and switches that steer passes.

use super::{Pass, UsageError};
use crate::PASSES;

/// A number that a pass reads. A switch is one that goes from 0 to 1.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The name after `--param`, and in a pass's braces.
    pub name: &'static str,
    /// What it means, in one line.
    pub summary: &'static str,
    /// Its value unless it is set.
    pub default: u64,
    /// The lowest value allowed.
    pub min: u64,
    /// The highest value allowed.
    pub max: u64,
}

/// The switch `force`, which every transform with a cost model lists among its parameters.
///
/// [`ModuleContext::is_forced`](super::ModuleContext::is_forced) reads it.
pub static FORCE: Parameter =
    Parameter::switch("force", false, "act wherever it is legal, whatever the cost model says");

impl Parameter {
    /// A number from `min` to `max`.
    pub const fn number(name: &'static str, default: u64, [min, max]: [u64; 2], summary: &'static str) -> Self {
        Self { name, summary, default, min, max }
    }

    /// A switch.
    pub const fn switch(name: &'static str, default: bool, summary: &'static str) -> Self {
        Self::number(name, default as u64, [0, 1], summary)
    }
}

/// Values for some parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params(Vec<(&'static str, u64)>);

impl Params {
    /// Sets a parameter of any built-in pass from `NAME=VALUE`. A bare `NAME` turns a switch on.
    pub fn assign(&mut self, assignment: &str) -> Result<(), UsageError> {
        self.assign_with(assignment, PASSES)
    }

    /// The same for a parameter of any pass in `table`.
    pub fn assign_with(&mut self, assignment: &str, table: &[Pass]) -> Result<(), UsageError> {
        let all: Vec<&Parameter> = table.iter().flat_map(|pass| pass.parameters).copied().collect();
        self.assign_among(assignment, &all, "parameter")
    }

    pub(super) fn assign_among(
        &mut self,
        assignment: &str,
        known: &[&Parameter],
        kind: &str,
    ) -> Result<(), UsageError> {
        let (name, text) =
            assignment.split_once('=').map_or((assignment, None), |(name, text)| (name, Some(text.trim())));
        let name = name.trim();
        let Some(parameter) = known.iter().find(|parameter| parameter.name == name) else {
            return Err(UsageError::unknown(kind, name, known.iter().map(|parameter| parameter.name)));
        };
        let Parameter { name, min, max, .. } = **parameter;
        let value = match text {
            None | Some("true") if max == 1 => Some(1),
            Some("false") if max == 1 => Some(0),
            _ => text.and_then(|text| text.parse().ok()).filter(|value| (min..=max).contains(value)),
        };
        let wanted = || if max == 1 { "true or false".to_owned() } else { format!("a number from {min} to {max}") };
        let value = value
            .ok_or_else(|| UsageError::new(format!("`{name}` takes {}, not `{}`", wanted(), text.unwrap_or(""))))?;
        self.0.retain(|entry| entry.0 != name);
        self.0.push((name, value));
        Ok(())
    }

    /// The value that `parameter` was given.
    pub fn get(&self, parameter: &Parameter) -> Option<u64> {
        self.iter().find(|entry| entry.0 == parameter.name).map(|entry| entry.1)
    }

    /// The names and values, in the order in which they were set.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'static str, u64)> {
        self.0.iter().copied()
    }
}
