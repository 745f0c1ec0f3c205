//! Loops of every shape.

use super::Statement;
use super::arrays::Walker;
use super::counter::{Counter, Course, Reading, Source, Test};
use super::kernel::{CALLS, Index, Input, Join, Kernel, Spans};
use hopt_ir::{Access, Attr, Block, IntPredicate, LoopHints, Opcode, Type, Value};

/// A counter's start, bound and step as values.
#[derive(Clone, Copy)]
struct Range {
    start: Value,
    /// The bound, or its address if it is in memory.
    bound: Value,
    step: Value,
    /// The array that the counter points into, if it is a pointer.
    array: Option<usize>,
}

impl Kernel {
    pub(super) fn any_loop(&mut self, body: &[Statement]) {
        match self.dice.below(if self.style.tame { 60 } else { 14 }) {
            0 if self.scope.repeats <= 40 => self.loop_without_counter(body),
            1 if self.scope.repeats <= 40 => self.irreducible_cycle(body),
            _ => {
                let structured = self.style.regions && self.dice.percent(80);
                let (counter, course) = self.choose_counter(structured);
                let range = self.range(&counter, &course);
                match counter.test {
                    Test::For => self.for_region(&counter, &course, range, body),
                    Test::Top if structured => self.while_region(&counter, &course, range, body),
                    _ => self.counted_loop(&counter, &course, range, &mut |this| this.statements(body)),
                }
                self.last_loop = Some((counter, self.scope.indexes.len()));
            }
        }
    }

    /// A loop of blocks around `body`. The counter must be an integer that stays small.
    pub(super) fn loop_with(&mut self, counter: &Counter, body: &mut dyn FnMut(&mut Self)) {
        let course = counter.simulate(self.scope.reached, i64::MAX).expect("there is no limit");
        let [start, bound, step] = [counter.start, counter.bound, counter.step].map(|s| self.source(s, counter.ty));
        self.counted_loop(counter, &course, Range { start, bound, step, array: None }, body);
    }

    pub(super) fn source(&mut self, source: Source, ty: Type) -> Value {
        match source {
            Source::Constant(value) => self.constant(ty, value),
            Source::Argument(values) => self.number(ty, values),
            Source::Memory(values) => self.input(Type::PTR, Input::Stored(ty, values)),
            Source::Outer(index) => self.resize(index.value, ty, index.signed),
            Source::Data(mask) => {
                let data = self.integer(ty, 0);
                self.at().binary_int(Opcode::And, data, mask)
            }
        }
    }

    fn fetch(&mut self, source: Source, value: Value, ty: Type) -> Value {
        let access = Access::aligned(ty.natural_align());
        if matches!(source, Source::Memory(_)) { self.at().load(ty, value, access) } else { value }
    }

    fn range(&mut self, counter: &Counter, course: &Course) -> Range {
        let [start, bound, step] = [counter.start, counter.bound, counter.step].map(|s| self.source(s, counter.ty));
        let start = self.fetch(counter.start, start, counter.ty);
        // A pointer that stays near its array orders as the signed index does.
        let is_near = |source| match source {
            Source::Constant(value) => value.unsigned_abs() < 1000,
            Source::Argument(values) => values.iter().all(|value| value.unsigned_abs() < 1000),
            _ => !matches!(source, Source::Memory(_)),
        };
        let can_walk = (counter.ty, counter.reading) == (Type::I64, Reading::Signed)
            && (counter.predicate.is_signed() || counter.predicate.is_equality())
            && (is_near(counter.start)
                && is_near(counter.bound)
                && counter.test != Test::For
                && course.spans.is_some());
        if !can_walk || !self.dice.percent(25) {
            return Range { start, bound, step, array: None };
        }
        let array = self.dice.below(self.arrays.len());
        let [start, bound] = [start, bound].map(|index| self.advance(array, self.arrays[array].base, index));
        Range { start, bound, step, array: Some(array) }
    }

    fn goes_on(&mut self, counter: &Counter, range: Range, value: Value, sense: bool) -> Value {
        use IntPredicate::*;
        let predicate = match counter.predicate {
            Slt if range.array.is_some() => Ult,
            Sle if range.array.is_some() => Ule,
            Sgt if range.array.is_some() => Ugt,
            Sge if range.array.is_some() => Uge,
            predicate => predicate,
        };
        let bound = self.fetch(counter.bound, range.bound, counter.ty);
        self.compare(if sense { predicate } else { predicate.inverse() }, value, bound)
    }

