//! Values, constants and use lists.

use super::Function;
use crate::{Block, Constant, Name, Op, Opcode, Scalar, Symbol, SymbolTable, Type, Value, sign_extend, truncate};
use smallvec::SmallVec;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Debug)]
pub(super) struct ValueData {
    ty: Type,
    pub(super) source: Source,
}

#[derive(Debug)]
pub(super) struct ConstantData {
    constant: Constant,
    /// For an address, where in a symbol table its symbol was last found. It is only a guess.
    position: AtomicUsize,
}

impl Clone for ConstantData {
    fn clone(&self) -> Self {
        Self { constant: self.constant.clone(), position: self.position.load(Ordering::Relaxed).into() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Result(Op),
    Argument(Block),
    Constant(u32),
    Placeholder,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueDef<'f> {
    /// It is a result of this operation.
    Result(Op),
    /// It is an argument of this block, the entry of a region.
    Argument(Block),
    /// It is this constant.
    Constant(&'f Constant),
    /// Nowhere yet: see [`Function::placeholder`].
    Placeholder,
}

/// One operand of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    /// The user.
    pub op: Op,
    /// The position among its operands.
    pub index: u32,
}

impl Function {
    pub(super) fn create_value(&mut self, ty: Type, source: Source) -> Value {
        self.uses.push(SmallVec::new());
        self.values.push(ValueData { ty, source })
    }

    /// A stand-in for a value that is defined later. Replace its uses before the function is verified.
    pub fn placeholder(&mut self, ty: Type) -> Value {
        self.create_value(ty, Source::Placeholder)
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// Changes the type of a result or argument. The caller brings its definition and uses into line.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.touch_definition(value);
        debug_assert!(self.as_constant(value).is_none(), "constants are shared");
        self.values[value].ty = ty;
    }

    #[inline]
    fn touch_definition(&mut self, value: Value) {
        match self.def_op(value) {
            Some(op) => self.touch(op),
            None => self.revision.operations += 1,
        }
    }

    /// Where `value` comes from.
    #[inline]
    pub fn def(&self, value: Value) -> ValueDef<'_> {
        match self.values[value].source {
            Source::Result(op) => ValueDef::Result(op),
            Source::Argument(block) => ValueDef::Argument(block),
            Source::Constant(index) => ValueDef::Constant(&self.constants[index as usize].constant),
            Source::Placeholder => ValueDef::Placeholder,
        }
    }

    /// The operation that computes `value`.
    #[inline]
    pub fn def_op(&self, value: Value) -> Option<Op> {
        if let Source::Result(op) = self.values[value].source { Some(op) } else { None }
    }

    /// The operation that computes `value`, if it has this opcode.
    #[inline]
    pub fn defined_by(&self, value: Value, opcode: Opcode) -> Option<Op> {
        self.def_op(value).filter(|&op| self.opcode(op) == opcode)
    }

    /// The block that defines `value`; none for a constant.
    #[inline]
    pub fn def_block(&self, value: Value) -> Option<Block> {
        match self.values[value].source {
            Source::Result(op) => self.ops[op].block,
            Source::Argument(block) => Some(block),
            Source::Constant(_) | Source::Placeholder => None,
        }
    }

    /// The name that `value` was given. Names need not be unique: the printer numbers repeats.
    #[inline]
    pub fn value_name(&self, value: Value) -> Option<&Name> {
        self.value_names[value].as_ref()
    }

    /// Names `value`.
    pub fn set_value_name(&mut self, value: Value, name: Option<Name>) {
        if name.is_some() || self.value_names[value].is_some() {
            self.value_names[value] = name;
        }
    }

    /// The value for a constant. Equal constants of one type are one value.
    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let key = (ty, constant);
        if let Some(&value) = self.constant_values.get(&key) {
            return value;
        }
        // Analyses describe every address within a symbol from the value for its start.
        if let Constant::Address(symbol, ..=-1 | 1..) = &key.1 {
            self.address(symbol.clone(), 0);
        }
        let value = self.create_value(ty, Source::Constant(self.constants.len() as u32));
        self.constants.push(ConstantData { constant: key.1.clone(), position: 0.into() });
        self.constant_values.insert(key, value);
        value
    }

    /// The constant with the low bits of `bits` in every lane.
    pub fn bits(&mut self, ty: Type, bits: u128) -> Value {
        let bits = truncate(bits, ty.element_bits());
        let lanes = || Constant::Lanes(vec![bits; ty.lanes() as usize].into());
        self.constant(ty, if ty.is_vector() { lanes() } else { Constant::Bits(bits) })
    }

