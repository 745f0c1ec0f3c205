//! Computing interleaved stores without taking their elements apart.
//!
//! If the members of a group, say the channels of a pixel, are computed alike from the members of groups of loads,
//! then the same operations can run on the vectors as they lie in memory. Only what the members do not have in
//! common is shuffled into that order.

use super::Vectorizer;
use super::idioms::saturation;
use super::kernel::{Id, Kind};
use super::narrow::is_number;
use super::widen::Step;
use hopt_ir::{Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// One node for each element of a group, in the order of memory. The first stands for all.
type Row = SmallVec<[Id; 4]>;

/// Where the lanes of a row come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// One operation on other rows.
    Operation,
    /// The vectors of a group of loads, as they are.
    Memory,
    /// The vectors of its nodes, interleaved.
    Shuffle,
}

/// The rows that a group of stores is computed from.
pub(super) struct Rows(Vec<(Row, Source)>);

impl Vectorizer {
    /// The rows under `stored`, if they take fewer shuffles than computing each member on its own.
    pub(super) fn rows_under(&self, stored: &[Id], lanes: u32) -> Option<Rows> {
        let kernel = &self.kernel;
        let (mut rows, mut pending): (Vec<(Row, Source)>, _) = (Vec::new(), vec![Row::from_slice(stored)]);
        while let Some(row) = pending.pop() {
            if let Some((known, _)) = rows.iter().find(|(known, _)| known[0] == row[0]) {
                (*known == row).then_some(())?;
                continue;
            }
            let ty = kernel[row[0]].ty;
            (!ty.is_ptr() && row.iter().all(|&id| kernel[id].ty == ty)).then_some(())?;
            let source = self.source_of(&row, lanes);
            if source == Source::Operation {
                let inputs: Vec<Row> = row.iter().map(|&id| self.inputs_of(id)).collect();
                pending.extend((0..inputs[0].len()).map(|position| inputs.iter().map(|own| own[position]).collect()));
            }
            rows.push((row, source));
        }
        let added_shuffles = |(row, source): &(Row, Source)| match source {
            Source::Memory => -1.0,
            Source::Operation => 0.0,
            Source::Shuffle if row.iter().all(|&id| kernel[id].is_uniform) => 0.0,
            Source::Shuffle if is_repeated(row) => 0.5,
            Source::Shuffle => 1.0,
        };
        (rows.iter().map(added_shuffles).sum::<f64>() < 1.0).then_some(Rows(rows))
    }

    fn source_of(&self, row: &[Id], lanes: u32) -> Source {
        let is_in_order = |members: Vec<(Id, i64)>| row.iter().zip(0..).all(|(&id, at)| members.contains(&(id, at)));
        if matches!(self.kernel[row[0]].kind, Kind::Load(_))
            && self.kernel.stride(row[0]) == Some(row.len() as i64)
            && self.interleaved_group(row[0], lanes).is_some_and(is_in_order)
        {
            Source::Memory
        } else if !is_repeated(row) && row.iter().all(|&id| self.have_same_code(id, row[0])) {
            Source::Operation
        } else {
            Source::Shuffle
        }
    }

    /// Whether the vector code of one node, given the inputs of the other, computes the other.
    fn have_same_code(&self, first: Id, second: Id) -> bool {
        use Opcode::*;
        let (kernel, widths) = (&self.kernel, &self.widths);
        let (Kind::Pure(opcode, attr, flags), Kind::Pure(other, other_attr, other_flags)) =
            (&kernel[first].kind, &kernel[second].kind)
        else {
            return false;
        };
        let form = |id: Id| {
            let saturating = saturation(kernel, &widths.ranges, id).map(|found| (found.opcode, found.bits));
            (kernel[id].is_uniform, widths.bits[id], widths.is_signed(id), saturating)
        };
        let ranges = |id: Id| kernel[id].operands.iter().map(|&operand| (widths.ranges[operand], widths.bits[operand]));
        let ignores_ranges =
            matches!(opcode, Add | Sub | Mul | And | Or | Xor | Shl | LShr | ZExt | SExt | Trunc | Select);
        (opcode, attr, flags) == (other, other_attr, other_flags)
            && !kernel[first].is_uniform
            && form(first) == form(second)
            && (ignores_ranges || ranges(first).eq(ranges(second)))
    }

    /// The nodes that the code of an operation reads.
    fn inputs_of(&self, id: Id) -> Row {
        let saturating = saturation(&self.kernel, &self.widths.ranges, id);
        saturating.map_or_else(|| Row::from_slice(&self.kernel[id].operands), |found| Row::from_slice(&found.operands))
    }
}

fn is_repeated(row: &[Id]) -> bool {
    row.iter().all(|&id| id == row[0])
}

impl Step<'_> {
    /// Vector number `chunk` of those that the first of `rows` fills in memory.
    pub(super) fn regrouped(&mut self, rows: &Rows, chunk: usize) -> Value {
        let mut leaves = FxHashMap::default();
        for (row, source) in &rows.0 {
            let (first, ty) = (row[0], self.vectorizer.kernel[row[0]].ty);
            match source {
                Source::Operation => {}
                Source::Memory => leaves.extend([((first, ty.bits()), self.chunks[&first][chunk])]),
                // Any width may be asked for. The others are dead code.
                Source::Shuffle if is_number(ty) => {
                    leaves.extend([8, 16, 32, 64].map(|bits| ((first, bits), self.interleaved(row, bits, chunk))));
                }
                Source::Shuffle => leaves.extend([((first, ty.bits()), self.interleaved(row, ty.bits(), chunk))]),
            }
        }
        let apart = std::mem::replace(&mut self.vectors, leaves);
        let value = self.vector(rows.0[0].0[0]);
        self.vectors = apart;
        value
    }

    /// Vector number `chunk` of those that hold the lanes of `row` in turns.
    pub(super) fn interleaved(&mut self, row: &[Id], bits: u32, chunk: usize) -> Value {
        let (kernel, lanes) = (&self.vectorizer.kernel, self.lanes as usize);
        let values: Vec<Value> = row.iter().map(|&id| self.at_width(id, bits)).collect();
        if kernel[row[0]].is_uniform && values.iter().all(|&value| value == values[0]) {
            return values[0];
        }
        let place = |element: usize| {
            let value = values[element % row.len()];
            let lane = if kernel[row[element % row.len()]].is_uniform { element % lanes } else { element / row.len() };
            (values.iter().position(|&other| other == value).unwrap_or(0), lane as u32)
        };
        let places: Vec<(usize, u32)> = (chunk * lanes..(chunk + 1) * lanes).map(place).collect();
        if row.iter().all(|&id| matches!(kernel[id].kind, Kind::Outside(_) | Kind::Constant(_))) {
            return self.outside(|step| step.pick(&values, &places));
        }
        self.pick(&values, &places)
    }
}
