//! The one routine that counts the iterations of a loop.

use super::{Affine, Comparison, Expr, Facts, Scev, Sign, is_analysed, remembered};
use hopt_ir::analysis::Loop;
use hopt_ir::{Edge, IntPredicate, Opcode, Value};

/// How many back edges a loop takes before one of its exits is taken, unless another exit is first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TripCount {
    /// An unsigned 64-bit number.
    pub(crate) count: Expr,
    /// What must hold on entry for `count` to be right.
    pub(crate) preconditions: Vec<Comparison>,
}

/// `counter PREDICATE bound`, on which the loop goes on.
struct ExitTest {
    counter: Value,
    predicate: IntPredicate,
    bound: Value,
    bits: u32,
}

impl<'a> Scev<'a> {
    /// What is known on entry to `lp`.
    pub(crate) fn entry_facts(&self, lp: Loop) -> Facts<'a> {
        let header = self.loops.header(lp);
        self.facts(self.dominators.immediate(header).unwrap_or(header))
    }

    /// The count of a `for`, or of a natural loop with one exit.
    pub(crate) fn trip_count(&self, lp: Loop) -> Option<TripCount> {
        let Some(op) = self.loops.op(lp) else { return self.exit_count(lp, self.loops.exit_edge(self.func, lp)?) };
        let range: [Value; 3] =
            *self.func.operands(op).first_chunk().filter(|_| self.func.opcode(op) == Opcode::For)?;
        is_analysed(self.func.ty(range[0])).then_some(())?;
        let [lower, upper, step] = range.map(|value| self.seen_from(self.loops.header(lp), value, Some(Sign::Signed)));
        let span = &ordered(&self.entry_facts(lp), Sign::Signed, true, lower.clone(), upper) - &lower;
        let count = if step == 1.into() { span } else { rounded_up(span, step) };
        Some(TripCount { count, preconditions: Vec::new() })
    }

    /// The count of `lp`, if it is always the same.
    pub(crate) fn constant_trip_count(&self, lp: Loop) -> Option<u64> {
        self.trip_count(lp)?.as_constant()
    }

    /// A number of back edges that `lp` never exceeds.
    pub(crate) fn max_trip_count(&self, lp: Loop) -> Option<u64> {
        let exits = self.loops.exit_edges(self.func, lp).filter_map(|exit| self.exit_count(lp, exit));
        let counts = exits.chain(self.loops.op(lp).and_then(|_| self.trip_count(lp)));
        counts
            .filter(|trips| trips.preconditions.is_empty())
            .map(|trips| self.entry_facts(lp).unsigned_max(&trips.count))
            .min()
    }

    /// The count that one exit of a natural loop imposes.
    pub(crate) fn exit_count(&self, lp: Loop, exit: Edge) -> Option<TripCount> {
        remembered(&self.exit_counts, (lp, exit), || self.count_exit(lp, exit))
    }

    fn count_exit(&self, lp: Loop, exit: Edge) -> Option<TripCount> {
        let test = self.exit_test(lp, exit).filter(|test| test.predicate != IntPredicate::Eq)?;
        let facts = self.entry_facts(lp);
        let mut trips = match test.predicate {
            IntPredicate::Ne => self.count_to_equality(lp, &test, &facts)?,
            _ => self.count_to_bound(lp, &test, &facts)?,
        };
        trips.preconditions.retain(|precondition| !facts.proves(precondition));
        if let Some(constant) = facts.constant(&trips.count) {
            trips.count = constant.into();
        }
        (!trips.preconditions.iter().any(|precondition| facts.proves(&precondition.inverse()))).then_some(trips)
    }

    /// The test of an exit that runs once in every iteration.
    fn exit_test(&self, lp: Loop, exit: Edge) -> Option<ExitTest> {
        let (func, block) = (self.func, self.func.source(exit));
        let in_every_iteration =
            self.loops.loop_of(block) == Some(lp) && self.dominators.dominates(block, self.loops.latch(func, lp)?);
        (in_every_iteration && func.opcode(exit.op) == Opcode::Branch).then_some(())?;
        let (predicate, left, right) =
            func.as_icmp(func.operand(exit.op, 0)).filter(|compare| is_analysed(func.ty(compare.1)))?;
        let predicate = if exit.index == 0 { predicate.inverse() } else { predicate };
        let bits = func.ty(left).bits();
        Some(match self.affine_value(left, lp)?.step.as_constant() {
            Some(0) => ExitTest { counter: right, predicate: predicate.swapped(), bound: left, bits },
            _ => ExitTest { counter: left, predicate, bound: right, bits },
        })
    }

    /// Whether nothing but its one exit test can end the loop, so that a counter that overflows is undefined.
    fn must_reach_exit(&self, lp: Loop) -> bool {
        let may_leave = |op| matches!(self.func.opcode(op), Opcode::Call | Opcode::Asm | Opcode::Dialect);
        self.loops.exit_edge(self.func, lp).is_some() && !self.loops.ops(self.func, lp).any(may_leave)
    }

    /// Solves `gap + step * count == 0`, modulo the width.
    fn count_to_equality(&self, lp: Loop, test: &ExitTest, facts: &Facts<'_>) -> Option<TripCount> {
        let (counter, bound) = (self.affine_value(test.counter, lp)?, self.affine_value(test.bound, lp)?);
        let step = Sign::Signed.extend((&counter.step - &bound.step).as_constant()?, test.bits);
        let distance = &(&bound.start - &counter.start) * step.signum();
        let (stride, shift) = (step.unsigned_abs(), step.trailing_zeros());
        (step != 0).then_some(())?;

        // An even step meets only a bound with the same low bits.
        let scaled_down = distance.divided_exactly(1 << shift).filter(|_| shift < 63);
        let must_meet = || {
            let never_wraps = |sign| self.never_wraps(test.counter, sign, lp);
            test.bits == 64
                && bound.step == 0.into()
                && [Sign::Signed, Sign::Unsigned].into_iter().any(never_wraps)
                && self.must_reach_exit(lp)
        };
        let mut preconditions = Vec::new();
        if scaled_down.is_none() && !must_meet() {
            preconditions.push(Comparison::new(distance.clone().extended(Sign::Unsigned, shift), IntPredicate::Eq, 0));
        }
        let steps = scaled_down.unwrap_or_else(|| distance.quotient((1 << shift).into()));
        let count = extend(facts, &steps * inverse_of_odd(stride >> shift) as i64, Sign::Unsigned, test.bits - shift);
        Some(TripCount { count, preconditions })
    }

    /// Counts the steps of a rising counter up to its bound, or of a falling one down to it.
    fn count_to_bound(&self, lp: Loop, test: &ExitTest, facts: &Facts<'_>) -> Option<TripCount> {
        let (sign, bits, header) = (Sign::of(test.predicate), test.bits, self.loops.header(lp));
        let rising = test.predicate.accepts(std::cmp::Ordering::Less);
        let inclusive = i64::from(test.predicate.accepts(std::cmp::Ordering::Equal));
        let direction = if rising { 1 } else { -1 };
        let exact = |value| self.affine(&self.seen_from(header, value, Some(sign)), lp);
        let wrapping = |value| {
            let Affine { start, step } = self.affine_value(value, lp)?;
            Some(Affine { start: extend(facts, start, sign, bits), step: step.extended(Sign::Signed, bits) })
        };
        let bound = exact(test.bound).or_else(|| wrapping(test.bound)).filter(|bound| bound.step == 0.into())?.start;
        let (counter, cannot_wrap) = match exact(test.counter) {
            Some(counter) => {
                (counter, bits < 64 || (self.never_wraps(test.counter, sign, lp) && self.must_reach_exit(lp)))
            }
            None => (wrapping(test.counter)?, false),
        };

        let stride = &counter.step * direction;
        let mut preconditions = vec![Comparison::new(stride.clone(), IntPredicate::Sgt, 0)];
        // How far the first value that fails the test may lie beyond the bound.
        let overshoot = &stride + (inclusive - 1);
        if !cannot_wrap && overshoot != 0.into() {
            let (lowest, highest) = sign.limits(bits);
            let last_safe = &Expr::from(if rising { highest } else { lowest } as i64) - &(&overshoot * direction);
            let within = if rising { sign.at_most() } else { sign.at_most().swapped() };
            preconditions.push(Comparison::new(bound.clone(), within, last_safe));
        }
        // A narrow bound is compared as signed, since one step past it may be negative.
        let order = if bits < 64 { Sign::Signed } else { sign };
        let end = ordered(facts, order, rising, counter.start.clone(), &bound + inclusive * direction);
        let span = &(&end - &counter.start) * direction;
        let is_power_of_two = stride.as_constant().is_some_and(|stride| stride.count_ones() == 1);
        let count = if bits < 64 || !cannot_wrap || is_power_of_two || facts.range(&span).0 >= 0 {
            (&span + &(&stride + -1)).quotient(stride)
        } else {
            rounded_up(span, stride)
        };
        Some(TripCount { count, preconditions })
    }
}

