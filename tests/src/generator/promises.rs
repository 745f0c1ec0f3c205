//! Removes the flags that a run of the program proves false.

use super::program::Program;
use hopt_interp::{Interpreter, Limits};
use hopt_ir::eval::{Operation, unpack};
use hopt_ir::{
    Attr, Builder, Flags, FloatPredicate, Function, IntPredicate, Op, Opcode, Symbol, SymbolKind, Type, Variable,
};

const PROMISES: [Flags; 7] =
    [Flags::NSW, Flags::NUW, Flags::EXACT, Flags::DISJOINT, Flags::NNEG, Flags::INBOUNDS, Flags::NONZERO];
/// The variable that counts the failures of each promise.
const FAILURES: &str = "failures";
const FUEL: u64 = 20_000_000;

/// Returns false if the program leaves a NaN in its output, whose bits would differ between engines.
pub(super) fn keep_those_that_hold(program: &mut Program) -> Result<bool, String> {
    let (mut probed, mut promises) = (program.module.clone(), Vec::new());
    for (name, func) in &mut probed.functions {
        for op in func.all_ops().into_iter().filter(|&op| !program.harmless.contains(&(name.clone(), op))) {
            let flags = func.flags(op);
            for flag in PROMISES.into_iter().filter(|&flag| flags.contains(flag)) {
                func.set_flags(op, func.flags(op).without(flag));
                probe(func, op, flag, promises.len());
                promises.push((name.clone(), op, flag));
            }
        }
    }
    let counters = Variable::zeroed(8 * promises.len() as u64);
    probed.symbols.insert(Symbol::new(FAILURES.into(), SymbolKind::Variable(counters)));

    let mut interpreter = Interpreter::new(&probed).limits(Limits::default().with_fuel(FUEL));
    interpreter.run_main(&["generated"]).map_err(|error| format!("{error}\n{}", program.module))?;
    let bytes = |name: &str| interpreter.variable(name).unwrap_or_default();
    for ((name, op, flag), failures) in promises.into_iter().zip(bytes(FAILURES).chunks(8)) {
        let func = &mut program.module.functions[&name];
        if failures != [0; 8] {
            func.set_flags(op, func.flags(op).without(flag));
        }
    }
    Ok(!program.outputs.iter().any(|(name, ty)| ty.is_float() && holds_nan(bytes(name), *ty)))
}

/// Repeats `op` with `flag`, and counts how often that gives poison.
fn probe(func: &mut Function, op: Op, flag: Flags, number: usize) {
    let (opcode, attr, operands) = (func.opcode(op), func.attr(op).clone(), func.operands(op).to_vec());
    let (ty, counter) = (func.ty(func.result(op)), func.address(FAILURES.into(), 8 * number as i64));
    let builder = &mut Builder::before(func, op);
    let value = builder.value(opcode, attr, &operands, ty);
    builder.flagged(value, flag);
    let is_itself = builder.icmp(IntPredicate::Eq, value, value);
    let is_defined = builder.unary(Opcode::Guard, is_itself);
    let fails = builder.binary_int(Opcode::Xor, is_defined, 1);
    let amount = builder.cast(Opcode::ZExt, fails, Type::I64);
    builder.op(Opcode::ProfCount, Attr::None, &[counter, amount], &[]);
}

fn holds_nan(bytes: &[u8], ty: Type) -> bool {
    let test = Operation::new(Opcode::FCmp, Flags::NONE, Attr::FloatPredicate(FloatPredicate::Uno), ty, Type::I1);
    let test = test.expect("a comparison is pure");
    let mut elements = bytes.chunks(ty.natural_align() as usize).map(|element| [unpack(element, ty).next()]);
    elements.any(|lane| test.apply(&[&lane, &lane]).is_ok_and(|result| result[0] == Some(1)))
}
