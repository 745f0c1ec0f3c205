//! Constants and constant expressions, folded as they are read.

use super::lexer::{Kind, unescape};
use super::types::{IndexStep, IndexWalk, Ty};
use super::wide_int::parse_limbs;
use super::{Error, MAX_NESTING, Reader, Result};
use crate::{Flags, Name, Opcode, Scalar, Type, sign_extend, truncate};

/// A constant, whose type is kept beside it. Addresses and 64-bit integers are not told apart.
#[derive(Clone)]
pub(super) enum Const {
    /// `zeroinitializer` or `undef`.
    Zero,
    Poison,
    Bits(u128),
    Address(Name, i64),
    Bytes(Vec<u8>),
    /// The members of an aggregate, or the lanes of a vector.
    Members(Vec<Const>),
    Splat(Box<Const>),
    /// Arithmetic on addresses that only the running program can do.
    Binary(Opcode, Box<[Const; 2]>),
    /// A truncation, zero extension or bitcast from the given type.
    Cast(Opcode, Type, Box<Const>),
}

impl Const {
    /// The bits of a scalar that does not depend on any address.
    pub(super) fn bits(&self) -> Option<u128> {
        match self {
            Self::Zero | Self::Poison => Some(0),
            Self::Bits(bits) => Some(*bits),
            _ => None,
        }
    }

    fn binary(opcode: Opcode, width: u32, left: Self, right: Self) -> Self {
        let bits = |bits| Self::Bits(truncate(bits, width));
        match (opcode, left, right) {
            (Opcode::Add, Self::Bits(left), Self::Bits(right)) => bits(left.wrapping_add(right)),
            (Opcode::Sub, Self::Bits(left), Self::Bits(right)) => bits(left.wrapping_sub(right)),
            (Opcode::Mul, Self::Bits(left), Self::Bits(right)) => bits(left.wrapping_mul(right)),
            (Opcode::Xor, Self::Bits(left), Self::Bits(right)) => bits(left ^ right),
            (Opcode::Add, Self::Address(symbol, offset), Self::Bits(distance))
            | (Opcode::Add, Self::Bits(distance), Self::Address(symbol, offset)) => {
                Self::Address(symbol, offset.wrapping_add(distance as i64))
            }
            (Opcode::Sub, Self::Address(symbol, offset), Self::Bits(distance)) => {
                Self::Address(symbol, offset.wrapping_sub(distance as i64))
            }
            (Opcode::Sub, Self::Address(left, end), Self::Address(right, start)) if left == right => {
                bits(end.wrapping_sub(start) as u128)
            }
            (_, left, right) => Self::Binary(opcode, Box::new([left, right])),
        }
    }

    fn cast(self, is_bitcast: bool, from: Type, to: Type) -> Self {
        match self {
            Self::Bits(bits) if !to.is_vector() => Self::Bits(truncate(bits, to.bits())),
            Self::Zero | Self::Poison => self,
            _ if is_bitcast && from != to => Self::Cast(Opcode::Bitcast, from, self.into()),
            _ if from.bits() == to.bits() => self,
            _ => Self::Cast(if to.bits() < from.bits() { Opcode::Trunc } else { Opcode::ZExt }, from, self.into()),
        }
    }
}

impl<'s> Reader<'s> {
    pub(super) fn typed_constant(&mut self) -> Result<(Ty, Const)> {
        let ty = self.ty()?;
        let constant = self.constant(&ty)?;
        Ok((ty, constant))
    }

    pub(super) fn constant(&mut self, ty: &Ty) -> Result<Const> {
        let simple = self.lexer.keyword(|word| match word {
            "zeroinitializer" | "undef" => Some(Const::Zero),
            "poison" => Some(Const::Poison),
            _ if ty.is_wide() => {
                Some(Const::Members(parse_limbs(word, ty.int_bits()?)?.into_iter().map(Const::Bits).collect()))
            }
            _ => literal(word, ty).map(Const::Bits),
        });
        match simple {
            Some(constant) => Ok(constant),
            None => self.nested(|reader| reader.compound_constant(ty)),
        }
    }

