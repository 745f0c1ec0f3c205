//! `hopt`: optimizes a module, and writes it as text or machine code.

use super::cli::PassOptions;
use super::tool;
use crate::driver::{self, Format};
use crate::profile::FeedbackOptions;
use crate::tune::TuneOptions;
use crate::{Error, Source, output, remarks};
use clap::Parser;
use hopt_ir::Level;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  hopt --passes=instr,peel-hist --remarks loop.hir   profile @main, then peel its loops by their histograms
  hopt -O2 --emit=obj -o kernel.o kernel.ll          compile LLVM text
  hopt --passes=print-loops -o /dev/null loop.hir    list the loops
  hopt --tune -O2 -o app.tuning app.c -- input       find the parameters under which it runs fastest

Exit status: 0 success, 1 bad input, 2 bad usage, 70 a bug in hopt.";

/// Optimize a module, and write it as text or machine code.
#[derive(Parser)]
#[command(name = "hopt", version, after_help = EXAMPLES)]
struct Arguments {
    /// A .hir or .ll file; `-`, or none, reads .hir from standard input
    file: Option<PathBuf>,
    /// Write here instead of to standard output; a file is replaced only on success
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_name = "FORMAT", default_value = "hir")]
    emit: Format,
    /// Generate code that may go into a shared library
    #[arg(long)]
    shared: bool,
    /// Record source lines in the object
    #[arg(short = 'g')]
    debug_lines: bool,
    /// List the passes with their parameters, and exit
    #[arg(long)]
    list_passes: bool,
    #[command(flatten)]
    passes: PassOptions,
    #[command(flatten)]
    feedback: FeedbackOptions,
    #[command(flatten)]
    tune: TuneOptions,
}

/// Runs `hopt`.
pub fn hopt() -> ExitCode {
    let arguments = Arguments::parse();
    tool::run("hopt", || run(&arguments).map(|()| 0))
}

fn run(arguments: &Arguments) -> Result<(), Error> {
    if arguments.list_passes {
        return output::write(None, remarks::pass_list().as_bytes());
    }
    if arguments.tune.is_on() {
        let (file, output) = (arguments.file.as_deref(), arguments.output.as_deref());
        return arguments.tune.run(file, output, &arguments.passes, &arguments.feedback);
    }
    let mut plan = arguments.passes.plan(Level::Baseline)?;
    plan.codegen.shared = arguments.shared;
    plan.codegen.debug_lines = arguments.debug_lines;
    let to_stdout = arguments.output.as_ref().is_none_or(|path| path == Path::new("-"));
    if arguments.emit == Format::Object && to_stdout && std::io::stdout().is_terminal() {
        return Err(Error::usage("an object file is not for a terminal; name a file with -o"));
    }
    if arguments.file.is_none() && std::io::stdin().is_terminal() {
        tool::say("hopt: reading .hir from the terminal; see --help");
    }

    let source = Source::read(arguments.file.as_deref())?;
    let mut module = source.parse()?;
    let explain = |error| source.explain(error);
    arguments.passes.show(&arguments.feedback.optimize(&plan, &mut module).map_err(explain)?);
    let bytes = driver::emit(&mut module, arguments.emit, &plan.codegen).map_err(explain)?;
    output::write(arguments.output.as_deref(), &bytes)
}
