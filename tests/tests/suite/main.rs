//! The tests that span crates. They share one binary, so that it is linked once.

mod builder;
mod c_campaigns;
mod counters;
mod dialect;
mod fidelity;
mod file_tests;
mod generated;
mod invalid_modules;
mod jit;
mod outside_passes;
mod reference;
mod repeated_work;
mod reproducers;
mod signatures;
mod tuned_loops;
