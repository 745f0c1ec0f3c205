//! How two runs differ. Shares are compared rather than counts, so that a longer run of the same kind differs in nothing.

use super::calls::own_cost;
use super::text::{Sources, percent, place, printable, range, route, title, written};
use super::views::omitted;
use hopt_ir::profile::{FunctionProfile, Histogram, LoopCounts, LoopProfile, Profile, Trips};
use hopt_passes::profile::Salvage;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Write};
use std::path::Path;

/// The least change in a function's share of the instructions that is listed, in percentage points.
const FUNCTION_POINTS: f64 = 1.0;
/// The same for a path's or an edge's share of its function's or its block's runs.
const PATH_POINTS: f64 = 5.0;
/// The least percentage of a loop's entries that must have moved to other counts.
const LOOP_POINTS: f64 = 10.0;
const BAR_WIDTH: f64 = 20.0;

/// What differs between the runs A and B: the weights of functions, the shapes of loops, and the paths taken.
///
/// Each list is cut to its `top` entries. Functions that were edited in between are compared where they still match.
pub(crate) fn to_diff(a: &Profile, b: &Profile, top: usize) -> String {
    let wholes = [a, b].map(|profile| profile.functions.iter().map(own_cost).sum());
    let mut diff = Diff { wholes, ..Diff::default() };
    let mut unpaired = HashMap::<&str, Vec<(usize, &FunctionProfile)>>::new();
    a.functions.iter().enumerate().for_each(|entry| unpaired.entry(&entry.1.name).or_default().push(entry));
    for new in &b.functions {
        let namesakes = unpaired.entry(&new.name).or_default();
        let best = (0..namesakes.len()).filter_map(|place| Some((likeness(namesakes[place].1, new)?, place))).max();
        match best.map(|(_, place)| namesakes.swap_remove(place).1) {
            Some(old) => diff.pair(old, new),
            None => diff.weights(new, [0.0, own_cost(new)], ", which is not in A"),
        }
    }
    let mut gone: Vec<_> = unpaired.into_values().flatten().collect();
    gone.sort_by_key(|entry| entry.0);
    gone.into_iter().for_each(|(_, old)| diff.weights(old, [own_cost(old), 0.0], ", which is not in B"));
    written(|text| diff.write(text, top))
}

/// How surely two functions of one name are the same one, if they can be.
fn likeness(old: &FunctionProfile, new: &FunctionProfile) -> Option<(usize, bool)> {
    let [ours, theirs] = [old, new].map(|function| Path::new(function.unit.as_str()).iter().rev());
    let shared = ours.zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
    (shared > 0 || old.unit == new.unit || !(old.is_local || new.is_local)).then(|| (shared, old.has_shape_of(new)))
}

/// Entries of a list, each with how much it matters.
type Findings = Vec<(f64, String)>;

#[derive(Default)]
struct Diff<'p> {
    /// The instructions of each run.
    wholes: [f64; 2],
    sources: Sources<'p>,
    functions: Findings,
    loops: Findings,
    /// The paths and edges that only A took, and those that only B took.
    only: [Findings; 2],
    shifted: Findings,
    edited: Findings,
}

impl<'p> Diff<'p> {
    fn pair(&mut self, old: &FunctionProfile, new: &'p FunctionProfile) {
        let costs = [old, new].map(own_cost);
        self.weights(new, costs, "");
        if costs.contains(&0.0) {
            return;
        }
        let salvage = (!old.has_shape_of(new)).then(|| Salvage::new(old, new));
        let old = salvage.as_ref().map_or(old, |salvage| &salvage.record);
        let [before, after] = [old, new].map(FunctionProfile::loop_counts);
        for (lp, (counts, later)) in before.into_iter().zip(after).enumerate() {
            self.shapes(new, [(&old.loops[lp], counts), (&new.loops[lp], later)]);
        }
        if new.paths.is_some() && old.has_paths_of(new) {
            self.paths([old, new]);
        } else {
            self.edges([old, new]);
        }
        if let Some(Salvage { loops, .. }) = &salvage {
            let kept = loops.iter().flatten().count();
            self.edited.push((costs[1], format!("  {}: {kept} of its {} loops match", title(new), loops.len())));
        }
    }

    fn weights(&mut self, function: &FunctionProfile, costs: [f64; 2], remark: &str) {
        let [a, b] = [0, 1].map(|run| percent(costs[run], self.wholes[run]));
        if (a - b).abs() >= FUNCTION_POINTS || (a == 0.0) != (b == 0.0) {
            self.functions.push(((a - b).abs(), format!("{}  {}{remark}", shares([a, b]), title(function))));
        }
    }

