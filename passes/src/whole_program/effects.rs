//! Infers what functions may do, callees first, and records it in their attributes.
//!
//! Functions that call each other start out promising everything, and take back what their bodies contradict.

use super::call_graph::CallGraph;
use super::global_opt::only_reads;
use crate::ModuleContext;
use crate::analysis::alias::{Aliases, captures, derived_uses};
use crate::loops::trips::scale_histograms;
use hopt_ir::analysis::Dominators;
use hopt_ir::{
    Diagnostic, Edge, Effects, Function, FunctionAttrs as Attrs, Linkage, Loc, LoopHints, Module, Op, Opcode,
    ParamAttrs, Passing, Symbol, SymbolKind, SymbolTable,
};

const MEMORY: Attrs = Attrs::NO_READ.with(Attrs::NO_WRITE).with(Attrs::ARGUMENT_MEMORY);
/// In a larger group of functions that call each other, those calls count as unknown.
const MAX_CYCLE: usize = 24;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    if !module.symbols.iter().any(|symbol| {
        symbol.function_attrs().contains(Attrs::NO_BUILTIN) && module.functions.contains_key(symbol.name())
    }) {
        module
            .symbols
            .iter_mut()
            .filter(|symbol| !module.functions.contains_key(symbol.name()))
            .for_each(describe_library_function);
    }
    if module.symbols.iter().any(|symbol| symbol.function_attrs().contains(Attrs::COLD)) {
        module.functions.values_mut().for_each(|func| weigh_cold_calls(func, &module.symbols));
    }
    let graph = CallGraph::new(module);
    for mut members in graph.components() {
        let is_cycle = members.len() > 1 || graph.calls[members[0]].iter().any(|call| call.1 == members[0]);
        // Another module's copy of the function may have been optimized differently.
        let is_exact = |symbol: &Symbol| matches!(symbol.linkage, Linkage::External | Linkage::Internal);
        members.retain(|&index| module.symbols.get(module.functions[index].name()).is_some_and(is_exact));
        let before: Vec<Promises> =
            members.iter().map(|&index| Promises::declared(&module.functions[index], &module.symbols)).collect();
        if is_cycle && members.len() <= MAX_CYCLE {
            settle_cycle(module, &members, &before);
        }
        for (&index, before) in members.iter().zip(before) {
            let func = &mut module.functions[index];
            let found = Promises::found(func, &module.symbols);
            let new: Vec<&str> = found.attrs.without(before.attrs).names().collect();
            found.with(&before).declare(func, &mut module.symbols);
            if found.attrs.contains(Attrs::NO_WRITE) {
                // Calls to it may now be merged, hoisted or deleted.
                scale_histograms(func, func.all_blocks(), 1.0);
            }
            if !new.is_empty() {
                cx.applied(func, Loc::UNKNOWN, format_args!("it is {}", new.join(", ")));
            }
        }
    }
    Ok(())
}

/// Makes a branch without weights avoid the side that starts with a call of a `cold` function.
fn weigh_cold_calls(func: &mut Function, symbols: &SymbolTable) {
    const USUAL: u64 = 2000;
    for block in func.all_blocks() {
        let branch = func.terminator(block);
        if func.opcode(branch) != Opcode::Branch || func.edges_of(branch).any(|edge| func.weight(edge).is_some()) {
            continue;
        }
        let is_cold = |op| func.opcode(op) == Opcode::Call && func.call_attrs(op, symbols).contains(Attrs::COLD);
        let edges = [0, 1].map(|index| Edge { op: branch, index });
        let is_own = |arm| func.predecessors(arm).len() == 1;
        let colds = edges.map(|edge| is_own(func.target(edge)) && func.ops(func.target(edge)).any(is_cold));
        if colds[0] != colds[1] {
            edges
                .into_iter()
                .zip(colds)
                .for_each(|(edge, cold)| func.set_weight(edge, Some(if cold { 1 } else { USUAL })));
        }
    }
}

/// The attributes of a function and of its parameters.
#[derive(Clone, Default, PartialEq)]
struct Promises {
    attrs: Attrs,
    params: Vec<ParamAttrs>,
}

