//! Carries `restrict` parameters into an inlined copy.
//!
//! The promise holds for one call. So each copy starts with a `scope`, and sees its pointers through `restrict`
//! operations that name it. Alias analysis trusts the marks only between accesses that share one run of the `scope`.

use crate::analysis::alias::{captures, derived_uses};
use hopt_ir::analysis::Dominators;
use hopt_ir::{Attr, Builder, Function, Opcode, Param, ParamAttrs, Passing, SymbolTable, Type, Value};

fn is_restrict(param: &Param) -> bool {
    param.attrs.contains(ParamAttrs::NO_ALIAS) && !matches!(param.passing, Passing::ByValue { .. })
}

/// Whether `func` has `restrict` parameters and a cycle. Straight-line code has made use of them before it is inlined.
pub(super) fn helps_loops(func: &Function) -> bool {
    func.signature().params.iter().any(|param| is_restrict(param) && param.passing == Passing::Direct) && {
        let order = Dominators::new(func);
        func.blocks().any(|block| func.successors(block).any(|next| order.rank(next) <= order.rank(block)))
    }
}

/// A group of its own for each `restrict` parameter, and group zero for the other pointers. A pointer that may outlive
/// the call gets none, since its mark would as well.
pub(super) fn groups(func: &Function, symbols: &SymbolTable) -> Vec<Option<u32>> {
    let group = |(index, (&value, param)): (usize, (&Value, &Param))| {
        (param.ty.is_ptr() && !matches!(param.passing, Passing::ByValue { .. })).then_some(())?;
        let stays = derived_uses(func, value)?.into_iter().all(|used| !captures(func, symbols, used));
        stays.then_some(if is_restrict(param) { index as u32 + 1 } else { 0 })
    };
    func.params().iter().zip(&func.signature().params).enumerate().map(group).collect()
}

/// Whether `groups` leave out no pointer.
pub(super) fn covers(func: &Function, groups: &[Option<u32>]) -> bool {
    let needs_none = |param: &Param| !param.ty.is_ptr() || matches!(param.passing, Passing::ByValue { .. });
    func.signature().params.iter().zip(groups).all(|(param, group)| group.is_some() || needs_none(param))
}

/// Marks the `arguments` of one call. Stack slots and globals are told apart without marks, which would hide them.
pub(super) fn mark(builder: &mut Builder<'_>, arguments: &mut [Value], groups: &[Option<u32>]) {
    let func = &*builder.func;
    let is_object = |value| func.as_constant(value).is_some() || func.defined_by(value, Opcode::Alloca).is_some();
    let mut marked: Vec<(&mut Value, u32)> =
        arguments.iter_mut().zip(groups).filter_map(|(argument, &group)| Some((argument, group?))).collect();
    if marked.len() < 2 || marked.iter().all(|(argument, _)| is_object(**argument)) {
        return;
    }
    let scope = builder.value(Opcode::Scope, Attr::None, &[], Type::I64);
    for (argument, group) in &mut marked {
        let group = builder.int(Type::I64, (*group).into());
        **argument = builder.value(Opcode::Restrict, Attr::None, &[**argument, scope, group], Type::PTR);
    }
}
