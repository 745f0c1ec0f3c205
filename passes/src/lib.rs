//! The pass manager, analyses and transforms of hopt.
//!
//! A [`Pipeline`] is parsed from text or made for an optimization level, and run on a module.
//! [`PASSES`] lists what it may name.

mod analysis;
mod loops;
mod manager;
mod nests;
mod outline;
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

pub use manager::{
    Analysis, Context, Edit, Failure, ModuleContext, Parameter, Params, Pass, Pipeline, PipelineError, Remark,
    RemarkKind, Report, Settings, UsageError,
};
pub use pipelines::{OptLevel, PipelineOptions};
pub use table::PASSES;
pub use tune::{LoopTuning, Variant};
pub use whole_program::summary;
