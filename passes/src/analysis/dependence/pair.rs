//! The test of one pair of loads or stores.

use super::domain::Domain;
use super::system::{Linear, System, gcd};
use super::{Dependence, Directions, Nest, Reference, Relation, exact};
use crate::analysis::scev::{Atom, Comparison, Expr, Sign, Term};
use crate::loops::guard::Predicate;
use hopt_ir::IntPredicate;
use hopt_ir::analysis::Loop;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Directions are told apart at this many levels; the work triples with each.
const MAX_REFINED_LEVELS: usize = 5;
/// How many dimensions of symbolic size are recovered.
const MAX_DIMENSIONS: usize = 4;
/// Polynomials with coefficients below this can be divided without wrapping.
const MAX_COEFFICIENT: u64 = 1 << 28;
/// The bits that the symbols of a product may fill when they are assumed to be small.
const PRODUCT_BITS: usize = 54;

/// Narrows a dependence in every direction to what the addresses allow, and finds its predicates.
pub(super) fn refine<'a>(nest: &Nest<'a>, references: [&Reference<'a>; 2], dependence: &mut Dependence) {
    let domains = references.map(|reference| &*reference.domain);
    let difference = &references[0].address - &references[1].address;
    let is_base = |atom: &Atom| matches!(*atom, Atom::Value(value, _) if nest.func.ty(value).is_ptr());
    if !difference.atoms().any(|atom| is_base(atom) && nest.is_invariant(&atom.clone().into())) {
        let mut plain = Problem::new(nest, domains, &dependence.loops, None);
        let is_complete = plain.equate(references);
        dependence.relation = plain.solve();
        if !is_complete {
            let narrowed = narrow_by_assuming(nest, references, &dependence.loops);
            dependence.narrowed_if = narrowed.filter(|(_, relation)| relation.vectors != dependence.relation.vectors);
        }
    }
    let settled = dependence.narrowed_if.as_ref().is_some_and(|(_, relation)| dependence.arcs(relation).is_empty());
    dependence.independent_if = match dependence.narrowed_if.take_if(|_| settled) {
        Some((predicates, _)) => Some(predicates),
        // Accesses at a fixed distance do meet.
        None if (0..dependence.loops.len()).all(|level| dependence.relation.distance(level).is_some()) => None,
        None => separate(nest, references),
    };
}

/// The predicates under which the accesses sweep different bytes, unless they are known to meet.
fn separate<'a>(nest: &Nest<'a>, references: [&Reference<'a>; 2]) -> Option<Vec<Predicate>> {
    let start = |reference: &Reference<'_>| {
        reference.address.substitute(&|atom| matches!(atom, Atom::Iteration(_)).then(Expr::default))
    };
    start(references[0]).distance_from(&start(references[1])).is_none().then_some(())?;
    let [first, second] = references.map(|reference| reference.domain.sweep(nest, &reference.address, reference.bytes));
    let ((first, bounds), (second, more)) = first.zip(second)?;
    Some(distinct([bounds, more, vec![Predicate::Disjoint(first, second)]].concat()))
}

/// Solves the problem with subscripts assumed to stay in their rows and, if that is not enough, with small symbols.
fn narrow_by_assuming<'a>(
    nest: &Nest<'a>,
    references: [&Reference<'a>; 2],
    loops: &[Loop],
) -> Option<(Vec<Predicate>, Relation)> {
    [Vec::new(), small_symbols(nest, references)].into_iter().find_map(|assumptions| {
        let domains = references.map(|reference| Domain::new(nest, reference.domain.block, &assumptions));
        let mut problem = Problem::new(
            nest,
            domains.each_ref(),
            loops,
            Some(assumptions.into_iter().map(Predicate::Compare).collect()),
        );
        problem.equate(references).then_some(())?;
        let relation = problem.solve();
        Some((distinct(problem.assumed?), relation))
    })
}

/// Bounds of the symbols in the addresses and the counts under which none of their products wraps.
fn small_symbols<'a>(nest: &Nest<'a>, references: [&Reference<'a>; 2]) -> Vec<Comparison> {
    let [first, second] = references.map(|reference| &reference.address);
    let uncancelled = |term: &&Term| {
        let is_shared = first.terms().contains(term) && second.terms().contains(term);
        !is_shared || !nest.is_invariant(&product(&term.atoms))
    };
    let terms: Vec<&Term> = first.terms().iter().chain(second.terms()).filter(uncancelled).collect();
    let degree = terms.iter().map(|term| term.atoms.len()).max().unwrap_or(1);
    let counts = references.into_iter().flat_map(|reference| reference.domain.counts());
    let mut pending: Vec<&Atom> =
        terms.iter().flat_map(|term| &term.atoms).chain(counts.flat_map(Expr::atoms)).collect();
    let (facts, mut bounds) = (nest.scev.entry_facts(nest.root), Vec::new());
    while let Some(atom) = pending.pop() {
        pending.extend(atom.parts().iter().flat_map(Expr::atoms));
        let bound = Comparison::new(atom.clone(), IntPredicate::Ule, 1 << (PRODUCT_BITS / degree.max(2)));
        let is_symbol = matches!(*atom, Atom::Value(value, _) if nest.func.ty(value).is_int());
        if is_symbol && nest.is_invariant(&bound.left) && !facts.proves(&bound) {
            bounds.push(bound);
        }
    }
    distinct(bounds)
}

