//! The global symbols of a link, and which definition of each prevails.

use super::command::{Command, Product};
use super::file::NativeSymbol;
use crate::Error;
use crate::lto::index::{Binding, Node, SymbolId, Visibility};
use crate::lto::is_runtime_function;
use crate::lto::program::{Exposure, Program};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::Range;

/// A definition prevails over those of less strength, and over later ones of the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    #[default]
    Undefined,
    Shared,
    Weak,
    Common,
    Strong,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    strength: Strength,
    /// The prevailing definition, if it is in a unit.
    node: Option<Node>,
    /// Else the position of its file's name.
    file: u32,
    /// Whether it has a reference that is not weak, or a tentative definition.
    is_wanted: bool,
    /// Whether anything but a unit defines it or refers to it.
    is_seen_outside: bool,
    visibility: Visibility,
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) program: Program,
    /// Whether an input may refer to any symbol.
    pub(super) has_unknown_references: bool,
    /// The entries that have become wanted, in that order. Each archive works through them.
    pub(super) wanted: Vec<u32>,
    entries: IndexMap<Box<str>, Entry, FxBuildHasher>,
    /// For each symbol of the program that is global, its entry.
    entry_of: Vec<Option<u32>>,
    files: Vec<String>,
    allows_duplicates: bool,
}

impl Table {
    pub(super) fn new(command: &Command) -> Self {
        let mut table = Self { allows_duplicates: true, ..Self::default() };
        table.program.is_partial = command.product == Product::Relocatable;
        table.program.wrapped = command.wrapped.iter().cloned().collect();
        let native = |strength| move |name: &String| NativeSymbol { name: name.clone(), strength, is_weak: false };
        let required = command.required.iter().map(native(Strength::Undefined));
        let symbols: Vec<_> = required.chain(command.assigned.iter().map(native(Strength::Strong))).collect();
        table.add_native("", &symbols).expect("there is no unit to conflict with");
        command
            .mentioned
            .iter()
            .map(String::as_str)
            .chain(["_start", "_init", "_fini"])
            .for_each(|name| table.mention(name));
        table.allows_duplicates = command.allows_duplicates;
        table
    }

    fn entry(&mut self, name: &str) -> usize {
        self.entries.get_index_of(name).unwrap_or_else(|| self.entries.insert_full(name.into(), Entry::default()).0)
    }

    /// The entry that an undefined `name` refers to, given `--wrap`.
    fn referred_to(&mut self, name: &str) -> usize {
        if let Some(real) = name.strip_prefix("__real_").filter(|real| self.program.wrapped.contains(*real)) {
            // The reference keeps its name, and the linker binds it.
            let real = self.entry(real);
            self.entries[real].is_seen_outside = true;
            self.want(real);
        }
        if self.program.wrapped.contains(name) { self.entry(&format!("__wrap_{name}")) } else { self.entry(name) }
    }

    fn want(&mut self, entry: usize) {
        if !std::mem::replace(&mut self.entries[entry].is_wanted, true) {
            self.wanted.push(entry as u32);
        }
    }

    /// Keeps `name` visible, should a unit define it.
    pub(super) fn mention(&mut self, name: &str) {
        let entry = self.entry(name);
        self.entries[entry].is_seen_outside = true;
    }

    pub(super) fn require(&mut self, name: &str) {
        let entry = self.entry(name);
        self.want(entry);
    }

    /// The name of a wanted entry, and how strongly it is defined so far.
    pub(super) fn state(&self, entry: u32) -> (&str, Strength) {
        let (name, entry) = self.entries.get_index(entry as usize).expect("entries stay");
        (name, entry.strength)
    }

    pub(super) fn is_missing(&self, name: &str) -> bool {
        self.entries.get(name).is_some_and(|entry| entry.is_wanted && entry.strength == Strength::Undefined)
    }

    pub(super) fn add_native(&mut self, label: &str, symbols: &[NativeSymbol]) -> Result<(), Error> {
        self.files.push(label.into());
        for NativeSymbol { name, strength, is_weak } in symbols {
            let entry = if *strength == Strength::Undefined { self.referred_to(name) } else { self.entry(name) };
            self.entries[entry].is_seen_outside = true;
            match strength {
                Strength::Undefined if *is_weak => {}
                Strength::Undefined => self.want(entry),
                _ => self.define(entry, *strength, None)?,
            }
        }
        Ok(())
    }

    /// Takes in the symbols of the unit that was last added to the program.
    pub(super) fn add_unit(&mut self, symbols: Range<SymbolId>) -> Result<(), Error> {
        let mut name = String::new();
        for id in symbols {
            let symbol = self.program.graph.symbols[id as usize];
            let strength = match symbol.binding {
                Binding::Local | Binding::Guessed => {
                    self.entry_of.push(None);
                    continue;
                }
                Binding::Weak => Strength::Weak,
                Binding::Common => Strength::Common,
                Binding::Strong => Strength::Strong,
            };
            self.program.graph.name(id).clone_into(&mut name);
            let entry = if symbol.definition.is_some() { self.entry(&name) } else { self.referred_to(&name) };
            self.entry_of.push(Some(entry as u32));
            self.entries[entry].visibility = self.entries[entry].visibility.max(symbol.visibility);
            if symbol.definition.is_some() {
                self.define(entry, strength, symbol.definition)?;
            } else if strength != Strength::Weak {
                self.want(entry);
            }
        }
        Ok(())
    }

