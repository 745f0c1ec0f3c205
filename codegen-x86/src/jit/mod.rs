//! Runs modules in this process.

mod host;
mod load;
mod memory;
mod runtime;

use crate::image::{Content, Definition, Image, refuse_assembly};
use crate::options::{Options, host_level};
use hopt_ir::{Diagnostic, Module, Name, SymbolKind};
use host::Host;
use indexmap::IndexMap;
use load::{Loaded, load};
use runtime::{Program, Runtime};
use rustc_hash::FxBuildHasher;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// A module loaded into this process.
///
/// No page is ever both writable and executable. Dropping it runs the exit handlers that its code has registered
/// and that have not run yet, and frees its memory; no thread may be in its code by then.
pub struct Jit {
    loaded: Loaded,
    definitions: IndexMap<Name, Definition, FxBuildHasher>,
    constructors: Vec<u64>,
    destructors: Vec<u64>,
    main_returns_status: bool,
    /// Loaded code holds its address.
    runtime: Arc<Runtime>,
    _host: Host,
}

// SAFETY: the raw pointers inside are to memory and libraries that it owns, and that belong to no thread.
unsafe impl Send for Jit {}
// SAFETY: through a shared reference it changes only the list of thread-local blocks, which has a lock.
unsafe impl Sync for Jit {}

impl Jit {
    /// Compiles and loads `module`. What it does not define comes from this process and the C library.
    pub fn new(module: &Module, options: &Options) -> Result<Self, Diagnostic> {
        Self::with_symbols(module, options, |_| None)
    }

    /// Like [`Self::new`], but asks `resolve` first for each symbol that the module does not define.
    pub fn with_symbols(
        module: &Module,
        options: &Options,
        mut resolve: impl FnMut(&str) -> Option<*const u8>,
    ) -> Result<Self, Diagnostic> {
        if options.target.level > host_level() {
            return Err(Diagnostic::new(format!("this machine cannot run {} code", options.target.level), None));
        }
        refuse_assembly(module)?;
        if let Some(symbol) = module.symbols.iter().find(|symbol| matches!(symbol.kind, SymbolKind::Ifunc { .. })) {
            return Err(Diagnostic::new(format!("the ifunc `{}` needs the system linker", symbol.name()), None));
        }
        let image = Image::new(module, &Options { jit: true, debug_lines: false, ..options.clone() })?;
        let (runtime, mut host) = (Arc::<Runtime>::default(), Host::default());
        let loaded = load(&image, &runtime, |name| Some(resolve(name)? as u64), |name| host.find(name))?;
        let array = |family| loaded.function_array(&image, family);
        let (constructors, destructors) =
            ([array(".preinit_array"), array(".init_array")].concat(), array(".fini_array"));
        let main_returns_status = module.functions.get("main").is_none_or(|main| !main.signature().results.is_empty());
        let definitions = image.definitions;
        Ok(Self { loaded, definitions, constructors, destructors, main_returns_status, runtime, _host: host })
    }

    /// The address of a function or variable that the module defines; the calling thread's, if it is thread-local.
    pub fn address(&self, name: &str) -> Option<*mut u8> {
        let definition = self.definitions.get(name)?;
        let start = match definition.content {
            Content::ThreadLocal => self.runtime.thread_locals.get()?.block().ok()?,
            _ => self.loaded.memory.at(0),
        };
        Some(start.wrapping_add(self.loaded.offset(definition.place) as usize))
    }

    /// A copy of the present contents of a variable that the module defines.
    ///
    /// Other threads may be running the module's code. Each aligned group of eight bytes is read at once.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let size = self.definitions.get(name).filter(|definition| definition.content != Content::Code)?.size;
        let start = self.address(name)?.cast::<AtomicU8>();
        // SAFETY: the variable has that many readable bytes for as long as the module is loaded, any bits are a valid
        // atomic, and relaxed loads work on read-only pages too.
        let (head, words, tail) = unsafe { std::slice::from_raw_parts(start, size as usize).align_to::<AtomicU64>() };
        let byte = |byte: &AtomicU8| byte.load(Relaxed);
        let middle = words.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes());
        Some(head.iter().map(byte).chain(middle).chain(tail.iter().map(byte)).collect())
    }

    /// Runs the constructors, `main`, the exit handlers and the destructors, and returns the exit status, also
    /// when the program calls `exit`. `args` starts with the program's name.
    ///
    /// Any other way out ends this process: `_exit`, `abort`, a signal, or `exit` from another thread.
    ///
    /// # Safety
    ///
    /// The program runs unchecked in this process, so it must be free of undefined behaviour. If it leaves
    /// threads running, `self` must not be dropped.
    pub unsafe fn run_main(&mut self, args: &[impl AsRef<OsStr>]) -> Result<i32, Diagnostic> {
        let is_code = self.definitions.get("main").is_some_and(|main| main.content == Content::Code);
        let Some(main) = self.address("main").filter(|_| is_code) else {
            return Err(Diagnostic::new("the module defines no function `main`", None));
        };
        let mut strings: Vec<Vec<u8>> = args.iter().map(|arg| [arg.as_ref().as_bytes(), &[0]].concat()).collect();
        let pointers = strings.iter_mut().map(|string| string.as_mut_ptr().cast()).chain([std::ptr::null_mut()]);
        let mut argv: Vec<_> = pointers.collect();
        let program = Program {
            constructors: &self.constructors,
            main: main as u64,
            returns_status: self.main_returns_status,
            destructors: &self.destructors,
            argc: args.len() as i32,
            argv: argv.as_mut_ptr(),
        };
        // SAFETY: the mapping starts with the runtime's thunks, and the caller vouches for the program.
        Ok(unsafe { self.runtime.run(self.loaded.memory.at(0), &program) })
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the fields are dropped afterwards, so the code is still loaded.
        unsafe { self.runtime.finalize() }
    }
}
