//! Likely values of a nest's parameters, worked out from its histograms, and samples of its iterations.

use super::{Kind, Level};
use crate::analysis::dependence::system::Linear;
use crate::analysis::scev::{Atom, Expr, Term};
use crate::nests::model::Model;
use hopt_ir::Function;
use hopt_ir::profile::Histogram;
use std::iter::repeat;

/// The count of a loop without a profile. It is no power of two, which would suggest conflicts in the caches.
const GUESSED_COUNT: f64 = 300.0;
/// A loop is not taken to run more often than this, which keeps the sums in range.
const MAX_COUNT: f64 = (1u64 << 28) as f64;
/// The points at which a schedule is looked at.
const SAMPLES: usize = 32;
/// Arrays are taken to lie this far apart.
const ARRAY_SPACING: i64 = 1 << 48;

/// One typical run of a nest.
pub(crate) struct Extents {
    /// A number for each variable. Those of the counters are the middles of their ranges.
    point: Vec<i64>,
    /// The value of each of the model's factors.
    pub(super) factors: Vec<i64>,
    /// The mean count of each loop of the source.
    pub(crate) counts: Vec<f64>,
}

/// An iteration that stands for `weight` others.
#[derive(Clone)]
pub(super) struct Sample {
    pub(super) point: Vec<i64>,
    pub(super) weight: f64,
}

/// How a loop runs at some samples.
pub(super) struct Runs {
    /// For each sample, the count and the weight.
    pub(super) counts: Vec<(i64, f64)>,
    /// For each sample, one of the loop's iterations.
    pub(super) inside: Vec<Sample>,
}

impl Extents {
    pub(crate) fn new(model: &Model, func: &Function) -> Self {
        let space = &model.space;
        let (mut point, mut is_known) = (vec![0; space.variables() + 1], vec![false; space.variables()]);
        let mut counts = Vec::new();
        // A count that one parameter decides alone is trusted before those that several do.
        for (index, is_last_pass) in [false, true].into_iter().flat_map(|pass| (0..space.loops.len()).zip(repeat(pass)))
        {
            let source = &space.loops[index];
            let (variable, bounds) = (space.depth_of(index), source.bounds.to_vec());
            let level = Level { variable, bounds, body: Vec::new(), source: index, kind: Kind::Counter };
            let stride = -source.bounds[1].coefficient(variable);
            let span = &source.bounds[1] + &(&source.bounds[0] * stride);
            let is_free = |term: &(usize, i64)| space.is_parameter(term.0) && !is_known[term.0];
            if !is_last_pass && span.terms().filter(|term| !is_known[term.0] || term.0 < space.depth).count() != 1 {
                continue;
            }
            if let Some((parameter, slope)) = span.terms().filter(is_free).find(|term| term.1 > 0) {
                let count = measured_count(model, func, index).unwrap_or(GUESSED_COUNT).min(MAX_COUNT);
                let missing = (count - 1.0) * stride as f64 - span.at(&point) as f64;
                point[parameter] = (missing / slope as f64).round().clamp(0.0, MAX_COUNT) as i64;
            }
            span.terms().for_each(|term| is_known[term.0] = true);
            let (first, end) = level.range(&point);
            point[variable] = first + (end - first) / 2;
            counts.extend(is_last_pass.then_some((end - first).max(0) as f64));
        }
        // What is left are the lengths of rows and the like.
        let longest = counts.iter().copied().fold(1.0, f64::max).min(MAX_COUNT) as i64;
        let parameters = space.depth..space.width();
        parameters.clone().filter(|&variable| !is_known[variable]).for_each(|variable| point[variable] = longest);
        let value = |(index, factor): (usize, &Expr)| {
            let of_atom = |atom: &Atom| match (atom, space.parameters.iter().position(|it| *it == atom.clone().into()))
            {
                (Atom::Value(value, _), _) if func.ty(*value).is_ptr() => (index as i64 + 1) * ARRAY_SPACING,
                (_, Some(parameter)) => point[parameters.start + parameter].max(1),
                _ => longest,
            };
            let of_term = |term: &Term| term.atoms.iter().map(of_atom).fold(1, i64::wrapping_mul);
            factor.terms().first().map_or(1, of_term)
        };
        Self { factors: model.factors.iter().enumerate().map(value).collect(), point, counts }
    }

    /// Samples of one entry to the nest.
    pub(super) fn samples(&self) -> Vec<Sample> {
        vec![Sample { point: self.point.clone(), weight: 1.0 / SAMPLES as f64 }; SAMPLES]
    }

    /// The sum of `address`, with `part` to evaluate each of its forms.
    pub(super) fn sum(&self, address: &[(usize, Linear)], part: impl Fn(&Linear) -> i64) -> i64 {
        address.iter().map(|(factor, form)| self.factors[*factor].wrapping_mul(part(form))).fold(0, i64::wrapping_add)
    }
}

/// The histogram of a loop of the source, if training entered it.
pub(super) fn histogram<'f>(model: &Model, func: &'f Function, source: usize) -> Option<&'f Histogram> {
    func.loop_attrs(model.space.loops[source].view.body)?.trips.as_ref().filter(|trips| trips.entries() != 0)
}

/// The entries of an inner loop give the mean exactly. A wide bucket does not.
fn measured_count(model: &Model, func: &Function, source: usize) -> Option<f64> {
    let own = histogram(model, func, source)?;
    let inner = (!model.space.is_innermost(source)).then(|| histogram(model, func, source + 1)).flatten();
    Some(inner.map_or_else(|| own.refined().mean(), |inner| inner.entries() as f64 / own.entries() as f64))
}

impl Runs {
    /// `level` at `samples`, and the loop that runs what it leaves over.
    pub(super) fn with_rest<'s>(level: &'s Level, samples: &[Sample]) -> Vec<(&'s Level, Self)> {
        let mut runs = vec![(level, Self::new(level, samples, |point| level.range(point)))];
        if let Kind::Strips(strips) = &level.kind {
            let left = |point: &[i64]| {
                (strips.origin.at(point) + strips.factor * level.range(point).1.max(0), strips.rest.range(point).1)
            };
            runs.push((&strips.rest, Self::new(&strips.rest, samples, left)));
        }
        runs
    }

    fn new(level: &Level, samples: &[Sample], range: impl Fn(&[i64]) -> (i64, i64)) -> Self {
        // Multiples of an irrational number spread evenly, and those of different ones independently.
        const PRIMES: [f64; 11] = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 19.0, 23.0, 29.0, 31.0, 43.0];
        let step = PRIMES[level.variable % PRIMES.len()].sqrt();
        let run = |(number, sample): (usize, &Sample)| {
            let ((first, end), mut point) = (range(&sample.point), sample.point.clone());
            let count = (end - first).max(0);
            point[level.variable] = first + (((number as f64 + 0.5) * step).fract() * count as f64) as i64;
            ((count, sample.weight), Sample { point, weight: sample.weight * count as f64 })
        };
        let (counts, inside) = samples.iter().enumerate().map(run).unzip();
        Self { counts, inside }
    }

    pub(super) fn entries(&self) -> f64 {
        self.counts.iter().map(|run| run.1).sum()
    }

    pub(super) fn iterations(&self) -> f64 {
        self.inside.iter().map(|sample| sample.weight).sum()
    }

    /// The count of the run that a typical iteration belongs to.
    pub(super) fn typical_count(&self) -> f64 {
        let squares: f64 = self.counts.iter().map(|&(count, weight)| weight * (count as f64).powi(2)).sum();
        squares / self.iterations().max(f64::MIN_POSITIVE)
    }
}
