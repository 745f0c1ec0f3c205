//! A line on the terminal that says what a tool is busy with, once that has taken a while.

use super::terminal;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Quicker work shows nothing.
const DELAY: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(120);

/// The line, while there is work.
static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn line() -> MutexGuard<'static, Option<ProgressBar>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and shows `activity` meanwhile. The work may print only by [`super::tool::say`] and [`crate::output::write`].
pub(crate) fn during<T>(activity: impl Display, work: impl FnOnce() -> T) -> T {
    if !terminal::is_capable() || is_one_of_many() || line().is_some() {
        return work();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::hidden().with_style(style.tick_chars("-\\|/ "));
    *line() = Some(bar.clone());
    now(activity);
    std::thread::scope(|scope| {
        // The channel closes when the work ends, even by a panic.
        let (_working, end) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut pause = DELAY;
            while end.recv_timeout(std::mem::replace(&mut pause, TICK)) == Err(RecvTimeoutError::Timeout) {
                match (terminal::is_in_background(), bar.is_hidden()) {
                    (true, false) => bar.set_draw_target(ProgressDrawTarget::hidden()),
                    (false, true) => bar.set_draw_target(ProgressDrawTarget::stderr()),
                    _ => bar.tick(),
                }
            }
            line().take().inspect(|bar| bar.finish_and_clear());
        });
        work()
    })
}

/// The jobs of a parallel `make` share a terminal, and would draw over each other.
fn is_one_of_many() -> bool {
    let flags = std::env::var("MAKEFLAGS").unwrap_or_default();
    flags.split(' ').any(|flag| flag.starts_with("-j") && flag != "-j1")
}

/// Says that the work has moved on to `activity`.
pub(crate) fn now(activity: impl Display) {
    line().iter().for_each(|bar| bar.set_message(activity.to_string().replace(char::is_control, " ")));
}

/// Takes the line away while `print` writes to the terminal.
pub(crate) fn aside<T>(print: impl FnOnce() -> T) -> T {
    let bar = line().clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
