//! What an operation holds besides its operands.

use crate::dialect::DialectOp;
use crate::name::keywords;
use crate::profile::Sections;
use crate::{FloatPredicate, FunctionAttrs, IntPredicate, Name, Opcode, Signature};
use std::sync::Arc;

/// The constant part of an operation. Each [`Opcode`] says which variant it takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attr {
    /// Most operations need nothing.
    #[default]
    None,
    /// How `icmp` compares.
    IntPredicate(IntPredicate),
    /// How `fcmp` compares.
    FloatPredicate(FloatPredicate),
    /// The bytes in one step of a `ptradd`'s index.
    Scale(i64),
    /// The memory that an `alloca` reserves.
    Slot {
        /// In bytes.
        size: u64,
        /// A power of two.
        align: u32,
    },
    /// What is known of a load or store.
    Access(Access),
    /// What an `atomicrmw` computes, and how it orders other accesses.
    Rmw(RmwOperator, AtomicOrdering),
    /// How a `cmpxchg` or `fence` orders other accesses.
    Ordering(AtomicOrdering),
    /// What a `prefetch` prepares for.
    Prefetch {
        /// Whether the line will be written.
        write: bool,
        /// From 0, used once, to 3, kept in every cache.
        locality: u8,
    },
    /// For each lane of the result, its index among the lanes of both operands.
    Shuffle(Arc<[u32]>),
    /// The binary operation that `reduce` applies.
    Reduction(Opcode),
    /// The distinct, zero-extended values that a `switch` tests for.
    Cases(Arc<[u128]>),
    /// How a call passes its arguments, and what it may do.
    Call(Arc<CallSite>),
    /// Inline assembly.
    Asm(Arc<InlineAsm>),
    /// The sizes of the histogram that `prof.trips` fills.
    Sections(Sections),
    /// An operation of another crate.
    Dialect(Arc<DialectOp>),
}

/// What is known of a memory access.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// A power of two that divides the address.
    pub align: u32,
    /// The source type that is accessed. Without one, the access may alias any other.
    pub tag: Option<AliasTag>,
    /// Set if the access is atomic.
    pub ordering: Option<AtomicOrdering>,
}

impl Access {
    /// A plain access without a type.
    pub fn aligned(align: u32) -> Self {
        Self { align, tag: None, ordering: None }
    }
}

/// One type on the path of an [`AliasTag`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TagStep {
    /// The access's offset within the type.
    pub offset: u64,
    /// The source type's name.
    pub name: Name,
}

/// The source types that an access goes through, for type-based alias analysis.
///
/// The path runs from the outermost structure through its members to the scalar, and on to the
/// more general scalars that may alias it. `char`, which aliases everything, is left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AliasTag(Arc<[TagStep]>);

impl AliasTag {
    /// The tag with this path, or none if the path is empty.
    pub fn new(path: Vec<TagStep>) -> Option<Self> {
        (!path.is_empty()).then(|| Self(path.into()))
    }

    /// The path, outermost type first.
    #[inline]
    pub fn path(&self) -> &[TagStep] {
        &self.0
    }

    /// Whether the accesses may overlap: the object of one must lie on the path of the other.
    #[inline]
    pub fn may_alias(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.contains(&other.0[0]) || other.0.contains(&self.0[0])
    }
}

keywords! {
    /// The memory orders of C11.
    pub enum AtomicOrdering {
        /// Atomic, and orders nothing else.
        Relaxed = "monotonic",
        /// Later accesses stay later.
        Acquire = "acquire",
        /// Earlier accesses stay earlier.
        Release = "release",
        /// Both acquire and release.
        AcquireRelease = "acq_rel",
        /// In one order that all threads agree on.
        Sequential = "seq_cst",
    }
}

keywords! {
    /// How `atomicrmw` combines the old value with its operand.
    #[non_exhaustive]
    pub enum RmwOperator {
        /// The operand.
        Exchange = "xchg",
        /// The sum.
        Add = "add",
        /// The difference.
        Sub = "sub",
        /// Bitwise and.
        And = "and",
        /// The complement of the bitwise and.
        Nand = "nand",
        /// Bitwise or.
        Or = "or",
        /// Bitwise exclusive or.
        Xor = "xor",
        /// The signed maximum.
        SMax = "max",
        /// The signed minimum.
        SMin = "min",
        /// The unsigned maximum.
        UMax = "umax",
        /// The unsigned minimum.
        UMin = "umin",
        /// The floating-point sum.
        FAdd = "fadd",
        /// The floating-point difference.
        FSub = "fsub",
        /// The floating-point maximum.
        FMax = "fmax",
        /// The floating-point minimum.
        FMin = "fmin",
    }
}

impl RmwOperator {
    /// The operation that combines the two; none for an exchange. `nand` also complements its result.
    #[doc(hidden)]
    pub fn opcode(self) -> Option<Opcode> {
        Some(match self {
            Self::Exchange => return None,
            Self::Add => Opcode::Add,
            Self::Sub => Opcode::Sub,
            Self::And | Self::Nand => Opcode::And,
            Self::Or => Opcode::Or,
            Self::Xor => Opcode::Xor,
            Self::SMax => Opcode::SMax,
            Self::SMin => Opcode::SMin,
            Self::UMax => Opcode::UMax,
            Self::UMin => Opcode::UMin,
            Self::FAdd => Opcode::FAdd,
            Self::FSub => Opcode::FSub,
            Self::FMax => Opcode::MaxNum,
            Self::FMin => Opcode::MinNum,
        })
    }
}

/// One call's view of its callee.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CallSite {
    /// One parameter for every argument, the variadic ones included.
    pub signature: Signature,
    /// For a variadic callee, how many of the arguments it names.
    pub named_params: u32,
    /// What holds of this call. The attributes of a direct callee hold as well.
    pub attrs: FunctionAttrs,
}

impl CallSite {
    /// A call that passes exactly the parameters of `signature`.
    pub fn new(signature: Signature) -> Self {
        Self { named_params: signature.params.len() as u32, signature, attrs: FunctionAttrs::NONE }
    }
}

/// Inline assembly, in LLVM's notation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct InlineAsm {
    /// The text, with `$0` and `${0:k}` for operands.
    pub template: String,
    /// The comma-separated constraints: outputs, inputs, clobbers.
    pub constraints: String,
    /// Whether it must run even when its results are unused.
    pub side_effects: bool,
    /// Whether the text is in Intel's syntax rather than AT&T's.
    pub intel_syntax: bool,
    /// The machine code. The driver fills this in just before the back end runs; it has no text form.
    #[doc(hidden)]
    pub encoded: Option<EncodedAsm>,
}

/// Inline assembly as position-independent bytes that work on fixed registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(hidden)]
pub struct EncodedAsm {
    /// The machine code.
    pub bytes: Vec<u8>,
    /// Where each operand goes; nowhere if it was encoded as an immediate. A memory operand is its address.
    pub inputs: Vec<Option<AsmRegister>>,
    /// Where each result is left.
    pub outputs: Vec<AsmRegister>,
    /// The other registers that the code may change. The flags always may.
    pub clobbers: Vec<AsmRegister>,
}

/// An x86-64 register, by its number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(hidden)]
pub enum AsmRegister {
    /// `rax` is 0, `rcx` 1, and so on to `r15`.
    General(u8),
    /// `xmm0` to `xmm15`.
    Vector(u8),
}
