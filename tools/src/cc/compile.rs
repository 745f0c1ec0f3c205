//! Takes one source to one output.

use super::clang::{self, Places};
use super::inputs::{Language, Source};
use super::options::{Goal, Options};
use super::pragmas::{self, SplitLoop};
use super::temps::Form;
use super::{programs, scratch};
use crate::commands::terminal::Color;
use crate::driver::{self, Format};
use crate::views::{changes, remarks};
use crate::{Error, ErrorKind, lto, output, profile};
use hopt_ir::profile::Profile;
use hopt_ir::{Diagnostic, Module};
use hopt_passes::{OptLevel, Pipeline, Remark, RemarkKind, Report};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// What follows the preparation and the profile under `-flto`.
const BEFORE_SUMMARIES: &str = "global-dce,infer-effects";

/// What compiling one source has to say, kept until it can be shown in order.
#[derive(Default)]
pub(super) struct Log {
    pub(super) messages: String,
    pub(super) remarks: Vec<Remark>,
    pub(super) reproducer: Reproducer,
}

impl Log {
    /// Keeps the remarks of `report`, and what else of it the `options` ask to see.
    pub(super) fn take(&mut self, report: Report, options: &Options) {
        self.messages.extend(report.snapshots.iter().map(|snapshot| changes::unified(snapshot, Color::Auto.is_on())));
        if options.time_report {
            self.messages += &remarks::times(&report);
        }
        self.remarks.extend(report.remarks);
    }
}

/// A reproducer for a bug in a pass needs a copy of the input, which costs more than compiling again after the bug.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Reproducer {
    #[default]
    Ready,
    Deferred,
    /// A pass has failed without one.
    Owed,
}

/// What the sources of one command share.
pub(super) struct Compiler<'o> {
    options: &'o Options,
    clang: OnceLock<Result<PathBuf, Error>>,
    profile: Option<Profile>,
}

impl<'o> Compiler<'o> {
    pub(super) fn new(options: &'o Options) -> Result<Self, Error> {
        let needed = options.profile_use.as_deref().filter(|_| options.sources().next().is_some());
        let profile = needed.map(profile::load).transpose()?;
        Ok(Self { options, clang: OnceLock::new(), profile })
    }

    pub(super) fn compile(&self, source: &Source, output: &Path, log: &mut Log) -> Result<(), Error> {
        self.compile_to(source, output, log)?;
        self.options
            .keep(source, Form::Object, || std::fs::read(output).map_err(|error| Error::io("read", output, error)))
    }

    fn compile_to(&self, source: &Source, output: &Path, log: &mut Log) -> Result<(), Error> {
        let bytes = match source.language {
            Language::C | Language::Preprocessed => self.compile_c(source, log)?,
            Language::Llvm | Language::Hir => {
                let file = crate::Source::read(Some(&source.path))?;
                let module = match source.language {
                    Language::Llvm => hopt_ir::llvm::import(file.text(), file.name()),
                    _ => hopt_ir::text::parse(file.name(), file.text()),
                };
                let compiled = module.map_err(Error::from).and_then(|module| self.translate(module, source, log));
                compiled.map_err(|error| file.explain(error))?
            }
            Language::Assembly | Language::AssemblyWithCpp => return self.assemble(source, output, log),
            Language::Header => {
                return Err(Error::usage(format!(
                    "`{}` is a header, and hcc does not precompile",
                    source.path.display()
                )));
            }
        };
        output::write(Some(output), &bytes)
    }

    fn assemble(&self, source: &Source, output: &Path, log: &mut Log) -> Result<(), Error> {
        let options = self.options;
        if options.goal < Goal::Object {
            return Err(Error::usage(format!("`{}` is assembly, which only becomes an object", source.path.display())));
        }
        let mut command = Command::new(programs::find_linker()?);
        command.args(&options.preprocessor).args(&options.assembler).args(clang::dependency_options(options, source));
        command.args(options.debug.then_some("-g")).args(options.pic.then_some("-fPIC"));
        command.args(["-c", "-x", source.language.name()]).arg(&source.path).arg("-o");
        scratch::replace(output, |file| {
            programs::capture(command.arg(file), options.verbose, &mut log.messages).map(drop)
        })
    }

