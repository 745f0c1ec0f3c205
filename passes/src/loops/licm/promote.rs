//! Keeps a cell of memory at an invariant address in a register while a loop runs.

use super::LoopMemory;
use super::hoist::runs_per_entry;
use crate::Context;
use crate::analysis::alias::{Location, Place};
use crate::loops::site::{Declined, Site, Verdict, summarize};
use crate::ssa::SsaUpdater;
use hopt_ir::{Access, Block, Builder, Effects, Function, InsertPoint, Loc, Op, Opcode, Type, Value};
use rustc_hash::FxHashMap;

/// The most cells of one loop that are looked at.
const MAX_CELLS: usize = 64;
/// A cell is written back at no more exits than this.
const MAX_EXITS: usize = 8;
/// Stores must run this often for each entry to pay for a flag and its test.
const PAYS_FOR_FLAG: f64 = 4.0;

/// The plain loads and stores of one type at one invariant address.
struct Cell {
    pointer: Value,
    ty: Type,
    place: Place,
    /// In the order of the loop's blocks.
    accesses: Vec<Op>,
}

/// What becomes of the stores. The loads always go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stores {
    /// They stay in the loop.
    Kept,
    /// One store at each exit replaces them.
    Sunk,
    /// The store at each exit runs only if one of them would have.
    Flagged,
}

/// A store under a flag. It changes the CFG, so it is emitted when the analyses are no longer needed.
#[must_use]
pub(super) struct WriteBack {
    exit: Block,
    flag: Value,
    value: Value,
    pointer: Value,
    access: Access,
    loc: Loc,
}

/// Whether the loop stores to an invariant address.
pub(super) fn has_cells(func: &Function, site: Site<'_>) -> bool {
    site.loops.ops(func, site.lp).any(|op| is_store(func, op) && site.is_invariant(func, func.operand(op, 1)))
}

pub(super) fn promote(
    func: &mut Function,
    cx: &Context<'_>,
    site: Site<'_>,
    memory: &LoopMemory<'_>,
    write_backs: &mut Vec<WriteBack>,
) -> Verdict<String> {
    let mut exits: Vec<Block> = site.exit_edges(func).into_iter().map(|edge| func.target(edge)).collect();
    exits.sort_unstable();
    exits.dedup();
    let (mut plans, mut obstacle) = (Vec::new(), Declined::SILENTLY);
    for cell in cells(func, site, memory) {
        match legal(func, memory, &cell, &exits).and_then(|stores| paying(func, cx, site, &cell, stores)) {
            Ok(stores) => plans.push((cell, stores)),
            Err(reason) => obstacle = format!("a cell stays in memory: {reason}").into(),
        }
    }
    for (cell, stores) in &plans {
        write_backs.extend(rewrite(func, site, memory, cell, *stores, &exits));
    }
    let with = |wanted| plans.iter().filter(|plan| plan.1 == wanted).count();
    let done = [
        ("promoted", with(Stores::Sunk), "cell"),
        ("conditionally promoted", with(Stores::Flagged), "cell"),
        ("promoted the loads of", with(Stores::Kept), "cell"),
    ];
    summarize(&done).map_err(|_| obstacle)
}

fn is_store(func: &Function, op: Op) -> bool {
    func.opcode(op) == Opcode::Store
}

/// The cells that the loop stores to.
fn cells(func: &Function, site: Site<'_>, memory: &LoopMemory<'_>) -> Vec<Cell> {
    let mut cells: Vec<Cell> = Vec::new();
    for op in site.loops.ops(func, site.lp).filter(|&op| func.is_simple(op)) {
        let Some((pointer, ty)) = func.accessed(op).filter(|access| site.is_invariant(func, access.0)) else {
            continue;
        };
        let place = memory.aliases.place(func, &Location::of(func, op).expect("it is a load or store"));
        let same = |cell: &Cell| cell.ty == ty && cell.place.address.distance_from(&place.address) == Some(0);
        match cells.iter().position(same) {
            Some(index) => {
                cells[index].place.tag.take_if(|tag| Some(&*tag) != place.tag.as_ref());
                cells[index].accesses.push(op);
            }
            None if cells.len() < MAX_CELLS => cells.push(Cell { pointer, ty, place, accesses: vec![op] }),
            None => {}
        }
    }
    cells.retain(|cell| cell.accesses.iter().any(|&op| is_store(func, op)));
    // Without a load, nothing shows that the cell keeps its type while other stores run.
    for cell in cells.iter_mut().filter(|cell| cell.accesses.iter().all(|&op| is_store(func, op))) {
        cell.place.tag = None;
    }
    cells
}

