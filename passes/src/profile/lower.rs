//! `lower-prof`: turns `prof.*` operations into plain arithmetic on memory, and calls.

use super::runtime;
use crate::{ModuleContext, Parameter};
use hopt_ir::profile::Sections;
use hopt_ir::{
    Access, AtomicOrdering, Attr, Builder, Diagnostic, Flags, IntPredicate, Module, Op, Opcode, RmwOperator, Type,
    Value,
};

static ATOMIC: Parameter =
    Parameter::switch("profile-update-atomic", false, "update counters atomically, so that threads lose no counts");
pub(crate) static PARAMETERS: &[&Parameter] = &[&ATOMIC];

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let atomic = cx.is_on(&ATOMIC);
    let recorder = if atomic { runtime::RECORD_VALUE_ATOMICALLY } else { runtime::RECORD_VALUE };
    let mut records_values = false;
    for func in module.functions.values_mut() {
        for op in func.all_ops() {
            let opcode = func.opcode(op);
            if matches!(opcode, Opcode::ProfCount | Opcode::ProfTrips | Opcode::ProfValue) {
                records_values |= opcode == Opcode::ProfValue;
                Lowering { builder: Builder::before(func, op), atomic }.lower(op, recorder);
            }
        }
    }
    if records_values { runtime::link(module, &[recorder]) } else { Ok(()) }
}

struct Lowering<'f> {
    builder: Builder<'f>,
    atomic: bool,
}

impl Lowering<'_> {
    fn lower(&mut self, op: Op, recorder: &str) {
        let [counters, value] = self.builder.func.operand_array(op);
        match (self.builder.func.opcode(op), self.builder.func.attr(op)) {
            (Opcode::ProfValue, _) => drop(self.builder.call_named(recorder.into(), &[counters, value], &[])),
            (_, &Attr::Sections(sections)) => self.record_trips(counters, value, sections),
            _ => self.add(counters, value),
        }
        self.builder.func.erase_op(op);
    }

    /// [`Sections::record`], without a branch that a varying count would mispredict.
    fn record_trips(&mut self, counters: Value, count: Value, sections: Sections) {
        let Sections { linear, exponential, modulo } = sections;
        let build = &mut self.builder;
        let odd = build.binary_int(Opcode::Or, count, 1);
        let zeros = build.unary(Opcode::Ctlz, odd);
        let zeros = build.flagged(zeros, Flags::NONZERO);
        let top = build.int(Type::I64, (63 + linear - linear.ilog2()).into());
        let by_logarithm = build.binary(Opcode::Sub, top, zeros);
        let large = build.binary_int(Opcode::UMin, by_logarithm, (linear + exponential - 1).into());
        let is_small = build.icmp_int(IntPredicate::Ult, count, linear.into());
        let range = build.select(is_small, count, large);
        self.increment(counters, range);
        if modulo != 0 {
            let (opcode, operand) =
                if modulo.is_power_of_two() { (Opcode::And, modulo - 1) } else { (Opcode::URem, modulo) };
            let residue = self.builder.binary_int(opcode, count, operand.into());
            let residues = self.builder.offset(counters, 8 * i64::from(linear + exponential));
            self.increment(residues, residue);
        }
    }

    fn increment(&mut self, counters: Value, index: Value) {
        let (counter, one) = (self.builder.ptradd(counters, index, 8), self.builder.int(Type::I64, 1));
        self.add(counter, one);
    }

    fn add(&mut self, counter: Value, amount: Value) {
        if self.atomic {
            let rmw = Attr::Rmw(RmwOperator::Add, AtomicOrdering::Relaxed);
            self.builder.value(Opcode::AtomicRmw, rmw, &[counter, amount], Type::I64);
        } else {
            let old = self.builder.load(Type::I64, counter, Access::aligned(8));
            let new = self.builder.binary(Opcode::Add, old, amount);
            self.builder.store(new, counter, Access::aligned(8));
        }
    }
}