    /// Source lines make parsing slower, so where nothing else needs them they are got only after an error.
    fn compile_c(&self, source: &Source, log: &mut Log) -> Result<Vec<u8>, Error> {
        let (options, can_reread) = (self.options, source.is_file());
        let pragmas = if can_reread { self.pragmas(source)? } else { None };
        let is_tuned =
            options.pipeline.tune_loops || !options.settings.loop_tuning.choices.is_empty() || pragmas.is_some();
        let needs_lines = is_tuned
            || options.debug
            || options.is_profiling()
            || options.settings.remarks
            || self.defers()
            || !can_reread;
        let places = if needs_lines { Places::Lines } else { Places::None };
        options.keep(source, Form::Preprocessed, || {
            let mut preprocessor = clang::preprocessor(&self.clang()?, options, source);
            programs::capture(&mut preprocessor, options.verbose, &mut log.messages)
        })?;
        let text = self.parse(source, places, pragmas.is_some(), log)?;
        options.keep(source, Form::Parsed, || Ok(&text))?;
        let name = format!("<LLVM text of {}>", source.path.display());
        let translate = |text: Vec<u8>, log: &mut Log| {
            // Checking is much faster than mending.
            let text =
                String::from_utf8(text).unwrap_or_else(|flawed| String::from_utf8_lossy(flawed.as_bytes()).into());
            let mut module = hopt_ir::llvm::import(&text, &name)?;
            pragmas::mark(&mut module, pragmas.as_deref().unwrap_or_default());
            drop(text);
            self.translate(module, source, log)
        };
        log.reproducer = if can_reread { Reproducer::Deferred } else { Reproducer::Ready };
        translate(text, log).map_err(|error| {
            let is_placed = error.position().is_some_and(|position| *position.file != name);
            let places = match log.reproducer {
                Reproducer::Owed => places,
                _ if can_reread && !is_placed && error.kind() == ErrorKind::Input => Places::All,
                _ => return error,
            };
            let mut repeated = Log::default();
            let Ok(text) = self.parse(source, places, pragmas.is_some(), &mut repeated) else { return error };
            translate(text, &mut repeated).err().unwrap_or(error)
        })
    }

    fn clang(&self) -> Result<PathBuf, Error> {
        self.clang.get_or_init(programs::find_clang).clone()
    }

    /// The `SPLITLOOP` pragmas of `source`, if it has any.
    fn pragmas(&self, source: &Source) -> Result<Option<Vec<SplitLoop>>, Error> {
        let options = self.options;
        if !options.pipeline.tune_loops && !pragmas::may_occur(&source.path, &options.preprocessor) {
            return Ok(None);
        }
        let mut preprocessor = clang::preprocessor(&self.clang()?, options, source);
        // If this fails, so does parsing, which says why.
        let text = programs::capture(&mut preprocessor, options.verbose, &mut String::new()).unwrap_or_default();
        Ok(Some(pragmas::find(&String::from_utf8_lossy(&text), &source.path)?).filter(|found| !found.is_empty()))
    }

    fn parse(&self, source: &Source, places: Places, has_pragmas: bool, log: &mut Log) -> Result<Vec<u8>, Error> {
        let mut parser = clang::parser(&self.clang()?, self.options, source, places);
        parser.args(has_pragmas.then_some("-Wno-unknown-pragmas"));
        programs::capture(&mut parser, self.options.verbose, &mut log.messages)
    }

    /// Whether optimization is left to the link. A training build gains nothing from that.
    fn defers(&self) -> bool {
        let options = self.options;
        options.lto.is_on && !options.lto.is_fat && options.goal >= Goal::Object && options.profile_generate.is_none()
    }

