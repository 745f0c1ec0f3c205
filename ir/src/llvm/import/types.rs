//! LLVM's types and their layout on x86-64.

use super::lexer::Kind;
use super::soft_float::{Format, SoftFloat};
use super::wide_int::part_types;
use super::{Error, Lazy, MAX_AGGREGATE_VALUES, MAX_NESTING, MAX_TYPE_BYTES, MAX_WIDE_BITS, Reader, Result};
use crate::Type;
use smallvec::SmallVec;
use std::rc::Rc;

#[derive(Clone)]
pub(super) enum Ty {
    Void,
    Value(Type),
    Soft(SoftFloat),
    /// A structure, an array, or the parts of an integer of more than 128 bits.
    Aggregate(Rc<Aggregate>),
    /// It may sit in memory, but the IR has no values of it.
    Foreign(Rc<Foreign>),
}

pub(super) struct Foreign {
    name: String,
    size: u64,
    align: u32,
}

pub(super) struct Aggregate {
    pub(super) members: Members,
    size: u64,
    align: u32,
    value_count: u64,
    depth: u32,
    /// Set for an integer.
    wide_bits: Option<u32>,
}

pub(super) enum Members {
    Array { element: Ty, length: u64 },
    Struct(Vec<Member>),
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) ty: Ty,
    pub(super) offset: u64,
    /// How many of the aggregate's values come before this member's.
    pub(super) first_value: u64,
}

/// The scalars and vectors that a type consists of, each with its offset.
pub(super) type Parts = SmallVec<[(Type, u64); 2]>;

impl Ty {
    fn foreign(name: impl Into<String>, size: u64, align: u32) -> Self {
        Self::Foreign(Rc::new(Foreign { name: name.into(), size, align }))
    }

