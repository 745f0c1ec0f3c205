//! Instructions for the operations that act on each lane alone and keep its width.

use super::super::fold::uniform;
use super::super::simd::Mnemonic::{self, *};
use super::machine::{Machine, by_width};
use hopt_ir::Opcode::*;
use hopt_ir::{Attr, Constant, Flags, FloatPredicate, Function, IntPredicate, Op, Opcode, Type, Value, sign_extend};
use smallvec::{SmallVec, smallvec};

/// What to do to each register of an operation's inputs.
pub(super) enum Recipe {
    Plain(Opcode),
    /// One instruction, for lanes of up to 32 bits and for those of 64.
    Instruction([Mnemonic; 2]),
    ShiftBy(Opcode, u8),
    /// The amount is the same in all lanes.
    ShiftAll(Opcode),
    IntCompare(IntPredicate),
    FloatCompare(FloatPredicate),
}

/// The recipe for `op` and its inputs, which may be those of the operations that feed it.
pub(super) fn recipe(func: &mut Function, op: Op, v3: bool) -> (Recipe, SmallVec<[Value; 3]>) {
    let (opcode, operands) = (func.opcode(op), SmallVec::<[Value; 3]>::from_slice(func.operands(op)));
    let (x, y) = (operands[0], operands[operands.len() - 1]);
    let bits = func.ty(x).element_bits();
    let recipe = match (opcode, func.attr(op)) {
        (_, &Attr::IntPredicate(predicate)) => Recipe::IntCompare(predicate),
        (_, &Attr::FloatPredicate(predicate)) => Recipe::FloatCompare(predicate),
        (Shl | LShr | AShr, _) => match (uniform(func, y), func.as_constant(y)) {
            (Some(amount), _) => Recipe::ShiftBy(opcode, (amount % u128::from(bits)) as u8),
            _ if v3 && bits >= 32 => Recipe::Plain(opcode),
            (_, Some(Constant::Lanes(amounts))) if opcode == Shl => {
                let factors = Constant::Lanes(amounts.iter().map(|amount| 1 << (amount % u128::from(bits))).collect());
                return (Recipe::Plain(Mul), smallvec![x, func.constant(func.ty(x), factors)]);
            }
            _ if bits > 8 && func.defined_by(y, Splat).is_some() => Recipe::ShiftAll(opcode),
            _ => Recipe::Plain(opcode),
        },
        (Mul, _) => narrow_product(func, x, y, v3).map_or(Recipe::Plain(Mul), |one| Recipe::Instruction([one; 2])),
        (Fma, _) if v3 => return (Recipe::Instruction([Vfmadd231ps, Vfmadd231pd]), smallvec![y, x, operands[1]]),
        (FAdd | FSub, _) if v3 => return fused(func, op).unwrap_or((Recipe::Plain(opcode), operands)),
        (Select, _) => return float_extreme(func, op).unwrap_or((Recipe::Plain(opcode), operands)),
        _ => Recipe::Plain(opcode),
    };
    (recipe, operands)
}

/// Whether every lane of `value` is known to be a signed or an unsigned number of `bits` bits.
pub(super) fn fits(func: &Function, value: Value, bits: u32, signed: bool) -> bool {
    let width = func.ty(value).element_bits();
    let lane_fits =
        |&lane: &u128| if signed { sign_extend(lane, bits) == sign_extend(lane, width) } else { lane >> bits == 0 };
    if let Some(Constant::Lanes(lanes)) = func.as_constant(value) {
        return lanes.iter().all(lane_fits);
    }
    let value = func.defined_by(value, Splat).map_or(value, |splat| func.operand(splat, 0));
    func.def_op(value).is_some_and(|op| {
        let from = || func.ty(func.operand(op, 0)).element_bits();
        let constant = || uniform(func, func.operand(op, 1));
        match func.opcode(op) {
            ZExt => from() + u32::from(signed) <= bits,
            SExt => signed && from() <= bits,
            And => constant().is_some_and(|mask| mask >> (bits - u32::from(signed)) == 0),
            LShr => constant().is_some_and(|amount| amount >= (width - bits + u32::from(signed)).into()),
            _ => false,
        }
    })
}

