//! The programs that hcc runs: Clang to parse, and the system's compiler driver to assemble and link.

use crate::Error;
use crate::commands::terminal::{Color, is_output_closed};
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

/// The versions of Clang whose output is tested. A later one is used if there is no other.
const TESTED_CLANGS: RangeInclusive<u32> = 19..=22;
const LATER_CLANGS: RangeInclusive<u32> = 23..=30;
/// Clang catches SIGPIPE, and exits with this status.
const CLANG_CLOSED_PIPE: i32 = 74;
const HOW_TO_INSTALL: &str = "install one (`apt install clang-19` on Debian and Ubuntu, `dnf install clang` on \
    Fedora), or set HCC_CLANG to its path";

/// The Clang that `HCC_CLANG` names, or else the best that is installed.
pub(super) fn find_clang() -> Result<PathBuf, Error> {
    let oldest = *TESTED_CLANGS.start();
    if let Some(name) = std::env::var_os("HCC_CLANG").filter(|name| !name.is_empty()) {
        let problem = match locate(&name).map(|path| (clang_version(&path), path)) {
            Some((Some(version), path)) if version >= oldest => return Ok(path),
            Some(_) => format!("is not Clang {oldest} or later"),
            None => "cannot be found".into(),
        };
        return Err(Error::input(format!("HCC_CLANG is `{}`, which {problem}; {HOW_TO_INSTALL}", name.display())));
    }
    let numbered = |version| locate(format!("clang-{version}").as_ref());
    let plain = || locate("clang".as_ref()).filter(|path| clang_version(path) >= Some(oldest));
    let found = TESTED_CLANGS.rev().find_map(numbered).or_else(plain).or_else(|| { LATER_CLANGS }.find_map(numbered));
    found.ok_or_else(|| Error::input(format!("hcc needs Clang {oldest} or later to parse C; {HOW_TO_INSTALL}")))
}

/// Starting Clang takes as long as compiling a small file, so a version in its name is believed.
fn clang_version(path: &Path) -> Option<u32> {
    let named = || path.file_name()?.to_str()?.strip_prefix("clang-")?.parse().ok();
    named().or_else(|| {
        let banner = Command::new(path).arg("--version").stdin(Stdio::null()).output().ok()?.stdout;
        String::from_utf8_lossy(&banner).split_once("clang version ")?.1.split('.').next()?.parse().ok()
    })
}

/// The compiler driver that `HCC_LINKER` names, or else the system's.
pub(crate) fn find_linker() -> Result<PathBuf, Error> {
    if let Some(name) = std::env::var_os("HCC_LINKER").filter(|name| !name.is_empty()) {
        return locate(&name)
            .ok_or_else(|| Error::input(format!("HCC_LINKER is `{}`, which cannot be found", name.display())));
    }
    let found = ["cc", "gcc"].into_iter().find_map(|name| locate(name.as_ref())).or_else(|| find_clang().ok());
    found.ok_or_else(|| Error::input("hcc needs `cc` to link; install gcc, or set HCC_LINKER to a compiler driver"))
}

/// Searches as the shell does, but passes over hcc itself, which may be installed as `cc`.
fn locate(name: &OsStr) -> Option<PathBuf> {
    let ourselves = std::env::current_exe().ok();
    let is_usable = |path: &PathBuf| {
        let is_executable = path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        is_executable && path.canonicalize().ok() != ourselves
    };
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_usable);
    }
    let directories = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    std::env::split_paths(&directories).map(|directory| directory.join(name)).find(is_usable)
}

/// Runs `command` on our own streams.
pub(super) fn run(command: &mut Command, verbose: bool) -> Result<(), Error> {
    announce(command, verbose);
    if !Color::Auto.is_on() {
        // GCC does not know NO_COLOR.
        command.env("GCC_COLORS", "");
    }
    let status = command.status().map_err(|error| Error::io("run", command.get_program().as_ref(), error))?;
    // A reader that has closed its pipe has all that it wants.
    if (status.signal() == Some(libc::SIGPIPE) || status.code() == Some(CLANG_CLOSED_PIPE)) && is_output_closed() {
        return Ok(());
    }
    check(command, status)
}

/// Runs `command`, and returns what it prints. Its messages go to `log`.
pub(super) fn capture(command: &mut Command, verbose: bool, log: &mut String) -> Result<Vec<u8>, Error> {
    announce(command, verbose);
    let finished = command.stdin(Stdio::inherit()).output();
    let Output { status, stdout, stderr } =
        finished.map_err(|error| Error::io("run", command.get_program().as_ref(), error))?;
    log.push_str(&String::from_utf8_lossy(&stderr));
    check(command, status).map(|()| stdout)
}

fn announce(command: &Command, verbose: bool) {
    if verbose {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        crate::commands::tool::say(words.map(|word| format!(" {word:?}")).collect::<String>());
    }
}

fn check(command: &Command, status: ExitStatus) -> Result<(), Error> {
    let failed = || Error::input(format!("`{}` ended with {status}", command.get_program().display()));
    if status.success() { Ok(()) } else { Err(failed()) }
}
