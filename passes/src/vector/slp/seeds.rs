//! Where packing starts: runs of stores, and sums of many terms.

use crate::analysis::alias::Address;
use crate::vector::kernel::is_lane;
use hopt_ir::{Block, Flags, Function, Op, Opcode, SymbolTable, Type, Value};

/// How many arrays are followed at once.
const MAX_OPEN_GROUPS: usize = 16;
/// How many stores to one array are looked at together.
const MAX_GROUP: usize = 128;
/// How many terms of one sum are looked at.
const MAX_TERMS: usize = 128;

/// Stores of one type at constant distances from an address.
struct Group {
    base: Address,
    ty: Type,
    stores: Vec<(i64, Op)>,
}

impl Group {
    fn into_runs(mut self) -> Vec<Vec<Op>> {
        self.stores.sort_unstable();
        let runs = self.stores.chunk_by(|low, high| high.0.checked_sub(low.0) == Some(self.ty.bytes() as i64));
        runs.filter(|run| run.len() > 1).map(|run| run.iter().map(|store| store.1).collect()).collect()
    }
}

/// The runs of stores in `block` whose addresses ascend by one element.
pub(super) fn store_runs(func: &Function, symbols: &SymbolTable, block: Block) -> Vec<Vec<Op>> {
    let (mut open, mut closed) = (Vec::<Group>::new(), Vec::new());
    for store in func.ops(block).filter(|&op| func.opcode(op) == Opcode::Store && func.is_simple(op)) {
        let Some((pointer, ty)) = func.accessed(store).filter(|&(_, ty)| is_lane(ty) && ty != Type::I1) else {
            continue;
        };
        let address = Address::new(func, symbols, pointer);
        let place = |(index, group): (usize, &Group)| {
            Some((index, address.distance_from(&group.base).filter(|_| group.ty == ty)?))
        };
        match open.iter().enumerate().find_map(place) {
            Some((index, offset))
                if open[index].stores.len() < MAX_GROUP && open[index].stores.iter().all(|store| store.0 != offset) =>
            {
                open[index].stores.push((offset, store));
                continue;
            }
            Some((index, _)) => closed.push(open.remove(index)),
            None if open.len() == MAX_OPEN_GROUPS => closed.push(open.remove(0)),
            None => {}
        }
        open.push(Group { base: address, ty, stores: vec![(0, store)] });
    }
    closed.into_iter().chain(open).flat_map(Group::into_runs).collect()
}

fn may_regroup(func: &Function, op: Op) -> bool {
    let is_free = func.opcode(op).is_associative()
        || (matches!(func.opcode(op), Opcode::FAdd | Opcode::FMul) && func.flags(op).contains(Flags::REASSOC));
    is_free && is_lane(func.ty(func.result(op))) && func.ty(func.result(op)) != Type::I1
}

/// Whether `op` only feeds another operation of its kind, and so is part of that one's sum.
fn is_inner(func: &Function, op: Op) -> bool {
    let is_parent = |user| {
        func.opcode(user) == func.opcode(op) && func.block_of(user) == func.block_of(op) && may_regroup(func, user)
    };
    may_regroup(func, op) && matches!(*func.uses(func.result(op)), [used] if is_parent(used.op))
}

/// The last operations of the sums in `block`.
pub(super) fn reduction_roots(func: &Function, block: Block) -> Vec<Op> {
    func.ops(block).filter(|&op| may_regroup(func, op) && !is_inner(func, op)).collect()
}

/// Values that one associative operation combines.
pub(super) struct Reduction {
    pub(super) root: Op,
    pub(super) opcode: Opcode,
    pub(super) flags: Flags,
    pub(super) terms: Vec<Value>,
}

impl Reduction {
    pub(super) fn at(func: &Function, root: Op) -> Option<Self> {
        func.is_live(root).then_some(())?;
        let mut this =
            Self { root, opcode: func.opcode(root), flags: func.flags(root) & Flags::FAST_MATH, terms: Vec::new() };
        let mut pending = func.operands(root).to_vec();
        while let Some(value) = pending.pop() {
            match func.def_op(value).filter(|&op| is_inner(func, op) && this.terms.len() + pending.len() < MAX_TERMS) {
                Some(op) => {
                    this.flags = this.flags & func.flags(op);
                    pending.extend(func.operands(op));
                }
                None => this.terms.push(value),
            }
        }
        Some(this)
    }

    /// The terms of the commonest kind in program order, and the others.
    pub(super) fn alike_terms(&self, func: &Function) -> (Vec<Value>, Vec<Value>) {
        let source = |term: Value| {
            func.def_op(term).filter(|&op| func.block_of(op) == func.block_of(self.root) && !func.is_phi(op))
        };
        let kind = |term: Value| source(term).map(|op| func.opcode(op));
        let count = |wanted: &Opcode| self.terms.iter().filter(|&&term| kind(term) == Some(*wanted)).count();
        let commonest = self.terms.iter().filter_map(|&term| kind(term)).max_by_key(count);
        let (mut alike, others): (Vec<Value>, Vec<Value>) =
            self.terms.iter().partition(|&&term| commonest.is_some() && kind(term) == commonest);
        alike.sort_by(|&first, &second| match source(first).zip(source(second)) {
            Some((first, second)) if first != second => {
                func.comes_before(second, first).cmp(&func.comes_before(first, second))
            }
            _ => std::cmp::Ordering::Equal,
        });
        (alike, others)
    }
}
