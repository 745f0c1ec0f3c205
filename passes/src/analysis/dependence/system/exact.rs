//! An exact test for integer solutions, after Pugh's Omega test.
//!
//! Equalities are solved by substitution. Where eliminating a variable would admit fractions, the
//! real shadow may show that there is no solution and the dark shadow that there is one. Between
//! the two, a solution lies close to one of the variable's lower bounds, and each such plane is tried.

use super::{Linear, System};
use std::cell::Cell;

/// The most steps that one question may take.
const MAX_STEPS: u64 = 2000;

/// Answers questions about systems, and counts its steps against a budget.
#[derive(Debug)]
pub(crate) struct Solver {
    steps_left: Cell<u64>,
}

impl Solver {
    pub(crate) fn new(steps: u64) -> Self {
        Self { steps_left: Cell::new(steps) }
    }

    /// Counts other work against the budget.
    pub(crate) fn charge(&self, steps: u64) {
        self.steps_left.update(|left| left.saturating_sub(steps));
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.steps_left.get() == 0
    }

    /// Whether `system` has no integer solution. False also if the steps run out, or the numbers grow too large.
    pub(crate) fn is_empty(&self, system: System) -> bool {
        let allowed = self.steps_left.get().min(MAX_STEPS);
        let mut steps = allowed;
        let is_empty = system.compacted().proves_empty_within(&mut steps);
        self.charge(allowed - steps);
        is_empty
    }

    /// Whether `row >= 0` at all integer solutions of `rows`.
    pub(crate) fn implies(&self, rows: &[Linear], row: &Linear) -> bool {
        self.is_empty(System([rows, &[&-row + -1]].concat()))
    }
}

impl System {
    /// With tight rows, and without the variables that none mentions. A schedule leaves most of its own unused.
    fn compacted(mut self) -> Self {
        let mut is_used = vec![false; self.width()];
        self.0.iter().flat_map(Linear::terms).for_each(|(variable, _)| is_used[variable] = true);
        let used: Vec<usize> = (0..is_used.len()).filter(|&variable| is_used[variable]).collect();
        for row in &mut self.0 {
            let coefficients = used.iter().map_while(|&variable| row.coefficients.get(variable).copied()).collect();
            *row = Linear { coefficients, constant: row.constant }.tightened();
        }
        self
    }

    /// Each call of itself has a variable or an inequality less, which bounds the recursion.
    fn proves_empty_within(mut self, steps: &mut u64) -> bool {
        loop {
            let Some(left) = steps.checked_sub(1) else { return false };
            *steps = left;
            self.eliminate_loose_variables();
            if self.tidy().is_none() {
                return true;
            }
            match self.narrowest_slab() {
                Some((_, ..0)) => return true,
                Some((equality, 0)) => {
                    self.solve(&equality);
                    continue;
                }
                _ => {}
            }
            let Some(variable) = self.cheapest_variable(None) else { return false };
            let largest = |sign: i64| self.0.iter().map(|row| sign * row.coefficient(variable)).fold(0, i64::max);
            if largest(1) <= 1 || largest(-1) <= 1 {
                self.eliminate(variable);
                continue;
            }
            let (mut real, mut dark) = (self.clone(), self.clone());
            real.eliminate(variable);
            dark.cast_shadow(variable, |below, above| i128::from(below - 1) * i128::from(above - 1));
            return real.proves_empty_within(steps)
                || (dark.proves_empty_within(steps) && self.has_empty_splinters(variable, largest(-1).into(), steps));
        }
    }

    /// Eliminates the variables for which that is exact and leaves fewer rows. Most counters of a deep nest are such.
    fn eliminate_loose_variables(&mut self) {
        for variable in (0..self.width()).rev() {
            let (mut rows, mut has_unit) = ([0, 0], false);
            for coefficient in self.0.iter().map(|row| row.coefficient(variable)).filter(|&it| it != 0) {
                rows[usize::from(coefficient < 0)] += 1;
                has_unit |= coefficient.abs() == 1;
            }
            if (rows[0] == 0) != (rows[1] == 0) || (rows == [1, 1] && has_unit) {
                self.eliminate(variable);
            }
        }
    }

