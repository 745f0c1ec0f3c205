//! Polynomials over 64-bit wrapping integers.

use hopt_ir::analysis::Loop;
use hopt_ir::{IntPredicate, Value};
use smallvec::{SmallVec, smallvec};
use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

/// How a value narrower than 64 bits is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    pub(crate) fn of(predicate: IntPredicate) -> Self {
        if predicate.is_signed() || predicate.is_equality() { Self::Signed } else { Self::Unsigned }
    }

    /// The lowest and highest number of `bits` bits.
    pub(crate) fn limits(self, bits: u32) -> (i128, i128) {
        match self {
            Self::Signed => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Self::Unsigned => (0, (1 << bits) - 1),
        }
    }

    /// The low `bits` bits of `value`, extended.
    pub(crate) fn extend(self, value: i64, bits: u32) -> i64 {
        let raised = value << (64 - bits);
        if self == Self::Signed { raised >> (64 - bits) } else { (raised as u64 >> (64 - bits)) as i64 }
    }

    /// `a <= b`.
    pub(crate) fn at_most(self) -> IntPredicate {
        if self == Self::Signed { IntPredicate::Sle } else { IntPredicate::Ule }
    }
}

/// A variable of a polynomial.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    /// A value that is not analysed further, extended to 64 bits. One of 64 bits is always `Signed`.
    Value(Value, Sign),
    /// The back edges that the loop has taken since it was entered.
    Iteration(Loop),
    /// The low bits of an expression, extended again.
    Extend(Sign, u32, Rc<Expr>),
    Max(Sign, Rc<[Expr; 2]>),
    Min(Sign, Rc<[Expr; 2]>),
    /// The unsigned quotient, or the dividend if the divisor is zero.
    Quotient(Rc<[Expr; 2]>),
}

impl Atom {
    /// The expressions inside it.
    pub(crate) fn parts(&self) -> &[Expr] {
        match self {
            Self::Value(..) | Self::Iteration(_) => &[],
            Self::Extend(_, _, inner) => std::slice::from_ref(inner),
            Self::Max(_, pair) | Self::Min(_, pair) | Self::Quotient(pair) => &pair[..],
        }
    }
}

/// A nonzero coefficient times one or more atoms, which are sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term {
    pub(crate) atoms: SmallVec<[Atom; 1]>,
    pub(crate) coefficient: i64,
}

/// A constant plus terms. The form is canonical, so equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Expr {
    terms: Vec<Term>,
    constant: i64,
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Self { terms: vec![Term { atoms: smallvec![atom], coefficient: 1 }], constant: 0 }
    }
}

impl Expr {
    /// The sum of any terms, in any order. One without atoms is a constant.
    pub(crate) fn sum(terms: impl IntoIterator<Item = Term>, mut constant: i64) -> Self {
        let mut terms: Vec<Term> = terms.into_iter().collect();
        terms.iter_mut().for_each(|term| term.atoms.sort());
        terms.sort();
        terms.dedup_by(|later, kept| {
            let alike = later.atoms == kept.atoms;
            if alike {
                kept.coefficient = kept.coefficient.wrapping_add(later.coefficient);
            }
            alike
        });
        if terms.first().is_some_and(|term| term.atoms.is_empty()) {
            constant = constant.wrapping_add(terms.remove(0).coefficient);
        }
        terms.retain(|term| term.coefficient != 0);
        Self { terms, constant }
    }

    pub(crate) fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The constant term.
    pub(crate) fn offset(&self) -> i64 {
        self.constant
    }

    /// All but the constant term.
    pub(crate) fn without_offset(&self) -> Self {
        Self { terms: self.terms.clone(), constant: 0 }
    }

