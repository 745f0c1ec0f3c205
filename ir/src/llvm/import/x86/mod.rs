//! The intrinsics of `<immintrin.h>` that Clang does not spell as plain arithmetic.
//!
//! Those that the IR can express become operations, which the optimizer understands. The others become the
//! instruction that they stand for, as inline assembly.

mod instructions;
mod operations;

use super::body::{Body, Values};
use super::intrinsics::Intrinsic;
use crate::{Attr, Opcode, Type, Value};
use smallvec::smallvec;

/// The extensions that lead a name. The same operation may be in several, for different widths.
const EXTENSIONS: [&str; 11] =
    ["sse", "sse2", "sse3", "ssse3", "sse41", "sse42", "avx", "avx2", "avx512", "aesni", "bmi"];

impl Body<'_, '_> {
    /// Imports the call of `llvm.x86.<name>`.
    pub(super) fn x86_intrinsic(&mut self, name: &str, call: &Intrinsic) -> Option<Values> {
        let name = name.split_once('.').filter(|(first, _)| EXTENSIONS.contains(first)).map_or(name, |split| split.1);
        let name = [".128", ".256", ".512"].iter().find_map(|width| name.strip_suffix(width)).unwrap_or(name);
        match *call.results {
            [] => self.x86_effect(name, call.args).map(|()| Values::new()),
            [ty] => (self.x86_operation(name, call.args, ty))
                .or_else(|| self.x86_instruction(name, call.args, ty))
                .map(|value| smallvec![value]),
            _ => None,
        }
    }

    fn picked(&mut self, sources: [Value; 2], lanes: std::ops::Range<u32>) -> Value {
        let ty = self.ty(sources[0]).element().vector(lanes.len() as u32);
        self.builder.value(Opcode::ShuffleVector, Attr::Shuffle(lanes.collect()), &sources, ty)
    }
}

/// Whether `ty` is what a vector register of some width holds.
fn is_register(ty: Type) -> bool {
    ty.is_vector() && matches!(ty.bits(), 128 | 256 | 512) && matches!(ty.element_bits(), 8 | 16 | 32 | 64)
}
