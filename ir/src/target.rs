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
    pub fn private_cache_bytes(&self) -> u64 {
        512 << 10
    }
}
