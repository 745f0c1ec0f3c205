//! Shrink-wrapping: which blocks can run before the frame is set up.

use crate::mir::{Address, Base, Body, Inst, Kind, Rm};

/// The most instructions up to a return that are emitted twice, with and without the frame.
const MAX_COPIED: usize = 24;
const MAX_PROLOGUES: usize = 4;
/// Wrapping pays if at most this share of the calls still sets up the frame.
const MAX_FRAMED_SHARE: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It runs without the frame.
    Bare,
    /// It starts with the prologue, and has one predecessor.
    Opening,
    Framed,
    /// It is on a short way out that both bare and framed blocks take.
    Either,
}

pub(crate) struct Wrapping {
    pub(crate) roles: Vec<Role>,
    /// How often the prologue runs in one call.
    pub(crate) share: f64,
}

impl Wrapping {
    /// The frame is set up on entry.
    pub(crate) fn none(body: &Body) -> Self {
        let mut roles = vec![Role::Framed; body.blocks.len()];
        roles[0] = Role::Opening;
        Self { roles, share: 1.0 }
    }

    /// The latest places for the prologue that come before every block that `needs` it, if that pays.
    pub(crate) fn new(body: &Body, needs: impl Fn(usize) -> bool) -> Option<Self> {
        if body.frame.frame_pointer || needs(0) {
            return None;
        }
        let count = body.blocks.len();
        let needs: Vec<bool> = (0..count).map(needs).collect();
        let successors = |block: usize| body.blocks[block].successors.iter().map(|next| next.index());
        let predecessors = |block: usize| body.blocks[block].predecessors.iter().map(|earlier| earlier.index());
        let last = |block: usize| &body.insts[body.blocks[block].insts.end - 1].kind;
        let follows_need = closure(count, (0..count).filter(|&block| needs[block]), successors);

        // The instructions on all ways out of each block, if none needs the frame. An edge back finds no size yet.
        let mut sizes = vec![usize::MAX; count];
        for block in (0..count).rev().filter(|&block| !needs[block] && *last(block) != Kind::JumpIndirect) {
            sizes[block] =
                successors(block).map(|next| sizes[next]).fold(body.blocks[block].insts.len(), usize::saturating_add);
        }
        let is_either = |block: usize| follows_need[block] && sizes[block] <= MAX_COPIED;
        let escapes = |&block: &usize| {
            matches!(last(block), Kind::Return | Kind::TailCall(_)) || successors(block).any(is_either)
        };
        let is_bare = closure(count, (0..count).filter(|&block| !follows_need[block]).filter(escapes), predecessors);

        let role = |block| match is_bare[block] {
            true => Role::Bare,
            false if is_either(block) => Role::Either,
            false if predecessors(block).any(|earlier| is_bare[earlier]) => Role::Opening,
            false => Role::Framed,
        };
        let roles: Vec<Role> = (0..count).map(role).collect();
        let openings = || (0..count).filter(|&block| roles[block] == Role::Opening);
        let share = openings().map(|block| body.blocks[block].frequency).sum();
        (is_bare[0] && share <= MAX_FRAMED_SHARE && openings().count() <= MAX_PROLOGUES)
            .then_some(Self { roles, share })
    }
}

/// Whether `inst` needs the frame whatever registers it gets.
pub(crate) fn uses_stack(inst: &Inst) -> bool {
    let in_frame = matches!(inst.rm, Rm::Memory(Address { base: Base::Locals | Base::Incoming | Base::Outgoing, .. }));
    in_frame || matches!(inst.rm, Rm::Fixed(crate::isa::RSP)) || inst.may_call()
}

/// The blocks that `next` leads to from `start`, which are among them.
fn closure<I: Iterator<Item = usize>>(
    count: usize,
    start: impl Iterator<Item = usize>,
    next: impl Fn(usize) -> I,
) -> Vec<bool> {
    let (mut seen, mut work) = (vec![false; count], start.collect::<Vec<_>>());
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut seen[block], true) {
            work.extend(next(block));
        }
    }
    seen
}
