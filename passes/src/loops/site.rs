//! The driver that hands a transform one loop at a time.
//!
//! Analyses are computed once for a whole round, so that the work stays linear in the number of
//! loops. That rests on a rule for transforms: the preheader stays the first block of whatever the
//! loop becomes, its exit blocks stay the last, the function stays in loop-closed form, and no
//! block is erased. What is known of the other loops then remains true. The loops inside and around
//! a changed one wait for the next round.

use super::form;
use crate::Context;
use crate::analysis::scev::Scev;
use hopt_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use hopt_ir::{Block, Edge, Entity, Function, InsertPoint, LoopHints, Op, Value};
use std::borrow::Cow;
use std::cell::Cell;

/// Loops nested deeper than this are left alone. It bounds the rounds as well.
const MAX_DEPTH: u32 = 24;
/// For this many rounds, a transform that looks outward waits until its whole nest is analysed afresh.
const PATIENT_ROUNDS: u32 = 8;

/// Why a transform leaves a loop alone. It becomes the remark.
#[derive(Clone, Debug)]
pub(crate) struct Declined(Option<Cow<'static, str>>);

impl Declined {
    /// The loop has nothing of what the pass looks for, which is worth no remark.
    pub(crate) const SILENTLY: Self = Self(None);

    pub(crate) fn reason(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl From<&'static str> for Declined {
    fn from(reason: &'static str) -> Self {
        Self(Some(reason.into()))
    }
}

impl From<String> for Declined {
    fn from(reason: String) -> Self {
        Self(Some(reason.into()))
    }
}

/// The result of one step of a transform.
pub(crate) type Verdict<T = ()> = Result<T, Declined>;

/// Declines with `reason` unless `condition` holds.
pub(crate) fn require(condition: bool, reason: &'static str) -> Verdict {
    if condition { Ok(()) } else { Err(reason.into()) }
}

/// Lists what was done, each a verb, a number and a noun, or declines silently if all the numbers are zero.
pub(crate) fn summarize(done: &[(&str, usize, &str)]) -> Verdict<String> {
    let phrase = |&(verb, number, noun): &_| format!("{verb} {number} {noun}{}", if number == 1 { "" } else { "s" });
    let phrases: Vec<String> = done.iter().filter(|entry| entry.1 != 0).map(phrase).collect();
    if phrases.is_empty() { Err(Declined::SILENTLY) } else { Ok(phrases.join(", ")) }
}

/// The order in which loops are visited. Loops that a transform creates are not visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    InnerFirst,
    OuterFirst,
    /// Inner loops first, for a transform that may hoist a guard out of the loops around them.
    InnerFirstLookingOut,
}

/// One loop in canonical form, with the analyses from before the transform began.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) lp: Loop,
    pub(crate) header: Block,
    pub(crate) loops: &'a Loops,
    pub(crate) dominators: &'a Dominators,
    pub(crate) frequencies: &'a Frequencies,
    stale: &'a [Cell<bool>],
}

impl<'a> Site<'a> {
    /// For another driver. `stale` has a cell for each loop.
    pub(crate) fn new(
        lp: Loop,
        loops: &'a Loops,
        dominators: &'a Dominators,
        frequencies: &'a Frequencies,
        stale: &'a [Cell<bool>],
    ) -> Self {
        Self { lp, header: loops.header(lp), loops, dominators, frequencies, stale }
    }

    /// The loop directly around this one, unless something in it has changed in this round.
    pub(crate) fn parent(&self) -> Option<Self> {
        self.loops.parent(self.lp).filter(|lp| !self.stale[lp.index()].get()).map(|lp| self.at(lp))
    }

    /// The site of a loop inside this one, or of one that [`Self::parent`] has given.
    pub(crate) fn at(&self, lp: Loop) -> Self {
        Self { lp, header: self.loops.header(lp), ..*self }
    }

    /// Tells the driver that the control flow of this loop changes. It notices that itself for the visited loop.
    pub(crate) fn mark_changed(&self) {
        let inside =
            (self.lp.index()..self.stale.len()).take_while(|&index| self.loops.encloses(self.lp, Loop::new(index)));
        let around = self.loops.ancestors(self.lp).map(Loop::index);
        inside.chain(around).for_each(|index| self.stale[index].set(true));
    }

