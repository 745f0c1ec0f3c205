//! Inlining, bottom-up over the call graph.
//!
//! A function is finished and cleaned up before its callers look at it. Functions whose callees are
//! finished run in parallel.

pub(super) mod cost;
mod restrict;
mod schedule;
mod splice;

use super::call_graph::CallGraph;
use super::{is_discardable, signatures_agree};
use crate::manager::FORCE;
use crate::{ModuleContext, Parameter, Pipeline, Remark, RemarkKind, Settings};
use cost::{Budget, Heat, Policy, Site, Summary};
use hopt_ir::{Diagnostic, Function, FunctionAttrs, Loc, Module, Op, Signature};
use rayon::prelude::*;
use schedule::Schedule;

static ALWAYS_ONLY: Parameter = Parameter::switch("always-only", false, "inline only what is marked `alwaysinline`");
static CLEAN: Parameter = Parameter::switch("clean-callers", true, "simplify a function before it is inlined in turn");
pub(crate) static PARAMETERS: [&Parameter; 5] = [&cost::MAX_SIZE, &cost::MAX_HOT_SIZE, &ALWAYS_ONLY, &CLEAN, &FORCE];

/// It leaves alone what a profile decides, since it also runs before instrumentation.
const CLEAN_UP: &str = "sroa,simplify,simplify-cfg{form-selects=false},simplify";
/// How often the calls that inlining makes direct are inlined in turn.
const MAX_ROUNDS: usize = 4;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let always_only = cx.is_on(&ALWAYS_ONLY);
    let demands = |func: &Function| {
        let mut ops = func.blocks().flat_map(|block| func.ops(block));
        ops.any(|op| {
            func.call_site(op).is_some() && func.call_attrs(op, &module.symbols).contains(FunctionAttrs::ALWAYS_INLINE)
        })
    };
    if always_only && !module.functions.values().any(demands) {
        return Ok(());
    }
    let graph = CallGraph::new(module);
    let summaries: Vec<Summary> = module.functions.values().map(|func| Summary::new(func, &module.symbols)).collect();
    let executed = |(func, summary): (&Function, &Summary)| func.entry_count().unwrap_or(0) as f64 * summary.work;
    let policy = Policy::new(cx, always_only, module.functions.values().zip(&summaries).map(executed).sum());
    let Schedule { heights, levels } = Schedule::new(&graph, &summaries, |caller, calls| {
        let func = &module.functions[caller];
        let frequencies = cost::frequencies(func);
        let is_likely = |&&(call, callee): &&(Op, usize)| {
            let heat = Heat::new(&frequencies, func.block_of(call), func.call_attrs(call, &module.symbols));
            policy.is_likely(heat, &summaries[callee], has_one_call(module, &graph, callee))
        };
        calls.iter().filter(is_likely).map(|call| call.1).collect()
    });
    let clean_up = cx.is_on(&CLEAN).then(|| Pipeline::parse(CLEAN_UP).expect("these are built-in passes"));
    let mut inliner = Inliner { policy, clean_up, settings: cx.settings(), graph, summaries, heights };
    let mut calls_taken = vec![0.0; module.functions.len()];
    for level in levels {
        let vacant = |func: &Function| Function::new(func.name().clone(), Signature::default());
        let take = |&index: &usize| {
            let stand_in = vacant(&module.functions[index]);
            (index, std::mem::replace(&mut module.functions[index], stand_in))
        };
        let mut callers: Vec<(usize, Function)> = level.iter().map(take).collect();
        let outcomes: Vec<Outcome> =
            callers.par_iter_mut().map(|(index, func)| inliner.visit(module, *index, func)).collect();
        for ((index, func), outcome) in callers.into_iter().zip(outcomes) {
            outcome.remarks.into_iter().for_each(|(kind, loc, message)| cx.remark(kind, Some((&func, loc)), message));
            cx.forward(outcome.nested_remarks);
            outcome.inlined.into_iter().for_each(|(callee, calls)| calls_taken[callee] += calls);
            if let Some(summary) = outcome.summary {
                inliner.summaries[index] = summary;
            }
            module.functions[index] = func;
        }
    }
    for (func, taken) in module.functions.values_mut().zip(calls_taken).filter(|pair| pair.1 > 0.0) {
        splice::keep_remaining_calls(func, taken);
    }
    Ok(())
}

/// Whether nothing but one call in this module can reach the function.
fn has_one_call(module: &Module, graph: &CallGraph, callee: usize) -> bool {
    let symbol = || module.symbols.get(module.functions[callee].name());
    graph.call_counts[callee] == 1
        && !graph.address_taken[callee]
        && symbol().is_some_and(|symbol| is_discardable(symbol) && symbol.linkage == hopt_ir::Linkage::Internal)
}

