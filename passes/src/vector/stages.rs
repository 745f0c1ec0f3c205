//! A vector plan as a row of stages, and the control flow of one stage.

use super::Vectorizer;
use super::plans::MAX_STEPS;
use super::prefix::Prefix;
use super::widen::{Inputs, Step, iota, splat};
use hopt_ir::{Block, Builder, Edge, Function, IntPredicate, Loc, Opcode, Type, Value};
use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// Whole steps, for as long as enough bodies are left.
    Whole,
    /// One step in which the lanes beyond the count are off.
    Masked,
    /// One step that is moved back as far as it takes to end within the count, and so repeats some iterations.
    Overlapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    pub(super) form: Form,
    pub(super) lanes: u32,
}

/// The fewest and the most bodies that may be left to run.
pub(super) type Left = (u64, u64);

impl Stage {
    /// What may be left after it.
    pub(super) fn leaves(self, (least, most): Left) -> Left {
        let lanes = u64::from(self.lanes);
        match self.form {
            Form::Whole if least / lanes == most / lanes => (least % lanes, most % lanes),
            Form::Whole => (0, lanes - 1),
            _ => (least.saturating_sub(lanes), most.saturating_sub(lanes)),
        }
    }

    /// Whether it may run more than one step.
    pub(super) fn is_loop(self, left: Left) -> bool {
        self.form == Form::Whole && left.1 >= 2 * u64::from(self.lanes)
    }

    /// Whether it is one step that may have lanes to spare. Otherwise it needs no mask and repeats nothing.
    pub(super) fn is_partial(self, left: Left) -> bool {
        self.form != Form::Whole && left.0 < self.lanes.into()
    }

    /// Whether it may run no step.
    pub(super) fn is_optional(self, left: Left) -> bool {
        self.form == Form::Whole && left.0 < self.lanes.into()
    }
}

/// Vector code for the entries that run from `least` to `most` bodies. The scalar loop runs whatever it leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VectorPlan {
    pub(super) least: u64,
    pub(super) most: u64,
    pub(super) stages: Vec<Stage>,
}

impl VectorPlan {
    /// Each stage, with what may be left before it.
    pub(super) fn walk(&self) -> impl Iterator<Item = (Stage, Left)> {
        self.stages
            .iter()
            .scan((self.least, self.most), |left, &stage| Some((stage, std::mem::replace(left, stage.leaves(*left)))))
    }

    /// Whether the stages leave nothing for the scalar loop.
    pub(super) fn is_complete(&self) -> bool {
        self.walk().last().is_some_and(|(stage, left)| stage.leaves(left).1 == 0)
    }

    pub(crate) fn has_loop(&self) -> bool {
        self.walk().any(|(stage, left)| stage.is_loop(left))
    }

    pub(super) fn max_lanes(&self) -> u32 {
        self.stages.iter().map(|stage| stage.lanes).max().unwrap_or(1)
    }
}

impl Display for VectorPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |(stage, left): (Stage, Left)| match stage.form {
            Form::Whole if stage.is_loop(left) => ("vector loop", stage.lanes),
            Form::Overlapping if stage.is_partial(left) => ("overlapping step", stage.lanes),
            Form::Masked if stage.is_partial(left) => ("masked step", stage.lanes),
            _ => ("vector step", stage.lanes),
        };
        let names: Vec<_> = self.walk().map(name).collect();
        for (position, run) in names.chunk_by(|first, second| first == second).enumerate() {
            let ((name, lanes), separator) = (run[0], if position == 0 { "" } else { " + " });
            match run.len() {
                1 => write!(f, "{separator}{name} of {lanes}")?,
                steps => write!(f, "{separator}{steps} {name}s of {lanes}")?,
            }
        }
        if self.is_complete() { Ok(()) } else { write!(f, " + scalar tail") }
    }
}

/// How far the vector code has come.
#[derive(Clone, Debug)]
pub(super) struct Progress {
    /// The block that it goes on in, which has no terminator yet.
    pub(super) block: Block,
    /// The bodies that have run. After a masked or overlapping step it may be beyond the count.
    pub(super) done: Value,
    /// The value of each chain.
    pub(super) scalars: Vec<Value>,
}

/// The blocks and branches of a stage.
pub(super) struct Layout {
    pub(super) setup: Block,
    pub(super) body: Block,
    pub(super) finish: Block,
    /// The edge that enters an optional stage.
    pub(super) enter: Option<Edge>,
    pub(super) back: Option<Edge>,
}

/// What the stages of one plan share.
pub(super) struct Frame<'a> {
    pub(super) vectorizer: &'a Vectorizer,
    pub(super) inputs: Inputs,
    /// The bodies that the vector code may run, as an `i64`.
    pub(super) bodies: Value,
    pub(super) loc: Loc,
}

