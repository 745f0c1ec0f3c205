//! Patterns that x86 does in one instruction: saturating arithmetic, sums of products and sums of absolute differences.

use super::kernel::{Chain, Id, Kernel, Kind};
use super::narrow::{Range, is_number, lies_in, signed_range, unsigned_range};
use hopt_ir::{Opcode, Type};

/// A sum or difference that is clamped to the range of narrow lanes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Saturation {
    pub(super) opcode: Opcode,
    pub(super) operands: [Id; 2],
    pub(super) bits: u32,
}

/// A sum whose terms one instruction computes from several lanes at once, into an accumulator with fewer lanes.
#[derive(Clone, Debug)]
pub(super) struct FoldedSum {
    /// `madd.pairs` or `sad`.
    pub(super) opcode: Opcode,
    /// The operands of each term. A lone byte is its difference from zero.
    pub(super) terms: Vec<(Id, Option<Id>)>,
}

impl FoldedSum {
    /// The type of the operands' lanes, that of the accumulator's, and how many of the first go into one of the second.
    pub(super) fn shape(&self) -> (Type, Type, u32) {
        if self.opcode == Opcode::SumAbsDiffs { (Type::I8, Type::I64, 8) } else { (Type::I16, Type::I32, 2) }
    }
}

fn binary(kernel: &Kernel, id: Id, opcode: Opcode) -> Option<[Id; 2]> {
    kernel[id].operands[..].try_into().ok().filter(|_| kernel[id].opcode() == Some(opcode))
}

/// The saturating operation that node `id` amounts to.
pub(super) fn saturation(kernel: &Kernel, ranges: &[Range], id: Id) -> Option<Saturation> {
    let (mut inner, mut clamp) = (id, (i128::MIN, i128::MAX));
    while let (Some(opcode), &[value, bound]) = (kernel[inner].opcode(), &kernel[inner].operands[..]) {
        match (opcode, kernel[bound].as_int()) {
            (Opcode::SMax, Some(low)) if clamp.0 == i128::MIN && low <= clamp.1 => clamp.0 = low,
            (Opcode::SMin, Some(high)) if clamp.1 == i128::MAX && high >= clamp.0 => clamp.1 = high,
            (Opcode::UMin, Some(high @ 0..)) if clamp.1 == i128::MAX && high >= clamp.0 && ranges[value].0 >= 0 => {
                clamp.1 = high
            }
            _ => break,
        }
        inner = value;
    }
    let is_sum = binary(kernel, inner, Opcode::Add).is_some();
    let operands = binary(kernel, inner, if is_sum { Opcode::Add } else { Opcode::Sub }).filter(|_| inner != id)?;
    let unclamped = ranges[inner];
    let fits = |lanes: Range| {
        let same_at = |end: i128| end.clamp(clamp.0, clamp.1) == end.clamp(lanes.0, lanes.1);
        operands.iter().all(|&operand| lies_in(ranges[operand], lanes)) && same_at(unclamped.0) && same_at(unclamped.1)
    };
    [8, 16].into_iter().filter(|&bits| bits < kernel[id].ty.bits()).find_map(|bits| {
        let opcode = match (fits(unsigned_range(bits)), fits(signed_range(bits)), is_sum) {
            (true, _, true) => Opcode::UAddSat,
            (true, _, false) => Opcode::USubSat,
            (_, true, true) => Opcode::SAddSat,
            (_, true, false) => Opcode::SSubSat,
            _ => return None,
        };
        Some(Saturation { opcode, operands, bits })
    })
}

/// The folded form of a chain that only adds terms of one idiom.
pub(super) fn folded_sum(kernel: &Kernel, ranges: &[Range], chain: Chain) -> Option<FoldedSum> {
    let depends = kernel.dependents(|id| id == chain.current);
    let (mut addends, mut pending) = (Vec::new(), vec![chain.next]);
    while let Some(id) = pending.pop().filter(|_| addends.len() <= kernel.nodes.len()) {
        match binary(kernel, id, Opcode::Add) {
            Some(parts) if depends[id] => pending.extend(parts),
            _ if id == chain.current => {}
            _ if depends[id] => return None,
            _ => addends.push(id),
        }
    }
    let ty = kernel[chain.current].ty;
    let are_in = |operands: [Id; 2], lanes| operands.iter().all(|&operand| lies_in(ranges[operand], lanes));
    // Widening a value that did not wrap changes nothing.
    let unextended = |mut id: Id| {
        while let Some(opcode @ (Opcode::ZExt | Opcode::SExt)) = kernel[id].opcode() {
            let inner = kernel[id].operands[0];
            if !is_number(kernel[inner].ty) || (opcode == Opcode::ZExt && ranges[inner].0 < 0) {
                break;
            }
            id = inner;
        }
        id
    };
    // Conditions on wider lanes are counted there.
    let reads_bytes = kernel.accesses().all(|(id, _)| kernel[id].ty == Type::I8);
    let difference = |&id: &Id| {
        let absolute = unextended(id);
        let operands = matches!(kernel[absolute].kind, Kind::Pure(Opcode::Abs, ..))
            .then(|| binary(kernel, unextended(kernel[absolute].operands[0]), Opcode::Sub))
            .flatten();
        match operands.filter(|&operands| are_in(operands, unsigned_range(8))) {
            Some([left, right]) => Some((left, Some(right))),
            None => {
                lies_in(ranges[id], unsigned_range(8)).then_some((id, None)).filter(|_| ranges[id].1 > 1 || reads_bytes)
            }
        }
    };
    let product = |&id: &Id| {
        let [left, right] = binary(kernel, id, Opcode::Mul).filter(|&operands| are_in(operands, signed_range(16)))?;
        Some((left, Some(right))).filter(|_| ty == Type::I32)
    };
    let fold = |opcode, terms: Option<Vec<_>>| {
        terms.filter(|terms| !terms.is_empty()).map(|terms| FoldedSum { opcode, terms })
    };
    (ty.is_int() && ty.bits() > 8 && pending.is_empty()).then_some(())?;
    fold(Opcode::SumAbsDiffs, addends.iter().map(difference).collect())
        .or_else(|| fold(Opcode::MulAddPairs, addends.iter().map(product).collect()))
}
