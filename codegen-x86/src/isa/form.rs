//! The forms of the instructions that take allocated registers: all of an encoding but its operands.

use super::{Cond, Size};

/// The opcode maps, by their number in a VEX prefix.
pub(crate) const ONE_BYTE: u8 = 0;
pub(crate) const MAP_0F: u8 = 1;
pub(crate) const MAP_0F38: u8 = 2;
pub(crate) const MAP_0F3A: u8 = 3;

/// `REX.W` or `VEX.W`.
pub(crate) const WIDE: u16 = 1;
/// The prefix for 16-bit operands.
pub(super) const WORD: u16 = 1 << 1;
/// The `reg` field names a byte register.
pub(super) const BYTE_REG: u16 = 1 << 2;
/// The `r/m` field names a byte register.
pub(super) const BYTE_RM: u16 = 1 << 3;
pub(crate) const VEX: u16 = 1 << 4;
/// `VEX.L`: 256-bit operands.
pub(crate) const YMM: u16 = 1 << 5;
pub(crate) const LOCK: u16 = 1 << 6;
/// The register is added to the opcode, and there is no ModRM byte.
pub(super) const IN_OPCODE: u16 = 1 << 7;
/// It changes the flags.
pub(crate) const FLAGS: u16 = 1 << 8;
/// It sets the zero and sign flags by its result.
pub(crate) const RESULT_FLAGS: u16 = 1 << 9 | FLAGS;
/// It changes nothing but the flags.
pub(crate) const COMPARES: u16 = 1 << 10 | FLAGS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    /// The mandatory prefix: `0x66`, `0xf2`, `0xf3`, or zero for none.
    pub(super) prefix: u8,
    pub(super) map: u8,
    pub(super) opcode: u8,
    /// What stands in the `reg` field when no register does.
    pub(super) digit: u8,
    pub(super) immediate_bytes: u8,
    traits: u16,
}

impl Form {
    pub(crate) const fn new(prefix: u8, map: u8, opcode: u8) -> Self {
        Self { prefix, map, opcode, digit: 0, immediate_bytes: 0, traits: 0 }
    }

    pub(crate) const fn digit(self, digit: u8) -> Self {
        Self { digit, ..self }
    }

    pub(crate) const fn immediate(self, bytes: u8) -> Self {
        Self { immediate_bytes: bytes, ..self }
    }

    pub(crate) const fn with(self, traits: u16) -> Self {
        Self { traits: self.traits | traits, ..self }
    }

    pub(crate) const fn with_if(self, wanted: bool, traits: u16) -> Self {
        if wanted { self.with(traits) } else { self }
    }

    pub(crate) const fn has(self, traits: u16) -> bool {
        self.traits & traits == traits
    }

    /// This 32-bit form at another size. A byte form's opcode is the even one of its pair.
    pub(crate) fn sized(self, size: Size) -> Self {
        let capped = |bytes: u8| self.immediate(self.immediate_bytes.min(bytes));
        match size {
            Size::Byte => Self { opcode: self.opcode & !1, ..capped(1) }.with(BYTE_REG | BYTE_RM),
            Size::Word => capped(2).with(WORD),
            Size::Long => self,
            Size::Quad => self.with(WIDE),
        }
    }

    /// The size of an integer form.
    pub(crate) fn size(self) -> Size {
        let sizes = [(WIDE, Size::Quad), (WORD, Size::Word), (BYTE_REG, Size::Byte)];
        sizes.into_iter().find(|&(traits, _)| self.has(traits)).map_or(Size::Long, |(_, size)| size)
    }

    /// This `cmovo` or `seto` for another condition.
    pub(crate) fn when(self, cond: Cond) -> Self {
        Self { opcode: self.opcode + cond.code(), ..self }
    }

    /// This single-precision scalar form for double precision, if `double`.
    pub(crate) fn precision(self, double: bool) -> Self {
        match (double, self.prefix, self.map) {
            (false, ..) => self,
            (true, 0xf3, _) => Self { prefix: 0xf2, ..self },
            (true, 0, _) => Self { prefix: 0x66, ..self },
            (true, _, MAP_0F38) => self.with(WIDE),
            (true, ..) => Self { opcode: self.opcode + 1, ..self },
        }
    }
}

/// The eight classic operations, by their number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alu {
    Add,
    Or,
    Adc,
    Sbb,
    And,
    Sub,
    Xor,
    Cmp,
}

