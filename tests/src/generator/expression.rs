//! Expressions that are defined for all operands.

use super::kernel::{Input, Kernel};
use super::program::Helper;
use hopt_ir::{Attr, Flags, FloatPredicate, IntPredicate, Opcode, Type, Value};

impl Kernel {
    pub(super) fn int_type(&mut self) -> Type {
        if self.style.exotic && self.dice.percent(35) {
            return Type::int(self.dice.pick(&[1, 3, 7, 13, 24, 33, 48, 63, 65, 96, 128, 128, 128]));
        }
        self.dice.weighted(&[(2, Type::I8), (2, Type::I16), (7, Type::I32), (4, Type::I64)])
    }

    pub(super) fn float_type(&mut self) -> Type {
        if self.style.exotic && self.dice.percent(30) { Type::F80 } else { self.dice.pick(&[Type::F32, Type::F64]) }
    }

    /// How deep an expression goes.
    pub(super) fn depth(&mut self) -> u32 {
        self.dice.pick(if self.style.tame { &[0, 1, 1, 1, 2] } else { &[0, 1, 2, 2, 3] })
    }

    pub(super) fn expression(&mut self, ty: Type, depth: u32) -> Value {
        if ty.is_float() { self.float(ty, depth) } else { self.integer(ty, depth) }
    }

