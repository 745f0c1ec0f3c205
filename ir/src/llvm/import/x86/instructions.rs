//! The x86 intrinsics that become the instruction they are named after.

use super::super::intrinsics::assembly;
use super::{Body, is_register};
use crate::{Attr, InlineAsm, Opcode, Type, Value};
use std::sync::Arc;

/// Instructions that combine two vectors into the first, each 16 bytes on their own. Some take an immediate as well.
const BINARY: &str = "packsswb packssdw packuswb packusdw pavgb pavgw pmaddubsw pmulhrsw pshufb psignb psignw psignd \
    phaddw phaddd phaddsw phsubw phsubd phsubsw haddps haddpd hsubps hsubpd addsubps addsubpd minss minsd maxss maxsd \
    cmpss cmpsd cvtsd2ss roundss roundsd dpps dppd insertps pclmulqdq aesenc aesenclast aesdec aesdeclast sha1msg1 \
    sha1msg2 sha1nexte sha1rnds4 sha256msg1 sha256msg2";
/// The same for those that read one vector.
const UNARY: &str = "rcpps rsqrtps cvtps2dq cvttps2dq cvtpd2dq cvttpd2dq cvtpd2ps roundps roundpd phminposuw aesimc \
    aeskeygenassist";
/// Those that make an integer of the first lane.
const TO_INTEGER: &str = "cvtss2si cvttss2si cvtsd2si cvttsd2si";

fn is_among(list: &str, mnemonic: &str) -> bool {
    list.split(' ').any(|listed| listed == mnemonic)
}

impl Body<'_, '_> {
    pub(super) fn x86_effect(&mut self, name: &str, args: &[Value]) -> Option<()> {
        let attr = match (name, args) {
            ("pause" | "lfence" | "sfence" | "mfence", []) => assembly(name, "~{memory}"),
            ("clflush", [_]) => assembly("clflush ($0)", "r,~{memory}"),
            ("ldmxcsr" | "stmxcsr", [_]) => assembly(&format!("{name} ($0)"), "r,~{memory}"),
            // The back end clears the upper halves where that is due.
            ("vzeroupper", []) => return Some(()),
            _ => return None,
        };
        self.builder.op(Opcode::Asm, attr, args, &[]);
        Some(())
    }

    pub(super) fn x86_instruction(&mut self, name: &str, args: &[Value], ty: Type) -> Option<Value> {
        let mnemonic = name.replace('.', "");
        if is_register(ty) {
            return self.vector_instruction(&mnemonic, args, ty);
        }
        let stem = name.split('.').next().filter(|_| ty == Type::I32 || ty == Type::I64)?;
        let read_pair = |instruction| {
            let constraints = if args.is_empty() { "={ax},~{dx},~{flags}" } else { "={ax},{cx},~{dx},~{flags}" };
            assembly(&format!("{instruction}; shlq $$32, %rdx; orq %rdx, %rax"), constraints)
        };
        let attr = match (stem, args) {
            ("pdep" | "pext" | "bextr", [_, _]) => pure(&format!("{stem} $2, $1, $0"), "=r,r,r,~{flags}"),
            ("crc32", [_, _]) => pure("crc32 $2, $0", "=r,0,r"),
            ("rdtsc", []) | ("xgetbv", [_]) => read_pair(stem),
            (_, [_]) if is_among(TO_INTEGER, stem.trim_end_matches("64")) => {
                pure(&format!("{}{} $1, $0", self.encoding(), stem.trim_end_matches("64")), "=r,x")
            }
            _ => return None,
        };
        Some(self.builder.value(Opcode::Asm, attr, args, ty))
    }

    /// The prefix of a mnemonic. Some processors stall for a hundred cycles on an SSE encoding amid 32-byte vectors.
    fn encoding(&self) -> &'static str {
        if self.has_avx { "v" } else { "" }
    }

    /// Wider vectors go through the instruction 16 bytes at a time, so it needs no more than the program has tested for.
    fn vector_instruction(&mut self, mnemonic: &str, args: &[Value], ty: Type) -> Option<Value> {
        let (vectors, immediate) = match *args {
            [ref vectors @ .., last] if self.ty(last).is_int() => {
                (vectors, format!("$${}, ", self.builder.func.as_bits(last)? as u8))
            }
            _ => (args, String::new()),
        };
        let prefix = if mnemonic.starts_with("sha") { "" } else { self.encoding() };
        let target = if prefix.is_empty() { "$0" } else { "$0, $0" };
        let attr = match vectors.len() {
            1 if is_among(UNARY, mnemonic) => pure(&format!("{prefix}{mnemonic} {immediate}$1, $0"), "=x,x"),
            2 if is_among(BINARY, mnemonic) => pure(&format!("{prefix}{mnemonic} {immediate}$2, {target}"), "=x,0,x"),
            3 if mnemonic == "sha256rnds2" => pure("sha256rnds2 $2, $0", "=x,0,x,{xmm0}"),
            _ => return None,
        };
        vectors
            .iter()
            .all(|&vector| is_register(self.ty(vector)) && self.ty(vector).bits() == ty.bits())
            .then_some(())?;
        let words = Type::I64.vector(ty.bits() / 64);
        let vectors: Vec<Value> = vectors.iter().map(|&vector| self.reinterpret(vector, words)).collect();
        let mut parts = Vec::new();
        for first in (0..words.lanes()).step_by(2) {
            let part =
                |&vector: &Value| if ty.bits() == 128 { vector } else { self.picked([vector; 2], first..first + 2) };
            let operands: Vec<Value> = vectors.iter().map(part).collect();
            parts.push(self.builder.value(Opcode::Asm, attr.clone(), &operands, Type::I64.vector(2)));
        }
        while parts.len() > 1 {
            let lanes = 2 * self.ty(parts[0]).lanes();
            parts = parts.chunks(2).map(|pair| self.picked([pair[0], pair[1]], 0..lanes)).collect();
        }
        Some(self.reinterpret(parts[0], ty))
    }
}

fn pure(template: &str, constraints: &str) -> Attr {
    Attr::Asm(Arc::new(InlineAsm {
        template: template.into(),
        constraints: constraints.into(),
        ..InlineAsm::default()
    }))
}
