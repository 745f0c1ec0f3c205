//! Finds the value of a load by walking back to the stores, loads, fills and copies that reach it.
//!
//! If one edge into the load's block lacks a value, the load moves onto that edge. An address that comes from the
//! block's phis is looked for as each edge brings it.

use crate::analysis::alias::{Address, Root, Term};
use crate::scalar::cfg::along;
use crate::scalar::fold;
use crate::scalar::memory::{Memory, Span, Touch, address_blocks};
use crate::scalar::reinterpret::{can_extract, can_repeat, extract, repeat_byte};
use crate::ssa::SsaUpdater;
use hopt_ir::analysis::{Dominators, Loops};
use hopt_ir::{Access, Block, Builder, Edge, Effects, Function, Op, Opcode, SymbolTable, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

/// The steps that one load may take. A block and a write count as four, and any other access as one.
const FUEL: isize = 800;
/// The most edges for which an address is rewritten.
const MAX_TRANSLATIONS: usize = 4;
/// Accesses are remembered by blocks of this many bytes, to tell quickly that a load has no partner.
const GRAIN: i64 = 16;

pub(super) struct Forwarder<'a> {
    symbols: &'a SymbolTable,
    dominators: &'a Dominators,
    loops: &'a Loops,
    memory: Memory<'a>,
    /// The bases and grains accessed so far; no grain stands for a long access.
    seen: FxHashSet<(u32, Option<i64>)>,
}

/// An operation that holds the wanted bytes, at this offset into its own.
#[derive(Clone, Copy)]
struct Source {
    op: Op,
    offset: u64,
}

enum Scan {
    Found(Source),
    Clobbered,
    Transparent,
}

/// The search for the bytes that one load or store accesses.
struct Query {
    op: Op,
    ty: Type,
    span: Span,
    touch: Rc<Touch>,
    fuel: isize,
    /// Whether the address is not the access's own, but what an edge brings. Its walk must not come around to the access.
    is_translated: bool,
    /// The blocks at whose ends the value is known.
    settled: FxHashSet<Block>,
    sources: SmallVec<[Source; 4]>,
}

impl Query {
    fn new(op: Op, ty: Type, span: Span, touch: Rc<Touch>) -> Self {
        Self {
            op,
            ty,
            span,
            touch,
            fuel: FUEL,
            is_translated: false,
            settled: FxHashSet::default(),
            sources: SmallVec::new(),
        }
    }
}

impl<'a> Forwarder<'a> {
    pub(super) fn new(func: &Function, symbols: &'a SymbolTable, dominators: &'a Dominators, loops: &'a Loops) -> Self {
        Self { symbols, dominators, loops, memory: Memory::new(func, symbols), seen: FxHashSet::default() }
    }

    /// Whether `op` is the access at `position` in its block.
    pub(super) fn is_at(&self, block: Block, position: usize, op: Op) -> bool {
        self.memory.lists[block].get(position) == Some(&op)
    }

    /// Removes `op` if it is a load of a known value, or a store of what is there already.
    pub(super) fn visit(&mut self, func: &mut Function, op: Op, position: usize) -> bool {
        self.memory.refresh(op);
        if func.opcode(op) == Opcode::Call {
            return false;
        }
        let Some((span, touch)) = self.memory.touch(func, op).and_then(|touch| Some((touch.span?, touch))) else {
            return false;
        };
        let grain = func.accessed(op).map(|_| span.offset.div_euclid(GRAIN));
        let has_partner = !self.seen.insert((span.base, grain)) || self.seen.contains(&(span.base, None));
        let Some((_, ty)) = func.accessed(op) else { return false };
        let query = Query::new(op, ty, span, touch);
        if func.opcode(op) == Opcode::Store {
            return has_partner && self.remove_store(func, query, position).is_some();
        }
        // In a header, the partner may come later in the loop.
        (has_partner || self.loops.headed_by(func.block_of(op)).is_some() || self.is_translatable(func, &query))
            && self.remove_load(func, query, position).is_some()
    }

