//! The public interface.

use crate::calls::Machine;
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::image::Image;
use crate::library::Handler;
use crate::memory::Kind;
use hopt_ir::eval::Lanes;
use hopt_ir::{Module, StartupCall};
use std::io::{Read, Write};

/// What a program may use before it is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The steps of all runs together. A step is about one operation, or 16 bytes of a copy.
    pub fuel: u64,
    /// How deep calls may nest.
    pub depth: usize,
    /// The bytes in all objects and frames. Past this, `malloc` gives null and anything else is an error.
    pub memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 10_000_000_000, depth: 500_000, memory: 4 << 30 }
    }
}

impl Limits {
    /// These limits with another [`Self::fuel`].
    pub fn with_fuel(self, fuel: u64) -> Self {
        Self { fuel, ..self }
    }

    /// These limits with another [`Self::depth`].
    pub fn with_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// These limits with another [`Self::memory`].
    pub fn with_memory(self, memory: u64) -> Self {
        Self { memory, ..self }
    }
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The function returned these values.
    Returned(Vec<Lanes>),
    /// The program called `exit` with this status.
    Exited(i32),
}

impl Outcome {
    /// The zero-extended bits of the result, if there is just one, and it is a scalar other than poison.
    pub fn scalar(&self) -> Option<u128> {
        match self {
            Self::Returned(values) if values.len() == 1 && values[0].len() == 1 => values[0][0],
            _ => None,
        }
    }
}

/// Runs the functions of one module, which must pass the verifier. Its variables persist from call to call.
///
/// There is one thread. Uninitialized memory reads as zero, and so does frozen poison. The promises
/// of `noalias`, of alias tags and of function attributes are not checked.
pub struct Interpreter<'a> {
    machine: Machine<'a>,
    loaded: bool,
}

impl<'a> Interpreter<'a> {
    /// An interpreter with the default limits, which discards output and has no input.
    pub fn new(module: &'a Module) -> Self {
        Self { machine: Machine::new(module), loaded: false }
    }

    /// Sends the program's standard output to `sink`, unbuffered.
    pub fn stdout(mut self, sink: impl Write + 'a) -> Self {
        self.machine.process.streams.output = Box::new(sink);
        self
    }

    /// Sends the program's standard error to `sink`, unbuffered.
    pub fn stderr(mut self, sink: impl Write + 'a) -> Self {
        self.machine.process.streams.error = Box::new(sink);
        self
    }

    /// Takes the program's standard input from `source`.
    pub fn stdin(mut self, source: impl Read + 'a) -> Self {
        self.machine.process.streams.set_input(source);
        self
    }

    /// Gives `sink` the operand of each `prof.trace` that runs.
    pub fn trace(mut self, sink: impl FnMut(u64) + 'a) -> Self {
        self.machine.trace = Box::new(sink);
        self
    }

