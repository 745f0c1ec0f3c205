//! Rewrites a function into the operations and types that instruction selection takes.
//!
//! One scan finds what there is to do, which for most functions is nothing. The steps are, in order:
//!
//! 1. operations that the machine lacks become simpler ones of the same types, or calls;
//! 2. vectors become registers and single instructions, or scalars, for which step 1 runs again;
//! 3. the arguments and results that do not fit in registers move to memory;
//! 4. integers of odd widths are held zero-extended in the next register size, and those over 64 bits in two.

mod atomic;
mod calls;
mod expand;
mod float;
mod fold;
mod integers;
mod masked;
mod parts;
pub(crate) mod simd;
mod support;
mod vector;

use hopt_ir::{Diagnostic, Entity, Function, Op, Target, Value};

/// `func` in CFG form, with only what [`compile_function`](crate::compile::compile_function) takes.
pub(crate) fn legalize(mut func: Function, target: &Target) -> Result<Function, Diagnostic> {
    if func.has_regions() {
        return Err(Diagnostic::new(format!("`{}` still has regions: run `lower-regions`", func.name()), None));
    }
    let has_vectors = |func: &Function| has_type(func, |ty| ty.is_vector());
    if has_vectors(&func) {
        masked::expand_all(&mut func, target.level);
    }
    expand_operations(&mut func, target);
    if has_vectors(&func) {
        vector::lower(&mut func, target)?;
        expand_operations(&mut func, target);
    }
    calls::move_to_memory(&mut func);
    if has_type(&func, integers::is_odd) {
        integers::lower(&mut func)?;
    }
    Ok(func)
}

/// Whether the function may hold such a value. Erased ones count too, which costs only time.
fn has_type(func: &Function, wanted: impl Fn(hopt_ir::Type) -> bool) -> bool {
    (0..func.value_capacity()).any(|index| wanted(func.ty(Value::new(index))))
        || func.signature().results.iter().any(|result| wanted(result.ty))
}

fn expand_operations(func: &mut Function, target: &Target) {
    // Last first, so that an expansion that splits its block moves no operation twice.
    let mut pending = func.all_ops();
    while let Some(op) = pending.pop() {
        if !hopt_ir::lower::lower_hint(func, op) && !support::is_direct(func, op, target.level) {
            let first_new = func.op_capacity();
            expand::operation(func, op, target.level);
            pending.extend((first_new..func.op_capacity()).map(Op::new).filter(|&new| func.is_live(new)));
        }
    }
}

fn unsupported(func: &Function, op: Op) -> Diagnostic {
    let types = func.results(op).iter().chain(func.operands(op)).map(|&value| func.ty(value).to_string());
    let message = format!("`{}` on {} is not supported", func.opcode(op), types.collect::<Vec<_>>().join(", "));
    Diagnostic::new(message, func.position(func.loc(op)))
}
