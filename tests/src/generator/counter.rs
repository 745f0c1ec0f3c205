//! Chooses a loop's counter, and simulates it to learn that it ends and which values it takes.

use super::kernel::{CALLS, Index, Kernel, Spans};
use hopt_ir::{IntPredicate, Type, sign_extend, truncate};

/// The most bodies that a nest runs in one call.
const NEST_BUDGET: i64 = 400;
/// How far from zero a counter may be, and still serve as a subscript.
const INDEX_LIMIT: i64 = 256;

/// Where a start, bound or step comes from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Constant(i128),
    Argument([i128; CALLS]),
    /// It is loaded for every test, through a pointer that may alias any other for all that a pass knows.
    Memory([i128; CALLS]),
    /// The index of an enclosing loop.
    Outer(Index),
    /// The bits of some expression under this mask.
    Data(i64),
}

impl Source {
    fn values(self, call: usize) -> std::ops::RangeInclusive<i128> {
        match self {
            Self::Constant(value) => value..=value,
            Self::Argument(values) | Self::Memory(values) => values[call]..=values[call],
            Self::Outer(index) => index.spans.0[call].0.into()..=index.spans.0[call].1.into(),
            Self::Data(mask) => 0..=mask.into(),
        }
    }
}

/// Where a loop tests its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Test {
    Top,
    /// After the step, and once before the loop.
    Guarded,
    /// After the step.
    Bottom,
    /// After the body, on the value from before the step.
    BottomOld,
    /// A `for` region, whose counter never wraps.
    For,
}

/// How a counter's value becomes a small index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Signed,
    Unsigned,
    /// Less its start, signed.
    Distance,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Counter {
    pub(super) ty: Type,
    pub(super) start: Source,
    pub(super) bound: Source,
    pub(super) step: Source,
    /// The loop goes on while this holds of the counter and the bound.
    pub(super) predicate: IntPredicate,
    pub(super) test: Test,
    pub(super) reading: Reading,
}

/// What a counter does.
pub(super) struct Course {
    /// Those of its reading within the body, if they are small.
    pub(super) spans: Option<Spans>,
    /// The most bodies in one entry of each call.
    pub(super) bodies: [i64; CALLS],
}

impl Counter {
    /// None if some entry may run more than `most` bodies.
    pub(super) fn simulate(&self, reached: [bool; CALLS], most: i64) -> Option<Course> {
        let (mut spans, mut bodies, mut is_small) = ([(0, 0); CALLS], [0; CALLS], true);
        for call in (0..CALLS).filter(|&call| reached[call]) {
            let (mut low, mut high) = (i128::MAX, i128::MIN);
            for (start, bound) in self.start.values(call).flat_map(|s| self.bound.values(call).map(move |b| (s, b))) {
                let step = *self.step.values(call).start();
                let count =
                    self.run([start, bound, step], most, |index| (low, high) = (low.min(index), high.max(index)))?;
                bodies[call] = bodies[call].max(count);
            }
            is_small &= low >= (-INDEX_LIMIT).into() && high <= INDEX_LIMIT.into();
            if low <= high {
                spans[call] = (low as i64, high as i64);
            }
        }
        Some(Course { spans: is_small.then_some(Spans(spans)), bodies })
    }

    fn run(&self, [start, bound, step]: [i128; 3], most: i64, mut visit: impl FnMut(i128)) -> Option<i64> {
        let width = self.ty.bits();
        let [unsigned, signed] = [|v, w| truncate(v as u128, w) as i128, |v: i128, w| sign_extend(v as u128, w)];
        let holds = |value| self.predicate.holds(unsigned(value, width) as u128, unsigned(bound, width) as u128, width);
        let (mut value, mut count) = (signed(start, width), 0);
        let mut go_on = matches!(self.test, Test::Bottom | Test::BottomOld) || holds(value);
        while go_on {
            count += 1;
            if count > most {
                return None;
            }
            visit(match self.reading {
                Reading::Signed => signed(value, width),
                Reading::Unsigned => (unsigned(value, width) as u128).try_into().unwrap_or(i128::MAX),
                Reading::Distance => signed(value.wrapping_sub(start), width),
            });
            let next = value.wrapping_add(step);
            go_on = match self.test {
                Test::BottomOld => holds(value),
                Test::For => next > value && next < signed(bound, width),
                _ => holds(next),
            };
            value = next;
        }
        Some(count)
    }
}

