//! The `.hprof` format, which docs/profiles.md specifies.
//!
//! A file is a description that is fixed at compile time, then the counters as they lie in memory,
//! then a checksum. So a running program can add to one without understanding it.

mod flow;
mod read;
#[cfg(test)]
mod tests;
mod write;

use super::{FunctionProfile, Profile, Trips, ValueProfile};

const MAGIC: &[u8; 8] = b"\x89hprof\r\n";
const VERSION: u64 = 1;
/// The magic number, the version and the length of the file.
const HEADER_BYTES: usize = 24;
/// A CRC-32, padded like everything else to a multiple of eight bytes.
const CHECKSUM_BYTES: usize = 8;
const FUNCTION_TAG: &[u8; 8] = b"function";
const COUNTERS_TAG: &[u8; 8] = b"counters";

const TRIPS_UNCOUNTED: u64 = 0;
const TRIPS_KNOWN: u64 = 1;
const TRIPS_COUNTED: u64 = 2;

/// Why some bytes are not a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}: {message}")]
#[non_exhaustive]
pub struct FormatError {
    /// Where the fault was found.
    pub offset: usize,
    /// What it is.
    pub message: String,
}

/// How many counters of each kind there are. All that add up come before all that hold values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterLayout {
    /// Function by function: the entries, the edges that are not derived, then the histograms.
    pub sums: usize,
    /// Function by function: [`ValueProfile::COUNTERS`] for each site.
    pub values: usize,
}

impl CounterLayout {
    /// The counters of `functions`.
    pub fn of(functions: &[FunctionProfile]) -> Self {
        let sums = functions.iter().map(|function| summed_counters(function).count()).sum();
        let sites: usize = functions.iter().map(|function| function.sites.len()).sum();
        Self { sums, values: sites * ValueProfile::COUNTERS }
    }

    /// The bytes that they take.
    pub fn bytes(self) -> usize {
        8 * (self.sums + self.values)
    }
}

fn summed_counters(function: &FunctionProfile) -> impl Iterator<Item = u64> {
    let edges = function.blocks.iter().flat_map(|block| &block.edges).filter(|edge| !edge.is_derived);
    let trips = function.loops.iter().flat_map(|lp| match &lp.trips {
        Trips::Counted(_, counters) => &counters[..],
        _ => &[],
    });
    [function.entries].into_iter().chain(edges.map(|edge| edge.count)).chain(trips.copied())
}

impl Profile {
    /// The profile of a run, from the [description](Self::description) in a program and the bytes of its counters.
    pub fn from_run(description: &[u8], counters: &[u8]) -> Result<Self, FormatError> {
        Self::from_bytes(&seal([description, counters].concat()))
    }
}

fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
    bytes
}
