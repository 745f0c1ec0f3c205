//! Runs the user's command on a candidate.

use crate::Error;
use crate::process::{Ending, supervise};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A command to try candidates with.
#[derive(Debug)]
pub(crate) struct Probe<'a> {
    words: &'a [OsString],
    interrupted: &'a AtomicBool,
}

impl<'a> Probe<'a> {
    /// `{}` in `words` stands for the candidate's path; without one, the path is the last argument.
    /// Setting `interrupted` ends the command, and makes [`Self::run`] fail.
    pub(crate) fn new(words: &'a [OsString], interrupted: &'a AtomicBool) -> Self {
        Self { words, interrupted }
    }

    /// Runs the command on `text`, and returns how it ended and all that it wrote.
    pub(crate) fn run(&self, text: &str, timeout: Duration) -> Result<(Ending, String), Error> {
        let program = Path::new(self.words.first().ok_or_else(|| Error::usage("there is no command to run"))?);
        let outcome = self.try_run(text, timeout).map_err(|error| Error::io("run", program, error));
        if self.interrupted.load(Ordering::Relaxed) { Err(Error::input("interrupted")) } else { outcome }
    }

    fn try_run(&self, text: &str, timeout: Duration) -> io::Result<(Ending, String)> {
        let scratch = tempfile::Builder::new().prefix("hopt-reduce-").tempdir()?;
        let (candidate, log) = (scratch.path().join("candidate.hir"), scratch.path().join("log"));
        fs::write(&candidate, text)?;
        let with_path = |word: &OsString| match word.to_str() {
            Some(word) => word.replace("{}", &candidate.to_string_lossy()).into(),
            None => word.clone(),
        };
        let mut words: Vec<OsString> = self.words.iter().map(with_path).collect();
        if words == self.words {
            words.push(candidate.into());
        }
        let output = File::create(&log)?;
        let mut command = Command::new(&words[0]);
        // Whatever the command leaves in its temporary directory, such as a reproducer, goes with the scratch.
        command.args(&words[1..]).env("TMPDIR", scratch.path());
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let (ending, _) = supervise(&mut command, timeout, self.interrupted)?;
        Ok((ending, String::from_utf8_lossy(&fs::read(&log)?).into_owned()))
    }
}
