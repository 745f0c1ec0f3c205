//! Reads the command line. gcc's syntax is too irregular for an argument parser, and order matters in it.

use super::{Dependencies, Goal, OptInfo, Options};
use crate::Error;
use crate::cc::inputs::{Input, Language, Source};
use crate::cc::lto::LtoOptions;
use crate::cc::routes::{self, Route};
use crate::cc::temps::Keep;
use crate::tune::Tuning;
use hopt_ir::{Level, Target};
use hopt_passes::{OptLevel, PipelineOptions, Settings};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl Options {
    pub(in crate::cc) fn parse(arguments: Vec<OsString>) -> Result<Self, Error> {
        let options = Self {
            goal: Goal::Program,
            output: None,
            inputs: Vec::new(),
            preprocessor: Vec::new(),
            clang: Vec::new(),
            assembler: Vec::new(),
            linker: Vec::new(),
            dependencies: Dependencies::default(),
            pipeline: PipelineOptions::new(OptLevel::O0),
            settings: Settings::default(),
            profile_generate: None,
            profile_use: None,
            opt_info: OptInfo::default(),
            record: None,
            jobs: None,
            temps: None,
            debug: false,
            prefix_map: Vec::new(),
            pic: false,
            probe_stack: true,
            time_report: false,
            verbose: false,
            warnings: Vec::new(),
            lto: LtoOptions::default(),
            has_level: false,
            switches: Vec::new(),
        };
        let mut parser = Parser {
            options,
            rest: arguments.into_iter(),
            language: None,
            emits_llvm: false,
            tuning: Vec::new(),
            tuning_text: None,
        };
        while let Some(argument) = parser.rest.next() {
            let before = parser.options.pipeline.clone();
            parser.argument(&argument)?;
            if parser.options.pipeline != before && parser.options.pipeline.level == before.level {
                parser.options.switches.push(argument.to_string_lossy().into());
            }
        }
        parser.finish()
    }
}

struct Parser {
    options: Options,
    rest: std::vec::IntoIter<OsString>,
    /// Set by `-x`.
    language: Option<Language>,
    emits_llvm: bool,
    /// The files of `-ftuning`.
    tuning: Vec<PathBuf>,
    /// What stands for them in an object that was compiled with `-flto`.
    tuning_text: Option<String>,
}

/// What follows `start` in `argument`.
fn after<'a>(argument: &'a OsStr, start: &str) -> Option<&'a OsStr> {
    argument.as_bytes().strip_prefix(start.as_bytes()).map(OsStr::from_bytes)
}

impl Parser {
    fn argument(&mut self, argument: &OsStr) -> Result<(), Error> {
        let text = argument.to_string_lossy();
        if !text.starts_with('-') || text == "-" {
            return self.file(argument.into());
        }
        let is_ours = self.goal_option(&text)
            || self.options.lto.take(argument)?
            || self.switch(&text)?
            || self.assignment(argument, &text)?
            || self.valued_option(argument)?
            || self.code_option(&text)?;
        if is_ours { Ok(()) } else { self.forward(argument, &text) }
    }

    fn file(&mut self, path: PathBuf) -> Result<(), Error> {
        let language = match self.language {
            None if path == Path::new("-") => Some(Language::C),
            None => Language::of_file(&path)?,
            stated => stated,
        };
        self.options.inputs.push(match language {
            Some(language) => Input::Source(Source { path, language }),
            None => Input::File(path),
        });
        Ok(())
    }

    fn goal_option(&mut self, option: &str) -> bool {
        let goal = match option {
            "--help" | "-help" => Goal::Help,
            "--version" => Goal::Version,
            "-E" | "-M" | "-MM" | "-fsyntax-only" | "-dumpversion" | "-dumpfullversion" | "-print-resource-dir" => {
                self.options.clang.push(option.replace("dumpfull", "dump").into());
                Goal::Clang
            }
            "--emit=hir" => Goal::Hir,
            "--emit=llvm" => Goal::Llvm,
            "-S" | "--emit=asm" => Goal::Assembly,
            "-c" | "--emit=obj" => Goal::Object,
            _ => return false,
        };
        self.options.goal = self.options.goal.min(goal);
        true
    }