    fn shapes(&mut self, function: &'p FunctionProfile, runs: [(&LoopProfile, LoopCounts); 2]) {
        let [Some(a), Some(b)] = runs.map(|(lp, _)| shape(lp)) else { return };
        let buckets = a.buckets().iter().chain(b.buckets());
        let cuts: BTreeSet<u64> =
            buckets.flat_map(|bucket| [Some(bucket.low), bucket.high.checked_add(1)]).flatten().collect();
        let highs = cuts.iter().skip(1).map(|next| next - 1).chain([u64::MAX]);
        let rows = cuts
            .iter()
            .zip(highs)
            .map(|(&low, high)| (range(low, high), [&a, &b].map(|run| 100.0 * run.share(low..=high))));
        let rows: Vec<_> = rows.filter(|(_, shares)| *shares != [0.0; 2]).collect();
        let moved = rows.iter().map(|(_, [a, b])| (a - b).abs()).sum::<f64>() / 2.0;
        if moved < LOOP_POINTS {
            return;
        }
        let (line, name, [a, b]) = (runs[1].0.line, printable(&function.name), [a.mean(), b.mean()]);
        let heading = format!("{}: loop in {name}: {moved:.0}% of the entries moved", place(function, line));
        let mut lines = vec![format!("{heading}; the mean was about {a:.1}, and is {b:.1}")];
        lines.extend(self.sources.quote(function, line));
        lines.extend(rows.iter().map(|(counts, shares)| {
            let [a, b] =
                shares.map(|share| format!("{share:5.1}% {}", "#".repeat((share * BAR_WIDTH / 100.0).ceil() as usize)));
            format!("{counts:>16}  A {a:28} B {b}").trim_end().to_owned()
        }));
        let heat = (0..2).map(|run| percent(runs[run].1.iterations as f64, self.wholes[run])).fold(0.0, f64::max);
        self.loops.push((moved * heat, lines.join("\n")));
    }

    fn paths(&mut self, runs: [&FunctionProfile; 2]) {
        let (mut spectrum, mut totals) = (BTreeMap::new(), [0.0; 2]);
        for run in 0..2 {
            for (number, path, count) in runs[run].executed_paths() {
                spectrum.entry(number).or_insert((path, [0; 2])).1[run] = count;
                totals[run] += count as f64;
            }
        }
        for (number, (path, counts)) in spectrum {
            self.choice(counts, totals, || format!("{} #{number}: {}", title(runs[1]), route(runs[1], &path)));
        }
    }

    /// Where there are no paths to compare, the edges of the branches that ran in both stand in.
    fn edges(&mut self, [old, new]: [&FunctionProfile; 2]) {
        for (before, after) in old.blocks.iter().zip(&new.blocks) {
            let totals = [before, after].map(|block| block.edges.iter().map(|edge| edge.count as f64).sum());
            for (was, is) in before.edges.iter().zip(&after.edges).filter(|_| !totals.contains(&0.0)) {
                let target = &new.blocks[is.target as usize];
                self.choice([was.count, is.count], totals, || match target.lines.first().unwrap_or(&target.line) {
                    0 => format!("{}: the branch to block {}", title(new), is.target),
                    line => format!("{}: the branch from line {} to line {line}", title(new), after.line),
                });
            }
        }
    }

    /// Files one way through the code, which the runs took `counts` out of `totals` times.
    fn choice(&mut self, counts: [u64; 2], totals: [f64; 2], describe: impl Fn() -> String) {
        let [a, b] = [0, 1].map(|run| percent(counts[run] as f64, totals[run]));
        let list = match counts.map(|count| count != 0) {
            [true, false] => &mut self.only[0],
            [false, true] => &mut self.only[1],
            _ if (a - b).abs() >= PATH_POINTS => &mut self.shifted,
            _ => return,
        };
        let heat = (0..2).map(|run| percent(totals[run], self.wholes[run])).fold(0.0, f64::max);
        list.push(((a - b).abs() * heat, format!("{}  {}", shares([a, b]), describe())));
    }

    fn write(self, text: &mut String, top: usize) -> fmt::Result {
        let ([a, b], [only_a, only_b]) = (self.wholes, self.only);
        writeln!(text, "A ran {a:.0} instructions, and B {b:.0}")?;
        let lists = [
            ("Functions, by their share of the instructions in A and in B", self.functions),
            ("Loops whose shape differs", self.loops),
            ("Paths and branches that only A took", only_a),
            ("Paths and branches that only B took", only_b),
            ("Paths and branches whose share differs", self.shifted),
            ("Functions that were edited in between", self.edited),
        ];
        if lists.iter().all(|list| list.1.is_empty()) {
            return writeln!(text, "no function, loop or path differs in more than scale");
        }
        for (heading, mut findings) in lists.into_iter().filter(|list| !list.1.is_empty()) {
            writeln!(text, "\n{heading}:")?;
            findings.sort_by(|one, other| other.0.total_cmp(&one.0));
            findings.iter().take(top).try_for_each(|finding| writeln!(text, "{}", finding.1))?;
            omitted(text, findings.len(), top)?;
        }
        Ok(())
    }
}

/// The histogram of a loop that has one and ran.
fn shape(lp: &LoopProfile) -> Option<Histogram> {
    let histogram = if let Trips::Known(count) = lp.trips { Histogram::constant(count, 1) } else { lp.histogram()? };
    (histogram.entries() != 0).then(|| histogram.refined())
}

fn shares([a, b]: [f64; 2]) -> String {
    format!("{a:6.1}% -> {b:5.1}%")
}
