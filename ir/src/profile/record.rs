//! What training recorded, in a form that needs no program to be read.

use super::{Grammar, Histogram, PathProfile, Sections, ValueProfile};
use crate::Name;
use indexmap::IndexMap;
use indexmap::map::Entry;

/// The contents of one or more `.hprof` files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The functions. A name recurs if several units, or several builds of one, define it.
    pub functions: Vec<FunctionProfile>,
    /// The whole-program path of each run that was traced.
    #[doc(hidden)]
    pub traces: Vec<Grammar>,
}

/// One function as it was when it was instrumented, with its counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionProfile {
    /// The name of its symbol.
    pub name: Name,
    /// The source file that was being compiled.
    pub unit: Name,
    /// Whether the name means it only within that unit.
    pub is_local: bool,
    /// The file that its lines are in, which may be a header.
    pub file: Name,
    /// The line where it starts. Here and below, zero stands for an unknown line.
    pub line: u32,
    /// How often it was called.
    pub entries: u64,
    /// Its control-flow graph, with the entry first.
    #[doc(hidden)]
    pub blocks: Vec<BlockProfile>,
    /// Its natural loops, numbered as in [`LoopOrigin`](crate::LoopOrigin).
    pub loops: Vec<LoopProfile>,
    /// The places where values were recorded.
    #[doc(hidden)]
    pub sites: Vec<SiteProfile>,
    /// Its place among the functions of the program in the order of their first calls, from one. Zero if unknown.
    #[doc(hidden)]
    pub first_run: u64,
    /// The counts of its paths, if they were recorded.
    #[doc(hidden)]
    pub paths: Option<PathProfile>,
}

/// One block of a [`FunctionProfile`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct BlockProfile {
    /// The line of its terminator.
    pub line: u32,
    /// Whether control may come or go other than by an edge: it returns, or has a call that may not return once.
    pub is_open: bool,
    /// The edges that leave it, in the terminator's order.
    pub edges: Vec<EdgeProfile>,
    /// Whether paths end on entering it, and new ones start on its edges.
    pub ends_paths: bool,
    /// Its operations other than phis. This and the fields below are zero or empty in a profile of version 1.
    pub instructions: u32,
    /// A hash of its opcodes and callees, in which lines play no part.
    pub fingerprint: u32,
    /// The lines of its operations within the function's file, in order and each once.
    pub lines: Vec<u32>,
    /// Its calls, in order.
    pub calls: Vec<CallProfile>,
}

/// One call in a [`BlockProfile`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct CallProfile {
    /// The function that it calls; empty if the call is indirect.
    pub callee: Name,
    /// Its line.
    pub line: u32,
    /// For an indirect call, the number of the site whose values are the [keys](FunctionProfile::key) of its targets.
    pub site: Option<u32>,
}

/// One edge of a [`FunctionProfile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct EdgeProfile {
    /// The number of the block that it enters.
    pub target: u32,
    /// How often it was taken.
    pub count: u64,
    /// Whether it is stored without a counter, because the others determine it. Never so after reading.
    pub is_derived: bool,
}

/// One loop of a [`FunctionProfile`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopProfile {
    /// The number of its header block.
    #[doc(hidden)]
    pub header: u32,
    /// The line where it starts.
    pub line: u32,
    /// What is known of its count.
    #[doc(hidden)]
    pub trips: Trips,
}

/// How often the edges into a loop's header were taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopCounts {
    /// Those from outside the loop.
    pub entries: u64,
    /// The back edges.
    pub iterations: u64,
}

/// What a profile knows of a loop's count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Trips {
    /// Only what the edges say.
    #[default]
    Uncounted,
    /// The compiler knew it, so it needed no counters.
    Known(u64),
    /// The sizes of the sections, and as many counters.
    Counted(Sections, Vec<u64>),
}

/// The values recorded at one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct SiteProfile {
    /// What the values are, such as `stride`.
    pub kind: Name,
    /// The number of the block whose operation they describe.
    pub block: u32,
    /// The line of that operation.
    pub line: u32,
    /// The counters of its `prof.value`.
    pub counters: [u64; ValueProfile::COUNTERS],
}

