//! Versions a loop on its strides being those that make its accesses consecutive.

use super::guard::Predicate;
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::MIN_HOT_COUNT;
use super::version::{Guard, MAX_VERSIONED_SIZE};
use crate::analysis::scev::{Affine, Atom, Comparison, Expr, Scev, Term};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Function, IntPredicate, LoopHints, Op};

static MIN_SHARE: Parameter =
    Parameter::number("version-stride-prcnt", 75, [0, 100], "the share of a loop's entries that must have the stride");
pub(crate) static PARAMETERS: &[&Parameter] = &[&MIN_SHARE, &MAX_VERSIONED_SIZE, &MIN_HOT_COUNT, &FORCE];

/// How often a stride that no profile covers is taken to be one element.
const GUESSED_SHARE: f64 = 0.8;
/// The most strides that one guard tests.
const MAX_STRIDES: usize = 4;
/// What an iteration saves for each stride, in operations: the counter that it no longer needs.
const SAVING: f64 = 1.0;

/// A value that `variable` is expected to have on `share` of the entries.
struct Stride {
    variable: Atom,
    value: i64,
    share: f64,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for_each_loop(func, cx, Order::InnerFirstLookingOut, |func, site, cx| {
        let strides = likely_strides(func, cx, site)?;
        let equality = |stride: &Stride| {
            Predicate::Compare(Comparison::new(stride.variable.clone(), IntPredicate::Eq, stride.value))
        };
        let predicates: Vec<Predicate> = strides.iter().map(equality).collect();
        let passing = strides.iter().map(|stride| stride.share).fold(1.0, f64::min);
        site.require_hot(func, cx)?;
        let guard = Guard::plan(func, site, cx, &predicates, passing)?;
        let saving = passing * SAVING * strides.len() as f64 * (site.trips(func).histogram.mean() + 1.0);
        require(cx.is_forced() || saving > guard.cost_per_entry(site), "the loop is too short to pay for the checks")?;
        let place = guard.describe(site);
        guard.apply(func);
        Ok(format!("versioned on {}, {place}", crate::scalar::count(strides.len(), "unit stride")))
    });
}

fn likely_strides(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Verdict<Vec<Stride>> {
    let (mut strides, mut obstacle) = (Vec::<Stride>::new(), Declined::SILENTLY);
    if !site.is_innermost() || site.hints(func).contains(LoopHints::FALLBACK) {
        return Err(obstacle);
    }
    let scev = site.scev(func);
    for op in site.loops.ops(func, site.lp) {
        let Some(address) = func.accessed(op).and_then(|access| scev.affine_value(access.0, site.lp)) else { continue };
        match likely_stride(func, cx, site, &scev, op, &address) {
            Ok(stride)
                if strides.len() < MAX_STRIDES && strides.iter().all(|known| known.variable != stride.variable) =>
            {
                strides.push(stride)
            }
            Err(declined) if declined.reason().is_some() => obstacle = declined,
            _ => {}
        }
    }
    if strides.is_empty() { Err(obstacle) } else { Ok(strides) }
}

fn likely_stride(
    func: &Function,
    cx: &Context<'_>,
    site: Site<'_>,
    scev: &Scev<'_>,
    access: Op,
    address: &Affine,
) -> Verdict<Stride> {
    let Some((variable @ Atom::Value(..), unit)) = address.step.as_linear() else { return Err(Declined::SILENTLY) };
    let size = func.accessed(access).map_or(0, |access| access.1.bytes() as i64);
    let (bytes, share) = match func.value_profile(access).and_then(|profile| Some((profile, profile.common.first()?.0)))
    {
        Some((profile, bytes)) => (bytes, profile.share(bytes)),
        None => {
            require(
                cx.is_forced() || !is_dimension(func, site, scev, variable, address),
                "its stride looks like the length of a row",
            )?;
            (size * unit.signum(), GUESSED_SHARE)
        }
    };
    if !cx.is_forced() {
        require(100.0 * share >= cx.param(&MIN_SHARE) as f64, "no stride is common enough")?;
        require(bytes.unsigned_abs() == size.unsigned_abs(), "its usual stride is not one element")?;
    }
    let wanted = Expr::from(bytes.wrapping_sub(address.step.offset())).divided_exactly(unit);
    Ok(Stride { variable: variable.clone(), value: wanted.ok_or(Declined::SILENTLY)?.offset(), share })
}

/// Whether `stride` is also a bound of the loop, or steps over rows that something else indexes.
fn is_dimension(func: &Function, site: Site<'_>, scev: &Scev<'_>, stride: &Atom, address: &Affine) -> bool {
    let is_stride = |atom: &Atom| atom == stride;
    let is_column = |term: &Term| {
        !term
            .atoms
            .iter()
            .any(|atom| is_stride(atom) || matches!(*atom, Atom::Value(value, _) if func.ty(value).is_ptr()))
    };
    address.start.terms().iter().any(is_column)
        || scev.trip_count(site.lp).is_some_and(|trips| trips.count.any_atom(&is_stride))
}
