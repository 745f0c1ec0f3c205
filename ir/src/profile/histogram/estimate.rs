//! Questions about a histogram. Within a bucket, counts are as likely as their residues.

use super::{Bucket, Histogram, Residues};
use std::ops::{Bound, RangeBounds};

/// The classes of counts that stand for a bucket when there are no residues to go by.
const DEFAULT_PERIOD: usize = 32;
/// Each round of refining settles a bucket, and real histograms have few that can be settled.
const REFINING_ROUNDS: usize = 8;

impl Histogram {
    /// The mean count; zero if the loop was never entered.
    pub fn mean(&self) -> f64 {
        self.iterations() / self.total().max(1.0)
    }

    /// The back edges taken over all entries.
    pub fn iterations(&self) -> f64 {
        let refined = self.refined();
        let spread = refined.spread();
        let classes = refined.buckets.iter().flat_map(|bucket| spread.classes(bucket));
        classes.fold(0.0, |sum, (class, entries)| sum + entries * (class.first as f64 + class.last as f64) / 2.0)
    }

    /// How many entries ran a count in `range`.
    pub fn entries_in(&self, range: impl RangeBounds<u64>) -> f64 {
        let Some((low, high)) = inclusive(&range) else { return 0.0 };
        let refined = self.refined();
        let spread = refined.spread();
        refined.buckets.iter().fold(0.0, |sum, bucket| sum + bucket.entries as f64 * spread.share(bucket, low, high))
    }

    /// The share of the entries that ran a count in `range`, from 0 to 1.
    pub fn share(&self, range: impl RangeBounds<u64>) -> f64 {
        (self.entries_in(range) / self.total().max(1.0)).min(1.0)
    }

    /// Ascending counts that stand for the distribution, each with its entries, to take expectations over.
    ///
    /// A wide bucket gives one count near its middle for each residue, so that remainders come out right.
    pub fn points(&self) -> Vec<(u64, f64)> {
        let refined = self.refined();
        let spread = refined.spread();
        let classes = refined.buckets.iter().flat_map(|bucket| spread.classes(bucket));
        let mut points: Vec<_> = classes.map(|(class, entries)| (class.middle(), entries)).collect();
        points.sort_by_key(|point| point.0);
        points
    }

    /// The same distribution, with each range narrowed or split as far as the residues prove.
    ///
    /// This recovers counts above the linear section: `16..31` becomes `16` if no other residue has entries.
    pub fn refined(&self) -> Self {
        let mut refined = self.clone();
        for _ in 0..REFINING_ROUNDS {
            match refined.refine_once() {
                Some(buckets) if buckets != refined.buckets => refined.buckets = buckets,
                _ => break,
            }
        }
        refined
    }

    fn refine_once(&self) -> Option<Vec<Bucket>> {
        let left = self.unexplained_residues()?;
        let period = left.len() as u64;
        let possible = |bucket: &Bucket| -> Vec<Class> {
            Class::all(bucket.low, bucket.high, period).filter(|class| left[class.residue()] != 0).collect()
        };
        let mut claims = vec![0usize; left.len()];
        for bucket in self.buckets.iter().filter(|bucket| !bucket.is_single()) {
            possible(bucket).iter().for_each(|class| claims[class.residue()] += 1);
        }
        let proven = self.is_exact() && self.residues.as_ref()?.exact;
        let mut buckets = Vec::with_capacity(self.buckets.len());
        for bucket in &self.buckets {
            // Approximate residues must not spoil an exact bucket, nor rule out a range that may have entries.
            let classes = if bucket.is_single() || !proven { Vec::new() } else { possible(bucket) };
            let alone = classes.iter().all(|class| class.first == class.last && claims[class.residue()] == 1);
            let entries: u128 = classes.iter().map(|class| u128::from(left[class.residue()])).sum();
            let Some(first) = classes.first() else {
                buckets.push(*bucket);
                continue;
            };
            if alone && entries == bucket.entries.into() {
                let single = |class: &Class| (class.first, left[class.residue()]);
                let singles = classes.iter().map(single);
                buckets.extend(singles.map(|(low, entries)| Bucket { low, high: low, entries, exact: true }));
            } else {
                let last = classes.iter().map(|class| class.last).max()?;
                buckets.push(Bucket {
                    low: first.first,
                    high: if bucket.is_open() { u64::MAX } else { last },
                    ..*bucket
                });
            }
        }
        Some(buckets)
    }

    /// The residues of the entries in buckets of more than one count.
    fn unexplained_residues(&self) -> Option<Vec<u64>> {
        let mut left = self.residues.as_ref()?.entries.clone();
        remove_singles(&mut left, &self.buckets);
        Some(left)
    }

    pub(super) fn spread(&self) -> Spread {
        self.unexplained_residues().map_or_else(Spread::uniform, Spread)
    }

