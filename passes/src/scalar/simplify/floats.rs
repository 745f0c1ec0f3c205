//! Floating-point rules. They change no result unless a fast-math flag allows it.

use super::rules::{Rules, sign_bit};
use hopt_ir::{Attr, Flags, Opcode, Type, Value};

impl Rules<'_> {
    fn as_float(&self, value: Value) -> Option<f64> {
        match self.ty(value) {
            Type::F32 => Some(f32::from_bits(self.as_bits(value)? as u32).into()),
            Type::F64 => Some(f64::from_bits(self.as_bits(value)? as u64)),
            _ => None,
        }
    }

    pub(super) fn float(&mut self) -> Option<Value> {
        use Opcode::*;
        let (opcode, flags, left) = (self.opcode(self.op), self.flags(self.op), self.operand(self.op, 0));
        let Some(&right) = self.operands(self.op).get(1) else {
            return match opcode {
                FNeg => self.inner(left, FNeg),
                FAbs => self.inner(left, FNeg).or(self.inner(left, FAbs)).map(|inner| self.build.unary(FAbs, inner)),
                _ => None,
            };
        };
        let (ty, bits) = (self.ty(left), self.as_bits(right));
        let is_zero = |negative: bool| {
            bits.is_some_and(|bits| {
                bits & !sign_bit(ty) == 0 && ((bits != 0) == negative || flags.contains(Flags::NSZ))
            })
        };
        match (opcode, self.as_float(right)) {
            (FAdd, _) if is_zero(true) => Some(left),
            (FSub, _) if is_zero(false) => Some(left),
            // Adding zero changes only a negative zero, which no square is.
            (FAdd, _)
                if is_zero(false)
                    && self.defined_by(left, FMul).is_some_and(|op| {
                        self.operand(op, 0) == self.operand(op, 1) && !self.flags(op).contains(Flags::NSZ)
                    }) =>
            {
                Some(left)
            }
            (FMul | FDiv, Some(1.0)) => Some(left),
            (FMul, Some(0.0)) if flags.contains(Flags::NNAN | Flags::NSZ) => Some(right),
            (FDiv, Some(divisor)) => {
                let is_moderate = (1e-30..1e30).contains(&divisor.abs());
                let is_power_of_two = divisor.to_bits() << 12 == 0;
                (is_moderate && (is_power_of_two || flags.contains(Flags::ARCP))).then_some(())?;
                let reciprocal = self.build.func.float(ty, divisor.recip());
                Some(self.build.binary_with(FMul, flags, left, reciprocal))
            }
            (FAdd | FSub, _) => {
                let inner = self.inner(right, FNeg)?;
                Some(self.build.binary_with(if opcode == FAdd { FSub } else { FAdd }, flags, left, inner))
            }
            (FCmp, _) => {
                let Attr::FloatPredicate(predicate) = *self.attr(self.op) else { return None };
                let left = self.inner(left, FpExt)?;
                let right = self.exactly_as(right, self.ty(left))?;
                let narrow = self.build.fcmp(predicate, left, right);
                Some(self.build.flagged(narrow, flags))
            }
            _ => None,
        }
    }

    /// The value of the narrower type `ty` that equals `value`.
    fn exactly_as(&mut self, value: Value, ty: Type) -> Option<Value> {
        self.inner(value, Opcode::FpExt).filter(|&inner| self.ty(inner) == ty).or_else(|| {
            let number =
                self.as_float(value).filter(|&number| ty == Type::F32 && f64::from(number as f32) == number)?;
            Some(self.build.func.float(ty, number))
        })
    }

    /// Double precision is wide enough that rounding one basic operation twice gives the single-precision result.
    pub(super) fn narrow_float(&mut self, operand: Value, ty: Type) -> Option<Value> {
        use Opcode::*;
        if let Some(inner) = self.inner(operand, FpExt) {
            return Some(inner).filter(|&inner| self.ty(inner) == ty);
        }
        let op = self
            .def_op(operand)
            .filter(|_| self.is_used_once(operand) && (self.ty(operand), ty) == (Type::F64, Type::F32))?;
        let opcode =
            Some(self.opcode(op)).filter(|opcode| matches!(opcode, FAdd | FSub | FMul | FDiv | FNeg | FAbs | Sqrt))?;
        let inputs: Vec<Value> =
            self.operands(op).to_vec().into_iter().map(|input| self.exactly_as(input, ty)).collect::<Option<_>>()?;
        let (flags, narrow) = (self.flags(op).without(Flags::NINF), self.build.value(opcode, Attr::None, &inputs, ty));
        Some(self.build.flagged(narrow, flags))
    }
}
