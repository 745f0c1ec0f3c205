//! Relocatable ELF objects.

mod dwarf;

pub(crate) use dwarf::dwarf_register;

use crate::code::RelocationKind;
use crate::image::{Content, Field, Fixup, Image, LARGE_SECTION, Section, Target, is_in_family, refuse_assembly};
use crate::options::Options;
use dwarf::{DwarfSection, debug_sections, unwind_section};
use gimli::write::RelocationTarget;
use hopt_ir::{Diagnostic, Linkage, Module, Name, Visibility};
use object::write::{self, Object, SectionId, SymbolId, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind, SymbolFlags, elf};
use rustc_hash::FxHashMap;

/// The section lies beyond the reach of 32-bit offsets, so the linker puts it last.
const SHF_X86_64_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);

/// Compiles `module` to a relocatable ELF object.
pub fn emit_object(module: &Module, options: &Options) -> Result<Vec<u8>, Diagnostic> {
    refuse_assembly(module)?;
    let image = Image::new(module, options)?;
    let written = write_object(&image, options);
    written.map_err(|error| Diagnostic::new(format!("cannot write the object: {error}"), None))
}

fn write_object(image: &Image, options: &Options) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let mut writer = Writer { image, object, sections: Vec::new(), symbols: FxHashMap::default() };
    if let Some(file) = &image.module.source_file {
        writer.object.add_file_symbol(file.rsplit(['/', '\0']).next().unwrap_or_default().into());
    }
    for (name, section) in &image.sections {
        writer.add_section(name, section);
    }
    if image.definitions.values().any(|definition| definition.content == Content::Resolver) {
        let (os_abi, e_flags) = (elf::ELFOSABI_GNU, Default::default());
        writer.object.flags = object::FileFlags::Elf { os_abi, abi_version: 0, e_flags };
    }
    writer.add_symbols();
    writer.add_relocations()?;
    if !image.functions.is_empty() {
        writer.add_dwarf(&[unwind_section(image)?])?;
        if options.debug_lines {
            writer.add_dwarf(&debug_sections(image, options.source_directory.as_deref())?)?;
        }
    }
    // Without this section the linker makes the stack executable.
    writer.object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    Ok(writer.object.write()?)
}

struct Writer<'i> {
    image: &'i Image<'i>,
    object: Object<'i>,
    /// For each section of the image.
    sections: Vec<SectionId>,
    symbols: FxHashMap<&'i Name, SymbolId>,
}

impl<'i> Writer<'i> {
    fn add_section(&mut self, name: &str, section: &'i Section) {
        let kind = if section.zeroed { SectionKind::UninitializedData } else { SectionKind::Data };
        let id = self.object.add_section(Vec::new(), name.into(), kind);
        let written = self.object.section_mut(id);
        written.flags = section_flags(name, section);
        if section.zeroed {
            written.append_bss(section.size, section.align);
        } else if section.bytes.len() as u64 == section.size {
            written.set_data(&section.bytes[..], section.align);
        } else {
            let mut bytes = vec![0; section.size as usize];
            bytes[..section.bytes.len()].copy_from_slice(&section.bytes);
            written.set_data(bytes, section.align);
        }
        self.sections.push(id);
    }

    fn add_symbols(&mut self) {
        let image = self.image;
        for (name, definition) in &image.definitions {
            let kind = match definition.content {
                Content::Code => elf::STT_FUNC,
                Content::Data => elf::STT_OBJECT,
                Content::ThreadLocal => elf::STT_TLS,
                Content::Resolver => elf::STT_GNU_IFUNC,
            };
            let section = SymbolSection::Section(self.sections[definition.place.section]);
            self.add_symbol(name, kind, section, definition.place.offset, definition.size);
        }
        for (symbol, variable) in image.commons() {
            let kind = if variable.thread_local { elf::STT_TLS } else { elf::STT_OBJECT };
            self.add_symbol(symbol.name(), kind, SymbolSection::Common, symbol.align.into(), variable.size.max(1));
        }
        for name in image.referenced_symbols() {
            if !self.symbols.contains_key(name) {
                let variable = image.module.symbols.get(name).and_then(|symbol| symbol.variable());
                let kind = if variable.is_some_and(|v| v.thread_local) { elf::STT_TLS } else { elf::STT_NOTYPE };
                self.add_symbol(name, kind, SymbolSection::Undefined, 0, 0);
            }
        }
    }

    fn add_symbol(&mut self, name: &'i Name, kind: elf::SymbolType, section: SymbolSection, value: u64, size: u64) {
        let declared = self.image.module.symbols.get(name);
        let binding = match declared.map(|symbol| symbol.linkage) {
            Some(Linkage::Internal) if section != SymbolSection::Undefined => elf::STB_LOCAL,
            Some(Linkage::Weak | Linkage::LinkOnce | Linkage::WeakEquivalent) => elf::STB_WEAK,
            // The cold part of a function.
            None if section != SymbolSection::Undefined => elf::STB_LOCAL,
            _ => elf::STB_GLOBAL,
        };
        let visibility = match declared.map(|symbol| symbol.visibility) {
            Some(Visibility::Hidden) => elf::STV_HIDDEN,
            Some(Visibility::Protected) => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        };
        let local = binding == elf::STB_LOCAL;
        let id = self.object.add_symbol(write::Symbol {
            name: name.as_bytes().to_vec(),
            value,
            size,
            kind: object::SymbolKind::Data,
            scope: if local { object::SymbolScope::Compilation } else { object::SymbolScope::Dynamic },
            weak: binding == elf::STB_WEAK,
            section,
            flags: SymbolFlags::Elf { st_info: binding | kind, st_other: visibility.into() },
        });
        self.symbols.insert(name, id);
    }

