//! Single and double precision, in SSE registers.

use super::{Refusal, Selector};
use crate::isa::{Form, Size, form};
use crate::mir::{Inst, Source};
use hopt_ir::{Attr, Flags, FloatPredicate, Op, Opcode, Type, Value};
use regalloc2::VReg;

/// How many sums to look through for the phi of a reduction.
const REDUCTION_DEPTH: usize = 8;
/// In the immediate of `roundss`: raise no inexact exception.
const QUIET: u8 = 8;

/// The forms that overwrite a factor and that overwrite the addend.
type Fused = [Form; 2];
const MULTIPLY_ADD: Fused = [form::VFMADD213SS, form::VFMADD231SS];
const MULTIPLY_SUBTRACT: Fused = [form::VFMSUB213SS, form::VFMSUB231SS];
const NEGATED_MULTIPLY_ADD: Fused = [form::VFNMADD213SS, form::VFNMADD231SS];

impl Selector<'_> {
    /// `form` as this level encodes it for operands of type `ty`.
    pub(super) fn sse(&self, form: Form, ty: Type) -> Form {
        form.with_if(self.cx.has_v3(), form::VEX).with_if(ty.bytes() > 16, form::YMM)
    }

    /// [`Self::sse`] for a single-precision form, in the precision of `ty`.
    pub(super) fn scalar(&self, form: Form, ty: Type) -> Form {
        self.sse(form.precision(ty == Type::F64), ty)
    }

    /// Gives `inst` a result of type `ty` and two inputs. Without VEX it overwrites the first.
    pub(super) fn sse_binary(&mut self, inst: Inst, ty: Type, left: VReg, right: Source) -> VReg {
        match inst.form().is_some_and(|form| form.has(form::VEX)) {
            true => self.produce(ty, |result| inst.reg_def(result).vvvv_use(left).rm(right)),
            false => self.produce(ty, |result| inst.reg_update(result, left).rm(right)),
        }
    }

    /// An operation on one value. The upper lanes come from that value too, so it waits for no other register.
    fn sse_unary(&mut self, inst: Inst, ty: Type, value: Value) -> VReg {
        let value = self.reg(value);
        self.sse_binary(inst, ty, value, Source::Register(value))
    }

    fn sse_bitwise(&mut self, form: Form, ty: Type, left: VReg, right: Source) -> VReg {
        self.sse_binary(Inst::new(self.sse(form, ty)), ty, left, right)
    }

    fn arithmetic(&mut self, form: Form, left: Value, right: Value) -> VReg {
        let ty = self.func.ty(left);
        let (left, right) = (if self.cx.has_v3() { self.reg(left) } else { self.owned(left) }, self.source(right));
        self.sse_binary(Inst::new(self.scalar(form, ty)), ty, left, right)
    }

    pub(super) fn float(&mut self, op: Op) -> Result<VReg, Refusal> {
        use Opcode::*;
        let func = self.func;
        let (&[result], &[first, ..]) = (func.results(op), func.operands(op)) else { return Err(self.unsupported(op)) };
        let (ty, from, opcode) = (func.ty(result), func.ty(first), func.opcode(op));
        let second = func.operands(op).get(1).copied().unwrap_or(first);
        let sign = 1 << (ty.bits().min(64) - 1);
        if let Some(fused) = self.contract(op) {
            return Ok(fused);
        }
        Ok(match opcode {
            FAdd | FMul => {
                let (left, right) = self.commuted(first, second);
                self.arithmetic(if opcode == FAdd { form::ADDSS } else { form::MULSS }, left, right)
            }
            FSub => self.arithmetic(form::SUBSS, first, second),
            FDiv => self.arithmetic(form::DIVSS, first, second),
            FNeg => self.masked(form::XORPS, first, sign),
            FAbs => self.masked(form::ANDPS, first, sign - 1),
            CopySign => {
                let (magnitude, sign) =
                    (self.masked(form::ANDPS, first, sign - 1), self.masked(form::ANDPS, second, sign));
                self.sse_bitwise(form::ORPS, ty, magnitude, Source::Register(sign))
            }
            Sqrt => self.sse_unary(Inst::new(self.scalar(form::SQRTSS, ty)), ty, first),
            Rint | Floor | Ceil | FTrunc if self.cx.has_v3() => {
                let mode = match opcode {
                    Floor => QUIET | 1,
                    Ceil => QUIET | 2,
                    FTrunc => QUIET | 3,
                    _ => 4,
                };
                self.sse_unary(Inst::new(self.scalar(form::ROUNDSS, ty)).imm(mode), ty, first)
            }
            Fma if self.cx.has_v3() => self.fused(MULTIPLY_ADD, [first, second], func.operand(op, 2)),
            FpExt => self.sse_unary(Inst::new(self.sse(form::CVTSS2SD, ty)), ty, first),
            FpTrunc => self.sse_unary(Inst::new(self.sse(form::CVTSD2SS, ty)), ty, first),
            SiToFp | UiToFp if from.bits() <= if opcode == SiToFp { 64 } else { 32 } => {
                let size = if opcode == UiToFp && from == Type::I32 { Size::Quad } else { Size::of(from).widened() };
                let integer = Source::Any(self.widened(first, size, opcode == SiToFp));
                // The conversion merges into its destination, which must not wait for an earlier result.
                let zero = self.vector_constant(ty, &[0]);
                self.sse_binary(Inst::new(self.scalar(form::CVTSI2SS, ty).sized(size)), ty, zero, integer)
            }
            FpToSi | FpToUi if ty.bits() <= if opcode == FpToSi { 64 } else { 32 } && ty != Type::I1 => {
                let size = if opcode == FpToUi && ty == Type::I32 { Size::Quad } else { Size::of(ty).widened() };
                let source = self.source(first);
                self.compute(self.scalar(form::CVTTSS2SI, from).sized(size), source)
            }
            _ => return Err(self.unsupported(op)),
        })
    }

    fn masked(&mut self, form: Form, value: Value, bits: u64) -> VReg {
        let (ty, register, mask) = (self.func.ty(value), self.reg(value), self.mask(bits));
        self.sse_bitwise(form, ty, register, mask)
    }

    /// Fuses the sum or difference `op` with a product, where both allow it.
    fn contract(&mut self, op: Op) -> Option<VReg> {
        let func = self.func;
        let allows = |op| func.flags(op).contains(Flags::CONTRACT);
        let forms = match func.opcode(op) {
            Opcode::FAdd => [MULTIPLY_ADD; 2],
            Opcode::FSub => [MULTIPLY_SUBTRACT, NEGATED_MULTIPLY_ADD],
            _ => return None,
        };
        let side = (0..2).filter(|_| self.cx.has_v3() && allows(op)).find(|&side| {
            let product = self.sole_def(func.operand(op, side));
            product.is_some_and(|op| func.opcode(op) == Opcode::FMul && allows(op))
                && !self.is_running_sum(func.operand(op, 1 - side))
        })?;
        let factors = self.sole(func.operand(op, side), Opcode::FMul)?;
        Some(self.fused(forms[side], factors, func.operand(op, 1 - side)))
    }

    /// Whether `value` is a sum that this loop carries. An add lengthens that chain less than a fused one does.
    fn is_running_sum(&self, value: Value) -> bool {
        let func = self.func;
        let earlier = |&value: &Value| {
            let [left, right] = func.operand_array(func.defined_by(value, Opcode::FAdd)?);
            Some(if func.defined_by(left, Opcode::FMul).is_some() { right } else { left })
        };
        let header = self.shape.loops.loop_of(self.block).map(|lp| self.shape.loops.header(lp));
        let is_carried =
            |value| func.defined_by(value, Opcode::Phi).is_some_and(|phi| Some(func.block_of(phi)) == header);
        std::iter::successors(Some(value), earlier).take(REDUCTION_DEPTH).any(is_carried)
    }

    fn fused(&mut self, forms: Fused, factors: [Value; 2], addend: Value) -> VReg {
        let ty = self.func.ty(addend);
        let (left, right) = self.commuted(factors[0], factors[1]);
        let keeps_addend = self.foldable_load(addend).is_some() || !self.dies_here(addend) && self.dies_here(left);
        let (form, [overwritten, second, third]) =
            if keeps_addend { (forms[0], [left, right, addend]) } else { (forms[1], [addend, left, right]) };
        let (overwritten, second, third) = (self.owned(overwritten), self.reg(second), self.source(third));
        let inst = Inst::new(self.scalar(form, ty));
        self.produce(ty, |result| inst.reg_update(result, overwritten).vvvv_use(second).rm(third))
    }

    /// A `select` between floats on a comparison of floats of the same type, without a branch.
    pub(super) fn select_by_mask(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<VReg> {
        use FloatPredicate::*;
        let func = self.func;
        let ty = func.ty(if_true);
        let compare = func.def_op(condition).filter(|&op| func.block_of(op) == self.block)?;
        let &Attr::FloatPredicate(predicate) = func.attr(compare) else { return None };
        let [left, right] = func.operand_array(compare);
        if func.ty(left) != ty || ty == Type::F80 {
            return None;
        }
        let (predicate, if_true, if_false) = match predicate {
            Uno | Ugt | Uge | Ult | Ule | Une => (predicate.inverse(), if_false, if_true),
            _ => (predicate, if_true, if_false),
        };
        let (predicate, left, right) =
            if matches!(predicate, Ogt | Oge) { (predicate.swapped(), right, left) } else { (predicate, left, right) };
        let code = match predicate {
            Olt if (if_true, if_false) == (left, right) => return Some(self.arithmetic(form::MINSS, left, right)),
            Olt if (if_true, if_false) == (right, left) => return Some(self.arithmetic(form::MAXSS, right, left)),
            Oeq => 0,
            Olt => 1,
            Ole => 2,
            Ord => 7,
            _ => return None,
        };
        let (left, right) = (self.reg(left), self.source(right));
        let mask = self.sse_binary(Inst::new(self.scalar(form::CMPSS, ty)).imm(code), ty, left, right);
        let mut halves = [(form::ANDPS, if_true), (form::ANDNPS, if_false)]
            .into_iter()
            .filter(|half| func.as_bits(half.1) != Some(0))
            .collect::<Vec<_>>();
        if halves.is_empty() {
            halves.push((form::ANDPS, if_true));
        }
        let halves: Vec<VReg> = (halves.into_iter())
            .map(|(form, value)| {
                let value = Source::Register(self.reg(value));
                self.sse_bitwise(form, ty, mask, value)
            })
            .collect();
        halves.into_iter().reduce(|a, b| self.sse_bitwise(form::ORPS, ty, a, Source::Register(b)))
    }

    pub(super) fn bitcast(&mut self, op: Op) -> VReg {
        let (value, result) = (self.func.operand(op, 0), self.func.result(op));
        let ty = self.func.ty(result);
        if self.is_general(value) != self.is_general(result)
            && let Some(address) = self.folded_load(value)
        {
            return self.load_from(ty, address);
        }
        let register = self.reg(value);
        self.transfer(register, ty)
    }

    /// Moves the bits in `register` to the kind of register that holds a `ty`.
    pub(super) fn transfer(&mut self, register: VReg, ty: Type) -> VReg {
        let size = Size::of(ty).widened();
        match crate::abi::class_of(ty) {
            class if class == register.class() => register,
            regalloc2::RegClass::Int => {
                let inst = Inst::new(self.sse(form::MOVD_FROM_VECTOR, Type::F64).sized(size));
                self.produce(ty, |result| inst.reg_use(register).rm_def(result))
            }
            _ => {
                let inst = Inst::new(self.sse(form::MOVD_TO_VECTOR, Type::F64).sized(size));
                self.produce(ty, |result| inst.reg_def(result).rm(Source::Any(register)))
            }
        }
    }
}
