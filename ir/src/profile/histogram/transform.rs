//! What becomes of a histogram when its loop is transformed.
//!
//! A result is marked exact only where counting the transformed loop again would agree with it.

use super::estimate::{Spread, inclusive, remove_singles};
use super::{Bucket, Histogram, Residues};
use crate::profile::Sections;
use std::ops::RangeBounds;

/// Where a loop tests whether to go on, which relates its count to the bodies that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitTest {
    /// Before the body, as in C's `for`: the count is the number of bodies.
    Top,
    /// After the body, as in a rotated loop: the count is one less, and a guard skips the loop to run none.
    Bottom,
}

/// The histograms of the two loops that unrolling or vectorizing makes of one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unrolled {
    /// The loop that runs several bodies at a time.
    pub main: Histogram,
    /// The loop that runs those left over.
    pub remainder: Histogram,
}

impl Histogram {
    /// The loop that is left after peeling `k` iterations. Entries with a count below `k` never reach it.
    pub fn minus(&self, k: u64) -> Self {
        let mut rest = self.only(k..);
        for bucket in &mut rest.buckets {
            bucket.high -= if bucket.is_open() { 0 } else { k };
            bucket.low -= k;
        }
        if let Some(Residues { entries, .. }) = &mut rest.residues {
            let shift = k % entries.len() as u64;
            entries.rotate_left(shift as usize);
        }
        rest
    }

    /// Every count raised by `k`.
    pub fn plus(&self, k: u64) -> Self {
        let mut residues = self.residues.clone();
        if let Some(Residues { entries, .. }) = &mut residues {
            let shift = k % entries.len() as u64;
            entries.rotate_right(shift as usize);
        }
        Self::from_pieces(&self.map_counts(|count| count.saturating_add(k)), residues)
    }

    /// Every count divided by `k` and rounded down: the loop unrolled `k` times with its exits kept.
    ///
    /// The residues survive only if `k` divides their number. A `k` of zero is taken as one.
    pub fn div(&self, k: u64) -> Self {
        let k = k.max(1);
        let surviving = self.residues.as_ref().filter(|old| (old.entries.len() as u64).is_multiple_of(k));
        let residues = surviving.filter(|old| k == 1 || old.entries.len() as u64 > k).map(|old| Residues {
            entries: old.entries.chunks(k as usize).map(|chunk| saturating_sum(chunk.iter())).collect(),
            exact: old.exact,
        });
        Self::from_pieces(&self.refined().map_counts(|count| count / k), residues)
    }

    /// Every count modulo `k`. A `k` of zero is taken as one.
    pub fn rem(&self, k: u64) -> Self {
        let k = k.max(1);
        if k == 1 || k > Sections::MAX_SIZE.into() {
            let all = Bucket { low: 0, high: k - 1, entries: self.entries(), exact: self.is_exact() };
            return Self::from_pieces(&[all], None);
        }
        let refined = self.refined();
        let mut residues = refined.estimate_residues(&refined.spread(), k as usize);
        if let Some(old) = &self.residues
            && (old.entries.len() as u64).is_multiple_of(k)
            && (old.exact || !residues.exact)
        {
            let fold = |residue| saturating_sum(old.entries.iter().skip(residue).step_by(k as usize));
            residues = Residues { entries: (0..k as usize).map(fold).collect(), exact: old.exact };
        }
        let single = |(low, &entries)| Bucket { low, high: low, entries, exact: residues.exact };
        Self::from_pieces(&(0..).zip(&residues.entries).map(single).collect::<Vec<_>>(), None)
    }

    /// The main and remainder loops after unrolling or vectorizing by `k`, if all three loops test at `test`.
    pub fn unrolled(&self, k: u64, test: ExitTest) -> Unrolled {
        let bodies = self.bodies(test);
        Unrolled { main: bodies.div(k).as_counts(test), remainder: bodies.rem(k).as_counts(test) }
    }

    /// The one loop after vectorizing by `k` with a masked tail, if it and the original test at `test`.
    pub fn masked(&self, k: u64, test: ExitTest) -> Self {
        self.bodies(test).plus(k.saturating_sub(1)).div(k).as_counts(test)
    }

    /// The distribution of the bodies that this loop runs.
    pub fn bodies(&self, test: ExitTest) -> Self {
        self.plus(u64::from(test == ExitTest::Bottom))
    }

    /// The histogram of a loop that runs this distribution of bodies.
    pub fn as_counts(&self, test: ExitTest) -> Self {
        self.minus(u64::from(test == ExitTest::Bottom))
    }

    /// The entries with a count in `range`: the version of a loop that a guard on the count admits.
    pub fn only(&self, range: impl RangeBounds<u64>) -> Self {
        self.select(inclusive(&range).as_slice())
    }

    /// The entries with any other count: the fallback of a loop that is versioned on `count`.
    pub fn without(&self, count: u64) -> Self {
        let below = count.checked_sub(1).map(|high| (0, high));
        let above = count.checked_add(1).map(|low| (low, u64::MAX));
        self.select(&[below.as_slice(), above.as_slice()].concat())
    }