pub(crate) fn distinct<T: PartialEq>(items: Vec<T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}

fn product(atoms: &[Atom]) -> Expr {
    Expr::sum([Term { atoms: atoms.into(), coefficient: 1 }], 0)
}

/// A product of atoms, with the access that it belongs to unless it is the same for both.
type Variable = (Option<usize>, Vec<Atom>);

/// The inequalities that hold when two accesses meet.
struct Problem<'p, 'a> {
    nest: &'p Nest<'a>,
    domains: [&'p Domain<'a>; 2],
    loops: &'p [Loop],
    /// With the range of each.
    variables: IndexMap<Variable, (i128, i128), FxBuildHasher>,
    system: System,
    /// What has been assumed, if anything may be.
    assumed: Option<Vec<Predicate>>,
}

impl<'p, 'a> Problem<'p, 'a> {
    fn new(
        nest: &'p Nest<'a>,
        domains: [&'p Domain<'a>; 2],
        loops: &'p [Loop],
        assumed: Option<Vec<Predicate>>,
    ) -> Self {
        let mut problem =
            Self { nest, domains, loops, variables: IndexMap::default(), system: System::default(), assumed };
        for (side, domain) in domains.into_iter().enumerate() {
            domain.inequalities.iter().for_each(|(low, margin, high)| problem.order(side, low, *margin, high));
        }
        problem
    }

    /// Adds `low + margin <= high`.
    fn order(&mut self, side: usize, low: &Expr, margin: i64, high: &Expr) {
        let gap = self.linear(side, high).zip(self.linear(side, low)).and_then(|(high, low)| high.minus(&low));
        gap.into_iter().for_each(|gap| self.system.bound(&gap, Some(margin.into()), None));
    }

    fn linear(&mut self, side: usize, expr: &Expr) -> Option<Linear> {
        let add = |sum: Linear, term: &Term| sum.combined(1, &self.variable(side, &term.atoms), term.coefficient);
        expr.terms().iter().try_fold(Linear::constant(expr.offset().into()), add)
    }

    /// The first expression as the first access sees it, less the second as the second does.
    fn difference(&mut self, [first, second]: &[Expr; 2]) -> Option<Linear> {
        self.linear(0, first)?.minus(&self.linear(1, second)?)
    }

    fn variable(&mut self, side: usize, atoms: &[Atom]) -> Linear {
        let expr = product(atoms);
        let key = (Some(side).filter(|_| !self.nest.is_invariant(&expr)), atoms.to_vec());
        if let Some(number) = self.variables.get_index_of(&key) {
            return Linear::variable(number);
        }
        let (low, high) = self.domains[side].range(atoms);
        let variable = Linear::variable(self.variables.insert_full(key, (low, high)).0);
        // The limits of a type say little, and every row costs time.
        let telling = |bound: &i128| bound.abs() < i128::from(i32::MAX) / 2;
        self.system.bound(&variable, Some(low).filter(telling), Some(high).filter(telling));
        let facts = &self.domains[side].facts;
        match atoms {
            &[Atom::Value(value, Sign::Unsigned)] => {
                self.order(side, &Atom::Value(value, Sign::Signed).into(), 0, &expr)
            }
            [Atom::Quotient(pair)] if facts.range(&pair[0]).0 >= 0 && exact::fits(facts, &pair[0]) => {
                if let Some(divisor @ 1..) = pair[1].as_constant() {
                    self.order(side, &(&expr * divisor), 0, &pair[0]);
                }
            }
            _ => {}
        }
        variable
    }

