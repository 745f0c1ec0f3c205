//! Recognizes what each carried value does, which says how lanes can carry it apart.

use super::kernel::{Chain, Id, Kernel, Kind};
use crate::loops::site::Verdict;
use hopt_ir::{Attr, Flags, FloatPredicate, IntPredicate, Opcode};
use smallvec::SmallVec;
use std::cmp::Ordering;

/// What a chain does.
#[derive(Clone, Debug)]
pub(super) enum Role {
    /// It combines values by one associative operation, perhaps only under conditions.
    Reduction(Opcode, Flags),
    /// It holds a value of the iteration before.
    Previous,
    /// It is a running total whose values are used on the way.
    Scan(Scan),
    /// It is a member of the selection with this position.
    Selected(usize),
}

/// A chain to which each iteration adds a term, or which it combines with one by `xor`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scan {
    pub(super) opcode: Opcode,
    pub(super) term: Id,
}

/// Chains that take new values together whenever a condition says so.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub(super) condition: Id,
    /// The outcome of the condition on which they take new values.
    pub(super) takes_on: bool,
    /// What the condition compares, for a minimum or maximum. Without it, the last values taken count.
    pub(super) key: Option<Key>,
}

/// The chain that holds the best value so far.
#[derive(Clone, Debug)]
pub(super) struct Key {
    pub(super) chain: usize,
    /// The strict comparison that holds if its left side is the better.
    pub(super) better: Attr,
    /// Whether the later of two equal values is kept.
    pub(super) later_wins: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Roles {
    /// One for each chain.
    pub(super) of_chains: Vec<Role>,
    pub(super) selections: Vec<Selection>,
}

struct Graph<'a> {
    kernel: &'a Kernel,
    users: Vec<SmallVec<[Id; 2]>>,
    /// Whether each node depends on a chain whose lanes hold partial results.
    is_partial: Vec<bool>,
}

impl Roles {
    pub(super) fn new(kernel: &Kernel) -> Verdict<Self> {
        let is_previous = previous_values(kernel);
        let accumulates =
            |id| kernel.chains.iter().zip(&is_previous).any(|(chain, &previous)| chain.current == id && !previous);
        let graph = Graph { kernel, users: kernel.users(), is_partial: kernel.dependents(accumulates) };
        let mut roles: Vec<Option<Role>> =
            is_previous.iter().map(|previous| previous.then_some(Role::Previous)).collect();
        let mut selections = Vec::new();
        for (index, &chain) in kernel.chains.iter().enumerate() {
            if roles[index].is_some() {
                continue;
            }
            if let Some((opcode, flags)) = graph.reduction(chain) {
                if kernel[chain.current].ty.is_float() && !flags.contains(Flags::REASSOC) {
                    return Err("a floating-point sum or product must keep its order".into());
                }
                roles[index] = Some(Role::Reduction(opcode, flags));
            } else if let Some((selection, members)) = graph.selection(index) {
                members.into_iter().for_each(|member| roles[member] = Some(Role::Selected(selections.len())));
                selections.push(selection);
            } else {
                roles[index] = graph.scan(chain).map(Role::Scan);
            }
        }
        let of_chains = roles
            .into_iter()
            .collect::<Option<_>>()
            .ok_or("an iteration needs a value that the one before computes")?;
        Ok(Self { of_chains, selections })
    }

    pub(super) fn has_scan(&self) -> bool {
        self.of_chains.iter().any(|role| matches!(role, Role::Scan(_)))
    }

    pub(super) fn has_previous(&self) -> bool {
        self.of_chains.iter().any(|role| matches!(role, Role::Previous))
    }
}

/// Which chains only delay a value by one iteration. That value must be computable before any store.
fn previous_values(kernel: &Kernel) -> Vec<bool> {
    let mut is_previous = vec![false; kernel.chains.len()];
    loop {
        let is_unsettled =
            |id| kernel.chains.iter().zip(&is_previous).any(|(chain, &known)| chain.current == id && !known);
        let is_late = late_values(kernel, is_unsettled);
        let found: Vec<bool> = kernel.chains.iter().map(|chain| !is_late[chain.next]).collect();
        if found == is_previous {
            return found;
        }
        is_previous = found;
    }
}

