//! Whole sessions, in memory. In the texts, `¦` marks the cursor and `«»` what is expected.

use super::server::Server;
use super::transport::Transport;
use hopt_ir::dialect::Dialects;
use lsp_types::{Position, Range, TextEdit};
use serde_json::{Value, json};

const URI: &str = "file:///a%20b/%C3%A9.hir";
const SAMPLE: &str = include_str!("version-1.hir");

fn framed(body: impl ToString) -> String {
    let body = body.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

fn request(method: &str, params: Value) -> String {
    framed(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
}

fn notification(method: &str, params: Value) -> String {
    framed(json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

fn converse(input: &str) -> (std::io::Result<bool>, Vec<Value>) {
    let mut output = Vec::new();
    let ending = Server::new(&Dialects::default()).run(&mut Transport::new(input.as_bytes(), &mut output));
    let output = String::from_utf8(output).unwrap();
    let bodies = output.split("Content-Length: ").skip(1).map(|message| message.split_once("\r\n\r\n").unwrap().1);
    (ending, bodies.map(|body| serde_json::from_str(body).unwrap()).collect())
}

/// What the server sends after `text` has been opened, starting with its diagnostics.
fn session(text: &str, messages: &str) -> Vec<Value> {
    let opened = json!({"textDocument": {"uri": URI, "languageId": "hir", "version": 1, "text": text}});
    let start = request("initialize", json!({"capabilities": {}})) + &notification("textDocument/didOpen", opened);
    converse(&(start + messages)).1.split_off(1)
}

fn plain(marked: &str) -> String {
    marked.replace(['¦', '«', '»'], "")
}

/// The position just after `marked`. This counts apart from the server.
fn end_of(marked: &str) -> Position {
    let text = plain(marked).replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).collect();
    Position::new(lines.len() as u32 - 1, lines[lines.len() - 1].encode_utf16().count() as u32)
}

fn marked_ranges(marked: &str) -> Vec<Value> {
    let places = |mark| marked.match_indices(mark).map(|(offset, _)| end_of(&marked[..offset]));
    places('«').zip(places('»')).map(|(start, end)| json!(Range::new(start, end))).collect()
}

fn ranges(list: &Value) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item["range"].clone()).collect()
}

/// Serves for every method.
fn question(method: &str, position: Position, new_name: &str) -> String {
    let params = json!({
        "textDocument": {"uri": URI},
        "position": position,
        "context": {"includeDeclaration": true},
        "options": {"tabSize": 8, "insertSpaces": false},
        "newName": new_name,
    });
    request(&format!("textDocument/{method}"), params)
}

fn ask(method: &str, marked: &str, new_name: &str) -> Value {
    let cursor = end_of(marked.split('¦').next().unwrap());
    session(&plain(marked), &question(method, cursor, new_name)).remove(1)
}

fn apply(text: &str, edits: &Value) -> String {
    let (lines, mut text) = (super::lines::Lines::new(text.into()), text.to_owned());
    for edit in serde_json::from_value::<Vec<TextEdit>>(edits.clone()).unwrap().iter().rev() {
        text.replace_range(lines.offset(edit.range.start)..lines.offset(edit.range.end), &edit.new_text);
    }
    text
}

fn formatted(text: &str) -> String {
    apply(text, &ask("formatting", text, "")["result"])
}

#[test]
fn each_function_gets_its_first_error_at_the_right_place() {
    for (marked, words) in [
        ("func @f(%a: i32) {\n  %\"😀é\" = add %a, «%größe»\n  return\n}", &["not defined"][..]),
        ("\u{feff}func @f(«i0»)", &["unknown type"]),
        (
            "func @f() {\r\n  «retrun»\r\n}\rfunc @g() {\r  «%x = fadd 1 : i8, 1» // no\r  return\r}",
            &["retrun", "fadd"],
        ),
        ("func @f(%a: i8) {\n  %x = add %a, «-200»\n  return\n}", &["not a value"]),
        ("func @f(%a: i8) {\n  «%a» = add %a, 1\n  return\n}", &["twice"]),
        ("func @f(%a: i8) {\n  %x = add %a,\n  «}»", &["expected"]),
        ("func @f() {\n  call @g()\n  return\n}\nglobal @v =«»", &["the end of the text"]),
        ("alias «@a» = @missing", &["@missing"]),
        (SAMPLE, &[]),
    ] {
        let found = &session(&plain(marked), "")[0]["params"]["diagnostics"];
        assert_eq!(ranges(found), marked_ranges(marked), "{marked}\n{found}");
        for (diagnostic, word) in found.as_array().unwrap().iter().zip(words) {
            assert!(diagnostic["message"].as_str().unwrap().contains(word), "{diagnostic}");
        }
    }
}

/// The first mark is the definition, unless the text says that it is the last.
#[test]
fn names_resolve_by_the_rules_of_the_parser() {
    for marked in [
        "func @f(«%a»: i32) {\n  %\"😀\" = add «%¦a», «%\"\\x61\"» // %a\n}\nfunc @g(%a: i32) {\n  return %a\n}",
        "func @f() {\n  for %i = 0 to 9 { use %i }\n  for «%i» = 0 to 9 {\n    if true { use «%i¦» }\n  }\n}",
        "func @f(«%n»: i64) {\n  for %n = 0 to «¦%n» carry(%s = «%n») { yield %n }\n}",
        "func @f() {\n  while carry(%v = 1) { condition true, %v } do(«%v») { yield «%¦v» } {nounroll}\n}",
        "func @f() {\n  %a, «%b» = if true { yield 1, 2 }\n  else { yield 3, 4 }\n  return %a,\n    «¦%b»\n}",
        "func @f() {\n  br true, «¦^b»,\n «^b» {weights = [1, 2]}\n  if true { ^b: yield }\n«^b» {unroll}: // last\n}",
        "func @f() «{»\n  jump ^b\n^b:\n  %x = phi i32 [«^en¦try»: 0]\n}",
        "global @t = «@g»+8, \"@g\"\nfunc @f() {\n  call «@¦g»()\n}\nfunc «@g»() // last",
        // With errors.
        "func @f() {\n  «¦%x» = add (1,\n}\n  ?",
        "func @f() {\n  %y = add 1,\n  «%x» = frob \"open\n  call @f(«%x»\n  return «%¦x»\nfunc @g() {\n  return %x\n}",
    ] {
        let expected = marked_ranges(marked);
        let definition = if marked.contains("// last") { expected.last() } else { expected.first() };
        assert_eq!(ask("definition", marked, "")["result"], json!({"uri": URI, "range": definition}), "{marked}");
        let written = &expected[usize::from(marked.contains("«{»"))..];
        for method in ["references", "documentHighlight"] {
            assert_eq!(ranges(&ask(method, marked, "")["result"]), written, "{marked}");
        }
    }
    assert_eq!(ask("definition", "func @f() {\n  if true { %x = scope }\n  return %¦x\n}", "")["result"], Value::Null);
}

#[test]
fn renaming_quotes_and_refuses_a_name_in_use() {
    let marked = "func @f(%¦a: i32, %b: i32) { return %a }\nfunc @g(%a: i32, %c: i32)";
    for (name, spelling) in [("c", "%c"), ("%größe", "%größe"), ("x \"y", "%\"x \\\"y\"")] {
        let edits = &ask("rename", marked, name)["result"]["changes"][URI];
        assert_eq!(apply(&plain(marked), edits), plain(marked).replacen("%a", spelling, 2));
    }
    assert_eq!(ask("rename", marked, "b")["error"]["message"], "`%b` is in use");
    assert_eq!(ask("rename", marked, "\"")["error"]["message"], "`\"` is not a name");
}

#[test]
fn symbols_span_their_bodies() {
    let marked = "hir 1\n«global @v = i8 1,\n  i8 2»\nconstructor @f\n«func @f() {\n^a:\n  return\n}»\nasm \"nop\"";
    let found = ask("documentSymbol", marked, "")["result"].clone();
    let expected = marked_ranges(marked);
    let symbol = |name, kind, range| json!({"name": name, "kind": kind, "location": {"uri": URI, "range": range}});
    assert_eq!(found, json!([symbol("@v", 13, &expected[0]), symbol("@f", 12, &expected[1])]));
}

#[test]
fn hovering_tells_types_evolutions_and_histograms() {
    let histogram = "trips hist<1: 410, 4: 580, 64..127: 10; mod 4 [583, 412, 3, 2]>";
    let broken = format!("{SAMPLE}func @broken() {{\n  frob\n}}\n");
    for (place, words) in [
        ("load i32, ¦%p\n", &["%p: ptr", "SCEV {%a, +, 4} in for %i", "count smax(", histogram, "58.0% ####"][..]),
        ("¦%s = for", &["%s: i32", histogram]),
        ("¦for %i", &["for %i\n", histogram]),
        ("¦while", &["while %v: count", "no histogram"]),
        ("do(¦%w)", &["%w: i32"]),
        ("^body: ¦%i.next", &["%i.next: i64", "SCEV {1, +, 1} in loop ^head", "hist<0: 5, 3: ~20, 16..: 1>"]),
        ("jump ¦^head", &["^head\n", "times for each call", "loop ^head: count"]),
        ("[¦^entry", &["^entry\n\nruns about 1.00 times"]),
        ("call ¦@printf", &["func @printf(ptr nocapture readonly, ...) -> i32"]),
    ] {
        let answer = ask("hover", &broken.replacen(&plain(place), place, 1), "");
        let text = answer["result"]["contents"]["value"].as_str().unwrap_or_else(|| panic!("{place}: {answer}"));
        words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in:\n{text}"));
    }
    let reused =
        "func @f() {\n  if true { %x = add 1 : i8, 1 } else { %x = add 1 : i16, 1 }\n  %x = scope\n  return\n}";
    let second = ask("hover", &reused.replace("else { ", "else { ¦"), "");
    assert_eq!(second["result"]["contents"], json!({"kind": "plaintext", "value": "%x: i16"}));
}

#[test]
fn formatting_keeps_comments_names_and_line_ends() {
    let untidy = "\n\n  // About @f.  \nglobal @v=\ni8 [ 1,2 ] ,@v+1\n\n\n\nfunc @f( %0 :i64,\n%\"a  b\":ptr\n    )->i64{\t// Why.
\t%0.r=for  %i=0 to %0 carry(%s=0:i64){yield %s}{ trips=hist< 1 :2 ;mod 1 [2] > }    // Far.
jump ^b
      // Above the label.
   ^b{unroll} :
return   %0.r
// Last.
    }";
    let tidy = "// About @f.\nglobal @v =\n  i8 [1, 2], @v+1\n\nfunc @f(%0: i64,\n  %\"a  b\": ptr\n) -> i64 { // Why.
  %0.r = for %i = 0 to %0 carry(%s = 0 : i64) { yield %s } {trips = hist<1: 2; mod 1 [2]>}    // Far.
  jump ^b
// Above the label.
^b {unroll}:
  return %0.r
  // Last.
}
";
    assert_eq!(formatted(untidy), tidy);
    assert_eq!(formatted(&untidy.replace('\n', "\r\n")), tidy.replace('\n', "\r\n"));
    assert_eq!([formatted(""), formatted(" \n"), formatted("// Only.")], ["", "", "// Only.\n"]);
    assert_eq!(ask("formatting", "func @f() {\nif true {\nreturn\n}\n", "")["result"], Value::Null);
}

