//! How many iterations may run side by side, and the run-time checks that this takes.

use super::kernel::{Id, Kernel};
use crate::Context;
use crate::analysis::dependence::Nest;
use crate::analysis::scev::{Affine, Comparison, Expr};
use crate::loops::counted::Counted;
use crate::loops::guard::{ByteRange, Predicate};
use crate::loops::site::{Site, Verdict, require};
use hopt_ir::{Function, IntPredicate};

/// Streams with larger steps are compared by their whole ranges, so that no window overflows.
const MAX_STEP: u64 = 1 << 20;

/// Two accesses, in program order, that may touch the same bytes.
#[derive(Clone, Copy, Debug)]
struct Conflict {
    accesses: [Id; 2],
    /// The fewest iterations between the two when they do.
    distance: u64,
}

/// Two streams whose accesses are independent only if a check passes.
#[derive(Clone, Debug)]
struct StreamPair {
    streams: [usize; 2],
    /// The accesses that may conflict, each from the stream in the same position.
    accesses: Vec<[Id; 2]>,
    /// That they are apart over the whole loop.
    ranges_apart: Vec<Predicate>,
}

#[derive(Clone, Debug)]
pub(super) struct Safety {
    /// The most lanes with which every dependence keeps its order.
    pub(super) max_lanes: u64,
    conflicts: Vec<Conflict>,
    checked: Vec<StreamPair>,
}

/// What the accesses of one step may do besides keeping their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freedom {
    InOrder,
    /// They may be reordered, and lanes that have run may run again.
    Any,
}

impl Safety {
    pub(super) fn new(
        func: &Function,
        site: Site<'_>,
        cx: &Context<'_>,
        kernel: &Kernel,
        counted: &Counted,
    ) -> Verdict<Self> {
        let scev = site.scev(func);
        let nest = Nest::new(&scev, cx.symbols)?;
        let id_of = |index: usize| {
            kernel.accesses().find(|access| access.1.op == nest.accesses()[index].op).map(|access| access.0)
        };
        let mut this = Self { max_lanes: u64::MAX, conflicts: Vec::new(), checked: Vec::new() };
        for dependence in nest.dependences() {
            let id = |index| id_of(index).ok_or("it has an access that is not a load or store");
            let mut accesses = [id(dependence.accesses[0])?, id(dependence.accesses[1])?];
            accesses.sort_unstable();
            // A store that is not consecutive runs lane by lane, in order.
            if accesses[0] == accesses[1] {
                continue;
            }
            let (mut distance, mut backward) = (u64::MAX, u64::MAX);
            for arc in dependence.arcs(&dependence.relation) {
                let least = arc.relation.distances[0].0.max(0) as u64;
                distance = distance.min(least);
                if id(arc.source)? > id(arc.sink)? {
                    backward = backward.min(least.max(1));
                }
            }
            match accesses.map(|access| kernel.sequence(access)) {
                [Some(first), Some(second)] if first.stream != second.stream && backward != u64::MAX => {
                    this.check(accesses, [first.stream, second.stream]);
                }
                _ => {
                    this.max_lanes = this.max_lanes.min(backward);
                    this.conflicts.push(Conflict { accesses, distance });
                }
            }
        }
        require(this.max_lanes > 1, "an iteration may depend on the one before through memory")?;
        let facts = scev.entry_facts(site.lp);
        for pair in &mut this.checked {
            let [first, second] = [0, 1].map(|side| {
                let extents = pair.accesses.iter().map(|accesses| extent(kernel, accesses[side]));
                let (low, high) =
                    extents.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).expect("it has an access");
                let Affine { start, step } = &kernel.streams[pair.streams[side]].affine;
                ByteRange::swept(
                    &Affine { start: start + low, step: step.clone() },
                    (high - low) as u64,
                    &counted.count,
                    &facts,
                )
            });
            pair.ranges_apart = [first.1, second.1, vec![Predicate::Disjoint(first.0, second.0)]].concat();
        }
        Ok(this)
    }

    fn check(&mut self, mut accesses: [Id; 2], mut streams: [usize; 2]) {
        if streams[0] > streams[1] {
            accesses.reverse();
            streams.reverse();
        }
        match self.checked.iter_mut().find(|pair| pair.streams == streams) {
            Some(pair) => pair.accesses.push(accesses),
            None => self.checked.push(StreamPair { streams, accesses: vec![accesses], ranges_apart: Vec::new() }),
        }
    }

    /// How many pairs of streams must be checked.
    pub(super) fn checked_pairs(&self) -> usize {
        self.checked.len()
    }

    /// Whether the accesses are independent within any `lanes` iterations, given the checks for [`Freedom::Any`].
    pub(super) fn commute(&self, first: Id, second: Id, lanes: u32) -> bool {
        let is_close = |conflict: &Conflict| conflict.distance < lanes.into();
        !self
            .conflicts
            .iter()
            .any(|conflict| conflict.accesses == [first.min(second), first.max(second)] && is_close(conflict))
    }

    /// Whether iterations fewer than `lanes` back may run again, given the checks for [`Freedom::Any`].
    pub(super) fn allows_replay(&self, lanes: u32) -> bool {
        self.conflicts.iter().all(|conflict| conflict.distance >= lanes.into())
    }

    /// The checks that the streams are apart altogether. They suit any plan, and can cover an outer loop.
    pub(super) fn range_checks(&self) -> Vec<Predicate> {
        self.checked.iter().flat_map(|pair| &pair.ranges_apart).cloned().collect()
    }

    /// The weakest checks for steps of `lanes`. Streams that move together need only keep a distance.
    pub(super) fn distance_checks(&self, kernel: &Kernel, lanes: u32, freedom: Freedom) -> Vec<Predicate> {
        let check = |pair: &StreamPair| {
            let [first, second] = pair.streams.map(|stream| &kernel.streams[stream].affine);
            let step =
                first.step.as_constant().filter(|step| first.step == second.step && step.unsigned_abs() <= MAX_STEP)?;
            let unsafe_distances = pair.accesses.iter().map(|&[one, other]| {
                // How many iterations after `other` the access `one` may come, and still run before it.
                let far = i64::from(lanes) - 1;
                let (least, most) = match freedom {
                    Freedom::Any => (-far, far),
                    Freedom::InOrder if one < other => (1, far),
                    Freedom::InOrder => (-far, -1),
                };
                let (one, other) = (extent(kernel, one), extent(kernel, other));
                let (near, far) = ((step * least).min(step * most), (step * least).max(step * most));
                (near + one.0 - other.1 + 1, far + one.1 - other.0 - 1)
            });
            let (low, high) = unsafe_distances.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
            let distance: Expr = &(&second.start - &first.start) + -low;
            Some(vec![Predicate::Compare(Comparison::new(distance, IntPredicate::Ugt, high - low))])
        };
        self.checked.iter().flat_map(|pair| check(pair).unwrap_or_else(|| pair.ranges_apart.clone())).collect()
    }
}

/// The bytes that an affine access touches, from its stream.
fn extent(kernel: &Kernel, access: Id) -> (i64, i64) {
    let offset = kernel.sequence(access).expect("only affine accesses are checked").offset;
    (offset, offset + kernel[access].ty.bytes() as i64)
}
