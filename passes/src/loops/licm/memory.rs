//! What one loop does to memory, and which of its operations may run in front of it.

use super::MAX_ACCESSES;
use crate::Context;
use crate::analysis::alias::{Address, Aliases, Footprint, Location, Place};
use crate::loops::execution::always_executed;
use crate::loops::site::Site;
use hopt_ir::{Effects, Function, Op, Opcode, SymbolTable, Value};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;

/// How many operations in front of a loop are searched for an access that shows memory to be readable.
const MAX_LOOK_BACK: usize = 64;

/// Pairs of accesses that a run-time check has shown not to overlap in any two iterations.
#[derive(Clone, Default)]
pub(in crate::loops) struct Independent(FxHashSet<[Op; 2]>);

impl FromIterator<[Op; 2]> for Independent {
    fn from_iter<T: IntoIterator<Item = [Op; 2]>>(pairs: T) -> Self {
        Self(pairs.into_iter().flat_map(|[first, second]| [[first, second], [second, first]]).collect())
    }
}

pub(in crate::loops) struct LoopMemory<'a> {
    pub(super) aliases: &'a Aliases<'a>,
    symbols: &'a SymbolTable,
    site: Site<'a>,
    independent: Independent,
    /// None if there are too many to compare with. Each footprint is worked out when it is first needed.
    readers: Option<Vec<(Op, OnceCell<Box<Footprint>>)>>,
    writers: Option<Vec<(Op, OnceCell<Box<Footprint>>)>>,
    always_executed: FxHashSet<Op>,
    /// Whether control may leave the loop other than by an edge.
    pub(super) may_diverge: bool,
    /// The ranges that are accessed whenever the loop is entered, just before it or in its first iteration.
    touched: OnceCell<Vec<(Address, u64)>>,
}

impl<'a> LoopMemory<'a> {
    pub(in crate::loops) fn new<'s: 'a>(
        func: &Function,
        cx: &Context<'s>,
        site: Site<'a>,
        aliases: &'a Aliases<'a>,
        independent: Independent,
    ) -> Self {
        let symbols = cx.symbols;
        let matters = Effects::READS | Effects::WRITES | Effects::DIVERGES;
        let described = site.loops.ops(func, site.lp).map(|op| (op, func.effects(op, symbols)));
        let active: Vec<(Op, Effects)> = described.filter(|entry| entry.1.intersects(matters)).collect();
        let having = |effect| active.iter().filter(move |entry| entry.1.contains(effect)).map(|entry| entry.0);
        let footprints = |effect| {
            let few = having(effect).nth(cx.param(&MAX_ACCESSES) as usize).is_none();
            few.then(|| having(effect).map(|op| (op, OnceCell::new())).collect())
        };
        Self {
            aliases,
            symbols,
            site,
            independent,
            readers: footprints(Effects::READS),
            writers: footprints(Effects::WRITES),
            always_executed: always_executed(func, symbols, site),
            may_diverge: having(Effects::DIVERGES).next().is_some(),
            touched: OnceCell::new(),
        }
    }

    /// Takes all footprints now, for a transform that asks about them after it has rewritten accesses.
    pub(in crate::loops) fn frozen(self, func: &Function) -> Self {
        self.readers.iter().chain(&self.writers).flatten().for_each(|entry| _ = self.footprint(func, entry));
        self
    }

