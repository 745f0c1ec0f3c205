//! Decodes every form with iced-x86.

use super::form::{self, Form};
use super::*;
use dynasmrt::SimpleAssembler;
use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions, Mnemonic, Register,
};

const SIZES: [Size; 4] = [Size::Byte, Size::Word, Size::Long, Size::Quad];

fn decode(encoded: Encoded) -> Instruction {
    let mut out = SimpleAssembler::new();
    encoded.write(&mut out);
    let instruction = Decoder::new(64, &out.ops, DecoderOptions::NONE).decode();
    assert_eq!(instruction.len(), out.ops.len(), "{encoded:?}");
    instruction
}

fn text(encoded: Encoded) -> String {
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_memory_size_options(MemorySizeOptions::Always);
    let mut text = String::new();
    formatter.format(&decode(encoded), &mut text);
    text
}

fn name(register: u8, size: Size) -> String {
    let Some(stem) = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(usize::from(register)) else {
        return format!("r{register}{}", ["b", "w", "d", ""][size as usize]);
    };
    match size {
        Size::Byte => format!("{}l", stem.trim_end_matches('x')),
        Size::Word => stem.to_string(),
        Size::Long => format!("e{stem}"),
        Size::Quad => format!("r{stem}"),
    }
}

/// Checks `form` with every pair of registers against a pattern such as `add reg,rm`.
fn check(form: Form, size: Size, pattern: &str) {
    for (reg, rm) in (0..16).flat_map(|reg| (0..16).map(move |rm| (reg, rm))) {
        let vvvv = if pattern.contains("vvvv") { (reg + 5) % 16 } else { 0 };
        // The formatter names a register once if `imul` both reads and writes it.
        let pattern = if reg == rm && pattern == "imul reg,rm,imm" { "imul reg,imm" } else { pattern };
        let reg_field = pattern.contains("reg").then_some(reg);
        let expected = [("reg", reg), ("rm", rm), ("vvvv", vvvv)]
            .into_iter()
            .fold(pattern.replace("imm", "5"), |text, (field, register)| text.replace(field, &name(register, size)));
        assert_eq!(text(Encoded { form, reg: reg_field, vvvv, rm: Place::Register(rm), imm: 5 }), expected);
    }
}

/// The form with `ecx` or `xmm1` in the `reg` field, if `expected` has a use for it.
fn sample(form: Form, rm: Place, expected: &str) -> String {
    let reg = (expected.contains("cx") || expected.contains("xmm1")).then_some(RCX);
    text(Encoded { form, reg, vvvv: 0, rm, imm: 5 })
}

#[test]
fn integer_forms_at_every_size() {
    for size in SIZES {
        let long_forms = if size >= Size::Long { form::LONG_AND_QUAD } else { &[] };
        for &(form, pattern) in form::ALL_SIZES.iter().chain(long_forms) {
            check(form.sized(size), size, pattern);
            assert_eq!(form.sized(size).size(), size);
        }
        for alu in [Alu::Add, Alu::Or, Alu::Adc, Alu::Sbb, Alu::And, Alu::Sub, Alu::Xor, Alu::Cmp] {
            let mnemonic = format!("{alu:?}").to_lowercase();
            check(alu.reg_rm(size), size, &format!("{mnemonic} reg,rm"));
            check(alu.rm_reg(size), size, &format!("{mnemonic} rm,reg"));
            check(alu.rm_imm(size, 5), size, &format!("{mnemonic} rm,imm"));
            check(alu.rm_imm(size, 500), size, &format!("{mnemonic} rm,imm"));
        }
        for shift in [Shift::Rol, Shift::Ror, Shift::Shl, Shift::Shr, Shift::Sar] {
            let mnemonic = format!("{shift:?}").to_lowercase();
            check(shift.by(size, 1), size, &format!("{mnemonic} rm,1"));
            check(shift.by(size, 5), size, &format!("{mnemonic} rm,imm"));
            check(shift.by_cl(size), size, &format!("{mnemonic} rm,cl"));
        }
    }
}

