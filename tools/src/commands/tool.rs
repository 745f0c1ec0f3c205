//! What the `main` of every tool has in common. Unlike the rest of the library, this prints and sets up the process.

use crate::Error;
use std::fmt::Display;
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Only the pages that are used cost anything. A program under the JIT runs on such a stack too.
const STACK_BYTES: usize = 256 << 20;
pub(crate) const WORKER_STACK_BYTES: usize = 64 << 20;

/// Where the first panic was.
static PANIC_PLACE: OnceLock<String> = OnceLock::new();

/// Runs the work of the tool called `name`, reports how it failed, and gives its exit status.
pub(crate) fn run(name: &str, work: impl FnOnce() -> Result<u8, Error> + Send) -> ExitCode {
    let show_backtrace = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANIC_PLACE.get_or_init(|| panic.location().map(ToString::to_string).unwrap_or_default());
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|setting| setting != "0") {
            show_backtrace(panic);
        }
    }));
    let outcome = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::input(format_args!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| Err(Error::internal(crate::driver::crash::panic_message(&*panic))))
    });
    ExitCode::from(outcome.unwrap_or_else(|mut error| {
        if let Some(place) = PANIC_PLACE.get() {
            error =
                error.with_note(format_args!("this is a bug in {name}, at {place}; RUST_BACKTRACE=1 shows the calls"));
        }
        if error.position().is_some() {
            say(&error)
        } else {
            say(format_args!("{name}: {error}"))
        }
        error.status()
    }))
}

/// Starts the threads that optimize and compile: `jobs` of them, or one for each core. Later calls change nothing.
pub(crate) fn start_threads(jobs: Option<NonZeroUsize>) {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(jobs.map_or(0, NonZeroUsize::get));
    // It fails only if there is a pool already, or if no thread can be had, which rayon reports on first use.
    let _ = builder.stack_size(WORKER_STACK_BYTES).build_global();
}

/// Makes the signals that would end the process set a flag instead.
///
/// That is for tools whose children have process groups of their own, which the terminal's signals do not reach.
pub(crate) fn catch_interrupts() -> &'static AtomicBool {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note_interrupt(_signal: libc::c_int) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note_interrupt as *const () as libc::sighandler_t) };
    }
    &INTERRUPTED
}

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub(crate) fn say(message: impl Display) {
    super::progress::aside(|| drop(std::io::stderr().write_all(format!("{message}\n").as_bytes())));
}