    fn add_relocations(&mut self) -> write::Result<()> {
        for (index, section) in self.image.sections.values().enumerate() {
            for fixup in &section.fixups {
                let (symbol, start) = match &fixup.target {
                    Target::Symbol(name) => (self.symbols[name], 0),
                    Target::Place(place) => (self.object.section_symbol(self.sections[place.section]), place.offset),
                };
                let (r_type, _) = relocation_type(self.image, section, fixup);
                let (offset, addend) = (fixup.offset, fixup.addend.wrapping_add_unsigned(start));
                let relocation = write::Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } };
                self.object.add_relocation(self.sections[index], relocation)?;
            }
        }
        Ok(())
    }

    /// Adds sections that refer to each other and to functions.
    fn add_dwarf(&mut self, sections: &[(gimli::SectionId, DwarfSection)]) -> write::Result<()> {
        let mut ids = FxHashMap::default();
        for (name, section) in sections {
            let (kind, align) = match name {
                gimli::SectionId::EhFrame => (SectionKind::ReadOnlyData, 8),
                gimli::SectionId::DebugStr => (SectionKind::DebugString, 1),
                _ => (SectionKind::Debug, 1),
            };
            let id = self.object.add_section(Vec::new(), name.name().into(), kind);
            self.object.set_section_data(id, section.bytes.slice().to_vec(), align);
            ids.insert(*name, id);
        }
        for (name, section) in sections {
            for relocation in &section.relocations {
                let (target, start) = match relocation.target {
                    RelocationTarget::Section(section) => (ids[&section], 0),
                    RelocationTarget::Symbol(function) => {
                        let place = self.image.functions[function].place;
                        (self.sections[place.section], place.offset)
                    }
                };
                let r_type = match (relocation.eh_pe, relocation.size) {
                    (Some(_), _) => elf::R_X86_64_PC32,
                    (None, 4) => elf::R_X86_64_32,
                    (None, _) => elf::R_X86_64_64,
                };
                let (symbol, flags) = (self.object.section_symbol(target), RelocationFlags::Elf { r_type });
                let (offset, addend) = (relocation.offset as u64, relocation.addend + start as i64);
                self.object.add_relocation(ids[name], write::Relocation { offset, symbol, addend, flags })?;
            }
        }
        Ok(())
    }
}

/// The type of a section, as a number and as the assembler spells it.
pub(crate) fn section_type(name: &str, section: &Section) -> (elf::SectionType, &'static str) {
    match name {
        _ if section.zeroed => (elf::SHT_NOBITS, "nobits"),
        _ if is_in_family(name, ".init_array") => (elf::SHT_INIT_ARRAY, "init_array"),
        _ if is_in_family(name, ".fini_array") => (elf::SHT_FINI_ARRAY, "fini_array"),
        _ if is_in_family(name, ".preinit_array") => (elf::SHT_PREINIT_ARRAY, "preinit_array"),
        _ if is_in_family(name, ".note") => (elf::SHT_NOTE, "note"),
        _ => (elf::SHT_PROGBITS, "progbits"),
    }
}

/// The flags of a section, as bits and as the assembler spells them.
pub(crate) fn section_attributes(name: &str, section: &Section) -> impl Iterator<Item = (elf::SectionFlags, char)> {
    let all = [
        (true, elf::SHF_ALLOC, 'a'),
        (section.writable, elf::SHF_WRITE, 'w'),
        (section.executable, elf::SHF_EXECINSTR, 'x'),
        (section.thread_local, elf::SHF_TLS, 'T'),
        (name == LARGE_SECTION, SHF_X86_64_LARGE, 'l'),
    ];
    all.into_iter().filter_map(|(set, flag, letter)| set.then_some((flag, letter)))
}

fn section_flags(name: &str, section: &Section) -> SectionFlags {
    let sh_flags = section_attributes(name, section).fold(elf::SectionFlags(0), |all, (flag, _)| all | flag);
    SectionFlags::Elf { sh_type: section_type(name, section).0, sh_flags }
}

/// The relocation for a fixup, as a number and by name.
pub(crate) fn relocation_type(image: &Image, section: &Section, fixup: &Fixup) -> (elf::RelocationType, &'static str) {
    macro_rules! named {
        ($name:ident) => {
            (elf::$name, stringify!($name))
        };
    }
    match fixup.field {
        Field::Pointer => named!(R_X86_64_64),
        Field::Code(RelocationKind::Call) => named!(R_X86_64_PLT32),
        Field::Code(RelocationKind::Relative) => named!(R_X86_64_PC32),
        Field::Code(RelocationKind::Got) if may_become_lea(image, section, fixup) => named!(R_X86_64_REX_GOTPCRELX),
        Field::Code(RelocationKind::Got) => named!(R_X86_64_GOTPCREL),
        Field::Code(RelocationKind::TlsGeneralDynamic) => named!(R_X86_64_TLSGD),
        Field::Code(RelocationKind::TlsInitialExec) => named!(R_X86_64_GOTTPOFF),
        Field::Code(RelocationKind::TlsLocalExec) => named!(R_X86_64_TPOFF32),
    }
}

/// Whether the linker may replace this load from the global offset table, should the symbol turn out to be local.
fn may_become_lea(image: &Image, section: &Section, fixup: &Fixup) -> bool {
    let is_move = matches!(section.bytes[..fixup.offset as usize], [.., 0x48..=0x4f, 0x8b, _]);
    is_move && matches!(&fixup.target, Target::Symbol(name) if !image.is_far(name))
}
