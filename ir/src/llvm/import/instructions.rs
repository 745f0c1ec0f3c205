//! Picks the reader for each instruction, and reads those that only compute.

use super::body::{Body, Values, as_integer};
use super::constants::Const;
use super::lexer::Kind;
use super::types::Ty;
use super::{Error, Result};
use crate::{Attr, Flags, FloatPredicate, IntPredicate, Opcode, Shape, Type, Value};
use smallvec::smallvec;
use std::ops::Range;

impl Body<'_, '_> {
    /// Reads one instruction up to its metadata, and returns its result.
    pub(super) fn instruction(&mut self) -> Result<Values> {
        let word = self.reader.lexer.require(Kind::Word, "an instruction")?;
        let flags = self.reader.flags();
        let one = |value: Result<Value>| value.map(|value| smallvec![value]);
        let none = |done: Result<()>| done.map(|()| Values::new());
        match word {
            "load" => self.load(flags),
            "store" => none(self.store(flags)),
            "getelementptr" => one(self.element_address(flags)),
            "alloca" => one(self.alloca()),
            "call" => self.call(flags),
            "br" => none(self.branch()),
            "ret" => none(self.ret()),
            "switch" => none(self.switch()),
            "indirectbr" => none(self.indirect_branch()),
            "unreachable" => {
                self.builder.unreachable();
                Ok(Values::new())
            }
            "phi" => self.phi(),
            "tail" | "notail" => {
                self.reader.lexer.expect_word("call")?;
                let flags = self.reader.flags();
                self.call(flags)
            }
            "add" | "sub" | "mul" | "udiv" | "sdiv" | "urem" | "srem" | "and" | "or" | "xor" | "shl" | "lshr"
            | "ashr" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem" => self.binary(opcode_named(word), flags),
            "fneg" => one(self.negation(flags)),
            "icmp" => one(self.compare_integers()),
            "fcmp" => one(self.compare_floats(flags)),
            "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "fptoui" | "fptosi" | "uitofp" | "sitofp"
            | "ptrtoint" | "inttoptr" | "bitcast" => self.cast(opcode_named(word), flags),
            "ptrtoaddr" => self.cast(Opcode::PtrToInt, flags),
            "select" => self.select(flags),
            "freeze" => Ok(self.typed_operand()?.1.iter().map(|&it| self.builder.unary(Opcode::Freeze, it)).collect()),
            "extractvalue" => self.extract_value(),
            "insertvalue" => self.insert_value(),
            "extractelement" => one(self.extract_element()),
            "insertelement" => one(self.insert_element()),
            "shufflevector" => one(self.shuffle()),
            "atomicrmw" => one(self.atomic_update(flags)),
            "cmpxchg" => self.compare_exchange(flags),
            "fence" => none(self.fence()),
            "landingpad" => self.landing_pad(),
            "resume" => none(self.resume()),
            _ => Err(unknown_instruction(word)),
        }
    }

    /// An operation whose result has the type of its first operand.
    pub(super) fn arithmetic(&mut self, opcode: Opcode, flags: Flags, operands: &[Value]) -> Value {
        let result = self.builder.value(opcode, Attr::None, operands, self.ty(operands[0]));
        self.builder.flagged(result, flags & opcode.allowed_flags())
    }

    /// A type that is computed with, and the values of two operands of it.
    fn operand_pair(&mut self) -> Result<(Ty, Values, Values)> {
        let (ty, left) = self.number_operand()?;
        self.reader.lexer.expect(b',')?;
        let right = self.operand(&ty)?;
        Ok((ty, left, right))
    }

    /// An operand that is one value, unless it is a wide integer.
    fn number_operand(&mut self) -> Result<(Ty, Values)> {
        let (ty, values) = self.typed_operand()?;
        if !ty.is_wide() {
            ty.single()?;
        }
        Ok((ty, values))
    }

    fn binary(&mut self, opcode: Opcode, flags: Flags) -> Result<Values> {
        let (ty, left, right) = self.operand_pair()?;
        Ok(match ty {
            _ if ty.is_wide() => self.wide_binary(opcode, &left, &right)?,
            Ty::Soft(soft) if opcode.shape() == Shape::FloatBinary => {
                smallvec![self.soft_binary(opcode, soft, [left[0], right[0]])]
            }
            _ => smallvec![self.arithmetic(opcode, flags, &[left[0], right[0]])],
        })
    }

