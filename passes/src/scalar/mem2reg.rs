//! Turns stack slots that are only loaded and stored whole into SSA values.
//!
//! Phis may be needed on the iterated dominance frontier of the stores, and are created only when a
//! load reaches them. The work for a slot grows with its accesses and its frontier, not with its
//! live range. The CFG does not change.

use super::count;
use crate::Context;
use crate::analysis::alias::calls_returns_twice;
use hopt_ir::analysis::Dominators;
use hopt_ir::{Attr, Block, EntityMap, Function, InsertPoint, Loc, Op, Opcode, Type, Use, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if may_promote(func, cx) {
        let promoted = promote(func, &cx.dominators(func));
        if promoted != 0 {
            cx.applied(func, Loc::UNKNOWN, format_args!("promoted {}", count(promoted, "slot")));
        }
    }
}

/// After a `longjmp`, a variable in memory has its latest value, which no phi could express.
pub(super) fn may_promote(func: &Function, cx: &mut Context<'_>) -> bool {
    if slots(func).next().is_none() {
        return false;
    }
    let returns_twice = calls_returns_twice(func, cx.symbols);
    if returns_twice {
        cx.declined(func, Loc::UNKNOWN, "a call may return twice, so variables stay in memory");
    }
    !returns_twice
}

/// The function's `alloca`s.
pub(super) fn slots(func: &Function) -> impl Iterator<Item = Op> {
    func.ops(func.entry()).filter(|&op| func.opcode(op) == Opcode::Alloca)
}

/// Whether `used` is the address of a plain load or store.
pub(super) fn is_plain_access(func: &Function, used: Use) -> bool {
    matches!((func.opcode(used.op), used.index), (Opcode::Load, 0) | (Opcode::Store, 1)) && func.is_simple(used.op)
}

pub(super) fn is_promotable(func: &Function, slot: Op) -> bool {
    let Attr::Slot { size, .. } = *func.attr(slot) else { return false };
    let mut common = None;
    func.uses(func.result(slot)).iter().all(|&used| {
        let ty = func.accessed(used.op).map(|access| access.1);
        is_plain_access(func, used) && *common.get_or_insert(ty) == ty && ty.is_some_and(|ty| ty.bytes() <= size)
    })
}

/// Promotes every slot that can be, and says how many there were.
pub(super) fn promote(func: &mut Function, dominators: &Dominators) -> usize {
    let promotable: Vec<Op> = slots(func).filter(|&slot| is_promotable(func, slot)).collect();
    if promotable.is_empty() {
        return 0;
    }
    let tree = Tree::new(func, dominators);
    let mut accesses: FxHashMap<Value, Vec<Op>> =
        promotable.iter().map(|&slot| (func.result(slot), Vec::new())).collect();
    let mut in_order = Vec::new();
    for op in tree.preorder.iter().flat_map(|&block| func.ops(block)) {
        if let Some(list) = func.accessed(op).and_then(|(address, _)| accesses.get_mut(&address)) {
            list.push(op);
            in_order.push(op);
        }
    }
    let mut reaching = EntityMap::with_capacity(func.op_capacity());
    // Each phi goes to the front of its block, so this leaves them in the order of their slots.
    for &slot in promotable.iter().rev() {
        let slot = func.result(slot);
        if let Some(variable) = Variable::new(func, &tree, slot, &accesses[&slot]) {
            variable.resolve_loads(func, &accesses[&slot], &mut reaching);
        }
    }
    // In dominance order a stored value is final by the time it is forwarded, so no use moves twice.
    for &op in &in_order {
        if let Some(definition) = reaching[op] {
            func.replace_uses(func.result(op), Definition::value(definition, func));
        }
    }
    in_order.iter().chain(&promotable).for_each(|&op| func.erase_op(op));
    promotable.len()
}

#[derive(Clone, Copy)]
enum Definition {
    Stored(Op),
    Value(Value),
}

impl Definition {
    fn value(self, func: &Function) -> Value {
        match self {
            Self::Stored(store) => func.operand(store, 0),
            Self::Value(value) => value,
        }
    }
}

/// The dominator tree, numbered in preorder, with its frontiers.
struct Tree<'a> {
    dominators: &'a Dominators,
    preorder: Vec<Block>,
    /// The preorder numbers of each subtree.
    span: EntityMap<Block, (u32, u32)>,
    frontier: EntityMap<Block, SmallVec<[Block; 2]>>,
}

impl<'a> Tree<'a> {
    fn new(func: &Function, dominators: &'a Dominators) -> Self {
        let preorder = super::preorder(func, dominators);
        let mut span = EntityMap::<Block, (u32, u32)>::with_capacity(func.block_capacity());
        let mut frontier = EntityMap::<Block, SmallVec<[Block; 2]>>::with_capacity(func.block_capacity());
        for (number, &block) in preorder.iter().enumerate().rev() {
            let end = dominators.children(block).next_back().map_or(number as u32 + 1, |last| span[last].1);
            span[block] = (number as u32, end);
            for mut runner in func.predecessor_blocks(block).map(Some) {
                while let Some(below) = runner.filter(|_| runner != dominators.immediate(block))
                    && frontier[below].last() != Some(&block)
                {
                    frontier[below].push(block);
                    runner = dominators.immediate(below);
                }
            }
        }
        Self { dominators, preorder, span, frontier }
    }
}

