//! Summaries of functions, from which a whole program can be planned without its bodies.

use super::effects::function_attrs;
use super::global_opt::only_reads;
use super::inline::cost::{Heat, Limits, MAX_HOT_SIZE, MAX_MOVED_SIZE, MAX_SIZE, Summary};
use crate::Settings;
use crate::analysis::alias::{Aliases, Location, derived_uses, is_allocation};
use crate::manager::make_plain;
use crate::scalar::dse::{is_plain_write, own_uses};
use crate::scalar::size_of;
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{
    Entity, Function, FunctionAttrs, Linkage, Module, Name, Op, Opcode, SymbolKind, SymbolTable, Use, Value,
};
use rayon::prelude::*;

pub use super::global_opt::is_compact;

/// How many operations a parameter is followed through, to find what it decides.
const MAX_STEERING_STEPS: usize = 32;

/// What a function is like, seen from outside.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionSummary {
    /// About how many machine instructions it becomes.
    pub size: usize,
    /// The same as the inliner sees it at a hot call, where code that training never ran counts for less.
    pub hot_size: usize,
    /// Whether the inliner would take it, if it is small enough and cannot be replaced.
    pub is_inlinable: bool,
    /// What would hold of it if its direct calls did nothing.
    pub own_effects: FunctionAttrs,
    /// Whether it has a cycle, which is sure to end only if the function writes nothing.
    pub has_cycles: bool,
    /// How many operations it executed in training.
    pub executed: f64,
    /// For each parameter, whether it decides a branch, divides, or is called.
    pub steering: Vec<bool>,
    /// Its direct calls, and one entry for each target that training saw at an indirect call.
    pub calls: Vec<Call>,
    /// The symbols that it refers to in any other way, once for each offset.
    pub uses: Vec<(Name, Usage)>,
}

/// One call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The operation.
    pub op: Op,
    /// The function that it goes to.
    pub callee: Name,
    /// What the call itself takes.
    pub size: usize,
    /// How often it runs in one call of its function.
    pub frequency: f64,
    /// How often it went to the callee in training.
    pub count: Option<f64>,
    /// Whether it hardly ever runs.
    pub is_cold: bool,
    /// What its pointer arguments point into.
    pub reach: Reach,
}

/// A part of memory, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reach {
    /// The caller's stack slots, and constants.
    Frame,
    /// Those, and what the caller's parameters point into.
    Arguments,
    /// All of it.
    Anywhere,
}

/// What a function does with the address of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// It loads from it.
    Read,
    /// It stores to it.
    Write,
    /// It loads and stores.
    Update,
    /// It writes nothing, and no copy of the address outlives the call.
    Lend,
    /// Anything.
    Any,
}

/// The sizes up to which the inliner takes callees.
pub struct InlineLimits(Limits);

impl InlineLimits {
    /// Those under `settings`, in a program whose training `executed` this many operations.
    pub fn new(settings: &Settings, executed: f64) -> Self {
        let [size, hot_size] =
            [&MAX_SIZE, &MAX_HOT_SIZE].map(|it| settings.params.get(it).unwrap_or(it.default) as usize);
        Self(Limits::new(size, hot_size, executed))
    }

    /// What one call may add to a `caller` with those attributes. `attrs` are those of the call and its callee.
    pub fn of_call(
        &self,
        caller: FunctionAttrs,
        attrs: FunctionAttrs,
        frequency: f64,
        count: Option<f64>,
        is_cold: bool,
    ) -> usize {
        let is_cold = is_cold
            || attrs.intersects(FunctionAttrs::COLD | FunctionAttrs::NO_RETURN)
            || caller.intersects(FunctionAttrs::COLD | FunctionAttrs::OPTIMIZE_SIZE);
        let is_demanded = attrs.contains(FunctionAttrs::ALWAYS_INLINE);
        if is_demanded { MAX_MOVED_SIZE } else { self.0.for_call(Heat { attrs, frequency, count, is_cold }) }
    }

    /// The largest function that is moved into its only caller.
    pub fn of_only_call(&self, is_cold: bool) -> usize {
        if is_cold { self.0.max_size } else { MAX_MOVED_SIZE }
    }

    /// Whether a call that training made `count` times is hot.
    pub fn is_hot(&self, count: f64) -> bool {
        count >= self.0.hot_count
    }
}

/// Turns the functions of `module` into plain CFGs, and summarizes them in order.
pub fn summarize(module: &mut Module) -> Vec<FunctionSummary> {
    module.functions.values_mut().for_each(make_plain);
    let mut idle = module.symbols.clone();
    for symbol in idle.iter_mut() {
        if let SymbolKind::Function { attrs, .. } = &mut symbol.kind {
            *attrs |= FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE | FunctionAttrs::WILL_RETURN;
            symbol.linkage = Linkage::External;
        }
    }
    let functions: Vec<&Function> = module.functions.values().collect();
    functions.into_par_iter().map(|func| summary(func, &module.symbols, &idle)).collect()
}