    /// Adds that the accesses overlap. False if some of that was lost for want of a bound.
    fn equate(&mut self, references: [&Reference<'a>; 2]) -> bool {
        let mut subscripts = references.map(|reference| reference.address.clone());
        let mut sizes = references.map(|reference| reference.bytes);
        let Some(difference) = self.difference(&subscripts) else { return false };
        let ranges = difference.terms().map(|(variable, coefficient)| (coefficient, self.variables[variable]));
        if !references.iter().all(|reference| reference.is_exact) && !exact::sum_fits(difference.constant, ranges) {
            return false;
        }
        let mut equations = Vec::new();
        while let Some((outer, inner)) =
            self.delinearize(&subscripts, sizes).filter(|_| equations.len() < MAX_DIMENSIONS)
        {
            equations.push((inner, sizes));
            (subscripts, sizes) = (outer, [1, 1]);
        }
        let is_complete = self.strides(&subscripts).is_empty();
        for (subscripts, [first, second]) in equations.into_iter().chain([(subscripts, sizes)]) {
            if let Some(difference) = self.difference(&subscripts) {
                self.system.bound(&difference, Some(1 - i128::from(first)), Some(i128::from(second) - 1));
            }
        }
        is_complete
    }

    /// The invariants that are not constant and multiply something that varies, simplest first.
    fn strides(&self, subscripts: &[Expr; 2]) -> Vec<Expr> {
        let mut strides = Vec::new();
        for subscript in subscripts.iter().filter(|subscript| is_small(subscript)) {
            let varying = subscript.atoms().filter(|&atom| !self.nest.is_invariant(&atom.clone().into()));
            let factors = varying.map(|atom| subscript.split(atom).1).filter(|factor| self.nest.is_invariant(factor));
            strides.extend(factors.filter_map(|factor| {
                factor.divided_exactly(content(&factor) * leading(&factor)?.coefficient.signum())
            }));
        }
        strides.sort_by_key(|stride| {
            (leading(stride).map(|term| term.atoms.len()), stride.terms().len(), stride.offset() != 0)
        });
        distinct(strides)
    }

    /// Splits both subscripts into a row and a place in it, so that the accesses can meet only within one row.
    fn delinearize(&mut self, subscripts: &[Expr; 2], sizes: [u64; 2]) -> Option<([Expr; 2], [Expr; 2])> {
        let mut splits = Vec::new();
        for stride in self.strides(subscripts).into_iter().take(MAX_DIMENSIONS) {
            let [Some(first), Some(second)] = subscripts.each_ref().map(|subscript| divide(subscript, &stride)) else {
                continue;
            };
            let rows = [first.0, second.0];
            let Some(between) = self.difference(&rows) else { continue };
            let unit = gcd(between.content(), between.constant as i64);
            let row_bytes = &stride * unit;
            // A place that counts down from the end of its row has lent that row's size to the quotient.
            for shift in [0, 1, -1] {
                let rows = [&rows[0] + -shift * unit, rows[1].clone()];
                let places = [&first.1 + &(&row_bytes * shift), second.1.clone()];
                if self.stays_within(&places, sizes, &row_bytes) == Some(true) {
                    return Some((rows, places));
                }
            }
            splits.push((rows, [first.1, second.1], row_bytes));
        }
        let assumable =
            |(rows, places, row_bytes)| self.assume_within(&places, sizes, &row_bytes).map(|()| (rows, places));
        splits.into_iter().find_map(assumable)
    }

    /// Whether the places are always less than a row apart.
    fn stays_within(&mut self, places: &[Expr; 2], sizes: [u64; 2], row_bytes: &Expr) -> Option<bool> {
        let (gap, row) = (self.difference(places)?, self.linear(0, row_bytes)?);
        let excesses = [gap.combined(1, &row, -1)?, gap.combined(-1, &row, -1)?];
        let may_exceed = |(excess, size)| self.system.with(excess, Some(1 - i128::from(size)), None).is_feasible();
        Some(!excesses.iter().zip(sizes).any(may_exceed))
    }

    /// Assumes what [`Self::stays_within`] could not prove, if it can be tested in front of the nest.
    fn assume_within(&mut self, places: &[Expr; 2], sizes: [u64; 2], row_bytes: &Expr) -> Option<()> {
        let assumed = self.assumed.as_mut()?;
        let [first, second] = [0, 1].map(|side| self.domains[side].sweep(self.nest, &places[side], sizes[side]));
        let ((first, bounds), (second, more)) = first.zip(second)?;
        let spans = [&first.end - &second.start, &second.end - &first.start];
        let fits = |expr| self.domains.iter().any(|domain| exact::fits(&domain.facts, expr));
        self.domains
            .iter()
            .flat_map(|domain| domain.counts())
            .chain(&spans)
            .chain([row_bytes])
            .all(fits)
            .then_some(())?;
        let within = spans.map(|span| Predicate::Compare(Comparison::new(span, IntPredicate::Sle, row_bytes.clone())));
        assumed.extend(bounds.into_iter().chain(more).chain(within));
        Some(())
    }

    fn solve(&mut self) -> Relation {
        let loops = self.loops;
        let iterations = |&lp: &Loop| [0, 1].map(|side| self.variable(side, &[Atom::Iteration(lp)]));
        let iterations: Vec<[Linear; 2]> = loops.iter().map(iterations).collect();
        let steps: Vec<Linear> = iterations.iter().filter_map(|[first, second]| second.minus(first)).collect();
        let clamp = |bound: i128| bound.clamp((-i64::MAX).into(), i64::MAX.into()) as i64;
        let ranges = steps.iter().map(|step| self.system.range(step).map(|(low, high)| (clamp(low), clamp(high))));
        match ranges.collect::<Option<Vec<_>>>() {
            Some(distances) => Relation::new(self.vectors(&self.system, &steps, &distances, 0, true), &distances),
            None => Relation::new(Vec::new(), &vec![(0, 0); steps.len()]),
        }
    }

    /// The direction vectors of the levels from `level` on. `in_step` says that all outer directions are `=`.
    fn vectors(
        &self,
        system: &System,
        steps: &[Linear],
        distances: &[(i64, i64)],
        level: usize,
        in_step: bool,
    ) -> Vec<Vec<Directions>> {
        if level == steps.len().min(MAX_REFINED_LEVELS) {
            return vec![vec![Directions::ALL; steps.len() - level]];
        }
        let mut tails: Vec<(Directions, Vec<Vec<Directions>>)> = Vec::new();
        for (direction, low, high) in [
            (Directions::LESS, Some(1), None),
            (Directions::EQUAL, Some(0), Some(0)),
            (Directions::GREATER, None, Some(-1)),
        ] {
            if low.is_some_and(|low| distances[level].1 < low) || high.is_some_and(|high| distances[level].0 > high) {
                continue;
            }
            let mut narrowed = system.with(&steps[level], low.map(i128::from), high.map(i128::from));
            let in_step = in_step && direction == Directions::EQUAL;
            if in_step {
                self.share_values(&mut narrowed, &self.loops[..=level]);
            }
            if narrowed.is_feasible() {
                let tail = self.vectors(&narrowed, steps, distances, level + 1, in_step);
                match tails.iter_mut().find(|entry| entry.1 == tail) {
                    Some(entry) => entry.0 = entry.0.with(direction),
                    None => tails.push((direction, tail)),
                }
            }
        }
        let prefixed = |(head, tails): (Directions, Vec<Vec<Directions>>)| {
            tails.into_iter().map(move |tail| [vec![head], tail].concat())
        };
        tails.into_iter().flat_map(prefixed).collect()
    }

    /// Adds that both accesses see the same value of whatever changes only with the iterations of `loops`.
    fn share_values(&self, system: &mut System, loops: &[Loop]) {
        let nest = self.nest;
        let differs = |atom: &Atom| match *atom {
            Atom::Iteration(lp) => !loops.contains(&lp),
            Atom::Value(value, _) => {
                let home = nest.func.def_block(value).and_then(|block| nest.loops.loop_of(block));
                home.is_some_and(|home| nest.loops.encloses(nest.root, home) && !loops.contains(&home))
            }
            _ => false,
        };
        for (ours, (_, atoms)) in self.variables.keys().enumerate().filter(|(_, key)| key.0 == Some(0)) {
            let theirs =
                self.variables.get_index_of(&(Some(1), atoms.clone())).filter(|_| !product(atoms).any_atom(&differs));
            let gap = theirs.and_then(|theirs| Linear::variable(ours).minus(&Linear::variable(theirs)));
            gap.into_iter().for_each(|gap| system.bound(&gap, Some(0), Some(0)));
        }
    }
}

fn coefficients(expr: &Expr) -> impl Iterator<Item = i64> {
    expr.terms().iter().map(|term| term.coefficient).chain([expr.offset()])
}

fn is_small(expr: &Expr) -> bool {
    coefficients(expr).all(|coefficient| coefficient.unsigned_abs() < MAX_COEFFICIENT)
}

fn content(expr: &Expr) -> i64 {
    coefficients(expr).fold(0, gcd)
}

fn leading(expr: &Expr) -> Option<&Term> {
    expr.terms().iter().max_by_key(|term| term.atoms.len())
}

/// A quotient and a remainder: `dividend` is `quotient * divisor + remainder`.
pub(crate) fn divide(dividend: &Expr, divisor: &Expr) -> Option<(Expr, Expr)> {
    let lead = leading(divisor)?;
    let divide_term = |term: &Term| {
        let mut atoms = term.atoms.clone();
        for factor in &lead.atoms {
            atoms.remove(atoms.iter().position(|atom| atom == factor)?);
        }
        (term.coefficient % lead.coefficient == 0)
            .then(|| Term { atoms, coefficient: term.coefficient / lead.coefficient })
    };
    let (mut quotient, mut remainder) = (Expr::default(), dividend.clone());
    for _ in 0..MAX_DIMENSIONS {
        is_small(&remainder).then_some(())?;
        let part = Expr::sum(remainder.terms().iter().filter_map(divide_term), 0);
        (quotient, remainder) = (&quotient + &part, &remainder - &(&part * divisor));
    }
    is_small(&remainder).then_some((quotient, remainder))
}
