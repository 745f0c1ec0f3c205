//! The ELF object around an index and its bodies.
//!
//! Its symbol table lists the unit's real symbols, so `ar`, `ranlib` and `nm` need no plug-in.

use super::index::{Binding, Index, Kind, Visibility};
use crate::Error;
use object::write::{Object, Relocation, Symbol, SymbolId, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind, SymbolFlags, elf};

pub(super) const INDEX_SECTION: &str = ".hopt.index";
pub(super) const BODY_SECTION: &str = ".hopt.bodies";
/// Every object defines this, so the index of an archive tells whether it has any.
pub(super) const MARKER: &str = "__hopt_lto_object";
/// Nothing defines this, so a linker that is given the object fails, and prints the name.
const COMPLAINT: &str = "this_object_was_compiled_with_flto_and_must_be_linked_by_hcc";

pub(super) fn write(index: &Index, bodies: Vec<u8>) -> Result<Vec<u8>, Error> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let mut section = |name: &str, kind| object.add_section(Vec::new(), name.into(), kind);
    let (text, data) = (section(".text", SectionKind::Text), section(".data", SectionKind::Data));
    let (thread_data, startup) = (section(".tdata", SectionKind::Tls), section(".init_array", SectionKind::Data));
    let (index_section, body_section) =
        (section(INDEX_SECTION, SectionKind::Other), section(BODY_SECTION, SectionKind::Other));
    section(".note.GNU-stack", SectionKind::Other);
    object.set_section_data(index_section, index.encode(), 1);
    object.set_section_data(body_section, bodies, 1);
    for placeholder in [text, data, thread_data, startup] {
        object.set_section_data(placeholder, vec![0; 8], 8);
    }

    let graph = &index.graph;
    for (id, symbol) in (0..).zip(&graph.symbols) {
        let binding = match symbol.binding {
            Binding::Local | Binding::Guessed => continue,
            Binding::Weak => elf::STB_WEAK,
            Binding::Strong | Binding::Common => elf::STB_GLOBAL,
        };
        let (kind, place) = match symbol.definition.map(|node| &graph.definitions[node as usize]) {
            None => (elf::STT_NOTYPE, SymbolSection::Undefined),
            Some(definition) if definition.is_thread_local => (elf::STT_TLS, SymbolSection::Section(thread_data)),
            Some(_) if symbol.binding == Binding::Common => (elf::STT_OBJECT, SymbolSection::Common),
            Some(definition) if definition.kind == Kind::Variable => (elf::STT_OBJECT, SymbolSection::Section(data)),
            Some(_) => (elf::STT_FUNC, SymbolSection::Section(text)),
        };
        add_symbol(&mut object, graph.name(id), binding | kind, symbol.visibility, place);
    }
    add_symbol(&mut object, MARKER, elf::STB_WEAK | elf::STT_OBJECT, Visibility::Hidden, SymbolSection::Section(data));

    // A hidden symbol must be defined even in a shared library, and no linker collects `.init_array` as garbage.
    let info = elf::STB_GLOBAL | elf::STT_NOTYPE;
    let symbol = add_symbol(&mut object, COMPLAINT, info, Visibility::Hidden, SymbolSection::Undefined);
    object.section_mut(startup).flags =
        SectionFlags::Elf { sh_type: elf::SHT_INIT_ARRAY, sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE };
    let relocation =
        Relocation { offset: 0, symbol, addend: 0, flags: RelocationFlags::Elf { r_type: elf::R_X86_64_64 } };
    let written = object.add_relocation(startup, relocation).and_then(|()| object.write());
    written.map_err(|error| Error::input(format!("cannot write the object: {error}")))
}

fn add_symbol(
    object: &mut Object<'_>,
    name: &str,
    st_info: elf::SymbolInfo,
    visibility: Visibility,
    section: SymbolSection,
) -> SymbolId {
    let visibility = match visibility {
        Visibility::Default => elf::STV_DEFAULT,
        Visibility::Protected => elf::STV_PROTECTED,
        Visibility::Hidden => elf::STV_HIDDEN,
    };
    let common = u64::from(section == SymbolSection::Common);
    object.add_symbol(Symbol {
        name: name.into(),
        value: common,
        size: common,
        kind: object::SymbolKind::Data,
        scope: object::SymbolScope::Dynamic,
        weak: false,
        section,
        flags: SymbolFlags::Elf { st_info, st_other: visibility.into() },
    })
}
