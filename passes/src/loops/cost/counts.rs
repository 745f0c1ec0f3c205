//! A distribution of bodies, in the form that expectations are taken over.

use crate::loops::trips::{Evidence, Trips, guess};
use hopt_ir::profile::Histogram;

/// The weight of the usual counts beside a profile's, which keeps a plan from being ruinous on another input.
const DOUBT: f64 = 0.02;
/// The mispredictions of a loop that runs what another left over, if that is anything at random.
const RESIDUE_MISSES: f64 = 0.75;
/// A branch predictor does not learn the end of a run longer than this.
const LEARNED_RUN: u64 = 96;

#[derive(Clone, Copy, Debug)]
struct Point {
    bodies: u64,
    /// The share of the entries that the profile gives it.
    seen: f64,
    /// The same, with what doubt adds.
    weight: f64,
}

/// Numbers of bodies in ascending order, each with its share of the loop's entries.
///
/// A part of a distribution keeps its shares, so the expectations of parts add up.
#[derive(Clone, Debug)]
pub(crate) struct Counts(Vec<Point>);

impl Counts {
    /// The bodies of a bottom-tested loop that never takes more than `max_count` back edges.
    pub(super) fn new(trips: &Trips, max_count: u64) -> Self {
        let points = |histogram: &Histogram, seen: f64, weight: f64| {
            let total = histogram.entries().max(1) as f64;
            let point = move |(count, entries): (u64, f64)| Point {
                bodies: count.min(max_count).saturating_add(1),
                seen: seen * entries / total,
                weight: weight * entries / total,
            };
            histogram.points().into_iter().map(point)
        };
        let mut all: Vec<Point> = points(&trips.histogram, 1.0, 1.0).collect();
        if matches!(trips.evidence, Evidence::Histogram | Evidence::Mean) {
            all.extend(points(&guess(max_count), 0.0, DOUBT));
        }
        Self::sorted(all)
    }

    /// `share` of the entries, all with the same bodies.
    pub(super) fn constant(bodies: u64, share: f64) -> Self {
        Self(vec![Point { bodies, seen: share, weight: share }])
    }

    fn sorted(mut points: Vec<Point>) -> Self {
        points.sort_by_key(|point| point.bodies);
        points.dedup_by(|later, kept| {
            if later.bodies == kept.bodies {
                (kept.seen, kept.weight) = (kept.seen + later.seen, kept.weight + later.weight);
            }
            later.bodies == kept.bodies
        });
        Self(points)
    }

    /// The numbers of bodies that the profile saw, with their shares.
    pub(crate) fn seen(&self) -> impl DoubleEndedIterator<Item = (u64, f64)> {
        self.0.iter().filter(|point| point.seen > 0.0).map(|point| (point.bodies, point.seen))
    }

    /// The share of the entries that the profile puts here.
    pub(crate) fn share(&self) -> f64 {
        self.0.iter().map(|point| point.seen).sum()
    }

    /// The sum of `cost` over the entries, by their shares.
    pub(crate) fn expect(&self, cost: impl Fn(u64) -> f64) -> f64 {
        self.0.iter().map(|point| point.weight * cost(point.bodies)).sum()
    }

    /// The entries that pass `test`, and the others.
    pub(crate) fn split(&self, test: impl Fn(u64) -> bool) -> (Self, Self) {
        let (passing, failing) = self.0.iter().partition(|point| test(point.bodies));
        (Self(passing), Self(failing))
    }

    pub(crate) fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        Self::sorted(self.0.iter().map(|point| Point { bodies: change(point.bodies), ..*point }).collect())
    }

    /// The mispredictions of the tests that end a loop with these counts, if entries come in random order.
    ///
    /// A predictor knows how many iterations have run, and at each bets on the likelier outcome.
    pub(crate) fn exit_misses(&self) -> f64 {
        let (mut reaching, mut misses) = (self.share(), 0.0);
        for (bodies, share) in self.seen() {
            reaching -= share;
            misses += if bodies > LEARNED_RUN { share } else { share.min(reaching.max(0.0)) };
        }
        misses
    }

    /// The mispredictions of one branch that sends `self` one way and `other` the other.
    pub(crate) fn branch_misses(&self, other: &Self) -> f64 {
        self.share().min(other.share())
    }

    /// The mispredictions of loops that run one after the other, and share out these counts as `stages` say.
    pub(crate) fn staged_misses(&self, stages: &[Self]) -> f64 {
        // Once one branch has told which of a few counts this is, the others are predicted from it.
        let seen = stages.iter().map(Self::exit_misses).sum::<f64>().min(1.5 * self.exit_misses());
        // Nothing is known of another input's residues, on which every later stage branches.
        let doubted = self.expect(|_| 1.0) - self.share();
        seen + doubted * RESIDUE_MISSES * stages.len().saturating_sub(1) as f64
    }
}
