//! From allocated instructions to bytes: the frame, each block's code, the layout, and the branches between blocks.

mod assemble;
mod block;
mod frame;
mod layout;
mod tails;
mod upper_halves;

use crate::allocate::Allocation;
use crate::code::{CodeRelocation, MachineCode, UnwindStep};
use crate::compile::Context;
use crate::isa::Cond;
use crate::mir::Body;
use hopt_ir::{Function, Loc};
use smallvec::SmallVec;

/// Straight-line code that does not know its place yet. The first ones stand for the blocks of the same number.
#[derive(Clone, Debug)]
struct Chunk {
    /// Everything but the branches of `exit`.
    bytes: Vec<u8>,
    /// In order of offset.
    marks: Vec<(u32, Mark)>,
    exit: Exit,
    /// The chunks that can come next, and how often each does in one call.
    successors: SmallVec<[(usize, f64); 2]>,
    frequency: f64,
    is_cold: bool,
    is_rare: bool,
    is_fallback: bool,
    has_call: bool,
    /// Whether the frame has been set up, at its start and at its end.
    framed: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Exit {
    Jump,
    /// To the first successor if the condition holds, else to the second.
    Branch(Cond),
    /// The bytes end in a jump through a table.
    Table,
    /// The bytes end in a return, or control never reaches their end.
    Leave,
}

/// Something that holds at one offset in a chunk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Mark {
    Relocation(CodeRelocation),
    Unwind(UnwindStep),
    Line(Loc),
}

pub(crate) fn emit(
    func: &Function,
    mut body: Body,
    allocation: &Allocation,
    cx: Context,
) -> Result<MachineCode, String> {
    let frame = frame::Frame::new(&body, allocation, cx)?;
    let mut chunks = block::encode_blocks(&body, allocation, &frame, cx);
    let mut tables: Vec<_> = body.jump_tables.iter().map(|table| table.map(|target| target.index())).collect();
    let order = layout::arrange(&mut chunks, &mut tables, cx);
    let cold = layout::cold_part(&chunks, &order, cx);
    let code = assemble::assemble(func, &chunks, (&order, cold), &tables, &frame, cx);
    let in_one_call: f64 = body.blocks.iter().map(|data| data.frequency * data.insts.len() as f64).sum();
    Ok(MachineCode {
        constants: std::mem::take(&mut body.constants),
        constant_align: body.constant_align,
        heat: in_one_call * func.entry_count().unwrap_or(0) as f64,
        ..code
    })
}
