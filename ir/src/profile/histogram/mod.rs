//! The distribution of a loop's count: the back edges taken between one entry and the exit.

mod estimate;
#[cfg(test)]
mod tests;
mod transform;

pub use transform::{ExitTest, Unrolled};

use super::Sections;

/// The entries whose counts fell in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// The lowest count.
    pub low: u64,
    /// The highest count; `u64::MAX` if the range is open-ended.
    pub high: u64,
    /// How many entries ran a count in the range.
    pub entries: u64,
    /// Whether another run on the training input would count exactly `entries`.
    pub exact: bool,
}

impl Bucket {
    fn is_single(&self) -> bool {
        self.low == self.high
    }

    fn is_open(&self) -> bool {
        self.high == u64::MAX
    }
}

/// The entries by their count modulo the length of `entries`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Residues {
    /// The entries with each residue; never empty.
    pub entries: Vec<u64>,
    /// Whether another run on the training input would count exactly these.
    pub exact: bool,
}

/// The distribution of a loop's count. It decides profit, never legality.
///
/// ```
/// use hopt_ir::profile::{Histogram, Sections};
///
/// let trips = Histogram::from_samples(Sections::default(), [1, 3, 3, 9]);
/// assert_eq!((trips.mean(), trips.share(..4)), (4.0, 0.75));
/// // After four iterations are peeled, one entry still reaches the loop.
/// assert_eq!(trips.minus(4).entries(), 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    buckets: Vec<Bucket>,
    residues: Option<Residues>,
}

impl Histogram {
    /// A histogram of ascending, disjoint ranges; none if they are not, or if there are zero residues.
    pub fn new(mut buckets: Vec<Bucket>, residues: Option<Residues>) -> Option<Self> {
        let ordered = buckets.iter().all(|bucket| bucket.low <= bucket.high)
            && buckets.windows(2).all(|pair| pair[0].high < pair[1].low);
        buckets.retain(|bucket| bucket.entries != 0 || !bucket.exact);
        let valid = ordered && residues.as_ref().is_none_or(|residues| !residues.entries.is_empty());
        valid.then_some(Self { buckets, residues })
    }

    /// The histogram that a loop's counters hold; none unless there are as many as `sections` says.
    pub(crate) fn from_counters(sections: Sections, counters: &[u64]) -> Option<Self> {
        if !sections.is_valid() || counters.len() != sections.counters() as usize {
            return None;
        }
        let (ranges, residues) = counters.split_at((sections.linear + sections.exponential) as usize);
        let buckets = (0..).zip(ranges).filter_map(|(counter, &entries)| {
            let (low, high) = sections.range(counter)?.into_inner();
            Some(Bucket { low, high, entries, exact: true })
        });
        let residues = (!residues.is_empty()).then(|| Residues { entries: residues.to_vec(), exact: true });
        Self::new(buckets.collect(), residues)
    }

    /// What counters of these sizes would record of entries with the given counts.
    ///
    /// # Panics
    /// If the sizes are not [valid](Sections::is_valid).
    pub fn from_samples(sections: Sections, counts: impl IntoIterator<Item = u64>) -> Self {
        let mut counters = vec![0; sections.counters() as usize];
        counts.into_iter().for_each(|count| sections.record(&mut counters, count));
        Self::from_counters(sections, &counters).expect("the sizes are valid")
    }

    /// A loop that was entered `entries` times, and always ran `count`.
    pub fn constant(count: u64, entries: u64) -> Self {
        Self::from_pieces(&[Bucket { low: count, high: count, entries, exact: true }], None)
    }

    /// The ranges that may have entries, in ascending order. Only an approximate one can show zero.
    pub fn buckets(&self) -> &[Bucket] {
        &self.buckets
    }

    /// The modulo section, if there is one.
    pub fn residues(&self) -> Option<&Residues> {
        self.residues.as_ref()
    }

    /// How often the loop was entered and left.
    pub fn entries(&self) -> u64 {
        self.buckets.iter().fold(0, |sum, bucket| sum.saturating_add(bucket.entries))
    }

    /// Whether every bucket is exact.
    pub fn is_exact(&self) -> bool {
        self.buckets.iter().all(|bucket| bucket.exact)
    }
}
