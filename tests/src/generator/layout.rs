//! Places a finished kernel's arrays in objects that are no larger than its accesses need.

use super::Dice;
use super::arrays::{Array, Home};
use super::kernel::{CALLS, Kernel};
use hopt_ir::eval::pack;
use hopt_ir::{Attr, Builder, Name, Opcode, Type};

/// A global variable that holds arrays.
pub(super) struct Object {
    pub(super) name: Name,
    pub(super) ty: Type,
    pub(super) bytes: Vec<u8>,
    pub(super) is_written: bool,
}

/// For each call, the object and the offset that an array's pointer gets.
pub(super) type Addresses = [(Name, i64); CALLS];

impl Kernel {
    /// The objects to define, and the addresses of each array.
    pub(super) fn lay_out(&mut self) -> (Vec<Object>, Vec<Addresses>) {
        let (mut objects, mut addresses) = (Vec::new(), vec![Addresses::default(); self.arrays.len()]);
        for object in 0..self.arrays.len() {
            let members: Vec<usize> =
                (0..self.arrays.len()).filter(|&array| self.arrays[array].object == object).collect();
            let arrays: Vec<Array> = members.iter().map(|&array| self.arrays[array].clone()).collect();
            let Some(first) = arrays.first() else { continue };
            let (size, offsets) = place(&arrays, &mut self.dice);
            let name: Name = format!("{}.array{object}", self.func.name()).into();
            for (position, &array) in members.iter().enumerate() {
                addresses[array] = std::array::from_fn(|call| (name.clone(), offsets[call][position]));
            }
            match first.home {
                Home::Parameter => {}
                Home::Global => {
                    let address = self.func.address(name.clone(), offsets[0][0]);
                    self.func.replace_uses(first.base, address);
                }
                Home::Stack => {
                    self.reserve_slot(first, size, offsets[0][0]);
                    continue;
                }
            }
            let (bytes, is_written) =
                (self.contents(first.ty, size as usize), arrays.iter().any(|array| array.is_written));
            objects.push(Object { name, ty: first.ty, bytes, is_written });
        }
        (objects, addresses)
    }

    fn reserve_slot(&mut self, array: &Array, size: i64, offset: i64) {
        let start = self.func.after_phis(self.func.entry());
        let builder = &mut Builder::at(&mut self.func, start);
        let slot = builder.alloca(size as u64, array.ty.natural_align());
        let [byte, size] = [builder.int(Type::I8, if array.ty.is_int() { 3 } else { 0 }), builder.int(Type::I64, size)];
        builder.op(Opcode::MemSet, Attr::None, &[slot, byte, size], &[]);
        let base = builder.offset(slot, offset);
        self.func.replace_uses(array.base, base);
    }

    fn contents(&mut self, ty: Type, size: usize) -> Vec<u8> {
        let (mut bytes, is_small) = (vec![0; size], self.dice.percent(50));
        // A sum of these stays in range only in the order given.
        let alternates = self.dice.percent(12);
        for (position, element) in bytes.chunks_exact_mut(ty.natural_align() as usize).enumerate() {
            let bits = if ty.is_float() {
                let number = self.func.float(ty, self.dice.between(-40, 40) as f64 * if is_small { 0.25 } else { 0.3 });
                self.func.as_bits(number)
            } else if alternates {
                Some(((3i128 << (ty.bits() - 3)) * [1, -1][position % 2]) as u128)
            } else {
                Some(if is_small { self.dice.between(-2, 12).into() } else { self.dice.integer(ty.bits()) } as u128)
            };
            pack(&[bits], ty, &mut element[..ty.bytes() as usize]);
        }
        bytes
    }
}

/// The size of an object for `arrays`, and for each call the offset of each one's pointer.
fn place(arrays: &[Array], dice: &mut Dice) -> (i64, [Vec<i64>; CALLS]) {
    let widest = arrays.iter().map(Array::stride).fold(1, i64::max);
    // An address that is written into the kernel is the same for every call.
    let is_fixed = arrays[0].home != Home::Parameter;
    let mut arrange = |call: usize| {
        let (mut offsets, mut extent) = (Vec::new(), None::<(i64, i64)>);
        for array in arrays {
            let touched = if is_fixed { &array.touched[..] } else { &array.touched[call..=call] };
            let Some((first, last)) = touched.iter().flatten().copied().reduce(union) else {
                offsets.push(None);
                continue;
            };
            let (stride, (start, end)) = (array.stride(), extent.unwrap_or((0, 0)));
            let (after, before) = ((end + stride - 1).div_euclid(stride) - first, start.div_euclid(stride) - last - 1);
            let near = [0, 1, -1, dice.between(-9, 9), after - 1, before + 1];
            let offset = stride * if dice.percent(50) { dice.pick(&[after, before]) } else { dice.pick(&near) };
            let own = (offset + first * stride, offset + (last + 1) * stride);
            extent = Some(extent.map_or(own, |extent| union(extent, own)));
            offsets.push(Some(offset));
        }
        let (start, end) = extent.unwrap_or((0, 0));
        (offsets, start.div_euclid(widest) * widest, (end + widest - 1).div_euclid(widest) * widest, dice.percent(70))
    };
    let first = arrange(0);
    let calls: [_; CALLS] =
        std::array::from_fn(|call| if is_fixed || call == 0 { first.clone() } else { arrange(call) });
    let size = calls.iter().map(|(_, start, end, _)| end - start).fold(widest, i64::max);
    let offsets = calls.map(|(offsets, start, end, at_end)| {
        // A pointer that nothing may be read through points just past the object.
        offsets
            .into_iter()
            .map(|offset| offset.map_or(size, |offset| offset + if at_end { size - end } else { -start }))
            .collect()
    });
    (size, offsets)
}

fn union(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}
