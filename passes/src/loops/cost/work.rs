//! What operations demand of a core, and how long a sequence of them takes.

use crate::loops::copy::op_size;
use hopt_ir::{Attr, Block, Costs, Function, Level, Op, Opcode, Target, Type, Value};
use rustc_hash::FxHashMap;
use std::iter::Sum;
use std::ops::{Add, Mul};

/// The operations of a call, its callee's included, of which nothing is known.
const CALL_OPS: f64 = 40.0;
/// Each carried value that is followed round a loop costs a walk of it.
const MAX_CARRIED: usize = 16;

/// The demands of some code on each resource of a core. The scarcest decides its time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    /// Operations of all kinds, the following included.
    pub(crate) ops: f64,
    loads: f64,
    stores: f64,
    vector_ops: f64,
    /// The cycles spent in units that are not pipelined.
    serial: f64,
}

impl Work {
    pub(crate) fn plain(ops: f64) -> Self {
        Self { ops, ..Self::default() }
    }

    pub(crate) fn load() -> Self {
        Self { loads: 1.0, ..Self::plain(1.0) }
    }

    pub(crate) fn store() -> Self {
        Self { stores: 1.0, ..Self::plain(1.0) }
    }

    fn vector(ops: f64) -> Self {
        Self { vector_ops: ops, ..Self::plain(ops) }
    }

    pub(crate) fn serial(cycles: f64) -> Self {
        Self { serial: cycles, ..Self::plain(1.0) }
    }

    /// The cycles that it takes when nothing waits for a result.
    pub(crate) fn cycles(self, costs: &Costs) -> f64 {
        let demands = [
            self.ops / costs.ops_per_cycle,
            self.loads / costs.loads_per_cycle,
            self.stores / costs.stores_per_cycle,
            self.vector_ops / costs.vector_ops_per_cycle,
            self.serial,
        ];
        demands.into_iter().fold(0.0, f64::max)
    }

    /// The issue slots that it takes from the code around it.
    pub(crate) fn weight(self, costs: &Costs) -> f64 {
        self.ops + self.serial * costs.ops_per_cycle
    }

    pub(crate) fn of(func: &Function, op: Op, target: &Target) -> Self {
        let types = || func.operands(op).iter().chain(func.results(op)).map(|&value| func.ty(value));
        if let Some(widest) = types().filter(|ty| ty.is_vector()).max_by_key(|ty| ty.bits()) {
            return Self::of_vector(func, op, widest, target);
        }
        let (costs, is_float) = (target.costs(), types().any(Type::is_float));
        match func.opcode(op) {
            // A comparison fuses with its branch.
            Opcode::Phi | Opcode::Branch | Opcode::Alloca => Self::default(),
            Opcode::Load => Self::load(),
            Opcode::Store => Self::store(),
            Opcode::UDiv | Opcode::SDiv | Opcode::URem | Opcode::SRem => match func.as_bits(func.operand(op, 1)) {
                Some(_) => Self::plain(4.0),
                None => Self::serial(costs.divide),
            },
            Opcode::FDiv | Opcode::Sqrt => Self::serial(costs.float_divide),
            Opcode::Call | Opcode::FRem | Opcode::AtomicRmw | Opcode::CmpXchg => Self::plain(CALL_OPS),
            Opcode::SMin | Opcode::SMax | Opcode::UMin | Opcode::UMax | Opcode::Abs => Self::plain(2.0),
            _ if is_float => Self::vector(1.0),
            _ => Self::plain(op_size(func, op) as f64),
        }
    }