impl Promises {
    fn declared(func: &Function, symbols: &SymbolTable) -> Self {
        let Some(SymbolKind::Function { signature, attrs }) = symbols.get(func.name()).map(|symbol| &symbol.kind)
        else {
            return Self::default();
        };
        Self { attrs: *attrs, params: signature.params.iter().map(|param| param.attrs).collect() }
    }

    fn found(func: &Function, symbols: &SymbolTable) -> Self {
        let params = (0..func.params().len()).map(|index| parameter_attrs(func, symbols, index)).collect();
        Self { attrs: function_attrs(func, symbols), params }
    }

    fn with(&self, other: &Self) -> Self {
        let params = self.params.iter().zip(&other.params).map(|(&one, &other)| one | other).collect();
        Self { attrs: self.attrs | other.attrs, params }
    }

    fn declare(&self, func: &mut Function, symbols: &mut SymbolTable) {
        if let Some(SymbolKind::Function { signature, attrs }) = symbols.get_mut(func.name()).map(|it| &mut it.kind) {
            signature.params.iter_mut().zip(&self.params).for_each(|(param, &promised)| param.attrs = promised);
            func.set_signature(signature.clone());
            *attrs = self.attrs;
        }
    }
}

/// Declares the most that holds of all `members` if it is assumed of the calls among them. That they return is never assumed.
fn settle_cycle(module: &mut Module, members: &[usize], declared: &[Promises]) {
    let most = |&index: &usize| {
        let params = module.functions[index].signature().params.iter();
        let untouched = ParamAttrs::NO_CAPTURE | ParamAttrs::READ_ONLY;
        let params = params.map(|param| if param.ty.is_ptr() { untouched } else { ParamAttrs::NONE }).collect();
        Promises { attrs: MEMORY, params }
    };
    let mut assumed: Vec<Promises> = members.iter().map(most).collect();
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for ((&index, assumed), declared) in members.iter().zip(&assumed).zip(declared) {
            assumed.with(declared).declare(&mut module.functions[index], &mut module.symbols);
        }
        for (&index, assumed) in members.iter().zip(&mut assumed) {
            let found = Promises::found(&module.functions[index], &module.symbols);
            let attrs = if found.attrs.contains(Attrs::NO_READ | Attrs::NO_WRITE) { MEMORY } else { found.attrs };
            let params = assumed.params.iter().zip(found.params).map(|(&one, other)| one & other).collect();
            let kept = Promises { attrs: assumed.attrs & attrs, params };
            is_settled &= std::mem::replace(assumed, kept.clone()) == kept;
        }
    }
}

pub(super) fn function_attrs(func: &Function, symbols: &SymbolTable) -> Attrs {
    let aliases = Aliases::new(symbols);
    let mut attrs = Attrs::NO_READ | Attrs::NO_WRITE | Attrs::ARGUMENT_MEMORY | Attrs::WILL_RETURN | Attrs::NO_RETURN;
    // The call itself reads what it passes by value.
    if func.signature().params.iter().any(|param| matches!(param.passing, Passing::ByValue { .. })) {
        attrs = attrs.without(Attrs::NO_READ);
    }
    for op in func.blocks().flat_map(|block| func.ops(block)) {
        attrs = attrs.without(ruled_out(func, symbols, &aliases, op, attrs));
    }
    if attrs.contains(Attrs::WILL_RETURN) && !cycles_end(func, attrs.contains(Attrs::NO_WRITE)) {
        attrs = attrs.without(Attrs::WILL_RETURN);
    }
    if attrs.contains(Attrs::NO_RETURN) {
        attrs = attrs.without(Attrs::WILL_RETURN);
    }
    if attrs.contains(Attrs::NO_READ | Attrs::NO_WRITE) { attrs.without(Attrs::ARGUMENT_MEMORY) } else { attrs }
}

