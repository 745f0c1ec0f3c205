//! Intrinsics that the IR spells as several operations.

use super::body::{Body, Values};
use super::intrinsics::{Intrinsic, assembly};
use crate::{Access, Flags, FloatPredicate, FunctionAttrs, IntPredicate, Opcode, Shape, Type, Value, truncate};

impl Body<'_, '_> {
    /// -1, 0 or 1.
    pub(super) fn three_way_compare(&mut self, signed: bool, left: Value, right: Value, ty: Type) -> Value {
        let less = if signed { IntPredicate::Slt } else { IntPredicate::Ult };
        let [above, below] = [less.swapped(), less].map(|predicate| {
            let holds = self.builder.icmp(predicate, left, right);
            self.builder.resize(holds, ty, false)
        });
        self.builder.binary(Opcode::Sub, above, below)
    }

    /// Rust's `as`: values out of range go to the nearest limit, and NaN to zero.
    pub(super) fn saturating_conversion(&mut self, signed: bool, operand: Value, ty: Type) -> Value {
        let (b, magnitude_bits) = (&mut self.builder, ty.element_bits() - u32::from(signed));
        let (from, largest) = (b.func.ty(operand), truncate(u128::MAX, magnitude_bits));
        // Powers of two are exact in every format, or else infinite.
        let bound = 2f64.powi(magnitude_bits as i32);
        let limits = [
            (FloatPredicate::Oge, b.func.float(from, bound), largest),
            (FloatPredicate::Olt, b.func.float(from, if signed { -bound } else { 0.0 }), !largest),
            (FloatPredicate::Uno, operand, 0),
        ];
        let converted = b.cast(if signed { Opcode::FpToSi } else { Opcode::FpToUi }, operand, ty);
        limits.into_iter().fold(converted, |otherwise, (predicate, limit, result)| {
            let (is_beyond, result) = (b.fcmp(predicate, operand, limit), b.func.bits(ty, result));
            b.select(is_beyond, result, otherwise)
        })
    }

    fn float_bits(&mut self, operand: Value) -> Value {
        let ty = self.ty(operand);
        self.builder.cast(Opcode::Bitcast, operand, ty.with_element(Type::int(ty.element_bits())))
    }

    /// The minimum or maximum of IEEE 754-2019, for which -0 is less than +0.
    pub(super) fn ordered_extreme(&mut self, is_maximum: bool, spreads_nan: bool, left: Value, right: Value) -> Value {
        let [left_bits, right_bits] = [left, right].map(|operand| self.float_bits(operand));
        let b = &mut self.builder;
        let (extreme, signs) = if is_maximum { (Opcode::MaxNum, Opcode::And) } else { (Opcode::MinNum, Opcode::Or) };
        let (if_different, tie) = (b.binary(extreme, left, right), b.binary(signs, left_bits, right_bits));
        let if_equal = b.cast(Opcode::Bitcast, tie, b.func.ty(left));
        let are_equal = b.fcmp(FloatPredicate::Oeq, left, right);
        let result = b.select(are_equal, if_equal, if_different);
        if !spreads_nan {
            return result;
        }
        let (has_nan, nan) = (b.fcmp(FloatPredicate::Uno, left, right), b.binary(Opcode::FAdd, left, right));
        b.select(has_nan, nan, result)
    }

    /// `llvm.is.fpclass`.
    pub(super) fn is_in_class(&mut self, operand: Value, classes: u32) -> Value {
        let fraction_bits = match self.ty(operand).element() {
            Type::F32 => 23,
            Type::F64 => 52,
            _ => 63,
        };
        let bits = self.float_bits(operand);
        self.encoding_is_in_class(bits, fraction_bits, classes)
    }

    /// Each class is a range of encodings, and so is each run of neighbouring classes.
    pub(super) fn encoding_is_in_class(&mut self, bits: Value, fraction_bits: u32, classes: u32) -> Value {
        let (ty, b) = (self.ty(bits), &mut self.builder);
        let (symmetric, ranges) = class_ranges(ty.element_bits(), fraction_bits, classes);
        let magnitude_mask = b.func.bits(ty, truncate(u128::MAX, ty.element_bits() - 1));
        let tested = if symmetric { b.binary(Opcode::And, bits, magnitude_mask) } else { bits };
        let in_range = |(start, end): (u128, u128)| {
            let (start, length) = (b.func.bits(ty, start), b.func.bits(ty, end.wrapping_sub(start) - 1));
            let distance = b.binary(Opcode::Sub, tested, start);
            b.icmp(IntPredicate::Ule, distance, length)
        };
        let tests: Vec<Value> = ranges.into_iter().map(in_range).collect();
        let any = tests.into_iter().reduce(|any, test| b.binary(Opcode::Or, any, test));
        any.unwrap_or_else(|| b.func.zero(ty.with_element(Type::I1)))
    }

