//! The pass manager, analyses and transforms of hopt.
//!
//! A [`Pipeline`] is parsed from text or made for an optimization level, and run on a module.
//! [`PASSES`] lists what it may name, and a [`Pass`] of your own can join them.
//!
//! ```
//! use hopt_passes::{Pipeline, Settings};
//!
//! let text = "func @f(%x: i32) -> i32 {\n  %y = add %x, 0\n  return %y\n}\n";
//! let mut module = hopt_ir::text::parse("f.hir", text)?;
//! Pipeline::parse("simplify,dce")?.run(&mut module, &Settings::default())?;
//! assert_eq!(module.functions["f"].to_string(), "func @f(%x: i32) -> i32 {\n  return %x\n}\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(missing_docs)]

mod analysis;
mod loops;
mod manager;
mod nests;
mod outline;
#[doc(hidden)]
pub mod paths;
mod pipelines;
pub mod profile;
mod scalar;
mod sparse;
mod ssa;
mod table;
mod tune;
mod vector;
mod whole_program;

/// Parts of what `print-scev` lists, for the language server.
#[doc(hidden)]
pub mod listing {
    pub use crate::analysis::print::{evolution, trip_count};
}

pub use manager::{
    Analysis, Context, Edit, FORCE, Failure, ModuleContext, Parameter, Params, Pass, Pipeline, PipelineError, Remark,
    RemarkKind, Report, Settings, Snapshot, UsageError,
};
pub use pipelines::{OptLevel, PipelineOptions};
pub use table::PASSES;
pub use tune::{LoopTuning, Variant};
#[doc(hidden)]
pub use whole_program::summary;
