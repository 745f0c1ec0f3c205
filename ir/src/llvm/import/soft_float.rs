//! `_Float16`, `__bf16` and `__float128`, which x86-64 computes with in libgcc.
//!
//! The IR holds their bits in integer vectors, since those cross calls in the registers that the ABI wants.

use super::body::{Body, Values};
use super::intrinsics::{Intrinsic, float_suffix};
use super::types::Ty;
use super::{Error, Result};
use crate::{Constant, Flags, FloatPredicate, FunctionAttrs, IntPredicate, Opcode, Type, Value, truncate};
use std::cmp::Ordering;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Half,
    Brain,
    Quad,
}

/// A scalar or vector of such floats. There are no vectors of [`Format::Quad`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SoftFloat {
    pub(super) format: Format,
    pub(super) lanes: Option<u32>,
}

const QUAD: Type = Type::I64.vector(2);
/// Not one lane, which LLVM would pass as a scalar.
const SHORT: Type = Type::I8.vector(2);

impl SoftFloat {
    /// The type that holds the bits.
    pub(super) fn carrier(self) -> Type {
        if self.format == Format::Quad { QUAD } else { self.lanes.map_or(SHORT, |lanes| Type::I16.vector(lanes)) }
    }

    pub(super) fn element(self) -> Self {
        Self { lanes: None, ..self }
    }

    /// The type that a part of an intrinsic's name stands for.
    pub(super) fn from_overload(part: &str) -> Option<Self> {
        let names = [("bf16", Format::Brain), ("f16", Format::Half), ("f128", Format::Quad)];
        let (start, format) = names.into_iter().find_map(|(name, format)| Some((part.strip_suffix(name)?, format)))?;
        let lanes = || start.strip_prefix('v')?.parse().ok().filter(|lanes| (1..=Type::MAX_LANES).contains(lanes));
        Some(Self { format, lanes: if start.is_empty() { None } else { Some(lanes()?) } })
    }

    /// `element`, in as many lanes as this has.
    fn shaped(self, element: Type) -> Type {
        self.lanes.map_or(element, |lanes| element.vector(lanes))
    }

    /// The name of the machine mode, which libgcc puts into the names of functions.
    fn mode(self) -> &'static str {
        match self.format {
            Format::Half => "hf",
            Format::Brain => "bf",
            Format::Quad => "tf",
        }
    }
}

const FLOAT_MODES: [&str; 3] = ["sf", "df", "xf"];

impl Body<'_, '_> {
    fn support_call(&mut self, name: String, args: &[Value], ty: Type) -> Value {
        let op = self.library_call(name.into(), args, &[ty], FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE);
        self.builder.func.result(op)
    }

    /// Computes each lane of a `ty` from that of `value`, or the whole from the whole for a scalar.
    fn by_lane(&mut self, soft: SoftFloat, value: Value, ty: Type, each: impl Fn(&mut Self, Value) -> Value) -> Value {
        let Some(lanes) = soft.lanes else { return each(self, value) };
        (0..lanes).fold(self.builder.func.zero(ty), |vector, index| {
            let mut lane = self.extract_lane(value, index);
            if self.ty(lane) == Type::I16 {
                lane = self.builder.cast(Opcode::Bitcast, lane, SHORT);
            }
            let result = each(self, lane);
            let result = self.reinterpret(result, ty.element());
            self.insert_lane(vector, result, index)
        })
    }

