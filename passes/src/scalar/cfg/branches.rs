//! Simplifying one terminator.

use crate::scalar::fold;
use hopt_ir::{
    Attr, Block, Builder, Constant, Edge, Effects, Function, FunctionAttrs, IntPredicate, Op, Opcode, SymbolTable,
    Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most entries in a table of case numbers that is folded into its `switch`.
const MAX_TABLE: u64 = 1024;

pub(super) fn simplify_terminator(func: &mut Function, symbols: &SymbolTable, block: Block) {
    cut_after_no_return(func, symbols, block);
    let op = func.terminator(block);
    if !matches!(func.opcode(op), Opcode::Branch | Opcode::Switch) {
        return;
    }
    let condition = func.operand(op, 0);
    let folded = func.def_op(condition).and_then(|def| fold::fold(func, symbols, def));
    if let Some(edge) = taken_edge(func, op, folded.unwrap_or(condition)) {
        func.fold_to_edge(edge);
    } else if func.opcode(op) == Opcode::Branch {
        simplify_branch(func, op);
    } else if switch_on_table_index(func, symbols, op).is_none() {
        simplify_switch(func, op);
    }
}

/// The edge that a `br` or `switch` takes when its operand is `value`, if that is a number.
pub(in crate::scalar) fn taken_edge(func: &Function, op: Op, value: Value) -> Option<Edge> {
    Some(edge_for(func, op, func.as_bits(value)?))
}

/// The edge that a `br` or `switch` takes for this number.
pub(crate) fn edge_for(func: &Function, op: Op, bits: u128) -> Edge {
    let index = match func.attr(op) {
        Attr::Cases(cases) => cases.iter().position(|&case| case == bits).map_or(0, |case| case as u32 + 1),
        _ => u32::from(bits == 0),
    };
    Edge { op, index }
}

fn cut_after_no_return(func: &mut Function, symbols: &SymbolTable, block: Block) {
    let never_returns = |&op: &Op| {
        func.opcode(op) == Opcode::Call
            && func.call_attrs(op, symbols).contains(FunctionAttrs::NO_RETURN)
            && func.effects(op, symbols).contains(Effects::DIVERGES)
    };
    let Some(call) = func.ops(block).find(never_returns) else { return };
    if func.next_op(call).is_some_and(|next| func.opcode(next) != Opcode::Unreachable) {
        while let Some(op) = func.last_op(block).filter(|&op| op != call) {
            func.erase_op(op);
        }
        let loc = func.loc(call);
        Builder::at_end(func, block).located(loc).unreachable();
    }
}

/// Whether taking `edge` is undefined.
pub(crate) fn is_impossible(func: &Function, edge: Edge) -> bool {
    let last = func.terminator(func.target(edge));
    func.opcode(last) == Opcode::Unreachable && func.previous_op(last).is_none_or(|op| func.is_phi(op))
}

/// Whether two edges have the same effect.
pub(super) fn are_alike(func: &Function, first: Edge, second: Edge) -> bool {
    let target = func.target(first);
    target == func.target(second)
        && func.phis(target).all(|phi| func.incoming(phi, first) == func.incoming(phi, second))
}

fn simplify_branch(func: &mut Function, op: Op) {
    let [if_true, if_false] = [0, 1].map(|index| Edge { op, index });
    if are_alike(func, if_true, if_false) || is_impossible(func, if_false) {
        func.fold_to_edge(if_true);
    } else if is_impossible(func, if_true) {
        func.fold_to_edge(if_false);
    } else if let Some(not) = func.defined_by(func.operand(op, 0), Opcode::Xor)
        && func.as_bits(func.operand(not, 1)) == Some(1)
    {
        let routes = [if_false, if_true].map(|edge| Route::of(func, edge));
        replace_terminator(func, op, (Opcode::Branch, Attr::None), func.operand(not, 0), routes);
    }
}

/// An edge that is yet to be made.
#[derive(Clone)]
pub(in crate::scalar) struct Route {
    target: Block,
    args: SmallVec<[Value; 8]>,
    pub(in crate::scalar) weight: Option<u64>,
}

impl Route {
    pub(in crate::scalar) fn of(func: &Function, edge: Edge) -> Self {
        Self { target: func.target(edge), args: func.edge_args(edge), weight: func.weight(edge) }
    }

    pub(super) fn add_weight(&mut self, weight: Option<u64>) {
        self.weight = self.weight.zip(weight).map(|(own, more)| own.saturating_add(more));
    }
}

/// Replaces the terminator `old`.
pub(in crate::scalar) fn replace_terminator(
    func: &mut Function,
    old: Op,
    (opcode, attr): (Opcode, Attr),
    operand: Value,
    routes: impl IntoIterator<Item = Route>,
) {
    let new = Builder::before(func, old).op(opcode, attr, &[operand], &[]);
    func.erase_op(old);
    for route in routes {
        let edge = func.add_edge(new, route.target);
        func.set_edge_args(edge, &route.args);
        func.set_weight(edge, route.weight);
    }
}

pub(in crate::scalar) fn replace_by_switch(
    func: &mut Function,
    old: Op,
    value: Value,
    default: Route,
    cases: Vec<(u128, Route)>,
) {
    let attr = Attr::Cases(cases.iter().map(|case| case.0).collect());
    let routes = [default].into_iter().chain(cases.into_iter().map(|case| case.1));
    replace_terminator(func, old, (Opcode::Switch, attr), value, routes);
}

pub(crate) fn cases(func: &Function, switch: Op) -> Vec<(u128, Edge)> {
    let Attr::Cases(cases) = func.attr(switch) else { return Vec::new() };
    cases.iter().copied().zip(func.edges_of(switch).skip(1)).collect()
}

/// Drops the cases that add nothing, and turns a `switch` with one case or one run of cases into a branch.
fn simplify_switch(func: &mut Function, op: Op) {
    let (value, all) = (func.operand(op, 0), cases(func, op));
    let mut default = Edge { op, index: 0 };
    let mut kept = all.clone();
    kept.retain(|case| !is_impossible(func, case.1));
    // With one or two places to go, one of them can be the default and save a test.
    if let Some(&(_, last)) = kept.last().filter(|_| is_impossible(func, default)) {
        let others: Vec<Edge> = kept.iter().map(|case| case.1).filter(|&edge| !are_alike(func, edge, last)).collect();
        if others.len() <= 1 {
            default = last;
        }
    }
    let mut otherwise = Route::of(func, default);
    kept.retain(|&(_, edge)| {
        let alike = are_alike(func, edge, default);
        if alike && edge != default {
            otherwise.add_weight(func.weight(edge));
        }
        !alike
    });
    let Some(&(_, first)) = kept.first() else {
        func.fold_to_edge(default);
        return;
    };
    let (low, high) = kept.iter().fold((u128::MAX, 0), |(low, high), case| (case.0.min(low), case.0.max(high)));
    if high - low == kept.len() as u128 - 1 && kept.iter().all(|case| are_alike(func, case.1, first)) {
        let mut inside = Route::of(func, first);
        kept[1..].iter().for_each(|case| inside.add_weight(func.weight(case.1)));
        let condition = is_within(&mut Builder::before(func, op), value, low, high);
        replace_terminator(func, op, (Opcode::Branch, Attr::None), condition, [inside, otherwise]);
    } else if kept.len() != all.len() {
        let routes = kept.into_iter().map(|(case, edge)| (case, Route::of(func, edge))).collect();
        replace_by_switch(func, op, value, otherwise, routes);
    }
}

pub(super) fn is_within(builder: &mut Builder<'_>, value: Value, low: u128, high: u128) -> Value {
    let ty = builder.func.ty(value);
    let start = builder.func.bits(ty, low);
    if low == high {
        return builder.icmp(IntPredicate::Eq, value, start);
    }
    let (distance, span) = (builder.binary(Opcode::Sub, value, start), builder.func.bits(ty, high.wrapping_sub(low)));
    builder.icmp(IntPredicate::Ule, distance, span)
}

/// Computed goto looks up a case number in a table, and then switches on it. One lookup is enough.
fn switch_on_table_index(func: &mut Function, symbols: &SymbolTable, op: Op) -> Option<()> {
    let default = Some(Edge { op, index: 0 }).filter(|&edge| is_impossible(func, edge))?;
    let value = without_pointer_cast(func, func.operand(op, 0));
    let phi = func.defined_by(value, Opcode::Phi);
    let inputs = phi.map_or(vec![value], |phi| func.operands(phi).to_vec());
    let (table, _) = inputs.iter().find_map(|&input| table_lookup(func, input))?;
    let entries = table_entries(func, symbols, table, func.ty(value))?;
    let index_of = |input| match table_lookup(func, input) {
        Some((other, index)) => (other == table).then_some(Ok(index)),
        None => entries.iter().position(|&entry| Some(entry) == func.as_bits(input)).map(Err),
    };
    let indexes: Vec<Result<Value, usize>> = inputs.into_iter().map(index_of).collect::<Option<_>>()?;
    let indexes: Vec<Value> =
        indexes.into_iter().map(|index| index.unwrap_or_else(|at| func.int(Type::I64, at as i64))).collect();
    let index = phi.map_or(indexes[0], |phi| {
        let merged = Builder::before(func, phi).op(Opcode::Phi, Attr::None, &indexes, &[Type::I64]);
        func.result(merged)
    });
    let edges: FxHashMap<u128, Edge> = cases(func, op).into_iter().collect();
    let route = |(position, entry): (usize, &u128)| {
        let mut route = Route::of(func, *edges.get(entry)?);
        let sharers = entries.iter().filter(|&other| other == entry).count() as u64;
        route.weight = route.weight.map(|weight| weight.div_ceil(sharers));
        Some((position as u128, route))
    };
    let routes = entries.iter().enumerate().filter_map(route).collect();
    replace_by_switch(func, op, index, Route::of(func, default), routes);
    Some(())
}

fn without_pointer_cast(func: &Function, value: Value) -> Value {
    func.defined_by(value, Opcode::PtrToInt).map_or(value, |cast| func.operand(cast, 0))
}

/// The table and the index of a load from an array.
fn table_lookup(func: &Function, value: Value) -> Option<(Value, Value)> {
    let load = func.defined_by(without_pointer_cast(func, value), Opcode::Load).filter(|&load| func.is_simple(load))?;
    let address = func.operand(load, 0);
    let (table, index, scale) = func.as_ptradd(address)?;
    let stays_inside = func.flags(func.def_op(address)?).contains(hopt_ir::Flags::INBOUNDS);
    (stays_inside && scale == func.ty(value).bytes() as i64).then_some((table, index))
}

fn table_entries(func: &Function, symbols: &SymbolTable, table: Value, ty: Type) -> Option<Vec<u128>> {
    let (name, _) = func.as_address(table).filter(|address| address.1 == 0)?;
    let length = Some(fold::constant_data(symbols, name)?.1 / ty.bytes()).filter(|&length| length <= MAX_TABLE)?;
    let entry = |index| match fold::load(symbols, name, (index * ty.bytes()) as i64, ty)? {
        Constant::Bits(bits) => Some(bits),
        _ => None,
    };
    (0..length).map(entry).collect()
}
