//! Replaces a frequent jump by a copy of the short run of code that it leads to.
//!
//! That saves a taken branch, and gives each opcode of an interpreter a dispatch of its own, which is predicted better.

use super::{Chunk, Exit};
use crate::compile::Context;

/// The most bytes that are copied, by how they end: in a return, a jump through a table, or any other jump.
const MAX_RETURN: usize = 24;
const MAX_DISPATCH: usize = 80;
const MAX_OTHER: usize = 24;
/// How often in one call a jump must be taken, if it leads to a return and if it leads to another jump.
const COMMON_EXIT: f64 = 0.2;
const COMMON_JUMP: f64 = 1.0;
/// About what a conditional branch takes.
const BRANCH_BYTES: usize = 4;

/// Returns `order` with the copies in it. Some chunks may no longer be reached.
pub(super) fn copy_tails(chunks: &mut Vec<Chunk>, order: &[usize], cx: Context) -> Vec<usize> {
    // A table keeps its targets reachable by itself.
    chunks.iter_mut().filter(|chunk| chunk.exit == Exit::Table).for_each(|chunk| chunk.successors = Default::default());
    let mut positions = vec![0; chunks.len()];
    order.iter().enumerate().for_each(|(position, &chunk)| positions[chunk] = position);
    let mut longer = Vec::with_capacity(order.len());
    for (position, &from) in order.iter().enumerate() {
        longer.push(from);
        let (to, frequency) =
            match (chunks[from].exit, &chunks[from].successors[..]) {
                (Exit::Jump, &[only]) => only,
                // A fallback lies out of the way, and would otherwise end with a jump back.
                (Exit::Branch(_), &[first, second]) if chunks[from].is_fallback => {
                    if chunks[first.0].exit == Exit::Leave { first } else { second }
                }
                _ => continue,
            };
        if chunks[from].successors.iter().any(|edge| positions[edge.0] == position + 1) {
            continue;
        }
        let Some(tail) = tail(chunks, &order[positions[to]..], from, cx) else { continue };
        let (mut last, share) =
            (from, if frequency < chunks[to].frequency { frequency / chunks[to].frequency } else { 1.0 });
        for &original in tail {
            let (mut copy, index) = (Chunk { is_cold: chunks[from].is_cold, ..chunks[original].clone() }, chunks.len());
            copy.scale(share);
            chunks[original].scale(1.0 - share);
            chunks[last].successors.iter_mut().filter(|edge| edge.0 == original).for_each(|edge| edge.0 = index);
            chunks.push(copy);
            longer.push(index);
            last = index;
        }
    }
    longer
}

/// The first of `run`, up to where control usually stops falling through, if they are worth a copy after `from`.
fn tail<'r>(chunks: &[Chunk], run: &'r [usize], from: usize, cx: Context) -> Option<&'r [usize]> {
    let (frequency, pays) = (chunks[from].frequency, cx.prefers_speed() && !chunks[from].is_cold);
    let mut bytes = 0;
    for (position, &index) in run.iter().enumerate().take_while(|&(_, &index)| index != from) {
        let chunk = &chunks[index];
        bytes += chunk.bytes.len() + if matches!(chunk.exit, Exit::Branch(_)) { BRANCH_BYTES } else { 0 };
        let falls = |edge: &(usize, f64)| run.get(position + 1) == Some(&edge.0) && 2.0 * edge.1 >= chunk.frequency;
        let limit = match chunk.exit {
            Exit::Leave if pays && (frequency >= COMMON_EXIT || chunks[from].is_fallback) => MAX_RETURN,
            Exit::Leave => 2,
            _ if !pays || bytes > MAX_DISPATCH || position > MAX_DISPATCH => return None,
            Exit::Table => MAX_DISPATCH,
            _ if chunk.successors.iter().any(falls) => continue,
            _ if frequency >= COMMON_JUMP => MAX_OTHER,
            _ => return None,
        };
        return (bytes <= limit).then_some(&run[..=position]);
    }
    None
}

impl Chunk {
    fn scale(&mut self, factor: f64) {
        self.frequency *= factor;
        self.successors.iter_mut().for_each(|edge| edge.1 *= factor);
    }
}
