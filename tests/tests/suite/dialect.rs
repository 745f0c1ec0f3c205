//! A dialect, as another crate would define it.

use hopt_interp::Interpreter;
use hopt_ir::dialect::{Dialects, Folded, Literal, OpDefinition};
use hopt_ir::{Attr, Builder, Diagnostic, Effects, Function, IntPredicate, Module, Op, Value};
use hopt_passes::{Pipeline, Settings};
use std::sync::Arc;

/// `my.cap %x -> T {limit = n}`: the smaller of `%x` and `n`.
struct Cap;

fn limit(func: &Function, op: Op) -> Option<i64> {
    let Attr::Dialect(dialect) = func.attr(op) else { return None };
    match &dialect.attributes[..] {
        [(key, Literal::Int(limit))] if key.as_str() == "limit" => Some(*limit),
        _ => None,
    }
}

impl OpDefinition for Cap {
    fn name(&self) -> &str {
        "my.cap"
    }

    fn verify(&self, func: &Function, op: Op) -> Result<(), String> {
        match (func.operands(op), func.results(op), limit(func, op)) {
            (&[x], &[capped], Some(_)) if func.ty(x).is_int() && func.ty(x) == func.ty(capped) => Ok(()),
            _ => Err("it takes an integer and a limit, and gives an integer of that type".into()),
        }
    }

    fn effects(&self) -> Effects {
        Effects::NONE
    }

    fn fold(&self, func: &Function, op: Op) -> Option<Folded> {
        (func.as_int(func.operand(op, 0))? <= limit(func, op)?).then(|| Folded::Value(func.operand(op, 0)))
    }

    fn lower(&self, builder: &mut Builder<'_>, op: Op) -> Vec<Value> {
        let x = builder.func.operand(op, 0);
        let limit = builder.int(builder.func.ty(x), limit(builder.func, op).unwrap());
        let is_over = builder.icmp(IntPredicate::Sgt, x, limit);
        let choice = builder.if_else(is_over, |_| vec![limit], |_| vec![x]);
        builder.func.results(choice).to_vec()
    }
}

const TEXT: &str = "func @f(%x: i32) -> i32 {
  %small = my.cap 3 : i32 -> i32 {limit = 10}
  %capped = my.cap %x -> i32 {limit = 10}
  %sum = add %small, %capped
  return %sum
}
";

fn parse(text: &str) -> Result<Module, Diagnostic> {
    let mut dialects = Dialects::default();
    dialects.register(Arc::new(Cap));
    hopt_ir::text::parse_with("my.hir", text, &dialects)
}

fn results(module: &Module) -> [Option<u128>; 2] {
    [7, 70].map(|x| Interpreter::new(module).call("f", &[x]).unwrap().scalar())
}

#[test]
fn it_prints_as_it_was_written() {
    assert_eq!(parse(TEXT).unwrap().functions["f"].to_string(), TEXT);
}

#[test]
fn it_is_unknown_unless_registered() {
    let error = hopt_ir::text::parse("my.hir", TEXT).unwrap_err();
    assert_eq!(error.to_string(), "my.hir:2:12: unknown operation `my.cap`; no registered dialect defines it");
}

#[test]
fn its_verifier_is_asked() {
    let error = parse(&TEXT.replace("%x -> i32 {limit = 10}", "%x -> i32")).unwrap_err();
    assert!(error.to_string().starts_with("my.hir:3:3: `my.cap` is invalid: it takes an integer"), "{error}");
}

#[test]
fn it_means_the_same_once_lowered() {
    let mut module = parse(TEXT).unwrap();
    assert_eq!(results(&module), [Some(10), Some(13)]);
    Pipeline::parse("lower-regions").unwrap().run(&mut module, &Settings::default()).unwrap();
    let lowered = hopt_ir::text::parse("lowered.hir", &module.to_string()).unwrap();
    assert!(!lowered.functions["f"].has_regions());
    assert_eq!(results(&lowered), [Some(10), Some(13)]);
    assert_eq!(module.functions["f"].to_string().matches("icmp").count(), 1, "the first `my.cap` folds");
}

#[test]
fn a_registry_brings_it_to_test_cases() {
    let (case, registry) = (format!("// passes: lower-regions\n{TEXT}"), hopt::Registry::new().with_op(Arc::new(Cap)));
    assert!(hopt::testing::run_case("my.hir", &case, &registry).unwrap().contains("icmp sgt %x, 10"));
}
