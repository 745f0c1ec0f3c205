//! The driver that hands a transform one nest at a time, as `for` regions.
//!
//! Nests are raised in a copy of the function, which replaces it only if the transform acts. If it
//! acts on some nests and not on others, the work is done again without the others. So a nest that
//! is declined stays exactly as it was, and a function without a candidate is not even copied.

use super::{hoist, raise};
use crate::Context;
use crate::loops::execution::may_stall;
use crate::loops::form;
use crate::loops::site::{Site, Verdict};
use crate::scalar::dce::delete_dead_code;
use hopt_ir::analysis::{Loop, Loops};
use hopt_ir::{Block, Effects, Function, LoopHints, Op, Opcode};
use rustc_hash::FxHashSet;
use std::cell::{Cell, RefCell};

/// A larger nest is not looked at. This also bounds the recursion over its loops and values.
const MAX_NEST_OPS: usize = 800;
/// How often a transform may ask to see its own result again.
const MAX_ROUNDS: usize = 16;

/// A `for` that a transform is asked about, with the analyses from before the round began.
#[derive(Clone, Copy)]
pub(crate) struct Root<'a> {
    pub(crate) site: Site<'a>,
    pub(crate) op: Op,
    again: &'a RefCell<Vec<Op>>,
}

impl Root<'_> {
    /// Has the `for` operation `op` visited in the next round, with fresh analyses.
    pub(crate) fn revisit(&self, op: Op) {
        self.again.borrow_mut().push(op);
    }
}

/// Runs `transform` on the nests that `wanted` picks among the natural loops. What it returns becomes a remark.
///
/// Where it declines, it is asked about the loops inside. It may change its nest and later ones in
/// the same region, and must leave what they compute as it is when it declines.
pub(crate) fn for_each_nest(
    func: &mut Function,
    cx: &mut Context<'_>,
    wanted: impl Fn(&Function, &Loops, Loop) -> bool,
    mut transform: impl FnMut(&mut Function, Root<'_>, &Context<'_>) -> Verdict<String>,
) {
    let candidates = candidates(func, cx, wanted);
    if candidates.is_empty() {
        return;
    }
    let mut trial = func.clone();
    let outcome = cx.on_copy(true, |cx| attempt(&mut trial, cx, &candidates, &mut transform));
    if outcome.changed.is_empty() {
        return;
    }
    if outcome.leaves_some {
        trial = func.clone();
        cx.on_copy(false, |cx| attempt(&mut trial, cx, &outcome.changed, &mut transform));
    }
    delete_dead_code(&mut trial, cx.symbols);
    *func = trial;
}

/// The headers of the loops in the outermost wanted nests that may well be raised.
fn candidates(func: &Function, cx: &Context<'_>, wanted: impl Fn(&Function, &Loops, Loop) -> bool) -> FxHashSet<Block> {
    let loops = cx.loops(func);
    let is_plain = |lp: Loop| {
        let is_movable = |op: Op| match func.opcode(op) {
            Opcode::Jump | Opcode::Branch | Opcode::Guard => true,
            _ => !may_stall(func, cx.symbols, op) && !func.effects(op, cx.symbols).contains(Effects::PINNED),
        };
        let inside = || loops.blocks(lp).iter().filter_map(|&block| loops.headed_by(block));
        loops.ops(func, lp).enumerate().all(|(seen, op)| seen < MAX_NEST_OPS && is_movable(op))
            && inside().all(|inner| is_counting(func, &loops, inner))
    };
    let (mut headers, mut settled) = (FxHashSet::default(), None);
    for lp in loops.iter() {
        let header = loops.header(lp);
        if settled.is_some_and(|outer| loops.encloses(outer, lp)) {
            continue;
        }
        if func.loop_attrs(header).is_some_and(|attrs| attrs.hints.contains(LoopHints::FALLBACK)) {
            settled = Some(lp);
        } else if wanted(func, &loops, lp) && is_plain(lp) {
            settled = Some(lp);
            if cx.is_forced() || !cx.frequencies(func).is_cold(header) {
                headers.extend(loops.blocks(lp).iter().filter(|&&block| loops.headed_by(block).is_some()));
            }
        }
    }
    headers
}

