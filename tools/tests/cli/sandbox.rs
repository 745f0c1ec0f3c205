//! Runs the tools in a scratch directory.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(crate) const HOPT: &str = env!("CARGO_BIN_EXE_hopt");
pub(crate) const HRUN: &str = env!("CARGO_BIN_EXE_hrun");
pub(crate) const REDUCE: &str = env!("CARGO_BIN_EXE_hopt-reduce");

pub(crate) struct Sandbox(tempfile::TempDir);

/// How a tool ended. A signal fails the test.
#[derive(Debug, PartialEq)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// Checks that the run failed with `status`, printed no result, and said all of `words`.
    #[track_caller]
    pub(crate) fn failure(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (status, ""), "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no `{word}` in:\n{}", self.stderr));
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
    }
}

impl Sandbox {
    pub(crate) fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write(name, contents);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn file_count(&self) -> usize {
        fs::read_dir(self.0.path()).unwrap().count()
    }

    pub(crate) fn command(&self, tool: &str, args: &[&str]) -> Command {
        let mut command = Command::new(tool);
        command.args(args).current_dir(self.0.path()).env("TMPDIR", self.0.path()).stdin(Stdio::null());
        command
    }

    pub(crate) fn run(&self, tool: &str, args: &[&str]) -> Ran {
        finish(&mut self.command(tool, args))
    }

    /// Runs `tool` with the file `input` on its standard input.
    pub(crate) fn feed(&self, input: &str, tool: &str, args: &[&str]) -> Ran {
        finish(self.command(tool, args).stdin(fs::File::open(self.path(input)).unwrap()))
    }
}

fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let status = output.status.code().unwrap_or_else(|| panic!("{command:?} ended with {}\n{stderr}", output.status));
    Ran { status, stdout, stderr }
}