    /// A copy of the loop that gets `factor` of the entries, whichever they are. Approximate unless `factor` is one.
    pub fn scaled(&self, factor: f64) -> Self {
        if factor == 1.0 {
            return self.clone();
        }
        // Rounding running totals keeps the whole right when every bucket is small.
        let scaler = || {
            let mut carry = 0.0;
            move |entries: u64| {
                let wanted = entries as f64 * factor + carry;
                let given = if entries == 0 { 0 } else { wanted.round() as u64 };
                carry = (wanted - given as f64).clamp(-0.5, 0.499);
                given
            }
        };
        let mut scaled = self.refined();
        let mut scale = scaler();
        for bucket in &mut scaled.buckets {
            *bucket = Bucket { entries: scale(bucket.entries), exact: false, ..*bucket };
        }
        if let Some(residues) = &mut scaled.residues {
            *residues = Residues { entries: residues.entries.iter().copied().map(scaler()).collect(), exact: false };
        }
        scaled
    }

    /// The same numbers, with no claim to be exact.
    pub fn approximate(&self) -> Self {
        let mut loose = self.refined();
        // Without any bucket it would claim that the loop is never entered.
        if loose.buckets.is_empty() {
            loose.buckets.push(Bucket { low: 0, high: u64::MAX, entries: 0, exact: false });
        }
        loose.buckets.iter_mut().for_each(|bucket| bucket.exact = false);
        loose.residues.iter_mut().for_each(|residues| residues.exact = false);
        loose
    }

    /// One loop that gets the entries of both.
    pub fn merged(&self, other: &Self) -> Self {
        let period = [self, other].into_iter().filter_map(|side| Some(side.residues()?.entries.len())).min();
        let residues = period.map(|period| {
            let [left, right] = [self, other].map(|side| match &side.residues {
                Some(residues) if residues.entries.len() == period => residues.clone(),
                _ => side.estimate_residues(&side.spread(), period),
            });
            let entries = left.entries.iter().zip(&right.entries).map(|(left, &right)| left.saturating_add(right));
            Residues { entries: entries.collect(), exact: left.exact && right.exact }
        });
        Self::from_pieces(&[&self.buckets[..], &other.buckets].concat(), residues)
    }

    /// The entries with a count in one of `ranges`, which ascend with gaps between them.
    fn select(&self, ranges: &[(u64, u64)]) -> Self {
        if ranges == [(0, u64::MAX)] {
            return self.clone();
        }
        let refined = self.refined();
        let spread = refined.spread();
        let (mut kept, mut lost) = (Self::default(), Vec::new());
        for bucket in &refined.buckets {
            if ranges.iter().any(|&(low, high)| low <= bucket.low && bucket.high <= high) {
                kept.buckets.push(*bucket);
                continue;
            }
            lost.push(*bucket);
            for &(low, high) in ranges.iter().filter(|&&(low, high)| low <= bucket.high && bucket.low <= high) {
                let entries = (bucket.entries as f64 * spread.share(bucket, low, high)).round() as u64;
                let (low, high) = (low.max(bucket.low), high.min(bucket.high));
                kept.buckets.push(Bucket { low, high, entries, exact: false });
            }
        }
        kept.residues = refined.residues.filter(|_| !kept.buckets.is_empty()).map(|mut residues| {
            if !lost.iter().all(Bucket::is_single) {
                return kept.estimate_residues(&spread, residues.entries.len());
            }
            remove_singles(&mut residues.entries, &lost);
            residues.exact &= lost.iter().all(|bucket| bucket.exact);
            residues
        });
        kept
    }

    /// The buckets under a function that never falls. They may overlap.
    fn map_counts(&self, map: impl Fn(u64) -> u64) -> Vec<Bucket> {
        let high = |bucket: &Bucket| if bucket.is_open() { u64::MAX } else { map(bucket.high) };
        self.buckets.iter().map(|bucket| Bucket { low: map(bucket.low), high: high(bucket), ..*bucket }).collect()
    }

    /// Adds up ranges that may overlap. One that has to be cut is shared out evenly, and so is approximate.
    pub(super) fn from_pieces(pieces: &[Bucket], residues: Option<Residues>) -> Self {
        let pieces = || pieces.iter().filter(|piece| piece.entries != 0 || !piece.exact);
        let mut starts: Vec<u64> = pieces().flat_map(|piece| [piece.low, piece.high.wrapping_add(1)]).collect();
        starts.sort_unstable();
        starts.dedup();
        let highs = starts.iter().skip(1).map(|next| next - 1).chain([u64::MAX]);
        let empty = |(&low, high)| Bucket { low, high, entries: 0, exact: true };
        let mut buckets: Vec<Bucket> = starts.iter().zip(highs).map(empty).collect();
        let spread = Spread::uniform();
        for piece in pieces() {
            let covered =
                starts.partition_point(|&low| low < piece.low)..starts.partition_point(|&low| low <= piece.high);
            let whole = covered.len() == 1;
            let mut given = 0;
            for bucket in &mut buckets[covered] {
                let share = spread.share(piece, 0, bucket.high);
                let due = if share == 1.0 { piece.entries } else { (piece.entries as f64 * share).round() as u64 };
                let due = due.clamp(given, piece.entries);
                bucket.entries = bucket.entries.saturating_add(due - given);
                bucket.exact &= piece.exact && whole;
                given = due;
            }
        }
        Self::new(buckets, residues).expect("the ranges ascend")
    }
}

fn saturating_sum<'a>(entries: impl Iterator<Item = &'a u64>) -> u64 {
    entries.fold(0, |sum, &entries| sum.saturating_add(entries))
}
