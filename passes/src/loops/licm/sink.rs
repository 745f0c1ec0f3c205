//! Moves operations whose results are used only after their loop to its exits.

use super::LoopMemory;
use crate::loops::site::Site;
use hopt_ir::{CloneMap, Function, Op, Opcode, Value};
use smallvec::SmallVec;

/// An operation is copied to at most this many exits.
const MAX_COPIES: usize = 4;

/// Says how many operations moved. It needs loop-closed SSA, and keeps it.
pub(super) fn sink(func: &mut Function, site: Site<'_>, memory: &LoopMemory<'_>) -> usize {
    let mut sunk = 0;
    for op in site.own_ops(func).into_iter().rev() {
        let Some(phis) = closing_phis(func, site, op) else { continue };
        if func.opcode(op) != Opcode::Call && memory.depends_on_operands_alone(func, op) {
            phis.into_iter().for_each(|phi| replace_by_copy(func, site, phi, op));
            func.erase_op(op);
            sunk += 1;
        }
    }
    sunk
}

/// The users of `op`, if they are a few phis behind the loop that pass on nothing else.
fn closing_phis(func: &Function, site: Site<'_>, op: Op) -> Option<SmallVec<[Op; MAX_COPIES]>> {
    let &[value] = func.results(op) else { return None };
    let mut phis = SmallVec::<[Op; MAX_COPIES]>::new();
    for user in func.users(value) {
        if phis.contains(&user) {
            continue;
        }
        let closes = func.is_phi(user) && !site.contains(func.block_of(user)) && passes_on(func, user, value);
        (closes && phis.len() < MAX_COPIES).then(|| phis.push(user))?;
    }
    (!phis.is_empty()).then_some(phis)
}

fn passes_on(func: &Function, phi: Op, value: Value) -> bool {
    func.operands(phi).iter().all(|&incoming| incoming == value)
}

fn replace_by_copy(func: &mut Function, site: Site<'_>, phi: Op, op: Op) {
    let exit = func.block_of(phi);
    let mut map = CloneMap::default();
    for operand in SmallVec::<[Value; 4]>::from_slice(func.operands(op)) {
        let home = func.def_block(operand).and_then(|block| site.loops.loop_of(block));
        if home.is_some_and(|home| !site.loops.contains(home, exit)) {
            let existing = func
                .users(operand)
                .find(|&user| func.is_phi(user) && func.block_of(user) == exit && passes_on(func, user, operand));
            let closing = existing.unwrap_or_else(|| {
                let closing = func.add_phi(exit, func.ty(operand));
                func.set_operands(closing, &vec![operand; func.predecessors(exit).len()]);
                func.set_value_name(func.result(closing), func.value_name(operand).cloned());
                closing
            });
            map.substitute(operand, func.result(closing));
        }
    }
    let copy = func.clone_op(op, func.after_phis(exit), &mut map);
    func.replace_op(phi, func.result(copy));
}
