//! Calls, returns and inline assembly.

use super::{Refusal, Selector};
use crate::abi::{Arguments, CALL_CLOBBERS, Location, result_registers};
use crate::code::{Referent, RelocationKind};
use crate::isa::{R11, RAX, RCX, RDI, RSI, Size, form};
use crate::mir::{Address, Base, Inst, Kind, clobber_bit, general, vector};
use hopt_ir::{AsmRegister, Attr, Block, Op, Opcode, Param, Passing, Type, Value};
use regalloc2::{PReg, RegClass, VReg};
use smallvec::SmallVec;

/// An argument passed by value is copied by single moves up to this size.
const MAX_UNROLLED_COPY: u64 = 256;

fn too_many_results() -> Refusal {
    "more results than the registers for them".into()
}

impl Selector<'_> {
    /// The call that can take the place of the `return` that ends `block`.
    pub(super) fn tail_call(&self, block: Block) -> Option<Op> {
        let func = self.func;
        let exit = func.terminator(block);
        let call = func.previous_op(exit).filter(|_| func.opcode(exit) == Opcode::Return)?;
        let (theirs, ours) = (&func.call_site(call)?.signature, func.signature());
        let forwards = func.operands(exit) == func.results(call)
            && theirs
                .results
                .iter()
                .zip(&ours.results)
                .all(|(theirs, ours)| ours.passing == Passing::Direct || ours.passing == theirs.passing);
        let drops = func.operands(exit).is_empty() && theirs.results.iter().all(|result| result.ty != Type::F80);
        let frame_is_dead = !self.stack.is_addressed
            && !self.shape.exposed[block]
            && !self.shape.returns_twice
            && self.struct_return().is_none();
        let fits = Arguments::new(theirs).stack_bytes == 0;
        (self.cx.options.optimize && (forwards || drops) && frame_is_dead && fits).then_some(call)
    }

    /// The parameter that the function must also leave in `rax`.
    fn struct_return(&self) -> Option<Value> {
        let signature = self.func.signature();
        let position = signature.params.iter().position(|param| param.passing == Passing::StructReturn)?;
        signature.results.is_empty().then(|| self.func.params()[position])
    }

    /// `value` in a register, extended as `param` asks.
    fn passed(&mut self, value: Value, param: &Param) -> VReg {
        match param.passing {
            Passing::SignExtend if param.ty.bits() < 32 => self.sign_extended(value, Size::Long),
            Passing::ZeroExtend if param.ty.bits() < 32 => self.zero_extended(value),
            _ => self.owned(value),
        }
    }

    pub(super) fn call(&mut self, op: Op, is_tail: bool) -> Result<(), Refusal> {
        let func = self.func;
        self.root = op;
        let site = func.call_site(op).ok_or_else(|| self.unsupported(op))?;
        let (callee, params) = (func.operand(op, 0), &site.signature.params);
        let arguments = Arguments::new(&site.signature);
        let placed = || func.operands(op)[1..].iter().zip(params).zip(&arguments.locations);
        for ((&value, param), &location) in placed() {
            if let Location::Stack(offset) = location {
                self.pass_on_stack(value, param, Address::new(Base::Outgoing, offset as i32));
            }
        }
        let direct = func.as_address(callee).filter(|&(_, offset)| offset == 0);
        let direct = direct.map(|(name, _)| self.reference(RelocationKind::Call, Referent::Symbol(name.clone())));
        let mut inst = if is_tail {
            Inst::of(Kind::TailCall(direct))
        } else {
            Inst::of(Kind::Call(direct)).clobbering(CALL_CLOBBERS)
        };
        inst = match direct {
            Some(_) => inst,
            // The epilogue runs first, so the address must be in a register that it does not restore.
            None if is_tail => inst.fixed_use(self.owned(callee), general(R11)).rm_fixed(R11),
            None => inst.rm(self.source(callee)),
        };
        for ((&value, param), &location) in placed() {
            if let Location::Register(register) = location {
                inst = inst.fixed_use(self.passed(value, param), register);
            }
        }
        if site.signature.variadic {
            inst = inst.fixed_use(self.number(arguments.vector_registers.into()), general(RAX));
        }
        let registers = result_registers(&site.signature.results).ok_or_else(too_many_results)?;
        let results = || func.results(op).iter().zip(&registers).filter(|_| !is_tail);
        for (&result, &register) in results() {
            if let Some(register) = register.filter(|_| self.is_wanted(result)) {
                inst = inst.fixed_def(self.reg(result), register);
            }
        }
        self.emit(inst);
        for (&result, _) in results().filter(|(_, register)| register.is_none()) {
            let popped = self.pop_float(Type::F80);
            self.define(result, popped);
        }
        Ok(())
    }

    fn pass_on_stack(&mut self, value: Value, param: &Param, place: Address) {
        match param.passing {
            Passing::ByValue { size, .. } => self.copy_bytes(value, place, size),
            Passing::SignExtend | Passing::ZeroExtend => {
                let register = self.passed(value, param);
                self.store_register(Type::I64, register, place);
            }
            _ => self.store_to(value, place),
        }
    }

    fn copy_bytes(&mut self, from: Value, to: Address, bytes: u64) {
        if bytes > MAX_UNROLLED_COPY {
            let inputs = [(self.owned(from), RSI), (self.lea(Size::Quad, to), RDI), (self.number(bytes as i64), RCX)];
            let clobbers = inputs.iter().map(|input| clobber_bit(general(input.1))).sum();
            let inst = Inst::new(form::REP_MOVSB).clobbering(clobbers);
            return self.emit(
                inputs.into_iter().fold(inst, |inst, (value, register)| inst.fixed_use(value, general(register))),
            );
        }
        let widest = if crate::prepare::is_fresh(self.func, from, bytes) { 8 } else { 16 };
        let from = self.address(from);
        let mut done = 0;
        while done < bytes {
            let size = (bytes - done).min(widest);
            let ty = if size == 16 { Type::I64.vector(2) } else { Type::int(8 << size.ilog2()) };
            let piece = self.load_from(ty, from.plus(done as i32));
            self.store_register(ty, piece, to.plus(done as i32));
            done += ty.bytes();
        }
    }

    pub(super) fn return_values(&mut self, op: Op) -> Result<Inst, Refusal> {
        let results = &self.func.signature().results;
        let registers = result_registers(results).ok_or_else(too_many_results)?;
        let mut inst = Inst::of(Kind::Return);
        for ((&value, result), register) in self.func.operands(op).iter().zip(results).zip(registers).rev() {
            match register {
                Some(register) => inst = inst.fixed_use(self.passed(value, result), register),
                None => self.push_float(value),
            }
        }
        Ok(match self.struct_return() {
            Some(address) => inst.fixed_use(self.reg(address), general(RAX)),
            None => inst,
        })
    }

    pub(super) fn inline_assembly(&mut self, op: Op) -> Result<(), Refusal> {
        let func = self.func;
        let Attr::Asm(asm) = func.attr(op) else { return Err(self.unsupported(op)) };
        let encoded = asm.encoded.as_ref().ok_or("its inline assembly has not been encoded")?;
        let clobbers = encoded
            .clobbers
            .iter()
            .try_fold(0, |bits, &register| physical(register).map(|register| bits | clobber_bit(register)))?;
        let mut inst = Inst::of(Kind::Bytes(encoded.bytes.as_slice().into())).clobbering(clobbers);
        // A scalar may be asked for in the other kind of register.
        let carrier = |register: PReg, ty: Type| match register.class() {
            RegClass::Int => Type::I64,
            _ if ty.is_vector() => ty,
            _ => Type::F64,
        };
        for (&value, register) in func.operands(op).iter().zip(&encoded.inputs) {
            let Some(register) = register.map(physical).transpose()? else { continue };
            let value_register = self.owned(value);
            inst = inst.fixed_use(self.transfer(value_register, carrier(register, func.ty(value))), register);
        }
        let mut outputs = SmallVec::<[_; 4]>::new();
        for (&result, &register) in func.results(op).iter().zip(&encoded.outputs) {
            let register = physical(register)?;
            let output = self.fresh(carrier(register, func.ty(result)));
            inst = inst.fixed_def(output, register);
            outputs.push((result, output));
        }
        self.emit(inst);
        for (result, output) in outputs {
            let register = self.transfer(output, func.ty(result));
            self.define(result, register);
        }
        Ok(())
    }
}

fn physical(register: AsmRegister) -> Result<PReg, Refusal> {
    match register {
        AsmRegister::General(number @ (..4 | 6..16)) => Ok(general(number)),
        AsmRegister::Vector(number @ ..16) => Ok(vector(number)),
        _ => Err(format!("inline assembly cannot be given the register {register:?}")),
    }
}
