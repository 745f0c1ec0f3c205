//! Assembly text: a listing for people, which the GNU assembler also turns into the same program.
//!
//! Instructions are decoded from the finished machine code and printed in Intel's syntax. One that the assembler
//! might read differently is given as bytes, with its text in a comment.

mod instructions;
mod spelling;

use crate::code::{JumpTable, UnwindStep};
use crate::elf::{dwarf_register, section_attributes, section_type};
use crate::image::{
    Content, Definition, Fixup, Image, Place, PlacedFunction, Pool, Section, Target, other_name, startup_section,
};
use crate::options::Options;
use hopt_ir::{Attr, Diagnostic, Linkage, Module, Name, SourcePosition, Visibility};
use iced_x86::{Formatter, Instruction, IntelFormatter, MemorySizeOptions};
use indexmap::IndexSet;
use instructions::{decode, is_branch};
use spelling::{byte_list, quoted, signed, symbol_text};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::ops::Range;

/// Compiles `module` to text that people can read and the system assembler accepts.
pub fn disassemble(module: &Module, options: &Options) -> Result<String, Diagnostic> {
    let image = Image::new(module, &Options { debug_lines: true, ..options.clone() })?;
    let mut listing = Listing::new(&image, options.debug_lines);
    listing.module().expect("writing to a string cannot fail");
    Ok(listing.out)
}

