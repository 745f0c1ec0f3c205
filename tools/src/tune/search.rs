//! The search: hill climbing, in which each candidate races the best program so far.
//!
//! A race ends as soon as it is lost, so most of the time goes to candidates that may win. The best of many races
//! owes something to luck. So it must beat the original once more, in runs that played no part in choosing it.

use super::{Change, Comparison, Tuning};
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

/// By luck alone, one candidate in 16 wins six of seven pairs, and one in 170 ten of eleven.
const RACE_PAIRS: usize = 7;
const FINAL_PAIRS: usize = 11;
/// The runs that show how long the original takes, and that it does the same each time.
const FIRST_RUNS: usize = 3;

/// Where candidates are built and timed.
pub trait Bench {
    /// A built program. Equal ones have the same code, and are timed only once.
    type Program: Clone + Eq + Hash;

    /// The time since work began.
    fn now(&self) -> Duration;

    /// Builds the program with `tuning`.
    fn build(&mut self, tuning: &Tuning) -> Result<Self::Program, Fault>;

    /// Runs `program`, checks that it does what the first did, and returns its time.
    fn run(&mut self, program: &Self::Program) -> Result<Duration, Fault>;

    /// Hears how the search goes.
    fn observe(&mut self, _event: Event<'_>) {}
}

/// Why a candidate has no time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It could not be built, for this reason.
    Unbuilt(String),
    /// It crashed, in this way.
    Crashed(String),
    /// It had not ended after this long.
    Hung(Duration),
    /// Its output or its exit status is not the original's.
    WrongOutput,
    /// The user asked to stop.
    Interrupted,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unbuilt(reason) => write!(f, "cannot be built: {reason}"),
            Self::Crashed(how) => write!(f, "crashed: {how}"),
            Self::Hung(limit) => write!(f, "did not end within {limit:.1?}"),
            Self::WrongOutput => f.write_str("gave another output or exit status than the first run"),
            Self::Interrupted => f.write_str("was interrupted"),
        }
    }
}

/// A step of the search.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'s> {
    /// This change is tried on top of the best tuning so far.
    Trying(Change),
    /// It won its race.
    Accepted(Change, &'s Comparison),
    /// This candidate is broken, and is passed over.
    Failed(&'s Tuning, &'s Fault),
    /// The best tuning races the original.
    Confirming,
}

/// When to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The time for everything, by the clock of the bench.
    pub budget: Duration,
    /// The most candidates to build.
    pub candidates: usize,
}

impl Limits {
    /// Any number of candidates within `budget`.
    pub fn new(budget: Duration) -> Self {
        Self { budget, candidates: usize::MAX }
    }
}

/// What a search found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The best tuning. It has no changes unless they gain more than the noise.
    pub tuning: Tuning,
    /// The last race, between the original and the best candidate, if there was one.
    pub comparison: Option<Comparison>,
    /// How many candidates were tried.
    pub tried: usize,
    /// How many of them had code of their own, and were run.
    pub timed: usize,
    /// The candidates that were broken.
    pub failures: Vec<(Tuning, Fault)>,
    /// The time that it takes to try one candidate and confirm it.
    pub least_budget: Duration,
    /// Whether no change is left that could help.
    pub is_exhausted: bool,
    /// Whether the user stopped the search. The tuning is then the best so far, unconfirmed.
    pub is_interrupted: bool,
}

/// Looks among `changes` for those that make the program faster. It fails only if the `original` does.
pub fn search<B: Bench>(
    bench: &mut B,
    original: B::Program,
    changes: &[Change],
    limits: Limits,
) -> Result<Outcome, Fault> {
    let build_time = bench.now();
    let mut times = (0..FIRST_RUNS).map(|_| bench.run(&original)).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    let pair_time = 2 * times[FIRST_RUNS / 2];
    let reserve = build_time + pair_time * (RACE_PAIRS + FINAL_PAIRS) as u32;
    let outcome = Outcome { least_budget: bench.now() + reserve, ..Outcome::default() };
    let seen = HashSet::from([original.clone()]);
    let mut search = Search { bench, limits, reserve, seen, best: original.clone(), outcome };
    match search.climb(changes).and_then(|()| search.confirm(&original)) {
        Ok(()) => {}
        Err(Fault::Interrupted) => search.outcome.is_interrupted = true,
        Err(fault) => return Err(fault),
    }
    Ok(search.outcome)
}

