//! Dependence analysis: in which iterations of a nest two operations may touch the same bytes.
//!
//! Each pair of accesses becomes a system of inequalities over the iteration numbers of both: the
//! addresses overlap, and the loop bounds and branches above each access hold. Strides that are not
//! constant are divided out first, which recovers the subscripts of an array with symbolic sizes.
//! One solver then does the work of the ZIV, SIV, GCD and Banerjee tests, also under symbolic and
//! triangular bounds. Whatever it cannot decide is a dependence in every direction.
//!
//! The nest may be made of natural loops and `for` regions. No loop is taken to run 2^48 iterations.

mod domain;
mod exact;
mod pair;
pub(crate) mod print;
mod relation;
pub(crate) mod system;
#[cfg(test)]
mod tests;

pub(crate) use pair::{distinct, divide};
pub(crate) use relation::{Directions, Relation};

use super::alias::{Aliases, Location};
use super::scev::{Atom, Expr, Scev};
use crate::loops::guard::Predicate;
use domain::Domain;
use hopt_ir::analysis::{Dominators, Loop, Loops};
use hopt_ir::{Block, Effects, Function, LoopHints, Op, SymbolTable};
use std::rc::Rc;

/// The work grows with the square of the accesses.
const MAX_ACCESSES: usize = 256;
/// And with the square of the depth, at least.
const MAX_DEPTH: u32 = 12;

/// An operation that reads or writes memory.
pub(crate) struct Access<'a> {
    pub(crate) op: Op,
    pub(crate) writes: bool,
    /// What a plain load or store touches.
    pub(crate) reference: Option<Reference<'a>>,
}

/// The bytes that a load or store touches.
pub(crate) struct Reference<'a> {
    pub(crate) address: Expr,
    pub(crate) bytes: u64,
    location: Location,
    /// Whether the address is its polynomial's value as an integer, not just modulo 2^64.
    is_exact: bool,
    domain: Rc<Domain<'a>>,
}

/// Two accesses that may conflict.
pub(crate) struct Dependence {
    /// The indexes of the accesses, in program order. They are equal if one conflicts with itself.
    pub(crate) accesses: [usize; 2],
    /// The loops around both, from the root inward.
    pub(crate) loops: Vec<Loop>,
    /// The iterations in which they may conflict.
    pub(crate) relation: Relation,
    /// A smaller relation that holds if some predicates do: sizes are sane, and subscripts stay in their rows.
    pub(crate) narrowed_if: Option<(Vec<Predicate>, Relation)>,
    /// Predicates under which they never conflict.
    pub(crate) independent_if: Option<Vec<Predicate>>,
}

/// A loop with the loops inside it. Its predicates can be tested in front of it.
pub(crate) struct Nest<'a> {
    func: &'a Function,
    loops: &'a Loops,
    dominators: &'a Dominators,
    scev: &'a Scev<'a>,
    aliases: Aliases<'a>,
    root: Loop,
    accesses: Vec<Access<'a>>,
}

