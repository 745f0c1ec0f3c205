//! The names that a module defines or refers to, and how the linker treats them.

use super::Variable;
use crate::name::keywords;
use crate::{FunctionAttrs, Name, Signature};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The symbols of a module, in the order in which they were added.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable(pub(super) IndexMap<Name, Symbol, FxBuildHasher>);

impl SymbolTable {
    /// Adds a symbol, in place of any earlier one of that name.
    pub fn insert(&mut self, symbol: Symbol) {
        self.0.insert(symbol.name.clone(), symbol);
    }

    /// The symbol called `name`.
    pub fn get(&self, name: &str) -> Option<&Symbol> {
        self.0.get(name)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name)
    }

    #[inline]
    pub(crate) fn at(&self, position: usize) -> Option<&Symbol> {
        self.0.get_index(position).map(|entry| entry.1)
    }

    /// The symbol called `name`, to change.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Symbol> {
        self.0.get_mut(name)
    }

    /// Every symbol.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Symbol> {
        self.0.values()
    }

    /// Every symbol, to change.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Symbol> {
        self.0.values_mut()
    }

    /// Removes the symbols that `keep` rejects.
    pub fn retain(&mut self, mut keep: impl FnMut(&Symbol) -> bool) {
        self.0.retain(|_, symbol| keep(symbol));
    }
}

/// A function, variable or alias.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Symbol {
    name: Name,
    /// What it names.
    pub kind: SymbolKind,
    /// How the linker treats it.
    pub linkage: Linkage,
    /// Whether other shared objects see it.
    pub visibility: Visibility,
    /// Whether it is known to resolve within the executable or shared object being linked.
    pub dso_local: bool,
    /// Whether it must be kept although nothing refers to it.
    pub used: bool,
    /// The section that it was assigned to, in place of the usual one.
    pub section: Option<Name>,
    /// A power of two that divides its address.
    pub align: u32,
}

impl Symbol {
    /// An external symbol with default settings.
    pub fn new(name: Name, kind: SymbolKind) -> Self {
        let (linkage, visibility) = (Linkage::External, Visibility::Default);
        Self { name, kind, linkage, visibility, dso_local: false, used: false, section: None, align: 1 }
    }

    /// An external function about which nothing is promised.
    pub fn function(name: Name, signature: Signature) -> Self {
        Self::new(name, SymbolKind::Function { signature, attrs: FunctionAttrs::NONE })
    }

    /// Its name, which is also the linker's.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The same symbol under another name.
    pub fn renamed(self, name: Name) -> Self {
        Self { name, ..self }
    }

    /// The variable that it names, if it names one.
    #[inline]
    pub fn variable(&self) -> Option<&Variable> {
        if let SymbolKind::Variable(variable) = &self.kind { Some(variable) } else { None }
    }

    /// The attributes of the function that it names; none for other symbols.
    #[inline]
    pub fn function_attrs(&self) -> FunctionAttrs {
        if let SymbolKind::Function { attrs, .. } = self.kind { attrs } else { FunctionAttrs::NONE }
    }

    /// Whether the linker may pick a different definition, so that this one says nothing about its behaviour.
    #[inline]
    pub fn is_replaceable(&self) -> bool {
        matches!(self.linkage, Linkage::Weak | Linkage::Common)
    }
}

/// What a symbol names.
#[derive(Clone, Debug, PartialEq)]
pub enum SymbolKind {
    /// Code. It is defined here if [`Module::functions`](super::Module::functions) has a body for it.
    Function {
        /// How it is called.
        signature: Signature,
        /// What it promises.
        attrs: FunctionAttrs,
    },
    /// Data.
    Variable(Variable),
    /// Another name for an address within a symbol that this module defines.
    Alias {
        /// That symbol.
        target: Name,
        /// The distance from its start, in bytes.
        offset: i64,
    },
    /// A function that is chosen when the program is loaded.
    Ifunc {
        /// The function of this module that returns its address.
        resolver: Name,
    },
}

keywords! {
    /// How the linker treats a symbol.
    #[non_exhaustive]
    pub enum Linkage {
        /// One definition in the whole program.
        External = "external",
        /// Seen by this module alone.
        Internal = "internal",
        /// A definition that another may replace, or a declaration that may stay null.
        Weak = "weak",
        /// A definition of which other modules may have equivalent copies, and which may go if unused.
        LinkOnce = "linkonce",
        /// Like `LinkOnce`, but kept even if unused.
        WeakEquivalent = "weak_odr",
        /// A tentative definition of a variable.
        Common = "common",
        /// A copy of a definition that is elsewhere, for the optimizer alone.
        AvailableExternally = "available_externally",
    }
}

keywords! {
    /// ELF's visibilities.
    pub enum Visibility {
        /// Exported, and open to interposition.
        Default = "default",
        /// Not exported.
        Hidden = "hidden",
        /// Exported, and not open to interposition.
        Protected = "protected",
    }
}
