//! What passes know about the machine.

use crate::name::keywords;

keywords! {
    /// An x86-64 feature level, spelled as in `-march`.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Level {
        /// SSE2.
        #[default]
        Baseline = "x86-64",
        /// AVX2, FMA, BMI1, BMI2, LZCNT and POPCNT.
        V3 = "x86-64-v3",
    }
}

/// What a core can do in a cycle, and what delays it. Every cost model reads this one table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Costs {
    /// Operations of any kind in a cycle.
    pub ops_per_cycle: f64,
    /// Loads in a cycle.
    pub loads_per_cycle: f64,
    /// Stores in a cycle.
    pub stores_per_cycle: f64,
    /// Floating-point and vector operations in a cycle.
    pub vector_ops_per_cycle: f64,
    /// The cycles of a taken branch, which no iteration can beat.
    pub taken_branch: f64,
    /// The cycles lost to a mispredicted branch.
    pub branch_miss: f64,
    /// The cycles from an address to its loaded value.
    pub load_latency: f64,
    /// The cycles from the operands of an integer product to its result.
    pub multiply_latency: f64,
    /// The cycles from the operands of a floating-point sum or product to its result.
    pub float_latency: f64,
    /// The cycles between two integer divisions.
    pub divide: f64,
    /// The cycles between two floating-point divisions or square roots.
    pub float_divide: f64,
    /// The cycles between two masked stores.
    pub masked_store: f64,
    /// The cycles that a load waits for a store that cannot be forwarded to it.
    pub forwarding_stall: f64,
}

static COSTS: Costs = Costs {
    ops_per_cycle: 4.5,
    loads_per_cycle: 2.5,
    stores_per_cycle: 1.5,
    vector_ops_per_cycle: 3.0,
    taken_branch: 1.0,
    branch_miss: 20.0,
    load_latency: 4.0,
    multiply_latency: 3.0,
    float_latency: 3.0,
    divide: 6.0,
    float_divide: 3.0,
    masked_store: 12.0,
    forwarding_stall: 19.0,
};

/// One level of the data caches.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Cache {
    /// How much of it one core can count on.
    pub bytes: u64,
    /// The cycles that a line adds by missing it, in a walk that the prefetchers follow.
    pub streamed_miss: f64,
    /// The same in a walk with wide steps.
    pub strided_miss: f64,
}

static CACHES: [Cache; 3] = [
    Cache { bytes: 32 << 10, streamed_miss: 1.5, strided_miss: 3.0 },
    Cache { bytes: 512 << 10, streamed_miss: 1.5, strided_miss: 5.0 },
    Cache { bytes: 16 << 20, streamed_miss: 6.0, strided_miss: 20.0 },
];

/// The machine that code is optimized for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// The instructions that may be used.
    pub level: Level,
}

impl Target {
    /// A typical machine of that level.
    pub fn new(level: Level) -> Self {
        Self { level }
    }

    /// The speeds of its operations.
    #[doc(hidden)]
    pub fn costs(&self) -> &Costs {
        &COSTS
    }

    /// The bytes in the widest vector register.
    pub fn vector_bytes(&self) -> u32 {
        match self.level {
            Level::Baseline => 16,
            Level::V3 => 32,
        }
    }

    /// How many integers, or how many floats, a loop can keep in registers.
    pub fn registers(&self) -> u32 {
        14
    }

    /// The bytes in a cache line.
    pub fn cache_line_bytes(&self) -> u32 {
        64
    }

    /// The bytes in the largest cache that a core has to itself.
    #[doc(hidden)]
    pub fn private_cache_bytes(&self) -> u64 {
        CACHES[1].bytes
    }

    /// The data caches, smallest first.
    #[doc(hidden)]
    pub fn caches(&self) -> &[Cache] {
        &CACHES
    }

    /// The bytes in a page of memory.
    pub fn page_bytes(&self) -> u64 {
        4096
    }
}
