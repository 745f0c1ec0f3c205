//! Unwind tables, line tables and the list of functions, for debuggers and profilers.
//!
//! In the addresses that gimli writes, a symbol is an index into [`Image::functions`].

use crate::code::UnwindStep;
use crate::image::{Image, PlacedFunction};
use gimli::write::{
    Address, AttributeValue, CallFrameInstruction, CommonInformationEntry, DwarfUnit, EhFrame, EndianVec, FileId,
    FrameDescriptionEntry, FrameTable, LineProgram, LineString, Range, RangeList, RelocateWriter, Relocation, Result,
    Sections,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian, Register, SectionId, X86_64};
use hopt_ir::Linkage;

/// The bytes of a section, with the fields that the linker fills in.
#[derive(Clone)]
pub(super) struct DwarfSection {
    pub(super) bytes: EndianVec<LittleEndian>,
    pub(super) relocations: Vec<Relocation>,
}

impl DwarfSection {
    fn new() -> Self {
        Self { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for DwarfSection {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// DWARF's number for a general register, which differs from the encoding's for the first eight.
pub(crate) fn dwarf_register(register: u8) -> u16 {
    [0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(register)).copied().unwrap_or(register.into())
}

fn start_of(function: usize) -> Address {
    Address::Symbol { symbol: function, addend: 0 }
}

/// `.eh_frame`.
pub(super) fn unwind_section(image: &Image) -> Result<(SectionId, DwarfSection)> {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut on_entry = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    on_entry.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    on_entry.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, 8));
    on_entry.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    let mut table = FrameTable::default();
    let on_entry = table.add_cie(on_entry);
    for (index, function) in image.functions.iter().enumerate() {
        let mut description = FrameDescriptionEntry::new(start_of(index), function.code.bytes.len() as u32);
        for &(offset, step) in &function.code.unwind {
            description.add_instruction(offset, frame_instruction(step));
        }
        table.add_fde(on_entry, description);
    }
    let mut section = EhFrame(DwarfSection::new());
    table.write_eh_frame(&mut section)?;
    Ok((SectionId::EhFrame, section.0))
}

fn frame_instruction(step: UnwindStep) -> CallFrameInstruction {
    let dwarf = |register| Register(dwarf_register(register));
    match step {
        UnwindStep::FrameAddress { register, offset } => CallFrameInstruction::Cfa(dwarf(register), offset as i32),
        UnwindStep::Saved { register, below } => CallFrameInstruction::Offset(dwarf(register), -(below as i32)),
        UnwindStep::Remember => CallFrameInstruction::RememberState,
        UnwindStep::Restore => CallFrameInstruction::RestoreState,
    }
}

/// One compilation unit, with its lines and an entry for each function. Version 4 is the one that every tool reads.
pub(super) fn debug_sections(image: &Image, directory: Option<&str>) -> Result<Vec<(SectionId, DwarfSection)>> {
    let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
    let current = std::env::current_dir().unwrap_or_default();
    let directory = dwarf_string(directory.unwrap_or(&current.to_string_lossy()), ".");
    let first_file = || image.functions.iter().find_map(|function| Some(&function.source.origins().first()?.file));
    let file = dwarf_string(image.module.source_file.as_ref().or_else(first_file).map_or("", |file| file), "-");
    let mut dwarf = DwarfUnit::new(encoding);
    let (line_directory, line_file) = (LineString::String(directory.clone()), LineString::String(file.clone()));
    dwarf.unit.line_program =
        LineProgram::new(encoding, LineEncoding::default(), line_directory, None, line_file, None);

    let mut ranges = Vec::new();
    for (index, function) in image.functions.iter().enumerate().filter(|(_, placed)| !placed.code.bytes.is_empty()) {
        add_lines(&mut dwarf.unit.line_program, index, function);
        add_subprogram(&mut dwarf, image, index);
        ranges.push(Range::StartLength { begin: start_of(index), length: function.code.bytes.len() as u64 });
    }
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let unit = dwarf.unit.get_mut(dwarf.unit.root());
    unit.set(gimli::DW_AT_producer, AttributeValue::String(concat!("hopt ", env!("CARGO_PKG_VERSION")).into()));
    unit.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    unit.set(gimli::DW_AT_name, AttributeValue::String(file));
    unit.set(gimli::DW_AT_comp_dir, AttributeValue::String(directory));
    unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
    unit.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));

    let mut sections = Sections::new(DwarfSection::new());
    dwarf.write(&mut sections)?;
    let mut written = Vec::new();
    sections.for_each_mut(|id, section| -> Result<()> {
        if !section.bytes.slice().is_empty() {
            written.push((id, std::mem::replace(section, DwarfSection::new())));
        }
        Ok(())
    })?;
    Ok(written)
}

/// DWARF's strings end at a zero byte, and an empty name ends a list of files.
fn dwarf_string(text: &str, if_empty: &str) -> Vec<u8> {
    if text.is_empty() { if_empty.into() } else { text.replace('\0', "?").into() }
}

fn file_id(program: &mut LineProgram, file: &str) -> FileId {
    program.add_file(LineString::String(dwarf_string(file, "-")), program.default_directory(), None)
}

fn add_lines(program: &mut LineProgram, index: usize, function: &PlacedFunction) {
    let size = function.code.bytes.len() as u64;
    program.begin_sequence(Some(start_of(index)));
    for (offset, position) in function.lines().filter(|&(offset, _)| u64::from(offset) < size) {
        let file = file_id(program, &position.file);
        let row = program.row();
        (row.address_offset, row.file) = (offset.into(), file);
        (row.line, row.column) = (position.line.into(), position.column.into());
        program.generate_row();
    }
    program.end_sequence(size);
}

fn add_subprogram(dwarf: &mut DwarfUnit, image: &Image, index: usize) {
    let function @ PlacedFunction { source, code, .. } = &image.functions[index];
    let declared = source.origins().first().map(|at| (file_id(&mut dwarf.unit.line_program, &at.file), at.line));
    let internal = image.module.symbols.get(source.name()).is_some_and(|symbol| symbol.linkage == Linkage::Internal);
    let id = dwarf.unit.add(dwarf.unit.root(), gimli::DW_TAG_subprogram);
    let entry = dwarf.unit.get_mut(id);
    entry.set(gimli::DW_AT_name, AttributeValue::String(source.name().as_bytes().to_vec()));
    entry.set(gimli::DW_AT_external, AttributeValue::Flag(!internal && !function.is_cold_part()));
    entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start_of(index)));
    entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(code.bytes.len() as u64));
    if let Some((file, line)) = declared {
        entry.set(gimli::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
        entry.set(gimli::DW_AT_decl_line, AttributeValue::Udata(line.into()));
    }
}
