//! Text as people save it. Every reader of text goes through here, so that none needs to know of the variants.

use crate::{Diagnostic, SourcePosition};
use std::borrow::Cow;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `text` with every line ended by LF, and without byte-order marks. Lines and columns are those that an editor shows.
pub fn normalized(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') && !text.contains(BYTE_ORDER_MARK) {
        return text.into();
    }
    // Files that were joined end to end each bring their mark.
    let lines = text.split("\r\n").flat_map(|part| part.split(['\r', '\n']));
    lines.map(|line| line.trim_start_matches(BYTE_ORDER_MARK)).collect::<Vec<_>>().join("\n").into()
}

/// Names UTF-16 as the cause of what would be a baffling error. Without its mark, such text is often valid UTF-8.
pub fn refuse_utf16(file: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            let start = SourcePosition { file: file.into(), line: 1, column: 1 };
            Err(Diagnostic::new("this text is in UTF-16; save it as UTF-8", Some(start)))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Diagnostic, Module, llvm, text};

    type Read = fn(&str) -> Result<Module, Diagnostic>;

    const FORMATS: [(&str, Read); 2] = [
        (concat!("// A comment comes first.\n", include_str!("version-1.hir")), |text| text::parse("t", text)),
        (concat!("; A comment comes first.\n", include_str!("../llvm/sample.ll")), |text| llvm::import(text, "t")),
    ];

    fn variants(clean: &str) -> Vec<String> {
        let tabbed = |line: &str| if line.contains('"') { line.to_owned() } else { line.replace(' ', "\t") };
        vec![
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replacen('\n', "\r", 1).replacen('\n', "\r\n", 9),
            format!("\u{feff}{clean}"),
            format!("\u{feff}{}", clean.replacen('\n', "\n\u{feff}", 1)),
            clean.split_inclusive('\n').map(tabbed).collect(),
            clean.replace('\n', " \t \n"),
            clean.trim_end().to_owned(),
        ]
    }

    #[test]
    fn variants_give_the_same_module_and_the_same_errors() {
        for (clean, read) in FORMATS {
            let (module, broken) = (read(clean).unwrap().to_string(), format!("{clean}  ?\n"));
            for (number, (good, bad)) in variants(clean).iter().zip(variants(&broken)).enumerate() {
                assert_eq!(read(good).map(|module| module.to_string()).as_ref(), Ok(&module), "variant {number}");
                assert_eq!(read(&bad).err(), Some(read(&broken).unwrap_err()), "variant {number}");
            }
        }
    }

    #[test]
    fn utf16_is_named() {
        for (clean, read) in FORMATS {
            for encode in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = clean.encode_utf16().flat_map(encode).collect();
                assert!(read(&String::from_utf8_lossy(&bytes)).unwrap_err().message.contains("UTF-16"));
            }
        }
    }

    #[test]
    fn names_and_paths_in_any_script_come_back_as_they_were() {
        let text = "func @größe(%長さ: i32, %\"é \\xe2\\x80\\xae\": i32) -> i32 source(\"données/a b.c\":1) {
^начало:
  %e\u{301} = add %長さ, 1
  return %e\u{301}
}
";
        assert_eq!(text::parse("t", text).unwrap().functions["größe"].to_string(), text);
        for name in ["größe", r"gr\C3\B6\C3\9Fe"] {
            let module = llvm::import(&format!("declare void @\"{name}\"()"), "t").unwrap();
            assert!(module.to_string().ends_with("func @größe()\n"), "{module}");
        }
    }
}