    fn translate(&self, mut module: Module, source: &Source, log: &mut Log) -> Result<Vec<u8>, Error> {
        let options = self.options;
        match self.defers().then(|| lto::obstacle(&module)) {
            Some(None) => {
                module.source_file.get_or_insert_with(|| source.path.display().to_string().into());
                self.optimize(&mut module, source, Pipeline::parse(BEFORE_SUMMARIES)?, log)?;
                self.map_source_file(&mut module);
                return lto::generate(module, super::lto::recorded(options), options.recorded_directory().as_deref());
            }
            Some(Some(reason)) => {
                let message = format!("{} is compiled without -flto: {reason}", source.path.display());
                log.remarks.push(Remark::new(lto::PASS, RemarkKind::Declined, message));
            }
            None => {}
        }
        self.optimize(&mut module, source, Pipeline::optimization(&options.pipeline), log)?;
        let format = match options.goal {
            Goal::Hir => Format::Hir,
            Goal::Llvm => Format::Llvm,
            Goal::Assembly => Format::Assembly,
            _ => Format::Object,
        };
        let codegen = options.codegen();
        self.map_source_file(&mut module);
        options.keep(source, Form::Optimized, || driver::emit(&mut module, Format::Hir, &codegen))?;
        options.keep(source, Form::Assembly, || driver::emit(&mut module.clone(), Format::Assembly, &codegen))?;
        let bytes = driver::emit(&mut module, format, &codegen)?;
        if options.goal < Goal::Program && options.sources().count() == 1 {
            // The process is about to end, which frees it faster.
            std::mem::forget(module);
        }
        Ok(bytes)
    }

    /// Profiles are keyed by the real path, so this comes after the passes.
    fn map_source_file(&self, module: &mut Module) {
        module.source_file = module.source_file.as_ref().map(|file| self.options.recorded_path(file).into());
    }

    /// Counters go in, and counts come back, at the same point whatever the level.
    fn optimize(
        &self,
        module: &mut Module,
        source: &Source,
        optimization: Pipeline,
        log: &mut Log,
    ) -> Result<(), Error> {
        let options = self.options;
        if !options.is_profiling() {
            let mut pipeline =
                if options.pipeline.level == OptLevel::O0 { Pipeline::default() } else { Pipeline::preparation() };
            pipeline.append(optimization);
            return self.run(&pipeline, module, log);
        }
        self.run(&Pipeline::preparation(), module, log)?;
        profile::name_unit(module, &source.path);
        if let Some(profile) = &self.profile {
            for Diagnostic { message, position, .. } in hopt_passes::profile::attach(module, profile).warnings {
                let place = position.map_or_else(|| source.path.display().to_string(), |position| position.to_string());
                log.messages += &format!("{place}: warning: {message}\n");
            }
            if options.settings.params.iter().any(|assignment| assignment == ("profile-loops", 0)) {
                module.functions.values_mut().for_each(drop_histograms);
            }
            if options.settings.params.iter().any(|assignment| assignment == ("profile-paths", 0)) {
                module.functions.values_mut().for_each(drop_paths);
            }
        }
        let Some(directory) = &options.profile_generate else { return self.run(&optimization, module, log) };
        let mut pipeline = Pipeline::parse("instr")?;
        pipeline.append(optimization);
        pipeline.append(Pipeline::parse("lower-prof")?);
        self.run(&pipeline, module, log)?;
        Ok(profile::link_runtime(module, directory, options.output.as_deref().unwrap_or("".as_ref()))?)
    }

    fn run(&self, pipeline: &Pipeline, module: &mut Module, log: &mut Log) -> Result<(), Error> {
        let settings = &self.options.settings;
        let report = match log.reproducer {
            Reproducer::Ready => driver::optimize(pipeline, module, settings)?,
            _ => driver::run_and_verify(pipeline, module, settings, |symptom| {
                log.reproducer = Reproducer::Owed;
                Error::internal(symptom)
            })?,
        };
        log.take(report, self.options);
        Ok(())
    }
}

fn drop_paths(func: &mut hopt_ir::Function) {
    func.all_ops().into_iter().for_each(|op| func.set_branch_paths(op, None));
}

fn drop_histograms(func: &mut hopt_ir::Function) {
    for block in func.all_blocks() {
        if func.loop_attrs(block).is_some() {
            func.loop_attrs_mut(block).trips = None;
        }
    }
}
