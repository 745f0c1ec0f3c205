//! Runs programs that may crash or never end.

use std::fmt::{self, Display};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How soon an interrupt is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// By itself, or by a signal.
    Exited(ExitStatus),
    /// It was still running when its time was up.
    TimedOut,
}

impl Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::TimedOut => f.write_str("a timeout"),
        }
    }
}

/// Runs `command` until it ends, its time is up or `interrupted` is set, and says how long that took.
///
/// It gets a process group of its own, of which nothing is left afterwards.
pub(crate) fn supervise(
    command: &mut Command,
    timeout: Duration,
    interrupted: &AtomicBool,
) -> io::Result<(Ending, Duration)> {
    let start = Instant::now();
    let mut child = command.process_group(0).spawn()?;
    let (id, (sender, receiver)) = (child.id(), mpsc::channel());
    let took = std::thread::scope(|scope| {
        scope.spawn(move || {
            await_end(id);
            sender.send(start.elapsed())
        });
        let mut took = None;
        while took.is_none() && start.elapsed() < timeout && !interrupted.load(Ordering::Relaxed) {
            took = receiver.recv_timeout(POLL_INTERVAL).ok();
        }
        // SAFETY: no memory is involved. The child has not been reaped, so its group is still the one made for it.
        unsafe { libc::killpg(id as libc::pid_t, libc::SIGKILL) };
        // It may have left that group.
        child.kill().map(|()| took)
    })?;
    let status = child.wait()?;
    Ok(took.map_or((Ending::TimedOut, start.elapsed()), |took| (Ending::Exited(status), took)))
}

/// Blocks until the child has ended, without reaping it.
fn await_end(id: u32) {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `info` has room for what is written, and is never read.
    while unsafe { libc::waitid(libc::P_PID, id, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}
