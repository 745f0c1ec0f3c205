//! Names, strings and numbers as the assembler reads them.

pub(super) fn is_plain(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
}

/// Whether Intel's syntax may read `name` as a register or an operator.
pub(super) fn is_intel_keyword(name: &str) -> bool {
    const WORDS: &str = "al ah ax eax rax axl bl bh bx ebx rbx bxl cl ch cx ecx rcx cxl dl dh dx edx rdx dxl si sil esi rsi \
        di dil edi rdi sp spl esp rsp bp bpl ebp rbp eip rip eiz riz cs ds es fs gs ss st flat and eq ge gt le lt mod ne \
        not offset or shl shr xor byte word dword fword qword mmword tbyte oword xmmword ymmword zmmword near far short \
        ptr bcst";
    let name = name.to_ascii_lowercase();
    let numbered = name.find(|c: char| c.is_ascii_digit()).map(|digit| &name[..digit]);
    numbered
        .is_some_and(|stem| ["r", "k", "mm", "xmm", "ymm", "zmm", "tmm", "cr", "dr", "db", "tr", "bnd"].contains(&stem))
        || WORDS.split(' ').any(|word| word == name)
}

pub(super) fn symbol_text(name: &str) -> String {
    if is_plain(name) { name.into() } else { format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")) }
}

pub(super) fn quoted(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b'\n' => "\\n".into(),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

pub(super) fn byte_list(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(",")
}

pub(super) fn signed(addend: i64) -> String {
    if addend == 0 { String::new() } else { format!("{addend:+}") }
}