    /// The header first, and each block after its dominators.
    pub(crate) fn blocks(&self) -> &'a [Block] {
        self.loops.blocks(self.lp)
    }

    /// A snapshot of the operations in [`Self::blocks`].
    pub(crate) fn ops(&self, func: &Function) -> Vec<Op> {
        self.loops.ops(func, self.lp).collect()
    }

    pub(crate) fn contains(&self, block: Block) -> bool {
        self.loops.contains(self.lp, block)
    }

    /// Whether `value` is defined outside the loop.
    pub(crate) fn is_invariant(&self, func: &Function, value: Value) -> bool {
        self.loops.is_invariant(func, self.lp, value)
    }

    /// Whether `value` is invariant and not a constant, which costs the loop nothing where it is.
    pub(crate) fn is_invariant_variable(&self, func: &Function, value: Value) -> bool {
        self.is_invariant(func, value) && func.as_constant(value).is_none()
    }

    /// A snapshot of the operations that are in no inner loop.
    pub(crate) fn own_ops(&self, func: &Function) -> Vec<Op> {
        let own = self.blocks().iter().filter(|&&block| self.loops.loop_of(block) == Some(self.lp));
        own.flat_map(|&block| func.ops(block)).collect()
    }

    pub(crate) fn is_innermost(&self) -> bool {
        self.loops.is_innermost(self.lp)
    }

    pub(crate) fn entry_edge(&self, func: &Function) -> Edge {
        self.loops.entry_edge(func, self.lp).expect("a canonical loop has a preheader")
    }

    pub(crate) fn back_edge(&self, func: &Function) -> Edge {
        self.loops.back_edge(func, self.lp).expect("a canonical loop has one back edge")
    }

    pub(crate) fn preheader(&self, func: &Function) -> Block {
        func.source(self.entry_edge(func))
    }

    pub(crate) fn latch(&self, func: &Function) -> Block {
        func.source(self.back_edge(func))
    }

    /// The end of the preheader.
    pub(crate) fn before(&self, func: &Function) -> InsertPoint {
        InsertPoint::Before(self.entry_edge(func).op)
    }

    pub(crate) fn exit_edges(&self, func: &Function) -> Vec<Edge> {
        self.loops.exit_edges(func, self.lp).collect()
    }

    /// The only exit, if it is the latch's: the shape of a rotated loop without a `break`.
    pub(crate) fn bottom_exit(&self, func: &Function) -> Option<Edge> {
        self.loops.exit_edge(func, self.lp).filter(|exit| exit.op == self.back_edge(func).op)
    }

    pub(crate) fn hints(&self, func: &Function) -> LoopHints {
        func.loop_attrs(self.header).map_or(LoopHints::NONE, |attrs| attrs.hints)
    }

    /// Scalar evolution with this loop as its scope.
    pub(crate) fn scev<'f>(&self, func: &'f Function) -> Scev<'f>
    where
        'a: 'f,
    {
        Scev::new(func, self.loops, self.dominators, self.lp)
    }

    /// How often the loop is entered in one call of the function.
    pub(crate) fn entries(&self) -> f64 {
        self.frequencies.block(self.header) / self.frequencies.iterations(self.lp)
    }

    /// How often `block` runs for each run of the header.
    pub(crate) fn share_of(&self, block: Block) -> f64 {
        self.frequencies.block(block) / self.frequencies.block(self.header).max(f64::MIN_POSITIVE)
    }
}

/// Runs `transform` on every loop. What it returns, what it did or why it did not, becomes a remark.
pub(crate) fn for_each_loop(
    func: &mut Function,
    cx: &mut Context<'_>,
    order: Order,
    mut transform: impl FnMut(&mut Function, Site<'_>, &Context<'_>) -> Verdict<String>,
) {
    let loops = cx.loops(func);
    let mut pending: Vec<Block> = match order {
        Order::OuterFirst => loops.iter().collect::<Vec<_>>(),
        _ => inner_first(&loops),
    }
    .into_iter()
    .filter(|&lp| loops.depth(lp) <= MAX_DEPTH)
    .map(|lp| loops.header(lp))
    .collect();

    for round in 0..PATIENT_ROUNDS + 2 * MAX_DEPTH {
        if pending.is_empty() {
            break;
        }
        form::canonicalize(func, cx);
        let (loops, dominators, frequencies) = (cx.loops(func), cx.dominators(func), cx.frequencies(func));
        let stale = vec![Cell::new(false); loops.iter().len()];
        let mut waiting = vec![false; stale.len()];
        let start = func.revision().control_flow;
        pending.retain(|&header| {
            let Some(lp) = loops.headed_by(header) else { return false };
            let is_patient = order == Order::InnerFirstLookingOut && round < PATIENT_ROUNDS;
            let watched = loops.ancestors(lp).take(if is_patient { usize::MAX } else { 1 }).last().unwrap_or(lp);
            if stale[watched.index()].get() || waiting[lp.index()] {
                loops.ancestors(lp).filter(|_| order != Order::OuterFirst).for_each(|lp| waiting[lp.index()] = true);
                return true;
            }
            let site =
                Site { lp, header, loops: &loops, dominators: &dominators, frequencies: &frequencies, stale: &stale };
            let (loc, before) = (loops.loc(func, lp), func.revision().control_flow);
            match transform(func, site, cx) {
                Ok(done) => cx.applied(func, loc, done),
                Err(declined) => declined.reason().into_iter().for_each(|reason| cx.declined(func, loc, reason)),
            }
            if func.revision().control_flow != before {
                site.mark_changed();
            }
            false
        });
        if func.revision().control_flow != start {
            func.remove_unreachable_blocks();
            pending.retain(|&header| func.is_block_live(header));
        }
    }
}

/// Every loop after those inside it, and siblings in program order.
fn inner_first(loops: &Loops) -> Vec<Loop> {
    let (mut order, mut open) = (Vec::new(), Vec::<Loop>::new());
    for lp in loops.iter() {
        while let Some(finished) = open.pop_if(|outer| !loops.encloses(*outer, lp)) {
            order.push(finished);
        }
        open.push(lp);
    }
    order.extend(open.into_iter().rev());
    order
}
