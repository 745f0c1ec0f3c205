//! hcc, and LLVM text in both directions.

mod assembly;
mod driver;
mod errors;
mod frames;
mod interpreter;
mod language;
mod linking;
mod lto;
mod outlined;
mod rust;

use crate::sandbox::HOPT;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const HCC: &str = env!("CARGO_BIN_EXE_hcc");

/// A scratch directory to build in.
struct Project(tempfile::TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
            fs::write(project.path(name), text).unwrap();
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in the directory, sorted.
    fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `arguments` are split at spaces.
    fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn hcc(&self, arguments: &str) -> String {
        succeeds(&mut self.command(HCC, arguments))
    }

    #[track_caller]
    fn run(&self, program: &str) -> String {
        succeeds(&mut self.command(self.path(program), ""))
    }
}

/// Returns the standard output.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?} ended with {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Checks the exit status, and returns the messages.
#[track_caller]
fn messages(command: &mut Command, expected_status: i32) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(expected_status), "{command:?}\n{stderr}");
    stderr
}
