//! Chooses the width of each integer node's lanes. C widens everything to `int`; narrower lanes do more at once.
//!
//! A node is held in fewer bits than its type if its value fits in them, or if no user needs the rest.

use super::kernel::{Id, Kernel, Kind, Node};
use hopt_ir::{Opcode, Type};

/// The lowest and highest value of a node, read as signed.
pub(super) type Range = (i128, i128);

const LANE_BITS: [u32; 4] = [8, 16, 32, 64];

#[derive(Clone, Debug)]
pub(super) struct Widths {
    pub(super) ranges: Vec<Range>,
    /// The bits in each lane. Extending them by [`Self::is_signed`] gives all of the value that is needed.
    pub(super) bits: Vec<u32>,
}

pub(super) fn signed_range(bits: u32) -> Range {
    (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
}

pub(super) fn unsigned_range(bits: u32) -> Range {
    (0, (1 << bits) - 1)
}

pub(super) fn lies_in(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

fn hull(first: Range, second: Range) -> Range {
    (first.0.min(second.0), first.1.max(second.1))
}

/// The narrowest lane that holds `range`, signed or unsigned.
fn exact_bits(range: Range) -> u32 {
    let holds = |&bits: &u32| lies_in(range, signed_range(bits)) || lies_in(range, unsigned_range(bits));
    LANE_BITS.into_iter().find(holds).unwrap_or(64)
}

fn lane_for(bits: u32) -> u32 {
    bits.next_power_of_two().max(8)
}

pub(super) fn is_number(ty: Type) -> bool {
    ty.is_int() && ty != Type::I1
}

/// The amount of a shift by a constant that is in range.
fn shift_amount(kernel: &Kernel, node: &Node) -> Option<u32> {
    u32::try_from(kernel[node.operands[1]].as_int()?).ok().filter(|&amount| amount < node.ty.bits())
}

/// The range of every node. That of a node that is not an integer means nothing.
pub(super) fn ranges(kernel: &Kernel) -> Vec<Range> {
    let mut ranges: Vec<Range> = Vec::with_capacity(kernel.nodes.len());
    for node in &kernel.nodes {
        let any = signed_range(node.ty.bits());
        let known = node.as_int().map(|value| (value, value)).or_else(|| operation_range(kernel, node, &ranges));
        ranges.push(known.filter(|&range| is_number(node.ty) && lies_in(range, any)).unwrap_or(any));
    }
    ranges
}

/// Whether a division is by a positive constant, and gives what that of the numbers themselves does.
fn is_plain_division(opcode: Opcode, dividend: Range, divisor: Range) -> bool {
    divisor.0 == divisor.1 && divisor.0 > 0 && (opcode == Opcode::SDiv || dividend.0 >= 0)
}

fn operation_range(kernel: &Kernel, node: &Node, ranges: &[Range]) -> Option<Range> {
    use Opcode::*;
    let (opcode, operand) = (node.opcode()?, |index: usize| ranges[node.operands[index]]);
    let first = operand(0);
    let second = if node.operands.len() > 1 { operand(1) } else { first };
    let are_natural = first.0 >= 0 && second.0 >= 0;
    Some(match opcode {
        ZExt if first.0 < 0 => unsigned_range(kernel[node.operands[0]].ty.bits()),
        ZExt | SExt | Trunc => first,
        Add => (first.0 + second.0, first.1 + second.1),
        Sub => (first.0 - second.1, first.1 - second.0),
        Mul => {
            let corners = [first.0 * second.0, first.0 * second.1, first.1 * second.0, first.1 * second.1];
            (corners.into_iter().min()?, corners.into_iter().max()?)
        }
        And => (0, [first, second].into_iter().filter(|range| range.0 >= 0).map(|range| range.1).min()?),
        Or | Xor if are_natural => unsigned_range(i128::BITS - first.1.max(second.1).leading_zeros()),
        Shl => shift_amount(kernel, node).map(|amount| (first.0 << amount, first.1 << amount))?,
        LShr if first.0 < 0 => unsigned_range(node.ty.bits() - shift_amount(kernel, node)?),
        LShr | AShr => shift_amount(kernel, node).map(|amount| (first.0 >> amount, first.1 >> amount))?,
        SMin => (first.0.min(second.0), first.1.min(second.1)),
        SMax => (first.0.max(second.0), first.1.max(second.1)),
        UMin if are_natural => (first.0.min(second.0), first.1.min(second.1)),
        UMax if are_natural => (first.0.max(second.0), first.1.max(second.1)),
        SDiv | UDiv if is_plain_division(opcode, first, second) => (first.0 / second.0, first.1 / second.0),
        Abs => (0, first.0.abs().max(first.1.abs())),
        Select => hull(second, operand(2)),
        _ => return None,
    })
}

impl Widths {
    pub(super) fn new(kernel: &Kernel) -> Self {
        let mut this = Self { ranges: ranges(kernel), bits: Vec::with_capacity(kernel.nodes.len()) };
        for (id, needed) in needed_bits(kernel).into_iter().enumerate() {
            let bits = if is_number(kernel[id].ty) { this.choose(kernel, id, needed) } else { kernel[id].ty.bits() };
            this.bits.push(bits);
        }
        this
    }

    /// Whether the lanes of a node are extended by their sign.
    pub(super) fn is_signed(&self, id: Id) -> bool {
        self.ranges[id].0 < 0
    }

    /// The width at which an operation that needs the whole values of `operands` can work, and whether they are signed there.
    pub(super) fn common(&self, kernel: &Kernel, operands: &[Id], also: Range) -> (u32, bool) {
        let range = operands.iter().map(|&operand| self.ranges[operand]).fold(also, hull);
        let bits = exact_bits(range).max(self.widest(kernel, operands));
        (bits, lies_in(range, signed_range(bits)))
    }

    /// The widest of `operands` that exists at one width only. Narrowing that would take work.
    fn widest(&self, kernel: &Kernel, operands: &[Id]) -> u32 {
        let is_fixed = |&&operand: &&Id| !kernel[operand].is_uniform && is_number(kernel[operand].ty);
        operands.iter().filter(is_fixed).map(|&operand| self.bits[operand]).max().unwrap_or(8)
    }

    fn choose(&self, kernel: &Kernel, id: Id, needed: u32) -> u32 {
        use Opcode::*;
        let (node, full) = (&kernel[id], kernel[id].ty.bits());
        let Some(opcode) = node.opcode().filter(|_| !node.is_uniform) else {
            return if matches!(node.kind, Kind::Induction(_)) { needed } else { full };
        };
        let (first, exact) = (node.operands[0], exact_bits(self.ranges[id]));
        let natural = needed.min(exact.max(self.widest(kernel, &node.operands)));
        let bits = match opcode {
            ZExt | SExt if kernel[first].ty == Type::I1 => needed,
            ZExt if self.is_signed(first) => needed.min(kernel[first].ty.bits()),
            ZExt | SExt | Trunc => needed.min(self.bits[first]),
            Add | Sub | And | Or | Xor | Select => natural,
            // There are no products or shifts of bytes.
            Mul => natural.max(16),
            Shl => shift_amount(kernel, node).map_or(full, |amount| natural.max(16).max(lane_for(amount + 1))),
            LShr | AShr => shift_amount(kernel, node).map_or(full, |amount| {
                let is_whole = opcode == AShr || !self.is_signed(first);
                let whole = if is_whole { self.common(kernel, &[first], (0, 0)).0 } else { full };
                lane_for(needed + amount).min(whole).max(16).max(lane_for(amount + 1))
            }),
            SDiv | UDiv if is_plain_division(opcode, self.ranges[first], self.ranges[node.operands[1]]) => {
                self.common(kernel, &node.operands, (0, 0)).0.max(16)
            }
            SMin | SMax | UMin | UMax | Abs => self.common(kernel, &node.operands, self.ranges[id]).0,
            _ => full,
        };
        bits.min(full)
    }
}

/// How many low bits of each node some user needs, as a lane width.
fn needed_bits(kernel: &Kernel) -> Vec<u32> {
    use Opcode::*;
    let mut needed = vec![0; kernel.nodes.len()];
    kernel.chains.iter().for_each(|chain| needed[chain.next] = u32::MAX);
    for (id, node) in kernel.nodes.iter().enumerate().rev() {
        needed[id] = lane_for(needed[id].min(node.ty.bits()));
        let passed_on = match node.opcode().filter(|_| is_number(node.ty)) {
            Some(Add | Sub | Mul | And | Or | Xor | Select | Trunc | ZExt | SExt) => needed[id],
            Some(Shl) if shift_amount(kernel, node).is_some() => needed[id],
            Some(LShr | AShr) => shift_amount(kernel, node).map_or(u32::MAX, |amount| needed[id] + amount),
            _ => u32::MAX,
        };
        node.operands.iter().for_each(|&operand| needed[operand] = needed[operand].max(passed_on));
    }
    needed
}
