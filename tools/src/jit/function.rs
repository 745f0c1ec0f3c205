//! Calls between Rust and compiled code, with their signatures checked.

use super::{Code, Error};
use hopt_ir::{Name, Param, Passing, Signature, Type};
use std::marker::PhantomData;

/// A compiled function of type `F`. It borrows its [`Code`], so it cannot be called once that is freed.
#[derive(Clone, Copy, Debug)]
pub struct Function<'code, F> {
    address: usize,
    marker: PhantomData<(&'code Code, F)>,
}

impl<F: FunctionPointer> Function<'_, F> {
    pub(super) fn at(address: usize) -> Self {
        Self { address, marker: PhantomData }
    }

    /// Calls it with a tuple of arguments.
    ///
    /// # Safety
    /// The code runs unchecked, so it must have no undefined behaviour with these arguments.
    pub unsafe fn call(&self, args: F::Args) -> F::Output {
        // SAFETY: the code is loaded and has this signature, and the caller vouches for what it does.
        unsafe { F::call(self.address, args) }
    }
}

/// What other crates can neither implement nor call.
mod sealed {
    use hopt_ir::{Signature, Type};

    pub trait Types {
        const TYPES: &[Type];
    }

    pub trait Pointer<Args, Output> {
        fn signature() -> Signature;
        fn address(self) -> usize;
        /// # Safety
        /// There is a function of this type at `address`, which is safe to call with `args`.
        unsafe fn call(address: usize, args: Args) -> Output;
    }
}

/// What compiled code can take: integers of 32 and 64 bits, floats and raw pointers.
pub trait Scalar: Output {}

/// What compiled code can return: a [`Scalar`] or `()`.
pub trait Output: Copy + sealed::Types {}

/// `extern "C" fn(..) -> R`, safe or `unsafe`, with up to twelve [`Scalar`] parameters.
pub trait FunctionPointer:
    Copy + sealed::Pointer<<Self as FunctionPointer>::Args, <Self as FunctionPointer>::Output>
{
    /// Its parameters, as a tuple.
    type Args;
    /// Its result.
    type Output;
}

impl sealed::Types for () {
    const TYPES: &[Type] = &[];
}
impl Output for () {}

macro_rules! scalars {
    ($ir:ident: $($(<$pointee:ident>)? => $rust:ty),*) => {$(
        impl$(<$pointee>)? sealed::Types for $rust {
            const TYPES: &[Type] = &[Type::$ir];
        }
        impl$(<$pointee>)? Output for $rust {}
        impl$(<$pointee>)? Scalar for $rust {}
    )*};
}
scalars!(I32: => i32, => u32);
scalars!(I64: => i64, => u64, => isize, => usize);
scalars!(F32: => f32);
scalars!(F64: => f64);
scalars!(PTR: <T> => *const T, <T> => *mut T);

macro_rules! function_pointer {
    ($pointer:ty; $($arg:ident: $param:ident)*) => {
        impl<$($param: Scalar,)* R: Output> FunctionPointer for $pointer {
            type Args = ($($param,)*);
            type Output = R;
        }

        impl<$($param: Scalar,)* R: Output> sealed::Pointer<($($param,)*), R> for $pointer {
            fn signature() -> Signature {
                Signature::new(&[$($param::TYPES[0]),*], R::TYPES)
            }

            fn address(self) -> usize {
                (self as *const u8).expose_provenance()
            }

            unsafe fn call(address: usize, ($($arg,)*): ($($param,)*)) -> R {
                // SAFETY: the caller promises that such a function is there.
                unsafe { std::mem::transmute::<*const u8, Self>(std::ptr::with_exposed_provenance(address))($($arg),*) }
            }
        }
    };
}

/// For these parameters, and for every shorter list.
macro_rules! function_pointers {
    () => {
        function_pointer!(extern "C" fn() -> R;);
        function_pointer!(unsafe extern "C" fn() -> R;);
    };
    ($first:ident: $head:ident $($arg:ident: $param:ident)*) => {
        function_pointer!(extern "C" fn($head, $($param),*) -> R; $first: $head $($arg: $param)*);
        function_pointer!(unsafe extern "C" fn($head, $($param),*) -> R; $first: $head $($arg: $param)*);
        function_pointers!($($arg: $param)*);
    };
}
function_pointers!(a: A b: B c: C d: D e: E f: F g: G h: H i: I j: J k: K l: L);

/// Promises about pointers play no part in how they are passed.
pub(super) fn check_signature(function: &Name, module: &Signature, host: Signature) -> Result<(), Error> {
    let direct = |param: &Param| (param.passing == Passing::Direct).then_some(param.ty);
    let agree = |ours: &[Param], theirs: &[Param]| ours.iter().map(direct).eq(theirs.iter().map(direct));
    if agree(&module.params, &host.params) && agree(&module.results, &host.results) && !module.variadic {
        return Ok(());
    }
    Err(Error::Signature { function: function.clone(), module: Box::new(module.clone()), host: Box::new(host) })
}