/// The one instruction that multiplies lanes of which only the low halves matter.
fn narrow_product(func: &Function, x: Value, y: Value, v3: bool) -> Option<Mnemonic> {
    let both = |bits, signed| fits(func, x, bits, signed) && fits(func, y, bits, signed);
    match func.ty(x).element_bits() {
        32 if both(16, true) && (fits(func, x, 15, false) || fits(func, y, 15, false)) => Some(Pmaddwd),
        64 if both(32, false) => Some(Pmuludq),
        64 if v3 && both(32, true) => Some(Pmuldq),
        _ => None,
    }
}

/// A sum or difference with a product that may be contracted.
fn fused(func: &Function, op: Op) -> Option<(Recipe, SmallVec<[Value; 3]>)> {
    let contracts = |op: &Op| func.flags(*op).contains(Flags::CONTRACT);
    (0..2).filter(|_| contracts(&op)).find_map(|side| {
        let value = func.operand(op, side);
        let [x, y] = func.operand_array(func.defined_by(value, FMul).filter(contracts)?);
        let mnemonics = match (func.opcode(op), side) {
            (FAdd, _) => [Vfmadd231ps, Vfmadd231pd],
            (_, 0) => [Vfmsub231ps, Vfmsub231pd],
            _ => [Vfnmadd231ps, Vfnmadd231pd],
        };
        (func.uses(value).len() == 1)
            .then(|| (Recipe::Instruction(mnemonics), smallvec![func.operand(op, 1 - side), x, y]))
    })
}

/// `x < y ? x : y` and its like, which is exactly what the instructions compute.
fn float_extreme(func: &Function, select: Op) -> Option<(Recipe, SmallVec<[Value; 3]>)> {
    let [condition, x, y] = func.operand_array(select);
    let compare = func.defined_by(condition, FCmp)?;
    let Attr::FloatPredicate(predicate) = *func.attr(compare) else { return None };
    let predicate = match func.operand_array(compare) {
        compared if compared == [x, y] => predicate,
        compared if compared == [y, x] => predicate.swapped(),
        _ => return None,
    };
    match predicate {
        FloatPredicate::Olt => Some((Recipe::Instruction([Minps, Minpd]), smallvec![x, y])),
        FloatPredicate::Ogt => Some((Recipe::Instruction([Maxps, Maxpd]), smallvec![x, y])),
        _ => None,
    }
}

impl Machine<'_, '_> {
    /// Follows `recipe` on one register of each input; none if this level has no instructions for it.
    pub(super) fn compute(&mut self, recipe: &Recipe, element: Type, inputs: &[Value]) -> Option<Value> {
        let (bits, x, y) = (element.bits(), inputs[0], inputs[inputs.len() - 1]);
        Some(match *recipe {
            Recipe::Instruction(mnemonics) => self.op(mnemonics[usize::from(bits == 64)], inputs),
            Recipe::ShiftBy(opcode, amount) => self.shift_by(opcode, bits, x, amount),
            Recipe::ShiftAll(opcode) => self.shift_all(opcode, bits, x, y),
            Recipe::IntCompare(predicate) => self.compare(predicate, bits, x, y),
            Recipe::FloatCompare(predicate) => self.compare_floats(predicate, bits, x, y),
            Recipe::Plain(Select) => self.blend(bits, x, inputs[1], y),
            Recipe::Plain(opcode) if element.is_float() => self.float_arithmetic(opcode, bits, inputs)?,
            Recipe::Plain(opcode) => self.integer_arithmetic(opcode, bits, inputs)?,
        })
    }

