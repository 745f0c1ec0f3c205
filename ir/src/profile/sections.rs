//! The counters that record one loop's histogram at run time.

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
    /// The counters in all three sections.
    pub fn counters(self) -> u32 {
        self.linear + self.exponential + self.modulo
    }

    /// The linear or exponential counter that records `count`. Both sections must have a counter.
    pub fn range_counter(self, count: u64) -> u32 {
        if count < u64::from(self.linear) {
            return count as u32;
        }
        self.linear + (count.ilog2() - self.linear.ilog2()).min(self.exponential - 1)
    }

    /// The modulo counter that records `count`, if there is such a section.
    pub fn residue_counter(self, count: u64) -> Option<u32> {
        Some(self.linear + self.exponential + count.checked_rem(self.modulo.into())? as u32)
    }
}
