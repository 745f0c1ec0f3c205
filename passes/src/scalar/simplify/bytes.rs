//! Recognizes integers that are put together byte by byte: byte swaps, and loads in either byte order.

use super::rules::Rules;
use crate::analysis::alias::Address;
use hopt_ir::{Access, Builder, Effects, Op, Opcode, Type, Value};
use smallvec::{SmallVec, smallvec};

/// The most operations that one recognition looks at.
const FUEL: u32 = 64;
/// The most operations between the first and the last load of a group.
const MAX_DISTANCE: usize = 64;

/// For each byte of an integer, the value and the byte of it that it is; none for zero.
type Layout = SmallVec<[Option<(Value, usize)>; 8]>;

impl Rules<'_> {
    /// Tries the operation, which joins disjoint bits, as the root of such a tree.
    pub(super) fn gather_bytes(&mut self) -> Option<Value> {
        let result = self.result(self.op);
        let is_shifted = |&operand: &Value| {
            self.def_op(operand).is_some_and(|op| matches!(self.opcode(op), Opcode::Shl | Opcode::Or | Opcode::And))
        };
        let is_sum =
            |[sum, byte]: [Value; 2]| self.inner(sum, Opcode::Add).and(self.inner(byte, Opcode::ZExt)).is_some();
        let may_be_root = self.operands(self.op).iter().any(is_shifted) || is_sum(self.operand_array(self.op));
        (matches!(self.result_type().bits(), 16 | 32 | 64) && may_be_root).then_some(())?;
        let layout = self.layout(result, &mut { FUEL })?;
        let bytes: SmallVec<[(Value, usize); 8]> = layout.iter().map_while(|&byte| byte).collect();
        (matches!(bytes.len(), 2 | 4 | 8) && layout[bytes.len()..].iter().all(Option::is_none) && bytes[0].0 != result)
            .then_some(())?;
        let ty = Type::int(bytes.len() as u32 * 8);
        let (source, last) = (bytes[0].0, bytes.len() - 1);
        let gathered = if bytes.iter().enumerate().all(|(index, &byte)| byte == (source, last - index)) {
            let source = self.build.resize(source, ty, false);
            self.build.unary(Opcode::Bswap, source)
        } else {
            self.wide_load(&bytes, ty)?
        };
        Some(self.resize(gathered, false))
    }

    fn layout(&self, value: Value, fuel: &mut u32) -> Option<Layout> {
        *fuel = fuel.checked_sub(1)?;
        let size = Some(self.ty(value)).filter(|ty| ty.bits().is_multiple_of(8) && ty.bits() <= 64)?.bytes() as usize;
        self.computed_layout(value, size, fuel).or_else(|| Some((0..size).map(|index| Some((value, index))).collect()))
    }

    fn computed_layout(&self, value: Value, size: usize, fuel: &mut u32) -> Option<Layout> {
        use Opcode::*;
        let op = self.def_op(value)?;
        let opcode = Some(self.opcode(op))
            .filter(|opcode| matches!(opcode, Or | Add | Xor | And | Shl | LShr | ZExt | Trunc | Bswap | Fshl))?;
        let mut layout = self.layout(self.operand(op, 0), fuel)?;
        match opcode {
            Bswap => layout.reverse(),
            Fshl => {
                let amount = self.as_bits(self.operand(op, 2)).filter(|amount| amount.is_multiple_of(8))?;
                (self.operand(op, 0) == self.operand(op, 1))
                    .then(|| layout.rotate_right(amount as usize / 8 % size))?;
            }
            ZExt | Trunc => layout.resize(size, None),
            And => {
                for (byte, mask) in layout.iter_mut().zip(self.as_bits(self.operand(op, 1))?.to_le_bytes()) {
                    *byte = matches!(mask, 0 | 0xff).then(|| byte.filter(|_| mask != 0))?;
                }
            }
            Shl | LShr => {
                let amount = self.shifted(value, opcode).filter(|shift| shift.1.is_multiple_of(8))?.1 as usize / 8;
                let mut moved: Layout = smallvec![None; size];
                let (to, from) = if opcode == Shl { (amount, 0) } else { (0, amount) };
                moved[to..to + size - amount].copy_from_slice(&layout[from..from + size - amount]);
                layout = moved;
            }
            _ => {
                for (byte, other) in layout.iter_mut().zip(self.layout(self.operand(op, 1), fuel)?) {
                    *byte = (byte.is_none() || other.is_none()).then(|| byte.or(other))?;
                }
            }
        }
        Some(layout)
    }

    /// One load for `bytes`, if they come from adjacent addresses with no write in between.
    fn wide_load(&mut self, bytes: &[(Value, usize)], ty: Type) -> Option<Value> {
        let load_of = |&(value, _): &(Value, usize)| {
            self.defined_by(value, Opcode::Load)
                .filter(|&load| self.is_simple(load) && self.block_of(load) == self.block_of(self.op))
        };
        let loads: SmallVec<[Op; 8]> = bytes.iter().map(load_of).collect::<Option<_>>()?;
        let is_shared = |&load: &Op| !self.is_used_once(self.result(load));
        (loads.iter().any(|&load| load != loads[0]) && !loads.iter().all(is_shared)).then_some(())?;
        let address = |load| Address::new(self, self.symbols, self.operand(load, 0));
        let origin = address(loads[0]);
        let position =
            |(&load, byte): (&Op, &(Value, usize))| address(load).distance_from(&origin)?.checked_add(byte.1 as i64);
        let positions: SmallVec<[i64; 8]> = loads.iter().zip(bytes).map(position).collect::<Option<_>>()?;
        let step = Some(positions[1].wrapping_sub(positions[0])).filter(|step| matches!(step, 1 | -1))?;
        positions.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step).then_some(())?;

        let first =
            loads.iter().copied().reduce(|one, other| if self.comes_before(one, other) { one } else { other })?;
        let last =
            loads.iter().copied().reduce(|one, other| if self.comes_before(one, other) { other } else { one })?;
        let is_harmless = |&op: &Op| !self.effects(op, self.symbols).intersects(Effects::WRITES | Effects::PINNED);
        std::iter::successors(Some(first), |&op| self.next_op(op))
            .take(MAX_DISTANCE)
            .take_while(is_harmless)
            .find(|&op| op == last)?;
        let (pointer, start) = (self.operand(loads[0], 0), positions[0].min(positions[positions.len() - 1]));
        let mut builder = Builder::before(self.build.func, last);
        let pointer = builder.offset(pointer, start);
        let wide = builder.load(ty, pointer, Access::aligned(1));
        Some(if step == 1 { wide } else { self.build.unary(Opcode::Bswap, wide) })
    }
}