    fn float_arithmetic(&mut self, opcode: Opcode, bits: u32, inputs: &[Value]) -> Option<Value> {
        let (x, sign, double) = (inputs[0], 1 << (bits - 1), usize::from(bits == 64));
        let mnemonics = match opcode {
            FAdd => [Addps, Addpd],
            FSub => [Subps, Subpd],
            FMul => [Mulps, Mulpd],
            FDiv => [Divps, Divpd],
            Sqrt => [Sqrtps, Sqrtpd],
            FNeg => return Some(self.op_bits(Xorps, x, bits, sign)),
            FAbs => return Some(self.op_bits(Andps, x, bits, !sign)),
            CopySign => {
                let both = [self.op_bits(Andps, x, bits, !sign), self.op_bits(Andps, inputs[1], bits, sign)];
                return Some(self.op(Orps, &both));
            }
            _ => {
                // The fourth bit of the mode keeps the inexact flag as it is.
                let mode =
                    [Rint, Floor, Ceil, FTrunc].iter().position(|&rounding| rounding == opcode).filter(|_| self.v3)?;
                return Some(self.op_with(
                    [Roundps, Roundpd][double],
                    inputs,
                    if mode == 0 { 4 } else { mode as u8 | 8 },
                ));
            }
        };
        Some(self.op(mnemonics[double], inputs))
    }

    fn integer_arithmetic(&mut self, opcode: Opcode, bits: u32, inputs: &[Value]) -> Option<Value> {
        let (x, y) = (inputs[0], inputs[inputs.len() - 1]);
        let mnemonic = match (opcode, bits) {
            (Add, _) => by_width(bits, [Paddb, Paddw, Paddd, Paddq]),
            (Sub, _) => by_width(bits, [Psubb, Psubw, Psubd, Psubq]),
            (And, _) => return Some(self.and(x, y)),
            (Or, _) => Por,
            (Xor, _) if self.is_all(y, !0) => return Some(self.not(x)),
            (Xor, _) => Pxor,
            (Mul, _) => return Some(self.multiply(bits, x, y)),
            (UMulHigh, 16) => Pmulhuw,
            (SMulHigh, 16) => Pmulhw,
            (UMulHigh, 32) => return Some(self.product_halves(Pmuludq, x, y, true)),
            (SMulHigh, 32) => return Some(self.product_halves(Pmuldq, x, y, true)),
            (SMin, _) => by_width(bits, [Pminsb, Pminsw, Pminsd]),
            (SMax, _) => by_width(bits, [Pmaxsb, Pmaxsw, Pmaxsd]),
            (UMin, _) => by_width(bits, [Pminub, Pminuw, Pminud]),
            (UMax, _) => by_width(bits, [Pmaxub, Pmaxuw, Pmaxud]),
            (Abs, _) => by_width(bits, [Pabsb, Pabsw, Pabsd]),
            (SAddSat, _) => by_width(bits, [Paddsb, Paddsw]),
            (UAddSat, _) => by_width(bits, [Paddusb, Paddusw]),
            (SSubSat, _) => by_width(bits, [Psubsb, Psubsw]),
            (USubSat, _) => by_width(bits, [Psubusb, Psubusw]),
            (Shl, 32 | 64) if self.v3 => [Vpsllvd, Vpsllvq][usize::from(bits == 64)],
            (LShr, 32 | 64) if self.v3 => [Vpsrlvd, Vpsrlvq][usize::from(bits == 64)],
            (AShr, 32) if self.v3 => Vpsravd,
            (AShr, 64) if self.v3 => return Some(self.arithmetic_shift(x, |m, x| m.op(Vpsrlvq, &[x, y]))),
            (Bswap, _) => return Some(self.swap_bytes(bits, x)),
            _ => return None,
        };
        Some(self.op(mnemonic, inputs))
    }