    fn of_vector(func: &Function, op: Op, widest: Type, target: &Target) -> Self {
        use Opcode::*;
        let (costs, is_v3) = (target.costs(), target.level >= Level::V3);
        // A mask is held in whole lanes.
        let bits = if widest.element() == Type::I1 { 32 } else { widest.element_bits() };
        let (lanes, register_bits) = (f64::from(widest.lanes()), 8 * target.vector_bytes());
        let registers = f64::from((widest.lanes() * bits).div_ceil(register_bits));
        let each = |ops: f64| Self::vector(ops * registers);
        let by_level = |v3: f64, baseline: f64| each(if is_v3 { v3 } else { baseline });
        let lane_by_lane = |ops: f64| Self::vector(2.0 * lanes) + Self::plain(ops * lanes);
        let is_uniform = |value| func.as_constant(value).is_some() || func.defined_by(value, Splat).is_some();
        let source = func.operands(op).first().map_or(widest, |&value| func.ty(value));
        let has_masks = is_v3 && bits >= 32;
        match func.opcode(op) {
            ShuffleVector if is_low_part(func, op) => Self::default(),
            ExtractElement if func.as_bits(func.operand(op, 1)) == Some(0) => Self::vector(0.5),
            Phi | Freeze | Bitcast | PtrToInt | IntToPtr => Self::default(),
            Load => Self { loads: 1.25, ..Self::plain(1.0) } * registers,
            Store => Self { stores: 1.5, ..Self::plain(1.0) } * registers,
            MaskedLoad if has_masks => (Self::load() + Self::vector(1.0)) * registers,
            // The back end tests the mask and the page, and clears the lanes that are off.
            MaskedLoad if lanes >= 4.0 => (Self::load() + Self::vector(2.0)) * registers + Self::plain(5.0),
            MaskedStore if has_masks => Self { serial: costs.masked_store, ..Self::plain(4.0) } * registers,
            MaskedLoad | MaskedStore => lane_by_lane(3.0) + Self::serial(lanes * costs.branch_miss / 4.0),
            Add | Sub | And | Or | Xor | FAdd | FSub | FMul | FNeg | FAbs | FCmp | MulAddPairs | SumAbsDiffs => {
                each(1.0)
            }
            SAddSat | UAddSat | SSubSat | USubSat => each(if bits <= 16 { 1.0 } else { 6.0 }),
            Mul if bits == 16 || (bits == 32 && is_v3) => each(1.5),
            Mul => each(7.0),
            Shl | LShr | AShr if is_uniform(func.operand(op, 1)) || has_masks => {
                each(if bits == 8 || (bits == 64 && func.opcode(op) == AShr) { 3.0 } else { 1.0 })
            }
            Fshl | Fshr if is_uniform(func.operand(op, 2)) => each(3.0),
            ICmp if bits == 64 => by_level(1.5, 8.0),
            ICmp => each(1.5),
            SMin | SMax | UMin | UMax | Abs if bits == 64 => by_level(3.0, 11.0),
            SMin | SMax | UMin | UMax | Abs | Select => by_level(1.0, 3.0),
            MinNum | MaxNum | CopySign => each(3.0),
            Fma | Floor | Ceil | FTrunc | Rint if is_v3 => each(1.0),
            FDiv | Sqrt => Self::serial(costs.float_divide) * registers,
            ZExt | SExt | FpExt | FpTrunc => by_level(1.5, 2.0),
            Trunc => each(2.0),
            SiToFp if source.element_bits() <= 32 => each(1.5),
            UiToFp if source.element_bits() < 32 => each(2.5),
            FpToSi if func.ty(func.result(op)).element_bits() <= 32 => each(1.5),
            Splat => {
                Self::vector(if func.defined_by(func.operand(op, 0), Load).is_some() && is_v3 { 0.0 } else { 2.0 })
            }
            ExtractElement | InsertElement => Self::vector(2.0),
            ShuffleVector if bits < 32 => by_level(4.0, 8.0),
            ShuffleVector | Bswap => by_level(2.0, 3.0),
            Reduce => Self::vector(registers + 2.0 * (lanes / registers).log2()),
            UDiv | SDiv | URem | SRem if !is_uniform(func.operand(op, 1)) => {
                lane_by_lane(1.0) + Self::serial(costs.divide * lanes)
            }
            Fma | Floor | Ceil | FTrunc | Rint | FRem => lane_by_lane(CALL_OPS),
            _ => lane_by_lane(4.0),
        }
    }
}

/// Whether a shuffle only takes the first lanes of a vector, which are in the same register.
fn is_low_part(func: &Function, shuffle: Op) -> bool {
    matches!(func.attr(shuffle), Attr::Shuffle(picks) if picks.len() < func.ty(func.operand(shuffle, 0)).lanes() as usize && picks.iter().copied().eq(0..picks.len() as u32))
}

impl Add for Work {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            ops: self.ops + other.ops,
            loads: self.loads + other.loads,
            stores: self.stores + other.stores,
            vector_ops: self.vector_ops + other.vector_ops,
            serial: self.serial + other.serial,
        }
    }
}

impl Mul<f64> for Work {
    type Output = Self;
    fn mul(self, times: f64) -> Self {
        Self {
            ops: self.ops * times,
            loads: self.loads * times,
            stores: self.stores * times,
            vector_ops: self.vector_ops * times,
            serial: self.serial * times,
        }
    }
}

impl Sum for Work {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// The cycles from the operands of `op` to its result.
pub(crate) fn latency(func: &Function, op: Op, costs: &Costs) -> f64 {
    use Opcode::*;
    match func.opcode(op) {
        Phi | Freeze | Trunc | ZExt | Bitcast | PtrToInt | IntToPtr => 0.0,
        Load => costs.load_latency,
        Mul | UMulHigh | SMulHigh => costs.multiply_latency,
        FAdd | FSub | FMul | Fma | SiToFp | UiToFp | FpToSi | FpToUi | FpExt | FpTrunc => costs.float_latency,
        UDiv | SDiv | URem | SRem => 2.0 * costs.divide,
        FDiv | Sqrt => 3.0 * costs.float_divide,
        FCmp => 2.0,
        _ => 1.0,
    }
}

/// The cycles that the slowest of `carried`, each a phi and its next value, takes to go round the loop of `blocks`.
pub(crate) fn recurrence(
    func: &Function,
    blocks: &[Block],
    carried: impl Iterator<Item = (Value, Value)>,
    costs: &Costs,
) -> f64 {
    let around = |(current, next): (Value, Value)| {
        let mut ready = FxHashMap::from_iter([(current, 0.0)]);
        let body = blocks.iter().flat_map(|&block| func.ops(block));
        for op in body.filter(|&op| !(func.is_phi(op) && func.block_of(op) == blocks[0])) {
            let start = func.operands(op).iter().filter_map(|operand| ready.get(operand).copied()).reduce(f64::max);
            for (start, &result) in start.into_iter().zip(func.results(op)) {
                ready.insert(result, start + latency(func, op, costs));
            }
        }
        ready.get(&next).copied().unwrap_or(0.0)
    };
    carried.take(MAX_CARRIED).map(around).fold(0.0, f64::max)
}
