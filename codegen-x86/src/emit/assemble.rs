//! Joins the chunks with the shortest branches that reach, and aligns the hot loops.

use super::frame::Frame;
use super::{Chunk, Exit, Mark};
use crate::code::{CodeRelocation, JumpTable, Label, MachineCode, Part, Referent, RelocationKind, UnwindStep};
use crate::compile::Context;
use crate::isa::{Cond, pad_with_nops};
use dynasmrt::{DynasmApi, SimpleAssembler};
use hopt_ir::Function;
use smallvec::SmallVec;

pub(super) const SHORT_BRANCH: u8 = 0x70;
const NEAR_BRANCH: [u8; 2] = [0x0f, 0x80];
const SHORT_JUMP: u8 = 0xeb;
pub(super) const NEAR_JUMP: u8 = 0xe9;

/// What the processor fetches at once. A loop within one line takes one fetch for each iteration.
const LINE: usize = 64;
const LOOP_ALIGN: usize = 16;
/// The jumps back for each time that the padding runs, and the padding that is worth it from there on.
const PADDINGS: [(f64, usize); 3] = [(8.0, LINE), (2.5, LINE / 2), (1.5, LOOP_ALIGN)];
/// The jumps back in one call from which a loop counts as hot.
const HOT: f64 = 2.0;
/// After this many rounds of growing branches, all are made long.
const MAX_ROUNDS: usize = 12;

#[derive(Clone, Copy)]
struct Branch {
    cond: Option<Cond>,
    /// A position in the order.
    target: usize,
    is_short: bool,
}

impl Branch {
    fn len(self) -> usize {
        if self.is_short { 2 } else { 5 + usize::from(self.cond.is_some()) }
    }
}

/// A chunk in its place.
struct Placed<'a> {
    chunk: &'a Chunk,
    branches: SmallVec<[Branch; 2]>,
    /// If it starts a hot loop: the position of the loop's last chunk, and the most padding that pays.
    loop_end: Option<(usize, usize)>,
    part: usize,
    offset: usize,
}

impl Placed<'_> {
    fn label(&self) -> Label {
        Label { part: self.part, offset: self.offset as u32 }
    }

    fn len(&self) -> usize {
        self.chunk.bytes.len() + self.branches.iter().map(|branch| branch.len()).sum::<usize>()
    }
}

/// The chunks of `order` from the position `cold` on become a part of their own.
pub(super) fn assemble(
    func: &Function,
    chunks: &[Chunk],
    (order, cold): (&[usize], usize),
    tables: &[JumpTable<usize>],
    frame: &Frame,
    cx: Context,
) -> MachineCode {
    let mut positions = vec![usize::MAX; chunks.len()];
    order.iter().enumerate().for_each(|(position, &chunk)| positions[chunk] = position);
    let place = |(position, &chunk): (usize, &usize)| {
        let (chunk, part) = (&chunks[chunk], usize::from(position >= cold));
        let mut branches = branches(chunk, if position + 1 == cold { usize::MAX } else { position + 1 }, &positions);
        branches.iter_mut().for_each(|branch| branch.is_short = usize::from(branch.target >= cold) == part);
        Placed { chunk, branches, loop_end: None, part, offset: 0 }
    };
    let mut placed: Vec<Placed> = order.iter().enumerate().map(place).collect();
    if cx.prefers_speed() {
        find_hot_loops(&mut placed[..cold], &positions);
    }
    let align = relax(&mut placed).max(if cx.prefers_size { 1 } else { LOOP_ALIGN });
    let parts = [(&placed[..cold], align), (&placed[cold..], 1)].into_iter().filter(|part| !part.0.is_empty());
    MachineCode {
        parts: parts
            .map(|(own, align)| Part { align: align as u32, ..write_part(func, own, &placed, frame) })
            .collect(),
        jump_tables: tables.iter().map(|table| table.map(|chunk| placed[positions[chunk]].label())).collect(),
        ..MachineCode::default()
    }
}

fn write_part(func: &Function, placed: &[Placed], all: &[Placed], frame: &Frame) -> Part {
    let mut code = Part::default();
    let mut out = SimpleAssembler::new();
    let mut framed = false;
    if placed.windows(2).any(|pair| pair[0].chunk.framed[1] && !pair[1].chunk.framed[0]) && !frame.is_empty() {
        code.unwind.push((0, UnwindStep::Remember));
    }
    for item in placed {
        let padding = item.offset - out.offset().0;
        pad_with_nops(&mut out, padding);
        let start = item.offset as u32;
        match (framed, item.chunk.framed[0]) {
            _ if frame.is_empty() => {}
            (false, true) => code.unwind.extend(frame.description().map(|step| (start, step))),
            (true, false) => code.unwind.extend([(start, UnwindStep::Restore), (start, UnwindStep::Remember)]),
            _ => {}
        }
        framed = item.chunk.framed[1];
        item.chunk.marks.iter().for_each(|(offset, mark)| record(&mut code, func, start + offset, mark));
        out.extend(&item.chunk.bytes);
        for &branch in &item.branches {
            let target = &all[branch.target];
            if target.part == item.part {
                write_branch(&mut out, branch, target.offset);
                continue;
            }
            let end = out.offset().0 + branch.len();
            write_branch(&mut out, branch, end);
            let (kind, referent) = (RelocationKind::Relative, Referent::Code(target.label()));
            code.relocations.push(CodeRelocation { offset: end as u32 - 4, kind, referent, addend: -4 });
        }
    }
    code.bytes = out.finalize();
    let end = code.bytes.len() as u32;
    code.unwind.retain(|step| step.0 < end);
    code
}

