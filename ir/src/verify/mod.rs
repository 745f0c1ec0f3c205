//! The verifier. Every pass may assume these invariants, and must keep them.
//!
//! Symbols:
//! - every body has a function symbol with the same signature, and every symbol that is mentioned is declared;
//! - alignments are powers of two, and objects are no larger than [`MAX_OBJECT_BYTES`];
//! - a variable's data lies within it; its addresses are in order, do not overlap, and are not thread-local;
//! - an alias leads, without a cycle, to a definition; internal symbols and resolvers are defined;
//! - constructors and destructors are functions or aliases;
//! - `signext` and `zeroext` are on integers, `byval` and `sret` on addresses, and neither of these on a result.
//!
//! Structure:
//! - a block is phis, then other operations, then one terminator;
//! - only the entry of a region has arguments; it has no phis and no predecessors;
//! - the arguments of the function's entry are its parameters;
//! - an edge stays in its region, and a terminator has the successors that its opcode says;
//! - only `for`, `while` and `if` own regions, at most [`MAX_REGION_DEPTH`] deep;
//! - `return` is in the outermost region, `condition` in the first of a `while`, and `yield` in any other;
//! - `alloca` is in the function's entry block.
//!
//! Values:
//! - every operand is a constant that fits its type, or has a live definition in its own or an enclosing region;
//! - in a reachable block the definition dominates the use, which for a phi is at the end of the predecessor;
//! - a thread-local variable is used by `threadlocal.address` alone.
//!
//! Operations:
//! - operands, results, attribute and flags are as the [`Opcode`](crate::Opcode) describes them;
//! - the cases of a `switch` are distinct, and a constant step of a `for` is positive;
//! - a call agrees with its own [`CallSite`](crate::CallSite). It need not agree with the callee's declaration:
//!   in C such a call is undefined only if it runs;
//! - an operation of a dialect passes its own check.
//!
//! Profile data is not checked: any profile is legal.

mod operations;
mod structure;
mod symbols;

pub(crate) use structure::check_function;
pub(crate) use symbols::check_symbols;

use crate::text::Names;
use crate::{Block, Diagnostic, Function, Module, Op, SymbolTable};

/// How deep `for`, `while` and `if` may be nested.
pub const MAX_REGION_DEPTH: usize = 256;

/// The largest variable or stack slot: the whole address space of a process.
pub const MAX_OBJECT_BYTES: u64 = 1 << 47;

/// What a flaw is in.
#[derive(Clone, Copy)]
pub(crate) enum Site {
    Function,
    Block(Block),
    Op(Op),
    Operand(Op, usize),
}

/// A broken invariant of a body.
pub(crate) struct Flaw {
    pub(crate) site: Site,
    pub(crate) message: String,
}

impl Site {
    fn flaw<T>(self, message: impl Into<String>) -> Result<T, Flaw> {
        Err(Flaw { site: self, message: message.into() })
    }
}

/// Checks a whole module, and reports the first broken invariant.
pub fn verify(module: &Module) -> Result<(), Diagnostic> {
    check_symbols(module).map_err(|(_, message)| Diagnostic::new(message, None))?;
    module.functions.values().try_for_each(|func| verify_function(func, &module.symbols))
}

/// Checks one body. The message shows the offending operation as the function's text has it.
pub fn verify_function(func: &Function, symbols: &SymbolTable) -> Result<(), Diagnostic> {
    let Err(Flaw { site, message }) = check_function(func, symbols) else { return Ok(()) };
    let names = Names::new(func);
    let (context, op) = match site {
        Site::Function => (String::new(), None),
        Site::Block(block) => (format!("{} of ", names.block(block)), func.first_op(block)),
        Site::Op(op) | Site::Operand(op, _) => {
            let text = names.op(op).to_string();
            (
                format!("`{:.200}` in {} of ", text.lines().next().unwrap_or_default(), names.block(func.block_of(op))),
                Some(op),
            )
        }
    };
    let position = op.and_then(|op| func.position(func.loc(op)));
    Err(Diagnostic::new(format!("{message} (in {context}@{})", func.name()), position))
}
