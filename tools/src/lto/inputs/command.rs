//! What a linker's command line says about files and symbols.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The options whose value may be the next word, less their dashes.
const WITH_VALUE: &str = "L l T u e z o m h b f y A F G I O R Y library library-path script undefined require-defined \
    entry init fini wrap defsym rpath rpath-link soname output Map plugin plugin-opt dynamic-linker version-script \
    dynamic-list export-dynamic-symbol export-dynamic-symbol-list retain-symbols-file dependency-file exclude-libs \
    just-symbols format oformat filter auxiliary trace-symbol hash-style sysroot out-implib symbol-ordering-file \
    undefined-glob default-script dT";

/// What a link makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::lto) enum Product {
    #[default]
    Executable,
    SharedLibrary,
    /// An object for a later link.
    Relocatable,
}

/// The switches that hold for the files after them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mode {
    pub(super) is_static: bool,
    pub(super) is_whole: bool,
    pub(super) is_as_needed: bool,
}

#[derive(Debug)]
pub(super) enum Item {
    /// A file or `-lNAME`, with the positions of the words that name it.
    Input {
        name: OsString,
        mode: Mode,
        words: Range<usize>,
    },
    StartGroup,
    EndGroup,
}

#[derive(Debug, Default)]
pub(super) struct Command {
    pub(super) items: Vec<Item>,
    pub(super) product: Product,
    pub(super) directories: Vec<PathBuf>,
    /// Where the libraries are that other libraries need.
    pub(super) run_paths: Vec<PathBuf>,
    /// The symbols that must be defined, even if that takes a member of an archive.
    pub(super) required: Vec<String>,
    /// The symbols that the linker looks up, if they are there.
    pub(super) mentioned: Vec<String>,
    /// The symbols that the command itself defines.
    pub(super) assigned: Vec<String>,
    pub(super) wrapped: Vec<String>,
    /// Whether an executable may export any symbol that is not hidden.
    pub(super) exports_all: bool,
    /// Whether a library's references bind to its own definitions.
    pub(super) is_symbolic: bool,
    pub(super) allows_duplicates: bool,
    /// The archives whose symbols are not exported, or `ALL`.
    excluded: Vec<String>,
}

/// The names in an expression or script.
pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c)).filter(|word| !word.is_empty())
}

/// The name and value of an option, given the word after it, and whether that word is the value.
fn split<'w>(option: &'w [u8], next: Option<&'w OsString>) -> (&'w str, &'w OsStr, bool) {
    let text = |bytes| std::str::from_utf8(bytes).unwrap_or_default();
    let takes_value = |name: &str| WITH_VALUE.split_whitespace().any(|known| known == name);
    let (long, is_double) = option.strip_prefix(b"-").map_or((option, false), |rest| (rest, true));
    let mut sides = long.splitn(2, |&byte| byte == b'=');
    let (name, value) = (text(sides.next().unwrap_or_default()), sides.next());
    match (option, value) {
        (_, None) if takes_value(name) => (name, next.map_or("".as_ref(), OsString::as_os_str), true),
        ([b'l' | b'L' | b'z', rest @ ..], _) if !(is_double || name.len() > 1 && takes_value(name)) => {
            (text(&option[..1]), OsStr::from_bytes(rest), false)
        }
        ([b'u' | b'e' | b'T', rest @ ..], None) if !name.contains('-') => {
            (text(&option[..1]), OsStr::from_bytes(rest), false)
        }
        _ => (name, OsStr::from_bytes(value.unwrap_or_default()), false),
    }
}

impl Command {
    /// Options that it does not know are for the linker to judge.
    pub(super) fn parse(words: &[OsString]) -> Self {
        let (mut command, mut mode, mut saved_modes) = (Self::default(), Mode::default(), Vec::new());
        let mut position = 0;
        while let Some(word) = words.get(position) {
            let (name, value, takes_next) = match word.as_bytes().strip_prefix(b"-") {
                Some(option) => split(option, words.get(position + 1)),
                None => ("script", word.as_os_str(), false),
            };
            let span = position..words.len().min(position + 1 + usize::from(takes_next));
            position = span.end;
            match name {
                "script" | "T" => command.items.push(Item::Input { name: value.into(), mode, words: span }),
                "l" | "library" => {
                    let name = OsString::from_iter(["-l".as_ref(), value]);
                    command.items.push(Item::Input { name, mode, words: span });
                }
                "(" | "start-group" => command.items.push(Item::StartGroup),
                ")" | "end-group" => command.items.push(Item::EndGroup),
                "Bstatic" | "static" | "dn" | "non_shared" => mode.is_static = true,
                "Bdynamic" | "dy" | "call_shared" => mode.is_static = false,
                "whole-archive" | "no-whole-archive" => mode.is_whole = !name.starts_with("no"),
                "as-needed" | "no-as-needed" => mode.is_as_needed = !name.starts_with("no"),
                "push-state" => saved_modes.push(mode),
                "pop-state" => mode = saved_modes.pop().unwrap_or(mode),
                _ => command.setting(name, value),
            }
        }
        command
    }

