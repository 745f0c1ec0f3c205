//! The straight code of a schedule, and scalar replacement: which of its accesses can stay in registers.

use super::{Kind, Level, Node};
use crate::analysis::dependence::system::{Linear, Solver, System};
use crate::nests::model::{Address, Carrier, Meeting, Model, overlap};
use hopt_ir::Type;

/// Copies of statements that run one after the other.
pub(super) struct Body {
    pub(super) copies: Vec<Copy>,
    pub(super) places: Vec<Place>,
    /// Whether no iteration of the loop around it touches memory that another writes.
    pub(super) is_independent: bool,
}

pub(super) struct Copy {
    pub(super) statement: usize,
    pub(super) counters: Vec<Linear>,
    /// The place of each of the statement's references.
    pub(super) places: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Spot {
    Memory(Address),
    /// An element of a cell's buffer.
    Cell(usize, Linear),
    /// An address that is not affine.
    Unknown,
}

/// How long the value at a place stays in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kept {
    Never,
    /// It is loaded and stored at most once in each iteration.
    ForAnIteration,
    /// It is loaded before the loop and stored after it.
    ForTheLoop,
}

/// The bytes that some references of the copies all touch.
pub(super) struct Place {
    pub(super) spot: Spot,
    pub(super) ty: Type,
    /// One for each access, in their order.
    pub(super) references: Vec<usize>,
    pub(super) stores: usize,
    pub(super) kept: Kept,
    subscripts: Vec<Linear>,
}

impl Spot {
    pub(super) fn moves_with(&self, variable: usize) -> bool {
        match self {
            Self::Memory(address) => address.iter().any(|part| part.1.coefficient(variable) != 0),
            Self::Cell(_, slot) => slot.coefficient(variable) != 0,
            Self::Unknown => true,
        }
    }

    /// Where a reference is when the counters and slots of its statement are these.
    pub(super) fn of(model: &Model, reference: usize, counters: &[Linear], slots: &[(usize, Linear)]) -> Self {
        let reference = &model.references[reference];
        match (reference.carrier, &reference.address) {
            (Carrier::Cell(cell, _), _) => {
                Self::Cell(cell, slots.iter().find(|slot| slot.0 == cell).expect("its cells have room").1.clone())
            }
            (_, Some(address)) => {
                let parts =
                    address.iter().map(|(factor, form)| (*factor, form.substituted(|depth| counters.get(depth))));
                Self::Memory(parts.filter(|part| part.1 != Linear::default()).collect())
            }
            (_, None) => Self::Unknown,
        }
    }
}

impl Body {
    /// `nodes`, which hold no rolled loop, with every access left as it is.
    pub(super) fn plain(model: &Model, nodes: &[Node]) -> Self {
        let mut body = Self { copies: Vec::new(), places: Vec::new(), is_independent: false };
        body.unroll(model, nodes, &mut Vec::new());
        body
    }

    /// The body of an innermost loop. `context` holds the bounds of the loops around that.
    pub(super) fn of_loop(model: &Model, level: &Level, context: &[Linear], solver: &Solver) -> Self {
        let mut body = Self::plain(model, &level.body);
        let count = body.places.len();
        // For each place, whether another may overlap it within an iteration, and whether any may across iterations.
        let (mut within, mut across) = (vec![false; count], vec![[false; 2]; count]);
        for (first, second) in (0..count).flat_map(|first| (first..count).map(move |second| (first, second))) {
            let [is_within, is_across] =
                overlaps(model, [&body.places[first], &body.places[second]], level, context, solver);
            for place in [first, second] {
                within[place] |= is_within && first != second;
                across[place][usize::from(first == second)] |= is_across;
            }
        }
        body.is_independent = true;
        for (index, place) in body.places.iter_mut().enumerate() {
            let conditional = place.references.iter().filter(|&&it| model.references[it].is_conditional).count();
            let is_sure = conditional == 0 || (place.stores == 0 && conditional < place.references.len());
            place.kept = match across[index] {
                _ if within[index] || !is_sure || place.spot == Spot::Unknown => Kept::Never,
                [false, _] if !place.spot.moves_with(level.variable) => Kept::ForTheLoop,
                _ => Kept::ForAnIteration,
            };
            body.is_independent &= place.kept == Kept::ForTheLoop || across[index] == [false; 2];
        }
        body
    }

