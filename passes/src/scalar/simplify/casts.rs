//! Conversions, and narrowing of the arithmetic that C promotes to `int`.

use super::rules::{Rules, all_ones};
use hopt_ir::{Flags, IntPredicate, Opcode, Type, Value};

/// The deepest expression that is narrowed.
const MAX_DEPTH: u32 = 4;

impl Rules<'_> {
    pub(super) fn cast(&mut self) -> Option<Value> {
        use Opcode::*;
        let (operand, ty) = (self.operand(self.op, 0), self.result_type());
        match self.opcode(self.op) {
            Trunc => self.truncation(operand, ty),
            ZExt => self.zero_extension(operand, ty),
            SExt => self.sign_extension(operand, ty),
            PtrToInt => self.inner(operand, IntToPtr),
            IntToPtr => self.inner(operand, PtrToInt),
            Bitcast if self.ty(operand) == ty => Some(operand),
            Bitcast => self.inner(operand, Bitcast).filter(|&inner| self.ty(inner) == ty),
            FpTrunc => self.narrow_float(operand, ty),
            UiToFp if self.known(operand).is_non_negative() && self.ty(operand).bits() >= 32 => {
                Some(self.build.cast(SiToFp, operand, ty))
            }
            _ => None,
        }
    }

    fn truncation(&mut self, operand: Value, ty: Type) -> Option<Value> {
        if let Some((kind, inner)) = self.extension(operand) {
            return Some(self.resize(inner, kind == Opcode::SExt));
        }
        if let Some(inner) = self.inner(operand, Opcode::Trunc).or_else(|| self.for_bits(operand, all_ones(ty))) {
            return Some(self.resize(inner, false));
        }
        let is_natural = matches!(ty.bits(), 8 | 16 | 32 | 64);
        (is_natural && self.def_op(operand).is_some() && self.can_narrow(operand, ty, MAX_DEPTH))
            .then(|| self.narrow(operand, ty))
    }

    /// Whether the low bits of `value` can be computed in `ty` with no more operations.
    fn can_narrow(&self, value: Value, ty: Type, depth: u32) -> bool {
        use Opcode::*;
        let Some(op) = self.def_op(value) else { return self.as_bits(value).is_some() };
        let narrows = |index| self.can_narrow(self.operand(op, index), ty, depth - 1);
        let is_short_shift = || self.shifted(value, self.opcode(op)).is_some_and(|shift| shift.1 < ty.bits());
        let fits = |index| self.known(self.operand(op, index)).possible() <= all_ones(ty);
        match self.opcode(op) {
            ZExt | SExt => self.ty(self.operand(op, 0)) == ty || self.is_used_once(value),
            _ if depth == 0 || !self.is_used_once(value) => false,
            Trunc => true,
            Add | Sub | Mul | And | Or | Xor => narrows(0) && narrows(1),
            Shl => is_short_shift() && narrows(0),
            LShr => is_short_shift() && fits(0) && narrows(0),
            Select => narrows(1) && narrows(2),
            _ => false,
        }
    }

    fn narrow(&mut self, value: Value, ty: Type) -> Value {
        let Some(op) = self.def_op(value) else {
            return self.build.func.bits(ty, self.build.func.as_bits(value).unwrap_or(0));
        };
        let (opcode, first) = (self.opcode(op), self.operand(op, 0));
        match opcode {
            Opcode::ZExt | Opcode::SExt | Opcode::Trunc => self.build.resize(first, ty, opcode == Opcode::SExt),
            Opcode::Select => {
                let [if_true, if_false] = [1, 2].map(|index| self.narrow(self.operand(op, index), ty));
                self.build.select(first, if_true, if_false)
            }
            _ => {
                let [left, right] = [0, 1].map(|index| self.narrow(self.operand(op, index), ty));
                self.binary(opcode, left, right)
            }
        }
    }

    fn zero_extension(&mut self, operand: Value, ty: Type) -> Option<Value> {
        if let Some(inner) = self.inner(operand, Opcode::ZExt) {
            let extended = self.resize(inner, false);
            return Some(self.build.flagged(
                extended,
                self.build.func.def_op(operand).map_or(Flags::NONE, |op| self.build.func.flags(op)),
            ));
        }
        if let Some((IntPredicate::Ne, bit, zero)) = self.as_icmp(operand)
            && self.as_bits(zero) == Some(0)
            && self.ty(bit).is_int()
            && self.known(bit).possible() == 1
        {
            return Some(self.resize(bit, false));
        }
        let (whole, mask) = (self.inner(operand, Opcode::Trunc)?, all_ones(self.ty(operand)));
        if self.flags_of(operand).contains(Flags::NUW) || self.known(whole).possible() <= mask {
            return Some(self.resize(whole, false));
        }
        // The machine extends its own widths at no cost.
        let is_natural = matches!(self.ty(operand).bits(), 8 | 16 | 32 | 64);
        (self.ty(whole) == ty && !is_natural).then(|| self.binary_number(Opcode::And, Flags::NONE, whole, mask))
    }

    fn sign_extension(&mut self, operand: Value, ty: Type) -> Option<Value> {
        if let Some((kind, inner)) = self.extension(operand) {
            return Some(self.resize(inner, kind == Opcode::SExt));
        }
        if let Some(whole) = self.inner(operand, Opcode::Trunc).filter(|_| self.flags_of(operand).contains(Flags::NSW))
        {
            return Some(self.resize(whole, true));
        }
        self.known(operand).is_non_negative().then(|| {
            let extended = self.build.cast(Opcode::ZExt, operand, ty);
            self.build.flagged(extended, Flags::NNEG)
        })
    }
}
