//! Register allocation, by regalloc2.

use crate::abi::CALLEE_SAVED;
use crate::isa::{RBP, RSP};
use crate::mir::{Body, general, vector};
use crate::options::Options;
use regalloc2::checker::Checker;
use regalloc2::{MachineEnv, Output, PRegSet, RegallocOptions};

pub(crate) fn allocate(body: &Body, options: &Options) -> Result<Output, String> {
    let machine = machine(body.frame.frame_pointer);
    let settings = RegallocOptions { validate_ssa: options.check_allocation, ..RegallocOptions::default() };
    let output = regalloc2::run(body, &machine, &settings).map_err(|error| format!("register allocation: {error}"))?;
    if options.check_allocation {
        let mut checker = Checker::new(body, &machine);
        checker.prepare(&output);
        checker.run().map_err(|errors| format!("the register allocation is wrong: {errors:?}"))?;
    }
    Ok(output)
}

fn machine(frame_pointer: bool) -> MachineEnv {
    let usable = (0..16).filter(|&register| register != RSP && !(frame_pointer && register == RBP));
    let generals =
        |saved| usable.clone().filter(|register| CALLEE_SAVED.contains(register) == saved).map(general).collect();
    MachineEnv {
        preferred_regs_by_class: [generals(false), (0..8).map(vector).collect(), PRegSet::empty()],
        non_preferred_regs_by_class: [generals(true), (8..16).map(vector).collect(), PRegSet::empty()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
