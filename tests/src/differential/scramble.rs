//! Profiles that have nothing to do with the program. A profile decides profit, never legality.

use crate::generator::Dice;
use hopt_ir::profile::{BranchPaths, Bucket, Histogram, Residues, Sections, ValueProfile};
use hopt_ir::{Function, Module, Name, Opcode};
use std::sync::Arc;

pub(super) fn scramble(module: &mut Module, dice: &mut Dice) {
    let names: Vec<Name> = module.symbols.iter().map(|symbol| symbol.name().clone()).chain(["absent".into()]).collect();
    for func in module.functions.values_mut() {
        // Mostly hot, so that transforms think the loops worth their while.
        func.set_entry_count(dice.percent(90).then(|| if dice.percent(80) { 100_000 } else { count(dice) }));
        scramble_operations(func, &names, dice);
        for block in func.all_blocks() {
            let owner = func.region_owner(func.region_of(block)).filter(|&op| func.opcode(op) != Opcode::If);
            let heads_region = owner.is_some_and(|op| func.region_entry(func.regions(op)[0]) == block);
            // On a block that heads no loop, a histogram must do no harm either.
            if (heads_region || func.predecessors(block).len() > 1) && dice.percent(85) {
                func.loop_attrs_mut(block).trips = histogram(dice);
            }
        }
    }
}

fn scramble_operations(func: &mut Function, names: &[Name], dice: &mut Dice) {
    for op in func.all_ops() {
        if func.edges_of(op).len() > 1 && dice.percent(90) {
            func.edges_of(op).for_each(|edge| func.set_weight(edge, Some(count(dice))));
            let mut edges = vec![Vec::new(); func.edges_of(op).len()];
            for label in 0..4 {
                let edge = dice.below(edges.len());
                edges[edge].extend(dice.percent(90).then(|| (label, count(dice))));
            }
            func.set_branch_paths(op, Some(Arc::new(BranchPaths::new(func.name().clone(), edges))));
        }
        if func.opcode(op) == Opcode::Call {
            let targets = (0..3).map(|_| (names[dice.below(names.len())].clone(), count(dice))).collect();
            func.set_value_profile(op, Some(Arc::new(ValueProfile::of_targets(targets, count(dice)))));
        }
        let usual = match (func.accessed(op), func.opcode(op)) {
            (Some((_, ty)), _) => ty.bytes() as i64,
            (_, Opcode::Branch) => 1,
            (_, Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem) => dice.pick(&[-1, 1, 2, 3, 4]),
            (_, Opcode::MemCpy | Opcode::MemMove | Opcode::MemSet) => dice.pick(&[0, 4, 8, 24]),
            _ => continue,
        };
        if dice.percent(60) {
            let values =
                [if dice.percent(75) { usual } else { dice.integer(64) as i64 }, dice.pick(&[0, -usual, 2 * usual])];
            let common = [(values[0], dice.pick(&[1000, 1000, 990, 500, 1])), (values[1], dice.pick(&[1, 10, 500]))];
            let common = common[..if values[0] == values[1] { 1 } else { 2 }].to_vec();
            func.set_value_profile(op, Some(Arc::new(ValueProfile::new(common, dice.pick(&[1000, 1000, 1000, 0, 7])))));
        }
    }
}

fn count(dice: &mut Dice) -> u64 {
    dice.weighted(&[(3, 0), (3, 1), (6, 10), (8, 1000), (6, 90_000), (3, 1 << 40), (1, u64::MAX)])
}

fn histogram(dice: &mut Dice) -> Option<Histogram> {
    let trips = |dice: &mut Dice| {
        let most = dice.pick(&[3, 3, 8, 8, 20, 70, 5000]);
        dice.between(0, most) as u64
    };
    match dice.below(10) {
        0..=2 => Some(Histogram::constant(trips(dice), 100_000)),
        3..=6 => {
            let peaks: Vec<u64> = (0..dice.between(2, 4)).map(|_| trips(dice)).collect();
            let samples: Vec<u64> =
                (0..200).map(|_| if dice.percent(96) { dice.pick(&peaks) } else { trips(dice) }).collect();
            Some(Histogram::from_samples(Sections::default(), samples))
        }
        // Ranges and residues that contradict each other.
        _ => {
            let (mut buckets, mut low) = (Vec::new(), 0);
            for remaining in (0..dice.between(0, 4)).rev() {
                low += dice.pick(&[0, 0, 1, 2, 14, 1 << 33]);
                let high = if remaining == 0 && dice.percent(30) { u64::MAX } else { low + dice.pick(&[0, 0, 1, 15]) };
                buckets.push(Bucket { low, high, entries: count(dice), exact: dice.percent(70) });
                low = high.wrapping_add(1);
            }
            let entries = (0..dice.pick(&[1, 2, 3, 4, 8, 32])).map(|_| count(dice)).collect();
            Histogram::new(buckets, dice.percent(70).then_some(Residues { entries, exact: true }))
        }
    }
}
