//! Drops the comparisons whose outcome is in the flags already, and protects the flags from their writer to their readers.

use crate::isa::{Alu, Cond, form};
use crate::mir::{FlagsRule, Inst, Kind, Rm};
use regalloc2::{Operand, OperandConstraint, OperandKind, VReg};

/// How many instructions back to look for one that set the flags.
const WINDOW: usize = 12;

pub(super) fn reuse_flags(insts: &mut Vec<Inst>) {
    let mut dropped = vec![false; insts.len()];
    for position in 0..insts.len() {
        if !insts[position].form().is_some_and(|form| form.has(form::COMPARES)) {
            continue;
        }
        let readers = insts[position + 1..].iter().take_while(|inst| !inst.writes_flags()).filter_map(|inst| inst.cond);
        for earlier in (position.saturating_sub(WINDOW)..position).rev().filter(|&earlier| !dropped[earlier]) {
            if stands_in(&insts[earlier], &insts[position], readers.clone()) && !is_read(insts, earlier, position) {
                insts[earlier].flags = FlagsRule::Set;
                dropped[position] = true;
                break;
            }
            if insts[earlier].writes_flags() {
                break;
            }
        }
    }
    let mut dropped = dropped.into_iter();
    insts.retain(|_| dropped.next() == Some(false));

    let mut live = false;
    for inst in insts.iter_mut().rev() {
        if inst.writes_flags() {
            live = false;
        } else if live && matches!(inst.kind, Kind::Add(_) | Kind::Constant) {
            inst.flags = FlagsRule::Keep;
            // `lea` cannot add a spill slot.
            for operand in inst.operands.iter_mut().filter(|operand| operand.constraint() == OperandConstraint::Any) {
                *operand = Operand::reg_use(operand.vreg());
            }
        }
        live |= inst.cond.is_some();
    }
}

/// Whether making `writer` set the flags would overwrite ones that are read before `end`.
fn is_read(insts: &[Inst], writer: usize, end: usize) -> bool {
    !insts[writer].writes_flags() && insts[writer..end].iter().any(|inst| inst.cond.is_some())
}

/// The registers that `inst` reads, if it does not read memory.
fn inputs(inst: &Inst) -> Option<impl Iterator<Item = VReg>> {
    (!matches!(inst.rm, Rm::Memory(_))).then(|| inst.registers(OperandKind::Use))
}

/// Whether the flags that `earlier` can set tell the `readers` the same as those of `compare`.
fn stands_in(earlier: &Inst, compare: &Inst, mut readers: impl Iterator<Item = Cond>) -> bool {
    let (Some(form), Some(mut compared)) = (compare.form(), inputs(compare)) else { return false };
    let size = form.size();
    let is_twin = |twin| {
        earlier.form() == Some(twin)
            && earlier.imm == compare.imm
            && inputs(earlier).zip(inputs(compare)).is_some_and(|(a, b)| a.eq(b))
    };
    if is_twin(form) || form == Alu::Cmp.reg_rm(size) && is_twin(Alu::Sub.reg_rm(size)) {
        return true;
    }
    if earlier.registers(OperandKind::Def).next() != compared.next() {
        return false;
    }
    let is_add = earlier.kind == Kind::Add(size);
    match compared.next() {
        None if form == form::TEST.sized(size) => {
            let sets_result = earlier.form().is_some_and(|form| form.has(form::RESULT_FLAGS) && form.size() == size);
            let of_result = [Cond::EQUAL, Cond::NOT_EQUAL, Cond::SIGN, Cond::NO_SIGN];
            (is_add || sets_result) && readers.all(|cond| of_result.contains(&cond))
        }
        // A sum is below one of its terms exactly when it carried.
        Some(term) if form == Alu::Cmp.reg_rm(size) && is_add => {
            earlier.registers(OperandKind::Use).any(|input| input == term)
                && readers.all(|cond| cond == Cond::BELOW || cond == Cond::ABOVE_EQUAL)
        }
        _ => false,
    }
}
