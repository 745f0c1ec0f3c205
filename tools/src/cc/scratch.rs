//! Temporary directories that go away even when hcc is interrupted.

use crate::Error;
use std::io::Read;
use std::os::fd::IntoRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, Once, PoisonError};

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
/// The pipe through which a signal handler wakes the thread that cleans up.
static ALARM: AtomicI32 = AtomicI32::new(-1);

pub(super) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(super) fn new_in(parent: &Path) -> std::io::Result<Self> {
        static WATCH: Once = Once::new();
        WATCH.call_once(watch_signals);
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = tempfile::Builder::new().prefix(".hcc-").tempdir_in(parent)?;
        live.push(directory.path().into());
        Ok(Self(directory))
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }
}

/// Lets `write` fill a file of the same name elsewhere, which then takes the place of `output`.
pub(super) fn replace(output: &Path, write: impl FnOnce(&Path) -> Result<(), Error>) -> Result<(), Error> {
    let is_special = output == Path::new("-") || output.symlink_metadata().is_ok_and(|file| !file.is_file());
    let (Some(parent), Some(name), false) = (output.parent(), output.file_name(), is_special) else {
        return write(output);
    };
    let failed = |error| Error::io("write", output, error);
    let scratch = Scratch::new_in(&Path::new(".").join(parent)).map_err(failed)?;
    let draft = scratch.path().join(name);
    write(&draft)?;
    // Asked only for its version, a linker succeeds and writes nothing.
    if draft.exists() { std::fs::rename(draft, output).map_err(failed) } else { Ok(()) }
}

extern "C" fn on_signal(signal: libc::c_int) {
    // SAFETY: `write` may be called in a signal handler, and reads one byte of a live local.
    unsafe { libc::write(ALARM.load(Ordering::Relaxed), [signal as u8].as_ptr().cast(), 1) };
}

fn watch_signals() {
    let Ok((mut reader, writer)) = std::io::pipe() else { return };
    ALARM.store(writer.into_raw_fd(), Ordering::Relaxed);
    std::thread::spawn(move || {
        let mut signal = [0];
        if reader.read_exact(&mut signal).is_ok() {
            // The lock is held to the end, so that no directory is made after this.
            let live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
            live.iter().for_each(|directory| drop(std::fs::remove_dir_all(directory)));
            // SAFETY: this restores the default action and ends the process by it, as the parent expects.
            unsafe {
                libc::signal(signal[0].into(), libc::SIG_DFL);
                libc::raise(signal[0].into());
            }
        }
    });
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only writes to a pipe. A signal that the parent ignores stays ignored.
        unsafe {
            if libc::signal(signal, on_signal as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}
