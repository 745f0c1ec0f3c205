//! Groups the loads and stores into arrays, recovers their subscripts, and finds the checks that keep arrays apart.

use super::{Address, Carrier, Meeting, Model, Space};
use crate::analysis::dependence::system::{Linear, Solver, gcd};
use crate::analysis::dependence::{Nest, distinct, divide};
use crate::analysis::scev::{Atom, Expr, Scev, Sign, Term};
use crate::loops::guard::{ByteRange, Predicate};
use crate::loops::site::{Verdict, require};
use hopt_ir::{Function, Op, Value};

const MAX_REFERENCES: usize = 128;
const MAX_PAIRS_CHECKED: usize = 32;
/// Constant steps from this many elements on are taken for rows.
const MIN_ROW_ELEMENTS: i64 = 8;
const MAX_STEP: u64 = 1 << 28;

/// A load or store at an affine address.
struct Member {
    reference: usize,
    path: Vec<usize>,
    bytes: i64,
    /// From the array's base.
    offset: Expr,
}

/// The accesses through one pointer.
struct Array {
    pointer: Value,
    /// What all its addresses have in common.
    base: Expr,
    members: Vec<Member>,
}

pub(super) fn recover(
    model: &mut Model,
    func: &Function,
    scev: &Scev<'_>,
    nest: &Nest<'_>,
    solver: &Solver,
) -> Verdict {
    let count = model.references.len();
    require(count <= MAX_REFERENCES, "the nest has too many memory accesses")?;
    let arrays = group(model, func, scev);
    let mut array_of = vec![None; count];
    for (index, array) in arrays.iter().enumerate() {
        array.members.iter().for_each(|member| array_of[member.reference] = Some(index));
        if array.members.iter().any(|member| model.references[member.reference].writes) {
            let subscripts = subscripts(&mut model.space, array, solver).unwrap_or_default();
            for (member, subscripts) in array.members.iter().zip(subscripts) {
                model.references[member.reference].subscripts = subscripts;
            }
        }
    }

    let access = |op: Op| nest.accesses().iter().find(|access| access.op == op).expect("it touches memory");
    let mut ranges: Vec<Option<Option<ByteRange>>> = vec![None; arrays.len()];
    let mut apart = Vec::new();
    model.meetings = vec![Meeting::Never; count * count];
    for (first, second) in (0..count).flat_map(|first| (first..count).map(move |second| (first, second))) {
        let [one, other] = [first, second].map(|index| &model.references[index]);
        let (Carrier::Memory(one_op), Carrier::Memory(other_op)) = (one.carrier, other.carrier) else { continue };
        let meeting = match (array_of[first], array_of[second]) {
            _ if !one.writes && !other.writes => Meeting::Never,
            (Some(ours), Some(theirs)) if ours == theirs && !one.subscripts.is_empty() => Meeting::BySubscripts,
            _ if !nest.may_conflict(access(one_op), access(other_op)) => Meeting::Never,
            (Some(ours), Some(theirs)) if ours != theirs => {
                let mut has_range = |index: usize| {
                    ranges[index].get_or_insert_with(|| range(&mut model.space, &arrays[index])).is_some()
                };
                let is_checked = has_range(ours) && has_range(theirs);
                apart.extend(is_checked.then_some([ours.min(theirs), ours.max(theirs)]));
                if is_checked { Meeting::Never } else { Meeting::Anywhere }
            }
            _ => Meeting::Anywhere,
        };
        (model.meetings[first * count + second], model.meetings[second * count + first]) = (meeting, meeting);
    }

    let apart = distinct(apart);
    require(apart.len() <= MAX_PAIRS_CHECKED, "too many of its arrays may overlap")?;
    let is_relied_on = |&(index, array): &(usize, &Array)| {
        ranges[index].is_some() || !model.references[array.members[0].reference].subscripts.is_empty()
    };
    let members = arrays.iter().enumerate().filter(is_relied_on).flat_map(|entry| &entry.1.members);
    let offsets: Vec<Expr> = members.map(|member| member.offset.clone()).collect();
    offsets.iter().flat_map(Expr::atoms).for_each(|atom| model.space.add_symbol(atom));
    model.predicates = model.space.predicates(&offsets)?;
    let range = |index: usize| ranges[index].clone().flatten().expect("a checked array has a range");
    model.predicates.extend(apart.into_iter().map(|[first, second]| Predicate::Disjoint(range(first), range(second))));
    Ok(())
}

