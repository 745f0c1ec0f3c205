//! Register allocation.
//!
//! Values are placed by the frequencies of the blocks: [`lifetimes`] finds where they live, [`assign`] gives them
//! registers, [`split`] cuts up those that get none, and [`moves`] connects the pieces. That gives up on operands that
//! must be on the stack, which only the x87 has, and where it would take more than linear time. Such functions go to
//! regalloc2, which knows no frequencies. Both answers have the same form, and regalloc2's checker proves either.

mod assign;
mod lifetimes;
mod moves;
mod occupancy;
mod outline;
mod region;
mod split;
mod wrap;

pub(crate) use wrap::{Role, Wrapping};

use crate::abi::{CALL_CLOBBERS, CALLEE_SAVED};
use crate::isa::{RBP, RSP};
use crate::mir::{Body, clobber_bit, general, vector};
use crate::options::Options;
use regalloc2::checker::Checker;
use regalloc2::{Edit, InstOrEdit, MachineEnv, Output, PRegSet, RegallocOptions};
use rustc_hash::FxHashMap;
use wrap::uses_stack;

/// Costs are in accesses to memory.
const COPY_COST: f64 = 0.5;
/// A push and a pop.
const SAVE_COST: f64 = 2.0;
/// Added to every frequency, so that code that never runs is at least small.
const SIZE_WEIGHT: f64 = 0.002;

/// A longer way to an early exit may well need more registers than are free.
const MAX_EARLY_INSTS: usize = 120;

pub(crate) struct Allocation {
    pub(crate) output: Output,
    /// Slots that take no room: a store to one is dropped, and a load repeats this instruction.
    pub(crate) repeated: FxHashMap<usize, usize>,
    /// A slot that only breaks cycles of moves.
    pub(crate) cycle_slot: Option<regalloc2::Allocation>,
}

impl Allocation {
    /// The registers that the function changes, as in [`Inst::clobbers`](crate::mir::Inst::clobbers).
    pub(crate) fn written(&self, body: &Body) -> u32 {
        let moved = self.output.edits.iter().map(|(_, Edit::Move { to, .. })| to);
        let allocated = self.output.allocs.iter().chain(moved).filter_map(|place| place.as_reg()).map(clobber_bit);
        allocated.chain(body.insts.iter().map(|inst| inst.clobbers)).fold(0, |all, bits| all | bits)
    }

    /// Where the prologue can go, if later than the entry.
    pub(crate) fn wrapping(&self, body: &Body) -> Option<Wrapping> {
        let is_in_frame = |place: &regalloc2::Allocation| match place.as_stack() {
            Some(slot) => self.repeated.get(&slot.index()).is_none_or(|&inst| uses_stack(&body.insts[inst])),
            None => place.as_reg().is_some_and(|register| clobber_bit(register) & CALL_CLOBBERS == 0),
        };
        let needs_frame = |item| match item {
            InstOrEdit::Edit(Edit::Move { from, to }) => is_in_frame(from) || is_in_frame(to),
            InstOrEdit::Inst(inst) => {
                uses_stack(&body.insts[inst.index()]) || self.output.inst_allocs(inst).iter().any(is_in_frame)
            }
        };
        Wrapping::new(body, |block| {
            self.output.block_insts_and_edits(body, regalloc2::Block::new(block)).any(needs_frame)
        })
    }
}

pub(crate) fn allocate(body: &Body, options: &Options) -> Result<Allocation, String> {
    let machine = machine(body.frame.frame_pointer);
    let by_regalloc2 = || {
        let settings = RegallocOptions { validate_ssa: options.check_allocation, ..RegallocOptions::default() };
        let output = regalloc2::run(body, &machine, &settings).map_err(|error| format!("register allocation: {error}"));
        output.map(|output| Allocation { output, repeated: FxHashMap::default(), cycle_slot: None })
    };
    let best = by_frequency(body).map_or_else(by_regalloc2, Ok)?;
    if options.check_allocation {
        let mut checker = Checker::new(body, &machine);
        checker.prepare(&best.output);
        checker.run().map_err(|errors| format!("the register allocation is wrong: {errors:?}"))?;
    }
    Ok(best)
}

/// Gives up on a function with operands that must be on the stack, or that would take more than linear time.
fn by_frequency(body: &Body) -> Option<Allocation> {
    let lifetimes = lifetimes::Lifetimes::new(body, early_exits(body))?;
    let assignment = assign::assign(body, &lifetimes)?;
    Some(moves::connect(body, &lifetimes, &assignment))
}

/// The blocks that should do without saved registers and spill slots, because they lead out before any call or loop.
fn early_exits(body: &Body) -> Vec<bool> {
    let needs_frame = |block: usize| {
        body.insts_of(block).iter().any(uses_stack)
            || body.blocks[block].predecessors.iter().any(|earlier| earlier.index() >= block)
    };
    let is_short = |wrapping: &Wrapping| {
        let bare = body.blocks.iter().zip(&wrapping.roles).filter(|(_, role)| **role == Role::Bare);
        wrapping.share > 0.0 && bare.map(|(data, _)| data.insts.len()).sum::<usize>() <= MAX_EARLY_INSTS
    };
    let Wrapping { roles, .. } =
        Wrapping::new(body, needs_frame).filter(is_short).unwrap_or_else(|| Wrapping::none(body));
    let mut early = vec![false; roles.len()];
    for (block, role) in roles.into_iter().enumerate() {
        let follows = || body.blocks[block].predecessors.iter().any(|earlier| early[earlier.index()]);
        early[block] = role == Role::Bare || role == Role::Either && follows();
    }
    early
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
