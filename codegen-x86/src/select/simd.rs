//! The vector instructions that the legalizer has chosen. What is left is where their operands are.

use super::{Refusal, Selector};
use crate::legalize::simd::{Fields, Simd};
use crate::mir::{Inst, Source};
use hopt_ir::{Op, Value};
use regalloc2::Operand;

impl Selector<'_> {
    pub(super) fn simd(&mut self, op: Op) -> Result<(), Refusal> {
        let (func, vex) = (self.func, self.cx.has_v3());
        let simd = Simd::of(func, op).ok_or_else(|| self.unsupported(op))?;
        let inst = Inst::new(simd.form(vex)).imm(simd.immediate.unwrap_or(0));
        if let (Fields::MaskedStore, &[address, mask, value]) = (simd.fields(), func.operands(op)) {
            let inst = inst.reg_use(self.reg(value)).vvvv_use(self.reg(mask)).rm(self.address(address));
            self.emit(inst);
            return Ok(());
        }
        let ty = func.ty(func.result(op));
        let register = match (simd.fields(), func.operands(op)) {
            (Fields::Same, &[x]) => self.reg(x),
            (Fields::Unary, &[x]) => {
                let source = self.simd_source(simd, x);
                self.produce(ty, |result| inst.reg_def(result).rm(source))
            }
            (fields @ (Fields::Binary | Fields::Commutative), &[x, y]) => {
                let (x, y) = if fields == Fields::Commutative { self.commuted(x, y) } else { (x, y) };
                let (left, right) = (self.reg(x), self.simd_source(simd, y));
                self.sse_binary(inst, ty, left, right)
            }
            (Fields::Accumulate, &[sum, x, y]) => {
                let (x, y) = self.commuted(x, y);
                let (sum, left, right) = (self.reg(sum), self.reg(x), self.simd_source(simd, y));
                self.produce(ty, |result| inst.reg_update(result, sum).vvvv_use(left).rm(right))
            }
            (Fields::Blend, &[x, y, mask]) => {
                let mut inst = inst.vvvv_use(self.reg(x)).rm(self.simd_source(simd, y));
                inst.is4 = Some(inst.operands.len() as u8);
                inst.operands.push(Operand::reg_use(self.reg(mask)));
                self.produce(ty, |result| inst.reg_def(result))
            }
            (Fields::Shift(_), &[x]) => {
                let x = self.reg(x);
                self.produce(ty, |result| {
                    if vex { inst.vvvv_def(result).rm(Source::Register(x)) } else { inst.rm_update(result, x) }
                })
            }
            (Fields::Extract, &[x]) => {
                let inst = inst.reg_use(self.reg(x));
                self.produce(ty, |result| inst.rm_def(result))
            }
            (Fields::MaskedLoad, &[address, mask]) => {
                let inst = inst.vvvv_use(self.reg(mask)).rm(self.address(address));
                self.produce(ty, |result| inst.reg_def(result))
            }
            _ => return Err(self.unsupported(op)),
        };
        self.define(func.result(op), register);
        Ok(())
    }

    /// `value` for the `r/m` field. It stays in memory only if the instruction reads no more than it has.
    fn simd_source(&mut self, simd: Simd, value: Value) -> Source {
        match simd.memory_bytes() {
            Some(bytes) if bytes <= self.func.ty(value).bytes() => self.source(value),
            _ => Source::Register(self.reg(value)),
        }
    }
}
