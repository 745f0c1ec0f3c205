//! The vector instructions, as operations of a dialect that only the legalizer makes and only selection reads.
//!
//! A vector operand is any value in a vector register. The bytes past its own type are arbitrary.

use crate::isa::Form;
use crate::isa::form::{MAP_0F, MAP_0F3A, MAP_0F38, VEX, WIDE, YMM};
use hopt_ir::dialect::{DialectOp, Literal, OpDefinition};
use hopt_ir::{Attr, Builder, Effects, Function, Op, Value};
use std::sync::Arc;

/// Which fields of the encoding the result and the operands go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fields {
    /// `reg = f(r/m)`
    Unary,
    /// `reg = f(vvvv, r/m)`
    Binary,
    /// Like `Binary`, and the operands may be exchanged.
    Commutative,
    /// `reg = f(reg, vvvv, r/m)`
    Accumulate,
    /// `reg = f(vvvv, r/m, the register in the immediate)`
    Blend,
    /// `vvvv = f(r/m)`, with this number in `reg`.
    Shift(u8),
    /// `r/m = f(reg)`
    Extract,
    /// `reg = f(the address r/m, vvvv)`
    MaskedLoad,
    /// `f(the address r/m, vvvv, reg)`
    MaskedStore,
    /// No instruction: the same register as another type.
    Same,
}

/// How much the instruction reads if `r/m` is in memory.
#[derive(Clone, Copy)]
enum Reads {
    /// The width of the instruction, divided by this.
    Part(u64),
    Bytes(u64),
    Register,
}

