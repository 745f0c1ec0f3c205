//! Writes modules and their symbols.

mod attributes;
mod body;
mod literal;

pub(super) use body::Printer;
pub use literal::is_letter;
pub(super) use literal::{Literal, Sigil};

use super::{Names, VERSION, defaults};
use crate::{Function, Initializer, Linkage, Module, Signature, Symbol, SymbolKind, SymbolTable, Variable, Visibility};
use literal::{address, arrow, list, param, quoted, quoted_bytes};
use std::fmt::{self, Display, Formatter};

/// The most bytes of a variable on one line.
const BYTES_PER_LINE: usize = 64;
/// The shortest run of zeros that is counted rather than spelled out.
const ZERO_RUN: usize = 16;

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "hir {VERSION}")?;
        if let Some(file) = &self.source_file {
            writeln!(f, "source {}", quoted(file.as_str()))?;
        }
        self.assembly.split_inclusive('\n').try_for_each(|line| writeln!(f, "asm {}", quoted(line)))?;
        let mut wants_gap = true;
        for symbol in self.symbols.iter() {
            let body = self.functions.get(symbol.name());
            if std::mem::replace(&mut wants_gap, body.is_some()) || body.is_some() {
                writeln!(f)?;
            }
            let name = Sigil('@', symbol.name());
            match (&symbol.kind, body) {
                (_, Some(func)) => function(f, func, Some(&self.symbols))?,
                (SymbolKind::Function { signature, .. }, None) => {
                    write!(f, "func {name}")?;
                    write_signature(f, signature, |_| String::new())?;
                    writeln!(f, "{}", symbol_words(symbol))?;
                }
                (SymbolKind::Variable(data), None) => variable(f, symbol, data)?,
                (SymbolKind::Ifunc { resolver }, None) => {
                    writeln!(f, "ifunc {name}{} = {}", symbol_words(symbol), Sigil('@', resolver))?;
                }
                (SymbolKind::Alias { target, offset }, None) => {
                    writeln!(f, "alias {name}{} = {}", symbol_words(symbol), address(target, *offset))?;
                }
            }
        }
        for (keyword, calls) in [("constructor", &self.constructors), ("destructor", &self.destructors)] {
            for call in calls {
                let gap = if std::mem::take(&mut wants_gap) { "\n" } else { "" };
                write!(f, "{gap}{keyword} {}", Sigil('@', &call.function))?;
                if call.priority != defaults::PRIORITY {
                    write!(f, " priority({})", call.priority)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

/// As in a declaration: `(ptr, i64) -> i32`.
impl Display for Signature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_signature(f, self, |_| String::new())
    }
}

/// A body knows nothing of its symbol, so this leaves out the linkage and attributes, and spells out every call.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        function(f, self, None)
    }
}

fn function(f: &mut Formatter<'_>, func: &Function, symbols: Option<&SymbolTable>) -> fmt::Result {
    let names = Names::new(func);
    write!(f, "func {}", Sigil('@', func.name()))?;
    let label = |index| func.params().get(index).map_or(String::new(), |&value| format!("{}: ", names.value(value)));
    write_signature(f, func.signature(), label)?;
    if let Some(symbol) = symbols.and_then(|symbols| symbols.get(func.name())) {
        symbol_words(symbol).fmt(f)?;
    }
    if let Some(count) = func.entry_count() {
        write!(f, " count({count})")?;
    }
    if let Some(place) = func.first_run() {
        write!(f, " first({place})")?;
    }
    if let Some(origin) = func.origins().first().filter(|origin| !origin.implicit) {
        write!(f, " source({}:{})", quoted(origin.file.as_str()), origin.line)?;
    }
    Printer::new(&names, symbols, f).region(func.body())?;
    writeln!(f)
}

fn write_signature(f: &mut Formatter<'_>, signature: &Signature, label: impl Fn(usize) -> String) -> fmt::Result {
    let params = signature.params.iter().enumerate().map(|(index, each)| format!("{}{}", label(index), param(each)));
    write!(f, "({})", list(params.chain(signature.variadic.then(|| "...".to_owned()))))?;
    if signature.results.is_empty() { Ok(()) } else { arrow(&signature.results).fmt(f) }
}

/// Whatever differs from the defaults, with a space before each word.
fn symbol_words(symbol: &Symbol) -> impl Display {
    fmt::from_fn(move |f| {
        let data = symbol.variable();
        if symbol.align != data.map_or(1, |data| defaults::object_align(data.size)) {
            write!(f, " align({})", symbol.align)?;
        }
        let words = [
            (symbol.linkage != Linkage::External, symbol.linkage.name()),
            (symbol.visibility != Visibility::Default, symbol.visibility.name()),
            (symbol.dso_local, "dso_local"),
            (symbol.used, "used"),
            (data.is_some_and(|data| data.constant), "constant"),
            (data.is_some_and(|data| data.thread_local), "thread_local"),
            (data.is_some_and(|data| data.unaliased), "unaliased"),
        ];
        let words = words.into_iter().filter_map(|(is_set, word)| is_set.then_some(word));
        words.chain(symbol.function_attrs().names()).try_for_each(|word| write!(f, " {word}"))?;
        symbol.section.iter().try_for_each(|section| write!(f, " section({})", quoted(section.as_str())))
    })
}

fn variable(f: &mut Formatter<'_>, symbol: &Symbol, data: &Variable) -> fmt::Result {
    write!(f, "global {} size({}){}", Sigil('@', symbol.name()), data.size, symbol_words(symbol))?;
    let Some(initializer) = &data.initializer else { return writeln!(f) };
    match &data_items(initializer)[..] {
        [] => writeln!(f, " = zero"),
        [only] => writeln!(f, " = {only}"),
        items => writeln!(f, " =\n  {}", items.join(",\n  ")),
    }
}

/// The contents up to the last byte that is not zero.
fn data_items(initializer: &Initializer) -> Vec<String> {
    let stretch = |start: u64, end: u64| {
        let clamp = |offset: u64| offset.min(initializer.bytes.len() as u64) as usize;
        &initializer.bytes[clamp(start.min(end))..clamp(end)]
    };
    let (mut items, mut offset) = (Vec::new(), 0);
    for relocation in &initializer.relocations {
        let written = push_bytes(&mut items, stretch(offset, relocation.offset));
        if relocation.offset > offset + written {
            items.push(format!("zeros({})", relocation.offset - offset - written));
        }
        items.push(address(&relocation.symbol, relocation.addend).to_string());
        offset = relocation.offset.saturating_add(8);
    }
    push_bytes(&mut items, stretch(offset, u64::MAX));
    items
}

/// Adds `bytes` without the zeros at their end, and returns how many that is.
fn push_bytes(items: &mut Vec<String>, bytes: &[u8]) -> u64 {
    let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let mut rest = &bytes[..length];
    while !rest.is_empty() {
        let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
        let taken = if zeros >= ZERO_RUN { zeros } else { rest.len().min(BYTES_PER_LINE) };
        items.push(if zeros >= ZERO_RUN {
            format!("zeros({zeros})")
        } else {
            quoted_bytes(&rest[..taken]).to_string()
        });
        rest = &rest[taken..];
    }
    length as u64
}
