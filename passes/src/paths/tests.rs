use super::{Sequitur, hot_subpaths, word_counts};
use hopt_ir::profile::{Grammar, Item};
use proptest::prelude::*;
use std::collections::BTreeMap;

fn compress(words: impl IntoIterator<Item = u64>) -> Grammar {
    let mut sequitur = Sequitur::default();
    words.into_iter().for_each(|word| sequitur.push(word));
    sequitur.grammar()
}

/// Phrases that repeat, as the iterations of loops do.
fn sequences() -> impl Strategy<Value = Vec<u64>> {
    let phrase = (prop::collection::vec(0..3u64, 1..6), 1..7usize).prop_map(|(words, times)| words.repeat(times));
    prop::collection::vec(phrase, 0..20).prop_map(|phrases| phrases.concat())
}

#[test]
fn a_repetition_becomes_a_rule() {
    let [a, b, c, d] = [0, 1, 2, 3].map(Item::Word);
    let (inner, outer) = (Item::Rule(0), Item::Rule(1));
    let grammar = compress([0, 1, 2, 3, 1, 2, 0, 1, 2, 3, 1, 2]);
    assert_eq!(grammar.rules(), [vec![b, c], vec![a, inner, d, inner], vec![outer, outer]]);
}

#[test]
fn a_long_loop_takes_logarithmic_room() {
    let grammar = compress([1, 2, 2].into_iter().cycle().take(3 << 12));
    assert!(grammar.rules().iter().map(Vec::len).sum::<usize>() < 40, "{grammar:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_grammar_is_exact_and_keeps_its_invariants(words in sequences()) {
        let grammar = compress(words.iter().copied());
        prop_assert_eq!(grammar.expand().collect::<Vec<_>>(), words);
        let (rules, mut pairs) = (grammar.rules(), std::collections::HashMap::new());
        for (number, rule) in rules.iter().enumerate() {
            let uses = rules.iter().flatten().filter(|&&item| item == Item::Rule(number as u32)).count();
            prop_assert!(uses >= 2 || number + 1 == rules.len(), "{:?}", grammar);
            for (position, pair) in rule.windows(2).enumerate() {
                let first = *pairs.entry(pair).or_insert((number, position));
                prop_assert!(first.0 == number && position - first.1 <= 1, "{:?}", grammar);
            }
        }
    }

    #[test]
    fn subpaths_are_those_of_the_expanded_trace(words in sequences(), shortest in 2..4usize, min_weight in 1..200u64) {
        let (traces, cost) = ([compress(words.iter().copied())], |word| word + 1);
        let mut expected = BTreeMap::<Vec<u64>, u64>::new();
        for length in shortest..=6 {
            let mut counts = BTreeMap::<&[u64], u64>::new();
            words.windows(length).for_each(|window| *counts.entry(window).or_default() += 1);
            for (window, count) in counts {
                let is_hot = count * window.iter().copied().map(cost).sum::<u64>() >= min_weight;
                if is_hot && !expected.keys().any(|hot| window.starts_with(hot)) {
                    expected.insert(window.to_vec(), count);
                }
            }
        }
        let found = hot_subpaths(&traces, shortest..=6, min_weight, cost);
        prop_assert_eq!(found.into_iter().map(|hot| (hot.words, hot.count)).collect::<BTreeMap<_, _>>(), expected);
        prop_assert_eq!(word_counts(&traces).values().sum::<u64>(), words.len() as u64);
    }
}
