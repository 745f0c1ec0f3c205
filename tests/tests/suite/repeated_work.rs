//! What keeps compile time down must not change what is compiled.

use hopt_ir::{Function, Loc, Module, Opcode};
use hopt_passes::{Context, PASSES, Pass, Pipeline, Remark, RemarkKind, Settings};

/// The loop has no preheader, and its sum leaves it without a phi.
const LOOP: &str = "
func @sum(%p: ptr, %q: ptr, %n: i64, %c: i1) -> i64 {
^entry:
  br %c, ^head, ^out
^head:
  %i = phi i64 [^entry: 0], [^head: %next]
  %x = load i64, %q
  store %i, %p
  %next = add %i, %x
  %more = icmp ult %next, %n
  br %more, ^head, ^done
^done:
  return %next
^out:
  return 0
}";

fn announce(func: &mut Function, cx: &mut Context<'_>) {
    cx.applied(func, Loc::UNKNOWN, "it ran");
}

fn forget_q(func: &mut Function, _: &mut Context<'_>) {
    func.replace_uses(func.params()[1], func.params()[0]);
}

fn run(passes: &str) -> (Module, Vec<Remark>) {
    let own = [Pass::function("announce", announce, "").cleanup(), Pass::function("forget-q", forget_q, "")];
    let mut module = hopt_ir::text::parse("loop.hir", LOOP).unwrap();
    let mut settings = Settings::default();
    (settings.remarks, settings.verify_each) = (true, true);
    let report = Pipeline::parse_with(passes, &[PASSES, &own].concat()).unwrap().run(&mut module, &settings).unwrap();
    (module, report.remarks)
}

fn remarks_of(pass: &str, kind: RemarkKind, passes: &str) -> usize {
    run(passes).1.iter().filter(|remark| remark.pass == pass && remark.kind == kind).count()
}

#[test]
fn a_clean_up_runs_again_only_after_a_real_change() {
    assert_eq!(remarks_of("announce", RemarkKind::Applied, "announce,iv-canon,announce"), 1);
    assert_eq!(remarks_of("announce", RemarkKind::Applied, "announce,iv-canon,forget-q,announce"), 2);
}

#[test]
fn the_form_of_loops_is_undone_after_the_last_loop_pass() {
    assert_eq!(run("simplify-cfg,iv-canon,simplify-cfg").0.to_string(), run("simplify-cfg").0.to_string());
}

#[test]
fn a_declined_loop_is_looked_at_again_once_it_has_changed() {
    let once = remarks_of("licm", RemarkKind::Declined, "licm");
    assert!(once > 0);
    assert_eq!(remarks_of("licm", RemarkKind::Declined, "licm,simplify-cfg,licm"), once);
    let (module, _) = run("licm,forget-q,licm");
    let func = &module.functions["sum"];
    let header = func.blocks().find(|&block| func.successors(block).any(|next| next == block)).unwrap();
    assert!(func.ops(header).all(|op| func.opcode(op) != Opcode::Load), "{module}");
}

#[test]
fn compaction_keeps_the_text() {
    let mut module = hopt_ir::text::parse("sample.hir", include_str!("../../../ir/src/text/version-1.hir")).unwrap();
    for is_lowered in [false, true] {
        for func in module.functions.values_mut() {
            let had_regions = is_lowered && hopt_ir::lower::lower_regions(func);
            let (text, capacity) = (func.to_string(), func.op_capacity());
            func.compact();
            assert_eq!(func.to_string(), text);
            assert_eq!((func.op_capacity(), func.block_capacity()), (func.all_ops().len(), func.all_blocks().len()));
            assert!(!had_regions || func.op_capacity() < capacity);
        }
        hopt_ir::verify(&module).unwrap();
    }
}
