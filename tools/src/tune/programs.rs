//! The bench of `hopt --tune`. Every build and every run is a process of its own, so that none can take the search down.

use super::{Bench, Event, Fault, Tuning};
use crate::Error;
use crate::commands::tool;
use crate::process::{Ending, supervise};
use indicatif::ProgressBar;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How many times as long as the original a candidate may take, to build and to run.
const SLACK: u32 = 10;
const MIN_TIMEOUT: Duration = Duration::from_secs(5);

/// How to make a program.
pub(super) enum Builder {
    /// This `hopt` makes an object, and this compiler driver links it.
    Module { hopt: PathBuf, linker: PathBuf },
    /// This `hcc` does both.
    C { hcc: PathBuf },
}

/// How to build and run the candidates.
pub(super) struct Recipe<'a> {
    pub(super) builder: Builder,
    /// The source, and the options that all candidates share.
    pub(super) options: Vec<OsString>,
    /// More for the command that links.
    pub(super) with: &'a [OsString],
    pub(super) args: &'a [OsString],
    pub(super) input: Option<&'a Path>,
    pub(super) timeout: Option<Duration>,
    /// No build or run of the original may take longer.
    pub(super) budget: Duration,
}

/// What the first run did.
struct Reference {
    status: ExitStatus,
    output: u64,
    took: Duration,
}

pub(super) struct Programs<'a> {
    recipe: Recipe<'a>,
    scratch: &'a Path,
    progress: &'a ProgressBar,
    interrupted: &'a AtomicBool,
    start: Instant,
    build_timeout: Duration,
    /// The programs so far, by the hash of their code.
    built: HashMap<u64, usize>,
    reference: Option<Reference>,
}

impl<'a> Programs<'a> {
    pub(super) fn new(recipe: Recipe<'a>, scratch: &'a Path, progress: &'a ProgressBar, stop: &'a AtomicBool) -> Self {
        let (start, build_timeout, built) = (Instant::now(), recipe.budget, HashMap::new());
        Self { recipe, scratch, progress, interrupted: stop, start, build_timeout, built, reference: None }
    }

    /// Builds the program without changes. Returns it with the remarks of the passes, as JSON among other messages.
    pub(super) fn build_original(&mut self) -> Result<(usize, String), Error> {
        let (log, record) = (self.scratch.join("compile.log"), self.scratch.join("remarks"));
        let (option, remarks) = match self.recipe.builder {
            Builder::Module { .. } => ("--remarks=json".into(), log),
            Builder::C { .. } => (joined("-fsave-optimization-record=", &record), record),
        };
        let built = self.build_with(&Tuning::default(), Some(option));
        let program = built.map_err(|fault| Error::input(format_args!("the program {fault}")))?;
        self.build_timeout = MIN_TIMEOUT.max(SLACK * self.start.elapsed());
        Ok((program, read_text(&remarks)))
    }

    fn build_with(&mut self, tuning: &Tuning, option: Option<OsString>) -> Result<usize, Fault> {
        let unbuilt = |error: io::Error| Fault::Unbuilt(error.to_string());
        let [file, object] = ["candidate.tuning", "candidate.o"].map(|name| self.scratch.join(name));
        let (number, program) = (self.built.len(), self.path_of(self.built.len()));
        fs::write(&file, tuning.to_string()).map_err(unbuilt)?;
        let (compiler, reads_tuning, last, code) = match &self.recipe.builder {
            Builder::Module { hopt, .. } => (hopt, "--tuning=", &["--emit=obj".into()][..], &object),
            Builder::C { hcc } => (hcc, "-ftuning=", self.recipe.with, &program),
        };
        let mut compile = Command::new(compiler);
        compile.args(&self.recipe.options).arg(joined(reads_tuning, &file)).args(option).args(last);
        self.step(compile.arg("-o").arg(code), "compile.log")?;
        let hash = hash_of(code).map_err(unbuilt)?;
        if let Some(&known) = self.built.get(&hash) {
            return Ok(known);
        }
        if let Builder::Module { linker, .. } = &self.recipe.builder {
            let mut link = Command::new(linker);
            self.step(link.arg(&object).args(self.recipe.with).args(["-lm", "-o"]).arg(&program), "link.log")?;
        }
        self.built.insert(hash, number);
        Ok(number)
    }

