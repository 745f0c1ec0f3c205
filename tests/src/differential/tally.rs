//! How often each transform fires. One that never does is not tested.

use hopt_passes::{PASSES, Pipeline, RemarkKind, Report};
use std::collections::BTreeMap;
use std::fmt;

/// Of how many pipelines a pass was part, and in how many it remarked that it had acted.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    ran: u64,
    fired: u64,
}

/// What the passes did to some programs.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    programs: u64,
    passes: BTreeMap<&'static str, Counts>,
}

impl Tally {
    pub(super) fn of_one_program() -> Self {
        Self { programs: 1, passes: BTreeMap::new() }
    }

    pub(super) fn record(&mut self, pipeline: &Pipeline, report: &Report) {
        for name in PASSES.iter().map(|pass| pass.name).filter(|&name| pipeline.passes().any(|pass| pass.name == name))
        {
            let fired = report.remarks.iter().any(|remark| (remark.pass, remark.kind) == (name, RemarkKind::Applied));
            self.count(name, Counts { ran: 1, fired: fired.into() });
        }
    }

    fn count(&mut self, name: &'static str, more: Counts) {
        let counts = self.passes.entry(name).or_default();
        counts.ran += more.ran;
        counts.fired += more.fired;
    }

    /// Adds what `other` has counted.
    pub fn add(&mut self, other: Self) {
        self.programs += other.programs;
        other.passes.into_iter().for_each(|(name, counts)| self.count(name, counts));
    }

    /// The optimizations that fired in fewer than `times` pipelines.
    pub fn fired_less_than(&self, times: u64) -> Vec<&'static str> {
        self.optimizations().filter(|(_, counts)| counts.fired < times).map(|(name, _)| name).collect()
    }

    fn optimizations(&self) -> impl Iterator<Item = (&'static str, Counts)> {
        let counts = |name| self.passes.get(name).copied().unwrap_or_default();
        PASSES.iter().filter(|pass| pass.optimizes).map(move |pass| (pass.name, counts(pass.name)))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<16} {:>8} {:>8}", "pass", "ran", "fired")?;
        for (name, Counts { ran, fired }) in self.optimizations() {
            writeln!(f, "{name:<16} {ran:>8} {fired:>8}")?;
        }
        write!(f, "{} programs agree", self.programs)
    }
}
