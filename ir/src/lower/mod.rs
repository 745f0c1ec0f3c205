//! Lowers a function to a plain CFG of built-in operations.

mod regions;

pub use regions::lower_regions;

use crate::dialect::Folded;
use crate::{Attr, Builder, Entity, Function, Op, Opcode};

/// Replaces `op` by its value if it only informs or questions the optimizer, and says whether it did.
///
/// Those are `is.constant`, `scope` and `restrict`. Lower a `scope` only together with its `restrict`s.
#[doc(hidden)]
pub fn lower_hint(func: &mut Function, op: Op) -> bool {
    let value = match func.opcode(op) {
        Opcode::IsConstant => func.bool(func.as_bits(func.operand(op, 0)).is_some()),
        Opcode::Scope => func.zero(func.ty(func.result(op))),
        Opcode::Restrict => func.operand(op, 0),
        _ => return false,
    };
    func.replace_op(op, value);
    true
}

/// Replaces every operation of a dialect by what it folds to or else its lowering, and says whether there were any.
///
/// A lowering may build regions, so call this before [`lower_regions`]. It may also build operations of other
/// dialects, which are lowered in turn.
///
/// # Panics
/// If a lowering returns the wrong number of values.
pub fn lower_dialects(func: &mut Function) -> bool {
    let (mut changed, mut index) = (false, 0);
    while func.may_have_dialects() && index < func.op_capacity() {
        let op = Op::new(index);
        index += 1;
        let Attr::Dialect(dialect) = func.attr(op) else { continue };
        if func.is_live(op) {
            let definition = dialect.definition.clone();
            let folded = definition.fold(func, op).filter(|_| !definition.effects().is_observable());
            let values = match folded {
                Some(Folded::Value(value)) => vec![value],
                Some(Folded::Constant(constant)) => vec![func.constant(func.ty(func.result(op)), constant)],
                None => definition.lower(&mut Builder::before(func, op), op),
            };
            let results = func.results(op).to_vec();
            assert_eq!(
                values.len(),
                results.len(),
                "the lowering of `{}` must replace every result",
                definition.name()
            );
            results.into_iter().zip(values).for_each(|(result, value)| func.replace_uses(result, value));
            func.erase_op(op);
            changed = true;
        }
    }
    changed
}
