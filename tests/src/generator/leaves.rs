//! The statements that contain no others: the things that loop bodies do.

use super::kernel::Kernel;
use super::program::Helper;
use hopt_ir::{Access, AtomicOrdering, Attr, CallSite, Flags, IntPredicate, Opcode, RmwOperator, Type, Value};

type Leaf = fn(&mut Kernel);

/// Each kind of statement, with its weight in a tame kernel and in any other.
const LEAVES: &[(usize, usize, Leaf)] = &[
    (20, 14, Kernel::map),
    (16, 10, Kernel::reduce),
    (3, 10, Kernel::update_variable),
    (7, 4, Kernel::fill),
    (7, 4, Kernel::copy),
    (9, 5, Kernel::stencil),
    (7, 4, Kernel::accumulate_in_memory),
    (2, 2, Kernel::store_invariant),
    (3, 3, Kernel::store_conditionally),
    (3, 2, Kernel::update_neighbours),
    (5, 2, Kernel::update_channels),
    (3, 1, Kernel::store_running_total),
    (3, 3, Kernel::step_variable),
    (1, 3, Kernel::rotate_variables),
    (3, 9, Kernel::early_exit),
    (1, 2, Kernel::divide_if_nonzero),
    (1, 2, Kernel::branch_on_flag),
    (1, 4, Kernel::observe),
    (0, 1, Kernel::maybe_exit),
    (0, 2, Kernel::move_bytes),
    (0, 2, Kernel::use_record),
    (2, 7, Kernel::pack_record),
    (0, 1, Kernel::update_atomically),
    (0, 2, Kernel::crowd_registers),
    (0, 5, Kernel::vector_statement),
    (2, 12, Kernel::tangle),
    (3, 3, Kernel::chain),
    (4, 4, Kernel::tight_sum),
    (1, 3, Kernel::look_up),
    (1, 4, Kernel::update_indirectly),
    (1, 2, Kernel::recurse),
];

impl Kernel {
    pub(super) fn leaf(&mut self) {
        let weigh = |&(tame, wild, leaf): &(usize, usize, Leaf)| (if self.style.tame { tame } else { wild }, leaf);
        let leaves: Vec<_> = LEAVES.iter().map(weigh).collect();
        self.dice.weighted(&leaves)(self);
    }

    pub(super) fn call(&mut self, helper: Helper, args: &[Value]) -> Vec<Value> {
        if !self.helpers.contains(&helper) {
            self.helpers.push(helper);
        }
        let callee = self.func.address(helper.name().into(), 0);
        let call = self.at().call(callee, CallSite::new(helper.signature()), args);
        self.func.results(call).to_vec()
    }

    fn writable_variable(&mut self, is_reduction: bool) -> Option<usize> {
        let wanted = |number: &usize| self.variables[*number].reduction.is_some() == is_reduction;
        self.dice.pick_any(self.scope.writable.iter().copied().filter(wanted))
    }

    /// Makes the kernel's result depend on `value`.
    pub(super) fn absorb(&mut self, value: Value) {
        let integers = self.scope.writable.iter().copied().filter(|&number| self.variables[number].ty.is_int());
        let Some(number) = self.dice.pick_any(integers) else {
            let array = self.any_array();
            let (value, element) = (self.convert(value, self.arrays[array].ty), self.element(array, false));
            return self.store(value, element, 0);
        };
        let (old, value) = (self.read(number), self.convert(value, self.variables[number].ty));
        let sum = self.binary(Opcode::Add, old, value);
        self.assign(number, sum);
    }

    pub(super) fn assign_constant(&mut self) {
        if let Some(number) = self.writable_variable(false) {
            let value = self.literal(self.variables[number].ty);
            self.assign(number, value);
        }
    }

    /// `a[i] = ...` or `a[i] += ...`.
    fn map(&mut self) {
        let Some(array) = self.array_where(|_| true) else { return };
        let (depth, offset) = (self.depth(), self.offset());
        let (mut value, element) = (self.expression(self.arrays[array].ty, depth), self.element(array, false));
        if self.dice.percent(35) {
            let old = self.load(element, offset);
            value = self.combine(old, value);
        }
        self.store(value, element, offset);
    }