/// On the inputs of the file tests, the tolerant reader agrees with the parser and the formatter with the printer.
#[test]
fn real_files_resolve_and_format() {
    let passes = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/passes")).unwrap();
    let files =
        passes.flat_map(|pass| pass.unwrap().path().read_dir().into_iter().flatten()).map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "hir"));
    let texts = files.map(|file| std::fs::read_to_string(file).unwrap()).chain([SAMPLE.to_owned()]);
    let print = |text: &str| hopt_ir::text::parse("t", text).map(|module| module.to_string());
    let (dialects, mut checked) = (Dialects::default(), 0);
    for (printed, text) in texts.filter_map(|text| Some((print(&text).ok()?, text))) {
        assert_eq!(formatted(&printed.replace("\n  ", "\n")), printed);
        assert_eq!(print(&formatted(&text)), Ok(printed));
        let document = super::document::Document::new(URI.parse().unwrap(), 1, text, &dialects);
        let outline = document.outline();
        for (index, token) in outline.tokens.iter().enumerate() {
            let is_local = matches!(token.kind, super::tokens::Kind::Name('%' | '^'));
            assert!(!is_local || outline.definitions[index].is_some(), "{token:?} in\n{}", document.text());
        }
        checked += 1;
    }
    assert!(checked > 100);
}

