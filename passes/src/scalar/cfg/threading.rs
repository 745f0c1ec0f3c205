//! Jump threading: an edge on which a block's branch is already decided goes to a copy of the block without it.
//!
//! Headers are never copied, so loops keep their entries and reducible graphs stay so.

use super::blocks::along;
use super::branches::taken_edge;
use super::{Focus, Shape};
use crate::scalar::conditions::{case_of, comparison, implied, truths};
use crate::scalar::range::{Range, is_tracked};
use crate::scalar::{count, fold, is_copyable, size_of};
use crate::ssa::SsaUpdater;
use crate::{Context, Parameter};
use hopt_ir::analysis::Frequencies;
use hopt_ir::{
    Attr, Block, CloneMap, Edge, EntityMap, Function, InsertPoint, Loc, Op, Opcode, SymbolTable, Use, Value,
};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

pub(crate) static MAX_COPIED: Parameter =
    Parameter::number("max-thread-insns", 8, [0, 1000], "the most operations that are copied to skip one branch");

/// The longest chain of operations from a phi to the branch that is evaluated.
const MAX_DEPTH: u32 = 3;
/// The most edges above a block whose conditions are consulted.
const MAX_CONDITIONS: usize = 3;
/// The blocks that repairing SSA form may visit in one sweep, for each block of the function.
pub(in crate::scalar) const REPAIR_PER_BLOCK: usize = 256;
const MAX_ROUNDS: usize = 3;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut threaded = 0;
    let mut since = cx.last_run();
    for _ in 0..MAX_ROUNDS {
        let focus = Focus::new(func, since.replace(func.revision()));
        match thread_edges(func, cx, cx.param(&MAX_COPIED) as usize, &focus) {
            0 => break,
            more => threaded += more,
        }
        super::tidy(func, cx);
    }
    if threaded != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("threaded {}", count(threaded, "edge")));
    }
}

/// Threads through blocks that hold at most `max_copied` operations besides their test, and counts the edges.
pub(super) fn thread_edges(func: &mut Function, cx: &Context<'_>, max_copied: usize, focus: &Focus) -> usize {
    let shape = cx.analysis::<Shape>(func);
    let mut flow = None;
    let (mut threaded, mut repair) = (0, 0);
    for &block in &shape.order {
        if shape.is_header[block]
            || func.predecessors(block).len() < 2
            || !focus.covers(func, block)
            || !is_worth_copying(func, cx, block, max_copied)
        {
            continue;
        }
        let groups = decided_edges(func, cx.symbols, block);
        if groups.is_empty() {
            continue;
        }
        let mut copies = Vec::new();
        // Blocks that lose their last edge linger until the end of the sweep, so the counts are taken once.
        if flow.is_none() && func.entry_count().is_some() {
            flow = Some(Flow::new(func, &cx.frequencies(func)));
        }
        for (taken, edges) in groups {
            threaded += edges.len();
            let arriving = flow.as_ref().map(|flow| edges.iter().map(|&edge| flow.edge(func, edge)).sum());
            let (copy, map) = copy_for(func, block, &edges, taken);
            if let Some((flow, arriving)) = flow.as_mut().zip(arriving) {
                flow.divert(func, taken, copy, arriving);
            }
            copies.push((copy, map));
        }
        repair += repair_ssa(func, block, &copies);
        if func.predecessors(block).is_empty() {
            func.erase_blocks(&[block]);
        }
        if repair > REPAIR_PER_BLOCK * shape.order.len() {
            break;
        }
    }
    if threaded != 0 {
        func.remove_unreachable_blocks();
    }
    threaded
}

fn is_worth_copying(func: &Function, cx: &Context<'_>, block: Block, max_copied: usize) -> bool {
    let last = func.terminator(block);
    if !matches!(func.opcode(last), Opcode::Branch | Opcode::Switch) {
        return false;
    }
    // What only feeds the branch dies in the copy.
    let mut test: SmallVec<[Op; 4]> = SmallVec::from_elem(last, 1);
    let mut size = 0;
    for op in func.ops_reversed(block).skip(1).take_while(|&op| !func.is_phi(op)) {
        let only_tested = |&result: &Value| func.users(result).all(|user| test.contains(&user));
        if test.len() < 6 && func.results(op).iter().all(only_tested) && !func.effects(op, cx.symbols).is_observable() {
            test.push(op);
        } else {
            size += size_of(func, op).max(1);
        }
        if size > max_copied || !is_copyable(func, cx.symbols, op) {
            return false;
        }
    }
    true
}

