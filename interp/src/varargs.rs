//! Variadic arguments, laid out as the System V ABI says: front ends expand `va_arg` to loads from there.

use crate::cell::{Cell, Place};
use crate::error::Result;
use crate::general::store;
use crate::memory::Memory;
use hopt_ir::{Passing, Type};

/// The register save area holds six integer registers, then eight vector registers.
const INTEGER_END: u64 = 6 * 8;
const VECTOR_END: u64 = INTEGER_END + 8 * 16;

/// The fields of a `va_list`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct VaList {
    integer_offset: u64,
    vector_offset: u64,
    overflow_area: u64,
    save_area: u64,
}

impl VaList {
    /// Puts the arguments of a call on the stack, and returns a list that starts after the first `named`.
    pub(crate) fn spill(
        memory: &mut Memory,
        args: &[Place],
        passing: &[Passing],
        regs: &[Cell],
        named: usize,
    ) -> Result<Self> {
        let first =
            |overflow_area, save_area| Self { integer_offset: 0, vector_offset: INTEGER_END, overflow_area, save_area };
        let (mut extent, mut align) = (first(0, 0), 16);
        for (arg, &passing) in args.iter().zip(passing) {
            extent.advance(arg.ty, passing);
            align = align.max(stack_shape(arg.ty, passing).1);
        }
        let mut list = first(memory.push(extent.overflow_area, align)?, memory.push(VECTOR_END, 16)?);
        let mut start = list;
        for (index, (arg, &passing)) in args.iter().zip(passing).enumerate() {
            let slot = Cell::of(list.advance(arg.ty, passing));
            let mut lanes = arg.read(regs);
            match passing {
                _ if index < named => start = list,
                Passing::ByValue { size, .. } => memory.copy(slot, regs[arg.reg as usize], size)?,
                Passing::SignExtend => {
                    lanes[0] = lanes[0].map(|bits| (hopt_ir::sign_extend(bits, arg.ty.bits()) as u64).into());
                    store(memory, slot, Type::I64, 1, &lanes)?;
                }
                _ => store(memory, slot, arg.ty, 1, &lanes)?,
            }
        }
        Ok(start)
    }

    pub(crate) fn read(memory: &Memory, address: u64) -> Result<Self> {
        let field = |offset, size| memory.read_number(address.wrapping_add(offset), size).map(|bits| bits as u64);
        Ok(Self {
            integer_offset: field(0, 4)?,
            vector_offset: field(4, 4)?,
            overflow_area: field(8, 8)?,
            save_area: field(16, 8)?,
        })
    }

    pub(crate) fn write(self, memory: &mut Memory, pointer: Cell) -> Result<()> {
        let words = [self.integer_offset | self.vector_offset << 32, self.overflow_area, self.save_area];
        memory.overwrite(pointer, 24, 1, false)?.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        Ok(())
    }

    /// The address of the next argument.
    pub(crate) fn advance(&mut self, ty: Type, passing: Passing) -> u64 {
        let (size, align) = stack_shape(ty, passing);
        let registers = match passing {
            Passing::ByValue { .. } => None,
            _ if ty.is_int() || ty.is_ptr() => Some((&mut self.integer_offset, size, INTEGER_END)),
            _ if ty != Type::F80 && size <= 16 => Some((&mut self.vector_offset, 16, VECTOR_END)),
            _ => None,
        };
        if let Some((offset, step, end)) = registers
            && *offset + step <= end
        {
            *offset += step;
            return self.save_area.wrapping_add(*offset - step);
        }
        let address = self.overflow_area.wrapping_add(u64::from(align) - 1) & !(u64::from(align) - 1);
        self.overflow_area = address.wrapping_add(size);
        address
    }
}

/// The size and alignment of an argument on the stack.
fn stack_shape(ty: Type, passing: Passing) -> (u64, u32) {
    match passing {
        Passing::ByValue { size, align } => (size.saturating_add(7) & !7, align.max(8)),
        _ => (ty.natural_align().max(8).into(), ty.natural_align().max(8)),
    }
}
