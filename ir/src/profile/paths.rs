//! Acyclic paths, numbered as Ball and Larus do.
//!
//! A path starts at the function's entry, at the target of a back edge, or on an edge out of a block that
//! [ends paths](BlockProfile::ends_paths). It ends with a back edge, or on entering such a block or one without edges.
//! So each edge that a run takes lies on exactly one of its paths.

use super::{BlockProfile, FunctionProfile};
use crate::Name;

/// How often a function ran each of its paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct PathProfile {
    /// The number and the count of each path that ran, by rising number.
    pub counts: Vec<(u64, u64)>,
    /// The runs of paths that found the hash table full.
    pub lost: u64,
    /// How the counts are stored. Always [`PathStorage::Listed`] after reading.
    pub storage: PathStorage,
}

/// Where the counts of a function's paths are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum PathStorage {
    /// In the function's description, so that only those that ran take room.
    #[default]
    Listed,
    /// In a counter for each path.
    Array,
    /// The same, and the counts of the function's calls and edges follow from them.
    ArrayForEdges,
    /// In [`PathProfile::TABLE_COUNTERS`] counters.
    Table,
}

impl PathProfile {
    /// How many paths a hash table holds.
    pub(crate) const TABLE_SLOTS: usize = 2048;

    /// Each slot is a path's number plus one, and its count. One more slot, with a zero key, counts what was lost.
    pub const TABLE_COUNTERS: usize = 2 * (Self::TABLE_SLOTS + 1);

    /// No path has run.
    pub fn new(storage: PathStorage) -> Self {
        Self { storage, ..Self::default() }
    }

    /// Adds counts, which may come in any order and name a path several times.
    pub(crate) fn add(&mut self, counts: impl IntoIterator<Item = (u64, u64)>) {
        self.counts.extend(counts.into_iter().filter(|entry| entry.1 != 0));
        self.counts.sort_by_key(|entry| entry.0);
        self.counts.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            if is_same {
                kept.1 = kept.1.saturating_add(later.1);
            }
            is_same
        });
    }
}

/// Where a path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum PathStart {
    /// At the function's entry.
    Entry,
    /// At this block, after another path ended with a back edge to it.
    Again(u32),
    /// On this edge of this block, where another path ended.
    After(u32, u32),
}

/// One path through a [`FunctionProfile`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Path {
    /// Where it starts.
    pub start: PathStart,
    /// The blocks that it runs.
    pub blocks: Vec<u32>,
    /// The edges that it takes, each as its source and its position there. The first may lead into the path's first
    /// block, and the last may be a back edge out of its last.
    pub edges: Vec<(u32, u32)>,
}

impl Path {
    /// The instructions that one run of it executes, without those of its callees.
    pub fn instructions(&self, function: &FunctionProfile) -> u64 {
        self.blocks.iter().map(|&block| u64::from(function.blocks[block as usize].instructions)).sum()
    }

    /// Its source lines in the order in which it runs them. No line directly follows itself.
    pub fn lines(&self, function: &FunctionProfile) -> Vec<u32> {
        let lines = self.blocks.iter().flat_map(|&block| &function.blocks[block as usize].lines);
        let mut lines: Vec<u32> = lines.copied().collect();
        lines.dedup();
        lines
    }
}

/// Gives the paths of a function the numbers from zero up: each is the sum of the values of its start and its edges.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct PathNumbering<'f> {
    blocks: &'f [BlockProfile],
    /// For each block that does not end paths, the rising values of its edges.
    values: Vec<Vec<u64>>,
    starts: Vec<(PathStart, u64)>,
    total: u64,
}

impl<'f> PathNumbering<'f> {
    /// The most blocks on one path, which bounds the time to decode it.
    pub const MAX_LENGTH: u32 = 1024;

    /// None if there are 2^63 paths or more, or one is longer than [`Self::MAX_LENGTH`].
    pub fn new(function: &'f FunctionProfile) -> Option<Self> {
        let blocks = &function.blocks[..];
        // The number of paths from each block on, and the length of the longest.
        let mut onward = vec![(1u64, 1); blocks.len()];
        let mut values = vec![Vec::new(); blocks.len()];
        let mut is_restarted = vec![false; blocks.len()];
        for (source, block) in blocks.iter().enumerate().rev().filter(|(_, block)| !block.is_last_of_path()) {
            let (mut paths, mut longest) = (0u64, 0);
            for target in block.edges.iter().map(|edge| edge.target as usize) {
                *is_restarted.get_mut(target)? |= target <= source;
                let (more, length) = if target <= source { (1, 0) } else { onward[target] };
                values[source].push(paths);
                (paths, longest) = (paths.checked_add(more)?, longest.max(length));
            }
            onward[source] = (longest < Self::MAX_LENGTH).then_some((paths, longest + 1))?;
        }
        let mut numbering = Self { blocks, values, starts: Vec::new(), total: 0 };
        let later_starts = (0..).zip(blocks).flat_map(|(number, block)| {
            let edges = 0..if block.ends_paths { block.edges.len() as u32 } else { 0 };
            let again = is_restarted[number as usize].then_some(PathStart::Again(number));
            again.into_iter().chain(edges.map(move |edge| PathStart::After(number, edge)))
        });
        for start in [PathStart::Entry].into_iter().chain(later_starts) {
            numbering.starts.push((start, numbering.total));
            numbering.total = numbering.total.checked_add(onward.get(numbering.first_block(start) as usize)?.0)?;
        }
        (numbering.total <= i64::MAX as u64).then_some(numbering)
    }

    /// How many paths there are.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Every place where paths start, with its value.
    pub fn starts(&self) -> &[(PathStart, u64)] {
        &self.starts
    }

