//! Bodies. Each is a `.hir` module of its own: one definition first, and then declarations of what it refers to.

use hopt_ir::{
    Builder, Entity, Function, Linkage, Module, Name, Param, Passing, Signature, Symbol, SymbolKind, Use, Value,
    Variable,
};
use std::fmt::Write;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// The symbols that the definition of `symbol` refers to, with repeats.
pub(super) fn references<'m>(symbol: &'m Symbol, func: Option<&'m Function>) -> Vec<&'m Name> {
    match &symbol.kind {
        SymbolKind::Function { .. } => func.into_iter().flat_map(Function::referenced_symbols).collect(),
        SymbolKind::Variable(variable) => {
            variable.initializer.iter().flat_map(|data| &data.relocations).map(|address| &address.symbol).collect()
        }
        SymbolKind::Alias { target, .. } | SymbolKind::Ifunc { resolver: target } => vec![target],
    }
}

/// Makes a definition refer to other symbols, where `new_name` gives one.
pub(super) fn redirect(kind: &mut SymbolKind, func: Option<&mut Function>, new_name: &dyn Fn(&Name) -> Option<Name>) {
    let update = |name: &mut Name| *name = new_name(name).unwrap_or_else(|| name.clone());
    match kind {
        SymbolKind::Function { .. } => func.into_iter().for_each(|func| redirect_uses(func, |_, _| true, new_name)),
        SymbolKind::Variable(variable) => {
            let addresses = variable.initializer.iter_mut().flat_map(|data| &mut data.relocations);
            addresses.for_each(|address| update(&mut address.symbol));
        }
        SymbolKind::Alias { target, .. } | SymbolKind::Ifunc { resolver: target } => update(target),
    }
}

/// The same for the operands of `func` that are `wanted`.
pub(super) fn redirect_uses(
    func: &mut Function,
    wanted: impl Fn(&Function, Use) -> bool,
    new_name: &dyn Fn(&Name) -> Option<Name>,
) {
    let mut changes = Vec::new();
    for value in (0..func.value_capacity()).map(Value::new) {
        if let Some(address) = func.as_address(value).and_then(|(name, offset)| Some((new_name(name)?, offset))) {
            let uses = func.uses(value).iter().filter(|&&used| wanted(func, used));
            changes.extend(uses.map(|&used| (used, address.clone())));
        }
    }
    for (used, (name, offset)) in changes {
        let address = func.address(name, offset);
        func.set_operand(used.op, used.index as usize, address);
    }
}

/// What other definitions may know of `symbol`, which is not an alias, whichever definition the linker picks.
pub(super) fn declaration(symbol: &Symbol, is_defined: bool) -> Symbol {
    let kind = match symbol.variable() {
        Some(variable) => {
            let mut bare = Variable::default();
            bare.thread_local = variable.thread_local;
            if !symbol.is_replaceable() {
                (bare.size, bare.constant) = (variable.size, variable.constant);
            }
            SymbolKind::Variable(bare)
        }
        None => symbol.kind.clone(),
    };
    let mut declared = Symbol::new(symbol.name().clone(), kind);
    (declared.visibility, declared.align) = (symbol.visibility, symbol.align);
    if !is_defined && symbol.linkage == Linkage::Weak {
        declared.linkage = Linkage::Weak;
    }
    declared
}

/// The text of the definition of `symbol`. An alias must lead straight to a function.
pub(super) fn text(module: &Module, symbol: &Symbol) -> String {
    let signature_of = |name: &Name| module.functions[name].signature().clone();
    let (mut alone, func) = (Module::default(), module.functions.get(symbol.name()));
    alone.symbols.insert(symbol.clone());
    alone.functions.extend(func.map(|func| (func.name().clone(), func.clone())));
    if let SymbolKind::Alias { target, .. } = &symbol.kind {
        // An alias verifies only beside a definition.
        let mut stand_in = Function::new(target.clone(), Signature::default());
        let entry = stand_in.entry();
        Builder::at_end(&mut stand_in, entry).unreachable();
        alone.define(stand_in);
    }
    let mut names = references(symbol, func);
    names.sort();
    for other in names.into_iter().filter_map(|name| module.symbols.get(name)) {
        if alone.symbols.get(other.name()).is_none() {
            alone.symbols.insert(match &other.kind {
                SymbolKind::Alias { target, .. } => Symbol::function(other.name().clone(), signature_of(target)),
                _ => declaration(other, module.defines(other.name())),
            });
        }
    }
    alone.to_string()
}

/// The stretches of `text` that are source locations.
fn locations(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut start, mut in_string) = (Vec::new(), None, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((position, byte)) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => _ = bytes.next(),
            _ if in_string => {}
            b' ' if [" loc(", " source("].iter().any(|word| text[position..].starts_with(word)) => {
                start = Some(position)
            }
            b')' => found.extend(start.take().map(|start| start..position + 1)),
            _ => {}
        }
    }
    found
}

/// `text` with each source location replaced by what `change` adds for it.
fn with_locations(text: &str, change: impl Fn(&str, &mut String)) -> String {
    let (mut changed, mut done) = (String::with_capacity(text.len()), 0);
    for location in locations(text) {
        changed += &text[done..location.start];
        done = location.end;
        change(&text[location], &mut changed);
    }
    changed + &text[done..]
}

/// A hash of `text` that leaves out the source locations.
pub(super) fn hash_of_code(text: &str) -> u64 {
    xxh3_64(with_locations(text, |_, _| {}).as_bytes())
}

/// `text` with `directory` in front of the relative names of source files, which then hold wherever it is compiled.
pub(super) fn anchored(text: &str, directory: &str) -> String {
    let directory = directory.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    with_locations(text, |location, changed| match location.split_once('"') {
        Some((before, file)) if !file.starts_with('/') => changed.extend([before, "\"", &directory, "/", file]),
        _ => changed.push_str(location),
    })
}

/// A number that is the same for a call and a function if the call passes and expects what the function takes and gives.
pub(super) fn shape(signature: &Signature) -> u64 {
    let mut text = String::from(if signature.variadic { "..." } else { "" });
    for params in [&signature.params, &signature.results] {
        for Param { ty, passing, .. } in params {
            let _ = match passing {
                Passing::ByValue { size, align } => write!(text, "{size}/{align},"),
                _ => write!(text, "{ty},"),
            };
        }
        text.push(';');
    }
    xxh3_64(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::{hash_of_code, shape, xxh3_64};

    /// Shapes are stored, and compared between objects of different releases.
    #[test]
    fn shapes_stay_as_they_were_stored() {
        let text = "func @f(i8 signext, ptr byval(24, 8), <4 x f32>, ...) -> (ptr, f80) {\n  trap\n}";
        let module = hopt_ir::text::parse("t", text).unwrap();
        assert_eq!(shape(module.functions["f"].signature()), xxh3_64(b"...i8,24/8,<4 x f32>,;ptr,f80,;"));
    }

    #[test]
    fn only_locations_are_left_out_of_the_hash() {
        let at = |line| format!("func @f() source(\"a).c\":{line}) {{\n  return loc({line}:3, \"b\\\".h\":1)\n}}\n");
        assert_eq!(hash_of_code(&at(1)), hash_of_code(&at(20)));
        assert_ne!(hash_of_code(&at(1)), hash_of_code(&at(1).replace("return", "trap")));
        assert_ne!(hash_of_code("global @s = \"\\\" loc(1:1)\""), hash_of_code("global @s = \"\\\" loc(2:1)\""));
    }
}
