//! A compiled module, laid out in sections that have no addresses yet.
//!
//! Every decision about what goes where is made here, so an object, the JIT and a listing hold the same program.

mod functions;
mod order;

pub(crate) use functions::{PlacedFunction, Pool};

use crate::code::{JumpTable, RelocationKind};
use crate::options::Options;
use hopt_ir::{Diagnostic, Initializer, Linkage, Module, Name, StartupCall, Symbol, SymbolKind, Variable};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Zeroed variables from this size on go last, and are reached through the global offset table.
const LARGE_VARIABLE: u64 = 1 << 28;
/// A zeroed constant from this size on gives up its write protection to take no room in the file.
const LARGE_CONSTANT: u64 = 1 << 16;
/// What `rip`-relative addresses reach.
const MAX_SECTION: u64 = 1 << 31;
const MAX_LARGE_SECTION: u64 = 1 << 46;
/// The priority of constructors and destructors that name none.
pub(crate) const DEFAULT_PRIORITY: u32 = 65535;
pub(crate) const LARGE_SECTION: &str = ".lbss";
const INT3: u8 = 0xcc;

pub(crate) struct Image<'m> {
    pub(crate) module: &'m Module,
    pub(crate) sections: IndexMap<Name, Section, FxBuildHasher>,
    /// What has a place in a section. Common variables have none unless the JIT asks.
    pub(crate) definitions: IndexMap<Name, Definition, FxBuildHasher>,
    pub(crate) functions: Vec<PlacedFunction<'m>>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) jump_tables: Vec<(Place, JumpTable<Place>)>,
}

#[derive(Default)]
pub(crate) struct Section {
    pub(crate) writable: bool,
    pub(crate) executable: bool,
    pub(crate) thread_local: bool,
    /// Whether it is all zeros, and takes no room in a file.
    pub(crate) zeroed: bool,
    pub(crate) align: u64,
    pub(crate) size: u64,
    /// The leading bytes; the rest are zero.
    pub(crate) bytes: Vec<u8>,
    /// In order of offset.
    pub(crate) fixups: Vec<Fixup>,
}

/// A position in a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) section: usize,
    pub(crate) offset: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub(crate) place: Place,
    pub(crate) size: u64,
    pub(crate) align: u64,
    pub(crate) content: Content,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Code,
    Data,
    ThreadLocal,
    /// The code that returns the address of an indirect function.
    Resolver,
}

/// A field that depends on an address.
pub(crate) struct Fixup {
    pub(crate) offset: u64,
    pub(crate) field: Field,
    pub(crate) target: Target,
    pub(crate) addend: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    /// Eight bytes that hold the address.
    Pointer,
    /// Four bytes, computed as in code.
    Code(RelocationKind),
}

pub(crate) enum Target {
    Symbol(Name),
    Place(Place),
}

impl Place {
    pub(crate) fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

impl<'m> Image<'m> {
    pub(crate) fn new(module: &'m Module, options: &Options) -> Result<Self, Diagnostic> {
        if options.verify {
            hopt_ir::verify(module)?;
        }
        let mut image = Self {
            module,
            sections: IndexMap::default(),
            definitions: IndexMap::default(),
            functions: Vec::new(),
            pools: Vec::new(),
            jump_tables: Vec::new(),
        };
        check_names(module)?;
        image.place_functions(options)?;
        for symbol in module.symbols.iter().filter(|symbol| is_emitted(module, symbol)) {
            if let Some(variable) = symbol.variable().filter(|_| options.jit || symbol.linkage != Linkage::Common) {
                image.place_variable(symbol, variable)?;
            }
        }
        for symbol in module.symbols.iter().filter(|symbol| other_name(symbol).is_some()) {
            image.place_alias(symbol)?;
        }
        image.place_startup_calls(".init_array", &module.constructors)?;
        image.place_startup_calls(".fini_array", &module.destructors)?;
        Ok(image)
    }

