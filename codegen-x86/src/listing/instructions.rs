//! Decodes the instructions of a function, and spells each so that the assembler encodes it again.

use super::spelling::{byte_list, is_intel_keyword, is_plain, signed};
use super::{Listing, fixups_in};
use crate::code::RelocationKind;
use crate::elf::relocation_type;
use crate::image::{Field, Fixup, Place, PlacedFunction, Target};
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, Mnemonic, OpKind};
use std::collections::BTreeSet;
use std::fmt::{self, Write};

impl Listing<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction, index: usize, verbatim: bool) -> fmt::Result {
        let section = &self.image.sections[index];
        let fixups = fixups_in(section, instruction.ip()..instruction.next_ip());
        let text = self.instruction_text(instruction, index, fixups.first());
        let bytes = &section.bytes[instruction.ip() as usize..instruction.next_ip() as usize];
        if !verbatim && fixups.iter().all(|fixup| self.can_spell(fixup, bytes)) {
            return writeln!(self.out, "\t{text}");
        }
        for fixup in fixups {
            let (kind, target) = (relocation_type(self.image, section, fixup).1, self.target(fixup, fixup.addend));
            let at = fixup.offset - instruction.ip();
            writeln!(self.out, "\t.att_syntax; .reloc .+{at}, {kind}, {target}; .intel_syntax noprefix")?;
        }
        writeln!(self.out, "\t.byte {:<40} # {}", byte_list(bytes), text.replace(['\n', '\r'], " "))
    }

    /// Whether the assembler would encode the text of the instruction `bytes` with this very relocation.
    fn can_spell(&self, fixup: &Fixup, bytes: &[u8]) -> bool {
        let Target::Symbol(name) = &fixup.target else { return true };
        let ordinary = match fixup.field {
            // The call after a thread-local lookup has prefixes that the linker needs.
            Field::Code(RelocationKind::Call) => bytes[0] != 0x66,
            Field::Code(RelocationKind::Got) => !self.image.is_far(name),
            Field::Code(RelocationKind::Relative | RelocationKind::TlsInitialExec) => true,
            _ => false,
        };
        ordinary && is_plain(name) && !is_intel_keyword(name)
    }

    fn instruction_text(&mut self, instruction: &Instruction, section: usize, fixup: Option<&Fixup>) -> String {
        let mut text = String::new();
        let reference = fixup.map(|fixup| {
            let suffix = match fixup.field {
                Field::Code(RelocationKind::Call) => "@PLT",
                Field::Code(RelocationKind::Got) => "@GOTPCREL",
                Field::Code(RelocationKind::TlsGeneralDynamic) => "@TLSGD",
                Field::Code(RelocationKind::TlsInitialExec) => "@GOTTPOFF",
                _ => "",
            };
            self.target(fixup, 0) + suffix + &signed(fixup.addend + (instruction.next_ip() - fixup.offset) as i64)
        });
        if is_branch(instruction) {
            self.formatter.format_mnemonic(instruction, &mut text);
            let target = || self.label(Place { section, offset: instruction.near_branch_target() });
            return format!("{text} {}", reference.unwrap_or_else(target));
        }
        if instruction.mnemonic() == Mnemonic::Nop {
            return format!(".nops {}", instruction.len());
        }
        self.formatter.format(instruction, &mut text);
        if text.starts_with('f') {
            text = x87_text(text);
        }
        match (reference, fixup) {
            (Some(reference), _) if instruction.is_ip_rel_memory_operand() => {
                text.replacen("[rip]", &format!("[rip+{reference}]"), 1)
            }
            (_, Some(fixup)) => text.replacen(']', &format!("+{}@TPOFF]", self.target(fixup, fixup.addend)), 1),
            _ => text,
        }
    }
}

/// The instructions of `function`, with offsets in the section for addresses. Data inside inline assembly may
/// decode as anything, so no instruction is allowed to run over a place that is known to start one.
pub(super) fn decode(function: &PlacedFunction) -> Vec<Instruction> {
    let code = &function.code;
    let mut starts: BTreeSet<u32> = function.entries.iter().copied().collect();
    starts.extend(code.unwind.iter().map(|step| step.0).chain([0, code.bytes.len() as u32]));
    let pieces = starts.iter().zip(starts.iter().skip(1)).flat_map(|(&start, &end)| {
        let (bytes, address) = (&code.bytes[start as usize..end as usize], function.place.offset + u64::from(start));
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
    });
    pieces.collect()
}

/// An x87 instruction as the assembler spells it, which names the top of the stack only beside another register.
fn x87_text(mut text: String) -> String {
    if text.contains('[') || ["fld ", "fst ", "fstp ", "fxch "].iter().any(|name| text.starts_with(name)) {
        text = text.replacen(" st, ", " ", 1).trim_end_matches(", st").into();
    }
    (0..8).fold(text, |text, n| text.replace(&format!(" st{n}"), &format!(" st({n})")))
}

pub(super) fn is_branch(instruction: &Instruction) -> bool {
    instruction.op_count() == 1 && instruction.op0_kind() == OpKind::NearBranch64
}