impl Profile {
    /// Adds up profiles. Functions that are not the same code in the same unit stay apart.
    pub fn sum(profiles: impl IntoIterator<Item = Self>) -> Self {
        let mut sums = IndexMap::<_, Vec<FunctionProfile>>::new();
        let mut traces = Vec::new();
        let functions = profiles.into_iter().flat_map(|profile| {
            traces.extend(profile.traces);
            profile.functions
        });
        for function in functions {
            match sums.entry((function.unit.clone(), function.name.clone())) {
                Entry::Vacant(vacant) => drop(vacant.insert(vec![function])),
                Entry::Occupied(mut builds) => match builds.get_mut().iter_mut().find(|sum| sum.can_add(&function)) {
                    Some(sum) => sum.add(&function),
                    None => builds.get_mut().push(function),
                },
            }
        }
        Self { functions: sums.into_values().flatten().collect(), traces }
    }

    /// Multiplies every count by `weight`, to the nearest whole number. A positive weight keeps a count above zero.
    pub fn scale(&mut self, weight: f64) {
        let scale = |count: &mut u64| {
            *count = match weight.fract() == 0.0 {
                true => count.saturating_mul(weight as u64),
                false => ((*count as f64 * weight).round() as u64).max((*count).min(1)),
            }
        };
        for function in &mut self.functions {
            scale(&mut function.entries);
            function.blocks.iter_mut().flat_map(|block| &mut block.edges).for_each(|edge| scale(&mut edge.count));
            for lp in &mut function.loops {
                if let Trips::Counted(_, counters) = &mut lp.trips {
                    counters.iter_mut().for_each(scale);
                }
            }
            // The total and the counts have the even places.
            function.sites.iter_mut().flat_map(|site| site.counters.iter_mut().step_by(2)).for_each(scale);
            if let Some(paths) = &mut function.paths {
                paths.counts.iter_mut().map(|entry| &mut entry.1).chain([&mut paths.lost]).for_each(scale);
                paths.counts.retain(|entry| entry.1 != 0);
            }
        }
    }
}

impl FunctionProfile {
    /// What stands for it as the target of a call: a hash of its name, and of its unit if it is local. Never zero.
    #[doc(hidden)]
    pub fn key(&self) -> u64 {
        let unit = if self.is_local { self.unit.as_bytes() } else { &[] };
        fnv(self.name.bytes().chain([0]).chain(unit.iter().copied())).max(1)
    }

    /// What is added to the numbers of its paths in a trace: a hash below 2^63 of its key and its numbering.
    #[doc(hidden)]
    pub fn trace_base(&self) -> u64 {
        let shape = self.blocks.iter().flat_map(|block| {
            block.edges.iter().map(|edge| edge.target).chain([u32::MAX - u32::from(block.ends_paths)])
        });
        fnv(shape.flat_map(u32::to_le_bytes).chain(self.key().to_le_bytes())) >> 1
    }

    /// Whether both have the same control-flow graph.
    #[doc(hidden)]
    pub fn has_shape_of(&self, other: &Self) -> bool {
        pairwise(&self.blocks, &other.blocks, |ours, theirs| {
            pairwise(&ours.edges, &theirs.edges, |ours, theirs| ours.target == theirs.target)
        }) && pairwise(&self.loops, &other.loops, |ours, theirs| ours.header == theirs.header)
    }

    /// Whether both record values at the same places.
    pub(crate) fn has_sites_of(&self, other: &Self) -> bool {
        pairwise(&self.sites, &other.sites, |ours, theirs| (&ours.kind, ours.block) == (&theirs.kind, theirs.block))
    }

