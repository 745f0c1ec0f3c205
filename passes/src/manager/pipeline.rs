//! Pipelines, and their text: `a,b{key=value,switch},c`.

use super::{Params, Pass};
use crate::PASSES;
use std::fmt;

/// A pipeline or parameter that makes no sense. It lists the valid names where one is unknown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct UsageError {
    /// What is wrong.
    pub message: String,
}

impl UsageError {
    pub(super) fn new(message: String) -> Self {
        Self { message }
    }

    pub(super) fn unknown<'a>(kind: &str, name: &str, valid: impl Iterator<Item = &'a str>) -> Self {
        let mut valid: Vec<&str> = valid.collect();
        valid.sort_unstable();
        valid.dedup();
        let choices = if valid.is_empty() {
            "there are none".to_owned()
        } else {
            format!("the valid ones are: {}", valid.join(", "))
        };
        Self::new(format!("unknown {kind} `{name}`; {choices}"))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) pass: Pass,
    pub(super) params: Params,
}

/// Passes to run in order, each with its parameters.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub(super) steps: Vec<Step>,
}

impl Pipeline {
    /// Reads a pipeline of built-in passes.
    pub fn parse(text: &str) -> Result<Self, UsageError> {
        Self::parse_with(text, PASSES)
    }

    /// Reads a pipeline of the passes in `table`.
    pub fn parse_with(text: &str, table: &[Pass]) -> Result<Self, UsageError> {
        let mut steps = Vec::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let column = text[..text.len() - rest.len()].chars().count() + 1;
            let placed = |error: UsageError| UsageError::new(format!("at column {column} of the pipeline: {error}"));
            let (step, tail) = parse_step(rest, table).map_err(placed)?;
            steps.push(step);
            rest = tail.trim_start();
        }
        Ok(Self { steps })
    }

    /// The passes, in order.
    pub fn passes(&self) -> impl ExactSizeIterator<Item = &Pass> {
        self.steps.iter().map(|step| &step.pass)
    }

    /// Adds the passes of `other` at the end.
    pub fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
    }

    /// Removes and returns the passes from `position` on. Panics if that is past the end.
    pub fn split_off(&mut self, position: usize) -> Self {
        Self { steps: self.steps.split_off(position) }
    }
}

/// Returns the first step, and the text after its comma.
fn parse_step<'t>(text: &'t str, table: &[Pass]) -> Result<(Step, &'t str), UsageError> {
    let (name, mut rest) = text.split_at(text.find([',', '{']).unwrap_or(text.len()));
    let name = name.trim();
    let Some(&pass) = table.iter().find(|pass| pass.name == name) else {
        return Err(UsageError::unknown("pass", name, table.iter().map(|pass| pass.name)));
    };
    let mut params = Params::default();
    if let Some(opened) = rest.strip_prefix('{') {
        let unclosed = || UsageError::new(format!("the `{{` after `{name}` is not closed"));
        let (inside, after) = opened.split_once('}').ok_or_else(unclosed)?;
        for assignment in inside.split([',', ';']).filter(|assignment| !assignment.trim().is_empty()) {
            params.assign_among(assignment, pass.parameters, &format!("option of `{name}`:"))?;
        }
        rest = after.trim_start();
    }
    let missing_comma = || UsageError::new(format!("expected a comma after the options of `{name}`"));
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(',').ok_or_else(missing_comma)? };
    Ok((Step { pass, params }, rest))
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.steps.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "," }, step.pass.name)?;
            let options: Vec<String> = step.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
            if !options.is_empty() {
                write!(f, "{{{}}}", options.join(","))?;
            }
        }
        Ok(())
    }
}
