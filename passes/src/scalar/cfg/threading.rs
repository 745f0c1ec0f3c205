//! Jump threading: an edge that decides a branch further down goes to a copy of the blocks in between, without the branch.
//!
//! Headers are never copied, so loops keep their entries and reducible graphs stay so.

use super::blocks::along;
use super::branches::taken_edge;
use super::copies::{Flow, REPAIR_PER_BLOCK, brings_outside_values, copy_for_edges, repair_ssa};
use super::{Focus, Shape};
use crate::scalar::conditions::{case_of, comparison, implied, truths};
use crate::scalar::range::{Range, is_tracked};
use crate::scalar::{count, fold, is_copyable, size_of};
use crate::{Context, Parameter};
use hopt_ir::{Attr, Block, CloneMap, Edge, Function, InsertPoint, Loc, Op, Opcode, SymbolTable, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

pub(crate) static MAX_COPIED: Parameter = Parameter::number(
    "max-thread-insns",
    8,
    [0, 1000],
    "the most operations that are copied to skip one branch; three times that where the profile says that it is hot",
);

/// The longest chain of operations from a phi to the branch that is evaluated.
const MAX_DEPTH: u32 = 3;
/// The most edges above a block whose conditions are consulted.
const MAX_CONDITIONS: usize = 3;
/// The most blocks that are copied to skip one branch.
const MAX_BLOCKS: usize = 6;
/// A branch that training ran this often is hot.
const HOT_COUNT: f64 = 1000.0;
const MAX_ROUNDS: usize = 3;

/// Blocks that only the first is entered of, each after its predecessors. The last ends in the branch to skip.
type Stretch = SmallVec<[Block; MAX_BLOCKS]>;
/// The edges into a stretch that decide its last branch, by the edge that it then takes.
type Groups = IndexMap<Edge, Vec<Edge>, FxBuildHasher>;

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
    // Blocks that lose their last edge linger until the end of the sweep, so the counts are taken once.
    let measure = |func: &Function| func.entry_count().map(|_| Flow::new(func, &cx.frequencies(func)));
    let mut flow = if max_copied == 0 { None } else { measure(func) };
    let (mut threaded, mut repair) = (0, 0);
    for &block in &shape.order {
        if !func.is_block_live(block) || !matches!(func.opcode(func.terminator(block)), Opcode::Branch | Opcode::Switch)
        {
            continue;
        }
        let limit = match flow.as_ref().zip(func.entry_count()).map(|(flow, calls)| flow.block(block) * calls as f64) {
            Some(HOT_COUNT..) => 3 * max_copied,
            Some(..0.25) => max_copied / 4,
            _ => max_copied,
        };
        let Some((stretch, groups)) = find_stretch(func, cx.symbols, &shape, focus, block, limit) else { continue };
        flow = flow.or_else(|| measure(func));
        let mut copies = Vec::new();
        for (taken, edges) in groups {
            threaded += edges.len();
            let arriving = flow.as_ref().map(|flow| edges.iter().map(|&edge| flow.edge(func, edge)).sum());
            let (blocks, map) = copy_without_branch(func, &stretch, &edges, taken);
            if let Some((flow, arriving)) = flow.as_mut().zip(arriving) {
                flow.share(func, &stretch, &blocks, arriving, Some(taken));
            }
            copies.push((blocks, map));
        }
        for (index, &original) in stretch.iter().enumerate().rev() {
            let twins = copies.iter().map(|(blocks, map)| (blocks[index], map));
            repair += repair_ssa(func, original, &stretch, twins);
        }
        if func.predecessors(stretch[0]).is_empty() {
            func.erase_blocks(&stretch);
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

/// The stretch from the nearest join above the branch of `last`, or else from the phi that it tests, if edges decide it.
fn find_stretch(
    func: &mut Function,
    symbols: &SymbolTable,
    shape: &Shape,
    focus: &Focus,
    last: Block,
    limit: usize,
) -> Option<(Stretch, Groups)> {
    let above = |&block: &Block| if let [only] = *func.predecessors(block) { Some(func.source(only)) } else { None };
    let mut chain = std::iter::successors(Some(last), above).take(if limit == 0 { 1 } else { MAX_BLOCKS });
    let join = chain.find(|&block| func.predecessors(block).len() > 1)?;
    (focus.covers(func, last) || focus.covers(func, join)).then_some(())?;
    let condition = func.operand(func.terminator(last), 0);
    let merge = (limit != 0).then(|| tested_phi(func, condition)).flatten().map(|phi| func.block_of(phi));
    [Some(join), merge.filter(|&merge| merge != join)].into_iter().flatten().find_map(|first| {
        let mut stretch = Stretch::new();
        collect_blocks(func, shape, first, last, &mut stretch, MAX_BLOCKS)?;
        is_worth_copying(func, symbols, &stretch, limit).then_some(())?;
        let groups = decided_edges(func, symbols, &stretch);
        (!groups.is_empty()).then_some((stretch, groups))
    })
}

/// The phi with a constant input that `condition` is computed from, by operations with constants.
fn tested_phi(func: &Function, condition: Value) -> Option<Op> {
    let is_constant = |&value: &Value| func.as_constant(value).is_some();
    let inner = |&op: &Op| match func.operands(op) {
        [first, rest @ ..] if !func.is_phi(op) && rest.iter().all(is_constant) => func.def_op(*first),
        _ => None,
    };
    let root = std::iter::successors(func.def_op(condition), inner).take(MAX_DEPTH as usize + 1).last()?;
    (func.is_phi(root) && func.operands(root).iter().take(16).any(is_constant)).then_some(root)
}

/// Adds the blocks from `first`, which dominates `block`, up to `block`. It fails on a header, or if they are too many.
fn collect_blocks(
    func: &Function,
    shape: &Shape,
    first: Block,
    block: Block,
    stretch: &mut Stretch,
    depth: usize,
) -> Option<()> {
    if stretch.contains(&block) {
        return Some(());
    }
    (!shape.is_header[block] && !func.predecessors(block).is_empty()).then_some(())?;
    for from in func.predecessor_blocks(block).take_while(|_| block != first) {
        collect_blocks(func, shape, first, from, stretch, Some(depth - 1).filter(|&left| left != 0)?)?;
    }
    (stretch.len() < MAX_BLOCKS).then(|| stretch.push(block))
}

fn is_worth_copying(func: &Function, symbols: &SymbolTable, stretch: &[Block], limit: usize) -> bool {
    let last = func.terminator(stretch[stretch.len() - 1]);
    // What only feeds the branch dies in the copy.
    let mut test: SmallVec<[Op; 6]> = smallvec![last];
    let mut size = 0;
    let ops = stretch.iter().rev().flat_map(|&block| func.ops_reversed(block).take_while(|&op| !func.is_phi(op)));
    for op in ops.skip(1) {
        let only_tested = |&result: &Value| func.users(result).all(|user| test.contains(&user));
        if test.len() < 6 && func.results(op).iter().all(only_tested) && !func.effects(op, symbols).is_observable() {
            test.push(op);
        } else {
            size += size_of(func, op).max(1);
        }
        if size > limit || !is_copyable(func, symbols, op) {
            return false;
        }
    }
    true
}

fn decided_edges(func: &mut Function, symbols: &SymbolTable, blocks: &[Block]) -> Groups {
    let (first, last) = (blocks[0], func.terminator(blocks[blocks.len() - 1]));
    let mut groups = Groups::default();
    for index in 0..func.predecessors(first).len() {
        let edge = func.predecessors(first)[index];
        let value = Entry { symbols, blocks, edge }.evaluate(func, func.operand(last, 0), MAX_DEPTH);
        if let Some(taken) = taken_edge(func, last, value).filter(|_| brings_outside_values(func, edge, blocks)) {
            groups.entry(taken).or_default().push(edge);
        }
    }
    groups
}

/// Blocks as they are entered by one edge into the first.
struct Entry<'a> {
    symbols: &'a SymbolTable,
    blocks: &'a [Block],
    edge: Edge,
}

impl Entry<'_> {
    /// A constant for `value` if there is one, or else the value that it has on the edge, or else itself.
    fn evaluate(&self, func: &mut Function, value: Value, depth: u32) -> Value {
        let local = func.def_op(value).filter(|&op| !func.is_phi(op) && self.blocks.contains(&func.block_of(op)));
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
        func.def_block(value).filter(|home| !self.blocks.contains(home))?;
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
        if [left, right].iter().any(|&side| func.def_block(side).is_some_and(|home| self.blocks.contains(&home))) {
            return None;
        }
        let mut above = self.path(func).flat_map(|edge| truths(func, edge));
        above.find_map(|(condition, holds)| implied(func, comparison(func, condition, holds)?, asked)).or_else(|| {
            func.as_bits(right).filter(|_| is_tracked(func.ty(left)))?;
            Range::of(func, left).decides(predicate, Range::of(func, right))
        })
    }
}

/// Sends `edges` through a copy of `stretch` that ends in a jump along `taken`.
fn copy_without_branch(func: &mut Function, stretch: &[Block], edges: &[Edge], taken: Edge) -> (Stretch, CloneMap) {
    let &[block] = stretch else {
        let map = copy_for_edges(func, stretch, edges);
        func.fold_to_edge(map.edge(taken));
        return (stretch.iter().map(|&block| map.block(block)).collect(), map);
    };
    // A wide `switch` has many edges, which are not worth copying only to drop them.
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
    (smallvec![copy], map)
}
