//! `lower-guards`: settles the guards once no pass will add to them.
//!
//! They become ordinary conditions, so that equal ones can be merged and threaded. The marks of inlined `restrict`
//! parameters go as well.

use crate::Context;
use hopt_ir::{Attr, Function, Opcode};

pub(crate) fn run(func: &mut Function, _: &mut Context<'_>) {
    for op in func.all_ops() {
        if func.opcode(op) == Opcode::Guard {
            func.rewrite_op(op, Opcode::Freeze, Attr::None, &[func.operand(op, 0)]);
        } else {
            hopt_ir::lower::lower_hint(func, op);
        }
    }
}