    fn negation(&mut self, flags: Flags) -> Result<Value> {
        Ok(match self.number_operand()? {
            (Ty::Soft(soft), operand) => self.soft_negation(soft, operand[0]),
            (_, operand) => self.arithmetic(Opcode::FNeg, flags, &operand),
        })
    }

    fn compare_integers(&mut self) -> Result<Value> {
        let lexer = &mut self.reader.lexer;
        let predicate = lexer.keyword(IntPredicate::from_name).ok_or_else(|| lexer.expected("a predicate"))?;
        let (ty, left, right) = self.operand_pair()?;
        Ok(if ty.is_wide() {
            self.wide_comparison(predicate, &left, &right)
        } else {
            self.builder.icmp(predicate, left[0], right[0])
        })
    }

    fn compare_floats(&mut self, flags: Flags) -> Result<Value> {
        let lexer = &mut self.reader.lexer;
        let predicate = lexer.keyword(FloatPredicate::from_name).ok_or_else(|| lexer.expected("a predicate"))?;
        let (ty, left, right) = self.operand_pair()?;
        if let Ty::Soft(soft) = ty {
            return Ok(self.soft_comparison(predicate, soft, [left[0], right[0]]));
        }
        let result = self.builder.fcmp(predicate, left[0], right[0]);
        Ok(self.builder.flagged(result, flags & Flags::FAST_MATH))
    }

    fn cast(&mut self, opcode: Opcode, flags: Flags) -> Result<Values> {
        let (from, operand) = self.number_operand()?;
        self.reader.lexer.expect_word("to")?;
        let to = self.reader.ty()?;
        Ok(match (&from, &to) {
            _ if from.is_wide() || to.is_wide() => self.wide_cast(opcode, &operand, &from, &to)?,
            (Ty::Soft(_), _) | (_, Ty::Soft(_)) if opcode != Opcode::Bitcast => {
                smallvec![self.soft_cast(opcode, operand[0], &from, &to)?]
            }
            _ => smallvec![self.plain_cast(opcode, flags, operand[0], to.single()?)],
        })
    }

    fn plain_cast(&mut self, opcode: Opcode, flags: Flags, operand: Value, to: Type) -> Value {
        let from = self.ty(operand);
        match opcode {
            Opcode::Bitcast if from == to => operand,
            Opcode::Bitcast if from.element().is_ptr() && to.element().is_ptr() => {
                let integer = self.builder.cast(Opcode::PtrToInt, operand, as_integer(from));
                let reshaped = self.builder.cast(Opcode::Bitcast, integer, as_integer(to));
                self.builder.cast(Opcode::IntToPtr, reshaped, to)
            }
            Opcode::PtrToInt => {
                let whole = self.builder.cast(opcode, operand, to.with_element(Type::I64));
                self.builder.resize(whole, to, false)
            }
            Opcode::IntToPtr => {
                let whole = self.builder.resize(operand, from.with_element(Type::I64), false);
                self.builder.cast(opcode, whole, to)
            }
            _ => {
                let result = self.builder.cast(opcode, operand, to);
                self.builder.flagged(result, flags & opcode.allowed_flags())
            }
        }
    }

    fn select(&mut self, flags: Flags) -> Result<Values> {
        let condition = self.typed_value()?;
        self.reader.lexer.expect(b',')?;
        let (ty, if_true) = self.typed_operand()?;
        self.reader.lexer.expect(b',')?;
        self.reader.ty()?;
        let if_false = self.operand(&ty)?;
        let choose = |(if_true, if_false)| {
            let result = self.builder.select(condition, if_true, if_false);
            self.builder.flagged(result, flags & Flags::FAST_MATH)
        };
        Ok(if_true.into_iter().zip(if_false).map(choose).collect())
    }

    /// Reads the indexes of a member, and returns which of the aggregate's values hold it.
    fn member_range(&mut self, mut ty: Ty) -> Result<Range<usize>> {
        let mut start = 0;
        while self.reader.lexer.eat_operand_comma() {
            let member = ty.member(self.reader.lexer.number()?)?;
            (ty, start) = (member.ty, start + member.first_value as usize);
        }
        Ok(start..start + ty.value_count() as usize)
    }

