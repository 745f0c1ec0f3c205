//! Tells a gain from noise.

use std::time::Duration;

/// Turns a median absolute deviation into the standard deviation of a normal distribution.
const DEVIATIONS_PER_MAD: f64 = 1.4826;
/// A smaller gain than this comes and goes with the alignment of code.
const LEAST_GAIN: f64 = 0.01;

/// The times of two programs that ran in turn, so that a drift in the machine's speed affects both alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    /// Seconds for the old program and for the new one.
    pairs: Vec<(f64, f64)>,
}

impl Comparison {
    /// How many pairs a winner may lose.
    pub(super) const UPSETS: usize = 1;

    pub(super) fn add(&mut self, old: Duration, new: Duration) {
        let seconds = |time: Duration| time.max(Duration::from_nanos(1)).as_secs_f64();
        self.pairs.push((seconds(old), seconds(new)));
    }

    /// How often each program ran.
    pub fn runs(&self) -> usize {
        self.pairs.len()
    }

    /// The median times of the old program and of the new one.
    pub fn times(&self) -> [Duration; 2] {
        [self.median(|old, _| old), self.median(|_, new| new)].map(Duration::from_secs_f64)
    }

    /// The share of the time that the new program saves.
    pub fn gain(&self) -> f64 {
        self.median(|old, new| 1.0 - new / old)
    }

    /// How much the runs of one program differ, as a share of their time: a standard deviation that ignores outliers.
    pub fn noise(&self) -> f64 {
        let spread = |time: fn(f64, f64) -> f64| {
            let middle = self.median(time);
            self.median(|old, new| (time(old, new) / middle - 1.0).abs())
        };
        DEVIATIONS_PER_MAD * spread(|old, _| old).max(spread(|_, new| new))
    }

    /// In how many pairs the new program was not clearly the faster.
    pub(super) fn losses(&self) -> usize {
        self.pairs.iter().filter(|(old, new)| *new > old * (1.0 - LEAST_GAIN)).count()
    }

    /// Whether the new program won nearly every pair, and by more than the noise.
    pub fn is_gain(&self) -> bool {
        self.runs() > 2 * Self::UPSETS && self.losses() <= Self::UPSETS && self.gain() > self.noise()
    }

    fn median(&self, of: impl Fn(f64, f64) -> f64) -> f64 {
        let mut values: Vec<f64> = self.pairs.iter().map(|&(old, new)| of(old, new)).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    }
}