/// In `idle`, every function does nothing and none can be replaced.
fn summary(func: &Function, symbols: &SymbolTable, idle: &SymbolTable) -> FunctionSummary {
    let dominators = Dominators::new(func);
    let frequencies = Frequencies::new(func, &dominators, &Loops::new(func, &dominators));
    let (inlining, aliases) = (Summary::new(func, idle), Aliases::new(symbols));
    let (mut calls, mut executed) = (Vec::new(), 0.0);
    for block in func.blocks() {
        let (frequency, count, is_cold) =
            (frequencies.block(block), frequencies.count(block), frequencies.is_cold(block));
        executed += count.unwrap_or(0.0) * func.ops(block).count() as f64;
        for op in func.ops(block).filter(|&op| func.opcode(op) == Opcode::Call) {
            let (size, reach) = (size_of(func, op), reach(func, symbols, &aliases, op));
            let call =
                |callee: &Name, count| Call { op, callee: callee.clone(), size, frequency, count, is_cold, reach };
            match func.callee(op) {
                Some(callee) => calls.extend(is_function(symbols, callee).then(|| call(callee, count))),
                None => {
                    let targets = func.value_profile(op).into_iter().flat_map(|profile| &profile.targets);
                    calls.extend(targets.map(|(target, count)| call(target, Some(*count as f64))));
                }
            }
        }
    }
    let goes_back = |block| func.successors(block).any(|next| dominators.rank(next) <= dominators.rank(block));
    FunctionSummary {
        size: inlining.size,
        hot_size: inlining.weighted_size(),
        is_inlinable: inlining.obstacle.or(inlining.drawback).is_none(),
        own_effects: function_attrs(func, idle),
        has_cycles: func.blocks().any(goes_back),
        executed,
        steering: func.params().iter().map(|&param| steers(func, param)).collect(),
        calls,
        uses: (0..func.value_capacity()).filter_map(|value| usage(func, symbols, Value::new(value))).collect(),
    }
}

fn is_function(symbols: &SymbolTable, name: &str) -> bool {
    symbols.get(name).is_some_and(|symbol| matches!(symbol.kind, SymbolKind::Function { .. }))
}

fn reach(func: &Function, symbols: &SymbolTable, aliases: &Aliases<'_>, call: Op) -> Reach {
    let of_pointer = |&pointer: &Value| match aliases.place(func, &Location::new(pointer, None)) {
        place if aliases.is_in_frame(func, &place) || aliases.is_constant(&place) => Reach::Frame,
        place if aliases.is_in_arguments(func, &place) => Reach::Arguments,
        _ => Reach::Anywhere,
    };
    let pointers = func.operands(call)[1..].iter().filter(|&&argument| func.ty(argument).is_ptr());
    let least = if is_allocation(func, symbols, call) { Reach::Anywhere } else { Reach::Frame };
    pointers.map(of_pointer).fold(least, Reach::max)
}

fn usage(func: &Function, symbols: &SymbolTable, address: Value) -> Option<(Name, Usage)> {
    let (name, offset) = func.as_address(address).filter(|_| func.is_used(address))?;
    if is_function(symbols, name) {
        let is_call = |used: &Use| (func.opcode(used.op), used.index, offset) == (Opcode::Call, 0, 0);
        return (!func.uses(address).iter().all(is_call)).then(|| (name.clone(), Usage::Any));
    }
    let reads = |&used: &Use| only_reads(func, symbols, used);
    let loads = |used: &Use| func.opcode(used.op) != Opcode::Call && reads(used);
    let stores = |&used: &Use| is_plain_write(func, used);
    let usage = match own_uses(func, address) {
        Some(uses) if uses.iter().all(loads) => Usage::Read,
        Some(uses) if uses.iter().all(stores) => Usage::Write,
        Some(uses) if uses.iter().all(|used| loads(used) || stores(used)) => Usage::Update,
        _ if derived_uses(func, address).is_some_and(|uses| uses.iter().all(reads)) => Usage::Lend,
        _ => Usage::Any,
    };
    Some((name.clone(), usage))
}

fn steers(func: &Function, param: Value) -> bool {
    let mut pending = vec![param];
    for _ in 0..MAX_STEERING_STEPS {
        let Some(value) = pending.pop() else { break };
        for used in func.uses(value) {
            use Opcode::*;
            match (func.opcode(used.op), used.index) {
                (Branch | Switch | Select | Call, 0) | (UDiv | SDiv | URem | SRem, 1) | (MemCpy | MemSet, 2) => {
                    return true;
                }
                (ICmp | Add | Sub | Mul | And | Shl | ZExt | SExt | Trunc, _) => pending.push(func.result(used.op)),
                _ => {}
            }
        }
    }
    false
}
