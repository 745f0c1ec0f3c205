//! The distribution of a loop's count: the back edges taken between one entry and the exit.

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

/// The entries by their count modulo the length of `entries`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Residues {
    /// The entries with each residue; never empty.
    pub entries: Vec<u64>,
    /// Whether another run on the training input would count exactly these.
    pub exact: bool,
}

/// The distribution of a loop's count. It decides profit, never legality.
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
        buckets.retain(|bucket| bucket.entries != 0);
        let valid = ordered && residues.as_ref().is_none_or(|residues| !residues.entries.is_empty());
        valid.then_some(Self { buckets, residues })
    }

    /// The ranges that have entries, in ascending order.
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
}
