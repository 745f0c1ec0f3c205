//! Profile data: trip-count histograms and value profiles.

mod histogram;
mod sections;
mod values;

pub use histogram::{Bucket, ExitTest, Histogram, Residues, Unrolled};
pub use sections::Sections;
pub use values::ValueProfile;

/// Makes a property test run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