    fn compound_constant(&mut self, ty: &Ty) -> Result<Const> {
        let start = self.lexer.clone();
        let token = self.lexer.next();
        let is_scalar = ty.lanes().is_none() && ty.members().is_none() && !matches!(ty, Ty::Foreign(_));
        match (token.kind, token.text) {
            (Kind::Global, name) if matches!(ty, Ty::Value(Type::PTR)) => Ok(Const::Address(self.symbol_name(name), 0)),
            (Kind::Punct(b'['), _) if !is_scalar => self.members(ty, b']'),
            (Kind::Punct(b'{'), _) if !is_scalar => self.members(ty, b'}'),
            (Kind::Punct(b'<'), _) if !is_scalar && self.lexer.eat(b'{') => {
                let members = self.members(ty, b'}')?;
                self.lexer.expect(b'>').map(|()| members)
            }
            (Kind::Punct(b'<'), _) if !is_scalar => self.members(ty, b'>'),
            (Kind::Word, "c") if ty.members().is_some() => self.string(ty),
            (Kind::Word, "splat") if let Some((lane, _)) = ty.lanes() => {
                self.lexer.expect(b'(')?;
                self.ty()?;
                let lane = self.constant(&lane)?;
                self.lexer.expect(b')').map(|()| Const::Splat(lane.into()))
            }
            (Kind::Word, "dso_local_equivalent" | "no_cfi") => self.constant(ty),
            (Kind::Word, operator) if !operator.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
                self.expression(operator, ty.single()?)?.ok_or_else(|| start.expected("a value"))
            }
            _ => Err(ty.single().err().filter(|error| error.0.is_unsupported).unwrap_or(start.expected("a value"))),
        }
    }

    fn string(&mut self, ty: &Ty) -> Result<Const> {
        let bytes = unescape(self.lexer.require(Kind::String, "a string")?);
        if bytes.len() as u64 != ty.size() || ty.value_count() != ty.size() {
            return Err(Error::malformed("a string's length differs from that of its type"));
        }
        Ok(Const::Bytes(bytes))
    }

    fn members(&mut self, ty: &Ty, close: u8) -> Result<Const> {
        let mut members = Vec::new();
        while self.lexer.has_item(close, members.is_empty())? {
            self.ty()?;
            let member = match ty {
                _ if let Some((lane, _)) = ty.lanes() => lane,
                Ty::Foreign(_) => Ty::Value(ty.single()?),
                _ => ty.member(members.len() as u64)?.ty,
            };
            members.push(self.constant(&member)?);
        }
        let is_complete = match ty.lanes() {
            Some((_, lanes)) => members.len() == lanes as usize,
            None => ty.members().is_some() && ty.member(members.len() as u64).is_err(),
        };
        if is_complete {
            Ok(Const::Members(members))
        } else {
            Err(Error::malformed("a constant does not have as many members as its type"))
        }
    }

    /// Reads what follows `operator`; none if no expression starts that way.
    fn expression(&mut self, operator: &str, ty: Type) -> Result<Option<Const>> {
        self.flags();
        if self.lexer.eat_word("inrange") {
            self.lexer.skip_group()?;
        }
        if !self.lexer.eat(b'(') {
            return Ok(None);
        }
        let constant = match (operator, Opcode::from_name(operator)) {
            ("getelementptr", _) if ty.is_ptr() => self.constant_address()?,
            ("blockaddress", _) if ty.is_ptr() => {
                let function = self.lexer.require(Kind::Global, "a function")?;
                self.lexer.expect(b',')?;
                let block = self.lexer.require(Kind::Local, "a label")?;
                Const::Bits(self.block_number(function, block).into())
            }
            ("trunc" | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast", _) => {
                let (from, operand) = self.typed_constant()?;
                self.lexer.expect_word("to")?;
                self.ty()?;
                operand.cast(operator == "bitcast", from.single()?, ty)
            }
            (_, Some(opcode @ (Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Xor | Opcode::Shl))) => {
                let left = self.operand_constant(ty)?;
                self.lexer.expect(b',')?;
                Const::binary(opcode, ty.bits(), left, self.operand_constant(ty)?)
            }
            _ => return Err(Error::unsupported(format_args!("the constant expression `{operator}`"))),
        };
        self.lexer.expect(b')').map(|()| Some(constant))
    }

    fn operand_constant(&mut self, ty: Type) -> Result<Const> {
        self.ty()?;
        self.constant(&Ty::Value(ty))
    }

    fn constant_address(&mut self) -> Result<Const> {
        let mut walk = IndexWalk::new(self.ty()?);
        self.lexer.expect(b',')?;
        let mut address = self.operand_constant(Type::PTR)?;
        while self.lexer.eat(b',') {
            let (ty, index) = self.typed_constant()?;
            let width = ty.single()?.element_bits();
            let known = index.bits().map(|bits| sign_extend(bits, width) as i64);
            let distance = match (walk.step(known)?, known) {
                (IndexStep::Field(offset), _) => Const::Bits(offset.into()),
                (IndexStep::Scaled(scale), Some(index)) => Const::Bits((index.wrapping_mul(scale) as u64).into()),
                (IndexStep::Scaled(1), None) if width == 64 => index,
                (IndexStep::Scaled(scale), None) if width == 64 => {
                    Const::binary(Opcode::Mul, 64, index, Const::Bits(scale as u128))
                }
                _ => return Err(Error::unsupported("a narrow constant index that depends on an address")),
            };
            address = Const::binary(Opcode::Add, 64, address, distance);
            if depth(&address) > MAX_NESTING {
                return Err(self.lexer.error(format!("constants may nest at most {MAX_NESTING} deep")));
            }
        }
        Ok(address)
    }

    /// The number that stands for the address of a block. Each function counts from one.
    pub(super) fn block_number(&mut self, function: &'s str, block: &'s str) -> u64 {
        let numbers = self.block_numbers.entry(function).or_default();
        let next = numbers.len() as u64 + 1;
        *numbers.entry(block).or_insert(next)
    }

    /// Reads the flags after an opcode, and drops those that the IR has no use for.
    pub(super) fn flags(&mut self) -> Flags {
        let meaning = |word| match word {
            "fast" => Some(Flags::FAST_MATH),
            "samesign" | "nusw" => Some(Flags::NONE),
            _ => Flags::from_name(word),
        };
        std::iter::from_fn(|| self.lexer.keyword(meaning)).fold(Flags::NONE, Flags::with)
    }
}