    /// The common variables that are left for the linker to place.
    pub(crate) fn commons(&self) -> impl Iterator<Item = (&'m Symbol, &'m Variable)> {
        let unplaced = |s: &&Symbol| s.linkage == Linkage::Common && !self.definitions.contains_key(s.name());
        self.module.symbols.iter().filter(unplaced).filter_map(|symbol| Some((symbol, symbol.variable()?)))
    }

    /// The symbols that fixups name, once for each fixup.
    pub(crate) fn referenced_symbols(&self) -> impl Iterator<Item = &Name> {
        let fixups = self.sections.values().flat_map(|section| &section.fixups);
        fixups.filter_map(|fixup| if let Target::Symbol(name) = &fixup.target { Some(name) } else { None })
    }

    /// Whether `name` lies out of the reach of `rip`-relative addresses.
    pub(crate) fn is_far(&self, name: &str) -> bool {
        self.module.symbols.get(name).is_some_and(is_large)
    }

    fn place_variable(&mut self, symbol: &Symbol, variable: &Variable) -> Result<(), Diagnostic> {
        let Some(initializer) = &variable.initializer else { return Ok(()) };
        let zero = is_zero(initializer);
        let index = self.section(symbol.section.as_deref().unwrap_or(usual_section(symbol, variable, initializer)));
        let section = &mut self.sections[index];
        section.writable |= !variable.constant || !initializer.relocations.is_empty();
        section.thread_local |= variable.thread_local;
        section.zeroed &= zero;
        // Even an empty variable has an address of its own, unless the program lays out the section itself.
        let room = variable.size.max(symbol.section.is_none().into());
        let align = symbol.align.into();
        let place = self.append(index, if zero { &[] } else { &initializer.bytes }, room, align)?;
        let content = if variable.thread_local { Content::ThreadLocal } else { Content::Data };
        self.definitions.insert(symbol.name().clone(), Definition { place, size: variable.size, align, content });
        for relocation in &initializer.relocations {
            let target = Target::Symbol(relocation.symbol.clone());
            self.fix(place.plus(relocation.offset), Field::Pointer, target, relocation.addend);
        }
        Ok(())
    }

    fn place_alias(&mut self, alias: &Symbol) -> Result<(), Diagnostic> {
        let (mut current, mut distance, mut indirect) = (alias, 0u64, false);
        // A chain that is longer than the table is a cycle.
        for _ in 0..self.module.symbols.iter().len() {
            let Some((target, offset)) = other_name(current) else { break };
            distance = distance.wrapping_add_signed(offset);
            indirect |= matches!(current.kind, SymbolKind::Ifunc { .. });
            if let Some(&found) = self.definitions.get(target) {
                let (place, size) = (found.place.plus(distance), found.size.saturating_sub(distance));
                let content = if indirect { Content::Resolver } else { found.content };
                self.definitions.insert(alias.name().clone(), Definition { place, size, align: 1, content });
                return Ok(());
            }
            let Some(next) = self.module.symbols.get(target) else { break };
            current = next;
        }
        Err(Diagnostic::new(format!("the alias `{}` does not lead to a definition in this module", alias.name()), None))
    }

    fn place_startup_calls(&mut self, array: &str, calls: &[StartupCall]) -> Result<(), Diagnostic> {
        for call in calls {
            let section = self.section(&startup_section(array, call.priority));
            let place = self.append(section, &[], 8, 8)?;
            self.fix(place, Field::Pointer, Target::Symbol(call.function.clone()), 0);
        }
        Ok(())
    }

    /// The section called `name`. A new one has the properties that linkers expect of that name.
    fn section(&mut self, name: &str) -> usize {
        self.sections.get_index_of(name).unwrap_or_else(|| {
            let among = |families: &[&str]| families.iter().any(|family| is_in_family(name, family));
            let (zeroed, thread_local) = (among(&[".bss", ".tbss", LARGE_SECTION]), among(&[".tdata", ".tbss"]));
            let writable = zeroed || thread_local || among(&[".data", ".init_array", ".fini_array"]);
            let executable = among(&[".text"]);
            let section = Section { writable, executable, thread_local, zeroed, align: 1, ..Section::default() };
            self.sections.insert_full(name.into(), section).0
        })
    }

