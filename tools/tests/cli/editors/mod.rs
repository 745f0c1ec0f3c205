//! What is in `editors/`, and `hopt lsp`, under a real editor and a real TextMate engine.

use crate::sandbox::{HOPT, Sandbox};
use hopt_ir::Opcode;
use std::collections::BTreeSet;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/editors");

const BEFORE: &str = r#"func @sum(%a: ptr,%n: i64)->i32 {
%s = for %i = 0 to %n carry(%acc = 0 : i32) {
%größe = ptradd %a, %i, 4   // Four bytes each.
      %x = load i32, %größe
%"é😀"=add %acc, %oops
yield %"é😀"
} {trips = hist<1: 410,4: 590>}
return %s
}
"#;
const AFTER: &str = r#"func @sum(%a: ptr, %n: i64) -> i32 {
  %s = for %i = 0 to %n carry(%acc = 0 : i32) {
    %p = ptradd %a, %i, 4   // Four bytes each.
    %x = load i32, %p
    %"é😀" = add %acc, %x
    yield %"é😀"
  } {trips = hist<1: 410, 4: 590>}
  return %s
}
"#;

#[test]
fn neovim_edits_a_file_with_the_server() {
    let sandbox = Sandbox::with("à b.hir", BEFORE.replace('\n', "\r\n"));
    let args = ["--headless", "--clean", "-n", "--cmd", "lua vim.opt.runtimepath:append(vim.env.PLUGIN)", "à b.hir"];
    let mut neovim = sandbox.command("nvim", &args);
    neovim.args(["-c", "lua dofile(vim.env.SESSION)", "-c", "cquit"]);
    neovim.env("PLUGIN", format!("{ROOT}/editors/neovim")).env("SESSION", format!("{HERE}/session.lua"));
    neovim.env("PATH", format!("{}:{}", Path::new(HOPT).parent().unwrap().display(), std::env::var("PATH").unwrap()));
    for directory in ["XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"] {
        neovim.env(directory, sandbox.path("neovim"));
    }
    let output = neovim.output().expect("tests/run installs Neovim");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(sandbox.read("à b.hir"), AFTER.replace('\n', "\r\n"));
}

#[test]
fn a_client_that_does_not_speak_the_protocol_is_told() {
    let sandbox = Sandbox::with("input", "func @f()\n");
    sandbox.feed("input", HOPT, &["lsp", "--stdio"]).failure(1, &["hopt: error:", "Content-Length"]);
}

/// The pieces of `text`, each after its scope. The grammar is found as an editor finds it.
fn scopes(text: &str) -> BTreeSet<String> {
    let read = |file: &str| -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(format!("{ROOT}/editors/vscode/{file}")).unwrap()).unwrap()
    };
    let offered = &read("package.json")["contributes"];
    assert_eq!(read(offered["languages"][0]["configuration"].as_str().unwrap())["comments"]["lineComment"], "//");
    let grammar = format!("{ROOT}/editors/vscode/{}", offered["grammars"][0]["path"].as_str().unwrap());
    let (python, script) = (format!("{ROOT}/target/python/bin/python"), format!("{HERE}/scopes.py"));
    Sandbox::with("a.hir", text).run(&python, &[&script, &grammar, "a.hir"]).success().lines().map(Into::into).collect()
}

#[test]
fn the_textmate_grammar_colours_all_of_the_language() {
    let samples = ["version-1.hir", "version-1-words.hir"].map(|name| format!("{ROOT}/ir/src/text/{name}"));
    let extra = "func @\"a // b\"() {\n^x: %größe, %y = my.op \"\\q\"\n  if true { yield }\n}\n";
    let found = scopes(&(samples.map(|path| std::fs::read_to_string(path).unwrap()).concat() + extra));
    let has = |scope: &str, piece: &str| found.contains(&format!("{scope}.hir {piece}"));
    let within =
        |scope: &'static str| found.iter().filter_map(move |line| line.strip_prefix(scope)?.strip_prefix(".hir "));

    let mut bare = within("source").flat_map(str::chars);
    assert_eq!(bare.find(|&c| !" ,:;()[]{}<>".contains(c)), None, "only punctuation may go without a scope");
    let operations: BTreeSet<&str> = within("keyword.other.operation").chain(within("keyword.control")).collect();
    let opcodes = Opcode::ALL.iter().filter(|&&opcode| opcode != Opcode::Dialect).map(|opcode| opcode.name());
    assert_eq!(operations, opcodes.chain(["my.op", "else", "do", "to", "step", "carry"]).collect());
    for (scope, pieces) in [
        ("storage.type", &["hir", "func", "global", "asm"][..]),
        ("storage.modifier", &["nsw", "slt", "internal", "seq_cst", "byval"]),
        ("support.type", &["i32", "ptr", "f80"]),
        ("support.function", &["hist", "loc", "zeros"]),
        ("variable.other", &["%i.next", "%größe", "%y"]),
        ("entity.name.label", &["^head", "^x"]),
        ("entity.name.function", &["@printf", "@\"a // b\""]),
        ("entity.other.attribute-name", &["trips", "nounroll", "weights", "cold"]),
        ("constant.numeric", &["-2", "1e10", "0.5", "127"]),
        ("constant.language", &["null", "-inf", "poison"]),
        ("constant.character.escape", &["\\n"]),
        ("invalid.illegal.escape", &["\\q"]),
        ("comment.line.double-slash", &["// A CFG. The first block is `^entry` unless it has a label."]),
    ] {
        pieces.iter().for_each(|piece| assert!(has(scope, piece), "`{piece}` is not {scope}"));
    }
}
