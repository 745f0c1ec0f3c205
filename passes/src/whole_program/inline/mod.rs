//! Inlining, bottom-up over the call graph.
//!
//! A function is finished and cleaned up before its callers look at it. Among functions that call each
//! other, the smaller goes into the larger. Functions whose callees are finished run in parallel.

pub(super) mod cost;
mod splice;

use super::call_graph::CallGraph;
use super::{is_discardable, signatures_agree};
use crate::manager::FORCE;
use crate::{ModuleContext, Parameter, Pipeline, Remark, RemarkKind, Settings};
use cost::{Policy, Site, Summary};
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Diagnostic, Function, FunctionAttrs, Loc, Module, Op, Signature};
use rayon::prelude::*;

static ALWAYS_ONLY: Parameter = Parameter::switch("always-only", false, "inline only what is marked `alwaysinline`");
static CLEAN: Parameter = Parameter::switch("clean-callers", true, "simplify a function before it is inlined in turn");
pub(crate) static PARAMETERS: [&Parameter; 5] = [&cost::MAX_SIZE, &cost::MAX_HOT_SIZE, &ALWAYS_ONLY, &CLEAN, &FORCE];

/// It leaves alone what a profile decides, since it also runs before instrumentation.
const CLEAN_UP: &str = "sroa,simplify,simplify-cfg{form-selects=false},simplify";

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
    let (ranks, levels) = schedule(&graph, &summaries);
    let mut inliner = Inliner {
        policy: Policy::new(module, cx, always_only),
        clean_up: cx.is_on(&CLEAN).then(|| Pipeline::parse(CLEAN_UP).expect("these are built-in passes")),
        settings: cx.settings(),
        graph,
        summaries,
        ranks,
    };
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

/// The rank of each function, which may inline those of lower rank, and the groups that can run together.
fn schedule(graph: &CallGraph, summaries: &[Summary]) -> (Vec<usize>, Vec<Vec<usize>>) {
    let (mut ranks, mut heights) = (vec![usize::MAX; summaries.len()], vec![0; summaries.len()]);
    let mut levels: Vec<Vec<usize>> = Vec::new();
    let by_size = |mut members: Vec<usize>| {
        members.sort_by_key(|&index| {
            (!summaries[index].attrs.contains(FunctionAttrs::ALWAYS_INLINE), summaries[index].size, index)
        });
        members
    };
    for (rank, index) in graph.components().into_iter().flat_map(by_size).enumerate() {
        let finished = graph.calls[index].iter().filter(|call| ranks[call.1] < rank);
        heights[index] = finished.map(|call| heights[call.1] + 1).max().unwrap_or(0);
        ranks[index] = rank;
        levels.resize_with(levels.len().max(heights[index] + 1), Vec::new);
        levels[heights[index]].push(index);
    }
    (ranks, levels)
}

struct Inliner<'a> {
    policy: Policy,
    clean_up: Option<Pipeline>,
    settings: &'a Settings,
    graph: CallGraph,
    summaries: Vec<Summary>,
    ranks: Vec<usize>,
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
        if self.graph.calls[index].is_empty() {
            return outcome;
        }
        let mut chosen = self.choose(module, index, func, &mut outcome);
        // From the last call to the first, so that splitting a block moves each operation once.
        chosen.sort_by_key(|&(position, _)| std::cmp::Reverse(position));
        let mut depth = self.summaries[index].depth;
        for (position, calls) in chosen {
            let (call, callee) = self.graph.calls[index][position];
            splice::inline_call(func, call, &module.functions[callee], calls, self.has_one_call(module, callee));
            outcome.inlined.push((callee, calls.unwrap_or(0.0)));
            depth = depth.max(self.summaries[callee].depth + 1);
        }
        if !outcome.inlined.is_empty() {
            func.remove_unreachable_blocks();
            if let Some(clean_up) = self.clean_up.as_ref().filter(|_| self.graph.call_counts[index] != 0) {
                // The manager reports a panic as a crash of this pass.
                outcome.nested_remarks =
                    clean_up.run_nested(func, &module.symbols, self.settings).unwrap_or_else(|error| panic!("{error}"));
            }
            outcome.summary = Some(Summary { depth, ..Summary::new(func, &module.symbols) });
        }
        outcome
    }

    /// Whether nothing but one call in this module can reach the function.
    fn has_one_call(&self, module: &Module, callee: usize) -> bool {
        let symbol = module.symbols.get(module.functions[callee].name());
        let is_private =
            symbol.is_some_and(|symbol| is_discardable(symbol) && symbol.linkage == hopt_ir::Linkage::Internal);
        is_private && self.graph.call_counts[callee] == 1 && !self.graph.address_taken[callee]
    }

    /// The calls to inline, by their position among the function's calls, with how often training made them.
    fn choose(
        &self,
        module: &Module,
        index: usize,
        func: &Function,
        outcome: &mut Outcome,
    ) -> Vec<(usize, Option<f64>)> {
        let dominators = Dominators::new(func);
        let frequencies = Frequencies::new(func, &dominators, &Loops::new(func, &dominators));
        let mut calls: Vec<(usize, (Op, usize))> = self.graph.calls[index].iter().copied().enumerate().collect();
        let frequency = |call: Op| frequencies.block(func.block_of(call));
        calls.sort_by(|first, second| frequency(second.1.0).total_cmp(&frequency(first.1.0)));
        let mut budget = self.policy.budget(&self.summaries[index]);
        let mut chosen = Vec::new();
        for (position, (call, callee)) in calls {
            let (block, body) = (func.block_of(call), &module.functions[callee]);
            let verdict = if self.ranks[callee] >= self.ranks[index] {
                Err("the call is recursive".into())
            } else if !signatures_agree(func, call, body) {
                Err("the call does not match its signature".into())
            } else {
                let site = Site {
                    func,
                    call,
                    attrs: func.call_attrs(call, &module.symbols),
                    caller: &self.summaries[index],
                    callee: &self.summaries[callee],
                    body,
                    is_last: self.has_one_call(module, callee),
                    frequency: frequencies.block(block),
                    count: frequencies.count(block),
                    is_cold: frequencies.is_cold(block),
                };
                self.policy.decide(&site, &mut budget)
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
