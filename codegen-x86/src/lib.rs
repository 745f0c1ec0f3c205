//! The x86-64 back end of hopt: a JIT and ELF objects, for the System V ABI.
//!
//! Each function is legalized, then compiled on its own to relocatable machine code. [`emit_object`] writes that
//! code to an ELF object, [`Jit`] loads it into this process, and [`disassemble`] prints it. All three take a
//! verified module, compile its functions on rayon's current pool, and give the same result for any number of threads.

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
mod wrap;

pub use elf::emit_object;
pub use jit::Jit;
pub use listing::disassemble;
pub use options::{Options, host_level};
