//! What a pass of another crate is given, and how its test cases fail.

use hopt::testing::run_case;
use hopt::{ErrorKind, Registry};
use hopt_ir::{Function, Opcode};
use hopt_passes::{Context, Pass};

/// Lists whether the first store may touch what each load reads.
fn aliases(func: &mut Function, cx: &mut Context<'_>) {
    let all = |opcode| func.all_ops().into_iter().filter(|&op| func.opcode(op) == opcode).collect::<Vec<_>>();
    let answers: Vec<bool> =
        all(Opcode::Load).iter().map(|&load| cx.may_alias(func, all(Opcode::Store)[0], load)).collect();
    cx.list(func, format_args!("{answers:?}"));
}

fn miscompile(func: &mut Function, _: &mut Context<'_>) {
    let seven = func.int(func.ty(func.operand(func.terminator(func.entry()), 0)), 7);
    func.set_operand(func.terminator(func.entry()), 0, seven);
}

fn registry() -> Registry {
    let passes = [
        Pass::function("aliases", aliases, ""),
        Pass::function("miscompile", miscompile, ""),
        Pass::function("needy", |_, _| {}, "").after("inline"),
        Pass::function("dce", |_, _| panic!("not the built-in one"), ""),
    ];
    passes.into_iter().fold(Registry::new(), Registry::with_pass)
}

#[test]
fn accesses_alias_across_iterations() {
    let case = "// passes: aliases
global @a size(400) = zero
global @b size(400) = zero
func @f(%p: ptr) {
  for %i = 0 : i64 to 99 {
    %here = ptradd inbounds @a, %i, 4
    %ahead = ptradd inbounds %here, 4
    %other = ptradd inbounds @b, %i, 4
    store 1 : i32, %here
    %x = load i32, %ahead
    %y = load i32, %other
    %z = load i32, %p
  }
  return
}";
    let result = run_case("a.hir", case, &registry()).unwrap();
    assert!(result.starts_with("[true, false, true]\n"), "{result}");
}

#[test]
fn a_case_says_why_it_fails() {
    for (header, kind, expected) in [
        ("", ErrorKind::Input, "a.hir:1:1: error: the first line must be"),
        ("// passes: nothing", ErrorKind::Input, "unknown pass `nothing`"),
        ("// passes: gvn\n// march: z80", ErrorKind::Input, "a.hir:2:1: error: unknown level `z80`"),
        ("// passes: miscompile", ErrorKind::Internal, r#"were (0, ""), and have become (7, "")"#),
        ("// passes: needy", ErrorKind::Internal, "its prerequisites include a pass over the module"),
        ("// passes: dce", ErrorKind::Internal, "pass `dce` crashed on @main: not the built-in one"),
    ] {
        let case = format!("{header}\nfunc @main() -> i32 {{\n  return 0\n}}\n");
        let error = run_case("a.hir", &case, &registry()).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(expected), "{header}: {error}");
    }
}
