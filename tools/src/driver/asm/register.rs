//! The names of registers, and sets of them.

use hopt_ir::AsmRegister;

/// The general registers in the order of their encoding, then the vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Register(u8);

/// A set of registers, one bit for each.
pub(super) type Registers = u32;

pub(super) const GENERAL: Registers = 0xffff & !(Register::RSP.bit() | Register::RBP.bit());
/// The registers that have a name for their second byte.
pub(super) const WITH_HIGH_BYTE: Registers = 0xf;
/// The registers that need no prefix.
pub(super) const LEGACY: Registers = GENERAL & 0xff;
pub(super) const VECTOR: Registers = 0xffff << 16;

const STEMS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];

impl Register {
    pub(super) const RAX: Self = Self(0);
    pub(super) const RCX: Self = Self(1);
    pub(super) const RDX: Self = Self(2);
    pub(super) const RBX: Self = Self(3);
    pub(super) const RSP: Self = Self(4);
    pub(super) const RBP: Self = Self(5);
    pub(super) const RSI: Self = Self(6);
    pub(super) const RDI: Self = Self(7);
    pub(super) const XMM0: Self = Self(16);

    pub(super) const fn bit(self) -> Registers {
        1 << self.0
    }

    /// The members of `set`, with those that a function must save after the other general ones.
    pub(super) fn among(set: Registers) -> impl Iterator<Item = Self> {
        let order = [0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 12, 13, 14, 15, 5, 4].into_iter().chain(16..32);
        order.map(Self).filter(move |register| set & register.bit() != 0)
    }

    /// The register of which `name` is the whole or a part.
    pub(super) fn named(name: &str) -> Option<Self> {
        Self::among(!0).find(|register| {
            register.high_byte().is_some_and(|high| high == name)
                || [1, 2, 4, 8, 32, 64].iter().any(|&bytes| register.name(bytes) == name)
        })
    }

    pub(super) fn is_vector(self) -> bool {
        self.bit() & VECTOR != 0
    }

    /// The name of its low `bytes`.
    pub(super) fn name(self, bytes: u64) -> String {
        let number = self.0;
        match (STEMS.get(usize::from(number)), bytes) {
            (_, ..=16) if self.is_vector() => format!("xmm{}", number - 16),
            (_, ..=32) if self.is_vector() => format!("ymm{}", number - 16),
            _ if self.is_vector() => format!("zmm{}", number - 16),
            (Some(stem), 1) => format!("{}l", stem.trim_end_matches('x')),
            (Some(stem), 2) => stem.to_string(),
            (Some(stem), 3 | 4) => format!("e{stem}"),
            (Some(stem), _) => format!("r{stem}"),
            (None, 1) => format!("r{number}b"),
            (None, 2) => format!("r{number}w"),
            (None, 3 | 4) => format!("r{number}d"),
            (None, _) => format!("r{number}"),
        }
    }

    pub(super) fn high_byte(self) -> Option<&'static str> {
        ["ah", "ch", "dh", "bh"].get(usize::from(self.0)).copied()
    }
}

impl From<Register> for AsmRegister {
    fn from(register: Register) -> Self {
        if register.is_vector() { Self::Vector(register.0 - 16) } else { Self::General(register.0) }
    }
}
