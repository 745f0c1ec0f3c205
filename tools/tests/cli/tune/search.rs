//! The search, on a machine that is only arithmetic.

use hopt::tune::{Bench, Change, Fault, Limits, Outcome, Tuning, changes_to_try, search};
use hopt_passes::{OptLevel, Params, Pipeline, PipelineOptions};
use std::time::Duration;

const BUILD_TIME: Duration = Duration::from_millis(300);

/// A program is the values of the parameters `a` to `c`; `d` changes no code.
type Program = [u64; 3];

struct Machine {
    clock: Duration,
    random: u64,
    /// Runs take up to this share longer.
    noise: f64,
    seconds: fn(Program, Duration) -> Result<f64, Fault>,
}

impl Bench for Machine {
    type Program = Program;

    fn now(&self) -> Duration {
        self.clock
    }

    fn build(&mut self, tuning: &Tuning) -> Result<Program, Fault> {
        self.clock += BUILD_TIME;
        let value = |name| (1..=9).find(|&value| tuning.changes.contains(&Change::Param(name, value)));
        Ok(["a", "b", "c"].map(|name| value(name).unwrap_or(0)))
    }

    fn run(&mut self, program: &Program) -> Result<Duration, Fault> {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let jitter = 1.0 + self.noise * (self.random >> 40) as f64 / f64::from(1 << 24);
        let took = Duration::from_secs_f64((self.seconds)(*program, self.clock)? * jitter);
        self.clock += took;
        Ok(took)
    }
}

impl Machine {
    fn new(noise: f64, seconds: fn(Program, Duration) -> Result<f64, Fault>) -> Self {
        Self { clock: BUILD_TIME, random: 1, noise, seconds }
    }

    fn search(&mut self, budget: u64) -> Outcome {
        let changes = ["a", "b", "c", "d"].map(|name| (1..=9).map(move |value| Change::Param(name, value)));
        let changes: Vec<_> = changes.into_iter().flatten().collect();
        search(self, [0; 3], &changes, Limits::new(Duration::from_secs(budget))).unwrap()
    }
}

#[test]
fn a_change_that_pays_only_after_another_is_found() {
    let outcome = Machine::new(0.04, |program, _| match program {
        [2, 5, _] => Ok(0.6),
        [_, 5, _] => Ok(0.8),
        _ => Ok(1.0),
    })
    .search(10_000);
    assert_eq!(outcome.tuning.changes, [Change::Param("b", 5), Change::Param("a", 2)]);
    assert!((outcome.comparison.unwrap().gain() - 0.4).abs() < 0.02);
    assert!(outcome.is_exhausted && outcome.timed < outcome.tried, "equal programs are timed once");
}

#[test]
fn noise_and_drift_are_not_gains() {
    for random in 0..100 {
        let noisy = Machine::new(0.3, |_, _| Ok(1.0));
        let warming_up = Machine::new(0.02, |_, now| Ok(1.0 + 20.0 / (10.0 + now.as_secs_f64())));
        for machine in [noisy, warming_up] {
            assert_eq!(Machine { random, ..machine }.search(10_000).tuning, Tuning::default(), "seed {random}");
        }
    }
}

#[test]
fn a_gain_counts_only_above_the_noise() {
    let found = |noise| Machine::new(noise, |[a, ..], _| Ok(if a == 3 { 0.97 } else { 1.0 })).search(10_000).tuning;
    assert_eq!(found(0.005).changes, [Change::Param("a", 3)]);
    assert_eq!(found(0.3).changes, []);
}

#[test]
fn a_winner_that_does_not_win_again_is_dropped() {
    let outcome =
        Machine::new(0.0, |[a, ..], now| Ok(if a == 1 && now.as_secs() < 20 { 0.5 } else { 1.0 })).search(999);
    assert!(outcome.tuning.changes.is_empty() && outcome.comparison.is_some());
}

#[test]
fn the_budget_covers_the_last_race() {
    for budget in [5, 45, 60, 100] {
        let mut machine = Machine::new(0.01, |[a, b, _], _| Ok(1.0 - 0.04 * (a + b) as f64));
        let outcome = machine.search(budget);
        assert!(machine.clock.as_secs() < budget && !outcome.is_exhausted, "{:?} of {budget}", machine.clock);
        assert_eq!(outcome.comparison.is_some(), outcome.least_budget.as_secs() < budget);
    }
}

#[test]
fn faults_are_passed_over_and_an_interrupt_keeps_the_best() {
    let outcome = Machine::new(0.0, |program, _| match program {
        [1, ..] => Err(Fault::WrongOutput),
        [2, ..] => Err(Fault::Hung(Duration::from_secs(5))),
        [_, _, 1] => Err(Fault::Interrupted),
        [_, b, _] => Ok(if b == 4 { 0.5 } else { 1.0 }),
    })
    .search(10_000);
    let faults: Vec<_> = outcome.failures.into_iter().map(|failure| failure.1).collect();
    assert_eq!(faults, [Fault::WrongOutput, Fault::Hung(Duration::from_secs(5))]);
    assert!(outcome.is_interrupted && outcome.tuning.changes == [Change::Param("b", 4)]);
}

#[test]
fn the_passes_that_acted_come_first_and_given_parameters_stay() {
    let mut fixed = Params::default();
    fixed.assign("max-unroll-times=2").unwrap();
    let pipeline = Pipeline::optimization(&PipelineOptions::new(OptLevel::O2));
    let changes = changes_to_try(&pipeline, &fixed, &["vectorize", "unroll"], &["predcom"]);
    let position = |start: &str| changes.iter().position(|change| change.to_string().starts_with(start));
    let order = ["skip unroll", "move unroll before vectorize", "skip predcom", "skip unswitch"].map(position);
    assert!(order[0].is_some() && order.is_sorted(), "{order:?}");
    assert!(position("add prefetch").is_some() && position("param unroll-factor=4").is_some());
    assert_eq!(["param max-unroll-times", "param force", "skip lower-guards"].map(position), [None; 3]);
}
