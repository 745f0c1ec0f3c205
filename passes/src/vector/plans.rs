//! The vector plans for a loop, and their costs.
//!
//! A stage is costed by generating it into a scratch function and adding up what was generated.

use super::Vectorizer;
use super::stages::{Form, Frame, Left, Progress, Stage, VectorPlan};
use super::widen::Inputs;
use crate::loops::cost::{Counts, Model, Plan, Work, entries_sharing, recurrence};
use crate::loops::trips::Evidence;
use hopt_ir::{Builder, Function, Loc, Opcode, Signature, Target, Type};

/// No step has more lanes.
const MAX_LANES: u32 = 64;
/// The registers that one value of a step may fill, which is how a loop is interleaved.
const MAX_INTERLEAVING: u32 = 4;
/// The registers that the partial results may fill together.
const MAX_PARTIAL_REGISTERS: u32 = 10;
/// The most steps in a plan without a loop.
pub(super) const MAX_STEPS: u64 = 6;
/// The part of a stage's set-up that is neither hoisted nor shared with another stage.
const UNSHARED_SETUP: f64 = 0.5;

/// A count with less than this share of the entries counts as not seen.
const UNSEEN_SHARE: f64 = 0.005;
/// A plan with no more lanes than this treats short counts about as one for an unknown loop would.
pub(super) const NARROW_LANES: u32 = 8;

/// What one stage does on entry and exit, and in each step.
#[derive(Clone, Copy, Debug)]
pub(super) struct StageCost {
    once: Work,
    step: Work,
    latency: f64,
}

/// A plan that is made for long runs may be ruinous for short ones, which another input can bring. So where training
/// saw none, the plan takes none, and leaves them a loop of their own to be planned as if there were no profile.
fn leave_unseen_short_counts(plans: &mut Vec<VectorPlan>, counts: &Counts) {
    let sees_only_long = |plan: &VectorPlan| {
        counts.share() > 0.0
            && counts.seen().all(|(bodies, share)| bodies >= plan.max_lanes().into() || share < UNSEEN_SHARE)
    };
    let can_part = plans.iter().any(VectorPlan::is_complete);
    plans.retain(|plan| !(can_part && sees_only_long(plan) && !plan.is_complete() && plan.max_lanes() > NARROW_LANES));
    for plan in plans.iter_mut().filter(|plan| plan.is_complete() && sees_only_long(plan)) {
        plan.least = plan.max_lanes().into();
    }
}

impl Vectorizer {
    fn stage_cost(&self, stage: Stage, left: Left, target: &Target) -> StageCost {
        // Only a few distinctions change the code.
        let lanes = u64::from(stage.lanes);
        let left = (if left.0 < lanes { left.0.min(1) } else { lanes }, left.1.clamp(lanes, 2 * lanes));
        *self.stage_costs.borrow_mut().entry((stage, left)).or_insert_with(|| self.measure(stage, left, target))
    }

    fn measure(&self, stage: Stage, left: Left, target: &Target) -> StageCost {
        let mut func = Function::new("scratch".into(), Signature::default());
        let streams = self.kernel.streams.iter().map(|stream| {
            let start = func.placeholder(if stream.is_address { Type::PTR } else { Type::I64 });
            let step = stream.affine.step.as_constant();
            (start, if let Some(step) = step { func.int(Type::I64, step) } else { func.placeholder(Type::I64) })
        });
        let inputs = Inputs { streams: streams.collect(), is_scratch: true };
        let frame = Frame { vectorizer: self, inputs, bodies: func.placeholder(Type::I64), loc: Loc::UNKNOWN };
        let scalars = self.kernel.chains.iter().map(|chain| func.placeholder(self.kernel[chain.current].ty)).collect();
        let mut progress = Progress { block: func.entry(), done: func.placeholder(Type::I64), scalars };
        let layout = frame.generate(&mut func, stage, left, &mut progress);
        Builder::at_end(&mut func, progress.block).ret(&progress.scalars);
        for op in func.all_ops().into_iter().rev() {
            if !func.results(op).is_empty() && !func.is_used(func.result(op)) {
                func.erase_op(op);
            }
        }
        // Addresses fold into the accesses.
        let work = |block| {
            func.ops(block)
                .filter(|&op| func.opcode(op) != Opcode::PtrAdd)
                .map(|op| match func.opcode(op) {
                    Opcode::MaskedStore => self.conditional_store(Work::of(&func, op, target), stage.lanes, target),
                    _ => Work::of(&func, op, target),
                })
                .sum::<Work>()
        };
        let carried = layout.back.into_iter().flat_map(|back| func.phis(layout.body).map(move |phi| (phi, back)));
        let carried = carried.map(|(phi, back)| (func.result(phi), func.incoming(phi, back)));
        StageCost {
            once: work(layout.setup) * UNSHARED_SETUP + work(layout.finish),
            step: work(layout.body),
            latency: recurrence(&func, &[layout.body], carried, target.costs()),
        }
    }

