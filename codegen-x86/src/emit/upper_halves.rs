//! Where the upper halves of the 256-bit registers matter.
//!
//! The allocator does not say what a move carries, so only blocks with a live 256-bit value move whole registers.
//! SSE code runs slowly while an upper half is in use, so they are cleared before control leaves the function.

use crate::mir::{Body, Kind};
use regalloc2::{OperandKind, VReg};

pub(super) struct UpperHalves {
    /// Whether a 256-bit value is live anywhere in each block.
    pub(super) live: Vec<bool>,
    /// Whether an upper half may be in use at the start of each block.
    pub(super) dirty: Vec<bool>,
}

impl UpperHalves {
    pub(super) fn new(body: &Body) -> Self {
        let blocks = body.blocks.len();
        let (mut live, mut dirty) = (vec![false; blocks], vec![false; blocks]);
        if body.vector_bytes < 32 {
            return Self { live, dirty };
        }
        let is_wide = |register: &VReg| body.register_bytes[register.vreg()] == 32;
        let (mut homes, mut uses) = (vec![0; body.register_bytes.len()], Vec::new());
        for (block, data) in body.blocks.iter().enumerate() {
            let registers = |kind| body.insts_of(block).iter().flat_map(move |inst| inst.registers(kind));
            for register in registers(OperandKind::Def).chain(data.params.iter().copied()).filter(is_wide) {
                (homes[register.vreg()], live[block]) = (block, true);
            }
            let used = registers(OperandKind::Use).chain(data.args.iter().copied());
            uses.extend(used.filter(is_wide).map(|register| (register.vreg(), block)));
        }
        // A value is live on every path back from a use to its definition.
        uses.sort_unstable();
        let (mut last_seen, mut work) = (vec![usize::MAX; blocks], Vec::new());
        for (register, block) in uses {
            work.push(block);
            while let Some(block) = work.pop() {
                live[block] = true;
                if std::mem::replace(&mut last_seen[block], register) != register && block != homes[register] {
                    work.extend(body.blocks[block].predecessors.iter().map(|before| before.index()));
                }
            }
        }
        work.extend((0..blocks).filter(|&block| live[block]));
        while let Some(block) = work.pop() {
            for next in body.blocks[block].successors.iter().map(|next| next.index()) {
                let clears = || body.insts_of(next).iter().any(|inst| matches!(inst.kind, Kind::Call(_)));
                if !std::mem::replace(&mut dirty[next], true) && !clears() {
                    work.push(next);
                }
            }
        }
        Self { live, dirty }
    }
}