    /// Sets the limits, and fills up the fuel.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.machine.limits = limits;
        self.machine.process.set_limits(&limits);
        self
    }

    /// Whether to ignore flags such as `nsw` and `inbounds`, and alignments, as the processor does.
    ///
    /// This suits training, which wants the counts of a program that works in practice. Set it before the first call.
    pub fn lenient(mut self, lenient: bool) -> Self {
        self.machine.mode.lenient = lenient;
        self
    }

    /// Whether every `guard` is false, as it may be. This tests the fallbacks of versioned loops.
    /// Set it before the first call.
    pub fn failing_guards(mut self, failing: bool) -> Self {
        self.machine.mode.failing_guards = failing;
        self
    }

    /// Runs the constructors, `@main`, the `atexit` handlers and the destructors, and returns the exit status.
    ///
    /// `args` starts with the program's name.
    pub fn run_main(&mut self, args: &[impl AsRef<[u8]>]) -> Result<i32, Error> {
        let args: Vec<&[u8]> = args.iter().map(AsRef::as_ref).collect();
        self.guarded(|this| this.run_program(&args))
    }

    /// Calls one function with the bits of its scalar arguments. It runs no constructors or exit handlers.
    pub fn call(&mut self, function: &str, args: &[u128]) -> Result<Outcome, Error> {
        self.guarded(|this| {
            let address = this.entry_point(function)?;
            match this.machine.module.functions.get(function).map(|func| func.params().len()) {
                Some(expected) if expected != args.len() => {
                    let message = format!("@{function} takes {expected} arguments, and is given {}", args.len());
                    Err(Fault::new(ErrorKind::Undefined, message))
                }
                _ => this.machine.run(address, args),
            }
        })
    }

    /// The bytes of a variable as the last run left them, however it ended. None before the first run.
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.machine.module.symbols.get(name)?.variable()?.initializer.as_ref()?;
        self.loaded.then(|| self.machine.process.memory.rest(self.machine.image.address(name)))
    }

    /// The fuel that has been used.
    pub fn steps(&self) -> u64 {
        self.machine.process.steps()
    }

    /// Loads the module, does `work`, and leaves no frames behind.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T, Error> {
        if !self.loaded {
            hopt_ir::verify(self.machine.module).map_err(Error::invalid)?;
        }
        let result = self.load().and_then(|()| work(self));
        let flushed = self.machine.process.streams.flush();
        let result = result.and_then(|value| flushed.map(|()| value)).map_err(|fault| self.machine.report(fault));
        self.machine.unwind(0);
        result
    }

    fn load(&mut self) -> Result<()> {
        if !self.loaded {
            self.machine.image = Image::load(self.machine.module, &mut self.machine.process)?;
            self.loaded = true;
            self.machine.resolve_ifuncs()?;
        }
        Ok(())
    }

    fn entry_point(&self, name: &str) -> Result<u64> {
        if !self.machine.module.defines(name) {
            return Err(Fault::new(ErrorKind::Unsupported, format!("the module does not define @{name}")));
        }
        Ok(self.machine.image.address(name))
    }

    fn run_program(&mut self, args: &[&[u8]]) -> Result<i32> {
        let (module, main) = (self.machine.module, self.entry_point("main")?);
        let memory = &mut self.machine.process.memory;
        let mut table = Vec::new();
        for arg in args {
            table.extend(memory.allocate_with(&[arg, &[0][..]].concat(), Kind::Variable("argv".into()))?.to_le_bytes());
        }
        // The null pointer that ends the arguments is also the whole environment.
        let argv = memory.allocate_with(&[&table[..], &[0; 8]].concat(), Kind::Variable("argv".into()))?;
        let main_args = [args.len() as u128, argv.into(), (argv + table.len() as u64).into()];

        let by_priority = |calls: &[StartupCall]| -> Vec<u64> {
            let mut calls: Vec<_> = calls.iter().collect();
            calls.sort_by_key(|call| call.priority);
            calls.iter().map(|call| self.machine.image.address(&call.function)).collect()
        };
        let (constructors, destructors) = (by_priority(&module.constructors), by_priority(&module.destructors));
        self.machine.process.ended = false;
        self.machine.process.handlers =
            destructors.into_iter().map(|function| Handler { function, argument: 0 }).collect();

        let mut status = 0;
        for function in constructors.into_iter().chain([main]) {
            match self.machine.run(function, &main_args)? {
                Outcome::Exited(code) => {
                    status = code;
                    break;
                }
                Outcome::Returned(values) if function == main => {
                    let returned = values.first().map_or(Some(0), |lanes| lanes[0]);
                    status = returned.ok_or_else(|| Fault::poison("@main returns"))? as i32;
                }
                Outcome::Returned(_) => {}
            }
        }
        while !self.machine.process.ended
            && let Some(handler) = self.machine.process.handlers.pop()
        {
            if let Outcome::Exited(code) = self.machine.run(handler.function, &[handler.argument.into()])? {
                status = code;
            }
        }
        Ok(status)
    }
}
