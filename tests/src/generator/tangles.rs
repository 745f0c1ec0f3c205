//! Statements for the scalar passes and alias analysis, whose rules need shapes that chance seldom gives.

use super::kernel::{CALLS, Kernel};
use super::program::{Helper, STASH};
use hopt_ir::{Access, Flags, IntPredicate, Opcode, Type, Value};

impl Kernel {
    /// Many operations on few values and constants, so that the same operand turns up on both sides of a rule.
    pub(super) fn tangle(&mut self) {
        use Opcode::*;
        let ty = self.int_type();
        let (mut numbers, mut truths) = (vec![self.integer(ty, 0), self.integer(ty, 0)], Vec::new());
        let constants =
            [self.literal(ty), self.literal(ty), self.func.int(ty, -1), self.func.zero(ty), self.func.int(ty, 1)];
        for _ in 0..self.dice.between(3, 9) {
            let left = if self.dice.percent(55) { numbers[numbers.len() - 1] } else { self.dice.pick(&numbers) };
            let right = if self.dice.percent(50) { self.dice.pick(&constants) } else { self.dice.pick(&numbers) };
            match (self.dice.below(16), truths.last().copied()) {
                (0..=2, _) => {
                    let predicate = self.dice.pick(IntPredicate::ALL);
                    truths.push(self.compare(predicate, left, right));
                }
                (3 | 4, Some(truth)) => {
                    let (predicate, opcode) = (self.dice.pick(IntPredicate::ALL), self.dice.pick(&[And, Or, Xor]));
                    let same = self.func.as_icmp(truth).map_or(left, |(_, operand, _)| operand);
                    let other = self.compare(predicate, same, right);
                    truths.push(self.at().binary(opcode, truth, other));
                }
                (5 | 6, Some(truth)) => {
                    let first =
                        if self.dice.percent(30) { self.dice.pick(&constants) } else { self.dice.pick(&numbers) };
                    numbers.push(self.at().select(truth, first, right));
                }
                (7, Some(truth)) => numbers.push(self.convert(truth, ty)),
                (8 | 9, _) => numbers.push(self.shift(left)),
                (10, _) => numbers.push(self.division(left)),
                (11, _) => {
                    let other = self.int_type();
                    let [left, right] = [left, right].map(|value| self.convert(value, other));
                    let value = if self.dice.percent(50) { self.combine(left, right) } else { left };
                    numbers.push(self.convert(value, ty));
                }
                _ => {
                    let opcode = self.dice.pick(&[Add, Add, Sub, Sub, Mul, And, And, Or, Xor, SMin, SMax, UMin, UMax]);
                    let [left, right] = if self.dice.percent(80) { [left, right] } else { [right, left] };
                    numbers.push(self.binary(opcode, left, right));
                }
            }
        }
        let results: Vec<Value> = [numbers.last(), truths.last()].into_iter().flatten().copied().collect();
        let (result, array) = (self.digest(&results), self.array_where(|element| element == Type::I64));
        match array.map(|array| self.element(array, false)) {
            Some(element) => self.store(result, element, 0),
            None => drop(self.call(Helper::Observe, &[result])),
        }
    }

    /// One operation over invariant and varying operands, which a pass may regroup.
    pub(super) fn chain(&mut self) {
        use Opcode::*;
        let (ty, opcode) = (self.int_type(), self.dice.pick(&[Add, Add, Add, Mul, And, Or, Xor, SMax]));
        let mut value = self.integer(ty, 0);
        for _ in 0..self.dice.between(2, 3) {
            let operand = if self.dice.percent(75) { self.invariant(ty) } else { self.integer(ty, 0) };
            value = self.binary(opcode, value, operand);
        }
        self.absorb(value);
    }

    /// A sum from one limit of its type to the other, which overflows in any other grouping.
    pub(super) fn tight_sum(&mut self) {
        let ty = self.dice.pick(&[Type::I8, Type::I16, Type::I32, Type::I32, Type::I64]);
        let (most, sign) = ((1i128 << (ty.bits() - 1)) - 20, self.dice.pick(&[1, -1]));
        let (data, start) = (self.integer(ty, 0), self.constant(ty, (-sign * most) & !7));
        let low_bits = self.at().binary_int(Opcode::And, data, 7);
        let mut value = self.at().binary(Opcode::Or, low_bits, start);
        let (opcode, is_constant) = (self.dice.pick(&[Opcode::Add, Opcode::Add, Opcode::Sub]), self.dice.percent(30));
        for less in [0, 3] {
            let term = (most - less) * if opcode == Opcode::Add { sign } else { -sign };
            let term = if is_constant { self.constant(ty, term) } else { self.number(ty, [term; CALLS]) };
            value = self.at().binary_with(opcode, Flags::NSW, value, term);
        }
        self.absorb(value);
    }

    /// A `switch` that only chooses among constants.
    pub(super) fn look_up(&mut self) {
        let (key_type, ty, slot) =
            (self.dice.pick(&[Type::I8, Type::I32, Type::I64]), self.int_type(), self.values.len());
        let (key, first, is_linear) = (self.integer(key_type, 0), self.dice.between(-2, 3), self.dice.percent(25));
        let default = self.literal(ty);
        self.values.push(default);
        let (mut end, mut cases) = (self.new_join(), Vec::new());
        for number in first..first + self.dice.between(4, 9) {
            if self.dice.percent(85) {
                cases.push((hopt_ir::truncate(number as u128, key_type.bits()), self.at().new_block()));
            }
        }
        let op = self.at().switch(key, end.block, &cases);
        self.func.edges_of(op).take(1).for_each(|edge| self.connect(&mut end, edge));
        for (label, block) in cases {
            self.block = block;
            self.values[slot] = if is_linear { self.func.bits(ty, 3 * label + 1) } else { self.literal(ty) };
            self.jump_to(&mut end);
        }
        self.seal(end);
        let chosen = self.values.remove(slot);
        self.absorb(chosen);
    }

    /// Changes an element through a pointer whose origin is hidden, between two plain loads of it.
    pub(super) fn update_indirectly(&mut self) {
        let Some(array) = self.array_where(Type::is_int) else { return };
        let (ty, access, invariant) = (self.arrays[array].ty, self.access(array), self.dice.percent(50));
        let element = self.element(array, invariant);
        let (before, mut address) = (self.load(element, 0), self.address(element, 0, 1, true));
        match self.dice.below(4) {
            0 if ty == Type::I32 => drop(self.call(Helper::Scramble, &[address])),
            1 => {
                let stash = self.func.address(STASH.into(), 0);
                self.at().store(address, stash, Access::aligned(8));
                self.observe();
                address = self.at().load(Type::PTR, stash, Access::aligned(8));
            }
            _ => {
                let other = self.array_where(|other| other == ty).unwrap_or(array);
                let (other, condition) = (self.element(other, false), self.condition());
                let other = self.address(other, 0, 1, true);
                address = self.at().select(condition, address, other);
            }
        }
        if self.dice.percent(80) {
            let value = self.integer(ty, 0);
            self.at().store(value, address, access);
        }
        let after = self.load(element, 0);
        let difference = self.at().binary(Opcode::Sub, after, before);
        self.absorb(difference);
    }

    pub(super) fn recurse(&mut self) {
        let [depth, seed] = [(); 2].map(|()| self.integer(Type::I32, 0));
        let depth = self.at().binary_int(Opcode::And, depth, 7);
        let result = self.call(Helper::Descend, &[depth, seed])[0];
        self.absorb(result);
    }
}