    fn multiply(&mut self, bits: u32, x: Value, y: Value) -> Value {
        match bits {
            8 => {
                let (even, odd_x, odd_y) =
                    (self.op(Pmullw, &[x, y]), self.shift_by(LShr, 16, x, 8), self.op_bits(Pand, y, 16, 0xff00));
                let both = [self.op_bits(Pand, even, 16, 0xff), self.op(Pmullw, &[odd_x, odd_y])];
                self.op(Por, &both)
            }
            16 => self.op(Pmullw, &[x, y]),
            32 if self.v3 => self.op(Pmulld, &[x, y]),
            32 => self.product_halves(Pmuludq, x, y, false),
            _ => {
                let [high_x, high_y] = [x, y].map(|factor| self.high_words(factor));
                let mut cross = self.op(Pmuludq, &[high_x, y]);
                if !self.is_all(high_y, 0) {
                    let other = self.op(Pmuludq, &[x, high_y]);
                    cross = self.op(Paddq, &[cross, other]);
                }
                let both = [self.op(Pmuludq, &[x, y]), self.shift_by(Shl, 64, cross, 32)];
                self.op(Paddq, &both)
            }
        }
    }

    /// The high 32 bits of every 64, moved down.
    fn high_words(&mut self, x: Value) -> Value {
        match uniform(self.b.func, x) {
            Some(bits) => self.repeated(x, 64, bits >> 32),
            None => self.shift_by(LShr, 64, x, 32),
        }
    }

    /// The low or high halves of the products of 32-bit lanes, by an instruction that takes only the even ones.
    fn product_halves(&mut self, multiply: Mnemonic, x: Value, y: Value, high: bool) -> Value {
        let odd = [x, y].map(|factor| self.high_words(factor));
        let products = [self.op(multiply, &[x, y]), self.op(multiply, &odd)];
        let even_then_odd = self.op_with(Shufps, &products, if high { 0xdd } else { 0x88 });
        self.op_with(Pshufd, &[even_then_odd], 0xd8)
    }

    pub(super) fn shift_by(&mut self, opcode: Opcode, bits: u32, x: Value, amount: u8) -> Value {
        let mnemonic = match (opcode, bits) {
            _ if amount == 0 => return x,
            (Shl, _) if amount == 1 => return self.op(by_width(bits, [Paddb, Paddw, Paddd, Paddq]), &[x, x]),
            (AShr, 8 | 64) => {
                let (logical, sign) = (self.shift_by(LShr, bits, x, amount), (1 << (bits - 1)) >> amount);
                let flipped = self.op_bits(Pxor, logical, bits, sign);
                return self.op_bits(if bits == 8 { Psubb } else { Psubq }, flipped, bits, sign);
            }
            (_, 8) => {
                let words = self.shift_by(opcode, 16, x, amount);
                return self.op_bits(Pand, words, 8, if opcode == Shl { 0xff << amount } else { 0xff >> amount });
            }
            (Shl, _) => by_width(bits / 2, [PsllwBy, PslldBy, PsllqBy]),
            (LShr, _) => by_width(bits / 2, [PsrlwBy, PsrldBy, PsrlqBy]),
            _ => by_width(bits / 2, [PsrawBy, PsradBy]),
        };
        self.op_with(mnemonic, &[x], amount)
    }

    fn shift_all(&mut self, opcode: Opcode, bits: u32, x: Value, amounts: Value) -> Value {
        let first = self.half(amounts, false);
        let amount = if bits == 64 { first } else { self.op_bits(Pand, first, 64, 0xff) };
        let mnemonic = match opcode {
            Shl => by_width(bits / 2, [Psllw, Pslld, Psllq]),
            LShr => by_width(bits / 2, [Psrlw, Psrld, Psrlq]),
            _ if bits == 64 => return self.arithmetic_shift(x, |m, x| m.op(Psrlq, &[x, amount])),
            _ => by_width(bits / 2, [Psraw, Psrad]),
        };
        self.op(mnemonic, &[x, amount])
    }

