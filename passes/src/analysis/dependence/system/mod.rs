//! Systems of linear inequalities over the integers, solved by Fourier and Motzkin's elimination.
//!
//! Every row is divided by the GCD of its coefficients and rounded, so that it also cuts off
//! fractional solutions. An answer may admit points that the system does not, never the reverse.
//! [`Solver`] goes on from there to an exact answer.

mod exact;

pub(crate) use exact::Solver;

use smallvec::SmallVec;
use std::ops::{Add, Mul, Neg, Sub};

/// More rows than this are dropped, which only loosens the system.
const MAX_ROWS: usize = 160;

/// `constant + sum of coefficient * variable`. Missing coefficients are zero, and the last is not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Linear {
    coefficients: SmallVec<[i64; 12]>,
    pub(crate) constant: i128,
}

impl Linear {
    pub(crate) fn constant(constant: i128) -> Self {
        Self { coefficients: SmallVec::new(), constant }
    }

    pub(crate) fn variable(number: usize) -> Self {
        let mut coefficients = SmallVec::from_elem(0, number);
        coefficients.push(1);
        Self { coefficients, constant: 0 }
    }

    /// The variables that it depends on, with their coefficients.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        self.coefficients.iter().copied().enumerate().filter(|term| term.1 != 0)
    }

    pub(crate) fn coefficient(&self, variable: usize) -> i64 {
        self.coefficients.get(variable).copied().unwrap_or(0)
    }

    /// `self * scale + other * other_scale`, unless that overflows.
    pub(crate) fn combined(&self, scale: i64, other: &Self, other_scale: i64) -> Option<Self> {
        let combine = |ours: i128, theirs: i128| {
            ours.checked_mul(scale.into())?.checked_add(theirs.checked_mul(other_scale.into())?)
        };
        let mut sum = Self::constant(
            combine(self.constant, other.constant).filter(|constant| constant.unsigned_abs() < 1 << 120)?,
        );
        for variable in 0..self.coefficients.len().max(other.coefficients.len()) {
            let coefficient = combine(self.coefficient(variable).into(), other.coefficient(variable).into())?;
            sum.coefficients.push(i64::try_from(coefficient).ok().filter(|&coefficient| coefficient != i64::MIN)?);
        }
        while sum.coefficients.last() == Some(&0) {
            sum.coefficients.pop();
        }
        Some(sum)
    }

    pub(crate) fn minus(&self, other: &Self) -> Option<Self> {
        self.combined(1, other, -1)
    }

    /// Puts `replacement(variable)`, where there is one, in the place of each variable. All numbers must be small.
    pub(crate) fn substituted<'r>(&self, replacement: impl Fn(usize) -> Option<&'r Self>) -> Self {
        let mut sum = Self::constant(self.constant);
        for (variable, coefficient) in self.terms() {
            match replacement(variable) {
                Some(form) => {
                    sum.constant += form.constant * i128::from(coefficient);
                    form.terms().for_each(|(inner, factor)| sum.add_term(inner, factor * coefficient));
                }
                None => sum.add_term(variable, coefficient),
            }
        }
        sum
    }

    /// With `form` in the place of one variable.
    pub(crate) fn with(&self, variable: usize, form: &Self) -> Self {
        self.substituted(|other| (other == variable).then_some(form))
    }

    /// The terms for which `number` has a variable, under that number, and the constant.
    pub(crate) fn renumbered(&self, number: impl Fn(usize) -> Option<usize>) -> Self {
        let mut sum = Self::constant(self.constant);
        let kept = self.terms().filter_map(|(variable, coefficient)| Some((number(variable)?, coefficient)));
        kept.for_each(|(variable, coefficient)| sum.add_term(variable, coefficient));
        sum
    }

    /// Without the term of one variable.
    pub(crate) fn without(&self, variable: usize) -> Self {
        self.renumbered(|other| (other != variable).then_some(other))
    }

    pub(crate) fn add_term(&mut self, variable: usize, coefficient: i64) {
        if self.coefficients.len() <= variable {
            self.coefficients.resize(variable + 1, 0);
        }
        self.coefficients[variable] += coefficient;
        while self.coefficients.last() == Some(&0) {
            self.coefficients.pop();
        }
    }

    pub(crate) fn as_constant(&self) -> Option<i128> {
        self.coefficients.is_empty().then_some(self.constant)
    }

    /// Its value at `point`, which has a number for each variable.
    pub(crate) fn at(&self, point: &[i64]) -> i64 {
        let products = self.coefficients.iter().zip(point).map(|(factor, value)| factor.wrapping_mul(*value));
        products.fold(self.constant as i64, i64::wrapping_add)
    }

    /// The greatest common divisor of the coefficients; zero if there are none.
    pub(crate) fn content(&self) -> i64 {
        self.coefficients.iter().fold(0, |divisor, &coefficient| gcd(divisor, coefficient))
    }

    /// The strongest row that has the same integer solutions as `self >= 0`.
    pub(crate) fn tightened(mut self) -> Self {
        let divisor = self.content();
        if divisor > 1 {
            self.coefficients.iter_mut().for_each(|coefficient| *coefficient /= divisor);
            self.constant = self.constant.div_euclid(divisor.into());
        }
        self
    }
}

// These operators are for forms whose numbers are known to be small.
impl Add for &Linear {
    type Output = Linear;
    fn add(self, other: Self) -> Linear {
        let mut sum = self + other.constant;
        other.terms().for_each(|(variable, coefficient)| sum.add_term(variable, coefficient));
        sum
    }
}

