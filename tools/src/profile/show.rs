//! A profile as text for people, and as JSON.

use super::calls::Directory;
use super::text::{Sources, bar, histogram_table, place, printable, title};
use hopt_ir::profile::{FunctionProfile, LoopProfile, Profile, SiteProfile, Trips, ValueProfile};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::fmt::{self, Write};

/// A loop with what the edge counts say of it. Unlike its histogram, they include abandoned entries.
struct Activity<'p> {
    function: &'p FunctionProfile,
    lp: &'p LoopProfile,
    entries: u64,
    iterations: u64,
}

impl<'p> Activity<'p> {
    fn of_loops(function: &'p FunctionProfile) -> impl Iterator<Item = Self> {
        let loops = function.loops.iter().zip(function.loop_counts());
        loops.map(move |(lp, counts)| Self { function, lp, entries: counts.entries, iterations: counts.iterations })
    }

    fn mean(&self) -> f64 {
        self.iterations as f64 / self.entries.max(1) as f64
    }

    fn to_json(&self) -> Value {
        let mut object =
            json!({"line": self.lp.line, "entries": self.entries, "iterations": self.iterations, "mean": self.mean()});
        match &self.lp.trips {
            Trips::Counted(sections, counters) => {
                let (linear, rest) = counters.split_at(sections.linear as usize);
                let (exponential, modulo) = rest.split_at(sections.exponential as usize);
                for (key, section) in [("linear", linear), ("exponential", exponential), ("modulo", modulo)] {
                    object[key] = section.into();
                }
            }
            &Trips::Known(count) => object["count"] = count.into(),
            _ => {}
        }
        object
    }
}

/// Everything in a profile that was read from a file, as one JSON object.
pub fn to_json(profile: &Profile) -> String {
    let directory = Directory::new(profile);
    let functions: Vec<String> = profile.functions.iter().map(|it| function_json(it, &directory).to_string()).collect();
    format!("{{\"functions\": [\n{}\n]}}\n", functions.join(",\n"))
}

fn function_json(function: &FunctionProfile, directory: &Directory<'_>) -> Value {
    let (counted, others): (Vec<_>, Vec<_>) =
        Activity::of_loops(function).partition(|activity| matches!(activity.lp.trips, Trips::Counted(..)));
    let loops = |loops: &[Activity<'_>]| loops.iter().map(Activity::to_json).collect::<Value>();
    let blocks = function.blocks.iter().zip(function.block_counts()).map(|(block, count)| {
        let edges = block.edges.iter().map(|edge| json!({"target": edge.target, "count": edge.count}));
        let calls = block.calls.iter().map(|call| json!({"callee": call.callee.as_str(), "line": call.line}));
        json!({
            "line": block.line, "lines": block.lines, "count": count, "instructions": block.instructions,
            "edges": edges.collect::<Value>(), "calls": calls.collect::<Value>(),
        })
    });
    let values = function.sites.iter().map(|site| {
        let ValueProfile { common, total, .. } = ValueProfile::from_counters(&site.counters);
        let common =
            common.iter().map(|&(value, count)| json!({"value": directory.value(site, value), "count": count}));
        json!({"kind": site.kind.as_str(), "line": site.line, "total": total, "common": common.collect::<Value>()})
    });
    let paths = function.executed_paths().map(|(number, path, count)| {
        json!({"number": number, "count": count, "blocks": path.blocks, "lines": path.lines(function)})
    });
    json!({
        "name": function.name.as_str(),
        "unit": function.unit.as_str(),
        "file": function.file.as_str(),
        "line": function.line,
        "entries": function.entries,
        "loops": loops(&counted),
        "loops_without_histogram": loops(&others),
        "blocks": blocks.collect::<Value>(),
        "values": values.collect::<Value>(),
        "paths": paths.collect::<Value>(),
    })
}

/// The loops, values and functions that ran in a profile that was read from a file, hottest first.
///
/// Source lines are quoted from the files that the profile names, where those can be read.
pub fn to_text(profile: &Profile) -> String {
    let mut listing = Listing { text: String::new(), sources: Sources::default(), directory: Directory::new(profile) };
    listing.profile(profile).expect("writing to a string succeeds");
    listing.text
}

struct Listing<'p> {
    text: String,
    sources: Sources<'p>,
    directory: Directory<'p>,
}

impl<'p> Listing<'p> {
    fn profile(&mut self, profile: &'p Profile) -> fmt::Result {
        let mut loops: Vec<_> = profile.functions.iter().flat_map(Activity::of_loops).collect();
        let mut called: Vec<_> = profile.functions.iter().filter(|function| function.entries != 0).collect();
        let all_loops = loops.len();
        loops.retain(|activity| activity.entries != 0);
        let (functions, all_functions) = (called.len(), profile.functions.len());
        writeln!(self.text, "{functions} of {all_functions} functions and {} of {all_loops} loops ran", loops.len())?;

        loops.sort_by_key(|activity| Reverse((activity.iterations, activity.entries)));
        loops.iter().try_for_each(|activity| self.loop_entry(activity))?;

        let sites =
            profile.functions.iter().flat_map(|function| function.sites.iter().map(move |site| (function, site)));
        let mut sites: Vec<_> = sites.filter(|(_, site)| site.counters[0] != 0).collect();
        sites.sort_by_key(|(_, site)| Reverse(site.counters[0]));
        sites.into_iter().try_for_each(|(function, site)| self.site(function, site))?;

        called.sort_by_key(|function| Reverse(function.entries));
        writeln!(self.text, "\n{:>12}  function", "calls")?;
        called.iter().try_for_each(|function| writeln!(self.text, "{:>12}  {}", function.entries, title(function)))
    }

    fn loop_entry(&mut self, activity: &Activity<'p>) -> fmt::Result {
        let &Activity { function, lp, entries, iterations } = activity;
        let summary = format!("{entries} entries, {iterations} iterations, mean {:.2}", activity.mean());
        self.heading(function, lp.line, "loop", &summary)?;
        match (&lp.trips, lp.histogram()) {
            (_, Some(histogram)) => self.text.write_str(&histogram_table(&histogram.refined())),
            (Trips::Known(count), _) => writeln!(self.text, "  the count is always {count}"),
            _ => writeln!(self.text, "  no histogram was recorded"),
        }
    }

    fn site(&mut self, function: &'p FunctionProfile, site: &SiteProfile) -> fmt::Result {
        let values = ValueProfile::from_counters(&site.counters);
        self.heading(function, site.line, &printable(&site.kind), &format!("{} values", values.total))?;
        writeln!(self.text, "{:>16} {:>12}", "value", "at least")?;
        values.common.iter().try_for_each(|&(value, count)| {
            let value = self.directory.value(site, value);
            let label = value.as_str().map_or_else(|| value.to_string(), printable);
            self.text.write_str(&bar(&label, count, values.total))
        })
    }

    fn heading(&mut self, function: &'p FunctionProfile, line: u32, what: &str, summary: &str) -> fmt::Result {
        writeln!(self.text, "\n{}: {what} in {}: {summary}", place(function, line), printable(&function.name))?;
        self.sources.quote(function, line).map_or(Ok(()), |quoted| writeln!(self.text, "{quoted}"))
    }
}