fn legal(func: &Function, memory: &LoopMemory<'_>, cell: &Cell, exits: &[Block]) -> Result<Stores, &'static str> {
    let is_alone = |effect| {
        let others = memory.conflicts(func, cell.accesses[0], &cell.place, effect);
        others.is_some_and(|mut others| {
            others.all(|other| cell.accesses.iter().any(|&own| own == other || memory.are_independent(own, other)))
        })
    };
    if !is_alone(Effects::WRITES) {
        return Err("another operation of the loop may write it");
    }
    let (aliases, size) = (memory.aliases, cell.ty.bytes());
    if !cell.accesses.iter().any(|&op| memory.is_always_executed(op)) && !memory.is_readable(func, cell.pointer, size) {
        return Err("it may not be readable in front of the loop");
    }
    // A call that exits or jumps out of the loop must leave the cell up to date.
    let is_private = aliases.is_private(func, cell.pointer);
    if !is_alone(Effects::READS) || (memory.may_diverge && !is_private) || exits.is_empty() || exits.len() > MAX_EXITS {
        return Ok(Stores::Kept);
    }
    let always_stored = cell.accesses.iter().any(|&op| is_store(func, op) && memory.is_always_executed(op));
    let may_store_anyway = is_private && aliases.is_writable(func, cell.pointer, size);
    Ok(if always_stored || may_store_anyway { Stores::Sunk } else { Stores::Flagged })
}

fn paying(
    func: &Function,
    cx: &Context<'_>,
    site: Site<'_>,
    cell: &Cell,
    most: Stores,
) -> Result<Stores, &'static str> {
    let runs = |stores: bool| -> f64 {
        let accesses = cell.accesses.iter().filter(|&&op| is_store(func, op) == stores);
        accesses
            .map(|&op| if cx.is_forced() { f64::INFINITY } else { runs_per_entry(func, site, func.block_of(op)) })
            .sum()
    };
    match most {
        Stores::Sunk if runs(true) + runs(false) >= 1.0 => Ok(most),
        Stores::Flagged if runs(true) >= PAYS_FOR_FLAG => Ok(most),
        _ if runs(false) > 1.0 => Ok(Stores::Kept),
        Stores::Kept => Err("its stores must stay, and it is hardly loaded"),
        _ => Err("the loop hardly uses it"),
    }
}

fn rewrite(
    func: &mut Function,
    site: Site<'_>,
    memory: &LoopMemory<'_>,
    cell: &Cell,
    stores: Stores,
    exits: &[Block],
) -> Vec<WriteBack> {
    let certain = cell.accesses.iter().filter(|&&op| memory.is_always_executed(op));
    let mut access = Access::aligned(certain.filter_map(|&op| Some(func.access(op)?.align)).max().unwrap_or(1));
    access.tag = cell.place.tag.clone();
    let (loc, pointer) = (func.loc(cell.accesses[0]), safe_pointer(func, site, memory, cell));
    let initial = Builder::at(func, site.before(func)).located(loc).load(cell.ty, pointer, access.clone());
    func.set_value_name(initial, Some("cell".into()));
    let (unwritten, written) = (func.bool(false), func.bool(true));
    let (mut contents, mut flag) = (SsaUpdater::new(func, initial), SsaUpdater::new(func, written));
    contents.define(site.preheader(func), initial);
    flag.define(site.preheader(func), unwritten);
    for store in cell.accesses.iter().copied().filter(|&op| is_store(func, op)) {
        contents.define(func.block_of(store), func.operand(store, 0));
        flag.define(func.block_of(store), written);
    }
    let mut write_backs = Vec::new();
    for &exit in exits.iter().filter(|_| stores != Stores::Kept) {
        let value = contents.value_at_start(func, exit);
        let flag = if stores == Stores::Flagged { flag.value_at_start(func, exit) } else { written };
        if flag == written {
            Builder::at(func, func.after_phis(exit)).located(loc).store(value, pointer, access.clone());
        } else if flag != unwritten {
            // Phis hold the operands until the store exists, and follow the replacement of loads.
            let [flag, value, pointer] = [flag, value, pointer].map(|held| {
                if func.def_block(held) == Some(exit) {
                    return held;
                }
                let phi = func.add_phi(exit, func.ty(held));
                func.set_operands(phi, &vec![held; func.predecessors(exit).len()]);
                func.result(phi)
            });
            write_backs.push(WriteBack { exit, flag, value, pointer, access: access.clone(), loc });
        }
    }
    forward_to_loads(func, cell, &mut contents);
    for &op in &cell.accesses {
        if stores != Stores::Kept || !is_store(func, op) {
            func.erase_op(op);
        }
    }
    write_backs
}

/// The cell's address, computed so that it is not poison where the access that it came from does not run.
fn safe_pointer(func: &mut Function, site: Site<'_>, memory: &LoopMemory<'_>, cell: &Cell) -> Value {
    match cell.accesses.iter().find(|&&op| memory.is_always_executed(op)).and_then(|&op| func.accessed(op)) {
        Some((pointer, _)) => pointer,
        None => cell.place.address.build(&mut Builder::at(func, site.before(func))),
    }
}

/// Replaces the uses of each load by what the cell holds there.
fn forward_to_loads(func: &mut Function, cell: &Cell, contents: &mut SsaUpdater) {
    let mut seen: Vec<(Value, Value)> = Vec::new();
    let mut stored: Option<(Block, Value)> = None;
    for &op in &cell.accesses {
        let block = func.block_of(op);
        match stored {
            _ if is_store(func, op) => stored = Some((block, func.operand(op, 0))),
            Some((home, value)) if home == block => seen.push((func.result(op), value)),
            _ => seen.push((func.result(op), contents.value_at_start(func, block))),
        }
    }
    // A load may see the result of another, which dominates it and so comes earlier.
    let mut replaced = FxHashMap::default();
    for (load, value) in seen {
        let value = replaced.get(&value).copied().unwrap_or(value);
        func.replace_uses(load, value);
        replaced.insert(load, value);
    }
}

impl WriteBack {
    pub(super) fn emit(self, func: &mut Function) {
        let InsertPoint::Before(first) = func.after_phis(self.exit) else { unreachable!("a block has a terminator") };
        let rest = func.split_block_before(first);
        let store = func.insert_block_after(self.exit);
        func.set_block_name(store, Some("write_back".into()));
        let mut builder = Builder::at_end(func, self.exit).located(self.loc);
        builder.branch(self.flag, store, rest);
        builder.switch_to(store);
        builder.store(self.value, self.pointer, self.access);
        builder.jump(rest, &[]);
    }
}
