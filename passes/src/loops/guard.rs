//! Run-time predicates, and the one builder of the code that tests them.

use super::site::Site;
use crate::analysis::scev::{Affine, Comparison, Expander, Expr, Facts, Scev, Sign};
use hopt_ir::{Function, IntPredicate, Op, Opcode, Value};

/// The addresses from `start` up to, and without, `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ByteRange {
    pub(crate) start: Expr,
    pub(crate) end: Expr,
}

/// Steps and counts below this cannot make a range wrap around the address space unnoticed.
const MAX_FACTOR: i64 = 1 << 31;

impl ByteRange {
    /// What an access of `bytes` at `address` touches in iterations 0 to `count`, and what must hold for that to be so.
    pub(crate) fn swept(address: &Affine, bytes: u64, count: &Expr, facts: &Facts<'_>) -> (Self, Vec<Predicate>) {
        let (first, last) = (address.start.clone(), address.at(count));
        let (low, high) = match facts.range(&address.step) {
            (0.., _) => (first, last),
            (_, ..=0) => (last, first),
            _ => (first.clone().lesser(Sign::Signed, last.clone()), first.greater(Sign::Signed, last)),
        };
        // The sweep stays below 2^62 bytes, so with addresses read as signed, nothing wraps.
        let (least, most) = facts.range(&address.step);
        let widest = least.abs().max(most.abs());
        let mut bounds = Vec::new();
        if widest > i128::from(MAX_FACTOR) {
            bounds.push(Comparison::new(&address.step + MAX_FACTOR, IntPredicate::Ule, 2 * MAX_FACTOR));
        }
        if widest != 0 {
            bounds.push(Comparison::new(
                count.clone(),
                IntPredicate::Ule,
                (1 << 62) / widest.min(MAX_FACTOR.into()) as i64,
            ));
        }
        let needed = bounds.into_iter().filter(|bound| !facts.proves(bound)).map(Predicate::Compare).collect();
        (Self { start: low, end: &high + bytes as i64 }, needed)
    }

    /// The range that covers both, if their ends are constant distances apart.
    pub(crate) fn union(&self, other: &Self) -> Option<Self> {
        let small = |distance: &i64| distance.unsigned_abs() < MAX_FACTOR as u64;
        let (before, after) =
            (other.start.distance_from(&self.start).filter(small)?, other.end.distance_from(&self.end).filter(small)?);
        Some(Self { start: &self.start + before.min(0), end: &self.end + after.max(0) })
    }
}

/// Something that a faster version of a loop relies on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    /// A stride, a trip count, or the absence of wrapping.
    Compare(Comparison),
    /// The ranges have no byte in common.
    Disjoint(ByteRange, ByteRange),
}

impl Predicate {
    /// The expressions that it is made of.
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Compare(comparison) => vec![&comparison.left, &comparison.right],
            Self::Disjoint(first, second) => vec![&first.start, &first.end, &second.start, &second.end],
        }
    }

    /// The same predicate on other expressions.
    pub(crate) fn map(&self, change: impl Fn(&Expr) -> Expr) -> Self {
        let range = |range: &ByteRange| ByteRange { start: change(&range.start), end: change(&range.end) };
        match self {
            Self::Compare(old) => Self::Compare(Comparison::new(change(&old.left), old.predicate, change(&old.right))),
            Self::Disjoint(first, second) => Self::Disjoint(range(first), range(second)),
        }
    }

    /// The comparisons of which one must hold.
    pub(crate) fn alternatives(&self) -> Vec<Comparison> {
        let before = |first: &ByteRange, second: &ByteRange| {
            Comparison::new(first.end.clone(), IntPredicate::Sle, second.start.clone())
        };
        match self {
            Self::Compare(comparison) => vec![comparison.clone()],
            Self::Disjoint(first, second) => vec![before(first, second), before(second, first)],
        }
    }

    /// About how many operations its test takes.
    pub(crate) fn cost(&self) -> u32 {
        2 * self.alternatives().len() as u32 + self.exprs().into_iter().map(Expr::expansion_cost).sum::<u32>()
    }
}

/// Builds the `i1` that says whether all `predicates` hold. It cannot trap, but it may be poison.
pub(crate) fn build_checks(expander: &mut Expander<'_>, predicates: &[Predicate]) -> Value {
    let mut all = None;
    for predicate in predicates {
        let tests: Vec<Value> =
            predicate.alternatives().iter().map(|comparison| expander.comparison(comparison)).collect();
        let any = tests.into_iter().reduce(|either, test| expander.builder.binary(Opcode::Or, either, test));
        all = all.into_iter().chain(any).reduce(|both, test| expander.builder.binary(Opcode::And, both, test));
    }
    all.unwrap_or_else(|| expander.builder.func.bool(true))
}

/// The predicates under which two accesses touch no common byte in iterations 0 to `count`.
///
/// There are none if an address is not affine, or if the two sweep the same array.
pub(crate) fn disjoint_sweeps(
    func: &Function,
    site: Site<'_>,
    scev: &Scev<'_>,
    accesses: [Op; 2],
    count: &Expr,
) -> Option<Vec<Predicate>> {
    let facts = scev.entry_facts(site.lp);
    let [first, second] = accesses.map(|op| {
        let (address, ty) = func.accessed(op)?;
        Some(ByteRange::swept(&scev.affine_value(address, site.lp)?, ty.bytes(), count, &facts))
    });
    let ((first, first_bounds), (second, second_bounds)) = (first?, second?);
    first.start.distance_from(&second.start).is_none().then_some(())?;
    Some([first_bounds, second_bounds, vec![Predicate::Disjoint(first, second)]].concat())
}
