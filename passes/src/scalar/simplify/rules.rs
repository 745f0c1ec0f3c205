//! What the rules share: matching operands, building replacements, and the choice of rules by opcode.

use crate::scalar::known_bits::KnownBits;
use crate::scalar::only_input;
use hopt_ir::dialect::Folded;
use hopt_ir::{Attr, Builder, Flags, Function, IntPredicate, Op, Opcode, Shape, SymbolTable, Type, Value, truncate};

/// What a rule did to the operation.
pub(super) enum Outcome {
    /// This value replaces it.
    Value(Value),
    /// It was changed in place.
    Changed,
    /// It has no effect, and no result that is used.
    Erased,
}

/// The rules, about to be tried on one operation. A rule builds nothing unless it applies.
pub(super) struct Rules<'a> {
    pub(super) build: Builder<'a>,
    pub(super) symbols: &'a SymbolTable,
    pub(super) op: Op,
}

impl std::ops::Deref for Rules<'_> {
    type Target = Function;
    fn deref(&self) -> &Function {
        self.build.func
    }
}

/// The constant of this type with every bit set.
pub(super) fn all_ones(ty: Type) -> u128 {
    truncate(u128::MAX, ty.bits())
}

/// The constant of this type with only the sign bit set.
pub(super) fn sign_bit(ty: Type) -> u128 {
    1 << (ty.bits() - 1)
}

