//! Casts that change the type of each lane.

use super::super::fold::uniform;
use super::super::parts::Parts;
use super::super::simd::Mnemonic::{self, *};
use super::arithmetic::fits;
use super::machine::{Machine, XMM, by_width, register_type};
use super::{Vectors, is_mask, is_packed, with_bits};
use hopt_ir::Opcode::*;
use hopt_ir::{Function, IntPredicate, Op, Opcode, Type, Value, sign_extend};

/// What narrowing may assume of its lanes, or does to those that do not fit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Narrowing {
    Wrap,
    /// Signed lanes are clamped to the signed range.
    Signed,
    /// Signed lanes are clamped to the unsigned range.
    Unsigned,
}

impl Vectors {
    pub(super) fn cast(&self, m: &mut Machine, op: Op) -> Option<(Type, Parts)> {
        let func = &*m.b.func;
        let (opcode, source, to) = (func.opcode(op), func.operand(op, 0), func.ty(func.result(op)));
        let (from, bits) = (func.ty(source), to.element_bits());
        if is_mask(from) && is_packed(to) && matches!(opcode, ZExt | SExt) {
            let mask = self.parts(m, source, to).into_iter();
            return Some((
                to,
                mask.map(|mask| if opcode == ZExt { m.op_bits(Pand, mask, bits, 1) } else { mask }).collect(),
            ));
        }
        if !is_packed(from) || !(is_packed(to) || is_mask(to) && opcode == Trunc) {
            return None;
        }
        if let Some((mnemonic, inputs)) = average(func, op) {
            let [x, y] = inputs.map(|input| self.parts(m, input, to));
            return Some((to, x.into_iter().zip(y).map(|(x, y)| m.op(mnemonic, &[x, y])).collect()));
        }
        let (source, narrowing) =
            if opcode == Trunc { narrowing(func, source, bits, self.v3) } else { (source, Narrowing::Wrap) };
        let parts = self.parts(m, source, from);
        let parts = match (opcode, from.element_bits(), bits) {
            (Trunc, width, 1) => {
                let is_odd = |&part| {
                    let (low, one) = (m.op_bits(Pand, part, width, 1), m.repeated(part, width, 1));
                    m.compare(IntPredicate::Eq, width, low, one)
                };
                return Some((from, parts.iter().map(is_odd).collect()));
            }
            (PtrToInt | IntToPtr, ..) => parts,
            (Trunc, ..) => m.narrow(parts, from, bits, narrowing),
            (ZExt | SExt, ..) => m.extend(parts, from, bits, opcode == SExt),
            (SiToFp, 32, 32) => parts.iter().map(|&part| m.op(Cvtdq2ps, &[part])).collect(),
            (FpToSi, 32, 32) => parts.iter().map(|&part| m.op(Cvttps2dq, &[part])).collect(),
            (SiToFp, 32, 64) => m.spread(Cvtdq2pd, &parts, from, to),
            (FpExt, ..) => m.spread(Cvtps2pd, &parts, from, to),
            (FpToSi, 64, 32) => m.gather(Cvttpd2dq, &parts, from, to),
            (FpTrunc, ..) => m.gather(Cvtpd2ps, &parts, from, to),
            _ => return None,
        };
        Some((to, parts))
    }
}

/// The other operand of the `opcode` that computes `value` with this constant in every lane.
fn with_constant(func: &Function, value: Value, opcode: Opcode, constant: i128) -> Option<Value> {
    let [x, y] = func.operand_array(func.defined_by(value, opcode)?);
    (sign_extend(uniform(func, y)?, func.ty(y).element_bits()) == constant).then_some(x)
}

/// The truncation `op` of `(x + y + 1) >> 1`, computed in wider lanes.
fn average(func: &Function, op: Op) -> Option<(Mnemonic, [Value; 2])> {
    let (to, halved) = (func.ty(func.result(op)), func.operand(op, 0));
    let sum = with_constant(func, halved, LShr, 1).filter(|_| func.opcode(op) == Trunc && to.element_bits() <= 16)?;
    let terms = match with_constant(func, sum, Add, 1) {
        Some(inner) => func.operand_array(func.defined_by(inner, Add)?),
        None => {
            let [x, y] = func.operand_array(func.defined_by(sum, Add)?);
            with_constant(func, x, Add, 1).map(|x| [x, y]).or_else(|| Some([x, with_constant(func, y, Add, 1)?]))?
        }
    };
    let [x, y] = terms.map(|term| Some(func.operand(func.defined_by(term, ZExt)?, 0)).filter(|&x| func.ty(x) == to));
    let inputs = [x?, y?];
    is_packed(to).then(|| (by_width(to.element_bits(), [Pavgb, Pavgw]), inputs))
}

