//! The `.hprof` format, which docs/profiles.md specifies.
//!
//! A file is a description that is fixed at compile time, then the counters as they lie in memory,
//! then a checksum. So a running program can add to one without understanding it.

mod flow;
mod read;
#[cfg(test)]
mod tests;
mod write;

use super::{FunctionProfile, Grammar, Item, PathNumbering, PathProfile, PathStorage, Profile, Trips, ValueProfile};

const MAGIC: &[u8; 8] = b"\x89hprof\r\n";
const VERSION: u64 = 2;
/// The magic number, the version and the length of the file.
const HEADER_BYTES: usize = 24;
/// A CRC-32, padded like everything else to a multiple of eight bytes.
const CHECKSUM_BYTES: usize = 8;
const FUNCTION_TAG: &[u8; 8] = b"function";
const COUNTERS_TAG: &[u8; 8] = b"counters";
const TRACE_TAG: &[u8; 8] = b"trace\0\0\0";

/// A function's paths are stored as the one at this place, counting from one. Zero stands for no paths.
const PATH_STORAGES: [PathStorage; 4] =
    [PathStorage::Listed, PathStorage::Array, PathStorage::ArrayForEdges, PathStorage::Table];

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

/// How many counters of each kind there are. The kinds lie in memory in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct CounterLayout {
    /// Function by function: the entries, the edges that are not derived, the histograms, then any array of paths.
    pub sums: usize,
    /// Function by function: [`ValueProfile::COUNTERS`] for each site.
    pub values: usize,
    /// For each function, its place in the order of first calls.
    pub first_runs: usize,
    /// [`PathProfile::TABLE_COUNTERS`] for each function that has a hash table of paths.
    pub tables: usize,
}

impl CounterLayout {
    /// The counters of `functions`.
    pub fn of(functions: &[FunctionProfile]) -> Self {
        let sums = functions.iter().map(|function| summed_counters(function).count()).sum();
        let sites: usize = functions.iter().map(|function| function.sites.len()).sum();
        let tables = functions.iter().filter_map(path_table).count() * PathProfile::TABLE_COUNTERS;
        Self { sums, values: sites * ValueProfile::COUNTERS, first_runs: functions.len(), tables }
    }

    /// The bytes that they take.
    pub fn bytes(self) -> usize {
        8 * (self.sums + self.values + self.first_runs + self.tables)
    }
}

fn summed_counters(function: &FunctionProfile) -> impl Iterator<Item = u64> {
    let edges = function.blocks.iter().flat_map(|block| &block.edges).filter(|edge| !edge.is_derived);
    let trips = function.loops.iter().flat_map(|lp| match &lp.trips {
        Trips::Counted(_, counters) => &counters[..],
        _ => &[],
    });
    [function.entries].into_iter().chain(edges.map(|edge| edge.count)).chain(trips.copied()).chain(path_array(function))
}

fn path_array(function: &FunctionProfile) -> impl Iterator<Item = u64> {
    let paths = function
        .paths
        .as_ref()
        .filter(|paths| matches!(paths.storage, PathStorage::Array | PathStorage::ArrayForEdges));
    let total = paths.and_then(|_| PathNumbering::new(function)).map_or(0, |numbering| numbering.total());
    let mut counts = paths.into_iter().flat_map(|paths| &paths.counts).peekable();
    (0..total).map(move |number| counts.next_if(|entry| entry.0 == number).map_or(0, |entry| entry.1))
}

/// A reader does not mind which slot a path is in.
fn path_table(function: &FunctionProfile) -> Option<impl Iterator<Item = u64>> {
    let paths = function.paths.as_ref().filter(|paths| paths.storage == PathStorage::Table)?;
    let slots = paths.counts.iter().map(|&(number, count)| [number + 1, count]).chain(std::iter::repeat([0; 2]));
    Some(slots.take(PathProfile::TABLE_SLOTS).chain([[0, paths.lost]]).flatten())
}

impl Profile {
    /// The profile of a run, from the [description](Self::description) in a program and the bytes of its counters.
    #[doc(hidden)]
    pub fn from_run(description: &[u8], counters: &[u8]) -> Result<Self, FormatError> {
        Self::from_bytes(&seal([description, counters].concat()))
    }
}

fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
    bytes
}