macro_rules! mnemonics {
    ($($name:ident $prefix:literal $map:ident $opcode:literal $(+ $traits:ident)* , $fields:expr, $reads:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Mnemonic { $($name,)* }

        impl Mnemonic {
            const ALL: &[Self] = &[$(Self::$name,)*];

            fn row(self) -> (Form, Fields, Reads) {
                use {Fields::*, Reads::*};
                const ALL: Reads = Part(1);
                match self { $(Self::$name => (Form::new($prefix, $map, $opcode)$(.with($traits))*, $fields, $reads),)* }
            }
        }
    };
}

// A name that ends in `By` takes an immediate count, and one that ends in `Out` writes `r/m`.
mnemonics! {
    Reinterpret 0 MAP_0F 0x00, Same, Register;
    Paddb 0x66 MAP_0F 0xfc, Commutative, ALL;
    Paddw 0x66 MAP_0F 0xfd, Commutative, ALL;
    Paddd 0x66 MAP_0F 0xfe, Commutative, ALL;
    Paddq 0x66 MAP_0F 0xd4, Commutative, ALL;
    Paddsb 0x66 MAP_0F 0xec, Commutative, ALL;
    Paddsw 0x66 MAP_0F 0xed, Commutative, ALL;
    Paddusb 0x66 MAP_0F 0xdc, Commutative, ALL;
    Paddusw 0x66 MAP_0F 0xdd, Commutative, ALL;
    Pand 0x66 MAP_0F 0xdb, Commutative, ALL;
    Por 0x66 MAP_0F 0xeb, Commutative, ALL;
    Pxor 0x66 MAP_0F 0xef, Commutative, ALL;
    Pmullw 0x66 MAP_0F 0xd5, Commutative, ALL;
    Pmulhw 0x66 MAP_0F 0xe5, Commutative, ALL;
    Pmulhuw 0x66 MAP_0F 0xe4, Commutative, ALL;
    Pmuludq 0x66 MAP_0F 0xf4, Commutative, ALL;
    Pmaddwd 0x66 MAP_0F 0xf5, Commutative, ALL;
    Psadbw 0x66 MAP_0F 0xf6, Commutative, ALL;
    Pavgb 0x66 MAP_0F 0xe0, Commutative, ALL;
    Pavgw 0x66 MAP_0F 0xe3, Commutative, ALL;
    Pminub 0x66 MAP_0F 0xda, Commutative, ALL;
    Pmaxub 0x66 MAP_0F 0xde, Commutative, ALL;
    Pminsw 0x66 MAP_0F 0xea, Commutative, ALL;
    Pmaxsw 0x66 MAP_0F 0xee, Commutative, ALL;
    Pcmpeqb 0x66 MAP_0F 0x74, Commutative, ALL;
    Pcmpeqw 0x66 MAP_0F 0x75, Commutative, ALL;
    Pcmpeqd 0x66 MAP_0F 0x76, Commutative, ALL;
    Addpd 0x66 MAP_0F 0x58, Commutative, ALL;
    Mulpd 0x66 MAP_0F 0x59, Commutative, ALL;
    Pmulld 0x66 MAP_0F38 0x40, Commutative, ALL;
    Pmuldq 0x66 MAP_0F38 0x28, Commutative, ALL;
    Pminsb 0x66 MAP_0F38 0x38, Commutative, ALL;
    Pminsd 0x66 MAP_0F38 0x39, Commutative, ALL;
    Pminuw 0x66 MAP_0F38 0x3a, Commutative, ALL;
    Pminud 0x66 MAP_0F38 0x3b, Commutative, ALL;
    Pmaxsb 0x66 MAP_0F38 0x3c, Commutative, ALL;
    Pmaxsd 0x66 MAP_0F38 0x3d, Commutative, ALL;
    Pmaxuw 0x66 MAP_0F38 0x3e, Commutative, ALL;
    Pmaxud 0x66 MAP_0F38 0x3f, Commutative, ALL;
    Pcmpeqq 0x66 MAP_0F38 0x29, Commutative, ALL;
    Addps 0 MAP_0F 0x58, Commutative, ALL;
    Mulps 0 MAP_0F 0x59, Commutative, ALL;
    Andps 0 MAP_0F 0x54, Commutative, ALL;
    Orps 0 MAP_0F 0x56, Commutative, ALL;
    Xorps 0 MAP_0F 0x57, Commutative, ALL;
    Psubb 0x66 MAP_0F 0xf8, Binary, ALL;
    Psubw 0x66 MAP_0F 0xf9, Binary, ALL;
    Psubd 0x66 MAP_0F 0xfa, Binary, ALL;
    Psubq 0x66 MAP_0F 0xfb, Binary, ALL;
    Psubsb 0x66 MAP_0F 0xe8, Binary, ALL;
    Psubsw 0x66 MAP_0F 0xe9, Binary, ALL;
    Psubusb 0x66 MAP_0F 0xd8, Binary, ALL;
    Psubusw 0x66 MAP_0F 0xd9, Binary, ALL;
    Pandn 0x66 MAP_0F 0xdf, Binary, ALL;
    Pcmpgtb 0x66 MAP_0F 0x64, Binary, ALL;
    Pcmpgtw 0x66 MAP_0F 0x65, Binary, ALL;
    Pcmpgtd 0x66 MAP_0F 0x66, Binary, ALL;
    Packsswb 0x66 MAP_0F 0x63, Binary, ALL;
    Packuswb 0x66 MAP_0F 0x67, Binary, ALL;
    Packssdw 0x66 MAP_0F 0x6b, Binary, ALL;
    Punpcklbw 0x66 MAP_0F 0x60, Binary, ALL;
    Punpcklwd 0x66 MAP_0F 0x61, Binary, ALL;
    Punpckldq 0x66 MAP_0F 0x62, Binary, ALL;
    Punpcklqdq 0x66 MAP_0F 0x6c, Binary, ALL;
    Punpckhbw 0x66 MAP_0F 0x68, Binary, ALL;
    Punpckhwd 0x66 MAP_0F 0x69, Binary, ALL;
    Punpckhdq 0x66 MAP_0F 0x6a, Binary, ALL;
    Punpckhqdq 0x66 MAP_0F 0x6d, Binary, ALL;
    Subpd 0x66 MAP_0F 0x5c, Binary, ALL;
    Divpd 0x66 MAP_0F 0x5e, Binary, ALL;
    Minpd 0x66 MAP_0F 0x5d, Binary, ALL;
    Maxpd 0x66 MAP_0F 0x5f, Binary, ALL;
    Cmppd 0x66 MAP_0F 0xc2, Binary, ALL;
    Shufpd 0x66 MAP_0F 0xc6, Binary, ALL;
    Subps 0 MAP_0F 0x5c, Binary, ALL;
    Divps 0 MAP_0F 0x5e, Binary, ALL;
    Minps 0 MAP_0F 0x5d, Binary, ALL;
    Maxps 0 MAP_0F 0x5f, Binary, ALL;
    Cmpps 0 MAP_0F 0xc2, Binary, ALL;
    Shufps 0 MAP_0F 0xc6, Binary, ALL;
    Psllw 0x66 MAP_0F 0xf1, Binary, Bytes(16);
    Pslld 0x66 MAP_0F 0xf2, Binary, Bytes(16);
    Psllq 0x66 MAP_0F 0xf3, Binary, Bytes(16);
    Psrlw 0x66 MAP_0F 0xd1, Binary, Bytes(16);
    Psrld 0x66 MAP_0F 0xd2, Binary, Bytes(16);
    Psrlq 0x66 MAP_0F 0xd3, Binary, Bytes(16);
    Psraw 0x66 MAP_0F 0xe1, Binary, Bytes(16);
    Psrad 0x66 MAP_0F 0xe2, Binary, Bytes(16);
    Pshufb 0x66 MAP_0F38 0x00, Binary, ALL;
    Pcmpgtq 0x66 MAP_0F38 0x37, Binary, ALL;
    Packusdw 0x66 MAP_0F38 0x2b, Binary, ALL;
    Vpermd 0x66 MAP_0F38 0x36 + VEX, Binary, ALL;
    Vpsllvd 0x66 MAP_0F38 0x47 + VEX, Binary, ALL;
    Vpsllvq 0x66 MAP_0F38 0x47 + VEX + WIDE, Binary, ALL;
    Vpsrlvd 0x66 MAP_0F38 0x45 + VEX, Binary, ALL;
    Vpsrlvq 0x66 MAP_0F38 0x45 + VEX + WIDE, Binary, ALL;
    Vpsravd 0x66 MAP_0F38 0x46 + VEX, Binary, ALL;
    Palignr 0x66 MAP_0F3A 0x0f, Binary, ALL;
    Pblendw 0x66 MAP_0F3A 0x0e, Binary, ALL;
    Vpblendd 0x66 MAP_0F3A 0x02 + VEX, Binary, ALL;
    Vperm2i128 0x66 MAP_0F3A 0x46 + VEX, Binary, ALL;
    Vinserti128 0x66 MAP_0F3A 0x38 + VEX, Binary, Bytes(16);
    Pinsrb 0x66 MAP_0F3A 0x20, Binary, Bytes(1);
    Pinsrw 0x66 MAP_0F 0xc4, Binary, Bytes(2);
    Pinsrd 0x66 MAP_0F3A 0x22, Binary, Bytes(4);
    Insertps 0x66 MAP_0F3A 0x21, Binary, Bytes(4);
    Pinsrq 0x66 MAP_0F3A 0x22 + WIDE, Binary, Bytes(8);
    Vfmadd231ps 0x66 MAP_0F38 0xb8 + VEX, Accumulate, ALL;
    Vfmadd231pd 0x66 MAP_0F38 0xb8 + VEX + WIDE, Accumulate, ALL;
    Vfmsub231ps 0x66 MAP_0F38 0xba + VEX, Accumulate, ALL;
    Vfmsub231pd 0x66 MAP_0F38 0xba + VEX + WIDE, Accumulate, ALL;
    Vfnmadd231ps 0x66 MAP_0F38 0xbc + VEX, Accumulate, ALL;
    Vfnmadd231pd 0x66 MAP_0F38 0xbc + VEX + WIDE, Accumulate, ALL;
    Vpblendvb 0x66 MAP_0F3A 0x4c + VEX, Blend, ALL;
    Vblendvps 0x66 MAP_0F3A 0x4a + VEX, Blend, ALL;
    Pshufd 0x66 MAP_0F 0x70, Unary, ALL;
    Sqrtpd 0x66 MAP_0F 0x51, Unary, ALL;
    Cvtpd2ps 0x66 MAP_0F 0x5a, Unary, ALL;
    Cvttpd2dq 0x66 MAP_0F 0xe6, Unary, ALL;
    Pshuflw 0xf2 MAP_0F 0x70, Unary, ALL;
    Pshufhw 0xf3 MAP_0F 0x70, Unary, ALL;
    Cvttps2dq 0xf3 MAP_0F 0x5b, Unary, ALL;
    Sqrtps 0 MAP_0F 0x51, Unary, ALL;
    Cvtdq2ps 0 MAP_0F 0x5b, Unary, ALL;
    Cvtps2pd 0 MAP_0F 0x5a, Unary, Part(2);
    Cvtdq2pd 0xf3 MAP_0F 0xe6, Unary, Part(2);
    Pabsb 0x66 MAP_0F38 0x1c, Unary, ALL;
    Pabsw 0x66 MAP_0F38 0x1d, Unary, ALL;
    Pabsd 0x66 MAP_0F38 0x1e, Unary, ALL;
    Roundps 0x66 MAP_0F3A 0x08, Unary, ALL;
    Roundpd 0x66 MAP_0F3A 0x09, Unary, ALL;
    Vpermq 0x66 MAP_0F3A 0x00 + VEX + WIDE, Unary, ALL;
    Pmovsxbw 0x66 MAP_0F38 0x20, Unary, Part(2);
    Pmovzxbw 0x66 MAP_0F38 0x30, Unary, Part(2);
    Pmovsxbd 0x66 MAP_0F38 0x21, Unary, Part(4);
    Pmovzxbd 0x66 MAP_0F38 0x31, Unary, Part(4);
    Pmovsxbq 0x66 MAP_0F38 0x22, Unary, Part(8);
    Pmovzxbq 0x66 MAP_0F38 0x32, Unary, Part(8);
    Pmovsxwd 0x66 MAP_0F38 0x23, Unary, Part(2);
    Pmovzxwd 0x66 MAP_0F38 0x33, Unary, Part(2);
    Pmovsxwq 0x66 MAP_0F38 0x24, Unary, Part(4);
    Pmovzxwq 0x66 MAP_0F38 0x34, Unary, Part(4);
    Pmovsxdq 0x66 MAP_0F38 0x25, Unary, Part(2);
    Pmovzxdq 0x66 MAP_0F38 0x35, Unary, Part(2);
    Vpbroadcastb 0x66 MAP_0F38 0x78 + VEX, Unary, Bytes(1);
    Vpbroadcastw 0x66 MAP_0F38 0x79 + VEX, Unary, Bytes(2);
    Vpbroadcastd 0x66 MAP_0F38 0x58 + VEX, Unary, Bytes(4);
    Vpbroadcastq 0x66 MAP_0F38 0x59 + VEX, Unary, Bytes(8);
    Movd 0x66 MAP_0F 0x6e, Unary, Bytes(4);
    Movq 0x66 MAP_0F 0x6e + WIDE, Unary, Bytes(8);
    Pmovmskb 0x66 MAP_0F 0xd7, Unary, Register;
    Movmskpd 0x66 MAP_0F 0x50, Unary, Register;
    Pextrw 0x66 MAP_0F 0xc5, Unary, Register;
    Movmskps 0 MAP_0F 0x50, Unary, Register;
    PsllwBy 0x66 MAP_0F 0x71, Shift(6), Register;
    PslldBy 0x66 MAP_0F 0x72, Shift(6), Register;
    PsllqBy 0x66 MAP_0F 0x73, Shift(6), Register;
    PsrlwBy 0x66 MAP_0F 0x71, Shift(2), Register;
    PsrldBy 0x66 MAP_0F 0x72, Shift(2), Register;
    PsrlqBy 0x66 MAP_0F 0x73, Shift(2), Register;
    PsrawBy 0x66 MAP_0F 0x71, Shift(4), Register;
    PsradBy 0x66 MAP_0F 0x72, Shift(4), Register;
    Psrldq 0x66 MAP_0F 0x73, Shift(3), Register;
    Pslldq 0x66 MAP_0F 0x73, Shift(7), Register;
    MovdOut 0x66 MAP_0F 0x7e, Extract, Register;
    MovqOut 0x66 MAP_0F 0x7e + WIDE, Extract, Register;
    Pextrb 0x66 MAP_0F3A 0x14, Extract, Register;
    Pextrd 0x66 MAP_0F3A 0x16, Extract, Register;
    Pextrq 0x66 MAP_0F3A 0x16 + WIDE, Extract, Register;
    Vextracti128 0x66 MAP_0F3A 0x39 + VEX, Extract, Register;
    Vpmaskmovd 0x66 MAP_0F38 0x8c + VEX, MaskedLoad, ALL;
    Vpmaskmovq 0x66 MAP_0F38 0x8c + VEX + WIDE, MaskedLoad, ALL;
    VpmaskmovdOut 0x66 MAP_0F38 0x8e + VEX, MaskedStore, ALL;
    VpmaskmovqOut 0x66 MAP_0F38 0x8e + VEX + WIDE, MaskedStore, ALL;
}

/// One vector instruction, without its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Simd {
    pub(crate) mnemonic: Mnemonic,
    /// Whether it works on 32 bytes rather than 16.
    pub(crate) wide: bool,
    pub(crate) immediate: Option<u8>,
}

