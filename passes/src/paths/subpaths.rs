//! Larus's hot subpaths: the runs of consecutive paths in which a program spends its time.
//!
//! They are counted on the grammar, without expanding it. Each occurrence lies across the items of exactly one rule.

use hopt_ir::profile::{Grammar, Item};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// Consecutive words of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subpath {
    /// The words.
    pub words: Vec<u64>,
    /// How often they occur, counting occurrences that overlap.
    pub count: u64,
    /// The cost of one occurrence.
    pub cost: u64,
}

impl Subpath {
    /// The cost of all occurrences.
    pub fn weight(&self) -> u64 {
        self.count.saturating_mul(self.cost)
    }
}

/// How often each word occurs in `traces`.
pub fn word_counts(traces: &[Grammar]) -> BTreeMap<u64, u64> {
    let mut counts = BTreeMap::<u64, u64>::new();
    for trace in traces {
        for (rule, times) in trace.rules().iter().zip(expansions(trace)) {
            for item in rule {
                if let Item::Word(word) = *item {
                    add(counts.entry(word).or_default(), times);
                }
            }
        }
    }
    counts
}

/// The subpaths of these `lengths` that weigh at least `min_weight`, heaviest first. They are minimal: none starts
/// with another. A length below two counts as two.
pub fn hot_subpaths(
    traces: &[Grammar],
    lengths: RangeInclusive<usize>,
    min_weight: u64,
    cost: impl Fn(u64) -> u64,
) -> Vec<Subpath> {
    let words = word_counts(traces);
    let dearest = words.keys().map(|&word| cost(word)).max().unwrap_or(0);
    // Those that are not hot, but often enough there to become so if they grow.
    let mut stems: FxHashSet<Vec<u64>> = words.into_keys().map(|word| vec![word]).collect();
    let mut hot = Vec::new();
    for length in 2..=*lengths.end() {
        let mut counts = FxHashMap::<Vec<u64>, u64>::default();
        for trace in traces {
            for_each_window(trace, length, |window, times| match counts.get_mut(window) {
                Some(count) => add(count, times),
                None if stems.contains(&window[..length - 1]) => drop(counts.insert(window.to_vec(), times)),
                None => {}
            });
        }
        stems.clear();
        for (words, count) in counts {
            let subpath =
                Subpath { count, cost: words.iter().map(|&word| cost(word)).fold(0, u64::saturating_add), words };
            let most_added = count.saturating_mul(dearest).saturating_mul((lengths.end() - length) as u64);
            if lengths.contains(&length) && subpath.weight() >= min_weight {
                hot.push(subpath);
            } else if subpath.weight().saturating_add(most_added) >= min_weight {
                stems.insert(subpath.words);
            }
        }
        if stems.is_empty() {
            break;
        }
    }
    hot.sort_by(|first, second| second.weight().cmp(&first.weight()).then_with(|| first.words.cmp(&second.words)));
    hot
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// How often each rule is expanded in the whole sequence.
fn expansions(trace: &Grammar) -> Vec<u64> {
    let mut times = vec![0; trace.rules().len()];
    times.iter_mut().next_back().into_iter().for_each(|whole| *whole = 1);
    for (number, rule) in trace.rules().iter().enumerate().rev() {
        for item in rule {
            if let Item::Rule(used) = *item {
                let more = times[number];
                add(&mut times[used as usize], more);
            }
        }
    }
    times
}

/// Visits all runs of `length` words, which is two or more, each with a number of its occurrences.
fn for_each_window(trace: &Grammar, length: usize, mut visit: impl FnMut(&[u64], u64)) {
    let margin = length - 1;
    // The first and the last words of each rule: as many as a window that leaves it can hold.
    let mut ends: Vec<[Vec<u64>; 2]> = Vec::with_capacity(trace.rules().len());
    for (rule, times) in trace.rules().iter().zip(expansions(trace)) {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for item in rule {
            let [head, tail] = match item {
                Item::Word(word) => [std::slice::from_ref(word); 2],
                Item::Rule(used) => ends[*used as usize].each_ref().map(Vec::as_slice),
            };
            first.extend(head.iter().take(margin - first.len()));
            last.extend(head);
            last.windows(length).for_each(|window| visit(window, times));
            last.truncate(last.len() - head.len());
            last.extend(tail);
            last.drain(..last.len().saturating_sub(margin));
        }
        ends.push([first, last]);
    }
}