    /// The integer `value`, wrapped to the width of `ty`, in every lane.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.bits(ty, value as u128)
    }

    /// The `i1` for `value`.
    pub fn bool(&mut self, value: bool) -> Value {
        self.bits(Type::I1, value.into())
    }

    /// The float nearest to `value`, in every lane.
    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        use rustc_apfloat::ieee::{Double, X87DoubleExtended};
        use rustc_apfloat::{Float, FloatConvert};
        let bits = match ty.scalar() {
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F80 => {
                let wide: X87DoubleExtended = Double::from_bits(value.to_bits().into()).convert(&mut false).value;
                wide.to_bits()
            }
            _ => value.to_bits().into(),
        };
        self.bits(ty, bits)
    }

    /// The constant with no bit set: zero, positive zero or null.
    pub fn zero(&mut self, ty: Type) -> Value {
        self.bits(ty, 0)
    }

    /// Poison of this type.
    pub fn poison(&mut self, ty: Type) -> Value {
        self.constant(ty, Constant::Poison)
    }

    /// The address of `symbol`, plus `offset` bytes.
    pub fn address(&mut self, symbol: Name, offset: i64) -> Value {
        self.constant(Type::PTR, Constant::Address(symbol, offset))
    }

    /// The value that [`Self::address`] would give, if it has been made.
    #[inline]
    #[doc(hidden)]
    pub fn existing_address(&self, symbol: &Name, offset: i64) -> Option<Value> {
        self.constant_values.get(&(Type::PTR, Constant::Address(symbol.clone(), offset))).copied()
    }

    /// The constant that `value` is.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        if let ValueDef::Constant(constant) = self.def(value) { Some(constant) } else { None }
    }

    /// The zero-extended bits of a scalar constant.
    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u128> {
        if let Constant::Bits(bits) = self.as_constant(value)? { Some(*bits) } else { None }
    }

    /// A scalar constant read as a signed integer, if it fits. The `i1` for true is -1.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<i64> {
        sign_extend(self.as_bits(value)?, self.ty(value).bits()).try_into().ok()
    }

    /// The symbol and offset of a constant address.
    #[inline]
    pub fn as_address(&self, value: Value) -> Option<(&Name, i64)> {
        if let Constant::Address(symbol, offset) = self.as_constant(value)? { Some((symbol, *offset)) } else { None }
    }

    /// The entry in `symbols` that a constant address points into. Asking again needs no hashing.
    #[inline]
    #[doc(hidden)]
    pub fn symbol_at<'s>(&self, value: Value, symbols: &'s SymbolTable) -> Option<&'s Symbol> {
        let Source::Constant(index) = self.values[value].source else { return None };
        let ConstantData { constant: Constant::Address(name, _), position } = &self.constants[index as usize] else {
            return None;
        };
        symbols.at(position.load(Ordering::Relaxed)).filter(|symbol| symbol.name() == name).or_else(|| {
            let found = symbols.position(name)?;
            position.store(found, Ordering::Relaxed);
            symbols.at(found)
        })
    }

    /// The symbols that its operations refer to, once for each distinct offset.
    #[inline]
    pub fn referenced_symbols(&self) -> impl Iterator<Item = &Name> {
        let values = (0..self.values.len()).map(<Value as crate::Entity>::new);
        values.filter_map(|value| Some(self.as_address(value).filter(|_| self.is_used(value))?.0))
    }

    /// The uses of `value`, in an order that depends on the function's history alone.
    #[inline]
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.uses[value]
    }

    /// The operations that use `value`, once for each use.
    #[inline]
    pub fn users(&self, value: Value) -> impl Iterator<Item = Op> {
        self.uses(value).iter().map(|used| used.op)
    }

    /// Whether anything uses `value`.
    #[inline]
    pub fn is_used(&self, value: Value) -> bool {
        !self.uses(value).is_empty()
    }

    /// The block in which the value is needed: for a phi, the one that its edge comes from.
    #[inline]
    pub fn use_block(&self, used: Use) -> Block {
        let block = self.block_of(used.op);
        if self.is_phi(used.op) { self.source(self.predecessors(block)[used.index as usize]) } else { block }
    }

    /// Makes every use of `old` a use of `new`.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        if old == new || !self.is_used(old) {
            return;
        }
        self.touch_definition(old);
        for used in std::mem::take(&mut self.uses[old]) {
            self.link_use(used, new);
        }
    }

    /// Makes the uses of `old` that `wanted` picks into uses of `new`.
    pub fn replace_uses_if(&mut self, old: Value, new: Value, mut wanted: impl FnMut(&Self, Use) -> bool) {
        let picked: SmallVec<[Use; 8]> = self.uses(old).iter().copied().filter(|&used| wanted(self, used)).collect();
        for used in picked {
            self.set_operand(used.op, used.index as usize, new);
        }
    }

    /// Changes one operand.
    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        let used = Use { op, index: index as u32 };
        self.unlink_use(used);
        self.link_use(used, value);
    }

    /// Changes all operands. A phi must keep their number.
    pub fn set_operands(&mut self, op: Op, operands: &[Value]) {
        while !self.ops[op].operands.is_empty() {
            self.pop_operand(op);
        }
        for &operand in operands {
            self.push_operand(op, operand);
        }
    }

    pub(super) fn push_operand(&mut self, op: Op, value: Value) {
        let data = &mut self.ops[op];
        let index = data.operands.len() as u32;
        data.operands.push(value);
        self.op_details[op].use_slots.push(0);
        self.link_use(Use { op, index }, value);
    }

    pub(super) fn pop_operand(&mut self, op: Op) -> Value {
        self.unlink_use(Use { op, index: self.ops[op].operands.len() as u32 - 1 });
        self.op_details[op].use_slots.pop();
        self.ops[op].operands.pop().expect("the operand was just unlinked")
    }

    fn link_use(&mut self, used: Use, value: Value) {
        self.touch(used.op);
        let uses = &mut self.uses[value];
        self.ops[used.op].operands[used.index as usize] = value;
        self.op_details[used.op].use_slots[used.index as usize] = uses.len() as u32;
        uses.push(used);
    }

    fn unlink_use(&mut self, used: Use) {
        self.touch(used.op);
        let value = self.operand(used.op, used.index as usize);
        let slot = self.op_details[used.op].use_slots[used.index as usize];
        let uses = &mut self.uses[value];
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.op_details[moved.op].use_slots[moved.index as usize] = slot;
        }
        if uses.len() <= 1 {
            self.touch_definition(value);
        }
    }
}
