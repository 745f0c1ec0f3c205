//! The pass: `x / d` in a loop becomes `x * r`, with `r = 1 / d` in front of the loop.

use crate::divisions::InvariantDivisions;
use hopt::ir::analysis::Loop;
use hopt::ir::{Attr, Builder, Flags, Function, InsertPoint, Op, Opcode};
use hopt::passes::{Context, Parameter};

pub(crate) static MIN_COUNT: Parameter =
    Parameter::number("reciprocal-min-count", 2, [1, 1000], "the count that most entries of the loop must reach");

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    cx.canonicalize_loops(func);
    for &(op, lp) in &cx.analysis::<InvariantDivisions>(func).0 {
        match is_legal(func, cx, op, lp).and_then(|place| pays(func, cx, lp).map(|()| place)) {
            Ok(place) => {
                multiply(func, op, place);
                cx.applied(func, func.loc(op), "multiplied by the reciprocal");
            }
            Err(reason) => cx.declined(func, func.loc(op), reason),
        }
    }
}

/// Gives the place for the reciprocal. A floating-point division cannot trap, so it may run where it did not before.
fn is_legal(func: &Function, cx: &Context<'_>, op: Op, lp: Loop) -> Result<InsertPoint, String> {
    if !func.flags(op).contains(Flags::ARCP) {
        return Err("without `arcp` the result must be rounded only once".into());
    }
    cx.loops(func).before(func, lp).ok_or_else(|| "the loop has no preheader".into())
}

/// A short entry pays for a division all the same, and for the multiplications on top.
fn pays(func: &Function, cx: &Context<'_>, lp: Loop) -> Result<(), String> {
    if cx.is_forced() {
        return Ok(());
    }
    let least = cx.param(&MIN_COUNT);
    if let Some(most) = cx.max_trip_count(func, lp).filter(|&most| most < least) {
        return Err(format!("the loop's count is at most {most}"));
    }
    let histogram = func.loop_attrs(cx.loops(func).header(lp)).and_then(|attrs| attrs.trips.as_ref());
    match histogram.map(|trips| trips.share(least..)) {
        Some(share) if share < 0.5 => {
            Err(format!("only {:.0}% of the entries reach a count of {least}", 100.0 * share))
        }
        _ => Ok(()),
    }
}

/// The reciprocals of one divisor are left for `gvn` to merge.
fn multiply(func: &mut Function, op: Op, place: InsertPoint) {
    let ([dividend, divisor], flags, loc) = (func.operand_array(op), func.flags(op), func.loc(op));
    let one = func.float(func.ty(divisor), 1.0);
    let reciprocal = Builder::at(func, place).located(loc).binary(Opcode::FDiv, one, divisor);
    func.set_value_name(reciprocal, Some("reciprocal".into()));
    func.rewrite_op(op, Opcode::FMul, Attr::None, &[dividend, reciprocal]);
    func.set_flags(op, flags);
}
