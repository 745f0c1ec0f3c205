//! The quick instructions give what `hopt_ir::eval` defines.

use hopt_interp::{Interpreter, Outcome};
use hopt_ir::eval::{Lane, Operation};
use hopt_ir::{Attr, Builder, Flags, FloatPredicate, Function, IntPredicate, Module, Opcode, Shape, Signature, Type};

const WIDTHS: [u32; 8] = [1, 3, 8, 16, 32, 63, 64, 128];

fn samples(ty: Type) -> Vec<u128> {
    let floats = [0.0, -0.0, 1.0, -2.5, 0.1, 1e30, 1e-310, f64::INFINITY, f64::NAN];
    match ty {
        Type::F32 => floats.map(|number| (number as f32).to_bits().into()).into(),
        Type::F64 => floats.map(|number| number.to_bits().into()).into(),
        _ => {
            let (width, top) = (u128::from(ty.bits()), 1u128 << (ty.bits() - 1));
            let numbers =
                [0, 1, 2, 3, 6, width - 1, width, top - 1, top, top + 1, top / 2, !0, !1, 0x9e37_79b9_7f4a_7c15];
            numbers.map(|bits| hopt_ir::truncate(bits, ty.bits())).into()
        }
    }
}

fn check(opcode: Opcode, flags: Flags, attr: &Attr, operands: &[Type], to: Type) {
    let mut func = Function::new("f".into(), Signature::new(operands, &[to]));
    let (entry, params) = (func.entry(), func.params().to_vec());
    let builder = &mut Builder::at_end(&mut func, entry);
    let result = builder.value(opcode, attr.clone(), &params, to);
    builder.flagged(result, flags);
    builder.ret(&[result]);
    let mut module = Module::default();
    module.define(func);

    let operation = Operation::new(opcode, flags, attr.clone(), operands[0], to).unwrap();
    let is_nan =
        Operation::new(Opcode::FCmp, Flags::NONE, Attr::FloatPredicate(FloatPredicate::Uno), to, Type::I1).unwrap();
    let any_nan = |lane: Lane| match to.is_float() && is_nan.apply(&[&[lane], &[lane]]).unwrap()[0] == Some(1) {
        true => Some(u128::MAX),
        false => lane,
    };
    let (mut interpreter, samples) = (Interpreter::new(&module), samples(operands[0]));
    for pair in samples.iter().flat_map(|&a| samples.iter().map(move |&b| [a, b])) {
        let lanes = pair.map(|bits| [Some(bits)]);
        let expected = operation.apply(&[&lanes[0][..], &lanes[1]][..operands.len()]);
        let found = interpreter.call("f", &pair[..operands.len()]).map(|outcome| match outcome {
            Outcome::Returned(values) => any_nan(values[0][0]),
            _ => unreachable!(),
        });
        assert_eq!(
            found.map_err(|error| error.message),
            expected.map(|lanes| any_nan(lanes[0])).map_err(|undefined| undefined.to_string()),
            "{opcode} {flags:?} {attr:?} {operands:?} {pair:x?} to {to}"
        );
    }
}

fn with_shape(shape: Shape) -> impl Iterator<Item = Opcode> {
    Opcode::ALL.iter().copied().filter(move |opcode| opcode.shape() == shape)
}

#[test]
fn integers() {
    for ty in WIDTHS.map(Type::int) {
        for opcode in with_shape(Shape::IntBinary) {
            let flags = [Flags::NONE, Flags::NSW, Flags::NUW, Flags::EXACT, Flags::DISJOINT];
            for flags in flags.into_iter().filter(|&flags| opcode.allowed_flags().contains(flags)) {
                check(opcode, flags, &Attr::None, &[ty, ty], ty);
            }
        }
        for &predicate in IntPredicate::ALL {
            check(Opcode::ICmp, Flags::NONE, &Attr::IntPredicate(predicate), &[ty, ty], Type::I1);
        }
    }
}

#[test]
fn floats() {
    for ty in [Type::F32, Type::F64] {
        for flags in [Flags::NONE, Flags::FAST_MATH] {
            with_shape(Shape::FloatBinary).for_each(|opcode| check(opcode, flags, &Attr::None, &[ty, ty], ty));
            with_shape(Shape::FloatUnary).for_each(|opcode| check(opcode, flags, &Attr::None, &[ty], ty));
        }
        for &predicate in FloatPredicate::ALL {
            check(Opcode::FCmp, Flags::NONE, &Attr::FloatPredicate(predicate), &[ty, ty], Type::I1);
        }
    }
}

#[test]
fn casts() {
    let cast = |opcode, from, to| check(opcode, Flags::NONE, &Attr::None, &[from], to);
    for (position, narrow) in WIDTHS.map(Type::int).into_iter().enumerate() {
        for wide in WIDTHS[position + 1..].iter().copied().map(Type::int) {
            cast(Opcode::ZExt, narrow, wide);
            cast(Opcode::SExt, narrow, wide);
            cast(Opcode::Trunc, wide, narrow);
            check(Opcode::ZExt, Flags::NNEG, &Attr::None, &[narrow], wide);
            check(Opcode::Trunc, Flags::NUW, &Attr::None, &[wide], narrow);
            check(Opcode::Trunc, Flags::NSW, &Attr::None, &[wide], narrow);
        }
        for float in [Type::F32, Type::F64] {
            cast(Opcode::SiToFp, narrow, float);
            cast(Opcode::FpToSi, float, narrow);
        }
    }
    cast(Opcode::FpExt, Type::F32, Type::F64);
    cast(Opcode::FpTrunc, Type::F64, Type::F32);
}
