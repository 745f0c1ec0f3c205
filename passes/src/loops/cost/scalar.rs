//! The costs of the plans that use no vectors.

use super::body::frees_outer_loop;
use super::{Counts, MAY_VECTORIZE, Model, Plan, Remainder, Work, entries_sharing};
use crate::loops::guard::Predicate;
use crate::loops::peel::branch_free::Replay;
use crate::loops::peel::{self, max_copies};
use crate::loops::trips::Evidence;
use crate::loops::{unroll, version_hist};
use hopt_ir::LoopHints;

/// Setting up a loop's counter, and falling out of it.
const ENTRY_CYCLES: f64 = 1.0;
/// The part of the mispredictions of random outcomes that the branches within a body are assumed to cause.
const INNER_RANDOMNESS: f64 = 0.25;
/// Peeled exits have an address each, and do not wait for a counter, so they are missed less and recover sooner.
const PEELED_MISSES: f64 = 0.85;
/// What straight-line code costs once the loop around it is vectorized.
const OUTER_VECTORIZED: f64 = 0.4;
/// A count with a smaller share gets no version.
const MIN_VERSIONED_SHARE: f64 = 0.35;
/// What a move between carried values adds to an iteration, even one that waits for a recurrence.
const MOVE_CYCLES: f64 = 0.25;
/// Computing `min(j, count)` for one branch-free copy.
const CLAMP_OPS: f64 = 2.0;

