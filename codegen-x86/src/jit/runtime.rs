//! What the C start-up files and the dynamic loader do for a linked program: start, exit and thread-local storage.
//!
//! Loaded code reaches these functions through thunks that add the address of the [`Runtime`] as a last argument.
//! That address is also the handle under which the C library keeps the program's exit and fork handlers.

use super::memory::Mapping;
use dynasmrt::x64::{Rq, X64Relocation};
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use libc::{c_char, c_int, c_void};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock, PoisonError};

type Handler = unsafe extern "C" fn(*mut c_void);
type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *const *mut c_char) -> c_int;

unsafe extern "C" {
    static environ: *const *mut c_char;
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, owner: *const c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: Handler, owner: *const c_void) -> c_int;
    fn __register_atfork(prepare: usize, parent: usize, child: usize, owner: *const c_void) -> c_int;
    fn __cxa_finalize(owner: *const c_void);
}

#[derive(Default)]
pub(super) struct Runtime {
    /// The stack pointer that `exit` goes back to.
    saved_stack: AtomicU64,
    /// The thread that runs `main`, or zero.
    thread: AtomicU64,
    process: AtomicU32,
    status: AtomicI32,
    pub(super) thread_locals: OnceLock<ThreadLocals>,
}

/// The code that stands between a program and its [`Runtime`].
pub(super) struct Thunks {
    pub(super) bytes: Vec<u8>,
    /// The functions of the C library that they replace, with their offsets.
    pub(super) replacements: Vec<(&'static str, u64)>,
}

/// What [`Runtime::run`] runs. Every number is the address of a function.
pub(super) struct Program<'a> {
    pub(super) constructors: &'a [u64],
    pub(super) main: u64,
    pub(super) returns_status: bool,
    /// The last runs first.
    pub(super) destructors: &'a [u64],
    pub(super) argc: c_int,
    pub(super) argv: *mut *mut c_char,
}

impl Runtime {
    pub(super) fn handle(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }

    /// The thunks for this runtime, which must not move afterwards. The first is the way in for [`Self::run`].
    pub(super) fn thunks(&self) -> Thunks {
        let (runtime, saved_stack) = (self.handle() as i64, self.saved_stack.as_ptr() as i64);
        let mut code = VecAssembler::<X64Relocation>::new(0);
        dynasm!(code ; .arch x64
            ; push rbx ; push rbp ; push r12 ; push r13 ; push r14 ; push r15 ; push rax
            ; mov rcx, QWORD saved_stack ; mov [rcx], rsp
            ; mov rax, QWORD start as *const () as i64 ; call rax
            ; ->leave:
            ; mov rcx, QWORD saved_stack ; mov rsp, [rcx]
            ; pop rcx ; pop r15 ; pop r14 ; pop r13 ; pop r12 ; pop rbp ; pop rbx
            ; ret
        );
        let mut replacements = vec![("exit", code.offset().0 as u64)];
        dynasm!(code ; .arch x64
            ; push rax
            ; mov rsi, QWORD runtime ; mov rax, QWORD exit as *const () as i64 ; call rax
            ; jmp ->leave
        );
        let forwarded = [
            ("atexit", at_exit as *const (), Rq::RSI),
            ("on_exit", on_exit as *const (), Rq::RDX),
            ("at_quick_exit", __cxa_at_quick_exit as *const (), Rq::RSI),
            ("__cxa_atexit", __cxa_atexit as *const (), Rq::RDX),
            ("pthread_atfork", __register_atfork as *const (), Rq::RCX),
            ("__tls_get_addr", thread_local_address as *const (), Rq::RSI),
        ];
        for (name, function, argument) in forwarded {
            replacements.push((name, code.offset().0 as u64));
            dynasm!(code ; .arch x64 ; mov Rq(argument), QWORD runtime ; mov rax, QWORD function as i64 ; jmp rax);
        }
        Thunks { bytes: code.finalize().expect("the one label is defined"), replacements }
    }

    /// Runs `program` to its end, and returns its exit status.
    ///
    /// # Safety
    ///
    /// `thunks` is the loaded code of [`Self::thunks`], and the program is free of undefined behaviour.
    pub(super) unsafe fn run(&self, thunks: *const u8, program: &Program) -> c_int {
        self.thread.store(current_thread(), Relaxed);
        self.process.store(std::process::id(), Relaxed);
        // SAFETY: the first thunk passes these arguments on to `start`, and preserves what the ABI says.
        let status = unsafe {
            let enter: unsafe extern "C" fn(&Program, &Runtime) -> c_int = std::mem::transmute(thunks);
            enter(program, self)
        };
        self.thread.store(0, Relaxed);
        status
    }

