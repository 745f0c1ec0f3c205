//! The counters that record one loop's histogram at run time.

use std::ops::RangeInclusive;

/// The sizes of a histogram's three sections of counters, which lie in memory in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sections {
    /// One counter for each count below this.
    pub linear: u32,
    /// Counters for the larger counts by their binary logarithm. The last is open-ended.
    pub exponential: u32,
    /// Counters for the count modulo this; zero for none.
    pub modulo: u32,
}

impl Default for Sections {
    fn default() -> Self {
        Self { linear: 16, exponential: 16, modulo: 32 }
    }
}

impl Sections {
    /// The most counters in one section.
    pub const MAX_SIZE: u32 = 1024;

    /// Whether the linear and exponential sections have a counter, and no section has more than [`Self::MAX_SIZE`].
    pub fn is_valid(self) -> bool {
        self.linear.min(self.exponential) > 0 && self.linear.max(self.exponential).max(self.modulo) <= Self::MAX_SIZE
    }

    /// The counters in all three sections.
    #[doc(hidden)]
    pub fn counters(self) -> u32 {
        self.linear + self.exponential + self.modulo
    }

    /// The linear or exponential counter that records `count`. Both sections must have a counter.
    #[doc(hidden)]
    pub fn range_counter(self, count: u64) -> u32 {
        if count < u64::from(self.linear) {
            return count as u32;
        }
        self.linear + (count.ilog2() - self.linear.ilog2()).min(self.exponential - 1)
    }

    /// The modulo counter that records `count`, if there is such a section.
    #[doc(hidden)]
    pub fn residue_counter(self, count: u64) -> Option<u32> {
        Some(self.linear + self.exponential + count.checked_rem(self.modulo.into())? as u32)
    }

    /// The counts that a linear or exponential counter records; none if they do not fit in 64 bits.
    #[doc(hidden)]
    pub fn range(self, counter: u32) -> Option<RangeInclusive<u64>> {
        let Some(index) = counter.checked_sub(self.linear) else { return Some(counter.into()..=counter.into()) };
        let power = 1u64.checked_shl(self.linear.ilog2() + index)?;
        let high = if index + 1 == self.exponential { u64::MAX } else { power - 1 + power };
        Some(power.max(self.linear.into())..=high)
    }

    /// What `prof.trips` does: records one entry that ran `count`.
    pub(crate) fn record(self, counters: &mut [u64], count: u64) {
        for counter in [Some(self.range_counter(count)), self.residue_counter(count)].into_iter().flatten() {
            counters[counter as usize] = counters[counter as usize].wrapping_add(1);
        }
    }
}
