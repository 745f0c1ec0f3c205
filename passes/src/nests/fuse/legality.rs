//! Finds the shifts and checks under which loops can be fused.
//!
//! The dependence analysis compares iterations of one loop. So the bodies are put into a trial loop, unshifted and
//! as long as the longest, where the distance of each dependence says how far the later body must trail.

use super::{MAX_CHECKS, MAX_SHIFT, Member};
use crate::Context;
use crate::analysis::dependence::{Dependence, Nest, Relation};
use crate::analysis::scev::{Atom, Expr, Scev};
use crate::loops::site::{Verdict, require};
use crate::nests::checks::Checks;
use crate::nests::pieces::{Assembled, Piece, assemble};
use crate::nests::traffic::is_short_recurrence;
use crate::nests::tree::with_nested_ops;
use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Builder, Function, Op, Opcode};
use rustc_hash::FxHashMap;

/// A vector load that overlaps a recent store in part waits for it. After this many iterations that is over.
const STORE_LAG: i64 = 256;
/// A loop must be this many lags long for one to be worth its peeled ends.
const MIN_LAGS: f64 = 32.0;

/// An operation of a member, with that member's position.
pub(super) type Original = (usize, Op);

/// How the first few members are fused.
pub(super) struct Plan {
    /// For each, the iterations by which it trails. The least is zero.
    pub(super) shifts: Vec<i64>,
    pub(super) checks: Checks,
    /// Loads, each with the earlier load or store that has its value.
    pub(super) forwarded: Vec<[Original; 2]>,
    /// Whether no iteration of the fused loop touches what another writes.
    pub(super) is_independent: bool,
}

pub(super) fn plan(func: &mut Function, cx: &Context<'_>, members: &[Member]) -> Verdict<Plan> {
    let first = members[0].lp.op;
    let mut longest = func.operand(first, 1);
    for member in members.iter().filter(|member| member.count != members[0].count) {
        let count = func.operand(member.lp.op, 1);
        longest = Builder::before(func, first).binary(Opcode::SMax, longest, count);
    }
    let pieces: Vec<Piece> = members.iter().map(|member| Piece::whole(func, member.lp)).collect();
    let trial = assemble(func, first, longest, &pieces);
    let plan = analyse(func, cx, members, &trial);
    func.erase_op(trial.lp.op);
    plan
}

fn analyse(func: &Function, cx: &Context<'_>, members: &[Member], trial: &Assembled) -> Verdict<Plan> {
    let dominators = Dominators::new(func);
    let loops = Loops::new(func, &dominators);
    let lp = loops.headed_by(trial.lp.body).expect("a `for` is a loop");
    let scev = Scev::new(func, &loops, &dominators, lp);
    let nest = Nest::new(&scev, cx.symbols)?.untyped();
    let mut originals = FxHashMap::default();
    for (position, (member, copy)) in members.iter().zip(&trial.copies).enumerate() {
        originals.extend(with_nested_ops(func, member.lp.op).into_iter().map(|op| (copy.op(op), (position, op))));
    }
    let originals = nest.accesses().iter().map(|access| originals[&access.op]).collect();
    let mut search = Search { func, cx, members, lp, dependences: nest.dependences(), nest, originals };

    let (mut shifts, mut checks) = (vec![0], Checks::default());
    while shifts.len() < members.len() {
        match search.join(&shifts, checks.clone()) {
            Ok((shift, more)) => {
                shifts.push(shift);
                checks = more;
            }
            Err(reason) if shifts.len() == 1 => return Err(reason),
            Err(_) => break,
        }
    }
    let least = shifts.iter().copied().fold(0, i64::min);
    shifts.iter_mut().for_each(|shift| *shift -= least);
    search.dependences.retain(|dependence| {
        let is_excluded = dependence.independent_if.as_ref().is_some_and(|predicates| checks.imply(predicates));
        !is_excluded && search.originals[dependence.accesses[1]].0 < shifts.len()
    });
    let is_aligned = |dependence: &Dependence| {
        let [earlier, later] = search.members_of(dependence);
        let narrowed = dependence.narrowed_if.as_ref().filter(|(predicates, _)| checks.imply(predicates));
        narrowed.map_or(&dependence.relation, |narrowed| &narrowed.1).distance(0)
            == Some(shifts[earlier] - shifts[later])
    };
    let is_independent = search.dependences.iter().all(is_aligned);
    Ok(Plan { forwarded: search.forwarded(&shifts), shifts, checks, is_independent })
}

struct Search<'a, 'c> {
    func: &'a Function,
    cx: &'a Context<'c>,
    members: &'a [Member],
    lp: Loop,
    nest: Nest<'a>,
    dependences: Vec<Dependence>,
    /// One for each access.
    originals: Vec<Original>,
}

impl Search<'_, '_> {
    fn members_of(&self, dependence: &Dependence) -> [usize; 2] {
        dependence.accesses.map(|access| self.originals[access].0)
    }

    fn suits_vectors(&self, member: usize) -> bool {
        let is_own_recurrence =
            |dependence| self.members_of(dependence) == [member; 2] && is_short_recurrence(dependence);
        self.members[member].lanes.is_some() && !self.dependences.iter().any(is_own_recurrence)
    }

