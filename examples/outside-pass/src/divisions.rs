//! The analysis: which floating-point divisions have a divisor that their loop does not change.

use hopt::ir::analysis::Loop;
use hopt::ir::text::Names;
use hopt::ir::{Function, Op, Opcode};
use hopt::passes::{Analysis, Context};

/// Each such division, with the innermost loop around it.
pub(crate) struct InvariantDivisions(pub(crate) Vec<(Op, Loop)>);

impl Analysis for InvariantDivisions {
    fn compute(func: &Function, cx: &Context<'_>) -> Self {
        let loops = cx.loops(func);
        let divisions = func.all_ops().into_iter().filter(|&op| func.opcode(op) == Opcode::FDiv);
        let in_loops = divisions.filter_map(|op| Some((op, loops.loop_of(func.block_of(op))?)));
        Self(in_loops.filter(|&(op, lp)| loops.is_invariant(func, lp, func.operand(op, 1))).collect())
    }
}

/// The pass `print-divisions`, which lets a test see the analysis.
pub(crate) fn print(func: &mut Function, cx: &mut Context<'_>) {
    let (names, loops) = (Names::new(func), cx.loops(func));
    for &(op, lp) in &cx.analysis::<InvariantDivisions>(func).0 {
        cx.list(func, format_args!("in the loop {}: {}", names.block(loops.header(lp)), names.op(op)));
    }
}
