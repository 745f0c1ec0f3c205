//! `hcc`, the C compiler. Clang parses, hopt optimizes and generates code, and the system's `cc` links.

mod clang;
mod compile;
mod inputs;
mod lto;
mod options;
mod pragmas;
mod programs;
mod response;
mod routes;
mod scratch;
mod temps;

pub(crate) use programs::find_linker;

use crate::commands::completions::{self, Shell};
use crate::commands::{progress, tool};
use crate::lto::Parallelism;
use crate::views::remarks;
use crate::{Error, output};
use clap::ValueEnum;
use compile::{Compiler, Log};
use hopt_passes::{Remark, RemarkKind};
use inputs::{Input, Source};
use options::{Goal, Options};
use rayon::prelude::*;
use scratch::Scratch;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering};

const HELP: &str = include_str!("help.txt");

/// Runs `hcc`.
pub fn hcc() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(shell) = arguments.first().and_then(|first| first.to_str()?.strip_prefix("--completions=")) {
        return tool::run("hcc", || complete(shell).map(|()| 0));
    }
    tool::run("hcc", || run(&Options::parse(response::expand(arguments)?)?).map(|()| 0))
}

fn complete(shell: &str) -> Result<(), Error> {
    let unknown = |_| Error::usage(format!("`--completions` takes bash, zsh or fish, not `{shell}`"));
    output::write(None, completions::for_hcc(Shell::from_str(shell, false).map_err(unknown)?, HELP).as_bytes())
}

fn run(options: &Options) -> Result<(), Error> {
    options.warnings.iter().for_each(|warning| tool::say(format_args!("hcc: warning: {warning}")));
    if options.verbose {
        tool::say(version().trim_end());
    }
    if let Some(plan) = &options.lto.plan {
        return report(options, lto::run_job(options, plan)?);
    }
    match options.goal {
        Goal::Help => output::write(None, HELP.as_bytes()),
        Goal::Version => output::write(None, version().as_bytes()),
        Goal::Query => programs::run(Command::new(programs::find_linker()?).args(&options.linker), options.verbose),
        Goal::Clang => clang::run_alone(options),
        _ if options.inputs.is_empty() && options.verbose => Ok(()),
        _ if options.inputs.is_empty() => Err(Error::usage("no input files; see `hcc --help`")),
        Goal::Program => build_program(options),
        _ => {
            for file in options.inputs.iter().filter(|input| matches!(input, Input::File(_))).filter_map(Input::path) {
                tool::say(format_args!("hcc: warning: `{}` is not used, since nothing is linked", file.display()));
            }
            let outputs: Vec<PathBuf> = options.sources().map(|source| options.output_of(source)).collect();
            check_files(options, &outputs)?;
            report(options, compile_all(options, &outputs)?)
        }
    }
}

/// Build scripts look for "clang" here to learn which options are understood.
fn version() -> String {
    let parser = programs::find_clang().map_or("none was found".into(), |path| path.display().to_string());
    let version = env!("CARGO_PKG_VERSION");
    format!("hcc {version} (hopt, with clang as its parser)\nTarget: x86_64-pc-linux-gnu\nParser: {parser}\n")
}

/// Refuses inputs that are missing, or that an output would destroy.
fn check_files(options: &Options, outputs: &[PathBuf]) -> Result<(), Error> {
    let identity = |path: &Path| path.metadata().map(|file| file.is_file().then(|| (file.dev(), file.ino())));
    let outputs = outputs.iter().cloned().chain(options.temp_files());
    let existing: Vec<_> = outputs.filter_map(|output| identity(&output).ok()?).collect();
    for path in options.inputs.iter().filter_map(Input::path).filter(|&path| path != Path::new("-")) {
        if identity(path).map_err(|error| Error::io("read", path, error))?.is_some_and(|file| existing.contains(&file))
        {
            return Err(Error::usage(format!("the output `{}` is also an input", path.display())));
        }
    }
    Ok(())
}

/// Compiles each source to its output, in parallel. All are tried, and their messages come in order.
fn compile_all(options: &Options, outputs: &[PathBuf]) -> Result<Vec<Remark>, Error> {
    let sources: Vec<&Source> = options.sources().collect();
    let compiler = Compiler::new(options)?;
    tool::start_threads(options.jobs);
    let started = AtomicUsize::new(0);
    let compile = |(source, output): (&&Source, &PathBuf)| {
        let number = started.fetch_add(1, Ordering::Relaxed) + 1;
        progress::now(format_args!("compiling {} ({number} of {})", source.path.display(), sources.len()));
        let mut log = Log::default();
        (compiler.compile(source, output, &mut log), log)
    };
    let all = || sources.par_iter().zip(outputs).with_max_len(1).map(compile).collect::<Vec<_>>();
    // Any other source may be being typed.
    let results =
        if sources.iter().all(|source| source.is_file()) { progress::during("compiling", all) } else { all() };
    let (mut outcome, mut all_remarks) = (Ok(()), Vec::new());
    for (result, Log { messages, remarks, .. }) in results {
        if !messages.is_empty() {
            tool::say(messages.trim_end());
        }
        all_remarks.extend(remarks);
        match result {
            Err(error) if outcome.is_err() => tool::say(error),
            _ => outcome = outcome.and(result),
        }
    }
    outcome.map(|()| all_remarks)
}