    /// The expected work of a masked store, which the back end jumps over if no lane is on.
    fn conditional_store(&self, storing: Work, lanes: u32, target: &Target) -> Work {
        let masked = self.kernel.accesses().filter(|&(id, memory)| self.kernel[id].is_store() && memory.mask.is_some());
        let share = masked.map(|(_, memory)| memory.share).fold(0.0, f64::max);
        let skipped = (1.0 - share).powi(lanes as i32);
        let missing = Work::serial(target.costs().branch_miss) * skipped.min(1.0 - skipped);
        storing * (1.0 - skipped) + missing + Work::plain(3.0)
    }

    /// The size of the smallest data in the loop.
    pub(crate) fn narrowest_bytes(&self) -> u64 {
        u64::from(self.narrowest_bits / 8)
    }

    /// The lanes that a step may have, ascending.
    fn lane_counts(&self, model: &Model<'_>) -> Vec<u32> {
        let register_bits = 8 * model.cx.target().vector_bytes();
        let partials = (self.kernel.chains.len() + self.roles.selections.len()).max(1) as u32;
        let registers = (MAX_PARTIAL_REGISTERS / partials).clamp(1, MAX_INTERLEAVING);
        let most =
            (registers * register_bits / self.widest_bits).max(register_bits / 2 / self.narrowest_bits).min(MAX_LANES);
        let is_legal = |&lanes: &u32| {
            u64::from(lanes)
                <= self.safety.max_lanes.min(model.max_bodies.checked_next_power_of_two().unwrap_or(u64::MAX))
        };
        // Fewer than four bytes reach a vector register only by way of a general one.
        let is_worthwhile = |&lanes: &u32| lanes * self.narrowest_bits >= 32 || model.cx.is_forced();
        (1..=most.ilog2()).map(|power| 1 << power).filter(is_legal).filter(is_worthwhile).collect()
    }

    /// Whether a step of this form and width is possible, and has a chance to pay.
    fn allows(&self, Stage { form, lanes }: Stage) -> bool {
        let is_plain = !self.keeps_last && !self.roles.has_previous();
        let kernel = &self.kernel;
        match form {
            Form::Whole => true,
            Form::Masked => {
                let is_maskable = |id: usize| kernel[id].is_uniform || kernel.stride(id) == Some(1);
                is_plain && !kernel.may_trap && kernel.accesses().all(|(id, _)| is_maskable(id))
            }
            Form::Overlapping => is_plain && !self.roles.has_scan() && self.safety.allows_replay(lanes),
        }
    }

    /// The rows of stages that start with whole steps and suit any count.
    fn rows(&self, model: &Model<'_>) -> Vec<Vec<Stage>> {
        let lanes = self.lane_counts(model);
        let register_lanes = 8 * model.cx.target().vector_bytes() / self.widest_bits;
        let whole = |lanes| Stage { form: Form::Whole, lanes };
        let requested =
            self.requested_lanes(register_lanes).and_then(|asked| lanes.iter().rfind(|&&lanes| lanes <= asked));
        let mut rows = Vec::new();
        for &main in lanes.iter().filter(|&lanes| requested.is_none_or(|requested| lanes == requested)) {
            let narrower = lanes.iter().filter(|&&lanes| lanes < main && 4 * lanes >= main.min(register_lanes));
            for mut row in narrower.map(|&lanes| vec![whole(main), whole(lanes)]).chain([vec![whole(main)]]) {
                let lanes = row[row.len() - 1].lanes;
                for form in [Form::Masked, Form::Overlapping] {
                    let tail = Stage { form, lanes };
                    rows.extend(self.allows(tail).then(|| [&row[..], &[tail]].concat()));
                }
                rows.push(std::mem::take(&mut row));
            }
        }
        rows
    }