/// Which nodes depend on one that `is_unknown` picks, or on a load that follows a store.
fn late_values(kernel: &Kernel, is_unknown: impl Fn(Id) -> bool) -> Vec<bool> {
    let first_store = kernel.nodes.iter().position(|node| node.is_store()).unwrap_or(usize::MAX);
    kernel.dependents(|id| is_unknown(id) || (id > first_store && matches!(kernel[id].kind, Kind::Load(_))))
}

impl Graph<'_> {
    /// The terms of a whole step must be known before any of its totals is needed.
    fn scan(&self, chain: Chain) -> Option<Scan> {
        let (next, is_carried) = (&self.kernel[chain.next], |id: Id| matches!(self.kernel[id].kind, Kind::Carried));
        let opcode =
            next.opcode().filter(|opcode| matches!(opcode, Opcode::Add | Opcode::Xor) && next.ty.bits() > 1)?;
        let term = next.operands[1 - next.operands.iter().position(|&operand| operand == chain.current)?];
        (!late_values(self.kernel, is_carried)[term]).then_some(Scan { opcode, term })
    }

    fn is_next_of_another(&self, id: Id, chain: Chain) -> bool {
        self.kernel.chains.iter().any(|other| other.next == id && other.current != chain.current)
    }

    /// Every node that depends on the chain must be one more step of it.
    fn reduction(&self, chain: Chain) -> Option<(Opcode, Flags)> {
        let depends = self.kernel.dependents(|id| id == chain.current);
        let (mut operation, mut flags) = (None, Flags::FAST_MATH);
        for id in (0..depends.len()).filter(|&id| depends[id]) {
            (!self.is_next_of_another(id, chain)).then_some(())?;
            if id == chain.current {
                continue;
            }
            let Kind::Pure(opcode, _, own_flags) = self.kernel[id].kind else { return None };
            let operands = &self.kernel[id].operands;
            operands.iter().all(|&operand| depends[operand] || !self.is_partial[operand]).then_some(())?;
            let dependent: SmallVec<[bool; 3]> = operands.iter().map(|&operand| depends[operand]).collect();
            let step = match (opcode, &dependent[..]) {
                (Opcode::Select, [false, true, true]) => continue,
                (Opcode::Sub, [true, false]) => Opcode::Add,
                (Opcode::FSub, [true, false]) => Opcode::FAdd,
                (Opcode::FAdd | Opcode::FMul | Opcode::MinNum | Opcode::MaxNum, [true, false] | [false, true]) => {
                    opcode
                }
                (_, [true, false] | [false, true]) if opcode.is_associative() => opcode,
                _ => return None,
            };
            (*operation.get_or_insert(step) == step).then_some(())?;
            flags = flags & own_flags;
        }
        Some((operation?, flags)).filter(|_| depends[chain.next])
    }

    /// The condition, outcome and new value of a chain that either keeps its value or takes an independent one.
    fn replacement(&self, chain: Chain) -> Option<(Id, bool, Id)> {
        let node = &self.kernel[chain.next];
        let is_alone = self.users[chain.next].is_empty()
            && !self.is_next_of_another(chain.next, chain)
            && !self.is_next_of_another(chain.current, chain);
        let (condition, takes_on, new) = match (node.opcode()?, &node.operands[..]) {
            (Opcode::Select, &[condition, new, old]) if old == chain.current => (condition, true, new),
            (Opcode::Select, &[condition, old, new]) if old == chain.current => (condition, false, new),
            _ => return None,
        };
        (is_alone && !self.is_partial[new]).then_some((condition, takes_on, new))
    }

    /// The selection that the chain at `index` is the key or the only member of, with its members.
    fn selection(&self, index: usize) -> Option<(Selection, Vec<usize>)> {
        let (kernel, chain) = (self.kernel, self.kernel.chains[index]);
        if self.users[chain.current][..] == [chain.next] {
            let (condition, takes_on, _) = self.replacement(chain).filter(|found| !self.is_partial[found.0])?;
            return Some((Selection { condition, takes_on, key: None }, vec![index]));
        }
        let condition = match self.users[chain.current][..] {
            [first, second] if first == chain.next => second,
            [first, second] if second == chain.next => first,
            _ => return None,
        };
        let companion = |other: &usize| {
            let other = kernel.chains[*other];
            self.users[other.current][..] == [other.next]
                && self.replacement(other).is_some_and(|found| found.0 == condition)
        };
        let mut members: Vec<usize> = (0..kernel.chains.len()).filter(companion).collect();
        members.push(index);
        let is_member = |user: &Id| members.iter().any(|&member| kernel.chains[member].next == *user);
        (self.users[condition].iter().all(is_member) && !self.is_next_of_another(condition, chain)).then_some(())?;
        let takes_on = members.iter().find_map(|&member| self.replacement(kernel.chains[member]))?.1;
        members
            .iter()
            .filter_map(|&member| self.replacement(kernel.chains[member]))
            .all(|found| found.1 == takes_on)
            .then_some(())?;

        let (new, new_is_left) = match kernel[condition].operands[..] {
            [new, old] if old == chain.current => (new, true),
            [old, new] if old == chain.current => (new, false),
            _ => return None,
        };
        let (better, later_wins) = ordering(&kernel[condition].kind, new_is_left, takes_on)?;
        let takes_new = match self.replacement(chain) {
            Some(found) => found == (condition, takes_on, new),
            None => self.is_extremum(chain, new, &better),
        };
        let key = Some(Key { chain: index, better, later_wins });
        (takes_new && !self.is_partial[new]).then_some((Selection { condition, takes_on, key }, members))
    }

    /// Whether the chain's next value is the `better` of its own and `new`, by a minimum or maximum.
    fn is_extremum(&self, chain: Chain, new: Id, better: &Attr) -> bool {
        let opcode = match better {
            Attr::IntPredicate(IntPredicate::Slt) => Opcode::SMin,
            Attr::IntPredicate(IntPredicate::Sgt) => Opcode::SMax,
            Attr::IntPredicate(IntPredicate::Ult) => Opcode::UMin,
            Attr::IntPredicate(IntPredicate::Ugt) => Opcode::UMax,
            _ => return false,
        };
        let next = &self.kernel[chain.next];
        next.opcode() == Some(opcode)
            && next.operands.contains(&new)
            && self.users[chain.next].is_empty()
            && !self.is_next_of_another(chain.next, chain)
            && !self.is_next_of_another(chain.current, chain)
    }
}

