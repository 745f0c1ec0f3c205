//! The x86-64 back end of hopt: a JIT and ELF objects, for the System V ABI.
//!
//! Each function is legalized, then compiled on its own to relocatable machine code. [`emit_object`] writes that
//! code to an ELF object, [`Jit`] loads it into this process, and [`disassemble`] prints it. All three take a
//! verified module, compile its functions on rayon's current pool, and give the same result for any number of threads.

mod code;
mod options;

pub use options::{Options, host_level};

use hopt_ir::{Diagnostic, Module};
use std::ffi::OsStr;

fn unfinished<T>() -> Result<T, Diagnostic> {
    Err(Diagnostic::new("native code is not available yet", None))
}

/// Compiles `module` to a relocatable ELF object.
pub fn emit_object(_module: &Module, _options: &Options) -> Result<Vec<u8>, Diagnostic> {
    unfinished()
}

/// Compiles `module` to text that people can read and the system assembler accepts.
pub fn disassemble(_module: &Module, _options: &Options) -> Result<String, Diagnostic> {
    unfinished()
}

/// A module loaded into this process.
pub struct Jit(());

impl Jit {
    /// Compiles and loads `module`. What it does not define comes from this process and the C library.
    pub fn new(module: &Module, options: &Options) -> Result<Self, Diagnostic> {
        Self::with_symbols(module, options, |_| None)
    }

    /// Like [`Self::new`], but asks `resolve` first for each symbol that the module does not define.
    pub fn with_symbols(
        _module: &Module,
        _options: &Options,
        _resolve: impl FnMut(&str) -> Option<*const u8>,
    ) -> Result<Self, Diagnostic> {
        unfinished()
    }

    /// The address of a function or variable that the module defines.
    pub fn address(&self, _name: &str) -> Option<*mut u8> {
        None
    }

    /// A copy of the present contents of a variable that the module defines.
    pub fn variable(&self, _name: &str) -> Option<Vec<u8>> {
        None
    }

    /// Runs the constructors, `main`, the exit handlers and the destructors, and returns the exit status, also
    /// when the program calls `exit`. `args` starts with the program's name.
    ///
    /// # Safety
    ///
    /// The program runs unchecked in this process, so it must be free of undefined behaviour.
    pub unsafe fn run_main(&mut self, _args: &[impl AsRef<OsStr>]) -> Result<i32, Diagnostic> {
        unfinished()
    }
}
