//! A loop optimizer that knows the distribution of each loop's trip count.
//!
//! This is the one crate to depend on. Its features choose the parts that are built:
//!
//! | Feature | Gives |
//! |---|---|
//! | always | [`ir`]: the builder, the verifier, loops, histograms and the text forms; [`load`] |
//! | `passes` | `passes`: the pass manager and the optimizations; `Registry`, for passes and dialects of your own |
//! | `interp` | `interp`: the interpreter |
//! | `x86` | `x86`: objects, assembly and executable memory |
//! | `passes` and `x86` | `jit`, which compiles, counts and recompiles; `driver`, which turns a module into a file's bytes |
//! | `passes` and `interp` | `testing`, for snapshot tests of passes |
//! | `tools`, the default | All of those; `commands`, `profile` and `reduce`; the binaries |
//!
//! ```
//! # #[cfg(all(feature = "passes", feature = "x86"))] {
//! use hopt::driver::{self, Format};
//! use hopt::passes::{OptLevel, Pipeline, PipelineOptions, Settings};
//!
//! let text = "
//! func @sum(%a: ptr, %n: i64) -> i32 {
//!   %s = for %i = 0 to %n step 1 carry(%acc = 0 : i32) {
//!     %p = ptradd %a, %i, 4
//!     %x = load i32, %p
//!     %next = add %acc, %x
//!     yield %next
//!   }
//!   return %s
//! }";
//! let mut module = hopt::ir::text::parse("sum.hir", text)?;
//! let pipeline = Pipeline::standard(&PipelineOptions::new(OptLevel::O3));
//! driver::optimize(&pipeline, &mut module, &Settings::default())?;
//! let object = driver::emit(&mut module, Format::Object, &hopt::x86::Options::default())?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # }
//! # Ok::<(), hopt::Error>(())
//! ```
//!
//! What these pages show is supported. What they hide serves hopt's own crates, and may change in any release.

#![deny(missing_docs)]

#[cfg(feature = "tools")]
mod cc;
#[cfg(feature = "tools")]
pub mod commands;
#[cfg(all(feature = "passes", feature = "x86"))]
pub mod driver;
mod error;
#[cfg(all(feature = "passes", feature = "x86"))]
pub mod jit;
#[cfg(feature = "tools")]
mod lsp;
#[cfg(feature = "tools")]
mod lto;
#[cfg(feature = "tools")]
#[doc(hidden)]
pub mod output;
#[cfg(feature = "tools")]
mod process;
#[cfg(feature = "tools")]
pub mod profile;
#[cfg(feature = "tools")]
pub mod reduce;
#[cfg(feature = "passes")]
mod registry;
mod source;
#[cfg(all(feature = "passes", feature = "interp"))]
pub mod testing;
#[cfg(feature = "tools")]
#[doc(hidden)]
pub mod tune;
#[cfg(feature = "tools")]
mod views;

#[cfg(feature = "x86")]
#[doc(inline)]
pub use hopt_codegen_x86 as x86;
#[cfg(feature = "interp")]
#[doc(inline)]
pub use hopt_interp as interp;
#[doc(inline)]
pub use hopt_ir as ir;
#[cfg(feature = "passes")]
#[doc(inline)]
pub use hopt_passes as passes;

pub use error::{Error, ErrorKind};
#[cfg(feature = "passes")]
pub use registry::Registry;
pub use source::{Source, load};
