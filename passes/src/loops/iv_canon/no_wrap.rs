//! Proves that narrow arithmetic on counters does not wrap.

use super::MAX_QUERIES;
use crate::analysis::scev::{Affine, Atom, Expr, Scev, Sign};
use crate::loops::site::Site;
use hopt_ir::{Flags, Function, Op, Opcode, Value};

/// One flag may let the next be proved; this many in a row are found.
const ROUNDS: usize = 3;
/// Products of numbers of this width cannot wrap in the analysis' 64 bits unnoticed.
const MAX_BITS: u32 = 32;

/// Says how many flags were added.
pub(super) fn infer(func: &mut Function, site: Site<'_>) -> usize {
    let mut added = 0;
    for _ in 0..ROUNDS {
        let scev = site.scev(func);
        let varies = |value| scev.affine_value(value, site.lp).is_some_and(|affine| affine.step != 0.into());
        let wanted = site.own_ops(func).into_iter().filter_map(|op| Some((op, missing(func, op)?)));
        let wanted = wanted.filter(|&(op, _)| {
            varies(func.operand(op, 0)) || func.operands(op).get(1).is_some_and(|&value| varies(value))
        });
        let proved =
            wanted.take(MAX_QUERIES).filter_map(|(op, flags)| Some((op, prove(func, site, &scev, op, flags)?)));
        let proved: Vec<(Op, Flags)> = proved.collect();
        if proved.is_empty() {
            break;
        }
        added += proved.len();
        proved.into_iter().for_each(|(op, flag)| func.set_flags(op, func.flags(op) | flag));
    }
    added
}

/// The flags that `op` lacks and that widening could use.
fn missing(func: &Function, op: Op) -> Option<Flags> {
    let is_narrow = |value: Value| func.ty(value).is_int() && func.ty(value).bits() <= MAX_BITS;
    let useful = match func.opcode(op) {
        Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Shl => Flags::NO_WRAP,
        Opcode::ZExt => Flags::NNEG,
        _ => return None,
    };
    Some(useful.without(func.flags(op))).filter(|&flags| flags != Flags::NONE && is_narrow(func.operand(op, 0)))
}

fn prove(func: &Function, site: Site<'_>, scev: &Scev<'_>, op: Op, wanted: Flags) -> Option<Flags> {
    let block = func.block_of(op);
    let sweep = scev.sweep(site.lp, block);
    let operand = |index, sign| scev.seen_from(block, func.operand(op, index), Some(sign));
    let bits = func.ty(func.operand(op, 0)).bits();
    if wanted == Flags::NNEG {
        let signed = operand(0, Sign::Signed);
        // A counter without signed overflow that starts at zero or above and rises stays there.
        let rises = |affine: Affine| {
            sweep.facts.range(&affine.start).0 >= 0 && (0..1 << bits).contains(&sweep.facts.range(&affine.step).0)
        };
        let is_monotone =
            || scev.affine(&signed, site.lp).filter(|affine| affine.step.as_constant().is_some()).is_some_and(rises);
        return (sweep.range(&signed).0 >= 0 || is_monotone()).then_some(wanted);
    }
    let never_wraps = |sign: Sign| {
        let combine = |left: &Expr| match func.opcode(op) {
            Opcode::Add => Some(left + &operand(1, sign)),
            Opcode::Sub => Some(left - &operand(1, sign)),
            Opcode::Mul if bits < 32 || sign == Sign::Signed || func.as_int(func.operand(op, 1))? >= 0 => {
                Some(left * &operand(1, sign))
            }
            Opcode::Shl => {
                Some(left * (1 << func.as_bits(func.operand(op, 1)).filter(|&amount| amount < bits.into())?))
            }
            _ => None,
        };
        let (lowest, highest) = sign.limits(bits);
        let fits = |exact: Expr| matches!(sweep.range(&exact), (low, high) if lowest <= low && high <= highest);
        combine(&operand(0, sign)).is_some_and(fits)
            || by_induction(func, site, scev, op, sign).and_then(|counter| combine(&counter)).is_some_and(fits)
    };
    let signs = [(Flags::NSW, Sign::Signed), (Flags::NUW, Sign::Unsigned)].into_iter();
    signs.filter(|&(flag, sign)| wanted.contains(flag) && never_wraps(sign)).map(|entry| entry.0).reduce(Flags::with)
}

/// What the counter that `step` advances is, so long as `step` has not wrapped in an earlier iteration.
fn by_induction(func: &Function, site: Site<'_>, scev: &Scev<'_>, step: Op, sign: Sign) -> Option<Expr> {
    let phi = func.defined_by(func.operand(step, 0), Opcode::Phi).filter(|&phi| func.block_of(phi) == site.header)?;
    (func.incoming(phi, site.back_edge(func)) == func.result(step)).then_some(())?;
    let amount = sign.extend(func.as_int(func.operand(step, 1))?, func.ty(func.result(step)).bits());
    let direction = match func.opcode(step) {
        Opcode::Add => 1,
        Opcode::Sub => -1,
        _ => return None,
    };
    let start = scev.seen_from(site.header, func.incoming(phi, site.entry_edge(func)), Some(sign));
    Some(Affine { start, step: (amount * direction).into() }.at(&Atom::Iteration(site.lp).into()))
}
