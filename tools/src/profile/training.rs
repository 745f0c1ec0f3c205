//! Training in the interpreter.

use hopt_interp::{ErrorKind, Interpreter, Limits};
use hopt_ir::profile::Profile;
use hopt_ir::{Diagnostic, Module};

/// How to run a program for its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Training {
    /// The arguments of `@main`, without the program's name.
    pub args: Vec<String>,
    /// How many steps the interpreter may take.
    pub fuel: u64,
}

impl Training {
    /// Enough for seconds of interpretation, so that a run that never ends is soon stopped.
    pub const DEFAULT_FUEL: u64 = 2_000_000_000;
}

impl Default for Training {
    fn default() -> Self {
        Self { args: Vec::new(), fuel: Self::DEFAULT_FUEL }
    }
}

/// A training run that came to its end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainingRun {
    /// What it counted.
    pub profile: Profile,
    /// The program's exit status.
    pub status: i32,
    /// The fuel that it used.
    pub steps: u64,
}

/// Runs `@main` of an instrumented module in the interpreter. The program has no input, and its output is dropped.
pub fn train(module: &Module, training: &Training) -> Result<TrainingRun, Diagnostic> {
    let argv: Vec<&str> = ["training"].into_iter().chain(training.args.iter().map(String::as_str)).collect();
    let mut interpreter = Interpreter::new(module).limits(Limits::default().with_fuel(training.fuel)).lenient(true);
    let status = interpreter.run_main(&argv).map_err(|error| {
        let is_endless = error.kind == ErrorKind::OutOfFuel;
        let mut diagnostic = Diagnostic::from(error);
        diagnostic.message = if is_endless {
            let advice = "choose a shorter run with --train, or allow more with --train-fuel";
            format!("the training run is out of fuel: it did not end within {} steps; {advice}", training.fuel)
        } else {
            format!("the training run failed: {}", diagnostic.message)
        };
        diagnostic
    })?;
    let profile = hopt_passes::profile::recorded(module, |name| interpreter.variable(name).map(<[u8]>::to_vec))?;
    Ok(TrainingRun { profile, status, steps: interpreter.steps() })
}