    /// The options that take no value.
    fn switch(&mut self, option: &str) -> Result<bool, Error> {
        let (options, on) = (&mut self.options, !option.starts_with("-fno-"));
        match option.replacen("-fno-", "-f", 1).as_str() {
            "-v" | "--verbose" => options.verbose = true,
            "-emit-llvm" => self.emits_llvm = true,
            "-MD" => options.dependencies.switch = Some("-MD"),
            "-MMD" => options.dependencies.switch = Some("-MMD"),
            "-shared" | "--shared" => options.linker.push("-shared".into()),
            "-fPIC" | "-fpic" => options.pic = on,
            "-fstack-clash-protection" => options.probe_stack = on,
            "-ftime-report" | "--time-passes" => options.time_report = on,
            "--print-changed" => options.settings.snapshots = true,
            "--verify-each" => options.settings.verify_each = true,
            "-fprofile-generate" => options.profile_generate = on.then(|| ".".into()),
            "-fprofile-use" => options.profile_use = on.then(|| ".".into()),
            "-fsave-optimization-record" => options.record = on.then(PathBuf::new),
            "-fprofile-paths" => self.parameter(&format!("profile-paths={on}"))?,
            "-fprofile-trace" => self.parameter(&format!("profile-trace={on}"))?,
            "-fprofile-loops" => self.parameter(&format!("profile-loops={on}"))?,
            "-fuse-histograms-in-peeling" => options.pipeline.use_histograms_in_peeling = on,
            "-fversion-loops-using-histograms" => options.pipeline.version_loops_using_histograms = on,
            "-fpeel-loops-without-histogram" => options.pipeline.peel_loops_without_histogram = on,
            "-fpeel-loops" => {
                (options.pipeline.use_histograms_in_peeling, options.pipeline.peel_loops_without_histogram) = (on, on);
            }
            "-floop-fusion" => options.pipeline.fuse_loops = on,
            "-ftree-loop-distribution" => options.pipeline.distribute_loops = on,
            "-floop-tune" => options.pipeline.tune_loops = on,
            "-funroll-loops" | "-funroll-all-loops" => options.pipeline.unroll_loops = on,
            "-floop-interchange" => options.pipeline.interchange = on,
            "-floop-nest-optimize" | "-floop-block" => options.pipeline.tile = on,
            "-floop-unroll-and-jam" => options.pipeline.unroll_and_jam = on,
            "-ftree-vectorize" | "-ftree-loop-vectorize" | "-fvectorize" => options.pipeline.vectorize = on,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn parameter(&mut self, assignment: &str) -> Result<(), Error> {
        // Distributions put this one of gcc's into every build's flags.
        if assignment.starts_with("ssp-buffer-size=") || self.options.lto.take_parameter(assignment)? {
            return Ok(());
        }
        self.options.settings.params.assign(assignment).map_err(|error| Error::usage(error.message))
    }

    /// The options of the form `NAME=VALUE`.
    fn assignment(&mut self, argument: &OsStr, text: &str) -> Result<bool, Error> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let path = after(argument, &format!("{name}=")).filter(|path| !path.is_empty()).map(PathBuf::from);
        let invalid = |valid: &str| Error::usage(format!("`{name}` takes {valid}, not `{value}`"));
        let options = &mut self.options;
        match name {
            "-fprofile-generate" => options.profile_generate = path.or(Some(".".into())),
            "-fprofile-use" => options.profile_use = path.or(Some(".".into())),
            "-fsave-optimization-record" | "-foptimization-record-file" => options.record = path.or(Some("".into())),
            "-ftuning" | "--tuning" => self.tuning.push(path.ok_or_else(|| invalid("a file"))?),
            "--tuning-text" => self.tuning_text = Some(value.into()),
            "-fprofile-update" => match value {
                "atomic" | "prefer-atomic" => self.parameter("profile-update-atomic=1")?,
                "single" => self.parameter("profile-update-atomic=0")?,
                _ => return Err(invalid("atomic, prefer-atomic or single")),
            },
            "-march" => {
                let level =
                    routes::level_of(value).ok_or_else(|| invalid("x86-64, x86-64-v3, native or a processor"))?;
                options.settings.target = Target::new(level);
            }
            "-ftree-parallelize-loops" => {
                let threads = value.parse().ok().filter(|threads| *threads <= 4096);
                options.pipeline.threads = threads.ok_or_else(|| invalid("a number of threads, at most 4096"))?;
            }
            "-save-temps" | "--save-temps" => {
                options.temps = Some(Keep::parse(value).ok_or_else(|| invalid("cwd or obj"))?)
            }
            "-ffile-prefix-map" | "-fdebug-prefix-map" => {
                let (old, new) = value.split_once('=').ok_or_else(|| invalid("OLD=NEW"))?;
                options.prefix_map.push((old.into(), new.into()));
                options.clang.push(argument.into());
                options.assembler.push(argument.into());
            }
            "--jobs" => options.jobs = Some(value.parse().map_err(|_| invalid("a number above zero"))?),
            "--emit" => return Err(invalid("obj, asm, hir or llvm")),
            "--bisect-limit" => options.settings.bisect_limit = Some(value.parse().map_err(|_| invalid("a number"))?),
            "--print-after" => {
                hopt_passes::Pipeline::parse(value).map_err(|error| Error::usage(error.message))?;
                options.settings.print_after.extend(value.split(',').map(String::from));
            }
            _ if name.starts_with("-fopt-info") => {
                let has = |word| name.split('-').any(|part| part == word);
                options.opt_info.declined |= has("missed") || has("all");
                options.opt_info.applied |= has("optimized") || !has("missed");
                options.opt_info.file = path.filter(|path| path != Path::new("stderr"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn next_value(&mut self, option: &str) -> Result<OsString, Error> {
        self.rest.next().ok_or_else(|| Error::usage(format!("`{option}` needs a value")))
    }

    /// The options whose value is joined to them, or is the next argument.
    fn valued_option(&mut self, argument: &OsStr) -> Result<bool, Error> {
        let names = ["-o", "-x", "-MF", "-MT", "-MQ", "--param=", "--param", "-Wp,-MD,", "-Wp,-MMD,"];
        let Some((name, joined)) = names.into_iter().find_map(|name| Some((name, after(argument, name)?))) else {
            return Ok(false);
        };
        let value = if joined.is_empty() { self.next_value(name)? } else { joined.to_owned() };
        let dependencies = &mut self.options.dependencies;
        match name {
            "-o" => self.options.output = Some(value.into()),
            "-x" if value == "none" => self.language = None,
            "-x" => self.language = Some(Language::named(&value)?),
            "-MF" => dependencies.file = Some(value.into()),
            "-MT" | "-MQ" => dependencies.targets.extend([name.into(), value]),
            "-Wp,-MD," | "-Wp,-MMD," => {
                (dependencies.switch, dependencies.file) = (name.split(',').nth(1), Some(value.into()));
            }
            _ => self.parameter(&value.to_string_lossy())?,
        }
        Ok(true)
    }

    /// `-O` and `-g` with their many endings.
    fn code_option(&mut self, option: &str) -> Result<bool, Error> {
        if let Some(level) = option.strip_prefix("-O") {
            self.options.has_level = true;
            self.options.pipeline.level = match (level, level.parse::<u32>()) {
                (_, Ok(0)) => OptLevel::O0,
                ("" | "g", _) | (_, Ok(1)) => OptLevel::O1,
                ("s" | "z", _) => OptLevel::Os,
                (_, Ok(2)) => OptLevel::O2,
                (_, Ok(_)) => OptLevel::O3,
                ("fast", _) => {
                    self.options.clang.push("-ffast-math".into());
                    OptLevel::O3
                }
                _ => return Err(Error::usage(format!("unknown level `{option}`; use -O0 to -O3, -Os or -Ofast"))),
            };
        } else if let Some(kind) = option.strip_prefix("-g") {
            match kind {
                "0" | "gdb0" => self.options.debug = false,
                "" | "1" | "2" | "3" | "mlt" | "line-tables-only" => self.options.debug = true,
                _ => self.options.debug |= kind.starts_with("gdb") || kind.starts_with("dwarf"),
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn forward(&mut self, argument: &OsStr, text: &str) -> Result<(), Error> {
        let unknown = || Error::usage(format!("unknown option `{text}`; `hcc --help` lists the valid ones"));
        let (route, takes_value) = routes::route(text).ok_or_else(unknown)?;
        let mut words = vec![argument.to_owned()];
        words.extend(takes_value.then(|| self.next_value(text)).transpose()?);
        let options = &mut self.options;
        match route {
            Route::Preprocessor => options.preprocessor.extend(words),
            Route::Clang => options.clang.extend(words),
            Route::Assembler => options.assembler.extend(words),
            Route::Linker => options.linker.extend(words),
            Route::LinkerInput => options.inputs.extend(words.into_iter().map(Input::LinkerOption)),
            Route::PreprocessorAndLinker => {
                options.preprocessor.extend(words.clone());
                options.linker.extend(words);
            }
            Route::Query => {
                options.goal = options.goal.min(Goal::Query);
                options.linker.extend(words);
            }
            Route::Ignored => {}
            Route::IgnoredWithWarning => options.warnings.push(format!("`{text}` is not supported, and is ignored")),
            Route::Unsupported => return Err(Error::usage(format!("`{text}` is not supported"))),
        }
        Ok(())
    }

    fn finish(self) -> Result<Options, Error> {
        let mut options = self.options;
        let tuning = self.tuning_text.map_or_else(|| Tuning::load(&self.tuning), |text| Tuning::parse(&text))?;
        options.switches.extend((tuning != Tuning::default()).then(|| format!("--tuning-text={tuning}")));
        options.pipeline.edits = tuning.apply(&mut options.settings.params)?;
        options.settings.loop_tuning.choices = tuning.loops;
        options.settings.loop_tuning.options = options.pipeline.clone();
        match options.goal {
            Goal::Assembly if self.emits_llvm => options.goal = Goal::Llvm,
            Goal::Object | Goal::Program if self.emits_llvm => {
                return Err(Error::usage("`-emit-llvm` needs `-S`: hcc writes LLVM text, not bitcode"));
            }
            _ => {}
        }
        let has_one_output_each = (Goal::Clang..Goal::Program).contains(&options.goal);
        if has_one_output_each && options.output.is_some() && options.sources().count() > 1 {
            return Err(Error::usage("`-o` cannot name the outputs of several files; drop it, or link them"));
        }
        let wants_paths =
            options.settings.params.iter().any(|set| matches!(set, ("profile-paths" | "profile-trace", 1)));
        if wants_paths && !options.is_profiling() {
            options.profile_generate = Some(".".into());
        }
        if options.profile_generate.is_some() && options.profile_use.is_some() {
            return Err(Error::usage("`-fprofile-generate` and `-fprofile-use` cannot be used together"));
        }
        if options.clang.iter().any(|option| routes::rules_out_v3(&option.to_string_lossy())) {
            options.settings.target = Target::new(Level::Baseline);
        }
        options.pic |= options.linker.iter().any(|option| option == "-shared");
        options.settings.remarks = options.opt_info.applied || options.opt_info.declined || options.record.is_some();
        Ok(options)
    }
}