    fn setting(&mut self, name: &str, value: &OsStr) {
        let text = value.to_string_lossy().into_owned();
        match name {
            "L" | "library-path" => self.directories.push(value.into()),
            "rpath" | "rpath-link" | "R" => self.run_paths.extend(std::env::split_paths(value)),
            "shared" | "Bshareable" => self.product = Product::SharedLibrary,
            "r" | "i" | "relocatable" => self.product = Product::Relocatable,
            "u" | "undefined" | "require-defined" | "e" | "entry" => self.required.push(text),
            "init" | "fini" => self.mentioned.push(text),
            "wrap" => self.wrapped.push(text),
            "defsym" => {
                let mut names = identifiers(&text).map(String::from);
                self.assigned.extend(names.next());
                self.required.extend(names);
            }
            "export-dynamic-symbol" if !text.contains(['*', '?', '[']) => self.mentioned.push(text),
            "E" | "undefined-glob" => self.exports_all = true,
            _ if name.starts_with("export-dynamic") || name.starts_with("dynamic-list") => self.exports_all = true,
            "exclude-libs" => self.excluded.extend(text.split([',', ':']).map(String::from)),
            "Bsymbolic" => self.is_symbolic = true,
            "allow-multiple-definition" => self.allows_duplicates = true,
            "z" if text == "muldefs" => self.allows_duplicates = true,
            _ => {}
        }
    }

    /// Whether `--exclude-libs` names `archive`.
    pub(super) fn hides(&self, archive: &Path) -> bool {
        let names = [Some("ALL".as_ref()), archive.file_name(), archive.file_stem()];
        self.product != Product::Relocatable && self.excluded.iter().any(|name| names.contains(&Some(name.as_ref())))
    }

    /// The file that an input stands for. One that a script names may also lie `beside` the script.
    pub(super) fn find(&self, name: &OsStr, mode: Mode, beside: Option<&Path>) -> Option<PathBuf> {
        let library = |name: &[u8], end: &[u8]| PathBuf::from(OsStr::from_bytes(&[b"lib", name, end].concat()));
        let (names, nearby) = match name.as_bytes() {
            [b'-', b'l', b':', file @ ..] => (vec![PathBuf::from(OsStr::from_bytes(file))], vec![]),
            [b'-', b'l', name @ ..] if mode.is_static || self.product == Product::Relocatable => {
                (vec![library(name, b".a")], vec![])
            }
            [b'-', b'l', name @ ..] => (vec![library(name, b".so"), library(name, b".a")], vec![]),
            _ => (vec![name.into()], beside.into_iter().chain([Path::new("")]).collect()),
        };
        let directories = nearby.into_iter().chain(self.directories.iter().map(PathBuf::as_path));
        directories.flat_map(|directory| names.iter().map(|name| directory.join(name))).find(|path| path.is_file())
    }
}

/// The items of a linker script's `INPUT` and `GROUP` commands, and the symbols that it may refer to.
pub(super) fn script(text: &str, mode: Mode) -> (Vec<Item>, Vec<String>) {
    let uncommented = (0..).zip(text.split("/*")).map(|(number, part)| match number {
        0 => part,
        _ => part.split_once("*/").map_or("", |sides| sides.1),
    });
    let text =
        uncommented.collect::<Vec<_>>().join(" ").replace('(', " ( ").replace(')', " ) ").replace([',', ';', '"'], " ");
    let (mut items, mut symbols) = (Vec::new(), Vec::new());
    let (mut open, mut previous) = (Vec::new(), "");
    for word in text.split_whitespace() {
        match word {
            "(" => {
                open.push(previous);
                items.extend((previous == "GROUP").then_some(Item::StartGroup));
            }
            ")" => items.extend((open.pop() == Some("GROUP")).then_some(Item::EndGroup)),
            "AS_NEEDED" => {}
            _ if previous == "INCLUDE"
                || matches!(open.last(), Some(&("INPUT" | "GROUP" | "AS_NEEDED" | "STARTUP"))) =>
            {
                let is_as_needed = mode.is_as_needed || open.last() == Some(&"AS_NEEDED");
                items.push(Item::Input { name: word.into(), mode: Mode { is_as_needed, ..mode }, words: 0..0 });
            }
            _ => symbols.extend(identifiers(word).map(String::from)),
        }
        previous = word;
    }
    (items, symbols)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(items: &[Item]) -> Vec<String> {
        let shown = |item: &Item| match item {
            Item::Input { name, mode, .. } => {
                format!("{}{}", name.display(), if mode.is_static { " static" } else { "" })
            }
            Item::StartGroup => "(".into(),
            Item::EndGroup => ")".into(),
        };
        items.iter().map(shown).collect()
    }

    #[test]
    fn values_are_not_taken_for_files() {
        let line = "-o out -soname x.so -export-dynamic a.o --push-state -Bstatic -l z --pop-state --library=m -L/x=y \
            -ufirst --undefined second -z muldefs --defsym=a=b+4 --wrap malloc -eh-frame-hdr";
        let command = Command::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
        assert_eq!(inputs(&command.items), ["a.o", "-lz static", "-lm"]);
        assert_eq!(command.directories, [Path::new("/x=y")]);
        assert_eq!(command.required, ["first", "second", "b", "4"]);
        assert_eq!([command.assigned, command.wrapped], [["a"], ["malloc"]]);
        assert!(command.exports_all && command.allows_duplicates);
    }

    #[test]
    fn scripts_name_files_and_symbols() {
        let (items, symbols) = script("/* GROUP(no) */ GROUP ( a.so, AS_NEEDED(-lb) ) ENTRY(go) x=y;", Mode::default());
        assert_eq!(inputs(&items), ["(", "a.so", "-lb", ")"]);
        assert_eq!(symbols, ["GROUP", "ENTRY", "go", "x", "y"]);
    }
}
