//! Addressing modes, `lea`, and loads that become operands.

use super::Selector;
use crate::isa::{Size, form};
use crate::mir::{Address, Base, Source};
use hopt_ir::{Flags, Op, Opcode, Value};
use regalloc2::VReg;

/// How many constant steps to look through.
const MAX_STEPS: usize = 6;
/// Offsets stay below this, so that adding a place in the frame or a symbol cannot overflow.
pub(super) const MAX_OFFSET: i64 = 1 << 28;
/// A sum from another block is repeated in at most this many addresses, since each keeps two registers live.
const MAX_DISTANT_USES: usize = 3;

/// `base + (index << shift) + offset`.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    pub(super) base: Value,
    pub(super) index: Option<(Value, u8)>,
    pub(super) offset: i64,
}

impl Selector<'_> {
    /// The addressing mode that computes `value`.
    pub(super) fn address(&mut self, value: Value) -> Address {
        let mut offset = 0;
        let base = self.peel_offset(value, 0, &mut offset);
        let sum = match self.func.def_op(base).filter(|_| self.pays_to_repeat(base)).and_then(|op| self.terms(op)) {
            Some((base, index, shift)) => self.indexed_sum(base, index, shift, offset),
            None => Sum { base, index: None, offset },
        };
        self.mode(sum)
    }

    /// The base, index and shift of a `ptradd` or `add`.
    fn terms(&self, op: Op) -> Option<(Value, Value, u8)> {
        let func = self.func;
        if let Some((base, index, scale @ (1 | 2 | 4 | 8))) = func.as_ptradd(*func.results(op).first()?) {
            return Some((base, index, scale.ilog2() as u8));
        }
        (func.opcode(op) == Opcode::Add).then(|| (func.operand(op, 0), func.operand(op, 1), 0))
    }

    fn pays_to_repeat(&self, sum: Value) -> bool {
        let func = self.func;
        let is_near = func.def_block(sum) == Some(self.block) || func.uses(sum).len() <= MAX_DISTANT_USES;
        is_near && self.dies_here(sum) && !self.is_increment(sum)
    }

    /// Whether `value` goes back to the phi that it is computed from. Looking through it would keep both live.
    fn is_increment(&self, value: Value) -> bool {
        let func = self.func;
        let from = func.def_op(value).and_then(|op| func.defined_by(*func.operands(op).first()?, Opcode::Phi));
        from.is_some_and(|phi| func.operands(phi).len() <= 4 && func.operands(phi).contains(&value))
    }

    /// Moves the constants that were added to `value` into `offset`, where each counts `1 << shift` times.
    fn peel_offset(&self, mut value: Value, shift: u8, offset: &mut i64) -> Value {
        let func = self.func;
        for _ in 0..MAX_STEPS {
            let Some(op) = func.def_op(value).filter(|_| !self.is_increment(value)) else { break };
            let constant = || func.as_int(func.operand(op, 1));
            let step = match func.opcode(op) {
                Opcode::PtrAdd => func.as_ptradd(value).and_then(|(_, _, scale)| constant()?.checked_mul(scale)),
                Opcode::Add => constant(),
                Opcode::Or if func.flags(op).contains(Flags::DISJOINT) => constant(),
                Opcode::Sub => constant().and_then(i64::checked_neg),
                Opcode::IntToPtr | Opcode::PtrToInt => Some(0),
                _ => None,
            };
            let total = step.and_then(|step| offset.checked_add(step.checked_mul(1 << shift)?));
            let Some(total) = total.filter(|total| (-MAX_OFFSET..MAX_OFFSET).contains(total)) else { break };
            (value, *offset) = (func.operand(op, 0), total);
        }
        value
    }

    /// The operand and count of a left shift that an address can do.
    pub(super) fn as_scaled(&self, value: Value, room: u8) -> Option<(Value, u8)> {
        let func = self.func;
        let op = func.def_op(value).filter(|&op| matches!(func.opcode(op), Opcode::Shl | Opcode::Mul))?;
        let constant = func.as_bits(func.operand(op, 1))?;
        let count = match func.opcode(op) {
            Opcode::Shl => constant,
            _ => constant.is_power_of_two().then(|| constant.ilog2())?.into(),
        };
        (count <= room.into() && self.dies_here(value)).then_some((func.operand(op, 0), count as u8))
    }

    fn indexed_sum(&self, base: Value, index: Value, mut shift: u8, mut offset: i64) -> Sum {
        let base = self.peel_offset(base, 0, &mut offset);
        let mut index = self.peel_offset(index, shift, &mut offset);
        if let Some((unscaled, count)) = self.as_scaled(index, 3 - shift) {
            shift += count;
            index = self.peel_offset(unscaled, shift, &mut offset);
        }
        Sum { base, index: Some((index, shift)), offset }
    }

    pub(super) fn mode(&mut self, sum: Sum) -> Address {
        let index = sum.index.map(|(index, shift)| (self.reg(index), shift));
        let fixed = self.slot_address(sum.base).or_else(|| index.is_none().then(|| self.symbol_address(sum.base))?);
        let base = fixed.unwrap_or_else(|| Address::new(Base::Register(self.reg(sum.base)), 0));
        Address { index, ..base.plus(sum.offset as i32) }
    }

    /// The address that `value` is, if that is a fixed place in the frame. It is cheaper to recompute than to keep.
    pub(super) fn frame_address(&self, value: Value) -> Option<Address> {
        let mut offset = 0;
        let base = self.func.ty(value).is_ptr().then(|| self.peel_offset(value, 0, &mut offset))?;
        Some(self.slot_address(base)?.plus(offset as i32))
    }

    pub(super) fn lea(&mut self, size: Size, address: Address) -> VReg {
        self.compute(form::LEA.sized(size), address)
    }

    /// The result of a `ptradd` or `alloca`.
    pub(super) fn address_value(&mut self, op: Op) -> VReg {
        let func = self.func;
        let Some((base, index, scale)) = func.as_ptradd(func.result(op)) else { return self.reg(func.result(op)) };
        let step = func.as_int(index).and_then(|steps| steps.checked_mul(scale));
        let sum = match step.filter(|step| (-MAX_OFFSET..MAX_OFFSET).contains(step)) {
            Some(offset) => match self.sole_def(base).and_then(|inner| self.terms(inner)) {
                Some((base, index, shift)) if func.as_constant(index).is_none() => {
                    self.indexed_sum(base, index, shift, offset)
                }
                _ => Sum { base, index: None, offset },
            },
            None if scale == 1 && self.foldable_load(index).is_some() => {
                return self.add_values(Size::Quad, base, index);
            }
            None if scale == 1 && self.foldable_load(base).is_some() => {
                return self.add_values(Size::Quad, index, base);
            }
            None => self.indexed_sum(base, index, scale.ilog2() as u8, 0),
        };
        self.sum_value(Size::Quad, sum)
    }

    /// Computes `sum`, by an `add` where that may be enough.
    pub(super) fn sum_value(&mut self, size: Size, sum: Sum) -> VReg {
        match self.mode(sum) {
            Address { base: Base::Register(base), index: None, offset } => self.add_constant(size, base, offset),
            Address { base: Base::Register(base), index: Some((index, 0)), offset: 0 } => {
                self.add_registers(size, base, Source::Any(index))
            }
            address => self.lea(size, address),
        }
    }

    /// The plain load that computes `value`, if it has no other use and can be done here instead.
    pub(super) fn foldable_load(&self, value: Value) -> Option<Op> {
        let func = self.func;
        let is_plain = |&op: &Op| func.opcode(op) == Opcode::Load && func.is_simple(op);
        let load = self.sole_def(value).filter(is_plain).filter(|&op| self.epochs[op] == self.epochs[self.root])?;
        // Without VEX, a vector operand in memory must be aligned.
        let aligned = || func.access(load).is_some_and(|access| access.align >= 16);
        (!func.ty(value).is_vector() || self.cx.has_v3() || aligned()).then_some(load)
    }

    pub(super) fn folded_load(&mut self, value: Value) -> Option<Address> {
        let load = self.foldable_load(value)?;
        Some(self.address(self.func.operand(load, 0)))
    }
}
