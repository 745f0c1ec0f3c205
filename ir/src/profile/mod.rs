//! Profile data: trip-count histograms, value profiles, paths, and the `.hprof` files that hold them.

mod format;
mod histogram;
mod paths;
mod record;
mod sections;
mod values;

pub use format::{CounterLayout, FormatError};
pub use histogram::{Bucket, ExitTest, Histogram, Residues, Unrolled};
pub use paths::{BranchPaths, Grammar, Item, Path, PathNumbering, PathProfile, PathStart, PathStorage};
pub use record::{
    BlockProfile, CallProfile, EdgeProfile, FunctionProfile, LoopCounts, LoopProfile, Profile, SiteProfile, Trips,
};
pub use sections::Sections;
pub use values::ValueProfile;

/// Makes a property test run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
