//! Conditionals, switches and early exits.

use super::Statement;
use super::kernel::{CALLS, Kernel};
use hopt_ir::{Attr, IntPredicate, Opcode, Type, Value};

/// What the outcome of a condition tells the generator. Arrays are then too short for the other outcome.
#[derive(Clone, Copy)]
enum Knowledge {
    Nothing,
    /// Its value in each call.
    Invariant([bool; CALLS]),
    /// It is `truth` exactly if the index at `depth` is below `limits`.
    Below {
        depth: usize,
        limits: [i64; CALLS],
        truth: bool,
    },
}

impl Kernel {
    pub(super) fn any_branch(&mut self, body: &[Statement]) {
        if self.dice.percent(if self.style.tame { 5 } else { 20 }) {
            return self.switch(body);
        }
        let (condition, knowledge) = self.test();
        let arms = body.split_at(body.len().div_ceil(2));
        let arm = |this: &mut Self, outcome| {
            this.assume(knowledge, outcome);
            this.statements(if outcome { arms.0 } else { arms.1 });
        };
        if self.style.regions && self.dice.percent(70) {
            let (carried, op) = (self.carried(), self.at().op(Opcode::If, Attr::None, &[condition], &[]));
            for outcome in [true, false] {
                self.region(op, &[], &carried, |this, _| {
                    arm(this, outcome);
                    (Opcode::Yield, Vec::new())
                });
            }
            return self.take_results(op, &carried);
        }
        let (mut otherwise, mut end) = (self.new_join(), self.new_join());
        self.leave_if(condition, false, &mut otherwise);
        self.scoped(|this| arm(this, true));
        if arms.1.is_empty() {
            self.func.erase_blocks(&[end.block]);
            self.jump_to(&mut otherwise);
            return self.seal(otherwise);
        }
        self.jump_to(&mut end);
        self.seal(otherwise);
        self.scoped(|this| arm(this, false));
        self.jump_to(&mut end);
        self.seal(end);
    }

    /// A `break`, `continue` or `return` under a condition.
    pub(super) fn early_exit(&mut self) {
        let innermost = self.targets.len().saturating_sub(2).max(self.scope.first_target);
        let first = if self.dice.percent(70) { innermost } else { self.scope.first_target };
        let Some(target) = self.dice.pick_any(first..self.targets.len()) else { return };
        let ((condition, knowledge), when) = (self.test(), self.dice.percent(70));
        let mut join = self.targets.remove(target);
        self.leave_if(condition, when, &mut join);
        self.targets.insert(target, join);
        self.assume(knowledge, !when);
    }

    fn test(&mut self) -> (Value, Knowledge) {
        let depth = self.scope.indexes.len().checked_sub(if self.dice.percent(85) { 1 } else { 2 });
        match (self.dice.below(10), depth) {
            (0..=2, _) => {
                let values = self.per_call(|dice| dice.between(0, 1).into());
                let ty = self.dice.pick(&[Type::I1, Type::I32]);
                let flag = self.number(ty, values);
                let flag = if ty == Type::I1 { flag } else { self.at().icmp_int(IntPredicate::Ne, flag, 0) };
                (flag, Knowledge::Invariant(values.map(|value| value != 0)))
            }
            (3..=6, Some(depth)) => self.index_test(depth),
            _ => (self.condition(), Knowledge::Nothing),
        }
    }

    fn index_test(&mut self, depth: usize) -> (Value, Knowledge) {
        use IntPredicate::*;
        let index = self.scope.indexes[depth];
        let is_wide = self.func.ty(index.value).bits() >= 16;
        let value = if is_wide { index.value } else { self.resize(index.value, Type::I32, index.signed) };
        let (ty, is_constant) = (self.func.ty(value), self.dice.percent(35));
        let limits = index.spans.0.map(|(low, high)| self.dice.between(low - 1, high + 1));
        let limits = if is_constant { [limits[0]; CALLS] } else { limits };
        let limit = if is_constant { self.func.int(ty, limits[0]) } else { self.number(ty, limits.map(i128::from)) };
        let predicate = self.dice.pick(&[Slt, Slt, Slt, Sle, Sgt, Sge, Ult, Uge, Eq, Ne]);
        let knowledge = match predicate {
            Slt | Sge => Knowledge::Below { depth, limits, truth: predicate == Slt },
            Sle | Sgt => Knowledge::Below { depth, limits: limits.map(|limit| limit + 1), truth: predicate == Sle },
            _ => Knowledge::Nothing,
        };
        (self.compare(predicate, value, limit), knowledge)
    }

    fn assume(&mut self, knowledge: Knowledge, outcome: bool) {
        for call in 0..CALLS {
            self.scope.reached[call] &= match knowledge {
                Knowledge::Nothing => true,
                Knowledge::Invariant(values) => values[call] == outcome,
                Knowledge::Below { depth, limits, truth } => {
                    let (span, limit) = (&mut self.scope.indexes[depth].spans.0[call], limits[call]);
                    let (low, high) =
                        if outcome == truth { (span.0, span.1.min(limit - 1)) } else { (span.0.max(limit), span.1) };
                    *span = (low, high.max(low));
                    low <= high
                }
            };
        }
    }

    fn switch(&mut self, body: &[Statement]) {
        let ty = Some(self.int_type()).filter(|ty| ty.bits() >= 8).unwrap_or(Type::I32);
        let value = if self.dice.percent(25) { self.invariant(ty) } else { self.integer(ty, 1) };
        let value = if self.dice.percent(70) { self.at().binary_int(Opcode::And, value, 7) } else { value };
        let (spacing, first) = (self.dice.pick(&[1, 1, 1, 2, 11]), self.dice.between(-1, 2));
        let (mut end, count) = (self.new_join(), self.dice.between(1, 7));
        let mut arms: Vec<_> = (0..self.dice.between(body.len() as i64, 4)).map(|_| self.new_join()).collect();
        let choices: Vec<usize> = (0..arms.len()).chain((0..count).map(|_| self.dice.below(arms.len() + 1))).collect();
        let blocks: Vec<_> = choices.iter().map(|&choice| arms.get(choice).unwrap_or(&end).block).collect();
        let label = |number: usize| hopt_ir::truncate((first + number as i64 * spacing) as u128, ty.bits());
        let cases: Vec<_> = blocks[1..].iter().enumerate().map(|(number, &block)| (label(number), block)).collect();
        let op = self.at().switch(value, blocks[0], &cases);
        for (edge, &choice) in self.func.edges_of(op).zip(&choices) {
            self.connect(arms.get_mut(choice).unwrap_or(&mut end), edge);
        }
        for number in 0..arms.len() {
            self.seal(arms.remove(0));
            self.scoped(|this| match body.get(number..=number) {
                Some(statement) => this.statements(statement),
                None => this.assign_constant(),
            });
            let falls_through = self.dice.percent(25);
            self.jump_to(arms.first_mut().filter(|_| falls_through).unwrap_or(&mut end));
        }
        self.seal(end);
    }
}
