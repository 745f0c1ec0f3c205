//! The counters that a loop could run on, and how each could meet a demand.

use super::demands::{Demand, Demands, Kind, MAX_OFFSET};
use crate::analysis::scev::{Affine, Expr};
use hopt_ir::{Function, Type};

/// A set of candidates is one `u64`.
const MAX_CANDIDATES: usize = 40;
/// A counter whose step is at most this many times that of a walk through memory cannot come full circle.
const MAX_STEP_RATIO: u64 = 1 << 12;

pub(super) struct Candidate {
    pub(super) affine: Affine,
    pub(super) ty: Type,
    /// The demands that it may meet, if it may start as poison where others would not; else none.
    only_for: Option<Vec<usize>>,
}

/// The counters that the loop has, at the same indexes, and then new ones.
pub(super) struct Candidates(pub(super) Vec<Candidate>);

/// How a demand follows from a counter.
#[derive(Clone)]
pub(super) enum Formula {
    /// `base + counter * factor`, from an integer counter.
    Scaled { base: Expr, factor: i64 },
    /// `counter + offset`, from a pointer into the same object.
    Shifted { offset: Expr },
    /// The exit is taken in the iteration that starts with the counter at `last`.
    Until { last: Expr },
}

impl Candidates {
    pub(super) fn new(func: &Function, demands: &Demands) -> Self {
        let mut this = Self(Vec::new());
        for (index, counter) in demands.counters.iter().enumerate() {
            let users =
                || (0..demands.list.len()).filter(|&user| demands.list[user].present.counters & 1 << index != 0);
            let is_defined =
                func.as_bits(counter.carried.initial).is_some() || users().any(|user| demands.list[user].is_certain);
            let only_for = (!is_defined).then(|| users().collect());
            this.0.push(Candidate { affine: counter.affine.clone(), ty: func.ty(counter.carried.current), only_for });
        }
        for demand in &demands.list {
            if matches!(demand.kind, Kind::Addresses(_)) {
                this.add(Affine { start: 0.into(), step: demand.affine.step.clone() }, Type::I64, None);
            }
        }
        for (index, demand) in demands.list.iter().enumerate() {
            let is_defined = demand.is_certain || demand.affine.start.as_constant().is_some();
            match &demand.kind {
                Kind::Addresses(_) | Kind::Value(..)
                    if !demand.ty.is_ptr() || demand.affine.start.base_pointer(func).is_some() =>
                {
                    this.add(demand.affine.clone(), demand.ty, (!is_defined).then(|| vec![index]));
                }
                // Counting down to zero frees the register of the bound.
                Kind::Test { distance, unit: 1, .. } => {
                    this.add(Affine { start: distance + 1, step: (-1).into() }, Type::I64, Some(vec![index]));
                }
                _ => {}
            }
        }
        this
    }

    fn add(&mut self, affine: Affine, ty: Type, only_for: Option<Vec<usize>>) {
        let is_known = self.0.iter().any(|known| known.affine == affine && known.ty == ty && known.only_for.is_none());
        if !is_known && self.0.len() < MAX_CANDIDATES {
            self.0.push(Candidate { affine, ty, only_for });
        }
    }
}

impl Candidate {
    /// How it meets the demand at `index`, if it can.
    pub(super) fn formula(&self, func: &Function, demands: &Demands, index: usize) -> Option<Formula> {
        let Demand { kind, affine, ty, .. } = &demands.list[index];
        self.only_for.as_ref().is_none_or(|allowed| allowed.contains(&index)).then_some(())?;
        if let Kind::Test { distance, unit, max_count, .. } = kind {
            let step = self
                .affine
                .step
                .as_constant()
                .filter(|&step| self.ty.bits() == 64 && step.checked_rem(*unit) == Some(0))?;
            // The counter must not meet its last value early, by wrapping around.
            let is_faithful = (step / unit) % 2 != 0
                || max_count.leading_zeros() >= step.trailing_zeros()
                || step.unsigned_abs() <= demands.walk.saturating_mul(MAX_STEP_RATIO);
            return is_faithful.then(|| Formula::Until { last: &self.affine.start + &(distance * (step / unit)) });
        }
        let base_pointer = affine.start.base_pointer(func);
        (!ty.is_ptr() || base_pointer.is_some()).then_some(())?;
        if self.ty.is_ptr() {
            let is_alike =
                ty.is_ptr() && affine.step == self.affine.step && base_pointer == self.affine.start.base_pointer(func);
            return is_alike.then(|| Formula::Shifted { offset: &affine.start - &self.affine.start });
        }
        let factor = ratio(&affine.step, &self.affine.step).filter(|_| ty.bits() <= self.ty.bits())?;
        let base = &affine.start - &(&self.affine.start * factor);
        (!ty.is_ptr() || base.base_pointer(func) == base_pointer).then_some(Formula::Scaled { base, factor })
    }
}

/// The constant that `unit` must be multiplied by to give `step`.
fn ratio(step: &Expr, unit: &Expr) -> Option<i64> {
    let leading = |expr: &Expr| expr.terms().first().map_or(expr.offset(), |term| term.coefficient);
    let factor = leading(step).checked_div(leading(unit))?;
    (&(unit * factor) == step && (-MAX_OFFSET..MAX_OFFSET).contains(&factor)).then_some(factor)
}
