//! The changes that are worth a try.

use super::Change;
use hopt_passes::{OptLevel, Parameter, Params, Pass, Pipeline, PipelineOptions};
use std::collections::HashSet;

/// The values for a number whose default, zero, stands for "off" or "automatic".
const SMALL_VALUES: [u64; 4] = [1, 2, 4, 8];
/// How many other transforms a transform may move past.
const REACH: usize = 2;
/// A pass with more runs than this tidies up for others, which count on it.
const MAX_SKIPPED_RUNS: usize = 2;

/// Changes to `pipeline`, the most promising first. None touches a parameter in `fixed`.
///
/// `acted` names the passes that changed the program, and `declined` those that considered it and did not.
pub fn changes_to_try(pipeline: &Pipeline, fixed: &Params, acted: &[&str], declined: &[&str]) -> Vec<Change> {
    let passes = optimizations(pipeline);
    let interest = |pass: &Pass| [acted, declined].iter().position(|names| names.contains(&pass.name)).unwrap_or(2);
    let runs = |pass: &Pass| pipeline.passes().filter(|other| other.name == pass.name).count();
    let is_transform = |pass: &Pass| runs(pass) <= MAX_SKIPPED_RUNS || interest(pass) < 2;
    let transforms: Vec<Pass> = passes.iter().copied().filter(is_transform).collect();

    // Sorted by these ranks, every pass has its first try before any has its second.
    let mut ranked = Vec::new();
    for pass in &passes {
        let open = pass.parameters.iter().filter(|parameter| fixed.get(parameter).is_none());
        let values = open.flat_map(|parameter| values(parameter).into_iter().enumerate());
        ranked.extend(values.map(|(rank, change)| (2 * interest(pass) + rank, change)));
    }
    for (index, pass) in transforms.iter().enumerate() {
        let earlier = transforms[..index].iter().rev().filter(|other| acted.contains(&other.name)).take(REACH);
        let later = transforms[index + 1..].iter().filter(|other| acted.contains(&other.name)).take(REACH);
        let mut edits = vec![(0, format!("skip {}", pass.name))];
        for (distance, other) in earlier.enumerate() {
            edits.push((1 + distance, format!("move {} before {}", pass.name, other.name)));
        }
        for (distance, other) in later.enumerate() {
            edits.push((1 + distance, format!("move {} after {}", pass.name, other.name)));
            edits.push((2 + distance, format!("add {} after {}", pass.name, other.name)));
        }
        ranked.extend(edits.iter().filter_map(|(rank, edit)| Some((2 * interest(pass) + rank, order(edit)?))));
    }
    ranked.extend(missing_passes(&passes).into_iter().map(|change| (1, change)));
    ranked.sort_by_key(|entry| entry.0);
    let mut seen = HashSet::new();
    ranked.into_iter().map(|entry| entry.1).filter(|change| seen.insert(change.to_string())).collect()
}

/// Each optimization once, in the order of their last runs.
fn optimizations(pipeline: &Pipeline) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    for pass in pipeline.passes().filter(|pass| pass.optimizes) {
        passes.retain(|earlier| earlier.name != pass.name);
        passes.push(*pass);
    }
    passes
}

fn order(edit: &str) -> Option<Change> {
    edit.parse().ok().map(Change::Order)
}

/// Other values for a number, the nearest first. Switches say how passes work together, and are left alone.
fn values(parameter: &Parameter) -> Vec<Change> {
    let &Parameter { name, default, min, max, .. } = parameter;
    let values = match default {
        _ if max == 1 => return Vec::new(),
        0 => SMALL_VALUES,
        _ => [default.saturating_mul(2), default / 2, default.saturating_mul(8), default / 8],
    };
    let others = values.into_iter().map(|value| value.clamp(min, max)).filter(|&value| value != default);
    others.map(|value| Change::Param(name, value)).collect()
}

/// Adds each pass that only `-O3` has, at the place that it has there.
fn missing_passes(present: &[Pass]) -> Vec<Change> {
    let (mut anchor, mut changes) = (None, Vec::new());
    for pass in optimizations(&Pipeline::optimization(&PipelineOptions::new(OptLevel::O3))) {
        if present.iter().any(|other| other.name == pass.name) {
            anchor = Some(pass.name);
        } else {
            changes.extend(anchor.and_then(|anchor| order(&format!("add {} after {anchor}", pass.name))));
        }
    }
    changes
}