    /// The residues modulo `period` that the buckets suggest, if `spread` holds within them.
    pub(super) fn estimate_residues(&self, spread: &Spread, period: usize) -> Residues {
        let mut entries = vec![0u64; period];
        let mut shared = vec![0.0; period];
        for bucket in &self.buckets {
            let mut add = |count: u64, amount: f64| shared[(count % period as u64) as usize] += amount;
            if bucket.is_single() {
                let slot = &mut entries[(bucket.low % period as u64) as usize];
                *slot = slot.saturating_add(bucket.entries);
                continue;
            }
            for (class, amount) in spread.classes(bucket) {
                let members = class.members().min(period as f64);
                (0..members as u64).for_each(|index| add(class.first + index * class.period, amount / members));
            }
        }
        for (slot, amount) in entries.iter_mut().zip(shared) {
            *slot = slot.saturating_add(amount.round() as u64);
        }
        Residues { entries, exact: self.buckets.iter().all(|bucket| bucket.exact && bucket.is_single()) }
    }

    /// [`Self::entries`], which cannot saturate.
    fn total(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.entries as f64).sum()
    }
}

/// Takes the entries of the buckets that hold one count out of `residues`.
pub(super) fn remove_singles(residues: &mut [u64], buckets: &[Bucket]) {
    for bucket in buckets.iter().filter(|bucket| bucket.is_single()) {
        let slot = &mut residues[(bucket.low % residues.len() as u64) as usize];
        *slot = slot.saturating_sub(bucket.entries);
    }
}

/// The first and last count of `range`, unless it is empty.
pub(super) fn inclusive(range: &impl RangeBounds<u64>) -> Option<(u64, u64)> {
    let low = match range.start_bound() {
        Bound::Included(&low) => low,
        Bound::Excluded(&below) => below.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let high = match range.end_bound() {
        Bound::Included(&high) => high,
        Bound::Excluded(&above) => above.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (low <= high).then_some((low, high))
}

/// The counts of a range that share one residue.
#[derive(Clone, Copy)]
struct Class {
    first: u64,
    last: u64,
    period: u64,
}

impl Class {
    fn all(low: u64, high: u64, period: u64) -> impl Iterator<Item = Self> {
        let firsts = low..=high.min(low.saturating_add(period - 1));
        firsts.map(move |first| Self { first, last: high - (high - first) % period, period })
    }

    fn residue(self) -> usize {
        (self.first % self.period) as usize
    }

    fn members(self) -> f64 {
        ((self.last - self.first) / self.period) as f64 + 1.0
    }

    /// Where two members are nearest the middle, odd residues take the upper, which keeps the mean.
    fn middle(self) -> u64 {
        let steps = (self.last - self.first) / self.period;
        self.first + (steps / 2 + (steps & self.first & 1)) * self.period
    }
}

/// How likely each residue is within a bucket.
pub(super) struct Spread(Vec<u64>);

impl Spread {
    pub(super) fn uniform() -> Self {
        Self(vec![1; DEFAULT_PERIOD])
    }

    /// The share of `bucket`'s entries with a count from `low` to `high`.
    pub(super) fn share(&self, bucket: &Bucket, low: u64, high: u64) -> f64 {
        let end = likely_high(bucket);
        if low <= bucket.low && end <= high {
            return 1.0;
        }
        if high < bucket.low || end < low {
            return 0.0;
        }
        let weight = self.weights(bucket);
        let mass = |low, high| Class::all(low, high, self.0.len() as u64).map(&weight).sum::<f64>();
        (mass(low.max(bucket.low), high.min(end)) / mass(bucket.low, end)).min(1.0)
    }

    /// The classes of `bucket` that have entries, with those entries.
    fn classes(&self, bucket: &Bucket) -> Vec<(Class, f64)> {
        let weight = self.weights(bucket);
        let all = || Class::all(bucket.low, likely_high(bucket), self.0.len() as u64);
        let mass: f64 = all().map(&weight).sum();
        let classes = all().map(|class| (class, bucket.entries as f64 * (weight(class) / mass)));
        classes.filter(|class| class.1 > 0.0).collect()
    }

    /// Weighs the classes of `bucket`: evenly, if the residues rule out all of it.
    fn weights(&self, bucket: &Bucket) -> impl Fn(Class) -> f64 {
        let mut classes = Class::all(bucket.low, likely_high(bucket), self.0.len() as u64);
        let even = classes.all(|class| self.0[class.residue()] == 0);
        move |class| class.members() * if even { 1.0 } else { self.0[class.residue()] as f64 }
    }
}

/// An open-ended bucket is taken to be about as wide as the exponential one that starts where it does.
fn likely_high(bucket: &Bucket) -> u64 {
    if bucket.is_open() { bucket.low.saturating_add(bucket.low.max(DEFAULT_PERIOD as u64) - 1) } else { bucket.high }
}
