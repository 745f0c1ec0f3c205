use super::parse;

const SAMPLE: &str = include_str!("version-1.hir");

fn printed(text: &str) -> String {
    let first = parse("test.hir", text).unwrap_or_else(|error| panic!("{error}\n{text}")).to_string();
    let second = parse("printed.hir", &first).unwrap_or_else(|error| panic!("{error}\n{first}")).to_string();
    assert_eq!(first, second, "printing is not a fixed point");
    first
}

#[test]
fn version_1_is_still_read() {
    insta::assert_snapshot!(printed(SAMPLE));
}

/// The two samples have every word of version 1. They never change: a new operation goes into a new one.
#[test]
fn every_word_of_version_1_is_still_read() {
    let words = include_str!("version-1-words.hir");
    assert_eq!(printed(words), words);
    let modules = [SAMPLE, words].map(|text| parse("t", text).unwrap());
    let functions = modules.iter().flat_map(|module| module.functions.values());
    let used: Vec<_> = functions.flat_map(|func| func.all_ops().into_iter().map(|op| func.opcode(op))).collect();
    let missing: Vec<_> = crate::Opcode::ALL.iter().filter(|opcode| !used.contains(opcode)).collect();
    assert_eq!(missing, [&crate::Opcode::Dialect]);
}

#[test]
fn lowered_regions_verify_and_keep_their_profile() {
    let mut module = parse("test.hir", SAMPLE).unwrap();
    assert!(crate::lower::lower_regions(&mut module.functions["structured"]));
    crate::verify(&module).unwrap();
    printed(&module.to_string());
    insta::assert_snapshot!(module.functions["structured"].to_string());
}

fn in_function(body: &str) -> String {
    format!("global @g size(8) = zero\nfunc @f(%a: i32, %p: ptr, %c: i1, %v: <4 x f32>) -> i32 {{\n{body}\n}}\n")
}

/// The bodies are in the printer's form but for indentation, so each must come back as it is.
#[test]
fn awkward_operands_round_trip() {
    for body in [
        "%x = add 1 : i8, -128\nreturn 0",
        "%x = add -170141183460469231731687303715884105728 : i128, poison\nreturn poison",
        "%x = fcmp true 1.0 : f32, -0.0\n%y = fcmp false nan : f64, 0x7ff0000000000001\nreturn 0",
        "%x = fadd 1.5 : f80, 0x7fff8000000000000000\n%y = fadd 5e-324 : f64, inf\nreturn 0",
        "%x = zext true to i8\n%y = ptrtoint 0x10 : ptr to i64\nreturn 0",
        "%x = select <true, false, true, true> : <4 x i1>, %v, splat(0.0)\nreturn 0",
        "%x = xor splat(true) : <2 x i1>, <true, false>\nreturn 0",
        "%\"a b\" = load i32, @g-4\n%0 = freeze %\"a b\"\nreturn %0",
        "%x = call @f(%a) -> i32\ncall @f(%a, ...) -> ()\n%y = call @g(1 : i8 signext) -> i8 zeroext\nreturn 0",
        "for %i = 0 : i32 to 9 step 2 {\nyield\n}\nfor %j = 0 to 9 step 2 {\nyield\n}\nreturn 0",
        "while {\ntrap\n} do {\nyield\n}\nreturn 0",
        "^entry:\njump ^b\n^a:\n%y = add %x : i32, 1\nreturn %y\n^b:\n%x = add %a, 1\njump ^a",
        "^entry:\nbr %c, ^b, ^b {weights = [1, _]}\n^b:\n%x = phi i32 [^entry: 1], [^entry: 2]\nreturn %x",
        "^entry:\nswitch %c, ^b [true: ^b]\n^b {trips = hist<; mod 1 ~[0]>}:\n%x = phi i32 [^entry: 1]\nreturn %x",
        "^entry:\nreturn 0\n^dead:\n%y = phi i32\n%x = add %x : i32, 1\nreturn %x",
    ] {
        let text = printed(&in_function(body));
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        assert_eq!(lines[5..lines.len() - 1].join("\n"), body);
    }
}

#[test]
fn what_is_left_out_is_inferred() {
    let body = "  jump ^late
         ^early:
           %twice = add %once, %once   // defined below
           return %twice
         ^late:
           for %i = 0 to %a { call @f(1, null, false, 2) }
           for %i = 0 to 4 { if %c { store 255 : i8, %p } }
           %once = if %c { yield 1 } else { yield %a }
           jump ^early";
    insta::assert_snapshot!(printed(&in_function(body)));
}

