//! Addresses, and short copies and fills.

use super::rules::{Outcome, Rules};
use crate::scalar::constant_length;
use crate::scalar::reinterpret::repeat_byte;
use hopt_ir::{Access, Flags, Opcode, Type, Value};

impl Rules<'_> {
    fn step(&mut self, base: Value, index: Value, scale: i64, is_inbounds: bool) -> Value {
        let address = self.build.ptradd(base, index, scale);
        self.build.flagged(address, if is_inbounds { Flags::INBOUNDS } else { Flags::NONE })
    }

    fn fixed_step(&mut self, base: Value, bytes: i64, is_inbounds: bool) -> Value {
        let index = self.build.int(Type::I64, bytes);
        self.step(base, index, 1, is_inbounds)
    }

    pub(super) fn address(&mut self) -> Option<Value> {
        let (base, index, scale) = self.as_ptradd(self.result(self.op))?;
        let is_inbounds = self.flags(self.op).contains(Flags::INBOUNDS);
        let Some(count) = self.as_int(index).or((scale == 0).then_some(0)) else {
            return self.split_index(base, index, scale).or_else(|| self.absorb_factor(base, index, scale));
        };
        let bytes = count.wrapping_mul(scale);
        if bytes == 0 {
            return Some(base);
        }
        if let Some((inner, first)) = self
            .as_ptradd(base)
            .and_then(|(inner, index, scale)| Some((inner, self.as_int(index)?.wrapping_mul(scale))))
        {
            return Some(self.fixed_step(
                inner,
                first.wrapping_add(bytes),
                is_inbounds && self.flags_of(base).contains(Flags::INBOUNDS),
            ));
        }
        (scale != 1).then(|| self.fixed_step(base, bytes, is_inbounds))
    }

    /// `p[i + 1]` is `(&p[i])[1]`, so that neighbouring accesses share an address.
    fn split_index(&mut self, base: Value, index: Value, scale: i64) -> Option<Value> {
        let (kind, sum) = self.extension(index).map_or((None, index), |(kind, sum)| (Some(kind), sum));
        let (variable, number) = self.parts(sum, Opcode::Add)?;
        let flags = self.flags_of(sum);
        let is_signed =
            kind == Some(Opcode::SExt) || (self.flags_of(index).contains(Flags::NNEG) && flags.contains(Flags::NSW));
        (kind.is_none() || flags.contains(if is_signed { Flags::NSW } else { Flags::NUW })).then_some(())?;
        let count = if kind.is_none() || is_signed { self.as_int(number)? } else { self.as_bits(number)? as i64 };
        let bytes = i32::try_from(count.checked_mul(scale)?).ok()?;
        // A counter that is stepped and then used would stay live beside its next value.
        let is_next_counter = self.users(sum).take(8).any(|user| self.is_phi(user) && self.result(user) != variable);
        (!is_next_counter).then_some(())?;
        let stays_inside = self.flags(self.op).contains(Flags::INBOUNDS)
            && count >= 0
            && (kind.is_some() || flags.contains(Flags::NSW))
            && ((kind.is_some() && !is_signed) || self.known(variable).is_non_negative());
        let index = self.build.resize(variable, Type::I64, is_signed);
        let element = self.step(base, index, scale, stays_inside);
        Some(self.fixed_step(element, bytes.into(), stays_inside))
    }

    /// Moves a shift of the index into the scale, as far as an addressing mode can take it.
    fn absorb_factor(&mut self, base: Value, index: Value, scale: i64) -> Option<Value> {
        let (inner, amount) = self.shifted(index, Opcode::Shl).filter(|shift| shift.1 <= 3)?;
        let scale = scale.checked_mul(1 << amount).filter(|scale| matches!(scale, 2 | 4 | 8))?;
        let is_inbounds = self.flags(self.op).contains(Flags::INBOUNDS) && self.flags_of(index).contains(Flags::NSW);
        Some(self.step(base, inner, scale, is_inbounds))
    }

    pub(super) fn block_operation(&mut self) -> Option<Outcome> {
        let [to, from, _] = self.operand_array(self.op);
        self.is_simple(self.op).then_some(())?;
        let length = constant_length(self, self.op);
        if length == Some(0) || to == from {
            return Some(Outcome::Erased);
        }
        let ty = Type::int(length.filter(|length| matches!(length, 1 | 2 | 4 | 8))? as u32 * 8);
        let value = match self.opcode(self.op) {
            Opcode::MemSet => repeat_byte(&mut self.build, from, ty),
            _ => self.build.load(ty, from, Access::aligned(1)),
        };
        self.build.store(value, to, Access::aligned(1));
        Some(Outcome::Erased)
    }
}