/// The strict form of "the new value is taken over the old", and whether it is also taken if they are equal.
fn ordering(comparison: &Kind, new_is_left: bool, takes_on: bool) -> Option<(Attr, bool)> {
    let Kind::Pure(_, predicate, flags) = comparison else { return None };
    let takes = |order: Ordering| {
        let order = if new_is_left { order } else { order.reverse() };
        match *predicate {
            Attr::IntPredicate(predicate) => Some(predicate.accepts(order) == takes_on),
            Attr::FloatPredicate(predicate) => Some(predicate.accepts(Some(order)) == takes_on),
            _ => None,
        }
    };
    let wants_less = takes(Ordering::Less)?;
    (wants_less != takes(Ordering::Greater)?).then_some(())?;
    let better = match *predicate {
        Attr::IntPredicate(predicate) => {
            let less = if predicate.is_signed() { IntPredicate::Slt } else { IntPredicate::Ult };
            Attr::IntPredicate(if wants_less { less } else { less.swapped() })
        }
        // Once a NaN is taken, what follows depends on the order.
        Attr::FloatPredicate(predicate) if predicate.accepts(None) == takes_on && !flags.contains(Flags::NNAN) => {
            return None;
        }
        _ => Attr::FloatPredicate(if wants_less { FloatPredicate::Olt } else { FloatPredicate::Ogt }),
    };
    Some((better, takes(Ordering::Equal)?))
}
