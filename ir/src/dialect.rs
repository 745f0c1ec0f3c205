//! Operations defined by other crates.

use crate::{Builder, Constant, Effects, Function, Name, Op, Value};
use indexmap::IndexMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The behaviour of one operation of a dialect.
pub trait OpDefinition: Send + Sync {
    /// The spelling in text: the dialect, a dot and the operation, as in `my.op`.
    fn name(&self) -> &str;

    /// Checks the operands, results and attributes of `op`, and says what is wrong with them.
    fn verify(&self, func: &Function, op: Op) -> Result<(), String>;

    /// What the operation may do besides computing its results.
    fn effects(&self) -> Effects {
        Effects::ANY
    }

    /// Something simpler that equals the only result of `op`.
    fn fold(&self, _func: &Function, _op: Op) -> Option<Folded> {
        None
    }

    /// Builds the equivalent of `op` in front of it, and returns the values that replace its results.
    /// For control flow, build regions.
    fn lower(&self, builder: &mut Builder<'_>, op: Op) -> Vec<Value>;
}

/// What an operation folds to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Folded {
    /// A value that dominates the operation.
    Value(Value),
    /// A constant of the result's type.
    Constant(Constant),
}

/// A constant argument of a dialect's operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Literal {
    /// A number.
    Int(i64),
    /// A string.
    Text(String),
}

/// One use of an [`OpDefinition`]. It carries the definition, so only the parser needs a registry.
#[derive(Clone)]
#[non_exhaustive]
pub struct DialectOp {
    /// What the operation is.
    pub definition: Arc<dyn OpDefinition>,
    /// Its named constant arguments.
    pub attributes: Vec<(Name, Literal)>,
}

impl DialectOp {
    /// A use of `definition`.
    pub fn new(definition: Arc<dyn OpDefinition>, attributes: Vec<(Name, Literal)>) -> Self {
        Self { definition, attributes }
    }

    fn key(&self) -> (&str, &[(Name, Literal)]) {
        (self.definition.name(), &self.attributes)
    }
}

impl PartialEq for DialectOp {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for DialectOp {}

impl Hash for DialectOp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for DialectOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

/// The operations that a parser knows besides the built-in ones.
#[derive(Clone, Default)]
pub struct Dialects {
    definitions: IndexMap<String, Arc<dyn OpDefinition>>,
}

impl Dialects {
    /// Adds an operation, in place of any earlier one of that name.
    pub fn register(&mut self, definition: Arc<dyn OpDefinition>) {
        self.definitions.insert(definition.name().to_owned(), definition);
    }

    /// The operation spelled `name`.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn OpDefinition>> {
        self.definitions.get(name)
    }
}