    pub(super) fn literal(&mut self, ty: Type) -> Value {
        if ty.element().is_float() {
            return self.func.float(ty, self.dice.pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, 3.0, -7.25, 1e6]));
        }
        let number = self.dice.integer(ty.element_bits());
        self.constant(ty, number)
    }

    /// An integer constant or parameter.
    pub(super) fn invariant(&mut self, ty: Type) -> Value {
        if self.dice.percent(50) {
            return self.literal(ty);
        }
        let params = self.func.params().iter().zip(&self.inputs);
        let known = params.filter(|&(&param, input)| self.func.ty(param) == ty && matches!(input, Input::Number(_)));
        match self.dice.pick_any(known.map(|found| *found.0)) {
            Some(param) if self.dice.percent(60) => param,
            _ => {
                let values = self.per_call(|dice| dice.integer(ty.bits()));
                self.number(ty, values)
            }
        }
    }

    /// A small whole number, with which sums are exact in any order.
    pub(super) fn whole_float(&mut self, ty: Type) -> Value {
        let number = self.integer(Type::I8, 0);
        self.at().cast(Opcode::SiToFp, number, ty)
    }

    /// `value` as a `ty`, in any way that is always defined.
    pub(super) fn convert(&mut self, value: Value, ty: Type) -> Value {
        let (from, signed) = (self.func.ty(value), self.dice.percent(50));
        match (from.is_float(), ty.is_float()) {
            _ if from == ty => value,
            (false, false) => self.resize(value, ty, signed),
            (false, true) => self.at().cast(if signed { Opcode::SiToFp } else { Opcode::UiToFp }, value, ty),
            (true, true) => {
                self.at().cast(if ty.bits() < from.bits() { Opcode::FpTrunc } else { Opcode::FpExt }, value, ty)
            }
            (true, false) => {
                let via = if ty.bits() < 8 { Type::I32 } else { ty };
                let limit = self.func.float(from, 2f64.powi(via.bits().min(100) as i32 - i32::from(signed)));
                let (zero, builder) = (self.func.zero(via), &mut self.at());
                let size = builder.unary(Opcode::FAbs, value);
                let fits = builder.fcmp(FloatPredicate::Olt, size, limit);
                let whole = if signed {
                    builder.cast(Opcode::FpToSi, value, via)
                } else {
                    builder.cast(Opcode::FpToUi, size, via)
                };
                let whole = builder.select(fits, whole, zero);
                builder.resize(whole, ty, signed)
            }
        }
    }

    /// A variable that expressions may read. Reductions are left alone, so that they stay reductions.
    fn any_variable(&mut self, float: bool) -> Option<Value> {
        let wanted = |&number: &usize| {
            self.variables[number].reduction.is_none() && self.variables[number].ty.is_float() == float
        };
        let number = self.dice.pick_any((0..self.variables.len()).filter(wanted))?;
        Some(self.read(number))
    }

    fn operand(&mut self, ty: Type) -> Value {
        let found = match self.dice.below(10) {
            0..=4 => {
                let any_kind = self.dice.percent(10);
                self.array_where(|element| any_kind || element.is_float() == ty.is_float())
                    .map(|array| self.load_from(array))
            }
            5 | 6 => self.dice.pick_any(self.scope.available.iter().rev().take(4).copied()),
            7 => self.any_variable(ty.is_float()),
            _ => None,
        };
        let found = found.unwrap_or_else(|| self.invariant(if ty.is_float() { Type::I16 } else { ty }));
        self.convert(found, ty)
    }

    pub(super) fn integer(&mut self, ty: Type, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.operand(ty) };
        let left = self.integer(ty, depth);
        let value = match self.dice.below(if self.style.tame { 12 } else { 20 }) {
            0..=6 => self.arithmetic(left, depth),
            7 => self.shift(left),
            8 => self.extremum(left, depth),
            9 => self.widened(left),
            10 => {
                let (condition, other) = (self.condition(), self.integer(ty, 0));
                self.at().select(condition, left, other)
            }
            11 | 12 => self.division(left),
            13 => {
                let other = self.int_type();
                let value = self.convert(left, other);
                let value = self.arithmetic(value, depth);
                self.convert(value, ty)
            }
            14 => {
                let condition = self.condition();
                let flag = self.convert(condition, ty);
                self.combine(left, flag)
            }
            15 => self.checked(left),
            16 => {
                let (argument, other) = (self.convert(left, Type::I32), self.integer(Type::I32, 0));
                let result = self.call(Helper::Blend, &[argument, other])[0];
                self.convert(result, ty)
            }
            _ => self.rare(left),
        };
        self.scope.available.extend(self.dice.percent(30).then_some(value));
        value
    }

    fn arithmetic(&mut self, left: Value, depth: u32) -> Value {
        let ty = self.func.ty(left);
        let right = if self.dice.percent(35) { self.literal(ty) } else { self.integer(ty, depth) };
        self.combine(left, right)
    }

    pub(super) fn combine(&mut self, left: Value, right: Value) -> Value {
        use Opcode::*;
        let opcode = if self.func.ty(left).element().is_float() {
            self.dice.pick(&[FAdd, FAdd, FSub, FMul])
        } else {
            self.dice.pick(&[Add, Add, Add, Sub, Sub, Mul, Mul, And, Or, Xor])
        };
        if self.dice.percent(80) { self.binary(opcode, left, right) } else { self.binary(opcode, right, left) }
    }

    pub(super) fn shift(&mut self, value: Value) -> Value {
        let (ty, opcode) = (self.func.ty(value), self.dice.pick(&[Opcode::Shl, Opcode::LShr, Opcode::AShr]));
        if self.dice.percent(70) {
            let amount = self.dice.below(ty.bits() as usize);
            return self.binary_int(opcode, value, amount as i64);
        }
        let amount = self.integer(ty, 0);
        let amount = self.at().binary_int(Opcode::And, amount, (1 << ty.bits().ilog2()) - 1);
        self.binary(opcode, value, amount)
    }

    /// A minimum, maximum or absolute value, as an operation or as the `select` that C gives.
    fn extremum(&mut self, left: Value, depth: u32) -> Value {
        let ty = self.func.ty(left);
        if self.dice.percent(70) {
            let right = self.integer(ty, depth);
            let opcode = self.dice.pick(&[Opcode::SMin, Opcode::SMax, Opcode::UMin, Opcode::UMax]);
            return self.reduce_step(opcode, left, right);
        }
        if self.dice.percent(50) {
            let size = self.at().unary(Opcode::Abs, left);
            return self.promise(size);
        }
        let zero = self.func.zero(ty);
        let (negated, is_negative) =
            (self.binary(Opcode::Sub, zero, left), self.compare(IntPredicate::Slt, left, zero));
        self.at().select(is_negative, negated, left)
    }

    /// `left` and `right` combined by `opcode`, or by the `select` that means the same.
    pub(super) fn reduce_step(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        use IntPredicate::*;
        let predicates = match opcode {
            Opcode::SMin => [Slt, Sle],
            Opcode::SMax => [Sgt, Sge],
            Opcode::UMin => [Ult, Ule],
            Opcode::UMax => [Ugt, Uge],
            _ => return self.binary(opcode, left, right),
        };
        if self.dice.percent(60) {
            return self.binary(opcode, left, right);
        }
        let predicate = self.dice.pick(&predicates);
        let keep = self.compare(predicate, left, right);
        self.at().select(keep, left, right)
    }

    /// Arithmetic on narrow numbers in a wide type: the products, distances, averages and clamps of codecs.
    fn widened(&mut self, left: Value) -> Value {
        let (ty, narrow, signed) = (self.func.ty(left), self.dice.pick(&[Type::I8, Type::I16]), self.dice.percent(50));
        let [a, b] =
            [self.convert(left, narrow), self.integer(narrow, 0)].map(|value| self.resize(value, Type::I32, signed));
        let opcode = self.dice.pick(&[Opcode::Mul, Opcode::Sub, Opcode::Add]);
        let wide = self.binary(opcode, a, b);
        let wide = match self.dice.below(3) {
            0 => {
                let low = if signed { -1 << (narrow.bits() - 1) } else { 0 };
                let raised = self.binary_int(Opcode::SMax, wide, low);
                self.binary_int(Opcode::SMin, raised, low + (1 << narrow.bits()) - 1)
            }
            1 if opcode == Opcode::Sub => self.at().unary(Opcode::Abs, wide),
            1 if opcode == Opcode::Add => {
                let rounded = self.binary_int(Opcode::Add, wide, 1);
                self.binary_int(Opcode::AShr, rounded, 1)
            }
            _ => wide,
        };
        self.resize(wide, ty, signed)
    }

    pub(super) fn division(&mut self, dividend: Value) -> Value {
        let ty = self.func.ty(dividend);
        let opcode = self.dice.pick(&[Opcode::UDiv, Opcode::SDiv, Opcode::URem, Opcode::SRem]);
        let divisor = if self.dice.percent(65) { self.literal(ty) } else { self.integer(ty, 0) };
        let divisor = match self.func.as_bits(divisor).map(|bits| hopt_ir::sign_extend(bits, ty.bits())) {
            _ if ty.bits() < 3 => return dividend,
            Some(0 | -1) => self.func.int(ty, 3),
            Some(_) => divisor,
            None => {
                let (three, builder) = (self.func.int(ty, 3), &mut self.at());
                let next = builder.binary_int(Opcode::Add, divisor, 1);
                let is_safe = builder.icmp_int(IntPredicate::Ugt, next, 1);
                builder.select(is_safe, divisor, three)
            }
        };
        self.binary(opcode, dividend, divisor)
    }

    /// Arithmetic whose poison on overflow is selected away.
    fn checked(&mut self, left: Value) -> Value {
        use Opcode::*;
        let (opcode, flag, test) = self.dice.pick(&[
            (Add, Flags::NSW, SAddOverflow),
            (Add, Flags::NUW, UAddOverflow),
            (Sub, Flags::NSW, SSubOverflow),
            (Sub, Flags::NUW, USubOverflow),
            (Mul, Flags::NSW, SMulOverflow),
            (Mul, Flags::NUW, UMulOverflow),
        ]);
        let (right, through_flag) = (self.integer(self.func.ty(left), 0), self.dice.percent(30));
        let result = self.at().binary_with(opcode, flag, left, right);
        self.harmless.extend(self.func.def_op(result));
        let overflows = self.at().binary(test, left, right);
        if !through_flag {
            return self.at().select(overflows, left, result);
        }
        // This `select` must not become an `or`, which would let the poison through.
        let (yes, builder) = (self.func.bool(true), &mut self.at());
        let is_less = builder.icmp(IntPredicate::Slt, result, left);
        let either = builder.select(overflows, yes, is_less);
        builder.select(either, left, right)
    }

    fn rare(&mut self, left: Value) -> Value {
        use Opcode::*;
        let ty = self.func.ty(left);
        let unary = [Ctpop, Ctlz, Cttz, BitReverse, Freeze, if ty.bits().is_multiple_of(16) { Bswap } else { Abs }];
        match self.dice.below(5) {
            0 | 1 => {
                let opcode = self.dice.pick(&unary);
                let value = self.at().unary(opcode, left);
                self.promise(value)
            }
            2 => {
                let low = if self.dice.percent(50) { left } else { self.integer(ty, 0) };
                let (amount, opcode) = (self.integer(ty, 0), self.dice.pick(&[Fshl, Fshr]));
                self.at().value(opcode, Attr::None, &[left, low, amount], ty)
            }
            _ => {
                let opcode = self.dice.pick(&[UMulHigh, SMulHigh, SAddSat, UAddSat, SSubSat, USubSat]);
                let right = self.integer(ty, 0);
                self.binary(opcode, left, right)
            }
        }
    }

    pub(super) fn float(&mut self, ty: Type, depth: u32) -> Value {
        use Opcode::*;
        let Some(depth) = depth.checked_sub(1) else { return self.operand(ty) };
        let left = self.float(ty, depth);
        let right = if self.dice.percent(30) { self.literal(ty) } else { self.float(ty, depth) };
        match self.dice.below(if self.style.tame { 10 } else { 16 }) {
            0 => {
                let opcode = self.dice.pick(&[FNeg, FAbs, Floor, Ceil, FTrunc, Rint]);
                let changed = self.at().unary(opcode, left);
                self.combine(changed, right)
            }
            1 => {
                let predicate = self.dice.pick(FloatPredicate::ALL);
                let keep = self.at().fcmp(predicate, left, right);
                self.at().select(keep, left, right)
            }
            2 => {
                let (half, opcode) = (self.func.float(ty, 0.5), self.dice.pick(&[FDiv, FDiv, FDiv, FRem]));
                let builder = &mut self.at();
                let size = builder.unary(FAbs, right);
                let root = builder.unary(Sqrt, size);
                let divisor = builder.binary(FAdd, root, half);
                builder.binary(opcode, left, divisor)
            }
            10 => {
                let ([left, right], opcode) =
                    ([left, right].map(|v| self.unsigned_zero(v)), self.dice.pick(&[MinNum, MaxNum]));
                self.at().binary(opcode, left, right)
            }
            11 => {
                let (addend, sign) = (self.operand(ty), self.whole_float(ty));
                let sum = self.at().value(Fma, Attr::None, &[left, right, addend], ty);
                self.at().binary(CopySign, sum, sign)
            }
            12 => {
                let (number, power) = (self.convert(left, Type::F64), self.integer(Type::I32, 0));
                let power = self.at().binary_int(And, power, 3);
                let scaled = self.call(Helper::Ldexp, &[number, power])[0];
                self.convert(scaled, ty)
            }
            _ => self.combine(left, right),
        }
    }

    /// `value`, with minus zero made plus zero: `minnum` may give either of two zeros.
    pub(super) fn unsigned_zero(&mut self, value: Value) -> Value {
        let zero = self.func.zero(self.func.ty(value));
        self.at().binary(Opcode::FAdd, value, zero)
    }

    /// A condition that depends on data.
    pub(super) fn condition(&mut self) -> Value {
        let first = self.comparison();
        if self.dice.percent(if self.style.tame { 93 } else { 80 }) {
            return first;
        }
        let (second, constant) = (self.comparison(), self.func.bool(self.dice.percent(50)));
        match self.dice.below(5) {
            0 => self.at().select(first, second, constant),
            1 => self.at().select(first, constant, second),
            choice => self.at().binary([Opcode::And, Opcode::Or, Opcode::Xor][choice - 2], first, second),
        }
    }

    fn comparison(&mut self) -> Value {
        if self.dice.percent(10) {
            let (ty, predicate) = (self.float_type(), self.dice.pick(FloatPredicate::ALL));
            let (mut left, right) = (self.operand(ty), self.operand(ty));
            if self.dice.percent(30) {
                // Zero over zero is a NaN.
                left = self.at().binary(Opcode::FDiv, left, right);
            }
            return self.at().fcmp(predicate, left, right);
        }
        let ty = self.int_type();
        let mut left = self.operand(ty);
        let right = match self.dice.below(8) {
            0 | 1 => {
                let mask = self.dice.pick(&[1, 2, 3, 4, 7]);
                left = self.at().binary_int(Opcode::And, left, mask);
                self.func.int(ty, self.dice.between(0, 1))
            }
            2 => {
                left = self.arithmetic(left, 0);
                self.literal(ty)
            }
            3 | 4 => self.literal(ty),
            _ => self.operand(ty),
        };
        let predicate = self.dice.pick(IntPredicate::ALL);
        self.at().icmp(predicate, left, right)
    }

    /// An `i64` that depends on all of `values`.
    pub(super) fn digest(&mut self, values: &[Value]) -> Value {
        super::program::digest(&mut self.at(), values)
    }
}
