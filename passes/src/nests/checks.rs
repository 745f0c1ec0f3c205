//! A growing set of run-time checks, in which ranges that nearly coincide become one.

use crate::loops::guard::{ByteRange, Predicate};

#[derive(Clone, Debug, Default)]
pub(super) struct Checks(Vec<Predicate>);

impl Checks {
    pub(super) fn add(&mut self, predicates: &[Predicate]) {
        for predicate in predicates {
            match self.0.iter_mut().find_map(|known| Some((covering(known, predicate)?, known))) {
                Some((both, known)) => *known = both,
                None => self.0.push(predicate.clone()),
            }
        }
    }

    /// Whether `predicates` hold when these do.
    pub(super) fn imply(&self, predicates: &[Predicate]) -> bool {
        predicates.iter().all(|wanted| self.0.iter().any(|known| covering(known, wanted).as_ref() == Some(known)))
    }

    pub(super) fn predicates(&self) -> &[Predicate] {
        &self.0
    }

    /// How many pairs of ranges are compared.
    pub(super) fn pairs(&self) -> u64 {
        self.0.iter().filter(|predicate| matches!(predicate, Predicate::Disjoint(..))).count() as u64
    }

    /// About how many operations they take.
    pub(super) fn cost(&self) -> f64 {
        self.0.iter().map(|predicate| f64::from(predicate.cost())).sum()
    }
}

/// One predicate that implies both, and fails hardly more often.
fn covering(known: &Predicate, new: &Predicate) -> Option<Predicate> {
    let (Predicate::Disjoint(first, second), Predicate::Disjoint(one, other)) = (known, new) else {
        return (known == new).then(|| known.clone());
    };
    let joined =
        |one: &ByteRange, other: &ByteRange| Some(Predicate::Disjoint(first.union(one)?, second.union(other)?));
    joined(one, other).or_else(|| joined(other, one))
}
