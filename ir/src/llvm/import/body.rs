//! A function's body: names, operands, and the metadata after each instruction.

use super::constants::Const;
use super::control::Control;
use super::globals::Header;
use super::lexer::{Kind, unescape_text};
use super::metadata::{NodeId, Place};
use super::types::Ty;
use super::{Error, Reader, Result};
use crate::{Attr, Builder, Constant, Entity, Function, Loc, Name, Op, Opcode, Origin, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::borrow::Cow;

/// The IR values that hold one LLVM value: none for `void`, several for an aggregate.
pub(super) type Values = SmallVec<[Value; 2]>;

/// The state that lasts for one function.
pub(super) struct Body<'b, 's> {
    pub(super) reader: &'b mut Reader<'s>,
    pub(super) builder: Builder<'b>,
    /// The function's name, as the text spells it.
    pub(super) name: &'s str,
    pub(super) has_avx: bool,
    pub(super) control: Control<'s>,
    /// The number that LLVM gives to the next value or block without a name.
    pub(super) next_number: u64,
    locals: FxHashMap<Cow<'s, str>, Local>,
    /// Set if there is no debug information, so that operations are located in the text itself.
    text_origin: Option<Origin>,
}

struct Local {
    values: Values,
    /// Where it was first used, as long as it has not been defined.
    awaited_at: Option<usize>,
}

/// An operand that has been read but not yet turned into values.
pub(super) enum Operand<'s> {
    Local { name: &'s str, offset: usize },
    Constant(Const),
}

/// Reads from the opening brace to the closing one.
pub(super) fn read_body<'s>(reader: &mut Reader<'s>, header: Header<'s>) -> Result<Function> {
    let mut func = Function::new(reader.symbol_name(header.name), header.signature);
    let start = header.subprogram.and_then(|node| reader.metadata.place(node));
    let text_origin = Origin::text(reader.file.clone(), header.line);
    let own_origin = start.as_ref().map_or(&text_origin, |start| &start.origin);
    func.locate(own_origin, own_origin.line, 0);
    let entry = func.entry();
    let mut body = Body {
        reader,
        builder: Builder::at_end(&mut func, entry),
        name: header.name,
        has_avx: header.has_avx,
        control: Control::default(),
        next_number: 0,
        locals: FxHashMap::default(),
        text_origin: start.is_none().then_some(text_origin),
    };
    body.define_params(&header.params)?;
    body.blocks()?;
    body.finish_phis()?;
    body.check_all_defined()?;
    body.finish_control()?;
    Ok(func)
}