    fn leave_unless_going_on(&mut self, counter: &Counter, range: Range, value: Value, exit: &mut Join) {
        let sense = self.dice.percent(75);
        let condition = self.goes_on(counter, range, value, sense);
        self.leave_if(condition, !sense, exit);
    }

    fn step(&mut self, range: Range, value: Value) -> Value {
        match (range.array, self.func.as_int(range.step)) {
            (Some(array), _) => self.advance(array, value, range.step),
            (None, Some(step @ ..0)) if self.dice.percent(40) => self.binary_int(Opcode::Sub, value, -step),
            _ => self.binary(Opcode::Add, value, range.step),
        }
    }

    /// Adds what the body knows to the scope.
    fn enter_body(&mut self, counter: &Counter, course: &Course, range: Range, value: Value) {
        self.scope.repeats *= course.bodies.into_iter().fold(1, i64::max);
        (0..CALLS).for_each(|call| self.scope.reached[call] &= course.bodies[call] > 0);
        match (range.array, course.spans) {
            (Some(array), Some(spans)) => self.scope.walkers.push(Walker { array, pointer: value, spans }),
            (_, Some(spans)) => {
                let is_distance = counter.reading == Reading::Distance;
                let index = if is_distance { self.binary(Opcode::Sub, value, range.start) } else { value };
                self.scope.indexes.push(Index { value: index, signed: counter.reading != Reading::Unsigned, spans });
            }
            _ => {}
        }
        self.scope.available.extend(range.array.is_none().then_some(value));
    }

    fn add_hints(&mut self, header: Block) {
        if self.dice.percent(50) {
            self.func.loop_attrs_mut(header).hints |= LoopHints::MUST_PROGRESS;
        }
        match self.dice.below(60) {
            0 => self.func.loop_attrs_mut(header).unroll_count = Some(self.dice.between(1, 5) as u32),
            1 => self.func.loop_attrs_mut(header).hints |= LoopHints::UNROLL_FULLY,
            2 => self.func.loop_attrs_mut(header).hints |= LoopHints::VECTORIZE,
            3 => self.func.loop_attrs_mut(header).vector_width = Some(self.dice.pick(&[2, 4, 8])),
            _ => {}
        }
    }

    /// Starts a loop whose counter is the last of the values, and returns its header.
    fn open_loop(&mut self) -> Block {
        let mut header = self.new_join();
        self.jump_to(&mut header);
        self.seal(header);
        self.add_hints(self.block);
        self.block
    }

    /// A body from which `break` goes to `exit`.
    fn breakable(&mut self, exit: Join, body: impl FnOnce(&mut Self)) -> Join {
        let latch = self.new_join();
        self.targets.extend([exit, latch]);
        self.scoped(body);
        let (mut latch, exit) =
            (self.targets.remove(self.targets.len() - 1), self.targets.remove(self.targets.len() - 1));
        if self.func.predecessors(latch.block).is_empty() {
            self.func.erase_blocks(&[latch.block]);
        } else {
            self.jump_to(&mut latch);
            self.seal(latch);
        }
        exit
    }

    /// Goes on after a loop, and sometimes uses its counter's last value.
    fn finish_loop(&mut self, exit: Join) {
        self.seal(exit);
        let last = self.values.pop().filter(|&last| self.func.ty(last).is_int());
        if let Some(last) = last.filter(|_| self.dice.percent(if self.scope.in_nest { 3 } else { 30 })) {
            self.scope.available.push(last);
            self.absorb(last);
        }
    }

    fn counted_loop(&mut self, counter: &Counter, course: &Course, range: Range, body: &mut dyn FnMut(&mut Self)) {
        let slot = self.values.len();
        self.values.push(range.start);
        let mut exit = self.new_join();
        if counter.test == Test::Guarded {
            self.leave_unless_going_on(counter, range, range.start, &mut exit);
        }
        let header = self.open_loop();
        let value = self.values[slot];
        if counter.test == Test::Top {
            self.leave_unless_going_on(counter, range, value, &mut exit);
        }
        let mut exit = self.breakable(exit, |this| {
            this.enter_body(counter, course, range, value);
            body(this);
        });
        self.values[slot] = self.step(range, value);
        let back = if counter.test == Test::Top {
            self.at().jump(header, &[])
        } else {
            let (tested, sense) =
                (if counter.test == Test::BottomOld { value } else { self.values[slot] }, self.dice.percent(70));
            let condition = self.goes_on(counter, range, tested, sense);
            let [if_true, if_false] = if sense { [header, exit.block] } else { [exit.block, header] };
            let edges = self.at().branch(condition, if_true, if_false);
            self.connect(&mut exit, edges[usize::from(sense)]);
            edges[usize::from(!sense)]
        };
        self.close(back);
        self.finish_loop(exit);
    }

