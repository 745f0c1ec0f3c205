//! Runs a module as machine code, in a child process, so that a crash or a hang is a finding like any other.

use super::case::{Behaviour, Failure, Stage};
use hopt_codegen_x86::{Jit, Options, emit_object};
use hopt_ir::{Level, Module, Target};
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The processor time after which a program counts as hung. A generated one takes microseconds.
const TIME_LIMIT: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 200_000 };

/// Compiles `module` with the allocation checker on, and runs it if this machine `can_run` that level.
pub(super) fn run(module: &Module, level: Level, can_run: bool) -> Result<Option<Behaviour>, Failure> {
    let mut options = Options::new(Target::new(level));
    options.check_allocation = true;
    let compile = || match can_run {
        true => Jit::with_symbols(module, &options, stand_in).map(Some),
        false => emit_object(module, &options).map(|_| None),
    };
    let compiled = catch_unwind(AssertUnwindSafe(compile)).map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Failure::new(Stage::Compilation, format!("panic: {}", message.unwrap_or("no message")))
    })?;
    let Some(jit) = compiled.map_err(|error| Failure::new(Stage::Compilation, error))? else { return Ok(None) };
    let main = jit.address("main").ok_or_else(|| Failure::new(Stage::Input, "there is no @main"))?;
    let (status, output) = run_in_child(main).map_err(|error| Failure::new(Stage::Input, error))?;
    match libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)) {
        None => Ok(Some(Behaviour { status: libc::WEXITSTATUS(status) as u8, output })),
        Some(libc::SIGPROF) => Err(Failure::new(Stage::Native, "the program does not end")),
        Some(signal) => Err(Failure::new(Stage::Native, format!("the program is killed by signal {signal}"))),
    }
}

/// The child must not run the exit handlers of its parent. Nor does it start threads, whose spinning would count
/// against its time: the members of a team run in turn.
fn stand_in(name: &str) -> Option<*const u8> {
    static TEAM_SIZE: AtomicI32 = AtomicI32::new(1);
    static MEMBER: AtomicI32 = AtomicI32::new(0);
    extern "C" fn parallel(function: extern "C" fn(*mut u8), data: *mut u8, threads: i32) {
        for member in (0..threads).rev() {
            // The member before may have started a team of its own.
            TEAM_SIZE.store(threads, Relaxed);
            MEMBER.store(member, Relaxed);
            function(data);
        }
    }
    extern "C" fn three() -> i32 {
        3
    }
    extern "C" fn team_size() -> i32 {
        TEAM_SIZE.load(Relaxed)
    }
    extern "C" fn member() -> i32 {
        MEMBER.load(Relaxed)
    }
    Some(match name {
        "exit" => libc::_exit as *const u8,
        "GOMP_parallel" => parallel as *const u8,
        "omp_get_max_threads" | "GOMP_atomic_start" | "GOMP_atomic_end" => three as *const u8,
        "omp_get_num_threads" => team_size as *const u8,
        "omp_get_thread_num" => member as *const u8,
        _ => return None,
    })
}

/// The wait status and the output of a process that calls `main`.
fn run_in_child(main: *mut u8) -> io::Result<(i32, Vec<u8>)> {
    // Another thread's child would hold a pipe open, so the output goes to a file.
    let (mut file, mut status, mut output) = (tempfile::tempfile()?, 0, Vec::new());
    let timer = libc::itimerval { it_interval: TIME_LIMIT, it_value: TIME_LIMIT };
    // SAFETY: the child makes only system calls, and runs a program that takes no locks, so it does not
    // depend on the threads that it lacks. Whatever wrong code does to memory, it does to the child's.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::dup2(file.as_raw_fd(), libc::STDOUT_FILENO);
                libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut());
                libc::_exit(std::mem::transmute::<*mut u8, extern "C" fn() -> i32>(main)());
            }
            child if libc::waitpid(child, &mut status, 0) != child => return Err(io::Error::last_os_error()),
            _ => {}
        }
    }
    file.rewind()?;
    file.take(64 << 20).read_to_end(&mut output)?;
    Ok((status, output))
}
