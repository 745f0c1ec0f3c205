//! `hrun`: runs a module's `@main` in the interpreter or the JIT.

use super::cli::PassOptions;
use super::completions::run_tool;
use super::execute;
use super::progress;
use crate::profile::FeedbackOptions;
use crate::{Error, Source, output};
use clap::{CommandFactory, Parser, ValueEnum};
use hopt_interp::Limits;
use hopt_passes::PASSES;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  hrun loop.hir -- train                 interpret @main with the argument `train`
  hrun loop.hir --profile-out=run.hprof  record a profile for `hopt --profile` and `hprof`
  hrun --engine=jit -O2 program.ll       optimize, compile and run it

Exit status: the program's own; otherwise 1 bad input or undefined behaviour, 2 bad usage, 70 a bug in hopt.";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Engine {
    /// The reference semantics, which reports undefined behaviour with its place
    Interp,
    /// Native code in this process, with the system's C library
    Jit,
}

/// Run a module's @main in the interpreter or the JIT.
#[derive(Parser)]
#[command(name = "hrun", version, after_help = EXAMPLES)]
struct Arguments {
    /// A .hir or .ll file; `-`, or none, reads .hir from standard input
    file: Option<PathBuf>,
    /// What runs the program
    #[arg(long, default_value = "interp")]
    engine: Engine,
    /// Stop the interpreter after this many steps [default: no limit]
    #[arg(long, value_name = "STEPS")]
    fuel: Option<u64>,
    /// Instrument the program, and write what this run counts to a .hprof file
    #[arg(long, value_name = "FILE")]
    profile_out: Option<PathBuf>,
    /// The arguments of the program
    #[arg(last = true)]
    args: Vec<String>,
    #[command(flatten)]
    passes: PassOptions,
    #[command(flatten)]
    feedback: FeedbackOptions,
}

/// Runs `hrun`.
pub fn hrun() -> ExitCode {
    run_tool(Arguments::command(), PASSES, |arguments| run(&arguments))
}

fn run(arguments: &Arguments) -> Result<u8, Error> {
    if arguments.fuel.is_some() && arguments.engine == Engine::Jit {
        return Err(Error::usage("--fuel bounds only the interpreter"));
    }
    let plan = arguments.passes.plan(hopt_codegen_x86::host_level())?;
    arguments.passes.check_page([&arguments.file, &arguments.profile_out])?;
    let source = Source::read(arguments.file.as_deref())?;
    let explain = |error| source.explain(error);
    // The program may change the working directory.
    let profile_out = arguments.profile_out.as_ref().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
    let mut module = progress::during(format_args!("reading {}", source.name()), || {
        let mut module = source.parse()?;
        arguments.passes.check_functions(&module)?;
        let report = match profile_out {
            Some(_) => arguments.feedback.instrument(&plan, &mut module),
            None => arguments.feedback.optimize(&plan, &mut module),
        };
        arguments.passes.show(&source, &report.map_err(explain)?).map(|()| module)
    })?;

    // Rust ignores SIGPIPE, but a C program expects it to end a loop that writes to a closed pipe.
    // SAFETY: the default action is no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let args = [&[source.name().to_owned()], &arguments.args[..]].concat();
    let finished = match arguments.engine {
        Engine::Interp => {
            execute::interpret(&module, &args, Limits::default().with_fuel(arguments.fuel.unwrap_or(u64::MAX)))
        }
        // SAFETY: running the program natively is what the user asked for, and this process exists for nothing else.
        Engine::Jit => unsafe { execute::run_native(&mut module, &args, &plan.codegen) },
    };
    let finished = finished.map_err(explain)?;
    if let Some((path, profile)) = profile_out.zip(finished.profile) {
        output::write(Some(&path), &profile.to_bytes())?;
    }
    Ok(finished.status)
}
