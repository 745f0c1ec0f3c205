//! Records whole-program paths. The grammar is built while the program runs, so the trace is never stored.

use crate::{Error, Source, driver};
use hopt_interp::{Interpreter, Limits};
use hopt_ir::profile::Profile;
use hopt_ir::{Diagnostic, Module};
use hopt_passes::paths::Sequitur;
use hopt_passes::{Pipeline, Settings};
use std::ffi::OsString;
use std::io::{self, BufReader, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

/// Tells a program where to send its paths.
const VARIABLE: &str = "HOPT_TRACE";
/// In a trace, a length and that many bytes of a profile follow this word.
const PROFILE_MARK: u64 = u64::MAX;

/// Runs `program` and returns the profile of that one run, with its whole-program path.
///
/// A `.hir` or `.ll` file is interpreted. Anything else must be, or start, a program built with `hcc -fprofile-trace`.
pub(crate) fn trace(program: &Path, args: &[OsString]) -> Result<Profile, Error> {
    let mut sequitur = Sequitur::default();
    let extension = program.extension().unwrap_or_default().to_ascii_lowercase();
    let mut profile = if extension == "hir" || extension == "ll" {
        let source = Source::read(Some(program))?;
        let args = args.iter().map(|arg| arg.to_string_lossy().into_owned());
        let args: Vec<String> = [source.name().to_owned()].into_iter().chain(args).collect();
        interpret(source.parse()?, &args, &mut sequitur).map_err(|error| source.explain(error))?
    } else {
        run_native(program, args, &mut sequitur)?
    };
    profile.traces.push(sequitur.grammar());
    Ok(profile)
}

fn interpret(mut module: Module, args: &[String], sequitur: &mut Sequitur) -> Result<Profile, Error> {
    let mut pipeline = Pipeline::preparation();
    pipeline.append(Pipeline::parse("instr{profile-trace}")?);
    driver::optimize(&pipeline, &mut module, &Settings::default())?;
    let interpreter = Interpreter::new(&module).stdin(io::stdin()).stdout(io::stdout()).stderr(io::stderr());
    let mut interpreter =
        interpreter.limits(Limits::default().with_fuel(u64::MAX)).lenient(true).trace(|word| sequitur.push(word));
    interpreter.run_main(args).map_err(Diagnostic::from)?;
    Ok(hopt_passes::profile::recorded(&module, |name| interpreter.variable(name).map(<[u8]>::to_vec))?)
}

fn run_native(program: &Path, args: &[OsString], sequitur: &mut Sequitur) -> Result<Profile, Error> {
    let failed = |error| Error::io("trace", program, error);
    let (reader, writer) = io::pipe().map_err(failed)?;
    // By a name, the pipe reaches a program that a script starts, and no other program inherits it.
    let pipe = format!("/proc/{}/fd/{}", std::process::id(), writer.as_raw_fd());
    let mut child = Command::new(program).args(args).env(VARIABLE, pipe).spawn().map_err(failed)?;
    let waiter = std::thread::spawn(move || (child.wait(), drop(writer)).0);
    let profiles = read_stream(BufReader::with_capacity(1 << 16, reader), sequitur);
    let status = waiter.join().expect("waiting does not panic").map_err(failed)?;
    match profiles.map_err(failed)? {
        profiles if profiles.is_empty() => {
            let error = Error::input(format_args!("{} sent no whole trace ({status})", program.display()));
            Err(error.with_note("it must be built with `hcc -fprofile-trace`, and call `exit` or return from `main`"))
        }
        profiles => Ok(Profile::sum(profiles)),
    }
}

/// Gives `sequitur` the paths, and returns the profile of each object.
fn read_stream(mut stream: impl Read, sequitur: &mut Sequitur) -> io::Result<Vec<Profile>> {
    let mut profiles = Vec::new();
    while let Some(word) = read_word(&mut stream)? {
        if word != PROFILE_MARK {
            sequitur.push(word);
            continue;
        }
        let (length, mut bytes) = (read_word(&mut stream)?.unwrap_or(0), Vec::new());
        stream.by_ref().take(length).read_to_end(&mut bytes)?;
        profiles.push(Profile::from_run(&bytes, &[]).map_err(io::Error::other)?);
    }
    Ok(profiles)
}

fn read_word(stream: &mut impl Read) -> io::Result<Option<u64>> {
    let mut bytes = [0; 8];
    match stream.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        outcome => outcome.map(|()| Some(u64::from_le_bytes(bytes))),
    }
}
