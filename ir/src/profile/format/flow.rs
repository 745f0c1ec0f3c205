//! The counts of the edges that have no counter.

use crate::profile::FunctionProfile;

/// What is known so far of the edges at one block.
#[derive(Clone, Copy, Default)]
struct Balance {
    /// What came in, less what went out.
    surplus: i128,
    unknown: usize,
    /// The exclusive or of the numbers of the unknown edges: with one left, its number.
    last: usize,
}

/// Fills in the derived edges, from the rule that a block that is not open is left as often as it is entered.
///
/// Returns false if they do not form a forest rooted in the open blocks. Counters that threads raced
/// for may imply a negative count, which becomes zero.
pub(super) fn derive_counts(function: &mut FunctionProfile) -> bool {
    let is_open: Vec<bool> = function.blocks.iter().map(|block| block.is_open).collect();
    let mut balances = vec![Balance::default(); is_open.len()];
    balances[0].surplus = function.entries.into();
    let blocks = function.blocks.iter_mut().enumerate();
    let mut edges: Vec<_> =
        blocks.flat_map(|(source, block)| block.edges.iter_mut().map(move |edge| (source, edge))).collect();
    for (number, (source, edge)) in edges.iter().enumerate() {
        for (block, sign) in [(*source, -1), (edge.target as usize, 1)] {
            let balance = &mut balances[block];
            if edge.is_derived {
                balance.unknown += 1;
                balance.last ^= number;
            } else {
                balance.surplus += sign * i128::from(edge.count);
            }
        }
    }
    let mut pending: Vec<usize> = (0..is_open.len()).collect();
    while let Some(block) = pending.pop() {
        let Balance { surplus, unknown: 1, last } = balances[block] else { continue };
        if is_open[block] {
            continue;
        }
        let (source, edge) = &mut edges[last];
        let (count, other) = if *source == block { (surplus, edge.target as usize) } else { (-surplus, *source) };
        edge.count = count.clamp(0, u64::MAX.into()) as u64;
        edge.is_derived = false;
        balances[block].unknown = 0;
        balances[other].surplus += surplus;
        balances[other].unknown -= 1;
        balances[other].last ^= last;
        pending.push(other);
    }
    edges.iter().all(|(_, edge)| !edge.is_derived)
}