#[test]
fn forms_of_one_size() {
    let groups = [
        (form::ON_REGISTERS, Place::Register(RSI)),
        (form::ON_MEMORY, Place::Memory(Memory::at(RSI, 0))),
        (form::WITHOUT_OPERANDS, Place::None),
    ];
    for (forms, rm) in groups {
        let decoded: Vec<_> = forms.iter().map(|&(form, expected)| sample(form, rm, expected)).collect();
        assert_eq!(decoded, forms.iter().map(|form| form.1).collect::<Vec<_>>());
    }
}

#[test]
fn scalar_float_forms_in_both_precisions_and_encodings() {
    for &(form, single) in form::BOTH_PRECISIONS {
        for (form, expected) in [(form, single.to_string()), (form.precision(true), single.replace("ss", "sd"))] {
            assert_eq!(sample(form, Place::Register(RSI), &expected), expected);
            let mnemonic = expected.split(' ').next().unwrap().trim_start_matches('v');
            assert!(
                sample(form.with(form::VEX), Place::Register(RSI), &expected).starts_with(&format!("v{mnemonic} "))
            );
        }
    }
    let wide = Encoded {
        form: form::XORPS.with(form::VEX | form::YMM),
        reg: Some(9),
        vvvv: 12,
        rm: Place::Register(3),
        imm: 0,
    };
    assert_eq!(text(wide), "vxorps ymm9,ymm12,ymm3");
    assert_eq!(text(Encoded { rm: Place::Register(15), ..wide }), "vxorps ymm9,ymm12,ymm15");
}

#[test]
fn conditions() {
    let named = [
        (Cond::OVERFLOW, "o", "no"),
        (Cond::BELOW, "b", "ae"),
        (Cond::ABOVE_EQUAL, "ae", "b"),
        (Cond::EQUAL, "e", "ne"),
        (Cond::NOT_EQUAL, "ne", "e"),
        (Cond::BELOW_EQUAL, "be", "a"),
        (Cond::ABOVE, "a", "be"),
        (Cond::SIGN, "s", "ns"),
        (Cond::NO_SIGN, "ns", "s"),
        (Cond::PARITY, "p", "np"),
        (Cond::LESS, "l", "ge"),
        (Cond::GREATER_EQUAL, "ge", "l"),
        (Cond::LESS_EQUAL, "le", "g"),
        (Cond::GREATER, "g", "le"),
    ];
    for (cond, holds, fails) in named {
        check(form::CMOV.when(cond), Size::Long, &format!("cmov{holds} reg,rm"));
        check(form::SET.when(cond.inverse()), Size::Byte, &format!("set{fails} rm"));
    }
}

#[test]
fn every_addressing_mode() {
    let number = |register: Register| (register as u8).checked_sub(Register::RAX as u8);
    let scaled = (0..16).filter(|&index| index != RSP).flat_map(|index| (0..4).map(move |shift| Some((index, shift))));
    for index in scaled.chain([None]) {
        for base in (0..16).map(Some).chain([None]) {
            for offset in [0, 127, 128, -128, -129, i32::MIN] {
                for form in [form::MOV, form::MOVUPS.with(form::VEX)] {
                    let decoded = decode(Encoded::new(form, 9, Place::Memory(Memory { base, index, offset })));
                    let shift = decoded.memory_index_scale().ilog2() as u8;
                    assert_eq!(number(decoded.memory_base()), base);
                    assert_eq!(number(decoded.memory_index()).map(|index| (index, shift)), index);
                    assert_eq!(decoded.memory_displacement64() as i64, offset.into());
                }
            }
        }
    }
    assert!(decode(Encoded::new(form::MOV, RAX, Place::Relative)).is_ip_rel_memory_operand());
    assert_eq!(decode(Encoded::new(form::MOV, RAX, Place::Memory(Memory::at(RCX, 8)))).len(), 3);
}

#[test]
fn padding_is_nops_of_the_right_length() {
    for bytes in 0..64 {
        let mut out = SimpleAssembler::new();
        pad_with_nops(&mut out, bytes);
        assert_eq!(out.ops.len(), bytes);
        let decoded: Vec<_> = Decoder::new(64, &out.ops, DecoderOptions::NONE).into_iter().collect();
        assert!(decoded.iter().all(|instruction| instruction.mnemonic() == Mnemonic::Nop));
        assert_eq!(decoded.len(), bytes.div_ceil(10));
    }
}
