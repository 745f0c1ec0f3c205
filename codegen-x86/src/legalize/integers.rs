//! Integers that no register fits.
//!
//! One of up to 64 bits is held in the next register size, and a wider one in two `i64`, the low half first. The
//! spare bits are zero. Expansion has left only moves, casts and bitwise operations on them, and the basic
//! arithmetic of `i128`.

use super::fold::Fold;
use super::parts::{self, Lowering, Parts, load_piece, store_piece};
use hopt_ir::IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
use hopt_ir::Opcode::*;
use hopt_ir::{
    Attr, Builder, Diagnostic, EntityMap, Function, IntPredicate, Op, Opcode, Passing, Type, Value, truncate,
};
use smallvec::{SmallVec, smallvec};

pub(super) fn is_odd(ty: Type) -> bool {
    ty.is_int() && !matches!(ty.bits(), 1 | 8 | 16 | 32 | 64)
}

pub(super) fn lower(func: &mut Function) -> Result<(), Diagnostic> {
    parts::lower(func, &mut Integers::default())
}

#[derive(Default)]
struct Integers(EntityMap<Value, Parts>);

/// The width of each part of an integer.
fn part_bits(bits: u32) -> u32 {
    if bits == 1 { 1 } else { bits.next_power_of_two().clamp(8, 64) }
}

impl Lowering for Integers {
    fn applies_to(&self, ty: Type) -> bool {
        is_odd(ty)
    }

    fn part_types(&self, layout: Type) -> SmallVec<[Type; 2]> {
        smallvec![Type::int(part_bits(layout.bits())); layout.bits().div_ceil(64) as usize]
    }

    fn get(&mut self, b: &mut Builder, value: Value, layout: Type) -> Parts {
        if !is_odd(layout) {
            return smallvec![value];
        }
        if b.func.as_constant(value).is_none() {
            return self.0[value].clone();
        }
        let bits = b.func.as_bits(value).unwrap_or(0);
        self.part_types(layout).into_iter().zip([bits, bits >> 64]).map(|(ty, bits)| b.func.bits(ty, bits)).collect()
    }

    fn set(&mut self, value: Value, _: Type, parts: Parts) {
        self.0[value] = parts;
    }

    fn send(&mut self, b: &mut Builder, value: Value, passing: Passing) -> Parts {
        let ty = b.func.ty(value);
        let parts = self.get(b, value, ty);
        if passing == Passing::SignExtend { spread_sign(b, parts, ty.bits()) } else { parts }
    }

    fn receive(&mut self, b: &mut Builder, value: Value, parts: Parts) {
        self.0[value] = clear_spare(b, parts, b.func.ty(value).bits());
    }

    fn lower(&mut self, b: &mut Builder, op: Op) -> bool {
        let (opcode, operands) = (b.func.opcode(op), b.func.operands(op).to_vec());
        let [x, y] = [0, operands.len() - 1].map(|index| self.get(b, operands[index], b.func.ty(operands[index])));
        let from = b.func.ty(operands[0]).bits();
        if opcode == Store {
            store(b, op, &x, from);
            return true;
        }
        let Some(&result) = b.func.results(op).first() else { return false };
        let ty = b.func.ty(result);
        let parts = match (opcode, b.func.attr(op)) {
            (Load, _) => load(b, op, ty.bits()),
            (Trunc | ZExt | SExt, _) => resize(b, x, from, ty.bits(), opcode == SExt),
            (And | Or | Xor, _) => x.iter().zip(y).map(|(&x, y)| b.calc(opcode, x, y)).collect(),
            (Add | Sub, _) => add(b, opcode, &x, &y),
            (Mul, _) => multiply(b, &x, &y),
            (Shl | LShr | AShr, _) => shift(b, opcode, &x, y[0]),
            (_, &Attr::IntPredicate(predicate)) => smallvec![compare(b, predicate, &x, &y)],
            _ => return false,
        };
        if is_odd(ty) {
            self.0[result] = parts
        } else {
            b.func.replace_uses(result, parts[0])
        }
        true
    }
}

fn clear_spare(b: &mut Builder, mut parts: Parts, bits: u32) -> Parts {
    let top = parts.len() - 1;
    parts[top] = b.calc_bits(And, parts[top], truncate(!0, bits - 64 * top as u32));
    parts
}

/// Fills the spare bits with the sign.
fn spread_sign(b: &mut Builder, mut parts: Parts, bits: u32) -> Parts {
    let top = parts.len() - 1;
    let spare = (part_bits(bits) * parts.len() as u32 - bits).into();
    let raised = b.calc_bits(Shl, parts[top], spare);
    parts[top] = b.calc_bits(AShr, raised, spare);
    parts
}

fn resize(b: &mut Builder, mut parts: Parts, from: u32, to: u32, signed: bool) -> Parts {
    if signed {
        parts = spread_sign(b, parts, from);
    }
    parts[0] = b.fit(parts[0], part_bits(to), signed);
    if to <= 64 {
        parts.truncate(1);
    } else if from <= 64 {
        parts.push(if signed { b.sign_of(parts[0]) } else { b.int(Type::I64, 0) });
    }
    if signed || to < from { clear_spare(b, parts, to) } else { parts }
}