impl Alu {
    fn form(self, opcode: u8, size: Size) -> Form {
        plain(opcode).with(if self == Self::Cmp { COMPARES } else { RESULT_FLAGS }).sized(size)
    }

    /// `op reg, r/m`
    pub(crate) fn reg_rm(self, size: Size) -> Form {
        self.form(self as u8 * 8 + 3, size)
    }

    /// `op r/m, reg`
    pub(crate) fn rm_reg(self, size: Size) -> Form {
        self.form(self as u8 * 8 + 1, size)
    }

    /// The shortest `op r/m, value`.
    pub(crate) fn rm_imm(self, size: Size, value: i32) -> Form {
        let short = size != Size::Byte && i8::try_from(value).is_ok();
        let bytes = if short { 1 } else { size.bits().min(32) / 8 };
        self.form(if short { 0x83 } else { 0x81 }, size).digit(self as u8).immediate(bytes as u8)
    }
}

/// The shifts and rotations, by their number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shift {
    Rol = 0,
    Ror = 1,
    Shl = 4,
    Shr = 5,
    Sar = 7,
}

impl Shift {
    /// `op r/m, count`
    pub(crate) fn by(self, size: Size, count: u32) -> Form {
        let form = if count == 1 { plain(0xd1) } else { plain(0xc1).immediate(1) };
        let sets_result = count != 0 && !matches!(self, Self::Rol | Self::Ror);
        form.digit(self as u8).with(FLAGS).with_if(sets_result, RESULT_FLAGS).sized(size)
    }

    /// `op r/m, cl`
    pub(crate) fn by_cl(self, size: Size) -> Form {
        plain(0xd3).digit(self as u8).with(FLAGS).sized(size)
    }

    /// BMI2's `op reg, r/m, vvvv`.
    pub(crate) fn by_any(self) -> Option<Form> {
        match self {
            Self::Shl => Some(SHLX),
            Self::Shr => Some(SHRX),
            Self::Sar => Some(SARX),
            Self::Rol | Self::Ror => None,
        }
    }
}

const fn plain(opcode: u8) -> Form {
    Form::new(0, ONE_BYTE, opcode)
}

const fn escaped(prefix: u8, opcode: u8) -> Form {
    Form::new(prefix, MAP_0F, opcode)
}

const fn vex38(prefix: u8, opcode: u8) -> Form {
    Form::new(prefix, MAP_0F38, opcode).with(VEX)
}

