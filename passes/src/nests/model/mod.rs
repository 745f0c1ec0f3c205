//! The polyhedral model of an affine nest: statements, the integer sets that they run over, and their dependences.
//!
//! The code between two loop boundaries is one statement. Its domain is bounded by linear forms in
//! the counters around it and in parameters, which are invariant and which the guard keeps small
//! and not negative. A value that passes from one statement or iteration to another is computed
//! again if it depends on the counters alone, and goes through a [`Cell`] otherwise.
//!
//! In every [`Linear`], the variable `d` is the counter at depth `d`. The parameters follow, and then
//! the variables that a schedule adds.

mod accumulators;
mod arrays;
mod bounds;
mod dependences;
mod space;
mod statements;

pub(super) use accumulators::return_to_memory;
pub(super) use dependences::Dependence;
pub(super) use space::Space;

use crate::analysis::dependence::Nest;
use crate::analysis::dependence::system::{Linear, Solver};
use crate::analysis::scev::Expr;
use crate::loops::guard::Predicate;
use crate::loops::site::{Site, Verdict};
use hopt_ir::{Function, Op, SymbolTable, Type, Value};
use rustc_hash::FxHashMap;

/// Code that runs as a whole for each value of the counters around it.
#[derive(Debug, Default)]
pub(super) struct Statement {
    /// The loops around it, outermost first, as indexes of [`Space::loops`].
    pub(super) loops: Vec<usize>,
    /// Its operations, less those that depend on the counters alone.
    pub(super) ops: Vec<Op>,
    /// In the order in which they happen, as indexes of [`Model::references`].
    pub(super) references: Vec<usize>,
    /// An integer sum or the like, into a cell, whose terms may come in any order.
    pub(super) reduction: Option<(Op, usize)>,
}

/// A value that outlives its statement. Each iteration of the outermost `depth` loops has its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub(super) ty: Type,
    pub(super) depth: usize,
}

/// What a [`Reference`] stands for in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Carrier {
    /// A load or a store.
    Memory(Op),
    /// A cell, and the value that is read from it or written to it.
    Cell(usize, Value),
}

/// The sum of some of [`Model::factors`], each times a linear form. Equal sums are equal addresses.
pub(super) type Address = Vec<(usize, Linear)>;

/// One read or write by a statement.
#[derive(Debug)]
pub(super) struct Reference {
    pub(super) carrier: Carrier,
    pub(super) ty: Type,
    pub(super) writes: bool,
    /// Whether it lies in an `if`.
    pub(super) is_conditional: bool,
    /// None if it is not affine, and for a cell.
    pub(super) address: Option<Address>,
    /// The place in a row, in bytes, and then the rows from the inside out. Empty if they are not known.
    pub(super) subscripts: Vec<Linear>,
}

/// When two references touch the same bytes, given that the guard has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meeting {
    /// Never, or else neither writes.
    Never,
    /// Where their subscripts agree.
    BySubscripts,
    Anywhere,
}

/// A nest, apart from the order in which it runs.
pub(super) struct Model {
    pub(super) space: Space,
    /// In program order.
    pub(super) statements: Vec<Statement>,
    pub(super) references: Vec<Reference>,
    pub(super) cells: Vec<Cell>,
    /// The invariant products that addresses are made of.
    pub(super) factors: Vec<Expr>,
    /// The counters of the source, in terms of the model's, and whether each is its expression without wrapping.
    pub(super) counters: FxHashMap<Value, (Expr, bool)>,
    /// The results of the nest that are used, each with its cell.
    pub(super) results: Vec<(Value, usize)>,
    pub(super) dependences: Vec<Dependence>,
    /// What must hold on entry for the model to be true.
    pub(super) predicates: Vec<Predicate>,
    /// A square table over the references.
    meetings: Vec<Meeting>,
}

impl Model {
    /// The model of the `for` of `site`, or why there is none.
    pub(super) fn new(func: &Function, site: Site<'_>, symbols: &SymbolTable, solver: &Solver) -> Verdict<Self> {
        let scev = site.scev(func);
        let mut model = Self {
            space: Space::new(func, site, &scev, solver)?,
            statements: Vec::new(),
            references: Vec::new(),
            cells: Vec::new(),
            factors: Vec::new(),
            counters: FxHashMap::default(),
            results: Vec::new(),
            dependences: Vec::new(),
            predicates: Vec::new(),
            meetings: Vec::new(),
        };
        statements::collect(&mut model, func, site, &scev, symbols)?;
        arrays::recover(&mut model, func, &scev, &Nest::new(&scev, symbols)?.untyped(), solver)?;
        model.dependences = dependences::compute(&model, solver);
        Ok(model)
    }

    pub(super) fn meeting(&self, first: usize, second: usize) -> Meeting {
        self.meetings[first * self.references.len() + second]
    }

    /// The references of a statement, with their indexes.
    pub(super) fn references_of(&self, statement: usize) -> impl Iterator<Item = (usize, &Reference)> {
        self.statements[statement].references.iter().map(|&index| (index, &self.references[index]))
    }
}

impl Reference {
    pub(super) fn cell(&self) -> Option<usize> {
        match self.carrier {
            Carrier::Cell(cell, _) => Some(cell),
            Carrier::Memory(_) => None,
        }
    }
}

/// The rows that hold where accesses of these sizes, at these subscripts, overlap.
pub(super) fn overlap([first, second]: [&[Linear]; 2], sizes: [u64; 2]) -> Vec<Linear> {
    let rows = first.iter().zip(second).enumerate().flat_map(|(dimension, (first, second))| {
        let [first_size, second_size] = sizes.map(|size| if dimension == 0 { i128::from(size) } else { 1 });
        [&(first - second) + (first_size - 1), &(second - first) + (second_size - 1)]
    });
    rows.map(Linear::tightened).collect()
}