impl TripCount {
    pub(crate) fn as_constant(&self) -> Option<u64> {
        self.count.as_constant().filter(|_| self.preconditions.is_empty()).map(|count| count as u64)
    }
}

/// The steps that it takes to cover `span`, which may fill all 64 bits, so that nothing can be added to it.
fn rounded_up(span: Expr, step: Expr) -> Expr {
    let nonempty = span.clone().lesser(Sign::Unsigned, 1.into());
    &(&span - &nonempty).quotient(step) + &nonempty
}

/// `end`, or `start` if that is beyond it already.
fn ordered(facts: &Facts<'_>, sign: Sign, rising: bool, start: Expr, end: Expr) -> Expr {
    let before = if rising { sign.at_most() } else { sign.at_most().swapped() };
    match facts.decide(&Comparison::new(start.clone(), before, end.clone())) {
        Some(true) => end,
        Some(false) => start,
        None if rising => end.greater(sign, start),
        None => end.lesser(sign, start),
    }
}

/// The low bits of `expr`, extended, which is `expr` itself if it fits in them.
fn extend(facts: &Facts<'_>, expr: Expr, sign: Sign, bits: u32) -> Expr {
    let ((low, high), (lowest, highest)) = (facts.range(&expr), sign.limits(bits));
    if lowest <= low && high <= highest { expr } else { expr.extended(sign, bits) }
}

/// The inverse modulo 2^64. Each of Newton's steps doubles the bits that are right, from three.
fn inverse_of_odd(number: u64) -> u64 {
    (0..5).fold(number, |inverse, _| inverse.wrapping_mul(2u64.wrapping_sub(number.wrapping_mul(inverse))))
}