/// What a block does to one variable.
#[derive(Clone, Copy, Default)]
struct Site {
    last_store: Option<Op>,
    merges: bool,
    phi: Option<Op>,
}

struct Variable<'a> {
    tree: &'a Tree<'a>,
    slot: Value,
    ty: Type,
    sites: FxHashMap<Block, Site>,
    /// From each of these preorder numbers on, the closest dominating site.
    closest: Vec<(u32, Option<Block>)>,
    unfilled_phis: Vec<Op>,
}

impl<'a> Variable<'a> {
    /// `accesses` are in preorder. None if there are none.
    fn new(func: &Function, tree: &'a Tree<'a>, slot: Value, accesses: &[Op]) -> Option<Self> {
        let first = *accesses.first()?;
        let (_, ty) = func.accessed(first)?;
        let mut sites = FxHashMap::<Block, Site>::default();
        for &store in accesses.iter().filter(|&&op| func.opcode(op) == Opcode::Store) {
            sites.entry(func.block_of(store)).or_default().last_store = Some(store);
        }
        // A variable that one store initializes for all accesses is dead outside that store's subtree.
        let home = func.block_of(first);
        let is_scoped = func.opcode(first) == Opcode::Store
            && accesses.last().is_some_and(|&last| tree.dominators.dominates(home, func.block_of(last)));
        let may_be_live = |block| !is_scoped || (block != home && tree.dominators.dominates(home, block));
        let mut pending: Vec<Block> = sites.keys().copied().collect();
        while let Some(block) = pending.pop() {
            for &join in tree.frontier[block].iter().filter(|&&join| may_be_live(join)) {
                let site = sites.entry(join).or_default();
                if !std::mem::replace(&mut site.merges, true) && site.last_store.is_none() {
                    pending.push(join);
                }
            }
        }
        let closest = closest_sites(tree, sites.keys().copied().collect());
        Some(Self { tree, slot, ty, sites, closest, unfilled_phis: Vec::new() })
    }

    fn resolve_loads(mut self, func: &mut Function, accesses: &[Op], reaching: &mut EntityMap<Op, Option<Definition>>) {
        let mut last_store = None;
        for &op in accesses {
            let block = func.block_of(op);
            if func.opcode(op) == Opcode::Store {
                last_store = Some(op);
            } else if func.is_used(func.result(op)) {
                let local = last_store.filter(|&store| func.block_of(store) == block).map(Definition::Stored);
                reaching[op] = local.or_else(|| Some(self.at_start(func, block)));
            }
        }
        while let Some(phi) = self.unfilled_phis.pop() {
            let sources: SmallVec<[Block; 4]> = func.predecessor_blocks(func.block_of(phi)).collect();
            let inputs: SmallVec<[Value; 4]> =
                sources.into_iter().map(|source| self.at_end(func, source).value(func)).collect();
            func.set_operands(phi, &inputs);
        }
    }

    fn at_start(&mut self, func: &mut Function, block: Block) -> Definition {
        match self.tree.dominators.immediate(block) {
            _ if self.sites.get(&block).is_some_and(|site| site.merges) => self.phi(func, block),
            Some(above) => self.at_end(func, above),
            None => self.uninitialized(func),
        }
    }

    fn at_end(&mut self, func: &mut Function, block: Block) -> Definition {
        let passed = self.closest.partition_point(|change| change.0 <= self.tree.span[block].0);
        let Some(site) = self.closest[..passed].last().and_then(|change| change.1) else {
            return self.uninitialized(func);
        };
        self.sites[&site].last_store.map_or_else(|| self.phi(func, site), Definition::Stored)
    }

    /// Uninitialized memory holds some fixed value, which poison is not.
    fn uninitialized(&self, func: &mut Function) -> Definition {
        Definition::Value(func.zero(self.ty))
    }

    fn phi(&mut self, func: &mut Function, block: Block) -> Definition {
        let phi = *self.sites.entry(block).or_default().phi.get_or_insert_with(|| {
            let front = func.first_op(block).map_or(InsertPoint::End(block), InsertPoint::Before);
            let phi = func.insert_op(front, Opcode::Phi, Attr::None, &[], &[self.ty]);
            func.set_value_name(func.result(phi), func.value_name(self.slot).cloned());
            self.unfilled_phis.push(phi);
            phi
        });
        Definition::Value(func.result(phi))
    }
}

fn closest_sites(tree: &Tree<'_>, mut sites: Vec<Block>) -> Vec<(u32, Option<Block>)> {
    sites.sort_unstable_by_key(|&site| tree.span[site].0);
    let (mut changes, mut open) = (Vec::new(), Vec::<Block>::new());
    for site in sites.into_iter().map(Some).chain([None]) {
        let start = site.map_or(u32::MAX, |site| tree.span[site].0);
        while let Some(closed) = open.pop_if(|&mut above| tree.span[above].1 <= start) {
            changes.push((tree.span[closed].1, open.last().copied()));
        }
        changes.push((start, site));
        open.extend(site);
    }
    changes
}