    /// Runs the exit handlers that are still registered, and forgets the fork handlers.
    ///
    /// # Safety
    ///
    /// The program's code is still loaded.
    pub(super) unsafe fn finalize(&self) {
        // SAFETY: the handlers are the program's, which is loaded.
        unsafe { __cxa_finalize(self.handle()) }
    }
}

fn current_thread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// `exit` skips this frame, so it owns nothing that needs dropping.
unsafe extern "C" fn start(program: &Program, runtime: &Runtime) -> c_int {
    let (argc, argv) = (program.argc, program.argv);
    // SAFETY: the addresses are those of loaded functions, and C lets them ignore their arguments.
    unsafe {
        for &destructor in program.destructors {
            at_exit(std::mem::transmute::<u64, Handler>(destructor), runtime);
        }
        for &constructor in program.constructors {
            std::mem::transmute::<u64, Main>(constructor)(argc, argv, environ);
        }
        let status = std::mem::transmute::<u64, Main>(program.main)(argc, argv, environ);
        exit(if program.returns_status { status } else { 0 }, runtime)
    }
}

/// Ends the program while its frames are still there for the handlers. It returns only where [`Runtime::run`] waits.
unsafe extern "C" fn exit(status: c_int, runtime: &Runtime) -> c_int {
    runtime.status.store(status, Relaxed);
    // SAFETY: the program is running, so it is loaded, and it asked for the process to end.
    unsafe {
        if runtime.thread.load(Relaxed) != current_thread() {
            libc::exit(status);
        }
        runtime.finalize();
        libc::fflush(null_mut());
        if runtime.process.load(Relaxed) != std::process::id() {
            libc::_exit(status);
        }
    }
    status
}

unsafe extern "C" fn at_exit(handler: Handler, runtime: &Runtime) -> c_int {
    // SAFETY: the handler is removed by `finalize` before its code goes.
    unsafe { __cxa_atexit(handler, null_mut(), runtime.handle()) }
}

type StatusHandler = unsafe extern "C" fn(c_int, *mut c_void);

unsafe extern "C" fn on_exit(handler: StatusHandler, argument: *mut c_void, runtime: &Runtime) -> c_int {
    struct Pending(StatusHandler, *mut c_void, *const Runtime);
    unsafe extern "C" fn call(pending: *mut c_void) {
        // SAFETY: this is the box made below, a handler runs once, and the runtime outlives its handlers.
        unsafe {
            let Pending(handler, argument, runtime) = *Box::from_raw(pending.cast());
            handler((*runtime).status.load(Relaxed), argument);
        }
    }
    let pending = Box::into_raw(Box::new(Pending(handler, argument, runtime)));
    // SAFETY: as for `at_exit`.
    unsafe { __cxa_atexit(call, pending.cast(), runtime.handle()) }
}

/// What code passes to `__tls_get_addr`: two entries of the global offset table.
#[repr(C)]
struct ThreadLocalIndex {
    /// The name of a variable of this process, or null for one of the module.
    host_name: *const c_char,
    offset: u64,
}

unsafe extern "C" fn thread_local_address(index: &ThreadLocalIndex, runtime: &Runtime) -> *mut u8 {
    if index.host_name.is_null() {
        let storage = runtime.thread_locals.get().expect("the module defines a thread-local variable");
        storage.block().expect("no memory for thread-local variables").wrapping_add(index.offset as usize)
    } else {
        // SAFETY: the loader stored a name that ends in a zero.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, index.host_name).cast() }
    }
}

/// Each thread's copy of the module's thread-local variables, made on first use.
pub(super) struct ThreadLocals {
    key: libc::pthread_key_t,
    /// The leading bytes of a new copy.
    template: Vec<u8>,
    size: u64,
    align: u64,
    /// They outlive their threads, since a thread's last destructor may still use them.
    blocks: Mutex<Vec<Mapping>>,
}

impl ThreadLocals {
    pub(super) fn new(template: Vec<u8>, size: u64, align: u64) -> io::Result<Self> {
        let mut key = 0;
        // SAFETY: it only writes the key.
        match unsafe { libc::pthread_key_create(&mut key, None) } {
            0 => Ok(Self { key, template, size, align, blocks: Mutex::default() }),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }

    /// The start of the calling thread's copy.
    pub(super) fn block(&self) -> io::Result<*mut u8> {
        // SAFETY: the key is alive.
        let known = unsafe { libc::pthread_getspecific(self.key) };
        if !known.is_null() {
            return Ok(known.cast());
        }
        let mut block = Mapping::new(self.size, self.align)?;
        block.write(0, &self.template);
        let start = block.at(0);
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner).push(block);
        // SAFETY: the key is alive.
        unsafe { libc::pthread_setspecific(self.key, start.cast()) };
        Ok(start)
    }
}

impl Drop for ThreadLocals {
    fn drop(&mut self) {
        // SAFETY: the key is alive, and is not used again.
        unsafe { libc::pthread_key_delete(self.key) };
    }
}