    /// An operation that depends on the rounding mode or raises exceptions. Volatile copies of its operands and result
    /// keep it from being folded, dropped, or moved past the calls that read and change that state.
    pub(super) fn strict_operation(&mut self, name: &str, call: &Intrinsic, ty: Type) -> Option<Value> {
        let args: Values = call.args.iter().map(|&arg| self.volatile_copy(arg)).collect();
        let result = match (Opcode::from_name(name).map(|opcode| (opcode, opcode.shape())), &args[..]) {
            (_, &[left, right]) if name.starts_with("fcmp") => {
                self.builder.fcmp(FloatPredicate::from_name(call.note?)?, left, right)
            }
            (Some((opcode, Shape::FloatBinary)), [_, _]) => self.arithmetic(opcode, call.flags, &args),
            (Some((opcode, Shape::Cast)), &[operand]) if name != "trunc" => self.builder.cast(opcode, operand, ty),
            _ => self.float_intrinsic(name, &Intrinsic { args: &args, ..*call }, ty)?,
        };
        Some(self.volatile_copy(result))
    }

    fn volatile_copy(&mut self, value: Value) -> Value {
        let (ty, b) = (self.ty(value), &mut self.builder);
        let (slot, access) = (b.alloca(ty.bytes(), ty.natural_align()), Access::aligned(ty.natural_align()));
        let store = b.store(value, slot, access.clone());
        b.func.set_flags(store, Flags::VOLATILE);
        let copy = b.load(ty, slot, access);
        b.flagged(copy, Flags::VOLATILE)
    }

    /// `__builtin_setjmp`. Its buffer has five words, so the one meant for the return address points to a real one.
    pub(super) fn builtin_setjmp(&mut self, buffer: Value) -> Value {
        const JMP_BUF_BYTES: u64 = 200;
        let (real, link) = (self.builder.alloca(JMP_BUF_BYTES, 16), self.builder.offset(buffer, 8));
        self.builder.store(real, link, Access::aligned(8));
        let call = self.library_call("_setjmp".into(), &[real], &[Type::I32], FunctionAttrs::RETURNS_TWICE);
        self.builder.func.result(call)
    }

    pub(super) fn builtin_longjmp(&mut self, buffer: Value) {
        let link = self.builder.offset(buffer, 8);
        let args = [self.builder.load(Type::PTR, link, Access::aligned(8)), self.builder.int(Type::I32, 1)];
        self.library_call("_longjmp".into(), &args, &[], FunctionAttrs::NO_RETURN);
    }

    /// C's `FLT_ROUNDS`, from the two rounding bits of the x87's control word.
    pub(super) fn rounding_mode(&mut self) -> Value {
        /// Two bits each: to nearest is 1, downward 3, upward 2 and toward zero 0.
        const MODES: i64 = 0b00_10_11_01;
        let b = &mut self.builder;
        let slot = b.alloca(2, 2);
        b.op(Opcode::Asm, assembly("fnstcw $0", "=*m"), &[slot], &[]);
        let word = b.load(Type::I16, slot, Access::aligned(2));
        let word = b.resize(word, Type::I32, false);
        let shifted = b.binary_int(Opcode::LShr, word, 9);
        let (modes, position) = (b.int(Type::I32, MODES), b.binary_int(Opcode::And, shifted, 6));
        let mode = b.binary(Opcode::LShr, modes, position);
        b.binary_int(Opcode::And, mode, 3)
    }
}

/// The half-open ranges of encodings in `classes`. If the sign does not matter, says so and gives the positive ones.
fn class_ranges(width: u32, fraction_bits: u32, classes: u32) -> (bool, Vec<(u128, u128)>) {
    // The x87 stores the leading one of a normal number.
    let leading_one = if width == 80 { 1 << 63 } else { 0 };
    let (sign, normal) = (1u128 << (width - 1), 1u128 << fraction_bits);
    let infinity = sign - normal;
    let starts = [0, 1, normal + 2 * leading_one, infinity, infinity + 1, infinity + normal / 2, sign];
    // LLVM's bits for zero, subnormal, normal, infinite, signalling NaN and quiet NaN.
    let [positive, negative] =
        [[6, 7, 8, 9, 0, 1], [5, 4, 3, 2, 0, 1]].map(|bits| bits.map(|bit| classes >> bit & 1 == 1));
    let halves = [(0u128, positive), (sign, negative)];
    let mut ranges: Vec<(u128, u128)> = Vec::new();
    for (base, wanted) in &halves[..if positive == negative { 1 } else { 2 }] {
        for class in (0..wanted.len()).filter(|&class| wanted[class]) {
            let (start, end) = (base + starts[class], base.wrapping_add(starts[class + 1]));
            match ranges.last_mut() {
                Some(last) if last.1 == start => last.1 = end,
                _ => ranges.push((start, end)),
            }
        }
    }
    (positive == negative, ranges)
}