    /// The lanes that pragmas ask for.
    fn requested_lanes(&self, register_lanes: u32) -> Option<u32> {
        let (width, interleaving) = self.pragmas;
        width.or(interleaving).map(|_| width.unwrap_or(register_lanes).saturating_mul(interleaving.unwrap_or(1)))
    }

    /// The plans that start with a vector loop.
    pub(crate) fn loop_plans(&self, model: &Model<'_>, counts: &Counts) -> Vec<(Plan, f64)> {
        let constant = Some(model.max_bodies).filter(|_| model.evidence == Evidence::Proved);
        let mut plans = self.whole_plans(model, constant);
        if model.evidence == Evidence::Histogram && !model.cx.is_forced() {
            leave_unseen_short_counts(&mut plans, counts);
        }
        let cost = |plan: VectorPlan| {
            let (taken, short) = counts.split(|bodies| bodies >= plan.least + u64::from(self.keeps_last));
            let cycles =
                self.cycles(model, &plan, &taken) + model.plain_loop(&short) + model.miss * taken.branch_misses(&short);
            (Plan::Vector(plan.clone()), cycles + model.code(counts, self.size(model, &plan)))
        };
        plans.into_iter().map(cost).collect()
    }

    fn whole_plans(&self, model: &Model<'_>, constant: Option<u64>) -> Vec<VectorPlan> {
        let plan = |stages: Vec<Stage>| {
            let last = stages[stages.len() - 1];
            let least = if last.form == Form::Masked { 1 } else { last.lanes.into() };
            let (least, most) = match constant.map(|bodies| bodies - u64::from(self.keeps_last)) {
                Some(bodies) => (Some(bodies).filter(|&bodies| bodies >= least)?, bodies),
                None => (least, u64::MAX),
            };
            let plan = VectorPlan { least, most, stages };
            let is_idle =
                |(stage, left): (Stage, Left)| left.1 < if stage.form == Form::Whole { stage.lanes.into() } else { 1 };
            let is_useful = !plan.walk().any(is_idle);
            is_useful.then_some(plan)
        };
        self.rows(model).into_iter().filter_map(plan).collect()
    }

    /// The rows of single steps that run every count from `least` to `most` without a branch.
    fn step_rows(&self, model: &Model<'_>, (least, most): Left) -> Vec<VectorPlan> {
        let mut plans = Vec::new();
        for lanes in self.lane_counts(model).into_iter().filter(|_| self.pragmas == (None, None)) {
            let steps = most.div_ceil(lanes.into());
            for form in [Form::Masked, Form::Overlapping] {
                let stage = Stage { form, lanes };
                // A wider window costs nothing, unless it turns whole steps into partial ones.
                let least = match form {
                    Form::Overlapping if least < lanes.into() => continue,
                    _ if least == most => least,
                    _ => (least - least % u64::from(lanes)).max(1),
                };
                let most = if least == most { most } else { steps * u64::from(lanes) };
                let is_possible = match (form, least == most && most.is_multiple_of(lanes.into())) {
                    (Form::Masked, true) => !self.keeps_last,
                    (_, are_all_whole) => !are_all_whole && self.allows(stage),
                };
                if steps <= MAX_STEPS && 2 * most > lanes.into() && is_possible {
                    plans.push(VectorPlan { least, most, stages: vec![stage; steps as usize] });
                }
            }
        }
        plans
    }

    /// The plans without a loop for the counts of `window`, with the best loop for the other entries.
    pub(crate) fn step_plans(&self, model: &Model<'_>, counts: &Counts, window: Left) -> Vec<(Plan, f64)> {
        let cost = |plan: VectorPlan| {
            let (taken, rest) = counts.split(|bodies| (plan.least..=plan.most).contains(&bodies));
            let cycles =
                self.cycles(model, &plan, &taken) + model.rest(&rest) + model.miss * taken.branch_misses(&rest);
            (Plan::Vector(plan.clone()), cycles + model.instruction * self.size(model, &plan))
        };
        self.step_rows(model, window).into_iter().map(cost).collect()
    }

