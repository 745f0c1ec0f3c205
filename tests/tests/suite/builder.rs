//! The builder as a front end uses it: with variables, and without a phi or a carried value.

use hopt::ir::{Access, Builder, Function, IntPredicate, Module, Opcode, Signature, Type, Value, verify};
use hopt::jit::{Compiler, Options};

/// A module with `@f(i64) -> i64`. `body` gets the parameter, and gives the result.
fn module(body: impl FnOnce(&mut Builder<'_>, Value) -> Value) -> Module {
    let mut func = Function::new("f".into(), Signature::new(&[Type::I64], &[Type::I64]));
    let param = func.params()[0];
    let mut build = Builder::new(&mut func);
    let result = body(&mut build, param);
    build.ret(&[result]);
    let mut module = Module::default();
    module.define(func);
    module
}

/// Checks the result for each argument, and that no variable is left in memory.
fn check(module: Module, cases: &[(i64, i64)]) {
    let code = Compiler::new(module, Options::default()).unwrap().compile().unwrap();
    assert!(!code.module().to_string().contains("alloca"), "{}", code.module());
    let function = code.function::<extern "C" fn(i64) -> i64>("f").unwrap();
    for &(argument, expected) in cases {
        // SAFETY: the functions of this file only compute.
        assert_eq!(unsafe { function.call((argument,)) }, expected, "for {argument}");
    }
}

#[test]
fn variables_cross_regions() {
    let collatz_steps = module(|build, start| {
        let zero = build.int(Type::I64, 0);
        let (x, steps) = (build.variable("x", start), build.variable("steps", zero));
        build.begin_while();
        let value = build.get(x);
        let goes_on = build.icmp_int(IntPredicate::Sgt, value, 1);
        build.begin_do(goes_on);
        let value = build.get(x);
        let is_odd = build.cast(Opcode::Trunc, value, Type::I1);
        build.begin_if(is_odd);
        let tripled = build.binary_int(Opcode::Mul, value, 3);
        let next = build.binary_int(Opcode::Add, tripled, 1);
        build.set(x, next);
        build.begin_else();
        let half = build.binary_int(Opcode::LShr, value, 1);
        build.set(x, half);
        build.end();
        let count = build.get(steps);
        let count = build.binary_int(Opcode::Add, count, 1);
        build.set(steps, count);
        build.end();
        build.get(steps)
    });
    check(collatz_steps, &[(1, 0), (6, 8), (27, 111)]);
}

#[test]
fn variables_cross_blocks_within_a_region() {
    // For each of 0, 3, 6 ... below `n`, doubles the variable until it exceeds that.
    let doubling = module(|build, n| {
        let (zero, one) = (build.int(Type::I64, 0), build.int(Type::I64, 1));
        let power = build.variable("power", one);
        let index = build.begin_for(zero, n, 3);
        let [test, double, done] = [(); 3].map(|()| build.new_block());
        build.jump(test, &[]);
        // The blocks are filled out of order.
        build.switch_to(double);
        let old = build.get(power);
        let new = build.binary(Opcode::Add, old, old);
        build.set(power, new);
        build.jump(test, &[]);
        build.switch_to(test);
        let value = build.get(power);
        let exceeds = build.icmp(IntPredicate::Sgt, value, index);
        build.branch(exceeds, done, double);
        build.switch_to(done);
        build.end();
        build.get(power)
    });
    check(doubling, &[(0, 1), (4, 4), (9, 8), (10, 16), (1000, 1024)]);
}

#[test]
fn a_region_can_be_built_before_an_operation() {
    let twice_absolute = module(|build, x| {
        let variable = build.variable("x", x);
        let result = build.get(variable);
        let mut build = Builder::before(build.func, build.func.def_op(result).unwrap());
        let is_negative = build.icmp_int(IntPredicate::Slt, x, 0);
        build.begin_if(is_negative);
        let negated = build.binary_int(Opcode::Mul, x, -1);
        build.set(variable, negated);
        build.end();
        let doubled = build.get(variable);
        let doubled = build.binary(Opcode::Add, doubled, doubled);
        build.set(variable, doubled);
        result
    });
    check(twice_absolute, &[(-4, 8), (5, 10)]);
}

#[test]
fn elements_are_as_far_apart_as_in_c() {
    let module = module(|build, index| {
        let array = build.alloca(64, 16);
        let address = build.element(Type::F80, array, index);
        let half = build.float(Type::F80, 0.5);
        build.store(half, address, Access::aligned(16));
        index
    });
    verify(&module).unwrap();
    assert!(module.to_string().lines().any(|line| line.contains("ptradd inbounds") && line.ends_with(", 16")));
}

#[test]
fn misuse_is_left_to_the_verifier() {
    let flaw = |misuse: fn(&mut Builder<'_>, Value)| {
        let module = module(|build, x| {
            misuse(build, x);
            x
        });
        verify(&module).unwrap_err().message
    };
    let wrong_type = flaw(|build, x| {
        let (total, narrow) = (build.variable("total", x), build.int(Type::I32, 1));
        build.set(total, narrow);
    });
    assert!(["%total", "i32", "i64"].iter().all(|part| wrong_type.contains(part)), "{wrong_type}");
    assert!(flaw(|build, _| build.end()).contains("yield"));
    assert!(flaw(|build, _| build.begin_else()).contains("yield"));
    assert!(flaw(|build, x| _ = build.begin_for(x, x, 1)).contains("terminator"));
    let loop_with_else = flaw(|build, x| {
        build.begin_for(x, x, 1);
        build.begin_else();
        build.end();
    });
    assert!(loop_with_else.contains("`for` needs 1 region"), "{loop_with_else}");
}
