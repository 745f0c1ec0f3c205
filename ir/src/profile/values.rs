//! The most common values seen at one operation.

use crate::Name;

/// How often an operation saw each of its most common values. Which value is meant depends on the operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueProfile {
    /// Values, each with a lower bound of how often it was seen, most frequent first.
    pub common: Vec<(i64, u64)>,
    /// The same for the functions that an indirect call went to. The module need not know their names.
    pub targets: Vec<(Name, u64)>,
    /// How many values were seen in all.
    pub total: u64,
}

impl ValueProfile {
    /// How many values the counters of one `prof.value` keep.
    pub(crate) const SLOTS: usize = 4;

    /// The 64-bit counters of one `prof.value`: the total, then a value and its count for each slot.
    #[doc(hidden)]
    pub const COUNTERS: usize = 1 + 2 * Self::SLOTS;

    /// What `prof.value` does to its [`Self::COUNTERS`] counters.
    ///
    /// This is Misra and Gries's summary: a value that finds no slot cancels one sighting of each that
    /// has one. So a count is never too high, and too low by at most the total over `SLOTS + 1`.
    /// A value that overtakes the one in the first slot changes places with it, since native code tries that slot inline.
    #[doc(hidden)]
    pub fn record(counters: &mut [u64], value: i64) {
        counters[0] = counters[0].wrapping_add(1);
        add_sightings(&mut counters[1..Self::COUNTERS], value as u64, 1);
        let (slots, _) = counters[1..Self::COUNTERS].as_chunks_mut::<2>();
        if let Some(own) =
            slots.iter().position(|slot| slot[0] == value as u64).filter(|&own| slots[own][1] > slots[0][1])
        {
            slots.swap(0, own);
        }
    }

    /// Adds the counters of another run, with the same bound on the error.
    #[doc(hidden)]
    pub fn merge_counters(counters: &mut [u64], other: &[u64]) {
        counters[0] = counters[0].saturating_add(other[0]);
        for slot in other[1..Self::COUNTERS].chunks_exact(2) {
            add_sightings(&mut counters[1..Self::COUNTERS], slot[0], slot[1]);
        }
    }

    /// The profile that [`Self::COUNTERS`] counters hold.
    #[doc(hidden)]
    pub fn from_counters(counters: &[u64]) -> Self {
        let slots = counters[1..Self::COUNTERS].chunks_exact(2).filter(|slot| slot[1] != 0);
        Self::new(slots.map(|slot| (slot[0] as i64, slot[1])).collect(), counters[0])
    }

    /// A profile of `total` observations.
    pub fn new(mut common: Vec<(i64, u64)>, total: u64) -> Self {
        common.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
        Self { common, targets: Vec::new(), total }
    }

    /// A profile of `total` indirect calls.
    pub fn of_targets(mut targets: Vec<(Name, u64)>, total: u64) -> Self {
        targets.sort_by(|first, second| second.1.cmp(&first.1).then_with(|| first.0.cmp(&second.0)));
        Self { common: Vec::new(), targets, total }
    }

    /// The share of the observations that saw `value`, from 0 to 1.
    pub fn share(&self, value: i64) -> f64 {
        let count = self.common.iter().find(|entry| entry.0 == value).map_or(0, |entry| entry.1);
        (count as f64 / self.total.max(1) as f64).min(1.0)
    }
}

/// Counts `value` `times` over in `slots`, where a slot with a zero count is free.
fn add_sightings(slots: &mut [u64], value: u64, times: u64) {
    let (slots, _) = slots.as_chunks_mut::<2>();
    if let Some([_, count]) = slots.iter_mut().find(|slot| slot[0] == value) {
        *count = count.saturating_add(times);
        return;
    }
    let cancelled = slots.iter().fold(times, |least, slot| least.min(slot[1]));
    slots.iter_mut().for_each(|slot| slot[1] -= cancelled);
    if let Some(free) = slots.iter_mut().find(|slot| slot[1] == 0) {
        *free = [value, times - cancelled];
    }
}

#[cfg(test)]
mod tests {
    use super::ValueProfile;
    use proptest::prelude::*;

    fn count(values: &[i64]) -> [u64; ValueProfile::COUNTERS] {
        let mut counters = [0; ValueProfile::COUNTERS];
        values.iter().for_each(|&value| ValueProfile::record(&mut counters, value));
        counters
    }

    #[test]
    fn few_values_are_counted_exactly() {
        let profile = ValueProfile::from_counters(&count(&[8, 0, -4, 8, 8, 0]));
        assert_eq!(profile, ValueProfile::new(vec![(8, 3), (0, 2), (-4, 1)], 6));
    }

    proptest! {
        #![proptest_config(crate::profile::seeded())]
        #[test]
        fn merged_counts_are_close_lower_bounds(
            runs in prop::collection::vec(prop::collection::vec(prop_oneof![Just(4i64), -5i64..5], 0..60), 1..4),
        ) {
            let mut counters = count(&[]);
            runs.iter().for_each(|run| ValueProfile::merge_counters(&mut counters, &count(run)));
            let (profile, all) = (ValueProfile::from_counters(&counters), runs.concat());
            prop_assert_eq!(profile.total, all.len() as u64);
            for value in -5..5 {
                let seen = all.iter().filter(|&&other| other == value).count() as u64;
                let kept = profile.common.iter().find(|entry| entry.0 == value).map_or(0, |entry| entry.1);
                prop_assert!(kept <= seen && seen - kept <= profile.total / (ValueProfile::SLOTS as u64 + 1));
            }
        }
    }
}