    fn for_region(&mut self, counter: &Counter, course: &Course, range: Range, body: &[Statement]) {
        let carried = self.carried();
        let initial = carried.iter().map(|&number| self.values[number]);
        let operands: Vec<Value> = [range.start, range.bound, range.step].into_iter().chain(initial).collect();
        let op = self.at().op(Opcode::For, Attr::None, &operands, &[]);
        self.region(op, &[counter.ty], &carried, |this, args| {
            this.add_hints(this.block);
            this.enter_body(counter, course, range, args[0]);
            this.statements(body);
            (Opcode::Yield, Vec::new())
        });
        self.take_results(op, &carried);
    }

    fn while_region(&mut self, counter: &Counter, course: &Course, range: Range, body: &[Statement]) {
        let (carried, ty) = (self.carried(), self.func.ty(range.start));
        let operands: Vec<Value> = [range.start].into_iter().chain(carried.iter().map(|&n| self.values[n])).collect();
        let op = self.at().op(Opcode::While, Attr::None, &operands, &[ty]);
        self.region(op, &[ty], &carried, |this, args| {
            this.add_hints(this.block);
            (Opcode::Condition, vec![this.goes_on(counter, range, args[0], true), args[0]])
        });
        self.region(op, &[ty], &carried, |this, args| {
            this.enter_body(counter, course, range, args[0]);
            this.statements(body);
            (Opcode::Yield, vec![this.step(range, args[0])])
        });
        self.take_results(op, &carried);
    }

    /// A loop that clears or shifts out the bits of a byte, so that no formula gives its count.
    fn loop_without_counter(&mut self, body: &[Statement]) {
        let (slot, seed) = (self.values.len(), self.integer(Type::I32, 1));
        let (bits, zero) = (self.at().binary_int(Opcode::And, seed, 255), self.func.zero(Type::I32));
        self.values.extend([zero, bits]);
        let mut exit = self.new_join();
        let header = self.open_loop();
        let (count, bits) = (self.values[slot], self.values[slot + 1]);
        let is_done = self.compare(IntPredicate::Eq, bits, zero);
        self.leave_if(is_done, true, &mut exit);
        let exit = self.breakable(exit, |this| {
            this.scope.repeats *= 8;
            this.scope.available.push(bits);
            this.scope.indexes.push(Index { value: count, signed: true, spans: Spans([(0, 7); CALLS]) });
            this.statements(body);
        });
        self.values[slot] = self.binary_int(Opcode::Add, count, 1);
        self.values[slot + 1] = if self.dice.percent(50) {
            self.binary_int(Opcode::LShr, bits, 1)
        } else {
            let less = self.binary_int(Opcode::Add, bits, -1);
            self.binary(Opcode::And, bits, less)
        };
        let back = self.at().jump(header, &[]);
        self.close(back);
        self.seal(exit);
        self.values.truncate(slot);
    }

    /// A cycle with two entries.
    fn irreducible_cycle(&mut self, body: &[Statement]) {
        let (slot, zero, rounds) = (self.values.len(), self.func.zero(Type::I32), self.dice.between(1, 5));
        self.values.push(zero);
        let [mut first, mut second, mut exit] = [(); 3].map(|()| self.new_join());
        let (start, skip) = (first.block, self.condition());
        self.leave_if(skip, true, &mut second);
        self.jump_to(&mut first);
        let half = |this: &mut Self, statements| {
            this.scoped(|this| {
                this.scope.repeats *= rounds + 1;
                this.scope.indexes.push(Index {
                    value: this.values[slot],
                    signed: true,
                    spans: Spans([(0, rounds); CALLS]),
                });
                this.statements(statements);
            });
        };
        self.seal(first);
        half(self, &body[..body.len() / 2]);
        self.jump_to(&mut second);
        self.seal(second);
        half(self, &body[body.len() / 2..]);
        let count = self.values[slot];
        let is_done = self.at().icmp_int(IntPredicate::Sge, count, rounds);
        self.leave_if(is_done, true, &mut exit);
        self.values[slot] = self.binary_int(Opcode::Add, count, 1);
        let back = self.at().jump(start, &[]);
        self.close(back);
        self.finish_loop(exit);
    }
}
