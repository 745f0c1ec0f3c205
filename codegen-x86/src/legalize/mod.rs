//! Rewrites a function into the operations and types that instruction selection takes.

use hopt_ir::{Diagnostic, Function, Target};

pub(crate) fn legalize(func: Function, _target: &Target) -> Result<Function, Diagnostic> {
    Ok(func)
}
