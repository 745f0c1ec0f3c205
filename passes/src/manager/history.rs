//! Which clean-ups one function can do without.
//!
//! A clean-up is skipped if the function is just as it left it. It is also skipped if no pass but other clean-ups has
//! changed the function since, until one of the current row of clean-ups changes something. Putting loops into their
//! canonical form does not count as a change. So a function that the loop passes leave alone keeps that form, and its
//! analyses, from one of them to the next.

use super::pipeline::Step;
use hopt_ir::Revision;

/// What the manager does about a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Skip,
    Run,
    /// It runs only because no loop pass follows that has a use for the canonical form.
    UndoLoopForm,
}

/// The latest run of one clean-up.
struct Run<'a> {
    step: &'a Step,
    end: Revision,
    transforms: usize,
}

/// What has been done to one function by consecutive function passes.
#[derive(Default)]
pub(super) struct History<'a> {
    runs: Vec<Run<'a>>,
    /// How many passes other than clean-ups have changed it.
    transforms: usize,
    /// Whether a clean-up has changed it since the last other pass.
    is_unsettled: bool,
}

impl<'a> History<'a> {
    fn position(&self, step: &Step) -> Option<usize> {
        self.runs.iter().position(|run| run.step.pass.name == step.pass.name && run.step.params == step.params)
    }

    /// The revision at which the same clean-up last ended.
    pub(super) fn last_run(&self, step: &Step) -> Option<Revision> {
        self.position(step).map(|position| self.runs[position].end)
    }

    /// Whether `step`, with `later` still to come, has anything to do on the function at revision `now`.
    pub(super) fn need(&self, step: &Step, later: &[Step], now: Revision) -> Need {
        let Some(run) = self.position(step).map(|position| &self.runs[position]) else { return Need::Run };
        let form_is_wanted = || later.iter().find(|step| !step.pass.is_cleanup).is_some_and(|step| step.pass.on_loops);
        if run.end == now {
            Need::Skip
        } else if self.is_unsettled || run.transforms != self.transforms {
            Need::Run
        } else if step.pass.undoes_loop_form && !form_is_wanted() {
            Need::UndoLoopForm
        } else {
            Need::Skip
        }
    }

    /// Notes that `step` has run, up to revision `end`.
    pub(super) fn record(&mut self, step: &'a Step, has_changed: bool, end: Revision) {
        if !step.pass.is_cleanup {
            self.transforms += usize::from(has_changed);
            self.is_unsettled = false;
            return;
        }
        self.is_unsettled |= has_changed;
        let run = Run { step, end, transforms: self.transforms };
        match self.position(step) {
            Some(position) => self.runs[position] = run,
            None => self.runs.push(run),
        }
    }
}
