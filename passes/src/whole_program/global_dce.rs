//! Removes the functions, variables and declarations that nothing outside the module can reach.

use super::{data_references, is_discardable, outside_references};
use crate::scalar::count;
use crate::{ModuleContext, RemarkKind};
use hopt_ir::{Diagnostic, Module, Name};
use rustc_hash::FxHashSet;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let is_root = |symbol: &&hopt_ir::Symbol| symbol.used || (module.defines(symbol.name()) && !is_discardable(symbol));
    let mut pending: Vec<&Name> = module.symbols.iter().filter(is_root).map(|symbol| symbol.name()).collect();
    pending.extend(outside_references(module));
    let mut live = FxHashSet::<Name>::default();
    while let Some(name) = pending.pop() {
        if live.insert(name.clone()) {
            pending.extend(module.symbols.get(name).into_iter().flat_map(data_references));
            pending.extend(module.functions.get(name).into_iter().flat_map(|func| func.referenced_symbols()));
        }
    }
    let before = module.symbols.iter().len();
    module.functions.retain(|name, _| live.contains(name));
    module.symbols.retain(|symbol| live.contains(symbol.name()));
    let removed = before - module.symbols.iter().len();
    if removed != 0 {
        cx.remark(RemarkKind::Applied, None, format_args!("removed {}", count(removed, "symbol")));
    }
    Ok(())
}
