//! Gives every symbol of a module an address, and its variables their contents.

use crate::error::Result;
use crate::library::{self, Builtin, Process};
use crate::memory::Kind;
use hopt_ir::{Linkage, Module, Name, Symbol, SymbolKind};
use rustc_hash::FxHashMap;

/// What a function's address leads to.
#[derive(Clone, Debug)]
pub(crate) enum Callee {
    /// The body with this index in the module.
    Defined(usize),
    Library(Builtin),
    Missing(Name),
}

/// A module as it lies in memory.
#[derive(Debug, Default)]
pub(crate) struct Image {
    addresses: FxHashMap<Name, u64>,
    pub(crate) callees: Vec<Callee>,
}

impl Image {
    pub(crate) fn load(module: &Module, process: &mut Process<'_>) -> Result<Self> {
        let mut image = Self::default();
        for symbol in module.symbols.iter() {
            if let Some(address) = image.place(module, symbol, process)? {
                image.addresses.insert(symbol.name().clone(), address);
            }
        }
        for symbol in module.symbols.iter() {
            image.resolve_alias(module, symbol);
        }
        for symbol in module.symbols.iter() {
            let Some(variable) = symbol.variable() else { continue };
            let Some(initializer) = &variable.initializer else { continue };
            let address = image.address(symbol.name());
            process.memory.write(address, &initializer.bytes)?;
            for relocation in &initializer.relocations {
                let target = image.address(&relocation.symbol).wrapping_add_signed(relocation.addend);
                process.memory.write_number(address + relocation.offset, 8, target.into())?;
            }
            if variable.constant {
                process.memory.protect(address);
            }
        }
        Ok(image)
    }

    /// The address of `symbol`; null for a weak one that nothing defines.
    pub(crate) fn address(&self, symbol: &str) -> u64 {
        self.addresses.get(symbol).copied().unwrap_or(0)
    }

    fn place(&mut self, module: &Module, symbol: &Symbol, process: &mut Process<'_>) -> Result<Option<u64>> {
        let (name, optional) = (symbol.name(), symbol.linkage == Linkage::Weak);
        let (size, kind) = match &symbol.kind {
            SymbolKind::Alias { .. } => return Ok(None),
            SymbolKind::Function { .. } | SymbolKind::Ifunc { .. } => {
                let defined = module.functions.get_index_of(name).map(Callee::Defined);
                match defined.or_else(|| library::function(name).map(Callee::Library)) {
                    None if optional => return Ok(None),
                    callee => self.callees.push(callee.unwrap_or_else(|| Callee::Missing(name.clone()))),
                }
                (0, Kind::Code(self.callees.len() - 1))
            }
            SymbolKind::Variable(variable) if variable.initializer.is_some() => {
                (variable.size, Kind::Variable(name.clone()))
            }
            SymbolKind::Variable(_) => match process.variable(name)? {
                None if !optional => (0, Kind::Missing(name.clone())),
                address => return Ok(address),
            },
        };
        process.memory.allocate(size, symbol.align, kind).map(Some)
    }

    fn resolve_alias(&mut self, module: &Module, alias: &Symbol) {
        let (mut symbol, mut distance) = (alias, 0i64);
        // The bound ends a cycle.
        for _ in 0..module.symbols.iter().len() {
            if let Some(address) = self.addresses.get(symbol.name()) {
                self.addresses.insert(alias.name().clone(), address.wrapping_add_signed(distance));
                return;
            }
            let SymbolKind::Alias { target, offset } = &symbol.kind else { return };
            let Some(target) = module.symbols.get(target) else { return };
            (symbol, distance) = (target, distance.wrapping_add(*offset));
        }
    }
}
