//! What the standard streams lead to.

use std::io::{self, IsTerminal};

/// When to use colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Color {
    /// On a terminal, unless NO_COLOR is set
    #[default]
    Auto,
    /// In pipes and files too
    Always,
    /// Nowhere
    Never,
}

impl Color {
    /// Whether standard error gets colours. The variables are those that clap follows for help and usage errors.
    pub(crate) fn is_on(self) -> bool {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        match self {
            Self::Auto => !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || is_capable()),
            _ => self == Self::Always,
        }
    }
}

/// Whether standard error is a terminal that understands escape sequences.
pub(super) fn is_capable() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

/// Whether a shell has given the terminal of standard error to another job.
pub(super) fn is_in_background() -> bool {
    // SAFETY: neither call touches memory.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    foreground > 0 && foreground != own
}

/// Whether standard output is a pipe that nobody reads any more.
pub(crate) fn is_output_closed() -> bool {
    let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, as the count says.
    unsafe { libc::poll(&mut output, 1, 0) == 1 && output.revents & libc::POLLERR != 0 }
}
