//! The one operation that the language adds to the IR.

use hopt::ir::dialect::{Dialects, Folded, OpDefinition};
use hopt::ir::{Builder, Effects, Function, Op, Opcode, Value};
use std::sync::Arc;

/// `%y = rows.clamp %x, %low, %high -> T` is `min(max(x, low), high)`, signed.
pub struct Clamp;

impl OpDefinition for Clamp {
    fn name(&self) -> &str {
        "rows.clamp"
    }

    fn verify(&self, func: &Function, op: Op) -> Result<(), String> {
        let fit = |operands: &[Value], ty| operands.len() == 3 && operands.iter().all(|&x| func.ty(x) == ty);
        match func.results(op) {
            &[result] if func.ty(result).is_int() && fit(func.operands(op), func.ty(result)) => Ok(()),
            _ => Err("it takes three integers of the type of its one result".into()),
        }
    }

    fn effects(&self) -> Effects {
        Effects::NONE
    }

    fn fold(&self, func: &Function, op: Op) -> Option<Folded> {
        let [_, low, high] = func.operand_array(op);
        (func.as_int(low)? >= func.as_int(high)?).then_some(Folded::Value(high))
    }

    fn lower(&self, build: &mut Builder<'_>, op: Op) -> Vec<Value> {
        let [x, low, high] = build.func.operand_array(op);
        let raised = build.binary(Opcode::SMax, x, low);
        vec![build.binary(Opcode::SMin, raised, high)]
    }
}

/// What `hopt::ir::text::parse_with` needs to read our IR back.
pub fn dialects() -> Dialects {
    let mut dialects = Dialects::default();
    dialects.register(Arc::new(Clamp));
    dialects
}
