//! Extended precision.
//!
//! An `f80` lives in a spill slot, and is on the x87's stack only within one operation. The allocator sees it as a
//! 16-byte vector, which it may copy through a register.

use super::{Refusal, Selector};
use crate::isa::{Alu, Form, Size, form};
use crate::mir::{Address, Inst, Kind, Source};
use dynasmrt::{SimpleAssembler, dynasm};
use hopt_ir::{Op, Opcode, Type, Value};
use regalloc2::{OperandKind, VReg};

/// The bits of the control word that make conversions round toward zero.
const TOWARD_ZERO: i32 = 0xc00;

impl Selector<'_> {
    pub(super) fn extended(&mut self, op: Op) -> Result<VReg, Refusal> {
        use Opcode::*;
        let func = self.func;
        let (&[result], &[first, ..]) = (func.results(op), func.operands(op)) else { return Err(self.unsupported(op)) };
        let (ty, from, opcode) = (func.ty(result), func.ty(first), func.opcode(op));
        match opcode {
            FAdd | FSub | FMul | FDiv => {
                let form = match opcode {
                    FAdd => form::FADDP,
                    FSub => form::FSUBP,
                    FMul => form::FMULP,
                    _ => form::FDIVP,
                };
                self.push_float(first);
                self.push_float(func.operand(op, 1));
                self.emit(Inst::new(form).rm_fixed(1));
            }
            FNeg | FAbs | Sqrt => {
                let mut code = SimpleAssembler::new();
                match opcode {
                    FNeg => dynasm!(code; .arch x64; fchs),
                    FAbs => dynasm!(code; .arch x64; fabs),
                    _ => dynasm!(code; .arch x64; fsqrt),
                }
                self.push_float(first);
                self.emit(Inst::of(Kind::Bytes(code.finalize().into())));
            }
            FpExt | FpTrunc => self.push_float(first),
            SiToFp | UiToFp if from.bits() <= if opcode == SiToFp { 64 } else { 32 } => {
                let integer = self.widened(first, Size::Quad, opcode == SiToFp);
                self.emit(Inst::new(form::FILD64).rm_slot(integer, OperandKind::Use));
            }
            FpToSi | FpToUi if ty.bits() <= if opcode == FpToSi { 64 } else { 32 } && ty != Type::I1 => {
                self.push_float(first);
                return Ok(self.pop_integer());
            }
            _ => return Err(self.unsupported(op)),
        }
        Ok(self.pop_float(ty))
    }

    pub(super) fn push_float(&mut self, value: Value) {
        let inst = Inst::new(by_width(self.func.ty(value), [form::FLD32, form::FLD64, form::FLD80]));
        let inst = match self.folded_load(value).or_else(|| self.pooled(value)) {
            Some(address) => inst.rm(address),
            None => inst.rm_slot(self.reg(value), OperandKind::Use),
        };
        self.emit(inst);
    }

    pub(super) fn pop_float(&mut self, ty: Type) -> VReg {
        let form = by_width(ty, [form::FSTP32, form::FSTP64, form::FSTP80]);
        self.produce(ty, |result| Inst::new(form).rm_slot(result, OperandKind::Def))
    }

    /// Without SSE3, only the control word can make the x87 truncate.
    fn pop_integer(&mut self) -> VReg {
        let usual = self.general(|word| Inst::new(form::FNSTCW).rm_slot(word, OperandKind::Def));
        let copy = self.zero_extend(Size::Word, Source::Any(usual));
        let truncating = self.alu_constant(Alu::Or, Size::Long, copy, TOWARD_ZERO);
        self.emit(Inst::new(form::FLDCW).rm_slot(truncating, OperandKind::Use));
        let result = self.general(|result| Inst::new(form::FISTP64).rm_slot(result, OperandKind::Def));
        self.emit(Inst::new(form::FLDCW).rm_slot(usual, OperandKind::Use));
        result
    }

    pub(super) fn load_extended(&mut self, address: Address) -> VReg {
        self.emit(Inst::new(form::FLD80).rm(address));
        self.pop_float(Type::F80)
    }

    pub(super) fn store_extended(&mut self, value: Value, address: Address) {
        self.push_float(value);
        self.emit(Inst::new(form::FSTP80).rm(address));
    }

    pub(super) fn compare_extended(&mut self, left: Value, right: Value) {
        self.push_float(right);
        self.push_float(left);
        self.emit(Inst::new(form::FUCOMIP).rm_fixed(1));
        self.emit(Inst::new(form::FSTP_REGISTER).rm_fixed(0));
    }
}

fn by_width(ty: Type, [single, double, extended]: [Form; 3]) -> Form {
    match ty {
        Type::F32 => single,
        Type::F64 => double,
        _ => extended,
    }
}
