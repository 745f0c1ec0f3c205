//! A loop optimizer that knows the distribution of each loop's trip count.
pub mod asm;
pub mod profile;
