//! Passes that look at several functions at once.

pub(crate) mod call_graph;
pub(crate) mod effects;
pub(crate) mod global_dce;
pub(crate) mod global_opt;
pub(crate) mod inline;
pub mod summary;
pub(crate) mod switch_tables;

use hopt_ir::{Function, Linkage, Module, Name, Op, Symbol, SymbolKind};

/// Whether the definition of `symbol` may go once this module no longer refers to it.
fn is_discardable(symbol: &Symbol) -> bool {
    !symbol.used && matches!(symbol.linkage, Linkage::Internal | Linkage::LinkOnce | Linkage::AvailableExternally)
}

/// The symbols that the data, alias or resolver of `symbol` refers to.
fn data_references(symbol: &Symbol) -> Vec<&Name> {
    match &symbol.kind {
        SymbolKind::Variable(variable) => variable
            .initializer
            .iter()
            .flat_map(|data| &data.relocations)
            .map(|relocation| &relocation.symbol)
            .collect(),
        SymbolKind::Alias { target, .. } => vec![target],
        SymbolKind::Ifunc { resolver } => vec![resolver],
        SymbolKind::Function { .. } => Vec::new(),
    }
}

/// The symbols that the loader or the module's assembly refers to.
fn outside_references(module: &Module) -> impl Iterator<Item = &Name> {
    let words = module.assembly.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
    let startup = module.constructors.iter().chain(&module.destructors).map(|call| &call.function);
    startup.chain(words.filter_map(|word| module.symbols.get(word)).map(Symbol::name))
}

/// Whether `call` passes and expects what `callee` takes and gives. In C it need not.
fn signatures_agree(func: &Function, call: Op, callee: &Function) -> bool {
    call_fits(func, call, callee.signature())
}

/// [`signatures_agree`] for a callee that may be only declared.
pub(crate) fn call_fits(func: &Function, call: Op, declared: &hopt_ir::Signature) -> bool {
    let shape = |param: &hopt_ir::Param| {
        (param.ty, matches!(param.passing, hopt_ir::Passing::ByValue { .. }).then_some(param.passing))
    };
    let site = func.call_site(call).map(|site| &site.signature);
    site.is_some_and(|site| {
        let named = if declared.variadic { declared.params.len() } else { usize::MAX };
        site.params.iter().take(named).map(shape).eq(declared.params.iter().map(shape))
            && site.results.iter().map(shape).eq(declared.results.iter().map(shape))
    })
}
