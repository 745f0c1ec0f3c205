//! Where the instructions went: by function, by caller, and by path.

use super::calls::{Arc, CallGraph, own_cost};
use super::text::{percent, printable, route, title, written};
use hopt_ir::profile::{Path, Profile};
use std::fmt::{self, Write};

/// The `top` functions that executed the most instructions themselves.
pub(crate) fn to_flat(profile: &Profile, top: usize) -> String {
    let graph = CallGraph::new(profile);
    let ranked = graph.ranked(|node| node.own);
    written(|text| {
        heading(text, profile, graph.whole)?;
        writeln!(text, "   self     sum   instructions        calls    self/call   total  function")?;
        let mut sum = 0.0;
        for &number in ranked.iter().take(top) {
            let (node, calls) = (&graph.nodes[number], profile.functions[number].entries);
            sum += node.own;
            let [own, sum, total] = [node.own, sum, node.total].map(|cost| percent(cost, graph.whole));
            let (each, name) = (node.own / calls.max(1) as f64, label(profile, &graph, number));
            writeln!(text, "{own:6.1}% {sum:6.1}% {:14.0} {calls:12} {each:12.1} {total:6.1}%  {name}", node.own)?;
        }
        omitted(text, ranked.len(), top)
    })
}

/// The `top` functions that cost the most with their callees, each between its callers and its callees.
///
/// If there are `names`, only the functions that have one of them are listed.
pub(crate) fn to_graph(profile: &Profile, names: &[String], top: usize) -> String {
    let graph = CallGraph::new(profile);
    let mut ranked = graph.ranked(|node| node.total);
    ranked.retain(|&number| names.is_empty() || names.iter().any(|name| *profile.functions[number].name == **name));
    let mut is_shown = vec![false; graph.cycles.len()];
    written(|text| {
        heading(text, profile, graph.whole)?;
        writeln!(text, "  total           self        callees                 calls  function")?;
        for &number in ranked.iter().take(top) {
            let mut entry = Entry { text, profile, graph: &graph };
            if let Some(cycle) = graph.nodes[number].cycle.filter(|&cycle| !is_shown[cycle]) {
                is_shown[cycle] = true;
                entry.cycle(cycle)?;
            }
            entry.function(number)?;
        }
        omitted(text, ranked.len(), top)
    })
}

struct Entry<'a> {
    text: &'a mut String,
    profile: &'a Profile,
    graph: &'a CallGraph<'a>,
}

impl Entry<'_> {
    fn function(&mut self, number: usize) -> fmt::Result {
        let (node, entries) = (&self.graph.nodes[number], self.profile.functions[number].entries);
        writeln!(self.text)?;
        node.callers.iter().try_for_each(|arc| self.arc(arc, arc.caller))?;
        let unexplained = node.callers.iter().fold(entries, |rest, arc| rest.saturating_sub(arc.calls));
        if unexplained != 0 {
            self.side(None, &format!("{unexplained}/{entries}"), "<an unknown caller>")?;
        }
        self.main(node.own, node.total, entries, &label(self.profile, self.graph, number))?;
        node.callees.iter().try_for_each(|arc| self.arc(arc, arc.callee))?;
        node.others.iter().try_for_each(|(&name, calls)| {
            let name = if name.is_empty() { "<through a pointer>".into() } else { printable(name) + " <no profile>" };
            self.side(None, &calls.to_string(), &name)
        })
    }

    fn cycle(&mut self, number: usize) -> fmt::Result {
        let cycle = &self.graph.cycles[number];
        writeln!(self.text)?;
        self.main(cycle.own, cycle.total, cycle.calls, &format!("<cycle {} as a whole>", number + 1))?;
        cycle.members.iter().try_for_each(|&member| {
            let (node, calls) = (&self.graph.nodes[member], self.profile.functions[member].entries);
            self.side(Some([node.own, node.total]), &calls.to_string(), &label(self.profile, self.graph, member))
        })
    }

    /// The line for the function at the `other` end of an arc.
    fn arc(&mut self, arc: &Arc, other: usize) -> fmt::Result {
        let callee = &self.graph.nodes[arc.callee];
        let (own, total) = match callee.cycle.map(|cycle| &self.graph.cycles[cycle]) {
            Some(cycle) => (cycle.own, cycle.total),
            None => (callee.own, callee.total),
        };
        let calls = format!("{}/{}", arc.calls, self.profile.functions[arc.callee].entries);
        let costs = arc.cost.map(|cost| [cost * own / total, cost]);
        self.side(costs, &calls, &label(self.profile, self.graph, other))
    }

    fn main(&mut self, own: f64, total: f64, calls: u64, name: &str) -> fmt::Result {
        let share = percent(total, self.graph.whole);
        writeln!(self.text, "{share:6.1}% {own:14.0} {:14.0} {calls:21}  {name}", (total - own).max(0.0))
    }

    fn side(&mut self, costs: Option<[f64; 2]>, calls: &str, name: &str) -> fmt::Result {
        let costs = costs.map(|[own, total]| format!("{own:14.0} {:14.0}", (total - own).max(0.0)));
        writeln!(self.text, "{:>37} {calls:>21}      {name}", costs.unwrap_or_default())
    }
}