    fn reduce(&mut self) {
        let Some(number) = self.writable_variable(true) else { return self.update_variable() };
        let (ty, depth) = (self.variables[number].ty, self.depth());
        let (opcode, old) = (self.variables[number].reduction.unwrap_or(Opcode::Add), self.read(number));
        let mut new = match opcode {
            Opcode::FAdd => {
                // Whole numbers this small add up exactly, in any order and fused or not.
                let mut term = self.whole_float(ty);
                if ty != Type::F32 && self.dice.percent(50) {
                    let factor = self.whole_float(ty);
                    term = self.at().binary_with(Opcode::FMul, Flags::CONTRACT, term, factor);
                }
                self.at().binary_with(opcode, Flags::REASSOC | Flags::CONTRACT, old, term)
            }
            Opcode::MinNum | Opcode::MaxNum => {
                let term = self.float(ty, depth);
                let term = self.unsigned_zero(term);
                self.at().binary(opcode, old, term)
            }
            _ => {
                let term = self.integer(ty, depth);
                self.reduce_step(opcode, old, term)
            }
        };
        if self.dice.percent(12) {
            let condition = self.condition();
            new = self.at().select(condition, new, old);
        }
        self.assign(number, new);
    }

    fn update_variable(&mut self) {
        let Some(number) = self.writable_variable(false) else { return self.map() };
        let depth = self.depth();
        let mut value = self.expression(self.variables[number].ty, depth);
        if self.dice.percent(75) {
            let old = self.read(number);
            value = self.combine(old, value);
        }
        self.assign(number, value);
    }

    /// Makes a variable an induction, of the first order or the second.
    fn step_variable(&mut self) {
        let ty = self.int_type();
        let counter = self.scope.indexes.last().map(|index| index.value).filter(|_| self.dice.percent(35));
        let step = counter.unwrap_or_else(|| self.invariant(ty));
        self.absorb(step);
    }

    /// Exchanges two variables, so that their phis depend on each other.
    fn rotate_variables(&mut self) {
        let (Some(first), Some(second)) = (self.writable_variable(false), self.writable_variable(false)) else {
            return;
        };
        let [a, b] = [first, second].map(|number| self.read(number));
        let (a, b) = (self.convert(a, self.variables[second].ty), self.convert(b, self.variables[first].ty));
        self.assign(first, b);
        self.assign(second, a);
    }

    fn fill(&mut self) {
        let Some(array) = self.array_where(|_| true) else { return };
        let ty = self.arrays[array].ty;
        let value = match self.dice.below(4) {
            0 if ty.is_int() => self.invariant(ty),
            1 if ty.is_int() => {
                let byte = self.dice.pick(&[0xff, 0x01, 0x5a]);
                self.func.bits(ty, u128::from_le_bytes([byte; 16]))
            }
            2 => self.literal(ty),
            _ => self.func.zero(ty),
        };
        let element = self.element(array, false);
        self.store(value, element, 0);
    }

    fn copy(&mut self) {
        let (to, offset) = (self.any_array(), self.offset());
        let ty = self.arrays[to].ty;
        let from = self.array_where(|other| other == ty).unwrap_or(to);
        let [from, to] = [from, to].map(|array| self.element(array, false));
        let value = self.load(from, offset);
        self.store(value, to, 0);
    }

    /// Combines neighbouring elements, which the next iteration reads again.
    fn stencil(&mut self) {
        let (array, first) = (self.any_array(), self.dice.between(-2, 0));
        let element = self.element(array, false);
        let mut value = self.load(element, first);
        for distance in 1..=self.dice.between(1, 3) {
            if distance == 1 || self.dice.percent(70) {
                let neighbour = self.load(element, first + distance);
                value = self.combine(value, neighbour);
            }
        }
        match self.dice.below(4) {
            0 => self.absorb(value),
            1 => {
                let offset = self.dice.between(-1, 3);
                self.store(value, element, offset);
            }
            _ => {
                let to = self.any_array();
                let (value, to) = (self.convert(value, self.arrays[to].ty), self.element(to, false));
                self.store(value, to, 0);
            }
        }
    }

    /// `*sum += ...`, with an address that the innermost loop does not change.
    fn accumulate_in_memory(&mut self) {
        let (array, depth, offset) = (self.any_array(), self.depth(), self.offset());
        let (element, term) = (self.element(array, true), self.expression(self.arrays[array].ty, depth));
        let old = self.load(element, offset);
        let new = self.combine(old, term);
        self.store(new, element, offset);
    }

    /// A store to one place, which a second one may overwrite at once.
    fn store_invariant(&mut self) {
        let (array, offset) = (self.any_array(), self.offset());
        let element = self.element(array, true);
        for _ in 0..self.dice.between(1, 2) {
            let value = self.expression(self.arrays[array].ty, 0);
            self.store(value, element, offset);
        }
    }

    /// Runs `build` only if `condition` holds.
    pub(super) fn only_if(&mut self, condition: Value, build: impl FnOnce(&mut Self)) {
        let mut end = self.new_join();
        self.leave_if(condition, false, &mut end);
        self.scoped(build);
        self.jump_to(&mut end);
        self.seal(end);
    }