    /// An arithmetic shift of 64-bit lanes from a `logical` one.
    fn arithmetic_shift(&mut self, x: Value, logical: impl Fn(&mut Self, Value) -> Value) -> Value {
        let sign = self.repeated(x, 64, 1 << 63);
        let (shifted, sign) = (logical(self, x), logical(self, sign));
        let flipped = self.op(Pxor, &[shifted, sign]);
        self.op(Psubq, &[flipped, sign])
    }

    fn swap_bytes(&mut self, bits: u32, mut x: Value) -> Value {
        if self.v3 {
            let order: Vec<u8> =
                (0..if self.is_wide(x) { 32 } else { 16 }).map(|at| (at % 16) ^ (bits / 8 - 1) as u8).collect();
            let order = self.constant(&order);
            return self.op(Pshufb, &[x, order]);
        }
        if bits > 16 {
            x = [Pshuflw, Pshufhw]
                .into_iter()
                .fold(x, |x, half| self.op_with(half, &[x], if bits == 32 { 0xb1 } else { 0x1b }));
        }
        let both = [Shl, LShr].map(|opcode| self.shift_by(opcode, 16, x, 8));
        self.op(Por, &both)
    }

    pub(super) fn compare(&mut self, predicate: IntPredicate, bits: u32, x: Value, y: Value) -> Value {
        use IntPredicate::*;
        let has_minimum = if self.v3 { bits < 64 } else { bits == 8 };
        match predicate {
            Eq if bits == 64 && !self.v3 => {
                let words = self.op(Pcmpeqd, &[x, y]);
                let swapped = self.op_with(Pshufd, &[words], 0xb1);
                self.op(Pand, &[words, swapped])
            }
            Sgt if bits == 64 && !self.v3 => {
                // Where the high words are equal, the borrow from the low ones decides.
                let tie = [self.op(Psubq, &[y, x]), self.op(Pcmpeqd, &[x, y])];
                let either = [self.op(Pand, &tie), self.op(Pcmpgtd, &[x, y])];
                let high_words = self.op(Por, &either);
                self.op_with(Pshufd, &[high_words], 0xf5)
            }
            Eq => self.op(by_width(bits, [Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]), &[x, y]),
            Sgt => self.op(by_width(bits, [Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]), &[x, y]),
            Ule if has_minimum => {
                let least = self.op(by_width(bits, [Pminub, Pminuw, Pminud]), &[x, y]);
                self.compare(Eq, bits, least, x)
            }
            Ugt if !has_minimum => {
                let [x, y] = [x, y].map(|side| self.flip_signs(bits, side));
                self.compare(Sgt, bits, x, y)
            }
            Slt | Ult | Sge | Uge => self.compare(predicate.swapped(), bits, y, x),
            Ne | Sle | Ule | Ugt => {
                let inverse = self.compare(predicate.inverse(), bits, x, y);
                self.not(inverse)
            }
        }
    }

    fn flip_signs(&mut self, bits: u32, x: Value) -> Value {
        let signs = self.repeated(x, bits, 1 << (bits - 1));
        match uniform(self.b.func, x).zip(uniform(self.b.func, signs)) {
            Some((constant, signs)) => self.repeated(x, 64, constant ^ signs),
            None => self.op(Pxor, &[x, signs]),
        }
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, bits: u32, x: Value, y: Value) -> Value {
        use FloatPredicate::*;
        if let Some(code) = [Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord].iter().position(|&known| known == predicate) {
            return self.op_with(if bits == 64 { Cmppd } else { Cmpps }, &[x, y], code as u8);
        }
        let (combine, pair) = match predicate {
            False | True => return self.repeated(x, 8, if predicate == True { !0 } else { 0 }),
            One => (Andps, [Une, Ord]),
            Ueq => (Orps, [Oeq, Uno]),
            _ => return self.compare_floats(predicate.swapped(), bits, y, x),
        };
        let both = pair.map(|predicate| self.compare_floats(predicate, bits, x, y));
        self.op(combine, &both)
    }
}
