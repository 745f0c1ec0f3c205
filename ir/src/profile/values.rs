//! The most common values seen at one operation.

/// How often an operation saw each of its most common values. Which value is meant depends on the operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueProfile {
    /// Values, each with a lower bound of how often it was seen, most frequent first.
    pub common: Vec<(i64, u64)>,
    /// How many values were seen in all.
    pub total: u64,
}

impl ValueProfile {
    /// A profile of `total` observations.
    pub fn new(mut common: Vec<(i64, u64)>, total: u64) -> Self {
        common.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
        Self { common, total }
    }

    /// The share of the observations that saw `value`, from 0 to 1.
    pub fn share(&self, value: i64) -> f64 {
        let count = self.common.iter().find(|entry| entry.0 == value).map_or(0, |entry| entry.1);
        (count as f64 / self.total.max(1) as f64).min(1.0)
    }
}