const NAME: &str = "x86.simd";

impl Simd {
    pub(crate) fn of(func: &Function, op: Op) -> Option<Self> {
        let Attr::Dialect(dialect) = func.attr(op) else { return None };
        let [(_, Literal::Int(packed))] = dialect.attributes[..] else { return None };
        let [index, wide, has_immediate, immediate] = (packed as u32).to_le_bytes();
        let mnemonic = *Mnemonic::ALL.get(usize::from(index)).filter(|_| dialect.definition.name() == NAME)?;
        Some(Self { mnemonic, wide: wide != 0, immediate: (has_immediate != 0).then_some(immediate) })
    }

    pub(super) fn attr(self) -> Attr {
        let packed =
            [self.mnemonic as u8, self.wide.into(), self.immediate.is_some().into(), self.immediate.unwrap_or(0)];
        let attributes = vec![("code".into(), Literal::Int(u32::from_le_bytes(packed).into()))];
        Attr::Dialect(Arc::new(DialectOp::new(Arc::new(Definition(self.effects())), attributes)))
    }

    pub(super) fn effects(self) -> Effects {
        match self.fields() {
            Fields::MaskedLoad => Effects::READS | Effects::TRAPS,
            Fields::MaskedStore => Effects::WRITES | Effects::TRAPS,
            _ => Effects::NONE,
        }
    }

