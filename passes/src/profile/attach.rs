//! Attaches a recorded profile to the module that it was recorded from.

use super::survey::Survey;
use super::targets::TargetNames;
use super::{Salvage, block_costs};
use crate::manager::make_plain;
use crate::paths::attach::attach_paths;
use hopt_ir::profile::{FunctionProfile, Histogram, Profile, SiteProfile, Trips, ValueProfile};
use hopt_ir::{Diagnostic, Function, Module, Name, SourcePosition, SymbolTable};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What [`attach`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Attachment {
    /// How many functions are as they were recorded, and got all their counts.
    pub functions: usize,
    /// What the user should hear: functions that have changed and what share still matches, or that nothing does.
    pub warnings: Vec<Diagnostic>,
}

/// Gives the functions of `module` their entry counts, edge counts, histograms and value profiles.
///
/// The module must have been through the same passes as it had when it was instrumented. A function is found by its
/// name, and a static one also by the module's source file. Its regions are lowered, as `instr` lowers them.
pub fn attach(module: &mut Module, profile: &Profile) -> Attachment {
    let unit = module.source_file.clone().unwrap_or_default();
    let index = Index::new(profile, &unit);
    let functions: Vec<&mut Function> = module.functions.values_mut().collect();
    let outcomes: Vec<_> =
        functions.into_par_iter().map(|func| attach_to(func, &module.symbols, &unit, &index)).collect();
    let mut attachment = Attachment::default();
    let (mut kept, mut ran) = (0.0, 0.0);
    for outcome in outcomes.iter().flatten() {
        (kept, ran) = (kept + outcome.kept, ran + outcome.ran);
        attachment.functions += usize::from(outcome.change.is_none());
        attachment.warnings.extend(outcome.change.clone());
    }
    // A function that ran is gone, and another is new: it may have been renamed.
    let gone = index.0.iter().filter(|(name, _)| !module.functions.contains_key(**name)).flat_map(|entry| entry.1);
    let gone = gone.filter(|entry| entry.1).map(|entry| instructions(entry.0) as u128).sum::<u128>() as f64;
    let is_stale = !attachment.warnings.is_empty() || gone > 0.0 && outcomes.iter().any(Option::is_none);
    let subject = if unit.is_empty() { "this module" } else { &unit };
    let message = match outcomes.iter().all(Option::is_none) {
        true => (!outcomes.is_empty()).then(|| format!("the profile matches no function of {subject}")),
        false => is_stale.then(|| {
            let (same, all, share) = (attachment.functions, outcomes.len(), percent(kept, ran + gone));
            format!(
                "the profile still matches {share}% of what ran in {subject}, and {same} of {all} functions in full"
            )
        }),
    };
    attachment.warnings.extend(message.map(|message| Diagnostic::new(message, None)));
    attachment
}

/// How well a function fits its records, in the instructions of the training runs.
struct Match {
    ran: f64,
    kept: f64,
    /// What to say if it was edited.
    change: Option<Diagnostic>,
}

fn instructions(record: &FunctionProfile) -> f64 {
    block_costs(record).iter().sum()
}

/// Rounded down, so that 100 means all.
fn percent(part: f64, whole: f64) -> u32 {
    if part < whole { (100.0 * part / whole) as u32 } else { 100 }
}

/// The recorded functions by name, each with whether it comes from the unit being compiled.
struct Index<'p>(FxHashMap<&'p str, Vec<(&'p FunctionProfile, bool)>>, TargetNames);

impl<'p> Index<'p> {
    /// The unit is the recorded one whose path ends most like `unit`, so that a tree may move after training.
    fn new(profile: &'p Profile, unit: &str) -> Self {
        let likeness = |function: &FunctionProfile| common_suffix(&function.unit, unit);
        let best = profile.functions.iter().map(likeness).max().unwrap_or(0);
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for function in &profile.functions {
            let unnamed = unit.is_empty() || function.unit.is_empty();
            let is_own = if best == 0 { unnamed } else { likeness(function) == best };
            by_name.entry(function.name.as_str()).or_default().push((function, is_own));
        }
        let targets = TargetNames::new(by_name.values().flatten().copied());
        Self(by_name, targets)
    }

    /// The records of this unit, or else those of an external function that has moved here from another.
    fn candidates(&self, shape: &FunctionProfile) -> Vec<&'p FunctionProfile> {
        let named = self.0.get(shape.name.as_str()).map_or(&[][..], Vec::as_slice);
        let has_own = named.iter().any(|entry| entry.1);
        let fits = |&&(record, is_own): &&(&FunctionProfile, bool)| {
            if has_own { is_own } else { !record.is_local && !shape.is_local }
        };
        named.iter().filter(fits).map(|entry| entry.0).collect()
    }
}

/// How many trailing components two paths share. The root counts as one.
fn common_suffix(first: &str, second: &str) -> usize {
    let components = |path| std::path::Path::components(std::path::Path::new(path)).rev();
    components(first).zip(components(second)).take_while(|(first, second)| first == second).count()
}

/// None if there is no record of `func`.
fn attach_to(func: &mut Function, symbols: &SymbolTable, unit: &Name, index: &Index<'_>) -> Option<Match> {
    make_plain(func);
    let survey = Survey::new(func, symbols, unit);
    let mut records = index.candidates(&survey.shape);
    let busiest = records.iter().copied().max_by_key(|record| record.entries)?;
    records.retain(|record| record.has_shape_of(&survey.shape));
    if records.is_empty() {
        return Some(attach_to_edited(func, &survey, busiest, index));
    }
    let ran = records.iter().copied().map(instructions).sum();
    attach_records(func, &survey, &records, index);
    Some(Match { ran, kept: ran, change: None })
}

/// Branches without a counterpart get no weights, which leaves them to the static estimate.
fn attach_to_edited(func: &mut Function, survey: &Survey, old: &FunctionProfile, index: &Index<'_>) -> Match {
    let salvage = Salvage::new(old, &survey.shape);
    let (ran, kept, is_used) = (instructions(old), salvage.kept(old), salvage.blocks.iter().any(Option::is_some));
    if is_used {
        attach_records(func, survey, &[&salvage.record], index);
        for (&block, _) in survey.blocks.iter().zip(&salvage.blocks).filter(|(_, counterpart)| counterpart.is_none()) {
            func.edges(block).for_each(|edge| func.set_weight(edge, None));
        }
    }
    let rest = match (salvage.loops.iter().flatten().count(), old.loops.len(), percent(kept, ran)) {
        _ if !is_used => ", so it gets none".to_owned(),
        _ if ran == 0.0 => ", in which it never ran".to_owned(),
        (_, 0, share) => format!("; {share}% of what ran still matches"),
        (same, all, share) => format!("; {share}% of what ran still matches, with {same} of {all} loops"),
    };
    let FunctionProfile { name, file, line, .. } = &survey.shape;
    let position = (*line != 0).then(|| SourcePosition { file: file.clone(), line: *line, column: 0 });
    let message = format!("@{name} has changed since its profile was recorded{rest}");
    Match { ran, kept, change: Some(Diagnostic::new(message, position)) }
}

fn attach_records(func: &mut Function, survey: &Survey, records: &[&FunctionProfile], index: &Index<'_>) {
    survey.name_loops(func);
    attach_counts(func, survey, records);
    attach_histograms(func, survey, records);
    attach_values(func, survey, records, &index.1);
    attach_paths(func, &survey.blocks, records);
}

fn attach_counts(func: &mut Function, survey: &Survey, records: &[&FunctionProfile]) {
    let sum = |count: &dyn Fn(&FunctionProfile) -> u64| records.iter().copied().map(count).fold(0, u64::saturating_add);
    func.set_entry_count(Some(sum(&|record| record.entries)));
    func.set_first_run(records.iter().map(|record| record.first_run).filter(|&place| place != 0).min());
    for (number, &block) in survey.blocks.iter().enumerate() {
        let edges = func.edges(block);
        if edges.len() > 1 {
            for edge in edges {
                func.set_weight(edge, Some(sum(&|record| record.blocks[number].edges[edge.index as usize].count)));
            }
        }
    }
}

fn attach_histograms(func: &mut Function, survey: &Survey, records: &[&FunctionProfile]) {
    let completed: Vec<Vec<u64>> = records.iter().map(|record| completed_entries(func, survey, record)).collect();
    for (index, lp) in survey.loops.iter().enumerate() {
        let of_record = |(record, completed): (&&FunctionProfile, &Vec<u64>)| match (
            &record.loops[index].trips,
            &survey.shape.loops[index].trips,
        ) {
            (Trips::Known(_), &Trips::Known(count)) | (&Trips::Known(count), _) => {
                Some(Histogram::constant(count, completed[index]))
            }
            _ => record.loops[index].histogram(),
        };
        let histograms = records.iter().zip(&completed).filter_map(of_record);
        func.loop_attrs_mut(survey.loops.header(lp)).trips = histograms.reduce(|sum, more| sum.merged(&more));
    }
}

/// For each loop, how often it was left by an exit.
fn completed_entries(func: &Function, survey: &Survey, record: &FunctionProfile) -> Vec<u64> {
    let count = |edge: hopt_ir::Edge| {
        let source = survey.dominators.rank(func.source(edge)).expect("loops are reachable");
        record.blocks[source as usize].edges[edge.index as usize].count
    };
    let completed = |lp| survey.loops.exit_edges(func, lp).map(count).fold(0, u64::saturating_add);
    survey.loops.iter().map(completed).collect()
}

/// A site is known by its kind, its block and its turn there. So a profile need not have all kinds.
fn attach_values(func: &mut Function, survey: &Survey, records: &[&FunctionProfile], targets: &TargetNames) {
    fn by_place(function: &FunctionProfile) -> FxHashMap<(&Name, u32), Vec<usize>> {
        let mut places = FxHashMap::<_, Vec<_>>::default();
        function
            .sites
            .iter()
            .enumerate()
            .for_each(|(index, site)| places.entry((&site.kind, site.block)).or_default().push(index));
        places
    }
    let (wanted, mut sums) = (by_place(&survey.shape), vec![[0; ValueProfile::COUNTERS]; survey.sites.len()]);
    for record in records {
        for (place, theirs) in by_place(record) {
            let ours = wanted.get(&place).filter(|ours| ours.len() == theirs.len()).into_iter().flatten();
            ours.zip(theirs).for_each(|(&ours, theirs)| {
                ValueProfile::merge_counters(&mut sums[ours], &record.sites[theirs].counters)
            });
        }
    }
    for (site, counters) in survey.sites.iter().zip(sums) {
        let values = ValueProfile::from_counters(&counters);
        let values = if site.kind(func) == SiteProfile::TARGET { targets.resolve(&values) } else { values };
        let profile = Some(Arc::new(values)).filter(|profile| profile.total != 0);
        site.ops.iter().for_each(|&op| func.set_value_profile(op, profile.clone()));
    }
}
