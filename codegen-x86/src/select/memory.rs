//! Loads, stores, atomics and thread-local variables.

use super::{Refusal, Selector};
use crate::abi::{CALL_CLOBBERS, class_of};
use crate::code::{Referent, RelocationKind};
use crate::isa::{Alu, Cond, Form, RAX, Size, form};
use crate::mir::{Address, Inst, Kind, general};
use dynasmrt::{SimpleAssembler, dynasm};
use hopt_ir::{AtomicOrdering, Attr, Op, Opcode, RmwOperator, Type, Value};
use regalloc2::{RegClass, VReg};

impl Selector<'_> {
    pub(super) fn load(&mut self, op: Op) -> VReg {
        let address = self.address(self.func.operand(op, 0));
        self.load_from(self.func.ty(self.func.result(op)), address)
    }

    pub(super) fn load_from(&mut self, ty: Type, address: Address) -> VReg {
        match class_of(ty) {
            RegClass::Int => self.zero_extend(Size::of(ty), address.into()),
            _ if ty == Type::F80 => self.load_extended(address),
            _ => self.load_vector_register(ty, address),
        }
    }

    /// One of the forms that move a scalar or a whole register, for a value of type `ty`.
    fn vector_move(&self, ty: Type, scalar: Form, whole: Form) -> Form {
        self.sse(if ty.bytes() <= 8 { scalar.precision(ty.bytes() == 8) } else { whole }, ty)
    }

    pub(super) fn load_vector_register(&mut self, ty: Type, address: Address) -> VReg {
        let form = self.vector_move(ty, form::MOVSS, form::MOVUPS);
        self.produce(ty, |result| Inst::new(form).reg_def(result).rm(address))
    }

    /// A `store`, `cmpxchg`, `fence` or `prefetch`.
    pub(super) fn memory_effect(&mut self, op: Op) {
        match self.func.opcode(op) {
            Opcode::Store => self.store(op),
            Opcode::CmpXchg => self.compare_exchange(op),
            _ => self.memory_hint(op),
        }
    }

    fn store(&mut self, op: Op) {
        let [value, pointer] = self.func.operand_array(op);
        if self.update_in_place(op, value, pointer) {
            return;
        }
        let address = self.address(pointer);
        if self.func.access(op).is_some_and(|access| access.ordering == Some(AtomicOrdering::Sequential)) {
            self.exchange(form::XCHG, value, address);
        } else {
            self.store_to(value, address);
        }
    }

    pub(super) fn store_to(&mut self, value: Value, address: Address) {
        let (ty, size) = (self.func.ty(value), self.size(value));
        if ty == Type::F80 {
            return self.store_extended(value, address);
        }
        let float_bits = || self.func.as_int(value).filter(|_| ty.is_float())?.try_into().ok();
        if let Some(constant) = self.immediate(value).or_else(float_bits) {
            return self.emit(Inst::new(form::MOV_IMM.sized(size)).rm(address).imm(constant));
        }
        if let Some([bits]) = self.sole(value, Opcode::Bswap).filter(|_| self.cx.has_v3() && ty.is_int()) {
            let bits = self.reg(bits);
            return self.emit(Inst::new(form::MOVBE_STORE.sized(size)).reg_use(bits).rm(address));
        }
        // The bits of a scalar are stored from the register that they are in.
        let uncast =
            self.sole(value, Opcode::Bitcast).map(|[bits]| bits).filter(|&bits| !self.func.ty(bits).is_vector());
        let value = uncast.unwrap_or(value);
        let register = self.reg(value);
        self.store_register(self.func.ty(value), register, address);
    }

    pub(super) fn store_register(&mut self, ty: Type, register: VReg, address: Address) {
        let form = match register.class() {
            RegClass::Int => form::MOV_STORE.sized(Size::of(ty)),
            _ => self.vector_move(ty, form::MOVSS_STORE, form::MOVUPS_STORE),
        };
        self.emit(Inst::new(form).reg_use(register).rm(address));
    }

    /// Selects the store as one instruction, if it puts back what it changed of the same place.
    fn update_in_place(&mut self, store: Op, value: Value, pointer: Value) -> bool {
        let func = self.func;
        let Some(op) = self.sole_def(value).filter(|_| func.is_simple(store) && self.is_general(value)) else {
            return false;
        };
        let alu = match func.opcode(op) {
            Opcode::Add => Alu::Add,
            Opcode::PtrAdd if *func.attr(op) == Attr::Scale(1) => Alu::Add,
            Opcode::Sub => Alu::Sub,
            Opcode::And => Alu::And,
            Opcode::Or => Alu::Or,
            Opcode::Xor => Alu::Xor,
            _ => return false,
        };
        let is_old = |value| self.foldable_load(value).is_some_and(|load| func.operand(load, 0) == pointer);
        let operand = match func.operand_array(op) {
            [old, operand] if is_old(old) => operand,
            [operand, old] if is_old(old) && alu != Alu::Sub => operand,
            _ => return false,
        };
        self.alu_in_memory(alu, operand, pointer, 0);
        true
    }

    fn alu_in_memory(&mut self, alu: Alu, operand: Value, pointer: Value, traits: u16) {
        let size = self.size(operand);
        let inst = match self.immediate(operand) {
            Some(constant) => Inst::new(alu.rm_imm(size, constant).with(traits)).imm(constant),
            None => Inst::new(alu.rm_reg(size).with(traits)).reg_use(self.reg(operand)),
        };
        let address = self.address(pointer);
        self.emit(inst.rm(address));
    }

    /// `form [address], value`, which leaves the old contents in the register.
    fn exchange(&mut self, form: Form, value: Value, address: Address) -> VReg {
        let (size, register) = (self.size(value), self.owned(value));
        let bits = self.transfer(register, Type::int(size.bits()));
        self.general(|old| Inst::new(form.sized(size)).reg_update(old, bits).rm(address))
    }

    pub(super) fn atomic_update(&mut self, op: Op) -> Result<(), Refusal> {
        let ([pointer, value], old) = (self.func.operand_array(op), self.func.result(op));
        let &Attr::Rmw(operator, _) = self.func.attr(op) else { return Err(self.unsupported(op)) };
        let size = self.size(value);
        let alu = match operator {
            RmwOperator::Add => Some(Alu::Add),
            RmwOperator::Sub => Some(Alu::Sub),
            RmwOperator::And => Some(Alu::And),
            RmwOperator::Or => Some(Alu::Or),
            RmwOperator::Xor => Some(Alu::Xor),
            _ => None,
        };
        if let Some(alu) = alu.filter(|_| !self.is_wanted(old)) {
            self.alu_in_memory(alu, value, pointer, form::LOCK);
            return Ok(());
        }
        let (address, add) = (self.address(pointer), form::XADD.with(form::LOCK));
        let bits = match operator {
            RmwOperator::Exchange => self.exchange(form::XCHG, value, address),
            RmwOperator::Add => self.exchange(add, value, address),
            RmwOperator::Sub => {
                let value = self.owned(value);
                let negated =
                    self.general(|result| Inst::new(form::NEG.sized(size.widened())).rm_update(result, value));
                self.general(|old| Inst::new(add.sized(size)).reg_update(old, negated).rm(address))
            }
            _ => return Err(self.unsupported(op)),
        };
        let register = self.transfer(bits, self.func.ty(old));
        self.define(old, register);
        Ok(())
    }

    fn compare_exchange(&mut self, op: Op) {
        let [pointer, expected, new] = self.func.operand_array(op);
        let form = form::CMPXCHG.sized(self.size(new)).with(form::LOCK);
        let (address, expected, new) = (self.address(pointer), self.owned(expected), self.reg(new));
        let inst = Inst::new(form).reg_use(new).rm(address).fixed_use(expected, general(RAX));
        let old = self.general(|old| inst.fixed_def(old, general(RAX)));
        let results = self.func.results(op);
        self.define(results[0], old);
        if self.is_wanted(results[1]) {
            let success = self.set_byte(Cond::EQUAL);
            self.define(results[1], success);
        }
    }

    /// A `fence` or `prefetch`.
    fn memory_hint(&mut self, op: Op) {
        match *self.func.attr(op) {
            // The hardware keeps every weaker order by itself.
            Attr::Ordering(AtomicOrdering::Sequential) => {
                let mut code = SimpleAssembler::new();
                dynasm!(code; .arch x64; mfence);
                self.emit(Inst::of(Kind::Bytes(code.finalize().into())));
            }
            Attr::Prefetch { locality, .. } => {
                let address = self.address(self.func.operand(op, 0));
                self.emit(Inst::new(form::PREFETCH.digit((4 - locality.min(3)) % 4)).rm(address));
            }
            _ => {}
        }
    }

    pub(super) fn thread_local_address(&mut self, op: Op) -> Result<VReg, Refusal> {
        let (name, offset) = self.func.as_address(self.func.operand(op, 0)).ok_or_else(|| self.unsupported(op))?;
        let model = self.cx.options.tls_model(self.cx.symbols, name.as_str());
        let inst = Inst::of(Kind::ThreadLocal(self.reference(model, Referent::Symbol(name.clone()))));
        let start = match model {
            RelocationKind::TlsGeneralDynamic => {
                self.general(|result| inst.clobbering(CALL_CLOBBERS).fixed_def(result, general(RAX)))
            }
            _ => self.general(|result| inst.reg_def(result)),
        };
        Ok(self.displace(start, offset))
    }
}
