//! Colours, progress and closed pipes.

use super::{HCC, HPROF, sandbox, words};
use crate::sandbox::{HOPT, HRUN, REDUCE, Sandbox};
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};

const ESCAPE: char = '\x1b';
const ERASE_LINE: &str = "\x1b[2K";
const ENDLESS: &str = "func @main() -> i32 {\n  jump ^again\n^again:\n  jump ^again\n}\n";

/// A tool whose standard error is a terminal.
struct Session {
    process: Child,
    screen: File,
    shown: Vec<u8>,
}

impl Session {
    fn start(mut command: Command, variables: &[(&str, &str)]) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: the first two pointers are to integers, and the others may be null.
        assert_eq!(unsafe { libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()) }, 0);
        // SAFETY: the descriptors are open, and nothing else owns them. Their copies close on `exec`.
        let [screen, stderr] = [ours, theirs].map(|end| unsafe { File::from_raw_fd(end) }.try_clone().unwrap());
        for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "GCC_COLORS", "MAKEFLAGS"] {
            command.env_remove(name);
        }
        command.env("TERM", "xterm").envs(variables.iter().copied());
        Self { process: command.stdout(Stdio::null()).stderr(stderr).spawn().unwrap(), screen, shown: Vec::new() }
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        while !String::from_utf8_lossy(&self.shown).contains(text) {
            let mut bytes = [0; 4096];
            let length = self.screen.read(&mut bytes).unwrap_or(0);
            assert!(length > 0, "no `{text}` in {:?}", String::from_utf8_lossy(&self.shown));
            self.shown.extend(&bytes[..length]);
        }
    }

    /// All that the tool has shown when it ends.
    fn finish(mut self) -> String {
        // The end of a terminal reads as an error.
        let _ = self.screen.read_to_end(&mut self.shown);
        self.process.wait().unwrap();
        String::from_utf8_lossy(&self.shown).into()
    }
}

/// Whether `text` sets a colour or a style, as opposed to moving the cursor.
fn has_color(text: &str) -> bool {
    let parameters = |character: char| character.is_ascii_digit() || "[;".contains(character);
    text.split(ESCAPE).skip(1).any(|sequence| sequence.trim_start_matches(parameters).starts_with('m'))
}

#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    let sandbox = sandbox();
    sandbox.write("bad.c", "int x = ;\n");
    for (tool, arguments) in [
        (HOPT, "a.hir --passes=dce --print-changed"),
        (HOPT, "--wrong"),
        (HRUN, "a.hir --passes=dce --print-changed"),
        (HPROF, "wrong"),
        (REDUCE, "--wrong"),
        (HCC, "-c a.c -O1 --print-changed"),
        (HCC, "-c bad.c"),
        (HCC, "-fsyntax-only bad.c"),
        (HCC, "a.c -fuse-ld=none"),
    ] {
        let shown = |variables| Session::start(sandbox.command(tool, &words(arguments)), variables).finish();
        let (colored, plain) = (shown(&[("NO_COLOR", "")]), shown(&[("NO_COLOR", "1")]));
        assert!(has_color(&colored) && !plain.is_empty() && !has_color(&plain), "{arguments}: {colored:?}, {plain:?}");
    }
}

#[test]
fn the_option_overrides_the_terminal() {
    let (sandbox, arguments) = (sandbox(), "a.hir --passes=dce --print-changed");
    let forced = sandbox.run(HOPT, &words(&format!("{arguments} --color=always"))).stderr;
    assert!(forced.contains("\x1b[31m-  %unused = mul %n, 99\x1b[0m\n"), "{forced:?}");
    let never = sandbox.command(HOPT, &words(&format!("{arguments} --color=never")));
    assert!(!has_color(&Session::start(never, &[]).finish()));
}

#[test]
fn long_work_says_what_it_is() {
    let sandbox = Sandbox::with("a.hir", ENDLESS);
    let mut session = Session::start(sandbox.command(HOPT, &words("a.hir --train=")), &[("NO_COLOR", "1")]);
    session.wait_for("training on `@main`");
    session.process.kill().unwrap();
    assert!(!has_color(&session.finish()));
}

#[test]
fn progress_is_erased_when_the_work_ends() {
    let sandbox = Sandbox::with("a.hir", ENDLESS);
    let command = ["a.hir", "--", "sh", "-c", "until [ -e go ] || [ ! -e a.hir ]; do sleep 0.05; done; exit 1"];
    let mut session = Session::start(sandbox.command(REDUCE, &command), &[]);
    session.wait_for("running the command");
    sandbox.write("go", "");
    let shown = session.finish();
    assert!(shown.rsplit(ERASE_LINE).next().unwrap().starts_with("hopt-reduce: "), "{shown:?}");
}

#[test]
fn every_tool_is_quiet_when_its_pipe_is_closed() {
    let sandbox = sandbox();
    let talk = "global @text constant = \"y\\0\"\nfunc @puts(ptr) -> i32\n";
    sandbox.write("yes.hir", talk.to_owned() + &ENDLESS.replace(":\n", ":\n  call @puts(@text)\n"));
    sandbox.run(HRUN, &words("a.hir --profile-out=a.hprof")).success();
    sandbox.run(HCC, &words("yes.hir -fprofile-trace -o yes")).success();
    let by_signal = 128 + libc::SIGPIPE;
    for (tool, arguments, expected) in [
        (HOPT, "a.hir", 0),
        (HOPT, "--help", 0),
        (HOPT, "--completions=zsh", 0),
        (HRUN, "--help", 0),
        (HRUN, "yes.hir", by_signal),
        (HRUN, "yes.hir --engine=jit", by_signal),
        (HPROF, "show a.hprof", 0),
        (HPROF, "trace -o b.hprof yes.hir", by_signal),
        (HPROF, "trace -o b.hprof ./yes", by_signal),
        (REDUCE, "yes.hir -- false", 0),
        (HCC, "--help", 0),
        (HCC, "-S -o - a.c", 0),
        (HCC, "-E a.c", 0),
        (HCC, "-dumpmachine", 0),
    ] {
        let output = sandbox.command(tool, &words(arguments)).stdout(closed_pipe()).output().unwrap();
        let status = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
        let stderr = String::from_utf8_lossy(&output.stderr);
        let complaints: Vec<&str> = stderr.lines().filter(|line| !line.contains("lines became")).collect();
        assert_eq!((status, complaints), (Some(expected), vec![]), "{tool} {arguments}");
    }
    let mut reporting = sandbox.command(HOPT, &words("a.hir -O2 --print-changed --remarks -o b.hir"));
    assert!(reporting.stderr(closed_pipe()).status().unwrap().success() && sandbox.path("b.hir").exists());
}

/// A pipe without a reader. A process that another test is starting may hold a copy of that for a moment.
fn closed_pipe() -> std::io::PipeWriter {
    let (_, mut writer) = std::io::pipe().unwrap();
    while std::io::Write::write(&mut writer, b".").is_ok() {}
    writer
}