    /// How often each block was entered.
    #[doc(hidden)]
    pub fn block_counts(&self) -> Vec<u64> {
        let mut counts = vec![0u64; self.blocks.len()];
        let edges = self.blocks.iter().flat_map(|block| &block.edges).map(|edge| (edge.target as usize, edge.count));
        for (target, count) in edges.chain([(0, self.entries)]) {
            if let Some(sum) = counts.get_mut(target) {
                *sum = sum.saturating_add(count);
            }
        }
        counts
    }

    /// What the edges say of each loop. Unlike its histogram, they include the entries that were abandoned.
    pub fn loop_counts(&self) -> Vec<LoopCounts> {
        let mut arrivals = vec![LoopCounts::default(); self.blocks.len()];
        for (source, block) in (0..).zip(&self.blocks) {
            for edge in &block.edges {
                let Some(counts) = arrivals.get_mut(edge.target as usize) else { continue };
                // Blocks are numbered in reverse postorder, so a back edge is one that does not go forward.
                let sum = if edge.target <= source { &mut counts.iterations } else { &mut counts.entries };
                *sum = sum.saturating_add(edge.count);
            }
        }
        self.loops.iter().map(|lp| arrivals.get(lp.header as usize).copied().unwrap_or_default()).collect()
    }

    fn can_add(&self, other: &Self) -> bool {
        let counted_alike = |ours: &LoopProfile, theirs: &LoopProfile| match (&ours.trips, &theirs.trips) {
            (Trips::Counted(ours, _), Trips::Counted(theirs, _)) => ours == theirs,
            (ours, theirs) => ours == theirs,
        };
        self.has_paths_of(other) && self.has_sites_of(other) && pairwise(&self.loops, &other.loops, counted_alike)
    }

    fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.entries, other.entries);
        self.first_run = [self.first_run, other.first_run].into_iter().filter(|&place| place != 0).min().unwrap_or(0);
        if let (Some(ours), Some(theirs)) = (&mut self.paths, &other.paths) {
            ours.add(theirs.counts.iter().copied());
            add(&mut ours.lost, theirs.lost);
        }
        for (ours, theirs) in self.blocks.iter_mut().zip(&other.blocks) {
            ours.edges.iter_mut().zip(&theirs.edges).for_each(|(ours, theirs)| add(&mut ours.count, theirs.count));
        }
        for (ours, theirs) in self.loops.iter_mut().zip(&other.loops) {
            if let (Trips::Counted(_, ours), Trips::Counted(_, theirs)) = (&mut ours.trips, &theirs.trips) {
                ours.iter_mut().zip(theirs).for_each(|(ours, &theirs)| add(ours, theirs));
            }
        }
        for (ours, theirs) in self.sites.iter_mut().zip(&other.sites) {
            ValueProfile::merge_counters(&mut ours.counters, &theirs.counters);
        }
    }
}

impl EdgeProfile {
    /// An edge to block number `target` that has a counter, and was never taken.
    pub fn to(target: u32) -> Self {
        Self { target, ..Self::default() }
    }
}

impl CallProfile {
    /// A call without a site.
    pub fn new(callee: Name, line: u32) -> Self {
        Self { callee, line, site: None }
    }
}

impl SiteProfile {
    /// The kind whose values are the [keys](FunctionProfile::key) of functions, or zero for one without a profile.
    pub const TARGET: &str = "target";

    /// A site that has seen no value.
    pub fn new(kind: Name, block: u32, line: u32) -> Self {
        Self { kind, block, line, ..Self::default() }
    }
}

impl LoopProfile {
    /// The loop whose header is block number `header`.
    #[doc(hidden)]
    pub fn new(header: u32, line: u32, trips: Trips) -> Self {
        Self { header, line, trips }
    }

    /// The histogram that its counters hold, if it has any.
    pub fn histogram(&self) -> Option<Histogram> {
        let Trips::Counted(sections, counters) = &self.trips else { return None };
        Histogram::from_counters(*sections, counters)
    }
}

/// FNV-1a, which unlike the standard library's hash stays the same between releases.
fn fnv(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn pairwise<T>(left: &[T], right: &[T], agree: impl Fn(&T, &T) -> bool) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| agree(left, right))
}
