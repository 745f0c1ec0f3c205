//! Fills in the operands of a statement's text.

use super::pin::Place;
use super::register::Register;
use hopt_ir::{InlineAsm, Type};

/// The bytes for each operand in the scratch area.
pub(super) const SCRATCH_SLOT: i64 = 64;

/// The text of `asm`, whose operands have these places and types. `id` differs for each statement.
pub(super) fn fill(asm: &InlineAsm, operands: &[(&Place, Type)], id: usize) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), asm.template.as_str());
    // Inside `$( att $| intel $)`, the number of the present choice.
    let mut choice = None;
    loop {
        let (literal, escape) = rest.split_once('$').map_or((rest, None), |(literal, escape)| (literal, Some(escape)));
        let wanted = choice.is_none_or(|choice| choice == usize::from(asm.intel_syntax));
        text += if wanted { literal } else { "" };
        let Some(escape) = escape else { return Ok(text) };
        let length = match escape.bytes().next() {
            Some(b'$' | b'(' | b'|' | b')') => Some(1),
            Some(b'{') => escape.find('}').map(|end| end + 1),
            _ => Some(escape.bytes().take_while(u8::is_ascii_digit).count()),
        };
        let escape_text;
        (escape_text, rest) = escape.split_at(length.ok_or("a `{` is not closed")?);
        match escape_text {
            "(" => choice = Some(0),
            "|" if choice.is_some() => choice = choice.map(|choice| choice + 1),
            ")" => choice = None,
            _ if !wanted => {}
            "$" | "|" => text += escape_text,
            "{:uid}" => text += &id.to_string(),
            "{:comment}" => text += "#",
            "{:private}" => text += ".L",
            _ => {
                let reference = escape_text.trim_matches(['{', '}']);
                let (number, modifier) = reference.split_once(':').unwrap_or((reference, ""));
                let index = number.parse().ok().filter(|&index| index < operands.len());
                let index = index.ok_or_else(|| format!("there is no operand `{number}`"))?;
                let spelled = Syntax { intel: asm.intel_syntax }.operand(index, operands[index], modifier);
                text += &spelled.ok_or_else(|| format!("operand {index} cannot be written as `%{modifier}{index}`"))?;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Syntax {
    intel: bool,
}

impl Syntax {
    fn operand(self, index: usize, (place, ty): (&Place, Type), modifier: &str) -> Option<String> {
        let immediate = |text: String| match modifier {
            "c" | "P" | "p" | "a" => Some(text),
            "n" => Some(format!("-({text})")),
            "" | "b" | "h" | "w" | "k" | "q" => Some(if self.intel { text } else { format!("${text}") }),
            _ => None,
        };
        match *place {
            _ if modifier == "z" => Some(["b", "w", "l", "q"].get(ty.bytes().ilog2() as usize)?.to_string()),
            Place::Register(register) => self.register(register, ty, modifier),
            Place::Pair => self.register(Register::RAX, Type::I64, modifier),
            Place::Memory { register, offset, .. } => self.memory(register, offset, modifier),
            Place::Copy(register) => self.memory(register, index as i64 * SCRATCH_SLOT, modifier),
            Place::Immediate(number) => immediate(number.to_string()),
            Place::Symbol(ref name, offset) => immediate(format!("{name}{offset:+}")),
            Place::X87(depth) => Some(self.prefixed(&format!("st({depth})"))),
            Place::Flag(..) => None,
        }
    }

    fn prefixed(self, register: &str) -> String {
        if self.intel { register.into() } else { format!("%{register}") }
    }

    fn register(self, register: Register, ty: Type, modifier: &str) -> Option<String> {
        let bytes = match (modifier, register.is_vector()) {
            ("" | "P", _) | ("b" | "w" | "k" | "q", true) => ty.bytes(),
            ("b", false) => 1,
            ("w", false) => 2,
            ("k", false) => 4,
            ("q", false) => 8,
            ("x", true) => 16,
            ("t", true) => 32,
            ("g", true) => 64,
            ("h", false) => return Some(self.prefixed(register.high_byte()?)),
            ("a", false) => return self.memory(register, 0, ""),
            ("A", false) => return Some(format!("*%{}", register.name(8))),
            ("V", _) => return Some(register.name(ty.bytes())),
            _ => return None,
        };
        Some(self.prefixed(&register.name(bytes)))
    }

    fn memory(self, base: Register, offset: i64, modifier: &str) -> Option<String> {
        let offset = match modifier {
            "" | "b" | "h" | "w" | "k" | "q" | "a" | "P" => offset,
            "H" => offset + 8,
            _ => return None,
        };
        Some(match (self.intel, offset) {
            (true, _) => format!("[{}{offset:+}]", base.name(8)),
            (false, 0) => format!("(%{})", base.name(8)),
            (false, _) => format!("{offset}(%{})", base.name(8)),
        })
    }
}