#[test]
fn errors_say_what_and_where() {
    let bodies = [
        "%x = add %a, 1\n%x = add %a, 2",
        "%x, %y = add %a, 1",
        "%x = add 1, 2\nreturn %x",
        "%x = add %a, 4294967296\nreturn %x",
        "%x = add exact %a, 1",
        "%x = add %a, %p\nreturn %x",
        "%x = add %a\nreturn %x",
        "%x = fadd %a, %a\nreturn %x",
        "%x = trunc %a to i64\nreturn %a",
        "%x = zext %a to i129",
        "%x = load i32, %p {align = 3}",
        "%x = load i32, %p {aligned}",
        "%x = load release i32, %p\nreturn %x",
        "%x = load i32, @missing\nreturn %x",
        "%x = shufflevector %v, %v {lanes = [8]}\nreturn %a",
        "%x = reduce add %v\nreturn %a",
        "call @f(%a)",
        "va_start %p\nreturn %a",
        "return %p",
        "return",
        "return %a loc(3:1)",
        "return %a\nreturn %a",
        "%x = add %a, 1",
        "%x = add %a, 1\n^next:\nreturn %x",
        "yield",
        "jump ^entry",
        "jump ^nowhere",
        "br %a, ^b, ^b\n^b:\nreturn %a",
        "br %c, ^b, ^b {weights = [1]}",
        "switch %a, ^b [1: ^b, 1: ^b]\n^b:\nreturn %a",
        "jump ^b\n^b:\n%x = alloca 4\nreturn %a",
        "jump ^b\n^b:\n%x = phi i32 [^entry: 0]\njump ^b",
        "jump ^b\n^b:\n%x = phi i32 [^entry: 0], [^b: 1]\nreturn %x",
        "jump ^b\n^b {trips = hist<4: 1, 2..5: 1>}:",
        "jump ^b\n^b {trips = hist<4: 1; mod 4 [1]>}:",
        "for %i = 0 to 4 {\n%x = add %a, 1\n}\nreturn %x",
        "for %i = 0 to 4 step 0 {\n}\nreturn %a",
        "for %i = 0 to 4 {\nreturn %a\n}\nreturn %a",
        "for %i = 0 to 4 {\njump ^out\n}\njump ^out\n^out:\nreturn %a",
        "%x = for %i = 0 to 4 carry(%s = %a) {\nyield %x\n}\nreturn %a",
        "%x = if %c {\nyield %a\n}\nreturn %x",
        "while {\n} do {\n}\nreturn %a",
        "while {\ncondition %c\n}",
    ];
    let items = [
        "hir 2",
        "func @f()\nfunc @f()",
        "func @f() internal",
        "func @f(f32 signext)",
        "func @f() {\n  return\n\nfunc @g() {\n  return\n}",
        "global @g size(2) = i32 1",
        "global @g = zero",
        "global @g = \"\\q\"",
        "global @g = \"open",
        "global @g = @missing",
        "global @g = zeros(2000000000), i8 1",
        "alias @a = @b\nalias @b = @a",
        "constructor @missing",
        "global @t size(1) thread_local = zero\nfunc @f() -> ptr {\n  return @t\n}",
    ];
    let cases =
        bodies.map(|body| (body, in_function(body))).into_iter().chain(items.map(|item| (item, item.to_owned())));
    let report = |(shown, text): (&str, String)| format!("{shown}\n=> {}\n\n", parse("t", &text).expect_err(shown));
    insta::assert_snapshot!(cases.map(report).collect::<String>());
}

#[test]
fn repeated_and_missing_names_are_made_unique() {
    let mut module =
        parse("t", &in_function("%x = add %a, 1\n%x.1 = add %x, 2\n%y = add %x, 3\n%0 = add %y, 4\nreturn %0"))
            .unwrap();
    let func = &mut module.functions["f"];
    func.set_value_name(func.params()[0], None);
    func.set_value_name(func.result(func.all_ops()[2]), Some("x".into()));
    assert!(
        printed(&module.to_string())
            .contains("%x = add %1, 1\n  %x.1 = add %x, 2\n  %x.2 = add %x, 3\n  %0 = add %x.2, 4")
    );
}

#[test]
fn the_deepest_nest_fits_a_small_stack() {
    let depth = crate::MAX_REGION_DEPTH;
    let text = in_function(&format!("{}{}return %a", "for %i = 0 to 2 {\n".repeat(depth), "}\n".repeat(depth)));
    let mut module = parse("t", &printed(&text)).unwrap();
    crate::lower::lower_regions(&mut module.functions["f"]);
    crate::verify(&module).unwrap();
}

#[test]
fn a_location_may_follow_the_extension_of_a_result() {
    let text = "func @f(%g: ptr) source(\"f.c\":1) {\n  %x = call %g() -> i8 zeroext loc(2:3)\n  return\n}\n";
    let printed = crate::text::parse("f.hir", text).unwrap().to_string();
    assert!(printed.contains("-> i8 zeroext loc(2:3)"), "{printed}");
}