    /// The cycles of the best plan if the loop always ran `bodies`.
    pub(crate) fn constant_cost(&self, model: &Model<'_>, counts: &Counts, bodies: u64) -> f64 {
        let plans = [self.whole_plans(model, Some(bodies)), self.step_rows(model, (bodies, bodies))].concat();
        let cost = |plan: &VectorPlan| self.cycles(model, plan, counts) + model.instruction * self.size(model, plan);
        plans.iter().map(cost).fold(f64::INFINITY, f64::min)
    }

    fn size(&self, model: &Model<'_>, plan: &VectorPlan) -> f64 {
        let size = |(stage, left)| {
            let cost = self.stage_cost(stage, left, model.cx.target());
            cost.once.ops + cost.step.ops + 2.0
        };
        plan.walk().map(size).sum::<f64>() + self.check_ops
    }

    /// The cycles of the entries that take `plan`.
    fn cycles(&self, model: &Model<'_>, plan: &VectorPlan, counts: &Counts) -> f64 {
        let (costs, kept) = (model.costs, u64::from(self.keeps_last));
        let mut left_over = counts.map(|bodies| bodies.saturating_sub(kept));
        let mut straight = Work::plain(self.check_ops + if plan.least == plan.most { 0.0 } else { 2.0 });
        let (mut cycles, mut branching) = (0.0, Vec::new());
        for (stage, left) in plan.walk() {
            let (cost, lanes) = (self.stage_cost(stage, left, model.cx.target()), u64::from(stage.lanes));
            if !stage.is_loop(left) && !stage.is_optional(left) {
                straight = straight + cost.once + cost.step;
                left_over = left_over.map(|bodies| bodies.saturating_sub(lanes));
                continue;
            }
            let (once, step) =
                (cost.once.cycles(costs), cost.step.cycles(costs).max(cost.latency).max(costs.taken_branch));
            let steps = left_over.map(|bodies| bodies / lanes);
            cycles +=
                steps.expect(|steps| costs.taken_branch + if steps == 0 { 0.0 } else { once + steps as f64 * step });
            branching.push(steps);
            left_over = left_over.map(|bodies| bodies % lanes);
        }
        if !plan.is_complete() || self.keeps_last {
            let tail = left_over.map(|bodies| bodies + kept);
            cycles += model.plain_run(&tail.split(|bodies| bodies != 0).0);
            straight = straight + Work::plain(2.0);
            branching.push(tail);
        }
        let each_entry = straight.cycles(costs) + self.forwarding_stalls(model, plan, counts);
        cycles + counts.expect(|_| each_entry) + model.miss * counts.staged_misses(&branching)
    }

    /// The cycles that each entry waits for the stores of the one before, if both update the same addresses.
    fn forwarding_stalls(&self, model: &Model<'_>, plan: &VectorPlan, counts: &Counts) -> f64 {
        let kernel = &self.kernel;
        let streams = |stores: bool| {
            let accesses = kernel.accesses().filter(move |&(id, _)| kernel[id].is_store() == stores);
            accesses.filter_map(|(id, _)| kernel.sequence(id)).map(|sequence| sequence.stream)
        };
        let is_revisited =
            |stream: usize| entries_sharing(model.func, model.site, &kernel.streams[stream].affine.start) > 1.0;
        if !streams(true).any(|stored| streams(false).any(|loaded| loaded == stored) && is_revisited(stored)) {
            return 0.0;
        }
        // Only a load of exactly what one unmasked store wrote is forwarded.
        let commonest = counts.seen().map(|point| point.1).fold(0.0, f64::max) / counts.share().max(f64::MIN_POSITIVE);
        let is_masked = plan.walk().any(|(stage, left)| stage.form == Form::Masked && stage.is_partial(left));
        model.costs.forwarding_stall * if is_masked { 1.0 } else { 1.0 - commonest }
    }
}