fn record(code: &mut Part, func: &Function, offset: u32, mark: &Mark) {
    match mark {
        Mark::Relocation(relocation) => code.relocations.push(CodeRelocation { offset, ..relocation.clone() }),
        Mark::Unwind(step) => code.unwind.push((offset, *step)),
        Mark::Line(loc) => {
            code.lines.pop_if(|line| line.0 == offset);
            let position =
                func.position(*loc).filter(|position| code.lines.last().is_none_or(|line| line.1 != *position));
            code.lines.extend(position.map(|position| (offset, position)));
        }
    }
}

/// The branches that end `chunk`, if the chunk at position `next` follows it.
fn branches(chunk: &Chunk, next: usize, positions: &[usize]) -> SmallVec<[Branch; 2]> {
    let target = |edge: usize| positions[chunk.successors[edge].0];
    let mut branches = SmallVec::new();
    let last = match chunk.exit {
        Exit::Table | Exit::Leave => return branches,
        Exit::Jump => target(0),
        Exit::Branch(cond) => {
            let inverts = match cond.alternatives() {
                (_, negated) if cond.is_compound() => negated,
                _ => target(0) == next || target(1) != next && chunk.successors[1].1 > chunk.successors[0].1,
            };
            let (cond, taken, other) =
                if inverts { (cond.inverse(), target(1), target(0)) } else { (cond, target(0), target(1)) };
            branches.extend(cond.alternatives().0.map(|cond| Branch {
                cond: Some(cond),
                target: taken,
                is_short: true,
            }));
            other
        }
    };
    branches.extend((last != next).then_some(Branch { cond: None, target: last, is_short: true }));
    branches
}

/// Marks the targets of frequent backward branches, for loops without calls or inner loops.
fn find_hot_loops(placed: &mut [Placed], positions: &[usize]) {
    // The last position so far that an enclosing loop would not be worth aligning for.
    let mut barrier = None;
    for position in 0..placed.len() {
        let chunk = placed[position].chunk;
        if chunk.has_call {
            barrier = Some(position);
        }
        for &(target, frequency) in chunk.successors.iter().filter(|_| chunk.exit != Exit::Table) {
            let start = positions[target];
            if start > position || start == 0 || frequency < HOT && !chunk.is_fallback || barrier >= Some(start) {
                continue;
            }
            let before = placed[start - 1].chunk.successors.iter();
            let falling: f64 = before.filter(|edge| edge.0 == target).map(|edge| edge.1).sum();
            let paying = PADDINGS.into_iter().find(|padding| chunk.is_fallback || frequency >= padding.0 * falling);
            if let Some((_, limit)) = paying {
                placed[start].loop_end = Some((position, limit));
                barrier = Some(position);
            }
        }
    }
}

/// Gives each chunk its offset, lengthening branches until all reach. Returns the alignment that the offsets assume.
fn relax(placed: &mut [Placed]) -> usize {
    for round in 0.. {
        let mut offset = 0;
        for position in 0..placed.len() {
            if position > 0 && placed[position].part != placed[position - 1].part {
                offset = 0;
            }
            if let Some((last, limit)) = placed[position].loop_end {
                offset += padding(offset, placed[position..=last].iter().map(Placed::len).sum(), limit);
            }
            placed[position].offset = offset;
            offset += placed[position].len();
        }
        let mut grew = false;
        for position in 0..placed.len() {
            let mut end = placed[position].offset + placed[position].chunk.bytes.len();
            for index in 0..placed[position].branches.len() {
                let branch = placed[position].branches[index];
                end += branch.len();
                let reaches = i8::try_from(placed[branch.target].offset as i64 - end as i64).is_ok();
                if branch.is_short && (!reaches || round == MAX_ROUNDS) {
                    (placed[position].branches[index].is_short, grew) = (false, true);
                }
            }
        }
        if !grew {
            break;
        }
    }
    if placed.iter().any(|item| item.loop_end.is_some()) { LINE } else { 1 }
}

/// The padding, less than `limit`, that makes a loop of `bytes` at `offset` span no more lines than it must.
fn padding(offset: usize, bytes: usize, limit: usize) -> usize {
    let is_tight = |start: usize| (start % LINE + bytes).div_ceil(LINE) == bytes.div_ceil(LINE);
    let to_line = offset.next_multiple_of(LINE) - offset;
    if is_tight(offset) || to_line >= limit || bytes > 4 * LINE { 0 } else { to_line }
}

fn write_branch(out: &mut SimpleAssembler, branch: Branch, target: usize) {
    let distance = target as i64 - (out.offset().0 + branch.len()) as i64;
    match (branch.cond, branch.is_short) {
        (Some(cond), true) => out.push(SHORT_BRANCH | cond.code()),
        (Some(cond), false) => out.extend([NEAR_BRANCH[0], NEAR_BRANCH[1] | cond.code()]),
        (None, true) => out.push(SHORT_JUMP),
        (None, false) => out.push(NEAR_JUMP),
    }
    if branch.is_short { out.push_i8(distance as i8) } else { out.push_i32(distance as i32) }
}
