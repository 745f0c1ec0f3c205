//! What the scalar passes can be expected to remove from a trace once it has no side entries.
//!
//! It is a forecast: it steers profit and edge weights, and the passes prove for themselves what they remove.

use crate::analysis::alias::{Aliases, Location};
use crate::scalar::cfg::branches::taken_edge;
use crate::scalar::conditions::{Comparison, case_of, comparison, implied, truths};
use crate::scalar::{fold, is_speculatable, size_of};
use hopt_ir::{Attr, Edge, Effects, Function, IntPredicate, Op, Opcode, SymbolTable, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What a branch is worth beyond its test, in operations.
const BRANCH: usize = 2;
/// The most accesses whose values are remembered.
const MAX_CELLS: usize = 16;

/// What is expected of one block of a trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Forecast {
    /// The operations that go.
    pub(super) saved: usize,
    /// The edge that its branch is sure to take.
    pub(super) exit: Option<Edge>,
}

/// A forecast for the target of each of `edges`. It ends early if the trace turns out to be impossible.
pub(super) fn forecast(func: &mut Function, symbols: &SymbolTable, edges: &[Edge]) -> Vec<Forecast> {
    let mut walk = Walk {
        symbols,
        aliases: Aliases::new(symbols),
        equal: FxHashMap::default(),
        computed: FxHashMap::default(),
        conditions: Vec::new(),
        cells: Vec::new(),
    };
    let mut forecasts = Vec::<Forecast>::new();
    walk.block(func, func.source(edges[0]));
    for &edge in edges {
        if forecasts.last().and_then(|forecast| forecast.exit).is_some_and(|exit| exit != edge) {
            break;
        }
        walk.take(func, edge);
        forecasts.push(walk.block(func, func.target(edge)));
    }
    forecasts
}

type Expression = (Opcode, Attr, Type, SmallVec<[Value; 3]>);

/// What is known at one point of the trace.
struct Walk<'a> {
    symbols: &'a SymbolTable,
    aliases: Aliases<'a>,
    /// The earlier value or the constant that a value is on this trace.
    equal: FxHashMap<Value, Value>,
    computed: FxHashMap<Expression, Value>,
    conditions: Vec<Comparison>,
    /// The contents of memory, oldest first.
    cells: Vec<(Location, Value)>,
}

impl Walk<'_> {
    fn value(&self, value: Value) -> Value {
        let step = |value| self.equal.get(&value).copied().unwrap_or(value);
        // The earlier value may have been found to be a constant since.
        step(step(value))
    }

    fn take(&mut self, func: &mut Function, edge: Edge) {
        let mut numbers: SmallVec<[(Value, u128); 4]> = case_of(func, edge).into_iter().collect();
        for (condition, holds) in truths(func, edge) {
            numbers.push((condition, holds.into()));
            if let Some((predicate, left, right)) = comparison(func, condition, holds) {
                let (left, right) = (self.value(left), self.value(right));
                self.conditions.push((predicate, left, right));
                numbers.extend(func.as_bits(right).filter(|_| predicate == IntPredicate::Eq).map(|bits| (left, bits)));
            }
        }
        for (value, bits) in numbers {
            let value = self.value(value);
            if func.as_constant(value).is_none() {
                self.equal.insert(value, func.bits(func.ty(value), bits));
            }
        }
        for phi in func.phis(func.target(edge)) {
            self.equal.insert(func.result(phi), self.value(func.incoming(phi, edge)));
        }
    }

    fn block(&mut self, func: &mut Function, block: hopt_ir::Block) -> Forecast {
        let mut saved = 0;
        for op in func.ops(block).filter(|&op| !func.is_phi(op)).collect::<Vec<_>>() {
            if let Some(known) = self.operation(func, op) {
                self.equal.insert(func.result(op), known);
                saved += size_of(func, op);
            }
        }
        let last = func.terminator(block);
        let is_branch = matches!(func.opcode(last), Opcode::Branch | Opcode::Switch);
        let exit = is_branch.then(|| taken_edge(func, last, self.value(func.operand(last, 0)))).flatten();
        Forecast { saved: saved + exit.map_or(0, |_| BRANCH), exit }
    }

    /// The value that `op` repeats, or the constant that it gives.
    fn operation(&mut self, func: &mut Function, op: Op) -> Option<Value> {
        if !is_speculatable(func, self.symbols, op) {
            return self.access(func, op);
        }
        let &[result] = func.results(op) else { return None };
        let (ty, operands) = (func.ty(result), func.operands(op).iter().map(|&operand| self.value(operand)));
        let operands: SmallVec<[Value; 3]> = operands.collect();
        if let Some(constant) = fold::fold_with(func, self.symbols, op, |value| self.value(value)) {
            return Some(func.constant(ty, constant));
        }
        if let Some((predicate, ..)) = func.as_icmp(result).filter(|_| ty == Type::I1)
            && let Some(holds) =
                self.conditions.iter().find_map(|&known| implied(func, known, (predicate, operands[0], operands[1])))
        {
            return Some(func.bool(holds));
        }
        if let Some(test) = func.as_bits(*operands.first()?).filter(|_| func.opcode(op) == Opcode::Select) {
            return Some(operands[2 - test as usize]);
        }
        let first = *self.computed.entry((func.opcode(op), func.attr(op).clone(), ty, operands)).or_insert(result);
        (first != result).then_some(first)
    }

    fn access(&mut self, func: &Function, op: Op) -> Option<Value> {
        if func.effects(op, self.symbols).contains(Effects::WRITES) {
            self.cells.retain(|cell| !self.aliases.effects_on(func, op, &cell.0).contains(Effects::WRITES));
        }
        let location = Location::of(func, op).filter(|_| func.is_simple(op))?;
        let location = Location { pointer: self.value(location.pointer), ..location };
        let contents = if func.opcode(op) == Opcode::Load { func.result(op) } else { self.value(func.operand(op, 0)) };
        let is_same =
            |cell: &&(Location, Value)| cell.0.pointer == location.pointer && func.ty(cell.1) == func.ty(contents);
        if let Some(cell) = self.cells.iter().rev().find(is_same).filter(|_| func.opcode(op) == Opcode::Load) {
            return Some(cell.1);
        }
        if self.cells.len() == MAX_CELLS {
            self.cells.remove(0);
        }
        self.cells.push((location, contents));
        None
    }
}
