//! Encodes an instruction whose registers are known, in its shortest form.

use super::form::{self, Form};
use super::{RBP, RSP};
use dynasmrt::DynasmApi;

/// `base + index << shift + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    pub(crate) base: Option<u8>,
    pub(crate) index: Option<(u8, u8)>,
    pub(crate) offset: i32,
}

impl Memory {
    pub(crate) fn at(base: u8, offset: i32) -> Self {
        Self { base: Some(base), index: None, offset }
    }
}

/// What the `r/m` field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The instruction has no such field.
    None,
    Register(u8),
    Memory(Memory),
    /// `[rip + 0]`, for a relocation to fill in.
    Relative,
}

/// An instruction with all its operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoded {
    pub(crate) form: Form,
    pub(crate) reg: Option<u8>,
    /// The extra operand of a VEX form. Zero also stands for none.
    pub(crate) vvvv: u8,
    pub(crate) rm: Place,
    pub(crate) imm: i64,
}

impl Encoded {
    pub(crate) fn new(form: Form, reg: u8, rm: Place) -> Self {
        Self { form, reg: Some(reg), vvvv: 0, rm, imm: 0 }
    }

    /// An instruction with no register in the `reg` field.
    pub(crate) fn unary(form: Form, rm: Place, imm: i64) -> Self {
        Self { form, reg: None, vvvv: 0, rm, imm }
    }

    /// The bytes that follow the displacement.
    pub(crate) fn trailing_bytes(&self) -> usize {
        self.form.immediate_bytes.into()
    }

    pub(crate) fn write(&self, out: &mut impl DynasmApi) {
        let form = self.form;
        let reg = self.reg.unwrap_or(form.digit);
        let (index, base) = match self.rm {
            Place::Register(register) => (0, register),
            Place::Memory(memory) => (memory.index.map_or(0, |index| index.0), memory.base.unwrap_or(0)),
            Place::None | Place::Relative => (0, 0),
        };
        let extension = u8::from(form.has(form::WIDE)) << 3 | reg >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if form.has(form::VEX) {
            self.write_vex(out, extension);
        } else {
            self.write_prefixes(out, extension);
        }
        if form.has(form::IN_OPCODE) {
            out.push(form.opcode | base & 7);
        } else {
            out.push(form.opcode);
            write_modrm(out, (reg & 7) << 3, self.rm);
        }
        out.extend(&self.imm.to_le_bytes()[..self.trailing_bytes()]);
    }

    fn write_prefixes(&self, out: &mut impl DynasmApi, extension: u8) {
        let form = self.form;
        let prefixes = [(form.has(form::WORD), 0x66), (form.has(form::LOCK), 0xf0), (form.prefix != 0, form.prefix)];
        out.extend(prefixes.into_iter().filter_map(|(present, byte)| present.then_some(byte)));
        // Without a REX prefix, the byte registers 4 to 7 are `ah` to `bh`.
        let needs_low_byte = form.has(form::BYTE_REG) && matches!(self.reg, Some(4..8))
            || form.has(form::BYTE_RM) && matches!(self.rm, Place::Register(4..8));
        if extension != 0 || needs_low_byte {
            out.push(0x40 | extension);
        }
        let escapes: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
        out.extend(escapes[usize::from(form.map)]);
    }

    fn write_vex(&self, out: &mut impl DynasmApi, extension: u8) {
        let form = self.form;
        let prefix = match form.prefix {
            0x66 => 1,
            0xf3 => 2,
            0xf2 => 3,
            _ => 0,
        };
        let tail = (!self.vvvv & 15) << 3 | u8::from(form.has(form::YMM)) << 2 | prefix;
        if extension & 0b1011 == 0 && form.map == form::MAP_0F {
            out.extend([0xc5, (!extension & 4) << 5 | tail]);
        } else {
            out.extend([0xc4, (!extension & 7) << 5 | form.map, (extension & 8) << 4 | tail]);
        }
    }
}

fn write_modrm(out: &mut impl DynasmApi, reg: u8, rm: Place) {
    let Memory { base, index, offset } = match rm {
        Place::None => return,
        Place::Register(register) => return out.push(0xc0 | reg | register & 7),
        Place::Relative => return out.extend([reg | RBP, 0, 0, 0, 0]),
        Place::Memory(memory) => memory,
    };
    // In these fields `rsp` stands for no index, and `rbp` without a displacement for no base.
    let scaled = index.map_or(RSP << 3, |(register, shift)| shift << 6 | (register & 7) << 3);
    let Some(base) = base.map(|base| base & 7) else {
        out.extend([reg | RSP, scaled | RBP]);
        return out.push_i32(offset);
    };
    let (mode, bytes) = match offset {
        0 if base != RBP => (0x00, 0),
        -128..128 => (0x40, 1),
        _ => (0x80, 4),
    };
    if index.is_some() || base == RSP {
        out.extend([mode | reg | RSP, scaled | base]);
    } else {
        out.push(mode | reg | base);
    }
    out.extend(&offset.to_le_bytes()[..bytes]);
}

/// Fills `bytes` bytes with as few instructions as every processor decodes at full speed.
pub(crate) fn pad_with_nops(out: &mut impl DynasmApi, mut bytes: usize) {
    const NOPS: [&[u8]; 10] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0],
        &[0x0f, 0x1f, 0x44, 0, 0],
        &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
        &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
        &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    ];
    while bytes > 0 {
        let nop = NOPS[bytes.min(NOPS.len()) - 1];
        out.extend(nop);
        bytes -= nop.len();
    }
}
