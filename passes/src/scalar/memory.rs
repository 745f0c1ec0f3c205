//! The memory operations of each block, prepared for the bounded walks of `gvn` and `dse`.

use crate::analysis::alias::{Address, Aliases, Footprint, Place, Root, Term};
use hopt_ir::{Block, Effects, EntityMap, Function, Op, Opcode, SymbolTable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

/// Known bytes: an offset from one of a function's base addresses, and a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) base: u32,
    pub(super) offset: i64,
    pub(super) size: u64,
}

impl Span {
    /// Where `inner` starts within this span, if it lies in it.
    pub(super) fn position_of(self, inner: Self) -> Option<u64> {
        let start = u64::try_from(inner.offset.checked_sub(self.offset)?).ok()?;
        (self.base == inner.base && start.checked_add(inner.size)? <= self.size).then_some(start)
    }
}

/// What one operation does to memory.
pub(super) struct Touch {
    pub(super) effects: Effects,
    pub(super) footprint: Footprint,
    /// What a plain load reads, or a plain store, copy or fill overwrites.
    pub(super) span: Option<Span>,
}

impl Touch {
    /// The place of [`Self::span`].
    pub(super) fn place(&self) -> &Place {
        &self.footprint.places[0].0
    }
}

pub(super) struct Memory<'s> {
    pub(super) aliases: Aliases<'s>,
    symbols: &'s SymbolTable,
    /// The operations that touch memory or may not return. Some may have been erased since.
    pub(super) lists: EntityMap<Block, Vec<Op>>,
    touches: EntityMap<Op, Option<Rc<Touch>>>,
    bases: FxHashMap<(Root, SmallVec<[Term; 2]>), u32>,
}

impl<'s> Memory<'s> {
    pub(super) fn new(func: &Function, symbols: &'s SymbolTable) -> Self {
        let mut lists = EntityMap::<Block, Vec<Op>>::with_capacity(func.block_capacity());
        let matters = Effects::READS | Effects::WRITES | Effects::DIVERGES;
        for block in func.blocks() {
            lists[block] = func.ops(block).filter(|&op| func.effects(op, symbols).intersects(matters)).collect();
        }
        Self {
            aliases: Aliases::new(symbols),
            symbols,
            lists,
            touches: EntityMap::with_capacity(func.op_capacity()),
            bases: FxHashMap::default(),
        }
    }

    /// What `op` does; none if it has been erased.
    pub(super) fn touch(&mut self, func: &Function, op: Op) -> Option<Rc<Touch>> {
        if !func.is_live(op) {
            return None;
        }
        if self.touches[op].is_none() {
            let footprint = self.aliases.footprint(func, op);
            let is_plain = func.is_simple(op)
                && matches!(
                    func.opcode(op),
                    Opcode::Load | Opcode::Store | Opcode::MemSet | Opcode::MemCpy | Opcode::MemMove
                );
            let place = footprint.places.first().filter(|_| is_plain).map(|(place, _)| place);
            let span = place.and_then(|place| Some(self.span(&place.address, place.size?)));
            self.touches[op] = Some(Rc::new(Touch { effects: func.effects(op, self.symbols), footprint, span }));
        }
        self.touches[op].clone()
    }

    /// What the plain access `touch` would do at another address.
    pub(super) fn moved(&mut self, func: &Function, touch: &Touch, address: Address) -> Rc<Touch> {
        let Place { size, tag, .. } = touch.place();
        let span = size.map(|size| self.span(&address, size));
        let mut footprint = Footprint::default();
        footprint.places.push((self.aliases.place_at(func, address, *size, tag.clone()), touch.footprint.places[0].1));
        Rc::new(Touch { effects: touch.effects, footprint, span })
    }

    /// Forgets `op`, whose operands may have changed.
    pub(super) fn refresh(&mut self, op: Op) {
        self.touches[op] = None;
    }

    fn span(&mut self, address: &Address, size: u64) -> Span {
        let mut terms = address.terms.clone();
        terms.sort_unstable_by_key(|term| term.index);
        let next = self.bases.len() as u32;
        Span { base: *self.bases.entry((address.root.clone(), terms)).or_insert(next), offset: address.offset, size }
    }

    /// Whether `other` may have `effect` on the span of `access`, whose address has not been computed anew in between.
    pub(super) fn may(&self, func: &Function, other: &Touch, effect: Effects, access: &Touch) -> bool {
        other.effects.contains(effect)
            && self.aliases.touches(func, &other.footprint, effect, access.place(), &|_| true)
    }
}

/// The blocks that define the parts of the address of `access`. A walk that passes one sees another address.
pub(super) fn address_blocks(func: &Function, access: &Touch) -> SmallVec<[Block; 3]> {
    access.place().values().filter_map(|value| func.def_block(value)).collect()
}
