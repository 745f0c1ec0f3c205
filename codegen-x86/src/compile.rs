//! Compiles one function.

use crate::code::MachineCode;
use crate::options::Options;
use hopt_ir::{Diagnostic, Function, SymbolTable};

pub(crate) fn compile_function(_: Function, _: &SymbolTable, _: &Options) -> Result<MachineCode, Diagnostic> {
    Err(Diagnostic::new("native code is not available yet", None))
}
