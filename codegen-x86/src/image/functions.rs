//! Compiles the functions of a module, and places their code, constants and jump tables.

use super::order::{COLD_SECTION, rank, section_of};
use super::{Content, Definition, Field, Image, Place, Target, is_emitted, is_large};
use crate::code::{JumpTable, Label, MachineCode, Part, Referent, RelocationKind};
use crate::compile::compile_function;
use crate::legalize::legalize;
use crate::options::Options;
use hopt_ir::{
    Diagnostic, Function, Linkage, Module, Name, SourcePosition, Symbol, SymbolKind, SymbolTable, Variable, Visibility,
};
use rayon::prelude::*;

/// A function, or the cold part of one.
pub(crate) struct PlacedFunction<'m> {
    pub(crate) source: &'m Function,
    pub(crate) name: Name,
    pub(crate) code: Part,
    pub(crate) place: Place,
    /// The offsets that a jump table or the other part leads to.
    pub(crate) entries: Vec<u32>,
}

/// The constants of one function.
pub(crate) struct Pool {
    pub(crate) place: Place,
    pub(crate) size: u64,
    pub(crate) align: u32,
    /// The offsets that code refers to.
    pub(crate) entries: Vec<u32>,
}

impl PlacedFunction<'_> {
    pub(crate) fn is_cold_part(&self) -> bool {
        self.name != *self.source.name()
    }

    /// Its source positions by offset. They start with the function's own line, which debuggers take for the prologue.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (u32, SourcePosition)> {
        let origin = self.source.origins().first();
        let start =
            origin.map(|origin| (0, SourcePosition { file: origin.file.clone(), line: origin.line, column: 0 }));
        start.into_iter().chain(self.code.lines.iter().cloned())
    }
}

impl<'m> Image<'m> {
    /// Compiles in parallel. Of several errors it reports the first in the module's order.
    pub(super) fn place_functions(&mut self, options: &Options) -> Result<(), Diagnostic> {
        let module = self.module;
        let symbols = symbols_for_selection(module, options);
        let with_symbol = |func: &'m Function| Some((module.symbols.get(func.name())?, func));
        let bodies: Vec<_> = module.functions.values().filter_map(with_symbol).collect();
        let emitted = bodies.into_par_iter().filter(|(symbol, _)| is_emitted(module, symbol));
        let compiled = emitted.map(|(symbol, func)| {
            let legal = legalize(func.clone(), &options.target)?;
            Ok((symbol, func, compile_function(legal, &symbols, options)?))
        });
        let mut compiled: Vec<_> = compiled.collect::<Vec<_>>().into_iter().collect::<Result<_, Diagnostic>>()?;
        compiled.sort_by_cached_key(|(_, func, code)| rank(func, code.heat));
        compiled.into_iter().try_for_each(|(symbol, func, code)| self.place_function(symbol, func, code))
    }

    fn place_function(&mut self, symbol: &Symbol, source: &'m Function, code: MachineCode) -> Result<(), Diagnostic> {
        let first = self.functions.len();
        for (index, part) in code.parts.into_iter().enumerate() {
            let (section, name, align) = match index {
                0 => (section_of(symbol, source, code.heat), symbol.name().clone(), part.align.max(symbol.align)),
                _ => (COLD_SECTION.into(), self.cold_name(symbol.name()), part.align),
            };
            let section = self.section(&section);
            self.sections[section].executable = true;
            let (size, align) = (part.bytes.len() as u64, align.into());
            let place = self.append(section, &part.bytes, size, align)?;
            self.definitions.insert(name.clone(), Definition { place, size, align, content: Content::Code });
            self.functions.push(PlacedFunction { source, name, code: part, place, entries: Vec::new() });
        }
        if !code.constants.is_empty() {
            let (section, size, align) = (self.section(".rodata"), code.constants.len() as u64, code.constant_align);
            let place = self.append(section, &code.constants, size, align.into())?;
            self.pools.push(Pool { place, size, align, entries: Vec::new() });
        }
        let jump_tables = code.jump_tables.iter().map(|table| self.place_jump_table(first, table));
        let jump_tables = jump_tables.collect::<Result<Vec<_>, _>>()?;
        for part in first..self.functions.len() {
            for relocation in std::mem::take(&mut self.functions[part].code.relocations) {
                let target = match relocation.referent {
                    Referent::Symbol(name) => Target::Symbol(name),
                    Referent::Constant(at) => {
                        let pool = self.pools.last_mut().expect("a constant has bytes");
                        pool.entries.push(at);
                        Target::Place(pool.place.plus(at.into()))
                    }
                    Referent::JumpTable(table) => Target::Place(jump_tables[table as usize]),
                    Referent::Code(label) => Target::Place(self.enter(first, label)),
                };
                let field = self.functions[part].place.plus(relocation.offset.into());
                self.fix(field, Field::Code(relocation.kind), target, relocation.addend);
            }
        }
        Ok(())
    }

    fn cold_name(&self, function: &str) -> Name {
        let mut name = format!("{function}.cold");
        while self.module.symbols.get(&name).is_some() || self.definitions.contains_key(name.as_str()) {
            name.push('_');
        }
        name.as_str().into()
    }

    /// Records that `label`, of the function whose parts start at `first`, is reached from outside its part.
    fn enter(&mut self, first: usize, label: Label) -> Place {
        let part = &mut self.functions[first + label.part];
        part.entries.push(label.offset);
        part.place.plus(label.offset.into())
    }

    fn place_jump_table(&mut self, first: usize, table: &JumpTable<Label>) -> Result<Place, Diagnostic> {
        let (section, width) = if table.is_absolute { (".data.rel.ro", 8) } else { (".rodata", 4) };
        let section = self.section(section);
        let start = self.append(section, &[], width * table.targets.len() as u64, width)?;
        let placed = table.map(|label| self.enter(first, label));
        for (at, &target) in (0..).step_by(width as usize).zip(&placed.targets) {
            let (field, addend) = if table.is_absolute {
                (Field::Pointer, 0)
            } else {
                (Field::Code(RelocationKind::Relative), at as i64)
            };
            self.fix(start.plus(at), field, Target::Place(target), addend);
        }
        self.jump_tables.push((start, placed));
        Ok(start)
    }
}

/// The module's symbols, with the data of constants alone, and with `dso_local` set exactly where `rip`-relative addresses work.
fn symbols_for_selection(module: &Module, options: &Options) -> SymbolTable {
    let mut symbols = SymbolTable::default();
    for symbol in module.symbols.iter() {
        let kind = match symbol.variable() {
            Some(variable) if !variable.constant => {
                let mut bare = Variable::default();
                (bare.size, bare.thread_local) = (variable.size, variable.thread_local);
                SymbolKind::Variable(bare)
            }
            _ => symbol.kind.clone(),
        };
        let mut copy = Symbol::new(symbol.name().clone(), kind);
        (copy.linkage, copy.visibility, copy.align) = (symbol.linkage, symbol.visibility, symbol.align);
        copy.section.clone_from(&symbol.section);
        copy.dso_local = binds_locally(module, symbol, options) && !is_large(symbol);
        symbols.insert(copy);
    }
    symbols
}

fn binds_locally(module: &Module, symbol: &Symbol, options: &Options) -> bool {
    if matches!(symbol.kind, SymbolKind::Ifunc { .. }) {
        false
    } else if is_emitted(module, symbol) {
        options.jit
            || !options.shared
            || symbol.linkage == Linkage::Internal
            || symbol.visibility != Visibility::Default
    } else {
        !options.jit && symbol.visibility == Visibility::Hidden && symbol.linkage != Linkage::Weak
    }
}