/// What starts at a place.
enum Item<'i> {
    Function(&'i PlacedFunction<'i>),
    Variable(&'i Name),
    Constants(&'i Pool),
    JumpTable(&'i JumpTable<Place>),
}

struct Listing<'i> {
    image: &'i Image<'i>,
    out: String,
    formatter: IntelFormatter,
    /// The numbers of the labels in code, and of the constants and jump tables.
    labels: BTreeMap<Place, usize>,
    /// The files that `.loc` directives name, if there are to be any.
    files: Option<IndexSet<Name>>,
}

impl<'i> Listing<'i> {
    fn new(image: &'i Image<'i>, debug_lines: bool) -> Self {
        let mut formatter = IntelFormatter::new();
        let style = formatter.options_mut();
        style.set_hex_prefix("0x");
        style.set_hex_suffix("");
        style.set_uppercase_hex(false);
        style.set_space_after_operand_separator(true);
        style.set_rip_relative_addresses(true);
        style.set_signed_immediate_operands(true);
        style.set_show_branch_size(false);
        style.set_memory_size_options(MemorySizeOptions::Always);
        Self { image, out: String::new(), formatter, labels: BTreeMap::new(), files: debug_lines.then(IndexSet::new) }
    }

    fn module(&mut self) -> fmt::Result {
        let image = self.image;
        if let Some(file) = image.module.source_file.as_ref().and_then(|path| path.rsplit('/').next()) {
            writeln!(self.out, "\t.file {}", quoted(file.as_bytes()))?;
        }
        if !image.module.assembly.is_empty() {
            writeln!(self.out, "\t.text\n{}\n\t.att_syntax", image.module.assembly.trim_end())?;
        }
        let mut current = None;
        for (place, item) in items(image) {
            if current.replace(place.section) != Some(place.section) {
                self.section_header(place.section)?;
            }
            match item {
                Item::Function(function) => self.function(function)?,
                Item::Variable(name) => self.variable(name)?,
                Item::Constants(pool) => self.constants(pool)?,
                Item::JumpTable(table) => self.jump_table(place, table)?,
            }
        }
        for (array, calls) in [(".init_array", &image.module.constructors), (".fini_array", &image.module.destructors)]
        {
            for call in calls {
                let name = startup_section(array, call.priority);
                self.section_header(image.sections.get_index_of(name.as_str()).expect("the call has a place"))?;
                writeln!(self.out, "\t.balign 8\n\t.quad {}", symbol_text(&call.function))?;
            }
        }
        self.other_symbols()?;
        writeln!(self.out, "\n\t.section .note.GNU-stack,\"\",@progbits")
    }

    fn section_header(&mut self, index: usize) -> fmt::Result {
        let (name, section) = self.image.sections.get_index(index).expect("the section exists");
        let flags: String = section_attributes(name, section).map(|(_, letter)| letter).collect();
        writeln!(self.out, "\n\t.section {},\"{flags}\",@{}", symbol_text(name), section_type(name, section).1)
    }

    /// Aliases, common variables, and the undefined symbols that are weak or hidden.
    fn other_symbols(&mut self) -> fmt::Result {
        let image = self.image;
        for symbol in image.module.symbols.iter() {
            if let Some((target, offset)) = other_name(symbol) {
                self.declare(symbol.name(), &image.definitions[symbol.name()])?;
                writeln!(self.out, "\t.set {}, {}{}", symbol_text(symbol.name()), symbol_text(target), signed(offset))?;
            }
        }
        for (symbol, variable) in image.commons() {
            let directive = if variable.thread_local { ".tls_common" } else { ".comm" };
            let name = symbol_text(symbol.name());
            writeln!(self.out, "\t{directive} {name}, {}, {}", variable.size.max(1), symbol.align)?;
        }
        let unplaced = image.referenced_symbols().chain(image.commons().map(|(symbol, _)| symbol.name()));
        let unplaced: IndexSet<_> = unplaced.filter(|&name| !image.definitions.contains_key(name)).collect();
        unplaced.into_iter().try_for_each(|name| self.binding(name, false))
    }

    fn binding(&mut self, name: &str, defined: bool) -> fmt::Result {
        let Some(symbol) = self.image.module.symbols.get(name) else { return Ok(()) };
        let linkage = match symbol.linkage {
            Linkage::Weak | Linkage::LinkOnce | Linkage::WeakEquivalent => Some(".weak"),
            Linkage::Internal => None,
            _ => defined.then_some(".globl"),
        };
        let visibility = match symbol.visibility {
            Visibility::Default => None,
            Visibility::Hidden => Some(".hidden"),
            Visibility::Protected => Some(".protected"),
        };
        let mut directives = linkage.into_iter().chain(visibility);
        directives.try_for_each(|directive| writeln!(self.out, "\t{directive} {}", symbol_text(name)))
    }

    fn declare(&mut self, name: &str, definition: &Definition) -> fmt::Result {
        self.out.push('\n');
        self.binding(name, true)?;
        let kind = match definition.content {
            Content::Code => "function",
            Content::Data => "object",
            Content::ThreadLocal => "tls_object",
            Content::Resolver => "gnu_indirect_function",
        };
        writeln!(self.out, "\t.type {}, @{kind}", symbol_text(name))
    }

    fn define(&mut self, name: &str) -> Result<Definition, fmt::Error> {
        let definition = self.image.definitions[name];
        self.declare(name, &definition)?;
        writeln!(self.out, "\t.balign {}\n{}:", definition.align.max(1), symbol_text(name))?;
        Ok(definition)
    }

    fn label(&mut self, place: Place) -> String {
        let next = self.labels.len();
        format!(".L{}", self.labels.entry(place).or_insert(next))
    }

    fn variable(&mut self, name: &str) -> fmt::Result {
        let Definition { place, size, .. } = self.define(name)?;
        let section = &self.image.sections[place.section];
        let in_custom_section = self.image.module.symbols.get(name).is_some_and(|symbol| symbol.section.is_some());
        let (mut at, end) = (place.offset, place.offset + size.max((!in_custom_section).into()));
        for fixup in fixups_in(section, at..end) {
            self.data(section, at..fixup.offset)?;
            let target = self.target(fixup, fixup.addend);
            writeln!(self.out, "\t.quad {target}")?;
            at = fixup.offset + 8;
        }
        self.data(section, at..end)?;
        writeln!(self.out, "\t.size {}, {size}", symbol_text(name))
    }

    fn data(&mut self, section: &Section, range: Range<u64>) -> fmt::Result {
        let stored = |offset: u64| (offset as usize).min(section.bytes.len());
        let bytes = &section.bytes[stored(range.start)..stored(range.end)];
        let bytes = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        if bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
            bytes.chunks(80).try_for_each(|line| writeln!(self.out, "\t.ascii {}", quoted(line)))?;
        } else {
            bytes.chunks(16).try_for_each(|line| writeln!(self.out, "\t.byte {}", byte_list(line)))?;
        }
        match range.end - range.start - bytes.len() as u64 {
            0 => Ok(()),
            zeros => writeln!(self.out, "\t.zero {zeros}"),
        }
    }

    fn constants(&mut self, pool: &Pool) -> fmt::Result {
        writeln!(self.out, "\t.balign {}", pool.align.max(1))?;
        let section = &self.image.sections[pool.place.section];
        let mut at = pool.place.offset;
        for place in pool.entries.iter().map(|&entry| pool.place.plus(entry.into())).collect::<BTreeSet<_>>() {
            self.data(section, at..place.offset)?;
            let label = self.label(place);
            writeln!(self.out, "{label}:")?;
            at = place.offset;
        }
        self.data(section, at..pool.place.offset + pool.size)
    }

    fn jump_table(&mut self, place: Place, table: &JumpTable<Place>) -> fmt::Result {
        let start = self.label(place);
        writeln!(self.out, "\t.balign {}\n{start}:", if table.is_absolute { 8 } else { 4 })?;
        table.targets.iter().try_for_each(|&target| match self.label(target) {
            target if table.is_absolute => writeln!(self.out, "\t.quad {target}"),
            target => writeln!(self.out, "\t.long {target}-{start}"),
        })
    }

    fn target(&mut self, fixup: &Fixup, addend: i64) -> String {
        let base = match &fixup.target {
            Target::Symbol(name) => symbol_text(name),
            Target::Place(place) => self.label(*place),
        };
        base + &signed(addend)
    }

    fn function(&mut self, function: &PlacedFunction) -> fmt::Result {
        let name = &function.name;
        self.define(name)?;
        writeln!(self.out, "\t.cfi_startproc\n\t.intel_syntax noprefix")?;
        let (section, range) = (&self.image.sections[function.place.section], code_range(function));
        let instructions = decode(function);
        let is_local_branch =
            |inst: &&Instruction| is_branch(inst) && fixups_in(section, inst.ip()..inst.next_ip()).is_empty();
        let branches = instructions.iter().filter(is_local_branch).map(Instruction::near_branch_target);
        let cases = function.entries.iter().map(|&target| range.start + u64::from(target));
        let targets: BTreeSet<u64> =
            branches.chain(cases).filter(|at| (range.start..=range.end).contains(at)).collect();
        for &offset in &targets {
            self.label(Place { offset, ..function.place });
        }
        // Inline assembly may hold data, or depend on the length of its instructions.
        let verbatim = has_inline_assembly(function);
        let (mut lines, mut steps) = (function.lines().peekable(), function.code.unwind.iter().peekable());
        let mut last_line = None;
        for instruction in instructions.iter().map(Some).chain([None]) {
            let offset = instruction.map_or(range.end, Instruction::ip);
            let reached = |at: u32| range.start + u64::from(at) <= offset;
            while let Some(&(_, step)) = steps.next_if(|step| reached(step.0)) {
                self.unwind_step(step)?;
            }
            if targets.contains(&offset) {
                let label = self.label(Place { offset, ..function.place });
                writeln!(self.out, "{label}:")?;
            }
            let Some(instruction) = instruction else { break };
            while let Some((_, position)) = lines.next_if(|line| reached(line.0)) {
                self.source_line(position, &mut last_line)?;
            }
            self.instruction(instruction, function.place.section, verbatim)?;
        }
        writeln!(self.out, "\t.att_syntax\n\t.cfi_endproc\n\t.size {0}, .-{0}", symbol_text(name))
    }

    fn unwind_step(&mut self, step: UnwindStep) -> fmt::Result {
        match step {
            UnwindStep::FrameAddress { register, offset } => {
                writeln!(self.out, "\t.cfi_def_cfa {}, {offset}", dwarf_register(register))
            }
            UnwindStep::Saved { register, below } => {
                writeln!(self.out, "\t.cfi_offset {}, -{below}", dwarf_register(register))
            }
            UnwindStep::Remember => writeln!(self.out, "\t.cfi_remember_state"),
            UnwindStep::Restore => writeln!(self.out, "\t.cfi_restore_state"),
        }
    }

    fn source_line(&mut self, position: SourcePosition, last: &mut Option<(Name, u32)>) -> fmt::Result {
        let SourcePosition { file, line, column } = position;
        if last.replace((file.clone(), line)).is_none_or(|last| last.0 != file || last.1 != line) {
            writeln!(self.out, "\t# {}:{line}", file.escape_debug())?;
        }
        let Some(files) = &mut self.files else { return Ok(()) };
        let (index, is_new) = files.insert_full(file.clone());
        if is_new {
            writeln!(self.out, "\t.file {} {}", index + 1, quoted(file.as_bytes()))?;
        }
        writeln!(self.out, "\t.loc {} {line} {column}", index + 1)
    }
}