/// Whether the loop has one exit, which compares one of its own carried values, or the next.
fn is_counting(func: &Function, loops: &Loops, lp: Loop) -> bool {
    let exit = loops.exit_edge(func, lp).filter(|exit| func.opcode(exit.op) == Opcode::Branch);
    let Some((_, left, right)) = exit.and_then(|exit| func.as_icmp(func.operand(exit.op, 0))) else { return false };
    let is_step = |&op: &Op| {
        use Opcode::*;
        matches!(func.opcode(op), Add | Sub | PtrAdd | SExt | ZExt | Trunc | Phi)
    };
    [left, right].into_iter().any(|value| {
        let earlier = |&op: &Op| func.def_op(func.operand(op, 0)).filter(is_step);
        let mut steps = std::iter::successors(func.def_op(value).filter(is_step), earlier).take(4);
        steps.any(|op| func.is_phi(op) && func.block_of(op) == loops.header(lp))
    })
}

struct Outcome {
    /// The headers, from before they were raised, of the loops in the nests that changed.
    changed: FxHashSet<Block>,
    /// Whether a candidate did not change.
    leaves_some: bool,
}

fn attempt(
    func: &mut Function,
    cx: &mut Context<'_>,
    headers: &FxHashSet<Block>,
    transform: &mut impl FnMut(&mut Function, Root<'_>, &Context<'_>) -> Verdict<String>,
) -> Outcome {
    form::add_preheaders_and_latches(func, cx);
    hoist::invariants(func, cx, headers);
    let raised = cx.quietly(|cx| raise::raise_where(func, cx, |header| headers.contains(&header)));
    let nests: Vec<(Block, Op)> = raised.iter().map(|&(header, op)| (header, outermost(func, op))).collect();
    let mut pending: Vec<Op> = raised.iter().map(|entry| entry.1).filter(|&op| outermost(func, op) == op).collect();
    pending.iter().for_each(|&op| raise::join_what_follows(func, op));

    let mut changed = FxHashSet::default();
    for _ in 0..MAX_ROUNDS {
        if pending.is_empty() {
            break;
        }
        let (loops, dominators, frequencies) = (cx.loops(func), cx.dominators(func), cx.frequencies(func));
        let (stale, again) = (vec![Cell::new(false); loops.iter().len()], RefCell::default());
        pending.reverse();
        while let Some(op) = pending.pop() {
            let body = func.is_live(op).then(|| func.region_entry(func.regions(op)[0]));
            let Some(lp) = body.and_then(|body| loops.headed_by(body)) else { continue };
            let site = Site::new(lp, &loops, &dominators, &frequencies, &stale);
            let (loc, nest) = (loops.loc(func, lp), outermost(func, op));
            match transform(func, Root { site, op, again: &again }, cx) {
                Ok(done) => {
                    cx.applied(func, loc, done);
                    changed.insert(nest);
                }
                Err(declined) => {
                    declined.reason().into_iter().for_each(|reason| cx.declined(func, loc, reason));
                    let inside: Vec<Op> = loops.children(lp).filter_map(|inner| loops.op(inner)).collect();
                    pending.extend(inside.into_iter().rev());
                }
            }
        }
        pending = again.into_inner();
    }
    let is_changed = |nest: Op| changed.contains(&nest) || !func.is_live(nest) || outermost_op(func, nest) != nest;
    let changed: FxHashSet<Block> = nests.iter().filter(|entry| is_changed(entry.1)).map(|entry| entry.0).collect();
    Outcome { leaves_some: changed.len() != headers.len(), changed }
}

/// `op` and the structured operations around it, from the inside out.
fn owners(func: &Function, op: Op) -> impl Iterator<Item = Op> {
    std::iter::successors(Some(op), |&op| func.region_owner(func.region_of(func.block_of(op))))
}

fn outermost_op(func: &Function, op: Op) -> Op {
    owners(func, op).last().unwrap_or(op)
}

/// The outermost `for` around `op`, or `op` itself.
fn outermost(func: &Function, op: Op) -> Op {
    owners(func, op).filter(|&owner| func.opcode(owner) == Opcode::For).last().unwrap_or(op)
}
