//! Narrows the accesses to a unit of bit-fields whose size the machine lacks, such as three bytes.

use super::rules::{Outcome, Rules, all_ones};
use hopt_ir::{Access, Builder, Effects, Flags, Op, Opcode, Type, Value};

/// The most operations between the load and the store of an update.
const MAX_DISTANCE: usize = 16;
/// The most steps of logic in an update.
const MAX_STEPS: usize = 4;

/// Some bytes of a unit, which the machine can access at once.
#[derive(Clone, Copy)]
struct Window {
    offset: u32,
    ty: Type,
}

impl Window {
    /// The smallest one that holds the bits of `mask`.
    fn around(mask: u128, unit: Type) -> Option<Self> {
        (mask != 0).then_some(())?;
        let (first, end) = (mask.trailing_zeros() / 8, (128 - mask.leading_zeros()).div_ceil(8));
        let size = Some((end - first).next_power_of_two()).filter(|&size| size * 8 < unit.bits())?;
        Some(Self { offset: first.min(unit.bits() / 8 - size), ty: Type::int(size * 8) })
    }
}

fn is_odd_unit(ty: Type) -> bool {
    ty.is_int() && matches!(ty.bits(), 24 | 40 | 48 | 56)
}

impl Rules<'_> {
    fn unit_load(&self, value: Value) -> Option<Op> {
        self.defined_by(value, Opcode::Load).filter(|&load| is_odd_unit(self.ty(value)) && self.is_simple(load))
    }

    fn load_window(&mut self, load: Op, window: Window) -> Value {
        let pointer = self.operand(load, 0);
        let mut builder = Builder::before(self.build.func, load);
        let address = builder.offset(pointer, window.offset.into());
        builder.load(window.ty, address, Access::aligned(1))
    }

    /// Something that agrees in the bits of `mask` with `value`, a unit that may have been shifted down, and loads less.
    pub(super) fn narrow_unit(&mut self, value: Value, mask: u128) -> Option<Value> {
        let ty = Some(self.ty(value)).filter(|&ty| is_odd_unit(ty))?;
        let (unit, amount) = self.shifted(value, Opcode::LShr).unwrap_or((value, 0));
        let (load, window) = (self.unit_load(unit)?, Window::around((mask << amount) & all_ones(ty), ty)?);
        let part = self.load_window(load, window);
        let part = self.build.resize(part, ty, false);
        Some(match (window.offset * 8).checked_sub(amount) {
            Some(up) => self.binary_number(Opcode::Shl, Flags::NUW, part, up.into()),
            None => self.binary_number(Opcode::LShr, Flags::NONE, part, (amount - window.offset * 8).into()),
        })
    }

    /// A store that changes a few bits of what it has just loaded writes only their bytes.
    pub(super) fn narrow_update(&mut self) -> Option<Outcome> {
        let [stored, pointer] = self.operand_array(self.op);
        let ty = Some(self.ty(stored)).filter(|&ty| is_odd_unit(ty) && self.is_simple(self.op))?;
        let (mut steps, mut changed, mut value) = (Vec::new(), 0, stored);
        while self.unit_load(value).is_none() && steps.len() < MAX_STEPS {
            let op = self.def_op(value)?;
            let (opcode, &[inner, other]) = (self.opcode(op), self.operands(op)) else { return None };
            changed |= match opcode {
                Opcode::And => !self.known(other).ones & all_ones(ty),
                Opcode::Or | Opcode::Xor => self.known(other).possible(),
                _ => return None,
            };
            steps.push((opcode, other));
            value = inner;
        }
        let load = self.unit_load(value).filter(|&load| self.operand(load, 0) == pointer)?;
        let is_harmless = |&op: &Op| !self.effects(op, self.symbols).intersects(Effects::WRITES | Effects::PINNED);
        let earlier = std::iter::successors(self.previous_op(self.op), |&op| self.previous_op(op));
        earlier.take(MAX_DISTANCE).take_while(is_harmless).find(|&op| op == load)?;
        let window = Window::around(changed, ty)?;

        let mut part = self.load_window(load, window);
        for (opcode, other) in steps.into_iter().rev() {
            let lowered = self.binary_number(Opcode::LShr, Flags::NONE, other, (window.offset * 8).into());
            let other = self.build.resize(lowered, window.ty, false);
            part = self.binary(opcode, part, other);
        }
        let address = self.build.offset(pointer, window.offset.into());
        self.build.store(part, address, Access::aligned(1));
        Some(Outcome::Erased)
    }
}
