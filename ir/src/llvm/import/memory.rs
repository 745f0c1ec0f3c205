//! Instructions that reserve, address and access memory.

use super::body::{Body, Values, as_integer};
use super::types::{IndexStep, IndexWalk, Ty};
use super::{Error, Result};
use crate::{Access, AtomicOrdering, Attr, Constant, Flags, Opcode, RmwOperator, Type, Value};

impl Body<'_, '_> {
    pub(super) fn alloca(&mut self) -> Result<Value> {
        let ty = self.reader.ty()?;
        let (mut count, mut align) = (self.builder.int(Type::I64, 1), ty.align());
        while self.reader.lexer.eat_operand_comma() {
            if self.reader.lexer.eat_word("align") {
                align = self.reader.lexer.alignment()?;
            } else {
                let stated = self.typed_value()?;
                count = self.widen(stated, false);
            }
        }
        // Elsewhere than in the entry block it may run many times, and each time needs new memory.
        let is_in_entry = self.builder.block() == self.builder.func.entry();
        let size = self.builder.func.as_bits(count).and_then(|count| ty.size().checked_mul(count as u64));
        let bytes = match size {
            Some(size) if is_in_entry => {
                return Ok(self.builder.value(Opcode::Alloca, Attr::Slot { size, align }, &[], Type::PTR));
            }
            Some(size) => self.builder.int(Type::I64, size as i64),
            None if ty.size() == 1 => count,
            None => self.builder.binary_int(Opcode::Mul, count, ty.size() as i64),
        };
        Ok(self.builder.value(Opcode::DynamicAlloca, Attr::Access(Access::aligned(align)), &[bytes], Type::PTR))
    }

    pub(super) fn load(&mut self, flags: Flags) -> Result<Values> {
        let flags = self.access_flags(flags);
        let ty = self.reader.ty()?;
        let address = self.next_value()?;
        let access = self.access(&ty)?;
        let load_part = |&(ty, offset): &(Type, u64)| {
            let address = self.builder.offset(address, offset as i64);
            let part = self.builder.load(ty, address, at_offset(&access, offset));
            self.builder.flagged(part, flags)
        };
        Ok(ty.parts()?.iter().map(load_part).collect())
    }

    pub(super) fn store(&mut self, flags: Flags) -> Result<()> {
        let flags = self.access_flags(flags);
        let (ty, values) = self.typed_operand()?;
        let address = self.next_value()?;
        let access = self.access(&ty)?;
        for (value, (_, offset)) in values.into_iter().zip(ty.parts()?) {
            let address = self.builder.offset(address, offset as i64);
            let op = self.builder.store(value, address, at_offset(&access, offset));
            self.builder.func.set_flags(op, flags);
        }
        Ok(())
    }

    /// `volatile` comes after `atomic` and `weak`. A strong exchange serves for a weak one.
    fn access_flags(&mut self, flags: Flags) -> Flags {
        let is_qualified = self.reader.lexer.eat_word("atomic") || self.reader.lexer.eat_word("weak");
        (if is_qualified { self.reader.flags() } else { flags }) & Flags::VOLATILE
    }

    fn access(&mut self, ty: &Ty) -> Result<Access> {
        let ordering = self.ordering()?;
        Ok(Access { ordering, ..Access::aligned(self.stated_alignment()?.unwrap_or(ty.align())) })
    }

    fn stated_alignment(&mut self) -> Result<Option<u32>> {
        let lexer = &mut self.reader.lexer;
        lexer.eat_operand_comma().then(|| lexer.expect_word("align").and_then(|()| lexer.alignment())).transpose()
    }

    fn ordering(&mut self) -> Result<Option<AtomicOrdering>> {
        if self.reader.lexer.eat_word("syncscope") {
            self.reader.lexer.skip_group()?;
        }
        let meaning = |word| AtomicOrdering::from_name(if word == "unordered" { "monotonic" } else { word });
        Ok(self.reader.lexer.keyword(meaning))
    }

    fn required_ordering(&mut self) -> Result<AtomicOrdering> {
        self.ordering()?.ok_or_else(|| self.reader.lexer.expected("a memory order"))
    }

