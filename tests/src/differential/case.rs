//! One program with one pipeline, and the checks that they must pass.

use super::{Tally, native};
use hopt_codegen_x86::host_level;
use hopt_interp::{Interpreter, Limits};
use hopt_ir::{Function, Level, Module, Opcode, Target};
use hopt_passes::{Pipeline, Settings};
use std::fmt;

/// Far more than a generated program takes, however it is optimized.
const FUEL: u64 = 10_000_000;

/// Where a program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Engines {
    /// In the interpreter, and as native code.
    #[default]
    Both,
    /// In the interpreter alone.
    Interpreter,
}

/// The steps of a check, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The program itself is invalid or undefined.
    Input,
    /// A training run, or attaching its counts.
    Training,
    /// A pass panics, or leaves invalid IR.
    Passes,
    /// The printed module does not parse to itself.
    Text,
    /// The optimized program is undefined.
    Undefined,
    /// The optimized program does something else.
    Mismatch,
    /// The back end panics or refuses, or the register allocation is wrong.
    Compilation,
    /// The native code crashes, hangs or does something else.
    Native,
}

/// Why a case fails.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Where it fails.
    pub stage: Stage,
    /// How it fails.
    pub message: String,
}

impl Failure {
    pub(super) fn new(stage: Stage, message: impl fmt::Display) -> Self {
        Self { stage, message: message.to_string() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let context = match self.stage {
            Stage::Input => "before the passes",
            Stage::Training => "in training",
            Stage::Passes => "in the passes",
            Stage::Text => "in the text",
            Stage::Undefined | Stage::Mismatch => "after the passes",
            Stage::Compilation => "in the back end",
            Stage::Native => "in native code",
        };
        write!(f, "{context}: {}", self.message)
    }
}

/// All that can be seen of a run.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Behaviour {
    pub(super) status: u8,
    pub(super) output: Vec<u8>,
}

impl Behaviour {
    pub(super) fn of(module: &Module, failing_guards: bool) -> Result<Self, hopt_interp::Error> {
        let mut output = Vec::new();
        let status = interpreter(module).stdout(&mut output).failing_guards(failing_guards).run_main(&["case"])? as u8;
        Ok(Self { status, output })
    }

    fn must_equal(&self, expected: &Self, stage: Stage) -> Result<(), Failure> {
        let same = self.output.iter().zip(&expected.output).take_while(|(ours, theirs)| ours == theirs).count();
        let [ours, theirs] = [self, expected].map(|run| &run.output[same..run.output.len().min(same + 8)]);
        let message = match self == expected {
            true => return Ok(()),
            false if self.status != expected.status => {
                format!("the status is {}, not {}", self.status, expected.status)
            }
            false => format!("from byte {same} the output is {ours:02x?}, not {theirs:02x?}"),
        };
        Err(Failure::new(stage, message))
    }
}

pub(super) fn interpreter(module: &Module) -> Interpreter<'_> {
    Interpreter::new(module).limits(Limits::default().with_fuel(FUEL).with_memory(64 << 20))
}

/// A program, the passes to run on it, and the machine to compile it for. Its text is that of a file test.
#[derive(Clone, Debug)]
pub struct Case {
    /// The program.
    pub module: Module,
    /// Each with its options.
    pub(crate) passes: Vec<String>,
    pub(crate) level: Level,
    /// Whether the result is printed and parsed again, which takes as long as all the other checks.
    pub(super) checks_text: bool,
}

impl Case {
    /// Reads what [`fmt::Display`] writes.
    pub fn parse(file: &str, text: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let directive = |key: &str| text.lines().take(2).find_map(|line| line.strip_prefix(key)).map(str::trim);
        let pipeline =
            Pipeline::parse(directive("// passes:").ok_or("the first line must be `// passes: <pipeline>`")?)?;
        let level = directive("// march:").map_or(Some(Level::default()), Level::from_name).ok_or("unknown level")?;
        Ok(Self { module: hopt_ir::text::parse(file, text)?, passes: steps(pipeline), level, checks_text: true })
    }

    /// The passes, as `--passes` takes them.
    pub fn pipeline(&self) -> String {
        self.passes.join(",")
    }

    /// Runs the program before and after the passes, and says which of them acted.
    pub fn check(&self, engines: Engines) -> Result<Tally, Failure> {
        let mut tally = Tally::default();
        self.check_against(&self.expected()?, engines, &mut tally).map(|()| tally)
    }

    pub(super) fn expected(&self) -> Result<Behaviour, Failure> {
        hopt_ir::verify(&self.module).map_err(|error| Failure::new(Stage::Input, error))?;
        Behaviour::of(&self.module, false).map_err(|error| Failure::new(Stage::Input, error))
    }

    pub(super) fn check_against(
        &self,
        expected: &Behaviour,
        engines: Engines,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        let mut module = self.optimize(expected, tally)?;
        if self.checks_text {
            let text = module.to_string();
            module = hopt_ir::text::parse("optimized.hir", &text).map_err(|error| Failure::new(Stage::Text, error))?;
            if module.to_string() != text {
                return Err(Failure::new(Stage::Text, "printing is not a fixed point"));
            }
        }
        // The fallback of a versioned loop is otherwise seldom run.
        if self.checks_text || module.functions.values().any(has_guard) {
            let undefined = |error| Failure::new(Stage::Undefined, format!("with failing guards, {error}"));
            Behaviour::of(&module, true).map_err(undefined)?.must_equal(expected, Stage::Mismatch)?;
        }
        if engines == Engines::Both {
            let lowering = Pipeline::parse("lower-regions,lower-prof").expect("these passes exist");
            lowering.run(&mut module, &self.settings()).map_err(|error| Failure::new(Stage::Passes, error))?;
            native::run(&module, self.level, self.level <= host_level())?
                .map_or(Ok(()), |run| run.must_equal(expected, Stage::Native))?;
        }
        Ok(())
    }

    /// The module after the passes, if the interpreter sees no change in it.
    pub(super) fn optimize(&self, expected: &Behaviour, tally: &mut Tally) -> Result<Module, Failure> {
        let mut module = self.module.clone();
        let pipeline = Pipeline::parse(&self.pipeline()).map_err(|error| Failure::new(Stage::Input, error))?;
        let report = pipeline.run(&mut module, &self.settings()).map_err(|error| Failure::new(Stage::Passes, error))?;
        tally.record(&pipeline, &report);
        let run = Behaviour::of(&module, false).map_err(|error| Failure::new(Stage::Undefined, error))?;
        run.must_equal(expected, Stage::Mismatch).map(|()| module)
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.target, settings.verify_each, settings.remarks) = (Target::new(self.level), true, true);
        settings
    }

    /// This case with its first pass already run.
    pub(super) fn after_first_pass(&self) -> Option<Self> {
        let ((first, rest), mut module) = (self.passes.split_first()?, self.module.clone());
        Pipeline::parse(first).ok()?.run(&mut module, &self.settings()).ok()?;
        Some(Self { module, passes: rest.to_vec(), ..*self })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "// passes: {}\n// march: {}\n{}", self.pipeline(), self.level, self.module)
    }
}

fn has_guard(func: &Function) -> bool {
    func.all_ops().into_iter().any(|op| func.opcode(op) == Opcode::Guard)
}

/// The text of each pass of `pipeline`.
pub(super) fn steps(mut pipeline: Pipeline) -> Vec<String> {
    let count = pipeline.passes().len();
    let mut steps: Vec<String> = (0..count).rev().map(|last| pipeline.split_off(last).to_string()).collect();
    steps.reverse();
    steps
}
