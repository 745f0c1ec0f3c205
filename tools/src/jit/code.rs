//! One build of a module, loaded into this process.

use super::function::check_signature;
use super::{Error, Function, FunctionPointer};
use hopt_codegen_x86::{Jit, Options};
use hopt_ir::profile::Profile;
use hopt_ir::{Linkage, Module};
use hopt_passes::Remark;
use hopt_passes::profile::{is_instrumented, recorded};
use std::fmt;

/// Machine code, with its variables and any counters. Threads may share it. Dropping it frees its memory.
pub struct Code {
    pub(super) jit: Jit,
    pub(super) module: Module,
    pub(super) codegen: Options,
    pub(super) remarks: Vec<Remark>,
}

impl Code {
    /// The function `name`, if it has the signature of `F`, which is a type such as `extern "C" fn(i64) -> i64`.
    pub fn function<F: FunctionPointer>(&self, name: &str) -> Result<Function<'_, F>, Error> {
        let found = self.module.functions.get(name).zip(self.address(name));
        let (func, address) = found.ok_or_else(|| Error::NoSuchFunction(name.into()))?;
        check_signature(func.name(), func.signature(), F::signature())?;
        Ok(Function::at(address.expose_provenance()))
    }

    /// The address of a function or variable that the module defines and that is not internal.
    /// It is valid until `self` is dropped.
    pub fn address(&self, name: &str) -> Option<*mut u8> {
        // Whether an internal symbol is still there, and what it is like, is up to the passes.
        self.module.symbols.get(name).filter(|symbol| symbol.linkage != Linkage::Internal)?;
        self.jit.address(name)
    }

    /// What the counters have counted so far. They go on counting.
    ///
    /// The code may be running meanwhile. Calls that have not yet returned are then counted in part.
    pub fn profile(&self) -> Result<Profile, Error> {
        if !is_instrumented(&self.module) {
            return Err(Error::NoCounters);
        }
        recorded(&self.module, |name| self.jit.variable(name)).map_err(Error::Invalid)
    }

    /// Warnings, and what the passes did and declined if [`Settings::remarks`](hopt_passes::Settings::remarks) is set.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// The optimized IR.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// A listing in Intel's syntax, for which the back end runs again.
    pub fn assembly(&self) -> Result<String, Error> {
        hopt_codegen_x86::disassemble(&self.module, &self.codegen).map_err(|refusal| Error::Compile(refusal.into()))
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Code").field("functions", &self.module.functions.keys()).finish_non_exhaustive()
    }
}
