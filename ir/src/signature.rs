//! How functions are called, and what they promise.

use crate::flags::flag_set;
use crate::{Effects, Type};

/// The parameters and results of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The named parameters.
    pub params: Vec<Param>,
    /// The results. A small C structure comes back as several.
    pub results: Vec<Param>,
    /// Whether more arguments may follow.
    pub variadic: bool,
}

impl Signature {
    /// A signature that passes everything directly.
    pub fn new(params: &[Type], results: &[Type]) -> Self {
        let direct = |types: &[Type]| types.iter().copied().map(Param::new).collect();
        Self { params: direct(params), results: direct(results), variadic: false }
    }
}

/// One parameter or result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Param {
    /// The type of the value.
    pub ty: Type,
    /// How it crosses the call.
    pub passing: Passing,
    /// What is promised about it.
    pub attrs: ParamAttrs,
}

impl Param {
    /// A value that is passed directly, with no promises.
    pub fn new(ty: Type) -> Self {
        Self { ty, passing: Passing::Direct, attrs: ParamAttrs::NONE }
    }
}

/// How a value crosses a call in the System V ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Passing {
    /// As its type says.
    Direct,
    /// A narrow integer, sign-extended to 32 bits.
    SignExtend,
    /// A narrow integer, zero-extended to 32 bits.
    ZeroExtend,
    /// The value is an address; the callee gets that of a copy on the stack.
    ByValue {
        /// The bytes to copy.
        size: u64,
        /// The alignment of the copy.
        align: u32,
    },
    /// The address at which the callee leaves a large result.
    StructReturn,
}

flag_set! {
    /// Promises about a pointer that is passed or returned.
    pub struct ParamAttrs {
        /// C's `restrict`, for one call. On a result: fresh memory, as from `malloc`.
        NO_ALIAS = 0 "noalias",
        /// The callee keeps no copy of the pointer, and does not return it.
        NO_CAPTURE = 1 "nocapture",
        /// The callee does not write through the pointer.
        READ_ONLY = 2 "readonly",
    }
}

flag_set! {
    /// Promises and requests about a function, or about one call.
    pub struct FunctionAttrs {
        /// It reads no memory that the caller can see.
        NO_READ = 0 "noread",
        /// It writes no memory that the caller can see, and does no input or output.
        NO_WRITE = 1 "nowrite",
        /// It touches only memory that its pointer arguments point into.
        ARGUMENT_MEMORY = 2 "argmemonly",
        /// It always returns.
        WILL_RETURN = 3 "willreturn",
        /// It never returns.
        NO_RETURN = 4 "noreturn",
        /// It may return a second time, as `setjmp` does.
        RETURNS_TWICE = 5 "returns_twice",
        /// Never inline it.
        NO_INLINE = 6 "noinline",
        /// Inline it wherever that is possible.
        ALWAYS_INLINE = 7 "alwaysinline",
        /// The source said `inline`.
        INLINE_HINT = 8 "inlinehint",
        /// It is rarely called.
        COLD = 9 "cold",
        /// It is often called.
        HOT = 10 "hot",
        /// Prefer small code.
        OPTIMIZE_SIZE = 11 "optsize",
        /// Assume nothing from the names of library functions, and introduce no calls to them.
        NO_BUILTIN = 12 "nobuiltin",
        /// It has been through a pipeline of its own, so passes over functions do not optimize it again.
        OPTIMIZED = 13 "optimized",
    }
}

impl FunctionAttrs {
    /// What a call with these attributes may do.
    #[inline]
    pub fn effects(self) -> Effects {
        let ruled_out = [
            (Self::NO_READ, Effects::READS),
            (Self::NO_WRITE, Effects::WRITES | Effects::PINNED),
            (Self::ARGUMENT_MEMORY, Effects::PINNED),
            (Self::WILL_RETURN, Effects::DIVERGES),
        ];
        if self.contains(Self::RETURNS_TWICE) {
            return Effects::ANY;
        }
        let promised = ruled_out.into_iter().filter(|&(promise, _)| self.contains(promise));
        promised.fold(Effects::ANY, |effects, (_, absent)| effects.without(absent))
    }
}