    fn remove_store(&mut self, func: &mut Function, mut query: Query, position: usize) -> Option<()> {
        let (store, block) = (query.op, func.block_of(query.op));
        let stored = func.operand(store, 0);
        // Skipping a store that changes nothing is safe only among accesses that say nothing new about the type.
        let holds_it = |source: &Source| {
            let value = func.results(source.op).first().or(func.operands(source.op).first());
            func.accessed(source.op).is_some() && value == Some(&stored) && func.attr(source.op) == func.attr(store)
        };
        match self.scan(func, &mut query, block, position) {
            Scan::Found(source) => query.sources.push(source),
            Scan::Transparent
                if func.defined_by(stored, Opcode::Load).is_some()
                    && !address_blocks(func, &query.touch).contains(&block) =>
            {
                func.predecessor_blocks(block).all(|from| self.settle(func, &mut query, from)).then_some(())?;
            }
            _ => return None,
        }
        // Around a loop, the stored value may be a new one.
        let is_steady = query.sources.len() == 1
            && func
                .def_block(stored)
                .is_none_or(|home| home == func.block_of(query.sources[0].op) || query.settled.is_empty());
        (is_steady && holds_it(&query.sources[0])).then(|| func.erase_op(store))
    }

    fn remove_load(&mut self, func: &mut Function, mut query: Query, position: usize) -> Option<()> {
        let (load, block) = (query.op, func.block_of(query.op));
        let value = match self.scan(func, &mut query, block, position) {
            Scan::Found(source) => self.materialize(func, source, query.ty),
            Scan::Clobbered => return None,
            Scan::Transparent => self.merge_predecessors(func, &mut query, position)?,
        };
        func.replace_op(load, value);
        Some(())
    }

    fn merge_predecessors(&mut self, func: &mut Function, query: &mut Query, position: usize) -> Option<Value> {
        let block = func.block_of(query.op);
        if block == func.entry() || address_blocks(func, &query.touch).contains(&block) {
            return self.is_translatable(func, query).then(|| self.merge_translated(func, query, position))?;
        }
        let mut lacking = None;
        for &edge in func.predecessors(block) {
            if !self.settle(func, query, func.source(edge))
                && (lacking.replace(edge).is_some() || !self.may_move_to(func, edge, position))
            {
                return None;
            }
        }
        let mut updater = SsaUpdater::new(func, func.result(query.op));
        if let (None, &[only]) = (lacking, &query.sources[..])
            && func.block_of(only.op) != block
        {
            return Some(self.materialize(func, only, query.ty));
        }
        for &source in &query.sources {
            let value = self.materialize(func, source, query.ty);
            updater.define(func.block_of(source.op), value);
        }
        if let Some(edge) = lacking {
            let (home, value) = self.load_on_edge(func, query, edge);
            updater.define(home, value);
        }
        Some(updater.value_at_start(func, block))
    }

    /// Whether the load is in a join that closes no cycle, and its address needs nothing from there but phis.
    fn is_translatable(&self, func: &Function, query: &Query) -> bool {
        let block = func.block_of(query.op);
        let local = || query.touch.place().values().filter(|&value| func.def_block(value) == Some(block));
        let is_earlier = |from| self.dominators.rank(from).is_some_and(|rank| Some(rank) < self.dominators.rank(block));
        (2..=MAX_TRANSLATIONS).contains(&func.predecessors(block).len())
            && local().next().is_some()
            && local().all(|value| func.defined_by(value, Opcode::Phi).is_some())
            && func.predecessor_blocks(block).all(is_earlier)
    }

