//! The types of values.

use std::fmt;

/// The type of a scalar, or of one lane of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Scalar {
    /// An integer of 1 to 128 bits. Operations, not types, are signed or unsigned.
    Int(u8),
    /// IEEE 754 single precision.
    F32,
    /// IEEE 754 double precision.
    F64,
    /// The x87's extended precision: C's `long double`.
    F80,
    /// A 64-bit address.
    Ptr,
}

/// A scalar or a fixed vector of scalars. A vector of `i1` is a mask.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type {
    scalar: Scalar,
    /// Zero for a scalar, which is not the same as a vector of one lane.
    lanes: u16,
}

impl Type {
    /// The widest integer, in bits.
    pub const MAX_INT_BITS: u32 = 128;
    /// The most lanes in a vector.
    pub const MAX_LANES: u32 = 1024;

    /// A truth value.
    pub const I1: Self = Self::int(1);
    /// An 8-bit integer.
    pub const I8: Self = Self::int(8);
    /// A 16-bit integer.
    pub const I16: Self = Self::int(16);
    /// A 32-bit integer.
    pub const I32: Self = Self::int(32);
    /// A 64-bit integer.
    pub const I64: Self = Self::int(64);
    /// A 128-bit integer.
    pub const I128: Self = Self::int(128);
    /// Single precision.
    pub const F32: Self = Self { scalar: Scalar::F32, lanes: 0 };
    /// Double precision.
    pub const F64: Self = Self { scalar: Scalar::F64, lanes: 0 };
    /// Extended precision.
    pub const F80: Self = Self { scalar: Scalar::F80, lanes: 0 };
    /// An address.
    pub const PTR: Self = Self { scalar: Scalar::Ptr, lanes: 0 };

    /// The integer type of `bits` bits. Panics outside 1 to [`Self::MAX_INT_BITS`].
    pub const fn int(bits: u32) -> Self {
        assert!(bits >= 1 && bits <= Self::MAX_INT_BITS, "an integer has 1 to 128 bits");
        Self { scalar: Scalar::Int(bits as u8), lanes: 0 }
    }

    /// A vector of `lanes` lanes of this type's scalar. Panics outside 1 to [`Self::MAX_LANES`].
    #[inline]
    pub const fn vector(self, lanes: u32) -> Self {
        assert!(lanes >= 1 && lanes <= Self::MAX_LANES, "a vector has 1 to 1024 lanes");
        Self { scalar: self.scalar, lanes: lanes as u16 }
    }

    /// What kind of scalar this is, or holds in each lane.
    #[inline]
    pub const fn scalar(self) -> Scalar {
        self.scalar
    }

    /// The type of one lane; a scalar is its own.
    #[inline]
    pub const fn element(self) -> Self {
        Self { scalar: self.scalar, lanes: 0 }
    }

    /// This shape with `element` in each lane.
    #[inline]
    pub const fn with_element(self, element: Self) -> Self {
        Self { scalar: element.scalar, lanes: self.lanes }
    }

    /// The number of lanes; one for a scalar.
    #[inline]
    pub const fn lanes(self) -> u32 {
        if self.lanes == 0 { 1 } else { self.lanes as u32 }
    }

    /// Whether this is a vector.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.lanes != 0
    }

    /// Whether this is a scalar integer.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self.scalar, Scalar::Int(_)) && !self.is_vector()
    }

    /// Whether this is a scalar floating-point number.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.scalar, Scalar::F32 | Scalar::F64 | Scalar::F80) && !self.is_vector()
    }

    /// Whether this is a scalar address.
    #[inline]
    pub const fn is_ptr(self) -> bool {
        matches!(self.scalar, Scalar::Ptr) && !self.is_vector()
    }

    /// The bits in one lane.
    #[inline]
    pub const fn element_bits(self) -> u32 {
        match self.scalar {
            Scalar::Int(bits) => bits as u32,
            Scalar::F32 => 32,
            Scalar::F64 | Scalar::Ptr => 64,
            Scalar::F80 => 80,
        }
    }

    /// The bits in all lanes together.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.element_bits() * self.lanes()
    }

    /// The bytes that a load or store touches. Lanes are packed, the first in the lowest bits.
    #[inline]
    pub const fn bytes(self) -> u64 {
        self.bits().div_ceil(8) as u64
    }

    /// The alignment that C gives this type.
    #[inline]
    pub const fn natural_align(self) -> u32 {
        self.bytes().next_power_of_two() as u32
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_vector() {
            return write!(f, "<{} x {}>", self.lanes, self.element());
        }
        match self.scalar {
            Scalar::Int(bits) => write!(f, "i{bits}"),
            Scalar::Ptr => f.write_str("ptr"),
            Scalar::F32 | Scalar::F64 | Scalar::F80 => write!(f, "f{}", self.bits()),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