    pub(super) fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        if self.ty(value) == ty { value } else { self.builder.cast(Opcode::Bitcast, value, ty) }
    }

    /// A 16-bit format as `float`, which holds it exactly.
    fn extend_short(&mut self, soft: SoftFloat, value: Value) -> Value {
        let ty = soft.shaped(Type::F32);
        if soft.format == Format::Half {
            return self
                .by_lane(soft, value, ty, |it, lane| it.support_call("__extendhfsf2".into(), &[lane], Type::F32));
        }
        let bits = self.reinterpret(value, soft.shaped(Type::I16));
        let wide = self.builder.resize(bits, soft.shaped(Type::I32), false);
        let shifted = self.builder.binary_int(Opcode::Shl, wide, 16);
        self.reinterpret(shifted, ty)
    }

    /// Converts floats of the hardware, or a `__float128`.
    fn convert_to_soft(&mut self, value: Value, to: SoftFloat) -> Value {
        if to.format == Format::Brain && self.ty(value) != QUAD {
            return self.round_to_brain(value, to);
        }
        let from = if self.ty(value) == QUAD { "tf" } else { float_suffix(self.ty(value), FLOAT_MODES) };
        let name = format!("__{}{from}{}2", if to.format == Format::Quad { "extend" } else { "trunc" }, to.mode());
        self.by_lane(to, value, to.carrier(), |it, lane| it.support_call(name.clone(), &[lane], to.element().carrier()))
    }

    /// Older versions of libgcc cannot do this. A wider float is first rounded to an odd `float`, which loses nothing.
    fn round_to_brain(&mut self, value: Value, to: SoftFloat) -> Value {
        let (ty, b) = (self.ty(value), &mut self.builder);
        let single =
            if ty.element() == Type::F32 { value } else { b.cast(Opcode::FpTrunc, value, to.shaped(Type::F32)) };
        let mut bits = b.cast(Opcode::Bitcast, single, to.shaped(Type::I32));
        if single != value {
            let back = b.cast(Opcode::FpExt, single, ty);
            let [rounded, exact] = [back, value].map(|float| b.unary(Opcode::FAbs, float));
            for (predicate, correction) in [(FloatPredicate::Ogt, Opcode::Sub), (FloatPredicate::One, Opcode::Or)] {
                let holds = b.fcmp(predicate, rounded, exact);
                let holds = b.resize(holds, to.shaped(Type::I32), false);
                bits = b.binary(correction, bits, holds);
            }
        }
        let high = b.binary_int(Opcode::LShr, bits, 16);
        let (is_odd, below_half) = (b.binary_int(Opcode::And, high, 1), b.binary_int(Opcode::Add, bits, 0x7fff));
        let sum = b.binary(Opcode::Add, below_half, is_odd);
        let (rounded, quiet) = (b.binary_int(Opcode::LShr, sum, 16), b.binary_int(Opcode::Or, high, 0x40));
        let is_nan = b.fcmp(FloatPredicate::Uno, single, single);
        let result = b.select(is_nan, quiet, rounded);
        let result = b.resize(result, to.shaped(Type::I16), false);
        self.reinterpret(result, to.carrier())
    }

    /// `float` has more than twice the precision of the short formats, so rounding twice does no harm.
    pub(super) fn soft_binary(&mut self, opcode: Opcode, soft: SoftFloat, operands: [Value; 2]) -> Value {
        if soft.format != Format::Quad {
            let operands = operands.map(|operand| self.extend_short(soft, operand));
            let result = self.arithmetic(opcode, Flags::NONE, &operands);
            return self.convert_to_soft(result, soft);
        }
        let name = if opcode == Opcode::FRem { "fmodf128".into() } else { format!("__{}tf3", &opcode.name()[1..]) };
        self.support_call(name, &operands, QUAD)
    }

    /// The constant with the sign bit of each float set, or with all other bits.
    fn sign_mask(&mut self, soft: SoftFloat, is_inverted: bool) -> Value {
        let flip = if is_inverted { u128::MAX } else { 0 };
        if soft.format == Format::Quad {
            self.soft_constant(soft, 1 << 127 ^ flip)
        } else {
            self.soft_constant(soft, 1 << 15 ^ flip)
        }
    }

    /// The constant with these bits in each float.
    pub(super) fn soft_constant(&mut self, soft: SoftFloat, bits: u128) -> Value {
        let ty = soft.carrier();
        if soft.lanes.is_some() {
            return self.builder.func.bits(ty, bits);
        }
        let halves = [bits, bits >> ty.element_bits()].map(|half| truncate(half, ty.element_bits()));
        self.builder.func.constant(ty, Constant::Lanes(halves.into()))
    }

    pub(super) fn soft_negation(&mut self, soft: SoftFloat, operand: Value) -> Value {
        let sign = self.sign_mask(soft, false);
        self.builder.binary(Opcode::Xor, operand, sign)
    }

    pub(super) fn soft_comparison(
        &mut self,
        predicate: FloatPredicate,
        soft: SoftFloat,
        operands: [Value; 2],
    ) -> Value {
        if soft.format != Format::Quad {
            let [left, right] = operands.map(|operand| self.extend_short(soft, operand));
            return self.builder.fcmp(predicate, left, right);
        }
        // Each test fails for a NaN, so a predicate that accepts one is the negation of those that it rejects.
        let is_negated = predicate.accepts(None);
        let tests = [
            (Ordering::Less, "__lttf2", IntPredicate::Slt),
            (Ordering::Equal, "__eqtf2", IntPredicate::Eq),
            (Ordering::Greater, "__gttf2", IntPredicate::Sgt),
        ];
        let needed = tests.into_iter().filter(|test| predicate.accepts(Some(test.0)) != is_negated);
        needed.fold(self.builder.func.bool(is_negated), |so_far, (_, name, test)| {
            let order = self.support_call(name.into(), &operands, Type::I32);
            let holds = self.builder.icmp_int(test, order, 0);
            self.builder.binary(Opcode::Xor, so_far, holds)
        })
    }

    /// A conversion from or to a soft float.
    pub(super) fn soft_cast(&mut self, opcode: Opcode, value: Value, from: &Ty, to: &Ty) -> Result<Value> {
        let (is_signed, ty) = (matches!(opcode, Opcode::SiToFp | Opcode::FpToSi), to.single()?);
        let libgcc_integer = |ty: Type| if ty.bits() > 64 { (Type::I128, "ti") } else { (Type::I64, "di") };
        Ok(match (opcode, from, to) {
            (Opcode::FpExt | Opcode::FpToSi | Opcode::FpToUi, &Ty::Soft(soft), _) if soft.format != Format::Quad => {
                match (self.extend_short(soft, value), to) {
                    (single, &Ty::Soft(to)) => self.convert_to_soft(single, to),
                    (single, _) if self.ty(single) == ty => single,
                    (single, _) => self.builder.cast(opcode, single, ty),
                }
            }
            (Opcode::FpExt | Opcode::FpTrunc, _, &Ty::Soft(soft)) => self.convert_to_soft(value, soft),
            (Opcode::FpTrunc, ..) => {
                self.support_call(format!("__trunctf{}2", float_suffix(ty, FLOAT_MODES)), &[value], ty)
            }
            (Opcode::FpToSi | Opcode::FpToUi, ..) => {
                let (whole, mode) = libgcc_integer(ty);
                let result =
                    self.support_call(format!("__fix{}tf{mode}", if is_signed { "" } else { "uns" }), &[value], whole);
                self.builder.resize(result, ty, is_signed)
            }
            (Opcode::SiToFp | Opcode::UiToFp, _, &Ty::Soft(soft)) if soft.format == Format::Quad => {
                let (whole, mode) = libgcc_integer(self.ty(value));
                let value = self.builder.resize(value, whole, is_signed);
                self.support_call(format!("__float{}{mode}tf", if is_signed { "" } else { "un" }), &[value], QUAD)
            }
            (Opcode::SiToFp | Opcode::UiToFp, _, &Ty::Soft(soft)) => {
                // What `float` cannot hold exactly overflows a `half` anyway.
                let exact = if soft.format == Format::Half { Type::F32 } else { Type::F80 };
                let converted = self.builder.cast(opcode, value, soft.shaped(exact));
                self.convert_to_soft(converted, soft)
            }
            _ => return Err(Error::malformed(format!("`{opcode}` does not convert floats"))),
        })
    }

    pub(super) fn soft_intrinsic(&mut self, stem: &str, soft: SoftFloat, call: &Intrinsic) -> Option<Value> {
        let (carrier, &[ty]) = (soft.carrier(), call.results) else { return None };
        call.args.first().filter(|&&first| self.ty(first) == carrier)?;
        Some(match (stem, call.args) {
            ("fabs" | "copysign", &[magnitude, ref sign @ ..]) => {
                let [sign_bit, other_bits] = [false, true].map(|is_inverted| self.sign_mask(soft, is_inverted));
                sign.iter().fold(self.builder.binary(Opcode::And, magnitude, other_bits), |magnitude, &sign| {
                    let sign = self.builder.binary(Opcode::And, sign, sign_bit);
                    self.builder.binary(Opcode::Or, magnitude, sign)
                })
            }
            ("is.fpclass", &[operand, classes]) => {
                let (integer, fraction_bits) = match soft.format {
                    Format::Half => (Type::I16, 10),
                    Format::Brain => (Type::I16, 7),
                    Format::Quad => (Type::I128, 112),
                };
                let bits = self.reinterpret(operand, soft.shaped(integer));
                self.encoding_is_in_class(bits, fraction_bits, self.builder.func.as_bits(classes)? as u32)
            }
            ("fmuladd", &[left, right, addend]) => {
                let product = self.soft_binary(Opcode::FMul, soft, [left, right]);
                self.soft_binary(Opcode::FAdd, soft, [product, addend])
            }
            _ if soft.format != Format::Quad => {
                let widen = |&arg: &Value| if self.ty(arg) == carrier { self.extend_short(soft, arg) } else { arg };
                let args: Values = call.args.iter().map(widen).collect();
                let gives_float = ty == carrier && !stem.starts_with("fpto");
                let wide = if gives_float { soft.shaped(Type::F32) } else { ty };
                let result = self.float_intrinsic(stem, &Intrinsic { args: &args, ..*call }, wide)?;
                if gives_float { self.convert_to_soft(result, soft) } else { result }
            }
            ("minnum" | "maxnum", _) => self.support_call(format!("f{}f128", &stem[..3]), call.args, ty),
            ("powi", _) => self.support_call("__powitf2".into(), call.args, ty),
            ("canonicalize" | "arithmetic.fence" | "minimum" | "maximum" | "minimumnum" | "maximumnum", _) => {
                return None;
            }
            _ if stem.contains('.') => return None,
            _ => self.support_call(format!("{stem}f128"), call.args, ty),
        })
    }
}