    fn merge_translated(&mut self, func: &mut Function, query: &Query, position: usize) -> Option<Value> {
        let (block, mut lacking) = (func.block_of(query.op), None);
        let mut searches = SmallVec::<[(Edge, Query); MAX_TRANSLATIONS]>::new();
        for &edge in func.predecessors(block) {
            let touch = self.memory.moved(func, &query.touch, self.translate(func, &query.touch.place().address, edge));
            let mut search = Query::new(query.op, query.ty, touch.span?, touch);
            let has_partner = self.seen.contains(&(search.span.base, Some(search.span.offset.div_euclid(GRAIN))));
            search.is_translated = true;
            if !(has_partner && self.settle(func, &mut search, func.source(edge)))
                && (lacking.replace(edge).is_some() || !self.may_move_to(func, edge, position))
            {
                return None;
            }
            searches.push((edge, search));
        }
        let phi = func.add_phi(block, query.ty);
        for (edge, search) in &searches {
            if lacking != Some(*edge) {
                let value = self.value_at_end(func, search, func.source(*edge));
                func.set_incoming(phi, *edge, value);
            }
        }
        if let Some((edge, search)) = searches.iter().find(|search| lacking == Some(search.0)) {
            let (home, value) = self.load_on_edge(func, search, *edge);
            func.set_incoming(phi, Edge { op: func.terminator(home), index: 0 }, value);
        }
        func.set_value_name(func.result(phi), func.value_name(func.result(query.op)).cloned());
        Some(func.result(phi))
    }

    /// `address` in terms of what `edge` brings to the phis.
    fn translate(&self, func: &Function, address: &Address, edge: Edge) -> Address {
        let mut translated = address.clone();
        translated.terms.clear();
        for &term in &address.terms {
            translated.add_term(func, Term { index: along(func, edge, term.index), ..term });
        }
        if let Root::Value(root) = address.root {
            translated.set_root(func, self.symbols, along(func, edge, root));
        }
        translated
    }

    /// What a query that has settled `block` found to be in memory at its end.
    fn value_at_end(&self, func: &mut Function, query: &Query, block: Block) -> Value {
        let mut updater = SsaUpdater::new(func, func.result(query.op));
        for &source in &query.sources {
            let value = self.materialize(func, source, query.ty);
            if query.sources.len() == 1 {
                return value;
            }
            updater.define(func.block_of(source.op), value);
        }
        updater.value_at_start(func, block)
    }

    /// Whether the load is sure to run once `edge` is taken, and would not run more often there.
    fn may_move_to(&self, func: &Function, edge: Edge, position: usize) -> bool {
        let block = func.target(edge);
        let returns = |&op: &Op| {
            !func.is_live(op) || !func.effects(op, self.symbols).intersects(Effects::DIVERGES | Effects::PINNED)
        };
        func.predecessors(block).len() > 1
            && self.dominators.rank(func.source(edge)) < self.dominators.rank(block)
            && func.opcode(edge.op) != Opcode::Switch
            && self.memory.lists[block][..position].iter().all(returns)
    }

    fn load_on_edge(&mut self, func: &mut Function, query: &Query, edge: Edge) -> (Block, Value) {
        let home = if func.opcode(edge.op) == Opcode::Jump { func.source(edge) } else { func.split_edge(edge) };
        let pointer = func.operand(query.op, 0);
        let access = func.access(query.op).cloned().expect("it is a load");
        let is_local = query.is_translated || func.def_block(pointer) == Some(func.block_of(query.op));
        let (end, loc) = (func.before_terminator(home), func.loc(query.op));
        let mut builder = Builder::at(func, end).located(loc);
        let pointer = if is_local { query.touch.place().address.build(&mut builder) } else { pointer };
        let value = builder.load(query.ty, pointer, access);
        func.set_value_name(value, func.value_name(func.result(query.op)).cloned());
        self.memory.lists[home].extend(func.def_op(value));
        (home, value)
    }

