//! Puts the code of a vector plan in front of the scalar loop, and shares the histogram out between them.

use super::Vectorizer;
use super::plans::NARROW_LANES;
use super::safety::Freedom;
use super::stages::{Form, Frame, Layout, Progress, Stage, VectorPlan};
use super::widen::Inputs;
use crate::analysis::scev::Expander;
use crate::loops::counted::{Bypass, advanced};
use crate::loops::guard::Predicate;
use crate::loops::site::Site;
use crate::loops::trips::{ExitOdds, guess, weigh_open_branch};
use hopt_ir::profile::{ExitTest, Histogram};
use hopt_ir::{Builder, CloneMap, Function, InsertPoint, IntPredicate, LoopHints, Type, Value};

/// The least share of the entries that a plan is taken to get.
const UNSEEN_ODDS: f64 = 1.0 / 64.0;

impl Vectorizer {
    /// What must hold on entry for `plan` to be right, besides the preconditions of the count.
    pub(super) fn checks(&self, plan: &VectorPlan) -> Vec<Predicate> {
        let regroups =
            |stage: &Stage| self.kernel.accesses().any(|(id, _)| self.interleaved_group(id, stage.lanes).is_some());
        let is_free = plan.stages.iter().any(|stage| stage.form == Form::Overlapping || regroups(stage));
        let memory = match self.checks_ranges {
            true => self.safety.range_checks(),
            false => self.safety.distance_checks(
                &self.kernel,
                plan.max_lanes(),
                if is_free { Freedom::Any } else { Freedom::InOrder },
            ),
        };
        [memory, self.limits.clone()].concat()
    }

    /// Generates `plan`. The entries that fail `checks` run in the scalar loop.
    pub(super) fn apply(&self, func: &mut Function, site: Site<'_>, plan: &VectorPlan, checks: &[Predicate]) {
        let (counted, kept) = (&self.counted, u64::from(self.keeps_last));
        let (odds, window) = (ExitOdds::new(func, site), (plan.least + kept, plan.most.saturating_add(kept)));
        let measured = func.loop_attrs(site.header).and_then(|attrs| attrs.trips.clone());
        let all = measured.clone().unwrap_or_else(|| site.trips(func).histogram).bodies(ExitTest::Bottom);
        let expected = site.trips(func).histogram.bodies(ExitTest::Bottom);
        let share = expected.share(window.0..=window.1);
        // Code for counts that training never saw is there for another input, and is laid out for the usual ones.
        let expected = if share > 0.0 { expected } else { guess(u64::MAX).bodies(ExitTest::Bottom) };
        let bypass = Bypass::open(func, site, counted, window, checks, share.max(UNSEEN_ODDS));

        let mut expander = Expander::new(func, InsertPoint::End(bypass.start));
        let streams = self.kernel.streams.iter().map(|stream| {
            let ty = if stream.is_address { Type::PTR } else { Type::I64 };
            (expander.value(&stream.affine.start, ty), expander.int(&stream.affine.step))
        });
        let inputs = Inputs { streams: streams.collect(), is_scratch: false };
        let bodies = match plan.least == plan.most {
            true => expander.builder.int(Type::I64, plan.most as i64),
            false => expander.int(&(&counted.count + (1 - kept as i64))),
        };
        let frame = Frame { vectorizer: self, inputs, bodies, loc: func.loc(counted.exit.op) };
        let scalars = self.kernel.chains.iter().map(|chain| counted.carried[chain.position].0.initial).collect();
        let mut progress = Progress { block: bypass.start, done: func.zero(Type::I64), scalars };

        let is_exact = checks.is_empty() && counted.preconditions.is_empty();
        let settle = |bodies: &Histogram| {
            let trips = bodies.as_counts(ExitTest::Bottom);
            measured.as_ref().map(|_| if is_exact { trips } else { trips.approximate() })
        };
        let mut left = [&all, &expected].map(|bodies| bodies.only(window.0..=window.1).minus(kept));
        for (stage, bounds) in plan.walk() {
            let layout = frame.generate(func, stage, bounds, &mut progress);
            let lanes = u64::from(stage.lanes);
            weigh_stage(func, &layout, &left[1].div(lanes));
            if layout.back.is_some() {
                let mut attrs = func.loop_attrs(site.header).cloned().unwrap_or_default();
                attrs.trips = settle(&left[0].div(lanes));
                attrs.hints |= LoopHints::NO_VECTORIZE | LoopHints::VECTORIZED;
                (attrs.unroll_count, attrs.vector_width, attrs.interleave_count) = (None, None, None);
                *func.loop_attrs_mut(layout.body) = attrs;
            }
            left = left.map(|bodies| bodies.rem(lanes));
        }
        self.finish(func, plan, &bypass, &frame, &progress, left[1].share(0..=0));
        bypass.close(func);

        let mut scalar = all.only(..window.0);
        if window.1 != u64::MAX {
            scalar = scalar.merged(&all.only(window.1 + 1..));
        }
        if !plan.is_complete() || self.keeps_last {
            scalar = scalar.merged(&left[0].plus(kept));
        }
        // With a profile, the counts that a wide loop passes over get a plan of their own.
        let was_trained = measured.as_ref().is_some_and(|trips| trips.entries() != 0);
        let passes_over = was_trained && plan.is_complete() && plan.least >= NARROW_LANES.into();
        let is_settled = (plan.has_loop() && !passes_over) || counted.count.as_constant().is_some();
        let attrs = func.loop_attrs_mut(site.header);
        attrs.trips = settle(&scalar);
        attrs.hints |= if is_settled { LoopHints::REMAINDER | LoopHints::NO_VECTORIZE } else { LoopHints::PEELED };
        odds.fit(func, &CloneMap::default(), site.header);
    }