/// Everything that has a place, in order, but for aliases, constructors and destructors.
fn items<'i>(image: &'i Image) -> Vec<(Place, Item<'i>)> {
    let mut items = Vec::new();
    items.extend(image.functions.iter().map(|function| (function.place, Item::Function(function))));
    items.extend(image.pools.iter().map(|pool| (pool.place, Item::Constants(pool))));
    items.extend(image.jump_tables.iter().map(|(place, table)| (*place, Item::JumpTable(table))));
    let variables = image.module.symbols.iter().filter(|symbol| symbol.variable().is_some()).map(|s| s.name());
    items.extend(variables.filter_map(|name| Some((image.definitions.get(name)?.place, Item::Variable(name)))));
    items.sort_by_key(|(place, _)| *place);
    items
}

fn code_range(function: &PlacedFunction) -> Range<u64> {
    function.place.offset..function.place.offset + function.code.bytes.len() as u64
}

fn fixups_in(section: &Section, range: Range<u64>) -> &[Fixup] {
    let from = |offset| section.fixups.partition_point(|fixup| fixup.offset < offset);
    &section.fixups[from(range.start)..from(range.end)]
}

fn has_inline_assembly(function: &PlacedFunction) -> bool {
    let has_code =
        |attr: &Attr| matches!(attr, Attr::Asm(asm) if asm.encoded.as_ref().is_some_and(|e| !e.bytes.is_empty()));
    function.source.all_ops().into_iter().any(|op| has_code(function.source.attr(op)))
}