struct Search<'b, B: Bench> {
    bench: &'b mut B,
    limits: Limits,
    /// The time for one more candidate and for the last race.
    reserve: Duration,
    seen: HashSet<B::Program>,
    /// What `outcome.tuning` builds.
    best: B::Program,
    outcome: Outcome,
}

impl<B: Bench> Search<'_, B> {
    /// Goes round the changes until all have been tried since the last that was accepted.
    fn climb(&mut self, changes: &[Change]) -> Result<(), Fault> {
        let (mut untried, mut broken) = (changes.len(), Vec::new());
        for &change in changes.iter().cycle() {
            if untried == 0 {
                break;
            }
            untried -= 1;
            if self.outcome.tuning.changes.contains(&change) || broken.contains(&change) {
                continue;
            }
            if self.outcome.tried >= self.limits.candidates || self.bench.now() + self.reserve > self.limits.budget {
                return Ok(());
            }
            let mut candidate = self.outcome.tuning.clone();
            candidate.add(change);
            self.bench.observe(Event::Trying(change));
            match self.challenge(&candidate) {
                Ok(None) => {}
                Ok(Some((program, comparison))) => {
                    self.bench.observe(Event::Accepted(change, &comparison));
                    (self.best, self.outcome.tuning, untried) = (program, candidate, changes.len());
                }
                Err(fault) => {
                    self.report(candidate, fault)?;
                    broken.push(change);
                }
            }
        }
        self.outcome.is_exhausted = true;
        Ok(())
    }

    /// The program of `candidate`, if it beats the best so far.
    fn challenge(&mut self, candidate: &Tuning) -> Result<Option<(B::Program, Comparison)>, Fault> {
        self.outcome.tried += 1;
        let program = self.bench.build(candidate)?;
        if !self.seen.insert(program.clone()) {
            return Ok(None);
        }
        self.outcome.timed += 1;
        let comparison = race(self.bench, &self.best, &program, RACE_PAIRS)?;
        Ok(comparison.is_gain().then_some((program, comparison)))
    }

    fn confirm(&mut self, original: &B::Program) -> Result<(), Fault> {
        if self.best == *original {
            return Ok(());
        }
        self.bench.observe(Event::Confirming);
        match race(self.bench, original, &self.best, FINAL_PAIRS) {
            Ok(comparison) => self.outcome.comparison = Some(comparison),
            Err(fault) => self.report(self.outcome.tuning.clone(), fault)?,
        }
        if !self.outcome.comparison.as_ref().is_some_and(Comparison::is_gain) {
            self.outcome.tuning = Tuning::default();
        }
        Ok(())
    }

    fn report(&mut self, candidate: Tuning, fault: Fault) -> Result<(), Fault> {
        if fault == Fault::Interrupted {
            return Err(fault);
        }
        self.bench.observe(Event::Failed(&candidate, &fault));
        self.outcome.failures.push((candidate, fault));
        Ok(())
    }
}

/// Runs both programs up to `pairs` times, each going first in turn.
fn race<B: Bench>(bench: &mut B, old: &B::Program, new: &B::Program, pairs: usize) -> Result<Comparison, Fault> {
    let mut comparison = Comparison::default();
    while comparison.runs() < pairs && comparison.losses() <= Comparison::UPSETS {
        let early = if comparison.runs() % 2 == 0 { Some(bench.run(new)?) } else { None };
        let old_time = bench.run(old)?;
        comparison.add(old_time, early.map_or_else(|| bench.run(new), Ok)?);
    }
    Ok(comparison)
}
