//! The built-in operations and the one table of their properties.

use crate::Flags;
use crate::flags::flag_set;

flag_set! {
    /// What an operation may do besides computing its results.
    pub struct Effects {
        /// It may read memory.
        READS = 0 "reads",
        /// It may write memory.
        WRITES = 1 "writes",
        /// Some operands make it undefined, so it must not run where it did not before.
        TRAPS = 2 "traps",
        /// Control may never reach the next operation: it may exit, `longjmp` or run forever.
        DIVERGES = 3 "diverges",
        /// It depends on or changes state that is not memory, so it is neither moved, merged nor deleted.
        PINNED = 4 "pinned",
    }
}

impl Effects {
    /// What an unknown call may do.
    pub const ANY: Self = Self::READS.with(Self::WRITES).with(Self::TRAPS).with(Self::DIVERGES).with(Self::PINNED);

    /// Whether the operation must stay even when its results are unused.
    #[inline]
    pub const fn is_observable(self) -> bool {
        self.intersects(Self::WRITES.with(Self::DIVERGES).with(Self::PINNED))
    }
}

/// A family of operations with the same operands, result and typing rule. All but `Other` act lane by lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// `T -> T`, on integers.
    IntUnary,
    /// `T, T -> T`, on integers.
    IntBinary,
    /// `T, T, T -> T`, on integers.
    IntTernary,
    /// `T, T -> i1`, on integers: whether the arithmetic overflows.
    Overflow,
    /// `T -> T`, on floats.
    FloatUnary,
    /// `T, T -> T`, on floats.
    FloatBinary,
    /// `T, T, T -> T`, on floats.
    FloatTernary,
    /// `T, T -> i1`, with a predicate.
    Compare,
    /// `T -> U`. Only `bitcast` may change the number of lanes.
    Cast,
    /// Ends a block.
    Terminator,
    /// Described by the opcode.
    Other,
}

const PURE: Effects = Effects::NONE;
const TRAPS: Effects = Effects::TRAPS;
const READS: Effects = Effects::READS.with(TRAPS);
const WRITES: Effects = Effects::WRITES.with(TRAPS);
const UPDATES: Effects = READS.with(WRITES);
const PINNED: Effects = Effects::PINNED;
const ORDERED: Effects = UPDATES.with(PINNED);
const ANY: Effects = Effects::ANY;

const PLAIN: Flags = Flags::NONE;
const WRAP: Flags = Flags::NO_WRAP;
const FAST: Flags = Flags::FAST_MATH;
const VOLATILE: Flags = Flags::VOLATILE;

macro_rules! opcodes {
    ($($variant:ident $text:literal $shape:ident $effects:ident [$flags:expr] $doc:literal,)*) => {
        /// What an operation does. Names and meanings follow LLVM's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Opcode { $(#[doc = $doc] $variant,)* }

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The spelling in text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The opcode spelled `text`.
            pub fn from_name(text: &str) -> Option<Self> {
                match text { $($text => Some(Self::$variant),)* _ => None }
            }

            /// The family that it belongs to.
            #[inline]
            pub const fn shape(self) -> Shape {
                match self { $(Self::$variant => Shape::$shape,)* }
            }

            /// The usual effects. [`Function::effects`](crate::Function::effects) has those of one operation.
            #[inline]
            pub(crate) const fn effects(self) -> Effects {
                match self { $(Self::$variant => $effects,)* }
            }

            /// The flags that it may carry.
            pub const fn allowed_flags(self) -> Flags {
                match self { $(Self::$variant => $flags,)* }
            }
        }
    };
}

