//! What the command line asks for.

mod parse;

use super::inputs::{Input, Source};
use super::lto::LtoOptions;
use super::temps::Keep;
use hopt_passes::{OptLevel, PipelineOptions, Settings};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Where to stop. If several are asked for, the earliest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Goal {
    Help,
    Version,
    /// A question for the system compiler.
    Query,
    /// Whatever Clang does alone: `-E`, `-M`, `-fsyntax-only`, `-dumpversion`.
    Clang,
    Hir,
    Llvm,
    Assembly,
    Object,
    Program,
}

impl Goal {
    /// That of the file which each source becomes.
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Hir => "hir",
            Self::Llvm => "ll",
            Self::Assembly => "s",
            _ => "o",
        }
    }
}

/// What `-MD` and its family ask for.
#[derive(Debug, Default)]
pub(super) struct Dependencies {
    /// `-MD` or `-MMD`.
    pub(super) switch: Option<&'static str>,
    pub(super) file: Option<PathBuf>,
    /// Each `-MT` and `-MQ`, with its value.
    pub(super) targets: Vec<OsString>,
}

/// What `-fopt-info` asks for.
#[derive(Debug, Default)]
pub(super) struct OptInfo {
    pub(super) applied: bool,
    pub(super) declined: bool,
    pub(super) file: Option<PathBuf>,
}

#[derive(Debug)]
pub(super) struct Options {
    pub(super) goal: Goal,
    pub(super) output: Option<PathBuf>,
    pub(super) inputs: Vec<Input>,
    pub(super) preprocessor: Vec<OsString>,
    pub(super) clang: Vec<OsString>,
    pub(super) assembler: Vec<OsString>,
    pub(super) linker: Vec<OsString>,
    pub(super) dependencies: Dependencies,
    pub(super) pipeline: PipelineOptions,
    pub(super) settings: Settings,
    pub(super) profile_generate: Option<PathBuf>,
    pub(super) profile_use: Option<PathBuf>,
    pub(super) opt_info: OptInfo,
    /// Empty for a name of hcc's choice.
    pub(super) record: Option<PathBuf>,
    pub(super) jobs: Option<NonZeroUsize>,
    pub(super) temps: Option<Keep>,
    pub(super) debug: bool,
    /// What `-fdebug-prefix-map` and `-ffile-prefix-map` replace, and by what.
    prefix_map: Vec<(String, String)>,
    pub(super) pic: bool,
    pub(super) probe_stack: bool,
    pub(super) time_report: bool,
    pub(super) verbose: bool,
    pub(super) warnings: Vec<String>,
    pub(super) lto: LtoOptions,
    /// Whether `-O` was given.
    pub(super) has_level: bool,
    /// The other options that have changed the pipeline.
    switches: Vec<String>,
}

impl Options {
    pub(super) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.inputs.iter().filter_map(|input| if let Input::Source(source) = input { Some(source) } else { None })
    }

    /// Whether Clang is given exactly this option.
    pub(super) fn has(&self, option: &str) -> bool {
        self.clang.iter().any(|given| given == option)
    }

    /// The options that affect code, other than `-O`, `-march` and `-fPIC`, in a form that needs no file.
    pub(super) fn code_words(&self) -> impl Iterator<Item = String> {
        let params = self.settings.params.iter().map(|(name, value)| format!("--param={name}={value}"));
        let limit = self.settings.bisect_limit.map(|limit| format!("--bisect-limit={limit}"));
        let flags = [(self.debug, "-g"), (!self.probe_stack, "-fno-stack-clash-protection")];
        let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.into());
        self.switches.iter().cloned().chain(params).chain(limit).chain(flags)
    }

    /// `path` as the output records it. Of the prefix maps, the last that fits counts.
    pub(super) fn recorded_path(&self, path: &str) -> String {
        let replaced = |(old, new): &(String, String)| Some(format!("{new}{}", path.strip_prefix(old.as_str())?));
        self.prefix_map.iter().rev().find_map(replaced).unwrap_or_else(|| path.into())
    }

    /// The current directory as line tables record it, if there are any.
    pub(super) fn recorded_directory(&self) -> Option<String> {
        let directory = std::env::current_dir().ok().filter(|_| self.debug)?;
        Some(self.recorded_path(&directory.to_string_lossy()))
    }

    pub(super) fn codegen(&self) -> hopt_codegen_x86::Options {
        let mut codegen = hopt_codegen_x86::Options::new(self.settings.target.clone());
        (codegen.shared, codegen.debug_lines) = (self.pic, self.debug);
        codegen.optimize = self.pipeline.level != OptLevel::O0;
        codegen.source_directory = self.recorded_directory();
        codegen.probe_stack = self.probe_stack;
        // The reader and the driver have verified the module.
        codegen.verify = false;
        codegen.check_allocation = self.settings.verify_each;
        codegen
    }

    pub(super) fn is_profiling(&self) -> bool {
        self.profile_generate.is_some() || self.profile_use.is_some()
    }

    /// The file that `source` becomes when there is no linking.
    pub(super) fn output_of(&self, source: &Source) -> PathBuf {
        let named = || Path::new(source.path.file_name().unwrap_or_default()).with_extension(self.goal.extension());
        self.output.clone().unwrap_or_else(named)
    }
}
