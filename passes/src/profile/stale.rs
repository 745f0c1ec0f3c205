//! Carries a profile over to a function that was edited after it was recorded.
//!
//! A loop is unchanged if it has the same operations in the same graph, wherever it now stands. It keeps all that was
//! recorded in it. Any other block keeps its counts if its operations single it out in both versions.

use super::{LoopNest, block_costs};
use hopt_ir::profile::{BlockProfile, FunctionProfile, SiteProfile, Trips};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// What is left of a record after an edit.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Salvage {
    /// The new function, with the old counts where it has a counterpart, and with none elsewhere.
    pub record: FunctionProfile,
    /// For each of its blocks, the old block that it is.
    pub(crate) blocks: Vec<Option<usize>>,
    /// For each of its loops, the old loop that it is.
    pub loops: Vec<Option<usize>>,
}

impl Salvage {
    /// Finds the parts of `old` in `new`, whose own counts play no part.
    pub fn new(old: &FunctionProfile, new: &FunctionProfile) -> Self {
        let (before, after) = (Outline::new(old), Outline::new(new));
        let mut loops = pair_up(&before.signatures, &after.signatures, usize::MAX);
        let mut blocks = pair_up(&before.block_keys(), &after.block_keys(), 1);
        for lp in after.nest.inside_out().rev() {
            let Some(counterpart) = loops[lp] else { continue };
            for (&ours, &theirs) in after.members[lp].iter().zip(&before.members[counterpart]) {
                blocks[ours] = Some(theirs);
                if let Some(inner) = after.nest.loop_of(ours).filter(|&inner| inner != lp) {
                    loops[inner] = before.nest.loop_of(theirs);
                }
            }
        }
        let mut record = new.clone();
        (record.entries, record.first_run, record.paths) = (old.entries, old.first_run, None);
        for (block, counterpart) in record.blocks.iter_mut().zip(&blocks) {
            let edges = counterpart.map_or(&[][..], |block| &old.blocks[block].edges);
            for (index, edge) in block.edges.iter_mut().enumerate() {
                edge.count = edges.get(index).map_or(0, |edge| edge.count);
            }
        }
        for (lp, counterpart) in record.loops.iter_mut().zip(&loops) {
            lp.trips = counterpart.map_or(Trips::Uncounted, |lp| old.loops[lp].trips.clone());
        }
        carry_values(old, &mut record, &blocks);
        Self { record, blocks, loops }
    }

    /// The instructions of the training run that lie in what was kept.
    pub(super) fn kept(&self, old: &FunctionProfile) -> f64 {
        let costs = block_costs(old);
        self.blocks.iter().flatten().fold(0.0, |sum, &block| sum + costs[block])
    }
}

/// Gives each site the values of the site of its kind that had the same place in the block.
fn carry_values(old: &FunctionProfile, record: &mut FunctionProfile, blocks: &[Option<usize>]) {
    let mut recorded = FxHashMap::<_, Vec<&SiteProfile>>::default();
    for site in old.sites.iter().rev() {
        recorded.entry((Some(site.block as usize), site.kind.clone())).or_default().push(site);
    }
    for site in &mut record.sites {
        let counterpart = recorded.get_mut(&(blocks[site.block as usize], site.kind.clone())).and_then(Vec::pop);
        site.counters = counterpart.map_or(Default::default(), |site| site.counters);
    }
}

/// For each of `new`, its place in `old`. Equal keys pair up in order, if both have as many, and at most `most`.
fn pair_up<K: Eq + Hash>(old: &[K], new: &[K], most: usize) -> Vec<Option<usize>> {
    let mut groups = FxHashMap::<&K, [Vec<usize>; 2]>::default();
    for (side, keys) in [old, new].into_iter().enumerate() {
        keys.iter().enumerate().for_each(|(place, key)| groups.entry(key).or_default()[side].push(place));
    }
    let mut places = vec![None; new.len()];
    for [old, new] in groups.into_values().filter(|[old, new]| old.len() == new.len() && old.len() <= most) {
        old.into_iter().zip(new).for_each(|(old, new)| places[new] = Some(old));
    }
    places
}

/// A function, described in terms that an edit elsewhere in it does not change.
struct Outline<'f> {
    function: &'f FunctionProfile,
    nest: LoopNest,
    /// For each loop in order, its own blocks and the headers of the loops directly inside it.
    members: Vec<Vec<usize>>,
    /// For each loop, a hash of all that it holds.
    signatures: Vec<u64>,
}

impl<'f> Outline<'f> {
    fn new(function: &'f FunctionProfile) -> Self {
        let nest = LoopNest::new(function);
        let mut members = vec![Vec::new(); function.loops.len()];
        for block in 0..function.blocks.len() {
            let Some(lp) = nest.loop_of(block) else { continue };
            let around = nest.parent(lp).filter(|_| function.loops[lp].header as usize == block);
            [lp].into_iter().chain(around).for_each(|lp| members[lp].push(block));
        }
        let mut signatures = vec![0; members.len()];
        for lp in nest.inside_out() {
            let describe = |&member: &usize| match nest.loop_of(member) {
                Some(inner) if inner != lp => signatures[inner],
                _ => {
                    let block = &function.blocks[member];
                    let targets =
                        block.edges.iter().map(|edge| members[lp].binary_search(&(edge.target as usize)).ok());
                    FxBuildHasher.hash_one((block.fingerprint, targets.collect::<Vec<_>>()))
                }
            };
            let count = if let Trips::Known(count) = function.loops[lp].trips { Some(count) } else { None };
            signatures[lp] = FxBuildHasher.hash_one((count, members[lp].iter().map(describe).collect::<Vec<_>>()));
        }
        Self { function, nest, members, signatures }
    }

    /// Each block's operations, and which of its edges stay in its loop.
    fn block_keys(&self) -> Vec<(u32, bool, Vec<bool>)> {
        let key = |(number, block): (usize, &BlockProfile)| {
            let lp = self.nest.loop_of(number);
            let stays = |target: u32| lp.is_none_or(|lp| self.members[lp].binary_search(&(target as usize)).is_ok());
            (block.fingerprint, lp.is_some(), block.edges.iter().map(|edge| stays(edge.target)).collect())
        };
        self.function.blocks.iter().enumerate().map(key).collect()
    }
}
