//! Runs the system assembler.

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind};
use std::fmt::Write;
use std::process::{Command, Stdio};

const SECTION_PREFIX: &str = ".text.statement.";

/// The object for `text`, or the assembler's first complaint.
pub(super) fn assemble(text: &str) -> Result<Vec<u8>, String> {
    let run = || {
        let directory = tempfile::tempdir()?;
        let (source, object) = (directory.path().join("text.s"), directory.path().join("text.o"));
        std::fs::write(&source, text)?;
        let mut command = Command::new("as");
        command.args(["--64", "-o"]).arg(&object).env("LC_ALL", "C");
        let output = command.stdin(Stdio::from(std::fs::File::open(source)?)).output()?;
        if output.status.success() {
            return std::fs::read(object).map(Ok);
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let first = messages.lines().find_map(|line| Some(line.split_once("rror: ")?.1));
        Ok(Err(format!("the assembler says: {}", first.unwrap_or(messages.trim()))))
    };
    run().unwrap_or_else(|error| Err(format!("cannot run the assembler `as`, which is part of binutils: {error}")))
}

/// The machine code of each text, or the index of one that has none and the reason.
pub(super) fn encode_statements(texts: &[String]) -> Result<Vec<Vec<u8>>, (usize, String)> {
    if texts.iter().all(|text| text.trim().is_empty()) {
        return Ok(vec![Vec::new(); texts.len()]);
    }
    match encode_together(texts) {
        Ok(code) => Ok(code),
        Err(error) if texts.len() == 1 => Err((0, error)),
        // Halving finds the culprit, and parts the copies of a statement that defines a label.
        Err(_) => {
            let (first, second) = texts.split_at(texts.len() / 2);
            let mut code = encode_statements(first)?;
            code.extend(encode_statements(second).map_err(|(index, error)| (first.len() + index, error))?);
            Ok(code)
        }
    }
}

fn encode_together(texts: &[String]) -> Result<Vec<Vec<u8>>, String> {
    let mut source = String::new();
    for (index, text) in texts.iter().enumerate() {
        writeln!(source, ".att_syntax\n.section {SECTION_PREFIX}{index},\"ax\"\n{text}").expect("strings grow");
    }
    let bytes = assemble(&source)?;
    let unreadable = |error: object::Error| format!("cannot read the assembler's output: {error}");
    let file = object::File::parse(&bytes[..]).map_err(unreadable)?;
    if let Some(symbol) = file.symbols().find(|symbol| symbol.is_global() && !symbol.is_undefined()) {
        return Err(format!("defining the symbol `{}` is not supported", symbol.name().map_err(unreadable)?));
    }
    let mut code = vec![Vec::new(); texts.len()];
    for section in file.sections().filter(|section| section.size() != 0 && section.kind() != SectionKind::Metadata) {
        let name = section.name().map_err(unreadable)?;
        if let Some((_, relocation)) = section.relocations().next() {
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => file.symbol_by_index(index).and_then(|symbol| symbol.name()).ok(),
                _ => None,
            };
            let what = symbol.filter(|name| !name.is_empty()).map_or("a label".into(), |name| format!("`{name}`"));
            return Err(format!("the reference to {what} needs a relocation, which is not supported"));
        }
        match name.strip_prefix(SECTION_PREFIX).and_then(|index| code.get_mut(index.parse::<usize>().ok()?)) {
            Some(bytes) => *bytes = section.data().map_err(unreadable)?.to_vec(),
            // Some assemblers add this note of their own accord.
            None if name == ".note.gnu.property" => {}
            None => return Err(format!("writing to the section `{name}` is not supported")),
        }
    }
    Ok(code)
}