    /// Of the rows whose opposite is there too, the one that leaves the least room, and that room.
    fn narrowest_slab(&self) -> Option<(Linear, i128)> {
        let slab = |row: &Linear| {
            let opposite = || row.coefficients.iter().map(|coefficient| -coefficient);
            let found = self.0.binary_search_by(|other| other.coefficients.iter().copied().cmp(opposite())).ok()?;
            Some(row.constant + self.0[found].constant)
        };
        let rising = self.0.iter().filter(|row| row.coefficients.last().is_some_and(|&last| last > 0));
        let slabs = rising.filter_map(|row| Some((row, slab(row)?)));
        let narrowest = slabs.min_by_key(|(row, room)| (*room, row.terms().map(|term| term.1.abs()).min()))?;
        Some((narrowest.0.clone(), narrowest.1))
    }

    /// Removes a variable by `equality`, or else makes its coefficients smaller, as a step of Euclid's algorithm does.
    fn solve(&mut self, equality: &Linear) {
        let Some((variable, pivot)) = equality.terms().min_by_key(|term| term.1.abs()) else { return };
        let change = if pivot.abs() == 1 {
            equality * -pivot
        } else {
            let mut change = Linear::default();
            let others = equality.terms().filter(|term| term.0 != variable);
            others.for_each(|(other, coefficient)| change.add_term(other, -coefficient.div_euclid(pivot)));
            change
        };
        self.0.retain_mut(|row| match row.coefficient(variable) {
            0 => true,
            factor => row.combined(1, &change, factor).map(|changed| *row = changed.tightened()).is_some(),
        });
    }

    /// Whether there is no solution close to a lower bound of `variable`. `above` is its largest upper coefficient.
    fn has_empty_splinters(&self, variable: usize, above: i128, steps: &mut u64) -> bool {
        self.0.iter().filter(|row| row.coefficient(variable) > 0).all(|lower| {
            let below = i128::from(lower.coefficient(variable));
            (0..=(above * below - above - below).div_euclid(above))
                .all(|gap| self.with(lower, Some(gap), Some(gap)).proves_empty_within(steps))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    #[test]
    fn agrees_with_an_enumeration_where_elimination_alone_does_not() {
        const REACH: i64 = 4;
        let slab = (prop::array::uniform3(-9..10i64), -25..26i128, prop_oneof![0..4i128, 0..40i128]);
        let (slabs, mut runner) = (prop::collection::vec(slab, 1..4), TestRunner::deterministic());
        let mut beyond_elimination = 0;
        for _ in 0..1500 {
            let mut system = System::default();
            (0..3).for_each(|axis| system.bound(&Linear::variable(axis), Some((-REACH).into()), Some(REACH.into())));
            for (coefficients, low, width) in slabs.new_tree(&mut runner).unwrap().current() {
                let mut form = Linear::default();
                coefficients.into_iter().enumerate().for_each(|(axis, factor)| form.add_term(axis, factor));
                system.bound(&form, Some(low), Some(low + width));
            }
            let axis = || -REACH..=REACH;
            let mut points = axis().flat_map(|x| axis().flat_map(move |y| axis().map(move |z| [x, y, z])));
            let is_empty = !points.any(|point| system.0.iter().all(|row| row.at(&point) >= 0));
            beyond_elimination += u32::from(is_empty && system.is_feasible());
            assert_eq!(Solver::new(u64::MAX).is_empty(system.clone()), is_empty, "{system:?}");
        }
        assert!(beyond_elimination > 50, "{beyond_elimination}");
    }

    #[test]
    fn without_steps_nothing_is_shown_to_be_empty() {
        let (solver, contradiction) = (Solver::new(1), System(vec![Linear::constant(-1)]));
        assert!(solver.is_empty(contradiction.clone()) && solver.is_exhausted());
        assert!(!solver.is_empty(contradiction));
    }
}