/// Gives the affine references their addresses, and sorts them by the pointers that they start from.
fn group(model: &mut Model, func: &Function, scev: &Scev<'_>) -> Vec<Array> {
    let (root, mut arrays) = (model.space.loops[0].lp, Vec::<Array>::new());
    let references =
        model.statements.iter().flat_map(|it| it.references.iter().map(|&index| (index, it.loops.clone())));
    for (reference, path) in references.collect::<Vec<_>>() {
        let Carrier::Memory(op) = model.references[reference].carrier else { continue };
        let Some((pointer, ty)) = func.accessed(op) else { continue };
        let address = model.space.in_counters(&scev.seen_from(func.block_of(op), pointer, None));
        let is_affine = |term: &Term| {
            let varying: Vec<&Atom> =
                term.atoms.iter().filter(|&atom| !scev.is_invariant(&atom.clone().into(), root)).collect();
            let is_step =
                |atom| model.space.counter(atom, &path).is_some() && term.coefficient.unsigned_abs() < MAX_STEP;
            varying.is_empty() || matches!(varying[..], [atom] if is_step(atom))
        };
        let Some(pointer) = address.base_pointer(func).filter(|_| address.terms().iter().all(is_affine)) else {
            continue;
        };
        let offset = model.space.signed(func, &address);
        model.references[reference].address = Some(factored(model, &offset, &path));
        let fixed = offset.terms().iter().filter(|term| !term.atoms.iter().any(is_counter));
        let position = arrays.iter().position(|array| array.pointer == pointer).unwrap_or_else(|| {
            arrays.push(Array { pointer, base: Expr::sum(fixed.cloned(), 0), members: Vec::new() });
            arrays.len() - 1
        });
        let array = &mut arrays[position];
        array.base = Expr::sum(array.base.terms().iter().filter(|term| offset.terms().contains(term)).cloned(), 0);
        array.members.push(Member { reference, path, bytes: ty.bytes() as i64, offset });
    }
    for Array { base, members, .. } in &mut arrays {
        members.iter_mut().for_each(|member| member.offset = &member.offset - base);
    }
    arrays
}

fn is_counter(atom: &Atom) -> bool {
    matches!(atom, Atom::Iteration(_))
}

fn factored(model: &mut Model, address: &Expr, path: &[usize]) -> Address {
    let constant = Term { atoms: Default::default(), coefficient: address.offset() };
    let mut sum = Address::new();
    for Term { atoms, coefficient } in address.terms().iter().chain([&constant]) {
        let invariants = atoms.iter().filter(|atom| !is_counter(atom)).cloned().collect();
        let product = Expr::sum([Term { atoms: invariants, coefficient: 1 }], 0);
        let factor = model.factors.iter().position(|known| *known == product).unwrap_or_else(|| {
            model.factors.push(product);
            model.factors.len() - 1
        });
        let form = match atoms.iter().find_map(|atom| model.space.counter(atom, path)) {
            Some(depth) => &Linear::variable(depth) * *coefficient,
            None => Linear::constant((*coefficient).into()),
        };
        match sum.iter_mut().find(|entry| entry.0 == factor) {
            Some(entry) => entry.1 = &entry.1 + &form,
            None => sum.push((factor, form)),
        }
    }
    sum.sort();
    sum
}

/// The bytes that the array's accesses stay within.
fn range(space: &mut Space, array: &Array) -> Option<ByteRange> {
    let mut ranges: Vec<ByteRange> = Vec::new();
    for Member { path, bytes, offset, .. } in &array.members {
        for step in steps(offset).filter(|step| step.terms().iter().all(|term| term.coefficient > 0)) {
            if step.as_constant().is_none() {
                space.assume(step);
            }
        }
        let new = ByteRange { start: space.lowest(offset, path)?, end: &space.highest(offset, path)? + *bytes };
        match ranges.iter_mut().find_map(|old| old.union(&new).map(|both| (old, both))) {
            Some((old, both)) => *old = both,
            None => ranges.push(new),
        }
    }
    let ends = |end: fn(&ByteRange) -> &Expr| distinct(ranges.iter().map(end).cloned().collect()).into_iter();
    let start = ends(|range| &range.start).reduce(|first, second| first.lesser(Sign::Signed, second))?;
    let end = ends(|range| &range.end).reduce(|first, second| first.greater(Sign::Signed, second))?;
    Some(ByteRange { start: &array.base + &start, end: &array.base + &end })
}

