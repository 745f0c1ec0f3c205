//! Turns vectors into registers, and operations on them into single instructions.
//!
//! A vector of ordinary lanes is *packed*: its bytes fill as many registers as they need, and the rest of the last
//! is arbitrary. A mask is packed too, with all bits of a lane equal, and with the lane width that its producer
//! finds handy. Any other vector is one scalar for each lane. What has no instructions is done lane by lane.

mod arithmetic;
mod convert;
mod expansion;
mod lanes;
mod machine;
mod memory;
mod recover;
mod shuffle;

pub(super) use expansion::{expand_reduction, has_expansion, is_better_widened};

use super::parts::{self, Lowering, Parts};
use super::simd::Mnemonic::{Pmaddwd, Psadbw};
use super::simd::Simd;
use hopt_ir::Opcode::*;
use hopt_ir::{Builder, Constant, Diagnostic, Effects, EntityMap, Function, Level, Op, Shape, Target, Type, Value};
use machine::{Machine, register_type};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub(super) fn lower(func: &mut Function, target: &Target) -> Result<(), Diagnostic> {
    recover::lanes(func);
    parts::lower(func, &mut Vectors { v3: target.level >= Level::V3, held: EntityMap::default() })?;
    merge_repeats(func);
    Ok(())
}

/// Each user converts a mask or takes a register apart for itself, so a block may repeat an instruction.
fn merge_repeats(func: &mut Function) {
    let mut first = FxHashMap::default();
    for op in func.all_ops() {
        if let Some(simd) = Simd::of(func, op).filter(|simd| simd.effects() == Effects::NONE) {
            let (result, operands) = (func.result(op), SmallVec::<[Value; 3]>::from_slice(func.operands(op)));
            let earlier = *first.entry((func.block_of(op), simd, operands, func.ty(result))).or_insert(result);
            if earlier != result {
                func.replace_op(op, earlier);
            }
        }
    }
}

struct Vectors {
    v3: bool,
    /// The layout and the parts of each value.
    held: EntityMap<Value, Option<(Type, Parts)>>,
}

fn is_mask(ty: Type) -> bool {
    ty.element() == Type::I1
}

/// Whether instructions work on lanes of this type.
fn is_packed(ty: Type) -> bool {
    matches!(ty.element_bits(), 8 | 16 | 32 | 64)
}

/// The same lanes as integers of `bits` bits.
fn with_bits(ty: Type, bits: u32) -> Type {
    ty.with_element(Type::int(bits))
}

impl Lowering for Vectors {
    fn applies_to(&self, ty: Type) -> bool {
        ty.is_vector()
    }

    fn layout(&self, ty: Type) -> Type {
        if is_mask(ty) { with_bits(ty, (128 / ty.lanes().next_power_of_two()).clamp(8, 64)) } else { ty }
    }

    fn merged_layout(&self, func: &Function, result: Value, sources: &[Value]) -> Type {
        let known = sources.iter().find_map(|&source| Some(self.held[source].as_ref()?.0));
        known.unwrap_or_else(|| self.layout(func.ty(result)))
    }

    fn part_types(&self, layout: Type) -> SmallVec<[Type; 2]> {
        match layout.bytes() {
            _ if !is_packed(layout) => smallvec![layout.element(); layout.lanes() as usize],
            ..=8 => smallvec![Type::F64],
            bytes => {
                let register = register_type(self.v3 && bytes > 16);
                smallvec![register; bytes.div_ceil(register.bytes()) as usize]
            }
        }
    }

    fn get(&mut self, b: &mut Builder, value: Value, layout: Type) -> Parts {
        let m = &mut Machine { b, v3: self.v3 };
        let parts = self.parts(m, value, layout);
        parts.into_iter().zip(self.part_types(layout)).map(|(part, ty)| m.reinterpret(part, ty)).collect()
    }

    fn set(&mut self, value: Value, layout: Type, parts: Parts) {
        self.held[value] = Some((layout, parts));
    }

    fn lower(&mut self, b: &mut Builder, op: Op) -> bool {
        let m = &mut Machine { b, v3: self.v3 };
        let operands = m.b.func.operands(op).to_vec();
        match m.b.func.opcode(op) {
            Load => self.load(m, op),
            Store => self.store(m, op),
            MaskedLoad | MaskedStore => return self.masked_access(m, op),
            Asm => self.inline_assembly(m, op),
            Bitcast => self.bitcast(m, op),
            Splat => self.splat(m, op),
            ExtractElement => self.extract(m, op),
            InsertElement => self.insert(m, op),
            ShuffleVector => self.shuffle(m, op),
            Reduce => self.sum_bytes(m, op),
            opcode @ (MulAddPairs | SumAbsDiffs) => {
                let [x, y] = [0, 1].map(|index| self.parts(m, operands[index], m.b.func.ty(operands[index])));
                let (mnemonic, result) = (if opcode == MulAddPairs { Pmaddwd } else { Psadbw }, m.b.func.result(op));
                let parts = x.into_iter().zip(y).map(|(x, y)| m.op(mnemonic, &[x, y])).collect();
                self.set(result, m.b.func.ty(result), parts);
            }
            opcode
                if matches!(opcode.shape(), Shape::Other | Shape::Terminator) && !matches!(opcode, Select | PtrAdd) =>
            {
                return false;
            }
            _ => match self.packed(m, op, &operands) {
                Some((layout, parts)) => self.set(m.b.func.result(op), layout, parts),
                None => self.lane_by_lane(m, op, &operands),
            },
        }
        true
    }
}

