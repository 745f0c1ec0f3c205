//! `lower-prof`: turns `prof.*` operations into plain arithmetic on memory, and calls.

use super::points::branch_before;
use super::{is_counter, runtime};
use crate::{ModuleContext, Parameter};
use hopt_ir::profile::Sections;
use hopt_ir::{
    Access, AtomicOrdering, Attr, Builder, Diagnostic, Flags, IntPredicate, Module, Op, Opcode, RmwOperator, Type,
    Value,
};

static ATOMIC: Parameter =
    Parameter::switch("profile-update-atomic", false, "update counters atomically, so that threads lose no counts");
pub(crate) static PARAMETERS: &[&Parameter] = &[&ATOMIC];

const ATOMIC_ADD: Attr = Attr::Rmw(RmwOperator::Add, AtomicOrdering::Relaxed);
/// The weights of a branch whose first arm is to be out of the way, with any spills that it needs.
const RARELY: [u64; 2] = [1, 1 << 20];
const MOSTLY: [u64; 2] = [15, 1];

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let atomic = cx.is_on(&ATOMIC);
    let recorder = if atomic { runtime::RECORD_VALUE_ATOMICALLY } else { runtime::RECORD_VALUE };
    let mut called = Vec::new();
    for func in module.functions.values_mut() {
        for op in func.all_ops().into_iter().rev() {
            let opcode = func.opcode(op);
            if is_counter(opcode) {
                called.extend((opcode == Opcode::ProfValue).then_some(recorder));
                called.extend((opcode == Opcode::ProfTrace).then_some(runtime::TRACE));
                Lowering { builder: Builder::before(func, op), atomic }.lower(op, recorder);
            }
        }
    }
    if called.is_empty() { Ok(()) } else { runtime::link(module, &called) }
}

/// No clean-up follows, so a constant address is folded here.
fn offset(build: &mut Builder<'_>, base: Value, bytes: i64) -> Value {
    match build.func.as_address(base).map(|(name, offset)| (name.clone(), offset.wrapping_add(bytes))) {
        Some((name, offset)) => build.func.address(name, offset),
        None => build.offset(base, bytes),
    }
}

struct Lowering<'f> {
    builder: Builder<'f>,
    atomic: bool,
}

impl Lowering<'_> {
    fn lower(&mut self, op: Op, recorder: &str) {
        let operands = self.builder.func.operands(op).to_vec();
        match (self.builder.func.opcode(op), self.builder.func.attr(op)) {
            (Opcode::ProfTrace, _) => drop(self.builder.call_named(runtime::TRACE.into(), &operands, &[])),
            (Opcode::ProfValue, _) if self.atomic => drop(self.builder.call_named(recorder.into(), &operands, &[])),
            (Opcode::ProfValue, _) => self.record_value(op, recorder),
            (Opcode::ProfFirst, _) => self.stamp(op),
            (_, &Attr::Sections(sections)) => self.record_trips(op, sections),
            _ => self.add(operands[0], operands[1]),
        }
        self.builder.func.erase_op(op);
    }

    /// The commonest value is in the first slot, and needs no call.
    fn record_value(&mut self, op: Op, recorder: &str) {
        let [site, value] = self.builder.func.operand_array(op);
        let [leader, count] = [8, 16].map(|bytes| offset(&mut self.builder, site, bytes));
        let leader = self.builder.load(Type::I64, leader, Access::aligned(8));
        let is_other = self.builder.icmp(IntPredicate::Ne, value, leader);
        let [other, same] = branch_before(self.builder.func, op, is_other, RARELY).jumps;
        Builder::before(self.builder.func, other.op).call_named(recorder.into(), &[site, value], &[]);
        let one = self.builder.int(Type::I64, 1);
        let mut hit = Lowering { builder: Builder::before(self.builder.func, same.op), atomic: false };
        [site, count].into_iter().for_each(|counter| hit.add(counter, one));
    }

    fn stamp(&mut self, op: Op) {
        let [stamp, clock] = self.builder.func.operand_array(op);
        let time = self.builder.load(Type::I64, stamp, Access::aligned(8));
        let is_first = self.builder.icmp_int(IntPredicate::Eq, time, 0);
        let [first, _] = branch_before(self.builder.func, op, is_first, RARELY).jumps;
        let mut build = Builder::before(self.builder.func, first.op);
        let one = build.int(Type::I64, 1);
        let earlier = build.value(Opcode::AtomicRmw, ATOMIC_ADD, &[clock, one], Type::I64);
        let now = build.binary(Opcode::Add, earlier, one);
        build.store(now, stamp, Access::aligned(8));
    }

    /// [`Sections::record`]. The cost shows only in short loops, so their counts get a way of their own.
    fn record_trips(&mut self, op: Op, sections: Sections) {
        let ([counters, count], atomic) = (self.builder.func.operand_array(op), self.atomic);
        let is_small = self.builder.icmp_int(IntPredicate::Ult, count, sections.linear.into());
        let [small, large] = branch_before(self.builder.func, op, is_small, MOSTLY).jumps;
        let mut arm = Lowering { builder: Builder::before(self.builder.func, small.op), atomic };
        arm.increment(counters, count);
        arm.record_residue(counters, count, sections, sections.linear <= sections.modulo);
        let mut arm = Lowering { builder: Builder::before(self.builder.func, large.op), atomic };
        arm.record_logarithm(counters, count, sections);
        arm.record_residue(counters, count, sections, false);
    }

    fn record_logarithm(&mut self, counters: Value, count: Value, Sections { linear, exponential, .. }: Sections) {
        let build = &mut self.builder;
        let zeros = build.unary(Opcode::Ctlz, count);
        let zeros = build.flagged(zeros, Flags::NONZERO);
        let top = build.int(Type::I64, (63 + linear - linear.ilog2()).into());
        let by_logarithm = build.binary(Opcode::Sub, top, zeros);
        let large = build.binary_int(Opcode::UMin, by_logarithm, (linear + exponential - 1).into());
        self.increment(counters, large);
    }

    /// A count that `is_reduced` is known to be below the modulus.
    fn record_residue(&mut self, counters: Value, count: Value, sections: Sections, is_reduced: bool) {
        let residue = match sections.modulo {
            0 => return,
            _ if is_reduced => count,
            modulo if modulo.is_power_of_two() => self.builder.binary_int(Opcode::And, count, (modulo - 1).into()),
            modulo => self.builder.binary_int(Opcode::URem, count, modulo.into()),
        };
        let residues = offset(&mut self.builder, counters, 8 * i64::from(sections.linear + sections.exponential));
        self.increment(residues, residue);
    }

    fn increment(&mut self, counters: Value, index: Value) {
        let (counter, one) = (self.builder.ptradd(counters, index, 8), self.builder.int(Type::I64, 1));
        self.add(counter, one);
    }

    fn add(&mut self, counter: Value, amount: Value) {
        if self.atomic {
            self.builder.value(Opcode::AtomicRmw, ATOMIC_ADD, &[counter, amount], Type::I64);
        } else {
            let old = self.builder.load(Type::I64, counter, Access::aligned(8));
            let new = self.builder.binary(Opcode::Add, old, amount);
            self.builder.store(new, counter, Access::aligned(8));
        }
    }
}