    /// The distance between neighbours in an array.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Void => 0,
            Self::Value(ty) => ty.natural_align().into(),
            Self::Soft(soft) => soft.carrier().natural_align().into(),
            Self::Aggregate(aggregate) => aggregate.size,
            Self::Foreign(foreign) => foreign.size,
        }
    }

    pub(super) fn align(&self) -> u32 {
        match self {
            Self::Void => 1,
            Self::Value(ty) => ty.natural_align(),
            Self::Soft(soft) => soft.carrier().natural_align(),
            Self::Aggregate(aggregate) => aggregate.align,
            Self::Foreign(foreign) => foreign.align,
        }
    }

    /// How many IR values hold one value of this type.
    pub(super) fn value_count(&self) -> u64 {
        match self {
            Self::Void => 0,
            Self::Aggregate(aggregate) => aggregate.value_count,
            Self::Value(_) | Self::Soft(_) | Self::Foreign(_) => 1,
        }
    }

    fn depth(&self) -> u32 {
        if let Self::Aggregate(aggregate) = self { aggregate.depth } else { 0 }
    }

    /// The IR type of a scalar or vector.
    pub(super) fn single(&self) -> Result<Type> {
        match self {
            Self::Value(ty) => Ok(*ty),
            Self::Soft(soft) => Ok(soft.carrier()),
            _ if self.is_wide() => Err(Error::unsupported("this use of an integer of more than 128 bits")),
            Self::Foreign(foreign) => Err(Error::unsupported(format_args!("a value of type {}", foreign.name))),
            Self::Void | Self::Aggregate(_) => Err(Error::malformed("expected a scalar or vector type")),
        }
    }

    /// The width of a scalar integer.
    pub(super) fn int_bits(&self) -> Option<u32> {
        match self {
            Self::Value(ty) => ty.is_int().then(|| ty.bits()),
            Self::Aggregate(aggregate) => aggregate.wide_bits,
            _ => None,
        }
    }

    pub(super) fn is_wide(&self) -> bool {
        self.int_bits() > Some(Type::MAX_INT_BITS)
    }

    /// The type and number of the lanes of a vector.
    pub(super) fn lanes(&self) -> Option<(Self, u32)> {
        match *self {
            Self::Value(ty) if ty.is_vector() => Some((Self::Value(ty.element()), ty.lanes())),
            Self::Soft(soft) => Some((Self::Soft(soft.element()), soft.lanes?)),
            _ => None,
        }
    }

    pub(super) fn members(&self) -> Option<&Members> {
        if let Self::Aggregate(aggregate) = self { Some(&aggregate.members) } else { None }
    }

    pub(super) fn member(&self, index: u64) -> Result<Member> {
        let member = match self.members() {
            Some(Members::Array { element, length }) if index < *length => Some(Member {
                ty: element.clone(),
                offset: index * element.size(),
                first_value: index.saturating_mul(element.value_count()),
            }),
            Some(Members::Struct(members)) => members.get(index as usize).cloned(),
            _ => None,
        };
        member.ok_or_else(|| Error::malformed(format!("the type has no member {index}")))
    }

    pub(super) fn parts(&self) -> Result<Parts> {
        if self.value_count() > MAX_AGGREGATE_VALUES {
            return Err(Error::unsupported(format_args!("a value of more than {MAX_AGGREGATE_VALUES} members")));
        }
        let mut parts = Parts::new();
        self.collect_parts(0, &mut parts)?;
        Ok(parts)
    }

    fn collect_parts(&self, offset: u64, parts: &mut Parts) -> Result<()> {
        match self.members() {
            _ if self.value_count() == 0 => Ok(()),
            Some(Members::Array { element, length }) => {
                (0..*length).try_for_each(|index| element.collect_parts(offset + index * element.size(), parts))
            }
            Some(Members::Struct(members)) => {
                members.iter().try_for_each(|member| member.ty.collect_parts(offset + member.offset, parts))
            }
            None => self.single().map(|ty| parts.push((ty, offset))),
        }
    }

    fn aggregate(aggregate: Aggregate) -> Result<Self> {
        if aggregate.depth > MAX_NESTING {
            return Err(Error::malformed(format!("types may nest at most {MAX_NESTING} deep")));
        }
        checked_size(aggregate.size)?;
        Ok(Self::Aggregate(Rc::new(aggregate)))
    }

    pub(super) fn array(element: Self, length: u64) -> Result<Self> {
        Self::aggregate(Aggregate {
            size: element.size().saturating_mul(length),
            align: element.align(),
            value_count: element.value_count().saturating_mul(length),
            depth: element.depth() + 1,
            wide_bits: None,
            members: Members::Array { element, length },
        })
    }

    fn structure(types: Vec<Self>, packed: bool) -> Result<Self> {
        let (mut size, mut align, mut value_count, mut depth) = (0u64, 1, 0u64, 0);
        let mut members = Vec::with_capacity(types.len());
        for ty in types {
            let member_align = if packed { 1 } else { ty.align() };
            let (offset, first_value) = (size.next_multiple_of(member_align.into()), value_count);
            size = checked_size(offset + ty.size())?;
            value_count = value_count.saturating_add(ty.value_count());
            (align, depth) = (align.max(member_align), depth.max(ty.depth()));
            members.push(Member { ty, offset, first_value });
        }
        let size = size.next_multiple_of(align.into());
        let members = Members::Struct(members);
        Self::aggregate(Aggregate { members, size, align, value_count, depth: depth + 1, wide_bits: None })
    }

    fn wide_integer(bits: u32) -> Self {
        let (size, align) = (u64::from(bits.div_ceil(128)) * 16, 16);
        if bits > MAX_WIDE_BITS {
            return Self::foreign(format!("`i{bits}` (wider than {MAX_WIDE_BITS} bits)"), size, align);
        }
        let part = |(index, ty)| Member { ty: Self::Value(ty), offset: 8 * index, first_value: index };
        let members = Members::Struct((0..).zip(part_types(bits)).map(part).collect());
        let value_count = bits.div_ceil(64).into();
        Self::Aggregate(Rc::new(Aggregate { members, size, align, value_count, depth: 0, wide_bits: Some(bits) }))
    }

    fn vector(element: &Self, lanes: u64) -> Result<Self> {
        match element {
            _ if lanes == 0 || lanes > 1 << 20 => Err(Error::malformed("a vector has 1 to 2^20 lanes")),
            Self::Value(ty) if !ty.is_vector() && lanes <= Type::MAX_LANES.into() => {
                Ok(Self::Value(ty.vector(lanes as u32)))
            }
            Self::Value(ty) => Err(Error::unsupported(format_args!("the type `<{lanes} x {ty}>`"))),
            Self::Soft(soft @ SoftFloat { format: Format::Half | Format::Brain, lanes: None })
                if lanes <= Type::MAX_LANES.into() =>
            {
                Ok(Self::Soft(SoftFloat { lanes: Some(lanes as u32), ..*soft }))
            }
            Self::Soft(_) => Err(Error::unsupported("a vector of `__float128`, or one of so many lanes,")),
            Self::Foreign(foreign) => {
                let size = checked_size(foreign.size.saturating_mul(lanes))?.next_power_of_two();
                Ok(Self::foreign(format!("vector of {}", foreign.name), size, size.min(1 << 30) as u32))
            }
            Self::Void | Self::Aggregate(_) => Err(Error::malformed("the lanes of a vector must be scalars")),
        }
    }

    /// The type that is spelled as one word.
    pub(super) fn primitive(word: &str) -> Option<Self> {
        Some(match word {
            "ptr" => Self::Value(Type::PTR),
            "void" => Self::Void,
            "float" => Self::Value(Type::F32),
            "double" => Self::Value(Type::F64),
            "x86_fp80" => Self::Value(Type::F80),
            "half" => Self::Soft(SoftFloat { format: Format::Half, lanes: None }),
            "bfloat" => Self::Soft(SoftFloat { format: Format::Brain, lanes: None }),
            "fp128" => Self::Soft(SoftFloat { format: Format::Quad, lanes: None }),
            "x86_mmx" => Self::foreign("`x86_mmx`", 8, 8),
            "opaque" | "metadata" | "token" | "label" | "x86_amx" => Self::foreign(format!("`{word}`"), 0, 1),
            _ => match word.strip_prefix('i')?.parse::<u32>().ok()? {
                0 => return None,
                bits @ ..=Type::MAX_INT_BITS => Self::Value(Type::int(bits)),
                bits => Self::wide_integer(bits),
            },
        })
    }
}