impl<'s> Body<'_, 's> {
    fn define_params(&mut self, params: &[(Option<&'s str>, usize)]) -> Result<()> {
        let mut first = 0;
        for &(name, count) in params {
            let values = Values::from_slice(&self.builder.func.params()[first..first + count]);
            self.define(name, values, 0)?;
            first += count;
        }
        Ok(())
    }

    fn blocks(&mut self) -> Result<()> {
        self.reader.lexer.expect(b'{')?;
        loop {
            self.start_block()?;
            while !self.is_terminated() {
                self.statement()?;
            }
            while self.reader.lexer.word() == "uselistorder" {
                self.reader.lexer.skip_line();
            }
            if self.reader.lexer.eat(b'}') {
                return Ok(());
            }
        }
    }

    fn is_terminated(&self) -> bool {
        let func = &self.builder.func;
        func.last_op(self.builder.block()).is_some_and(|op| func.opcode(op).is_terminator())
    }

    fn statement(&mut self) -> Result<()> {
        let start = self.reader.lexer.token;
        if start.kind == Kind::Hash {
            self.reader.lexer.skip_line();
            return Ok(());
        }
        self.reader.statement = start.offset;
        self.builder.loc = match &self.text_origin {
            Some(origin) => self.builder.func.locate(origin, start.line, 0),
            None => Loc::UNKNOWN,
        };
        let name = self.reader.lexer.take(Kind::Local);
        if name.is_some() {
            self.reader.lexer.expect(b'=')?;
        }
        let (first_op, first_value) = (self.builder.func.op_capacity(), self.builder.func.value_capacity());
        let values = self.instruction()?;
        self.attachments(first_op)?;
        if name.is_some() || !values.is_empty() { self.define(name, values, first_value) } else { Ok(()) }
    }

    /// Applies an instruction's metadata to the operations that it became.
    fn attachments(&mut self, first_op: usize) -> Result<()> {
        let ops = (first_op..self.builder.func.op_capacity()).map(Op::new);
        while self.reader.lexer.eat(b',') {
            let kind = self.reader.lexer.require(Kind::Metadata, "metadata")?;
            let Some(node) = self.attached_node()? else { continue };
            match kind {
                "dbg" if self.text_origin.is_none() => {
                    let place = self.reader.metadata.place(node);
                    let loc = self.locate(place);
                    ops.clone().for_each(|op| self.builder.func.set_loc(op, loc));
                }
                "tbaa" if ops.len() == 1 => {
                    if let Attr::Access(access) = self.builder.func.attr_mut(Op::new(first_op)) {
                        access.tag = self.reader.metadata.alias_tag(node);
                    }
                }
                "prof" if self.is_terminated() => self.attach_weights(node),
                "llvm.loop" if self.is_terminated() => self.attach_loop(node),
                _ => {}
            }
        }
        Ok(())
    }

    /// The number of the node; none if it is written in place.
    fn attached_node(&mut self) -> Result<Option<NodeId>> {
        let lexer = &mut self.reader.lexer;
        let name = if lexer.eat(b'!') { "" } else { lexer.require(Kind::Metadata, "a metadata node")? };
        name.parse().map(Some).or_else(|_| lexer.skip_group().map(|()| None))
    }

    pub(super) fn locate(&mut self, place: Option<Place>) -> Loc {
        place.map_or(Loc::UNKNOWN, |place| self.builder.func.locate(&place.origin, place.line, place.column))
    }

    /// The key of a value or block, which is the next number if it has no name.
    pub(super) fn numbered(&mut self, name: Option<&'s str>) -> Cow<'s, str> {
        let key: Cow<'s, str> = name.map_or_else(|| self.next_number.to_string().into(), Cow::Borrowed);
        if let Ok(number) = key.parse::<u32>() {
            self.next_number = u64::from(number) + 1;
        }
        key
    }

    /// Binds a name. Values from `first_new` on were made for it, and take it as theirs.
    fn define(&mut self, name: Option<&'s str>, values: Values, first_new: usize) -> Result<()> {
        let key = self.numbered(name);
        let func = &mut *self.builder.func;
        if let Some(name) = kept_name(&key) {
            for &value in values.iter().filter(|value| value.index() >= first_new) {
                if func.as_constant(value).is_none() {
                    func.set_value_name(value, Some(name.clone()));
                }
            }
        }
        let Some(earlier) = self.locals.insert(key.clone(), Local { values: values.clone(), awaited_at: None }) else {
            return Ok(());
        };
        let Some(offset) = earlier.awaited_at else {
            return Err(Error::malformed(format!("`%{key}` is defined twice")));
        };
        if !earlier.values.iter().map(|&value| func.ty(value)).eq(values.iter().map(|&value| func.ty(value))) {
            return Err(wrong_type(&key, offset));
        }
        self.control.resolved.extend(earlier.values.into_iter().zip(values));
        Ok(())
    }

    fn check_all_defined(&self) -> Result<()> {
        match self.locals.iter().filter_map(|(name, local)| Some((local.awaited_at?, name))).min() {
            Some((offset, name)) => Err(Error::malformed(format!("`%{name}` is not defined")).at(offset)),
            None => Ok(()),
        }
    }

    pub(super) fn read_operand(&mut self, ty: &Ty) -> Result<Operand<'s>> {
        let offset = self.reader.lexer.token.offset;
        match self.reader.lexer.take(Kind::Local) {
            Some(name) => Ok(Operand::Local { name, offset }),
            None => self.reader.constant(ty).map(Operand::Constant),
        }
    }

    /// The values of an operand. What a constant expression needs goes to the cursor.
    pub(super) fn resolve(&mut self, ty: &Ty, operand: &Operand<'s>) -> Result<Values> {
        let parts = ty.parts()?;
        let func = &mut *self.builder.func;
        match *operand {
            Operand::Local { name, offset } => {
                let local = self.locals.entry(name.into()).or_insert_with(|| Local {
                    values: parts.iter().map(|part| func.placeholder(part.0)).collect(),
                    awaited_at: Some(offset),
                });
                let agrees = local.values.iter().map(|&value| func.ty(value)).eq(parts.iter().map(|part| part.0));
                if agrees { Ok(local.values.clone()) } else { Err(wrong_type(name, offset)) }
            }
            Operand::Constant(ref constant) => self.constant_values(ty, constant),
        }
    }

    pub(super) fn operand(&mut self, ty: &Ty) -> Result<Values> {
        let operand = self.read_operand(ty)?;
        self.resolve(ty, &operand)
    }

    /// An operand that is one scalar or vector.
    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        Ok(self.operand(&Ty::Value(ty))?[0])
    }

    /// A type, then a scalar or vector of it.
    pub(super) fn typed_value(&mut self) -> Result<Value> {
        let ty = self.reader.ty()?.single()?;
        self.value(ty)
    }

    /// A comma, then [`Self::typed_value`].
    pub(super) fn next_value(&mut self) -> Result<Value> {
        self.reader.lexer.expect(b',')?;
        self.typed_value()
    }

    pub(super) fn typed_operand(&mut self) -> Result<(Ty, Values)> {
        let ty = self.reader.ty()?;
        let values = self.operand(&ty)?;
        Ok((ty, values))
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.builder.func.ty(value)
    }

    fn constant_values(&mut self, ty: &Ty, constant: &Const) -> Result<Values> {
        match (ty, constant) {
            (Ty::Value(ty), _) => Ok(smallvec![self.constant_value(*ty, constant)?]),
            (Ty::Soft(soft), Const::Bits(bits)) => Ok(smallvec![self.soft_constant(*soft, *bits)]),
            (Ty::Soft(soft), _) => Ok(smallvec![self.constant_value(soft.carrier(), constant)?]),
            (_, Const::Members(members)) => (0..).zip(members).try_fold(Values::new(), |mut all, (index, member)| {
                all.extend(self.constant_values(&ty.member(index)?.ty, member)?);
                Ok(all)
            }),
            (_, Const::Bytes(bytes)) => {
                Ok(ty.parts()?.iter().zip(bytes).map(|(part, &byte)| self.builder.int(part.0, byte.into())).collect())
            }
            _ => ty.parts()?.iter().map(|part| self.constant_value(part.0, constant)).collect(),
        }
    }

    fn constant_value(&mut self, ty: Type, constant: &Const) -> Result<Value> {
        let func = &mut *self.builder.func;
        let integer = as_integer(ty);
        let value = match constant {
            Const::Zero => func.zero(ty),
            Const::Poison => func.poison(ty),
            Const::Bits(bits) => func.bits(ty, *bits),
            Const::Address(symbol, offset) => func.address(symbol.clone(), *offset),
            Const::Members(lanes) if lanes.len() == ty.lanes() as usize => self.constant_vector(ty, lanes)?,
            Const::Splat(lane) => self.constant_vector(ty, &vec![(**lane).clone(); ty.lanes() as usize])?,
            Const::Binary(opcode, operands) => {
                let left = self.constant_value(integer, &operands[0])?;
                let right = self.constant_value(integer, &operands[1])?;
                self.builder.binary(*opcode, left, right)
            }
            Const::Cast(opcode, from, operand) => {
                let operand = self.constant_value(as_integer(*from), operand)?;
                self.builder.cast(*opcode, operand, integer)
            }
            Const::Bytes(_) | Const::Members(_) => return Err(Error::malformed("a constant does not fit its type")),
        };
        Ok(match self.ty(value) {
            found if found == ty => value,
            _ => self.builder.cast(if ty == integer { Opcode::PtrToInt } else { Opcode::IntToPtr }, value, ty),
        })
    }

    /// Poison lanes become zero, and lanes that depend on an address are inserted one by one.
    fn constant_vector(&mut self, ty: Type, lanes: &[Const]) -> Result<Value> {
        let known = lanes.iter().map(|lane| lane.bits().unwrap_or(0)).collect();
        let mut vector = self.builder.func.constant(ty, Constant::Lanes(known));
        for (index, lane) in (0..).zip(lanes).filter(|(_, lane)| lane.bits().is_none()) {
            let lane = self.constant_value(ty.element(), lane)?;
            vector = self.insert_lane(vector, lane, index);
        }
        Ok(vector)
    }
}

/// `ty`, with 64-bit integers in place of addresses.
pub(super) fn as_integer(ty: Type) -> Type {
    if ty.element().is_ptr() { ty.with_element(Type::I64) } else { ty }
}

/// The name that a value or block keeps; none if it is only a number.
pub(super) fn kept_name(text: &str) -> Option<Name> {
    (!text.bytes().all(|byte| byte.is_ascii_digit())).then(|| unescape_text(text).into())
}

fn wrong_type(name: &str, offset: usize) -> Error {
    Error::malformed(format!("`%{name}` is used with a type that it does not have")).at(offset)
}