/// How to truncate `value` to `bits`, and what to start from: the instructions that pack also clamp.
fn narrowing(func: &Function, value: Value, bits: u32, v3: bool) -> (Value, Narrowing) {
    if func.ty(value).element_bits() == 64 || bits == 1 {
        return (value, Narrowing::Wrap);
    }
    let choices = [(Narrowing::Signed, -1 << (bits - 1)), (Narrowing::Unsigned, 0)];
    let found =
        choices.into_iter().filter(|&(_, least)| least != 0 || v3 || bits == 8).find_map(|(narrowing, least)| {
            let limits = [(SMax, least), (SMin, least + (1 << bits) - 1)];
            let clamped = |[outer, inner]: [(Opcode, i128); 2]| {
                with_constant(func, with_constant(func, value, outer.0, outer.1)?, inner.0, inner.1)
            };
            let in_range = || fits(func, value, bits, least != 0).then_some(value);
            Some((clamped(limits).or_else(|| clamped([limits[1], limits[0]])).or_else(in_range)?, narrowing))
        });
    found.unwrap_or((value, Narrowing::Wrap))
}

impl Machine<'_, '_> {
    /// The mask in `parts` with lanes of `bits` bits.
    pub(super) fn resize_mask(&mut self, parts: &[Value], layout: Type, bits: u32) -> Parts {
        if bits > layout.element_bits() {
            self.extend(parts.into(), layout, bits, true)
        } else {
            self.narrow(parts.into(), layout, bits, Narrowing::Signed)
        }
    }

    /// Applies an instruction that fills a register from the low lanes of another.
    fn spread(&mut self, mnemonic: Mnemonic, parts: &[Value], from: Type, to: Type) -> Parts {
        let (size, ratio) = (self.register_bytes(to), u64::from(to.element_bits() / from.element_bits()));
        let spread = |start: u64| {
            let source = self.bytes_from(parts, start / ratio);
            self.emit(mnemonic, size == 32, None, &[source], register_type(size == 32))
        };
        (0..to.bytes()).step_by(size as usize).map(spread).collect()
    }

    /// Applies an instruction that halves the width of each lane of a register.
    fn gather(&mut self, mnemonic: Mnemonic, parts: &[Value], from: Type, to: Type) -> Parts {
        let size = self.register_bytes(from);
        let pieces = parts.iter().map(|&part| self.emit(mnemonic, size == 32, None, &[part], XMM)).collect();
        self.concatenate(pieces, size / 2, to)
    }

    fn extend(&mut self, mut parts: Parts, mut layout: Type, bits: u32, signed: bool) -> Parts {
        if self.v3 {
            let choices = match (layout.element_bits(), bits) {
                (8, 16) => [Pmovzxbw, Pmovsxbw],
                (8, 32) => [Pmovzxbd, Pmovsxbd],
                (8, _) => [Pmovzxbq, Pmovsxbq],
                (16, 32) => [Pmovzxwd, Pmovsxwd],
                (16, _) => [Pmovzxwq, Pmovsxwq],
                _ => [Pmovzxdq, Pmovsxdq],
            };
            return self.spread(choices[usize::from(signed)], &parts, layout, with_bits(layout, bits));
        }
        while layout.element_bits() < bits {
            let (width, zero) = (layout.element_bits(), self.b.func.zero(XMM));
            let halves = by_width(width, [[Punpcklbw, Punpckhbw], [Punpcklwd, Punpckhwd], [Punpckldq, Punpckhdq]]);
            layout = with_bits(layout, 2 * width);
            let doubled = parts.iter().flat_map(|&part| {
                let filling = if signed { self.compare(IntPredicate::Sgt, width, zero, part) } else { zero };
                halves.map(|half| self.op(half, &[part, filling]))
            });
            parts = doubled.take(layout.bytes().div_ceil(16) as usize).collect();
        }
        parts
    }

    fn narrow(&mut self, mut parts: Parts, mut layout: Type, bits: u32, mut narrowing: Narrowing) -> Parts {
        while layout.element_bits() > bits {
            let width = layout.element_bits();
            if narrowing == Narrowing::Wrap && width < 64 {
                narrowing = if self.v3 || bits == 8 { Narrowing::Unsigned } else { Narrowing::Signed };
                for part in &mut parts {
                    *part = self.bring_into_range(*part, width, bits, narrowing);
                }
            }
            if let [whole] = parts[..]
                && self.is_wide(whole)
            {
                parts = [false, true].map(|high| self.half(whole, high)).into();
            }
            let unsigned = narrowing == Narrowing::Unsigned && width == 2 * bits;
            parts = parts.chunks(2).map(|pair| self.pack(width, unsigned, [pair[0], pair[pair.len() - 1]])).collect();
            layout = with_bits(layout, width / 2);
        }
        parts
    }

    /// Makes each lane the number that its low `bits` stand for.
    fn bring_into_range(&mut self, part: Value, width: u32, bits: u32, narrowing: Narrowing) -> Value {
        if narrowing == Narrowing::Unsigned {
            return self.op_bits(Pand, part, width, (1 << bits) - 1);
        }
        [Shl, AShr].into_iter().fold(part, |part, shift| self.shift_by(shift, width, part, (width - bits) as u8))
    }

    /// One register from the lanes of two. Those of 64 bits are cut, and the others clamped.
    fn pack(&mut self, width: u32, unsigned: bool, pair: [Value; 2]) -> Value {
        let packed = match width {
            64 => self.op_with(Shufps, &pair, 0x88),
            32 => self.op(if unsigned { Packusdw } else { Packssdw }, &pair),
            _ => self.op(if unsigned { Packuswb } else { Packsswb }, &pair),
        };
        if self.is_wide(packed) { self.op_with(Vpermq, &[packed], 0xd8) } else { packed }
    }
}
