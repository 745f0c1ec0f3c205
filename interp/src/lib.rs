//! The interpreter that defines what hopt's IR means.
//!
//! An [`Interpreter`] verifies and runs a module, with regions or without, and stops with an [`Error`]
//! where the program's behaviour is undefined. It offers the common functions of the C library,
//! and touches nothing outside itself but the streams that it is given.
//!
//! ```
//! use hopt_interp::{Interpreter, Outcome};
//! use hopt_ir::{Builder, Function, Module, Opcode, Signature, Type};
//!
//! let mut func = Function::new("twice".into(), Signature::new(&[Type::I32], &[Type::I32]));
//! let (entry, x) = (func.entry(), func.params()[0]);
//! let mut builder = Builder::at_end(&mut func, entry);
//! let sum = builder.binary(Opcode::Add, x, x);
//! builder.ret(&[sum]);
//! let mut module = Module::default();
//! module.define(func);
//!
//! let outcome = Interpreter::new(&module).call("twice", &[21])?;
//! assert_eq!(outcome.scalar(), Some(42));
//! # Ok::<(), hopt_interp::Error>(())
//! ```

#![deny(missing_docs)]

mod calls;
mod cell;
mod code;
mod decode;
mod error;
mod execute;
mod general;
mod image;
mod interpreter;
mod library;
mod memory;
mod varargs;

pub use error::{Activation, Error, ErrorKind};
pub use interpreter::{Interpreter, Limits, Outcome};