    /// Reserves `size` bytes that start with `bytes`.
    fn append(&mut self, index: usize, bytes: &[u8], size: u64, align: u64) -> Result<Place, Diagnostic> {
        let (name, section) = self.sections.get_index_mut(index).expect("the section exists");
        let offset = section.size.next_multiple_of(align.max(1));
        let limit = if section.zeroed { MAX_LARGE_SECTION } else { MAX_SECTION };
        if offset.saturating_add(size) > limit {
            return Err(Diagnostic::new(format!("the section `{name}` exceeds the limit of {limit} bytes"), None));
        }
        if !bytes.is_empty() {
            if section.executable {
                section.bytes.resize(section.size as usize, 0);
            }
            section.bytes.resize(offset as usize, if section.executable { INT3 } else { 0 });
            section.bytes.extend_from_slice(bytes);
        }
        (section.size, section.align) = (offset + size, section.align.max(align));
        Ok(Place { section: index, offset })
    }

    fn fix(&mut self, place: Place, field: Field, target: Target, addend: i64) {
        self.sections[place.section].fixups.push(Fixup { offset: place.offset, field, target, addend });
    }
}

/// The symbol and offset that give an alias or an indirect function its place.
pub(crate) fn other_name(symbol: &Symbol) -> Option<(&Name, i64)> {
    match &symbol.kind {
        SymbolKind::Alias { target, offset } => Some((target, *offset)),
        SymbolKind::Ifunc { resolver } => Some((resolver, 0)),
        SymbolKind::Function { .. } | SymbolKind::Variable(_) => None,
    }
}

/// Whether the section `name` is `family`, or `family` with a suffix after a dot.
pub(crate) fn is_in_family(name: &str, family: &str) -> bool {
    name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The part of `.init_array` or `.fini_array` that holds the calls of one priority.
pub(crate) fn startup_section(array: &str, priority: u32) -> String {
    if priority == DEFAULT_PRIORITY { array.into() } else { format!("{array}.{priority:05}") }
}

fn usual_section(symbol: &Symbol, variable: &Variable, initializer: &Initializer) -> &'static str {
    let zero = is_zero(initializer);
    match (variable.thread_local, variable.constant) {
        (true, _) if zero => ".tbss",
        (true, _) => ".tdata",
        _ if is_large(symbol) => LARGE_SECTION,
        (_, true) if !initializer.relocations.is_empty() => ".data.rel.ro",
        (_, true) if !zero || variable.size < LARGE_CONSTANT => ".rodata",
        _ if zero => ".bss",
        _ => ".data",
    }
}

fn is_zero(initializer: &Initializer) -> bool {
    initializer.relocations.is_empty() && initializer.bytes.iter().all(|&byte| byte == 0)
}

fn is_large(symbol: &Symbol) -> bool {
    symbol.variable().is_some_and(|variable| {
        variable.size >= LARGE_VARIABLE && !variable.thread_local && variable.initializer.as_ref().is_none_or(is_zero)
    })
}

fn is_emitted(module: &Module, symbol: &Symbol) -> bool {
    symbol.linkage != Linkage::AvailableExternally && module.defines(symbol.name())
}

/// Only a listing can carry assembly text.
pub(crate) fn refuse_assembly(module: &Module) -> Result<(), Diagnostic> {
    match module.assembly.trim() {
        "" => Ok(()),
        _ => Err(Diagnostic::new("module-level assembly needs the system assembler and linker", None)),
    }
}

fn check_names(module: &Module) -> Result<(), Diagnostic> {
    let mut names = module.symbols.iter().flat_map(|symbol| [Some(symbol.name()), symbol.section.as_ref()]).flatten();
    match names.find(|name| name.is_empty() || name.contains(['\0', '\n'])) {
        Some(name) => Err(Diagnostic::new(format!("{name:?} cannot be the name of a symbol or section"), None)),
        None => Ok(()),
    }
}
