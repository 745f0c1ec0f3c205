//! The x86-64 back end of hopt: a JIT and ELF objects, for the System V ABI.
//!
//! Each function is legalized, then compiled on its own to relocatable machine code. [`emit_object`] writes that
//! code to an ELF object, [`Jit`] loads it into this process, and [`disassemble`] prints it. All three take a
//! module without regions, compile its functions on rayon's current pool, and give the same result for any number of
//! threads.
//!
//! ```
//! use hopt_codegen_x86::{Jit, Options, emit_object};
//!
//! let module = hopt_ir::text::parse("next.hir", "func @next(%x: i32) -> i32 {\n  %y = add %x, 1\n  return %y\n}")?;
//! assert!(emit_object(&module, &Options::default())?.starts_with(b"\x7fELF"));
//!
//! let jit = Jit::new(&module, &Options::host())?;
//! // SAFETY: this is the function's signature, and `jit` outlives the call.
//! let next: extern "C" fn(i32) -> i32 = unsafe { std::mem::transmute(jit.address("next").unwrap()) };
//! assert_eq!(next(41), 42);
//! # Ok::<(), hopt_ir::Diagnostic>(())
//! ```

#![deny(missing_docs)]

mod abi;
mod allocate;
mod code;
mod compile;
mod elf;
mod emit;
mod image;
mod isa;
mod jit;
mod legalize;
mod listing;
mod mir;
mod options;
mod prepare;
mod select;

pub use elf::emit_object;
pub use jit::Jit;
pub use listing::disassemble;
pub use options::{Options, host_level};