    fn footprint<'e>(&self, func: &Function, (op, footprint): &'e (Op, OnceCell<Box<Footprint>>)) -> &'e Footprint {
        footprint.get_or_init(|| Box::new(self.aliases.footprint(func, *op)))
    }

    /// The operations that may have `effect`, a read or a write, on the `place` that `access` touches.
    pub(in crate::loops) fn conflicts(
        &self,
        func: &Function,
        access: Op,
        place: &Place,
        effect: Effects,
    ) -> Option<impl Iterator<Item = Op>> {
        let others = if effect == Effects::WRITES { &self.writers } else { &self.readers };
        let conflicts = move |other: &&(Op, _)| {
            let is_stable = |value| self.site.is_invariant(func, value);
            !self.are_independent(access, other.0)
                && self.aliases.touches(func, self.footprint(func, other), effect, place, &is_stable)
        };
        Some(others.as_ref()?.iter().filter(conflicts).map(|other| other.0))
    }

    pub(super) fn are_independent(&self, first: Op, second: Op) -> bool {
        self.independent.0.contains(&[first, second])
    }

    pub(in crate::loops) fn place_of(&self, func: &Function, access: Op) -> Place {
        self.aliases.place(func, &Location::of(func, access).expect("it is a load or store"))
    }

    /// Whether `op` does nothing but compute its result, from memory that the loop leaves alone.
    pub(in crate::loops) fn depends_on_operands_alone(&self, func: &Function, op: Op) -> bool {
        let effects = func.effects(op, self.symbols);
        if effects.is_observable() || func.is_phi(op) || func.results(op).len() != 1 {
            return false;
        }
        let untouched = |place: &Place| {
            self.aliases.is_constant(place)
                || self.conflicts(func, op, place, Effects::WRITES).is_some_and(|mut writers| writers.next().is_none())
        };
        let footprint = self.aliases.footprint(func, op);
        let reads_at_large = footprint.shared | footprint.anywhere != Effects::NONE;
        footprint.places.iter().all(|(place, _)| untouched(place))
            && (!reads_at_large || self.writers.as_ref().is_some_and(Vec::is_empty))
    }

    /// Whether `op` computes one result from its operands, without reading memory.
    pub(in crate::loops) fn is_pure(&self, func: &Function, op: Op) -> bool {
        !func.effects(op, self.symbols).contains(Effects::READS) && self.depends_on_operands_alone(func, op)
    }

    pub(in crate::loops) fn cannot_trap(&self, func: &Function, op: Op) -> bool {
        !func.effects(op, self.symbols).contains(Effects::TRAPS)
    }

    pub(in crate::loops) fn is_always_executed(&self, op: Op) -> bool {
        self.always_executed.contains(&op)
    }

    /// Whether `op`, with the operands of the first iteration, may run in front of the loop.
    pub(in crate::loops) fn may_run_early(&self, func: &Function, op: Op) -> bool {
        self.cannot_trap(func, op)
            || self.is_always_executed(op)
            || func.accessed(op).is_some_and(|(pointer, ty)| self.is_readable(func, pointer, ty.bytes()))
    }

    /// Whether the invariant `pointer` can be loaded from in front of the loop.
    pub(super) fn is_readable(&self, func: &Function, pointer: Value, size: u64) -> bool {
        let address = Address::new(func, self.symbols, pointer);
        let covers = |(start, length): &(Address, u64)| {
            let offset = address.distance_from(start).and_then(|offset| u64::try_from(offset).ok());
            offset.is_some_and(|offset| offset + size <= *length)
        };
        self.aliases.is_readable(func, pointer, size)
            || self.touched.get_or_init(|| self.touched_on_entry(func)).iter().any(covers)
    }

    fn touched_on_entry(&self, func: &Function) -> Vec<(Address, u64)> {
        let only_predecessor =
            |&block: &_| if let [edge] = *func.predecessors(block) { Some(func.source(edge)) } else { None };
        let before = std::iter::successors(Some(self.site.preheader(func)), only_predecessor);
        let before = before.flat_map(|block| func.ops_reversed(block)).take(MAX_LOOK_BACK);
        let inside = self.site.loops.ops(func, self.site.lp).take_while(|&op| self.keeps_mappings(func, op));
        let inside = inside.filter(|&op| self.is_always_executed(op)).take(4 * MAX_LOOK_BACK);
        let accesses = before.take_while(|&op| self.keeps_mappings(func, op)).chain(inside);
        let range = |(pointer, ty): (Value, hopt_ir::Type)| (Address::new(func, self.symbols, pointer), ty.bytes());
        accesses.filter(|&op| func.is_simple(op)).filter_map(|op| func.accessed(op)).map(range).collect()
    }

    /// Whether `op` neither frees nor maps memory, nor lets another thread do so.
    fn keeps_mappings(&self, func: &Function, op: Op) -> bool {
        !func.effects(op, self.symbols).contains(Effects::WRITES)
            || (func.opcode(op) == Opcode::Store && func.is_simple(op))
    }
}