    fn path_of(&self, program: usize) -> PathBuf {
        // Names of one length leave the stack aligned alike.
        self.scratch.join(format!("program-{program:06}"))
    }

    /// Runs one command of a build.
    fn step(&self, command: &mut Command, log: &str) -> Result<(), Fault> {
        let (log, name) = (self.scratch.join(log), command.get_program().display().to_string());
        let ended = File::create(&log).and_then(|messages| {
            command.env("TMPDIR", self.scratch).stdin(Stdio::null()).stdout(Stdio::null()).stderr(messages);
            supervise(command, self.build_timeout, self.interrupted)
        });
        self.check_interrupt()?;
        match ended.map_err(|error| Fault::Unbuilt(format!("cannot run {name}: {error}")))?.0 {
            Ending::Exited(status) if status.success() => Ok(()),
            ending => {
                let log = read_text(&log);
                let messages = log.lines().filter(|line| !line.starts_with("{\""));
                let heading = format!("{name} ended with {ending}");
                Err(Fault::Unbuilt(messages.fold(heading, |text, line| text + "\n  " + line)))
            }
        }
    }

    /// Returns how the program ended, its time, and a hash of its output.
    fn execute(&self, program: usize, timeout: Duration) -> io::Result<(Ending, Duration, u64)> {
        let output = self.scratch.join("output");
        let input = self.recipe.input.map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let mut command = Command::new(self.path_of(program));
        command.arg0("program").args(self.recipe.args);
        command.stdin(input).stdout(File::create(&output)?).stderr(Stdio::null());
        let (ending, took) = supervise(&mut command, timeout, self.interrupted)?;
        Ok((ending, took, if ending == Ending::TimedOut { 0 } else { hash_of(&output)? }))
    }

    fn check_interrupt(&self) -> Result<(), Fault> {
        self.progress.set_position(self.now().as_millis() as u64);
        if self.interrupted.load(Ordering::Relaxed) { Err(Fault::Interrupted) } else { Ok(()) }
    }
}

impl Bench for Programs<'_> {
    type Program = usize;

    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn build(&mut self, tuning: &Tuning) -> Result<usize, Fault> {
        self.build_with(tuning, None)
    }

    fn run(&mut self, &program: &usize) -> Result<Duration, Fault> {
        let usual = self.reference.as_ref().map(|first| MIN_TIMEOUT.max(SLACK * first.took));
        let timeout = self.recipe.timeout.or(usual).unwrap_or(self.recipe.budget);
        let ended = self.execute(program, timeout);
        self.check_interrupt()?;
        let (ending, took, output) = ended.map_err(|error| Fault::Crashed(format!("it cannot be run: {error}")))?;
        let Ending::Exited(status) = ending else { return Err(Fault::Hung(timeout)) };
        if status.code().is_none() {
            return Err(Fault::Crashed(status.to_string()));
        }
        let first = self.reference.get_or_insert(Reference { status, output, took });
        if (first.status, first.output) == (status, output) { Ok(took) } else { Err(Fault::WrongOutput) }
    }

    fn observe(&mut self, event: Event<'_>) {
        let line = match event {
            Event::Trying(change) => return self.progress.set_message(change.to_string()),
            Event::Confirming => return self.progress.set_message("the best against the original"),
            Event::Accepted(change, race) => {
                format!("`{change}` saves {:.1}%, with noise of {:.1}%", 100.0 * race.gain(), 100.0 * race.noise())
            }
            Event::Failed(tuning, fault) => {
                let changes: Vec<String> = tuning.changes.iter().map(|change| format!("`{change}`")).collect();
                format!("warning: with {}, the program {fault}", changes.join(" and "))
            }
        };
        self.progress.suspend(|| tool::say(format_args!("hopt: {line}")));
    }
}

/// An option with a path as its value.
pub(super) fn joined(option: &str, path: &Path) -> OsString {
    OsString::from_iter([option.as_ref(), path.as_os_str()])
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn hash_of(path: &Path) -> io::Result<u64> {
    let (mut reader, mut hasher) = (BufReader::new(File::open(path)?), DefaultHasher::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.write(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(hasher.finish())
}
