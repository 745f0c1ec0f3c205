//! Profile feedback: adding counters to a module, and attaching what they counted.
//!
//! A training build runs [`Pipeline::preparation`](crate::Pipeline::preparation), `instr`, any optimizations, and
//! `lower-prof` if it is to be native. Its counts are fetched with [`recorded`]. The final
//! build runs the same preparation, then [`attach`].

mod attach;
mod calls;
mod exits;
mod insert;
pub(crate) mod instrument;
mod iterations;
pub(crate) mod lower;
mod nest;
pub(crate) mod points;
pub(crate) mod promote;
mod runtime;
mod sites;
pub(crate) mod specialize;
mod stale;
mod survey;
mod targets;
mod tree;

pub use attach::{Attachment, attach};
pub use nest::LoopNest;
pub(crate) use runtime::link_from;
pub use runtime::link_runtime;
pub use stale::Salvage;

use hopt_ir::profile::{FunctionProfile, Profile};
use hopt_ir::{Diagnostic, Module, Opcode};

/// The variable that holds all of a module's counters.
const COUNTERS: &str = "__hopt_counters";
/// The constant that says what they count: the start of a `.hprof` file.
const DESCRIPTION: &str = "__hopt_description";
/// The constant that tells the run time where each kind of counter lies.
const SIZES: &str = "__hopt_sizes";
/// The constant with the address and the key of each function that may be called indirectly.
const TARGETS: &str = "__hopt_targets";
/// How many functions of the whole process have been called.
const CLOCK: &str = "__hopt_clock";

/// Whether `instr` has run on `module`.
pub fn is_instrumented(module: &Module) -> bool {
    module.defines(DESCRIPTION)
}

/// Whether `opcode` is one of the `prof.*` operations, which `lower-prof` turns into plain code.
#[doc(hidden)]
pub fn is_counter(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::ProfCount | Opcode::ProfTrips | Opcode::ProfValue | Opcode::ProfFirst | Opcode::ProfTrace)
}

/// Whether any function of `module` carries counts or a histogram.
pub fn has_profile(module: &Module) -> bool {
    module.functions.values().any(|func| {
        let has_histogram = |block| func.loop_attrs(block).is_some_and(|attrs| attrs.trips.is_some());
        func.entry_count().is_some() || func.all_blocks().into_iter().any(has_histogram)
    })
}

/// The profile of a run of an instrumented module. `variable` gives the final bytes of the variable that it names.
pub fn recorded(module: &Module, variable: impl Fn(&str) -> Option<Vec<u8>>) -> Result<Profile, Diagnostic> {
    let counters = variable(COUNTERS).ok_or_else(|| Diagnostic::new("the module has no counters", None))?;
    let mut profile = Profile::from_run(&description(module)?, &counters)
        .map_err(|error| Diagnostic::new(format!("@{DESCRIPTION} does not describe @{COUNTERS}: {error}"), None))?;
    targets::translate(&mut profile, &variable(TARGETS).unwrap_or_default());
    Ok(profile)
}

/// The instructions that each block executed. A block of a profile that does not know their number counts as one.
#[doc(hidden)]
pub fn block_costs(function: &FunctionProfile) -> Vec<f64> {
    let sizes = function.blocks.iter().map(|block| f64::from(block.instructions.max(1)));
    sizes.zip(function.block_counts()).map(|(size, count)| size * count as f64).collect()
}

fn description(module: &Module) -> Result<Vec<u8>, Diagnostic> {
    let missing = || Diagnostic::new("the module is not instrumented", None);
    let variable = module.symbols.get(DESCRIPTION).and_then(|symbol| symbol.variable()).ok_or_else(missing)?;
    let mut bytes = variable.initializer.as_ref().ok_or_else(missing)?.bytes.clone();
    // An initializer may leave out its trailing zeros, and a description ends in a 64-bit length.
    bytes.resize((variable.size as usize).min(bytes.len() + 8), 0);
    Ok(bytes)
}
