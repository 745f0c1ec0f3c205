//! Runs a kernel with counters, and recompiles it from them.

use crate::lower::{PRINT, lower};
use crate::syntax::Kernel;
use hopt::jit::{self, Code, Compiler, Options};
use std::error::Error;

type Printed = Vec<i32>;
type Entry = extern "C" fn(*mut Printed, i64, *mut i32, *mut i32, *mut i32, *mut i32);

unsafe extern "C" fn print(printed: *mut Printed, value: i32) {
    // SAFETY: the kernel passes on the context that `run` gave it.
    unsafe { (*printed).push(value) }
}

/// A kernel and its latest build.
pub struct Engine {
    name: String,
    compiler: Compiler,
    pub code: Code,
}

impl Engine {
    /// Compiles `kernel` with counters.
    pub fn new(kernel: &Kernel) -> Result<Self, Box<dyn Error>> {
        let mut options = Options::default().with_function(PRINT, print as unsafe extern "C" fn(*mut Printed, i32));
        options.settings.remarks = true;
        let compiler = Compiler::new(lower(kernel)?, options)?;
        let code = compiler.compile_with_counters()?;
        Ok(Self { name: kernel.name.text.clone(), compiler, code })
    }

    /// Runs the kernel, and returns what it has printed.
    ///
    /// # Safety
    /// The kernel must not subscript an array beyond its bounds.
    pub unsafe fn run(&self, count: usize, arrays: [&mut [i32]; 4]) -> Result<Vec<i32>, jit::Error> {
        let entry = self.code.function::<Entry>(&self.name)?;
        let ([a, b, c, d], mut printed) = (arrays.map(<[i32]>::as_mut_ptr), Printed::new());
        // SAFETY: only a subscript can go wrong, and the caller vouches for those.
        unsafe { entry.call((&raw mut printed, count as i64, a, b, c, d)) };
        Ok(printed)
    }

    /// Replaces the build with counters by one for the counts so far, and frees it.
    pub fn recompile(&mut self) -> Result<(), jit::Error> {
        self.code = self.compiler.compile_with_profile(&self.code.profile()?)?;
        Ok(())
    }
}