opcodes! {
    Add "add" IntBinary PURE [WRAP] "Wrapping sum.",
    Sub "sub" IntBinary PURE [WRAP] "Wrapping difference.",
    Mul "mul" IntBinary PURE [WRAP] "Wrapping product.",
    UMulHigh "umulh" IntBinary PURE [PLAIN] "The high half of the unsigned product.",
    SMulHigh "smulh" IntBinary PURE [PLAIN] "The high half of the signed product.",
    UDiv "udiv" IntBinary TRAPS [Flags::EXACT] "Unsigned quotient; undefined for a zero divisor.",
    SDiv "sdiv" IntBinary TRAPS [Flags::EXACT] "Signed quotient; undefined for a zero divisor and on overflow.",
    URem "urem" IntBinary TRAPS [PLAIN] "The remainder of `udiv`.",
    SRem "srem" IntBinary TRAPS [PLAIN] "The remainder of `sdiv`.",
    And "and" IntBinary PURE [PLAIN] "Bitwise and.",
    Or "or" IntBinary PURE [Flags::DISJOINT] "Bitwise or.",
    Xor "xor" IntBinary PURE [PLAIN] "Bitwise exclusive or.",
    Shl "shl" IntBinary PURE [WRAP] "Left shift; poison from the width upward, as for the right shifts.",
    LShr "lshr" IntBinary PURE [Flags::EXACT] "Logical right shift.",
    AShr "ashr" IntBinary PURE [Flags::EXACT] "Arithmetic right shift.",
    SMin "smin" IntBinary PURE [PLAIN] "Signed minimum.",
    SMax "smax" IntBinary PURE [PLAIN] "Signed maximum.",
    UMin "umin" IntBinary PURE [PLAIN] "Unsigned minimum.",
    UMax "umax" IntBinary PURE [PLAIN] "Unsigned maximum.",
    SAddSat "sadd.sat" IntBinary PURE [PLAIN] "Signed saturating sum.",
    UAddSat "uadd.sat" IntBinary PURE [PLAIN] "Unsigned saturating sum.",
    SSubSat "ssub.sat" IntBinary PURE [PLAIN] "Signed saturating difference.",
    USubSat "usub.sat" IntBinary PURE [PLAIN] "Unsigned saturating difference.",
    Abs "abs" IntUnary PURE [Flags::NSW] "Wrapping absolute value.",
    Ctpop "ctpop" IntUnary PURE [PLAIN] "The number of one bits.",
    Ctlz "ctlz" IntUnary PURE [Flags::NONZERO] "The number of leading zero bits.",
    Cttz "cttz" IntUnary PURE [Flags::NONZERO] "The number of trailing zero bits.",
    Bswap "bswap" IntUnary PURE [PLAIN] "The bytes reversed; the width is a multiple of 16.",
    BitReverse "bitreverse" IntUnary PURE [PLAIN] "The bits reversed.",
    Fshl "fshl" IntTernary PURE [PLAIN] "`high, low, amount`: the high half after a left shift modulo the width.",
    Fshr "fshr" IntTernary PURE [PLAIN] "`high, low, amount`: the low half after a right shift modulo the width.",
    SAddOverflow "sadd.overflow" Overflow PURE [PLAIN] "Whether the signed sum overflows.",
    UAddOverflow "uadd.overflow" Overflow PURE [PLAIN] "Whether the unsigned sum overflows.",
    SSubOverflow "ssub.overflow" Overflow PURE [PLAIN] "Whether the signed difference overflows.",
    USubOverflow "usub.overflow" Overflow PURE [PLAIN] "Whether the unsigned difference overflows.",
    SMulOverflow "smul.overflow" Overflow PURE [PLAIN] "Whether the signed product overflows.",
    UMulOverflow "umul.overflow" Overflow PURE [PLAIN] "Whether the unsigned product overflows.",

    FAdd "fadd" FloatBinary PURE [FAST] "Sum.",
    FSub "fsub" FloatBinary PURE [FAST] "Difference.",
    FMul "fmul" FloatBinary PURE [FAST] "Product.",
    FDiv "fdiv" FloatBinary PURE [FAST] "Quotient.",
    FRem "frem" FloatBinary PURE [FAST] "C's `fmod`.",
    MinNum "minnum" FloatBinary PURE [FAST] "C's `fmin`.",
    MaxNum "maxnum" FloatBinary PURE [FAST] "C's `fmax`.",
    CopySign "copysign" FloatBinary PURE [FAST] "The first magnitude with the second sign.",
    FNeg "fneg" FloatUnary PURE [FAST] "Flips the sign.",
    FAbs "fabs" FloatUnary PURE [FAST] "Clears the sign.",
    Sqrt "sqrt" FloatUnary PURE [FAST] "Square root.",
    Floor "floor" FloatUnary PURE [FAST] "Rounds down.",
    Ceil "ceil" FloatUnary PURE [FAST] "Rounds up.",
    FTrunc "ftrunc" FloatUnary PURE [FAST] "Rounds toward zero.",
    Rint "rint" FloatUnary PURE [FAST] "Rounds to the nearest integer, ties to even.",
    Fma "fma" FloatTernary PURE [FAST] "`a * b + c`, rounded once.",

    ICmp "icmp" Compare PURE [PLAIN] "Compares integers or addresses by an `Attr::IntPredicate`.",
    FCmp "fcmp" Compare PURE [FAST] "Compares floats by an `Attr::FloatPredicate`.",

    Trunc "trunc" Cast PURE [WRAP] "To a narrower integer.",
    ZExt "zext" Cast PURE [Flags::NNEG] "To a wider integer, unsigned.",
    SExt "sext" Cast PURE [PLAIN] "To a wider integer, signed.",
    FpTrunc "fptrunc" Cast PURE [FAST] "To a narrower float.",
    FpExt "fpext" Cast PURE [FAST] "To a wider float.",
    FpToUi "fptoui" Cast PURE [PLAIN] "To an unsigned integer; poison out of range.",
    FpToSi "fptosi" Cast PURE [PLAIN] "To a signed integer; poison out of range.",
    UiToFp "uitofp" Cast PURE [Flags::NNEG] "From an unsigned integer.",
    SiToFp "sitofp" Cast PURE [PLAIN] "From a signed integer.",
    PtrToInt "ptrtoint" Cast PURE [PLAIN] "From `ptr` to `i64`.",
    IntToPtr "inttoptr" Cast PURE [PLAIN] "From `i64` to `ptr`.",
    Bitcast "bitcast" Cast PURE [PLAIN] "The same bits as another type; neither holds addresses.",

    Phi "phi" Other PURE [PLAIN] "One operand for each edge into the block, in the order of `Function::predecessors`.",
    Select "select" Other PURE [FAST] "`condition, if_true, if_false`. The condition is `i1` or a mask.",
    Guard "guard" IntUnary PINNED [PLAIN] "`checks: i1`: false if they fail or are poison. It may be false anyway: a program must be right either way, so a pass may add checks.",
    Freeze "freeze" Other PURE [PLAIN] "The operand, with poison replaced by an arbitrary fixed value.",
    IsConstant "is.constant" Other PURE [PLAIN] "`value`: an `i1` that is true only if the optimizer has found the operand to be a number. A program must be right either way.",
    Scope "scope" Other PINNED [PLAIN] "An `i64` that stands for one run of an inlined call, for `restrict`.",
    Restrict "restrict" Other PURE [PLAIN] "`address, scope: i64, group: i64`: the address. It is undefined if one byte is written, and is reached through addresses of one scope and different groups.",
    PtrAdd "ptradd" Other PURE [Flags::INBOUNDS] "`base: ptr, index: i64`: `base + index * scale`, by an `Attr::Scale`.",

    Splat "splat" Other PURE [PLAIN] "A vector with the scalar in every lane.",
    ExtractElement "extractelement" Other PURE [PLAIN] "`vector, index: i64`; poison out of range.",
    InsertElement "insertelement" Other PURE [PLAIN] "`vector, scalar, index: i64`; poison out of range.",
    ShuffleVector "shufflevector" Other PURE [PLAIN] "Lanes of two vectors of one type, chosen by an `Attr::Shuffle`.",
    Reduce "reduce" Other PURE [FAST] "Combines the lanes, first to last, by an `Attr::Reduction`.",
    MulAddPairs "madd.pairs" Other PURE [PLAIN] "Two `<2n x i16>` to `<n x i32>`: the wrapping sum of each two signed products.",
    SumAbsDiffs "sad" Other PURE [PLAIN] "Two `<8n x i8>` to `<n x i64>`: the sum of each eight unsigned distances.",

    Alloca "alloca" Other PURE [PLAIN] "The address of an `Attr::Slot` in the frame. Only in the function's entry block.",
    DynamicAlloca "alloca.dynamic" Other PINNED [PLAIN] "`bytes: i64`: grows the stack, aligned by an `Attr::Access`.",
    StackSave "stacksave" Other PINNED [PLAIN] "A `ptr` that marks the top of the stack.",
    StackRestore "stackrestore" Other ORDERED [PLAIN] "`mark`: frees what `alloca.dynamic` took since.",
    LifetimeStart "lifetime.start" Other WRITES [PLAIN] "`slot`: its contents become arbitrary. A slot that has one may be accessed only from there to a `lifetime.end`. All of a slot's markers may be dropped together.",
    LifetimeEnd "lifetime.end" Other WRITES [PLAIN] "`slot`: another slot may have its memory from here on.",
    Load "load" Other READS [VOLATILE] "`address`, with an `Attr::Access`.",
    Store "store" Other WRITES [VOLATILE] "`value, address`, with an `Attr::Access`.",
    MaskedLoad "masked.load" Other READS [PLAIN] "`address, mask`, with an `Attr::Access`. Lanes that are off are zero.",
    MaskedStore "masked.store" Other WRITES [PLAIN] "`value, address, mask`, with an `Attr::Access`.",
    MemCpy "memcpy" Other UPDATES [VOLATILE] "`to, from, bytes: i64`. The ranges are equal or disjoint.",
    MemMove "memmove" Other UPDATES [VOLATILE] "`to, from, bytes: i64`. The ranges may overlap.",
    MemSet "memset" Other WRITES [VOLATILE] "`to, byte: i8, bytes: i64`.",
    AtomicRmw "atomicrmw" Other ORDERED [VOLATILE] "`address, value`, with an `Attr::Rmw`; gives the old value.",
    CmpXchg "cmpxchg" Other ORDERED [VOLATILE] "`address, expected, new`, with an `Attr::Ordering`; gives the old value and success.",
    Fence "fence" Other ORDERED [PLAIN] "Orders memory by an `Attr::Ordering`.",
    Prefetch "prefetch" Other PINNED [PLAIN] "`address`, with an `Attr::Prefetch`. A hint that never traps.",
    TlsAddress "threadlocal.address" Other PURE [PLAIN] "`@variable`: the address of this thread's copy. The only use of such a symbol.",

    Call "call" Other ANY [FAST] "`callee, arguments...`, with an `Attr::Call`; any number of results.",
    VaStart "va_start" Other ORDERED [PLAIN] "`list`: fills in a System V `va_list`.",
    ReturnAddress "returnaddress" Other PINNED [PLAIN] "`depth: i32`, a constant: where that frame returns to.",
    FrameAddress "frameaddress" Other PINNED [PLAIN] "`depth: i32`, a constant: the address of that frame.",
    Asm "asm" Other ANY [PLAIN] "Inline assembly, with an `Attr::Asm`; operands and results as its constraints say.",
    Dialect "dialect" Other ANY [PLAIN] "An operation of another crate, with an `Attr::Dialect`.",

    ProfCount "prof.count" Other PINNED [PLAIN] "`counter: ptr, amount: i64`: adds to a 64-bit counter.",
    ProfTrips "prof.trips" Other PINNED [PLAIN] "`counters: ptr, count: i64`: records a loop's count, by an `Attr::Sections`.",
    ProfValue "prof.value" Other PINNED [PLAIN] "`counters: ptr, value: i64`: records a value among the most common ones.",
    ProfFirst "prof.first" Other PINNED [PLAIN] "`stamp: ptr, clock: ptr`: if the 64-bit stamp is zero, adds one to the clock and copies it there.",
    ProfTrace "prof.trace" Other PINNED [PLAIN] "`word: i64`: appends to the trace of the run.",

    For "for" Other ANY [PLAIN] "`lower, upper, step, initial...`. One region, with arguments `index, carried...`, that yields the next carried values. It runs for each signed `lower + n * step` below `upper`; `step` is positive. The results are the last carried values.",
    While "while" Other ANY [PLAIN] "`initial...`. The first region takes the carried values and ends in `condition`, whose values go to the second region or become the results. The second yields the next carried values.",
    If "if" Other ANY [PLAIN] "`condition`. Two regions without arguments, which yield the results.",

    Jump "jump" Terminator PINNED [PLAIN] "Goes to its one successor.",
    Branch "br" Terminator PINNED [PLAIN] "`condition`: goes to the first successor if true, else to the second.",
    Switch "switch" Terminator PINNED [PLAIN] "`value`, with `Attr::Cases`: case n goes to successor n + 1, and the rest to the first.",
    Return "return" Terminator PINNED [PLAIN] "`values...`: leaves the function. Only in its outermost region.",
    Yield "yield" Terminator PINNED [PLAIN] "`values...`: leaves a region of a structured operation.",
    Condition "condition" Terminator PINNED [PLAIN] "`go_on: i1, values...`: leaves the first region of a `while`.",
    Trap "trap" Terminator PINNED [PLAIN] "Stops the program abnormally.",
    Unreachable "unreachable" Terminator PINNED [PLAIN] "Undefined to reach.",
}

impl Opcode {
    /// Whether it ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        matches!(self.shape(), Shape::Terminator)
    }

    /// Whether it owns regions.
    #[inline]
    pub const fn is_structured(self) -> bool {
        matches!(self, Self::For | Self::While | Self::If)
    }

    /// Whether its first two operands may be exchanged.
    #[inline]
    pub const fn is_commutative(self) -> bool {
        use Opcode::*;
        self.is_associative()
            || matches!(self, UMulHigh | SMulHigh | SAddSat | UAddSat | FAdd | FMul | MinNum | MaxNum | Fma)
            || matches!(self, SAddOverflow | UAddOverflow | SMulOverflow | UMulOverflow)
    }

    /// Whether a chain of it may be regrouped freely, once its flags are dropped.
    #[inline]
    pub const fn is_associative(self) -> bool {
        use Opcode::*;
        matches!(self, Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax)
    }
}

impl std::fmt::Display for Opcode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