impl Frame<'_> {
    /// Generates `stage` where `progress` is, and moves that on.
    pub(super) fn generate(&self, func: &mut Function, stage: Stage, left: Left, progress: &mut Progress) -> Layout {
        let setup = func.insert_block_after(progress.block);
        let body = func.insert_block_after(setup);
        let finish = func.insert_block_after(body);
        let join = func.insert_block_after(finish);
        func.set_block_name(body, Some("vector".into()));
        let before: Vec<Value> = [progress.done].into_iter().chain(progress.scalars.iter().copied()).collect();
        let joined = add_phis(func, join, &before);

        let mut builder = Builder::at_end(func, progress.block).located(self.loc);
        let remaining = match builder.func.as_int(progress.done) {
            Some(0) => self.bodies,
            _ => builder.binary(Opcode::Sub, self.bodies, progress.done),
        };
        let enter = if stage.is_optional(left) {
            let has_enough = builder.icmp_int(IntPredicate::Uge, remaining, stage.lanes.into());
            let [enter, skip] = builder.branch(has_enough, setup, join);
            builder.func.set_edge_args(skip, &before);
            Some(enter)
        } else {
            builder.jump(setup, &[]);
            None
        };
        builder.switch_to(setup);
        let mut step = Step {
            vectorizer: self.vectorizer,
            inputs: &self.inputs,
            builder,
            lanes: stage.lanes,
            position: progress.done,
            active: None,
            setup: None,
            counters: Vec::new(),
            previous: Default::default(),
            totals: Default::default(),
            chunks: Default::default(),
            vectors: Default::default(),
            scalars: Default::default(),
        };
        let initial = step.spread(&progress.scalars);
        let (done, partials, back) = if stage.is_loop(left) {
            let (done, partials, back) = repeat(&mut step, [setup, body, finish], remaining, &initial);
            (done, partials, Some(back))
        } else {
            step.builder.jump(body, &[]);
            step.builder.switch_to(body);
            let fresh = self.place(&mut step, stage, left, remaining);
            let partials = step.run(&initial, fresh);
            step.builder.jump(finish, &[]);
            step.builder.switch_to(finish);
            (step.builder.binary_int(Opcode::Add, progress.done, stage.lanes.into()), partials, None)
        };
        let after: Vec<Value> = [done].into_iter().chain(step.combine(&progress.scalars, &partials)).collect();
        step.builder.jump(join, &after);
        *progress = Progress { block: join, done: joined[0], scalars: joined[1..].to_vec() };
        Layout { setup, body, finish, enter, back }
    }

    /// Sets the position and the active lanes of a single step, and returns the lanes that are new, if not all.
    fn place(&self, step: &mut Step<'_>, stage: Stage, left: Left, remaining: Value) -> Option<Value> {
        if !stage.is_partial(left) {
            return None;
        }
        let (builder, ty) = (&mut step.builder, self.vectorizer.mask_lane(stage.lanes).vector(stage.lanes));
        let (predicate, bound) = if stage.form == Form::Masked {
            (IntPredicate::Slt, remaining)
        } else {
            let (done, last) = (step.position, builder.binary_int(Opcode::Add, self.bodies, -i64::from(stage.lanes)));
            step.position = if left.1 <= stage.lanes.into() { last } else { builder.binary(Opcode::UMin, done, last) };
            if self.vectorizer.kernel.chains.is_empty() {
                return None;
            }
            (IntPredicate::Sge, builder.binary(Opcode::Sub, done, step.position))
        };
        let bound = builder.resize(bound, ty.element(), true);
        let (numbers, bounds) = (iota(builder.func, ty, 1), splat(builder, bound, stage.lanes));
        let fresh = builder.icmp(predicate, numbers, bounds);
        let prefix = Prefix { remaining, may_be_empty: left.0 == 0, may_overflow: left.1 > stage.lanes.into() };
        step.active = Some((fresh, prefix)).filter(|_| stage.form == Form::Masked);
        Some(fresh)
    }
}

fn add_phis(func: &mut Function, block: Block, like: &[Value]) -> Vec<Value> {
    let add = |&value: &Value| {
        let phi = func.add_phi(block, func.ty(value));
        func.result(phi)
    };
    like.iter().map(add).collect()
}

/// Generates a loop of whole steps. Returns the bodies done and the partial results after it, and its back edge.
fn repeat(
    step: &mut Step<'_>,
    [setup, body, finish]: [Block; 3],
    remaining: Value,
    initial: &[Value],
) -> (Value, Vec<Value>, Edge) {
    let (first, lanes) = (step.position, i64::from(step.lanes));
    let covered = step.builder.binary_int(Opcode::And, remaining, -lanes);
    let end = step.builder.binary(Opcode::Add, first, covered);
    let entering: Vec<Value> = [first].into_iter().chain(initial.iter().copied()).collect();
    let current = add_phis(step.builder.func, body, &entering);
    step.builder.switch_to(body);
    (step.position, step.setup) = (current[0], Some((setup, first)));
    let partials = step.run(&current[1..], None);
    let next = step.builder.binary_int(Opcode::Add, current[0], lanes);
    let goes_on = step.builder.icmp(IntPredicate::Ne, next, end);
    let [back, _] = step.builder.branch(goes_on, body, finish);
    step.builder.func.set_edge_args(back, &[&[next], &partials[..]].concat());
    step.builder.switch_to(setup);
    let entry = step.builder.jump(body, &entering);
    for &(phi, first, next) in &step.counters {
        step.builder.func.set_incoming(phi, entry, first);
        step.builder.func.set_incoming(phi, back, next);
    }
    step.builder.switch_to(finish);
    (end, partials, back)
}

impl Vectorizer {
    /// The integers that lane numbers are compared in: those of the narrowest data, since widening a mask is cheap.
    fn mask_lane(&self, lanes: u32) -> Type {
        let fits_a_byte = MAX_STEPS * u64::from(lanes) <= i8::MAX as u64;
        Type::int(self.narrowest_bits.max(if fits_a_byte { 8 } else { 16 }))
    }
}
