//! Constant folding: `hopt_ir::eval` for numbers, and here what needs the symbol table.

use hopt_ir::eval::{self, Lanes};
use hopt_ir::{
    Attr, Constant, Function, Initializer, IntPredicate, Name, Op, Opcode, Scalar, SymbolKind, SymbolTable, Type, Value,
};

/// The constant that the only result of `op` is, if each operand is what `known` says.
pub(super) fn fold_with(
    func: &Function,
    symbols: &SymbolTable,
    op: Op,
    known: impl Fn(Value) -> Value,
) -> Option<Constant> {
    let constant = |value| func.as_constant(known(value));
    let first = constant(*func.operands(op).first()?)?;
    match (func.opcode(op), first, func.attr(op)) {
        (Opcode::Guard, Constant::Poison, _) => Some(Constant::Bits(0)),
        (Opcode::Load, Constant::Address(name, offset), _) if func.is_simple(op) => {
            load(symbols, name, *offset, func.ty(func.result(op)))
        }
        (_, Constant::Address(name, offset), &Attr::Scale(scale)) => {
            let index = func.as_int(known(func.operand(op, 1)))?;
            // The back end's relocations hold 32 bits.
            let offset = i32::try_from(offset.checked_add(index.checked_mul(scale)?)?).ok()?;
            Some(Constant::Address(name.clone(), offset.into()))
        }
        (_, _, &Attr::IntPredicate(predicate)) if func.ty(func.operand(op, 0)).is_ptr() => {
            let second = constant(func.operand(op, 1))?;
            let holds = compare_addresses(symbols, predicate, first, second);
            holds.map(|holds| Constant::Bits(holds.into())).or_else(|| eval::fold_with(func, op, constant))
        }
        _ => eval::fold_with(func, op, constant),
    }
}

/// The constant value that equals the only result of `op`.
pub(super) fn fold(func: &mut Function, symbols: &SymbolTable, op: Op) -> Option<Value> {
    let constant = fold_with(func, symbols, op, |value| value)?;
    Some(func.constant(func.ty(func.result(op)), constant))
}

fn compare_addresses(
    symbols: &SymbolTable,
    predicate: IntPredicate,
    left: &Constant,
    right: &Constant,
) -> Option<bool> {
    use Constant::{Address, Bits};
    let inside = |name, offset| is_inside(symbols, name, offset);
    match (left, right) {
        (Address(one, first), Address(other, second)) if one == other => (predicate.is_equality()
            || (inside(one, *first) && inside(one, *second)))
        .then(|| predicate.accepts(first.cmp(second))),
        _ if !predicate.is_equality() => None,
        (Address(name, offset), Bits(0)) | (Bits(0), Address(name, offset)) => {
            inside(name, *offset).then_some(predicate == IntPredicate::Ne)
        }
        (Address(one, first), Address(other, second)) => {
            // Two declarations may be names for one object, and the linker may merge equal constants.
            let is_own = |name: &Name| {
                symbols
                    .get(name)
                    .and_then(|symbol| symbol.variable())
                    .is_some_and(|variable| variable.initializer.is_some() && !variable.constant)
            };
            (inside(one, *first) && inside(other, *second) && is_own(one) && is_own(other))
                .then_some(predicate == IntPredicate::Ne)
        }
        _ => None,
    }
}

/// Whether the address surely lies within its symbol's object.
fn is_inside(symbols: &SymbolTable, name: &str, offset: i64) -> bool {
    symbols.get(name).filter(|symbol| !symbol.is_replaceable()).is_some_and(|symbol| match &symbol.kind {
        SymbolKind::Function { .. } => offset == 0,
        SymbolKind::Variable(variable) => u64::try_from(offset).is_ok_and(|offset| offset < variable.size),
        _ => false,
    })
}

/// The contents and size of a variable that never changes.
pub(super) fn constant_data<'s>(symbols: &'s SymbolTable, name: &str) -> Option<(&'s Initializer, u64)> {
    let variable = symbols.get(name).filter(|symbol| !symbol.is_replaceable())?.variable()?;
    Some((variable.initializer.as_ref().filter(|_| variable.constant)?, variable.size))
}

/// What a load of `ty` from `offset` bytes into a constant variable gives.
pub(super) fn load(symbols: &SymbolTable, name: &str, offset: i64, ty: Type) -> Option<Constant> {
    let (data, size) = constant_data(symbols, name)?;
    let start = u64::try_from(offset).ok()?;
    let end = Some(start + ty.bytes()).filter(|&end| end <= size)?;
    let next = data.relocations.partition_point(|relocation| relocation.offset + 8 <= start);
    if let Some(relocation) = data.relocations.get(next).filter(|relocation| relocation.offset < end) {
        let is_whole = relocation.offset == start && ty.scalar() == Scalar::Ptr && !ty.is_vector();
        return is_whole.then(|| Constant::Address(relocation.symbol.clone(), relocation.addend));
    }
    let bytes: Vec<u8> = (start..end).map(|at| data.bytes.get(at as usize).copied().unwrap_or(0)).collect();
    Some(eval::constant_of(&eval::unpack(&bytes, ty).map(Some).collect::<Lanes>(), ty))
}

/// The bytes of the constant string at `pointer`, up to its terminator.
pub(super) fn string<'s>(func: &Function, symbols: &'s SymbolTable, pointer: Value) -> Option<&'s [u8]> {
    let (name, offset) = func.as_address(pointer)?;
    let (data, size) = constant_data(symbols, name).filter(|(data, _)| data.relocations.is_empty())?;
    let start = u64::try_from(offset).ok().filter(|&start| start < size)?;
    let rest = data.bytes.get(start as usize..).unwrap_or(&[]);
    match rest.iter().position(|&byte| byte == 0) {
        Some(length) => Some(&rest[..length]),
        None => ((data.bytes.len() as u64) < size).then_some(rest),
    }
}
