//! Dependences as integer sets of pairs of iterations.

use super::{Meeting, Model, Space, overlap};
use crate::analysis::dependence::distinct;
use crate::analysis::dependence::system::{Linear, Solver, System};

/// The pairs of iterations in which the sink must stay after the source.
#[derive(Debug)]
pub(crate) struct Dependence {
    pub(crate) source: usize,
    pub(crate) sink: usize,
    /// Over the counters of the source and the [second](Space::second) ones of the sink. The domains are left out.
    pub(crate) rows: Vec<Linear>,
}

impl Space {
    /// The number of variables in a schedule, which may add two for each depth.
    pub(crate) fn variables(&self) -> usize {
        self.width() + 2 * self.depth
    }

    /// `form` as the second of two iterations sees it: with variables of its own, and the same parameters.
    pub(crate) fn second(&self, form: &Linear) -> Linear {
        form.renumbered(|variable| {
            Some(if self.is_parameter(variable) { variable } else { variable + self.variables() })
        })
    }

    /// By how much a variable of the second iteration exceeds that of the first.
    pub(crate) fn distance(&self, variable: usize) -> Linear {
        &Linear::variable(variable + self.variables()) - &Linear::variable(variable)
    }

    /// The rows that say that the outermost `depth` counters agree.
    fn in_step(&self, depth: usize) -> Vec<Linear> {
        (0..depth).map(|counter| self.distance(counter)).flat_map(|distance| [-&distance, distance]).collect()
    }
}

pub(super) fn compute(model: &Model, solver: &Solver) -> Vec<Dependence> {
    let (space, count, mut dependences) = (&model.space, model.statements.len(), Vec::new());
    for (source, sink) in (0..count).flat_map(|source| (0..count).map(move |sink| (source, sink))) {
        let [from, to] = [source, sink].map(|statement| &model.statements[statement].loops);
        let common = from.iter().zip(to).take_while(|(ours, theirs)| ours == theirs).count();
        let domains = [space.domain(from), space.domain(to).iter().map(|row| space.second(row)).collect()].concat();
        for conflict in conflicts(model, source, sink) {
            // The source comes first by the counter at `level`, or within an iteration of all common loops.
            for level in 0..common + usize::from(source < sink) {
                let mut rows = [conflict.clone(), space.in_step(level)].concat();
                rows.extend((level < common).then(|| &space.distance(level) + -1));
                if !solver.is_empty(System([&rows[..], &domains].concat())) {
                    dependences.push(Dependence { source, sink, rows });
                }
            }
        }
    }
    dependences
}

/// The different conditions under which two statements touch the same thing, and one of them writes it.
fn conflicts(model: &Model, source: usize, sink: usize) -> Vec<Vec<Linear>> {
    let (space, mut conflicts) = (&model.space, Vec::new());
    let commuting = model.statements[source].reduction.filter(|_| source == sink).map(|reduction| reduction.1);
    for (first, one) in model.references_of(source) {
        for (second, other) in model.references_of(sink).filter(|entry| one.writes || entry.1.writes) {
            let cell = one.cell().filter(|&cell| other.cell() == Some(cell) && commuting != Some(cell));
            conflicts.extend(cell.map(|cell| space.in_step(model.cells[cell].depth)));
            match model.meeting(first, second) {
                Meeting::Never => {}
                Meeting::Anywhere => return vec![Vec::new()],
                Meeting::BySubscripts => {
                    let theirs: Vec<Linear> = other.subscripts.iter().map(|form| space.second(form)).collect();
                    conflicts.push(overlap([&one.subscripts, &theirs], [one.ty.bytes(), other.ty.bytes()]));
                }
            }
        }
    }
    distinct(conflicts)
}
