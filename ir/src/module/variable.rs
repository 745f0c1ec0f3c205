//! Global variables and their first contents.

use crate::Name;

/// A global variable.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Variable {
    /// In bytes. For a declaration this is only a lower bound.
    pub size: u64,
    /// Whether it is never written.
    pub constant: bool,
    /// Whether each thread has its own.
    pub thread_local: bool,
    /// Whether every function that accesses it computes the address from its symbol. A pass that hands such an
    /// address to another function, or stores it, must clear this.
    pub unaliased: bool,
    /// Its first contents, if this module defines it.
    pub initializer: Option<Initializer>,
}

impl Variable {
    /// A writable variable that starts as `size` zero bytes.
    pub fn zeroed(size: u64) -> Self {
        Self { size, initializer: Some(Initializer::default()), ..Self::default() }
    }
}

/// The first contents of a variable.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Initializer {
    /// The leading bytes; the rest are zero, as are those under a relocation.
    pub bytes: Vec<u8>,
    /// The addresses among the bytes, in order of offset.
    pub relocations: Vec<Relocation>,
}

/// Eight bytes of a variable that hold an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation {
    /// Where they are in the variable.
    pub offset: u64,
    /// The symbol that they point into.
    pub symbol: Name,
    /// The distance from its start.
    pub addend: i64,
}

impl Relocation {
    /// The address `symbol + addend`, stored at `offset`.
    pub fn new(offset: u64, symbol: Name, addend: i64) -> Self {
        Self { offset, symbol, addend }
    }
}
