use super::{export, import};
use proptest::prelude::*;

const SAMPLE: &str = include_str!("sample.ll");

#[test]
fn imports_the_sample() {
    insta::assert_snapshot!(import(SAMPLE, "sample.ll").unwrap());
}

#[test]
fn exports_the_sample() {
    insta::assert_snapshot!(export(&import(SAMPLE, "sample.ll").unwrap()).unwrap());
}

#[test]
fn reads_what_it_writes() {
    let first = import(SAMPLE, "sample.ll").unwrap();
    let second = import(&export(&first).unwrap(), "again.ll").unwrap();
    let opcodes = |module: &crate::Module| -> Vec<_> {
        module.functions.values().flat_map(|func| func.all_ops().into_iter().map(|op| func.opcode(op))).collect()
    };
    assert_eq!(opcodes(&first), opcodes(&second));
    assert!(first.symbols.iter().all(|symbol| second.symbols.get(symbol.name()) == Some(symbol)));
}

#[test]
fn intrinsics_take_the_encoding_of_their_function() {
    let imported = |features: &str| {
        let text = format!(
            r#"define <2 x i64> @f(<2 x i64> %a) #0 {{
                 %r = call <2 x i64> @llvm.x86.pclmulqdq(<2 x i64> %a, <2 x i64> %a, i8 1)
                 ret <2 x i64> %r
               }}
               attributes #0 = {{ "target-features"="{features}" nounwind }}"#
        );
        import(&text, "f.ll").unwrap().to_string()
    };
    assert!(imported("+pclmul,-avx").contains(r#""pclmulqdq $$1, $2, $0""#));
    assert!(imported("+avx,+pclmul").contains(r#""vpclmulqdq $$1, $2, $0, $0""#));
}

#[test]
fn errors_say_what_and_where() {
    let body = |line: &str| format!("define i32 @f(i32 %x) {{\n  {line}\n  ret i32 %x\n}}\n");
    for (text, expected) in [
        (body("%y = add i32 %x, %z"), "t.ll:2:20: `%z` is not defined"),
        (body("%y = add i64 %x, 1"), "t.ll:2:16: `%x` is used with a type that it does not have"),
        (body("%x = add i32 1, 1"), "t.ll:2:3: `%x` is defined twice"),
        (body("%y = frob i32 %x"), "t.ll:2:3: `frob` is not an instruction"),
        (body("%y = add i32 %x 1"), "t.ll:2:19: expected `,`, found `1`"),
        (body("%y = load i32, i32* null"), "t.ll:2:21: typed pointers are not supported"),
        (body("%y = add i4096 1, 1"), "t.ll:2:3: a value of type `i4096` (wider than 1024 bits) is not supported"),
        (body("call void @llvm.x86.xend()"), "t.ll:2:3: the target intrinsic `llvm.x86.xend`"),
        (body("invoke void @f() to label %a unwind label %b"), "t.ll:2:3: exception handling (`invoke`)"),
        (body("call void @missing()"), "t.ll:2: "),
        (body("%y = fadd i32 %x, %x"), "t.ll:2: "),
        (body("br label %nowhere"), "t.ll:2:12: the label `%nowhere` is not defined"),
        ("target triple = \"aarch64-linux-gnu\"".into(), "t.ll:1:1: the target `aarch64-linux-gnu` is not supported"),
        (
            "%t = type { %t }\n@v = external global %t".into(),
            "t.ll:1:11: types and constants may nest at most 256 deep",
        ),
        (format!("@v = global {}", "{".repeat(1_000_000)), "t.ll:1:269: types and constants may nest at most"),
        ("@v = global { [999999999999 x i8], i8 } { i8 undef, i8 1 }".into(), "t.ll:1:1: a module may have at most"),
    ] {
        let error = import(&text, "t.ll").unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

proptest! {
    #[test]
    fn survives_damage(edits in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 1..4)) {
        let mut words: Vec<&str> = SAMPLE.split_inclusive([' ', ',', '\n', '(']).collect();
        for [to, from] in edits {
            let (to, from) = (to.index(words.len()), from.index(words.len()));
            words[to] = words[from];
        }
        match import(&words.concat(), "damaged.ll") {
            Ok(module) => prop_assert!(export(&module).is_ok()),
            Err(error) => prop_assert!(!error.message.is_empty()),
        }
    }
}
