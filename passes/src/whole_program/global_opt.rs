//! Uses the fact that the module sees every use of its internal symbols.
//!
//! A variable that is never written becomes a constant, one that is never read loses its stores, and one whose
//! address goes nowhere is marked `unaliased`. A parameter that always gets the same constant becomes that constant.

use super::call_graph::CallGraph;
use super::{data_references, outside_references, signatures_agree};
use crate::analysis::alias::{argument_attrs, captures, derived_uses};
use crate::scalar::dse::{is_plain_write, own_uses};
use crate::{ModuleContext, RemarkKind};
use hopt_ir::{
    Constant, Diagnostic, Entity, Function, Linkage, Loc, Module, Name, Op, Opcode, ParamAttrs, Passing, Symbol,
    SymbolKind, SymbolTable, Use, Value,
};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    for (name, usage) in variable_usage(module) {
        if usage.only_read {
            if let Some(SymbolKind::Variable(variable)) = module.symbols.get_mut(&name).map(|symbol| &mut symbol.kind) {
                variable.constant = true;
            }
            cx.remark(RemarkKind::Applied, None, format_args!("@{name} is never written"));
        } else if let Some(writes) = usage.only_writes {
            writes.into_iter().for_each(|(func, op)| module.functions[func].erase_op(op));
            cx.remark(RemarkKind::Applied, None, format_args!("@{name} is never read"));
        } else if let Some(SymbolKind::Variable(variable)) =
            module.symbols.get_mut(&name).map(|symbol| &mut symbol.kind)
            && usage.is_unaliased
            && !std::mem::replace(&mut variable.unaliased, true)
        {
            cx.remark(RemarkKind::Applied, None, format_args!("no pointer from elsewhere reaches @{name}"));
        }
    }
    propagate_arguments(module, cx);
    Ok(())
}

fn is_internal(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::Internal && !symbol.used
}

struct Usage {
    only_read: bool,
    is_unaliased: bool,
    /// Its uses, by function, as long as all are writes.
    only_writes: Option<Vec<(usize, Op)>>,
}

/// Whether `variable` may become a constant without growing the file much. Zeros take no room there until it does.
pub fn is_compact(variable: &hopt_ir::Variable) -> bool {
    const MAX_ZEROS: u64 = 4096;
    variable.initializer.as_ref().is_some_and(|data| variable.size.saturating_sub(data.bytes.len() as u64) <= MAX_ZEROS)
}

fn variable_usage(module: &Module) -> IndexMap<Name, Usage, FxBuildHasher> {
    let usage = |symbol: &Symbol| {
        let variable = symbol.variable().filter(|variable| !variable.constant && !variable.thread_local)?;
        let is_compact = variable.initializer.as_ref().map(|_| is_compact(variable))?;
        (is_internal(symbol) && symbol.section.is_none()).then(|| {
            (symbol.name().clone(), Usage { only_read: is_compact, is_unaliased: true, only_writes: Some(Vec::new()) })
        })
    };
    let mut usages: IndexMap<Name, Usage, _> = module.symbols.iter().filter_map(usage).collect();
    for name in module.symbols.iter().flat_map(data_references).chain(outside_references(module)) {
        usages.swap_remove(name);
    }
    for (index, func) in module.functions.values().enumerate() {
        for address in (0..func.value_capacity()).map(Value::new).filter(|&value| func.is_used(value)) {
            let Some(usage) = func.as_address(address).and_then(|(name, _)| usages.get_mut(name)) else { continue };
            let uses = (usage.only_read || usage.is_unaliased).then(|| derived_uses(func, address)).flatten();
            let all = |holds: &dyn Fn(Use) -> bool| uses.as_ref().is_some_and(|uses| uses.iter().copied().all(holds));
            usage.only_read &= all(&|used| only_reads(func, &module.symbols, used));
            usage.is_unaliased &=
                all(&|used| func.opcode(used.op) != Opcode::Call && !captures(func, &module.symbols, used));
            usage.only_writes = usage.only_writes.take().and_then(|mut writes| {
                let uses =
                    own_uses(func, address).filter(|uses| uses.iter().all(|&used| is_plain_write(func, used)))?;
                writes.extend(uses.iter().map(|used| (index, used.op)));
                Some(writes)
            });
        }
    }
    usages
}

/// Whether this use of an address neither writes through it nor leaves a copy of it.
pub(super) fn only_reads(func: &Function, symbols: &SymbolTable, used: Use) -> bool {
    let reads = match func.opcode(used.op) {
        Opcode::Load | Opcode::MaskedLoad | Opcode::ICmp | Opcode::Prefetch => true,
        Opcode::MemCpy | Opcode::MemMove => used.index == 1,
        Opcode::Call if used.index == 0 => true,
        Opcode::Call => argument_attrs(func, symbols, used.op, used.index as usize - 1).contains(ParamAttrs::READ_ONLY),
        _ => false,
    };
    reads && func.is_simple(used.op) && !captures(func, symbols, used)
}

/// Callers come first, so that a constant travels down a chain of calls.
fn propagate_arguments(module: &mut Module, cx: &mut ModuleContext<'_>) {
    let graph = CallGraph::new(module);
    let mut callers = vec![Vec::new(); module.functions.len()];
    for (caller, calls) in graph.calls.iter().enumerate() {
        calls.iter().for_each(|&(call, callee)| callers[callee].push((caller, call)));
    }
    for callee in graph.components().into_iter().rev().flatten() {
        let func = &module.functions[callee];
        let is_closed = module.symbols.get(func.name()).is_some_and(is_internal)
            && !graph.address_taken[callee]
            && callers[callee].iter().all(|&(caller, call)| signatures_agree(&module.functions[caller], call, func));
        for position in (0..func.params().len()).filter(|_| is_closed) {
            let Some(constant) = common_argument(module, callee, &callers[callee], position) else { continue };
            let func = &mut module.functions[callee];
            let param = func.params()[position];
            let value = func.constant(func.ty(param), constant);
            func.replace_uses(param, value);
            cx.applied(func, Loc::UNKNOWN, format_args!("parameter {} is the same in every call", position + 1));
        }
    }
}

fn common_argument(module: &Module, callee: usize, calls: &[(usize, Op)], position: usize) -> Option<Constant> {
    let func = &module.functions[callee];
    let (param, declared) = (func.params()[position], func.signature().params[position]);
    // An address in place of a `restrict` parameter would no longer count as computed from it.
    let is_special = matches!(declared.passing, Passing::ByValue { .. }) || declared.attrs != ParamAttrs::NONE;
    let arguments = calls.iter().map(|&(caller, call)| (caller, module.functions[caller].operand(call, position + 1)));
    let mut constants = arguments
        .filter(|&passed| passed != (callee, param))
        .map(|(caller, value)| module.functions[caller].as_constant(value));
    let first = constants.next().filter(|_| func.is_used(param))??;
    let touches_memory =
        !module.symbols.get(func.name())?.function_attrs().contains(hopt_ir::FunctionAttrs::ARGUMENT_MEMORY);
    let is_safe = !func.ty(param).is_ptr() || (!is_special && touches_memory) || *first == Constant::Bits(0);
    (is_safe && constants.all(|constant| constant == Some(first))).then(|| first.clone())
}
