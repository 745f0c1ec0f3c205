//! The x86 intrinsics that are a few operations of the IR.

use super::{Body, is_register};
use crate::{Attr, FloatPredicate, IntPredicate, Opcode, Type, Value};

impl Body<'_, '_> {
    pub(super) fn x86_operation(&mut self, name: &str, args: &[Value], ty: Type) -> Option<Value> {
        let first = self.ty(*args.first()?);
        if let ("bzhi.32" | "bzhi.64", &[value, position]) = (name, args) {
            return (ty.is_int() && ty.bits() >= 32).then(|| self.low_bits(value, position, ty));
        }
        is_register(first).then_some(())?;
        let (stem, b) = (name.split('.').next()?, &mut self.builder);
        Some(match (stem, args) {
            ("pmovmskb" | "movmsk", &[vector]) if ty.is_int() => {
                let signs = self.sign_bits(vector);
                let bits = self.builder.cast(Opcode::Bitcast, signs, Type::int(first.lanes()));
                self.builder.resize(bits, ty, false)
            }
            ("ptestz" | "ptestc", &[left, right]) if ty.is_int() => {
                let left = if stem == "ptestc" { b.binary_int(Opcode::Xor, left, -1) } else { left };
                let common = b.binary(Opcode::And, left, right);
                let are_zero = b.icmp_int(IntPredicate::Eq, common, 0);
                let all = b.value(Opcode::Reduce, Attr::Reduction(Opcode::And), &[are_zero], Type::I1);
                b.resize(all, ty, false)
            }
            _ if !is_register(ty) => return None,
            ("pmadd", [_, _]) if name == "pmadd.wd" => b.value(Opcode::MulAddPairs, Attr::None, args, ty),
            ("psad", [_, _]) => b.value(Opcode::SumAbsDiffs, Attr::None, args, ty),
            ("pmulh", &[left, right]) => b.binary(Opcode::SMulHigh, left, right),
            ("pmulhu", &[left, right]) => b.binary(Opcode::UMulHigh, left, right),
            ("min" | "max", &[left, right]) if name.ends_with(".ps") || name.ends_with(".pd") => {
                let wins = b.fcmp(if stem == "min" { FloatPredicate::Olt } else { FloatPredicate::Ogt }, left, right);
                b.select(wins, left, right)
            }
            ("pblendvb" | "blendvps" | "blendvpd" | "blendv", &[kept, taken, mask]) if self.ty(mask) == ty => {
                let takes = self.sign_bits(mask);
                self.builder.select(takes, taken, kept)
            }
            ("permd" | "permps", &[source, indices]) if is_register(self.ty(indices)) => self.permuted(source, indices),
            ("pternlog", &[a, b, c, table]) => self.by_truth_table(self.builder.func.as_bits(table)? as u8, &[a, b, c]),
            ("vpdpbusd", &[sum, bytes, weights]) if self.ty(bytes).bits() == ty.bits() && ty.element() == Type::I32 => {
                self.add_byte_products(sum, bytes, weights)
            }
            (_, &[vector, count]) if first == ty && ty.element().is_int() => return self.shifted(stem, vector, count),
            _ => return None,
        })
    }

    fn sign_bits(&mut self, vector: Value) -> Value {
        let ty = self.ty(vector);
        let numbers = self.reinterpret(vector, ty.with_element(Type::int(ty.element_bits())));
        self.builder.icmp_int(IntPredicate::Slt, numbers, 0)
    }

    /// The bits of `value` below the low byte of `position`.
    fn low_bits(&mut self, value: Value, position: Value, ty: Type) -> Value {
        let b = &mut self.builder;
        let (position, ones) = (b.binary_int(Opcode::And, position, 0xff), b.int(ty, -1));
        let high = b.binary(Opcode::Shl, ones, position);
        let low = b.binary(Opcode::Xor, high, ones);
        let (kept, is_inside) =
            (b.binary(Opcode::And, value, low), b.icmp_int(IntPredicate::Ult, position, ty.bits().into()));
        b.select(is_inside, kept, value)
    }

