//! What training recorded, in a form that needs no program to be read.

use super::{Histogram, Sections, ValueProfile};
use crate::Name;
use indexmap::IndexMap;
use indexmap::map::Entry;

/// The contents of one or more `.hprof` files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The functions. A name recurs if several units, or several builds of one, define it.
    pub functions: Vec<FunctionProfile>,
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
    pub blocks: Vec<BlockProfile>,
    /// Its natural loops, numbered as in [`LoopOrigin`](crate::LoopOrigin).
    pub loops: Vec<LoopProfile>,
    /// The places where values were recorded.
    pub sites: Vec<SiteProfile>,
}

/// One block of a [`FunctionProfile`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockProfile {
    /// The line of its terminator.
    pub line: u32,
    /// Whether control may come or go other than by an edge: it returns, or has a call that may not return once.
    pub is_open: bool,
    /// The edges that leave it, in the terminator's order.
    pub edges: Vec<EdgeProfile>,
}

/// One edge of a [`FunctionProfile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
    pub header: u32,
    /// The line where it starts.
    pub line: u32,
    /// What is known of its count.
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
        for function in profiles.into_iter().flat_map(|profile| profile.functions) {
            match sums.entry((function.unit.clone(), function.name.clone())) {
                Entry::Vacant(vacant) => drop(vacant.insert(vec![function])),
                Entry::Occupied(mut builds) => match builds.get_mut().iter_mut().find(|sum| sum.can_add(&function)) {
                    Some(sum) => sum.add(&function),
                    None => builds.get_mut().push(function),
                },
            }
        }
        Self { functions: sums.into_values().flatten().collect() }
    }
}

impl FunctionProfile {
    /// Whether both have the same control-flow graph.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        pairwise(&self.blocks, &other.blocks, |ours, theirs| {
            pairwise(&ours.edges, &theirs.edges, |ours, theirs| ours.target == theirs.target)
        }) && pairwise(&self.loops, &other.loops, |ours, theirs| ours.header == theirs.header)
    }

    /// Whether both record values at the same places.
    pub fn has_sites_of(&self, other: &Self) -> bool {
        pairwise(&self.sites, &other.sites, |ours, theirs| (&ours.kind, ours.block) == (&theirs.kind, theirs.block))
    }

    /// How often each block was entered.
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
        self.has_shape_of(other) && self.has_sites_of(other) && pairwise(&self.loops, &other.loops, counted_alike)
    }

    fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.entries, other.entries);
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

impl SiteProfile {
    /// A site that has seen no value.
    pub fn new(kind: Name, block: u32, line: u32) -> Self {
        Self { kind, block, line, ..Self::default() }
    }
}

impl LoopProfile {
    /// The loop whose header is block number `header`.
    pub fn new(header: u32, line: u32, trips: Trips) -> Self {
        Self { header, line, trips }
    }

    /// The histogram that its counters hold, if it has any.
    pub fn histogram(&self) -> Option<Histogram> {
        let Trips::Counted(sections, counters) = &self.trips else { return None };
        Histogram::from_counters(*sections, counters)
    }
}

fn pairwise<T>(left: &[T], right: &[T], agree: impl Fn(&T, &T) -> bool) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| agree(left, right))
}