/// The offset and size of the accesses that together touch exactly the bytes of an integer.
fn pieces(bits: u32) -> impl Iterator<Item = (u32, u32)> {
    let (mut offset, end) = (0, bits.div_ceil(8));
    std::iter::from_fn(move || {
        let size = 1 << (end - offset).min(8).checked_ilog2()?;
        offset += size;
        Some((offset - size, size))
    })
}

fn load(b: &mut Builder, op: Op, bits: u32) -> Parts {
    let mut parts: Parts = smallvec![b.int(Type::int(part_bits(bits)), 0); bits.div_ceil(64) as usize];
    for (offset, size) in pieces(bits) {
        let piece = load_piece(b, op, offset.into(), Type::int(8 * size));
        let piece = b.fit(piece, part_bits(bits), false);
        let (piece, part) = (b.calc_bits(Shl, piece, (offset % 8 * 8).into()), &mut parts[offset as usize / 8]);
        *part = b.calc(Or, *part, piece);
    }
    if bits.is_multiple_of(8) { parts } else { clear_spare(b, parts, bits) }
}

fn store(b: &mut Builder, op: Op, parts: &[Value], bits: u32) {
    for (offset, size) in pieces(bits) {
        let piece = b.calc_bits(LShr, parts[offset as usize / 8], (offset % 8 * 8).into());
        let piece = b.fit(piece, 8 * size, false);
        store_piece(b, op, offset.into(), piece);
    }
}

fn add(b: &mut Builder, opcode: Opcode, x: &[Value], y: &[Value]) -> Parts {
    let high = b.calc(opcode, x[1], y[1]);
    let low = b.calc(opcode, x[0], y[0]);
    let carry = b.calc(if opcode == Add { UAddOverflow } else { USubOverflow }, x[0], y[0]);
    let carry = b.fit(carry, 64, false);
    smallvec![low, b.calc(opcode, high, carry)]
}

/// Whether the high half is known to hold only the sign of the low one.
fn is_sign_extended(func: &Function, parts: &[Value]) -> bool {
    match func.defined_by(parts[1], AShr) {
        Some(op) => func.operand(op, 0) == parts[0] && func.as_int(func.operand(op, 1)) == Some(63),
        None => func.as_int(parts[0]).is_some_and(|low| func.as_int(parts[1]) == Some(low >> 63)),
    }
}

fn multiply(b: &mut Builder, x: &[Value], y: &[Value]) -> Parts {
    let low = b.calc(Mul, x[0], y[0]);
    if is_sign_extended(b.func, x) && is_sign_extended(b.func, y) {
        return smallvec![low, b.calc(SMulHigh, x[0], y[0])];
    }
    let high = [(x[0], y[1]), (x[1], y[0])].into_iter().fold(b.calc(UMulHigh, x[0], y[0]), |sum, (x, y)| {
        let product = b.calc(Mul, x, y);
        b.calc(Add, sum, product)
    });
    smallvec![low, high]
}

fn shift(b: &mut Builder, opcode: Opcode, x: &[Value], amount: Value) -> Parts {
    let (within, beyond) = (b.calc_bits(And, amount, 63), b.calc_bits(And, amount, 64));
    let beyond = b.test_bits(Ne, beyond, 0);
    // Bits leave the source half for the other one.
    let (source, other, funnel) = if opcode == Shl { (x[0], x[1], Fshl) } else { (x[1], x[0], Fshr) };
    let shifted = b.calc(opcode, source, within);
    let filled = match b.func.as_int(within) {
        Some(0) => other,
        _ => b.value(funnel, Attr::None, &[x[1], x[0], within], Type::I64),
    };
    let emptied = if opcode == AShr { b.sign_of(source) } else { b.int(Type::I64, 0) };
    let (source, other) = (b.choose(beyond, emptied, shifted), b.choose(beyond, shifted, filled));
    if opcode == Shl { smallvec![source, other] } else { smallvec![other, source] }
}

fn compare(b: &mut Builder, predicate: IntPredicate, x: &[Value], y: &[Value]) -> Value {
    let low_predicate = match predicate {
        Eq | Ne => {
            let (low, high) = (b.calc(Xor, x[0], y[0]), b.calc(Xor, x[1], y[1]));
            let differences = b.calc(Or, low, high);
            return b.test_bits(predicate, differences, 0);
        }
        Slt | Ult => Ult,
        Sle | Ule => Ule,
        Sgt | Ugt => Ugt,
        Sge | Uge => Uge,
    };
    let by_high = b.test(predicate, x[1], y[1]);
    if matches!((low_predicate, b.func.as_int(y[0])), (Ult | Uge, Some(0)) | (Ule | Ugt, Some(-1))) {
        return by_high;
    }
    let (tie, by_low) = (b.test(Eq, x[1], y[1]), b.test(low_predicate, x[0], y[0]));
    b.choose(tie, by_low, by_high)
}