impl Model<'_> {
    /// The cycles of `bodies` bodies with `control` more operations, which take `taken` more branches.
    fn bodies(&self, bodies: u64, control: f64, taken: f64) -> f64 {
        let (body, bodies) = (&self.body, bodies as f64);
        let issue = (body.work * bodies + Work::plain(control)).cycles(self.costs);
        issue.max(self.costs.taken_branch * (taken + body.taken_branches * bodies))
            + INNER_RANDOMNESS * self.costs.branch_miss * body.misses * bodies
    }

    /// The operations that `tests` tests of the count take. Other tests are part of the body's work.
    fn count_tests(&self, tests: u64) -> f64 {
        if self.counted.is_some() { tests as f64 } else { 0.0 }
    }

    /// The cycles of an iteration that runs `bodies` bodies and steps a counter.
    fn iteration(&self, bodies: u64, keeps_exits: bool) -> f64 {
        self.bodies(bodies, 1.0 + self.count_tests(if keeps_exits { bodies } else { 1 }), 1.0)
    }

    /// The cycles of one body in a row of copies that keep their exits.
    fn peeled_body(&self) -> f64 {
        self.bodies(1, self.count_tests(1), 0.5)
    }

    /// The cycles of the loop as it is.
    pub(crate) fn plain_loop(&self, counts: &Counts) -> f64 {
        self.plain_run(counts) + self.miss * counts.exit_misses()
    }

    /// The same, without the mispredictions of its exit.
    pub(crate) fn plain_run(&self, counts: &Counts) -> f64 {
        let iteration = self.iteration(1, true);
        counts.expect(|bodies| {
            ENTRY_CYCLES + self.body.bound_by_latency(bodies, bodies as f64 * iteration) + self.moves(bodies)
        })
    }

    fn moves(&self, iterations: u64) -> f64 {
        MOVE_CYCLES * self.body.moves * iterations as f64
    }

    fn forbids_copies(&self) -> bool {
        self.site.hints(self.func).contains(LoopHints::NO_UNROLL)
    }

    pub(super) fn unrolled_loops(&self, counts: &Counts) -> Vec<(Plan, f64)> {
        let fits = |&factor: &u64| {
            factor <= self.cx.param(&unroll::MAX_FACTOR).min(self.max_bodies)
                && (factor as f64 * self.body.size <= self.cx.param(&unroll::MAX_UNROLLED_SIZE) as f64
                    || (factor <= 3 && self.cx.is_forced()))
        };
        // An odd factor needs a division, unless the count is a constant.
        let odd = Some(3).filter(|_| self.evidence == Evidence::Proved || self.cx.is_forced());
        let factors = [2, 4, 8, 16].into_iter().chain(odd).filter(fits).filter(|_| !self.forbids_copies());
        let forms = match self.counted {
            Some(_) => &[Remainder::Loop, Remainder::Copies, Remainder::Exits][..],
            None => &[Remainder::Exits],
        };
        let plans = factors.flat_map(|factor| forms.iter().map(move |&remainder| (factor, remainder)));
        plans
            .map(|(factor, remainder)| (Plan::Unroll { factor, remainder }, self.unrolled(counts, factor, remainder)))
            .collect()
    }

    fn unrolled(&self, counts: &Counts, factor: u64, remainder: Remainder) -> f64 {
        let iteration = self.iteration(factor, remainder == Remainder::Exits);
        // Copies that few entries run have to save that much more when they do.
        let with_remainder = counts.split(|bodies| bodies % factor != 0).0.share();
        let dilution = (counts.share() / with_remainder.max(f64::MIN_POSITIVE)).clamp(1.0, 16.0) as u64;
        let (left_over, entry, copies) = match remainder {
            Remainder::Exits => (iteration / factor as f64, ENTRY_CYCLES + 0.5, factor - 1),
            Remainder::Loop => (self.iteration(1, true), ENTRY_CYCLES + 2.5, factor + 1),
            Remainder::Copies => (self.peeled_body(), ENTRY_CYCLES + 2.0, factor + (factor - 1) * dilution),
        };
        let cycles = |bodies: u64| (bodies / factor) as f64 * iteration + (bodies % factor) as f64 * left_over;
        let misses = match remainder {
            Remainder::Exits => counts.exit_misses(),
            _ => counts.staged_misses(&[counts.map(|bodies| bodies / factor), counts.map(|bodies| bodies % factor)]),
        };
        counts.expect(|bodies| {
            entry + self.body.bound_by_latency(bodies, cycles(bodies)) + self.moves(bodies / factor + bodies % factor)
        }) + self.miss * misses
            + self.code(counts, copies as f64 * self.body.size)
    }

    pub(super) fn versions(&self) -> Vec<(Plan, f64)> {
        let (func, site) = (self.func, self.site);
        let highest = version_hist::max_count(func, site, self.cx).filter(|_| !self.forbids_copies());
        let Some((counted, highest)) = self.counted.as_ref().zip(highest) else { return Vec::new() };
        let sharing = entries_sharing(func, site, &counted.count);
        let version = |(bodies, share): (u64, f64)| {
            let (taken, rest) = self.counts.split(|other| other == bodies);
            let fast = self.straight_line(bodies, share, sharing > 1.0).min(self.vectorized_constant(bodies, share));
            let guard = (1.0 + counted.preconditions.len() as f64) / self.costs.ops_per_cycle / sharing;
            (Plan::Version(bodies), guard + fast + self.rest(&rest) + self.miss * taken.branch_misses(&rest))
        };
        let is_candidate = |&(bodies, share): &(u64, f64)| {
            bodies <= highest + 1 && (share >= MIN_VERSIONED_SHARE || self.cx.is_forced())
        };
        self.counts.seen().filter(is_candidate).map(version).collect()
    }

    /// The cycles of `share` of the entries in `bodies` copies. If `replaces_loop`, the outer loop holds nothing else.
    fn straight_line(&self, bodies: u64, share: f64, replaces_loop: bool) -> f64 {
        let frees_outer = replaces_loop && self.cx.is_on(&MAY_VECTORIZE) && frees_outer_loop(self.func, self.site);
        let cycles = self.body.bound_by_latency(bodies, self.bodies(bodies, 0.0, 0.0));
        share * cycles * if frees_outer { OUTER_VECTORIZED } else { 1.0 }
            + self.instruction * bodies as f64 * self.body.size
    }

    /// The cycles of `share` of the entries in the best vector code for a constant count.
    fn vectorized_constant(&self, bodies: u64, share: f64) -> f64 {
        let counts = Counts::constant(bodies, share);
        self.vectorizer.as_ref().map_or(f64::INFINITY, |vectorizer| vectorizer.constant_cost(self, &counts, bodies))
    }

    /// Whether a loop of exactly `bodies` bodies is better left to the vectorizer than replaced by copies.
    pub(crate) fn prefers_vectors(&self, bodies: u64) -> bool {
        let fills_little = self.vectorizer.as_ref().is_ok_and(|vectorizer| bodies * vectorizer.narrowest_bytes() < 8);
        self.vectorized_constant(bodies, 1.0) < self.straight_line(bodies, 1.0, bodies < 4 || fills_little)
    }

    pub(super) fn peelings(&self) -> Vec<(Plan, f64)> {
        let allowed = if self.forbids_copies() { 0 } else { max_copies(self.func, self.site, self.cx) };
        let body = self.peeled_body();
        let peeling = |copies: u64| {
            let (absorbed, longer) = self.counts.split(|bodies| bodies <= copies);
            let rest = longer.map(|bodies| bodies - copies);
            let run = |bodies: u64| self.costs.taken_branch + self.body.bound_by_latency(bodies, bodies as f64 * body);
            let misses = PEELED_MISSES * (self.counts.exit_misses() - longer.exit_misses());
            let cycles = absorbed.expect(run) + longer.expect(|_| run(copies)) + self.rest(&rest) + self.miss * misses;
            (Plan::Peel(copies), cycles + self.instruction * copies as f64 * self.body.size)
        };
        let absorbs_enough = |&copies: &u64| {
            self.counts.split(|bodies| bodies <= copies).0.share() >= peel::by_histogram::overall_share(self.cx)
        };
        self.counts
            .seen()
            .map(|point| point.0)
            .filter(|&copies| copies <= allowed)
            .filter(absorbs_enough)
            .map(peeling)
            .collect()
    }

    pub(super) fn branch_free_peelings(&self) -> Vec<(Plan, f64)> {
        let Some(replay) = Replay::legal(self.func, self.site, self.cx).ok().filter(|_| !self.forbids_copies()) else {
            return Vec::new();
        };
        // A repeated vector step saves one branch for the work of many lanes.
        if self.site.hints(self.func).contains(LoopHints::VECTORIZED) {
            return Vec::new();
        }
        // Its copies have no branches, so the limit on those does not apply.
        let allowed =
            self.cx.param(&peel::MAX_TIMES).min(self.cx.param(&peel::MAX_SIZE) / (self.body.size as u64).max(1));
        let (tables, checks) =
            (replay.accumulated.len() as f64, replay.checks.iter().map(Predicate::cost).sum::<u32>());
        let peeling = |(least, most): (u64, u64)| {
            let (taken, rest) = self.counts.split(|bodies| (least..=most).contains(&bodies));
            let work = self.body.work * most as f64
                + (Work::plain(CLAMP_OPS) + Work::store() * tables) * (most - least) as f64
                + (Work::load() + Work::store()) * tables
                + Work::plain(2.0 + f64::from(checks));
            let run = self.body.bound_by_latency(most, work.cycles(self.costs));
            let cycles = taken.expect(|_| run) + self.rest(&rest) + self.miss * taken.branch_misses(&rest);
            (Plan::BranchFree { least, most }, cycles + self.instruction * work.ops)
        };
        self.windows().into_iter().filter(|&(least, most)| least < most && most <= allowed).map(peeling).collect()
    }
}
