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

#[test]
fn windows_text_means_the_same() {
    assert_eq!(printed(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), printed(SAMPLE));
}

#[test]
fn lowered_regions_verify_and_keep_their_profile() {
    let mut module = parse("test.hir", SAMPLE).unwrap();
    assert!(crate::lower::lower_regions(&mut module.functions["structured"]));
    crate::verify(&module).unwrap();
    printed(&module.to_string());
    insta::assert_snapshot!(module.functions["structured"].to_string());
}
