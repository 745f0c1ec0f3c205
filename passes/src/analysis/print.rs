//! The passes that list analyses: `print-dom`, `print-loops` and `print-scev`.

use super::scev::{Scev, is_analysed};
use crate::Context;
use hopt_ir::analysis::{Dominators, Loop, Loops, PostDominators};
use hopt_ir::text::Names;
use hopt_ir::{Block, Function, Value};

/// Deeper loops are listed without more indentation or their evolutions, which keeps a listing linear in size.
const MAX_DEPTH: u32 = 24;

pub(crate) fn dominators(func: &mut Function, cx: &mut Context<'_>) {
    let (names, dominators, later) = (Names::new(func), cx.dominators(func), cx.analysis::<PostDominators>(func));
    let name = |block: Option<Block>| block.map_or("none".to_owned(), |block| names.block(block).to_string());
    let mut lines = vec![format!("dominators of @{}:", func.name())];
    for block in func.all_blocks() {
        let (above, below) = (name(dominators.immediate(block)), name(later.immediate(block)));
        lines.push(match dominators.is_reachable(block) {
            true => format!("  {}: dominator {above}, post-dominator {below}", names.block(block)),
            false => format!("  {}: unreachable", names.block(block)),
        });
    }
    cx.list(func, lines.join("\n") + "\n");
}

/// The index of a `for`, or else the header.
fn loop_name(func: &Function, names: &Names<'_>, loops: &Loops, lp: Loop) -> String {
    let header = loops.header(lp);
    match (loops.op(lp), func.block_args(header)) {
        (Some(op), [first, ..]) => format!("{} {}", func.opcode(op), names.value(*first)),
        (Some(op), []) => func.opcode(op).to_string(),
        (None, _) => format!("loop {}", names.block(header)),
    }
}

fn indent(loops: &Loops, lp: Loop) -> String {
    "  ".repeat(loops.depth(lp).min(MAX_DEPTH) as usize)
}

pub(crate) fn loops(func: &mut Function, cx: &mut Context<'_>) {
    let (names, loops, frequencies) = (Names::new(func), cx.loops(func), cx.frequencies(func));
    let mut lines = vec![format!("loops of @{}:", func.name())];
    for lp in loops.iter() {
        let (header, indent, iterations) = (loops.header(lp), indent(&loops, lp), frequencies.iterations(lp));
        let place = func.position(loops.loc(func, lp)).map_or(String::new(), |position| format!(" at {position}"));
        lines.push(format!(
            "{indent}{}{place}: {:.2} entries for each call, {iterations:.2} iterations for each entry",
            loop_name(func, &names, &loops, lp),
            frequencies.block(header) / iterations,
        ));
        if loops.op(lp).is_none() && loops.depth(lp) <= MAX_DEPTH {
            let list =
                |blocks: Vec<Block>| blocks.iter().map(|&block| format!(" {}", names.block(block))).collect::<String>();
            lines.push(format!(
                "{indent}  blocks{}; latches{}; exits{}",
                list(loops.blocks(lp).to_vec()),
                list(loops.back_edges(func, lp).map(|edge| func.source(edge)).collect()),
                list(loops.exit_edges(func, lp).map(|edge| func.target(edge)).collect()),
            ));
        }
        if let Some(trips) = func.loop_attrs(header).and_then(|attrs| attrs.trips.as_ref()) {
            lines.push(format!("{indent}  trips {trips}, mean {:.2}", trips.mean()));
        }
    }
    cx.list(func, lines.join("\n") + "\n");
}

pub(crate) fn evolutions(func: &mut Function, cx: &mut Context<'_>) {
    let (names, loops, dominators) = (Names::new(func), cx.loops(func), cx.dominators(func));
    let mut lines = vec![format!("evolutions in @{}:", func.name())];
    for lp in loops.iter().filter(|&lp| loops.depth(lp) <= MAX_DEPTH) {
        let (scev, indent) = (Scev::new(func, &loops, &dominators, lp), indent(&loops, lp));
        lines.push(format!("{indent}{}: count {}", loop_name(func, &names, &loops, lp), show_count(&scev, lp)));
        let own_blocks = loops.blocks(lp).iter().filter(|&&block| loops.loop_of(block) == Some(lp));
        let values = own_blocks
            .flat_map(|&block| func.block_args(block).iter().chain(func.ops(block).flat_map(|op| func.results(op))));
        let describe =
            |&value: &Value| Some(format!("{indent}  {} = {}", names.value(value), show_evolution(&scev, lp, value)?));
        lines.extend(values.filter(|&&value| is_analysed(func.ty(value))).filter_map(describe));
    }
    cx.list(func, lines.join("\n") + "\n");
}

/// `{start, +, step}`, if `value` changes by the same amount in each iteration of `lp`.
pub fn evolution(func: &Function, loops: &Loops, dominators: &Dominators, lp: Loop, value: Value) -> Option<String> {
    show_evolution(&Scev::new(func, loops, dominators, lp), lp, value)
}

/// What is known of the count of `lp`, with its conditions.
pub fn trip_count(func: &Function, loops: &Loops, dominators: &Dominators, lp: Loop) -> String {
    show_count(&Scev::new(func, loops, dominators, lp), lp)
}

fn show_evolution(scev: &Scev<'_>, lp: Loop, value: Value) -> Option<String> {
    let affine = scev.affine_value(value, lp).filter(|affine| affine.step.as_constant() != Some(0))?;
    Some(format!("{{{}, +, {}}}", scev.show(&affine.start), scev.show(&affine.step)))
}

fn show_count(scev: &Scev<'_>, lp: Loop) -> String {
    let Some(trips) = scev.trip_count(lp) else {
        return scev.max_trip_count(lp).map_or("unknown".to_owned(), |most| format!("at most {most}"));
    };
    let conditions: Vec<String> = trips.preconditions.iter().map(|condition| scev.show_comparison(condition)).collect();
    let count = scev.show(&trips.count);
    if conditions.is_empty() { count } else { format!("{count}, if {}", conditions.join(" and ")) }
}
