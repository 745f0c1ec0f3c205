//! Directions and distances.

use std::fmt;

/// A set of the orders that two iterations of one loop may be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Directions(u8);

impl Directions {
    /// The first access runs in an earlier iteration than the second.
    pub(crate) const LESS: Self = Self(1);
    pub(crate) const EQUAL: Self = Self(2);
    pub(crate) const GREATER: Self = Self(4);
    pub(crate) const ALL: Self = Self(7);

    pub(crate) fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The distances that a single direction stands for.
    pub(super) fn distances(self) -> Distances {
        let bound = |open, limit| if self.contains(open) { limit } else { 0 };
        let skips_zero = i64::from(!self.contains(Self::EQUAL));
        match (bound(Self::GREATER, -i64::MAX), bound(Self::LESS, i64::MAX)) {
            (0, high) => (skips_zero, high),
            (low, 0) => (low, -skips_zero),
            both => both,
        }
    }

    fn reversed(self) -> Self {
        Self(self.0.reverse_bits() >> 5)
    }
}

impl fmt::Display for Directions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["", "<", "=", "<=", ">", "<>", ">=", "*"][usize::from(self.0)])
    }
}

/// The least and the most by which the iteration of the second access exceeds that of the first.
pub(crate) type Distances = (i64, i64);

/// The pairs of iterations in which two accesses may conflict. Levels count from the outermost common loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    /// Each pair fits one of these at every level. Without any, the accesses are independent.
    pub(crate) vectors: Vec<Vec<Directions>>,
    /// For each level, what holds of all pairs.
    pub(crate) distances: Vec<Distances>,
}

impl Relation {
    /// Every pair of iterations.
    pub(super) fn any(levels: usize) -> Self {
        Self::new(vec![vec![Directions::ALL; levels]], &vec![Directions::ALL.distances(); levels])
    }

    /// Narrows `distances` to what the vectors allow.
    pub(super) fn new(vectors: Vec<Vec<Directions>>, distances: &[Distances]) -> Self {
        let narrowed = distances.iter().enumerate().map(|(level, &(low, high))| {
            let directions = vectors.iter().map(|vector| vector[level]).reduce(Directions::with);
            let (least, most) = directions.map_or((0, 0), Directions::distances);
            (low.max(least), high.min(most))
        });
        Self { distances: narrowed.collect(), vectors }
    }

    /// The distance at `level`, if it is always the same.
    pub(crate) fn distance(&self, level: usize) -> Option<i64> {
        Some(self.distances[level]).filter(|(low, high)| low == high).map(|range| range.0)
    }

    /// Whether the accesses may conflict in different iterations at `level` of the same iterations outside it.
    pub(crate) fn is_carried_at(&self, level: usize) -> bool {
        let reaches = |vector: &[Directions]| vector[..level].iter().all(|outer| outer.contains(Directions::EQUAL));
        self.vectors.iter().any(|vector| reaches(vector) && vector[level] != Directions::EQUAL)
    }

    /// The pairs in one iteration of the outermost loop.
    pub(super) fn within_an_iteration(&self) -> Self {
        let kept = self.vectors.iter().filter(|vector| vector[0].contains(Directions::EQUAL));
        Self::new(kept.map(|vector| [&[Directions::EQUAL], &vector[1..]].concat()).collect(), &self.distances)
    }

    /// The same pairs, seen from the second access.
    pub(super) fn reversed(&self) -> Self {
        let vectors = self.vectors.iter().map(|vector| vector.iter().map(|directions| directions.reversed()).collect());
        Self {
            vectors: vectors.collect(),
            distances: self.distances.iter().map(|&(low, high)| (-high, -low)).collect(),
        }
    }

    /// The pairs in which the first access runs earlier.
    pub(super) fn forward(&self, within_an_iteration: bool) -> Self {
        let mut vectors = Vec::new();
        for vector in &self.vectors {
            let equal = vector.iter().take_while(|directions| directions.contains(Directions::EQUAL)).count();
            for level in (0..vector.len().min(equal + 1)).filter(|&level| vector[level].contains(Directions::LESS)) {
                vectors.push([&vec![Directions::EQUAL; level], &[Directions::LESS][..], &vector[level + 1..]].concat());
            }
            if within_an_iteration && equal == vector.len() {
                vectors.push(vec![Directions::EQUAL; equal]);
            }
        }
        Self::new(vectors, &self.distances)
    }
}