    /// Whether the members up to `last` take no longer as one scalar loop, which does their work while a recurrence waits.
    fn hides_behind_latency(&self, last: usize) -> bool {
        let members = &self.members[..=last];
        let alone = |(position, member): (usize, &Member)| match member.lanes.filter(|_| self.suits_vectors(position)) {
            Some(lanes) => member.cycles / lanes,
            None => member.cycles.max(member.latency),
        };
        let work: f64 = members.iter().map(|member| member.cycles).sum();
        members.iter().map(|member| member.latency).fold(work, f64::max) <= members.iter().enumerate().map(alone).sum()
    }

    /// Whether the accesses walk through one array at different speeds, so that their ranges will hardly be apart.
    fn crosses(&self, dependence: &Dependence) -> bool {
        let walk = |access: usize| {
            let address = &self.nest.accesses()[access].reference.as_ref()?.address;
            Some((address.base_pointer(self.func)?, address.split(&Atom::Iteration(self.lp)).1))
        };
        let [first, second] = dependence.accesses.map(walk);
        first.zip(second).is_some_and(|(first, second)| first.0 == second.0 && first.1 != second.1)
    }

    /// The shift of the member after those that have `shifts`, and the checks that all then need.
    fn join(&self, shifts: &[i64], mut checks: Checks) -> Verdict<(i64, Checks)> {
        let (next, most) = (shifts.len(), self.cx.param(&MAX_SHIFT) as i64);
        let is_bounded = |relation: &Relation| relation.distances[0].0 >= -most;
        // For each dependence the least shift that keeps it, the shift at which it is longest, and whether a value flows.
        let mut demands = Vec::new();
        for dependence in &self.dependences {
            let [earlier, later] = self.members_of(dependence);
            if later != next || earlier == next {
                continue;
            }
            let relation = match (&dependence.narrowed_if, &dependence.independent_if) {
                _ if is_bounded(&dependence.relation) && dependence.relation.distance(0).is_some() => {
                    &dependence.relation
                }
                (Some((predicates, narrowed)), _) if is_bounded(narrowed) => {
                    checks.add(predicates);
                    narrowed
                }
                (_, Some(predicates)) if self.cx.is_forced() || !self.crosses(dependence) => {
                    checks.add(predicates);
                    continue;
                }
                _ if is_bounded(&dependence.relation) => &dependence.relation,
                _ => return Err("the next loop may touch what this one touches many iterations later".into()),
            };
            let [writes, too] = dependence.accesses.map(|access| self.nest.accesses()[access].writes);
            let (shortest, longest) = relation.distances[0];
            demands.push((
                shifts[earlier].saturating_sub(shortest),
                shifts[earlier].saturating_sub(longest),
                writes && !too,
            ));
        }
        require(checks.pairs() <= self.cx.param(&MAX_CHECKS), "it needs more checks than max-fuse-alias-checks")?;
        // A shift below zero lines up a loop that starts further into the arrays.
        let shift = demands.iter().map(|demand| demand.0).max().filter(|&shift| shift >= -most).unwrap_or(0);
        if self.cx.is_forced() {
            return Ok((shift, checks));
        }
        let (member, suits_vectors) = (&self.members[next], (0..=next).all(|member| self.suits_vectors(member)));
        let loses_vectors = !suits_vectors && (0..=next).any(|member| self.suits_vectors(member));
        require(
            !loses_vectors || self.hides_behind_latency(next),
            "only one of it and the next loop can be vectorized",
        )?;
        let stalls =
            |&(least, longest, flows): &(i64, i64, bool)| flows && longest < shift && least > shift - STORE_LAG;
        if suits_vectors && demands.iter().any(stalls) {
            let is_long = member.is_measured && member.mean >= MIN_LAGS * STORE_LAG as f64;
            require(is_long, "the next loop would wait for the vectors that this one has just stored")?;
            return Ok((shift + STORE_LAG, checks));
        }
        require(
            shift == 0 || member.is_measured,
            "the next loop must be shifted, and no profile says that it is long",
        )?;
        Ok((shift, checks))
    }

    /// The loads that repeat an access of the same fused iteration, with nothing in between that may write there.
    fn forwarded(&self, shifts: &[i64]) -> Vec<[Original; 2]> {
        let (func, accesses, iteration) = (self.func, self.nest.accesses(), Atom::Iteration(self.lp));
        let place = |access: usize| {
            let (member, op) = self.originals[access];
            (func.block_of(op) == self.members[member].lp.body).then_some(())?;
            let own = &Expr::from(iteration.clone()) + -*shifts.get(member)?;
            let address = &accesses[access].reference.as_ref()?.address;
            Some((address.substitute(&|atom| (*atom == iteration).then(|| own.clone())), func.accessed(op)?.1))
        };
        let places: Vec<_> = (0..accesses.len()).map(place).collect();
        let mut forwarded: Vec<[Original; 2]> = Vec::new();
        for load in (0..accesses.len()).filter(|&access| !accesses[access].writes && places[access].is_some()) {
            let is_gone = |access: usize| forwarded.iter().any(|pair| pair[0] == self.originals[access]);
            let has_value = |access: usize| places[access] == places[load] && !is_gone(access);
            let disturbs = |access| self.dependences.iter().any(|dependence| dependence.accesses == [access, load]);
            let source = (0..load).rev().find(|&access| has_value(access) || disturbs(access));
            let source = source.filter(|&access| has_value(access));
            forwarded.extend(source.map(|source| [self.originals[load], self.originals[source]]));
        }
        forwarded
    }
}
