//! Bit-fields of words that were put together from parts, as those of odd sizes are.

use hopt_ir::{Function, Op, Opcode, Value};

/// How deep to look into a word.
const MAX_DEPTH: usize = 4;

/// Lets the `and` with a constant `op` read only the part that holds its field.
pub(super) fn skip_other_parts(func: &mut Function, op: Op) -> Option<()> {
    let [word, mask] = func.operand_array(op);
    let mask = u64::try_from(func.as_bits(mask).filter(|_| func.ty(word).is_int())?).ok()?;
    let (reader, wanted) = match func.defined_by(word, Opcode::LShr).filter(|_| func.uses(word).len() == 1) {
        Some(shift) => (shift, mask << func.as_bits(func.operand(shift, 1)).filter(|&count| count < 64)?),
        None => (op, mask),
    };
    for _ in 0..MAX_DEPTH {
        let [first, second] = func.operand_array(func.defined_by(func.operand(reader, 0), Opcode::Or)?);
        let matters = |part| possible_ones(func, part, MAX_DEPTH) & wanted != 0;
        let part = if matters(first) { (!matters(second)).then_some(first)? } else { second };
        func.set_operand(reader, 0, part);
    }
    Some(())
}

/// The bits of `value` that may be set.
fn possible_ones(func: &Function, value: Value, depth: usize) -> u64 {
    let all = u64::MAX >> 64u32.saturating_sub(func.ty(value).bits());
    let Some(op) = func.def_op(value).filter(|_| depth > 0) else { return all };
    let of_operand = |index| possible_ones(func, func.operand(op, index), depth - 1);
    all & match func.opcode(op) {
        Opcode::ZExt => of_operand(0),
        Opcode::Or => of_operand(0) | of_operand(1),
        Opcode::Shl if let Some(count @ ..64) = func.as_bits(func.operand(op, 1)) => of_operand(0) << count,
        _ => all,
    }
}