    fn store_conditionally(&mut self) {
        let (condition, store) =
            (self.condition(), self.dice.pick(&[Self::map, Self::map, Self::accumulate_in_memory]));
        self.only_if(condition, store);
    }

    /// An invariant division that traps if it is hoisted over its test.
    fn divide_if_nonzero(&mut self) {
        let values = self.per_call(|dice| dice.pick(&[0, 0, 1, 3, 10]));
        let divisor = self.number(Type::I32, values);
        let is_safe = self.at().icmp_int(IntPredicate::Ne, divisor, 0);
        self.only_if(is_safe, |this| {
            let (dividend, opcode) = (this.invariant(Type::I32), this.dice.pick(&[Opcode::SDiv, Opcode::URem]));
            let quotient = this.binary(opcode, dividend, divisor);
            this.absorb(quotient);
        });
    }

    /// Sets a flag on one path and tests it after the join, as clang's cleanups do.
    fn branch_on_flag(&mut self) {
        let (condition, slot) = (self.condition(), self.values.len());
        let [clear, set] = [0, 2].map(|value| self.func.int(Type::I32, value));
        self.values.push(clear);
        self.only_if(condition, |this| {
            this.map();
            this.values[slot] = set;
        });
        let flag = self.values.remove(slot);
        if self.dice.percent(40) {
            self.store_conditionally();
        }
        let predicate = self.dice.pick(&[IntPredicate::Eq, IntPredicate::Ne]);
        let again = self.at().icmp(predicate, flag, clear);
        self.only_if(again, Self::reduce);
    }

    /// The same statement on adjacent elements, as in a loop that was unrolled by hand.
    fn update_neighbours(&mut self) {
        let to = self.any_array();
        let ty = self.arrays[to].ty;
        let sources = [(); 2].map(|()| self.array_where(|other| other == ty).unwrap_or(to));
        let [left, right, to] = [sources[0], sources[1], to].map(|array| self.element(array, false));
        let (count, dice) = (self.dice.pick(&[2, 3, 4, 4, 8]), self.dice.clone());
        for offset in 0..count {
            let (left, right) = (self.load(left, offset), self.load(right, offset));
            self.dice = dice.clone();
            let value = self.combine(left, right);
            self.store(value, to, offset);
        }
    }

    /// Like statements on all the elements of a record, some with an operand that they share.
    fn update_channels(&mut self) {
        let (to, channels) = (self.any_array(), self.dice.pick(&[2, 2, 3, 4]));
        let ty = self.arrays[to].ty;
        let from = self.array_where(|other| other == ty).unwrap_or(to);
        let (Some(from), Some(to)) = (self.record(from, channels), self.record(to, channels)) else {
            return self.map();
        };
        let shared = self.dice.percent(50).then(|| self.expression(ty, 0));
        let loaded: Vec<Value> = (0..channels).map(|channel| self.load(from, channel)).collect();
        let operands: Vec<Value> = (0..channels).map(|_| shared.unwrap_or_else(|| self.literal(ty))).collect();
        let (dice, odd_one) = (self.dice.clone(), self.dice.between(0, 12));
        for (channel, (&value, &operand)) in (0..).zip(loaded.iter().zip(&operands)) {
            if channel != odd_one {
                self.dice = dice.clone();
            }
            let once = self.combine(value, operand);
            let twice = self.combine(once, value);
            self.store(twice, to, channel);
        }
    }

    /// `a[i] = total += b[i]`, or the total before it.
    fn store_running_total(&mut self) {
        let integers = self.scope.writable.iter().copied().filter(|&number| self.variables[number].ty.is_int());
        let Some(number) = self.dice.pick_any(integers) else { return self.map() };
        let (before, opcode) = (self.read(number), self.dice.pick(&[Opcode::Add, Opcode::Add, Opcode::Xor]));
        let term = self.integer(self.variables[number].ty, 0);
        let after = self.binary(opcode, before, term);
        self.assign(number, after);
        let (array, total) = (self.any_array(), self.dice.pick(&[before, after]));
        let (value, element) = (self.convert(total, self.arrays[array].ty), self.element(array, false));
        self.store(value, element, 0);
    }

    pub(super) fn observe(&mut self) {
        let value = self.integer(Type::I64, 0);
        self.call(Helper::Observe, &[value]);
    }

    fn maybe_exit(&mut self) {
        let value = self.integer(Type::I32, 1);
        self.call(Helper::MaybeExit, &[value]);
    }