    fn extract_value(&mut self) -> Result<Values> {
        let (ty, values) = self.typed_operand()?;
        Ok(Values::from_slice(&values[self.member_range(ty)?]))
    }

    fn insert_value(&mut self) -> Result<Values> {
        let (ty, mut values) = self.typed_operand()?;
        self.reader.lexer.expect(b',')?;
        let (_, member) = self.typed_operand()?;
        let replaced = &mut values[self.member_range(ty)?];
        if replaced.len() != member.len() {
            return Err(Error::malformed("the inserted value does not have the type of the member"));
        }
        replaced.copy_from_slice(&member);
        Ok(values)
    }

    /// An index or size as an `i64`.
    pub(super) fn widen(&mut self, value: Value, signed: bool) -> Value {
        let (ty, func) = (self.ty(value), &mut *self.builder.func);
        match (func.as_bits(value), func.as_int(value)) {
            (_, Some(known)) if signed => func.int(Type::I64, known),
            (Some(bits), _) => func.bits(Type::I64, bits),
            _ => self.builder.resize(value, ty.with_element(Type::I64), signed),
        }
    }

    fn extract_element(&mut self) -> Result<Value> {
        let ((ty, vector), index) = (self.number_operand()?, self.next_value()?);
        let operands = [vector[0], self.widen(index, false)];
        let lane = self.builder.value(Opcode::ExtractElement, Attr::None, &operands, self.ty(vector[0]).element());
        Ok(if let Ty::Soft(soft) = ty { self.reinterpret(lane, soft.element().carrier()) } else { lane })
    }

    fn insert_element(&mut self) -> Result<Value> {
        let ((ty, vector), lane, index) = (self.number_operand()?, self.next_value()?, self.next_value()?);
        let lane = if let Ty::Soft(_) = ty { self.reinterpret(lane, Type::I16) } else { lane };
        let operands = [vector[0], lane, self.widen(index, false)];
        Ok(self.arithmetic(Opcode::InsertElement, Flags::NONE, &operands))
    }

    pub(super) fn extract_lane(&mut self, vector: Value, index: u32) -> Value {
        let operands = [vector, self.builder.int(Type::I64, index.into())];
        self.builder.value(Opcode::ExtractElement, Attr::None, &operands, self.ty(vector).element())
    }

    pub(super) fn insert_lane(&mut self, vector: Value, lane: Value, index: u32) -> Value {
        let operands = [vector, lane, self.builder.int(Type::I64, index.into())];
        self.arithmetic(Opcode::InsertElement, Flags::NONE, &operands)
    }

    fn shuffle(&mut self) -> Result<Value> {
        let operands = [self.typed_value()?, self.next_value()?];
        self.reader.lexer.expect(b',')?;
        let (mask_ty, mask) = self.reader.typed_constant()?;
        let mask_ty = mask_ty.single()?;
        // A lane that the mask leaves as poison may be any; the first will do.
        let lane = |index: &Const| index.bits().unwrap_or(0) as u32;
        let lanes: Vec<u32> = match &mask {
            Const::Members(indexes) => indexes.iter().map(lane).collect(),
            Const::Splat(index) => vec![lane(index); mask_ty.lanes() as usize],
            _ => vec![0; mask_ty.lanes() as usize],
        };
        let ty = mask_ty.with_element(self.ty(operands[0]));
        Ok(self.builder.value(Opcode::ShuffleVector, Attr::Shuffle(lanes.into()), &operands, ty))
    }
}

pub(super) fn opcode_named(name: &str) -> Opcode {
    Opcode::from_name(name).expect("the IR keeps LLVM's names")
}

fn unknown_instruction(word: &str) -> Error {
    match word {
        "callbr" => Error::unsupported("`asm goto`"),
        "invoke" | "catchswitch" | "catchpad" | "catchret" | "cleanuppad" | "cleanupret" => {
            Error::unsupported(format_args!("exception handling (`{word}`)"))
        }
        "musttail" => Error::unsupported("a guaranteed tail call (`musttail`)"),
        "va_arg" | "addrspacecast" => Error::unsupported(format_args!("the instruction `{word}`")),
        _ => Error::malformed(format!("`{word}` is not an instruction")),
    }
}