/// The edges into `block` that decide its branch, by the edge that it then takes.
fn decided_edges(func: &mut Function, symbols: &SymbolTable, block: Block) -> IndexMap<Edge, Vec<Edge>, FxBuildHasher> {
    let last = func.terminator(block);
    let mut groups = IndexMap::<Edge, Vec<Edge>, _>::default();
    for index in 0..func.predecessors(block).len() {
        let edge = func.predecessors(block)[index];
        let value = Entry { symbols, edge }.evaluate(func, func.operand(last, 0), MAX_DEPTH);
        // In an irreducible cycle, the block may carry values around to itself.
        let is_forward = || func.edge_args(edge).iter().all(|&arg| func.def_block(arg) != Some(block));
        if let Some(taken) = taken_edge(func, last, value).filter(|_| func.source(edge) != block && is_forward()) {
            groups.entry(taken).or_default().push(edge);
        }
    }
    groups
}

/// A block as it is entered by one edge.
struct Entry<'a> {
    symbols: &'a SymbolTable,
    edge: Edge,
}

impl Entry<'_> {
    /// A constant for `value` if there is one, or else the value that it has on the edge, or else itself.
    fn evaluate(&self, func: &mut Function, value: Value, depth: u32) -> Value {
        let local = func.def_op(value).filter(|&op| func.block_of(op) == func.target(self.edge) && !func.is_phi(op));
        let Some(op) = local else {
            let value = along(func, self.edge, value);
            return self.tested(func, value).map_or(value, |bits| func.bits(func.ty(value), bits));
        };
        if depth == 0 || func.operands(op).len() > 3 || func.results(op).len() != 1 {
            return value;
        }
        let operands = SmallVec::<[Value; 3]>::from_slice(func.operands(op));
        let inputs: SmallVec<[Value; 3]> =
            operands.iter().map(|&operand| self.evaluate(func, operand, depth - 1)).collect();
        let known = |value| operands.iter().position(|&operand| operand == value).map_or(value, |index| inputs[index]);
        if let Some(constant) = fold::fold_with(func, self.symbols, op, known) {
            return func.constant(func.ty(value), constant);
        }
        match (func.opcode(op), func.attr(op)) {
            (_, &Attr::IntPredicate(predicate)) if func.ty(value).is_int() => {
                self.decides(func, (predicate, inputs[0], inputs[1])).map_or(value, |holds| func.bool(holds))
            }
            (Opcode::Select, _) => func.as_bits(inputs[0]).map_or(value, |test| inputs[2 - test as usize]),
            _ => value,
        }
    }

    /// The edge, and those that must have been taken just before it.
    fn path(&self, func: &Function) -> impl Iterator<Item = Edge> {
        let above = |&edge: &Edge| if let [only] = *func.predecessors(func.source(edge)) { Some(only) } else { None };
        std::iter::successors(Some(self.edge), above).take(MAX_CONDITIONS)
    }

    /// The number that a branch above has found `value` to be.
    fn tested(&self, func: &Function, value: Value) -> Option<u128> {
        func.def_block(value)?;
        self.path(func).find_map(|edge| {
            let by_branch = truths(func, edge).into_iter().find_map(|(condition, holds)| {
                match comparison(func, condition, holds) {
                    _ if condition == value => Some(holds.into()),
                    Some((hopt_ir::IntPredicate::Eq, left, right)) if left == value => func.as_bits(right),
                    known => implied(func, known?, func.as_icmp(value)?).map(u128::from),
                }
            });
            by_branch.or_else(|| case_of(func, edge).filter(|case| case.0 == value).map(|case| case.1))
        })
    }

    fn decides(&self, func: &Function, asked: (hopt_ir::IntPredicate, Value, Value)) -> Option<bool> {
        let (predicate, left, right) = asked;
        if [left, right].iter().any(|&side| func.def_block(side) == Some(func.target(self.edge))) {
            return None;
        }
        let mut above = self.path(func).flat_map(|edge| truths(func, edge));
        above.find_map(|(condition, holds)| implied(func, comparison(func, condition, holds)?, asked)).or_else(|| {
            func.as_bits(right).filter(|_| is_tracked(func.ty(left)))?;
            Range::of(func, left).decides(predicate, Range::of(func, right))
        })
    }
}

