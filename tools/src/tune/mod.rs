//! Tunes parameters and the order of passes to one program, by timing it.
//!
//! `search` tries changes on a `Bench`, and finds a `Tuning`. The bench of `hopt --tune` builds and runs real
//! programs.

mod command;
mod comparison;
mod file;
mod programs;
mod search;
mod space;

pub(crate) use command::TuneOptions;
pub use comparison::Comparison;
pub use file::{Change, Tuning};
pub use search::{Bench, Event, Fault, Limits, Outcome, search};
pub use space::changes_to_try;
