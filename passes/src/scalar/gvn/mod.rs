//! Global value numbering: an operation that repeats a dominating one goes, as does a load whose value is known.
//!
//! One walk down the dominator tree does both, so that merged loads make addresses equal, and the reverse.

mod loads;
mod partial;

use super::{count, fold, merge_promises, only_input, preorder};
use crate::Context;
use hopt_ir::analysis::Dominators;
use hopt_ir::{Attr, Block, Effects, Flags, Function, Loc, Op, Opcode, SymbolTable, Type, Value};
use loads::Forwarder;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let (dominators, loops) = (cx.dominators(func), cx.loops(func));
    let leaders = FxHashMap::with_capacity_and_hasher(func.op_count() / 2, FxBuildHasher);
    let mut table = Table { symbols: cx.symbols, dominators: &dominators, leaders };
    let mut forwarder = Forwarder::new(func, cx.symbols, &dominators, &loops);
    let (mut values, mut accesses) = (0, 0);
    for block in preorder(func, &dominators) {
        let (mut next, mut position) = (func.first_op(block), 0);
        while let Some(op) = next {
            next = func.next_op(op);
            let is_access = forwarder.is_at(block, position, op);
            if table.merge(func, op) {
                values += 1;
            } else if is_access {
                accesses += usize::from(forwarder.visit(func, op, position));
            }
            position += usize::from(is_access);
        }
    }
    if values + accesses != 0 {
        let (values, accesses) = (count(values, "operation"), count(accesses, "memory access"));
        cx.applied(func, Loc::UNKNOWN, format_args!("removed {values} and {accesses}"));
    }
}

/// What makes two operations compute the same.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    opcode: Opcode,
    attr: Attr,
    ty: Type,
    operands: SmallVec<[Value; 3]>,
    /// For a phi, its block.
    block: Option<Block>,
}

impl Key {
    fn of(func: &Function, op: Op) -> Self {
        let (opcode, mut attr) = (func.opcode(op), func.attr(op).clone());
        let mut operands = SmallVec::<[Value; 3]>::from_slice(func.operands(op));
        if operands.len() >= 2 && operands[0] > operands[1] {
            match &mut attr {
                Attr::IntPredicate(predicate) => *predicate = predicate.swapped(),
                Attr::FloatPredicate(predicate) => *predicate = predicate.swapped(),
                _ => {}
            }
            if opcode.is_commutative() || matches!(opcode, Opcode::ICmp | Opcode::FCmp) {
                operands.swap(0, 1);
            }
        }
        Self { opcode, attr, ty: func.ty(func.result(op)), operands, block: func.is_phi(op).then(|| func.block_of(op)) }
    }
}

struct Table<'a> {
    symbols: &'a SymbolTable,
    dominators: &'a Dominators,
    /// In preorder, an operation that does not dominate the current one dominates no later one either.
    leaders: FxHashMap<Key, Op>,
}

impl Table<'_> {
    /// Replaces `op` by an equal value, or else remembers it.
    fn merge(&mut self, func: &mut Function, op: Op) -> bool {
        if func.results(op).len() != 1 {
            return false;
        }
        let known = if func.is_phi(op) { only_input(func, op) } else { fold::fold(func, self.symbols, op) };
        if let Some(value) = known {
            func.replace_op(op, value);
            return true;
        }
        if func.is_phi(op) && partial::recompute(func, op).is_some() {
            return true;
        }
        let is_function_of_operands =
            !func.effects(op, self.symbols).intersects(Effects::READS | Effects::WRITES | Effects::PINNED);
        if !is_function_of_operands || crate::analysis::alias::is_allocation(func, self.symbols, op) {
            return false;
        }
        let key = Key::of(func, op);
        let signed = (key.opcode == Opcode::ZExt && func.flags(op).contains(Flags::NNEG))
            .then(|| Key { opcode: Opcode::SExt, ..Key::of(func, op) });
        let dominating = |key: &Key| {
            self.leaders
                .get(key)
                .copied()
                .filter(|&leader| self.dominators.dominates(func.block_of(leader), func.block_of(op)))
        };
        match dominating(&key).or_else(|| dominating(&signed?)) {
            Some(leader) => {
                merge_promises(func, leader, op);
                func.replace_op(op, func.result(leader));
                true
            }
            None if partial::merge(func, self.symbols, self.dominators, op).is_some() => true,
            None => {
                self.leaders.insert(key, op);
                false
            }
        }
    }
}