    /// Leaves the vector code, for the exit if nothing is left and otherwise for the scalar loop.
    fn finish(
        &self,
        func: &mut Function,
        plan: &VectorPlan,
        bypass: &Bypass,
        frame: &Frame<'_>,
        progress: &Progress,
        finished: f64,
    ) {
        let (counted, exit) = (&self.counted, func.target(self.counted.exit));
        let chain_value = |position| {
            let index = self.kernel.chains.iter().position(|chain| chain.position == position)?;
            Some(progress.scalars[index])
        };
        let handed_on = counted.results(func);
        let mut expander = Expander::new(func, InsertPoint::End(progress.block));
        expander.builder.loc = frame.loc;
        let mut resumed = Vec::new();
        for (position, (carried, affine)) in counted.carried.iter().enumerate() {
            resumed.extend(chain_value(position));
            if let Some(affine) = affine {
                let step = expander.int(&affine.step);
                resumed.push(advanced(&mut expander.builder, carried.initial, step, progress.done));
            }
        }
        if self.keeps_last {
            expander.builder.jump(bypass.resume, &resumed);
            return;
        }
        let result = |(value, last): (Value, &Option<_>)| match last {
            Some(last) => expander.value(last, expander.builder.func.ty(value)),
            None => {
                let mut nexts = counted.carried.iter().enumerate().filter(|(_, carried)| carried.0.next == value);
                nexts.find_map(|(position, _)| chain_value(position)).unwrap_or(value)
            }
        };
        let results: Vec<Value> = handed_on.into_iter().zip(&self.last_values).map(result).collect();
        let mut builder: Builder<'_> = expander.builder;
        if plan.is_complete() {
            builder.jump(exit, &results);
            return;
        }
        let is_finished = builder.icmp(IntPredicate::Eq, progress.done, frame.bodies);
        let [leave, go_on] = builder.branch(is_finished, exit, bypass.resume);
        func.set_edge_args(leave, &results);
        func.set_edge_args(go_on, &resumed);
        weigh_open_branch(func, leave, finished, None);
    }
}

/// Weighs the branches of a stage by the distribution of its steps.
fn weigh_stage(func: &mut Function, layout: &Layout, steps: &Histogram) {
    if let Some(enter) = layout.enter {
        weigh_open_branch(func, enter, steps.share(1..), None);
    }
    if let Some(back) = layout.back {
        weigh_open_branch(func, back, 1.0 - 1.0 / steps.only(1..).mean().max(1.25), None);
    }
}