/// What multiplies each counter.
fn steps(offset: &Expr) -> impl Iterator<Item = Expr> {
    offset.atoms().filter(|atom| is_counter(atom)).map(|atom| offset.split(atom).1)
}

/// For each member, its place in a row and its rows. Each but the last stays within its dimension.
fn subscripts(space: &mut Space, array: &Array, solver: &Solver) -> Option<Vec<Vec<Linear>>> {
    let mut outer: Vec<Expr> = array.members.iter().map(|member| member.offset.clone()).collect();
    let mut found: Vec<Vec<Linear>> = vec![Vec::new(); outer.len()];
    for dimension in 0..space.depth {
        let size = |member: &Member| if dimension == 0 { member.bytes } else { 1 };
        let smallest = array.members.iter().map(size).min()? * MIN_ROW_ELEMENTS;
        let split = pitches(&outer, smallest).into_iter().find_map(|pitch| {
            let before = space.assumptions();
            let split =
                |(member, offset): (&Member, &Expr)| split(space, solver, &member.path, offset, &pitch, size(member));
            let parts: Option<Vec<(Expr, Linear)>> = array.members.iter().zip(&outer).map(split).collect();
            parts.or_else(|| {
                space.retract(before);
                None
            })
        });
        let Some(parts) = split else { break };
        for ((row, place), (outer, found)) in parts.into_iter().zip(outer.iter_mut().zip(&mut found)) {
            *outer = row;
            found.push(place);
        }
    }
    for ((member, outer), found) in array.members.iter().zip(&outer).zip(&mut found) {
        found.push(space.linear(outer, &member.path)?);
    }
    Some(found)
}

/// The lengths that a row may have, likeliest first.
fn pitches(offsets: &[Expr], smallest: i64) -> Vec<Expr> {
    let all = distinct(offsets.iter().flat_map(steps).collect());
    let numbers =
        |step: &Expr| step.terms().iter().map(|term| term.coefficient).chain([step.offset()]).collect::<Vec<_>>();
    let degree = |step: &Expr| step.terms().iter().map(|term| term.atoms.len()).max().unwrap_or(0);
    let is_rising = |step: &Expr| numbers(step)[0] > 0;
    let mut pitches: Vec<Expr> = all.iter().map(|step| if is_rising(step) { step.clone() } else { -step }).collect();
    // A constant step is a row only if a smaller one walks within it.
    let least = pitches.iter().filter_map(Expr::as_constant).min();
    pitches.retain(|pitch| pitch.as_constant().is_none_or(|pitch| pitch >= smallest && Some(pitch) != least));
    // A diagonal steps by a row and an element, and a walk over every other row by two rows.
    let unit = least.unwrap_or(smallest / MIN_ROW_ELEMENTS);
    let single =
        |pitch: &Expr| pitch.divided_exactly(numbers(pitch).into_iter().fold(0, gcd)).map(|pitch| &pitch * unit);
    let symbolic: Vec<Expr> = pitches.iter().filter(|pitch| degree(pitch) > 0).cloned().collect();
    pitches.sort_by_key(|pitch| (degree(pitch), pitch.terms().len(), numbers(pitch)[0], pitch.offset() != 0));
    pitches.extend(symbolic.iter().flat_map(|pitch| [single(pitch), Some(pitch.without_offset())]).flatten());
    distinct(pitches)
}

/// `offset` as a row of length `pitch`, and a place at which `size` fits into that row.
fn split(
    space: &mut Space,
    solver: &Solver,
    path: &[usize],
    offset: &Expr,
    pitch: &Expr,
    size: i64,
) -> Option<(Expr, Linear)> {
    let row = match pitch.as_constant() {
        Some(pitch) => {
            let nearest = |number: i64| number.saturating_add(pitch / 2).div_euclid(pitch);
            let rows = |term: &Term| Term { atoms: term.atoms.clone(), coefficient: nearest(term.coefficient) };
            Expr::sum(offset.terms().iter().map(rows), nearest(offset.offset()))
        }
        None => divide(offset, pitch)?.0,
    };
    // A place that counts down from the end of its row has lent that row to the quotient.
    let choices = [0, -1, 1].map(|shift| {
        let row = &row + shift;
        let place = offset - &(&row * pitch);
        (row, [&(pitch - &place) + -size, place])
    });
    let proved = choices.iter().find(|choice| space.proves(&choice.1, path, solver));
    let (row, [_, place]) =
        proved.or_else(|| choices.iter().find(|choice| space.ensure(&choice.1, path, solver).is_some()))?;
    Some((row.clone(), space.linear(place, path)?))
}
