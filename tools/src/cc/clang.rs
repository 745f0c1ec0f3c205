//! The command lines that make Clang a parser.

use super::inputs::{Language, Source};
use super::options::Options;
use super::programs;
use crate::Error;
use crate::commands::terminal::Color;
use hopt_passes::OptLevel;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::Command;

/// What older C allows and much code relies on, but Clang refuses by default. hcc warns instead.
const TOLERATED: [&str; 6] = [
    "implicit-int",
    "implicit-function-declaration",
    "int-conversion",
    "incompatible-pointer-types",
    "incompatible-function-pointer-types",
    "return-mismatch",
];

/// Clang with all that decides what a source means.
fn configured(clang: &Path, options: &Options) -> Command {
    let mut command = Command::new(clang);
    command.args(match options.pipeline.level {
        // A profile fits only code of the same shape, so there the level must make no difference.
        _ if options.is_profiling() => &["-O2"][..],
        OptLevel::O0 => &["-O0", "-Xclang", "-disable-O0-optnone"],
        OptLevel::Os => &["-Os"],
        _ => &["-O2"],
    });
    command.arg(format!("-march={}", options.settings.target.level));
    command.args([if options.pic { "-fPIC" } else { "-fPIE" }, "-Qunused-arguments", "-D__HOPT__"]);
    if !options.has("-Werror") && !options.has("-pedantic-errors") {
        command.args(TOLERATED.map(|warning| format!("-Wno-error={warning}")));
    }
    if Color::Auto.is_on() {
        command.arg("-fcolor-diagnostics");
    } else if std::io::stderr().is_terminal() {
        command.arg("-fno-color-diagnostics");
    }
    command.args(options.verbose.then_some("-v")).args(&options.preprocessor).args(&options.clang);
    command
}

/// Hands over a job that needs no code, such as preprocessing.
pub(super) fn run_alone(options: &Options) -> Result<(), Error> {
    let mut command = configured(&programs::find_clang()?, options);
    command.args(options.dependencies.switch).args(&options.dependencies.targets);
    for (option, path) in [("-MF", &options.dependencies.file), ("-o", &options.output)] {
        command.args(path.iter().flat_map(|path| [option.as_ref(), path.as_os_str()]));
    }
    for input in &options.inputs {
        match input {
            super::Input::Source(source) => command.args(["-x", source.language.name()]).arg(&source.path),
            super::Input::File(path) => command.args(["-x", Language::C.name()]).arg(path),
            super::Input::LinkerOption(_) => continue,
        };
    }
    programs::run(&mut command, options.verbose)
}

/// The options for `-MD`, spelled out, since the program that gets them does not know the real output.
pub(super) fn dependency_options(options: &Options, source: &Source) -> Vec<OsString> {
    let (asked, output) = (&options.dependencies, options.output_of(source));
    let Some(switch) = asked.switch else { return Vec::new() };
    let file = asked.file.clone().unwrap_or_else(|| output.with_extension("d"));
    let targets = if asked.targets.is_empty() { vec!["-MQ".into(), output.into()] } else { asked.targets.clone() };
    [switch.into(), "-MF".into(), file.into()].into_iter().chain(targets).collect()
}

/// The command that prints `source` preprocessed, and says nothing of it.
pub(super) fn preprocessor(clang: &Path, options: &Options, source: &Source) -> Command {
    let mut command = configured(clang, options);
    command.args(["-E", "-w", "-o", "-", "-x", Language::C.name()]).arg(&source.path);
    command
}

/// How much Clang says about where the code came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Places {
    /// Nothing, which halves the text.
    None,
    Lines,
    /// Those of variables too, for locating an error.
    All,
}

/// The command that prints `source` as unoptimized LLVM text.
pub(super) fn parser(clang: &Path, options: &Options, source: &Source, places: Places) -> Command {
    let mut command = configured(clang, options);
    command.args(["-Xclang", "-disable-llvm-passes", "-fno-stack-protector"]);
    // The IR has no `undef`, so these marks would only take time.
    command.args(["-Xclang", "-no-enable-noundef-analysis"]);
    command.args(match places {
        Places::None => None,
        Places::Lines => Some("-gline-tables-only"),
        Places::All => Some("-g"),
    });
    let is_read_by_people = options.goal < super::Goal::Assembly || !options.settings.print_after.is_empty();
    command.arg(if is_read_by_people { "-fno-discard-value-names" } else { "-fdiscard-value-names" });
    command.args(dependency_options(options, source));
    command.args(["-S", "-emit-llvm", "-o", "-", "-x", source.language.name()]).arg(&source.path);
    command
}
