//! Optimizes a module and turns it into output. A bug on the way becomes an error with a reproducer.

pub(crate) mod asm;
pub(crate) mod crash;
mod dot;

use crate::Error;
use hopt_codegen_x86::Options;
use hopt_ir::Module;
use hopt_ir::lower::{lower_dialects, lower_regions};
use hopt_passes::{Failure, Pipeline, PipelineError, Report, Settings};

/// What a module can be turned into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "tools", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// hopt's own text
    #[default]
    Hir,
    /// LLVM text
    Llvm,
    /// An x86-64 ELF object
    #[cfg_attr(feature = "tools", value(name = "obj"))]
    Object,
    /// x86-64 assembly
    #[cfg_attr(feature = "tools", value(name = "asm"))]
    Assembly,
    /// The control-flow graphs, for Graphviz
    Dot,
}

/// Runs `pipeline` on a verified module, and verifies the result.
///
/// If a pass crashes or leaves invalid IR, the error names it and a file in the temporary directory with its input.
pub fn optimize(pipeline: &Pipeline, module: &mut Module, settings: &Settings) -> Result<Report, Error> {
    if pipeline.passes().len() == 0 {
        return Ok(Report::default());
    }
    let input = module.clone();
    run_and_verify(pipeline, module, settings, |symptom| crash::in_pipeline(pipeline, input, settings, symptom))
}

/// [`optimize`] without the copy of the input that a reproducer needs. `on_bug` gets the symptom of a bug.
pub(crate) fn run_and_verify(
    pipeline: &Pipeline,
    module: &mut Module,
    settings: &Settings,
    on_bug: impl FnOnce(String) -> Error,
) -> Result<Report, Error> {
    let symptom = match pipeline.run(module, settings) {
        Ok(report) => match hopt_ir::verify(module) {
            Ok(()) => return Ok(report),
            Err(flaw) => format!("the IR is invalid after the passes: {flaw}"),
        },
        Err(PipelineError { failure: Failure::Refused(reason), .. }) => return Err(reason.into()),
        Err(error) => error.to_string(),
    };
    Err(on_bug(symptom))
}

/// Leaves only what the back end takes: plain CFGs of built-in operations, with counters as ordinary code.
pub fn lower(module: &mut Module, options: &Options) -> Result<(), Error> {
    if options.verify {
        hopt_ir::verify(module)?;
    }
    make_plain(module);
    let is_counter = hopt_passes::profile::is_counter;
    if module.functions.values().any(|func| func.all_ops().into_iter().any(|op| is_counter(func.opcode(op)))) {
        let mut settings = Settings::default();
        settings.target = options.target.clone();
        optimize(&Pipeline::parse("lower-prof")?, module, &settings)?;
    }
    Ok(())
}

fn make_plain(module: &mut Module) {
    for func in module.functions.values_mut() {
        lower_dialects(func);
        lower_regions(func);
        func.remove_unreachable_blocks();
    }
}

/// The bytes of `module` in `format`. Every format but `.hir` lowers the module first.
pub fn emit(module: &mut Module, format: Format, options: &Options) -> Result<Vec<u8>, Error> {
    match format {
        Format::Hir => Ok(module.to_string().into_bytes()),
        Format::Dot => {
            make_plain(module);
            Ok(dot::graph(module).to_string().into_bytes())
        }
        Format::Llvm => {
            lower(module, options)?;
            Ok(hopt_ir::llvm::export(module)?.into_bytes())
        }
        Format::Object => compile(module, options, |module| Ok(asm::emit_object(module, options)?)),
        Format::Assembly => compile(module, options, |module| Ok(asm::listing(module, options)?.into_bytes())),
    }
}

/// Lowers `module`, and hands it to `back_end`.
pub(crate) fn compile<T>(
    module: &mut Module,
    options: &Options,
    back_end: impl Fn(&mut Module) -> Result<T, Error>,
) -> Result<T, Error> {
    lower(module, options)?;
    let flag = |is_set, flag| if is_set { flag } else { "" };
    let flags = [flag(!options.optimize, " -O0"), flag(options.shared, " --shared"), flag(options.debug_lines, " -g")];
    crash::in_back_end(module, &format!("--emit=asm --march={}{}", options.target.level, flags.concat()), back_end)
}
