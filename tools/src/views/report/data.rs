//! What the page's script is given. Only functions that ran are in it, and they go by their places in its list.

use super::excerpt;
use super::notes::Notes;
use crate::profile::calls::{Arc, CallGraph};
use crate::profile::text::{Sources, file_of};
use crate::profile::views::{HotPath, hot_paths};
use hopt_ir::profile::{FunctionProfile, LoopCounts, LoopProfile, PathStart, Profile, Trips};
use hopt_passes::profile::{LoopNest, block_costs};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

/// Colder paths are left out.
const MAX_PATHS: usize = 5000;
/// A histogram shows at least this many counts, so that a narrow one looks narrow.
const MIN_BINS: usize = 9;

/// The data, and warnings about what is missing from it.
pub(super) fn collect(profile: &Profile, notes: Option<&Notes>, root: Option<&Path>) -> (Value, Vec<String>) {
    let graph = CallGraph::new(profile);
    let ranked = graph.ranked(|node| node.own);
    let mut places = vec![0; profile.functions.len()];
    ranked.iter().enumerate().for_each(|(place, &number)| places[number] = place);

    let (mut sources, mut unread, mut remarks_used) = (Sources::under(root), BTreeSet::new(), 0);
    let (mut functions, mut loops) = (Vec::new(), Vec::new());
    for (place, &number) in ranked.iter().enumerate() {
        let (function, node) = (&profile.functions[number], &graph.nodes[number]);
        let source = sources.of(function);
        unread.extend(source.is_empty().then(|| file_of(function)));
        let lines = excerpt::lines(function, source);
        let remarks = lines.iter().flat_map(|line| notes.map(|notes| notes.at(function, line.0 as u32))).flatten();
        let remarks: Vec<Value> = remarks
            .map(|it| json!({"line": it.line, "pass": it.pass, "kind": it.kind, "text": it.message, "in": it.function}))
            .collect();
        remarks_used += remarks.len();
        let arcs = |arcs: &[Arc], other: fn(&Arc) -> usize| -> Value {
            arcs.iter()
                .map(|arc| json!({"function": places[other(arc)], "calls": arc.calls, "cost": arc.cost}))
                .collect()
        };
        functions.push(json!({
            "name": function.name.as_str(), "file": file_of(function), "line": function.line, "calls": function.entries,
            "cost": node.own, "total": node.total, "hasSource": !source.is_empty(), "lines": lines, "remarks": remarks,
            "callers": arcs(&node.callers, |arc| arc.caller), "callees": arcs(&node.callees, |arc| arc.callee),
        }));
        loops.extend(loops_of(function, place));
    }
    let paths = hot_paths(profile);
    let shown =
        paths.iter().take(MAX_PATHS).map(|hot| path(&profile.functions[hot.function], places[hot.function], hot));
    let main = profile.functions.iter().find(|function| function.name.as_str() == "main").or(profile.functions.first());
    let title = main.and_then(|function| Path::new(function.unit.as_str()).file_name()?.to_str()).unwrap_or("profile");

    let mut warnings: Vec<String> = Vec::new();
    if let Some(first) = unread.first() {
        let others = if unread.len() > 1 { format!(" and {} more", unread.len() - 1) } else { String::new() };
        warnings.push(format!("cannot read the source {first:?}{others}; --sources=DIR says where the files are"));
    }
    if notes.is_some() && remarks_used == 0 {
        warnings.push("no remark is about a line that is in the profile".into());
    }
    let mut data =
        json!({"title": title, "whole": graph.whole, "allPaths": paths.len(), "hasRemarks": notes.is_some()});
    (data["functions"], data["loops"], data["paths"]) = (functions.into(), loops.into(), shown.collect());
    (data, warnings)
}

/// What a loop holds.
#[derive(Clone, Copy, Default)]
struct Extent {
    own: f64,
    /// With the loops inside it.
    total: f64,
    last_line: u32,
}

fn loops_of(function: &FunctionProfile, place: usize) -> Vec<Value> {
    let nest = LoopNest::new(function);
    let mut extents = vec![Extent::default(); function.loops.len()];
    for (number, (block, cost)) in function.blocks.iter().zip(block_costs(function)).enumerate() {
        let Some(extent) = nest.loop_of(number).map(|lp| &mut extents[lp]) else { continue };
        (extent.own, extent.total) = (extent.own + cost, extent.total + cost);
        extent.last_line = block.lines.iter().fold(extent.last_line.max(block.line), |last, &line| last.max(line));
    }
    for (lp, parent) in nest.inside_out().filter_map(|lp| Some((lp, nest.parent(lp)?))) {
        extents[parent].total += extents[lp].total;
        extents[parent].last_line = extents[parent].last_line.max(extents[lp].last_line);
    }
    let describe = |((lp, counts), extent): ((&LoopProfile, LoopCounts), Extent)| {
        json!({
            "function": place, "line": lp.line, "lastLine": extent.last_line.max(lp.line), "cost": extent.own,
            "total": extent.total, "entries": counts.entries, "iterations": counts.iterations,
            "bins": bins(lp, counts.entries),
        })
    };
    let loops = function.loops.iter().zip(function.loop_counts()).zip(extents);
    loops.filter(|((_, counts), _)| counts.entries != 0).map(describe).collect()
}

/// The bars of a histogram, empty ones too: the lowest count, the highest if there is one, and the entries.
fn bins(lp: &LoopProfile, entries: u64) -> Vec<(u64, Option<u64>, u64)> {
    let (sections, counters) = match &lp.trips {
        Trips::Counted(sections, counters) => (sections, counters),
        &Trips::Known(count) => return vec![(count, Some(count), entries)],
        _ => return Vec::new(),
    };
    // The residues may narrow a range down, even to one count.
    let refined = lp.histogram().unwrap_or_default().refined();
    let bin = |counter: u32| {
        let range = sections.range(counter)?;
        let mut within = refined.buckets().iter().filter(|bucket| range.contains(&bucket.low));
        let (low, high) = match (within.next(), within.next()) {
            (Some(only), None) if only.low == only.high => (only.low, only.high),
            _ => range.into_inner(),
        };
        Some((low, (high != u64::MAX).then_some(high), counters[counter as usize]))
    };
    let mut bins: Vec<_> = (0..sections.linear + sections.exponential).map_while(bin).collect();
    bins.truncate(bins.iter().rposition(|bin| bin.2 != 0).map_or(0, |last| MIN_BINS.max(last + 1)));
    bins
}

fn path(function: &FunctionProfile, place: usize, hot: &HotPath) -> Value {
    let start = match hot.path.start {
        PathStart::Entry => "entry",
        PathStart::Again(_) => "loop",
        PathStart::After(..) => "call",
    };
    let end = match hot.path.blocks.last().map(|&last| &function.blocks[last as usize]) {
        Some(last) if last.edges.is_empty() => "return",
        Some(last) if last.ends_paths => "call",
        _ => "loop",
    };
    json!({
        "function": place, "number": hot.number.to_string(), "runs": hot.runs, "cost": hot.cost, "start": start,
        "end": end, "length": hot.path.instructions(function), "lines": hot.path.lines(function),
    })
}