    /// The block that the paths from `start` run first.
    pub(crate) fn first_block(&self, start: PathStart) -> u32 {
        match start {
            PathStart::Entry => 0,
            PathStart::Again(block) => block,
            PathStart::After(block, edge) => self.blocks[block as usize].edges[edge as usize].target,
        }
    }

    /// The values of the edges of `block`; none if it ends paths.
    pub fn edge_values(&self, block: u32) -> &[u64] {
        &self.values[block as usize]
    }

    /// The path that has `number`.
    pub fn decode(&self, number: u64) -> Option<Path> {
        (number < self.total).then_some(())?;
        let (start, value) = self.starts[self.starts.partition_point(|start| start.1 <= number) - 1];
        let (mut block, mut rest) = (self.first_block(start), number - value);
        let mut path = Path { start, blocks: Vec::new(), edges: Vec::new() };
        if let PathStart::After(source, edge) = start {
            path.edges.push((source, edge));
        }
        loop {
            path.blocks.push(block);
            let values = self.edge_values(block);
            let Some(edge) = values.partition_point(|&value| value <= rest).checked_sub(1) else { return Some(path) };
            path.edges.push((block, edge as u32));
            let target = self.blocks[block as usize].edges[edge].target;
            if target <= block {
                return Some(path);
            }
            (block, rest) = (target, rest - values[edge]);
        }
    }
}

impl BlockProfile {
    /// Whether every path that enters it ends there.
    pub fn is_last_of_path(&self) -> bool {
        self.ends_paths || self.edges.is_empty()
    }
}

impl FunctionProfile {
    /// The paths that ran, each with its number and its count. Empty if paths were not recorded.
    #[doc(hidden)]
    pub fn executed_paths(&self) -> impl Iterator<Item = (u64, Path, u64)> {
        let numbering = self.paths.as_ref().and_then(|_| PathNumbering::new(self));
        let counts = self.paths.iter().flat_map(|paths| &paths.counts);
        counts.filter_map(move |&(number, count)| Some((number, numbering.as_ref()?.decode(number)?, count)))
    }

    /// Replaces the counts of its calls and edges by those that its paths imply.
    #[doc(hidden)]
    pub fn derive_edges_from_paths(&mut self) {
        let mut entries = 0u64;
        let mut counts: Vec<Vec<u64>> = self.blocks.iter().map(|block| vec![0; block.edges.len()]).collect();
        for (_, path, count) in self.executed_paths() {
            entries = entries.saturating_add(if path.start == PathStart::Entry { count } else { 0 });
            for (block, edge) in path.edges {
                let sum = &mut counts[block as usize][edge as usize];
                *sum = sum.saturating_add(count);
            }
        }
        self.entries = entries;
        for (edge, count) in self.blocks.iter_mut().flat_map(|block| &mut block.edges).zip(counts.concat()) {
            (edge.count, edge.is_derived) = (count, false);
        }
    }

    /// Whether both have no paths, or give the same numbers to the same paths.
    #[doc(hidden)]
    pub fn has_paths_of(&self, other: &Self) -> bool {
        self.paths.is_some() == other.paths.is_some()
            && self.has_shape_of(other)
            && self.blocks.iter().zip(&other.blocks).all(|(ours, theirs)| ours.ends_paths == theirs.ends_paths)
    }
}

/// The hot paths that leave a branch or switch by each of its edges. Copies of the terminator keep them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct BranchPaths {
    /// The function that the paths were recorded in.
    pub function: Name,
    /// For each edge, the paths by rising label, each with its count. A label means one path throughout the function.
    pub edges: Vec<Vec<(u32, u64)>>,
}

impl BranchPaths {
    /// The paths of `function` that take each edge, in any order.
    pub fn new(function: Name, mut edges: Vec<Vec<(u32, u64)>>) -> Self {
        edges.iter_mut().for_each(|paths| paths.sort_unstable());
        Self { function, edges }
    }
}

/// A sequence of words, compressed into rules. Each word of a whole-program path is a function's
/// [`trace_base`](FunctionProfile::trace_base) plus the number of a path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Grammar {
    rules: Vec<Vec<Item>>,
}

/// One symbol of a rule of a [`Grammar`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Item {
    /// Stands for itself.
    Word(u64),
    /// Stands for the words of an earlier rule.
    Rule(u32),
}

impl Grammar {
    /// The last rule is the whole sequence. None unless each refers only to earlier ones, and all others have two items
    /// or more.
    pub fn new(rules: Vec<Vec<Item>>) -> Option<Self> {
        let is_sound = |(number, rule): (usize, &Vec<Item>)| {
            (rule.len() >= 2 || number + 1 == rules.len())
                && rule.iter().all(|item| !matches!(*item, Item::Rule(used) if used as usize >= number))
        };
        rules.iter().enumerate().all(is_sound).then_some(Self { rules })
    }

    /// The rules. Each refers only to earlier ones, and the last is the whole sequence.
    pub fn rules(&self) -> &[Vec<Item>] {
        &self.rules
    }

    /// The sequence, which may be exponentially longer than the grammar.
    pub fn expand(&self) -> impl Iterator<Item = u64> {
        let mut open: Vec<_> = self.rules.last().map(|rule| rule.iter()).into_iter().collect();
        std::iter::from_fn(move || {
            loop {
                match open.last_mut()?.next() {
                    Some(&Item::Word(word)) => return Some(word),
                    Some(&Item::Rule(rule)) => open.push(self.rules[rule as usize].iter()),
                    None => drop(open.pop()),
                }
            }
        })
    }
}
