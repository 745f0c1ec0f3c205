//! Profile data: trip-count histograms and value profiles.

mod histogram;
mod sections;
mod values;

pub use histogram::{Bucket, Histogram, Residues};
pub use sections::Sections;
pub use values::ValueProfile;