    fn move_bytes(&mut self) {
        let (to, count) = (self.any_array(), self.dice.pick(&[1, 2, 3, 4, 7, 8, 16, 33]));
        let (ty, stride) = (self.arrays[to].ty, self.arrays[to].stride());
        let mut size = self.func.int(Type::I64, count * stride);
        if self.dice.percent(30) {
            let wanted = self.integer(Type::I64, 0);
            let elements = self.at().binary_int(Opcode::URem, wanted, count + 1);
            size = self.binary_int(Opcode::Mul, elements, stride);
        }
        let from = self.array_where(|other| other == ty).unwrap_or(to);
        let (opcode, source) = if self.dice.percent(35) {
            (Opcode::MemSet, if ty.is_int() { self.integer(Type::I8, 0) } else { self.func.zero(Type::I8) })
        } else {
            let (is_apart, element) = (self.arrays[from].object != self.arrays[to].object, self.element(from, false));
            (if is_apart { Opcode::MemCpy } else { Opcode::MemMove }, self.address(element, 0, count, false))
        };
        let element = self.element(to, false);
        let target = self.address(element, 0, count, true);
        self.at().op(opcode, Attr::None, &[target, source, size], &[]);
    }

    /// A structure on the stack that is filled, copied, and read at another width.
    fn use_record(&mut self) {
        let (mut record, [zero, size]) =
            (self.at().alloca(16, 8), [self.func.zero(Type::I8), self.func.int(Type::I64, 16)]);
        self.at().op(Opcode::MemSet, Attr::None, &[record, zero, size], &[]);
        let field = |this: &mut Self, record| {
            let ty = this.dice.pick(&[Type::I8, Type::I16, Type::I32, Type::I32, Type::I64]);
            let offset = this.dice.below(16 / ty.bytes() as usize) as i64 * ty.bytes() as i64;
            (ty, this.at().offset(record, offset), Access::aligned(ty.natural_align()))
        };
        for _ in 0..self.dice.between(1, 3) {
            let (ty, address, access) = field(self, record);
            let value = self.integer(ty, 0);
            self.at().store(value, address, access);
        }
        if self.dice.percent(60) {
            let copy = self.at().alloca(16, 8);
            self.at().op(Opcode::MemCpy, Attr::None, &[copy, record, size], &[]);
            record = copy;
        }
        if self.dice.percent(25) {
            self.call(Helper::Scramble, &[record]);
        }
        for _ in 0..2 {
            let (ty, address, access) = field(self, record);
            let value = self.at().load(ty, address, access);
            self.absorb(value);
        }
    }

    fn update_atomically(&mut self) {
        use RmwOperator::*;
        let Some(array) = self.array_where(|ty| ty.is_int() && [8, 16, 32, 64].contains(&ty.bits())) else { return };
        let (ty, invariant, ordering) = (self.arrays[array].ty, self.dice.percent(50), AtomicOrdering::Sequential);
        let (element, value) = (self.element(array, invariant), self.integer(ty, 0));
        let address = self.address(element, 0, 1, true);
        let op = if self.dice.percent(25) {
            let expected = self.integer(ty, 0);
            self.at().op(Opcode::CmpXchg, Attr::Ordering(ordering), &[address, expected, value], &[ty, Type::I1])
        } else {
            let operator = self.dice.pick(&[Exchange, Add, Sub, And, Nand, Or, Xor, SMax, SMin, UMax, UMin]);
            self.at().op(Opcode::AtomicRmw, Attr::Rmw(operator, ordering), &[address, value], &[ty])
        };
        if self.dice.percent(70) {
            let result = self.dice.pick(self.func.results(op));
            self.absorb(result);
        }
    }

    /// Keeps more values alive than there are registers, sometimes across a call.
    fn crowd_registers(&mut self) {
        let ty = if self.dice.percent(30) { self.float_type() } else { self.int_type() };
        let mut values = vec![self.expression(ty, 0), self.expression(ty, 0)];
        for _ in 0..self.dice.between(12, 18) {
            let (last, other) = (values[values.len() - 1], self.dice.pick(&values[..values.len() - 1]));
            let (for_floats, for_integers) = ([Opcode::FAdd, Opcode::FSub], [Opcode::Add, Opcode::Mul, Opcode::Sub]);
            let opcode = self.dice.pick(if ty.is_float() { &for_floats[..] } else { &for_integers });
            values.push(self.at().binary(opcode, last, other));
        }
        if self.dice.percent(50) {
            self.observe();
        }
        let opcode = if ty.is_float() { Opcode::FSub } else { Opcode::Sub };
        let total = values.into_iter().rev().reduce(|total, value| self.at().binary(opcode, value, total));
        total.into_iter().for_each(|total| self.absorb(total));
    }
}
