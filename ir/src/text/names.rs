//! The unique names under which values and blocks are printed.

use super::print::{Literal, Printer, Sigil};
use crate::{Block, Entity, EntityMap, Function, Name, Op, Value, ValueDef};
use rustc_hash::FxHashMap;
use std::fmt::{self, Display};

/// How the text of a function spells its values, blocks and operations, for listings and messages.
///
/// The first holder of a name keeps it, later ones get a suffix, and the nameless are numbered.
pub struct Names<'f> {
    pub(super) func: &'f Function,
    values: EntityMap<Value, Option<Name>>,
    blocks: EntityMap<Block, Option<Name>>,
    /// Positions in the text, counting blocks and operations together.
    block_positions: EntityMap<Block, u32>,
    op_positions: EntityMap<Op, u32>,
}

impl<'f> Names<'f> {
    /// Names everything in `func`, in time linear in its size.
    pub fn new(func: &'f Function) -> Self {
        enum Item {
            Block(Block),
            Op(Op),
        }
        let (mut values, mut blocks) = (Vec::new(), Vec::new());
        let (mut block_positions, mut op_positions) = (EntityMap::default(), EntityMap::default());
        let (mut pending, mut position) = (vec![Item::Block(func.entry())], 0);
        while let Some(item) = pending.pop() {
            position += 1;
            match item {
                Item::Block(block) => {
                    block_positions[block] = position;
                    blocks.push(block);
                    values.extend(func.block_args(block));
                    pending.extend(func.next_block(block).map(Item::Block));
                    pending.extend(func.first_op(block).map(Item::Op));
                }
                Item::Op(op) => {
                    op_positions[op] = position;
                    values.extend(func.results(op));
                    pending.extend(func.next_op(op).map(Item::Op));
                    pending.extend(func.regions(op).iter().rev().map(|&region| Item::Block(func.region_entry(region))));
                }
            }
        }
        let entry = Name::from("entry");
        let block_name = |block| func.block_name(block).or((block == func.entry()).then_some(&entry));
        let values = make_unique(&values, |value| func.value_name(value), "");
        Self { func, values, blocks: make_unique(&blocks, block_name, "bb"), block_positions, op_positions }
    }

    /// `value` as an operand: `%name`, or a constant without its type.
    pub fn value(&self, value: Value) -> impl Display {
        fmt::from_fn(move |f| match (self.func.as_constant(value), &self.values[value]) {
            (Some(constant), _) => Literal(self.func.ty(value), constant).fmt(f),
            (None, Some(name)) => Sigil('%', name).fmt(f),
            (None, None) => write!(f, "%<undefined {value:?}>"),
        })
    }

    /// The label of `block`: `^name`.
    pub fn block(&self, block: Block) -> impl Display {
        fmt::from_fn(move |f| match &self.blocks[block] {
            Some(name) => Sigil('^', name).fmt(f),
            None => write!(f, "^<erased {block:?}>"),
        })
    }

    /// The whole text of `op`, without indentation or a final newline.
    pub fn op(&self, op: Op) -> impl Display {
        fmt::from_fn(move |f| Printer::new(self, None, f).op(op))
    }

    pub(super) fn position(&self, block: Block) -> u32 {
        self.block_positions[block]
    }

    /// Whether the text defines `value` above `op`.
    pub(super) fn is_defined_above(&self, value: Value, op: Op) -> bool {
        let position = match self.func.def(value) {
            ValueDef::Result(definition) => self.op_positions[definition],
            ValueDef::Argument(block) => self.block_positions[block],
            ValueDef::Constant(_) | ValueDef::Placeholder => return false,
        };
        position < self.op_positions[op]
    }
}

fn make_unique<'n, K: Entity>(
    keys: &[K],
    given: impl Fn(K) -> Option<&'n Name>,
    prefix: &str,
) -> EntityMap<K, Option<Name>> {
    // For each given name, the last suffix that was tried.
    let mut suffixes = FxHashMap::<&str, u32>::default();
    let mut names = EntityMap::default();
    for &key in keys {
        names[key] = given(key).filter(|name| suffixes.insert(name.as_str(), 0).is_none()).cloned();
    }
    let mut numbers = 0u32..;
    for &key in keys {
        while names[key].is_none() {
            let candidate = match given(key) {
                Some(name) => {
                    let suffix = suffixes.entry(name.as_str()).or_default();
                    *suffix += 1;
                    format!("{name}.{suffix}")
                }
                None => format!("{prefix}{}", numbers.next().unwrap_or_default()),
            };
            names[key] = (!suffixes.contains_key(candidate.as_str())).then(|| candidate.into());
        }
    }
    names
}
