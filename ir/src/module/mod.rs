//! Modules: symbols, data and function bodies.

mod symbol;
mod variable;

pub use symbol::{Linkage, Symbol, SymbolKind, SymbolTable, Visibility};
pub use variable::{Initializer, Relocation, Variable};

use crate::{Function, Name, Signature};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A unit of compilation.
///
/// Bodies are kept apart from the symbols, so that passes can change many bodies at once while
/// all of them read the one table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// The source file that it was compiled from, if that is known.
    pub source_file: Option<Name>,
    /// Every symbol that it defines or refers to.
    pub symbols: SymbolTable,
    /// The bodies of the functions that it defines, by name. Each also has a symbol.
    pub functions: IndexMap<Name, Function, FxBuildHasher>,
    /// Functions that run before `main`.
    pub constructors: Vec<StartupCall>,
    /// Functions that run at exit.
    pub destructors: Vec<StartupCall>,
    /// Assembly outside any function, in AT&T syntax. The symbols that it refers to must be marked as used.
    pub assembly: String,
}

impl Module {
    /// Adds a body, with a symbol for it unless it is declared already, and returns that symbol.
    pub fn define(&mut self, func: Function) -> &mut Symbol {
        let name = func.name().clone();
        let declared = self.symbols.0.entry(name.clone());
        let symbol = declared.or_insert_with(|| Symbol::function(name.clone(), func.signature().clone()));
        self.functions.insert(name, func);
        symbol
    }

    /// Declares a function, unless the name has a symbol already, and returns that symbol.
    pub fn declare(&mut self, name: Name, signature: Signature) -> &mut Symbol {
        self.symbols.0.entry(name.clone()).or_insert_with(|| Symbol::function(name, signature))
    }

    /// Whether this module provides `name`, rather than only referring to it.
    pub fn defines(&self, name: &str) -> bool {
        self.symbols.get(name).is_some_and(|symbol| match &symbol.kind {
            SymbolKind::Function { .. } => self.functions.contains_key(name),
            SymbolKind::Variable(variable) => variable.initializer.is_some(),
            SymbolKind::Alias { .. } | SymbolKind::Ifunc { .. } => true,
        })
    }
}

/// A constructor or destructor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StartupCall {
    /// The function to call.
    pub function: Name,
    /// Constructors with lower numbers run earlier, and destructors later. C's default is 65535.
    pub priority: u32,
}
