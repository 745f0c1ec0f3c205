//! Lists the hot subpaths of whole-program paths.

use crate::Error;
use hopt_ir::profile::{FunctionProfile, Path, PathNumbering, Profile};
use hopt_passes::paths::{Subpath, hot_subpaths, word_counts};
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt::Write;

/// Which subpaths to list, and how.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SubpathOptions {
    /// The fewest paths in a subpath
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(2..=64))]
    min_length: u8,
    /// The most paths in a subpath [default: 6 more than the fewest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=64))]
    max_length: Option<u8>,
    /// The least share of all executed instructions that makes a subpath hot
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0)]
    threshold: f64,
    /// List only the hottest N
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What a word of a trace stands for.
struct Step<'p> {
    function: &'p FunctionProfile,
    number: u64,
    path: Path,
    instructions: u64,
}

impl SubpathOptions {
    /// The listing of the traces in `profile`.
    pub(crate) fn list(&self, profile: &Profile) -> Result<String, Error> {
        let lengths = usize::from(self.min_length)..=self.max_length.unwrap_or(self.min_length + 6).into();
        if lengths.is_empty() {
            return Err(Error::usage("--max-length is less than --min-length"));
        } else if !(self.threshold > 0.0 && self.threshold <= 100.0) {
            return Err(Error::usage("--threshold must be above 0, and at most 100"));
        } else if profile.traces.is_empty() {
            return Err(Error::input("the profile has no whole-program path").with_note("`hprof trace` records one"));
        }
        let counts = word_counts(&profile.traces);
        let steps = decode(profile, counts.keys().copied());
        let cost = |word| steps.get(&word).map_or(0, |step| step.instructions);
        let paths = counts.values().copied().fold(0, u64::saturating_add);
        let instructions =
            counts.iter().map(|(&word, count)| count.saturating_mul(cost(word))).fold(0, u64::saturating_add);
        let min_weight = (instructions as f64 * self.threshold / 100.0).ceil() as u64;
        let mut hot = hot_subpaths(&profile.traces, lengths, min_weight.max(1), cost);
        hot.truncate(self.top);

        let rules = profile.traces.iter().flat_map(|trace| trace.rules());
        let (rules, symbols) = (rules.clone().count(), rules.map(Vec::len).sum::<usize>());
        if self.json {
            let hot: Vec<_> = hot.iter().map(|subpath| to_json(subpath, &steps)).collect();
            let listing = json!({"paths": paths, "instructions": instructions, "rules": rules, "symbols": symbols, "subpaths": hot});
            return Ok(format!("{listing}\n"));
        }
        let mut text =
            format!("{paths} paths and {instructions} instructions, in {rules} rules of {symbols} symbols\n");
        for subpath in &hot {
            let (Subpath { count, cost, .. }, percent) =
                (subpath, 100.0 * subpath.weight() as f64 / instructions as f64);
            _ = writeln!(text, "\n{count} times {cost} instructions ({percent:.1}%)");
            subpath.words.iter().for_each(|word| _ = writeln!(text, "  {}", to_text(steps.get(word))));
        }
        Ok(text)
    }
}

/// A word has no step if its object ended without sending its profile.
fn decode(profile: &Profile, words: impl Iterator<Item = u64>) -> BTreeMap<u64, Step<'_>> {
    let traced = profile.functions.iter().filter(|function| function.paths.is_some());
    let bases: BTreeMap<u64, _> =
        traced.map(|function| (function.trace_base(), (function, PathNumbering::new(function)))).collect();
    let step = |word: u64| {
        let (base, &(function, ref numbering)) = bases.range(..=word).next_back()?;
        let path = numbering.as_ref()?.decode(word - base)?;
        Some((word, Step { function, number: word - base, instructions: path.instructions(function), path }))
    };
    words.filter_map(step).collect()
}

fn to_text(step: Option<&Step<'_>>) -> String {
    let Some(Step { function, number, path, .. }) = step else { return "a path of an unknown function".into() };
    let lines: Vec<String> = path.lines(function).iter().map(u32::to_string).collect();
    let place = if lines.is_empty() {
        String::new()
    } else {
        format!(", {}:{}", function.file.escape_debug(), lines.join(" "))
    };
    format!("{} path {number}{place}", function.name.escape_debug())
}

fn to_json(subpath: &Subpath, steps: &BTreeMap<u64, Step<'_>>) -> serde_json::Value {
    let step = |word| {
        steps.get(word).map(|Step { function, number, path, .. }| {
            let (name, file) = (function.name.as_str(), function.file.as_str());
            json!({"function": name, "file": file, "path": number, "blocks": path.blocks, "lines": path.lines(function)})
        })
    };
    json!({"count": subpath.count, "instructions": subpath.cost, "paths": subpath.words.iter().map(step).collect::<Vec<_>>()})
}
