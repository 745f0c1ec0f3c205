//! The meaning of every pure operation, on constants.
//!
//! The interpreter and the constant folder both come here, so they cannot disagree. A value is a
//! list of [`Lane`]s; a scalar has one. [`fold`] is the way in for a pass.

mod cast;
mod float;
mod int;
#[cfg(test)]
mod tests;

pub use cast::{pack, unpack};

use crate::{Attr, Constant, Flags, Function, Op, Opcode, Shape, Type, Value};
use smallvec::{SmallVec, smallvec};

/// The zero-extended bits of a scalar or of one lane of a vector; none for poison.
pub type Lane = Option<u128>;

/// The lanes of one value.
pub type Lanes = SmallVec<[Lane; 1]>;

/// Why an operation has no result at all, not even poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Undefined {
    /// The divisor is zero.
    #[error("division by zero")]
    DivisionByZero,
    /// The most negative number is divided by minus one.
    #[error("signed division overflows")]
    DivisionOverflow,
    /// The divisor is poison, or the dividend is and the divisor is minus one.
    #[error("division with poison")]
    PoisonDivision,
}

/// A pure operation apart from its operands.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Operation {
    opcode: Opcode,
    flags: Flags,
    attr: Attr,
    /// The type of the first operand.
    from: Type,
    to: Type,
}

impl Operation {
    /// The operation with a first operand of type `from` and a result of type `to`. None if its
    /// result depends on more than its operands. The parts must be those of a valid operation.
    pub fn new(opcode: Opcode, flags: Flags, attr: Attr, from: Type, to: Type) -> Option<Self> {
        Self::covers(opcode).then_some(Self { opcode, flags, attr, from, to })
    }

    /// What `op` computes. None if its result depends on more than its operands.
    pub fn of(func: &Function, op: Op) -> Option<Self> {
        let (&first, &result) = (func.operands(op).first()?, func.results(op).first()?);
        Self::new(func.opcode(op), func.flags(op), func.attr(op).clone(), func.ty(first), func.ty(result))
    }

    fn covers(opcode: Opcode) -> bool {
        use Opcode::*;
        !matches!(opcode.shape(), Shape::Other | Shape::Terminator)
            || matches!(opcode, Select | Freeze | PtrAdd)
            || matches!(
                opcode,
                Splat | ExtractElement | InsertElement | ShuffleVector | Reduce | MulAddPairs | SumAbsDiffs
            )
    }

    /// The result for these operands.
    ///
    /// Where several results are allowed, this picks one: `freeze` turns poison into zero, and
    /// fast-math flags regroup nothing. Objects are unknown here, so `inbounds` is not checked.
    pub fn apply(&self, operands: &[&[Lane]]) -> Result<Lanes, Undefined> {
        let first = operands[0];
        let position = |index: Lane| index.filter(|&index| index < first.len() as u128).map(|index| index as usize);
        Ok(match (self.opcode, &self.attr) {
            (Opcode::Bitcast, _) => cast::bitcast(first, self.from, self.to),
            (Opcode::Splat, _) => smallvec![first[0]; self.to.lanes() as usize],
            (Opcode::ExtractElement, _) => smallvec![position(operands[1][0]).and_then(|index| first[index])],
            (Opcode::InsertElement, _) => {
                let target = position(operands[2][0]);
                (0..first.len()).map(|index| if target? == index { operands[1][0] } else { first[index] }).collect()
            }
            (Opcode::MulAddPairs, _) => group_sums(operands, 2, |a, b| (a as i16 as i32 * b as i16 as i32) as u32),
            (Opcode::SumAbsDiffs, _) => group_sums(operands, 8, |a, b| a.abs_diff(b) as u32),
            (_, Attr::Shuffle(picks)) => {
                let pick = |index: usize| first.get(index).or_else(|| operands[1].get(index - first.len()));
                picks.iter().map(|&index| *pick(index as usize)?).collect()
            }
            (_, &Attr::Reduction(opcode)) => {
                let step = Self { opcode, attr: Attr::None, ..*self };
                smallvec![first[1..].iter().try_fold(first[0], |total, &lane| step.lane(&[total, lane]))?]
            }
            _ => return (0..self.to.lanes() as usize).map(|index| self.lane_at(operands, index)).collect(),
        })
    }

    fn lane_at(&self, operands: &[&[Lane]], index: usize) -> Result<Lane, Undefined> {
        let mut lanes = [None; 3];
        for (lane, operand) in lanes.iter_mut().zip(operands) {
            // The scalar condition of a `select` serves every lane.
            *lane = operand[index.min(operand.len() - 1)];
        }
        self.lane(&lanes[..operands.len()])
    }