fn checked_size(size: u64) -> Result<u64> {
    if size <= MAX_TYPE_BYTES { Ok(size) } else { Err(Error::malformed("a type may have at most 2^62 bytes")) }
}

impl Reader<'_> {
    pub(super) fn ty(&mut self) -> Result<Ty> {
        let ty = match self.lexer.keyword(Ty::primitive) {
            Some(ty) => ty,
            None => self.nested(Self::compound_type)?,
        };
        if self.lexer.word() == "addrspace" {
            return Err(Error::unsupported("an address space (`__seg_fs`, `__seg_gs`)"));
        }
        if self.lexer.at(b'*') {
            return Err(self.lexer.error("typed pointers are not supported; use Clang 19 or later"));
        }
        Ok(ty)
    }

    fn compound_type(&mut self) -> Result<Ty> {
        if self.lexer.token.kind == Kind::Local {
            self.named_type()
        } else if self.lexer.eat(b'[') {
            let (length, element) = self.sequence_type(b']')?;
            Ty::array(element, length)
        } else if self.lexer.eat(b'{') {
            Ty::structure(self.member_types()?, false)
        } else if !self.lexer.eat(b'<') {
            Err(self.lexer.expected("a type"))
        } else if self.lexer.eat(b'{') {
            let members = self.member_types()?;
            self.lexer.expect(b'>')?;
            Ty::structure(members, true)
        } else if self.lexer.word() == "vscale" {
            Err(Error::unsupported("a scalable vector"))
        } else {
            let (lanes, element) = self.sequence_type(b'>')?;
            Ty::vector(&element, lanes)
        }
    }

    fn named_type(&mut self) -> Result<Ty> {
        let name = self.lexer.next();
        match self.types.get(name.text).cloned() {
            Some(Lazy::Read(ty)) => Ok(ty),
            Some(Lazy::At(offset)) => {
                let ty = self.elsewhere(offset, Self::ty)?;
                self.types.insert(name.text, Lazy::Read(ty.clone()));
                Ok(ty)
            }
            None => Err(Error::malformed(format!("the type `%{}` is not defined", name.text)).at(name.offset)),
        }
    }

    fn sequence_type(&mut self, close: u8) -> Result<(u64, Ty)> {
        let length = self.lexer.number()?;
        self.lexer.expect_word("x")?;
        let element = self.ty()?;
        self.lexer.expect(close)?;
        Ok((length, element))
    }

    fn member_types(&mut self) -> Result<Vec<Ty>> {
        let mut members = Vec::new();
        while self.lexer.has_item(b'}', members.is_empty())? {
            members.push(self.ty()?);
        }
        Ok(members)
    }
}

/// Follows the indexes of a `getelementptr` into a type.
pub(super) struct IndexWalk {
    current: Ty,
    started: bool,
}

/// What one index adds to an address.
pub(super) enum IndexStep {
    Field(u64),
    /// The index times this many bytes.
    Scaled(i64),
}

impl IndexWalk {
    pub(super) fn new(pointee: Ty) -> Self {
        Self { current: pointee, started: false }
    }

    /// Takes the next index, whose value is given if it is constant.
    pub(super) fn step(&mut self, index: Option<i64>) -> Result<IndexStep> {
        if std::mem::replace(&mut self.started, true) {
            self.current = match (&self.current, self.current.members(), index) {
                (_, Some(Members::Array { element, .. }), _) => element.clone(),
                (_, Some(Members::Struct(_)), Some(index)) => {
                    let member = self.current.member(index as u64)?;
                    self.current = member.ty;
                    return Ok(IndexStep::Field(member.offset));
                }
                (vector, ..) if let Some((lane, _)) = vector.lanes() => lane,
                _ => return Err(Error::malformed("`getelementptr` has an index that its type does not allow")),
            };
        }
        Ok(IndexStep::Scaled(self.current.size() as i64))
    }
}
