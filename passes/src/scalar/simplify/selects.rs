//! Selects, and operations on a choice among constants.

use super::rules::{Rules, all_ones};
use crate::scalar::fold;
use hopt_ir::IntPredicate::{self, *};
use hopt_ir::{Attr, Builder, Constant, Flags, Opcode, Type, Value, sign_extend};
use smallvec::SmallVec;

/// The most inputs of a phi of constants that an operation is applied to.
const MAX_CHOICES: usize = 8;

impl Rules<'_> {
    pub(super) fn select(&mut self) -> Option<Value> {
        let [condition, if_true, if_false] = self.operand_array(self.op);
        let is_poison = |value| self.as_constant(value) == Some(&Constant::Poison);
        if if_true == if_false || self.as_bits(condition) == Some(1) || is_poison(if_false) {
            return Some(if_true);
        }
        if self.as_bits(condition) == Some(0) || is_poison(if_true) {
            return Some(if_false);
        }
        if self.ty(condition).is_vector() {
            return None;
        }
        if let Some(inverse) = self.complemented(condition) {
            return Some(self.build.select(inverse, if_false, if_true));
        }
        let settled = |arm, index| {
            self.defined_by(arm, Opcode::Select)
                .filter(|&inner| self.operand(inner, 0) == condition)
                .map(|inner| self.operand(inner, index))
        };
        if let arms @ ((Some(_), _) | (_, Some(_))) = (settled(if_true, 1), settled(if_false, 2)) {
            return Some(self.build.select(condition, arms.0.unwrap_or(if_true), arms.1.unwrap_or(if_false)));
        }
        self.result_type().is_int().then_some(())?;
        let by_comparison = self.as_icmp(condition).and_then(|test| self.by_comparison(test, if_true, if_false));
        by_comparison.or_else(|| self.by_arms(condition, if_true, if_false))
    }

    fn by_arms(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
        let ty = self.result_type();
        match (self.as_bits(if_true), self.as_bits(if_false)) {
            (Some(bits), Some(0)) if bits == 1 || bits == all_ones(ty) => {
                return Some(self.resize(condition, bits != 1));
            }
            (Some(0), Some(bits)) if bits == 1 || bits == all_ones(ty) => {
                let inverse = self.not(condition);
                return Some(self.resize(inverse, bits != 1));
            }
            (None, Some(0)) if ty == Type::I1 => return self.both_tests(condition, if_true, true, false),
            (Some(1), None) if ty == Type::I1 => return self.both_tests(condition, if_false, false, false),
            _ => {}
        }
        // A conditional increment adds the condition.
        let is_step = |next, value| self.with_number(next, Opcode::Add) == Some((value, 1)) && self.is_used_once(next);
        let (next, value) =
            [(if_true, if_false), (if_false, if_true)].into_iter().find(|&(next, value)| is_step(next, value))?;
        let (flags, step) = (self.flags_of(next), if next == if_true { condition } else { self.not(condition) });
        let step = self.resize(step, false);
        Some(self.build.binary_with(Opcode::Add, flags, value, step))
    }

    fn by_comparison(
        &mut self,
        (predicate, left, right): (IntPredicate, Value, Value),
        if_true: Value,
        if_false: Value,
    ) -> Option<Value> {
        if predicate.is_equality() {
            let picks_either = [if_true, if_false] == [left, right] || [if_false, if_true] == [left, right];
            return picks_either.then_some(if predicate == Eq { if_false } else { if_true });
        }
        for (predicate, kept, other) in [(predicate, if_true, if_false), (predicate.inverse(), if_false, if_true)] {
            if let Some(opcode) = self.extreme_for(predicate, [left, right], [kept, other]) {
                return Some(self.binary(opcode, kept, other));
            }
            let is_negative = matches!((predicate, self.as_int(right)), (Slt, Some(0 | 1)) | (Sle, Some(-1 | 0)));
            if is_negative && other == left && self.negated(kept) == Some(left) {
                let (flags, size) = (self.flags_of(kept) & Flags::NSW, self.build.unary(Opcode::Abs, left));
                return Some(self.build.flagged(size, flags));
            }
            // `a < b ? b - a : a - b`
            let is_difference = |value, parts| {
                self.parts(value, Opcode::Sub) == Some(parts) && self.flags_of(value).contains(Flags::NSW)
            };
            if matches!(predicate, Slt | Sle)
                && is_difference(kept, (right, left))
                && is_difference(other, (left, right))
            {
                return Some(self.build.unary(Opcode::Abs, other));
            }
        }
        None
    }

    /// The minimum or maximum that gives `kept` when `left` compares so with `right`, and else `other`.
    fn extreme_for(
        &self,
        predicate: IntPredicate,
        [left, right]: [Value; 2],
        [kept, other]: [Value; 2],
    ) -> Option<Opcode> {
        let (is_less, is_strict) =
            (matches!(predicate, Slt | Sle | Ult | Ule), matches!(predicate, Slt | Sgt | Ult | Ugt));
        // The arms may be extensions of what was compared.
        let extension = if predicate.is_signed() { Opcode::SExt } else { Opcode::ZExt };
        let stands_for = |arm, compared| arm == compared || self.inner(arm, extension) == Some(compared);
        let number = |value| {
            let bits = self.as_bits(value).filter(|_| self.ty(value).bits() <= 64)?;
            Some(if predicate.is_signed() { sign_extend(bits, self.ty(value).bits()) } else { bits as i128 })
        };
        let is_bound = number(right)
            .zip(number(other))
            .is_some_and(|(bound, arm)| arm == bound || arm == bound + if is_less == is_strict { -1 } else { 1 });
        (stands_for(kept, left) && (stands_for(other, right) || is_bound)).then_some(
            match (predicate.is_signed(), is_less) {
                (true, true) => Opcode::SMin,
                (true, false) => Opcode::SMax,
                (false, true) => Opcode::UMin,
                (false, false) => Opcode::UMax,
            },
        )
    }

    /// Applies the operation to each constant that a select or phi chooses from.
    pub(super) fn over_constant_choices(&mut self) -> Option<Value> {
        let (op, ty) = (self.op, self.result_type());
        let mut variables = self.operands(op).iter().copied().filter(|&operand| self.as_constant(operand).is_none());
        let chosen = variables.next().filter(|_| variables.next().is_none() && !ty.is_vector())?;
        let choice = self.def_op(chosen).filter(|&def| matches!(self.opcode(def), Opcode::Select | Opcode::Phi))?;
        let inputs = &self.operands(choice)[usize::from(!self.is_phi(choice))..];
        let is_free = self.is_used_once(chosen) || (ty == Type::I1 && !self.is_phi(choice));
        (is_free
            && inputs.len() <= MAX_CHOICES
            && !self.ty(chosen).is_vector()
            && !self.effects(op, self.symbols).is_observable())
        .then_some(())?;
        let fold = |&input: &Value| {
            fold::fold_with(self, self.symbols, op, |value| if value == chosen { input } else { value })
        };
        let folded: SmallVec<[Constant; 2]> = inputs.iter().map(fold).collect::<Option<_>>()?;
        let folded: SmallVec<[Value; 2]> =
            folded.into_iter().map(|constant| self.build.func.constant(ty, constant)).collect();
        Some(match self.is_phi(choice) {
            true => Builder::before(self.build.func, choice).value(Opcode::Phi, Attr::None, &folded, ty),
            false => self.build.select(self.build.func.operand(choice, 0), folded[0], folded[1]),
        })
    }
}