/// Shows warnings and listings, and the remarks that were asked for.
fn report(options: &Options, mut all: Vec<Remark>) -> Result<(), Error> {
    let (info, is_quiet) = (&options.opt_info, options.has("-w"));
    let text = |wanted: &dyn Fn(&Remark) -> bool| {
        all.iter().filter(|remark| wanted(remark)).map(|remark| format!("{remark}\n")).collect::<String>()
    };
    let mut shown =
        text(&|remark| remark.kind == RemarkKind::Listing || remark.kind == RemarkKind::Warning && !is_quiet);
    // The clean-ups report on whole functions, which would bury the decisions.
    let asked = text(&|remark| match remark.kind {
        RemarkKind::Applied => {
            info.applied && (remark.position.is_some() || remark.pass == crate::lto::PASS || info.declined)
        }
        RemarkKind::Declined => info.declined,
        _ => false,
    });
    match &info.file {
        Some(file) => output::write(Some(file), asked.as_bytes())?,
        None => shown += &asked,
    }
    if !shown.is_empty() {
        tool::say(shown.trim_end());
    }
    let Some(stated) = &options.record else { return Ok(()) };
    let named = options.sources().next().map(|first| options.output_of(first)).or_else(|| options.output.clone());
    let file =
        if stated.as_os_str().is_empty() { &named.unwrap_or("a".into()).with_extension("opt.json") } else { stated };
    all.retain(|remark| remark.kind != RemarkKind::Listing);
    output::write(Some(file), remarks::render(&all, remarks::Style::Json).as_bytes())
}

fn build_program(options: &Options) -> Result<(), Error> {
    let parallelism = Parallelism::new(options.lto.jobs.or(options.jobs));
    let program = options.output.clone().unwrap_or("a.out".into());
    check_files(options, std::slice::from_ref(&program))?;
    let temporary = std::env::temp_dir();
    // A distributor may count on the workers' sharing the build directory, where LLVM keeps the files of jobs too.
    let shared =
        program.parent().filter(|_| options.lto.link.distributor.program.is_some() && !program.starts_with("/dev"));
    let scratch = shared.and_then(|directory| Scratch::new_in(&Path::new(".").join(directory)).ok());
    let scratch = scratch
        .map_or_else(|| Scratch::new_in(&temporary), Ok)
        .map_err(|error| Error::io("write in", &temporary, error))?;
    // The names show up in the linker's messages.
    let object = |(index, source): (usize, &Source)| {
        let stem: String = source.path.file_stem().unwrap_or_default().to_string_lossy().chars().take(48).collect();
        scratch.path().join(format!("{stem}-{index}.o"))
    };
    let objects: Vec<PathBuf> = options.sources().enumerate().map(object).collect();
    let mut log = Log { remarks: compile_all(options, &objects)?, ..Log::default() };

    let mut objects = objects.into_iter();
    let argument = |input: &Input| match input {
        Input::Source(_) => objects.next().map(OsString::from),
        Input::File(path) => Some(path.into()),
        Input::LinkerOption(option) => Some(option.clone()),
    };
    let mut inputs: Vec<OsString> = options.inputs.iter().filter_map(argument).collect();
    let names_output = inputs.iter().any(|input| input.to_string_lossy().contains("-dependency-file"));
    if let Some(line) = lto::link_line(options, &inputs)? {
        inputs = lto::optimize(options, &line, &parallelism, [&program, scratch.path()], &mut log)?;
    }
    if !log.messages.is_empty() {
        tool::say(log.messages.trim_end());
    }
    report(options, log.remarks)?;
    if options.lto.link.plans_only {
        return Ok(());
    }

    let mut linker = Command::new(programs::find_linker()?);
    linker.args(options.verbose.then_some("-v")).args(&options.linker).args(inputs);
    // Some operations become calls to libm, where other compilers fold or expand them and so need no `-lm`.
    if !options
        .linker
        .iter()
        .any(|option| ["-nostdlib", "-nodefaultlibs", "-nolibc", "-r"].iter().any(|it| option == it))
    {
        let threads = ["-lgomp", "-lpthread"].into_iter().filter(|_| options.pipeline.threads > 1);
        linker.args(["-Wl,--push-state,--as-needed", "-lm"]).args(threads).arg("-Wl,--pop-state");
    }
    let mut link = |file: &Path| programs::run(linker.arg("-o").arg(file), options.verbose);
    if names_output { link(&program) } else { scratch::replace(&program, link) }
}
