//! A pass that crashes or breaks the IR is named, with its function and a file that shows the bug again.

use hopt_ir::{Function, Opcode};
use hopt_passes::{Context, PASSES, Pass, Pipeline, Settings};

const TEXT: &str = "
func @fine() {
  return
}
func @victim(%x: i32) -> i32 {
  %dead = sub %x, 1
  %y = mul %x, 3
  return %y
}";

fn crash(func: &mut Function, _: &mut Context<'_>) {
    assert!(func.all_ops().into_iter().all(|op| func.opcode(op) != Opcode::Mul), "cannot multiply");
}

fn corrupt(func: &mut Function, _: &mut Context<'_>) {
    for op in func.all_ops() {
        if func.opcode(op) == Opcode::Mul {
            func.set_operand(op, 0, func.result(op));
        }
    }
}

fn check(pass: Pass, symptom: &str) {
    let table = [PASSES, &[pass]].concat();
    let run = |passes: &str, mut module| {
        let pipeline = Pipeline::parse_with(passes, &table).unwrap();
        let error = hopt::driver::optimize(&pipeline, &mut module, &Settings::default()).unwrap_err();
        assert!(error.status() == 70 && error.message().starts_with(symptom), "{error}");
        let path = error.to_string().rsplit(' ').next().unwrap().to_owned();
        let reproducer = std::fs::read_to_string(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        reproducer
    };
    let reproducer = run("dce,faulty,lower-regions", hopt_ir::text::parse("a.hir", TEXT).unwrap());
    assert!(reproducer.contains("--passes='faulty'") && !reproducer.contains("%dead"), "{reproducer}");
    assert_eq!(run("faulty", hopt_ir::text::parse("again.hir", &reproducer).unwrap()), reproducer);
}

#[test]
fn a_crash() {
    check(Pass::function("faulty", crash, ""), "pass `faulty` crashed on @victim: cannot multiply");
}

#[test]
fn invalid_ir_is_traced_to_its_pass_without_verify_each() {
    check(Pass::function("faulty", corrupt, ""), "the IR is invalid after pass `faulty` on @victim");
}
