//! Files as people save them read like clean ones, in every tool.

use crate::sandbox::{HOPT, HRUN, REDUCE, Sandbox};

const HCC: &str = env!("CARGO_BIN_EXE_hcc");
const HPROF: &str = env!("CARGO_BIN_EXE_hprof");

const HIR: &str = "// Größe
func @größe() -> i32 {
  %結果 = add 40 : i32, 2
  return %結果
}
func @main() -> i32 {
  %x = call @größe()
  return %x
}
";
const LLVM: &str = r#"; Größe
%pair = type { i32, i32 }
@"gr\C3\B6\C3\9Fe" = global %pair { i32 42, i32 0 }
define i32 @main() #0 {
  %"結果" = load i32, ptr @"größe"
  ret i32 %"結果"
}
attributes #0 = { noinline }
"#;
const TUNING: &str = "# Größe\nhopt-tuning 1\nskip simplify\nparam unroll-factor=3\n";

/// Every departure at once, with each kind of line end.
fn untidy(clean: &str) -> [String; 2] {
    ["\t \r\n", " \r"].map(|end| format!("\u{feff}{}", clean.trim_end().replace(' ', "\t").replace('\n', end)))
}

#[test]
fn modules_read_alike_in_every_tool() {
    for (name, clean, language) in [("données à.hir", HIR, "hir"), ("données à.ll", LLVM, "ir")] {
        let results = |text: &str| {
            let sandbox = Sandbox::with(name, text);
            assert_eq!(sandbox.run(HRUN, &[name]).status, 42, "{text:?}");
            let mut results = vec![
                sandbox.run(HOPT, &[name]).success(),
                sandbox.run(HCC, &["-S", "-o", "-", name]).success(),
                sandbox.feed(name, HCC, &["-S", "-o", "-", "-x", language, "-"]).success(),
                sandbox.run(REDUCE, &[name, "--grep", "main", "--", "cat"]).success(),
            ];
            results.extend((language == "hir").then(|| sandbox.feed(name, HOPT, &[]).success()));
            sandbox.run(HPROF, &["trace", "-o", "résultat.hprof", name]).success();
            results.push(
                sandbox
                    .run(HPROF, &["show", "résultat.hprof"])
                    .success()
                    .replace(sandbox.path("").to_str().unwrap(), ""),
            );
            results
        };
        let expected = results(clean);
        assert!(expected[0].contains("@größe") && expected[0].contains("%結果"), "{}", expected[0]);
        untidy(clean).iter().for_each(|text| assert_eq!(results(text), expected, "{text:?}"));
    }
}

#[test]
fn tuning_and_response_files_read_alike() {
    let sandbox = Sandbox::with("a.hir", HIR);
    let results = |tuning: &str, arguments: &str| {
        sandbox.write("réglage", tuning);
        sandbox.write("arguments", arguments);
        let optimized = sandbox.run(HOPT, &["a.hir", "--passes=simplify", "--tuning=réglage"]).success();
        (optimized, sandbox.run(HCC, &["@arguments"]).success())
    };
    let arguments = "a.hir -O2\n-S -o - -ftuning=réglage\n";
    let expected = results(TUNING, arguments);
    assert!(expected.0.contains("add 40"), "{}", expected.0);
    for (tuning, arguments) in untidy(TUNING).iter().zip(untidy(arguments)) {
        assert_eq!(results(tuning, &arguments), expected);
    }
}

#[test]
fn errors_have_the_line_and_column_that_an_editor_shows() {
    for text in untidy(&HIR.replace("add 40", "add %größe")) {
        let sandbox = Sandbox::with("é.hir", text);
        sandbox.run(HOPT, &["é.hir"]).failure(1, &["é.hir:3:13: error: the value `%größe` is not defined", "%結果"]);
    }
}

#[test]
fn utf16_is_named_as_the_cause() {
    let sandbox = Sandbox::with("good.hir", HIR);
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        for mark in ["\u{feff}", ""] {
            for (name, text) in [("a.hir", HIR), ("a.ll", LLVM), ("tuning", TUNING), ("arguments", "-c good.hir")] {
                sandbox.write(name, format!("{mark}{text}").encode_utf16().flat_map(encode).collect::<Vec<_>>());
            }
            for ran in [
                sandbox.feed("a.hir", HOPT, &[]),
                sandbox.run(HRUN, &["a.ll"]),
                sandbox.run(HCC, &["-c", "a.ll"]),
                sandbox.run(HCC, &["@arguments"]),
                sandbox.run(HOPT, &["good.hir", "--tuning=tuning"]),
            ] {
                ran.failure(1, &[":1:1: error: this text is in UTF-16; save it as UTF-8"]);
            }
        }
    }
}
