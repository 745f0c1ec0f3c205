//! A structure of two floats crosses a call as a vector, and is split and joined as an integer. Finding the lanes
//! again keeps the floats out of the general registers.

use hopt_ir::Opcode::*;
use hopt_ir::{Attr, Builder, Function, Opcode, Type, Value};

const PAIR: Type = Type::F32.vector(2);

pub(super) fn lanes(func: &mut Function) {
    for op in func.all_ops() {
        if func.opcode(op) != Bitcast {
            continue;
        }
        let (bits, ty) = (func.operand(op, 0), func.ty(func.result(op)));
        if let Some((pair, lane)) = taken_from(func, bits).filter(|_| ty == Type::F32) {
            let lane = func.int(Type::I64, lane);
            func.rewrite_op(op, ExtractElement, Attr::None, &[pair, lane]);
        } else if let Some(floats) = joined_from(func, bits).filter(|_| ty == PAIR) {
            let b = &mut Builder::before(func, op);
            let pair = floats.into_iter().zip(0..).fold(b.func.poison(PAIR), |pair, (float, lane)| {
                let lane = b.int(Type::I64, lane);
                b.value(InsertElement, Attr::None, &[pair, float, lane], PAIR)
            });
            func.replace_op(op, pair);
        }
    }
}

/// What `value` is cast from, if that is a `ty`.
fn before_cast(func: &Function, value: Value, cast: Opcode, ty: Type) -> Option<Value> {
    Some(func.operand(func.defined_by(value, cast)?, 0)).filter(|&source| func.ty(source) == ty)
}

/// What is shifted by one lane to give `value`.
fn before_shift(func: &Function, value: Value, shift: Opcode) -> Option<Value> {
    let [source, amount] = func.operand_array(func.defined_by(value, shift)?);
    (func.as_int(amount) == Some(32)).then_some(source)
}

/// The pair and the lane whose bits these are.
fn taken_from(func: &Function, bits: Value) -> Option<(Value, i64)> {
    let word = before_cast(func, bits, Trunc, Type::I64)?;
    let (word, lane) = before_shift(func, word, LShr).map_or((word, 0), |word| (word, 1));
    Some((before_cast(func, word, Bitcast, PAIR)?, lane))
}

/// The two floats whose bits these are.
fn joined_from(func: &Function, bits: Value) -> Option<[Value; 2]> {
    let [x, y] = func.operand_array(func.defined_by(bits, Or)?);
    let float = |word| before_cast(func, before_cast(func, word, ZExt, Type::I32)?, Bitcast, Type::F32);
    [[x, y], [y, x]].into_iter().find_map(|[low, high]| Some([float(low)?, float(before_shift(func, high, Shl)?)?]))
}
