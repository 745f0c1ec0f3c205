//! Systems of linear inequalities over the integers, solved by Fourier and Motzkin's elimination.
//!
//! Every row is divided by the GCD of its coefficients and rounded, so that it also cuts off
//! fractional solutions. An answer may admit points that the system does not, never the reverse.

use smallvec::SmallVec;

/// More rows than this are dropped, which only loosens the system.
const MAX_ROWS: usize = 160;

/// `constant + sum of coefficient * variable`. Missing coefficients are zero, and the last is not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Linear {
    coefficients: SmallVec<[i64; 12]>,
    pub(super) constant: i128,
}

impl Linear {
    pub(super) fn constant(constant: i128) -> Self {
        Self { coefficients: SmallVec::new(), constant }
    }

    pub(super) fn variable(number: usize) -> Self {
        let mut coefficients = SmallVec::from_elem(0, number);
        coefficients.push(1);
        Self { coefficients, constant: 0 }
    }

    /// The variables that it depends on, with their coefficients.
    pub(super) fn terms(&self) -> impl Iterator<Item = (usize, i64)> {
        self.coefficients.iter().copied().enumerate().filter(|term| term.1 != 0)
    }

    fn coefficient(&self, variable: usize) -> i64 {
        self.coefficients.get(variable).copied().unwrap_or(0)
    }

    /// `self * scale + other * other_scale`, unless that overflows.
    pub(super) fn combined(&self, scale: i64, other: &Self, other_scale: i64) -> Option<Self> {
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

    pub(super) fn minus(&self, other: &Self) -> Option<Self> {
        self.combined(1, other, -1)
    }

    /// The greatest common divisor of the coefficients; zero if there are none.
    pub(super) fn content(&self) -> i64 {
        self.coefficients.iter().fold(0, |divisor, &coefficient| gcd(divisor, coefficient))
    }

    /// The strongest row that has the same integer solutions as `self >= 0`.
    fn tightened(mut self) -> Self {
        let divisor = self.content();
        if divisor > 1 {
            self.coefficients.iter_mut().for_each(|coefficient| *coefficient /= divisor);
            self.constant = self.constant.div_euclid(divisor.into());
        }
        self
    }
}

/// Neither number may be the most negative one.
pub(super) fn gcd(mut first: i64, mut second: i64) -> i64 {
    while second != 0 {
        (first, second) = (second, first % second);
    }
    first.abs()
}

/// Rows that are all at least zero.
#[derive(Clone, Debug, Default)]
pub(super) struct System(Vec<Linear>);

impl System {
    /// Adds `low <= form <= high`.
    pub(super) fn bound(&mut self, form: &Linear, low: Option<i128>, high: Option<i128>) {
        let rows = [
            low.and_then(|low| form.minus(&Linear::constant(low))),
            high.and_then(|high| Linear::constant(high).minus(form)),
        ];
        self.0.extend(rows.into_iter().flatten().map(Linear::tightened));
    }

    /// This system and `low <= form <= high`.
    pub(super) fn with(&self, form: &Linear, low: Option<i128>, high: Option<i128>) -> Self {
        let mut system = self.clone();
        system.bound(form, low, high);
        system
    }

    /// False only if there is no solution.
    pub(super) fn is_feasible(&self) -> bool {
        self.clone().project(None).is_some()
    }

    /// Bounds of `form` over all solutions; none if there is no solution.
    pub(super) fn range(&self, form: &Linear) -> Option<(i128, i128)> {
        let result = self.0.iter().chain([form]).map(|row| row.coefficients.len()).max().unwrap_or(0);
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

    /// Eliminates every variable but `kept`. None if that shows a contradiction.
    fn project(mut self, kept: Option<usize>) -> Option<Vec<Linear>> {
        loop {
            // Of parallel rows, the tightest sorts first.
            self.0.sort_unstable();
            self.0.dedup_by(|looser, tighter| looser.coefficients == tighter.coefficients);
            if self.0.first().is_some_and(|row| row.coefficients.is_empty()) && self.0.remove(0).constant < 0 {
                return None;
            }
            self.0.truncate(MAX_ROWS);
            match self.cheapest_variable(kept) {
                Some(variable) => self.eliminate(variable),
                None => return Some(self.0),
            }
        }
    }

    /// Elimination loses nothing over the integers if all lower or all upper bounds have a coefficient of one.
    fn cheapest_variable(&self, kept: Option<usize>) -> Option<usize> {
        let variables = self.0.iter().map(|row| row.coefficients.len()).max()?;
        let mut bounds = vec![[(0usize, false); 2]; variables];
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

    fn eliminate(&mut self, variable: usize) {
        let bounds = self.0.extract_if(.., |row| row.coefficient(variable) != 0);
        let (lower, upper): (Vec<Linear>, Vec<Linear>) = bounds.partition(|row| row.coefficient(variable) > 0);
        for (lower, upper) in lower.iter().flat_map(|lower| upper.iter().map(move |upper| (lower, upper))) {
            let row = lower.combined(-upper.coefficient(variable), upper, lower.coefficient(variable));
            self.0.extend(row.map(Linear::tightened));
        }
    }
}
