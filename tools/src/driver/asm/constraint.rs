//! Reads LLVM's constraint strings.

use super::register::{GENERAL, LEGACY, Register, Registers, VECTOR, WITH_HIGH_BYTE};
use std::ops::RangeInclusive;

#[derive(Default)]
pub(super) struct Constraints {
    /// Outputs, then inputs, as the text numbers them.
    pub(super) operands: Vec<Constraint>,
    pub(super) clobbers: Registers,
    /// One bit for each x87 register, from the top of the stack.
    pub(super) x87_clobbers: u8,
}

pub(super) struct Constraint {
    pub(super) text: String,
    pub(super) output: bool,
    /// Whether it is written before all inputs are read.
    pub(super) early: bool,
    /// Whether the operation is given its address.
    pub(super) indirect: bool,
    pub(super) alternatives: Vec<Allowed>,
}

/// Where one alternative lets an operand be.
#[derive(Default)]
pub(super) struct Allowed {
    pub(super) registers: Registers,
    pub(super) memory: bool,
    /// The operand is an address, written as the memory that it points to.
    pub(super) address: bool,
    pub(super) immediates: Vec<RangeInclusive<i128>>,
    pub(super) symbol: bool,
    /// `rdx:rax`.
    pub(super) pair: bool,
    /// The output whose place it shares.
    pub(super) tied: Option<usize>,
    /// A condition code, as in `setCC`.
    pub(super) flag: Option<String>,
    /// A depth in the x87 stack, or any.
    pub(super) x87: Option<Option<u8>>,
}

pub(super) fn parse(text: &str) -> Result<Constraints, String> {
    let mut constraints = Constraints::default();
    for text in text.split(',').filter(|text| !text.is_empty()) {
        if let Some(clobber) = text.strip_prefix('~') {
            // Memory and the flags always count as changed, and compiled code keeps nothing in the other registers.
            let name = clobber.trim_matches(['{', '}']).to_ascii_lowercase();
            constraints.clobbers |= Register::named(&name).map_or(0, Register::bit);
            constraints.x87_clobbers |= x87_depth(&name).map_or(0, |depth| 1 << depth);
        } else if text.starts_with('!') {
            return Err("`asm goto` is not supported".into());
        } else {
            let alternatives = text.split('|').map(alternative).collect::<Option<_>>();
            constraints.operands.push(Constraint {
                text: text.into(),
                output: text.starts_with('='),
                early: text.contains('&'),
                indirect: text.trim_start_matches(['=', '&', '%']).starts_with('*'),
                alternatives: alternatives.ok_or_else(|| format!("the constraint `{text}` is not supported"))?,
            });
        }
    }
    Ok(constraints)
}

fn x87_depth(name: &str) -> Option<u8> {
    let depth = name.strip_prefix("st")?.trim_matches(['(', ')']);
    if depth.is_empty() { Some(0) } else { depth.parse().ok().filter(|&depth| depth < 8) }
}

fn alternative(mut text: &str) -> Option<Allowed> {
    let mut allowed = Allowed::default();
    while let Some(first) = text.chars().next() {
        let length = match first {
            '{' => text.find('}')? + 1,
            '^' => 3,
            '0'..='9' => text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        let code;
        (code, text) = text.split_at_checked(length)?;
        allowed.add(code)?;
    }
    Some(allowed)
}

impl Allowed {
    fn add(&mut self, code: &str) -> Option<()> {
        const ANY: RangeInclusive<i128> = i128::MIN..=i128::MAX;
        match code {
            "=" | "&" | "*" | "%" | "?" | "!" | "<" | ">" => {}
            "r" | "q" | "l" => self.registers |= GENERAL,
            "Q" => self.registers |= WITH_HIGH_BYTE,
            "R" => self.registers |= LEGACY,
            "a" => self.registers |= Register::RAX.bit(),
            "b" => self.registers |= Register::RBX.bit(),
            "c" => self.registers |= Register::RCX.bit(),
            "d" => self.registers |= Register::RDX.bit(),
            "S" => self.registers |= Register::RSI.bit(),
            "D" => self.registers |= Register::RDI.bit(),
            "x" | "v" | "^Yi" | "^Y2" | "^Yt" => self.registers |= VECTOR,
            "^Yz" => self.registers |= Register::XMM0.bit(),
            "A" => self.pair = true,
            "f" => self.x87 = Some(None),
            "t" => self.x87 = Some(Some(0)),
            "u" => self.x87 = Some(Some(1)),
            "m" | "o" | "V" => self.memory = true,
            "p" => self.address = true,
            "n" | "E" | "F" => self.immediates.push(ANY),
            "s" | "^Ws" => self.symbol = true,
            "i" => ["n", "s"].iter().try_for_each(|code| self.add(code))?,
            "g" => ["e", "m", "r"].iter().try_for_each(|code| self.add(code))?,
            "X" => ["i", "m", "r", "x"].iter().try_for_each(|code| self.add(code))?,
            "I" => self.immediates.push(0..=31),
            "J" => self.immediates.push(0..=63),
            "K" => self.immediates.push(-128..=127),
            "L" => self.immediates.extend([0xff, 0xffff, 0xffff_ffff].map(|mask| mask..=mask)),
            "M" => self.immediates.push(0..=3),
            "N" => self.immediates.push(0..=255),
            "O" => self.immediates.push(0..=127),
            "e" => self.immediates.push(i32::MIN.into()..=i32::MAX.into()),
            "Z" => self.immediates.push(0..=u32::MAX.into()),
            _ if code.starts_with('{') => self.add_named(&code.trim_matches(['{', '}']).to_ascii_lowercase())?,
            _ => self.tied = Some(code.parse().ok()?),
        }
        Some(())
    }

    fn add_named(&mut self, name: &str) -> Option<()> {
        if let Some(condition) = name.strip_prefix("@cc") {
            self.flag = Some(condition.into());
        } else if let Some(depth) = x87_depth(name) {
            self.x87 = Some(Some(depth));
        } else {
            self.registers |= Register::named(name)?.bit();
        }
        Some(())
    }
}
