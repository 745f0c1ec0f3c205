//! The number of back edges that a loop has taken so far, as a value at its exits.

use crate::analysis::scev::{Scev, Sign, is_analysed};
use hopt_ir::analysis::{Carried, Dominators, Loop, Loops};
use hopt_ir::{Builder, Flags, Function, Opcode, Type, Value};

/// With a longer step, even 64 bits might wrap.
const MAX_STEP: u64 = 1 << 12;

/// An induction variable that moves by a power of two in each iteration, and never comes round to its start.
#[derive(Clone, Copy)]
pub(super) struct IterationCounter {
    current: Value,
    initial: Value,
    step: i64,
}

impl IterationCounter {
    /// One that the loop has already, so that counting costs nothing in an iteration.
    pub(super) fn find(func: &Function, loops: &Loops, dominators: &Dominators, lp: Loop) -> Option<Self> {
        let (scev, latch) = (Scev::new(func, loops, dominators, lp), loops.latch(func, lp)?);
        let counter = |carried: Carried| {
            let Carried { current, initial, next } = carried;
            is_analysed(func.ty(current)).then_some(())?;
            let step_as = |sign| scev.affine(&scev.extended(current, sign), lp)?.step.as_constant();
            let step = step_as(Sign::Signed).or_else(|| step_as(Sign::Unsigned))?;
            let always_runs =
                |op| loops.contains(lp, func.block_of(op)) && dominators.dominates(func.block_of(op), latch);
            // A variable that the program does not depend on may be poison.
            let is_needed = |value| {
                func.users(value).filter(|&op| always_runs(op)).any(|op| match func.opcode(op) {
                    Opcode::ICmp => {
                        func.users(func.result(op)).any(|user| func.opcode(user) == Opcode::Branch && always_runs(user))
                    }
                    _ => func.accessed(op).is_some_and(|(address, _)| address == value),
                })
            };
            let is_plain = func.as_int(initial).is_some()
                && func.defined_by(next, Opcode::Add).is_some_and(|add| {
                    func.flags(add) == Flags::NONE
                        && func.operand(add, 0) == current
                        && func.as_int(func.operand(add, 1)).is_some()
                });
            let is_usable = step.unsigned_abs().is_power_of_two() && step.unsigned_abs() <= MAX_STEP;
            (is_usable && (is_plain || is_needed(current) || is_needed(next))).then_some(Self {
                current,
                initial,
                step,
            })
        };
        // Any other start has to be kept in a register.
        let counters = loops.carried(func, lp)?.into_iter().filter_map(counter);
        counters.min_by_key(|counter| func.as_constant(counter.initial).is_none())
    }

    /// Gives the loop a new one.
    pub(super) fn add(func: &mut Function, loops: &Loops, lp: Loop) -> Self {
        let phi = func.add_phi(loops.header(lp), Type::I64);
        let (current, initial) = (func.result(phi), func.int(Type::I64, 0));
        func.set_value_name(current, Some("trips".into()));
        for edge in func.predecessors(loops.header(lp)).to_vec() {
            let is_back_edge = loops.contains(lp, func.source(edge));
            let next = is_back_edge.then(|| Builder::before(func, edge.op).binary_int(Opcode::Add, current, 1));
            func.set_incoming(phi, edge, next.unwrap_or(initial));
        }
        Self { current, initial, step: 1 }
    }

    /// The back edges taken, as an `i64`.
    pub(super) fn build(self, build: &mut Builder<'_>) -> Value {
        let [mut high, mut low] = [self.current, self.initial].map(|value| match build.func.ty(value).is_ptr() {
            true => build.cast(Opcode::PtrToInt, value, Type::I64),
            false => value,
        });
        if self.step < 0 {
            (high, low) = (low, high);
        }
        let distance = if build.func.as_int(low) == Some(0) { high } else { build.binary(Opcode::Sub, high, low) };
        let distance = build.unary(Opcode::Freeze, distance);
        let distance = build.resize(distance, Type::I64, false);
        match self.step.trailing_zeros() {
            0 => distance,
            shift => build.binary_int(Opcode::LShr, distance, shift.into()),
        }
    }
}
