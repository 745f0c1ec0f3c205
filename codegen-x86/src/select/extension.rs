//! Zero and sign extension, and knowing when a register needs none.

use super::Selector;
use crate::isa::{Size, form};
use crate::mir::{Inst, Source};
use hopt_ir::{Block, EntityMap, Function, Op, Opcode, Type, Value};
use regalloc2::VReg;

enum UpperBits {
    Zero,
    Unknown,
    /// Zero if those of all integer operands, from this one on, are.
    AsOperands(usize),
}

/// What selection leaves above the narrow integer that `op` computes. Every rule for these opcodes must uphold it.
fn upper_bits(func: &Function, op: Op, ty: Type) -> UpperBits {
    use Opcode::*;
    match func.opcode(op) {
        Phi | Freeze => UpperBits::AsOperands(0),
        Load | ZExt | LShr | UDiv | URem => UpperBits::Zero,
        // Writing a 32-bit register clears the upper half.
        Add | Sub | Mul | And | Or | Xor | Shl | AShr | SDiv | SRem | SExt | Select | SMin | SMax | UMin | UMax
        | Abs | Ctpop | Ctlz | Cttz | Bswap
            if ty == Type::I32 =>
        {
            UpperBits::Zero
        }
        And if ty != Type::I1 && func.as_bits(func.operand(op, 1)).is_some() => UpperBits::Zero,
        Select => UpperBits::AsOperands(1),
        _ => UpperBits::Unknown,
    }
}

/// The integers whose registers may have ones above their type's width.
pub(super) fn unextended_values(func: &Function, blocks: &[Block]) -> EntityMap<Value, bool> {
    let is_narrow = |&value: &Value| func.ty(value).is_int() && func.ty(value).bits() < 64;
    let results = blocks
        .iter()
        .flat_map(|&block| func.ops(block))
        .flat_map(|op| func.results(op).iter().map(move |&result| (op, result)));
    let unknown = results.filter(|(op, result)| {
        is_narrow(result) && matches!(upper_bits(func, *op, func.ty(*result)), UpperBits::Unknown)
    });
    let mut work: Vec<Value> =
        unknown.map(|(_, result)| result).chain(func.params().iter().copied().filter(is_narrow)).collect();
    let mut unextended = EntityMap::default();
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut unextended[value], true) {
            continue;
        }
        for used in func.uses(value) {
            if matches!(upper_bits(func, used.op, func.ty(value)), UpperBits::AsOperands(first) if used.index as usize >= first)
            {
                work.push(func.result(used.op));
            }
        }
    }
    unextended
}

impl Selector<'_> {
    /// `value` with zeros above it, in all 64 bits.
    pub(super) fn zero_extended(&mut self, value: Value) -> VReg {
        if !self.unextended[value] {
            return self.reg(value);
        }
        if self.func.ty(value) == Type::I1 && self.is_sole_test(value) {
            return self.truth(value);
        }
        let register = self.reg(value);
        self.zero_extend(self.size(value), Source::Any(register))
    }

    pub(super) fn zero_extend(&mut self, from: Size, source: Source) -> VReg {
        let form = match from {
            Size::Byte => form::MOVZX_BYTE,
            Size::Word => form::MOVZX_WORD,
            Size::Long | Size::Quad => form::MOV.sized(from),
        };
        self.compute(form, source)
    }

    /// `value` with copies of its sign above it, up to `size`, which is 32 or 64 bits.
    pub(super) fn sign_extended(&mut self, value: Value, size: Size) -> VReg {
        if self.func.ty(value) == Type::I1 {
            let bit = self.zero_extended(value);
            return self.general(|result| Inst::new(form::NEG.sized(size)).rm_update(result, bit));
        }
        let form = match self.size(value) {
            from if from >= size => return self.reg(value),
            Size::Byte => form::MOVSX_BYTE,
            Size::Word => form::MOVSX_WORD,
            _ => form::MOVSXD,
        };
        let source = self.source(value);
        self.compute(form.sized(size), source)
    }

    /// `value` extended to at least `size`.
    pub(super) fn widened(&mut self, value: Value, size: Size, signed: bool) -> VReg {
        match signed {
            true => self.sign_extended(value, size),
            false if self.size(value) >= size => self.reg(value),
            false => self.zero_extended(value),
        }
    }
}