struct Inliner<'a> {
    policy: Policy,
    clean_up: Option<Pipeline>,
    settings: &'a Settings,
    graph: CallGraph,
    summaries: Vec<Summary>,
    heights: Vec<usize>,
}

/// What happened in one caller.
#[derive(Default)]
struct Outcome {
    remarks: Vec<(RemarkKind, Loc, String)>,
    nested_remarks: Vec<Remark>,
    /// The callees that were inlined, each with the calls in training that it loses.
    inlined: Vec<(usize, f64)>,
    summary: Option<Summary>,
}

impl Inliner<'_> {
    fn visit(&self, module: &Module, index: usize, func: &mut Function) -> Outcome {
        let mut outcome = Outcome::default();
        let (mut calls, mut depth) = (self.graph.calls[index].clone(), self.summaries[index].depth);
        let mut budget = self.policy.budget(&self.summaries[index]);
        for _ in 0..MAX_ROUNDS {
            let mut chosen = self.choose(module, index, func, &calls, &mut budget, &mut outcome);
            if chosen.is_empty() {
                break;
            }
            splice::forget_independence(func);
            // From the last call to the first, so that splitting a block moves each operation once.
            chosen.sort_by_key(|&(position, _)| std::cmp::Reverse(position));
            let mut indirect = Vec::new();
            for (position, count) in chosen {
                let (call, callee) = calls[position];
                let (body, summary) = (&module.functions[callee], &self.summaries[callee]);
                let total =
                    body.entry_count().filter(|&total| total != 0 && !has_one_call(module, &self.graph, callee));
                let share = count.zip(total).map(|(count, total)| (count / total as f64).min(1.0));
                indirect.extend(splice::inline_call(func, call, body, &summary.groups, share).into_iter().rev());
                outcome.inlined.push((callee, count.unwrap_or(0.0)));
                depth = depth.max(summary.depth + 1);
            }
            func.remove_unreachable_blocks();
            if let Some(clean_up) = self.clean_up.as_ref().filter(|_| self.graph.call_counts[index] != 0) {
                // The manager reports a panic as a crash of this pass.
                let remarks = clean_up.run_nested(func, &module.symbols, self.settings);
                outcome.nested_remarks.extend(remarks.unwrap_or_else(|error| panic!("{error}")));
            }
            let direct = |call: Op| Some((call, module.functions.get_index_of(func.callee(call)?)?));
            calls = indirect.into_iter().rev().filter(|&call| func.is_live(call)).filter_map(direct).collect();
        }
        // Nothing reads the summary of a function that nothing calls.
        let is_named = self.graph.call_counts[index] != 0 || self.graph.address_taken[index];
        if is_named && !outcome.inlined.is_empty() {
            outcome.summary = Some(Summary { depth, ..Summary::new(func, &module.symbols) });
        }
        outcome
    }

    /// Those of `calls` to inline, by their position, with how often training made them.
    fn choose(
        &self,
        module: &Module,
        index: usize,
        func: &Function,
        calls: &[(Op, usize)],
        budget: &mut Budget,
        outcome: &mut Outcome,
    ) -> Vec<(usize, Option<f64>)> {
        if calls.is_empty() {
            return Vec::new();
        }
        let frequencies = cost::frequencies(func);
        let mut calls: Vec<(usize, (Op, usize))> = calls.iter().copied().enumerate().collect();
        let frequency = |call: Op| frequencies.block(func.block_of(call));
        calls.sort_by(|first, second| frequency(second.1.0).total_cmp(&frequency(first.1.0)));
        let mut chosen = Vec::new();
        for (position, (call, callee)) in calls {
            let (block, body) = (func.block_of(call), &module.functions[callee]);
            let verdict = if self.heights[callee] >= self.heights[index] {
                Err("it leads back to the caller".into())
            } else if !signatures_agree(func, call, body) {
                Err("the call does not match its signature".into())
            } else {
                let site = Site {
                    func,
                    call,
                    heat: Heat::new(&frequencies, block, func.call_attrs(call, &module.symbols)),
                    caller: &self.summaries[index],
                    callee: &self.summaries[callee],
                    body,
                    is_last: has_one_call(module, &self.graph, callee),
                };
                self.policy.decide(&site, budget)
            };
            chosen.extend(verdict.is_ok().then_some((position, frequencies.count(block))));
            let name = body.name();
            match verdict {
                _ if !self.settings.remarks => {}
                Ok(reason) => {
                    outcome.remarks.push((RemarkKind::Applied, func.loc(call), format!("inlined @{name}: {reason}")))
                }
                Err(_)
                    if self.policy.always_only
                        && !func.call_attrs(call, &module.symbols).contains(FunctionAttrs::ALWAYS_INLINE) => {}
                Err(reason) => outcome.remarks.push((
                    RemarkKind::Declined,
                    func.loc(call),
                    format!("@{name} stays a call: {reason}"),
                )),
            }
        }
        chosen
    }
}
