//! The cycles that a schedule loses to cache misses, by the footprints of its loops.
//!
//! A line that one iteration of a loop has touched is still there in the next if all that an
//! iteration touches fits into the cache. Otherwise each iteration pays for its own lines.

use super::body::Spot;
use super::extents::Extents;
use super::{Instance, Kind, Level};
use crate::nests::footprint::{Footprint, Sweep, evicted_share};
use crate::nests::model::Model;
use hopt_ir::Target;
use rustc_hash::FxHashMap;

/// A line that is written goes back out as well.
const WRITE_BACK: f64 = 1.5;
/// The lines of a run that miss before the prefetchers have caught up.
const UNPREFETCHED_LINES: f64 = 2.0;

/// A loop around a statement.
#[derive(Clone, Copy)]
pub(super) struct Around<'s> {
    pub(super) level: &'s Level,
    /// Tells it from the other loops of the schedule.
    pub(super) number: usize,
    pub(super) count: f64,
}

/// What the references of one instance touch that differ only by constants.
struct Stream {
    statement: usize,
    /// The first reference of the model that it is like.
    family: usize,
    /// How often the statement runs.
    runs: f64,
    writes: bool,
    /// The loops around it, each with its number and its count.
    loops: Vec<(usize, f64)>,
    /// What it touches in the loops from each depth on, and at last in none.
    footprints: Vec<Footprint>,
    /// How near its misses are to those of a walk with wide steps, from 0 to 1.
    scatter: f64,
}

#[derive(Default)]
pub(super) struct Traffic(Vec<Stream>);

/// For each reference, the first that differs from it by a constant or by the like of a whole row.
pub(super) fn families(model: &Model) -> Vec<usize> {
    let shape = |index: usize| {
        let reference = &model.references[index];
        let moving = reference.address.iter().flatten().map(|(factor, form)| {
            let is_base = model.factors[*factor].as_constant().is_none() && form.as_constant() == Some(1);
            (*factor, form.terms().collect::<Vec<_>>(), is_base)
        });
        let is_first = |part: &(usize, Vec<(usize, i64)>, bool)| !part.1.is_empty() || part.2;
        (reference.cell(), moving.filter(is_first).collect::<Vec<_>>())
    };
    let shapes: Vec<_> = (0..model.references.len()).map(shape).collect();
    shapes.iter().map(|shape| shapes.iter().position(|other| other == shape).unwrap_or(0)).collect()
}

impl Traffic {
    pub(super) fn add(
        &mut self,
        costs: &super::cost::Costing<'_>,
        instance: &Instance,
        path: &[Around<'_>],
        runs: f64,
    ) {
        let (model, target, first) = (costs.model, costs.target, self.0.len());
        for (index, reference) in model.references_of(instance.statement) {
            let family = costs.families[index];
            if let Some(stream) = self.0[first..].iter_mut().find(|stream| stream.family == family) {
                stream.writes |= reference.writes;
                continue;
            }
            let spot = Spot::of(model, index, &instance.counters, &instance.slots);
            let bytes = reference.ty.bytes() as f64;
            let step = |around: &Around<'_>| (step(costs.extents, &spot, around.level.variable, bytes), around.count);
            let steps: Vec<(f64, f64)> = path.iter().map(step).collect();
            let footprint = |depth: usize| Sweep { bytes, steps: steps[depth..].to_vec() }.footprint(target);
            let footprints: Vec<Footprint> = (0..=path.len()).map(footprint).collect();
            let walks =
                |&depth: &usize| steps[depth].0 != 0.0 && !matches!(path[depth].level.kind, Kind::Unrolled { .. });
            let scatter = (0..path.len()).rev().find(walks).map_or(0.0, |depth| {
                (UNPREFETCHED_LINES / Sweep { bytes, steps: vec![steps[depth]] }.footprint(target).lines_per_run)
                    .min(1.0)
            });
            let loops = path.iter().map(|around| (around.number, around.count)).collect();
            let (statement, writes) = (instance.statement, reference.writes);
            self.0.push(Stream { statement, family, runs, writes, loops, footprints, scatter });
        }
    }

    /// Adds the cycles of each statement's misses to `cycles`.
    pub(super) fn charge(&self, target: &Target, cycles: &mut [f64]) {
        // What one iteration of each loop touches of each family. The whole nest counts as an iteration of no loop.
        let mut touched = FxHashMap::<(Option<usize>, usize), f64>::default();
        for stream in self.0.iter().filter(|stream| stream.runs > 0.0) {
            let loops = [None].into_iter().chain(stream.loops.iter().map(|entry| Some(entry.0)));
            for (number, footprint) in loops.zip(&stream.footprints) {
                let bytes = touched.entry((number, stream.family)).or_default();
                *bytes = footprint.occupied_bytes(target).max(*bytes);
            }
        }
        let mut totals = FxHashMap::<Option<usize>, u64>::default();
        for (&(number, _), &bytes) in &touched {
            let total = totals.entry(number).or_default();
            *total = total.saturating_add(bytes as u64);
        }
        for stream in self.0.iter().filter(|stream| stream.runs > 0.0) {
            let share = stream.runs / stream.loops.iter().map(|entry| entry.1).product::<f64>();
            for cache in target.caches() {
                let lost = |number| evicted_share(totals[&number] as f64, cache.bytes);
                let levels = stream.loops.iter().zip(&stream.footprints).rev();
                let misses = levels.fold(1.0, |inside: f64, (&(number, count), footprint)| {
                    footprint.lines() + lost(Some(number)) * (count * inside - footprint.lines()).max(0.0)
                });
                let each = cache.streamed_miss + stream.scatter * (cache.strided_miss - cache.streamed_miss);
                cycles[stream.statement] +=
                    share * lost(None) * misses * each * if stream.writes { WRITE_BACK } else { 1.0 };
            }
        }
    }
}

/// The bytes by which an access of `bytes` moves when `variable` rises by one. An unknown address is taken to stay cached.
pub(super) fn step(extents: &Extents, spot: &Spot, variable: usize, bytes: f64) -> f64 {
    match spot {
        Spot::Memory(address) => extents.sum(address, |form| form.coefficient(variable)) as f64,
        Spot::Cell(_, slot) => slot.coefficient(variable) as f64 * bytes,
        Spot::Unknown => 0.0,
    }
}