#[test]
fn edits_apply_in_order_and_closing_clears_the_errors() {
    let edit = |[line, from, to]: [u32; 3], text| json!({"range": Range::new(Position::new(line, from), Position::new(line, to)), "text": text});
    let change = |version, changes| {
        let params = json!({"textDocument": {"uri": URI, "version": version}, "contentChanges": changes});
        notification("textDocument/didChange", params) + &notification("$/unknown", Value::Null)
    };
    let messages = [
        change(2, json!([edit([0, 11, 12], ")\n"), edit([1, 0, 999], "func @g()"), edit([99, 0, 0], "\n")])),
        change(3, json!([{"text": "?"}])),
        notification("textDocument/didClose", json!({"textDocument": {"uri": URI}})),
    ];
    let sent = session("func @\"😀\"(?) ?", &messages.concat());
    let summary = |sent: &Value| (sent["params"]["version"].as_i64(), ranges(&sent["params"]["diagnostics"]).len());
    assert_eq!(sent.iter().map(summary).collect::<Vec<_>>(), [(Some(1), 1), (Some(2), 0), (Some(3), 1), (None, 0)]);
}

#[test]
fn malformed_messages_get_errors_and_the_session_goes_on() {
    let hover = question("hover", Position::new(0, 0), "");
    let exchanges = [
        (hover.clone(), json!(-32002)),
        (request("initialize", json!([])), Value::Null),
        (request("initialize", json!({})), json!(-32600)),
        (framed("{\"id\": 1,"), json!(-32700)),
        (framed("[".repeat(100_000)), json!(-32700)),
        (framed("[]"), json!(-32600)),
        (framed(json!({"id": 7, "method": 8})), json!(-32600)),
        (framed(json!({"id": 1.5, "method": "shutdown"})), json!(-32600)),
        (request("textDocument/frob", Value::Null), json!(-32601)),
        (request("textDocument/hover", json!({"position": {"line": -1}})), json!(-32602)),
        (hover.clone(), json!(-32602)),
        (notification("textDocument/didOpen", json!({"textDocument": 1})), Value::Null),
        (request("shutdown", Value::Null), Value::Null),
        (hover, json!(-32600)),
    ];
    let input: String = exchanges.iter().map(|exchange| exchange.0.as_str()).collect();
    let (ending, sent) = converse(&(input + &notification("exit", Value::Null)));
    let codes: Vec<_> = sent.iter().map(|message| message["error"]["code"].clone()).collect();
    assert_eq!(codes, exchanges.map(|exchange| exchange.1));
    assert_eq!((&sent[6]["id"], &sent[11]["method"]), (&json!(7), &json!("window/logMessage")));
    assert!(ending.unwrap());

    assert!(!converse(&notification("exit", Value::Null)).0.unwrap());
    for input in ["hello\n", "\r\n", "Content-Length: 99999999999999\r\n\r\n", "Content-Length: 9\r\n\r\n{}"] {
        assert!(converse(input).0.is_err(), "{input}");
    }
}

#[test]
fn no_damage_and_no_position_makes_a_request_fail() {
    let methods = ["definition", "references", "hover", "formatting", "documentSymbol"];
    let pieces: Vec<&str> = SAMPLE.split_inclusive([' ', '\n', '(', '"', '%']).collect();
    for step in (0..pieces.len()).step_by(11) {
        let (head, tail) = (pieces[..step].concat(), pieces[step + 1..].concat());
        let stray = ["}", "{", "\"", "é", "%x = ", "^", "\r", "func @f", "(", "\\", "@\""][step / 11 % 11];
        let positions = [end_of(&head), Position::new(u32::MAX, u32::MAX)];
        let questions: String =
            methods.iter().flat_map(|method| positions.map(|at| question(method, at, ""))).collect();
        for text in [format!("{head}{stray}{tail}"), format!("{head}{stray}"), format!("{stray}{tail}")] {
            let sent = session(&text, &questions);
            assert!(sent[0]["params"]["diagnostics"].is_array(), "{}\n{text}", sent[0]);
            sent[1..].iter().for_each(|answer| assert!(answer.get("result").is_some(), "{answer}\n{text}"));
        }
    }
}