    /// A shift as the processor does it: a count beyond the width shifts everything out.
    fn shifted(&mut self, stem: &str, vector: Value, count: Value) -> Option<Value> {
        let opcode = match stem.get(..4)? {
            "psll" => Opcode::Shl,
            "psrl" => Opcode::LShr,
            "psra" => Opcode::AShr,
            _ => return None,
        };
        let (ty, count_ty) = (self.ty(vector), self.ty(count));
        let count = match &stem[4..] {
            "i" if count_ty == Type::I32 => count,
            "v" if count_ty == ty => count,
            "" if is_register(count_ty) => {
                let words = self.reinterpret(count, Type::I64.vector(count_ty.bits() / 64));
                self.extract_lane(words, 0)
            }
            _ => return None,
        };
        let (b, highest) = (&mut self.builder, i64::from(ty.element_bits()) - 1);
        let mut amount = b.binary_int(Opcode::UMin, count, highest);
        if !b.func.ty(amount).is_vector() {
            let lane = b.resize(amount, ty.element(), false);
            amount = b.value(Opcode::Splat, Attr::None, &[lane], ty);
        }
        let moved = b.binary(opcode, vector, amount);
        if opcode == Opcode::AShr {
            return Some(moved);
        }
        let (is_inside, zero) = (b.icmp_int(IntPredicate::Ule, count, highest), b.func.zero(ty));
        Some(b.select(is_inside, moved, zero))
    }

    fn permuted(&mut self, source: Value, indices: Value) -> Value {
        let ty = self.ty(source);
        let indices = self.builder.binary_int(Opcode::And, indices, i64::from(ty.lanes()) - 1);
        (0..ty.lanes()).fold(source, |vector, lane| {
            let index = self.extract_lane(indices, lane);
            let operands = [source, self.widen(index, false)];
            let picked = self.builder.value(Opcode::ExtractElement, Attr::None, &operands, ty.element());
            self.insert_lane(vector, picked, lane)
        })
    }

    /// The bitwise function whose result, for the bits of `inputs` read as a number, is that bit of `table`.
    fn by_truth_table(&mut self, table: u8, inputs: &[Value; 3]) -> Value {
        // In algebraic normal form it is an exclusive sum of products, each present if its coefficient is set.
        let is_present = |term: u8| (0..8).filter(|row| row & term == *row && table >> row & 1 == 1).count() % 2 == 1;
        let (ty, b) = (self.ty(inputs[0]), &mut self.builder);
        (0..8).filter(|&term| is_present(term)).fold(b.int(ty, 0), |sum, term| {
            let factors = (0..3).filter(|input| term >> (2 - input) & 1 == 1).map(|input| inputs[input]);
            let product = factors.fold(b.int(ty, -1), |product, factor| b.binary(Opcode::And, product, factor));
            b.binary(Opcode::Xor, sum, product)
        })
    }

    /// Adds to each lane of `sum` the four products of its unsigned `bytes` and signed `weights`.
    fn add_byte_products(&mut self, sum: Value, bytes: Value, weights: Value) -> Value {
        let ty = self.ty(sum);
        let [bytes, weights] = [bytes, weights].map(|lanes| self.reinterpret(lanes, Type::I16.vector(2 * ty.lanes())));
        let b = &mut self.builder;
        let raised = b.binary_int(Opcode::Shl, weights, 8);
        let even = [b.binary_int(Opcode::And, bytes, 0xff), b.binary_int(Opcode::AShr, raised, 8)];
        let odd = [b.binary_int(Opcode::LShr, bytes, 8), b.binary_int(Opcode::AShr, weights, 8)];
        [even, odd].iter().fold(sum, |sum, pairs| {
            let products = b.value(Opcode::MulAddPairs, Attr::None, pairs, ty);
            b.binary(Opcode::Add, sum, products)
        })
    }
}