impl Kernel {
    /// A counter whose loop ends soon. `structured` asks for one that suits a region.
    pub(super) fn choose_counter(&mut self, structured: bool) -> (Counter, Course) {
        let (most, depth) = ((NEST_BUDGET / self.scope.repeats).clamp(3, 70), self.scope.indexes.len());
        let is_self_contained =
            |last: &Counter| ![last.start, last.bound].iter().any(|s| matches!(s, Source::Outer(_)));
        let suits = |(last, last_depth): &(Counter, usize)| {
            *last_depth == depth && is_self_contained(last) && (structured == (last.test == Test::For))
        };
        let mut twin = self.last_loop.filter(suits).filter(|_| self.dice.percent(60)).map(|last| last.0);
        loop {
            let counter = twin.take().unwrap_or_else(|| self.draw_counter(most, structured));
            if let Some(course) = counter.simulate(self.scope.reached, most) {
                return (counter, course);
            }
        }
    }

    fn draw_counter(&mut self, most: i64, structured: bool) -> Counter {
        use IntPredicate::*;
        let wild = !self.style.tame && self.dice.percent(70);
        let ty = if wild { self.int_type() } else { self.dice.pick(&[Type::I32, Type::I64]) };
        let ty = if ty.bits() < 5 { Type::I8 } else { ty };
        let tests = [Test::Top, Test::Top, Test::Guarded, Test::Guarded, Test::Bottom, Test::BottomOld];
        let test = if structured { self.dice.pick(&[Test::For, Test::For, Test::Top]) } else { self.dice.pick(&tests) };
        let falling = test != Test::For && self.dice.percent(if wild { 35 } else { 12 });
        let strides: &[i128] = if wild { &[1, 1, 1, 2, 3, 4, 5, 7, 8] } else { &[1, 1, 1, 1, 1, 1, 1, 2] };
        let (stride, is_symbolic) = (self.dice.pick(strides), wild && self.dice.percent(12));
        let strides = if is_symbolic { self.per_call(|dice| dice.pick(strides)) } else { [stride; CALLS] };
        let steps = strides.map(|stride| if falling { -stride } else { stride });
        let predicate = match (test, falling) {
            (Test::For, _) => Slt,
            (_, false) => self.dice.pick(&[Slt, Slt, Slt, Ult, Ult, Ne, Sle, Ule]),
            (_, true) => self.dice.pick(&[Sgt, Sgt, Sge, Sge, Ugt, Ne, Uge]),
        };

        let is_constant = self.dice.percent(25) && !is_symbolic;
        let counts = self.per_call(|dice| {
            let longest = dice.pick(&[2, 5, 9, 20, 40, most]).min(most);
            i128::from(dice.between(0, longest))
        });
        let counts = if is_constant { [counts[0].max(2); CALLS] } else { counts };
        let slack = if predicate == Ne { 0 } else { self.dice.between(0, stride as i64 - 1).into() };
        let distances: [i128; CALLS] =
            std::array::from_fn(|call| counts[call] * steps[call] - slack * steps[call].signum());

        // One end is anchored, at zero or near a limit of the type, and the count gives the other.
        let near_limit = wild && self.dice.percent(45);
        let limit = if near_limit { self.dice.pick(&[0, 1i128 << (ty.bits() - 1)]) } else { 0 };
        let offset = if near_limit { self.dice.between(-3, 2) } else { self.dice.pick(&[0, 0, 0, 0, 1, 1, 2, -1, 5]) };
        let anchor = limit.wrapping_add(offset.into());
        let anchors_bound = if near_limit { self.dice.percent(75) } else { falling };
        let other = distances.map(|distance| anchor.wrapping_add(if anchors_bound { -distance } else { distance }));
        let fixed = if !is_constant && self.dice.percent(25) {
            Source::Argument([anchor; CALLS])
        } else {
            Source::Constant(anchor)
        };
        let outer = self.scope.indexes.last().filter(|index| index.spans.is_within(24)).copied();
        let varying = match (self.dice.below(12), outer) {
            _ if is_constant => Source::Constant(other[0]),
            (0, _) if test != Test::For => Source::Memory(other),
            (1 | 2, Some(outer)) => Source::Outer(outer),
            (3 | 4, Some(_)) => Source::Data(self.dice.pick(&[1, 3, 3, 7, 15])),
            _ => Source::Argument(other),
        };
        let (start, bound) = if anchors_bound { (varying, fixed) } else { (fixed, varying) };
        let start = outer.filter(|_| !falling && self.dice.percent(8)).map_or(start, Source::Outer);
        let reading = match near_limit && (ty.bits() > 8 || self.dice.percent(30)) {
            true => Reading::Distance,
            false if matches!(predicate, Ult | Ule | Ugt | Uge) || wild && self.dice.percent(20) => Reading::Unsigned,
            false => Reading::Signed,
        };
        let step = if is_symbolic { Source::Argument(steps) } else { Source::Constant(steps[0]) };
        Counter { ty, start, bound, step, predicate, test, reading }
    }
}
