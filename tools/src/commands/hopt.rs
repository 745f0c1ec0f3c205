//! `hopt`: optimizes a module, and writes it as text or machine code.

use super::cli::PassOptions;
use super::completions::run_tool;
use super::{progress, tool};
use crate::driver::{self, Format};
use crate::profile::FeedbackOptions;
use crate::tune::TuneOptions;
use crate::views::remarks;
use crate::{Error, Registry, Source, lsp, output};
use clap::{CommandFactory, Parser};
use hopt_ir::Level;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  hopt --passes=instr,peel-hist --remarks loop.hir   profile @main, then peel its loops by their histograms
  hopt -O2 --emit=obj -o kernel.o kernel.ll          compile LLVM text
  hopt --passes=print-loops -o /dev/null loop.hir    list the loops
  hopt -O3 --html=passes.html -o /dev/null loop.hir  see what each pass did, in a browser
  hopt --tune -O2 -o app.tuning app.c -- input       find the parameters under which it runs fastest

Exit status: 0 success, 1 bad input, 2 bad usage, 70 a bug in hopt.";

/// Optimize a module, and write it as text or machine code.
#[derive(Parser)]
#[command(name = "hopt", version, args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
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

#[derive(clap::Subcommand)]
enum Command {
    /// Serve .hir to an editor, by the Language Server Protocol on standard input and output
    Lsp {
        /// Changes nothing; some editors pass it
        #[arg(long)]
        stdio: bool,
    },
}

/// Runs `hopt`.
pub fn hopt() -> ExitCode {
    hopt_with("hopt", Registry::new())
}

/// Runs a tool called `name` that has all the options of `hopt`, and the passes and operations of `registry`.
///
/// ```no_run
/// # use hopt::passes::Pass;
/// # static MINE: Pass = Pass::function("mine", |_, _| {}, "do nothing");
/// fn main() -> std::process::ExitCode {
///     hopt::commands::hopt_with("my-opt", hopt::Registry::new().with_pass(MINE))
/// }
/// ```
pub fn hopt_with(name: &'static str, registry: Registry) -> ExitCode {
    let command = Arguments::command().name(name).after_help(EXAMPLES.replace("  hopt ", &format!("  {name} ")));
    run_tool(command, registry.passes(), |mut arguments: Arguments| {
        arguments.passes.registry = registry.clone();
        match arguments.command {
            Some(Command::Lsp { .. }) => lsp::serve(registry.dialects()),
            None => run(name, &arguments).map(|()| 0).map_err(|error| error.for_tool(name)),
        }
    })
}

fn run(name: &str, arguments: &Arguments) -> Result<(), Error> {
    if arguments.list_passes {
        return output::write(None, remarks::pass_list(arguments.passes.registry.passes()).as_bytes());
    }
    if arguments.tune.is_on() {
        let (file, output) = (arguments.file.as_deref(), arguments.output.as_deref());
        return arguments.tune.run(file, output, &arguments.passes, &arguments.feedback);
    }
    let mut plan = arguments.passes.plan(Level::Baseline)?;
    plan.codegen.shared = arguments.shared;
    plan.codegen.debug_lines = arguments.debug_lines;
    arguments.passes.check_page([&arguments.file, &arguments.output])?;
    let to_stdout = arguments.output.as_ref().is_none_or(|path| path == Path::new("-"));
    if arguments.emit == Format::Object && to_stdout && std::io::stdout().is_terminal() {
        return Err(Error::usage("an object file is not for a terminal; name a file with -o"));
    }
    if arguments.file.is_none() && std::io::stdin().is_terminal() {
        tool::say(format_args!("{name}: reading .hir from the terminal; see --help"));
    }

    let source = Source::read(arguments.file.as_deref())?;
    let bytes = progress::during(format_args!("reading {}", source.name()), || {
        let mut module = source.parse_with(arguments.passes.registry.dialects())?;
        let explain = |error| source.explain(error);
        arguments.passes.check_functions(&module)?;
        arguments.passes.show(&source, &arguments.feedback.optimize(&plan, &mut module).map_err(explain)?)?;
        progress::now("generating the output");
        driver::emit(&mut module, arguments.emit, &plan.codegen).map_err(explain)
    })?;
    output::write(arguments.output.as_deref(), &bytes)
}