fn label(profile: &Profile, graph: &CallGraph<'_>, number: usize) -> String {
    let cycle = graph.nodes[number].cycle.map(|cycle| format!(" <cycle {}>", cycle + 1));
    title(&profile.functions[number]) + &cycle.unwrap_or_default()
}

/// One path that ran.
pub(crate) struct HotPath {
    /// The place of its function in the profile.
    pub(crate) function: usize,
    pub(crate) number: u64,
    pub(crate) path: Path,
    pub(crate) runs: u64,
    pub(crate) cost: f64,
}

/// The paths that ran, by falling number of executed instructions.
pub(crate) fn hot_paths(profile: &Profile) -> Vec<HotPath> {
    let mut paths = Vec::new();
    for (place, function) in profile.functions.iter().enumerate() {
        paths.extend(function.executed_paths().map(|(number, path, runs)| HotPath {
            function: place,
            number,
            cost: runs as f64 * path.instructions(function) as f64,
            path,
            runs,
        }));
    }
    paths.sort_by(|one, other| other.cost.total_cmp(&one.cost));
    paths
}

/// The `top` paths that executed the most instructions.
pub(crate) fn to_paths(profile: &Profile, top: usize) -> String {
    let (paths, whole) = (hot_paths(profile), profile.functions.iter().map(own_cost).sum());
    if paths.is_empty() {
        return "no paths were recorded; build with -fprofile-generate -fprofile-paths\n".into();
    }
    written(|text| {
        heading(text, profile, whole)?;
        writeln!(text, "  share         runs  length  path")?;
        for HotPath { function, number, path, runs, cost } in paths.iter().take(top) {
            let function = &profile.functions[*function];
            let (share, length, route) = (percent(*cost, whole), path.instructions(function), route(function, path));
            writeln!(text, "{share:6.1}% {runs:12} {length:7}  {} #{number}: {route}", title(function))?;
        }
        omitted(text, paths.len(), top)?;
        let lost = profile.functions.iter().filter_map(|function| function.paths.as_ref()).map(|paths| paths.lost);
        match lost.fold(0, u64::saturating_add) {
            0 => Ok(()),
            lost => writeln!(text, "{lost} runs of paths found their table full, and are not listed"),
        }
    })
}

fn heading(text: &mut String, profile: &Profile, whole: f64) -> fmt::Result {
    writeln!(text, "{whole:.0} instructions, counted before inlining and optimization")?;
    if profile.functions.iter().any(|function| function.blocks.iter().all(|block| block.instructions == 0)) {
        writeln!(text, "a profile of version 1 has no calls or instructions, so each of its blocks counts as one")?;
    }
    writeln!(text)
}

/// Says how many of `all` lie past the `top`.
pub(super) fn omitted(text: &mut String, all: usize, top: usize) -> fmt::Result {
    if all > top { writeln!(text, "... and {} more, which a larger --top shows", all - top) } else { Ok(()) }
}
