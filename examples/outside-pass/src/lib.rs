//! An analysis and a pass for hopt, in a crate of their own. `docs/writing-passes.md` walks through them.

mod divisions;
mod reciprocal;

use hopt::Registry;
use hopt::passes::{FORCE, Pass};

static RECIPROCAL: Pass =
    Pass::function("reciprocal", reciprocal::run, "divide once in front of a loop, and multiply in it")
        .with(&[&reciprocal::MIN_COUNT, &FORCE])
        .after("mem2reg");

static PRINT_DIVISIONS: Pass =
    Pass::function("print-divisions", divisions::print, "list the divisions whose divisor a loop does not change")
        .required();

/// The passes of hopt and of this crate.
pub fn registry() -> Registry {
    Registry::new().with_pass(RECIPROCAL).with_pass(PRINT_DIVISIONS)
}
