//! The passes and operations that a tool knows.

use hopt_ir::dialect::{Dialects, OpDefinition};
use hopt_passes::{PASSES, Pass, Pipeline, UsageError};
use std::fmt;
use std::sync::Arc;

/// The built-in passes and operations, and those that another crate adds.
///
/// ```
/// use hopt::ir::{Function, Loc};
/// use hopt::passes::{Context, Pass};
///
/// fn greet(func: &mut Function, cx: &mut Context<'_>) {
///     cx.declined(func, Loc::UNKNOWN, "hello");
/// }
///
/// let registry = hopt::Registry::new().with_pass(Pass::function("greet", greet, "say hello to each function"));
/// assert_eq!(registry.pipeline("dce,greet")?.passes().len(), 2);
/// # Ok::<(), hopt::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    passes: Vec<Pass>,
    dialects: Dialects,
}

impl Registry {
    /// Only what is built in.
    pub fn new() -> Self {
        Self { passes: PASSES.to_vec(), dialects: Dialects::default() }
    }

    /// Adds a pass, in place of any earlier one of that name. The `-O` pipelines keep to the built-in ones.
    #[must_use]
    pub fn with_pass(mut self, pass: Pass) -> Self {
        self.passes.retain(|earlier| earlier.name != pass.name);
        self.passes.push(pass);
        self
    }

    /// Adds an operation of a dialect, in place of any earlier one of that name.
    #[must_use]
    pub fn with_op(mut self, definition: Arc<dyn OpDefinition>) -> Self {
        self.dialects.register(definition);
        self
    }

    /// Every pass, the built-in ones first.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// The added operations, as a parser takes them.
    pub fn dialects(&self) -> &Dialects {
        &self.dialects
    }

    /// Reads a pipeline of these passes, as in `a,b{key=value},c`.
    pub fn pipeline(&self, text: &str) -> Result<Pipeline, UsageError> {
        Pipeline::parse_with(text, &self.passes)
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passes: Vec<&str> = self.passes.iter().map(|pass| pass.name).collect();
        f.debug_struct("Registry").field("passes", &passes).finish_non_exhaustive()
    }
}
