//! Constants. They are values that sit in no block, so they dominate everything.

use crate::Name;
use std::sync::Arc;

/// The contents of a constant value. Its type is the value's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constant {
    /// The bits of a scalar, zero-extended: an integer, a float's encoding or an absolute address.
    Bits(u128),
    /// The bits of each lane of a vector.
    Lanes(Arc<[u128]>),
    /// The address of a symbol, plus a byte offset.
    Address(Name, i64),
    /// LLVM's poison: it spreads through operations, and is undefined to branch on or dereference.
    Poison,
}

/// The low `width` bits of `bits`.
#[inline]
pub const fn truncate(bits: u128, width: u32) -> u128 {
    if width >= 128 { bits } else { bits & ((1 << width) - 1) }
}

/// The low `width` bits of `bits`, read as a two's complement number. `width` is 1 to 128.
#[inline]
pub const fn sign_extend(bits: u128, width: u32) -> i128 {
    ((bits << (128 - width)) as i128) >> (128 - width)
}
