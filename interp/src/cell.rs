//! Registers. A lane of up to 64 bits fills one cell, and a wider one two.

use crate::error::{Fault, Result};
use hopt_ir::Type;
use hopt_ir::eval::{Lane, Lanes};

/// The index of a cell in a frame.
pub(crate) type Reg = u32;

/// Up to 64 zero-extended bits, and what else is known of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub(crate) bits: u64,
    /// [`Self::POISON`], and above it the key of the object that a pointer is based on, if it has
    /// strayed from that object's addresses. So the tag of an ordinary value is zero.
    pub(crate) tag: u32,
}

impl Cell {
    pub(crate) const POISON: u32 = 1;

    #[inline(always)]
    pub(crate) fn of(bits: u64) -> Self {
        Self { bits, tag: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_poison(self) -> bool {
        self.tag & Self::POISON != 0
    }

    /// The bits, unless they are poison, which is an error that starts with `usage`.
    #[inline(always)]
    pub(crate) fn defined(self, usage: &str) -> Result<u64> {
        if self.is_poison() { Err(Fault::poison(usage)) } else { Ok(self.bits) }
    }
}

/// Where a value lies in a frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) reg: Reg,
    pub(crate) ty: Type,
}

/// The cells that a value of type `ty` fills.
#[inline(always)]
pub(crate) fn cells(ty: Type) -> usize {
    (ty.lanes() as usize) << u32::from(ty.element_bits() > 64)
}

impl Place {
    #[inline(always)]
    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.reg as usize..self.reg as usize + cells(self.ty)
    }

    pub(crate) fn read(self, regs: &[Cell]) -> Lanes {
        let join = |parts: &[Cell]| parts.iter().rfold(0, |bits, part| bits << 64 | u128::from(part.bits));
        let lanes = regs[self.range()].chunks_exact(cells(self.ty.element()));
        lanes.map(|parts| (!parts[0].is_poison()).then(|| join(parts))).collect()
    }

    pub(crate) fn write(self, regs: &mut [Cell], lanes: &[Lane]) {
        for (parts, lane) in regs[self.range()].chunks_exact_mut(cells(self.ty.element())).zip(lanes) {
            for (index, part) in parts.iter_mut().enumerate() {
                *part = Cell { bits: (lane.unwrap_or(0) >> (64 * index)) as u64, tag: lane.is_none().into() };
            }
        }
    }

    /// Copies the value at `from` here. C lets a call disagree with its callee about types; then the bits pass.
    #[inline(always)]
    pub(crate) fn receive(self, regs: &mut [Cell], from: Option<&Place>, source: &[Cell]) {
        match from {
            Some(from) if from.ty == self.ty && cells(self.ty) == 1 => {
                regs[self.reg as usize] = source[from.reg as usize]
            }
            Some(from) if from.ty == self.ty => regs[self.range()].copy_from_slice(&source[from.range()]),
            _ => self.write_scalar(regs, from.map_or(Some(0), |from| from.read(source)[0])),
        }
    }

    /// Puts the low bits of `lane` in every lane.
    pub(crate) fn write_scalar(self, regs: &mut [Cell], lane: Lane) {
        let lane = lane.map(|bits| hopt_ir::truncate(bits, self.ty.element_bits()));
        self.write(regs, &Lanes::from_elem(lane, self.ty.lanes() as usize));
    }
}
