//! Merges a table of constants into the `switch` on its entries.
//!
//! A computed goto arrives as a `switch` on a label's number, which interpreters load from a table by their opcode.
//! A `switch` on the opcode itself saves that load.

use hopt_ir::{Attr, Builder, Function, Name, Op, Opcode, SymbolTable, Type, Value};
use rustc_hash::FxHashMap;

const MAX_ENTRIES: u64 = 1024;

/// Returns the `switch` that now stands for `switch`.
pub(super) fn bypass_table(func: &mut Function, switch: Op, symbols: &SymbolTable) -> Option<Op> {
    let Attr::Cases(cases) = func.attr(switch).clone() else { return None };
    let value = func.operand(switch, 0);
    let cast = func.defined_by(value, Opcode::PtrToInt);
    let value = cast.map_or(value, |cast| func.operand(cast, 0));
    let phi = func.defined_by(value, Opcode::Phi);
    let loads = phi.map_or(vec![value], |phi| func.operands(phi).to_vec());
    let lookups: Vec<_> = loads.iter().map(|&load| lookup(func, load)).collect::<Option<_>>()?;
    let table = lookups
        .first()
        .map(|lookup| lookup.0.clone())
        .filter(|table| lookups.iter().all(|lookup| lookup.0 == table))?;
    let indexes: Vec<Value> = lookups.iter().map(|lookup| lookup.1).collect();
    let entries = entries(symbols, &table, func.ty(value).bytes() as usize)?;

    let old: Vec<_> = func.edges_of(switch).collect();
    let positions: FxHashMap<u128, usize> = cases.iter().copied().zip(1..).collect();
    let edges: Vec<usize> = entries.iter().map(|entry| positions.get(entry).copied().unwrap_or(0)).collect();
    let mut sharing = vec![0; old.len()];
    edges.iter().for_each(|&edge| sharing[edge] += 1);
    // Entries that repeat a lot are better told apart by the few cases that they stand for.
    if 2 * sharing.iter().filter(|&&count| count > 0).count() < entries.len() {
        return None;
    }
    let index = phi.map_or(indexes[0], |phi| {
        let new = func.add_phi(func.block_of(phi), Type::I64);
        func.set_operands(new, &indexes);
        func.result(new)
    });
    let outside = func.insert_block_after(func.block_of(switch));
    Builder::at_end(func, outside).unreachable();
    let cases: Vec<_> = (0..).zip(edges.iter().map(|&edge| func.target(old[edge]))).collect();
    let new = Builder::before(func, switch).switch(index, outside, &cases);
    for (position, edge) in func.edges_of(new).enumerate() {
        let Some(&from) = position.checked_sub(1).map(|case| &edges[case]) else {
            func.set_weight(edge, Some(0));
            continue;
        };
        func.set_edge_args(edge, &func.edge_args(old[from]));
        func.set_weight(edge, func.weight(old[from]).map(|weight| weight / sharing[from]));
    }
    func.erase_op(switch);
    // Selection drops what is unused, but for phis.
    for op in cast.into_iter().chain(phi) {
        if !func.is_used(func.result(op)) {
            func.erase_op(op);
        }
    }
    Some(new)
}

/// The variable and index of `value`, if it is loaded from an array.
fn lookup(func: &Function, value: Value) -> Option<(&Name, Value)> {
    let load = func.defined_by(value, Opcode::Load).filter(|&load| func.is_simple(load))?;
    let (base, index, scale) = func.as_ptradd(func.operand(load, 0))?;
    let (table, offset) = func.as_address(base)?;
    (offset == 0 && scale == func.ty(value).bytes() as i64).then_some((table, index))
}

fn entries(symbols: &SymbolTable, table: &Name, width: usize) -> Option<Vec<u128>> {
    let symbol = symbols.get(table.as_str()).filter(|symbol| symbol.dso_local && !symbol.is_replaceable())?;
    let variable =
        symbol.variable().filter(|variable| variable.constant && variable.size <= MAX_ENTRIES * width as u64)?;
    let mut bytes = variable.initializer.as_ref().filter(|contents| contents.relocations.is_empty())?.bytes.clone();
    bytes.resize(variable.size as usize, 0);
    Some(
        bytes
            .chunks_exact(width)
            .map(|entry| entry.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
            .collect(),
    )
}