impl<'a> Nest<'a> {
    /// Collects the accesses of the scope of `scev`, or says why they cannot be analysed.
    pub(crate) fn new(scev: &'a Scev<'a>, symbols: &'a SymbolTable) -> Result<Self, &'static str> {
        let (func, loops, dominators, root) = (scev.func, scev.loops, scev.dominators, scev.scope);
        let mut nest =
            Self { func, loops, dominators, scev, aliases: Aliases::new(symbols), root, accesses: Vec::new() };
        if loops.blocks(root).iter().any(|&block| loops.block_depth(block) >= loops.depth(root) + MAX_DEPTH) {
            return Err("the nest is too deep");
        }
        let touches = |&op: &Op| func.effects(op, symbols).intersects(Effects::READS | Effects::WRITES);
        for op in nest.ops_in_order()?.into_iter().filter(touches) {
            if nest.accesses.len() == MAX_ACCESSES {
                return Err("the nest has too many memory accesses");
            }
            // Volatile and atomic reads keep their order, as writes do.
            let writes = func.effects(op, symbols).intersects(Effects::WRITES | Effects::PINNED) || !func.is_simple(op);
            nest.accesses.push(Access { op, writes, reference: nest.reference(op) });
        }
        Ok(nest)
    }

    /// Forgets the alias tags. A store gives memory a new type, so it must not overtake a read of the old one,
    /// and a transform that reorders whole loops could make it do so.
    pub(crate) fn untyped(mut self) -> Self {
        for reference in self.accesses.iter_mut().filter_map(|access| access.reference.as_mut()) {
            reference.location.tag = None;
        }
        self
    }

    /// The accesses, in an order that every iteration follows.
    pub(crate) fn accesses(&self) -> &[Access<'a>] {
        &self.accesses
    }

    /// Every pair of accesses that may conflict.
    pub(crate) fn dependences(&self) -> Vec<Dependence> {
        let pairs =
            (0..self.accesses.len()).flat_map(|first| (first..self.accesses.len()).map(move |second| [first, second]));
        pairs.filter_map(|pair| self.dependence(pair)).collect()
    }

    /// Whether and when two accesses, given in program order, may conflict.
    pub(crate) fn dependence(&self, accesses: [usize; 2]) -> Option<Dependence> {
        let [first, second] = accesses.map(|index| &self.accesses[index]);
        self.may_conflict(first, second).then_some(())?;
        let mut loops = self.loops_around(self.func.block_of(first.op));
        loops.retain(|&lp| self.loops.contains(lp, self.func.block_of(second.op)));
        let relation = Relation::any(loops.len());
        let mut dependence = Dependence { accesses, loops, relation, narrowed_if: None, independent_if: None };
        if let (Some(first), Some(second)) = (&first.reference, &second.reference) {
            pair::refine(self, [first, second], &mut dependence);
        }
        let hints = self.func.loop_attrs(self.loops.header(self.root)).map(|attrs| attrs.hints);
        if hints.is_some_and(|hints| hints.contains(LoopHints::INDEPENDENT)) {
            dependence.relation = dependence.relation.within_an_iteration();
            dependence.narrowed_if = None;
        }
        (!dependence.arcs(&dependence.relation).is_empty()).then_some(dependence)
    }

    /// Whether alias analysis leaves it open that two accesses conflict in some iterations.
    pub(crate) fn may_conflict(&self, first: &Access<'a>, second: &Access<'a>) -> bool {
        let is_invariant = |value| self.loops.is_invariant(self.func, self.root, value);
        let disturbs = |other: &Access<'a>, plain: &Access<'a>, location| {
            let effects = self.aliases.effects_in_loop(self.func, other.op, location, is_invariant);
            effects.contains(Effects::WRITES) || (plain.writes && effects.contains(Effects::READS))
        };
        match [first, second].map(|access| access.reference.as_ref().map(|reference| &reference.location)) {
            _ if !first.writes && !second.writes => false,
            // Two walks may be one array that is converted in place.
            [Some(one), Some(other)] if self.walks(one) && self.walks(other) => {
                self.aliases.may_alias_in_loop(self.func, &one.clone().untyped(), other, is_invariant)
            }
            [Some(one), Some(other)] => self.aliases.may_alias_in_loop(self.func, one, other, is_invariant),
            [Some(location), None] => disturbs(second, first, location),
            [None, Some(location)] => disturbs(first, second, location),
            [None, None] => true,
        }
    }

    /// Whether the address moves with the iterations of the nest, and with nothing else.
    fn walks(&self, location: &Location) -> bool {
        let address = self.scev.of(location.pointer);
        let start = address.substitute(&|atom| matches!(atom, Atom::Iteration(_)).then(Expr::default));
        start != address && self.is_invariant(&start)
    }

    fn reference(&self, op: Op) -> Option<Reference<'a>> {
        let location = Location::of(self.func, op).filter(|_| self.func.is_simple(op))?;
        let block = self.func.block_of(op);
        let earlier = self.accesses.last().and_then(|access| access.reference.as_ref());
        let shared = earlier.map(|reference| &reference.domain).filter(|domain| domain.block == block);
        Some(Reference {
            address: self.scev.of(location.pointer),
            bytes: location.size?,
            is_exact: exact::never_wraps(self, location.pointer),
            domain: shared.cloned().unwrap_or_else(|| Rc::new(Domain::new(self, block, &[]))),
            location,
        })
    }

    /// The operations without regions, each before all that may follow it within one iteration of the loops around both.
    fn ops_in_order(&self) -> Result<Vec<Op>, &'static str> {
        let (func, rank) = (self.func, |block| self.dominators.rank(block));
        let mut blocks = self.loops.blocks(self.root).to_vec();
        let is_irreducible = |block, next| rank(next) <= rank(block) && !self.dominators.dominates(next, block);
        if blocks.iter().any(|&block| {
            func.successors(block).any(|next| self.loops.contains(self.root, next) && is_irreducible(block, next))
        }) {
            return Err("the nest holds a cycle with several entries");
        }
        blocks.sort_by_key(|&block| std::cmp::Reverse(rank(block)));
        let mut by_region = rustc_hash::FxHashMap::<_, Vec<Op>>::default();
        for block in blocks {
            by_region.entry(func.region_of(block)).or_default().extend(func.ops_reversed(block));
        }
        let outermost = self
            .loops
            .op(self.root)
            .map_or(vec![func.region_of(self.loops.header(self.root))], |op| func.regions(op).to_vec());
        let mut take = |regions: &[hopt_ir::Region]| -> Vec<Op> {
            regions.iter().rev().filter_map(|region| by_region.remove(region)).flatten().collect()
        };
        let (mut pending, mut ordered) = (take(&outermost), Vec::new());
        while let Some(op) = pending.pop() {
            if func.opcode(op).is_structured() { pending.extend(take(func.regions(op))) } else { ordered.push(op) }
        }
        Ok(ordered)
    }

    /// The loops of the nest that hold `block`, from the root inward.
    fn loops_around(&self, block: Block) -> Vec<Loop> {
        let ancestors = self.loops.loop_of(block).into_iter().flat_map(|lp| self.loops.ancestors(lp));
        let mut around: Vec<Loop> = ancestors.take_while(|&lp| self.loops.encloses(self.root, lp)).collect();
        around.reverse();
        around
    }

    fn is_invariant(&self, expr: &Expr) -> bool {
        self.scev.is_invariant(expr, self.root)
    }
}

/// A dependence in the direction of time: the sink must stay after the source.
pub(crate) struct Arc {
    pub(crate) source: usize,
    pub(crate) sink: usize,
    /// In each of its vectors, the first direction that is not `=` is `<`.
    pub(crate) relation: Relation,
}

impl Dependence {
    /// One of its relations as up to two arcs: with the program order, and against it.
    pub(crate) fn arcs(&self, relation: &Relation) -> Vec<Arc> {
        let [first, second] = self.accesses;
        let mut arcs = vec![Arc { source: first, sink: second, relation: relation.forward(first != second) }];
        if first != second {
            arcs.push(Arc { source: second, sink: first, relation: relation.reversed().forward(false) });
        }
        arcs.retain(|arc| !arc.relation.vectors.is_empty());
        arcs
    }
}