    fn lane(&self, operands: &[Lane]) -> Result<Lane, Undefined> {
        Ok(match (self.opcode, operands) {
            (Opcode::Freeze | Opcode::Guard, &[lane]) => Some(lane.unwrap_or(0)),
            (Opcode::Select, &[condition, if_true, if_false]) => condition
                .and_then(|condition| if condition != 0 { if_true } else { if_false })
                .filter(|&bits| float::keeps_promises(bits, self.to, self.flags)),
            (Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem, &[dividend, divisor]) => {
                int::divide(self.opcode, self.flags, self.from.element_bits(), dividend, divisor)?
            }
            _ => {
                let mut bits = [0; 3];
                for (bits, operand) in bits.iter_mut().zip(operands) {
                    let Some(known) = operand.filter(|&known| float::keeps_promises(known, self.from, self.flags))
                    else {
                        return Ok(None);
                    };
                    *bits = known;
                }
                self.strict(bits).filter(|&bits| float::keeps_promises(bits, self.to, self.flags))
            }
        })
    }

    /// One lane of an operation through which poison spreads, for operands that are not poison.
    fn strict(&self, [a, b, c]: [u128; 3]) -> Lane {
        let width = self.from.element_bits();
        match (self.opcode.shape(), &self.attr) {
            (_, Attr::IntPredicate(predicate)) => Some(predicate.holds(a, b, width).into()),
            (_, Attr::FloatPredicate(predicate)) => Some(predicate.accepts(float::compare(self.from, a, b)).into()),
            (_, &Attr::Scale(scale)) => Some((a as u64).wrapping_add((b as u64).wrapping_mul(scale as u64)).into()),
            (Shape::IntUnary, _) => int::unary(self.opcode, self.flags, width, a),
            (Shape::IntBinary, _) => int::binary(self.opcode, self.flags, width, a, b),
            (Shape::IntTernary, _) => Some(int::funnel_shift(self.opcode, width, a, b, c)),
            (Shape::Overflow, _) => Some(int::overflows(self.opcode, width, a, b).into()),
            (Shape::Cast, _) => cast::convert(self.opcode, self.flags, self.from, self.to, a),
            _ => Some(float::arithmetic(self.opcode, self.from, [a, b, c])),
        }
    }
}

/// The sums of `term` over each `size` lanes of two operands, modulo 2^32.
fn group_sums(operands: &[&[Lane]], size: usize, term: impl Fn(u128, u128) -> u32) -> Lanes {
    let sum = |(left, right): (&[Lane], &[Lane])| {
        left.iter().zip(right).try_fold(0u32, |sum, (&a, &b)| Some(sum.wrapping_add(term(a?, b?)))).map(u128::from)
    };
    operands[0].chunks(size).zip(operands[1].chunks(size)).map(sum).collect()
}

/// The lanes of a constant of type `ty`; none for the address of a symbol, which is not known yet.
#[doc(hidden)]
pub fn lanes_of(constant: &Constant, ty: Type) -> Option<Lanes> {
    match constant {
        Constant::Bits(bits) => Some(smallvec![Some(*bits)]),
        Constant::Lanes(lanes) => Some(lanes.iter().copied().map(Some).collect()),
        Constant::Poison => Some(smallvec![None; ty.lanes() as usize]),
        Constant::Address(..) => None,
    }
}

/// A constant that may stand for `lanes`. A constant is poison in all lanes or in none, so stray poison becomes zero.
#[doc(hidden)]
pub fn constant_of(lanes: &[Lane], ty: Type) -> Constant {
    match lanes {
        _ if lanes.iter().all(Option::is_none) => Constant::Poison,
        &[Some(bits)] if !ty.is_vector() => Constant::Bits(bits),
        _ => Constant::Lanes(lanes.iter().map(|lane| lane.unwrap_or(0)).collect()),
    }
}

/// The result of `op`, if it is pure, its operands are numbers or poison, and it is defined for them.
pub fn fold(func: &Function, op: Op) -> Option<Constant> {
    fold_with(func, op, |value| func.as_constant(value))
}

/// Like [`fold`], with `known` to say which constant each operand is.
pub fn fold_with<'c>(
    func: &Function,
    op: Op,
    mut known: impl FnMut(Value) -> Option<&'c Constant>,
) -> Option<Constant> {
    // A later pass may add checks to a guard, so one that holds today must stay.
    if !Operation::covers(func.opcode(op)) || func.opcode(op) == Opcode::Guard {
        return None;
    }
    let operands: SmallVec<[Lanes; 3]> =
        func.operands(op).iter().map(|&value| lanes_of(known(value)?, func.ty(value))).collect::<Option<_>>()?;
    let operands: SmallVec<[&[Lane]; 3]> = operands.iter().map(Lanes::as_slice).collect();
    let operation = Operation::of(func, op)?;
    Some(constant_of(&operation.apply(&operands).ok()?, operation.to))
}
