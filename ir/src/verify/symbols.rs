//! The invariants of symbols and signatures.

use super::MAX_OBJECT_BYTES;
use crate::{Linkage, Module, Name, Passing, Signature, Symbol, SymbolKind, Variable};
use rustc_hash::FxHashSet;

/// Checks everything but the bodies. An error has the name of the symbol that it is about.
pub(crate) fn check_symbols(module: &Module) -> Result<(), (Name, String)> {
    let about = |name: &Name, problem: &str| (name.clone(), format!("`@{name}` {problem}"));
    let kind = |name: &Name| module.symbols.get(name).map(|symbol| &symbol.kind);
    for (name, func) in &module.functions {
        match kind(name) {
            _ if name != func.name() => return Err(about(name, "has the body of another function")),
            Some(SymbolKind::Function { signature, .. }) if signature == func.signature() => {}
            Some(SymbolKind::Function { .. }) => return Err(about(name, "differs from its body in its signature")),
            _ => return Err(about(name, "has a body, but no function symbol")),
        }
    }
    let mut sound_aliases = FxHashSet::default();
    for symbol in module.symbols.iter() {
        check_symbol(module, symbol, &mut sound_aliases).map_err(|problem| about(symbol.name(), &problem))?;
    }
    let mut called = module.constructors.iter().chain(&module.destructors).map(|call| &call.function);
    match called.find(|name| matches!(kind(name), None | Some(SymbolKind::Variable(_)))) {
        Some(name) => Err(about(name, "is a constructor or destructor, but is not declared as a function")),
        None => Ok(()),
    }
}

fn check_symbol<'m>(
    module: &'m Module,
    symbol: &'m Symbol,
    sound_aliases: &mut FxHashSet<&'m Name>,
) -> Result<(), String> {
    if symbol.name().is_empty() || symbol.name().contains('\0') {
        return Err("has a name that is empty or holds a zero byte".into());
    }
    if !symbol.align.is_power_of_two() {
        return Err("has an alignment that is not a power of two".into());
    }
    if symbol.linkage == Linkage::Internal && !module.defines(symbol.name()) {
        return Err("is internal, but is not defined".into());
    }
    match &symbol.kind {
        SymbolKind::Function { signature, .. } => {
            check_signature(signature).map_err(|rule| format!("is invalid: {rule}"))
        }
        SymbolKind::Variable(variable) => check_variable(module, variable),
        SymbolKind::Alias { .. } => check_alias(module, symbol, sound_aliases),
        SymbolKind::Ifunc { resolver } if module.defines(resolver) => Ok(()),
        SymbolKind::Ifunc { resolver } => Err(format!("has the resolver `@{resolver}`, which is not defined")),
    }
}

fn check_alias<'m>(module: &'m Module, mut symbol: &'m Symbol, sound: &mut FxHashSet<&'m Name>) -> Result<(), String> {
    let mut path = FxHashSet::default();
    while let SymbolKind::Alias { target, .. } = &symbol.kind
        && !sound.contains(symbol.name())
    {
        if !path.insert(symbol.name()) {
            return Err("leads to a cycle of aliases".into());
        }
        let defined = module.symbols.get(target).filter(|_| module.defines(target));
        symbol = defined.ok_or_else(|| format!("is an alias of `@{target}`, which this module does not define"))?;
    }
    sound.extend(path);
    Ok(())
}

fn check_variable(module: &Module, variable: &Variable) -> Result<(), String> {
    if variable.size > MAX_OBJECT_BYTES {
        return Err("is larger than the address space".into());
    }
    let Some(initializer) = &variable.initializer else { return Ok(()) };
    let mut end = 0;
    for relocation in &initializer.relocations {
        let name = &relocation.symbol;
        let target = module.symbols.get(name).ok_or_else(|| format!("refers to `@{name}`, which is not declared"))?;
        if target.variable().is_some_and(|variable| variable.thread_local) {
            return Err(format!("holds the address of `@{name}`, which is thread-local"));
        }
        if relocation.offset < end {
            return Err("has addresses that overlap or are out of order".into());
        }
        end = relocation.offset.saturating_add(8);
    }
    if end.max(initializer.bytes.len() as u64) > variable.size { Err("has data past its end".into()) } else { Ok(()) }
}

pub(super) fn check_signature(signature: &Signature) -> Result<(), &'static str> {
    let params = signature.params.iter().map(|param| (param, false));
    for (param, is_result) in params.chain(signature.results.iter().map(|result| (result, true))) {
        match param.passing {
            Passing::SignExtend | Passing::ZeroExtend if !param.ty.is_int() => {
                return Err("only an integer can be extended");
            }
            Passing::ByValue { .. } | Passing::StructReturn if is_result || !param.ty.is_ptr() => {
                return Err("only a `ptr` parameter can be `byval` or `sret`");
            }
            Passing::ByValue { size, align } if size > MAX_OBJECT_BYTES || !align.is_power_of_two() => {
                return Err("`byval` needs a possible size, and an alignment that is a power of two");
            }
            _ => {}
        }
    }
    Ok(())
}
