//! The language, and that the page shows this crate as it is.

use hopt::ir::text::parse_with;
use hopt_tutorial::{Engine, dialects, lower, parse};
use std::process::Command;

const PAGE: &str = include_str!("../../../docs/tutorial.md");
const BRIGHTNESS: &str = include_str!("../src/brightness.rows");

/// What `body` prints and leaves in the array `a`, which must be the same before and after recompiling.
fn run(body: &str, a: &[i32]) -> (Vec<i32>, Vec<i32>) {
    let mut engine = Engine::new(&parse("test.rows", &format!("kernel test(n, a) {{ {body} }}")).unwrap()).unwrap();
    let run = |engine: &Engine| {
        let mut a = a.to_vec();
        // SAFETY: these kernels stay below `n`.
        (unsafe { engine.run(a.len(), [&mut a, &mut [], &mut [], &mut []]) }.unwrap(), a)
    };
    let counted = run(&engine);
    engine.recompile().unwrap();
    assert_eq!(run(&engine), counted);
    counted
}

#[test]
fn expressions_are_printed_by_the_host() {
    let body = "print 1 + 2 * 3 - 4 - (1 - 2); print n < 3; print 1 < n; print max(a[0], a[1]); print 2147483647 + n;";
    assert_eq!(run(body, &[-5, 4, 0]).0, [4, 0, 1, 4, i32::MIN + 2]);
}

#[test]
fn variables_live_through_loops_and_conditions() {
    let body = "let s = 0; for i in 0 .. n { if 0 < a[i] { s = s + a[i]; let s = 100; s = 0; } a[i] = s; } print s;";
    assert_eq!(run(body, &[3, -1, 4, 0, 5]), (vec![12], vec![3, 3, 7, 7, 12]));
}

#[test]
fn clamp_lowers_and_folds() {
    assert_eq!(run("for i in 0 .. n { a[i] = clamp(a[i], 0, 9); }", &[-1, 0, 5, 9, 10]).1, [0, 0, 5, 9, 9]);
    assert_eq!(run("print clamp(a[0], 7, 2); print clamp(a[0], a[1], a[2]);", &[5, 7, 2]).0, [2, 2]);
}

#[test]
fn the_ir_reads_back_with_the_dialect() {
    let text = lower(&parse("brightness.rows", BRIGHTNESS).unwrap()).unwrap().to_string();
    assert!(text.contains("rows.clamp") && text.contains("for %k") && !text.contains("phi"), "{text}");
    assert_eq!(parse_with("brightness.hir", &text, &dialects()).unwrap().to_string(), text);
    let unary = "func @f(%x: i32) -> i32 {\n  %y = rows.clamp %x -> i32\n  return %y\n}";
    assert!(parse_with("f.hir", unary, &dialects()).unwrap_err().message.contains("three integers"));
}

#[test]
fn errors_have_places() {
    let error = |text: &str| parse("k", text).and_then(|kernel| lower(&kernel)).unwrap_err().to_string();
    for (text, expected) in [
        ("", "k:1:1: expected `kernel`, found the end of the text"),
        ("kernel f(n) {", "k:1:14: expected a name, found the end of the text"),
        ("kernel f(n) {} é", "k:1:16: expected the end of the text, found `é`"),
        ("kernel print(n) {}", "k:1:8: expected a name, found `print`"),
        ("kernel f(n, a, b, c, d, e) {}", "k:1:25: `e` is one array too many; a kernel has up to four"),
        ("kernel f(n) { # note\r\n\tprint x; }", "k:2:8: `x` is not defined"),
        ("kernel f(n) { for i in 0 .. n {} print i; }", "k:1:40: `i` is not defined"),
        ("kernel f(n) { n = 1; }", "k:1:15: `n` is not a variable"),
        ("kernel f(n) { n[0] = 1; }", "k:1:15: `n` is not an array"),
        ("kernel f(n, a) { print a; }", "k:1:24: `a` is an array, and needs a subscript"),
        ("kernel f(n) { print 2147483648; }", "k:1:21: expected a name or a number of 32 bits, found `2147483648`"),
    ] {
        assert_eq!(error(text), expected);
    }
    for endless in
        ["print ".to_owned() + &"(".repeat(9999), "print ".to_owned() + &"1+".repeat(9999), "if 1 {".repeat(9999)]
    {
        assert!(error(&format!("kernel f(n) {{ {endless}")).contains("less deeply nested"));
    }
}

/// The page's code blocks in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGE.split("\n```").skip(1).step_by(2);
    let blocks: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect();
    assert!(!blocks.is_empty(), "the page has no {language}");
    blocks
}

fn unindented(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_page_quotes_the_sources() {
    let sources = [
        include_str!("../src/dialect.rs"),
        include_str!("../src/engine.rs"),
        include_str!("../src/lower.rs"),
        include_str!("../src/main.rs"),
        BRIGHTNESS,
    ];
    let sources = unindented(&sources.concat());
    for block in [blocks("rust"), blocks("rows")].concat() {
        assert!(sources.contains(&unindented(block)), "this is not in the sources:\n{block}");
    }
}

#[test]
fn the_program_prints_what_the_page_shows() {
    let output = Command::new(env!("CARGO_BIN_EXE_hopt-tutorial")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = unindented(&String::from_utf8(output.stdout).unwrap());
    // The page leaves out times, and what depends on the processor.
    for part in blocks("text").into_iter().flat_map(|block| block.split('…')) {
        assert!(printed.contains(unindented(part).trim()), "this is not printed:\n{part}\n\n{printed}");
    }
}