/// The attributes that `op` contradicts, of those that are still `open`.
fn ruled_out(func: &Function, symbols: &SymbolTable, aliases: &Aliases<'_>, op: Op, open: Attrs) -> Attrs {
    match func.opcode(op) {
        Opcode::Return => return Attrs::NO_RETURN,
        Opcode::Trap => return Attrs::WILL_RETURN,
        Opcode::Jump
        | Opcode::Branch
        | Opcode::Switch
        | Opcode::Unreachable
        | Opcode::Guard
        | Opcode::Prefetch
        | Opcode::Scope => {
            return Attrs::NONE;
        }
        _ => {}
    }
    let effects = func.effects(op, symbols);
    let mut lost = if effects.contains(Effects::DIVERGES) { Attrs::WILL_RETURN } else { Attrs::NONE };
    if effects.contains(Effects::PINNED) || !open.intersects(MEMORY) {
        return lost | MEMORY;
    }
    let promise_against = |effects: Effects| {
        let pairs = [(Effects::READS, Attrs::NO_READ), (Effects::WRITES, Attrs::NO_WRITE)].into_iter();
        pairs.filter(|pair| effects.contains(pair.0)).fold(Attrs::NONE, |attrs, pair| attrs | pair.1)
    };
    let footprint = aliases.footprint(func, op);
    if footprint.shared | footprint.anywhere != Effects::NONE {
        lost |= promise_against(footprint.shared | footprint.anywhere) | Attrs::ARGUMENT_MEMORY;
    }
    for (place, effects) in
        footprint.places.iter().filter(|(place, _)| !aliases.is_in_frame(func, place) && !aliases.is_constant(place))
    {
        lost |= promise_against(*effects);
        if !aliases.is_in_arguments(func, place) {
            lost |= Attrs::ARGUMENT_MEMORY;
        }
    }
    lost
}

/// Whether control leaves every cycle. A loop that must progress does so if it `has_no_effects`.
fn cycles_end(func: &Function, has_no_effects: bool) -> bool {
    let dominators = Dominators::new(func);
    let must_progress =
        |header| func.loop_attrs(header).is_some_and(|attrs| attrs.hints.contains(LoopHints::MUST_PROGRESS));
    func.blocks().all(|block| {
        let mut backward = func.successors(block).filter(|&next| dominators.rank(next) <= dominators.rank(block));
        backward.all(|header| has_no_effects && must_progress(header) && dominators.dominates(header, block))
    })
}

fn parameter_attrs(func: &Function, symbols: &SymbolTable, index: usize) -> ParamAttrs {
    let param = func.params()[index];
    let is_pointer = func.ty(param).is_ptr() && func.signature().params[index].passing == Passing::Direct;
    match is_pointer.then(|| derived_uses(func, param)).flatten() {
        Some(uses) if uses.iter().all(|&used| only_reads(func, symbols, used)) => {
            ParamAttrs::NO_CAPTURE | ParamAttrs::READ_ONLY
        }
        Some(uses) if !uses.iter().any(|&used| captures(func, symbols, used)) => ParamAttrs::NO_CAPTURE,
        _ => ParamAttrs::NONE,
    }
}

/// Adds what the C standard says of a function that is only declared.
fn describe_library_function(symbol: &mut Symbol) {
    let updates = Attrs::ARGUMENT_MEMORY | Attrs::WILL_RETURN;
    let reads = updates | Attrs::NO_WRITE;
    // One letter for each parameter: read, written, returned, or not a pointer.
    let (known, params) = match symbol.name().as_str() {
        "strlen" => (reads, "r"),
        "strnlen" => (reads, "r-"),
        "strcmp" | "strspn" | "strcspn" => (reads, "rr"),
        "strncmp" | "memcmp" | "bcmp" => (reads, "rr-"),
        "strchr" | "strrchr" => (reads, "=-"),
        "memchr" => (reads, "=--"),
        "strstr" | "strpbrk" => (reads, "=r"),
        "strcpy" | "strcat" => (updates, "=r"),
        "strncpy" | "strncat" => (updates, "=r-"),
        "puts" => (Attrs::NONE, "r"),
        "free" => (Attrs::WILL_RETURN, "w"),
        _ => return,
    };
    let SymbolKind::Function { signature, attrs } = &mut symbol.kind else { return };
    let agrees = signature.params.iter().map(|param| param.ty.is_ptr()).eq(params.chars().map(|role| role != '-'));
    if agrees && !attrs.contains(Attrs::NO_BUILTIN) {
        *attrs |= known;
        for (param, role) in signature.params.iter_mut().zip(params.chars()) {
            param.attrs |= match role {
                'r' => ParamAttrs::NO_CAPTURE | ParamAttrs::READ_ONLY,
                'w' => ParamAttrs::NO_CAPTURE,
                _ => ParamAttrs::NONE,
            };
        }
    }
}
