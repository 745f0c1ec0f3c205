//! The objects that a pointer may point into, and whether their addresses escape.

use super::address::Root;
use hopt_ir::{Attr, Function, Op, Opcode, Param, ParamAttrs, Passing, SymbolKind, SymbolTable, Use, Value, ValueDef};
use smallvec::{SmallVec, smallvec};

/// The most values that the search for a pointer's objects visits.
const MAX_SOURCES: usize = 24;
/// The most phis and selects that an address is followed through before it counts as escaped.
const MAX_MERGES: usize = 32;

/// Where a pointer comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Object {
    /// A stack slot, a fresh allocation, or a `restrict` or `byval` parameter.
    Local(Value),
    /// A function or variable, by its root.
    Global(Root),
    /// Any other parameter. It points into no local object.
    Parameter,
    /// A pointer from memory or from a call. It points into no object whose address is still private.
    Foreign,
    /// Like `Foreign`, but made here in a way that is not followed, such as from an integer.
    Opaque,
    /// The search gave up.
    Unknown,
}

pub(super) type Objects = SmallVec<[Object; 2]>;

/// The objects that addresses measured from `root` may lie in.
pub(super) fn objects(func: &Function, symbols: &SymbolTable, root: &Root) -> (Objects, Option<Mark>) {
    let &Root::Value(pointer) = root else { return (smallvec![global(symbols, root.clone())], None) };
    let (mut found, mut is_marked) = (Objects::new(), false);
    let mut sources: SmallVec<[Value; MAX_SOURCES]> = smallvec![pointer];
    let mut next = 0;
    while let Some(&pointer) = sources.get(next) {
        next += 1;
        let inputs = match func.def_op(pointer).map(|op| (func.opcode(op), func.operands(op))) {
            Some((Opcode::PtrAdd | Opcode::Freeze | Opcode::TlsAddress, operands)) => &operands[..1],
            Some((Opcode::Restrict, operands)) => {
                is_marked = true;
                &operands[..operands.len().min(1)]
            }
            Some((Opcode::Select, operands)) => &operands[1..],
            Some((Opcode::Phi, operands)) => operands,
            _ => {
                found.extend(classify(func, symbols, pointer).filter(|object| !found.contains(object)));
                continue;
            }
        };
        // An erased operation has no operands left to say where it pointed.
        if inputs.is_empty() || sources.len() + inputs.len() > MAX_SOURCES {
            return (smallvec![Object::Unknown], None);
        }
        for input in inputs {
            if !sources.contains(input) {
                sources.push(*input);
            }
        }
    }
    (found, is_marked.then(|| mark(func, pointer)).flatten())
}

/// The operands of a `restrict`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    pub(super) scope: Value,
    pub(super) group: u128,
}

/// The one mark that `pointer` is computed from. The search for its objects has bounded this one.
fn mark(func: &Function, pointer: Value) -> Option<Mark> {
    let mut sources: SmallVec<[Value; MAX_SOURCES]> = smallvec![pointer];
    let (mut found, mut next) = (None, 0);
    while let Some(&pointer) = sources.get(next) {
        next += 1;
        let op = func.def_op(pointer)?;
        let inputs = match (func.opcode(op), func.operands(op)) {
            (Opcode::Restrict, &[_, scope, group]) => {
                let mark = Mark { scope, group: func.as_bits(group)? };
                (*found.get_or_insert(mark) == mark).then_some(&[][..])?
            }
            (Opcode::PtrAdd | Opcode::Freeze, operands) => &operands[..1],
            (Opcode::Select, operands) => &operands[1..],
            (Opcode::Phi, operands) => operands,
            _ => return None,
        };
        for input in inputs {
            if !sources.contains(input) {
                sources.push(*input);
            }
        }
    }
    found
}

fn global(symbols: &SymbolTable, root: Root) -> Object {
    match &root {
        Root::Symbol(name) if symbols.get(name).is_some_and(|s| !matches!(s.kind, SymbolKind::Alias { .. })) => {
            Object::Global(root)
        }
        _ => Object::Opaque,
    }
}

fn classify(func: &Function, symbols: &SymbolTable, pointer: Value) -> Option<Object> {
    Some(match func.def(pointer) {
        ValueDef::Constant(hopt_ir::Constant::Poison) => return None,
        ValueDef::Constant(_) => global(symbols, Root::of(func, symbols, pointer).0),
        ValueDef::Argument(_) => match parameter(func, pointer) {
            Some(param) if param.attrs.contains(ParamAttrs::NO_ALIAS) || is_copy(param) => Object::Local(pointer),
            Some(_) => Object::Parameter,
            None => Object::Opaque,
        },
        ValueDef::Result(op) if is_allocation(func, symbols, op) => Object::Local(pointer),
        ValueDef::Result(op) if matches!(func.opcode(op), Opcode::Load | Opcode::Call) => Object::Foreign,
        ValueDef::Result(_) => Object::Opaque,
        ValueDef::Placeholder => Object::Unknown,
    })
}

