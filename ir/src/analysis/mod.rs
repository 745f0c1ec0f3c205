//! The analyses of control flow that passes and back ends share.
//!
//! ```
//! use hopt_ir::analysis::{Dominators, Loops};
//!
//! let text = "func @spin(%n: i64) {\n  for %i = 0 to %n step 1 {\n    yield\n  }\n  return\n}";
//! let module = hopt_ir::text::parse("spin.hir", text)?;
//! let func = &module.functions["spin"];
//! let loops = Loops::new(func, &Dominators::new(func));
//! let only = loops.iter().next().unwrap();
//! assert!(loops.is_innermost(only) && loops.is_invariant(func, only, func.params()[0]));
//! # Ok::<(), hopt_ir::Diagnostic>(())
//! ```

mod dominators;
mod frequencies;
mod loops;
mod probabilities;

pub use dominators::{Dominators, PostDominators};
pub use frequencies::Frequencies;
pub use loops::{Carried, Loop, Loops};