    pub(crate) fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self - other`, if that is a constant.
    pub(crate) fn distance_from(&self, other: &Self) -> Option<i64> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }

    /// `self + other`, if that is a constant.
    pub(crate) fn distance_from_negated(&self, other: &Self) -> Option<i64> {
        let cancel = |(own, other): (&Term, &Term)| {
            own.coefficient == other.coefficient.wrapping_neg() && own.atoms == other.atoms
        };
        let cancels = self.terms.len() == other.terms.len() && self.terms.iter().zip(&other.terms).all(cancel);
        cancels.then(|| self.constant.wrapping_add(other.constant))
    }

    /// `self + other * factor`, by merging the sorted terms.
    fn plus_multiple(&self, other: &Self, factor: i64) -> Self {
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        let mut own = self.terms.iter().peekable();
        for term in &other.terms {
            let mut coefficient = term.coefficient.wrapping_mul(factor);
            while let Some(next) = own.peek() {
                match next.atoms.cmp(&term.atoms) {
                    Ordering::Less => terms.push((*next).clone()),
                    Ordering::Equal => coefficient = coefficient.wrapping_add(next.coefficient),
                    Ordering::Greater => break,
                }
                own.next();
            }
            if coefficient != 0 {
                terms.push(Term { coefficient, ..term.clone() });
            }
        }
        terms.extend(own.cloned());
        Self { terms, constant: self.constant.wrapping_add(other.constant.wrapping_mul(factor)) }
    }

    /// The atom and its coefficient, if the rest is a constant.
    pub(crate) fn as_linear(&self) -> Option<(&Atom, i64)> {
        let [Term { atoms, coefficient }] = &self.terms[..] else { return None };
        (atoms.len() == 1).then(|| (&atoms[0], *coefficient))
    }

    /// The atoms of its terms, without those inside other atoms.
    pub(crate) fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms.iter().flat_map(|term| &term.atoms)
    }

    /// Whether `test` holds of any atom, however deep.
    pub(crate) fn any_atom(&self, test: &impl Fn(&Atom) -> bool) -> bool {
        self.atoms().any(|atom| test(atom) || atom.parts().iter().any(|part| part.any_atom(test)))
    }

    /// `(rest, factor)` such that `self` is `rest + factor * atom`. `factor` keeps any higher powers.
    pub(crate) fn split(&self, atom: &Atom) -> (Self, Self) {
        if !self.atoms().any(|other| other == atom) {
            return (self.clone(), Self::default());
        }
        let (mut with, without): (Vec<Term>, Vec<Term>) =
            self.terms.iter().cloned().partition(|term| term.atoms.contains(atom));
        for term in &mut with {
            let position = term.atoms.iter().position(|factor| factor == atom).expect("the term has the atom");
            term.atoms.remove(position);
        }
        (Self { terms: without, constant: self.constant }, Self::sum(with, 0))
    }

    /// Puts expressions in the place of the atoms for which `replacement` has one.
    pub(crate) fn substitute(&self, replacement: &impl Fn(&Atom) -> Option<Self>) -> Self {
        let factor = |atom: &Atom| {
            let part = |index: usize| atom.parts()[index].substitute(replacement);
            replacement(atom).unwrap_or_else(|| match *atom {
                Atom::Value(..) | Atom::Iteration(_) => atom.clone().into(),
                Atom::Extend(sign, bits, _) => part(0).extended(sign, bits),
                Atom::Max(sign, _) => part(0).greater(sign, part(1)),
                Atom::Min(sign, _) => part(0).lesser(sign, part(1)),
                Atom::Quotient(_) => part(0).quotient(part(1)),
            })
        };
        let product = |term: &Term| {
            term.atoms.iter().fold(Self::from(term.coefficient), |product, atom| &product * &factor(atom))
        };
        self.terms.iter().fold(self.constant.into(), |sum, term| &sum + &product(term))
    }

    /// `self / divisor`, if that divides every coefficient.
    pub(crate) fn divided_exactly(&self, divisor: i64) -> Option<Self> {
        let divide = |number: i64| (number.checked_rem(divisor)? == 0).then(|| number / divisor);
        let terms = self
            .terms
            .iter()
            .map(|term| Some(Term { atoms: term.atoms.clone(), coefficient: divide(term.coefficient)? }));
        Some(Self { terms: terms.collect::<Option<_>>()?, constant: divide(self.constant)? })
    }

    /// The low `bits` bits, extended.
    pub(crate) fn extended(self, sign: Sign, bits: u32) -> Self {
        match self.as_constant() {
            _ if bits == 64 => self,
            Some(constant) => sign.extend(constant, bits).into(),
            None => Atom::Extend(sign, bits, Rc::new(self)).into(),
        }
    }

    pub(crate) fn greater(self, sign: Sign, other: Self) -> Self {
        match self.constant_order(sign, &other) {
            Some(is_lesser) => {
                if is_lesser {
                    other
                } else {
                    self
                }
            }
            None => Atom::Max(sign, Rc::new([self, other])).into(),
        }
    }

    pub(crate) fn lesser(self, sign: Sign, other: Self) -> Self {
        match self.constant_order(sign, &other) {
            Some(is_lesser) => {
                if is_lesser {
                    self
                } else {
                    other
                }
            }
            None => Atom::Min(sign, Rc::new([self, other])).into(),
        }
    }

    fn constant_order(&self, sign: Sign, other: &Self) -> Option<bool> {
        Some(sign.at_most().holds((self.as_constant()? as u64).into(), (other.as_constant()? as u64).into(), 64))
    }

    pub(crate) fn quotient(self, divisor: Self) -> Self {
        match (self.as_constant(), divisor.as_constant()) {
            (_, Some(0 | 1)) => self,
            (Some(dividend), Some(divisor)) => ((dividend as u64 / divisor as u64) as i64).into(),
            _ => Atom::Quotient(Rc::new([self, divisor])).into(),
        }
    }
}

impl Add for &Expr {
    type Output = Expr;
    fn add(self, other: Self) -> Expr {
        self.plus_multiple(other, 1)
    }
}

impl Add<i64> for &Expr {
    type Output = Expr;
    fn add(self, constant: i64) -> Expr {
        Expr { terms: self.terms.clone(), constant: self.constant.wrapping_add(constant) }
    }
}

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl Sub for &Expr {
    type Output = Expr;
    fn sub(self, other: Self) -> Expr {
        self.plus_multiple(other, -1)
    }
}

impl Mul<i64> for &Expr {
    type Output = Expr;
    fn mul(self, factor: i64) -> Expr {
        Expr::default().plus_multiple(self, factor)
    }
}

impl Mul for &Expr {
    type Output = Expr;
    fn mul(self, other: Self) -> Expr {
        match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => return other * factor,
            (_, Some(factor)) => return self * factor,
            _ => {}
        }
        let all_terms = |expr: &Expr| -> Vec<Term> {
            expr.terms.iter().cloned().chain([Term { atoms: SmallVec::new(), coefficient: expr.constant }]).collect()
        };
        let (left, right) = (all_terms(self), all_terms(other));
        let product = |left: &Term, right: &Term| Term {
            atoms: left.atoms.iter().chain(&right.atoms).cloned().collect(),
            coefficient: left.coefficient.wrapping_mul(right.coefficient),
        };
        Expr::sum(left.iter().flat_map(|left| right.iter().map(move |right| product(left, right))), 0)
    }
}

/// `start + step * iteration`, where neither changes in the loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Affine {
    pub(crate) start: Expr,
    pub(crate) step: Expr,
}

impl Affine {
    /// The value in one iteration.
    pub(crate) fn at(&self, iteration: &Expr) -> Expr {
        &self.start + &(&self.step * iteration)
    }
}

/// A comparison of two 64-bit numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Comparison {
    pub(crate) predicate: IntPredicate,
    pub(crate) left: Expr,
    pub(crate) right: Expr,
}

impl Comparison {
    pub(crate) fn new(left: impl Into<Expr>, predicate: IntPredicate, right: impl Into<Expr>) -> Self {
        Self { predicate, left: left.into(), right: right.into() }
    }

    pub(crate) fn inverse(&self) -> Self {
        Self { predicate: self.predicate.inverse(), ..self.clone() }
    }

    /// The same comparison without `>` and `>=`.
    pub(crate) fn ascending(self) -> Self {
        use IntPredicate::*;
        match self.predicate {
            Sgt | Sge | Ugt | Uge => Self::new(self.right, self.predicate.swapped(), self.left),
            _ => self,
        }
    }

    /// The atom that an equality fixes, and its value.
    pub(crate) fn solve(&self) -> Option<(Atom, i64)> {
        let difference = &self.left - &self.right;
        let (atom, coefficient) = difference.as_linear().filter(|_| self.predicate == IntPredicate::Eq)?;
        (coefficient.unsigned_abs() == 1).then(|| (atom.clone(), difference.offset().wrapping_mul(-coefficient)))
    }
}
