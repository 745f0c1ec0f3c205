//! The SSA intermediate representation of hopt, with its text forms and profile data.
//!
//! A [`Module`] holds a [`SymbolTable`] and the bodies of its functions. A [`Function`] owns its
//! operations, blocks, regions and values, and hands out `u32` handles to them. A [`Builder`]
//! creates operations at a cursor.
//!
//! ```
//! use hopt_ir::{Builder, Function, Module, Opcode, Signature, Type};
//!
//! let mut func = Function::new("square".into(), Signature::new(&[Type::I64], &[Type::I64]));
//! let (entry, x) = (func.entry(), func.params()[0]);
//! let mut builder = Builder::at_end(&mut func, entry);
//! let product = builder.binary(Opcode::Mul, x, x);
//! builder.ret(&[product]);
//! assert_eq!(func.users(x).count(), 2);
//!
//! let mut module = Module::default();
//! module.define(func);
//! hopt_ir::verify(&module)?;
//! let text = module.to_string();
//! assert_eq!(hopt_ir::text::parse("square.hir", &text)?.to_string(), text);
//! # Ok::<(), hopt_ir::Diagnostic>(())
//! ```
//!
//! # Panics
//!
//! Text and files, however broken, give an error. A function may be invalid while it is being changed, and
//! [`verify`] says what is wrong with it. A handle is an index: as with a slice, a method may panic if it is given
//! one of another function, or the index of an operand that does not exist. The [`analysis`] and [`lower`] modules
//! take only functions that verify.

#![deny(missing_docs)]

pub mod analysis;
mod attr;
mod builder;
mod constant;
mod diagnostic;
pub mod dialect;
mod entity;
pub mod eval;
mod flags;
mod function;
pub mod llvm;
mod location;
pub mod lower;
mod module;
mod name;
mod opcode;
mod predicate;
pub mod profile;
mod signature;
mod target;
pub mod text;
mod types;
mod verify;

pub use attr::{
    Access, AliasTag, AsmRegister, AtomicOrdering, Attr, CallSite, EncodedAsm, InlineAsm, RmwOperator, TagStep,
};
pub use builder::{Builder, Local};
pub use constant::{Constant, sign_extend, truncate};
pub use diagnostic::Diagnostic;
pub use entity::{Block, Entity, EntityMap, Op, Region, Value};
pub use flags::Flags;
pub use function::{CloneMap, Edge, Function, InsertPoint, LoopAttrs, LoopHints, LoopOrigin, Revision, Use, ValueDef};
pub use location::{Loc, Origin, SourcePosition};
pub use module::{
    Initializer, Linkage, Module, Relocation, StartupCall, Symbol, SymbolKind, SymbolTable, Variable, Visibility,
};
pub use name::Name;
pub use opcode::{Effects, Opcode, Shape};
pub use predicate::{FloatPredicate, IntPredicate};
pub use signature::{FunctionAttrs, Param, ParamAttrs, Passing, Signature};
pub use target::{Cache, Costs, Level, Target};
pub use types::{Scalar, Type};
pub use verify::{MAX_OBJECT_BYTES, MAX_REGION_DEPTH, verify, verify_function};
