//! Sets of named bits.

/// Declares a set of flags, each with one spelling in text.
macro_rules! flag_set {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* $flag:ident = $bit:literal $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The empty set.
            pub const NONE: Self = Self(0);
            $($(#[$doc])* pub const $flag: Self = Self(1 << $bit);)*

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// The flags of both sets.
            #[inline]
            pub const fn with(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// This set less the flags of `other`.
            #[inline]
            pub const fn without(self, other: Self) -> Self {
                Self(self.0 & !other.0)
            }

            /// The spellings of the flags that are set.
            pub fn names(self) -> impl Iterator<Item = &'static str> {
                [$((Self::$flag, $text),)*].into_iter().filter(move |&(flag, _)| self.contains(flag)).map(|(_, text)| text)
            }

            /// The flag spelled `text`.
            pub fn from_name(text: &str) -> Option<Self> {
                match text { $($text => Some(Self::$flag),)* _ => None }
            }
        }

        impl std::ops::BitOr for $name {
            type Output = Self;
            #[inline]
            fn bitor(self, other: Self) -> Self {
                self.with(other)
            }
        }

        impl std::ops::BitOrAssign for $name {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }

        impl std::ops::BitAnd for $name {
            type Output = Self;
            #[inline]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_set().entries(self.names()).finish()
            }
        }
    };
}
pub(crate) use flag_set;

flag_set! {
    /// Promises and permissions on one operation. They mean what LLVM's of the same name do.
    pub struct Flags {
        /// Signed overflow gives poison. On `abs`, the most negative number does.
        NSW = 0 "nsw",
        /// Unsigned overflow gives poison.
        NUW = 1 "nuw",
        /// A division or right shift that drops a nonzero remainder gives poison.
        EXACT = 2 "exact",
        /// An `or` of operands with a common bit gives poison.
        DISJOINT = 3 "disjoint",
        /// A negative operand of `zext` or `uitofp` gives poison.
        NNEG = 4 "nneg",
        /// A `ptradd` that overflows or leaves its object gives poison.
        INBOUNDS = 5 "inbounds",
        /// A zero operand of `ctlz` or `cttz` gives poison.
        NONZERO = 6 "nonzero",
        /// The access happens exactly as written, in order with other volatile ones.
        VOLATILE = 7 "volatile",
        /// Floating-point operations may be regrouped.
        REASSOC = 8 "reassoc",
        /// A NaN operand or result gives poison.
        NNAN = 9 "nnan",
        /// An infinite operand or result gives poison.
        NINF = 10 "ninf",
        /// The sign of a zero does not matter.
        NSZ = 11 "nsz",
        /// A division may become a product with the reciprocal.
        ARCP = 12 "arcp",
        /// A product and a sum may be fused.
        CONTRACT = 13 "contract",
        /// Functions may be approximated.
        AFN = 14 "afn",
    }
}

impl Flags {
    /// Both promises not to wrap.
    pub const NO_WRAP: Self = Self::NSW.with(Self::NUW);
    /// Everything that `-ffast-math` grants.
    pub const FAST_MATH: Self = Self::REASSOC
        .with(Self::NNAN)
        .with(Self::NINF)
        .with(Self::NSZ)
        .with(Self::ARCP)
        .with(Self::CONTRACT)
        .with(Self::AFN);
}
