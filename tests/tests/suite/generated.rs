//! Generated programs through random pipelines, and the cases that they have found.

use hopt_tests::differential::{Case, Engines, Search, Tally};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

const RANDOM_SEEDS: u64 = 1000;
/// Every pass gets a batch of pipelines of its own. One that fires less often than this gets more, up to `FOCUSED_SEEDS`.
const FIRINGS: u64 = 10;
const FOCUSED_SEEDS: u64 = 1000;
const BATCH: u64 = 25;

fn check(search: &Search, seeds: Range<u64>, tally: &mut Tally) {
    let outcomes = Mutex::new(BTreeMap::new());
    Search::for_each_seed(seeds, |seed| {
        let outcome = search.try_seed(seed);
        outcomes.lock().unwrap().insert(seed, outcome);
    });
    for (seed, outcome) in outcomes.into_inner().unwrap() {
        match outcome {
            Ok(counted) => tally.add(counted),
            Err(finding) => {
                let finding = search.shrink(seed, finding);
                panic!("seed {seed} of {search:?} fails {}\n{}", finding.failure, finding.case);
            }
        }
    }
}

#[test]
fn generated_programs_agree_and_every_transform_fires() {
    let mut tally = Tally::default();
    for start in (0..RANDOM_SEEDS).step_by(BATCH as usize) {
        check(&Search::default(), start..start + BATCH, &mut tally);
    }
    for start in (RANDOM_SEEDS..RANDOM_SEEDS + FOCUSED_SEEDS).step_by(BATCH as usize) {
        for pass in tally.fired_less_than(if start == RANDOM_SEEDS { u64::MAX } else { FIRINGS }) {
            check(&Search { focus: Some(pass.into()), ..Search::default() }, start..start + BATCH, &mut tally);
        }
    }
    println!("{tally}");
    let idle = tally.fired_less_than(1);
    assert!(idle.is_empty(), "these passes never said that they acted, so they are not tested: {idle:?}");
}

#[test]
fn cases_that_once_failed() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions");
    let paths: Vec<_> = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let name = path.display().to_string();
        let case = Case::parse(&name, &std::fs::read_to_string(&path).unwrap()).unwrap();
        case.check(Engines::Both).unwrap_or_else(|failure| panic!("{name} fails {failure}"));
    }
}