impl Rules<'_> {
    pub(super) fn apply(mut self) -> Option<Outcome> {
        use Opcode::*;
        let (op, opcode) = (self.op, self.opcode(self.op));
        match opcode {
            Phi => return only_input(&self, op).map(Outcome::Value),
            Load => return None,
            Store => return self.narrow_update(),
            // Not by folding, which would also answer for each input of a phi.
            IsConstant => return self.as_bits(self.operand(op, 0)).map(|_| Outcome::Value(self.number(1))),
            MemCpy | MemMove | MemSet => return self.block_operation(),
            Call => return self.library_call(),
            Dialect => return self.dialect_fold().map(Outcome::Value),
            _ => {}
        }
        let (&first, &result) = (self.operands(op).first()?, self.results(op).first()?);
        if self.constant_to_the_right() {
            return Some(Outcome::Changed);
        }
        let value = match (opcode, opcode.shape()) {
            (Select, _) => self.masked_load_select().or_else(|| self.select()),
            (Freeze, _) => self.is_never_poison(first).then_some(first),
            (ExtractElement, _) => self.extract_element(),
            (Add | Sub | Or | Xor, _) if self.ty(result).is_vector() => {
                self.is_zero_vector(self.operand(op, 1)).then_some(first)
            }
            _ if self.ty(first).is_vector() || self.ty(result).is_vector() => None,
            (PtrAdd, _) => self.address(),
            (ICmp, _) => self.compare(),
            (FCmp, _) | (_, Shape::FloatUnary | Shape::FloatBinary) => self.float(),
            (_, Shape::Cast) => self.cast(),
            (And | Or | Xor | Shl | LShr | AShr, _) => self.bitwise(),
            (_, Shape::IntBinary) => self.arithmetic(),
            (Abs | Bswap, _) => self.unary(),
            _ => None,
        };
        value.or_else(|| self.over_constant_choices()).map(Outcome::Value)
    }

    fn dialect_fold(&mut self) -> Option<Value> {
        let (Attr::Dialect(dialect), &[result]) = (self.attr(self.op), self.results(self.op)) else { return None };
        (!self.effects(self.op, self.symbols).is_observable()).then_some(())?;
        match dialect.definition.fold(self, self.op)? {
            Folded::Value(value) => Some(value).filter(|&value| value != result),
            Folded::Constant(constant) => Some(self.build.func.constant(self.build.func.ty(result), constant)),
            _ => None,
        }
    }

    fn constant_to_the_right(&mut self) -> bool {
        let op = self.op;
        let &[left, right] = self.operands(op) else { return false };
        let may_swap = self.opcode(op).is_commutative() || self.opcode(op).shape() == Shape::Compare;
        if !may_swap || self.as_constant(left).is_none() || self.as_constant(right).is_some() {
            return false;
        }
        self.build.func.set_operands(op, &[right, left]);
        match self.build.func.attr_mut(op) {
            Attr::IntPredicate(predicate) => *predicate = predicate.swapped(),
            Attr::FloatPredicate(predicate) => *predicate = predicate.swapped(),
            _ => {}
        }
        true
    }

    fn is_never_poison(&self, value: Value) -> bool {
        let is_number = self.as_constant(value).is_some_and(|constant| *constant != hopt_ir::Constant::Poison);
        is_number
            || self
                .def_op(value)
                .is_some_and(|op| matches!(self.opcode(op), Opcode::Freeze | Opcode::Alloca | Opcode::Guard))
    }

    fn is_zero_vector(&self, value: Value) -> bool {
        matches!(self.as_constant(value), Some(hopt_ir::Constant::Lanes(lanes)) if lanes.iter().all(|&lane| lane == 0))
    }

    /// The lanes that a masked load leaves out are zero already.
    fn masked_load_select(&self) -> Option<Value> {
        let [mask, loaded, otherwise] = self.operand_array(self.op);
        let load = self.defined_by(loaded, Opcode::MaskedLoad)?;
        (self.operand(load, 1) == mask && self.is_zero_vector(otherwise)).then_some(loaded)
    }

    fn extract_element(&mut self) -> Option<Value> {
        let [vector, index] = self.operand_array(self.op);
        let def = self.def_op(vector)?;
        match (self.opcode(def), self.operands(def)) {
            (Opcode::Splat, &[scalar]) => Some(scalar),
            (Opcode::InsertElement, &[_, scalar, at]) if at == index => Some(scalar),
            (Opcode::InsertElement, &[inner, _, at]) if self.as_bits(at).and(self.as_bits(index)).is_some() => {
                Some(self.build.value(Opcode::ExtractElement, Attr::None, &[inner, index], self.result_type()))
            }
            _ => None,
        }
    }

    pub(super) fn result_type(&self) -> Type {
        self.ty(self.result(self.op))
    }

    /// The operand of the operation that computes `value`, if it has this opcode.
    pub(super) fn inner(&self, value: Value, opcode: Opcode) -> Option<Value> {
        self.defined_by(value, opcode).map(|op| self.operand(op, 0))
    }

    /// The two operands of the operation that computes `value`, if it has this opcode.
    pub(super) fn parts(&self, value: Value, opcode: Opcode) -> Option<(Value, Value)> {
        self.defined_by(value, opcode).map(|op| (self.operand(op, 0), self.operand(op, 1)))
    }

    /// [`Self::parts`], if the second is a number.
    pub(super) fn with_number(&self, value: Value, opcode: Opcode) -> Option<(Value, u128)> {
        let (left, right) = self.parts(value, opcode)?;
        Some((left, self.as_bits(right)?))
    }

    /// The operand and the amount of a shift by a number below the width.
    pub(super) fn shifted(&self, value: Value, opcode: Opcode) -> Option<(Value, u32)> {
        let (inner, amount) = self.with_number(value, opcode)?;
        (amount < self.ty(value).bits().into()).then_some((inner, amount as u32))
    }

    /// What `value` is the negation of.
    pub(super) fn negated(&self, value: Value) -> Option<Value> {
        self.parts(value, Opcode::Sub).filter(|parts| self.as_bits(parts.0) == Some(0)).map(|parts| parts.1)
    }

    /// What `value` is the complement of.
    pub(super) fn complemented(&self, value: Value) -> Option<Value> {
        self.with_number(value, Opcode::Xor).filter(|parts| parts.1 == all_ones(self.ty(value))).map(|parts| parts.0)
    }

    /// The opcode and the operand of an extension.
    pub(super) fn extension(&self, value: Value) -> Option<(Opcode, Value)> {
        let op = self.def_op(value).filter(|&op| matches!(self.opcode(op), Opcode::ZExt | Opcode::SExt))?;
        Some((self.opcode(op), self.operand(op, 0)))
    }

    /// The flags of the operation that computes `value`.
    pub(super) fn flags_of(&self, value: Value) -> Flags {
        self.def_op(value).map_or(Flags::NONE, |op| self.flags(op))
    }

    /// Whether `value` dies with its one user.
    pub(super) fn is_used_once(&self, value: Value) -> bool {
        self.uses(value).len() == 1
    }

    pub(super) fn known(&self, value: Value) -> KnownBits {
        KnownBits::of(self, value)
    }

    /// A constant of the result's type.
    pub(super) fn number(&mut self, bits: u128) -> Value {
        self.build.func.bits(self.build.func.ty(self.build.func.result(self.op)), bits)
    }

    pub(super) fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        self.build.binary(opcode, left, right)
    }

    /// A binary operation with a number on the right.
    pub(super) fn binary_number(&mut self, opcode: Opcode, flags: Flags, left: Value, right: u128) -> Value {
        let right = self.build.func.bits(self.build.func.ty(left), right);
        self.build.binary_with(opcode, flags, left, right)
    }

    pub(super) fn compare_number(&mut self, predicate: IntPredicate, left: Value, right: u128) -> Value {
        let right = self.build.func.bits(self.build.func.ty(left), right);
        self.build.icmp(predicate, left, right)
    }

    pub(super) fn negate(&mut self, value: Value) -> Value {
        let zero = self.build.func.zero(self.build.func.ty(value));
        self.binary(Opcode::Sub, zero, value)
    }

    pub(super) fn not(&mut self, value: Value) -> Value {
        self.binary_number(Opcode::Xor, Flags::NONE, value, u128::MAX)
    }

    /// Truncates or extends `value` to the result's type.
    pub(super) fn resize(&mut self, value: Value, signed: bool) -> Value {
        self.build.resize(value, self.build.func.ty(self.build.func.result(self.op)), signed)
    }
}