fn parameter(func: &Function, value: Value) -> Option<Param> {
    func.params().iter().position(|&param| param == value).map(|index| func.signature().params[index])
}

fn is_copy(param: Param) -> bool {
    matches!(param.passing, Passing::ByValue { .. })
}

fn callee_signature<'a>(func: &Function, symbols: &'a SymbolTable, call: Op) -> Option<&'a hopt_ir::Signature> {
    if let SymbolKind::Function { signature, .. } = &func.callee_symbol(call, symbols)?.kind {
        Some(signature)
    } else {
        None
    }
}

/// Whether the one result of `op` points to memory that nothing else points to.
pub(crate) fn is_allocation(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    let signatures = [func.call_site(op).map(|site| &site.signature), callee_signature(func, symbols, op)];
    let is_fresh = |results: &[Param]| matches!(results, [result] if result.attrs.contains(ParamAttrs::NO_ALIAS));
    matches!(func.opcode(op), Opcode::Alloca | Opcode::DynamicAlloca)
        || signatures.into_iter().flatten().any(|signature| is_fresh(&signature.results))
}

/// What `call` and its callee promise about the argument at `index`.
pub(crate) fn argument_attrs(func: &Function, symbols: &SymbolTable, call: Op, index: usize) -> ParamAttrs {
    let passed = func.call_site(call).and_then(|site| site.signature.params.get(index));
    if passed.is_some_and(|&param| is_copy(param)) {
        return ParamAttrs::NO_CAPTURE | ParamAttrs::READ_ONLY;
    }
    let declared = callee_signature(func, symbols, call).and_then(|signature| signature.params.get(index));
    passed.into_iter().chain(declared).fold(ParamAttrs::NONE, |attrs, param| attrs | param.attrs)
}

/// The uses of `pointer` and of the addresses computed from it, less those computations; none if there are too many.
pub(crate) fn derived_uses(func: &Function, pointer: Value) -> Option<Vec<Use>> {
    let (mut uses, mut pending) = (Vec::new(), vec![pointer]);
    let mut merges = SmallVec::<[Op; MAX_MERGES]>::new();
    while let Some(pointer) = pending.pop() {
        for &used in func.uses(pointer) {
            match func.opcode(used.op) {
                Opcode::PtrAdd | Opcode::Freeze | Opcode::Restrict => pending.push(func.result(used.op)),
                Opcode::Phi | Opcode::Select if merges.contains(&used.op) => {}
                Opcode::Phi | Opcode::Select if merges.len() == MAX_MERGES => return None,
                Opcode::Phi | Opcode::Select => {
                    merges.push(used.op);
                    pending.push(func.result(used.op));
                }
                _ => uses.push(used),
            }
        }
    }
    Some(uses)
}

/// Whether this use of an address may leave a copy of it somewhere.
pub(crate) fn captures(func: &Function, symbols: &SymbolTable, used: Use) -> bool {
    use Opcode::*;
    match func.opcode(used.op) {
        Load | MaskedLoad | MemCpy | MemMove | MemSet | ICmp | Prefetch | VaStart => false,
        LifetimeStart | LifetimeEnd => false,
        Store | MaskedStore => used.index == 0,
        AtomicRmw | CmpXchg => used.index != 0,
        Call if used.index == 0 => false,
        Call => !argument_attrs(func, symbols, used.op, used.index as usize - 1).contains(ParamAttrs::NO_CAPTURE),
        _ => true,
    }
}

/// The memory that is known to lie at a root.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) size: u64,
    /// Whether the object ends there.
    pub(super) complete: bool,
    pub(super) writable: bool,
}

pub(super) fn extent(func: &Function, symbols: &SymbolTable, root: &Root) -> Option<Extent> {
    let name = match *root {
        Root::Symbol(ref name) => name,
        Root::Value(pointer) => match func.def_op(pointer).map(|op| (func.attr(op), op)) {
            Some((&Attr::Slot { size, .. }, _)) => return Some(Extent { size, complete: true, writable: true }),
            Some((_, op)) if func.opcode(op) == Opcode::TlsAddress => func.as_address(*func.operands(op).first()?)?.0,
            Some(_) => return None,
            None => {
                let Passing::ByValue { size, .. } = parameter(func, pointer)?.passing else { return None };
                return Some(Extent { size, complete: true, writable: true });
            }
        },
    };
    let symbol = symbols.get(name)?;
    let variable = symbol.variable()?;
    let defined = variable.initializer.is_some();
    // A weak declaration may stay null, and another module may have defined a declared variable as constant.
    (defined || !symbol.is_replaceable()).then_some(Extent {
        size: variable.size,
        complete: defined && !symbol.is_replaceable(),
        writable: defined && !variable.constant,
    })
}
