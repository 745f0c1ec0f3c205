//! Where the System V ABI puts arguments and results.

use crate::isa::{RAX, RBP, RBX, RCX, RDI, RDX, RSI};
use crate::mir::{general, vector};
use hopt_ir::{Param, Passing, Signature, Type};
use regalloc2::{PReg, RegClass};
use smallvec::SmallVec;

pub(crate) const GENERAL_ARGUMENTS: [u8; 6] = [RDI, RSI, RDX, RCX, 8, 9];
pub(crate) const VECTOR_ARGUMENTS: u8 = 8;
pub(crate) const CALLEE_SAVED: [u8; 6] = [RBP, RBX, 12, 13, 14, 15];
/// What a call changes, as in [`Inst::clobbers`](crate::mir::Inst::clobbers).
pub(crate) const CALL_CLOBBERS: u32 = 0xffff_0fc7;

/// The registers that hold a value of type `ty`. An `f80` is only ever moved through a vector register.
pub(crate) fn class_of(ty: Type) -> RegClass {
    if ty.is_float() || ty.is_vector() { RegClass::Float } else { RegClass::Int }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Register(PReg),
    /// This many bytes into the arguments on the stack.
    Stack(u64),
}

/// Where the arguments of one call go.
pub(crate) struct Arguments {
    pub(crate) locations: SmallVec<[Location; 8]>,
    pub(crate) general_registers: u8,
    pub(crate) vector_registers: u8,
    pub(crate) stack_bytes: u64,
    pub(crate) stack_align: u32,
}

impl Arguments {
    /// As in LLVM, a variadic function gets even its named vectors of 32 bytes on the stack. Clang's lowering of C relies on that.
    pub(crate) fn new(signature: &Signature) -> Self {
        let locations = SmallVec::new();
        let mut this = Self { locations, general_registers: 0, vector_registers: 0, stack_bytes: 0, stack_align: 16 };
        for param in &signature.params {
            let location = this.assign(param, signature.variadic);
            this.locations.push(location);
        }
        this
    }

    fn assign(&mut self, param: &Param, is_variadic: bool) -> Location {
        let ty = param.ty;
        if let Passing::ByValue { size, align } = param.passing {
            return self.push(size, align);
        }
        if class_of(ty) == RegClass::Int {
            if let Some(&register) = GENERAL_ARGUMENTS.get(usize::from(self.general_registers)) {
                self.general_registers += 1;
                return Location::Register(general(register));
            }
        } else if ty != Type::F80 && (!is_variadic || ty.bytes() <= 16) && self.vector_registers < VECTOR_ARGUMENTS {
            self.vector_registers += 1;
            return Location::Register(vector(self.vector_registers - 1));
        }
        self.push(ty.bytes(), ty.natural_align())
    }

    fn push(&mut self, size: u64, align: u32) -> Location {
        // Sizes that saturate are refused when the frame is laid out.
        let round = |bytes: u64, align: u32| bytes.checked_next_multiple_of(align.into()).unwrap_or(u64::MAX);
        let offset = round(self.stack_bytes, align.max(8));
        self.stack_bytes = offset.saturating_add(round(size, 8));
        self.stack_align = self.stack_align.max(align);
        Location::Stack(offset)
    }
}

/// The register of each result, or none for one on the x87's stack. Fails if there are too many.
pub(crate) fn result_registers(results: &[Param]) -> Option<SmallVec<[Option<PReg>; 2]>> {
    let (mut generals, mut vectors, mut extended) = ([RAX, RDX, RCX].into_iter(), 0..4, 0..2);
    let assign = |result: &Param| match class_of(result.ty) {
        _ if result.ty == Type::F80 => extended.next().map(|_| None),
        RegClass::Int => generals.next().map(general).map(Some),
        _ => vectors.next().map(vector).map(Some),
    };
    results.iter().map(assign).collect()
}