    /// Its encoding, with a VEX prefix if `vex`.
    pub(crate) fn form(self, vex: bool) -> Form {
        let (form, fields, _) = self.mnemonic.row();
        let form = if let Fields::Shift(digit) = fields { form.digit(digit) } else { form };
        let immediate = self.immediate.is_some() || fields == Fields::Blend;
        form.with_if(vex, VEX).with_if(self.wide, YMM).immediate(immediate.into())
    }

    pub(crate) fn fields(self) -> Fields {
        self.mnemonic.row().1
    }

    /// The bytes that it reads if `r/m` is in memory; none if `r/m` must be a register.
    pub(crate) fn memory_bytes(self) -> Option<u64> {
        match self.mnemonic.row().2 {
            Reads::Part(divisor) => Some(if self.wide { 32 } else { 16 } / divisor),
            Reads::Bytes(bytes) => Some(bytes),
            Reads::Register => None,
        }
    }
}

struct Definition(Effects);

impl OpDefinition for Definition {
    fn name(&self) -> &str {
        NAME
    }

    fn verify(&self, _: &Function, _: Op) -> Result<(), String> {
        Ok(())
    }

    fn effects(&self) -> Effects {
        self.0
    }

    fn lower(&self, _: &mut Builder<'_>, _: Op) -> Vec<Value> {
        unreachable!("nothing is lower than an instruction")
    }
}
