//! From one legalized function to machine code.

use crate::code::MachineCode;
use crate::options::Options;
use crate::{allocate, emit, prepare, select};
use hopt_ir::{Diagnostic, Function, FunctionAttrs, SymbolTable};

/// Compiles `func`, which is in CFG form and has been legalized.
pub(crate) fn compile_function(
    mut func: Function,
    symbols: &SymbolTable,
    options: &Options,
) -> Result<MachineCode, Diagnostic> {
    let symbol = symbols.get(func.name().as_str());
    let attrs = symbol.map_or(FunctionAttrs::NONE, |symbol| symbol.function_attrs());
    let cx = Context {
        symbols,
        options,
        prefers_size: attrs.intersects(FunctionAttrs::OPTIMIZE_SIZE | FunctionAttrs::COLD)
            || func.entry_count() == Some(0),
        is_trained: func.entry_count() > Some(0),
        has_own_section: symbol.is_some_and(|symbol| symbol.section.is_some()),
    };
    let shape = prepare::prepare(&mut func, cx);
    let body = select::select(&func, &shape, cx)?;
    let internal = |message| Diagnostic::new(format!("cannot compile `{}`: {message}", func.name()), None);
    let allocation = allocate::allocate(&body, options).map_err(internal)?;
    emit::emit(&func, body, &allocation, cx).map_err(internal)
}

/// What every stage knows besides the function.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) symbols: &'a SymbolTable,
    pub(crate) options: &'a Options,
    /// Whether the function is cold or asks for small code.
    pub(crate) prefers_size: bool,
    /// Whether its frequencies were measured.
    pub(crate) is_trained: bool,
    pub(crate) has_own_section: bool,
}

impl Context<'_> {
    /// Whether AVX2, FMA and the bit manipulation instructions may be used.
    pub(crate) fn has_v3(self) -> bool {
        self.options.target.level >= hopt_ir::Level::V3
    }

    /// Whether to spend bytes on speed.
    pub(crate) fn prefers_speed(self) -> bool {
        self.options.optimize && !self.prefers_size
    }
}