impl Add<i128> for &Linear {
    type Output = Linear;
    fn add(self, constant: i128) -> Linear {
        Linear { coefficients: self.coefficients.clone(), constant: self.constant + constant }
    }
}

impl Mul<i64> for &Linear {
    type Output = Linear;
    fn mul(self, factor: i64) -> Linear {
        let scaled = self.coefficients.iter().filter(|_| factor != 0).map(|coefficient| coefficient * factor);
        Linear { coefficients: scaled.collect(), constant: self.constant * i128::from(factor) }
    }
}

impl Neg for &Linear {
    type Output = Linear;
    fn neg(self) -> Linear {
        self * -1
    }
}

impl Sub for &Linear {
    type Output = Linear;
    fn sub(self, other: Self) -> Linear {
        self + &-other
    }
}

/// Neither number may be the most negative one.
pub(crate) fn gcd(mut first: i64, mut second: i64) -> i64 {
    while second != 0 {
        (first, second) = (second, first % second);
    }
    first.abs()
}

/// Rows that are all at least zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct System(pub(crate) Vec<Linear>);

impl System {
    /// Adds `low <= form <= high`.
    pub(crate) fn bound(&mut self, form: &Linear, low: Option<i128>, high: Option<i128>) {
        let rows = [
            low.and_then(|low| form.minus(&Linear::constant(low))),
            high.and_then(|high| Linear::constant(high).minus(form)),
        ];
        self.0.extend(rows.into_iter().flatten().map(Linear::tightened));
    }

    /// This system and `low <= form <= high`.
    pub(crate) fn with(&self, form: &Linear, low: Option<i128>, high: Option<i128>) -> Self {
        let mut system = self.clone();
        system.bound(form, low, high);
        system
    }

    /// False only if there is no solution.
    pub(crate) fn is_feasible(&self) -> bool {
        self.clone().project(None).is_some()
    }

    /// Bounds of `form` over all solutions; none if there is no solution.
    pub(crate) fn range(&self, form: &Linear) -> Option<(i128, i128)> {
        let result = self.width().max(form.coefficients.len());
        let mut system = self.clone();
        if let Some(definition) = form.minus(&Linear::variable(result)) {
            system.bound(&definition, Some(0), Some(0));
        }
        let (mut low, mut high) = (i128::MIN, i128::MAX);
        for row in system.project(Some(result))? {
            if row.coefficient(result) > 0 { low = -row.constant } else { high = row.constant }
        }
        (low <= high).then_some((low, high))
    }

    /// One more than the highest variable.
    fn width(&self) -> usize {
        self.0.iter().map(|row| row.coefficients.len()).max().unwrap_or(0)
    }

    /// Eliminates every variable but `kept`. None if that shows a contradiction.
    fn project(mut self, kept: Option<usize>) -> Option<Vec<Linear>> {
        loop {
            self.tidy()?;
            match self.cheapest_variable(kept) {
                Some(variable) => self.eliminate(variable),
                None => return Some(self.0),
            }
        }
    }

    /// Sorts the rows and drops those that parallel ones imply. None if a constant row is false.
    fn tidy(&mut self) -> Option<()> {
        // Of parallel rows, the tightest sorts first.
        self.0.sort_unstable();
        self.0.dedup_by(|looser, tighter| looser.coefficients == tighter.coefficients);
        if self.0.first().is_some_and(|row| row.coefficients.is_empty()) && self.0.remove(0).constant < 0 {
            return None;
        }
        self.0.truncate(MAX_ROWS);
        Some(())
    }

    /// Elimination loses nothing over the integers if all lower or all upper bounds have a coefficient of one.
    fn cheapest_variable(&self, kept: Option<usize>) -> Option<usize> {
        let mut bounds = vec![[(0usize, false); 2]; self.width()];
        for (variable, coefficient) in self.0.iter().flat_map(Linear::terms) {
            let (rows, is_scaled) = &mut bounds[variable][usize::from(coefficient < 0)];
            (*rows, *is_scaled) = (*rows + 1, *is_scaled || coefficient.abs() != 1);
        }
        let present = bounds
            .iter()
            .enumerate()
            .filter(|(variable, [lower, upper])| Some(*variable) != kept && lower.0 + upper.0 != 0);
        present.min_by_key(|(_, [lower, upper])| (lower.1 && upper.1, lower.0 * upper.0)).map(|entry| entry.0)
    }

    /// Leaves the rows that the others imply without `variable`.
    pub(crate) fn eliminate(&mut self, variable: usize) {
        self.cast_shadow(variable, |_, _| 0);
    }

    /// Eliminates a variable. Each pair of its bounds must be `slack` apart, which is given their coefficients.
    fn cast_shadow(&mut self, variable: usize, slack: impl Fn(i64, i64) -> i128) {
        let bounds = self.0.extract_if(.., |row| row.coefficient(variable) != 0);
        let (lower, upper): (Vec<Linear>, Vec<Linear>) = bounds.partition(|row| row.coefficient(variable) > 0);
        for (lower, upper) in lower.iter().flat_map(|lower| upper.iter().map(move |upper| (lower, upper))) {
            let (below, above) = (lower.coefficient(variable), -upper.coefficient(variable));
            self.0.extend(lower.combined(above, upper, below).map(|mut row| {
                row.constant -= slack(below, above);
                row.tightened()
            }));
        }
    }
}
