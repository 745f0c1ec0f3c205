//! Each operation is compared with counting the transformed samples again.

use super::*;
use proptest::prelude::*;

fn measure(samples: &[u64]) -> Histogram {
    Histogram::from_samples(Sections::default(), samples.iter().copied())
}

fn ranges(histogram: &Histogram) -> Vec<(u64, u64, u64, bool)> {
    histogram.buckets().iter().map(|bucket| (bucket.low, bucket.high, bucket.entries, bucket.exact)).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Refine,
    Minus(u64),
    Plus(u64),
    Div(u64),
    Main(u64, ExitTest),
    Remainder(u64, ExitTest),
    Masked(u64, ExitTest),
    Only(u64, u64),
    Without(u64),
    Merge(Vec<u64>),
}

impl Step {
    fn on_histogram(&self, histogram: &Histogram) -> Histogram {
        match *self {
            Self::Refine => histogram.refined(),
            Self::Minus(k) => histogram.minus(k),
            Self::Plus(k) => histogram.plus(k),
            Self::Div(k) => histogram.div(k),
            Self::Main(k, test) => histogram.unrolled(k, test).main,
            Self::Remainder(k, test) => histogram.unrolled(k, test).remainder,
            Self::Masked(k, test) => histogram.masked(k, test),
            Self::Only(low, high) => histogram.only(low..high),
            Self::Without(count) => histogram.without(count),
            Self::Merge(ref other) => histogram.merged(&measure(other)),
        }
    }

    fn on_samples(&self, samples: &[u64]) -> Vec<u64> {
        let first = |test| u64::from(test == ExitTest::Bottom);
        let transform = |&count: &u64| match *self {
            Self::Refine | Self::Merge(_) => Some(count),
            Self::Minus(k) => count.checked_sub(k),
            Self::Plus(k) => Some(count + k),
            Self::Div(k) => Some(count / k),
            Self::Main(k, test) => ((count + first(test)) / k).checked_sub(first(test)),
            Self::Remainder(k, test) => ((count + first(test)) % k).checked_sub(first(test)),
            Self::Masked(k, test) => (count + first(test)).div_ceil(k).checked_sub(first(test)),
            Self::Only(low, high) => (low..high).contains(&count).then_some(count),
            Self::Without(other) => (count != other).then_some(count),
        };
        let added = if let Self::Merge(other) = self { &other[..] } else { &[] };
        samples.iter().filter_map(transform).chain(added.iter().copied()).collect()
    }
}

fn samples() -> impl Strategy<Value = Vec<u64>> {
    let count = prop_oneof![4 => 0..16u64, 4 => 16..70u64, 1 => 0..5000u64, 1 => 0..1u64 << 22];
    prop::collection::vec((count, 1..20usize), 0..8)
        .prop_map(|runs| runs.into_iter().flat_map(|(count, times)| vec![count; times]).collect())
}

fn step(k: BoxedStrategy<u64>) -> impl Strategy<Value = Step> {
    let test = prop_oneof![Just(ExitTest::Top), Just(ExitTest::Bottom)];
    (0..10, k.clone(), k, test, samples()).prop_map(|(kind, k, other, test, samples)| match kind {
        0 => Step::Refine,
        1 => Step::Minus(k),
        2 => Step::Plus(k),
        3 => Step::Div(k),
        4 => Step::Main(k, test),
        5 => Step::Remainder(k, test),
        6 => Step::Masked(k, test),
        7 => Step::Only(k / 2, other.saturating_mul(3)),
        8 => Step::Without(k),
        _ => Step::Merge(samples),
    })
}

fn extreme() -> BoxedStrategy<u64> {
    prop_oneof![0..40u64, u64::MAX - 40..=u64::MAX, any::<u64>()].boxed()
}

fn absurd() -> impl Strategy<Value = Histogram> {
    let bounds = prop::collection::btree_map(extreme(), (extreme(), extreme(), any::<bool>()), 0..6);
    let residues = prop::option::of((prop::collection::vec(extreme(), 1..9), any::<bool>()));
    (bounds, residues).prop_map(|(bounds, residues)| {
        let limits = bounds.keys().skip(1).map(|next| next - 1).chain([u64::MAX]);
        let buckets = bounds.iter().zip(limits).map(|((&low, &(width, entries, exact)), limit)| Bucket {
            low,
            high: low.saturating_add(width).min(limit),
            entries,
            exact,
        });
        Histogram::new(buckets.collect(), residues.map(|(entries, exact)| Residues { entries, exact })).unwrap()
    })
}