    /// Whether the value is known on every path to the end of `start`. If so, the query gains the sources.
    fn settle(&mut self, func: &Function, query: &mut Query, start: Block) -> bool {
        let (known_sources, stops) = (query.sources.len(), address_blocks(func, &query.touch));
        let barrier = query.is_translated.then(|| func.block_of(query.op));
        let (mut pending, mut visited): (SmallVec<[Block; 8]>, SmallVec<[Block; 16]>) =
            (smallvec![start], SmallVec::new());
        while let Some(block) = pending.pop() {
            if !query.settled.insert(block) {
                continue;
            }
            visited.push(block);
            query.fuel -= 4 + func.predecessors(block).len() as isize;
            match self.scan(func, query, block, self.memory.lists[block].len()) {
                _ if barrier == Some(block) => return false,
                // The load's own value is whatever the edges into its block turn out to bring.
                Scan::Found(source) if source.op == query.op && func.opcode(query.op) == Opcode::Load => {}
                Scan::Found(source) => query.sources.push(source),
                Scan::Transparent if query.fuel > 0 && block != func.entry() && !stops.contains(&block) => {
                    pending.extend(func.predecessor_blocks(block));
                }
                _ => {
                    visited.iter().for_each(|block| _ = query.settled.remove(block));
                    query.sources.truncate(known_sources);
                    return false;
                }
            }
        }
        true
    }

    /// Looks back through the first `end` accesses of `block`.
    fn scan(&mut self, func: &Function, query: &mut Query, block: Block, end: usize) -> Scan {
        for position in (0..end).rev() {
            let op = self.memory.lists[block][position];
            query.fuel -= 1;
            if query.fuel <= 0 {
                return Scan::Clobbered;
            }
            let Some(touch) = self.memory.touch(func, op) else { continue };
            if let Some(offset) = touch.span.and_then(|span| span.position_of(query.span))
                && self.can_supply(func, op, query)
            {
                return Scan::Found(Source { op, offset });
            }
            if touch.effects.contains(Effects::WRITES) {
                query.fuel -= 3;
                if self.memory.may(func, &touch, Effects::WRITES, &query.touch) {
                    return Scan::Clobbered;
                }
            }
        }
        Scan::Transparent
    }

    fn can_supply(&self, func: &Function, op: Op, query: &Query) -> bool {
        match (func.opcode(op), func.accessed(op)) {
            // The other bytes of a wider load may be poison.
            (Opcode::Load, Some((_, ty))) => ty.bits() == query.ty.bits() && can_extract(ty, 0, query.ty),
            (_, Some((_, ty))) => can_extract(ty, 0, query.ty),
            (Opcode::MemSet, _) => can_repeat(func, func.operand(op, 1), query.ty),
            // Reading the source instead makes the value live from the copy on.
            _ => func.block_of(op) == func.block_of(query.op) || func.as_address(func.operand(op, 1)).is_some(),
        }
    }

    fn materialize(&self, func: &mut Function, Source { op, offset }: Source, ty: Type) -> Value {
        let place = if func.opcode(op) == Opcode::Load { func.after(op) } else { hopt_ir::InsertPoint::Before(op) };
        let loc = func.loc(op);
        let builder = &mut Builder::at(func, place).located(loc);
        match builder.func.opcode(op) {
            Opcode::Load => extract(builder, builder.func.result(op), offset, ty),
            Opcode::Store => extract(builder, builder.func.operand(op, 0), offset, ty),
            Opcode::MemSet => repeat_byte(builder, builder.func.operand(op, 1), ty),
            _ => {
                let from = builder.func.operand(op, 1);
                let constant = builder
                    .func
                    .as_address(from)
                    .and_then(|(name, start)| fold::load(self.symbols, name, start.checked_add_unsigned(offset)?, ty));
                if let Some(constant) = constant {
                    return builder.func.constant(ty, constant);
                }
                let address = builder.offset(from, offset as i64);
                builder.load(ty, address, Access::aligned(1))
            }
        }
    }
}