/// Declares a group of forms, each with how it disassembles when given the operands that the tests give.
macro_rules! forms {
    ($group:ident: $($name:ident = $form:expr, $text:literal;)*) => {
        $(#[doc = $text] pub(crate) const $name: Form = $form;)*
        #[cfg(test)]
        pub(super) const $group: &[(Form, &str)] = &[$(($name, $text),)*];
    };
}

forms! { ALL_SIZES:
    MOV = plain(0x8b), "mov reg,rm";
    MOV_STORE = plain(0x89), "mov rm,reg";
    MOV_IMM = plain(0xc7).immediate(4), "mov rm,imm";
    TEST = plain(0x85).with(COMPARES), "test rm,reg";
    TEST_IMM = plain(0xf7).immediate(4).with(COMPARES), "test rm,imm";
    NOT = plain(0xf7).digit(2), "not rm";
    NEG = plain(0xf7).digit(3).with(RESULT_FLAGS), "neg rm";
    INC = plain(0xff).with(RESULT_FLAGS), "inc rm";
    DEC = plain(0xff).digit(1).with(RESULT_FLAGS), "dec rm";
    MUL_WIDE = plain(0xf7).digit(4).with(FLAGS), "mul rm";
    IMUL_WIDE = plain(0xf7).digit(5).with(FLAGS), "imul rm";
    DIV = plain(0xf7).digit(6).with(FLAGS), "div rm";
    IDIV = plain(0xf7).digit(7).with(FLAGS), "idiv rm";
    XCHG = plain(0x87), "xchg rm,reg";
    XADD = escaped(0, 0xc1).with(FLAGS), "xadd rm,reg";
    CMPXCHG = escaped(0, 0xb1).with(FLAGS), "cmpxchg rm,reg";
}

forms! { LONG_AND_QUAD:
    IMUL = escaped(0, 0xaf).with(FLAGS), "imul reg,rm";
    IMUL_IMM8 = plain(0x6b).immediate(1).with(FLAGS), "imul reg,rm,imm";
    IMUL_IMM = plain(0x69).immediate(4).with(FLAGS), "imul reg,rm,imm";
    CMOV = escaped(0, 0x40), "cmovo reg,rm";
    BT = escaped(0, 0xa3).with(COMPARES), "bt rm,reg";
    BT_IMM = escaped(0, 0xba).digit(4).immediate(1).with(COMPARES), "bt rm,imm";
    BSF = escaped(0, 0xbc).with(FLAGS), "bsf reg,rm";
    BSR = escaped(0, 0xbd).with(FLAGS), "bsr reg,rm";
    TZCNT = escaped(0xf3, 0xbc).with(FLAGS), "tzcnt reg,rm";
    LZCNT = escaped(0xf3, 0xbd).with(FLAGS), "lzcnt reg,rm";
    POPCNT = escaped(0xf3, 0xb8).with(FLAGS), "popcnt reg,rm";
    SHLD_IMM = escaped(0, 0xa4).immediate(1).with(FLAGS), "shld rm,reg,imm";
    SHLD_CL = escaped(0, 0xa5).with(FLAGS), "shld rm,reg,cl";
    SHRD_IMM = escaped(0, 0xac).immediate(1).with(FLAGS), "shrd rm,reg,imm";
    SHRD_CL = escaped(0, 0xad).with(FLAGS), "shrd rm,reg,cl";
    ANDN = vex38(0, 0xf2).with(RESULT_FLAGS), "andn reg,vvvv,rm";
    BLSR = vex38(0, 0xf3).digit(1).with(RESULT_FLAGS), "blsr vvvv,rm";
    BLSI = vex38(0, 0xf3).digit(3).with(RESULT_FLAGS), "blsi vvvv,rm";
    BZHI = vex38(0, 0xf5).with(RESULT_FLAGS), "bzhi reg,rm,vvvv";
    SHLX = vex38(0x66, 0xf7), "shlx reg,rm,vvvv";
    SHRX = vex38(0xf2, 0xf7), "shrx reg,rm,vvvv";
    SARX = vex38(0xf3, 0xf7), "sarx reg,rm,vvvv";
    RORX = Form::new(0xf2, MAP_0F3A, 0xf0).with(VEX).immediate(1), "rorx reg,rm,imm";
}

forms! { ON_REGISTERS:
    MOVZX_BYTE = escaped(0, 0xb6).with(BYTE_RM), "movzx ecx,sil";
    MOVZX_WORD = escaped(0, 0xb7), "movzx ecx,si";
    MOVSX_BYTE = escaped(0, 0xbe).with(BYTE_RM), "movsx ecx,sil";
    MOVSX_WORD = escaped(0, 0xbf), "movsx ecx,si";
    MOVSXD = plain(0x63).with(WIDE), "movsxd rcx,esi";
    SET = escaped(0, 0x90).with(BYTE_RM), "seto sil";
    MOV_IMM32 = plain(0xb8).immediate(4).with(IN_OPCODE), "mov esi,5";
    MOV_IMM64 = plain(0xb8).immediate(8).with(IN_OPCODE | WIDE), "mov rsi,5";
    BSWAP = escaped(0, 0xc8).with(IN_OPCODE), "bswap esi";
    PUSH = plain(0x50).with(IN_OPCODE), "push rsi";
    POP = plain(0x58).with(IN_OPCODE), "pop rsi";
    CALL_INDIRECT = plain(0xff).digit(2).with(FLAGS), "call rsi";
    JUMP_INDIRECT = plain(0xff).digit(4), "jmp rsi";
    MOVD_TO_VECTOR = escaped(0x66, 0x6e), "movd xmm1,esi";
    MOVD_FROM_VECTOR = escaped(0x66, 0x7e), "movd esi,xmm1";
    MOVAPS = escaped(0, 0x28), "movaps xmm1,xmm6";
    MOVUPS = escaped(0, 0x10), "movups xmm1,xmm6";
    MOVUPS_STORE = escaped(0, 0x11), "movups xmm6,xmm1";
    ANDPS = escaped(0, 0x54), "andps xmm1,xmm6";
    ANDNPS = escaped(0, 0x55), "andnps xmm1,xmm6";
    ORPS = escaped(0, 0x56), "orps xmm1,xmm6";
    XORPS = escaped(0, 0x57), "xorps xmm1,xmm6";
    PCMPEQD = escaped(0x66, 0x76), "pcmpeqd xmm1,xmm6";
    CVTSS2SD = escaped(0xf3, 0x5a), "cvtss2sd xmm1,xmm6";
    CVTSD2SS = escaped(0xf2, 0x5a), "cvtsd2ss xmm1,xmm6";
    FADDP = plain(0xde), "faddp st(6),st";
    FMULP = plain(0xde).digit(1), "fmulp st(6),st";
    FSUBP = plain(0xde).digit(5), "fsubp st(6),st";
    FDIVP = plain(0xde).digit(7), "fdivp st(6),st";
    FUCOMIP = plain(0xdf).digit(5).with(FLAGS), "fucomip st,st(6)";
    FSTP_REGISTER = plain(0xdd).digit(3), "fstp st(6),st";
}

forms! { ON_MEMORY:
    LEA = plain(0x8d), "lea ecx,[rsi]";
    MOVBE = Form::new(0, MAP_0F38, 0xf0), "movbe ecx,dword ptr [rsi]";
    MOVBE_STORE = Form::new(0, MAP_0F38, 0xf1), "movbe dword ptr [rsi],ecx";
    PREFETCH = escaped(0, 0x18), "prefetchnta byte ptr [rsi]";
    FLD32 = plain(0xd9), "fld st,dword ptr [rsi]";
    FLD64 = plain(0xdd), "fld st,qword ptr [rsi]";
    FLD80 = plain(0xdb).digit(5), "fld st,tbyte ptr [rsi]";
    FSTP32 = plain(0xd9).digit(3), "fstp dword ptr [rsi],st";
    FSTP64 = plain(0xdd).digit(3), "fstp qword ptr [rsi],st";
    FSTP80 = plain(0xdb).digit(7), "fstp tbyte ptr [rsi],st";
    FILD64 = plain(0xdf).digit(5), "fild st,qword ptr [rsi]";
    FISTP64 = plain(0xdf).digit(7), "fistp qword ptr [rsi],st";
    FNSTCW = plain(0xd9).digit(7), "fnstcw word ptr [rsi]";
    FLDCW = plain(0xd9).digit(5), "fldcw word ptr [rsi]";
}

forms! { BOTH_PRECISIONS:
    MOVSS = escaped(0xf3, 0x10), "movss xmm1,xmm6";
    MOVSS_STORE = escaped(0xf3, 0x11), "movss xmm6,xmm1";
    SQRTSS = escaped(0xf3, 0x51), "sqrtss xmm1,xmm6";
    ADDSS = escaped(0xf3, 0x58), "addss xmm1,xmm6";
    MULSS = escaped(0xf3, 0x59), "mulss xmm1,xmm6";
    SUBSS = escaped(0xf3, 0x5c), "subss xmm1,xmm6";
    MINSS = escaped(0xf3, 0x5d), "minss xmm1,xmm6";
    DIVSS = escaped(0xf3, 0x5e), "divss xmm1,xmm6";
    MAXSS = escaped(0xf3, 0x5f), "maxss xmm1,xmm6";
    CMPSS = escaped(0xf3, 0xc2).immediate(1), "cmpnltss xmm1,xmm6";
    UCOMISS = escaped(0, 0x2e).with(COMPARES), "ucomiss xmm1,xmm6";
    CVTSI2SS = escaped(0xf3, 0x2a), "cvtsi2ss xmm1,esi";
    CVTTSS2SI = escaped(0xf3, 0x2c), "cvttss2si ecx,xmm6";
    ROUNDSS = Form::new(0x66, MAP_0F3A, 0x0a).immediate(1), "roundss xmm1,xmm6,5";
    VFMADD213SS = vex38(0x66, 0xa9), "vfmadd213ss xmm1,xmm0,xmm6";
    VFMADD231SS = vex38(0x66, 0xb9), "vfmadd231ss xmm1,xmm0,xmm6";
    VFMSUB213SS = vex38(0x66, 0xab), "vfmsub213ss xmm1,xmm0,xmm6";
    VFMSUB231SS = vex38(0x66, 0xbb), "vfmsub231ss xmm1,xmm0,xmm6";
    VFNMADD213SS = vex38(0x66, 0xad), "vfnmadd213ss xmm1,xmm0,xmm6";
    VFNMADD231SS = vex38(0x66, 0xbd), "vfnmadd231ss xmm1,xmm0,xmm6";
}

forms! { WITHOUT_OPERANDS:
    CDQ = plain(0x99), "cdq";
    REP_MOVSB = Form::new(0xf3, ONE_BYTE, 0xa4), "rep movsb byte ptr [rdi],byte ptr [rsi]";
}
