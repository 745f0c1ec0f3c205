//! The tests, campaigns and benchmarks that span the crates of hopt.

pub mod differential;
pub mod fidelity;
pub mod generator;
