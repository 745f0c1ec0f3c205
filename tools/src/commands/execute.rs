//! Runs a module's `@main` as if it were this process, with its standard streams.

use crate::{Error, jit};
use hopt_codegen_x86::Options;
use hopt_interp::{Interpreter, Limits};
use hopt_ir::profile::Profile;
use hopt_ir::{Diagnostic, Module};
use hopt_passes::profile::{is_instrumented, recorded};
use std::io::{self, BufWriter, IsTerminal, Write};

/// A run that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub(crate) struct Finished {
    /// The program's exit status.
    pub(crate) status: u8,
    /// What the program counted, if it is instrumented.
    pub(crate) profile: Option<Profile>,
}

impl Finished {
    fn new(module: &Module, status: i32, variable: impl Fn(&str) -> Option<Vec<u8>>) -> Result<Self, Error> {
        let profile = is_instrumented(module).then(|| recorded(module, variable)).transpose()?;
        Ok(Self { status: status as u8, profile })
    }
}

fn require_main(module: &Module) -> Result<(), Error> {
    if module.functions.contains_key("main") {
        Ok(())
    } else {
        Err(Error::input("the module defines no `@main` to run"))
    }
}

/// Runs the program in the interpreter, which stops it where its behaviour is undefined. `args` starts with its name.
pub(crate) fn interpret(module: &Module, args: &[String], limits: Limits) -> Result<Finished, Error> {
    require_main(module)?;
    let mut stdout: Box<dyn Write> =
        if io::stdout().is_terminal() { Box::new(io::stdout()) } else { Box::new(BufWriter::new(io::stdout())) };
    let mut interpreter =
        Interpreter::new(module).stdin(io::stdin()).stdout(&mut stdout).stderr(io::stderr()).limits(limits);
    let status = interpreter.run_main(args).map_err(|error| Error::from(Diagnostic::from(error)))?;
    Finished::new(module, status, |name| interpreter.variable(name).map(<[u8]>::to_vec))
}

/// Compiles the program and runs it natively. `args` starts with its name.
///
/// # Safety
/// The program runs unchecked in this process, so it must be free of undefined behaviour.
pub(crate) unsafe fn run_native(module: &mut Module, args: &[String], options: &Options) -> Result<Finished, Error> {
    require_main(module)?;
    if options.target.level > hopt_codegen_x86::host_level() {
        return Err(Error::usage(format_args!("this machine cannot run code for {}", options.target.level)));
    }
    let jit = jit::load(module, options, |_| None)?;
    // The program may leave threads running in its code.
    let jit = Box::leak(Box::new(jit));
    // SAFETY: the caller vouches for the program, and the code is never unmapped.
    let status = unsafe { jit.run_main(args) }?;
    Finished::new(module, status, |name| jit.variable(name))
}
