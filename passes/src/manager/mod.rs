//! The pass manager.
//!
//! A run of consecutive function passes takes one function at a time through all of them, with
//! functions in parallel. Whatever is reported is put in the order of the module's functions, so
//! nothing depends on the number of threads.

mod context;
mod edit;
mod history;
mod parameter;
mod pass;
mod pipeline;
mod queries;
mod remark;
mod run;
mod snapshot;

pub use context::{Analysis, Context, ModuleContext};
pub use edit::Edit;
pub use parameter::{FORCE, Parameter, Params};
pub use pass::Pass;
pub use pipeline::{Pipeline, UsageError};
pub use remark::{Remark, RemarkKind};
pub(crate) use run::make_plain;
pub use run::{Failure, PipelineError, Report, Settings};
pub use snapshot::Snapshot;