    pub(super) fn atomic_update(&mut self, flags: Flags) -> Result<Value> {
        let lexer = &mut self.reader.lexer;
        let unknown = Error::unsupported(format_args!("`atomicrmw {}`", lexer.word()));
        let operator = lexer.keyword(RmwOperator::from_name).ok_or(unknown)?;
        let operands = [self.typed_value()?, self.next_value()?];
        let attr = Attr::Rmw(operator, self.required_ordering()?);
        self.stated_alignment()?;
        let old = self.builder.value(Opcode::AtomicRmw, attr, &operands, self.ty(operands[1]));
        Ok(self.builder.flagged(old, flags & Flags::VOLATILE))
    }

    pub(super) fn compare_exchange(&mut self, flags: Flags) -> Result<Values> {
        let flags = self.access_flags(flags);
        let operands = [self.typed_value()?, self.next_value()?, self.next_value()?];
        let ordering = match (self.required_ordering()?, self.required_ordering()?) {
            (AtomicOrdering::Release, AtomicOrdering::Acquire) => AtomicOrdering::AcquireRelease,
            (on_success, on_failure) => on_success.max(on_failure),
        };
        self.stated_alignment()?;
        let results = [self.ty(operands[1]), Type::I1];
        let op = self.builder.op(Opcode::CmpXchg, Attr::Ordering(ordering), &operands, &results);
        self.builder.func.set_flags(op, flags);
        Ok(Values::from_slice(self.builder.func.results(op)))
    }

    pub(super) fn fence(&mut self) -> Result<()> {
        let ordering = self.required_ordering()?;
        self.builder.op(Opcode::Fence, Attr::Ordering(ordering), &[], &[]);
        Ok(())
    }

    /// A `getelementptr`. Neighbouring constant indexes are merged, but nothing is reordered:
    /// `inbounds` holds of each address on the way.
    pub(super) fn element_address(&mut self, flags: Flags) -> Result<Value> {
        let mut walk = IndexWalk::new(self.reader.ty()?);
        let (mut address, mut pending) = (self.next_value()?, 0i64);
        while self.reader.lexer.eat_operand_comma() {
            let index = self.typed_value()?;
            let known = self.uniform_index(index);
            if self.ty(index).is_vector() {
                address = self.spread(address, self.ty(index));
            }
            match (walk.step(known)?, known) {
                (IndexStep::Field(offset), _) => pending = pending.wrapping_add(offset as i64),
                (IndexStep::Scaled(scale), Some(index)) => pending = pending.wrapping_add(index.wrapping_mul(scale)),
                (IndexStep::Scaled(0), None) => {}
                (IndexStep::Scaled(scale), None) => {
                    address = self.advance_by(address, std::mem::take(&mut pending), flags);
                    let index = self.widen(index, true);
                    address = self.advance(address, index, scale, flags);
                }
            }
        }
        Ok(self.advance_by(address, pending, flags))
    }

    fn uniform_index(&self, index: Value) -> Option<i64> {
        match self.builder.func.as_constant(index)? {
            Constant::Lanes(lanes) if lanes.iter().all(|&lane| lane == lanes[0]) => {
                Some(crate::sign_extend(lanes[0], self.ty(index).element_bits()) as i64)
            }
            _ => self.builder.func.as_int(index),
        }
    }

    /// `value` with as many lanes as `shape`.
    fn spread(&mut self, value: Value, shape: Type) -> Value {
        let ty = self.ty(value);
        if ty.is_vector() { value } else { self.builder.cast(Opcode::Splat, value, shape.with_element(ty)) }
    }

    fn advance_by(&mut self, address: Value, bytes: i64, flags: Flags) -> Value {
        if bytes == 0 {
            return address;
        }
        let index = self.builder.int(Type::I64, bytes);
        self.advance(address, index, 1, flags)
    }

    fn advance(&mut self, address: Value, index: Value, scale: i64, flags: Flags) -> Value {
        let ty = self.ty(address);
        if !ty.is_vector() {
            let sum = self.builder.ptradd(address, index, scale);
            return self.builder.flagged(sum, flags & Flags::INBOUNDS);
        }
        let (base, index) = (self.builder.cast(Opcode::PtrToInt, address, as_integer(ty)), self.spread(index, ty));
        let bytes = self.builder.binary_int(Opcode::Mul, index, scale);
        let sum = self.builder.binary(Opcode::Add, base, bytes);
        self.builder.cast(Opcode::IntToPtr, sum, ty)
    }
}

/// What is known of the part of an access that starts `offset` bytes in.
fn at_offset(whole: &Access, offset: u64) -> Access {
    Access { align: 1 << (u64::from(whole.align) | offset).trailing_zeros(), ..whole.clone() }
}
