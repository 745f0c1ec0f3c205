//! Compiles a module in this process, counts what it does, and compiles it again for those counts.
//!
//! A [`Compiler`] holds one module, and makes any number of builds of it. Each is a [`Code`], which owns its memory:
//! no page of it is ever both writable and executable, and dropping it frees them all.
//!
//! ```
//! use hopt::jit::{Compiler, Options};
//!
//! let text = "
//! func @sum(%cells: ptr, %n: i64) -> i32 {
//!   %total = for %i = 0 to %n carry(%sum = 0 : i32) {
//!     %place = ptradd %cells, %i, 4
//!     %cell = load i32, %place
//!     %next = add %sum, %cell
//!     yield %next
//!   }
//!   return %total
//! }";
//! type Sum = extern "C" fn(*const i32, i64) -> i32;
//! let cells = [3, 1, 4];
//! let compiler = Compiler::new(hopt::ir::text::parse("sum.hir", text)?, Options::default())?;
//!
//! let counting = compiler.compile_with_counters()?;
//! // SAFETY: it reads three cells.
//! assert_eq!(unsafe { counting.function::<Sum>("sum")?.call((cells.as_ptr(), 3)) }, 8);
//!
//! let profile = counting.profile()?;
//! assert_eq!(profile.functions[0].loops[0].histogram().unwrap().entries(), 1);
//! let tuned = compiler.compile_with_profile(&profile)?;
//! // SAFETY: it reads two cells.
//! assert_eq!(unsafe { tuned.function::<Sum>("sum")?.call((cells.as_ptr(), 2)) }, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod code;
mod error;
mod function;
mod options;

pub use code::Code;
pub use error::Error;
pub use function::{Function, FunctionPointer, Output, Scalar};
pub use options::Options;

use crate::driver::{self, asm};
use hopt_codegen_x86::Jit;
use hopt_ir::profile::Profile;
use hopt_ir::{Diagnostic, Module};
use hopt_passes::{OptLevel, Pipeline, PipelineOptions, Remark, RemarkKind};

/// A module that is ready to be compiled, any number of times and from any thread.
///
/// Every build has its own copy of the module's variables. State that must outlast a build belongs to the host.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// At the point where counters go in and profiles are attached.
    prepared: Module,
    options: Options,
}

impl Compiler {
    /// Verifies `module`, checks it against the host's functions, and runs the passes that all its builds share.
    pub fn new(mut module: Module, options: Options) -> Result<Self, Error> {
        hopt_ir::verify(&module).map_err(Error::Invalid)?;
        if let Some(call) = module.constructors.iter().chain(&module.destructors).next() {
            let message = format!("@{} is a constructor or destructor, which nothing would run", call.function);
            return Err(Error::Invalid(Diagnostic::new(message, None)));
        }
        options.bind_host(&mut module)?;
        driver::optimize(&Pipeline::preparation(), &mut module, &options.settings)?;
        Ok(Self { prepared: module, options })
    }

    /// A build without counters or a profile.
    pub fn compile(&self) -> Result<Code, Error> {
        self.build(self.prepared.clone(), &Pipeline::optimization(&self.options.pipeline), Vec::new())
    }

    /// A quick build that counts edges, trips and values as it runs. [`Code::profile`] reads the counts.
    pub fn compile_with_counters(&self) -> Result<Code, Error> {
        let built_in = |text| Pipeline::parse(text).expect("these passes are built in");
        let mut pipeline = built_in("instr");
        pipeline.append(Pipeline::optimization(&PipelineOptions::new(self.options.counting_level)));
        pipeline.append(built_in(match self.options.atomic_counters {
            true => "lower-prof{profile-update-atomic}",
            false => "lower-prof",
        }));
        self.build(self.prepared.clone(), &pipeline, Vec::new())
    }

    /// A build that is optimized for `profile`. What the profile never saw run is compiled for size.
    ///
    /// Any profile gives correct code. One that does not fit the module gives a warning in [`Code::remarks`].
    pub fn compile_with_profile(&self, profile: &Profile) -> Result<Code, Error> {
        let mut module = self.prepared.clone();
        let warnings = hopt_passes::profile::attach(&mut module, profile).warnings.into_iter().map(|warning| {
            let mut remark = Remark::new("profile", RemarkKind::Warning, warning.message);
            remark.position = warning.position;
            remark
        });
        self.build(module, &Pipeline::optimization(&self.options.pipeline), warnings.collect())
    }

    fn build(&self, mut module: Module, pipeline: &Pipeline, mut remarks: Vec<Remark>) -> Result<Code, Error> {
        remarks.extend(driver::optimize(pipeline, &mut module, &self.options.settings)?.remarks);
        let mut codegen = hopt_codegen_x86::Options::new(self.options.settings.target.clone());
        codegen.optimize = self.options.pipeline.level != OptLevel::O0;
        // The passes have verified their result.
        codegen.verify = false;
        let jit = load(&mut module, &codegen, |name| self.options.address_of(name))?;
        Ok(Code { jit, module, codegen, remarks })
    }
}

/// Lowers and compiles `module`, and loads it. `resolve` is asked first for the symbols that it does not define.
pub(crate) fn load(
    module: &mut Module,
    options: &hopt_codegen_x86::Options,
    resolve: impl Fn(&str) -> Option<*const u8>,
) -> Result<Jit, crate::Error> {
    driver::compile(module, options, |module| {
        asm::encode(module, &options.target)?;
        Ok(Jit::with_symbols(module, options, &resolve)?)
    })
}
