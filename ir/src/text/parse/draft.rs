//! A function whose operations exist, but whose operands, edges and inferred types are still as written.

use super::literal::{self, Literal, Token};
use super::syntax::{Node, NodeExt, Place, Result, Rule};
use crate::{Block, EntityMap, Function, Name, Op, Region, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::ops::Range;

pub(super) enum Term<'t> {
    /// A `%name`, as it is spelled.
    Name(&'t str),
    Value(Value),
    Literal(Literal<'t>),
}

impl Term<'_> {
    /// The type that a literal has wherever it stands.
    pub(super) fn own_type(&self) -> Option<Type> {
        if let Self::Literal(literal) = self { literal.own_type() } else { None }
    }
}

pub(super) struct Operand<'t> {
    pub(super) place: Place,
    pub(super) term: Term<'t>,
    /// The type that is written after it, or that a callee's declaration gives it.
    pub(super) ty: Option<Type>,
}

impl<'t> Operand<'t> {
    pub(super) fn read(node: Node<'t>) -> Result<Self> {
        let (place, mut parts) = (node.place(), node.parts());
        let term = match parts.required() {
            local if local.as_rule() == Rule::local => Term::Name(local.as_str()),
            other => Term::Literal(Literal::read(other)?),
        };
        Ok(Self { place, term, ty: parts.next().map(literal::ty).transpose()? })
    }
}

/// What an operation has besides operands.
#[derive(Default)]
pub(super) struct Links<'t> {
    /// The `^label`s, as they are spelled: a terminator's successors, or the source of each entry of a phi.
    pub(super) labels: SmallVec<[&'t str; 2]>,
    pub(super) weights: Vec<Option<u64>>,
    pub(super) cases: Vec<Token<'t>>,
}

pub(super) struct DraftOp<'t> {
    pub(super) op: Op,
    /// Its part of [`Draft::operands`].
    pub(super) operands: Range<usize>,
    pub(super) links: Option<Box<Links<'t>>>,
}

/// How the type of a value follows from that of an operand.
#[derive(Clone, Copy)]
pub(super) enum Derivation {
    Same,
    Mask,
    Lane,
    Lanes(u32),
}

/// Where a value gets its type from.
pub(super) enum Typing {
    Known(Type),
    /// From whichever of these [`Draft::operands`] has a type first.
    Inferred(Derivation, SmallVec<[usize; 3]>),
}

impl Typing {
    pub(super) fn like(operands: impl IntoIterator<Item = usize>) -> Self {
        Self::Inferred(Derivation::Same, operands.into_iter().collect())
    }
}

pub(super) struct Inference {
    pub(super) value: Value,
    pub(super) derivation: Derivation,
    pub(super) sources: SmallVec<[usize; 3]>,
}

pub(super) struct Draft<'t> {
    pub(super) func: Function,
    pub(super) ops: Vec<DraftOp<'t>>,
    pub(super) operands: Vec<Operand<'t>>,
    pub(super) inferences: Vec<Inference>,
    /// The values whose type in `func` is only a stand-in.
    pub(super) is_untyped: EntityMap<Value, bool>,
    pub(super) values: FxHashMap<(Region, Cow<'t, str>), Value>,
    pub(super) blocks: FxHashMap<(Region, Cow<'t, str>), Block>,
    pub(super) op_places: EntityMap<Op, Place>,
    pub(super) block_places: EntityMap<Block, Place>,
}

impl<'t> Draft<'t> {
    pub(super) fn new(func: Function) -> Self {
        Self {
            func,
            ops: Vec::new(),
            operands: Vec::new(),
            inferences: Vec::new(),
            is_untyped: EntityMap::default(),
            values: FxHashMap::default(),
            blocks: FxHashMap::default(),
            op_places: EntityMap::default(),
            block_places: EntityMap::default(),
        }
    }

    pub(super) fn push_operand(&mut self, node: Node<'t>) -> Result<usize> {
        self.operands.push(Operand::read(node)?);
        Ok(self.operands.len() - 1)
    }

    pub(super) fn add_result(&mut self, op: Op, typing: Typing) {
        let value = self.func.add_result(op, Type::I1);
        self.set_typing(value, typing);
    }

    pub(super) fn add_argument(&mut self, region: Region, spelling: &'t str, typing: Typing) -> Result<()> {
        let value = self.func.add_block_arg(self.func.region_entry(region), Type::I1);
        self.set_typing(value, typing);
        self.name_value(region, spelling, value)
    }

    fn set_typing(&mut self, value: Value, typing: Typing) {
        match typing {
            Typing::Known(ty) => self.func.set_type(value, ty),
            Typing::Inferred(derivation, sources) => {
                self.is_untyped[value] = true;
                self.inferences.push(Inference { value, derivation, sources });
            }
        }
    }

    pub(super) fn name_value(&mut self, region: Region, spelling: &'t str, value: Value) -> Result<()> {
        let name = literal::text(&spelling[1..])?;
        self.func.set_value_name(value, Some(Name::from(&*name)));
        match self.values.insert((region, name), value) {
            Some(_) => Place::of(spelling).error(format!("`{spelling}` is defined twice")),
            None => Ok(()),
        }
    }

    pub(super) fn name_block(&mut self, spelling: &'t str, block: Block) -> Result<()> {
        let name = literal::text(&spelling[1..])?;
        self.func.set_block_name(block, Some(Name::from(&*name)));
        self.block_places[block] = Place::of(spelling);
        match self.blocks.insert((self.func.region_of(block), name), block) {
            Some(_) => Place::of(spelling).error(format!("`{spelling}` is defined twice")),
            None => Ok(()),
        }
    }

    /// Gives the results of `op` their names. They may also all stay without one.
    pub(super) fn name_results(&mut self, op: Op, spellings: &[&'t str]) -> Result<()> {
        let (count, region) = (self.func.results(op).len(), self.func.region_of(self.func.block_of(op)));
        if !spellings.is_empty() && spellings.len() != count {
            let has = match count {
                0 => "no result".to_owned(),
                1 => "1 result".to_owned(),
                _ => format!("{count} results"),
            };
            return self.op_places[op].error(format!(
                "this `{}` has {has}, not {}",
                self.func.opcode(op),
                spellings.len()
            ));
        }
        let mut named = spellings.iter().enumerate();
        named.try_for_each(|(index, spelling)| self.name_value(region, spelling, self.func.results(op)[index]))
    }
}
