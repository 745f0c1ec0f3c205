//! Where the upper halves of the 256-bit registers matter.
//!
//! The allocator does not say what a move carries, so only blocks with a live 256-bit value move whole registers.
//! SSE code runs slowly while an upper half is in use, so they are cleared before control leaves the function.

use crate::mir::{Body, Inst, Kind};
use regalloc2::{OperandKind, VReg};

pub(super) struct UpperHalves {
    /// Whether a 256-bit value is live anywhere in each block.
    pub(super) live: Vec<bool>,
    /// Whether an upper half may be in use at the start of each block.
    pub(super) dirty: Vec<bool>,
    /// Whether each block starts by clearing them, and whether it ends so.
    pub(super) clears: Vec<[bool; 2]>,
}

impl UpperHalves {
    pub(super) fn new(body: &Body) -> Self {
        let blocks = body.blocks.len();
        let (mut live, dirty, clears) = (vec![false; blocks], vec![false; blocks], vec![[false; 2]; blocks]);
        if body.vector_bytes < 32 {
            return Self { live, dirty, clears };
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
        // The block on a vector loop's back edge is no place to clear them, though nothing wide may pass through it.
        for (block, data) in body.blocks.iter().enumerate() {
            if let ([before], [after]) = (&data.predecessors[..], &data.successors[..]) {
                let has_call = || body.insts_of(block).iter().any(|inst| matches!(inst.kind, Kind::Call(_)));
                live[block] |= before == after && live[before.index()] && !has_call();
            }
        }
        let mut this = Self { live, dirty, clears };
        this.spread(body);
        this.clear_early(body);
        this
    }

    /// An upper half is in use from a block with a 256-bit value up to the next call.
    fn spread(&mut self, body: &Body) {
        let mut work: Vec<usize> = (0..body.blocks.len()).filter(|&block| self.live[block]).collect();
        while let Some(block) = work.pop() {
            for next in body.blocks[block].successors.iter().map(|next| next.index()) {
                let clears = || body.insts_of(next).iter().any(|inst| matches!(inst.kind, Kind::Call(_)));
                if !std::mem::replace(&mut self.dirty[next], true) && !clears() {
                    work.push(next);
                }
            }
        }
    }

    /// Clears the upper halves where the 256-bit values end, if that is rarer than the calls and returns that follow.
    fn clear_early(&mut self, body: &Body) {
        let (blocks, live) = (&body.blocks, &self.live);
        let leaves = |block: usize| {
            let is_exit = |inst: &Inst| matches!(inst.kind, Kind::Call(_) | Kind::TailCall(_) | Kind::Return);
            !live[block] && body.insts_of(block).iter().any(is_exit)
        };
        let follows = |block: usize| blocks[block].predecessors.iter().any(|earlier| live[earlier.index()]);
        // No edge is critical, so each way out is the end of a block that jumps or the start of one with one way in.
        let jumps_out = |block: usize| {
            matches!(blocks[block].successors[..], [next] if !live[next.index()] && blocks[next.index()].predecessors.len() > 1)
                && body.insts_of(block).last().is_some_and(|inst| inst.kind == Kind::Jump)
        };
        let is_entered = |block: usize| !live[block] && blocks[block].predecessors.len() == 1 && follows(block);
        let cost = |wanted: &dyn Fn(usize) -> bool| -> f64 {
            (0..blocks.len()).filter(|&block| wanted(block)).map(|block| blocks[block].frequency).sum()
        };
        let early = cost(&|block| live[block] && jumps_out(block) || is_entered(block));
        if 2.0 * early < cost(&|block| self.dirty[block] && leaves(block)) {
            for (block, &is_live) in live.iter().enumerate() {
                self.clears[block] = [is_entered(block), is_live && jumps_out(block)];
                self.dirty[block] = is_live && follows(block);
            }
        }
    }
}
