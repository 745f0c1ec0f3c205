//! The predicates of `icmp` and `fcmp`.

use crate::name::keywords;
use crate::sign_extend;
use std::cmp::Ordering;

keywords! {
    /// How `icmp` compares integers or addresses.
    pub enum IntPredicate {
        /// Equal.
        Eq = "eq",
        /// Not equal.
        Ne = "ne",
        /// Less, signed.
        Slt = "slt",
        /// Less or equal, signed.
        Sle = "sle",
        /// Greater, signed.
        Sgt = "sgt",
        /// Greater or equal, signed.
        Sge = "sge",
        /// Less, unsigned.
        Ult = "ult",
        /// Less or equal, unsigned.
        Ule = "ule",
        /// Greater, unsigned.
        Ugt = "ugt",
        /// Greater or equal, unsigned.
        Uge = "uge",
    }
}

impl IntPredicate {
    /// The predicate that holds exactly when this one does not.
    #[inline]
    pub fn inverse(self) -> Self {
        use IntPredicate::*;
        [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self as usize]
    }

    /// The predicate that gives the same answer for exchanged operands.
    #[inline]
    pub fn swapped(self) -> Self {
        use IntPredicate::*;
        [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self as usize]
    }

    /// Whether the operands are read as signed.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }

    /// Whether this is `eq` or `ne`.
    #[inline]
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Eq | Self::Ne)
    }

    /// Whether the predicate holds of operands that are ordered this way.
    pub fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::Ne => ordering.is_ne(),
            Self::Slt | Self::Ult => ordering.is_lt(),
            Self::Sle | Self::Ule => ordering.is_le(),
            Self::Sgt | Self::Ugt => ordering.is_gt(),
            Self::Sge | Self::Uge => ordering.is_ge(),
        }
    }

    /// Whether the predicate holds of two zero-extended integers of `width` bits.
    pub fn holds(self, left: u128, right: u128, width: u32) -> bool {
        self.accepts(if self.is_signed() {
            sign_extend(left, width).cmp(&sign_extend(right, width))
        } else {
            left.cmp(&right)
        })
    }
}

keywords! {
    /// How `fcmp` compares. With a NaN operand, an ordered predicate fails and an unordered one holds.
    // A variant's position is the set of outcomes that it accepts: equal 1, greater 2, less 4, unordered 8.
    pub enum FloatPredicate {
        /// Never.
        False = "false",
        /// Ordered and equal.
        Oeq = "oeq",
        /// Ordered and greater.
        Ogt = "ogt",
        /// Ordered and greater or equal.
        Oge = "oge",
        /// Ordered and less.
        Olt = "olt",
        /// Ordered and less or equal.
        Ole = "ole",
        /// Ordered and not equal.
        One = "one",
        /// Neither is a NaN.
        Ord = "ord",
        /// Either is a NaN.
        Uno = "uno",
        /// Unordered or equal.
        Ueq = "ueq",
        /// Unordered or greater.
        Ugt = "ugt",
        /// Unordered, greater or equal.
        Uge = "uge",
        /// Unordered or less.
        Ult = "ult",
        /// Unordered, less or equal.
        Ule = "ule",
        /// Unordered or not equal.
        Une = "une",
        /// Always.
        True = "true",
    }
}

impl FloatPredicate {
    /// The predicate that holds exactly when this one does not.
    #[inline]
    pub fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 15]
    }

    /// The predicate that gives the same answer for exchanged operands.
    #[inline]
    pub fn swapped(self) -> Self {
        let outcomes = self as usize;
        Self::ALL[outcomes & 9 | (outcomes & 2) << 1 | (outcomes & 4) >> 1]
    }

    /// Whether the predicate holds of operands that are ordered this way; `None` is unordered.
    pub fn accepts(self, ordering: Option<Ordering>) -> bool {
        let outcome = match ordering {
            Some(Ordering::Equal) => 1,
            Some(Ordering::Greater) => 2,
            Some(Ordering::Less) => 4,
            None => 8,
        };
        self as usize & outcome != 0
    }
}