    /// Hides the global definitions that prevail among the program's symbols from `first` on.
    pub(super) fn hide_definitions(&mut self, first: usize) {
        for (symbol, entry) in self.program.graph.symbols[first..].iter().zip(&self.entry_of[first..]) {
            let entry = entry.map(|entry| &mut self.entries[entry as usize]);
            if let Some(entry) = entry.filter(|entry| entry.node.is_some() && entry.node == symbol.definition) {
                entry.visibility = Visibility::Hidden;
            }
        }
    }

    fn define(&mut self, position: usize, strength: Strength, node: Option<Node>) -> Result<(), Error> {
        let (old, file) = (self.entries[position], self.files.len() as u32 - 1);
        let prevails = match (old.strength, strength) {
            (Strength::Strong, Strength::Strong) => {
                // The first "file" is the command, which overrides. Two native objects are the linker's business.
                let is_overridden = old.node.is_none() && old.file == 0;
                if self.allows_duplicates || is_overridden || old.node.or(node).is_none() {
                    return Ok(());
                }
                let label = |node: Option<Node>, file: u32| {
                    node.map_or(&self.files[file as usize], |node| &self.program.unit(node).label)
                };
                let (name, first, second) =
                    (self.state(position as u32).0, label(old.node, old.file), label(node, file));
                return Err(Error::input(format!(
                    "duplicate symbol `{name}`: `{first}` and `{second}` both define it"
                )));
            }
            (Strength::Common, Strength::Common) => match old.node.zip(node) {
                Some((kept, other)) => self.merge_commons(kept, other),
                None => node.is_some(),
            },
            _ => strength > old.strength,
        };
        if prevails {
            self.entries[position] = Entry { strength, node, file, ..old };
        }
        if strength == Strength::Common {
            self.want(position);
        }
        Ok(())
    }

    /// Gives both the stricter alignment, and says whether `other` is the larger.
    fn merge_commons(&mut self, kept: Node, other: Node) -> bool {
        let definitions = &mut self.program.graph.definitions;
        let [kept, other] = definitions.get_disjoint_mut([kept as usize, other as usize]).expect("they are two");
        kept.align = kept.align.max(other.align);
        other.align = kept.align;
        other.size > kept.size
    }

    /// Resolves every symbol of the units, and says what the outside sees of each definition.
    pub(super) fn finish(mut self, command: &Command) -> Program {
        let mut program = std::mem::take(&mut self.program);
        let resolved = program.graph.symbols.iter().zip(&self.entry_of).map(|(symbol, entry)| match entry {
            Some(entry) => self.entries[*entry as usize].node,
            None => symbol.definition,
        });
        program.targets = resolved.collect();
        program.exposures = vec![Exposure::Internal; program.graph.definitions.len()];
        for (name, entry) in &self.entries {
            let Some(node) = entry.node else { continue };
            let definition = program.graph.definitions[node as usize];
            program.graph.symbols[definition.symbol as usize].visibility = entry.visibility;
            let is_kept = definition.is_kept || definition.has_section || is_runtime_function(name);
            let is_seen = entry.is_seen_outside || is_kept || self.has_unknown_references;
            program.exposures[node as usize] = exposure(entry, is_seen, command);
        }
        self.resolve_guesses(&mut program);
        program
    }

    /// A profile calls a static function of another file `FILE:NAME`. That file may have moved since.
    fn resolve_guesses(&self, program: &mut Program) {
        let graph = &program.graph;
        let is_guessed = |&id: &SymbolId| graph.symbols[id as usize].binding == Binding::Guessed;
        let guessed: Vec<SymbolId> = (0..graph.symbols.len() as SymbolId).filter(is_guessed).collect();
        let statics = guessed.iter().filter_map(|&id| Some((graph.name(id).rsplit_once(':')?.1, Vec::new())));
        let mut statics: FxHashMap<&str, Vec<Node>> = statics.collect();
        for node in program.nodes().filter(|_| !guessed.is_empty()) {
            statics.get_mut(program.name(node)).into_iter().for_each(|namesakes| namesakes.push(node));
        }
        let target = |&id: &SymbolId| match graph.name(id).rsplit_once(':') {
            Some((file, name)) => statics[name].iter().copied().max_by_key(|&node| {
                file.bytes()
                    .rev()
                    .zip(program.unit(node).source.bytes().rev())
                    .take_while(|pair| pair.0 == pair.1)
                    .count()
            }),
            None => self.entries.get(graph.name(id))?.node,
        };
        let targets: Vec<_> = guessed.iter().map(target).collect();
        guessed.into_iter().zip(targets).for_each(|(id, target)| program.targets[id as usize] = target);
    }
}

fn exposure(entry: &Entry, is_seen: bool, command: &Command) -> Exposure {
    let is_open = entry.visibility == Visibility::Default;
    let (is_exported, may_be_replaced) = match command.product {
        Product::Executable => (command.exports_all && entry.visibility != Visibility::Hidden, false),
        Product::SharedLibrary => (entry.visibility != Visibility::Hidden, is_open && !command.is_symbolic),
        Product::Relocatable => (true, is_open || entry.strength != Strength::Strong),
    };
    match entry.strength {
        Strength::Common if is_seen || is_exported => Exposure::Common,
        Strength::Weak if may_be_replaced => Exposure::Weak,
        _ if may_be_replaced => Exposure::Interposable,
        _ if is_seen || is_exported => Exposure::Exported,
        _ => Exposure::Internal,
    }
}