/// Every sample lies in a bucket, and whatever is marked exact is.
fn assert_honest(histogram: &Histogram, samples: &[u64]) {
    let within = |bucket: &Bucket| samples.iter().filter(|count| (bucket.low..=bucket.high).contains(count)).count();
    assert_eq!(histogram.buckets().iter().map(within).sum::<usize>(), samples.len(), "{histogram:?}");
    for bucket in histogram.buckets().iter().filter(|bucket| bucket.exact) {
        assert_eq!(bucket.entries, within(bucket) as u64, "{bucket:?}");
    }
    if let Some(residues) = histogram.residues().filter(|residues| residues.exact) {
        let sections = Sections { modulo: residues.entries.len() as u32, ..Sections::default() };
        assert_eq!(Histogram::from_samples(sections, samples.iter().copied()).residues(), Some(residues));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::profile::seeded() })]

    #[test]
    fn exact_parts_agree_with_counting_again(
        mut samples in samples(),
        (linear, exponential, modulo) in prop_oneof![Just((16, 16, 32)), (1..20u32, 1..70u32, 0..40u32)],
        steps in prop::collection::vec(step(prop_oneof![1..9u64, 1..40u64].boxed()), 1..5),
    ) {
        let mut histogram = Histogram::from_samples(Sections { linear, exponential, modulo }, samples.iter().copied());
        for step in steps {
            (histogram, samples) = (step.on_histogram(&histogram), step.on_samples(&samples));
            assert_honest(&histogram, &samples);
        }
    }

    #[test]
    fn counts_in_the_linear_section_stay_exact(
        samples in prop::collection::vec(0..16u64, 0..40),
        step in step((1..20u64).boxed()),
    ) {
        let histogram = step.on_histogram(&measure(&samples));
        if !matches!(step, Step::Merge(_)) {
            let samples = step.on_samples(&samples);
            prop_assert!(histogram.buckets().iter().all(|bucket| bucket.exact && bucket.is_single()));
            prop_assert!((histogram.iterations() - samples.iter().sum::<u64>() as f64).abs() < 1e-6);
        }
    }

    #[test]
    fn estimates_add_up(samples in samples(), cut in 0..100u64) {
        let (histogram, total) = (measure(&samples), samples.len() as f64);
        prop_assert!((histogram.entries_in(..cut) + histogram.entries_in(cut..) - total).abs() < 1e-6);
        prop_assert!((histogram.points().iter().map(|point| point.1).sum::<f64>() - total).abs() < 1e-6);
        prop_assert_eq!(histogram.div(cut).entries(), samples.len() as u64);
        prop_assert!(histogram.scaled(0.5).entries().abs_diff(samples.len() as u64 / 2) <= 1);
    }

    #[test]
    fn absurd_histograms_give_finite_answers(
        histogram in absurd(),
        other in absurd(),
        step in step(extreme()),
        factor in prop_oneof![any::<f64>(), Just(f64::NAN), Just(f64::INFINITY)],
        cut in extreme(),
    ) {
        for result in [step.on_histogram(&histogram), histogram.scaled(factor), histogram.merged(&other)] {
            prop_assert_eq!(&Histogram::new(result.buckets.clone(), result.residues.clone()).unwrap(), &result);
            prop_assert!(result.mean().is_finite() && (0.0..=1.0).contains(&result.share(cut..)));
            prop_assert!(result.points().iter().all(|point| point.1.is_finite()));
        }
    }
}

#[test]
fn residues_recover_counts_above_the_linear_section() {
    let histogram = measure(&[16, 16, 16, 37, 3]);
    assert_eq!(ranges(&histogram), [(3, 3, 1, true), (16, 31, 3, true), (32, 63, 1, true)]);
    assert_eq!(ranges(&histogram.refined()), [(3, 3, 1, true), (16, 16, 3, true), (37, 37, 1, true)]);
    assert_eq!((histogram.share(16..=16), histogram.mean()), (0.6, 17.6));
}

#[test]
fn a_bucket_without_residues_is_uniform() {
    let histogram = Histogram::from_samples(Sections { modulo: 0, ..Sections::default() }, [16; 32]);
    assert_eq!((histogram.entries_in(..20), histogram.mean()), (8.0, 23.5));
    assert_eq!(ranges(&histogram.minus(6)), [(10, 25, 32, true)]);
    assert_eq!(ranges(&histogram.minus(20)), [(0, 11, 24, false)]);
}

#[test]
fn residues_survive_only_division_by_a_divisor() {
    let histogram = measure(&[1, 33, 1000]);
    assert_eq!(histogram.div(3).residues(), None);
    assert_eq!(histogram.div(8).residues(), Some(&Residues { entries: vec![2, 1, 0, 0], exact: true }));
}

#[test]
fn a_skipped_loop_records_no_entry() {
    let Unrolled { main, remainder } = measure(&[1, 3, 8]).unrolled(4, ExitTest::Bottom);
    assert_eq!(ranges(&main), [(0, 0, 1, true), (1, 1, 1, true)]);
    assert_eq!(ranges(&remainder), [(0, 0, 1, true), (1, 1, 1, true)]);
}

#[test]
fn scaling_is_approximate_unless_by_one() {
    let histogram = measure(&[2, 2, 2, 2, 7, 7]);
    assert_eq!(histogram.scaled(1.0), histogram);
    assert_eq!(ranges(&histogram.scaled(0.5)), [(2, 2, 2, false), (7, 7, 1, false)]);
}
