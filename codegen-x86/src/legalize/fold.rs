//! Builds integer arithmetic without the operations that constants make needless, since no pass runs afterwards.

use hopt_ir::{Builder, Constant, Function, IntPredicate, Opcode, Type, Value, eval, truncate};

/// The bits that a constant has in every lane.
pub(super) fn uniform(func: &Function, value: Value) -> Option<u128> {
    match func.as_constant(value)? {
        Constant::Bits(bits) => Some(*bits),
        Constant::Lanes(lanes) => lanes.iter().all(|&lane| lane == lanes[0]).then_some(lanes[0]),
        _ => None,
    }
}

pub(super) trait Fold {
    /// `value`, which was just built, or the constant that it is.
    fn folded(&mut self, value: Value) -> Value;
    fn calc(&mut self, opcode: Opcode, left: Value, right: Value) -> Value;
    /// [`Self::calc`] with a constant on the right.
    fn calc_bits(&mut self, opcode: Opcode, left: Value, right: u128) -> Value;
    fn test(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value;
    fn test_bits(&mut self, predicate: IntPredicate, left: Value, right: u128) -> Value;
    fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value;
    /// Truncates or extends each lane to `bits`.
    fn fit(&mut self, value: Value, bits: u32, signed: bool) -> Value;
    /// All ones where `value` is negative, else zero.
    fn sign_of(&mut self, value: Value) -> Value;
}

impl Fold for Builder<'_> {
    fn folded(&mut self, value: Value) -> Value {
        let Some(op) = self.func.def_op(value) else { return value };
        let Some(constant) = eval::fold(self.func, op) else { return value };
        self.func.erase_op(op);
        // A `freeze` may follow, which selection takes for a copy.
        let ty = self.func.ty(value);
        if constant == Constant::Poison { self.func.zero(ty) } else { self.func.constant(ty, constant) }
    }

    fn calc(&mut self, opcode: Opcode, mut left: Value, mut right: Value) -> Value {
        use Opcode::*;
        if opcode.is_commutative() && self.func.as_constant(left).is_some() {
            (left, right) = (right, left);
        }
        let ones = truncate(!0, self.func.ty(left).element_bits());
        match (opcode, uniform(self.func, right)) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr, Some(0)) | (Mul, Some(1)) => left,
            (And | Mul | UMulHigh | SMulHigh, Some(0)) => right,
            (UAddOverflow | USubOverflow, Some(0)) => self.func.zero(self.func.ty(left).with_element(Type::I1)),
            (And, Some(bits)) if bits == ones => left,
            (Shl | LShr | AShr, _) if uniform(self.func, left) == Some(0) => left,
            _ => {
                let value = self.binary(opcode, left, right);
                self.folded(value)
            }
        }
    }

    fn calc_bits(&mut self, opcode: Opcode, left: Value, right: u128) -> Value {
        let right = self.func.bits(self.func.ty(left), right);
        self.calc(opcode, left, right)
    }

    fn test(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        let value = self.icmp(predicate, left, right);
        self.folded(value)
    }

    fn test_bits(&mut self, predicate: IntPredicate, left: Value, right: u128) -> Value {
        let right = self.func.bits(self.func.ty(left), right);
        self.test(predicate, left, right)
    }

    fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        match uniform(self.func, condition) {
            Some(0) => if_false,
            None if if_true != if_false => self.select(condition, if_true, if_false),
            _ => if_true,
        }
    }

    fn fit(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let resized = self.resize(value, self.func.ty(value).with_element(Type::int(bits)), signed);
        if resized == value { value } else { self.folded(resized) }
    }

    fn sign_of(&mut self, value: Value) -> Value {
        let ty = self.func.ty(value);
        if ty.is_vector() && !matches!(ty.element_bits(), 16 | 32) {
            let negative = self.test_bits(IntPredicate::Slt, value, 0);
            return self.fit(negative, ty.element_bits(), true);
        }
        self.calc_bits(Opcode::AShr, value, (ty.element_bits() - 1).into())
    }
}
