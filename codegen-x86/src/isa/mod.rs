//! The instruction set: registers, conditions, instruction forms and their encoding.

mod encode;
pub(crate) mod form;
#[cfg(test)]
mod tests;

pub(crate) use encode::{Encoded, Memory, Place, pad_with_nops};
pub(crate) use form::{Alu, Form, Shift};

use hopt_ir::Type;

pub(crate) const RAX: u8 = 0;
pub(crate) const RCX: u8 = 1;
pub(crate) const RDX: u8 = 2;
pub(crate) const RBX: u8 = 3;
pub(crate) const RSP: u8 = 4;
pub(crate) const RBP: u8 = 5;
pub(crate) const RSI: u8 = 6;
pub(crate) const RDI: u8 = 7;
pub(crate) const R11: u8 = 11;

/// The width of an integer operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    Byte,
    Word,
    Long,
    Quad,
}

impl Size {
    /// The size that holds a scalar of type `ty`.
    pub(crate) fn of(ty: Type) -> Self {
        match ty.bits() {
            ..=8 => Self::Byte,
            9..=16 => Self::Word,
            17..=32 => Self::Long,
            _ => Self::Quad,
        }
    }

    /// The size to compute in, where the upper bits do not matter. It avoids merging into part of a register.
    pub(crate) fn widened(self) -> Self {
        self.max(Self::Long)
    }

    pub(crate) fn bits(self) -> u32 {
        8 << self as u32
    }
}

/// A condition on the flags, by its number in the encoding. Flipping the low bit negates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cond(u8);

impl Cond {
    pub(crate) const OVERFLOW: Self = Self(0);
    pub(crate) const BELOW: Self = Self(2);
    pub(crate) const ABOVE_EQUAL: Self = Self(3);
    pub(crate) const EQUAL: Self = Self(4);
    pub(crate) const NOT_EQUAL: Self = Self(5);
    pub(crate) const BELOW_EQUAL: Self = Self(6);
    pub(crate) const ABOVE: Self = Self(7);
    pub(crate) const SIGN: Self = Self(8);
    pub(crate) const NO_SIGN: Self = Self(9);
    pub(crate) const PARITY: Self = Self(10);
    pub(crate) const LESS: Self = Self(12);
    pub(crate) const GREATER_EQUAL: Self = Self(13);
    pub(crate) const LESS_EQUAL: Self = Self(14);
    pub(crate) const GREATER: Self = Self(15);
    /// Two floats differ or are unordered. No one instruction tests this or its inverse.
    pub(crate) const NOT_EQUAL_OR_PARITY: Self = Self(16);

    pub(crate) fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// Whether it takes two tests.
    pub(crate) fn is_compound(self) -> bool {
        self.0 >= 16
    }

    /// Conditions that one instruction can test, and whether `self` is that none of them holds rather than any.
    pub(crate) fn alternatives(self) -> (impl Iterator<Item = Self> + Clone, bool) {
        let tests = if self.is_compound() { [Some(Self::NOT_EQUAL), Some(Self::PARITY)] } else { [Some(self), None] };
        (tests.into_iter().flatten(), self == Self::NOT_EQUAL_OR_PARITY.inverse())
    }

    pub(crate) fn code(self) -> u8 {
        debug_assert!(!self.is_compound());
        self.0
    }
}