/// Sends `edges` through a copy of their target that ends in a jump along `taken`.
fn copy_for(func: &mut Function, block: Block, edges: &[Edge], taken: Edge) -> (Block, CloneMap) {
    let copy = if let [edge] = *edges { func.split_edge(edge) } else { func.split_predecessors(edges) };
    let exit = Edge { op: func.terminator(copy), index: 0 };
    let mut map = CloneMap::default();
    let originals: SmallVec<[Op; 16]> = func.ops(block).filter(|&op| op != taken.op).collect();
    for op in originals {
        if func.is_phi(op) {
            map.substitute(func.result(op), func.incoming(op, exit));
        } else {
            func.clone_op(op, InsertPoint::Before(exit.op), &mut map);
        }
    }
    let args: SmallVec<[Value; 8]> = func.edge_args(taken).iter().map(|&arg| map.value(arg)).collect();
    func.redirect_edge(exit, func.target(taken), &args);
    (copy, map)
}

/// Merges the values of `block` with those of its copies where they are used, and says how many blocks that visited.
pub(in crate::scalar) fn repair_ssa(func: &mut Function, block: Block, copies: &[(Block, CloneMap)]) -> usize {
    let values: Vec<Value> = func.ops(block).flat_map(|op| func.results(op)).copied().collect();
    let mut visited = 0;
    for value in values {
        let outside: SmallVec<[Use; 8]> =
            func.uses(value).iter().copied().filter(|&used| func.use_block(used) != block).collect();
        if outside.is_empty() {
            continue;
        }
        let mut updater = SsaUpdater::new(func, value);
        // Even if no edge enters the block any more, its own edges are still there.
        updater.define(block, value);
        copies.iter().for_each(|(copy, map)| updater.define(*copy, map.value(value)));
        outside.into_iter().for_each(|used| updater.rewrite_use(func, used));
        visited += updater.blocks_visited();
    }
    visited
}

/// Block frequencies that follow the changes.
pub(in crate::scalar) struct Flow(EntityMap<Block, f64>);

impl Flow {
    pub(in crate::scalar) fn new(func: &Function, frequencies: &Frequencies) -> Self {
        let mut blocks = EntityMap::default();
        func.blocks().for_each(|block| blocks[block] = frequencies.block(block));
        Self(blocks)
    }

    fn total_weight(func: &Function, op: Op) -> Option<f64> {
        func.edges_of(op).map(|edge| Some(func.weight(edge)? as f64)).sum::<Option<f64>>().filter(|&total| total > 0.0)
    }

    pub(in crate::scalar) fn block(&self, block: Block) -> f64 {
        self.0[block]
    }

    pub(in crate::scalar) fn edge(&self, func: &Function, edge: Edge) -> f64 {
        let measured = Self::total_weight(func, edge.op).zip(func.weight(edge)).map(|(total, own)| own as f64 / total);
        self.0[func.source(edge)] * measured.unwrap_or(1.0 / func.edges_of(edge.op).len() as f64)
    }

    /// Records that `amount` now goes through `copy`, and no longer along `taken`.
    fn divert(&mut self, func: &mut Function, taken: Edge, copy: Block, amount: f64) {
        let block = func.source(taken);
        if let Some((total, own)) = Self::total_weight(func, taken.op).zip(func.weight(taken))
            && self.0[block] > 0.0
        {
            func.set_weight(taken, Some(own.saturating_sub((total * amount / self.0[block]).round() as u64)));
        }
        self.split(block, copy, amount);
    }

    /// Records that `copy` takes `amount` from `block`.
    pub(in crate::scalar) fn split(&mut self, block: Block, copy: Block, amount: f64) {
        self.0[copy] = amount;
        self.0[block] = (self.0[block] - amount).max(0.0);
    }
}