fn depth(constant: &Const) -> u32 {
    match constant {
        Const::Binary(_, operands) => 1 + depth(&operands[0]).max(depth(&operands[1])),
        Const::Cast(_, _, operand) => 1 + depth(operand),
        _ => 0,
    }
}

/// The bits of a number, `true`, `false` or `null`.
fn literal(word: &str, ty: &Ty) -> Option<u128> {
    let hex = |digits| u128::from_str_radix(digits, 16).ok();
    let ty = match ty {
        Ty::Value(ty) if !ty.is_vector() => *ty,
        // The low half comes first.
        Ty::Soft(soft) if soft.carrier().bits() == 128 && soft.lanes.is_none() => {
            return hex(word.strip_prefix("0xL")?).map(|bits| bits.rotate_left(64));
        }
        Ty::Soft(soft) if soft.lanes.is_none() => {
            return hex(word.strip_prefix("0xH").or(word.strip_prefix("0xR"))?).map(|bits| truncate(bits, 16));
        }
        _ => return None,
    };
    let double = || match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok().map(f64::to_bits),
    };
    let bits = match (ty.scalar(), word) {
        (Scalar::Ptr, "null") | (Scalar::Int(1), "false") => 0,
        (Scalar::Int(1), "true") => 1,
        (Scalar::Int(_), _) => word.parse::<i128>().map(|value| value as u128).or_else(|_| word.parse()).ok()?,
        (Scalar::F32, _) => narrow(double()?).into(),
        (Scalar::F64, _) => double()?.into(),
        (Scalar::F80, _) => hex(word.strip_prefix("0xK")?)?,
        (Scalar::Ptr, _) => return None,
    };
    Some(truncate(bits, ty.bits()))
}

/// LLVM writes a `float` as the `double` of the same value. A conversion in hardware would quiet a NaN.
fn narrow(bits: u64) -> u32 {
    let value = f64::from_bits(bits);
    if value.is_nan() {
        (bits >> 32) as u32 & 0xff80_0000 | (bits >> 29) as u32 & 0x007f_ffff
    } else {
        (value as f32).to_bits()
    }
}