impl Vectors {
    /// The layout in which `value` costs nothing.
    fn own_layout(&self, func: &Function, value: Value) -> Type {
        self.merged_layout(func, value, &[value])
    }

    /// The parts of `value`, whose registers may have any type that holds their bytes.
    fn parts(&self, m: &mut Machine, value: Value, layout: Type) -> Parts {
        let lanes: Vec<u128> = match (&self.held[value], m.b.func.as_constant(value)) {
            (Some((held, parts)), _) if held.bits() == layout.bits() => return parts.clone(),
            (Some((held, parts)), _) => return m.resize_mask(parts, *held, layout.element_bits()),
            (_, Some(Constant::Lanes(lanes))) if is_mask(m.b.func.ty(value)) => {
                lanes.iter().map(|lane| lane.wrapping_neg()).collect()
            }
            (_, Some(Constant::Lanes(lanes))) => lanes.to_vec(),
            _ => vec![0; layout.lanes() as usize],
        };
        if is_packed(layout) {
            m.constants(layout, &lanes)
        } else {
            lanes.into_iter().map(|bits| m.b.func.bits(layout.element(), bits)).collect()
        }
    }

    /// An operation that acts on each lane alone, if there are instructions for it.
    fn packed(&self, m: &mut Machine, op: Op, operands: &[Value]) -> Option<(Type, Parts)> {
        let (opcode, result) = (m.b.func.opcode(op), m.b.func.result(op));
        let (from, to) = (m.b.func.ty(operands[0]), m.b.func.ty(result));
        if opcode.shape() == Shape::Cast {
            return self.cast(m, op);
        }
        let logical = matches!(opcode, And | Or | Xor | Select);
        let layout = match opcode {
            Select if is_mask(to) => self.merged_layout(m.b.func, result, operands),
            Select => to,
            _ if logical => self.merged_layout(m.b.func, result, operands),
            _ => from,
        };
        if !is_packed(layout) || operands.iter().any(|&operand| !m.b.func.ty(operand).is_vector()) {
            return None;
        }
        let (recipe, inputs) = arithmetic::recipe(m.b.func, op, self.v3);
        let inputs: SmallVec<[Parts; 3]> = inputs.into_iter().map(|input| self.parts(m, input, layout)).collect();
        let parts = (0..inputs[0].len()).map(|index| {
            let registers: SmallVec<[Value; 3]> = inputs.iter().map(|parts| parts[index]).collect();
            m.compute(&recipe, layout.element(), &registers)
        });
        let parts = parts.collect::<Option<_>>()?;
        Some((if is_mask(to) { with_bits(layout, layout.element_bits()) } else { to }, parts))
    }

    fn lane_by_lane(&mut self, m: &mut Machine, op: Op, operands: &[Value]) {
        let (result, attr) = (m.b.func.result(op), m.b.func.attr(op).clone());
        let ty = m.b.func.ty(result);
        let inputs: Vec<Vec<Value>> = operands.iter().map(|&operand| self.scalars(m, operand)).collect();
        let lanes = (0..ty.lanes() as usize).map(|index| {
            let scalars: Vec<Value> = inputs.iter().map(|lanes| lanes[index.min(lanes.len() - 1)]).collect();
            let lane = m.b.value(m.b.func.opcode(op), attr.clone(), &scalars, ty.element());
            Some(m.b.flagged(lane, m.b.func.flags(op)))
        });
        let lanes: Vec<_> = lanes.collect();
        self.set_scalars(m, result, &lanes);
    }

    /// Its vector operands fill one register each, and only change their type.
    fn inline_assembly(&mut self, m: &mut Machine, op: Op) {
        let func = &*m.b.func;
        let (attr, operands, results) = (func.attr(op).clone(), func.operands(op).to_vec(), func.results(op).to_vec());
        let types: Vec<Type> = results.iter().map(|&result| func.ty(result)).collect();
        let inputs = operands.into_iter().map(|operand| match m.b.func.ty(operand) {
            ty if ty.is_vector() => self.get(m.b, operand, ty)[0],
            _ => operand,
        });
        let inputs: Vec<Value> = inputs.collect();
        let new = m.b.op(Asm, attr, &inputs, &types);
        for (old, new) in results.into_iter().zip(m.b.func.results(new).to_vec()) {
            match m.b.func.ty(old) {
                ty if ty.is_vector() => self.set(old, ty, smallvec![new]),
                _ => m.b.func.replace_uses(old, new),
            }
        }
    }
}