    fn unroll(&mut self, model: &Model, nodes: &[Node], lanes: &mut Vec<(usize, Linear)>) {
        for node in nodes {
            match node {
                Node::Loop(level) => {
                    let Kind::Unrolled { copies } = level.kind else { unreachable!("a body holds no rolled loop") };
                    for lane in 0..copies {
                        lanes.push((level.variable, Linear::constant(lane.into())));
                        self.unroll(model, &level.body, lanes);
                        lanes.pop();
                    }
                }
                Node::Run(instance) => {
                    let fixed = |form: &Linear| {
                        form.substituted(|variable| lanes.iter().find(|lane| lane.0 == variable).map(|lane| &lane.1))
                    };
                    let counters: Vec<Linear> = instance.counters.iter().map(fixed).collect();
                    let slots: Vec<_> = instance.slots.iter().map(|(cell, slot)| (*cell, fixed(slot))).collect();
                    let references = model.statements[instance.statement].references.iter();
                    let places = references.map(|&reference| self.place(model, reference, &counters, &slots)).collect();
                    self.copies.push(Copy { statement: instance.statement, counters, places });
                }
            }
        }
    }

    fn place(&mut self, model: &Model, index: usize, counters: &[Linear], slots: &[(usize, Linear)]) -> usize {
        let (reference, spot) = (&model.references[index], Spot::of(model, index, counters, slots));
        let is_same = |place: &Place| place.spot == spot && place.ty == reference.ty && spot != Spot::Unknown;
        let position = self.places.iter().position(is_same).unwrap_or_else(|| {
            let subscripts =
                reference.subscripts.iter().map(|it| it.substituted(|depth| counters.get(depth))).collect();
            self.places.push(Place {
                spot,
                ty: reference.ty,
                references: Vec::new(),
                stores: 0,
                kept: Kept::Never,
                subscripts,
            });
            self.places.len() - 1
        });
        self.places[position].references.push(index);
        self.places[position].stores += usize::from(reference.writes);
        position
    }
}

/// Whether two places, one of them written, may overlap in one iteration of `level`, and whether in two.
fn overlaps(model: &Model, places: [&Place; 2], level: &Level, context: &[Linear], solver: &Solver) -> [bool; 2] {
    let [one, other] = places;
    if one.stores + other.stores == 0 {
        return [false; 2];
    }
    let pairs = one.references.iter().flat_map(|&first| other.references.iter().map(move |&second| (first, second)));
    let (ours, theirs, sizes) = match (&one.spot, &other.spot, pairs.map(|pair| model.meeting(pair.0, pair.1)).max()) {
        (Spot::Cell(first, ours), Spot::Cell(second, theirs), _) if first == second => {
            (std::slice::from_ref(ours), std::slice::from_ref(theirs), [1, 1])
        }
        (_, _, Some(Meeting::BySubscripts)) => {
            (&one.subscripts[..], &other.subscripts[..], places.map(|it| it.ty.bytes()))
        }
        (_, _, meeting) => return [meeting == Some(Meeting::Anywhere); 2],
    };
    let later = Linear::variable(model.space.variables());
    let theirs: Vec<Linear> = theirs.iter().map(|subscript| subscript.with(level.variable, &later)).collect();
    let mut rows = overlap([ours, &theirs], sizes);
    if rows.iter().any(|row| row.as_constant().is_some_and(|constant| constant < 0)) {
        return [false; 2];
    }
    // The bounds matter only where the distance between the places varies.
    if rows.iter().flat_map(Linear::terms).any(|term| ![level.variable, model.space.variables()].contains(&term.0)) {
        rows.extend(context.iter().chain(&level.bounds).cloned());
        rows.extend(level.bounds.iter().map(|bound| bound.with(level.variable, &later)));
    }
    let distance = &later - &Linear::variable(level.variable);
    let meet = |more: &[Linear]| !solver.is_empty(System([&rows[..], more].concat()));
    [meet(&[-&distance, distance.clone()]), meet(&[&distance + -1]) || meet(&[&-&distance + -1])]
}
