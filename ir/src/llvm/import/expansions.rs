//! Intrinsics that the IR spells as several operations.

use super::body::Body;
use super::intrinsics::assembly;
use crate::{Access, FloatPredicate, IntPredicate, Opcode, Type, Value, truncate};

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

    /// `llvm.is.fpclass`. Each class is a range of encodings, and so is each run of neighbouring classes.
    pub(super) fn is_in_class(&mut self, operand: Value, classes: u32) -> Value {
        let (ty, bits) = (self.ty(operand), self.float_bits(operand));
        let (symmetric, ranges) = class_ranges(ty.element(), classes);
        let b = &mut self.builder;
        let bits_ty = b.func.ty(bits);
        let magnitude_mask = b.func.bits(bits_ty, truncate(u128::MAX, ty.element_bits() - 1));
        let tested = if symmetric { b.binary(Opcode::And, bits, magnitude_mask) } else { bits };
        let in_range = |(start, end): (u128, u128)| {
            let (start, length) = (b.func.bits(bits_ty, start), b.func.bits(bits_ty, end - start - 1));
            let distance = b.binary(Opcode::Sub, tested, start);
            b.icmp(IntPredicate::Ule, distance, length)
        };
        let tests: Vec<Value> = ranges.into_iter().map(in_range).collect();
        let any = tests.into_iter().reduce(|any, test| b.binary(Opcode::Or, any, test));
        any.unwrap_or_else(|| b.func.zero(ty.with_element(Type::I1)))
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
fn class_ranges(ty: Type, classes: u32) -> (bool, Vec<(u128, u128)>) {
    // The x87 stores the leading one of a normal number.
    let (fraction_bits, leading_one) = match ty {
        Type::F32 => (23, 0),
        Type::F64 => (52, 0),
        _ => (63, 1 << 63),
    };
    let (sign, normal) = (1u128 << (ty.bits() - 1), 1u128 << fraction_bits);
    let infinity = sign - normal;
    let starts = [0, 1, normal + 2 * leading_one, infinity, infinity + 1, infinity + normal / 2, sign];
    // LLVM's bits for zero, subnormal, normal, infinite, signalling NaN and quiet NaN.
    let [positive, negative] =
        [[6, 7, 8, 9, 0, 1], [5, 4, 3, 2, 0, 1]].map(|bits| bits.map(|bit| classes >> bit & 1 == 1));
    let halves = [(0, positive), (sign, negative)];
    let mut ranges: Vec<(u128, u128)> = Vec::new();
    for (base, wanted) in &halves[..if positive == negative { 1 } else { 2 }] {
        for class in (0..wanted.len()).filter(|&class| wanted[class]) {
            let (start, end) = (base + starts[class], base + starts[class + 1]);
            match ranges.last_mut() {
                Some(last) if last.1 == start => last.1 = end,
                _ => ranges.push((start, end)),
            }
        }
    }
    (positive == negative, ranges)
}
