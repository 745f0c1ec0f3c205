//! The ways to make a module smaller. An edit may break an invariant: the reducer verifies what comes of it.

use crate::driver::crash::declare_only;
use hopt_ir::{Attr, Builder, Flags, Function, Initializer, Loc, Module, Name, Op, Opcode, SymbolKind, Value};
use std::collections::HashSet;

/// The coarsest first.
pub(super) static EDITS: &[Edit] = &[
    Edit::Module(drop_startup_code),
    Edit::Symbols(|module| module.functions.keys().cloned().collect(), declare_only),
    Edit::Symbols(initialized_variables, clear_variables),
    Edit::Symbols(unreferenced_symbols, remove_symbols),
    Edit::Ops(has_choice, |func, op| keep_edge(func, op, 0)),
    Edit::Ops(has_choice, |func, op| keep_edge(func, op, func.edges_of(op).len() - 1)),
    Edit::Ops(|func, op| func.edges_of(op).len() > 0, return_instead),
    Edit::Ops(|func, op| !func.opcode(op).is_terminator(), delete),
    Edit::Ops(|func, op| like_result(func, op).next().is_some(), |func, op| forward(func, op, false)),
    Edit::Ops(|func, op| like_result(func, op).nth(1).is_some(), |func, op| forward(func, op, true)),
    Edit::Ops(|func, op| func.opcode(op) == Opcode::Jump, remove_jump),
    Edit::Ops(|_, _| true, |func, op| func.set_loc(op, Loc::UNKNOWN)),
    Edit::Ops(|_, _| true, drop_annotations),
];

pub(super) enum Edit {
    Module(fn(&mut Module)),
    /// The symbols that it applies to, and what it does to some of them.
    Symbols(fn(&Module) -> Vec<Name>, fn(&mut Module, &[Name])),
    /// Whether it applies to an operation, and what it does to one.
    Ops(fn(&Function, Op) -> bool, fn(&mut Function, Op)),
}

/// A symbol, and an operation in its body for an edit that works on those.
pub(super) type Place = (Name, Option<Op>);

impl Edit {
    pub(super) fn places(&self, module: &Module) -> Vec<Place> {
        match self {
            Self::Module(_) => vec![Place::default()],
            Self::Symbols(candidates, _) => candidates(module).into_iter().map(|name| (name, None)).collect(),
            // Users come before their operands, so that one sweep can remove a whole chain.
            Self::Ops(applies, _) => (module.functions.values())
                .flat_map(|func| func.all_ops().into_iter().rev().map(move |op| (func, op)))
                .filter(|&(func, op)| applies(func, op))
                .map(|(func, op)| (func.name().clone(), Some(op)))
                .collect(),
        }
    }

    pub(super) fn apply(&self, module: &mut Module, places: &[Place]) {
        match self {
            Self::Module(edit) => edit(module),
            Self::Symbols(_, edit) => edit(module, &places.iter().map(|place| place.0.clone()).collect::<Vec<_>>()),
            Self::Ops(applies, edit) => {
                for group in places.chunk_by(|first, second| first.0 == second.0) {
                    let func = &mut module.functions[&group[0].0];
                    for op in group.iter().filter_map(|place| place.1) {
                        if func.is_live(op) && applies(func, op) {
                            edit(func, op);
                        }
                    }
                    func.remove_unreachable_blocks();
                }
            }
        }
    }
}

fn drop_startup_code(module: &mut Module) {
    module.constructors.clear();
    module.destructors.clear();
    module.assembly.clear();
}

fn initialized_variables(module: &Module) -> Vec<Name> {
    let has_data = |initializer: &Initializer| *initializer != Initializer::default();
    let symbols = module.symbols.iter();
    let initialized =
        symbols.filter(|symbol| symbol.variable().and_then(|data| data.initializer.as_ref()).is_some_and(has_data));
    initialized.map(|symbol| symbol.name().clone()).collect()
}

fn clear_variables(module: &mut Module, names: &[Name]) {
    for name in names {
        if let Some(SymbolKind::Variable(variable)) = module.symbols.get_mut(name).map(|symbol| &mut symbol.kind) {
            variable.initializer = Some(Initializer::default());
        }
    }
}

fn unreferenced_symbols(module: &Module) -> Vec<Name> {
    let mut referenced: HashSet<&Name> = module.functions.values().flat_map(Function::referenced_symbols).collect();
    referenced.extend(module.functions.keys());
    referenced.extend(module.constructors.iter().chain(&module.destructors).map(|call| &call.function));
    for symbol in module.symbols.iter() {
        let initializer = symbol.variable().and_then(|variable| variable.initializer.as_ref());
        referenced.extend(initializer.iter().flat_map(|data| &data.relocations).map(|relocation| &relocation.symbol));
        if let SymbolKind::Alias { target, .. } | SymbolKind::Ifunc { resolver: target } = &symbol.kind {
            referenced.insert(target);
        }
    }
    module.symbols.iter().map(|symbol| symbol.name()).filter(|name| !referenced.contains(name)).cloned().collect()
}

fn remove_symbols(module: &mut Module, names: &[Name]) {
    let names: HashSet<&Name> = names.iter().collect();
    module.symbols.retain(|symbol| !names.contains(symbol.name()));
}

fn has_choice(func: &Function, op: Op) -> bool {
    matches!(func.opcode(op), Opcode::Branch | Opcode::Switch)
}

fn keep_edge(func: &mut Function, op: Op, index: usize) {
    func.fold_to_edge(hopt_ir::Edge { op, index: index as u32 });
}

fn return_instead(func: &mut Function, op: Op) {
    let results = func.signature().results.clone();
    let zeros: Vec<Value> = results.iter().map(|result| func.zero(result.ty)).collect();
    Builder::before(func, op).ret(&zeros);
    func.erase_op(op);
}

fn delete(func: &mut Function, op: Op) {
    for result in func.results(op).to_vec() {
        let zero = func.zero(func.ty(result));
        func.replace_uses(result, zero);
    }
    func.erase_op(op);
}

/// The operands that could stand for the only result of `op`.
fn like_result(func: &Function, op: Op) -> impl Iterator<Item = Value> {
    let fits = move |&operand: &Value| matches!(*func.results(op), [only] if only != operand && func.ty(only) == func.ty(operand));
    func.operands(op).iter().copied().filter(fits)
}

fn forward(func: &mut Function, op: Op, last: bool) {
    let operand = if last { like_result(func, op).last() } else { like_result(func, op).next() };
    operand.into_iter().for_each(|operand| func.replace_op(op, operand));
}

/// Joins the blocks on both sides of a jump, or leads the predecessors of an empty block past it.
fn remove_jump(func: &mut Function, op: Op) {
    let edge = hopt_ir::Edge { op, index: 0 };
    let (block, target) = (func.source(edge), func.target(edge));
    if target != block && func.predecessors(target).len() == 1 {
        func.merge_into_predecessor(target);
    } else if func.first_op(block) == Some(op) {
        let args = func.edge_args(edge);
        func.predecessors(block).to_vec().into_iter().for_each(|entering| func.redirect_edge(entering, target, &args));
    }
}

fn drop_annotations(func: &mut Function, op: Op) {
    func.set_flags(op, Flags::NONE);
    func.set_value_profile(op, None);
    func.edges_of(op).for_each(|edge| func.set_weight(edge, None));
    if let Attr::Access(access) = func.attr_mut(op) {
        access.tag = None;
    }
    if func.opcode(op).is_terminator() {
        func.take_loop_attrs(func.block_of(op));
    }
}
